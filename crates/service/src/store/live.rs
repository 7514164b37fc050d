//! The engine's state: a row for each lease, seat, waiter and session.

use leasehold_core::{Change, Snapshot};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::journal::{Journal, Kind};
use super::writes::Writes;
use crate::Result;
use crate::sql::{Param, Sql};

/// A table of JSON bodies by number, which is written through the journal.
struct Table {
    kind: Kind,
    /// Takes an object of bodies by number.
    put: &'static str,
    /// Takes a list of numbers.
    delete: &'static str,
}

const LEASES: Table = Table {
    kind: Kind::Lease,
    put: "INSERT OR REPLACE INTO leases SELECT CAST(key AS INTEGER), value FROM json_each(?)",
    delete: "DELETE FROM leases WHERE id IN (SELECT CAST(value AS INTEGER) FROM json_each(?))",
};
const SEATS: Table = Table {
    kind: Kind::Seat,
    put: "INSERT OR REPLACE INTO seats SELECT CAST(key AS INTEGER), value FROM json_each(?)",
    delete: "DELETE FROM seats WHERE id IN (SELECT CAST(value AS INTEGER) FROM json_each(?))",
};

pub(crate) fn load(
    writes: &Writes<'_>,
    last_fence: u64,
    make_room: &dyn Fn(usize),
) -> Result<Snapshot> {
    let (sql, journal) = (writes.tables, writes.journal());
    let mut snapshot = Snapshot {
        last_fence,
        leases: super::leases::load(sql, make_room)?,
        seats: paged(
            sql,
            "SELECT id, body FROM seats WHERE id > ? ORDER BY id LIMIT 1000",
        )?,
        waiters: paged(
            sql,
            "SELECT id, body FROM waiters WHERE id > ? ORDER BY id LIMIT 1000",
        )?,
        sessions: sql
            .query("SELECT body FROM sessions", &[])?
            .iter()
            .map(|row| row.json(0))
            .collect::<Result<_>>()?,
    };
    overlay(&mut snapshot.leases, &journal, Kind::Lease, |lease| {
        lease.id
    })?;
    overlay(&mut snapshot.seats, &journal, Kind::Seat, |seat| seat.id)?;
    Ok(snapshot)
}

/// Brings a table's records up to date with the journal.
fn overlay<T: DeserializeOwned>(
    records: &mut Vec<T>,
    journal: &Journal,
    kind: Kind,
    id_of: fn(&T) -> u64,
) -> Result<()> {
    let changes = journal.records(kind)?;
    let changed: Vec<u64> = changes
        .iter()
        .map(|it| it.number())
        .collect::<Result<_>>()?;
    records.retain(|record| changed.binary_search(&id_of(record)).is_err());
    for change in changes.iter().filter(|change| !change.body.is_empty()) {
        records.push(serde_json::from_str(change.body)?);
    }
    records.sort_by_key(id_of);
    Ok(())
}

/// Wasm memory never shrinks, so the text of a whole table is never held at once.
fn paged<T: DeserializeOwned>(sql: &dyn Sql, statement: &'static str) -> Result<Vec<T>> {
    let (mut records, mut after) = (Vec::new(), 0);
    loop {
        let rows = sql.query(statement, &[after.into()])?;
        let Some(last) = rows.last() else {
            return Ok(records);
        };
        after = last.number(0)?;
        for row in &rows {
            records.push(row.json(1)?);
        }
    }
}

pub(crate) fn write(sql: &Writes<'_>, change: &Change) -> Result<()> {
    match change {
        Change::PutLease(lease) => {
            sql.add(Kind::Lease, lease.id, 0, &serde_json::to_string(lease)?)
        }
        Change::PutSeat(seat) => sql.add(Kind::Seat, seat.id, 0, &serde_json::to_string(seat)?),
        Change::PutWaiter(waiter) => put(
            sql,
            "INSERT OR REPLACE INTO waiters VALUES (?, ?)",
            waiter.id.into(),
            waiter,
        ),
        Change::PutSession(session) => put(
            sql,
            "INSERT OR REPLACE INTO sessions VALUES (?, ?)",
            Param::Text(&session.id),
            session,
        ),
        Change::DeleteLease(id) => sql.add(Kind::Lease, id, 0, ""),
        Change::DeleteSeat(id) => sql.add(Kind::Seat, id, 0, ""),
        Change::DeleteWaiter(id) => {
            sql.execute("DELETE FROM waiters WHERE id = ?", &[(*id).into()])
        }
        Change::DeleteSession(id) => {
            sql.execute("DELETE FROM sessions WHERE id = ?", &[Param::Text(id)])
        }
    }
}

pub(super) fn checkpoint(sql: &dyn Sql, journal: &Journal) -> Result<()> {
    for table in [LEASES, SEATS] {
        let (mut puts, mut deletes) = (String::new(), String::new());
        for change in journal.records(table.kind)? {
            if change.body.is_empty() {
                deletes.extend([if deletes.is_empty() { "[" } else { "," }, change.key]);
            } else {
                let start = if puts.is_empty() { "{\"" } else { ",\"" };
                puts.extend([start, change.key, "\":", change.body]);
            }
        }
        if !deletes.is_empty() {
            sql.execute(table.delete, &[Param::Text(&(deletes + "]"))])?;
        }
        if !puts.is_empty() {
            sql.execute(table.put, &[Param::Text(&(puts + "}"))])?;
        }
    }
    Ok(())
}

fn put(
    sql: &dyn Sql,
    statement: &'static str,
    id: Param<'_>,
    record: &impl Serialize,
) -> Result<()> {
    sql.execute(
        statement,
        &[id, Param::Text(&serde_json::to_string(record)?)],
    )
}
