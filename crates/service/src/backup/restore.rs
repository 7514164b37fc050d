//! What a restore adds to an import, so that no number that has been handed out comes again.
//!
//! The table `restoring` exists from its first step to its last.

use leasehold_api::numbers::NUMBER_MAX;

use crate::kernel::Turn;
use crate::sql::Sql;
use crate::store::history::{self, History};
use crate::{Result, numbers, store};

/// A restore that is run again keeps the floors of its first run, whose history has gone.
pub(super) fn begin(turn: &Turn<'_>, margin: u64) -> Result<()> {
    turn.sql.execute(
        "CREATE TABLE IF NOT EXISTS restoring (id INTEGER PRIMARY KEY, seq INTEGER NOT NULL, \
         fence INTEGER NOT NULL, margin INTEGER NOT NULL) STRICT",
        &[],
    )?;
    let floors = [
        turn.last_seq(),
        turn.engine().totals().last_fence,
        margin.min(NUMBER_MAX),
    ];
    turn.sql.execute(
        "INSERT INTO restoring VALUES (1, ?1, ?2, ?3) ON CONFLICT DO UPDATE SET margin = ?3",
        &floors.map(Into::into),
    )
}

pub(super) fn is_under_way(sql: &dyn Sql) -> Result<bool> {
    store::has_table(sql, "restoring")
}

pub(super) fn finish(turn: &Turn<'_>) -> Result<()> {
    if !is_under_way(turn.sql)? {
        return Ok(());
    }
    for row in turn
        .sql
        .query("SELECT seq, fence, margin FROM restoring", &[])?
    {
        let (history, last_fence) = History::load(turn.writes)?;
        let seq = history.last_seq.max(row.number(0)?) + 1;
        history::note_restore(turn.writes, seq, turn.now, last_fence.max(row.number(1)?))?;
        if numbers::are_in_use(turn.sql)? {
            let statement = "UPDATE counters SET last = min(last + ?, ?)";
            turn.sql
                .execute(statement, &[row.number(2)?.into(), NUMBER_MAX.into()])?;
        }
    }
    turn.sql.execute("DROP TABLE restoring", &[])
}
