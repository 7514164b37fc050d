//! Holds back a batch's writes to the busy tables, and runs one statement for each table.
//!
//! A statement costs a Durable Object several times what a row does. Any other statement that
//! names such a table has the writes run first, so nothing can tell that they were held back.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::Result;
use crate::sql::{Param, Row, Sql};

/// Past this many bytes, the writes run early. A bound value may have 2 MB.
const BYTES_MAX: usize = 256 * 1024;

/// A table whose rows are a key, up to two numbers that a run of rows shares, and a JSON body.
pub(crate) struct Table {
    pub name: &'static str,
    /// Takes an object of bodies by key, and then the numbers.
    pub put: &'static str,
    /// Takes a list of keys. Empty for a table that has no such write.
    pub delete: &'static str,
}

struct Run {
    table: &'static Table,
    shared: Vec<u64>,
    /// By key, as JSON. `None` deletes the row.
    rows: BTreeMap<String, Option<String>>,
    bytes: usize,
}

pub(crate) struct Writes<'a> {
    sql: &'a dyn Sql,
    runs: RefCell<Vec<Run>>,
}

impl<'a> Writes<'a> {
    pub fn new(sql: &'a dyn Sql) -> Self {
        Self {
            sql,
            runs: RefCell::default(),
        }
    }

    pub fn put(
        &self,
        table: &'static Table,
        key: &str,
        shared: &[u64],
        body: &impl Serialize,
    ) -> Result<()> {
        self.hold(table, key, shared, Some(serde_json::to_string(body)?))
    }

    pub fn delete(&self, table: &'static Table, key: &str) -> Result<()> {
        self.hold(table, key, &[], None)
    }

    fn hold(
        &self,
        table: &'static Table,
        key: &str,
        shared: &[u64],
        body: Option<String>,
    ) -> Result<()> {
        self.flush_where(|run| {
            run.table.name == table.name && (run.shared != shared || run.bytes > BYTES_MAX)
        })?;
        let (key, mut runs) = (serde_json::to_string(key)?, self.runs.borrow_mut());
        let bytes = key.len() + body.as_ref().map_or(0, String::len) + 2;
        match runs.iter_mut().find(|run| run.table.name == table.name) {
            Some(run) => {
                run.rows.insert(key, body);
                run.bytes += bytes;
            }
            None => runs.push(Run {
                table,
                shared: shared.to_vec(),
                rows: [(key, body)].into(),
                bytes,
            }),
        }
        Ok(())
    }

    /// Call it before the transaction ends.
    pub fn flush(&self) -> Result<()> {
        self.flush_where(|_| true)
    }

    fn flush_where(&self, is_due: impl Fn(&Run) -> bool) -> Result<()> {
        self.runs
            .borrow_mut()
            .extract_if(.., |run| is_due(run))
            .try_for_each(|run| run.write(self.sql))
    }
}

impl Run {
    fn write(self, sql: &dyn Sql) -> Result<()> {
        let (mut puts, mut deletes) = (String::with_capacity(self.bytes + 1), String::new());
        for (key, body) in &self.rows {
            match body {
                Some(body) => {
                    puts.extend([if puts.is_empty() { "{" } else { "," }, key, ":", body])
                }
                None => deletes.extend([if deletes.is_empty() { "[" } else { "," }, key]),
            }
        }
        if !deletes.is_empty() {
            sql.execute(self.table.delete, &[Param::Text(&(deletes + "]"))])?;
        }
        if puts.is_empty() {
            return Ok(());
        }
        puts.push('}');
        let params = [Param::Text(&puts)]
            .into_iter()
            .chain(self.shared.into_iter().map(Param::Number));
        sql.execute(self.table.put, &params.collect::<Vec<_>>())
    }
}

impl Sql for Writes<'_> {
    fn query(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        self.flush_where(|run| statement.contains(run.table.name))?;
        self.sql.query(statement, params)
    }

    fn execute(&self, statement: &'static str, params: &[Param<'_>]) -> Result<()> {
        self.flush_where(|run| statement.contains(run.table.name))?;
        self.sql.execute(statement, params)
    }

    fn transaction(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.flush()?;
        self.sql
            .transaction(&mut || body().and_then(|()| self.flush()))
    }
}
