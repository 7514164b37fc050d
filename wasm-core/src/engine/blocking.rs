//! Who is in a claim's way, and who waits for whom.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;

use super::Engine;
use super::dependants::Dependants;
use super::holdings::SeatState;
use super::queue::LOOK_UP_STEPS;
use crate::{
    Claim, Conflict, Lease, LeaseId, Mode, Party, Refusal, Resource, Waiter, WaiterId, WaitsFor,
    Work, limits,
};

/// Entries of the common index to look at before asking each other holder's own index instead.
/// That keeps a claim on a directory cheap however much its caller, or one rival, holds in it.
const SCAN_MAX: usize = 64;

/// A claim and its place in the queue. One that has just arrived is behind everyone.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub party: &'a Party,
    pub claim: &'a Claim,
    pub place: WaiterId,
    /// What may be spent on it.
    pub work: &'a Work,
}

impl<'a> Request<'a> {
    pub fn of(waiter: &'a Waiter, work: &'a Work) -> Self {
        Self {
            party: &waiter.party,
            claim: &waiter.claim,
            place: waiter.id,
            work,
        }
    }

    fn wanted(self) -> Wanted<'a> {
        Wanted {
            resources: &self.claim.resources,
            mode: self.claim.mode,
            zone: &self.claim.zone,
            work: self.work,
        }
    }
}

/// One thing that keeps a claim from being granted.
#[derive(Clone, Debug)]
pub(super) enum Blocker {
    Lease(Arc<Lease>),
    EarlierWaiter,
}

pub(super) enum Verdict {
    Grantable,
    Blocked(Blocker),
    /// The work ran out before anything was found in the way.
    Unknown,
}

/// What a party wants to hold, and how.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub resources: &'a [Resource],
    pub mode: Mode,
    pub zone: &'a str,
    pub work: &'a Work,
}

/// A held resource that is in the way of a requested one.
struct Obstacle<'a> {
    requested: &'a Resource,
    held: &'a Resource,
    lease: &'a Arc<Lease>,
    state: &'a SeatState,
}

impl Engine {
    /// `last` is what blocked the claim before. It is looked at first, since it mostly still does.
    pub(super) fn judge(&self, request: Request<'_>, last: Option<&Blocker>) -> Verdict {
        let by_lease = || self.lease_in_the_way(request).map(Blocker::Lease);
        let by_waiter = || {
            let mut dependants = Dependants::of(self, request);
            let mut rivals = self.earlier_rivals(request);
            let is_behind = rivals.any(|waiter| !dependants.include(&waiter.party));
            is_behind.then_some(Blocker::EarlierWaiter)
        };
        let blocker = match last {
            Some(Blocker::Lease(lease)) if self.still_blocks(lease, request) => last.cloned(),
            Some(Blocker::EarlierWaiter) => by_waiter().or_else(by_lease),
            _ => by_lease().or_else(by_waiter),
        };
        match blocker {
            Some(blocker) => Verdict::Blocked(blocker),
            None if request.work.is_spent() => Verdict::Unknown,
            None => Verdict::Grantable,
        }
    }

    fn still_blocks(&self, lease: &Arc<Lease>, request: Request<'_>) -> bool {
        request.work.spend(4 * LOOK_UP_STEPS);
        self.holdings.get(lease.id).is_some_and(|(live, state)| {
            Arc::ptr_eq(live, lease) && !self.acts_for(request.party, &state.seat.holder)
        })
    }

    fn lease_in_the_way(&self, request: Request<'_>) -> Option<Arc<Lease>> {
        let mut found = None;
        let _ = self.visit_obstacles(request.party, request.wanted(), 1, |obstacle| {
            found = Some(obstacle.lease.clone());
            ControlFlow::Break(())
        });
        found
    }

    /// Says why a claim cannot be granted now.
    pub(super) fn explain(&self, request: Request<'_>) -> Refusal {
        let mut refusal = self.conflicts(request.party, request.wanted(), None);
        refusal.queued_behind = self.waiters_ahead(request);
        refusal.truncated |= refusal.queued_behind.len() > limits::CONFLICTS_LISTED;
        refusal.queued_behind.truncate(limits::CONFLICTS_LISTED);
        refusal
    }

    /// Lists the leases, other than `except`, that `party` could not hold these resources beside.
    pub(super) fn conflicts(
        &self,
        party: &Party,
        wanted: Wanted<'_>,
        except: Option<&Lease>,
    ) -> Refusal {
        let mut conflicts = Vec::new();
        let skipped = except.map_or(0, |lease| lease.resources.len());
        let flow = self.visit_obstacles(
            party,
            wanted,
            limits::CONFLICTS_LISTED + 1 + skipped,
            |obstacle| {
                if except.is_some_and(|lease| lease.id == obstacle.lease.id) {
                    return ControlFlow::Continue(());
                }
                if conflicts.len() == limits::CONFLICTS_LISTED {
                    return ControlFlow::Break(());
                }
                conflicts.push(Conflict {
                    requested: obstacle.requested.clone(),
                    held: obstacle.held.clone(),
                    lease: obstacle.lease.clone(),
                    holder: obstacle.state.seat.holder.clone(),
                    expires_at: obstacle.state.deadline(obstacle.lease),
                    last_seen: obstacle.state.last_seen(obstacle.lease),
                });
                ControlFlow::Continue(())
            },
        );
        Refusal {
            conflicts,
            truncated: flow.is_break() || wanted.work.is_spent(),
            ..Refusal::default()
        }
    }

    /// 1 for a claim that no waiter is ahead of.
    pub(super) fn position(&self, request: Request<'_>) -> usize {
        self.waiters_ahead(request).len() + 1
    }

    /// The earlier waiters that a claim may not pass, in order: all but those that wait for it.
    fn waiters_ahead(&self, request: Request<'_>) -> Vec<Arc<Waiter>> {
        let rivals: BTreeMap<WaiterId, &Arc<Waiter>> = self
            .earlier_rivals(request)
            .map(|waiter| (waiter.id, waiter))
            .collect();
        let mut dependants = Dependants::of(self, request);
        rivals
            .into_values()
            .filter(|waiter| !dependants.include(&waiter.party))
            .cloned()
            .collect()
    }

    /// Others' earlier waiters that want something of this claim. One may come several times.
    fn earlier_rivals<'a>(&'a self, request: Request<'a>) -> impl Iterator<Item = &'a Arc<Waiter>> {
        request
            .claim
            .resources
            .iter()
            .flat_map(move |resource| self.queue.overlapping(resource, request.work))
            .filter(move |waiter| {
                waiter.id < request.place
                    && waiter.claim.competes_with(request.claim)
                    && !self.acts_for(request.party, &waiter.party)
            })
    }

    /// The claims that `party`'s agent has queued and that could use what `party` holds.
    fn waits_of<'a>(&'a self, party: &'a Party) -> impl Iterator<Item = &'a Arc<Waiter>> {
        self.queue
            .of_agent(&party.agent)
            .filter(|waiter| self.acts_for(&waiter.party, party))
    }

    /// The shortest cycle of holders that this claim closes by waiting, if any. A cycle through
    /// the queue's order is no deadlock: there, the awaited party goes first. A cycle that the
    /// work does not reach ends when one of its waits runs out.
    pub(super) fn deadlock(&self, request: Request<'_>) -> Option<Vec<WaitsFor>> {
        self.own_seats(request.party).first()?;
        // For each holder reached: who waits for it, for what, and how that one was reached.
        let mut reached: BTreeMap<&Party, (WaitsFor, Option<&Party>)> = BTreeMap::new();
        let mut frontier = VecDeque::from([(request, None)]);
        while let Some((waiting, via)) = frontier.pop_front().filter(|_| !request.work.is_spent()) {
            for (holder, resource) in self.holders_in_the_way(waiting) {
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

    /// Each holder whose lease blocks the claim, with one resource that is wanted from it.
    fn holders_in_the_way<'a>(&'a self, request: Request<'a>) -> BTreeMap<&'a Party, &'a Resource> {
        let mut holders = BTreeMap::new();
        let _ = self.visit_obstacles(request.party, request.wanted(), 1, |obstacle| {
            request.work.spend(24 * LOOK_UP_STEPS);
            holders
                .entry(&obstacle.state.seat.holder)
                .or_insert(obstacle.requested);
            ControlFlow::Continue(())
        });
        holders
    }

    /// Whether an entry of the index counts against a claim from `zone`.
    pub(super) fn meets(
        &self,
        (held, id): (&Resource, LeaseId),
        zone: &str,
        requested: &Resource,
    ) -> bool {
        let is_apart = |(lease, _): (&Arc<Lease>, _)| lease.is_apart(held, zone, requested);
        zone.is_empty() || !self.holdings.get(id).is_some_and(is_apart)
    }

    /// Visits what others hold against these resources: at least `per_seat` obstacles of each
    /// holder for each resource, where it has that many.
    fn visit_obstacles<'a>(
        &'a self,
        party: &Party,
        wanted: Wanted<'a>,
        per_seat: usize,
        mut visit: impl FnMut(Obstacle<'a>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let is_rival = |state: &SeatState| !self.acts_for(party, &state.seat.holder);
        let Wanted {
            resources,
            mode,
            zone,
            work,
        } = wanted;
        for requested in resources.iter().take_while(|_| !work.is_spent()) {
            let meets = |entry: &(&Resource, LeaseId)| {
                work.spend(2 * LOOK_UP_STEPS);
                self.meets(*entry, zone, requested)
            };
            let mut visit_entry = |(held, id)| match self.holdings.get(id) {
                Some((lease, state)) if is_rival(state) => visit(Obstacle {
                    requested,
                    held,
                    lease,
                    state,
                }),
                _ => ControlFlow::Continue(()),
            };
            let few: Vec<_> = self
                .holdings
                .index()
                .against(requested, mode, work)
                .take(SCAN_MAX + 1)
                .collect();
            if few.len() <= SCAN_MAX {
                few.into_iter()
                    .filter(meets)
                    .try_for_each(&mut visit_entry)?;
            } else {
                let seats = self.holdings.seats().take_while(|_| work.spend(8));
                seats
                    .filter(|state| is_rival(state))
                    .flat_map(|state| {
                        state
                            .index
                            .against(requested, mode, work)
                            .filter(meets)
                            .take(per_seat)
                    })
                    .try_for_each(&mut visit_entry)?;
            }
        }
        ControlFlow::Continue(())
    }
}
