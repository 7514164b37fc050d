//! The engine's state: a row for each lease, seat, waiter and session.

use leasehold_core::{Change, Snapshot};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::writes::{Table, Writes};
use crate::Result;
use crate::sql::{Param, Sql};

const LEASES: Table = Table {
    name: "leases",
    put: "INSERT OR REPLACE INTO leases SELECT CAST(key AS INTEGER), value FROM json_each(?)",
    delete: "DELETE FROM leases WHERE id IN (SELECT CAST(value AS INTEGER) FROM json_each(?))",
};
const SEATS: Table = Table {
    name: "seats",
    put: "INSERT OR REPLACE INTO seats SELECT CAST(key AS INTEGER), value FROM json_each(?)",
    delete: "DELETE FROM seats WHERE id IN (SELECT CAST(value AS INTEGER) FROM json_each(?))",
};

pub(crate) fn load(sql: &dyn Sql, last_fence: u64) -> Result<Snapshot> {
    Ok(Snapshot {
        last_fence,
        leases: paged(
            sql,
            "SELECT id, body FROM leases WHERE id > ? ORDER BY id LIMIT 1000",
        )?,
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
    })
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
        Change::PutLease(lease) => sql.put(&LEASES, &lease.id.to_string(), &[], lease),
        Change::PutSeat(seat) => sql.put(&SEATS, &seat.id.to_string(), &[], seat),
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
        Change::DeleteLease(id) => sql.delete(&LEASES, &id.to_string()),
        Change::DeleteSeat(id) => sql.delete(&SEATS, &id.to_string()),
        Change::DeleteWaiter(id) => {
            sql.execute("DELETE FROM waiters WHERE id = ?", &[(*id).into()])
        }
        Change::DeleteSession(id) => {
            sql.execute("DELETE FROM sessions WHERE id = ?", &[Param::Text(id)])
        }
    }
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
