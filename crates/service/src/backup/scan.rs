//! Reads a table in the order of its key, a bounded stretch at a time.

use serde_json::Value;

use crate::Result;
use crate::sql::{Cell, Param, Sql};

const STRETCH_ROWS: u64 = 200;
/// A stretch ends with the row that takes it past this size.
pub(super) const STRETCH_BYTES: u64 = 500_000;

pub(super) type Cells = Vec<Value>;

/// A table's statements, which [`scan!`] writes. Each takes a row's key as a JSON array.
pub(super) struct Scan {
    pub name: &'static str,
    /// The columns of the primary key, which come first.
    pub key_columns: usize,
    pub sizes: &'static str,
    pub select: &'static str,
    pub last_key: &'static str,
    pub delete: &'static str,
    pub set_body: &'static str,
}

/// Takes the table, the columns to read, a row's size, a value below every key, and the key's
/// columns. Each of those but the first has its place in the key.
macro_rules! scan {
    ($name:literal, $columns:literal, $size:literal, $least:literal, $first:literal $(, $at:literal $more:literal)*) => {
        scan!(@statements $name, $columns, $size,
            [$first $(, $more)*].len(),
            concat!($first $(, ", ", $more)*),
            concat!($first, " DESC" $(, ", ", $more, " DESC")*),
            concat!("coalesce(?1 ->> 0, ", $least, ")" $(, ", ?1 ->> ", $at)*))
    };
    (@statements $name:expr, $columns:expr, $size:expr, $count:expr, $key:expr, $falling:expr, $given:expr) => {
        $crate::backup::scan::Scan {
            name: $name,
            key_columns: $count,
            sizes: concat!("SELECT ", $size, " FROM ", $name, " WHERE (", $key, ") > (", $given, ") ORDER BY ", $key, " LIMIT ?2"),
            select: concat!("SELECT ", $columns, " FROM ", $name, " WHERE (", $key, ") > (", $given, ") ORDER BY ", $key, " LIMIT ?2"),
            last_key: concat!("SELECT ", $key, " FROM ", $name, " ORDER BY ", $falling, " LIMIT 1"),
            delete: concat!("DELETE FROM ", $name, " WHERE (", $key, ") = (", $given, ")"),
            set_body: concat!("UPDATE ", $name, " SET body = ?2 WHERE (", $key, ") = (", $given, ")"),
        }
    };
}
pub(super) use scan;

pub(super) struct Stretch {
    pub rows: Vec<Cells>,
    /// No row followed these when they were read.
    pub is_last: bool,
}

impl Scan {
    /// The rows that follow this key. An empty key stands for the start.
    pub fn after(&self, sql: &dyn Sql, key: &[Value]) -> Result<Stretch> {
        let key = serde_json::to_string(key)?;
        let sizes = sql.query(self.sizes, &[Param::Text(&key), (STRETCH_ROWS + 1).into()])?;
        let (mut count, mut bytes) = (0, 0);
        for size in &sizes {
            if count == STRETCH_ROWS || bytes > STRETCH_BYTES {
                break;
            }
            count += 1;
            bytes += size.number(0)?;
        }
        let rows = sql.query(self.select, &[Param::Text(&key), count.into()])?;
        Ok(Stretch {
            rows: rows.into_iter().map(|row| cells(row.0)).collect(),
            is_last: count == sizes.len() as u64,
        })
    }

    /// Visits every row. `visit` may change or delete the row that it is given.
    pub fn each(&self, sql: &dyn Sql, mut visit: impl FnMut(&Cells) -> Result<()>) -> Result<()> {
        let mut key = Vec::new();
        loop {
            let stretch = self.after(sql, &key)?;
            stretch.rows.iter().try_for_each(&mut visit)?;
            match stretch.rows.last() {
                Some(last) if !stretch.is_last => key = self.key_of(last).to_vec(),
                _ => return Ok(()),
            }
        }
    }

    pub fn last_key(&self, sql: &dyn Sql) -> Result<Cells> {
        let row = sql.query(self.last_key, &[])?.into_iter().next();
        Ok(row.map(|row| cells(row.0)).unwrap_or_default())
    }

    pub fn key_of<'a>(&self, row: &'a [Value]) -> &'a [Value] {
        row.get(..self.key_columns).unwrap_or(row)
    }
}

/// Whether `key` comes after `other`, as SQLite orders them.
pub(super) fn is_after(key: &[Value], other: &[Value]) -> bool {
    fn sortable(cell: &Value) -> (Option<u64>, Option<&str>) {
        (cell.as_u64(), cell.as_str())
    }
    key.iter().map(sortable).gt(other.iter().map(sortable))
}

pub(super) fn cells(row: Vec<Cell>) -> Cells {
    let value = |cell| match cell {
        Cell::Null => Value::Null,
        Cell::Number(number) => number.into(),
        Cell::Text(text) => text.into(),
    };
    row.into_iter().map(value).collect()
}
