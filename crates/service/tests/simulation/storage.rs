//! In-memory SQLite, on a disk that fails on request.

use std::cell::Cell;

use leasehold_service::sql::{Param, Row, Sql};
use leasehold_service::{Error, Result};
use leasehold_sql::Sqlite;

pub const INJECTED: &str = "injected";

/// What the next transaction meets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Disk {
    #[default]
    Sound,
    /// Runs this many statements, then fails one. If there are no more, the commit fails.
    FailsAfter(u64),
    /// Commits, and then reports a failure.
    FailsOnceWritten,
    /// Rolls back, and reports success. It shows what a batch would answer.
    Rehearsal,
}

#[derive(Default)]
pub struct Storage {
    sqlite: Sqlite,
    pub disk: Cell<Disk>,
    /// How many transactions have been kept.
    pub commits: Cell<u64>,
}

fn failure<T>() -> Result<T> {
    Err(Error::Sql(INJECTED.to_owned()))
}

impl Sql for Storage {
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
        let mut has_run = false;
        let result = self.sqlite.transaction(&mut || {
            body()?;
            has_run = true;
            if matches!(self.disk.get(), Disk::FailsAfter(_) | Disk::Rehearsal) {
                failure()
            } else {
                Ok(())
            }
        });
        self.commits
            .set(self.commits.get() + u64::from(result.is_ok()));
        match self.disk.take() {
            Disk::FailsOnceWritten => result.and(failure()),
            Disk::Rehearsal if has_run => Ok(()),
            _ => result,
        }
    }
}
