//! The tables that a backup carries, and what a sound row of each is.
//!
//! A backup's rows have a format of their own. When storage changes, export and import must still
//! give and take rows of [`FORMAT`], so that every backup imports into every later server.

use leasehold_api::protection::Recorded;
use leasehold_core::{Lease, Seat};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::scan::{Scan, scan};
use crate::leases::Lapse;
use crate::store::{history, requests};

/// The format of a backup's rows.
pub(super) const FORMAT: u64 = 1;

pub(super) struct Table {
    pub scan: Scan,
    /// Only a move carries it. A backup that brought leases back would revive ones that have ended.
    pub live: bool,
    /// `n` for a number and `t` for text, a letter a column.
    pub columns: &'static str,
    pub insert: &'static str,
    /// Whether the row can be read back.
    pub is_sound: fn(&[Value]) -> bool,
}

/// A row's last cell.
pub(super) fn body(row: &[Value]) -> &str {
    row.last().and_then(Value::as_str).unwrap_or_default()
}

pub(super) fn holds<T: DeserializeOwned>(row: &[Value]) -> bool {
    serde_json::from_str::<T>(body(row)).is_ok()
}

pub(super) const HISTORY: Table = Table {
    scan: scan!("history", "seq, at, body", "length(body)", "-1", "seq"),
    live: false,
    columns: "nnt",
    insert: "INSERT OR REPLACE INTO history VALUES (?, ?, ?, NULL)",
    is_sound: holds::<history::Entry>,
};

const AGENTS: Table = Table {
    scan: scan!("agents", "name, key, key_name, seen_at, ambiguous", "0", "''", "name", 1 "key"),
    live: false,
    columns: "tttnn",
    insert: "INSERT OR REPLACE INTO agents VALUES (?, ?, ?, ?, ?)",
    is_sound: |_| true,
};

pub(super) const CHANGES: Table = Table {
    scan: scan!("changes", "key, checkout, branch, state, until, body", "length(body)", "''",
        "key", 1 "checkout", 2 "branch", 3 "state"),
    live: false,
    columns: "ttttnt",
    insert: "INSERT OR REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?)",
    is_sound: holds::<Recorded>,
};

pub(super) const READERS: Table = Table {
    scan: scan!("readers", "agent, at, body", "length(body)", "''", "agent"),
    live: false,
    columns: "tnt",
    insert: "INSERT OR REPLACE INTO readers VALUES (?, ?, ?)",
    is_sound: |row| leasehold_board::is_reader(body(row)),
};

/// The board stores these rows itself, as it builds its indexes from them.
pub(super) const RECORDS: Table = Table {
    scan: scan!("records", "number, body", "size", "-1", "number"),
    live: false,
    columns: "nt",
    insert: "",
    is_sound: |row| {
        let number = row.first().and_then(Value::as_u64);
        number.is_some_and(|number| leasehold_board::is_record(number, body(row)))
    },
};

pub(super) const LEASES: Table = Table {
    scan: scan!("leases", "id, body", "length(body)", "-1", "id"),
    live: true,
    columns: "nt",
    insert: "INSERT OR REPLACE INTO leases VALUES (?, ?)",
    is_sound: holds::<Lease>,
};

pub(super) const SEATS: Table = Table {
    scan: scan!("seats", "id, body", "length(body)", "-1", "id"),
    live: true,
    columns: "nt",
    insert: "INSERT OR REPLACE INTO seats VALUES (?, ?)",
    is_sound: holds::<Seat>,
};

pub(super) const LAPSES: Table = Table {
    scan: scan!(
        "lapses",
        "mark, at, agent, session, size, told, body",
        "length(body)",
        "-1",
        "mark"
    ),
    live: true,
    columns: "nnttnnt",
    insert: "INSERT OR REPLACE INTO lapses VALUES (?, ?, ?, ?, ?, ?, ?)",
    is_sound: holds::<Lapse>,
};

pub(super) const REQUESTS: Table = Table {
    scan: scan!("requests", "period, key, at, body", "length(body)", "-1", "period", 1 "key"),
    live: true,
    columns: "ntnt",
    insert: "INSERT OR REPLACE INTO requests VALUES (?, ?, ?, ?)",
    is_sound: holds::<requests::Record>,
};

const COUNTERS: Table = Table {
    scan: scan!("counters", "name, last", "0", "''", "name"),
    live: false,
    columns: "tn",
    insert: "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET last = max(last, ?2)",
    is_sound: |_| true,
};

const SET_ASIDE: Table = Table {
    scan: scan!(
        "set_aside",
        "id, at, source, key, body",
        "length(body)",
        "-1",
        "id"
    ),
    live: false,
    columns: "nnttt",
    insert: "INSERT OR REPLACE INTO set_aside VALUES (?, ?, ?, ?, ?)",
    is_sound: |_| true,
};

/// In the order of an export. Readers come before the records, so that in a project at work nobody
/// has read more than the backup holds. What the export itself sets aside is in the last table.
pub(super) const TABLES: &[Table] = &[
    HISTORY, AGENTS, CHANGES, READERS, RECORDS, COUNTERS, LEASES, SEATS, LAPSES, REQUESTS,
    SET_ASIDE,
];
