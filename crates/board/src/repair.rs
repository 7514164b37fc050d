//! Takes the records that cannot be read off the board, and mends what is derived from the others.

use leasehold_core::Timestamp;
use leasehold_sql::{Param, Result, Row, Sql};

use crate::BoardState;
use crate::backup::read_columns;
use crate::store::{Kind, serial, words};

/// Is given the table, the key and the body of each row that goes.
type Keep<'a> = &'a mut dyn FnMut(&str, u64, &str) -> Result<()>;

/// Reads every record. Returns whether anything was wrong. Any [`BoardState`] is then out of date.
pub fn repair(sql: &dyn Sql, now: Timestamp, keep: Keep<'_>) -> Result<bool> {
    let mut is_found = false;
    let mut after = 0;
    loop {
        let rows = sql.query(
            "SELECT number, body, digest, paths, keys FROM records WHERE number > ? ORDER BY number LIMIT 10",
            &[after.into()],
        )?;
        let Some(last) = rows.last() else { break };
        after = last.number(0)?;
        for row in &rows {
            is_found |= repair_record(sql, row, keep)?;
        }
    }
    let mut state = BoardState::default();
    match BoardState::load(sql) {
        Ok(_) if !is_found => return Ok(false),
        Ok(stored) => state = stored,
        Err(_) => {
            for row in sql.query("SELECT body FROM board", &[])? {
                keep("board", 1, row.text(0)?)?;
            }
            state.totals_mut().orphan_at = Some(now);
        }
    }
    // The index has no way from a number to its keys but the row that has gone.
    sql.execute(
        "DELETE FROM keys WHERE number NOT IN (SELECT number FROM records)",
        &[],
    )?;
    sql.execute(
        "DELETE FROM open_tasks WHERE number NOT IN (SELECT number FROM records)",
        &[],
    )?;
    count_again(sql, &mut state)?;
    state.save(sql)?;
    Ok(true)
}

/// Returns whether anything was wrong with it.
fn repair_record(sql: &dyn Sql, row: &Row, keep: Keep<'_>) -> Result<bool> {
    let (number, body) = (row.number(0)?, row.text(1)?);
    let Some(columns) = Kind::of(number).and_then(|kind| read_columns(kind, body)) else {
        keep("records", number, body)?;
        sql.execute("DELETE FROM records WHERE number = ?", &[number.into()])?;
        words::remove(sql, number)?;
        return Ok(true);
    };
    // The index was built from the stored keys, so those stay if they can be read.
    let keys = match row.json::<Vec<String>>(4) {
        Ok(_) => row.text(4)?,
        Err(_) => &columns.keys,
    };
    let derived = [columns.digest.as_str(), &columns.paths, keys];
    if derived == [row.text(2)?, row.text(3)?, row.text(4)?] {
        return Ok(false);
    }
    let [digest, paths, keys] = derived.map(Param::Text);
    sql.execute(
        "UPDATE records SET digest = ?, paths = ?, keys = ? WHERE number = ?",
        &[digest, paths, keys, number.into()],
    )?;
    Ok(true)
}

fn count_again(sql: &dyn Sql, state: &mut BoardState) -> Result<()> {
    for kind in Kind::ALL {
        let statement = "SELECT count(*), coalesce(sum(size), 0), coalesce(max(number), 0)
            FROM records WHERE number BETWEEN ? AND ?";
        for row in sql.query(statement, &kind.range())? {
            let totals = state.totals_of_mut(kind);
            totals.count = row.number(0)?;
            totals.bytes = row.number(1)?;
            totals.last = totals.last.max(serial(row.number(2)?));
        }
    }
    for row in sql.query("SELECT count(*) FROM open_tasks", &[])? {
        state.totals_mut().open_tasks = row.number(0)?;
    }
    Ok(())
}
