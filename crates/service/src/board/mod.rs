//! The board within a project: its tools, and what it adds to other results.
//!
//! The records and their rules are in `leasehold-board`. This feature ties them to calls, to the
//! leases and to the clock.

mod refusals;
mod settle;
mod team;
mod tools;
mod waits;

use leasehold_api::Outcome;
use leasehold_api::wire::ServerFrame;
use leasehold_board::{Board, BoardState};
use leasehold_core::{Event, EventKind, LeaseId, Party, Resource, Timestamp, Waiter};
use refusals::Refusals;
use serde_json::Value;
use settle::Round;
pub(crate) use waits::Wait;
use waits::Waits;

use crate::Result;
use crate::kernel::parked::cancelled;
use crate::kernel::{Answer, Call, Ending, Feature, Mark, NewGrant, Parked, Turn, Which};
use crate::sql::Sql;

/// How many of an agent's paths are searched for notices, for its hook.
const NOTICED_PATHS: usize = 100;

#[derive(Debug)]
pub(crate) struct BoardFeature {
    state: BoardState,
    waits: Waits,
    refusals: Refusals,
    /// A lease has ended since the waits were last looked at, which may have freed a task's paths.
    leases_ended: bool,
    /// The look at the waits that is under way, if there is one.
    round: Option<Round>,
}

impl BoardFeature {
    pub fn load(sql: &dyn Sql, last_seq: u64) -> Result<Self> {
        Ok(Self {
            state: BoardState::load(sql)?,
            waits: Waits::load(sql)?,
            refusals: Refusals::new(last_seq > 0),
            leases_ended: false,
            round: None,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.state.is_empty()
    }

    /// Empties the board, before a backup is restored.
    pub fn clear(&mut self, turn: &Turn<'_>) -> Result<()> {
        self.board(turn).clear()
    }

    /// Puts back one record of a backup. Returns whether it could be read.
    pub fn restore(&mut self, turn: &Turn<'_>, number: u64, body: &str) -> Result<bool> {
        self.board(turn).restore(number, body)
    }

    /// Merges in records in Tirith's shape.
    pub fn adopt(&mut self, turn: &Turn<'_>, records: &[(String, Value)]) -> Result<Outcome> {
        Ok(Outcome::of(&self.board(turn).adopt(records)?))
    }

    fn board<'a>(&'a mut self, turn: &'a Turn<'_>) -> Board<'a> {
        Board {
            sql: turn.sql,
            now: turn.now,
            team: turn,
            state: &mut self.state,
        }
    }
}

/// What the party holds, newest lease first.
fn held_paths(turn: &Turn<'_>, party: &Party) -> Vec<Resource> {
    let engine = turn.engine();
    let found = engine.leases_matching(Some(party), None, LeaseId::MAX, NOTICED_PATHS);
    let resources = found.leases.iter().flat_map(|held| &held.lease.resources);
    resources.take(NOTICED_PATHS).cloned().collect()
}

impl Feature for BoardFeature {
    fn serve(&mut self, turn: &mut Turn<'_>, call: Call) -> Result<Option<Call>> {
        self.serve_tool(turn, call)
    }

    fn parked(&self, _: &Turn<'_>, which: Which<'_>) -> Result<Vec<Parked>> {
        Ok(self.waits.parked(which))
    }

    fn unpark(&mut self, turn: &mut Turn<'_>, ids: &[u64], ending: Ending) -> Result<()> {
        for &id in ids {
            if matches!(ending, Ending::Cut | Ending::Restarted) {
                self.waits.cut(id);
            } else if let Some(wait) = self.waits.remove(turn.sql, id)?
                && ending == Ending::Cancelled
            {
                turn.answer(Answer::new(wait.route, None, cancelled()));
            }
        }
        Ok(())
    }

    fn on_call(&mut self, turn: &mut Turn<'_>, party: &Party) -> Result<()> {
        self.board(turn).note_activity(&party.agent)
    }

    fn on_event(&mut self, turn: &mut Turn<'_>, seq: u64, event: &Event) -> Result<()> {
        if turn.is_shared() {
            return Ok(());
        }
        let agent = &event.party.agent;
        match event.kind {
            EventKind::Granted { .. } => {
                self.refusals.forget(agent, &event.resources);
                self.board(turn).note_grant(agent, &event.resources)?;
            }
            EventKind::Refused | EventKind::Left { .. } => self.count_refusal(turn, seq, event)?,
            EventKind::Queued => {}
            _ => self.leases_ended = true,
        }
        Ok(())
    }

    fn on_claim_blocked(&mut self, turn: &mut Turn<'_>, waiter: &Waiter) -> Result<()> {
        if turn.is_shared() {
            Ok(())
        } else if waiter.kept {
            self.count_kept_place(turn, waiter)
        } else {
            self.wake_claim_for_mail(turn, waiter)
        }
    }

    fn add_to_grant(
        &mut self,
        turn: &mut Turn<'_>,
        new: &NewGrant,
        outcome: &mut Outcome,
    ) -> Result<()> {
        if new.brief {
            let paths = [new.grant.new.as_slice(), &new.grant.renewed].concat();
            outcome.add(&self.board(turn).brief(&new.party.agent, &paths)?);
        }
        Ok(())
    }

    fn add_news(&mut self, turn: &mut Turn<'_>, party: &Party, answer: &mut Answer) -> Result<()> {
        let is_for_hook = answer.route.options.news;
        if answer.shows_mail || (answer.route.quiet && !is_for_hook) {
            return Ok(());
        }
        if is_for_hook {
            let held = || held_paths(turn, party);
            let notices = self.board(turn).new_notices(&party.agent, held)?;
            answer.outcome.add(&notices);
        }
        let inbox = self.board(turn).inbox(&party.agent)?;
        answer.outcome.add(&inbox.reply);
        answer.mark.mail = inbox.mark;
        Ok(())
    }

    fn acknowledge(&mut self, turn: &mut Turn<'_>, party: &Party, mark: Mark) -> Result<()> {
        self.board(turn).acknowledge(&party.agent, mark.mail)
    }

    fn settle(&mut self, turn: &mut Turn<'_>) -> Result<()> {
        self.settle_waits(turn)
    }

    fn end_batch(&mut self, turn: &mut Turn<'_>) -> Result<()> {
        let has_changed = self.state.save(turn.sql)?;
        if has_changed {
            turn.send_to_watchers(ServerFrame::BoardChanged {});
        }
        Ok(())
    }

    fn wake_at(&self) -> Option<Timestamp> {
        self.state
            .wake_at()
            .into_iter()
            .chain(self.waits.wake_at())
            .min()
    }

    fn weight(&self) -> usize {
        self.state.weight() + self.waits.weight()
    }
}
