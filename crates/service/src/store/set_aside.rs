//! Rows that could not be read. They are kept as they were, and reported for a while.
//!
//! The table is outside the format: it is made when the first row is set aside.

use leasehold_api::text::counted;
use leasehold_api::time;
use leasehold_core::Timestamp;

use super::{DAY_MS, has_table};
use crate::Result;
use crate::sql::Sql;

pub(crate) const TABLE: &str = "set_aside";
const REPORTED_MS: u64 = 7 * DAY_MS;

pub(crate) fn create(sql: &dyn Sql) -> Result<()> {
    sql.execute(
        "CREATE TABLE IF NOT EXISTS set_aside (id INTEGER PRIMARY KEY, at INTEGER NOT NULL,
            source TEXT NOT NULL, key TEXT NOT NULL, body TEXT NOT NULL) STRICT",
        &[],
    )
}

/// `source` is the row's table.
pub(crate) fn put(
    sql: &dyn Sql,
    now: Timestamp,
    source: &str,
    key: &str,
    body: &str,
) -> Result<()> {
    create(sql)?;
    sql.execute(
        "INSERT INTO set_aside (at, source, key, body) VALUES (?, ?, ?, ?)",
        &[now.into(), source.into(), key.into(), body.into()],
    )
}

/// One sentence for each table that has lost rows lately.
pub(crate) fn report(sql: &dyn Sql, now: Timestamp) -> Result<Vec<String>> {
    if !has_table(sql, TABLE)? {
        return Ok(Vec::new());
    }
    let rows = sql.query(
        "SELECT source, count(*), max(at) FROM set_aside WHERE at > ? GROUP BY source LIMIT 20",
        &[now.saturating_sub(REPORTED_MS).into()],
    )?;
    let mut sentences = Vec::new();
    for row in rows {
        sentences.push(format!(
            "Set aside {} of `{}` at {}; `leasehold export` has the text.",
            counted(row.number(1)?, "unreadable row"),
            row.text(0)?,
            time::format(row.number(2)?),
        ));
    }
    Ok(sentences)
}
