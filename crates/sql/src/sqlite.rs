//! The `Sql` trait on in-memory SQLite.

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, StatementStatus, params_from_iter};

use crate::{Cell, Error, Param, Result, Row, Sql};

pub struct Sqlite(pub Connection);

impl Default for Sqlite {
    fn default() -> Self {
        Self::new()
    }
}

impl Sqlite {
    pub fn new() -> Self {
        let connection = Connection::open_in_memory().unwrap();
        connection.set_prepared_statement_cache_capacity(128);
        Self(connection)
    }

    /// How many steps SQLite's virtual machine has spent on this statement, over all its runs.
    pub fn steps(&self, statement: &str) -> u64 {
        self.0.prepare_cached(statement).map_or(0, |prepared| {
            prepared.get_status(StatementStatus::VmStep) as u64
        })
    }

    fn rows(&self, statement: &str, params: &[Param<'_>]) -> rusqlite::Result<Vec<Row>> {
        let mut statement = self.0.prepare_cached(statement)?;
        let columns = statement.column_count();
        let read = |row: &rusqlite::Row<'_>| {
            Ok(Row((0..columns)
                .map(|at| cell(row.get_ref_unwrap(at)))
                .collect()))
        };
        statement
            .query_map(params_from_iter(params.iter().map(to_sqlite)), read)?
            .collect()
    }
}

impl Sql for Sqlite {
    fn query(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        self.rows(statement, params)
            .map_err(|error| Error::Sql(format!("{error}: {statement}")))
    }

    fn transaction(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.execute("BEGIN", &[])?;
        let result = body();
        self.execute(if result.is_ok() { "COMMIT" } else { "ROLLBACK" }, &[])?;
        result
    }
}

/// Numbers go in as floats, as they do from JavaScript.
fn to_sqlite<'a>(param: &Param<'a>) -> ToSqlOutput<'a> {
    match *param {
        Param::Number(number) => {
            assert!(
                number < 1 << 53,
                "{number} does not fit a JavaScript number"
            );
            (number as f64).into()
        }
        Param::Text(text) => text.into(),
    }
}

fn cell(value: ValueRef<'_>) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Number(number.try_into().unwrap()),
        other => Cell::Text(other.as_str().unwrap().to_owned()),
    }
}
