//! Stores the rows of a backup.

use leasehold_api::wire::BackupRow;
use leasehold_api::{Invalid, Outcome, json, limits};
use serde_json::Value;

use super::tables::{RECORDS, TABLES};
use crate::board::BoardFeature;
use crate::kernel::Turn;
use crate::sql::{Param, Sql};
use crate::store::{self, set_aside};
use crate::{Result, numbers};

/// Empties the tables that an import which did not finish may have written to, except the board's.
pub(super) fn clear(sql: &dyn Sql) -> Result<()> {
    for statement in [
        "DELETE FROM leases",
        "DELETE FROM seats",
        "DELETE FROM lapses",
        "DELETE FROM requests",
        "DELETE FROM packed_requests",
        "DROP TABLE IF EXISTS counters",
    ] {
        sql.execute(statement, &[])?;
    }
    clear_past(sql)
}

/// Empties the tables that a restore replaces, except the board's.
pub(super) fn clear_past(sql: &dyn Sql) -> Result<()> {
    sql.execute("DELETE FROM history", &[])?;
    sql.execute("DELETE FROM changes", &[])
}

pub(super) fn rows(
    turn: &Turn<'_>,
    board: &mut BoardFeature,
    rows: &[BackupRow],
) -> Result<Outcome> {
    for row in rows {
        if !insert(turn, board, row)? {
            return Ok(damaged());
        }
    }
    Ok(Outcome::ok())
}

/// Keeps a piece of a large row, and stores the row with its last piece.
pub(super) fn piece(
    turn: &Turn<'_>,
    board: &mut BoardFeature,
    index: u64,
    count: u64,
    text: &str,
) -> Result<Outcome> {
    if index >= count || count > limits::PIECES || text.len() > limits::PIECE_BYTES {
        return Ok(damaged());
    }
    let sql = turn.sql;
    sql.execute(
        "CREATE TABLE IF NOT EXISTS pieces (id INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT",
        &[],
    )?;
    sql.execute("DELETE FROM pieces WHERE id >= ?", &[index.into()])?;
    sql.execute(
        "INSERT INTO pieces VALUES (?, ?)",
        &[index.into(), text.into()],
    )?;
    if index + 1 < count {
        return Ok(Outcome::ok());
    }
    let mut whole = String::new();
    for piece in sql.query("SELECT text FROM pieces ORDER BY id", &[])? {
        whole += piece.text(0)?;
    }
    let row = json::read(whole.as_bytes(), json::CALL);
    drop(whole);
    match row {
        Ok(row) => rows(turn, board, &[row]),
        Err(_) => Ok(damaged()),
    }
}

pub(super) fn drop_pieces(sql: &dyn Sql) -> Result<()> {
    sql.execute("DROP TABLE IF EXISTS pieces", &[])
}

fn damaged() -> Outcome {
    Invalid::new("rows", "hold one that no export wrote; the file is damaged").into()
}

/// Stores one row. It returns false if no export could have written that row.
fn insert(turn: &Turn<'_>, board: &mut BoardFeature, (name, cells): &BackupRow) -> Result<bool> {
    let Some(table) = TABLES.iter().find(|table| table.scan.name == name) else {
        return Ok(false);
    };
    if table.columns.len() != cells.len() {
        return Ok(false);
    }
    let params: Option<Vec<_>> = table.columns.chars().zip(cells).map(param).collect();
    match params.as_deref() {
        Some(&[Param::Number(number), Param::Text(body)]) if name == RECORDS.scan.name => {
            board.restore(turn, number, body)
        }
        Some(params) if (table.is_sound)(cells) => {
            if name == set_aside::TABLE {
                set_aside::create(turn.sql)?;
            } else if name == numbers::TABLE {
                numbers::create(turn.sql)?;
            }
            turn.sql.execute(table.insert, params)?;
            Ok(true)
        }
        _ => Ok(false),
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
