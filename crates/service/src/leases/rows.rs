//! The engine's records as the rows that results show.

use leasehold_api::leases::{
    Blocked, ConflictRow, DeadlockRow, Expiry, LeaseDetails, LeaseRow, OneResource, Resources,
    Source, WaiterRow,
};
use leasehold_api::lists::{cut, cut_aside};
use leasehold_api::{names, time};
use leasehold_core::{Conflict, Held, Refusal, Resource, Waiter};

use crate::kernel::Turn;

pub(super) fn listed(turn: &Turn<'_>, held: Held<'_>) -> LeaseRow {
    LeaseRow {
        id: names::claim_id(held.lease.id),
        lease: lease(turn, held),
    }
}

pub(crate) fn lease(turn: &Turn<'_>, held: Held<'_>) -> LeaseDetails {
    let lease = held.lease;
    LeaseDetails {
        owner: turn.name(&held.holder.agent),
        resources: Resources::of(&lease.resources),
        mode: lease.mode_in_project().into(),
        exclusive_in_checkout: !lease.zone.is_empty(),
        reason: lease.reason.to_string(),
        claimed_at: time::format(lease.claimed_at),
        expiry: Expiry::new(turn.now, held.expires_at),
        ttl_secs: lease.ttl_ms / 1_000,
        last_seen: time::format(held.last_seen),
        fence: lease.fence,
        source: Source::of_stored(turn.agents().key_name(&held.holder.agent), &lease.origin),
        slots: (lease.resources.iter().filter_map(Resource::slot_number)).collect(),
        scope: turn.scope(),
    }
}

pub(crate) fn waiter(turn: &Turn<'_>, waiter: &Waiter) -> WaiterRow {
    let choices = &waiter.claim.choices;
    let (divided, pools): (Vec<_>, Vec<_>) = choices.iter().partition(|it| it.is_of_slots());
    let mut resources = waiter.claim.resources.clone();
    resources.extend(divided.iter().filter_map(|it| it.members.first()).cloned());
    let members = Vec::from_iter(pools.iter().flat_map(|it| &it.members));
    let members = cut_aside(members.len(), members.iter().map(ToString::to_string));
    WaiterRow {
        any_of: members.rows,
        any_of_more: members.more,
        count: choices.first().map(|choice| choice.count),
        slots: divided.first().map(|choice| choice.members.len()),
        scope: turn.scope(),
        agent: turn.name(&waiter.party.agent),
        resources: Resources::few_of(&resources),
        mode: waiter.claim.mode.into(),
        reason: waiter.claim.reason.to_string(),
        since: time::format(waiter.since),
        waited_secs: time::secs_between(waiter.since, turn.now),
        kept: waiter.kept,
        position: None,
        who: turn.agents().who(&waiter.party.agent, &waiter.claim.origin),
    }
}

pub(crate) fn conflict(turn: &Turn<'_>, conflict: &Conflict) -> ConflictRow {
    ConflictRow {
        requested: OneResource::of(&conflict.requested),
        overlaps: conflict.held.as_str().to_owned(),
        owner: turn.name(&conflict.holder.agent),
        mode: conflict.lease.mode.into(),
        reason: conflict.lease.reason.to_string(),
        expiry: Expiry::new(turn.now, conflict.expires_at),
        last_seen: time::format(conflict.last_seen),
        idle_secs: time::secs_between(conflict.last_seen, turn.now),
        claim_id: names::claim_id(conflict.lease.id),
        source: Source::of_stored(
            turn.agents().key_name(&conflict.holder.agent),
            &conflict.lease.origin,
        ),
    }
}

pub(crate) fn blocked(turn: &Turn<'_>, refusal: &Refusal) -> Blocked {
    let conflicts = refusal.conflicts.iter().map(|one| conflict(turn, one));
    let conflicts = cut(refusal.conflicts.len(), conflicts);
    let ahead = refusal.queued_behind.iter().map(|one| waiter(turn, one));
    let ahead = cut_aside(refusal.queued_behind.len(), ahead);
    let cycle = refusal.deadlock.iter().map(|link| DeadlockRow {
        agent: turn.name(&link.agent),
        resource: OneResource::of(&link.resource),
        held_by: turn.name(&link.holder),
    });
    let cycle = cut_aside(refusal.deadlock.len(), cycle);
    Blocked {
        conflicts: conflicts.rows,
        conflicts_more: 0,
        conflicts_truncated: refusal.truncated || conflicts.more > 0,
        queued_behind: ahead.rows,
        queued_behind_more: ahead.more,
        deadlock: cycle.rows,
        deadlock_more: cycle.more,
        position: refusal.kept.map(|(position, _)| position),
        place_kept_until: refusal.kept.map(|(_, until)| time::format(until)),
    }
}
