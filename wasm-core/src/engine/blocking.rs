//! Who is in a claim's way.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::Engine;
use super::dependants::Dependants;
use super::holdings::SeatState;
use super::queue::LOOK_UP_STEPS;
use crate::{
    Claim, Conflict, Lease, LeaseId, Mode, Party, Refusal, Resource, Waiter, WaiterId, Work, limits,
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

    /// Without its choices.
    pub fn wanted(self) -> Wanted<'a> {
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
    /// Too few members of a pool are to be had.
    Pool,
}

pub(super) enum Verdict {
    /// With the members that meet its choices.
    Grantable(Vec<Resource>),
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
pub(super) struct Obstacle<'a> {
    pub requested: &'a Resource,
    held: &'a Resource,
    lease: &'a Arc<Lease>,
    pub state: &'a SeatState,
}

impl Engine {
    /// `last` is what blocked the claim before. It is looked at first, since it mostly still does.
    pub(super) fn judge(&self, request: Request<'_>, last: Option<&Blocker>) -> Verdict {
        let by_lease = || self.lease_in_the_way(request).map(Blocker::Lease);
        let by_waiter = || {
            let mut dependants = Dependants::of(self, request);
            let mut rivals = self.earlier_rivals(request, request.claim.resources.iter());
            let is_behind = rivals.any(|waiter| !dependants.include(&waiter.party));
            is_behind.then_some(Blocker::EarlierWaiter)
        };
        let blocker = match last {
            Some(Blocker::Lease(lease)) if self.still_blocks(lease, request) => last.cloned(),
            Some(Blocker::EarlierWaiter) => by_waiter().or_else(by_lease),
            _ => by_lease().or_else(by_waiter),
        };
        if let Some(blocker) = blocker {
            return Verdict::Blocked(blocker);
        }
        match self.choose(request) {
            _ if request.work.is_spent() => Verdict::Unknown,
            Some(chosen) => Verdict::Grantable(chosen),
            None => Verdict::Blocked(Blocker::Pool),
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
        let mut resources = request.claim.resources.clone();
        for choice in self.short_choices(request, &|_| true) {
            resources.extend(choice.members.iter().cloned());
        }
        let wanted = Wanted {
            resources: &resources,
            ..request.wanted()
        };
        let mut refusal = self.conflicts(request.party, wanted, None);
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
            .earlier_rivals(request, request.claim.wanted())
            .map(|waiter| (waiter.id, waiter))
            .collect();
        let mut dependants = Dependants::of(self, request);
        rivals
            .into_values()
            .filter(|waiter| !dependants.include(&waiter.party))
            .cloned()
            .collect()
    }

    /// Others' earlier waiters that want one of these resources. One may come several times.
    pub(super) fn earlier_rivals<'a>(
        &'a self,
        request: Request<'a>,
        resources: impl Iterator<Item = &'a Resource>,
    ) -> impl Iterator<Item = &'a Arc<Waiter>> {
        resources
            .flat_map(move |resource| self.queue.overlapping(resource, request.work))
            .filter(move |waiter| {
                waiter.id < request.place
                    && waiter.claim.competes_with(request.claim)
                    && !self.acts_for(request.party, &waiter.party)
            })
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
    pub(super) fn visit_obstacles<'a>(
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
