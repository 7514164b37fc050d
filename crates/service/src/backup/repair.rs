//! Sets aside the rows that cannot be read, once one of them has failed a batch.
//!
//! A lease is never set aside: what it holds is not known, so nothing may be granted without it.

use leasehold_api::devices::{Device, Operation};
use leasehold_core::{Session, Timestamp, Waiter};
use serde_json::Value;

use super::scan::{Scan, scan};
use super::tables::{self, body, holds};
use crate::fleet::{Hold, Job, Relay};
use crate::kernel::Route;
use crate::sql::{Param, Sql};
use crate::store::{history, salvage, set_aside};
use crate::{Error, Result, board};

struct Checked {
    scan: Scan,
    is_sound: fn(&[Value]) -> bool,
    /// The body that takes an unsound row's place. Without one, the row is deleted.
    stand_in: fn(Timestamp, &str) -> Option<String>,
}

impl Checked {
    const fn new(scan: Scan, is_sound: fn(&[Value]) -> bool) -> Self {
        Self {
            scan,
            is_sound,
            stand_in: |_, _| None,
        }
    }

    const fn of(table: tables::Table) -> Self {
        Self::new(table.scan, table.is_sound)
    }
}

/// A device whose hold is gone stays blocked by its lease in the engine, until that expires.
const CHECKED: &[Checked] = &[
    Checked {
        stand_in: |now, _| serde_json::to_string(&history::Entry::lost(now)).ok(),
        ..Checked::of(tables::HISTORY)
    },
    Checked::of(tables::CHANGES),
    Checked::of(tables::READERS),
    Checked::of(tables::LAPSES),
    Checked::of(tables::REQUESTS),
    Checked::new(
        scan!("waiters", "id, body", "length(body)", "-1", "id"),
        is_waiter,
    ),
    Checked::new(
        scan!("sessions", "id, body", "length(body)", "''", "id"),
        holds::<Session>,
    ),
    Checked::new(
        scan!("board_waits", "id, body", "length(body)", "-1", "id"),
        holds::<board::Wait>,
    ),
    Checked {
        stand_in: |_, body| serde_json::to_string(&Job::lost(body)?).ok(),
        ..Checked::new(
            scan!("jobs", "id, body", "length(body)", "-1", "id"),
            holds::<Job>,
        )
    },
    Checked::new(
        scan!("holds", "device, body", "length(body)", "''", "device"),
        holds::<Hold>,
    ),
    Checked::new(
        scan!("relays", "id, body", "length(body)", "''", "id"),
        holds::<Relay>,
    ),
    Checked::new(
        scan!("devices", "device, relay, summary", "length(summary)", "''", "device", 1 "relay"),
        holds::<Device>,
    ),
    Checked::new(
        scan!("devices", "device, relay, operations", "length(operations)", "''", "device", 1 "relay"),
        holds::<Vec<Operation>>,
    ),
];

fn is_waiter(row: &[Value]) -> bool {
    serde_json::from_str::<Waiter>(body(row)).is_ok_and(|waiter| Route::of(&waiter).is_ok())
}

/// Whether a stored row is at fault, and not the storage.
pub(crate) fn is_damage(error: &Error) -> bool {
    match error {
        Error::Record(_) => true,
        Error::Sql(cause) => cause.contains("malformed JSON"),
        _ => false,
    }
}

pub(crate) fn check_leases(sql: &dyn Sql) -> Result<()> {
    for table in [tables::LEASES, tables::SEATS] {
        let check = |row: &Vec<Value>| {
            (table.is_sound)(row)
                .then_some(())
                .ok_or(Error::UnreadableLease)
        };
        table.scan.each(sql, check)?;
    }
    Ok(())
}

/// Reads the whole project, whose journal must be empty. Returns whether it found anything to set aside or to mend.
pub(crate) fn run(sql: &dyn Sql, now: Timestamp) -> Result<bool> {
    let mut is_found = salvage::pages(sql, now)?;
    for table in CHECKED {
        table.scan.each(sql, |row| {
            if (table.is_sound)(row) {
                return Ok(());
            }
            is_found = true;
            let key = serde_json::to_string(table.scan.key_of(row))?;
            set_aside::put(sql, now, table.scan.name, &key, body(row))?;
            let key = Param::Text(&key);
            match (table.stand_in)(now, body(row)) {
                Some(body) => sql.execute(table.scan.set_body, &[key, Param::Text(&body)]),
                None => sql.execute(table.scan.delete, &[key]),
            }
        })?;
    }
    let mut keep = |source: &str, key: u64, body: &str| {
        set_aside::put(sql, now, source, &format!("[{key}]"), body)
    };
    is_found |= leasehold_board::repair(sql, now, &mut keep)?;
    if !is_found {
        // The checkouts are left to suspect, and clients send those again.
        sql.execute("DROP TABLE IF EXISTS checkouts", &[])?;
        sql.execute("DROP TABLE IF EXISTS checkout_parts", &[])?;
    }
    Ok(is_found)
}
