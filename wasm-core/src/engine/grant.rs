//! Turns a claim that nothing blocks into leases.
//!
//! Every resource that a claim names is then held under that name until it is released, whatever
//! else the party holds around it. A claim never shortens a resource that it does not name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Engine;
use super::queue::LOOK_UP_STEPS;
use super::usage::Usage;
use crate::{
    Claim, Event, EventKind, Grant, Index, Lease, LeaseId, Party, Rejection, Reply, Resource,
    SeatId, Terms, Text, Work, limits,
};

/// Past this many seats of one agent, the common index is quicker to ask than each seat's own.
const SEATS_ASKED: usize = 8;

/// What a claim does to one lease that the party holds already.
struct Edit {
    lease: Lease,
    /// Resources of the lease that the claim names.
    named: Vec<Resource>,
    /// Resources beneath the lease that become part of it.
    joined: Vec<Resource>,
    /// Keys that move to the new lease.
    moved: BTreeSet<String>,
}

impl Edit {
    fn staying(&self) -> impl Iterator<Item = &Resource> {
        self.lease
            .resources
            .iter()
            .filter(|resource| !self.moved.contains(resource.key()))
    }

    /// Whether the claim names all that stays in the lease, and so sets its terms.
    fn is_whole(&self) -> bool {
        !self.named.is_empty() && self.named.len() == self.staying().count()
    }

    fn usage_after(&self, claim: &Claim) -> Usage {
        let resources: Vec<Resource> = self.staying().chain(&self.joined).cloned().collect();
        let reason = if self.is_whole() && !claim.reason.is_empty() {
            &claim.reason
        } else {
            &self.lease.reason
        };
        Usage::of(&resources, reason)
    }
}

#[derive(Default)]
struct Plan {
    edits: BTreeMap<LeaseId, Edit>,
    /// The resources of the new lease.
    fresh: Vec<Resource>,
    new: Vec<Resource>,
    renewed: Vec<Resource>,
}

impl Plan {
    fn edit(&mut self, lease: &Lease) -> &mut Edit {
        let blank = || Edit {
            lease: lease.clone(),
            named: Vec::new(),
            joined: Vec::new(),
            moved: BTreeSet::new(),
        };
        self.edits.entry(lease.id).or_insert_with(blank)
    }

    /// The reason and length of the new lease. What moves there keeps the terms that the claim
    /// leaves out.
    fn fresh_terms(&self, claim: &Claim) -> (Text, u64) {
        let sources = || self.edits.values().filter(|edit| !edit.moved.is_empty());
        let mut reasons =
            std::iter::once(&claim.reason).chain(sources().map(|edit| &edit.lease.reason));
        let own_ttl = sources()
            .map(|edit| edit.lease.ttl_ms)
            .max()
            .filter(|_| claim.keep_ttl);
        let moved = sources().flat_map(|edit| &edit.moved);
        let moved: BTreeSet<&str> = moved.map(String::as_str).collect();
        let only_moved = self.fresh.iter().all(|fresh| moved.contains(fresh.key()));
        let ttl_ms = own_ttl.map_or(claim.ttl_ms, |own| {
            if only_moved {
                own
            } else {
                own.max(claim.ttl_ms)
            }
        });
        (
            reasons
                .find(|reason| !reason.is_empty())
                .unwrap_or(&claim.reason)
                .clone(),
            ttl_ms,
        )
    }
}

impl Engine {
    pub(super) fn grant(&mut self, by: &Party, claim: &Claim, waited_ms: u64) -> Reply {
        let seats = self.own_seats(by);
        let work = self.allowance(0);
        let plan = self.plan(&seats, claim, &work);
        self.work += work.spent();
        let (reason, ttl_ms) = plan.fresh_terms(claim);
        if !self.has_room(by, claim, &plan, &reason) {
            return Reply::Rejected(Rejection::ProjectFull);
        }
        let Plan {
            edits,
            fresh,
            new,
            renewed,
        } = plan;
        self.report_backlog_on(&claim.resources);
        let seat = self.holdings.seat_for(by);
        let granted = EventKind::Granted { waited_ms };
        let mut leases = Vec::new();
        for edit in edits.into_values() {
            let whole = edit.is_whole();
            let Edit {
                mut lease,
                named,
                joined,
                moved,
            } = edit;
            lease
                .resources
                .retain(|resource| !moved.contains(resource.key()));
            if !named.is_empty() || !joined.is_empty() {
                if whole {
                    take_terms(&mut lease, claim);
                }
                // The lease may leave its seat, and must keep the time that the seat gave it.
                let last_seen = self
                    .holdings
                    .seat(lease.seat)
                    .map_or(0, |state| state.last_seen(&lease));
                lease.renewed_at = self.now.max(last_seen);
                if by.session.is_some() {
                    (lease.seat, lease.holder) = (seat.id, seat.holder.clone());
                }
                lease.resources.extend(joined.iter().cloned());
                if !joined.is_empty() {
                    self.events.push(Event::of_lease(
                        self.now,
                        granted.clone(),
                        by,
                        &lease,
                        joined,
                    ));
                }
                leases.push(lease.id);
            }
            self.holdings.put(lease);
        }
        let created = (!fresh.is_empty()).then(|| {
            let id = self.next_fence();
            let terms = Terms {
                seat: seat.id,
                holder: seat.holder.clone(),
                mode: claim.mode,
                reason,
                ttl_ms,
                renewal: claim.renewal,
                origin: claim.origin.clone(),
                zone: claim.zone.clone(),
            };
            let lease = Lease {
                id,
                fence: id,
                resources: fresh.into(),
                claimed_at: self.now,
                renewed_at: self.now,
                terms: Arc::new(terms),
            };
            self.events.push(Event::of_lease(
                self.now,
                granted,
                by,
                &lease,
                lease.resources.to_vec(),
            ));
            self.holdings.put(lease);
            id
        });
        leases.extend(created);
        self.disturb(&claim.resources);
        self.refuse_deadlocked(&by.agent);

        let held = || leases.iter().filter_map(|id| self.holdings.get(*id));
        let fence = held()
            .map(|(lease, _)| lease.fence)
            .max()
            .unwrap_or_default();
        let expires_at = held()
            .map(|(lease, state)| state.deadline(lease))
            .min()
            .unwrap_or_default();
        Reply::Granted(Grant {
            created,
            leases,
            fence,
            expires_at,
            new,
            renewed,
            chosen: Vec::new(),
        })
    }

    /// Decides, for each resource, which lease will hold it. Once the work is spent, the rest get
    /// a new lease even where they could join one.
    fn plan(&self, seats: &[SeatId], claim: &Claim, work: &Work) -> Plan {
        let mut plan = Plan::default();
        for resource in &claim.resources {
            let exact = self.held_exactly(seats, resource);
            if let Some((_, lease)) = exact
                .iter()
                .find(|(held, lease)| held.stands_for(resource) && satisfies(lease, claim))
            {
                plan.edit(lease).named.push(resource.clone());
                plan.renewed.push(resource.clone());
                continue;
            }
            // An upgrade: the new lease takes over from those that it makes redundant.
            for (_, lease) in exact
                .iter()
                .filter(|(held, lease)| resource.stands_for(held) && replaces(claim, lease))
            {
                plan.edit(lease).moved.insert(resource.key().to_owned());
            }
            let cover = self
                .held_around(seats, resource, work)
                .find(|lease| satisfies(lease, claim))
                .filter(|_| exact.is_empty());
            match cover {
                Some(lease) if has_terms_of(lease, claim) => {
                    plan.edit(lease).joined.push(resource.clone())
                }
                _ => plan.fresh.push(resource.clone()),
            }
            if cover.is_some() {
                &mut plan.renewed
            } else {
                &mut plan.new
            }
            .push(resource.clone());
        }
        for edit in plan.edits.values_mut() {
            let grown = Usage::of(&edit.lease.resources, "") + Usage::of(&edit.joined, "");
            if grown.resources > limits::RESOURCES_PER_CLAIM
                || grown.bytes > limits::BYTES_PER_LEASE
            {
                plan.fresh.append(&mut edit.joined);
            }
            // New terms for a part of a lease split that part off, and leave the rest as it was.
            let is_part = edit.named.len() + edit.moved.len() < edit.lease.resources.len();
            if is_part && is_as_strong(&edit.lease, claim) && !has_terms_of(&edit.lease, claim) {
                let keys: BTreeSet<String> = edit
                    .named
                    .drain(..)
                    .map(|named| named.key().to_owned())
                    .collect();
                plan.fresh.extend(
                    edit.lease
                        .resources
                        .iter()
                        .filter(|held| keys.contains(held.key()))
                        .cloned(),
                );
                edit.moved.extend(keys);
            }
        }
        plan
    }

    /// Only what a claim adds counts, so a full project can still renew and upgrade.
    fn has_room(&self, by: &Party, claim: &Claim, plan: &Plan, fresh_reason: &str) -> bool {
        let edits = || plan.edits.values();
        let before: Usage = edits()
            .map(|edit| Usage::of(&edit.lease.resources, &edit.lease.reason))
            .sum();
        let after = edits().map(|edit| edit.usage_after(claim)).sum::<Usage>()
            + Usage::of(&plan.fresh, fresh_reason);
        let has_memory = self.holdings.weight() < limits::LIVE_WEIGHT;
        let is_known_origin =
            |edit: &Edit| claim.origin.is_empty() || edit.lease.origin == claim.origin;
        (after.fits(before) && (has_memory || edits().all(is_known_origin)))
            || (has_memory
                && (self.holdings.usage() + after - before).fits(Usage::LIVE_LIMIT)
                && self.has_seat_for(by))
    }

    pub(super) fn has_seat_for(&self, party: &Party) -> bool {
        self.holdings.has_free_seat()
            || self
                .holdings
                .seats_of(&party.agent)
                .any(|seat| seat.holder == *party)
    }

    /// The seats' entries with this resource's key, each with its lease.
    pub(super) fn held_exactly<'a>(
        &'a self,
        seats: &[SeatId],
        resource: &'a Resource,
    ) -> Vec<(&'a Resource, &'a Lease)> {
        self.indexes_of(seats)
            .flat_map(|index| index.exactly(resource))
            .filter_map(|(held, id)| Some((held, self.lease_in(seats, id)?)))
            .collect()
    }

    /// The seats' slots of this lock.
    pub(super) fn held_slots(&self, seats: &[SeatId], lock: &Resource) -> Vec<Resource> {
        let slots = self.indexes_of(seats).flat_map(|index| index.beneath(lock));
        slots
            .filter(|(_, id)| self.lease_in(seats, *id).is_some())
            .map(|(slot, _)| slot.clone())
            .collect()
    }

    /// The seats' leases on a directory or file around this resource.
    fn held_around<'a>(
        &'a self,
        seats: &'a [SeatId],
        resource: &'a Resource,
        work: &'a Work,
    ) -> impl Iterator<Item = &'a Lease> {
        self.indexes_of(seats)
            .flat_map(|index| index.containing(resource, work))
            .take_while(|_| work.spend(2 * LOOK_UP_STEPS))
            .filter_map(|(_, id)| self.lease_in(seats, id))
    }

    /// Indexes that have all the entries of these seats, and perhaps others.
    fn indexes_of<'a>(&'a self, seats: &[SeatId]) -> impl Iterator<Item = &'a Index> {
        let is_many = seats.len() > SEATS_ASKED;
        let own = seats.iter().take_while(move |_| !is_many);
        own.filter_map(|seat| Some(&self.holdings.seat(*seat)?.index))
            .chain(is_many.then(|| self.holdings.index()))
            .flat_map(|index| index.both())
    }

    /// `seats` is in order.
    fn lease_in(&self, seats: &[SeatId], id: LeaseId) -> Option<&Lease> {
        let (lease, _) = self.holdings.get(id)?;
        seats.binary_search(&lease.seat).ok().map(|_| &**lease)
    }
}

/// Whether the lease keeps off everyone whom the claim would.
fn satisfies(lease: &Lease, claim: &Claim) -> bool {
    lease.mode >= claim.mode && (lease.zone.is_empty() || lease.zone == claim.zone)
}

/// Whether the claim keeps off everyone whom the lease does.
fn replaces(claim: &Claim, lease: &Lease) -> bool {
    claim.mode >= lease.mode && (claim.zone.is_empty() || claim.zone == lease.zone)
}

fn is_as_strong(lease: &Lease, claim: &Claim) -> bool {
    lease.mode == claim.mode && lease.zone == claim.zone
}

fn has_terms_of(lease: &Lease, claim: &Claim) -> bool {
    is_as_strong(lease, claim)
        && lease.renewal == claim.renewal
        && (claim.keep_ttl || lease.ttl_ms == claim.ttl_ms)
        && (claim.reason.is_empty() || lease.reason == claim.reason)
        && (claim.origin.is_empty() || lease.origin == claim.origin)
}

/// The mode and the zone stay: a claim never downgrades a lease.
fn take_terms(lease: &mut Lease, claim: &Claim) {
    lease.renewal = claim.renewal;
    if !claim.keep_ttl {
        lease.ttl_ms = claim.ttl_ms;
    }
    if !claim.reason.is_empty() {
        lease.reason = claim.reason.clone();
    }
    if !claim.origin.is_empty() {
        lease.origin = claim.origin.clone();
    }
}
