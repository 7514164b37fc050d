//! The project's host: its open lines, and a disk that fails on request.

use std::cell::Cell;

use leasehold_service::sql::{Param, Row, Sql};
use leasehold_service::{Error, Host, Line, Result};
use leasehold_sql::Sqlite;

pub const INJECTED: &str = "injected";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disk {
    Sound,
    /// Runs this many statements, then fails one. If there are no more, the commit fails.
    FailsAfter(u64),
    /// Commits, and then reports a failure.
    FailsOnceWritten,
    /// Rolls back, and reports success. It shows what a batch would answer.
    Rehearsal,
}

pub struct FaultyHost {
    sqlite: Sqlite,
    pub disk: Cell<Disk>,
    pub lines: Vec<Line>,
}

impl FaultyHost {
    pub fn new() -> Self {
        Self {
            sqlite: Sqlite::new(),
            disk: Cell::new(Disk::Sound),
            lines: Vec::new(),
        }
    }
}

fn failure<T>() -> Result<T> {
    Err(Error::Sql(INJECTED.to_owned()))
}

impl Sql for FaultyHost {
    fn query(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        match self.disk.get() {
            // Only this one fails, so a swallowed error ends in a commit and is noticed.
            Disk::FailsAfter(0) => {
                self.disk.set(Disk::Sound);
                return failure();
            }
            Disk::FailsAfter(left) => self.disk.set(Disk::FailsAfter(left - 1)),
            _ => {}
        }
        self.sqlite.query(statement, params)
    }

    fn transaction(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let result = self.sqlite.transaction(&mut || {
            body()?;
            if matches!(self.disk.get(), Disk::FailsAfter(_) | Disk::Rehearsal) {
                failure()
            } else {
                Ok(())
            }
        });
        match self.disk.replace(Disk::Sound) {
            Disk::FailsOnceWritten => result.and(failure()),
            Disk::Rehearsal => Ok(()),
            _ => result,
        }
    }
}

impl Host for FaultyHost {
    fn sql(&self) -> &dyn Sql {
        self
    }

    fn lines(&self) -> Vec<Line> {
        self.lines.clone()
    }

    fn is_watched(&self) -> bool {
        true
    }
}
