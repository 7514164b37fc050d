//! Storage as a batch sees it: the tables, and the journal of what they do not have yet.
//!
//! The modules of the busy tables read the two together. Any other statement that names such a
//! table has a checkpoint made first, so nothing can tell that a write was held back.

use std::cell::{Ref, RefCell};
use std::fmt::Display;

use leasehold_core::Timestamp;

use super::journal::{Journal, Kind};
use super::{history, live, requests};
use crate::Result;
use crate::sql::{Param, Row, Sql};

const BUSY_TABLES: [&str; 4] = ["leases", "seats", "history", "requests"];

pub(crate) struct Writes<'a> {
    /// The tables as they are, without the journal.
    pub(super) tables: &'a dyn Sql,
    journal: &'a RefCell<Journal>,
    now: Timestamp,
}

impl<'a> Writes<'a> {
    pub fn new(tables: &'a dyn Sql, journal: &'a RefCell<Journal>, now: Timestamp) -> Self {
        Self {
            tables,
            journal,
            now,
        }
    }

    /// Let go of it before the next write, and before any statement that is not on `tables`.
    pub(super) fn journal(&self) -> Ref<'a, Journal> {
        self.journal.borrow()
    }

    pub(super) fn add(
        &self,
        kind: Kind,
        key: impl Display,
        at: Timestamp,
        body: &str,
    ) -> Result<()> {
        self.journal.borrow_mut().add(kind, key, at, body)?;
        if self.journal().is_full() {
            self.checkpoint()?;
        }
        Ok(())
    }

    /// Moves all that the journal has into the tables, and prunes them.
    pub fn checkpoint(&self) -> Result<()> {
        let mut journal = self.journal.borrow_mut();
        if !journal.is_empty() {
            live::checkpoint(self.tables, &journal)?;
            history::checkpoint(self.tables, &journal)?;
            requests::checkpoint(self.tables, &journal, self.now)?;
            journal.start_lap();
        }
        Ok(())
    }

    /// Call it before the transaction ends.
    pub fn flush(&self) -> Result<()> {
        self.journal.borrow_mut().write(self.tables)
    }

    fn prepare_for(&self, statement: &str) -> Result<()> {
        if BUSY_TABLES.iter().any(|table| statement.contains(table)) {
            self.checkpoint()?;
        }
        Ok(())
    }
}

impl Sql for Writes<'_> {
    fn query(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        self.prepare_for(statement)?;
        self.tables.query(statement, params)
    }

    fn execute(&self, statement: &'static str, params: &[Param<'_>]) -> Result<()> {
        self.prepare_for(statement)?;
        self.tables.execute(statement, params)
    }

    /// The batch has a transaction already, and any failure ends it.
    fn transaction(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        body()
    }
}
