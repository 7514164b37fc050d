//! Questions that change nothing. Answers hold as of the last step, so step first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Engine;
use super::holdings::SeatState;
use crate::{Lease, LeaseId, Mode, Party, Resource, Session, Text, Timestamp, Waiter, WaiterId};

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
            leases: self.holdings.leases().len(),
            resources: self.holdings.usage().resources,
            waiters: self.queue.iter().len(),
            bytes: self.holdings.usage().bytes + self.queue.usage().bytes,
            last_fence: self.last_fence,
        }
    }

    /// Every lease older than `before`.
    pub fn all_leases(&self, before: LeaseId, limit: usize) -> Page<'_> {
        let total = match before {
            LeaseId::MAX => self.holdings.leases().len(),
            _ => self.holdings.ids_before(before).count(),
        };
        self.page(self.holdings.ids_before(before).rev().take(limit), total)
    }

    /// The leases older than `before` that are `party`'s or overlap `resource`.
    pub fn leases_matching(
        &self,
        party: Option<&Party>,
        resource: Option<&Resource>,
        before: LeaseId,
        limit: usize,
    ) -> Page<'_> {
        let own: Vec<&SeatState> = party
            .into_iter()
            .flat_map(|party| self.own_seat_states(party))
            .collect();
        let overlapping = resource
            .into_iter()
            .flat_map(|resource| self.holdings.index().against(resource, Mode::Exclusive));
        let is_own = |id: &LeaseId| own.iter().any(|state| state.leases.contains(id));
        let mut ids: BTreeSet<LeaseId> = overlapping
            .map(|(_, id)| id)
            .filter(|id| *id < before && !is_own(id))
            .collect();
        let mut total = ids.len();
        for state in &own {
            total += state.leases.len() - state.leases.range(before..).count();
            ids.extend(state.leases.range(..before).rev().take(limit));
        }
        self.page(ids.into_iter().rev().take(limit), total)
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
    ) -> impl Iterator<Item = (&'a Resource, Held<'a>)> {
        let entries = self.holdings.index().against(resource, Mode::Exclusive);
        entries.filter_map(|(held, id)| Some((held, self.lease(id)?)))
    }

    /// The party's resources that overlap `resource`.
    pub fn own_overlapping<'a>(
        &'a self,
        party: &Party,
        resource: &'a Resource,
    ) -> impl Iterator<Item = &'a Resource> + use<'a> {
        self.own_seat_states(party)
            .flat_map(|state| state.index.against(resource, Mode::Exclusive))
            .map(|(held, _)| held)
    }

    /// The party's leases that activity no longer renews.
    pub fn ageing(&self, party: &Party) -> impl Iterator<Item = Held<'_>> + use<'_> {
        self.own_seat_states(party)
            .flat_map(|state| &state.ageing)
            .filter_map(|id| self.lease(*id))
    }

    pub fn ageing_count(&self, party: &Party) -> usize {
        self.own_seat_states(party)
            .map(|state| state.ageing.len())
            .sum()
    }

    /// How many parties hold something.
    pub fn holders(&self) -> usize {
        self.holdings.seats().len()
    }

    /// The agents that hold something, by name.
    pub fn agents(&self) -> impl Iterator<Item = &Text> {
        let mut last = None;
        self.holdings
            .seats_by_agent()
            .map(|state| &state.seat.holder.agent)
            .filter(move |agent| last.replace(*agent) != Some(*agent))
    }

    /// Looks at each of the agent's leases.
    pub fn summary(&self, agent: &Text) -> AgentSummary {
        let states = || {
            self.holdings
                .seats_of(agent)
                .filter_map(|seat| self.holdings.seat(seat.id))
        };
        let leases = states()
            .flat_map(|state| &state.leases)
            .filter_map(|id| self.lease(*id));
        AgentSummary {
            agent: agent.clone(),
            resources: states().map(|state| state.resources).sum(),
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
    pub fn position_of(&self, waiter: &Arc<Waiter>) -> usize {
        self.position(waiter.into())
    }

    /// The waiters that the party's leases block, in order.
    pub fn waiting_for(&self, party: &Party) -> Vec<&Arc<Waiter>> {
        let mut waiters: BTreeMap<WaiterId, &Arc<Waiter>> = BTreeMap::new();
        for state in self.own_seat_states(party) {
            let is_blocked = |waiter: &&Arc<Waiter>| {
                !self.acts_for(&waiter.party, &state.seat.holder)
                    && waiter.claim.resources.iter().any(|wanted| {
                        state
                            .index
                            .against(wanted, waiter.claim.mode)
                            .any(|entry| self.meets(entry, &waiter.claim.zone, wanted))
                    })
            };
            // Walk the smaller side.
            let candidates: BTreeMap<WaiterId, &Arc<Waiter>> =
                if state.resources < self.queue.usage().resources {
                    let held = state.index.both().flat_map(|index| index.iter());
                    held.flat_map(|(resource, _)| self.queue.overlapping(resource))
                        .map(|waiter| (waiter.id, waiter))
                        .collect()
                } else {
                    self.queue
                        .iter()
                        .map(|waiter| (waiter.id, waiter))
                        .collect()
                };
            waiters.extend(
                candidates
                    .into_iter()
                    .filter(|(_, waiter)| is_blocked(waiter)),
            );
        }
        waiters.into_values().collect()
    }

    fn own_seat_states(&self, party: &Party) -> impl Iterator<Item = &SeatState> + use<'_> {
        self.own_seats(party)
            .into_iter()
            .filter_map(|seat| self.holdings.seat(seat))
    }
}
