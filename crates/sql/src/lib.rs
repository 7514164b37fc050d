//! The small part of SQLite that the service and the board need.

#[cfg(feature = "sqlite")]
mod sqlite;

use serde::de::DeserializeOwned;

#[cfg(feature = "sqlite")]
pub use sqlite::Sqlite;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("storage failed: {0}")]
    Sql(String),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error(
        "a stored lease cannot be read, so nothing is granted; an admin can export the project, \
         and `leasehold admin project reset` or `leasehold admin fleet reset` ends all its leases"
    )]
    UnreadableLease,
    #[error(
        "this project is stored in format {0}, which is newer than this Leasehold; \
         upgrade the server"
    )]
    NewerFormat(u64),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Numbers must stay below 2^53: a Durable Object passes them as JavaScript numbers.
#[derive(Clone, Copy, Debug)]
pub enum Param<'a> {
    Number(u64),
    Text(&'a str),
}

impl From<u64> for Param<'_> {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl<'a> From<&'a str> for Param<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cell {
    Null,
    Number(u64),
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row(pub Vec<Cell>);

impl Row {
    pub fn number(&self, column: usize) -> Result<u64> {
        match self.0.get(column) {
            Some(Cell::Number(number)) => Ok(*number),
            _ => Err(lacks(column, "number")),
        }
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        match self.0.get(column) {
            Some(Cell::Text(text)) => Ok(text),
            _ => Err(lacks(column, "text")),
        }
    }

    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        Ok(serde_json::from_str(self.text(column)?)?)
    }
}

fn lacks(column: usize, kind: &str) -> Error {
    Error::Record(serde::de::Error::custom(format!(
        "column {column} holds no {kind}"
    )))
}

pub trait Sql {
    /// Runs one statement to its end. It is `'static` so that no user's text can be part of it.
    fn query(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>>;

    /// Runs one statement that returns no rows.
    fn execute(&self, statement: &'static str, params: &[Param<'_>]) -> Result<()> {
        self.query(statement, params)?;
        Ok(())
    }

    /// Keeps all of `body`'s writes if it succeeds, and none if it fails.
    fn transaction(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()>;
}

/// Stands in for the storage of a project that does not exist: it has no rows, and keeps none.
#[derive(Debug)]
pub struct Blank;

impl Sql for Blank {
    fn query(&self, _: &'static str, _: &[Param<'_>]) -> Result<Vec<Row>> {
        Ok(Vec::new())
    }

    fn transaction(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        body()
    }
}
