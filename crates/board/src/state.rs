//! What the board keeps in memory: one stored row of counts, and caches that can be dropped.

use std::collections::BTreeMap;

use leasehold_core::Timestamp;
use leasehold_sql::{Param, Result, Sql};
use serde::{Deserialize, Serialize};

use crate::readers::Reader;
use crate::store::Kind;

/// Agents in each cache.
const CACHED_MAX: usize = 2_048;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub count: u64,
    pub bytes: u64,
    /// The serial of the newest record that there has been.
    pub last: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Head {
    tallies: BTreeMap<Kind, Tally>,
    pub open_tasks: u64,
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
pub struct Stirred {
    pub mail: bool,
    pub tasks: bool,
}

#[derive(Debug, Default)]
pub struct Board {
    head: Head,
    is_changed: bool,
    pub(crate) stirred: Stirred,
    pub(crate) readers: Cache<Reader>,
    /// When each agent's activity must next be written to its tasks.
    pub(crate) workers: Cache<Timestamp>,
    /// Agents with no open escalation of refused claims.
    pub(crate) unstuck: Cache<()>,
}

impl Board {
    /// Reads one row.
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let head = sql
            .query("SELECT body FROM board", &[])?
            .first()
            .map(|row| row.json(0))
            .transpose()?;
        Ok(Self {
            head: head.unwrap_or_default(),
            ..Self::default()
        })
    }

    /// Call it before the transaction ends. Returns whether the board has changed since the last call.
    pub fn save(&mut self, sql: &dyn Sql) -> Result<bool> {
        if self.is_changed {
            let body = serde_json::to_string(&self.head)?;
            sql.execute(
                "INSERT OR REPLACE INTO board VALUES (1, ?)",
                &[Param::Text(&body)],
            )?;
        }
        Ok(std::mem::take(&mut self.is_changed))
    }

    pub fn is_empty(&self) -> bool {
        self.head.tallies.values().all(|tally| tally.count == 0)
    }

    /// When [`crate::Clerk::recover_orphans`] may have work. It can be early.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.head.orphan_at
    }

    pub fn take_stirred(&mut self) -> Stirred {
        std::mem::take(&mut self.stirred)
    }

    /// An estimate of the bytes in its caches.
    pub fn weight(&self) -> usize {
        let seen_at_most = self.tally(Kind::Notice).count as usize / 3;
        (200 + seen_at_most) * self.readers.0.len()
            + 100 * (self.workers.0.len() + self.unstuck.0.len())
    }

    pub(crate) fn head(&self) -> &Head {
        &self.head
    }

    pub(crate) fn head_mut(&mut self) -> &mut Head {
        self.is_changed = true;
        &mut self.head
    }

    pub(crate) fn tally(&self, kind: Kind) -> Tally {
        self.head.tallies.get(&kind).copied().unwrap_or_default()
    }

    pub(crate) fn tally_mut(&mut self, kind: Kind) -> &mut Tally {
        self.head_mut().tallies.entry(kind).or_default()
    }
}

/// Something of each agent. It starts afresh when it is full.
#[derive(Debug, Default)]
pub(crate) struct Cache<T>(pub BTreeMap<String, T>);

impl<T> Cache<T> {
    pub fn insert(&mut self, agent: &str, value: T) {
        if self.0.len() >= CACHED_MAX {
            self.0.clear();
        }
        self.0.insert(agent.to_owned(), value);
    }
}
