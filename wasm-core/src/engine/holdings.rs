//! The table of leases and their seats, with its indexes and deadlines.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::usage::Usage;
use crate::{
    Change, Index, Lease, LeaseId, Mode, Party, Renewal, Resource, Seat, SeatId, Text, Timestamp,
    limits,
};

#[derive(Debug, Default)]
pub(super) struct Holdings {
    /// Each lease with the time that it is filed under in `timers`.
    leases: BTreeMap<LeaseId, (Arc<Lease>, Timestamp)>,
    seats: BTreeMap<SeatId, SeatState>,
    by_agent: BTreeSet<(Text, SeatId)>,
    all: ModeIndex,
    /// Lower bounds only: activity moves deadlines without touching this.
    timers: BTreeSet<(Timestamp, LeaseId)>,
    usage: Usage,
    last_seat: SeatId,
    dirty_leases: BTreeSet<LeaseId>,
    /// Seats to write, or to remove if they are empty at the end of the step.
    dirty_seats: BTreeMap<SeatId, bool>,
}

#[derive(Debug)]
pub(super) struct SeatState {
    pub seat: Seat,
    pub leases: BTreeSet<LeaseId>,
    pub index: ModeIndex,
    /// How many leases have each length.
    pub ttls: BTreeMap<u64, usize>,
    /// Leases that activity can no longer give a full length.
    pub ageing: BTreeSet<LeaseId>,
    pub resources: usize,
    stored: bool,
}

/// Shared and exclusive leases apart, so that a shared claim never looks at shared leases.
#[derive(Debug, Default)]
pub(super) struct ModeIndex {
    exclusive: Index,
    shared: Index,
}

impl ModeIndex {
    fn of_mode(&mut self, mode: Mode) -> &mut Index {
        match mode {
            Mode::Exclusive => &mut self.exclusive,
            Mode::Shared => &mut self.shared,
        }
    }

    pub fn both(&self) -> impl Iterator<Item = &Index> {
        [&self.exclusive, &self.shared].into_iter()
    }

    /// Entries that a claim on `resource` in `mode` could not be held beside.
    pub fn against<'a>(
        &'a self,
        resource: &'a Resource,
        mode: Mode,
    ) -> impl Iterator<Item = (&'a Resource, LeaseId)> {
        self.both()
            .take(if mode == Mode::Shared { 1 } else { 2 })
            .flat_map(|index| index.overlapping(resource))
    }
}

impl SeatState {
    fn renewed_at(&self, lease: &Lease) -> Timestamp {
        lease.renewed_at.max(self.seat.renewed_at)
    }

    pub fn last_seen(&self, lease: &Lease) -> Timestamp {
        self.renewed_at(lease).max(self.seat.active_at)
    }

    /// The first moment at which the lease is over.
    pub fn deadline(&self, lease: &Lease) -> Timestamp {
        let counted_from = match self.ages_at(lease) {
            Some(limit) => self.last_seen(lease).min(limit),
            None => self.renewed_at(lease),
        };
        counted_from.saturating_add(lease.ttl_ms)
    }

    /// When activity stops renewing the lease, if it ever did.
    pub fn ages_at(&self, lease: &Lease) -> Option<Timestamp> {
        let span = lease.ttl_ms.saturating_mul(limits::AGE_IN_TTLS - 1);
        (lease.renewal == Renewal::Activity).then(|| self.renewed_at(lease).saturating_add(span))
    }

    fn timer(&self, lease: &Lease) -> Timestamp {
        let warn_at = self
            .ages_at(lease)
            .filter(|_| !self.ageing.contains(&lease.id));
        self.deadline(lease).min(warn_at.unwrap_or(Timestamp::MAX))
    }
}

impl Holdings {
    pub fn restore(leases: Vec<Arc<Lease>>, seats: Vec<Seat>) -> Self {
        let mut holdings = Self::default();
        for seat in seats {
            holdings.insert_seat(seat, true);
        }
        for lease in leases {
            let mut lease = Arc::unwrap_or_clone(lease);
            match holdings.seats.get(&lease.seat) {
                // One copy of the name serves all the seat's leases.
                Some(state) if state.seat.holder == lease.holder => {
                    lease.holder = state.seat.holder.clone()
                }
                Some(_) => {}
                None => holdings.insert_seat(
                    Seat {
                        id: lease.seat,
                        holder: lease.holder.clone(),
                        active_at: 0,
                        renewed_at: 0,
                    },
                    false,
                ),
            }
            holdings.put(lease);
            holdings.dirty_leases.clear();
        }
        holdings
    }

    pub fn get(&self, id: LeaseId) -> Option<(&Arc<Lease>, &SeatState)> {
        let (lease, _) = self.leases.get(&id)?;
        Some((lease, self.seats.get(&lease.seat)?))
    }

    /// Oldest first.
    pub fn leases(&self) -> impl ExactSizeIterator<Item = &Arc<Lease>> {
        self.leases.values().map(|(lease, _)| lease)
    }

    pub fn ids_before(&self, end: LeaseId) -> impl DoubleEndedIterator<Item = LeaseId> {
        self.leases.range(..end).map(|(id, _)| *id)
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
            .filter(|state| state.leases.is_empty());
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

    pub fn seats_of(&self, agent: &Text) -> impl Iterator<Item = &Seat> + use<'_> {
        let ids = self
            .by_agent
            .range((agent.clone(), 0)..=(agent.clone(), SeatId::MAX));
        ids.filter_map(|(_, id)| self.seat(*id))
            .map(|state| &state.seat)
    }

    /// The seat of exactly this party, made if need be.
    pub fn seat_for(&mut self, party: &Party) -> Seat {
        if let Some(seat) = self
            .seats_of(&party.agent)
            .find(|seat| seat.holder == *party)
        {
            return seat.clone();
        }
        let seat = Seat {
            id: self.last_seat.saturating_add(1),
            holder: party.clone(),
            active_at: 0,
            renewed_at: 0,
        };
        self.dirty_seats.insert(seat.id, false);
        self.insert_seat(seat.clone(), false);
        seat
    }

    fn insert_seat(&mut self, seat: Seat, stored: bool) {
        self.last_seat = self.last_seat.max(seat.id);
        self.by_agent.insert((seat.holder.agent.clone(), seat.id));
        let state = SeatState {
            seat,
            leases: BTreeSet::new(),
            index: ModeIndex::default(),
            ttls: BTreeMap::new(),
            ageing: BTreeSet::new(),
            resources: 0,
            stored,
        };
        self.seats.insert(state.seat.id, state);
    }

    /// `update` may move the seat's times forward, and change its session.
    pub fn update_seat(&mut self, id: SeatId, update: impl FnOnce(&mut Seat)) {
        let Some(state) = self.seats.get_mut(&id) else {
            return;
        };
        let before = state.seat.clone();
        update(&mut state.seat);
        if state.seat.renewed_at != before.renewed_at {
            state.ageing.clear();
        }
        if state.seat != before {
            self.dirty_seats.insert(id, true);
        }
    }

    /// Adds or replaces a lease. One with no resources is removed instead.
    pub fn put(&mut self, mut lease: Lease) {
        self.remove(lease.id);
        let Some(state) = self
            .seats
            .get_mut(&lease.seat)
            .filter(|_| !lease.resources.is_empty())
        else {
            return;
        };
        lease.resources.shrink_to_fit();
        // A seat's leases mostly say the same, so they share their text with its newest one.
        if let Some((newest, _)) = state.leases.last().and_then(|id| self.leases.get(id)) {
            for (text, same) in [
                (&mut lease.origin, &newest.origin),
                (&mut lease.reason, &newest.reason),
            ] {
                if text == same {
                    *text = same.clone();
                }
            }
        }
        for resource in &lease.resources {
            self.all.of_mode(lease.mode).insert(resource, lease.id);
            state.index.of_mode(lease.mode).insert(resource, lease.id);
        }
        state.leases.insert(lease.id);
        state.resources += lease.resources.len();
        *state.ttls.entry(lease.ttl_ms).or_default() += 1;
        self.usage = self.usage + Usage::of(&lease.resources, &lease.reason);
        let timer = state.timer(&lease);
        self.timers.insert((timer, lease.id));
        self.dirty_leases.insert(lease.id);
        self.leases.insert(lease.id, (Arc::new(lease), timer));
    }

    /// Returns the lease and its holder. The seat stays until the end of the step.
    pub fn remove(&mut self, id: LeaseId) -> Option<(Arc<Lease>, Party)> {
        let (lease, timer) = self.leases.remove(&id)?;
        self.timers.remove(&(timer, id));
        self.usage = self.usage - Usage::of(&lease.resources, &lease.reason);
        self.dirty_leases.insert(id);
        self.dirty_seats.entry(lease.seat).or_default();
        let state = self.seats.get_mut(&lease.seat)?;
        for resource in &lease.resources {
            self.all.of_mode(lease.mode).remove(resource, id);
            state.index.of_mode(lease.mode).remove(resource, id);
        }
        state.leases.remove(&id);
        state.ageing.remove(&id);
        state.resources = state.resources.saturating_sub(lease.resources.len());
        if let Some(count) = state.ttls.remove(&lease.ttl_ms).filter(|count| *count > 1) {
            state.ttls.insert(lease.ttl_ms, count - 1);
        }
        Some((lease, state.seat.holder.clone()))
    }

    pub fn next_timer(&self) -> Option<(Timestamp, LeaseId)> {
        self.timers.first().copied()
    }

    /// Files a lease that is still live at `now` under a later time.
    pub fn reschedule(&mut self, id: LeaseId, now: Timestamp) {
        let Some((lease, timer)) = self.leases.get_mut(&id) else {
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
                    .get(&id)
                    .map_or(Change::DeleteLease(id), |(lease, _)| {
                        Change::PutLease(lease.clone())
                    }),
            );
        }
        for (id, updated) in std::mem::take(&mut self.dirty_seats) {
            let Some(state) = self.seats.get_mut(&id) else {
                continue;
            };
            if state.leases.is_empty() {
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
