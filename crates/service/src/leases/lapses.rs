//! Leases that ended against their holder's will: the source of `lost` and `previous_owner`.
//!
//! A row's number is its mark. Rows are numbered as they become due to a party, so a mark
//! acknowledges only what was there to be shown when it was given out.

use std::collections::{BTreeMap, BTreeSet};

use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::outcome::is_default;
use leasehold_api::protection::Origin;
use leasehold_core::{Engine, Event, EventKind, Index, Party, Resource, Text, Timestamp, Work};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::sql::{Param, Sql};
use crate::store::writes::Writes;
use crate::store::{NO_BOUND, history};

/// How long the next holder is warned of a lapse.
const RECENT_MS: u64 = 60 * 60 * 1_000;
/// What the recent lapses may take in memory; the oldest go first.
const RECENT_BYTES: usize = 512 * 1024;
/// A holder that has not come back after this long, or this many lapses, is not told.
const KEPT_MS: u64 = 7 * 24 * RECENT_MS;
const KEPT_ROWS: u64 = 200_000;
/// How many lapses one result counts, and so acknowledges. The next results have the rest.
const TOLD_AT_ONCE: u64 = 2_000;
const CACHED_MAX: usize = 4_096;
/// How many lapses, and how many later history entries, are read to see whether a lapse is harmless.
const HARMLESS_ROWS: u64 = 1_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lapse {
    /// The number of its history entry.
    pub seq: u64,
    pub at: Timestamp,
    pub agent: Text,
    pub resources: Vec<Resource>,
    /// Who broke the lease, and why. `None` if it expired.
    pub broken: Option<(Text, Text)>,
    /// Whether it is an edit hook's lease that expired. Its holder never asked for that lease.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_hook_expiry: bool,
}

impl Lapse {
    fn weight(&self) -> usize {
        self.resources
            .iter()
            .map(|resource| 200 + 2 * resource.as_str().len())
            .sum()
    }
}

/// What a party has not been told yet.
#[derive(Debug, Default)]
pub(crate) struct Untold {
    /// The oldest few.
    pub lapses: Vec<Lapse>,
    /// Resources in all of them.
    pub size: usize,
    /// The newest one's row number.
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
            let rows = sql.query(
                "SELECT mark, at, body FROM lapses WHERE mark < ? ORDER BY mark DESC LIMIT 20",
                &[before.into()],
            )?;
            if rows.is_empty() {
                return Ok(lapses);
            }
            for row in rows {
                if row.number(1)? + RECENT_MS <= now || lapses.weight > RECENT_BYTES {
                    return Ok(lapses);
                }
                before = row.number(0)?;
                lapses.remember(row.json(2)?);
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
        let lapse = Lapse {
            seq,
            at: event.at,
            agent: event.party.agent.clone(),
            resources: event.resources.clone(),
            is_hook_expiry: broken.is_none() && Origin::of_stored(&event.origin).hook.is_some(),
            broken,
        };
        let session = session_of(&event.party);
        let (size, body) = (lapse.resources.len() as u64, serde_json::to_string(&lapse)?);
        sql.execute(
            "INSERT INTO lapses VALUES (NULL, ?, ?, ?, ?, 0, ?)",
            &[
                now.into(),
                Param::Text(&lapse.agent),
                session.into(),
                size.into(),
                Param::Text(&body),
            ],
        )?;
        self.told.remove(&lapse.agent);
        while self.weight > RECENT_BYTES && self.forget_oldest() {}
        self.remember(lapse);
        if now.abs_diff(self.pruned_at) >= RECENT_MS / 60 {
            self.pruned_at = now;
            // The newest row always stays, so no mark is used twice.
            sql.execute(
                "DELETE FROM lapses WHERE mark < max((SELECT max(mark) FROM lapses) - ?,
                    (SELECT mark FROM lapses WHERE at >= ? ORDER BY mark LIMIT 1))",
                &[KEPT_ROWS.into(), now.saturating_sub(KEPT_MS).into()],
            )?;
            // Once its holder has been told, a lapse is only needed while it is recent.
            sql.execute(
                "DELETE FROM lapses WHERE told = 1 AND mark IN
                    (SELECT mark FROM lapses WHERE at < ? ORDER BY mark DESC LIMIT 1000)",
                &[now.saturating_sub(RECENT_MS).into()],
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
        let Some((seq, lapse)) = self.recent.pop_first() else {
            return false;
        };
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
    pub fn previous(
        &self,
        now: Timestamp,
        agent: &str,
        resource: &Resource,
        work: &Work,
    ) -> Option<&Lapse> {
        let latest = self
            .index
            .overlapping(resource, work)
            .map(|(_, seq)| seq)
            .max()?;
        self.recent
            .get(&latest)
            .filter(|lapse| lapse.at + RECENT_MS > now && *lapse.agent != *agent)
    }

    pub fn untold(
        &mut self,
        sql: &Writes<'_>,
        now: Timestamp,
        engine: &Engine,
        party: &Party,
    ) -> Result<Untold> {
        if !self.gather(sql, now, engine, party)? {
            return Ok(Untold::default());
        }
        pass_over_harmless(sql, &party.agent)?;
        let (agent, session) = (Param::Text(&party.agent), Param::Text(session_of(party)));
        let totals = sql.query(
            "SELECT coalesce(sum(size), 0), coalesce(max(mark), 0) FROM (SELECT size, mark FROM lapses
                WHERE told = 0 AND agent = ? AND session IN ('', ?) ORDER BY mark LIMIT ?)",
            &[agent, session, TOLD_AT_ONCE.into()],
        )?;
        let Some(totals) = totals.first() else {
            return Ok(Untold::default());
        };
        let rows = sql.query(
            "SELECT body FROM lapses WHERE told = 0 AND agent = ? AND session IN ('', ?) ORDER BY mark LIMIT ?",
            &[agent, session, (ASIDE_ROWS as u64).into()],
        )?;
        Ok(Untold {
            lapses: rows.iter().map(|row| row.json(0)).collect::<Result<_>>()?,
            size: totals.number(0)? as usize,
            mark: totals.number(1)?,
        })
    }

    pub fn acknowledge(&mut self, sql: &dyn Sql, party: &Party, mark: u64) -> Result<()> {
        if self.told.contains(&party.agent) {
            return Ok(());
        }
        sql.execute(
            "UPDATE lapses SET told = 1 WHERE told = 0 AND agent = ? AND session IN ('', ?) AND mark <= ?",
            &[Param::Text(&party.agent), session_of(party).into(), mark.min(NO_BOUND).into()],
        )
    }

    /// Gives the party the untold lapses of its agent's departed clients, under new marks. Those of
    /// another connected client are left for it. Returns whether the agent has any at all.
    fn gather(
        &mut self,
        sql: &dyn Sql,
        now: Timestamp,
        engine: &Engine,
        party: &Party,
    ) -> Result<bool> {
        if self.told.contains(&party.agent) {
            return Ok(false);
        }
        let agent = Param::Text(&party.agent);
        let sessions = sql.query(
            "SELECT DISTINCT session FROM lapses WHERE told = 0 AND agent = ?",
            &[agent],
        )?;
        if sessions.is_empty() {
            if self.told.len() >= CACHED_MAX {
                self.told.clear();
            }
            self.told.insert(party.agent.clone());
        }
        for row in &sessions {
            let session = row.text(0)?;
            if session.is_empty()
                || session == session_of(party)
                || engine.session(session).is_some()
            {
                continue;
            }
            sql.execute(
                "INSERT INTO lapses SELECT NULL, ?, agent, ?, size, 0, body FROM lapses
                    WHERE told = 0 AND agent = ? AND session = ? ORDER BY mark LIMIT ?",
                &[
                    now.into(),
                    session_of(party).into(),
                    agent,
                    session.into(),
                    TOLD_AT_ONCE.into(),
                ],
            )?;
            sql.execute(
                "DELETE FROM lapses WHERE mark IN (SELECT mark FROM lapses
                    WHERE told = 0 AND agent = ? AND session = ? ORDER BY mark LIMIT ?)",
                &[agent, session.into(), TOLD_AT_ONCE.into()],
            )?;
        }
        Ok(!sessions.is_empty())
    }
}

/// Counts a hook's expired lease as told if no other agent has had any of it since. The next edit
/// takes it again, so an agent that works alone has nothing to hear.
fn pass_over_harmless(sql: &Writes<'_>, agent: &str) -> Result<()> {
    let rows = sql.query(
        "SELECT mark, body FROM
            (SELECT mark, body FROM lapses WHERE told = 0 AND agent = ? ORDER BY mark LIMIT ?)
            WHERE body ->> 'is_hook_expiry' ORDER BY mark",
        &[Param::Text(agent), HARMLESS_ROWS.into()],
    )?;
    let Some(oldest) = rows.first() else {
        return Ok(());
    };
    let later = history::after(sql, oldest.json::<Lapse>(1)?.seq, HARMLESS_ROWS)?;
    if later.len() as u64 == HARMLESS_ROWS {
        return Ok(());
    }
    let mut taken = Index::default();
    for entry in &later {
        if !entry.gives_lease() || *entry.agent == *agent {
            continue;
        }
        // The entry's list was cut, so it may have had any path.
        if entry.size > entry.resources.len() {
            return Ok(());
        }
        for resource in &entry.resources {
            taken.insert(resource, entry.seq);
        }
    }
    let work = Work::default();
    for row in &rows {
        let lapse: Lapse = row.json(1)?;
        let was_taken = |resource| {
            taken
                .overlapping(resource, &work)
                .any(|(_, seq)| seq > lapse.seq)
        };
        if !lapse.resources.iter().any(was_taken) && !work.is_spent() {
            let mark = row.number(0)?;
            sql.execute("UPDATE lapses SET told = 1 WHERE mark = ?", &[mark.into()])?;
        }
    }
    Ok(())
}

/// Empty for a party with no long-lived client.
fn session_of(party: &Party) -> &str {
    party.session.as_deref().unwrap_or_default()
}
