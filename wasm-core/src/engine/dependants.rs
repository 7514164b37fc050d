//! Who waits for a claim's party, and so may be passed by the claim.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::Engine;
use super::blocking::Request;
use crate::{Party, Waiter, WaiterId, Work};

/// The parties that wait for one party, through any chain of leases and earlier waiters.
///
/// The search runs back from that party, and only as far as a question needs: most parties have
/// no one waiting for them, and a holder's waiters are all one link away.
///
/// Links in the queue's order count only among waiters that came before the claim. So the latest
/// waiter in a cycle is the one that passes, and it cannot reorder those that were there first.
pub(super) struct Dependants<'a> {
    engine: &'a Engine,
    place: WaiterId,
    work: &'a Work,
    found: BTreeSet<&'a Party>,
    unsearched: VecDeque<&'a Party>,
}

impl<'a> Dependants<'a> {
    pub fn of(engine: &'a Engine, request: Request<'a>) -> Self {
        Self {
            engine,
            place: request.place,
            work: request.work,
            found: BTreeSet::new(),
            unsearched: VecDeque::from([request.party]),
        }
    }

    /// It is `false` once the work is spent, and the claim then keeps to the queue's order.
    pub fn include(&mut self, party: &Party) -> bool {
        while !self.has_found(party) {
            let Some(awaited) = self
                .unsearched
                .pop_front()
                .filter(|_| !self.work.is_spent())
            else {
                return false;
            };
            for waiter in self
                .engine
                .wanting_from(awaited, self.work)
                .into_iter()
                .chain(self.queued_behind(awaited))
            {
                if self.found.insert(&waiter.party) {
                    self.unsearched.push_back(&waiter.party);
                }
            }
        }
        true
    }

    fn has_found(&self, party: &Party) -> bool {
        let first = Party {
            agent: party.agent.clone(),
            session: None,
        };
        let namesakes = self
            .found
            .range::<Party, _>(first..)
            .take_while(|found| found.agent == party.agent);
        namesakes
            .copied()
            .any(|found| self.engine.acts_for(found, party))
    }

    /// The waiters that stand between one of `party`'s waits and the claim, and want the same.
    fn queued_behind(&self, party: &'a Party) -> impl Iterator<Item = &'a Arc<Waiter>> + use<'a> {
        let Self {
            engine,
            place,
            work,
            ..
        } = *self;
        let waits = engine.queue.of_agent(&party.agent);
        waits
            .filter(move |own| own.id < place && engine.acts_for(party, &own.party))
            .flat_map(move |own| {
                own.claim
                    .wanted()
                    .flat_map(move |resource| engine.queue.overlapping(resource, work))
                    .filter(move |later| {
                        (own.id < later.id && later.id < place)
                            && later.claim.competes_with(&own.claim)
                            && !engine.acts_for(&later.party, &own.party)
                    })
            })
    }
}
