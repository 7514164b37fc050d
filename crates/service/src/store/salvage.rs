//! Takes the lines that cannot be read out of the journal, and out of rows that hold many records.

use std::cell::RefCell;

use leasehold_core::{Lease, Seat, Timestamp};
use serde::de::DeserializeOwned;

use super::history::Entry;
use super::journal::{Journal, Kind};
use super::packed::Packed;
use super::requests::Record;
use super::set_aside;
use super::writes::Writes;
use crate::Result;
use crate::sql::Sql;

fn holds<T: DeserializeOwned>(record: &Packed<'_>) -> bool {
    serde_json::from_str::<T>(record.body).is_ok()
}

fn is_sound(kind: Kind, record: &Packed<'_>) -> bool {
    let is_numbered = record.number().is_ok();
    match kind {
        Kind::Lease => is_numbered && (record.body.is_empty() || holds::<Lease>(record)),
        Kind::Seat => is_numbered && (record.body.is_empty() || holds::<Seat>(record)),
        Kind::History => is_numbered && holds::<Entry>(record),
        Kind::Request => holds::<Record>(record),
    }
}

/// Moves the journal into the tables, and empties it. Returns whether any of it was unreadable.
pub(crate) fn journal(sql: &dyn Sql, now: Timestamp) -> Result<bool> {
    let statement = "SELECT slot, body FROM journal
        WHERE lap = (SELECT lap FROM journal WHERE slot = 0) ORDER BY slot";
    let mut sound = Journal::default();
    let (mut is_found, mut may_hide_lease) = (false, false);
    for (expected, row) in (0_u64..).zip(sql.query(statement, &[])?) {
        let slot = row.number(0)?;
        may_hide_lease |= slot != expected;
        for line in row.text(1)?.split_inclusive('\n') {
            let kind = Kind::ALL
                .into_iter()
                .find(|kind| line.starts_with(kind.letter()));
            let read = kind.zip(line.get(1..).and_then(|rest| Packed::read(rest).ok()));
            match read {
                Some((kind, record)) if is_sound(kind, &record) => {
                    sound.add(kind, record.key, record.at, record.body)?;
                    continue;
                }
                // A tab in its body means that it has swallowed the next line.
                Some((_, record)) if record.body.contains('\t') => may_hide_lease = true,
                Some((Kind::History, record)) if record.number().is_ok() => {
                    let lost = serde_json::to_string(&Entry::lost(now))?;
                    sound.add(Kind::History, record.key, record.at, &lost)?;
                }
                Some((Kind::Request, _)) => {}
                _ => may_hide_lease = true,
            }
            is_found = true;
            set_aside::put(sql, now, "journal", &format!("[{slot}]"), line)?;
        }
    }
    Writes::new(sql, &RefCell::new(sound), now).checkpoint()?;
    sql.execute("DELETE FROM journal", &[])?;
    if may_hide_lease {
        // It stands for the lease that may be lost, and stops the project as any unreadable one does.
        sql.execute(
            "INSERT OR REPLACE INTO leases VALUES (1, 'lost from the journal')",
            &[],
        )?;
    }
    Ok(is_found || may_hide_lease)
}

/// Returns whether any line was unreadable.
pub(crate) fn pages(sql: &dyn Sql, now: Timestamp) -> Result<bool> {
    let mut is_found = false;
    for (table, kind, select, update) in [
        (
            "history",
            Kind::History,
            "SELECT seq, earlier FROM history WHERE seq > ? AND earlier > '' ORDER BY seq LIMIT 50",
            "UPDATE history SET earlier = ? WHERE seq = ?",
        ),
        (
            "packed_requests",
            Kind::Request,
            "SELECT until, body FROM packed_requests WHERE until > ? ORDER BY until LIMIT 50",
            "UPDATE packed_requests SET body = ? WHERE until = ?",
        ),
    ] {
        let mut after: u64 = 0;
        loop {
            let rows = sql.query(select, &[after.into()])?;
            if rows.is_empty() {
                break;
            }
            for row in rows {
                after = row.number(0)?;
                let is_readable =
                    |line: &&str| Packed::read(line).is_ok_and(|it| is_sound(kind, &it));
                let (sound, unsound): (String, String) =
                    row.text(1)?.split_inclusive('\n').partition(is_readable);
                if !unsound.is_empty() {
                    is_found = true;
                    set_aside::put(sql, now, table, &format!("[{after}]"), &unsound)?;
                    sql.execute(update, &[sound.as_str().into(), after.into()])?;
                }
            }
        }
    }
    Ok(is_found)
}
