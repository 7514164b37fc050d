//! Returns the tasks of silent agents to `todo`.
//!
//! An owner counts as active until a little after its last recorded call, so that most calls write
//! nothing and a task is still never taken early.

use leasehold_api::board::TaskStatus;
use leasehold_api::board::limits::ORPHAN_SECS;
use leasehold_api::names::name_of;
use leasehold_api::outcome::quoted;
use leasehold_api::time;
use leasehold_core::Timestamp;
use leasehold_sql::{Cell, Param, Result};

use super::Card;
use crate::Clerk;
use crate::clerk::open_address;
use crate::fields::{Time, short};
use crate::store::Draft;

pub(super) const ORPHAN_MS_MAX: u64 = ORPHAN_SECS * 1_000;
/// Activity is written this often in one period of silence, at most.
const WRITES: u64 = 16;
const RECOVERED_AT_ONCE: u64 = 100;

impl Clerk<'_> {
    /// Starts to time a task's owner. Returns until when it counts as active.
    pub(super) fn watch_owner(&mut self, orphan_ms: u64) -> Timestamp {
        let active_until = self.now + orphan_ms / WRITES;
        if orphan_ms > 0 {
            self.board.workers.0.clear();
            let (head, due) = (self.board.head_mut(), active_until + orphan_ms);
            head.orphan_at = Some(head.orphan_at.map_or(due, |at| at.min(due)));
        }
        active_until
    }

    /// Any call by an agent keeps its tasks.
    pub fn note_activity(&mut self, me: &str) -> Result<()> {
        if self.board.wake_at().is_none()
            || self
                .board
                .workers
                .0
                .get(me)
                .is_some_and(|until| self.now <= *until)
        {
            return Ok(());
        }
        let open = open_address(name_of(me));
        let (own, open) = (Param::Text(me), Param::Text(&open));
        self.sql.execute(
            "UPDATE open_tasks SET active_until = CAST(?3 + orphan_ms / CAST(?4 AS INTEGER) AS INTEGER)
                WHERE owner > '' AND owner IN (?1, ?2) AND orphan_ms > 0 AND active_until < ?3",
            &[own, open, self.now.into(), WRITES.into()],
        )?;
        let statement = "SELECT min(active_until) FROM open_tasks WHERE owner > '' AND owner IN (?, ?) AND orphan_ms > 0";
        let until = self.earliest(statement, &[own, open])?;
        self.board
            .workers
            .insert(me, until.unwrap_or(Timestamp::MAX));
        Ok(())
    }

    /// Call it once [`crate::Board::wake_at`] has come.
    pub fn recover_orphans(&mut self) -> Result<()> {
        let due = self.numbers(
            "SELECT group_concat(number) FROM
                (SELECT number FROM open_tasks WHERE owner > '' AND orphan_ms > 0 AND active_until + orphan_ms <= ? LIMIT ?)",
            &[self.now.into(), RECOVERED_AT_ONCE.into()],
        )?;
        for number in due {
            let mut card = self.get::<Card>(number)?.record;
            let (owner, silence) = (card.holder.clone(), time::span(card.orphan_ms / 1_000));
            self.set_status(&mut card, TaskStatus::Todo, "");
            let note = format!(
                "Returned to todo: {} was silent for {silence}.",
                self.team.show(&owner)
            );
            card.task
                .add_note(Time(self.now), "leasehold".to_owned(), note);
            self.put_task(&card, Draft::of(&card)?, Some(number))?;
            self.board.head_mut().orphaned += 1;
            let (id, title) = (short(&card.task.id), quoted(&card.task.title));
            let text = format!(
                "Your task {id} {title} went back to todo, as you were silent for {silence}. Another agent may have it now."
            );
            self.tell(vec![owner], text, Vec::new())?;
        }
        let statement = "SELECT min(active_until + orphan_ms) FROM open_tasks WHERE owner > '' AND orphan_ms > 0";
        self.board.head_mut().orphan_at = self.earliest(statement, &[])?;
        Ok(())
    }

    fn earliest(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Option<Timestamp>> {
        Ok(
            match self
                .sql
                .query(statement, params)?
                .first()
                .and_then(|row| row.0.first())
            {
                Some(Cell::Number(at)) => Some(*at),
                _ => None,
            },
        )
    }
}
