//! The first outcome of each request key.
//!
//! Rows are keyed by their period first, so that both a look-up and the removal of old
//! rows use the primary key.

use leasehold_core::{LeaseId, Timestamp};
use leasehold_protocol::Outcome;
use leasehold_protocol::limits::REQUEST_KEY_MS;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::sql::{Param, Sql};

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
}

impl Requests {
    pub fn find(sql: &dyn Sql, now: Timestamp, agent: &str, id: &str) -> Result<Option<Record>> {
        let period = now / PERIOD_MS;
        let rows = sql.query(
            // The next period counts too, in case the clock has stepped back.
            "SELECT body FROM requests WHERE period IN (?1 - 3, ?1 - 2, ?1 - 1, ?1, ?1 + 1)
                AND agent = ?2 AND id = ?3 AND at + ?4 > ?5",
            &[period.into(), agent.into(), id.into(), REQUEST_KEY_MS.into(), now.into()],
        )?;
        rows.last().map(|row| row.json(0)).transpose()
    }

    pub fn insert(&mut self, sql: &dyn Sql, now: Timestamp, agent: &str, id: &str, record: &Record) -> Result<()> {
        let period = now / PERIOD_MS;
        let body = serde_json::to_string(record)?;
        sql.execute(
            "INSERT OR REPLACE INTO requests VALUES (?, ?, ?, ?, ?)",
            &[period.into(), agent.into(), id.into(), now.into(), Param::Text(&body)],
        )?;
        if self.written.is_multiple_of(PRUNE_EVERY) {
            sql.execute(
                "DELETE FROM requests WHERE (period, agent, id) IN
                    (SELECT period, agent, id FROM requests WHERE period < ? LIMIT ?)",
                &[period.saturating_sub(PERIODS).into(), (2 * PRUNE_EVERY).into()],
            )?;
        }
        self.written += 1;
        Ok(())
    }
}
