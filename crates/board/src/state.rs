//! What the board keeps in memory: one stored row of counts, and caches that can be dropped.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use leasehold_core::Timestamp;
use leasehold_sql::{Param, Result, Sql};
use serde::{Deserialize, Serialize};

use crate::readers::Reader;
use crate::store::Kind;

/// How many agents a cache holds.
const CACHED_MAX: usize = 2_048;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KindTotals {
    pub count: u64,
    pub bytes: u64,
    /// The serial of the newest record that there has been.
    pub last: u64,
}

/// The one row of the table `board`. Its field names are stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Totals {
    tallies: BTreeMap<Kind, KindTotals>,
    pub open_tasks: u64,
    /// How many tasks have returned to `todo` because their owners fell silent.
    pub orphaned: u64,
    /// No task is orphaned before this.
    pub orphan_at: Option<Timestamp>,
    /// No escalation of refused claims is open after this.
    pub stuck_until: Timestamp,
    /// The last `updated_at` that a note was given.
    pub stamp: Timestamp,
}

/// What has happened that could end a wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub mail: bool,
    pub tasks: bool,
}

#[derive(Debug, Default)]
pub struct BoardState {
    totals: Totals,
    is_changed: bool,
    pub(crate) changes: Changes,
    pub(crate) readers: Cache<Reader>,
    /// When each agent's activity must next be written to its tasks.
    pub(crate) workers: Cache<Timestamp>,
    /// Agents with no open escalation of refused claims.
    pub(crate) unstuck: Cache<()>,
}

impl BoardState {
    /// Reads one row.
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let totals = match sql.query("SELECT body FROM board", &[])?.first() {
            Some(row) => row.json(0)?,
            None => Totals::default(),
        };
        Ok(Self {
            totals,
            ..Self::default()
        })
    }

    /// Call it before the transaction ends. Returns whether the board has changed since it was
    /// last saved.
    pub fn save(&mut self, sql: &dyn Sql) -> Result<bool> {
        if self.is_changed {
            let body = serde_json::to_string(&self.totals)?;
            sql.execute(
                "INSERT OR REPLACE INTO board VALUES (1, ?)",
                &[Param::Text(&body)],
            )?;
        }
        Ok(std::mem::take(&mut self.is_changed))
    }

    pub fn is_empty(&self) -> bool {
        self.totals.tallies.values().all(|totals| totals.count == 0)
    }

    /// When [`crate::Board::recover_orphans`] may have work. It can be early.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.totals.orphan_at
    }

    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// An estimate of the bytes in its caches.
    pub fn weight(&self) -> usize {
        let seen_at_most = self.totals_of(Kind::Notice).count as usize / 3;
        (200 + seen_at_most) * self.readers.len() + 100 * (self.workers.len() + self.unstuck.len())
    }

    pub(crate) fn totals(&self) -> &Totals {
        &self.totals
    }

    pub(crate) fn totals_mut(&mut self) -> &mut Totals {
        self.is_changed = true;
        &mut self.totals
    }

    pub(crate) fn totals_of(&self, kind: Kind) -> KindTotals {
        self.totals.tallies.get(&kind).copied().unwrap_or_default()
    }

    pub(crate) fn totals_of_mut(&mut self, kind: Kind) -> &mut KindTotals {
        self.totals_mut().tallies.entry(kind).or_default()
    }
}

/// Holds a value for each agent, and starts afresh when it is full.
#[derive(Debug, Default)]
pub(crate) struct Cache<T>(BTreeMap<String, T>);

impl<T> Cache<T> {
    pub fn insert(&mut self, agent: &str, value: T) {
        if self.0.len() >= CACHED_MAX {
            self.0.clear();
        }
        self.0.insert(agent.to_owned(), value);
    }
}

impl<T> Deref for Cache<T> {
    type Target = BTreeMap<String, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for Cache<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
