//! The live checkouts. Memory has a small record of each, and the large parts stay in SQL.
//!
//! Clients send all of this again when it is missing. So the tables are made on first use, are no
//! part of the storage format, and are left out of backups.

use std::collections::BTreeMap;

use leasehold_api::conflicts::{BranchRow, BranchState, Findings, Summary, limits};
use leasehold_core::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sql::{Param, Sql};
use crate::{Error, Result};

const TABLES: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS checkouts (id TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT, WITHOUT ROWID",
    // With row ids, since a look-up in a table without them reads through the large rows it passes.
    "CREATE TABLE IF NOT EXISTS checkout_parts (id TEXT NOT NULL, part TEXT NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (id, part)) STRICT",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Checkout {
    /// The access key that reported it.
    pub key_id: String,
    pub reported_at: Timestamp,
    /// The digest of its state, and that state's size as JSON.
    pub version: String,
    pub bytes: usize,
    /// The digest of its findings, if any are stored.
    pub findings: Option<String>,
    pub base_branch: String,
    pub row: BranchRow,
}

impl Checkout {
    pub fn expires_at(&self) -> Timestamp {
        self.reported_at + limits::LIVE_MS
    }
}

/// The stamps of a checkout's files, in order. They tell which findings hold, without its state.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Stamps(Vec<u64>);

impl Stamps {
    fn of(summary: &Summary) -> Self {
        let stamps = summary.files.iter().map(|file| file.stamp());
        let mut numbers: Vec<u64> = stamps.filter_map(|stamp| Self::number(&stamp)).collect();
        numbers.sort_unstable();
        Self(numbers)
    }

    fn number(stamp: &str) -> Option<u64> {
        u64::from_str_radix(stamp, 16).ok()
    }

    /// An empty stamp depends on no file.
    pub fn hold(&self, stamp: &str) -> bool {
        stamp.is_empty() || Self::number(stamp).is_some_and(|it| self.0.binary_search(&it).is_ok())
    }
}

#[derive(Debug, Default)]
pub(super) struct Checkouts {
    live: BTreeMap<String, Checkout>,
    /// It is kept, because every input of the project asks for it.
    next_expiry: Option<Timestamp>,
    has_changed: bool,
}

impl Checkouts {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let mut checkouts = Self::default();
        let table = "SELECT name FROM sqlite_master WHERE name = 'checkouts'";
        if sql.query(table, &[])?.is_empty() {
            return Ok(checkouts);
        }
        for row in sql.query("SELECT id, body FROM checkouts", &[])? {
            checkouts.live.insert(row.text(0)?.to_owned(), row.json(1)?);
        }
        checkouts.find_next_expiry();
        Ok(checkouts)
    }

    pub fn live(&self) -> &BTreeMap<String, Checkout> {
        &self.live
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.next_expiry
    }

    /// Whether anything was written since this was last asked.
    pub fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    /// A checkout's record goes in before its parts.
    pub fn put(&mut self, sql: &dyn Sql, id: &str, checkout: Checkout) -> Result<()> {
        if self.live.is_empty() {
            TABLES.iter().try_for_each(|it| sql.execute(it, &[]))?;
        }
        sql.execute(
            "INSERT OR REPLACE INTO checkouts VALUES (?, ?)",
            &[id.into(), Param::Text(&serde_json::to_string(&checkout)?)],
        )?;
        self.live.insert(id.to_owned(), checkout);
        self.has_changed = true;
        self.find_next_expiry();
        Ok(())
    }

    pub fn forget(
        &mut self,
        sql: &dyn Sql,
        is_gone: impl Fn(&str, &Checkout) -> bool,
    ) -> Result<()> {
        for (id, _) in self.live.extract_if(.., |id, it| is_gone(id, it)) {
            let id = [Param::Text(&id)];
            sql.execute("DELETE FROM checkouts WHERE id = ?", &id)?;
            sql.execute("DELETE FROM checkout_parts WHERE id = ?", &id)?;
            self.has_changed = true;
        }
        self.find_next_expiry();
        Ok(())
    }

    fn find_next_expiry(&mut self) {
        self.next_expiry = self.live.values().map(Checkout::expires_at).min();
    }
}

pub(super) fn put_state(sql: &dyn Sql, id: &str, state: &BranchState) -> Result<()> {
    put_part(sql, id, "state", state)?;
    put_part(sql, id, "stamps", &Stamps::of(&state.summary))
}

pub(super) fn put_findings(sql: &dyn Sql, id: &str, findings: &Findings) -> Result<()> {
    put_part(sql, id, "findings", findings)
}

pub(super) fn state(sql: &dyn Sql, id: &str) -> Result<BranchState> {
    part(sql, id, "state")
}

pub(super) fn stamps(sql: &dyn Sql, id: &str) -> Result<Stamps> {
    part(sql, id, "stamps")
}

pub(super) fn findings(sql: &dyn Sql, id: &str) -> Result<Findings> {
    part(sql, id, "findings")
}

fn put_part(sql: &dyn Sql, id: &str, part: &str, body: &impl Serialize) -> Result<()> {
    sql.execute(
        "INSERT INTO checkout_parts VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body",
        &[id.into(), part.into(), Param::Text(&serde_json::to_string(body)?)],
    )
}

fn part<T: DeserializeOwned>(sql: &dyn Sql, id: &str, part: &str) -> Result<T> {
    let select = "SELECT body FROM checkout_parts WHERE id = ? AND part = ?";
    let rows = sql.query(select, &[id.into(), part.into()])?;
    let missing = || Error::Sql(format!("a checkout has no {part}"));
    rows.first().ok_or_else(missing)?.json(0)
}
