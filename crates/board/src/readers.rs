//! How far each agent has read: one row, however many notices or messages it has been shown.

use std::collections::BTreeMap;

use leasehold_api::board::limits::{READER_DAYS, RECORDS};
use leasehold_api::names::name_of;
use leasehold_sql::{Param, Result};
use serde::{Deserialize, Serialize};

use crate::Board;
use crate::board::open_address;
use crate::store::{DAY_MS, Kind, serial};

/// A notice that a later one makes pointless is marked as seen by this reader, which keeps it out
/// of every brief.
pub(crate) const EVERYONE: &str = "*";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reader {
    /// The serial of the last message delivered. Mail is delivered in order, so every earlier
    /// message has been delivered too.
    pub read: u64,
    /// A bit for each notice, by its serial, in words of 64.
    seen: BTreeMap<u64, u64>,
    /// Whether the agent is known to have no unread mail.
    #[serde(skip)]
    pub is_caught_up: bool,
}

impl Reader {
    pub fn has_seen(&self, notice: u64) -> bool {
        self.seen
            .get(&(serial(notice) / 64))
            .is_some_and(|word| word >> (serial(notice) % 64) & 1 == 1)
    }
}

impl Board<'_> {
    pub(crate) fn reader(&mut self, agent: &str) -> Result<&mut Reader> {
        if !self.state.readers.contains_key(agent) {
            // An agent starts from what an import knew of its name.
            let rows = self.sql.query(
                "SELECT body FROM readers WHERE agent IN (?, ?) ORDER BY agent DESC",
                &[agent.into(), Param::Text(&open_address(name_of(agent)))],
            )?;
            let reader = match rows.first() {
                Some(row) => row.json(0)?,
                None => Reader::default(),
            };
            self.state.readers.insert(agent, reader);
        }
        Ok(self.state.readers.entry(agent.to_owned()).or_default())
    }

    pub(crate) fn change_reader(
        &mut self,
        agent: &str,
        change: impl FnOnce(&mut Reader),
    ) -> Result<()> {
        let reader = self.reader(agent)?;
        change(reader);
        let body = serde_json::to_string(reader)?;
        self.sql.execute(
            "INSERT INTO readers VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET at = ?2, body = ?3",
            &[agent.into(), self.now.into(), Param::Text(&body)],
        )?;
        // The sweep reads the whole table, so only a fixed share of writes runs it.
        if self.now.is_multiple_of(1_024) {
            let stale = self.now.saturating_sub(READER_DAYS * DAY_MS);
            self.sql
                .execute("DELETE FROM readers WHERE at < ?", &[stale.into()])?;
        }
        Ok(())
    }

    pub(crate) fn mark_seen(&mut self, agent: &str, notices: &[u64]) -> Result<()> {
        if notices.is_empty() {
            return Ok(());
        }
        let oldest_word = self
            .state
            .totals_of(Kind::Notice)
            .last
            .saturating_sub(RECORDS)
            / 64;
        self.change_reader(agent, |reader| {
            reader.seen = reader.seen.split_off(&oldest_word);
            for serial in notices.iter().map(|number| serial(*number)) {
                *reader.seen.entry(serial / 64).or_default() |= 1 << (serial % 64);
            }
        })
    }

    /// Leaves those of the notices that the agent has not seen.
    pub(crate) fn retain_unseen(&mut self, agent: &str, notices: &mut Vec<u64>) -> Result<()> {
        if !notices.is_empty() {
            let reader = self.reader(agent)?;
            notices.retain(|number| !reader.has_seen(*number));
        }
        Ok(())
    }
}
