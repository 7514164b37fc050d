//! Ends the waits that can end, after something has happened. It costs nothing if nothing has.

use std::collections::VecDeque;
use std::sync::Arc;

use leasehold_board::Changes;
use leasehold_core::{self as engine, Command, Reply, Waiter};

use super::BoardFeature;
use super::waits::{Awaited, WOKEN_BY_MAIL};
use crate::kernel::{Route, Turn};
use crate::{Result, leases};

/// One look at every wait, oldest first.
///
/// It pauses after each answer, so that the kernel delivers that before the next wait is looked at.
/// Otherwise two waits of one agent could both be given the same message.
#[derive(Debug)]
pub(super) struct Round {
    changes: Changes,
    leases_ended: bool,
    /// A pull has found no ready task, so the later ones need not look.
    no_task_is_ready: bool,
    waits: VecDeque<u64>,
    /// The claims in the engine's queue, which new mail wakes too.
    claims: VecDeque<Arc<Waiter>>,
}

impl BoardFeature {
    pub(super) fn settle_waits(&mut self, turn: &mut Turn<'_>) -> Result<()> {
        while !turn.has_queued() {
            if self.round.is_none() {
                self.round = self.next_round(turn)?;
            }
            let Some(mut round) = self.round.take() else {
                break;
            };
            if let Some(id) = round.waits.pop_front() {
                self.look_at_wait(turn, &mut round, id)?;
                self.round = Some(round);
            } else if let Some(waiter) = round.claims.pop_front() {
                self.wake_claim_for_mail(turn, &waiter)?;
                self.round = Some(round);
            }
        }
        Ok(())
    }

    /// `None` if nothing has happened that could end a wait.
    fn next_round(&mut self, turn: &Turn<'_>) -> Result<Option<Round>> {
        let is_due = |at: Option<u64>| at.is_some_and(|at| at <= turn.now);
        if is_due(self.state.wake_at()) {
            self.recover_orphans(turn)?;
        }
        let changes = self.state.take_changes();
        let leases_ended = std::mem::take(&mut self.leases_ended);
        if !(changes.mail || changes.tasks || leases_ended || is_due(self.waits.wake_at())) {
            return Ok(None);
        }
        let mut claims = VecDeque::new();
        if changes.mail {
            claims.extend(turn.engine().waiters().cloned());
        }
        Ok(Some(Round {
            changes,
            leases_ended,
            no_task_is_ready: false,
            waits: self.waits.iter().map(|(id, _)| id).collect(),
            claims,
        }))
    }

    fn look_at_wait(&mut self, turn: &mut Turn<'_>, round: &mut Round, id: u64) -> Result<()> {
        let Some(wait) = self.waits.get_mut(id) else {
            return Ok(());
        };
        wait.found_no_task = round.no_task_is_ready || (wait.found_no_task && !round.changes.tasks);
        let is_over = wait.route.until <= turn.now;
        if wait.is_cut {
            if is_over {
                self.waits.remove(turn.sql, id)?;
            }
            return Ok(());
        }
        let may_get_task = matches!(wait.what, Awaited::Pull(_))
            && !wait.found_no_task
            && (round.changes.tasks || round.leases_ended);
        if !is_over && !may_get_task && !round.changes.mail {
            return Ok(());
        }
        let mut wait = wait.clone();
        if !is_over && !may_get_task && !self.board(turn).has_mail(wait.agent())? {
            return Ok(());
        }
        let answer = self.try_answer(turn, &mut wait)?;
        round.no_task_is_ready |= wait.found_no_task;
        let Some(answer) = answer else {
            if let Some(parked) = self.waits.get_mut(id) {
                parked.found_no_task = wait.found_no_task;
            }
            return Ok(());
        };
        turn.answer(answer);
        self.waits.remove(turn.sql, id)?;
        // The end of a wait counts as activity, as its start did.
        if let Some(by) = wait.party {
            turn.step(Command::Touch { by })?;
        }
        Ok(())
    }

    /// Returns the tasks of silent agents to `todo`. An agent that waits is not silent.
    fn recover_orphans(&mut self, turn: &Turn<'_>) -> Result<()> {
        let on_board = self.waits.iter().filter(|(_, wait)| !wait.is_cut);
        let mut waiting: Vec<String> = on_board.map(|(_, wait)| wait.agent().to_owned()).collect();
        let in_queue = turn.engine().waiters().filter(|waiter| !waiter.kept);
        waiting.extend(in_queue.map(|waiter| waiter.party.agent.to_string()));
        let mut board = self.board(turn);
        for agent in &waiting {
            board.note_activity(agent)?;
        }
        board.recover_orphans()
    }

    /// Ends a claim's call if its agent has mail. The claim keeps its place, as with `keep_place`.
    pub(super) fn wake_claim_for_mail(
        &mut self,
        turn: &mut Turn<'_>,
        waiter: &Waiter,
    ) -> Result<()> {
        let agent = &waiter.party.agent;
        if !self.board(turn).has_mail(agent)? {
            return Ok(());
        }
        let is_waiting = turn
            .engine()
            .waiters_of(agent)
            .any(|own| own.id == waiter.id && !own.kept);
        let mut route = Route::of(waiter)?;
        if !is_waiting || route.quiet {
            return Ok(());
        }
        turn.step(Command::Suspend { waiter: waiter.id })?;
        let reply = turn.step(Command::Claim {
            by: waiter.party.clone(),
            claim: waiter.claim.clone(),
            wait: engine::Wait {
                duration_ms: 0,
                keep_place: true,
                ticket: waiter.ticket.clone(),
                route: waiter.route.clone(),
            },
        })?;
        route.options.note = match reply {
            Reply::Refused(_) => Some(WOKEN_BY_MAIL.to_owned()),
            _ => None,
        };
        leases::conclude(turn, route, &waiter.party, &waiter.claim.origin, reply)
    }
}
