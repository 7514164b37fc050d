//! The bounded history of who held what. Its last row also carries the fence counter, which
//! saves a write on every grant.

use leasehold_api::leases::{LogEntry, Resources, Who};
use leasehold_api::limits::HISTORY_ENTRIES;
use leasehold_api::outcome::is_default;
use leasehold_api::{Object, names, time};
use leasehold_core::{Event, EventKind, LeaseId, Mode, Resource, Text, Timestamp};
use serde::{Deserialize, Serialize};

use super::NO_BOUND;
use super::agents::Agents;
use super::writes::{Table, Writes};
use crate::Result;
use crate::sql::{Row, Sql};

/// Bytes of names that an entry keeps, beyond its first.
const NAME_BYTES: usize = 8 * 1024;
const PRUNE_EVERY: u64 = 100;
const TABLE: Table = Table {
    name: "history",
    put: "INSERT INTO history SELECT CAST(key AS INTEGER), ?2, value FROM json_each(?1)",
    delete: "",
};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    #[serde(skip)]
    pub seq: u64,
    #[serde(skip)]
    pub at: Timestamp,
    /// The fence counter after this event.
    pub last_fence: u64,
    pub event: Text,
    pub agent: Text,
    pub resources: Vec<Resource>,
    /// How many there were before the list was cut.
    pub size: usize,
    pub mode: Mode,
    pub reason: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<(LeaseId, u64)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub who: Who,
}

impl Entry {
    fn new(seq: u64, event: &Event, who: Who, last_fence: u64) -> Self {
        let (name, by, why, waited_ms) = match &event.kind {
            EventKind::Granted { waited_ms } => {
                ("granted", None, None, Some(*waited_ms).filter(|ms| *ms > 0))
            }
            EventKind::Released => ("released", None, None, None),
            EventKind::Expired => ("expired", None, None, None),
            EventKind::Broken { by, why } => ("broken", Some(by.clone()), Some(why.clone()), None),
            EventKind::Transferred { from } => ("transferred", Some(from.clone()), None, None),
            EventKind::Refused => ("refused", None, None, None),
            EventKind::Queued => ("queued", None, None, None),
            EventKind::Left { waited_ms } => ("left", None, None, Some(*waited_ms)),
        };
        let mut bytes = 0;
        let fits = |resource: &&Resource| {
            bytes += resource.as_str().len();
            bytes <= NAME_BYTES
        };
        Self {
            seq,
            at: event.at,
            last_fence,
            event: name.into(),
            agent: event.party.agent.clone(),
            resources: event.resources.iter().take_while(fits).cloned().collect(),
            size: event.resources.len(),
            mode: event.mode,
            reason: event.reason.clone(),
            lease: event.lease,
            by,
            why,
            waited_ms,
            who,
        }
    }

    pub fn gives_lease(&self) -> bool {
        matches!(&*self.event, "granted" | "transferred")
    }

    pub fn row(&self, agents: &Agents) -> LogEntry {
        let mut resources = Resources::of(&self.resources);
        resources.paths_more += self.size.saturating_sub(self.resources.len());
        LogEntry {
            seq: self.seq,
            at: time::format(self.at),
            event: self.event.to_string(),
            agent: agents.show(&self.agent).to_owned(),
            resources,
            mode: self.mode.into(),
            reason: self.reason.to_string(),
            claim_id: self.lease.map(|(id, _)| names::claim_id(id)),
            fence: self.lease.map(|(_, fence)| fence),
            by: self.by.as_deref().map(|by| agents.show(by).to_owned()),
            why: self.why.as_deref().map(str::to_owned),
            waited_ms: self.waited_ms,
            who: self.who.clone(),
            unknown: Object::new(),
        }
    }

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            seq: row.number(0)?,
            at: row.number(1)?,
            ..row.json(2)?
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct History {
    pub last_seq: u64,
}

impl History {
    /// Also returns the fence counter.
    pub fn load(sql: &dyn Sql) -> Result<(Self, u64)> {
        match sql
            .query(
                "SELECT seq, body ->> 'last_fence' FROM history ORDER BY seq DESC LIMIT 1",
                &[],
            )?
            .first()
        {
            Some(row) => Ok((
                Self {
                    last_seq: row.number(0)?,
                },
                row.number(1)?,
            )),
            None => Ok((Self::default(), 0)),
        }
    }

    pub fn append(
        &mut self,
        sql: &Writes<'_>,
        event: &Event,
        who: Who,
        last_fence: u64,
    ) -> Result<Entry> {
        self.last_seq += 1;
        let entry = Entry::new(self.last_seq, event, who, last_fence);
        sql.put(&TABLE, &entry.seq.to_string(), &[entry.at], &entry)?;
        if entry.seq.is_multiple_of(PRUNE_EVERY) && entry.seq > HISTORY_ENTRIES {
            sql.execute(
                "DELETE FROM history WHERE seq <= ?",
                &[(entry.seq - HISTORY_ENTRIES).into()],
            )?;
        }
        Ok(entry)
    }
}

/// The entries that follow number `seq`, oldest first.
pub(crate) fn after(sql: &dyn Sql, seq: u64, limit: u64) -> Result<Vec<Entry>> {
    let statement = "SELECT seq, at, body FROM history WHERE seq > ? ORDER BY seq LIMIT ?";
    let rows = sql.query(statement, &[seq.into(), limit.into()])?;
    rows.iter().map(Entry::read).collect()
}

/// The newest entries below `before` that `matches` takes.
pub(crate) fn newest(
    sql: &dyn Sql,
    mut before: u64,
    limit: usize,
    matches: impl Fn(&Entry) -> bool,
) -> Result<Vec<Entry>> {
    let mut found = Vec::new();
    while found.len() < limit {
        let statement =
            "SELECT seq, at, body FROM history WHERE seq < ? ORDER BY seq DESC LIMIT 100";
        let rows = sql.query(statement, &[before.min(NO_BOUND).into()])?;
        let Some(last) = rows.last() else { break };
        before = last.number(0)?;
        for row in &rows {
            found.extend(Some(Entry::read(row)?).filter(&matches));
        }
    }
    found.truncate(limit);
    Ok(found)
}
