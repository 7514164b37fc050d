//! The bounded history of who held what. Its last entry also carries the fence counter, which
//! saves a write on every grant.
//!
//! A row is one entry, with those before it packed in `earlier`.

use leasehold_api::leases::{LogEntry, Resources, Who};
use leasehold_api::limits::HISTORY_ENTRIES;
use leasehold_api::outcome::is_default;
use leasehold_api::{Object, names, time};
use leasehold_core::{Event, EventKind, LeaseId, Mode, Resource, Text, Timestamp};
use serde::{Deserialize, Serialize};

use super::NO_BOUND;
use super::agents::Agents;
use super::journal::{Journal, Kind};
use super::packed;
use super::writes::Writes;
use crate::Result;
use crate::sql::{Cell, Param, Row, Sql};

/// Bytes of names that an entry keeps, beyond its first.
const NAME_BYTES: usize = 8 * 1024;
const PAGE_BYTES: usize = 32 * 1024;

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

    /// Takes the place of an entry that cannot be read, since the newest one carries the fence
    /// counter. Fences follow the clock, at a thousand a millisecond.
    pub fn lost(now: Timestamp) -> Self {
        Self {
            seq: 0,
            at: 0,
            last_fence: (now + 1) * 1_000,
            event: "unreadable".into(),
            agent: "leasehold".into(),
            resources: Vec::new(),
            size: 0,
            mode: Mode::default(),
            reason: "This entry could not be read, and was set aside.".into(),
            lease: None,
            by: None,
            why: None,
            waited_ms: None,
            who: Who::default(),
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
    pub fn load(sql: &Writes<'_>) -> Result<(Self, u64)> {
        let (last_seq, last_fence) = match sql.journal().records(Kind::History)?.last() {
            Some(last) => (
                last.number()?,
                serde_json::from_str::<Entry>(last.body)?.last_fence,
            ),
            None => {
                let statement =
                    "SELECT seq, body ->> 'last_fence' FROM history ORDER BY seq DESC LIMIT 1";
                match sql.tables.query(statement, &[])?.first() {
                    Some(row) => (row.number(0)?, row.number(1)?),
                    None => (0, 0),
                }
            }
        };
        Ok((Self { last_seq }, last_fence))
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
        sql.add(
            Kind::History,
            entry.seq,
            entry.at,
            &serde_json::to_string(&entry)?,
        )?;
        Ok(entry)
    }
}

/// Writes the entry that follows a restored history, and so sets the next number and fence.
pub(crate) fn note_restore(
    sql: &Writes<'_>,
    seq: u64,
    now: Timestamp,
    last_fence: u64,
) -> Result<()> {
    let base = Entry::lost(now);
    let entry = Entry {
        last_fence: base.last_fence.max(last_fence),
        event: "restored".into(),
        reason: Text::default(),
        ..base
    };
    sql.add(Kind::History, seq, now, &serde_json::to_string(&entry)?)
}

pub(super) fn checkpoint(sql: &dyn Sql, journal: &Journal) -> Result<()> {
    let entries = journal.records(Kind::History)?;
    let Some(newest) = entries.last() else {
        return Ok(());
    };
    let mut rest = entries.as_slice();
    while let Some((last, earlier)) = packed::take_page(&mut rest, PAGE_BYTES).split_last() {
        let earlier = packed::join(earlier);
        sql.execute(
            "INSERT INTO history VALUES (?, ?, ?, ?)",
            &[
                last.number()?.into(),
                last.at.into(),
                last.body.into(),
                Param::Text(&earlier),
            ],
        )?;
    }
    sql.execute(
        "DELETE FROM history WHERE seq <= ?",
        &[newest.number()?.saturating_sub(HISTORY_ENTRIES).into()],
    )
}

/// Each entry of these stored rows as a row of its own: its number, its time and its body.
fn unpack(pages: Vec<Row>) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for Row(mut cells) in pages {
        if let Some(Cell::Text(earlier)) = cells.pop() {
            for entry in packed::read_all(&earlier) {
                rows.push(as_row(&entry?)?);
            }
        }
        rows.push(Row(cells));
    }
    Ok(rows)
}

fn as_row(entry: &packed::Packed<'_>) -> Result<Row> {
    let (seq, body) = (
        Cell::Number(entry.number()?),
        Cell::Text(entry.body.to_owned()),
    );
    Ok(Row(vec![seq, Cell::Number(entry.at), body]))
}

fn journalled(sql: &Writes<'_>) -> Result<Vec<Row>> {
    let journal = sql.journal();
    journal.records(Kind::History)?.iter().map(as_row).collect()
}

/// The next hundred or so entries after number `seq`, a row each. No rows mean the end.
pub(crate) fn rows_after(sql: &Writes<'_>, seq: u64) -> Result<Vec<Row>> {
    let statement = "SELECT seq, at, body, earlier FROM history
        WHERE seq > ?1 AND seq <= (SELECT min(seq) FROM history WHERE seq > ?1) + 100 ORDER BY seq";
    let mut rows = unpack(sql.tables.query(statement, &[seq.min(NO_BOUND).into()])?)?;
    if rows.is_empty() {
        rows = journalled(sql)?;
    }
    rows.retain(|row| row.number(0).is_ok_and(|number| number > seq));
    Ok(rows)
}

/// The entries that follow number `seq`, oldest first.
pub(crate) fn after(sql: &Writes<'_>, mut seq: u64, limit: u64) -> Result<Vec<Entry>> {
    let mut found = Vec::new();
    while found.len() < limit as usize {
        let rows = rows_after(sql, seq)?;
        let Some(last) = rows.last() else { break };
        seq = last.number(0)?;
        for row in rows.iter().take(limit as usize - found.len()) {
            found.push(Entry::read(row)?);
        }
    }
    Ok(found)
}

/// The newest entries below `before` that `matches` takes.
pub(crate) fn newest(
    sql: &Writes<'_>,
    before: u64,
    limit: usize,
    matches: impl Fn(&Entry) -> bool,
) -> Result<Vec<Entry>> {
    let statement = "SELECT seq + 1 FROM history WHERE seq >= ? ORDER BY seq LIMIT 1";
    let holder = sql
        .tables
        .query(statement, &[before.min(NO_BOUND).into()])?;
    let mut pages_before = holder.first().map_or(Ok(NO_BOUND), |row| row.number(0))?;
    let (mut found, mut rows) = (Vec::new(), journalled(sql)?);
    while found.len() < limit {
        if let Some(row) = rows.pop() {
            if row.number(0)? < before {
                found.extend(Some(Entry::read(&row)?).filter(&matches));
            }
            continue;
        }
        let statement = "SELECT seq, at, body, earlier FROM history
            WHERE seq < ?1 AND seq >= (SELECT max(seq) FROM history WHERE seq < ?1) - 100 ORDER BY seq";
        let pages = sql.tables.query(statement, &[pages_before.into()])?;
        let Some(oldest) = pages.first() else { break };
        pages_before = oldest.number(0)?;
        rows = unpack(pages)?;
    }
    Ok(found)
}
