//! Counters, whose numbers are each handed out once. Their table is made on first use.

use leasehold_api::numbers::{COUNTERS, NUMBER_MAX, Numbered, SequenceInput, SequenceNext};
use leasehold_api::{Invalid, Tool};
use leasehold_core::fold;

use crate::kernel::{Call, Caller, Failure, Feature, Turn};
use crate::sql::{Param, Sql};
use crate::{Result, store};

pub(crate) const TABLE: &str = "counters";

#[derive(Debug)]
pub(crate) struct Numbers;

impl Feature for Numbers {
    fn serve(&mut self, turn: &mut Turn<'_>, call: Call) -> Result<Option<Call>> {
        if call.tool.name != SequenceNext::NAME {
            return Ok(Some(call));
        }
        call.reply::<SequenceNext>(turn, next)?;
        Ok(None)
    }
}

pub(crate) fn create(sql: &dyn Sql) -> Result<()> {
    let statement = "CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, \
        last INTEGER NOT NULL) STRICT, WITHOUT ROWID";
    sql.execute(statement, &[])
}

pub(crate) fn are_in_use(sql: &dyn Sql) -> Result<bool> {
    store::has_table(sql, TABLE)
}

fn next(turn: &mut Turn<'_>, _: &Caller, input: SequenceInput) -> Result<Numbered, Failure> {
    let SequenceInput { name, at_least } = input;
    let (sql, key) = (turn.sql, fold(&name));
    create(sql)?;
    let last = sql.query(
        "SELECT last FROM counters WHERE name = ?",
        &[Param::Text(&key)],
    )?;
    let number = match last.first() {
        Some(row) => at_least.max(row.number(0)?.saturating_add(1)),
        None if count(sql)? < COUNTERS => at_least,
        None => {
            let problem =
                format!("is new, and the project has {COUNTERS} counters; use one of those");
            return Err(Invalid::new("name", problem).into());
        }
    };
    if number > NUMBER_MAX {
        let problem = format!("has reached {NUMBER_MAX}; start another counter");
        return Err(Invalid::new("name", problem).into());
    }
    let statement = "INSERT OR REPLACE INTO counters VALUES (?, ?)";
    sql.execute(statement, &[Param::Text(&key), number.into()])?;
    Ok(Numbered { name, number })
}

fn count(sql: &dyn Sql) -> Result<u64> {
    let rows = sql.query("SELECT count(*) FROM counters", &[])?;
    rows.first().map_or(Ok(0), |row| row.number(0))
}
