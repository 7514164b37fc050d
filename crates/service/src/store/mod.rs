//! The project's schema and its migrations, and a module for each table that the kernel owns.
//!
//! Cloudflare bills each row and index entry written, so the busy tables have no second index, are
//! written through a journal, and keep many records in a row.

pub(crate) mod agents;
pub(crate) mod history;
pub(crate) mod journal;
mod leases;
pub(crate) mod live;
mod packed;
pub(crate) mod requests;
pub(crate) mod salvage;
pub(crate) mod set_aside;
pub(crate) mod writes;

use crate::sql::Sql;
use crate::{Error, Result};

/// Entry `n` turns format `n` into `n + 1`. A released entry never changes.
const MIGRATIONS: &[&[&[&str]]] = &[&[TABLES, leasehold_board::SCHEMA], &[JOURNAL]];

const TABLES: &[&str] = &[
    "CREATE TABLE leases (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT",
    "CREATE TABLE seats (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT",
    "CREATE TABLE waiters (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT",
    "CREATE TABLE sessions (id TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT, WITHOUT ROWID",
    "CREATE TABLE history (seq INTEGER PRIMARY KEY, at INTEGER NOT NULL, body TEXT NOT NULL) STRICT",
    "CREATE TABLE requests (period INTEGER, key TEXT, at INTEGER NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (period, key)) STRICT, WITHOUT ROWID",
    "CREATE TABLE lapses (mark INTEGER PRIMARY KEY, at INTEGER NOT NULL, agent TEXT NOT NULL, session TEXT NOT NULL,
        size INTEGER NOT NULL, told INTEGER NOT NULL, body TEXT NOT NULL) STRICT",
    "CREATE INDEX lapses_untold ON lapses (agent, mark) WHERE told = 0",
    "CREATE TABLE agents (name TEXT, key TEXT, key_name TEXT NOT NULL, seen_at INTEGER NOT NULL,
        ambiguous INTEGER NOT NULL, PRIMARY KEY (name, key)) STRICT, WITHOUT ROWID",
    "CREATE INDEX agents_ambiguous ON agents (name) WHERE ambiguous = 1",
    "CREATE TABLE changes (key TEXT, checkout TEXT, branch TEXT, state TEXT, until INTEGER NOT NULL,
        body TEXT NOT NULL, PRIMARY KEY (key, checkout, branch, state)) STRICT, WITHOUT ROWID",
    "CREATE TABLE freeze (importing INTEGER NOT NULL) STRICT",
    "CREATE TABLE relays (id TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT, WITHOUT ROWID",
    "CREATE TABLE devices (device TEXT, relay TEXT, summary TEXT NOT NULL, operations TEXT NOT NULL,
        PRIMARY KEY (device, relay)) STRICT, WITHOUT ROWID",
    "CREATE TABLE holds (device TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT, WITHOUT ROWID",
    "CREATE TABLE job_ids (id INTEGER PRIMARY KEY CHECK (id = 1), ceiling INTEGER NOT NULL) STRICT",
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT",
    "CREATE TABLE board_waits (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT",
];

/// Every row of format 1 is a row of format 2 as it is, so this takes no time.
const JOURNAL: &[&str] = &[
    "CREATE TABLE journal (slot INTEGER PRIMARY KEY, lap INTEGER NOT NULL, body TEXT NOT NULL) STRICT",
    "CREATE TABLE packed_requests (until INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT",
    "ALTER TABLE history ADD COLUMN earlier TEXT",
];

/// The storage format that this version writes.
pub const FORMAT: u64 = MIGRATIONS.len() as u64;

pub(crate) fn migrate(sql: &dyn Sql) -> Result<()> {
    let formats: Vec<Vec<&str>> = MIGRATIONS.iter().map(|parts| parts.concat()).collect();
    migrate_to(sql, &Vec::from_iter(formats.iter().map(Vec::as_slice)))
}

pub(crate) fn migrate_to(sql: &dyn Sql, migrations: &[&[&'static str]]) -> Result<()> {
    // Durable Objects refuse `PRAGMA user_version`.
    sql.execute(
        "CREATE TABLE IF NOT EXISTS format (version INTEGER PRIMARY KEY) STRICT",
        &[],
    )?;
    let stored = sql
        .query("SELECT coalesce(max(version), 0) FROM format", &[])?
        .first()
        .map_or(Ok(0), |row| row.number(0))?;
    if stored > migrations.len() as u64 {
        return Err(Error::NewerFormat(stored));
    }
    for (version, statements) in (1..)
        .zip(migrations)
        .filter(|(version, _)| *version > stored)
    {
        statements
            .iter()
            .try_for_each(|statement| sql.execute(statement, &[]))?;
        sql.execute("INSERT INTO format VALUES (?)", &[version.into()])?;
    }
    Ok(())
}

pub(crate) fn has_table(sql: &dyn Sql, name: &str) -> Result<bool> {
    let statement = "SELECT 1 FROM sqlite_master WHERE name = ?";
    Ok(!sql.query(statement, &[name.into()])?.is_empty())
}

/// The largest number that SQL can be given, for an open end of a range.
pub(crate) const NO_BOUND: u64 = (1 << 53) - 1;
pub(crate) const DAY_MS: u64 = 24 * 60 * 60 * 1_000;
