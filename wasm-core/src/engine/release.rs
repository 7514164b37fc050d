//! What can happen to a lease after its grant: release, renewal, transfer and break.

use std::collections::{BTreeMap, BTreeSet};

use super::Engine;
use super::blocking::Wanted;
use super::holdings::End;
use super::pace::Reports;
use super::waiting::distinct;
use crate::{
    Event, EventKind, Lease, LeaseId, Party, Rejection, Reply, Resource, ResourceKind, SeatId,
    Selection, Text,
};

impl Engine {
    pub(super) fn release(&mut self, by: &Party, what: Selection) -> Reply {
        self.take_seats(by);
        let seats = self.own_seats(by);
        let (resources, all_or_nothing) = match what {
            Selection::Exactly(resources) => (resources, true),
            Selection::AnyOf(resources) => (resources, false),
            Selection::All => return self.release_all(&seats),
        };
        let resources = distinct(self.with_slots(&seats, distinct(resources)));
        let mut keys: BTreeMap<LeaseId, BTreeSet<&str>> = BTreeMap::new();
        let (mut released, mut not_held) = (Vec::new(), Vec::new());
        for resource in &resources {
            let held = self.held_exactly(&seats, resource);
            match held.first() {
                Some((spelling, _)) => released.push(Resource::clone(spelling)),
                None => not_held.push(resource.clone()),
            }
            for (_, lease) in held {
                keys.entry(lease.id).or_default().insert(resource.key());
            }
        }
        if all_or_nothing && !not_held.is_empty() {
            return Reply::NotHeld(not_held);
        }
        for (id, keys) in keys {
            self.release_from(id, |resource| keys.contains(resource.key()));
        }
        Reply::Released { released, not_held }
    }

    /// The name of a lock also stands for the slots of it that the party holds.
    fn with_slots(&self, seats: &[SeatId], named: Vec<Resource>) -> Vec<Resource> {
        let mut all = Vec::with_capacity(named.len());
        for resource in named {
            let slots = match resource.kind() {
                ResourceKind::Lock => self.held_slots(seats, &resource),
                _ => Vec::new(),
            };
            if slots.is_empty() || !self.held_exactly(seats, &resource).is_empty() {
                all.push(resource);
            }
            all.extend(slots);
        }
        all
    }

    fn release_all(&mut self, seats: &[SeatId]) -> Reply {
        let states = seats.iter().filter_map(|seat| self.holdings.seat(*seat));
        let mut ids: Vec<LeaseId> = states
            .flat_map(|state| state.leases.iter())
            .copied()
            .collect();
        ids.sort_unstable();
        let leases = ids.iter().filter_map(|id| self.holdings.get(*id));
        let released = leases
            .flat_map(|(lease, _)| &lease.resources)
            .cloned()
            .collect();
        let ended = ids
            .into_iter()
            .map(|id| (id, End::Released(self.now)))
            .collect();
        self.end_leases(ended, &mut Reports::default());
        Reply::Released {
            released,
            not_held: Vec::new(),
        }
    }

    fn release_from(&mut self, id: LeaseId, is_released: impl Fn(&Resource) -> bool) {
        let Some((lease, state)) = self.holdings.get(id) else {
            return;
        };
        let (lease, holder) = (lease.clone(), state.seat.holder.clone());
        let (released, kept): (Vec<_>, Vec<_>) =
            lease.resources.iter().cloned().partition(is_released);
        self.holdings.put(Lease {
            resources: kept.into(),
            terms: lease.terms.clone(),
            ..*lease
        });
        self.disturb(&released);
        let kind = EventKind::Released;
        self.events
            .push(Event::of_lease(self.now, kind, &holder, &lease, released));
    }

    pub(super) fn renew(&mut self, by: &Party) -> Reply {
        self.take_seats(by);
        let now = self.now;
        let mut count = 0;
        let mut ttls = BTreeSet::new();
        for seat in self.own_seats(by) {
            self.holdings
                .update_seat(seat, |seat| seat.renewed_at = seat.renewed_at.max(now));
            let Some(state) = self.holdings.seat(seat) else {
                continue;
            };
            count += state.leases.len();
            ttls.extend(
                state
                    .ttls
                    .keys()
                    .next()
                    .into_iter()
                    .chain(state.ttls.keys().next_back())
                    .copied(),
            );
        }
        match (ttls.first(), ttls.last()) {
            (Some(shortest), Some(longest)) => Reply::Renewed {
                count,
                first_expiry: now.saturating_add(*shortest),
                last_expiry: now.saturating_add(*longest),
            },
            _ => Reply::NoLease,
        }
    }

    pub(super) fn transfer(&mut self, by: &Party, id: LeaseId, to: Text, origin: Text) -> Reply {
        self.take_seats(by);
        let Some((lease, state)) = self.holdings.get(id) else {
            return Reply::NoLease;
        };
        if !self.acts_for(by, &state.seat.holder) {
            return Reply::NotYours(state.seat.holder.clone());
        }
        let recipient = Party {
            agent: to,
            session: None,
        };
        // A zone is part of where a lease came from, and ends with that.
        let zone = if origin == lease.origin {
            lease.zone.clone()
        } else {
            Text::default()
        };
        let work = self.allowance(0);
        let wanted = Wanted {
            resources: &lease.resources,
            mode: lease.mode,
            zone: &zone,
            work: &work,
        };
        // The giver's other leases may overlap this one, and would then be the recipient's rivals.
        let refusal = self.conflicts(&recipient, wanted, Some(lease));
        if !refusal.conflicts.is_empty() {
            return Reply::Refused(refusal);
        }
        if work.is_spent() {
            return Reply::Rejected(Rejection::TooMuchWork);
        }
        if !self.has_seat_for(&recipient) {
            return Reply::Rejected(Rejection::ProjectFull);
        }
        let (mut lease, renewed_at) = (Lease::clone(lease), self.now.max(state.last_seen(lease)));
        let seat = self.holdings.seat_for(&recipient);
        self.work += work.spent();
        (lease.fence, lease.renewed_at) = (self.next_fence(), renewed_at);
        (lease.seat, lease.holder) = (seat.id, seat.holder);
        (lease.origin, lease.zone) = (origin, zone);
        let kind = EventKind::Transferred {
            from: by.agent.clone(),
        };
        self.events.push(Event::of_lease(
            self.now,
            kind,
            &recipient,
            &lease,
            lease.resources.to_vec(),
        ));
        self.disturb(&lease.resources);
        self.holdings.put(lease);
        self.refuse_deadlocked(&recipient.agent);
        match self.holdings.get(id) {
            Some((lease, state)) => Reply::Transferred {
                lease: lease.clone(),
                expires_at: state.deadline(lease),
            },
            None => Reply::NoLease,
        }
    }

    pub(super) fn break_lease(&mut self, by: Text, id: LeaseId, why: Text) -> Reply {
        let Some((lease, holder)) = self.holdings.remove(id) else {
            return Reply::NoLease;
        };
        self.disturb(&lease.resources);
        self.events.push(Event::of_lease(
            self.now,
            EventKind::Broken { by, why },
            &holder,
            &lease,
            lease.resources.to_vec(),
        ));
        Reply::Broken(lease)
    }
}
