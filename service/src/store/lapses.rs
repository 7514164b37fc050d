//! Leases that ended against their holder's will: the source of `lost` and `previous_owner`.

use std::collections::{BTreeMap, BTreeSet};

use leasehold_core::{Engine, Event, EventKind, Index, Party, Resource, Text, Timestamp};
use leasehold_protocol::limits::ASIDE_ROWS;
use serde::{Deserialize, Serialize};

use super::NO_BOUND;
use crate::Result;
use crate::sql::{Param, Row, Sql};

/// How long the next holder is warned of a lapse.
const RECENT_MS: u64 = 60 * 60 * 1_000;
/// What the recent lapses may take in memory; the oldest go first.
const RECENT_BYTES: usize = 512 * 1024;
/// A holder that has not come back after this long, or this many lapses, is not told.
const KEPT_MS: u64 = 7 * 24 * RECENT_MS;
const KEPT_SEQS: u64 = 200_000;
const CACHED_MAX: usize = 4_096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lapse {
    /// The number of its history entry.
    pub seq: u64,
    pub at: Timestamp,
    pub agent: Text,
    pub resources: Vec<Resource>,
    /// Who broke the lease, and why. `None` if it expired.
    pub broken: Option<(Text, Text)>,
}

impl Lapse {
    fn weight(&self) -> usize {
        self.resources.iter().map(|resource| 200 + 2 * resource.as_str().len()).sum()
    }
}

/// What a party has not been told yet.
#[derive(Debug, Default)]
pub(crate) struct Untold {
    /// The oldest few.
    pub lapses: Vec<Lapse>,
    /// Resources in all of them.
    pub size: usize,
    /// The newest one's number.
    pub mark: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Lapses {
    recent: BTreeMap<u64, Lapse>,
    index: Index,
    weight: usize,
    /// Agents known to have nothing untold, so that most calls run no query.
    told: BTreeSet<Text>,
    pruned_at: Timestamp,
}

impl Lapses {
    pub fn load(sql: &dyn Sql, now: Timestamp) -> Result<Self> {
        let (mut lapses, mut before) = (Self::default(), NO_BOUND);
        loop {
            let rows =
                sql.query("SELECT body FROM lapses WHERE seq < ? ORDER BY seq DESC LIMIT 20", &[before.into()])?;
            if rows.is_empty() {
                return Ok(lapses);
            }
            for row in rows {
                let lapse: Lapse = row.json(0)?;
                if lapse.at + RECENT_MS <= now || lapses.weight > RECENT_BYTES {
                    return Ok(lapses);
                }
                before = lapse.seq;
                lapses.remember(lapse);
            }
        }
    }

    /// Does nothing unless the event took a lease from its holder.
    pub fn record(&mut self, sql: &dyn Sql, now: Timestamp, seq: u64, event: &Event) -> Result<()> {
        let broken = match &event.kind {
            EventKind::Expired => None,
            EventKind::Broken { by, why } => Some((by.clone(), why.clone())),
            _ => return Ok(()),
        };
        let lapse =
            Lapse { seq, at: event.at, agent: event.party.agent.clone(), resources: event.resources.clone(), broken };
        let session = event.party.session.as_deref().unwrap_or_default();
        let (size, body) = (lapse.resources.len() as u64, serde_json::to_string(&lapse)?);
        sql.execute(
            "INSERT INTO lapses VALUES (?, ?, ?, ?, ?, 0, ?)",
            &[seq.into(), lapse.at.into(), Param::Text(&lapse.agent), session.into(), size.into(), Param::Text(&body)],
        )?;
        self.told.remove(&lapse.agent);
        while self.weight > RECENT_BYTES && self.forget_oldest() {}
        self.remember(lapse);
        if now.abs_diff(self.pruned_at) >= RECENT_MS / 60 {
            self.pruned_at = now;
            sql.execute(
                "DELETE FROM lapses WHERE seq < max(?, (SELECT seq FROM lapses WHERE at >= ? ORDER BY seq LIMIT 1))",
                &[seq.saturating_sub(KEPT_SEQS).into(), now.saturating_sub(KEPT_MS).into()],
            )?;
        }
        Ok(())
    }

    fn remember(&mut self, lapse: Lapse) {
        for resource in &lapse.resources {
            self.index.insert(resource, lapse.seq);
        }
        self.weight += lapse.weight();
        self.recent.insert(lapse.seq, lapse);
    }

    fn forget_oldest(&mut self) -> bool {
        let Some((seq, lapse)) = self.recent.pop_first() else { return false };
        for resource in &lapse.resources {
            self.index.remove(resource, seq);
        }
        self.weight = self.weight.saturating_sub(lapse.weight());
        true
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    /// The latest recent lapse that overlaps `resource`, unless it was `agent`'s own.
    pub fn previous(&self, now: Timestamp, agent: &str, resource: &Resource) -> Option<&Lapse> {
        let latest = self.index.overlapping(resource).map(|(_, seq)| seq).max()?;
        self.recent.get(&latest).filter(|lapse| lapse.at + RECENT_MS > now && *lapse.agent != *agent)
    }

    pub fn untold(&mut self, sql: &dyn Sql, engine: &Engine, party: &Party) -> Result<Untold> {
        let groups = self.groups(sql, engine, party)?;
        let mut untold = Untold::default();
        for group in &groups {
            untold.size += group.number(1)? as usize;
            untold.mark = untold.mark.max(group.number(2)?);
            let rows = sql.query(
                "SELECT body FROM lapses WHERE told = 0 AND agent = ? AND session = ? ORDER BY seq LIMIT ?",
                &[
                    Param::Text(&party.agent),
                    group.text(0)?.into(),
                    (ASIDE_ROWS.saturating_sub(untold.lapses.len()) as u64).into(),
                ],
            )?;
            for row in rows {
                untold.lapses.push(row.json(0)?);
            }
        }
        Ok(untold)
    }

    pub fn acknowledge(&mut self, sql: &dyn Sql, engine: &Engine, party: &Party, mark: u64) -> Result<()> {
        for group in self.groups(sql, engine, party)? {
            sql.execute(
                "UPDATE lapses SET told = 1 WHERE told = 0 AND agent = ? AND session = ? AND seq <= ?",
                &[Param::Text(&party.agent), group.text(0)?.into(), mark.min(NO_BOUND).into()],
            )?;
        }
        Ok(())
    }

    /// The party's untold lapses by session: the session, their size and the newest one's number.
    /// Those of another connected client with the same name are left for it.
    fn groups(&mut self, sql: &dyn Sql, engine: &Engine, party: &Party) -> Result<Vec<Row>> {
        if self.told.contains(&party.agent) {
            return Ok(Vec::new());
        }
        let statement = "SELECT session, sum(size), max(seq) FROM lapses WHERE told = 0 AND agent = ? GROUP BY session";
        let mut groups = sql.query(statement, &[Param::Text(&party.agent)])?;
        if groups.is_empty() {
            if self.told.len() >= CACHED_MAX {
                self.told.clear();
            }
            self.told.insert(party.agent.clone());
        }
        groups.retain(|group| {
            let session = group.text(0).ok().filter(|session| !session.is_empty()).map(Text::from);
            engine.acts_for(party, &Party { agent: party.agent.clone(), session })
        });
        Ok(groups)
    }
}
