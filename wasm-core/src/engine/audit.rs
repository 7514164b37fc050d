//! Checks a snapshot that the host did not write itself.

use std::collections::{BTreeMap, BTreeSet};

use super::Engine;
use super::usage::Usage;
use super::waiting::checked;
use crate::{Lease, LeaseId, Resource, SeatId, Snapshot, Waiter, WaiterId, Work, limits};

/// Why no engine could have written a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SnapshotError {
    #[error("two {0} are the same")]
    Repeated(&'static str),
    #[error("lease {0} {1}")]
    Lease(LeaseId, &'static str),
    #[error("waiter {0} has a claim that could not have been queued")]
    Waiter(WaiterId),
    #[error("seat {0} has no lease")]
    EmptySeat(SeatId),
    #[error("leases {0} and {1} give one resource to two agents")]
    Overlap(LeaseId, LeaseId),
    #[error("it holds more than a project may")]
    TooLarge,
}

impl Engine {
    /// As [`Engine::restore`], but refuses a snapshot that contradicts itself or breaks a limit.
    pub fn try_restore(snapshot: Snapshot) -> Result<Self, SnapshotError> {
        check_size(&snapshot)?;
        check_ids(&snapshot)?;
        for lease in &snapshot.leases {
            check_lease(lease, snapshot.last_fence)?;
        }
        if let Some(waiter) = snapshot.waiters.iter().find(|waiter| !is_sound(waiter)) {
            return Err(SnapshotError::Waiter(waiter.id));
        }
        check_seats(&snapshot)?;
        let engine = Self::restore(snapshot);
        engine.check_exclusion()?;
        Ok(engine)
    }

    /// One agent's leases may overlap even across clients, since a client can come back.
    fn check_exclusion(&self) -> Result<(), SnapshotError> {
        let work = Work::unlimited();
        for lease in self.holdings.leases() {
            let overlapping = lease.resources.iter().flat_map(|held| {
                let entries = self.holdings.index().against(held, lease.mode, &work);
                entries.filter(|entry| self.meets(*entry, &lease.zone, held))
            });
            let mut others = overlapping.filter_map(|(_, id)| self.holdings.get(id));
            if let Some((rival, _)) =
                others.find(|(other, _)| other.holder.agent != lease.holder.agent)
            {
                return Err(SnapshotError::Overlap(lease.id, rival.id));
            }
        }
        Ok(())
    }
}

fn check_size(snapshot: &Snapshot) -> Result<(), SnapshotError> {
    let held = snapshot
        .leases
        .iter()
        .map(|lease| Usage::of(&lease.resources, &lease.reason));
    let queued: usize = snapshot
        .waiters
        .iter()
        .map(|waiter| waiter.claim.wanted().count())
        .sum();
    let fits = held.sum::<Usage>().fits(Usage::LIVE_LIMIT)
        && snapshot.waiters.len() <= limits::WAITERS
        && queued <= limits::QUEUED_RESOURCES;
    if fits {
        Ok(())
    } else {
        Err(SnapshotError::TooLarge)
    }
}

fn check_ids(snapshot: &Snapshot) -> Result<(), SnapshotError> {
    let tables = [
        (
            "lease ids",
            all_differ(snapshot.leases.iter().map(|lease| lease.id)),
        ),
        (
            "fences",
            all_differ(snapshot.leases.iter().map(|lease| lease.fence)),
        ),
        (
            "seat ids",
            all_differ(snapshot.seats.iter().map(|seat| seat.id)),
        ),
        (
            "waiter ids",
            all_differ(snapshot.waiters.iter().map(|waiter| waiter.id)),
        ),
        (
            "session ids",
            all_differ(snapshot.sessions.iter().map(|session| &session.id)),
        ),
    ];
    tables
        .iter()
        .find(|(_, differ)| !differ)
        .map_or(Ok(()), |(what, _)| Err(SnapshotError::Repeated(what)))
}

fn check_lease(lease: &Lease, last_fence: u64) -> Result<(), SnapshotError> {
    let problem = if !(1..=limits::RESOURCES_PER_CLAIM).contains(&lease.resources.len()) {
        "has no resources, or too many"
    } else if !are_sound(&lease.resources) {
        "has a malformed or repeated name"
    } else if !(1..=limits::TTL_MS).contains(&lease.ttl_ms) {
        "has a length out of range"
    } else if lease.reason.len() > limits::REASON_BYTES {
        "has too long a reason"
    } else if !(lease.id..=last_fence).contains(&lease.fence) {
        "has a fence below its id or above the last fence"
    } else {
        return Ok(());
    };
    Err(SnapshotError::Lease(lease.id, problem))
}

/// A stored seat may have moved to another client of its agent. Any other is as its leases say.
fn check_seats(snapshot: &Snapshot) -> Result<(), SnapshotError> {
    let stored: BTreeMap<_, _> = snapshot
        .seats
        .iter()
        .map(|seat| (seat.id, &seat.holder))
        .collect();
    let mut used = BTreeMap::new();
    for lease in &snapshot.leases {
        let first = *used.entry(lease.seat).or_insert(&lease.holder);
        if !stored
            .get(&lease.seat)
            .map_or(*first == lease.holder, |holder| {
                holder.agent == lease.holder.agent
            })
        {
            return Err(SnapshotError::Lease(
                lease.id,
                "is in another holder's seat",
            ));
        }
    }
    stored
        .keys()
        .find(|id| !used.contains_key(id))
        .map_or(Ok(()), |id| Err(SnapshotError::EmptySeat(*id)))
}

fn is_sound(waiter: &Waiter) -> bool {
    are_sound(&Vec::from_iter(waiter.claim.wanted().cloned()))
        && checked(waiter.claim.clone()).is_ok()
}

fn are_sound(resources: &[Resource]) -> bool {
    resources.iter().all(Resource::is_well_formed)
        && all_differ(resources.iter().map(Resource::key))
}

fn all_differ<T: Ord>(mut items: impl Iterator<Item = T>) -> bool {
    let mut seen = BTreeSet::new();
    items.all(|item| seen.insert(item))
}
