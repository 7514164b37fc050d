//! The tables that a backup carries, and how their rows are read and written.

use leasehold_api::limits;
use leasehold_api::lists::json_bytes;
use leasehold_api::wire::BackupRow;
use leasehold_core::{Lease, Seat};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;
use crate::board::BoardFeature;
use crate::kernel::Turn;
use crate::leases::Lapse;
use crate::sql::{Cell, Param, Sql};
use crate::store::writes::Writes;
use crate::store::{self, history, requests};

struct Table {
    name: &'static str,
    /// Only a move carries it. A backup that brought leases back would revive ones that have ended.
    live: bool,
    /// `n` for a number and `t` for text, a letter a column.
    columns: &'static str,
    select: Select,
    insert: &'static str,
    /// The columns of the primary key, which come first.
    key_columns: usize,
    /// Whether the last column can be read back.
    is_sound: fn(&str) -> bool,
}

/// How the rows after the last one sent are read.
enum Select {
    /// Takes that row's primary key, as a JSON array.
    Statement(&'static str),
    /// These two keep many records in a row, and a backup has a row for each.
    History,
    Requests,
}

fn parses<T: DeserializeOwned>(body: &str) -> bool {
    serde_json::from_str::<T>(body).is_ok()
}

/// The board checks and stores these rows itself, as it builds its indexes from them.
const RECORDS: &str = "records";

const TABLES: &[Table] = &[
    Table {
        name: "history",
        live: false,
        columns: "nnt",
        select: Select::History,
        insert: "INSERT OR REPLACE INTO history VALUES (?, ?, ?, NULL)",
        key_columns: 1,
        is_sound: parses::<history::Entry>,
    },
    Table {
        name: "agents",
        live: false,
        columns: "tttnn",
        select: Select::Statement("SELECT * FROM agents WHERE (name, key) > (coalesce(?1 ->> 0, ''), coalesce(?1 ->> 1, '')) ORDER BY name, key LIMIT 200"),
        insert: "INSERT OR REPLACE INTO agents VALUES (?, ?, ?, ?, ?)",
        key_columns: 2,
        is_sound: |_| true,
    },
    Table {
        name: "changes",
        live: false,
        columns: "ttttnt",
        select: Select::Statement("SELECT * FROM changes WHERE (key, checkout, branch, state) > (coalesce(?1 ->> 0, ''), ?1 ->> 1, ?1 ->> 2, ?1 ->> 3)
            ORDER BY key, checkout, branch, state LIMIT 200"),
        insert: "INSERT OR REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?)",
        key_columns: 4,
        is_sound: parses::<leasehold_api::protection::Recorded>,
    },
    // Before the records, so that in a project at work nobody has read more than the backup holds.
    Table {
        name: "readers",
        live: false,
        columns: "tnt",
        select: Select::Statement("SELECT * FROM readers WHERE agent > coalesce(?1 ->> 0, '') ORDER BY agent LIMIT 200"),
        insert: "INSERT OR REPLACE INTO readers VALUES (?, ?, ?)",
        key_columns: 1,
        is_sound: leasehold_board::is_reader,
    },
    Table {
        name: RECORDS,
        live: false,
        columns: "nt",
        select: Select::Statement("SELECT number, body FROM records WHERE number IN (SELECT number FROM
            (SELECT number, sum(size) OVER (ORDER BY number) - size AS earlier FROM
                (SELECT number, size FROM records WHERE number > coalesce(?1 ->> 0, -1) ORDER BY number LIMIT 200))
            WHERE earlier < 500000) ORDER BY number"),
        insert: "",
        key_columns: 1,
        is_sound: |_| true,
    },
    Table {
        name: "leases",
        live: true,
        columns: "nt",
        select: Select::Statement("SELECT * FROM leases WHERE id > coalesce(?1 ->> 0, -1) ORDER BY id LIMIT 200"),
        insert: "INSERT OR REPLACE INTO leases VALUES (?, ?)",
        key_columns: 1,
        is_sound: parses::<Lease>,
    },
    Table {
        name: "seats",
        live: true,
        columns: "nt",
        select: Select::Statement("SELECT * FROM seats WHERE id > coalesce(?1 ->> 0, -1) ORDER BY id LIMIT 200"),
        insert: "INSERT OR REPLACE INTO seats VALUES (?, ?)",
        key_columns: 1,
        is_sound: parses::<Seat>,
    },
    Table {
        name: "lapses",
        live: true,
        columns: "nnttnnt",
        select: Select::Statement("SELECT * FROM lapses WHERE mark > coalesce(?1 ->> 0, -1) ORDER BY mark LIMIT 20"),
        insert: "INSERT OR REPLACE INTO lapses VALUES (?, ?, ?, ?, ?, ?, ?)",
        key_columns: 1,
        is_sound: parses::<Lapse>,
    },
    Table {
        name: "requests",
        live: true,
        columns: "ntnt",
        select: Select::Requests,
        insert: "INSERT OR REPLACE INTO requests VALUES (?, ?, ?, ?)",
        key_columns: 3,
        is_sound: parses::<requests::Record>,
    },
];

/// The rows that follow `after`, all from one table. No rows mean the end.
pub(super) fn page(
    sql: &Writes<'_>,
    live: bool,
    after: Option<&BackupRow>,
) -> Result<Vec<BackupRow>> {
    let tables = TABLES.iter().filter(|table| live || !table.live);
    let is_done = |table: &&Table| after.is_some_and(|(name, _)| name != table.name);
    for table in tables.skip_while(is_done) {
        let last_key: Vec<&Value> = match after {
            Some((name, cells)) if name == table.name => {
                cells.iter().take(table.key_columns).collect()
            }
            _ => Vec::new(),
        };
        let mut rows = Vec::new();
        let mut bytes = 0;
        let key = serde_json::to_string(&last_key)?;
        let selected = match table.select {
            Select::Statement(statement) => sql.query(statement, &[Param::Text(&key)])?,
            Select::History => history::rows_after(
                sql,
                last_key.first().and_then(|seq| seq.as_u64()).unwrap_or(0),
            )?,
            Select::Requests => requests::export(sql, &key)?,
        };
        for row in selected {
            let cells: Vec<Value> = row.0.into_iter().map(cell_value).collect();
            bytes += json_bytes(&cells);
            rows.push((table.name.to_owned(), cells));
            if bytes > limits::REQUEST_BYTES {
                break;
            }
        }
        if !rows.is_empty() {
            return Ok(rows);
        }
    }
    Ok(Vec::new())
}

/// Empties the tables that an import which did not finish may have written to, except the board's.
pub(super) fn clear(sql: &dyn Sql) -> Result<()> {
    for statement in [
        "DELETE FROM history",
        "DELETE FROM changes",
        "DELETE FROM leases",
        "DELETE FROM seats",
        "DELETE FROM lapses",
        "DELETE FROM requests",
        "DELETE FROM packed_requests",
    ] {
        sql.execute(statement, &[])?;
    }
    Ok(())
}

/// Stores one row. It returns false if no export could have written that row.
pub(super) fn insert(
    turn: &Turn<'_>,
    board: &mut BoardFeature,
    (name, cells): &BackupRow,
) -> Result<bool> {
    let Some(table) = TABLES.iter().find(|table| table.name == name) else {
        return Ok(false);
    };
    let body = cells.last().and_then(Value::as_str);
    if table.columns.len() != cells.len() || !body.is_none_or(table.is_sound) {
        return Ok(false);
    }
    let params: Option<Vec<_>> = table.columns.chars().zip(cells).map(param).collect();
    match params.as_deref() {
        None => Ok(false),
        Some(&[Param::Number(number), Param::Text(body)]) if table.name == RECORDS => {
            board.restore(turn, number, body)
        }
        Some(params) => {
            turn.sql.execute(table.insert, params)?;
            Ok(true)
        }
    }
}

fn cell_value(cell: Cell) -> Value {
    match cell {
        Cell::Null => Value::Null,
        Cell::Number(number) => number.into(),
        Cell::Text(text) => text.into(),
    }
}

fn param((kind, cell): (char, &Value)) -> Option<Param<'_>> {
    match kind {
        'n' => cell
            .as_u64()
            .filter(|number| *number < store::NO_BOUND / 2)
            .map(Param::Number),
        _ => cell.as_str().map(Param::Text),
    }
}
