//! Questions that change nothing. Answers hold as of the last step, so step first.
//!
//! Those that take a [`Work`] stop looking once it is spent, so their answers may then lack entries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Engine;
use super::blocking::Request;
use super::holdings::SeatState;
use super::queue::LOOK_UP_STEPS;
use crate::sorted::Place;
use crate::{
    Lease, LeaseId, Mode, Party, Resource, Session, Text, Timestamp, Waiter, WaiterId, Work,
};

/// Bytes of each in WebAssembly, beyond its names and reason.
const WAITER_WEIGHT: usize = 1_500;
const WANTED_WEIGHT: usize = 64;
const SESSION_WEIGHT: usize = 128;

/// A live lease, with what its seat says of it.
#[derive(Clone, Copy, Debug)]
pub struct Held<'a> {
    pub lease: &'a Arc<Lease>,
    pub holder: &'a Party,
    pub expires_at: Timestamp,
    pub last_seen: Timestamp,
}

/// The newest leases that match, and how many do.
#[derive(Debug)]
pub struct Page<'a> {
    pub leases: Vec<Held<'a>>,
    pub total: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Totals {
    pub leases: usize,
    pub resources: usize,
    pub waiters: usize,
    /// Of names and reasons, held or queued.
    pub bytes: usize,
    pub last_fence: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentSummary {
    pub agent: Text,
    pub resources: usize,
    /// When its last lease ends.
    pub expires_at: Timestamp,
}

impl Engine {
    pub fn lease(&self, id: LeaseId) -> Option<Held<'_>> {
        let (lease, state) = self.holdings.get(id)?;
        Some(Held {
            lease,
            holder: &state.seat.holder,
            expires_at: state.deadline(lease),
            last_seen: state.last_seen(lease),
        })
    }

    pub fn session(&self, id: &str) -> Option<Session> {
        self.sessions.get(id)
    }

    pub fn sessions(&self) -> impl Iterator<Item = Session> {
        self.sessions.iter()
    }

    pub fn totals(&self) -> Totals {
        Totals {
            leases: self.holdings.count(),
            resources: self.holdings.usage().resources,
            waiters: self.queue.iter().len(),
            bytes: self.holdings.usage().bytes + self.queue.usage().bytes,
            last_fence: self.last_fence,
        }
    }

    /// An estimate of the bytes that the engine takes in WebAssembly.
    pub fn weight(&self) -> usize {
        let queued = self.queue.usage();
        let queue = WAITER_WEIGHT * self.queue.iter().len() + WANTED_WEIGHT * queued.resources;
        self.holdings.weight() + queue + 2 * queued.bytes + SESSION_WEIGHT * self.sessions.count()
    }

    /// The ids of the leases older than `before`, newest first.
    pub fn lease_ids(&self, before: LeaseId) -> impl Iterator<Item = LeaseId> {
        self.holdings.ids_before(before).rev()
    }

    /// Every lease older than `before`.
    pub fn all_leases(&self, before: LeaseId, limit: usize) -> Page<'_> {
        let total = self.holdings.count_before(before);
        self.page(self.lease_ids(before).take(limit), total)
    }

    /// The leases older than `before` that are `party`'s or overlap `resource`, whatever that takes.
    pub fn leases_matching(
        &self,
        party: Option<&Party>,
        resource: Option<&Resource>,
        before: LeaseId,
        limit: usize,
    ) -> Page<'_> {
        self.leases_matching_within(party, resource, before, limit, &Work::unlimited())
    }

    pub fn leases_matching_within(
        &self,
        party: Option<&Party>,
        resource: Option<&Resource>,
        before: LeaseId,
        limit: usize,
        work: &Work,
    ) -> Page<'_> {
        let own: Vec<&SeatState> = party
            .into_iter()
            .flat_map(|party| self.own_seat_states(party))
            .collect();
        let overlapping = resource.into_iter().flat_map(|resource| {
            self.holdings
                .index()
                .against(resource, Mode::Exclusive, work)
        });
        let is_own = |id: &LeaseId| own.iter().any(|state| state.leases.contains(id));
        let mut ids: Vec<LeaseId> = overlapping
            .take_while(|_| work.spend(LOOK_UP_STEPS + 4 * own.len()))
            .map(|(_, id)| id)
            .filter(|id| *id < before && !is_own(id))
            .collect();
        ids.sort_unstable();
        ids.dedup();
        let mut total = ids.len();
        for state in &own {
            let end = state.leases.place(|id| *id < before);
            total += state.leases.count_before(end);
            ids.extend(
                state
                    .leases
                    .between(Place::default(), end)
                    .rev()
                    .take(limit),
            );
        }
        ids.sort();
        self.page(ids.into_iter().rev().take(limit), total)
    }

    /// The agent's leases under any of its clients, each client's newest first.
    pub fn leases_of(&self, agent: &Text) -> impl Iterator<Item = Held<'_>> + use<'_> {
        let states = self.holdings.states_of(agent);
        let ids = states.flat_map(|state| state.leases.iter().rev());
        ids.filter_map(|id| self.lease(*id))
    }

    /// How many resources the party has lost to expiry that no event has reported yet.
    pub fn unreported_lapses(&self, party: &Party) -> usize {
        let states = self.holdings.states_of(&party.agent);
        let own = states.filter(|state| self.acts_for(party, &state.seat.holder));
        own.map(|state| state.lapsed_resources).sum()
    }

    fn page(&self, ids: impl Iterator<Item = LeaseId>, total: usize) -> Page<'_> {
        Page {
            leases: ids.filter_map(|id| self.lease(id)).collect(),
            total,
        }
    }

    /// Everyone's resources that overlap `resource`, each with its lease.
    pub fn overlapping<'a>(
        &'a self,
        resource: &'a Resource,
        work: &'a Work,
    ) -> impl Iterator<Item = (&'a Resource, Held<'a>)> {
        let entries = self
            .holdings
            .index()
            .against(resource, Mode::Exclusive, work);
        entries
            .take_while(|_| work.spend(5 * LOOK_UP_STEPS))
            .filter_map(|(held, id)| Some((held, self.lease(id)?)))
    }

    /// The leases that have this very resource.
    pub fn holding<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = Held<'a>> {
        let indexes = self.holdings.index().both();
        let entries = indexes.flat_map(|index| index.exactly(resource));
        entries.filter_map(|(_, id)| self.lease(id))
    }

    /// The party's resources that overlap `resource`.
    pub fn own_overlapping<'a>(
        &'a self,
        party: &Party,
        resource: &'a Resource,
        work: &'a Work,
    ) -> impl Iterator<Item = &'a Resource> + use<'a> {
        self.own_seat_states(party)
            .take_while(|_| work.spend(2 * LOOK_UP_STEPS))
            .flat_map(|state| state.index.against(resource, Mode::Exclusive, work))
            .map(|(held, _)| held)
    }

    /// The party's leases that activity no longer renews.
    pub fn ageing(&self, party: &Party) -> impl Iterator<Item = Held<'_>> + use<'_> {
        self.own_seat_states(party)
            .flat_map(|state| state.ageing.iter())
            .filter_map(|id| self.lease(*id))
    }

    pub fn ageing_count(&self, party: &Party) -> usize {
        self.own_seat_states(party)
            .map(|state| state.ageing.len())
            .sum()
    }

    /// The agents that hold something, by name.
    pub fn agents(&self) -> impl Iterator<Item = &Text> {
        let mut last = None;
        self.holdings
            .seats_by_agent()
            .filter(|state| !state.leases.is_empty())
            .map(|state| &state.seat.holder.agent)
            .filter(move |agent| last.replace(*agent) != Some(*agent))
    }

    /// Looks at each of the agent's leases.
    pub fn summary(&self, agent: &Text) -> AgentSummary {
        let (states, leases) = (self.holdings.states_of(agent), self.leases_of(agent));
        AgentSummary {
            agent: agent.clone(),
            resources: states.map(|state| state.resources).sum(),
            expires_at: leases.map(|held| held.expires_at).max().unwrap_or_default(),
        }
    }

    /// The queue, in order.
    pub fn waiters(&self) -> impl Iterator<Item = &Arc<Waiter>> {
        self.queue.iter()
    }

    pub fn waiters_of(&self, agent: &Text) -> impl Iterator<Item = &Arc<Waiter>> + use<'_> {
        self.queue.of_agent(agent)
    }

    /// 1 for a waiter that no other is ahead of.
    pub fn position_of(&self, waiter: &Waiter, work: &Work) -> usize {
        self.position(Request::of(waiter, work))
    }

    /// The waiters that the party's leases block, in order.
    pub fn waiting_for(&self, party: &Party, work: &Work) -> Vec<&Arc<Waiter>> {
        let mut waiters = self.wanting_from(party, work);
        // A waiter that has enough other members to choose from does not wait for the party's.
        waiters.retain(|waiter| {
            let holders = || self.holders_in_the_way(Request::of(waiter, work), &BTreeSet::new());
            waiter.claim.choices.is_empty()
                || holders().keys().any(|holder| self.acts_for(party, holder))
        });
        waiters
    }

    /// The waiters that want something of the party's leases, in order.
    pub(super) fn wanting_from(&self, party: &Party, work: &Work) -> Vec<&Arc<Waiter>> {
        if self.queue.iter().len() == 0 {
            return Vec::new();
        }
        let mut waiters: BTreeMap<WaiterId, &Arc<Waiter>> = BTreeMap::new();
        for state in self.own_seat_states(party).take_while(|_| !work.is_spent()) {
            let is_blocked = |waiter: &&Arc<Waiter>| {
                work.spend(LOOK_UP_STEPS)
                    && !self.acts_for(&waiter.party, &state.seat.holder)
                    && waiter.claim.wanted().any(|wanted| {
                        state
                            .index
                            .against(wanted, waiter.claim.mode, work)
                            .any(|entry| self.meets(entry, &waiter.claim.zone, wanted))
                    })
            };
            // Walk the smaller side.
            let candidates: Vec<&Arc<Waiter>> = if state.resources < self.queue.usage().resources {
                let held = state.index.both().flat_map(|index| index.iter());
                let wanting = held.flat_map(|(resource, _)| self.queue.overlapping(resource, work));
                let ids: BTreeSet<WaiterId> = wanting.map(|waiter| waiter.id).collect();
                ids.into_iter()
                    .filter_map(|id| self.queue.get(id))
                    .collect()
            } else {
                self.queue.iter().collect()
            };
            let blocked = candidates.into_iter().filter(is_blocked);
            waiters.extend(blocked.map(|waiter| (waiter.id, waiter)));
        }
        waiters.into_values().collect()
    }

    fn own_seat_states(&self, party: &Party) -> impl Iterator<Item = &SeatState> + use<'_> {
        self.own_seats(party)
            .into_iter()
            .filter_map(|seat| self.holdings.seat(seat))
    }
}
