//! Results, as JSON. `plugin/index.d.ts` describes these shapes.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    Choice, Conflict, Engine, Event, EventKind, Held, Party, Refusal, Reply, Resource,
    ResourceKind, Step, Waiter, WaitsFor, Work,
};

/// `caller` is the party whose command it was, if it was anyone's.
pub(super) fn step(engine: &Engine, step: &Step, caller: Option<&Party>) -> Value {
    let ageing: Vec<_> = caller
        .into_iter()
        .flat_map(|by| engine.ageing(by))
        .map(|held| held.lease.id)
        .collect();
    let awaited_by: Vec<_> = caller
        .into_iter()
        .flat_map(|by| engine.waiting_for(by, &Work::unlimited()))
        .map(|waiter| waiter.id)
        .collect();
    let effects = json!({
        "answers": list(&step.answers, |(waiter, answer)| merged(call(waiter), reply(answer))),
        "events": list(&step.events, event),
        "ageing": ageing,
        "awaited_by": awaited_by,
        "wake_at": step.wake_at,
    });
    merged(reply(&step.reply), effects)
}

pub(super) fn lease(held: &Held<'_>) -> Value {
    let lease = held.lease;
    let terms = json!({
        "lease": lease.id,
        "fence": lease.fence,
        "resources": list(&lease.resources, resource),
        "mode": lease.mode,
        "reason": lease.reason,
        "ttl_ms": lease.ttl_ms,
        "renewal": lease.renewal,
        "claimed_at": lease.claimed_at,
        "expires_at": held.expires_at,
        "last_seen": held.last_seen,
    });
    merged(party(held.holder), terms)
}

pub(super) fn waiter(engine: &Engine, waiter: &Arc<Waiter>) -> Value {
    let wait = json!({
        "resources": list(&waiter.claim.resources, resource),
        "choices": list(&waiter.claim.choices, choice),
        "mode": waiter.claim.mode,
        "reason": waiter.claim.reason,
        "position": engine.position_of(waiter, &Work::unlimited()),
        "since": waiter.since,
        "until": waiter.until,
        "kept": waiter.kept,
    });
    merged(call(waiter), wait)
}

fn reply(reply: &Reply) -> Value {
    match reply {
        Reply::Done => json!({ "status": "done" }),
        Reply::Granted(grant) => json!({
            "status": "granted",
            "created": grant.created,
            "leases": grant.leases,
            "fence": grant.fence,
            "expires_at": grant.expires_at,
            "new": list(&grant.new, resource),
            "renewed": list(&grant.renewed, resource),
            "chosen": list(&grant.chosen, resource),
        }),
        Reply::Queued { waiter, position } => {
            json!({ "status": "queued", "waiter": waiter, "position": position })
        }
        Reply::Refused(refused) => refusal(refused),
        Reply::Cancelled => json!({ "status": "cancelled" }),
        Reply::Released { released, not_held } => {
            json!({ "status": "released", "released": list(released, resource), "not_held": list(not_held, resource) })
        }
        Reply::NotHeld(not_held) => {
            json!({ "status": "not_held", "not_held": list(not_held, resource) })
        }
        Reply::Renewed {
            count,
            first_expiry,
            last_expiry,
        } => {
            json!({ "status": "renewed", "count": count, "first_expiry": first_expiry, "last_expiry": last_expiry })
        }
        Reply::Transferred { lease, expires_at } => {
            json!({ "status": "transferred", "lease": lease.id, "fence": lease.fence, "expires_at": expires_at })
        }
        Reply::Broken(lease) => json!({ "status": "broken", "lease": lease.id }),
        Reply::NoLease => json!({ "status": "no_lease" }),
        Reply::NotYours(holder) => json!({ "status": "not_yours", "holder": party(holder) }),
        // Every other rejection was thrown as bad input.
        Reply::Rejected(rejection) => json!({ "status": "full", "message": rejection.to_string() }),
    }
}

fn refusal(refusal: &Refusal) -> Value {
    json!({
        "status": "refused",
        "conflicts": list(&refusal.conflicts, conflict),
        "queued_behind": list(&refusal.queued_behind, |waiter| call(waiter)),
        "truncated": refusal.truncated,
        "deadlock": list(&refusal.deadlock, link),
        "kept": refusal.kept.map(|(position, until)| json!({ "position": position, "until": until })),
    })
}

fn conflict(conflict: &Conflict) -> Value {
    let obstacle = json!({
        "requested": resource(&conflict.requested),
        "held": resource(&conflict.held),
        "lease": conflict.lease.id,
        "mode": conflict.lease.mode,
        "reason": conflict.lease.reason,
        "expires_at": conflict.expires_at,
        "last_seen": conflict.last_seen,
    });
    merged(party(&conflict.holder), obstacle)
}

fn choice(choice: &Choice) -> Value {
    json!({ "any_of": list(&choice.members, resource), "count": choice.count })
}

fn link(link: &WaitsFor) -> Value {
    json!({ "agent": link.agent, "resource": resource(&link.resource), "holder": link.holder })
}

fn event(event: &Event) -> Value {
    let kind = match &event.kind {
        EventKind::Granted { waited_ms } => json!({ "kind": "granted", "waited_ms": waited_ms }),
        EventKind::Released => json!({ "kind": "released" }),
        EventKind::Expired => json!({ "kind": "expired" }),
        EventKind::Broken { by, why } => json!({ "kind": "broken", "by": by, "why": why }),
        EventKind::Transferred { from } => json!({ "kind": "transferred", "from": from }),
        EventKind::Refused => json!({ "kind": "refused" }),
        EventKind::Queued => json!({ "kind": "queued" }),
        EventKind::Left { waited_ms } => json!({ "kind": "left", "waited_ms": waited_ms }),
    };
    let subject = json!({
        "at": event.at,
        "resources": list(&event.resources, resource),
        "mode": event.mode,
        "reason": event.reason,
        "lease": event.lease.map(|(id, _)| id),
        "fence": event.lease.map(|(_, fence)| fence),
    });
    merged(merged(kind, party(&event.party)), subject)
}

fn call(waiter: &Waiter) -> Value {
    let ticket = Some(&waiter.ticket).filter(|ticket| !ticket.is_empty());
    merged(
        party(&waiter.party),
        json!({ "waiter": waiter.id, "ticket": ticket }),
    )
}

fn party(party: &Party) -> Value {
    json!({ "agent": party.agent, "session": party.session })
}

fn resource(resource: &Resource) -> Value {
    match resource.kind() {
        ResourceKind::Lock => match resource.slot_number() {
            Some(slot) => json!({ "lock": resource.as_str(), "slot": slot }),
            None => json!({ "lock": resource.as_str() }),
        },
        _ if resource.is_marked_directory() => format!("{resource}/").into(),
        _ => resource.as_str().into(),
    }
}

fn list<T>(items: &[T], show: impl Fn(&T) -> Value) -> Value {
    items.iter().map(show).collect()
}

fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}
