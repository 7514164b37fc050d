//! Whether a wait could never end, because those that it waits for wait for it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;

use super::Engine;
use super::blocking::{Request, Wanted};
use super::queue::LOOK_UP_STEPS;
use crate::{Party, Resource, Waiter, WaitsFor};

/// Holders that will let go in the end, since none of their waits is stuck.
pub(super) type Finishing<'a> = BTreeSet<&'a Party>;

impl Engine {
    /// The shortest cycle of holders that this claim closes by waiting, if any. A cycle through
    /// the queue's order is no deadlock: there, the awaited party goes first. Nor is one through a
    /// pool of which enough other members can come free. A cycle that the work does not reach ends
    /// when one of its waits runs out.
    pub(super) fn deadlock(&self, request: Request<'_>) -> Option<Vec<WaitsFor>> {
        self.own_seats(request.party).first()?;
        let cycle = self.cycle(request, &Finishing::new())?;
        let has_choices = |waiter: &Arc<Waiter>| !waiter.claim.choices.is_empty();
        if request.claim.choices.is_empty() && !self.queue.iter().any(has_choices) {
            return Some(cycle);
        }
        self.cycle(request, &self.finishing(request))
    }

    fn cycle(&self, request: Request<'_>, finishing: &Finishing<'_>) -> Option<Vec<WaitsFor>> {
        // For each holder reached: who waits for it, for what, and how that one was reached.
        let mut reached: BTreeMap<&Party, (WaitsFor, Option<&Party>)> = BTreeMap::new();
        let mut frontier = VecDeque::from([(request, None)]);
        while let Some((waiting, via)) = frontier.pop_front().filter(|_| !request.work.is_spent()) {
            for (holder, resource) in self.holders_in_the_way(waiting, finishing) {
                let link = WaitsFor {
                    agent: waiting.party.agent.clone(),
                    resource: resource.clone(),
                    holder: holder.agent.clone(),
                };
                if self.acts_for(request.party, holder) {
                    let back =
                        std::iter::successors(via.and_then(|via| reached.get(via)), |(_, via)| {
                            reached.get((*via)?)
                        });
                    let mut cycle: Vec<WaitsFor> = std::iter::once(link)
                        .chain(back.map(|(link, _)| link.clone()))
                        .collect();
                    cycle.reverse();
                    return Some(cycle);
                }
                if !reached.contains_key(holder) {
                    reached.insert(holder, (link, via));
                    frontier.extend(
                        self.waits_of(holder)
                            .map(|waiter| (Request::of(waiter, request.work), Some(holder))),
                    );
                }
            }
        }
        None
    }

    /// Those of the holders that this claim waits for, at any remove, that can finish while its
    /// party keeps what it has.
    fn finishing<'a>(&'a self, request: Request<'a>) -> Finishing<'a> {
        let work = request.work;
        let waits_of = |holder| self.waits_of(holder).map(|wait| Request::of(wait, work));
        let mut finishing = Finishing::new();
        let (mut stuck, mut unsearched) = (BTreeSet::new(), vec![request]);
        while let Some(waiting) = unsearched.pop().filter(|_| !work.is_spent()) {
            for holder in self.holders_in_the_way(waiting, &finishing).into_keys() {
                if !self.acts_for(request.party, holder) && stuck.insert(holder) {
                    unsearched.extend(waits_of(holder));
                }
            }
        }
        let mut last_count = usize::MAX;
        while stuck.len() < last_count && !work.is_spent() {
            last_count = stuck.len();
            stuck.retain(|holder| {
                let mut waits = waits_of(holder).take_while(|_| !work.is_spent());
                let is_stuck =
                    waits.any(|wait| !self.holders_in_the_way(wait, &finishing).is_empty());
                finishing.extend((!is_stuck).then_some(*holder));
                is_stuck
            });
        }
        finishing
    }

    /// The claims that `party`'s agent has queued and that could use what `party` holds.
    fn waits_of<'a>(&'a self, party: &'a Party) -> impl Iterator<Item = &'a Arc<Waiter>> {
        self.queue
            .of_agent(&party.agent)
            .filter(|waiter| self.acts_for(&waiter.party, party))
    }

    /// Each holder whose lease still blocks the claim once `finishing` have let go, with one
    /// resource that is wanted from it.
    pub(super) fn holders_in_the_way<'a>(
        &'a self,
        request: Request<'a>,
        finishing: &Finishing<'_>,
    ) -> BTreeMap<&'a Party, &'a Resource> {
        let stays = |holder: &Party| !finishing.contains(holder);
        let short = self.short_choices(request, &stays);
        let members = short.into_iter().map(|choice| &choice.members);
        let mut holders = BTreeMap::new();
        for resources in std::iter::once(&request.claim.resources).chain(members) {
            let wanted = Wanted {
                resources,
                ..request.wanted()
            };
            let _ = self.visit_obstacles(request.party, wanted, 1, |obstacle| {
                request.work.spend(24 * LOOK_UP_STEPS);
                let holder = &obstacle.state.seat.holder;
                if stays(holder) {
                    holders.entry(holder).or_insert(obstacle.requested);
                }
                ControlFlow::Continue(())
            });
        }
        holders
    }
}
