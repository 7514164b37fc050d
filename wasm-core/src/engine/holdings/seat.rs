//! One party's leases, with their index and the rules for their deadlines.

use std::collections::BTreeMap;

use crate::sorted::Sorted;
use crate::{Index, Lease, LeaseId, Mode, Renewal, Resource, Seat, Sweep, Timestamp, Work, limits};

#[derive(Debug)]
pub(crate) struct SeatState {
    pub seat: Seat,
    pub leases: Sorted<LeaseId>,
    pub index: ModeIndex,
    /// How many leases have each length.
    pub ttls: BTreeMap<u64, usize>,
    /// Leases that activity can no longer give a full length.
    pub ageing: Sorted<LeaseId>,
    pub resources: usize,
    /// How many of its leases are in the backlog.
    pub unreported: usize,
    /// Those of them that expired, and how many resources they had.
    pub lapsed: Sorted<LeaseId>,
    pub lapsed_resources: usize,
    pub stored: bool,
}

/// Shared and exclusive leases apart, so that a shared claim never looks at shared leases.
#[derive(Debug, Default)]
pub(crate) struct ModeIndex {
    exclusive: Index,
    shared: Index,
}

impl ModeIndex {
    pub fn of_mode(&mut self, mode: Mode) -> &mut Index {
        match mode {
            Mode::Exclusive => &mut self.exclusive,
            Mode::Shared => &mut self.shared,
        }
    }

    pub fn both(&self) -> impl Iterator<Item = &Index> {
        [&self.exclusive, &self.shared].into_iter()
    }

    pub fn both_mut(&mut self) -> [&mut Index; 2] {
        [&mut self.exclusive, &mut self.shared]
    }

    /// Entries that a claim on `resource` in `mode` could not be held beside.
    pub fn against<'a>(
        &'a self,
        resource: &'a Resource,
        mode: Mode,
        work: &'a Work,
    ) -> impl Iterator<Item = (&'a Resource, LeaseId)> {
        self.both()
            .take(if mode == Mode::Shared { 1 } else { 2 })
            .flat_map(move |index| index.overlapping(resource, work))
    }
}

impl SeatState {
    pub fn new(seat: Seat, stored: bool) -> Self {
        Self {
            seat,
            leases: Sorted::default(),
            index: ModeIndex::default(),
            ttls: BTreeMap::new(),
            ageing: Sorted::default(),
            resources: 0,
            unreported: 0,
            lapsed: Sorted::default(),
            lapsed_resources: 0,
            stored,
        }
    }

    /// Whether no stored lease belongs to it.
    pub fn is_vacant(&self) -> bool {
        self.leases.is_empty() && self.unreported == 0
    }

    pub fn count_in(&mut self, lease: &Lease) {
        self.resources += lease.resources.len();
        *self.ttls.entry(lease.ttl_ms).or_default() += 1;
    }

    pub fn count_out(&mut self, lease: &Lease) {
        self.resources = self.resources.saturating_sub(lease.resources.len());
        match self.ttls.get_mut(&lease.ttl_ms) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.ttls.remove(&lease.ttl_ms)),
        }
    }

    /// The seat's times as they are at `now`.
    pub fn sweep(&self, now: Timestamp) -> Sweep {
        Sweep {
            at: now,
            active_at: self.seat.active_at,
            renewed_at: self.seat.renewed_at,
        }
    }

    pub fn last_seen(&self, lease: &Lease) -> Timestamp {
        let Seat {
            renewed_at,
            active_at,
            ..
        } = self.seat;
        lease.renewed_at.max(renewed_at).max(active_at)
    }

    /// The first moment at which the lease is over.
    pub fn deadline(&self, lease: &Lease) -> Timestamp {
        deadline(lease, self.seat.renewed_at, self.seat.active_at)
    }

    pub fn ages_at(&self, lease: &Lease) -> Option<Timestamp> {
        ages_at(lease, self.seat.renewed_at)
    }

    /// When the lease has to be looked at next.
    pub fn timer(&self, lease: &Lease) -> Timestamp {
        let warn_at = self
            .ages_at(lease)
            .filter(|_| !self.ageing.contains(&lease.id));
        self.deadline(lease).min(warn_at.unwrap_or(Timestamp::MAX))
    }

    /// The deadline at which the lease expired, if a stored sweep has ended it.
    pub fn swept_at(&self, lease: &Lease) -> Option<Timestamp> {
        self.seat.sweeps.iter().find_map(|sweep| {
            Some(deadline(lease, sweep.renewed_at, sweep.active_at)).filter(|at| *at <= sweep.at)
        })
    }
}

/// `renewed_at` and `active_at` are the seat's.
fn deadline(lease: &Lease, renewed_at: Timestamp, active_at: Timestamp) -> Timestamp {
    let renewed_at = lease.renewed_at.max(renewed_at);
    let counted_from = match ages_at(lease, renewed_at) {
        Some(limit) => renewed_at.max(active_at).min(limit),
        None => renewed_at,
    };
    counted_from.saturating_add(lease.ttl_ms)
}

/// When activity stops renewing the lease, if it ever did.
fn ages_at(lease: &Lease, renewed_at: Timestamp) -> Option<Timestamp> {
    let span = lease.ttl_ms.saturating_mul(limits::AGE_IN_TTLS - 1);
    let from = lease.renewed_at.max(renewed_at);
    (lease.renewal == Renewal::Activity).then(|| from.saturating_add(span))
}
