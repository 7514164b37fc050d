//! The first outcome of each request key.
//!
//! Rows are keyed by their period first, so that both a look-up and the removal of old
//! rows use the primary key. A shim's request ids start with the time, so a batch's rows share a page.

use std::collections::BTreeSet;

use leasehold_api::Outcome;
use leasehold_api::limits::REQUEST_KEY_MS;
use leasehold_core::{LeaseId, Timestamp};
use serde::{Deserialize, Serialize};

use super::writes::{Table, Writes};
use crate::Result;
use crate::sql::{Param, Sql};

const TABLE: Table = Table {
    name: "requests",
    put: "INSERT OR REPLACE INTO requests SELECT ?2, key, ?3, value FROM json_each(?1)",
    delete: "",
};

/// Each pruning removes up to twice as many rows, so it keeps up without ever stalling a call.
const PRUNE_EVERY: u64 = 100;
/// A row goes at most this long after its key has ended.
const PERIOD_MS: u64 = REQUEST_KEY_MS / PERIODS;
const PERIODS: u64 = 3;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    /// `None` for a call that was cancelled before it arrived.
    pub fingerprint: Option<String>,
    pub outcome: Outcome,
    /// The leases that a grant was made of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leases: Vec<LeaseId>,
}

#[derive(Debug, Default)]
pub(crate) struct Requests {
    written: u64,
    /// Keys of the present batch that are known to have no record.
    unused: BTreeSet<String>,
}

/// An agent's name has no control character.
pub(crate) fn key(agent: &str, id: &str) -> String {
    [id, "\n", agent].concat()
}

impl Requests {
    /// Looks up a whole batch's keys with one statement.
    pub fn expect(&mut self, sql: &dyn Sql, now: Timestamp, keys: BTreeSet<String>) -> Result<()> {
        self.unused.clear();
        if keys.len() > 1 {
            let used = sql.query(
                "SELECT value FROM json_each(?2) WHERE EXISTS
                    (SELECT 1 FROM requests WHERE period IN (?1 - 3, ?1 - 2, ?1 - 1, ?1, ?1 + 1) AND requests.key = json_each.value)",
                &[(now / PERIOD_MS).into(), Param::Text(&serde_json::to_string(&keys)?)],
            )?;
            self.unused = keys;
            used.iter()
                .try_for_each(|row| row.text(0).map(|key| _ = self.unused.remove(key)))?;
        }
        Ok(())
    }

    pub fn find(
        &self,
        sql: &dyn Sql,
        now: Timestamp,
        agent: &str,
        id: &str,
    ) -> Result<Option<Record>> {
        let key = key(agent, id);
        if self.unused.contains(&key) {
            return Ok(None);
        }
        let rows = sql.query(
            // The next period counts too, in case the clock has stepped back.
            "SELECT body FROM requests WHERE period IN (?1 - 3, ?1 - 2, ?1 - 1, ?1, ?1 + 1) AND key = ?2 AND at > ?3",
            &[(now / PERIOD_MS).into(), Param::Text(&key), now.saturating_sub(REQUEST_KEY_MS).into()],
        )?;
        rows.last().map(|row| row.json(0)).transpose()
    }

    pub fn insert(
        &mut self,
        sql: &Writes<'_>,
        now: Timestamp,
        agent: &str,
        id: &str,
        record: &Record,
    ) -> Result<()> {
        let (period, key) = (now / PERIOD_MS, key(agent, id));
        self.unused.remove(&key);
        if self.written.is_multiple_of(PRUNE_EVERY) {
            sql.execute(
                "DELETE FROM requests WHERE (period, key) IN (SELECT period, key FROM requests WHERE period < ? LIMIT ?)",
                &[period.saturating_sub(PERIODS).into(), (2 * PRUNE_EVERY).into()],
            )?;
        }
        self.written += 1;
        sql.put(&TABLE, &key, &[period, now], record)
    }
}
