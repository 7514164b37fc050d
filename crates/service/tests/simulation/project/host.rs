//! The project's host: its open lines, and its disk.

use leasehold_service::sql::Sql;
use leasehold_service::{Host, Line};

use crate::storage::Storage;

#[derive(Default)]
pub struct FaultyHost {
    pub storage: Storage,
    pub lines: Vec<Line>,
}

impl Host for FaultyHost {
    fn sql(&self) -> &dyn Sql {
        &self.storage
    }

    fn lines(&self) -> Vec<Line> {
        self.lines.clone()
    }

    fn is_watched(&self) -> bool {
        true
    }
}
