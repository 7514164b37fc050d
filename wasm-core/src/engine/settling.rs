//! Looks through the queue for waiters that can be granted.

use std::sync::Arc;

use super::Engine;
use super::blocking::{Request, Verdict};
use super::pace::answer_steps;
use crate::{Rejection, Reply, Waiter};

impl Engine {
    /// Grants every waiter that can be granted, in order. Where the pace stops it, it goes on at
    /// the next tick; no later claim can pass a waiter meanwhile.
    pub(super) fn settle(&mut self) {
        loop {
            if self.settling_from.is_none() && std::mem::take(&mut self.unsettled) {
                self.settling_from = Some(0);
            }
            let Some(from) = self.settling_from else {
                return;
            };
            let Some(waiter) = self.queue.next_waiting(from).cloned() else {
                self.settling_from = None;
                continue;
            };
            if !self.has_work_after(self.pace.settling) {
                return;
            }
            self.settling_from = waiter.id.checked_add(1);
            let before = self.work;
            if self.try_to_grant(&waiter) {
                self.pace.settling += answer_steps(waiter.claim.wanted().count());
            }
            self.pace.settling += self.work - before;
        }
    }

    /// Returns whether the wait has ended. One that is too costly to judge ends too.
    pub(super) fn try_to_grant(&mut self, waiter: &Arc<Waiter>) -> bool {
        let work = self.allowance(0);
        let verdict = self.judge(Request::of(waiter, &work), self.queue.blocker(waiter.id));
        self.work += work.spent();
        match verdict {
            Verdict::Blocked(blocker) => {
                self.queue.set_blocker(waiter.id, blocker);
                return false;
            }
            Verdict::Unknown => self.dismiss(waiter.id, Reply::Rejected(Rejection::TooMuchWork)),
            Verdict::Grantable(chosen) => {
                self.take_seats(&waiter.party);
                let Waiter {
                    id, party, since, ..
                } = &**waiter;
                let reply = self.grant_in_turn(*id, party, &waiter.claim, chosen, *since);
                self.answers.push((waiter.clone(), reply));
            }
        }
        true
    }
}
