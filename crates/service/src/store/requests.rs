//! The first outcome of each request key. After the journal, a record goes to one of two tables.
//!
//! A shim's request ids start with the time, so their records are packed by it, many to a row. Any
//! other record has a row of its own, keyed by its period first, so that both a look-up and the
//! removal of old rows use the primary key.

use std::collections::{BTreeMap, BTreeSet};

use leasehold_api::Outcome;
use leasehold_api::limits::REQUEST_KEY_MS;
use leasehold_core::{LeaseId, Timestamp};
use serde::Deserialize;

use super::journal::{Journal, Kind};
use super::packed::{self, Packed};
use super::writes::Writes;
use crate::Result;
use crate::sql::{Cell, Param, Row, Sql};

/// A row of its own goes at most this long after its key has ended.
const PERIOD_MS: u64 = REQUEST_KEY_MS / PERIODS;
const PERIODS: u64 = 3;
/// A record is packed if the time in its id is at most this much behind the server's, or ahead.
const BEHIND_MS: u64 = 60_000;
const AHEAD_MS: u64 = 1_000;
const TIME_DIGITS: usize = 11;
/// A page is begun with this much, and latecomers may add as much again.
const PAGE_BYTES: usize = 16 * 1024;
/// Stands between the id and the agent. Neither has a control character.
const PACKED_SEPARATOR: &str = "\r";
const ROW_SEPARATOR: &str = "\n";

#[derive(Debug, Deserialize)]
pub(crate) struct Record {
    /// `None` for a call that was cancelled before it arrived.
    pub fingerprint: Option<String>,
    pub outcome: Outcome,
    /// The leases that a grant was made of.
    #[serde(default)]
    pub leases: Vec<LeaseId>,
}

impl Record {
    /// The JSON of a record. It is joined by hand, so that the outcome is not read again.
    pub fn json(
        fingerprint: Option<&str>,
        outcome: &Outcome,
        leases: &[LeaseId],
    ) -> Result<String> {
        let fingerprint = serde_json::to_string(&fingerprint)?;
        let (field, leases) = match leases {
            [] => ("", String::new()),
            _ => (",\"leases\":", serde_json::to_string(leases)?),
        };
        let (start, outcome) = ("{\"fingerprint\":", outcome.as_json());
        Ok([
            start,
            &fingerprint,
            ",\"outcome\":",
            outcome,
            field,
            &leases,
            "}",
        ]
        .concat())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Requests {
    extent: Option<Extent>,
    /// Keys of the present batch that are known to have no row of their own, in the extent's lap.
    unused: BTreeSet<String>,
}

/// What the tables hold during one lap of the journal. It spares most new keys a statement.
#[derive(Clone, Copy, Debug)]
struct Extent {
    lap: u64,
    has_rows: bool,
    packed_until: Timestamp,
}

impl Extent {
    fn read(sql: &dyn Sql, lap: u64) -> Result<Self> {
        let statement = "SELECT EXISTS (SELECT 1 FROM requests),
            coalesce((SELECT max(until) FROM packed_requests), 0)";
        let rows = sql.query(statement, &[])?;
        let number = |column| rows.first().map_or(Ok(0), |row| row.number(column));
        Ok(Self {
            lap,
            has_rows: number(0)? > 0,
            packed_until: number(1)?,
        })
    }
}

/// The key of a record's own row.
pub(crate) fn key(agent: &str, id: &str) -> String {
    [id, ROW_SEPARATOR, agent].concat()
}

fn packed_key(agent: &str, id: &str) -> String {
    [id, PACKED_SEPARATOR, agent].concat()
}

fn row_key(record: &Packed<'_>) -> String {
    record.key.replacen(PACKED_SEPARATOR, ROW_SEPARATOR, 1)
}

/// The time that an id or a key starts with, if it reads as one.
fn time_in(key: &str) -> Option<Timestamp> {
    u64::from_str_radix(key.get(..TIME_DIGITS)?, 16).ok()
}

impl Requests {
    /// Looks up a whole batch's keys with one statement.
    pub fn expect(
        &mut self,
        sql: &Writes<'_>,
        now: Timestamp,
        keys: impl Iterator<Item = String>,
    ) -> Result<()> {
        self.unused.clear();
        if !self.extent.is_some_and(|extent| extent.has_rows) {
            return Ok(());
        }
        let keys = BTreeSet::from_iter(keys);
        if keys.len() > 1 {
            let used = sql.tables.query(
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
        &mut self,
        sql: &Writes<'_>,
        now: Timestamp,
        agent: &str,
        id: &str,
    ) -> Result<Option<Record>> {
        let (journal, wanted) = (sql.journal(), packed_key(agent, id));
        let since = now.saturating_sub(REQUEST_KEY_MS);
        if let Some(record) = journal.request(&wanted)?.filter(|record| record.at > since) {
            return Ok(Some(serde_json::from_str(record.body)?));
        }
        let extent = match self.extent {
            Some(extent) if extent.lap == journal.lap() => extent,
            _ => {
                self.unused.clear();
                *self.extent.insert(Extent::read(sql.tables, journal.lap())?)
            }
        };
        let mut found = Vec::new();
        if let Some(time) = time_in(id).filter(|time| *time <= extent.packed_until) {
            let statement = "SELECT body FROM packed_requests
                WHERE until = (SELECT min(until) FROM packed_requests WHERE until >= ?) AND instr(body, ?)";
            for page in sql
                .tables
                .query(statement, &[time.into(), Param::Text(&wanted)])?
            {
                for record in packed::read_all(page.text(0)?) {
                    let record = record?;
                    if record.key == wanted && record.at > since {
                        found.push((record.at, serde_json::from_str(record.body)?));
                    }
                }
            }
        }
        if extent.has_rows
            && let key = key(agent, id)
            && !self.unused.contains(&key)
        {
            let rows = sql.tables.query(
                // The next period counts too, in case the clock has stepped back.
                "SELECT at, body FROM requests WHERE period IN (?1 - 3, ?1 - 2, ?1 - 1, ?1, ?1 + 1) AND key = ?2 AND at > ?3",
                &[(now / PERIOD_MS).into(), Param::Text(&key), since.into()],
            )?;
            for row in rows {
                found.push((row.number(0)?, row.json(1)?));
            }
        }
        let latest = found.into_iter().max_by_key(|(at, _)| *at);
        Ok(latest.map(|(_, record)| record))
    }
}

/// `record` is from [`Record::json`].
pub(crate) fn insert(
    sql: &Writes<'_>,
    now: Timestamp,
    agent: &str,
    id: &str,
    record: &str,
) -> Result<()> {
    sql.add(Kind::Request, packed_key(agent, id), now, record)
}

pub(super) fn checkpoint(sql: &dyn Sql, journal: &Journal, now: Timestamp) -> Result<()> {
    let mut records = journal.records(Kind::Request)?;
    records.retain(|record| record.at + REQUEST_KEY_MS > now);
    let can_be_packed = |record: &Packed<'_>| {
        let times = record.at.saturating_sub(BEHIND_MS)..=record.at + AHEAD_MS;
        record.line.len() <= PAGE_BYTES
            && time_in(record.key).is_some_and(|time| times.contains(&time))
    };
    let (mut timed, mut others): (Vec<_>, Vec<_>) = records.into_iter().partition(can_be_packed);
    timed.sort_by_cached_key(|record| time_in(record.key));
    others.extend(pack(sql, &timed)?);
    write_rows(sql, &others)?;
    // Each pruning removes more than a checkpoint adds, so it keeps up without ever stalling a call.
    sql.execute(
        "DELETE FROM packed_requests WHERE until IN (SELECT until FROM packed_requests WHERE until < ? LIMIT 64)",
        &[now.saturating_sub(REQUEST_KEY_MS + BEHIND_MS).into()],
    )?;
    sql.execute(
        "DELETE FROM requests WHERE (period, key) IN (SELECT period, key FROM requests WHERE period < ? LIMIT ?)",
        &[(now / PERIOD_MS).saturating_sub(PERIODS).into(), (others.len() as u64 + 200).into()],
    )
}

/// Puts each record in the first page that reaches its time. Returns those that found it full.
fn pack<'a>(sql: &dyn Sql, mut records: &[Packed<'a>]) -> Result<Vec<Packed<'a>>> {
    let time = |record: &Packed<'_>| time_in(record.key).unwrap_or(0);
    let mut left_over = Vec::new();
    while let Some(first) = records.first() {
        let statement = "SELECT until, length(CAST(body AS BLOB)) FROM packed_requests WHERE until >= ? ORDER BY until LIMIT 1";
        let Some(page) = sql.query(statement, &[time(first).into()])?.pop() else {
            let page = packed::take_page(&mut records, PAGE_BYTES);
            sql.execute(
                "INSERT INTO packed_requests VALUES (?, ?)",
                &[
                    page.last().map_or(0, time).into(),
                    Param::Text(&packed::join(page)),
                ],
            )?;
            continue;
        };
        let until = page.number(0)?;
        let count = records.partition_point(|record| time(record) <= until);
        let latecomers = records.split_off(..count).unwrap_or_default();
        let lines = packed::join(latecomers);
        if page.number(1)? as usize + lines.len() > 2 * PAGE_BYTES {
            left_over.extend(latecomers);
        } else {
            let statement = "UPDATE packed_requests SET body = body || ? WHERE until = ?";
            sql.execute(statement, &[Param::Text(&lines), until.into()])?;
        }
    }
    Ok(left_over)
}

fn write_rows(sql: &dyn Sql, records: &[Packed<'_>]) -> Result<()> {
    if records.is_empty() {
        return Ok(());
    }
    let row = |record: &Packed<'_>| {
        let (key, period) = (
            serde_json::to_string(&row_key(record))?,
            record.at / PERIOD_MS,
        );
        Ok(format!("{key}:[{period},{},{}]", record.at, record.body))
    };
    let rows: Vec<String> = records.iter().map(row).collect::<Result<_>>()?;
    sql.execute(
        "INSERT OR REPLACE INTO requests SELECT value ->> 0, key, value ->> 1, value -> 2 FROM json_each(?)",
        &[Param::Text(&format!("{{{}}}", rows.join(",")))],
    )
}

/// For a backup: the next records, each as a row of its own. Those that are stored so come first.
/// `after` is the last row as a JSON array, or an empty one.
pub(crate) fn export(sql: &dyn Sql, after: &str) -> Result<Vec<Row>> {
    let after = [Param::Text(after)];
    let packed = "SELECT ?1 ->> 1 WHERE ?1 ->> 1 NOT NULL AND NOT EXISTS
        (SELECT 1 FROM requests WHERE period = ?1 ->> 0 AND key = ?1 ->> 1 AND at = ?1 ->> 2)";
    if let Some(last) = sql.query(packed, &after)?.first() {
        return export_packed(sql, last.text(0)?);
    }
    let statement = "SELECT period, key, at, body FROM requests
        WHERE (period, key) > (coalesce(?1 ->> 0, -1), coalesce(?1 ->> 1, '')) ORDER BY period, key LIMIT 100";
    match sql.query(statement, &after)? {
        rows if rows.is_empty() => export_packed(sql, ""),
        rows => Ok(rows),
    }
}

/// The rest of the page that has `last_key`, or else the next page.
fn export_packed(sql: &dyn Sql, mut last_key: &str) -> Result<Vec<Row>> {
    let mut time = time_in(last_key).unwrap_or(0);
    let next = "SELECT until, body FROM packed_requests WHERE until >= ? ORDER BY until LIMIT 1";
    while let Some(page) = sql.query(next, &[time.into()])?.pop() {
        let mut records = BTreeMap::new();
        for record in packed::read_all(page.text(1)?) {
            let record = record?;
            records.insert(row_key(&record), record);
        }
        let mut rows = Vec::new();
        for (key, record) in records.into_iter().filter(|(key, _)| **key > *last_key) {
            let (period, at) = (record.at / PERIOD_MS, record.at);
            // As a cursor, the twin of a stored row would start the export again.
            let twin = "SELECT 1 FROM requests WHERE period = ? AND key = ? AND at >= ?";
            if sql
                .query(twin, &[period.into(), Param::Text(&key), at.into()])?
                .is_empty()
            {
                let body = Cell::Text(record.body.to_owned());
                rows.push(Row(vec![
                    Cell::Number(period),
                    Cell::Text(key),
                    Cell::Number(at),
                    body,
                ]));
            }
        }
        if !rows.is_empty() {
            return Ok(rows);
        }
        (time, last_key) = (page.number(0)? + 1, "");
    }
    Ok(Vec::new())
}
