//! The pages of an export. They are read from storage alone, so a project need not load for them.

use leasehold_api::wire::{BackupRow, ExportPage};
use leasehold_api::{Invalid, Outcome};
use serde::de::Error as _;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scan::{Cells, STRETCH_BYTES, Stretch, cells, is_after};
use super::tables::{FORMAT, HISTORY, RECORDS, REQUESTS, TABLES, Table, body};
use crate::store::history::{self, History};
use crate::store::writes::Writes;
use crate::store::{self, requests, set_aside};
use crate::{Result, numbers};

/// A client of release 0.1 names a row by this many cells, and makes a longer text null.
const SHORT_KEY_CELLS: usize = 3;
const SHORT_KEY_BYTES: usize = 1_024;

/// Where an export goes on. The client carries it from page to page.
#[derive(Default, Serialize, Deserialize)]
struct Place {
    /// How many tables are done.
    table: usize,
    after: Cells,
    /// The table's last key when its export began. Stopping there ends the export, however fast
    /// rows are added.
    until: Option<Cells>,
}

/// `live` says that the project is frozen, and its leases are wanted. A row that cannot be read is
/// an error, which has it set aside.
pub(super) fn page(
    sql: &Writes<'_>,
    live: bool,
    after: Option<&BackupRow>,
    resume: Option<&str>,
) -> Result<Outcome> {
    let place = match resume {
        None => return page_after_row(sql, live, after),
        Some("") => Ok(Place::default()),
        Some(text) => leasehold_api::json::read(text.as_bytes(), leasehold_api::json::CALL),
    };
    let Ok(mut place) = place else {
        return Ok(Invalid::new("resume", "is not a page's `next`; export again").into());
    };
    let mut rows = Vec::new();
    while rows.is_empty()
        && let Some(table) = TABLES.get(place.table)
    {
        let mut is_done = true;
        if is_carried(sql, table, live)? {
            let stretch = advance(sql, table, &mut place)?;
            is_done = stretch.is_last;
            rows = checked(table, stretch.rows)?;
        }
        if is_done {
            place = Place {
                table: place.table + 1,
                ..Place::default()
            };
        }
    }
    Ok(Outcome::of(&ExportPage {
        format: FORMAT,
        rows,
        next: Some(serde_json::to_string(&place)?),
    }))
}

fn advance(sql: &Writes<'_>, table: &Table, place: &mut Place) -> Result<Stretch> {
    let scan = &table.scan;
    if scan.name == RECORDS.scan.name {
        return advance_in_records(sql, place);
    }
    let mut stretch = read(sql, table, &place.after)?;
    // A frozen project's tables do not grow.
    if !table.live {
        let until = match &place.until {
            Some(until) => until,
            None => place.until.insert(last_key(sql, table)?),
        };
        let count = stretch.rows.len();
        stretch
            .rows
            .retain(|row| !is_after(scan.key_of(row), until));
        stretch.is_last |= stretch.rows.len() < count;
    }
    if let Some(last) = stretch.rows.last() {
        place.after = place_of(table, last).to_vec();
    }
    Ok(stretch)
}

/// The rows after this place. Two tables keep many records in a row, and a backup has one for each.
fn read(sql: &Writes<'_>, table: &Table, after: &[Value]) -> Result<Stretch> {
    let is_history = table.scan.name == HISTORY.scan.name;
    let unpacked = if is_history {
        history::rows_after(sql, after.first().and_then(Value::as_u64).unwrap_or(0))?
    } else if table.scan.name == REQUESTS.scan.name {
        requests::export(sql, &serde_json::to_string(after)?)?
    } else {
        return table.scan.after(sql, after);
    };
    let mut bytes = 0;
    let has_room = |row: &Cells| {
        let earlier = bytes;
        bytes += body(row).len() as u64;
        earlier <= STRETCH_BYTES
    };
    let rows: Vec<Cells> = unpacked
        .into_iter()
        .map(|row| cells(row.0))
        .take_while(has_room)
        .collect();
    let is_last = match rows.last() {
        Some(last) => is_history && !is_after(&last_key(sql, table)?, table.scan.key_of(last)),
        None => true,
    };
    Ok(Stretch { rows, is_last })
}

fn last_key(sql: &Writes<'_>, table: &Table) -> Result<Cells> {
    if table.scan.name == HISTORY.scan.name {
        return Ok(vec![History::load(sql)?.0.last_seq.into()]);
    }
    table.scan.last_key(sql)
}

/// The cells that [`read`] goes on from. A request's time tells a packed record from a row.
fn place_of<'a>(table: &Table, row: &'a [Value]) -> &'a [Value] {
    if table.scan.name == REQUESTS.scan.name {
        return row.get(..3).unwrap_or(row);
    }
    table.scan.key_of(row)
}

/// A record that changes gets a new number, so no bound on numbers would leave it in. Its id stays.
fn advance_in_records(sql: &Writes<'_>, place: &mut Place) -> Result<Stretch> {
    let key = place.after.first().and_then(Value::as_str);
    let page = leasehold_board::records_by_id(sql, key.unwrap_or_default())?;
    place.after = vec![page.next.into()];
    let row = |(number, body): (u64, String)| vec![number.into(), body.into()];
    Ok(Stretch {
        is_last: page.records.is_empty(),
        rows: page.records.into_iter().map(row).collect(),
    })
}

/// The page for a client of release 0.1, which names its place by the start of the last row.
fn page_after_row(sql: &Writes<'_>, live: bool, after: Option<&BackupRow>) -> Result<Outcome> {
    let is_done = |table: &&Table| after.is_some_and(|(name, _)| name != table.scan.name);
    let mut rows = Vec::new();
    for table in TABLES.iter().skip_while(is_done) {
        if !is_carried(sql, table, live)? {
            continue;
        }
        let key = match after {
            Some((name, cells)) if name == table.scan.name => place_of(table, cells),
            _ => &[],
        };
        if key.iter().any(Value::is_null) {
            let problem = "names a path too long for this client to export; upgrade `leasehold`";
            return Ok(Invalid::new("after", problem).into());
        }
        let mut stretch = read(sql, table, key)?;
        if !stretch.is_last {
            end_at_short_key(table, &mut stretch.rows);
        }
        // A table's end goes with the next table's start, or the client would chase a growing table.
        let is_full = !stretch.is_last || (!rows.is_empty() && !stretch.rows.is_empty());
        rows.extend(checked(table, stretch.rows)?);
        if is_full {
            break;
        }
    }
    Ok(Outcome::of(&ExportPage {
        format: FORMAT,
        rows,
        next: None,
    }))
}

/// Drops the last rows, until the short key of the one that is left passes over no other row.
fn end_at_short_key(table: &Table, rows: &mut Vec<Cells>) {
    if table.scan.key_columns <= SHORT_KEY_CELLS {
        return;
    }
    let is_short = |cell: &Value| {
        cell.as_str()
            .is_none_or(|text| text.len() <= SHORT_KEY_BYTES)
    };
    let is_end = |pair: &[Cells]| {
        let mut keys = pair.iter().map(|row| row.get(..SHORT_KEY_CELLS));
        let key = keys.next().flatten();
        key != keys.next().flatten() && key.into_iter().flatten().all(is_short)
    };
    if let Some(at) = rows.windows(2).rposition(is_end) {
        rows.truncate(at + 1);
    }
}

fn is_carried(sql: &Writes<'_>, table: &Table, live: bool) -> Result<bool> {
    if [set_aside::TABLE, numbers::TABLE].contains(&table.scan.name) {
        return store::has_table(sql, table.scan.name);
    }
    Ok(live || !table.live)
}

/// An import would refuse the whole file for one unsound row.
fn checked(table: &Table, rows: Vec<Cells>) -> Result<Vec<BackupRow>> {
    let name = table.scan.name;
    if !rows.iter().all(|row| (table.is_sound)(row)) {
        return Err(serde_json::Error::custom(format!("it is a row of `{name}`")).into());
    }
    Ok(rows.into_iter().map(|row| (name.to_owned(), row)).collect())
}
