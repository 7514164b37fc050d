//! Who is in a claim's way, and who waits for whom.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;

use super::Engine;
use super::dependants::Dependants;
use super::holdings::SeatState;
use crate::{
    Claim, Conflict, Lease, LeaseId, Mode, Party, Refusal, Resource, Waiter, WaiterId, WaitsFor,
    limits,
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
}

impl<'a> From<&'a Arc<Waiter>> for Request<'a> {
    fn from(waiter: &'a Arc<Waiter>) -> Self {
        Self {
            party: &waiter.party,
            claim: &waiter.claim,
            place: waiter.id,
        }
    }
}

/// What a party wants to hold, and how.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub resources: &'a [Resource],
    pub mode: Mode,
    pub zone: &'a str,
}

impl<'a> From<&'a Claim> for Wanted<'a> {
    fn from(claim: &'a Claim) -> Self {
        Self {
            resources: &claim.resources,
            mode: claim.mode,
            zone: &claim.zone,
        }
    }
}

/// A held resource that is in the way of a requested one.
struct Obstacle<'a> {
    requested: &'a Resource,
    held: &'a Resource,
    lease: &'a Arc<Lease>,
    state: &'a SeatState,
}

impl Engine {
    pub(super) fn is_grantable(&self, request: Request<'_>) -> bool {
        let held = self.visit_obstacles(request.party, request.claim.into(), 1, |_| {
            ControlFlow::Break(())
        });
        let mut dependants = Dependants::of(self, request);
        held.is_continue()
            && self
                .earlier_rivals(request)
                .all(|waiter| dependants.include(&waiter.party))
    }

    /// Says why a claim cannot be granted now.
    pub(super) fn explain(&self, request: Request<'_>) -> Refusal {
        let mut refusal = self.conflicts(request.party, request.claim.into(), None);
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
            truncated: flow.is_break(),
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
            .flat_map(|resource| self.queue.overlapping(resource))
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
    /// the queue's order is no deadlock: there, the awaited party goes first.
    pub(super) fn deadlock(&self, request: Request<'_>) -> Option<Vec<WaitsFor>> {
        self.own_seats(request.party).first()?;
        // For each holder reached: who waits for it, for what, and how that one was reached.
        let mut reached: BTreeMap<&Party, (WaitsFor, Option<&Party>)> = BTreeMap::new();
        let mut frontier = VecDeque::from([(request, None)]);
        while let Some((waiting, via)) = frontier.pop_front() {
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
                            .map(|waiter| (waiter.into(), Some(holder))),
                    );
                }
            }
        }
        None
    }

    /// Each holder whose lease blocks the claim, with one resource that is wanted from it.
    fn holders_in_the_way<'a>(&'a self, request: Request<'a>) -> BTreeMap<&'a Party, &'a Resource> {
        let mut holders = BTreeMap::new();
        let _ = self.visit_obstacles(request.party, request.claim.into(), 1, |obstacle| {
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
        } = wanted;
        for requested in resources {
            let meets = |entry: &(&Resource, LeaseId)| self.meets(*entry, zone, requested);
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
                .against(requested, mode)
                .take(SCAN_MAX + 1)
                .collect();
            if few.len() <= SCAN_MAX {
                few.into_iter()
                    .filter(meets)
                    .try_for_each(&mut visit_entry)?;
            } else {
                let rivals = self.holdings.seats().filter(|state| is_rival(state));
                rivals
                    .flat_map(|state| {
                        state
                            .index
                            .against(requested, mode)
                            .filter(meets)
                            .take(per_seat)
                    })
                    .try_for_each(&mut visit_entry)?;
            }
        }
        ControlFlow::Continue(())
    }
}
