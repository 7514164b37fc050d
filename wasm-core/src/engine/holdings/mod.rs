//! The table of leases and their seats, with its indexes and deadlines.

mod backlog;
mod seat;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use backlog::Backlog;
pub(super) use backlog::End;
use seat::ModeIndex;
pub(super) use seat::SeatState;

use super::usage::Usage;
use crate::sharing::Sharing;
use crate::sorted::{Place, Sorted};
use crate::{Change, Lease, LeaseId, Mode, Party, Resource, Seat, SeatId, Text, Timestamp, limits};

/// Bytes of a seat in WebAssembly, with its holder's name and its empty tables.
const SEAT_WEIGHT: usize = 1_000;

#[derive(Debug, Default)]
pub(super) struct Holdings {
    /// Each lease with the time that it is filed under in `timers`.
    leases: Sorted<(LeaseId, (Arc<Lease>, Timestamp))>,
    seats: BTreeMap<SeatId, SeatState>,
    by_agent: BTreeSet<(Text, SeatId)>,
    all: ModeIndex,
    /// Lower bounds only: activity moves deadlines without touching this.
    timers: Sorted<(Timestamp, LeaseId)>,
    backlog: Backlog,
    sharing: Sharing,
    usage: Usage,
    /// Of the leases here and in the backlog, without their terms.
    weight: usize,
    last_seat: SeatId,
    dirty_leases: BTreeSet<LeaseId>,
    /// Seats to write, or to remove if they are vacant at the end of the step.
    dirty_seats: BTreeMap<SeatId, bool>,
}

impl Holdings {
    /// It sorts each table once, which is several times faster than adding lease by lease.
    pub fn restore(mut leases: Vec<Arc<Lease>>, seats: Vec<Seat>) -> Self {
        let mut holdings = Self::default();
        for seat in seats {
            holdings.insert_seat(seat, true);
        }
        leases.retain(|lease| !lease.resources.is_empty());
        leases.sort_by_key(|lease| lease.id);
        leases.dedup_by_key(|lease| lease.id);
        let mut timers = Vec::with_capacity(leases.len());
        for mut lease in leases {
            if !holdings.seats.contains_key(&lease.seat) {
                holdings.insert_seat(Seat::new(lease.seat, &lease.holder), false);
            }
            let terms = holdings.sharing.share(&lease.terms);
            if !Arc::ptr_eq(&terms, &lease.terms) {
                Arc::make_mut(&mut lease).terms = terms;
            }
            let Some(state) = holdings.seats.get_mut(&lease.seat) else {
                continue;
            };
            state.leases.push(lease.id);
            state.count_in(&lease);
            let timer = state.timer(&lease);
            timers.push((timer, lease.id));
            holdings.count_in(&lease);
            holdings.leases.push((lease.id, (lease, timer)));
        }
        timers.sort_unstable();
        holdings.timers = timers.into_iter().collect();
        holdings.restore_index(Mode::Exclusive);
        holdings.restore_index(Mode::Shared);
        holdings.restore_backlog();
        holdings
    }

    fn restore_index(&mut self, mode: Mode) {
        let of_mode = || self.leases().filter(|lease| lease.mode == mode);
        let mut entries = Vec::with_capacity(of_mode().map(|lease| lease.resources.len()).sum());
        for lease in of_mode() {
            entries.extend(lease.resources.iter().map(|one| (one.clone(), lease.id)));
        }
        let index = self.all.of_mode(mode);
        index.extend(entries);
        for (resource, id) in index.iter() {
            let lease = self.leases.get(id);
            if let Some(state) = lease.and_then(|(lease, _)| self.seats.get_mut(&lease.seat)) {
                state.index.of_mode(mode).push(resource, id);
            }
        }
    }

    pub fn get(&self, id: LeaseId) -> Option<(&Arc<Lease>, &SeatState)> {
        let (lease, _) = self.leases.get(id)?;
        Some((lease, self.seats.get(&lease.seat)?))
    }

    /// Oldest first.
    pub fn leases(&self) -> impl Iterator<Item = &Arc<Lease>> {
        self.leases.iter().map(|(_, (lease, _))| lease)
    }

    pub fn count_before(&self, end: LeaseId) -> usize {
        self.leases.count_before(self.leases.place_of(end))
    }

    pub fn count(&self) -> usize {
        self.leases.len()
    }

    pub fn ids_before(&self, end: LeaseId) -> impl DoubleEndedIterator<Item = LeaseId> {
        let older = self
            .leases
            .between(Place::default(), self.leases.place_of(end));
        older.map(|(id, _)| *id)
    }

    /// An estimate of the bytes in memory.
    pub fn weight(&self) -> usize {
        self.weight + self.sharing.weight() + SEAT_WEIGHT * self.seats.len()
    }

    pub fn index(&self) -> &ModeIndex {
        &self.all
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub fn seat(&self, id: SeatId) -> Option<&SeatState> {
        self.seats.get(&id)
    }

    pub fn seats(&self) -> impl ExactSizeIterator<Item = &SeatState> {
        self.seats.values()
    }

    /// A seat that this step has emptied counts as free.
    pub fn has_free_seat(&self) -> bool {
        let emptied = self
            .dirty_seats
            .keys()
            .filter_map(|id| self.seat(*id))
            .filter(|state| state.is_vacant());
        self.seats.len() < limits::HOLDERS || self.seats.len() < limits::HOLDERS + emptied.count()
    }

    pub fn seats_by_agent(&self) -> impl Iterator<Item = &SeatState> {
        self.by_agent.iter().filter_map(|(_, id)| self.seat(*id))
    }

    pub fn stored_seats(&self) -> impl Iterator<Item = &Seat> {
        self.seats()
            .filter(|state| state.stored)
            .map(|state| &state.seat)
    }

    pub fn states_of(&self, agent: &Text) -> impl Iterator<Item = &SeatState> + use<'_> {
        let ids = self
            .by_agent
            .range((agent.clone(), 0)..=(agent.clone(), SeatId::MAX));
        ids.filter_map(|(_, id)| self.seat(*id))
    }

    /// The agent's seats that can hold a lease.
    pub fn seats_of(&self, agent: &Text) -> impl Iterator<Item = &Seat> + use<'_> {
        let seats = self.states_of(agent).map(|state| &state.seat);
        seats.filter(|seat| seat.released_at.is_none())
    }

    /// The seat of exactly this party, made if need be.
    pub fn seat_for(&mut self, party: &Party) -> Seat {
        if let Some(seat) = self
            .seats_of(&party.agent)
            .find(|seat| seat.holder == *party)
        {
            return seat.clone();
        }
        let seat = Seat::new(self.last_seat.saturating_add(1), party);
        self.dirty_seats.insert(seat.id, false);
        self.insert_seat(seat.clone(), false);
        seat
    }

    fn insert_seat(&mut self, seat: Seat, stored: bool) {
        self.last_seat = self.last_seat.max(seat.id);
        self.by_agent.insert((seat.holder.agent.clone(), seat.id));
        self.seats.insert(seat.id, SeatState::new(seat, stored));
    }

    /// `update` may move the seat's times forward, and change its session.
    pub fn update_seat(&mut self, id: SeatId, update: impl FnOnce(&mut Seat)) {
        let Some(state) = self.seats.get_mut(&id) else {
            return;
        };
        let before = state.seat.clone();
        update(&mut state.seat);
        if state.seat.renewed_at != before.renewed_at {
            state.ageing = Sorted::default();
        }
        if state.seat != before {
            self.dirty_seats.insert(id, true);
        }
    }

    /// Adds or replaces a lease. One with no resources is removed instead.
    pub fn put(&mut self, mut lease: Lease) {
        let old = self.unfile(lease.id);
        // What the lease keeps comes first and in its old order, and keeps its entries.
        let mut kept = 0;
        if let Some(old) = &old {
            let can_keep = old.seat == lease.seat && old.mode == lease.mode;
            for resource in &old.resources {
                if can_keep && lease.resources.get(kept) == Some(resource) {
                    kept += 1;
                } else {
                    self.unindex(old, resource);
                }
            }
        }
        let Some(state) = self
            .seats
            .get_mut(&lease.seat)
            .filter(|_| !lease.resources.is_empty())
        else {
            return;
        };
        lease.resources.shrink_to_fit();
        lease.terms = self.sharing.share(&lease.terms);
        for resource in lease.resources.iter().skip(kept) {
            self.all.of_mode(lease.mode).insert(resource, lease.id);
            state.index.of_mode(lease.mode).insert(resource, lease.id);
        }
        state.leases.insert(lease.id);
        state.count_in(&lease);
        let timer = state.timer(&lease);
        self.count_in(&lease);
        self.timers.insert((timer, lease.id));
        self.dirty_leases.insert(lease.id);
        self.leases.add(lease.id, (Arc::new(lease), timer));
    }

    fn count_in(&mut self, lease: &Lease) {
        self.usage = self.usage + Usage::of(&lease.resources, &lease.reason);
        self.weight += lease.weight();
    }

    /// Returns the lease and its holder. The seat stays until the end of the step.
    pub fn remove(&mut self, id: LeaseId) -> Option<(Arc<Lease>, Party)> {
        let lease = self.unfile(id)?;
        for resource in &lease.resources {
            self.unindex(&lease, resource);
        }
        let holder = self.seat(lease.seat)?.seat.holder.clone();
        Some((lease, holder))
    }

    /// Takes a lease out of everything but the indexes of names.
    fn unfile(&mut self, id: LeaseId) -> Option<Arc<Lease>> {
        let (lease, timer) = self.leases.take(id)?;
        self.timers.remove(&(timer, id));
        self.usage = self.usage - Usage::of(&lease.resources, &lease.reason);
        self.weight = self.weight.saturating_sub(lease.weight());
        self.sharing.give_up(&lease.terms);
        self.dirty_leases.insert(id);
        self.dirty_seats.entry(lease.seat).or_default();
        let state = self.seats.get_mut(&lease.seat)?;
        state.leases.remove(&id);
        state.ageing.remove(&id);
        state.count_out(&lease);
        Some(lease)
    }

    fn unindex(&mut self, lease: &Lease, resource: &Resource) {
        self.all.of_mode(lease.mode).remove(resource, lease.id);
        if let Some(state) = self.seats.get_mut(&lease.seat) {
            state.index.of_mode(lease.mode).remove(resource, lease.id);
        }
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// The leases whose timers are due, the earliest first.
    pub fn due(&self, now: Timestamp) -> Vec<LeaseId> {
        let due = self.timers.iter().take_while(|(at, _)| *at <= now);
        due.map(|(_, id)| *id).collect()
    }

    /// Files a lease that is still live at `now` under a later time.
    pub fn reschedule(&mut self, id: LeaseId, now: Timestamp) {
        let Some((lease, timer)) = self.leases.get_mut(id) else {
            return;
        };
        self.timers.remove(&(*timer, id));
        let Some(state) = self.seats.get_mut(&lease.seat) else {
            return;
        };
        if state.ages_at(lease).is_some_and(|at| at <= now) {
            state.ageing.insert(id);
        }
        *timer = state.timer(lease);
        self.timers.insert((*timer, id));
    }

    /// Drops the seats that have no lease left.
    pub fn drain_changes(&mut self, changes: &mut Vec<Change>) {
        for id in std::mem::take(&mut self.dirty_leases) {
            changes.push(
                self.leases
                    .get(id)
                    .map_or(Change::DeleteLease(id), |(lease, _)| {
                        Change::PutLease(lease.clone())
                    }),
            );
        }
        for (id, updated) in std::mem::take(&mut self.dirty_seats) {
            let Some(state) = self.seats.get_mut(&id) else {
                continue;
            };
            if state.is_vacant() {
                changes.extend(state.stored.then_some(Change::DeleteSeat(id)));
                self.by_agent.remove(&(state.seat.holder.agent.clone(), id));
                self.seats.remove(&id);
            } else if updated {
                state.stored = true;
                changes.push(Change::PutSeat(state.seat.clone()));
            }
        }
    }
}
