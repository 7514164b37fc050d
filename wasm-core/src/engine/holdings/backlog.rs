//! Leases that have ended, but whose events and deletions are still to come.
//!
//! Reporting a lease costs its host far more than ending it costs the engine. So when too many
//! end at once, all of them stop counting at once, and their seats record which they are.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Holdings;
use crate::engine::usage::Usage;
use crate::sorted::Sorted;
use crate::{Index, Lease, LeaseId, Party, Resource, SeatId, Timestamp, Work};

#[derive(Debug, Default)]
pub(super) struct Backlog {
    leases: Sorted<(LeaseId, (Arc<Lease>, End))>,
    index: Index,
}

/// How and when a lease ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum End {
    Expired(Timestamp),
    Released(Timestamp),
}

impl Holdings {
    /// Ends these leases, and leaves their rows stored. A release must take all that is left of a seat.
    pub fn set_aside(&mut self, now: Timestamp, ended: Vec<(LeaseId, End)>) {
        let mut marked = BTreeSet::new();
        for (id, end) in &ended {
            let seat = self.leases.get(*id).map(|(lease, _)| lease.seat);
            let Some(seat) = seat.filter(|seat| marked.insert(*seat)) else {
                continue;
            };
            let Some(state) = self.seats.get_mut(&seat) else {
                continue;
            };
            let sweep = state.sweep(now);
            match end {
                End::Expired(_) => state.seat.sweeps.push(sweep),
                End::Released(at) => state.seat.released_at = Some(*at),
            }
            self.dirty_seats.insert(seat, true);
        }
        self.move_to_backlog(ended);
    }

    /// Ends again what the stored seats say had ended.
    pub(super) fn restore_backlog(&mut self) {
        let marked = self
            .seats
            .values()
            .filter(|state| !state.seat.sweeps.is_empty() || state.seat.released_at.is_some());
        let ended = marked.flat_map(|state| {
            state.leases.iter().filter_map(|id| {
                let expired = state.swept_at(&self.leases.get(*id)?.0).map(End::Expired);
                Some((*id, expired.or(state.seat.released_at.map(End::Released))?))
            })
        });
        let ended = ended.collect();
        self.move_to_backlog(ended);
    }

    /// It takes one pass over each table, which beats removing many leases one by one.
    fn move_to_backlog(&mut self, mut ended: Vec<(LeaseId, End)>) {
        if ended.is_empty() {
            return;
        }
        ended.sort_by_key(|(id, _)| *id);
        let has_ended = |id: LeaseId| ended.binary_search_by_key(&id, |(id, _)| *id).is_ok();
        let mut ends = ended.iter().map(|(_, end)| *end);
        let mut seats = BTreeSet::<SeatId>::new();
        let take = |(id, (lease, _)): (LeaseId, (Arc<Lease>, Timestamp))| {
            let (Some(end), Some(state)) = (ends.next(), self.seats.get_mut(&lease.seat)) else {
                return;
            };
            state.count_out(&lease);
            state.unreported += 1;
            if let End::Expired(_) = end {
                state.lapsed.insert(id);
                state.lapsed_resources += lease.resources.len();
            }
            seats.insert(lease.seat);
            self.usage = self.usage - Usage::of(&lease.resources, &lease.reason);
            self.backlog.leases.add(id, (lease, end));
        };
        self.leases.extract(|(id, _)| has_ended(*id), take);
        self.timers.extract(|(_, id)| has_ended(*id), drop);
        for seat in seats {
            let Some(state) = self.seats.get_mut(&seat) else {
                continue;
            };
            if state.resources == 0 {
                (state.leases, state.ageing, state.index) = Default::default();
            }
            state.leases.extract(|id| has_ended(*id), drop);
            state.ageing.extract(|id| has_ended(*id), drop);
            for index in state.index.both_mut() {
                index.extract(has_ended, drop);
            }
        }
        let mut entries = Vec::new();
        for index in self.all.both_mut() {
            index.extract(has_ended, |entry| entries.push(entry));
        }
        self.backlog.index.extend(entries);
    }

    /// Oldest first.
    pub fn unreported(&self) -> impl Iterator<Item = &Arc<Lease>> {
        self.backlog.leases.iter().map(|(_, (lease, _))| lease)
    }

    pub fn unreported_on<'a>(
        &'a self,
        resource: &'a Resource,
        work: &'a Work,
    ) -> impl Iterator<Item = LeaseId> {
        let entries = self.backlog.index.overlapping(resource, work);
        entries.map(|(_, id)| id)
    }

    /// Takes a lease out of the backlog and out of storage, and returns it with its holder.
    pub fn take_unreported(&mut self, id: LeaseId) -> Option<(Arc<Lease>, Party, End)> {
        let (lease, end) = self.backlog.leases.take(id)?;
        for resource in &lease.resources {
            self.backlog.index.remove(resource, id);
        }
        self.sharing.give_up(&lease.terms);
        self.weight = self.weight.saturating_sub(lease.weight());
        self.dirty_leases.insert(id);
        let state = self.seats.get_mut(&lease.seat)?;
        state.unreported = state.unreported.saturating_sub(1);
        if let End::Expired(_) = end {
            state.lapsed.remove(&id);
            state.lapsed_resources = state.lapsed_resources.saturating_sub(lease.resources.len());
        }
        if state.unreported == 0 {
            state.seat.sweeps.clear();
            self.dirty_seats.insert(lease.seat, true);
        }
        let holder = state.seat.holder.clone();
        Some((lease, holder, end))
    }
}
