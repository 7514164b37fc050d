//! Returns the tasks of silent agents to `todo`.
//!
//! An owner counts as active until a little after its last recorded call, so that most calls write
//! nothing and a task is still never taken early.

use leasehold_api::board::TaskStatus;
use leasehold_api::board::limits::ORPHAN_SECS;
use leasehold_api::names::name_of;
use leasehold_api::text::quoted;
use leasehold_api::time;
use leasehold_core::Timestamp;
use leasehold_sql::{Cell, Param, Result};

use super::StoredTask;
use crate::Board;
use crate::board::open_address;
use crate::fields::short;
use crate::mail::SYSTEM;
use crate::store::Columns;

pub(super) const ORPHAN_MS_MAX: u64 = ORPHAN_SECS * 1_000;
/// An owner's activity is written at most this many times in the period that it may be silent.
const WRITES: u64 = 16;
const RECOVERED_AT_ONCE: u64 = 100;

impl Board<'_> {
    /// Starts to time a task's owner. Returns until when it counts as active.
    pub(super) fn watch_owner(&mut self, orphan_ms: u64) -> Timestamp {
        let active_until = self.now + orphan_ms / WRITES;
        if orphan_ms > 0 {
            self.state.workers.clear();
            let due = active_until + orphan_ms;
            let totals = self.state.totals_mut();
            totals.orphan_at = Some(totals.orphan_at.map_or(due, |at| at.min(due)));
        }
        active_until
    }

    /// Any call by an agent keeps its tasks.
    pub fn note_activity(&mut self, me: &str) -> Result<()> {
        if self.state.wake_at().is_none() {
            return Ok(());
        }
        if self
            .state
            .workers
            .get(me)
            .is_some_and(|until| self.now <= *until)
        {
            return Ok(());
        }
        let open = open_address(name_of(me));
        let own = Param::Text(me);
        let open = Param::Text(&open);
        self.sql.execute(
            "UPDATE open_tasks
                SET active_until = CAST(?3 + orphan_ms / CAST(?4 AS INTEGER) AS INTEGER)
                WHERE owner > '' AND owner IN (?1, ?2) AND orphan_ms > 0 AND active_until < ?3",
            &[own, open, self.now.into(), WRITES.into()],
        )?;
        let statement = "SELECT min(active_until) FROM open_tasks
            WHERE owner > '' AND owner IN (?, ?) AND orphan_ms > 0";
        let until = self.earliest(statement, &[own, open])?;
        self.state
            .workers
            .insert(me, until.unwrap_or(Timestamp::MAX));
        Ok(())
    }

    /// Call it once [`crate::BoardState::wake_at`] has come.
    pub fn recover_orphans(&mut self) -> Result<()> {
        let due = self.numbers(
            "SELECT group_concat(number) FROM
                (SELECT number FROM open_tasks
                    WHERE owner > '' AND orphan_ms > 0 AND active_until + orphan_ms <= ? LIMIT ?)",
            &[self.now.into(), RECOVERED_AT_ONCE.into()],
        )?;
        for number in due {
            let mut stored = self.get::<StoredTask>(number)?.record;
            let owner = stored.holder.clone();
            let silence = time::span(stored.orphan_ms / 1_000);
            self.set_status(&mut stored, TaskStatus::Todo, "");
            let note = format!(
                "Returned to todo: {} was silent for {silence}.",
                self.team.show(&owner)
            );
            self.add_note(&mut stored.task, SYSTEM, note);
            self.put_task(&stored, Columns::of(&stored)?, Some(number))?;
            self.state.totals_mut().orphaned += 1;
            let id = short(&stored.task.id);
            let title = quoted(&stored.task.title);
            let text = format!(
                "Your task {id} {title} went back to todo, as you were silent for {silence}. \
                 Another agent may have it now."
            );
            self.tell(vec![owner], text, Vec::new())?;
        }
        let statement = "SELECT min(active_until + orphan_ms) FROM open_tasks
            WHERE owner > '' AND orphan_ms > 0";
        self.state.totals_mut().orphan_at = self.earliest(statement, &[])?;
        Ok(())
    }

    fn earliest(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Option<Timestamp>> {
        let rows = self.sql.query(statement, params)?;
        match rows.first().and_then(|row| row.0.first()) {
            Some(Cell::Number(at)) => Ok(Some(*at)),
            _ => Ok(None),
        }
    }
}
