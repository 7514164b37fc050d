//! `claim` and `claim_files`.

use leasehold_api::leases::{
    ClaimInput, Expiry, Granted, NewResources, RenewedResources, chosen_name, invalid_claim,
};
use leasehold_api::protection::Origin;
use leasehold_api::wire::ServerFrame;
use leasehold_api::{Outcome, Status, names, time};
use leasehold_core::{
    Command, Grant, Party, Refusal, Rejection, Reply, Resource, ResourceKind, Wait,
};

use super::{conversation, preferences, rows};
use crate::Result;
use crate::kernel::parked::cancelled;
use crate::kernel::{Answer, Caller, NewGrant, Route, Turn};

pub(super) fn claim(turn: &mut Turn<'_>, (caller, input): (Caller, ClaimInput)) -> Result<()> {
    let mut claim = input.claim;
    claim.origin = caller.origin.stored().into();
    let is_hook = caller.origin.hook.is_some();
    if is_hook {
        claim.zone = conversation::zone_of(turn, &caller.origin, &claim);
        conversation::narrow_to_unheld(turn, &caller.party, &caller.origin, &mut claim)?;
        if claim.wanted().next().is_none() {
            turn.answer(caller.answer(Outcome::ok()));
            return Ok(());
        }
    } else if !caller.origin.conversation.is_empty() {
        conversation::adopt_hook_leases(turn, &caller.party, &caller.origin, &mut claim)?;
    }

    preferences::apply(turn, &caller.party, &caller.origin, &mut claim)?;

    let Caller {
        party,
        mut route,
        resumes,
        ..
    } = caller;
    route.options.brief = input.brief && !is_hook;
    match &mut route.options.note {
        Some(note) => note.push_str(" Use `keep_place` and repeat the claim to wait longer."),
        None => route.options.note = input.note,
    }
    let mut wait = Wait::default();
    if route.until > turn.now || input.keep_place || resumes.is_some() {
        wait = Wait {
            duration_ms: route.until.saturating_sub(turn.now),
            keep_place: input.keep_place,
            ticket: route.request_id().unwrap_or_default().into(),
            route: serde_json::to_string(&route)?.into(),
        };
    }
    let origin = claim.origin.clone();
    let by = party.clone();
    match turn.step(Command::Claim { by, claim, wait })? {
        Reply::Queued { position, waiter } => {
            turn.tell_position(&route, position);
            let queued = turn
                .engine()
                .waiters_of(&party.agent)
                .find(|own| own.id == waiter)
                .cloned();
            if let Some(queued) = queued {
                turn.report_blocked(queued);
            }
            Ok(())
        }
        reply => conclude(turn, route, &party, &origin, reply),
    }
}

/// The conflict that a hook's claim would meet, found with no write. A hook lets an edit go ahead
/// after any other refusal.
pub(super) fn block_hook(turn: &Turn<'_>, caller: &Caller, input: &ClaimInput) -> Option<Outcome> {
    caller.origin.hook.as_ref()?;
    let refusal = Refusal {
        conflicts: conversation::in_the_way(turn, &caller.party, &caller.origin, &input.claim),
        ..Refusal::default()
    };
    (!refusal.conflicts.is_empty()).then(|| conflict(turn, &caller.party, &refusal))
}

fn conflict(turn: &Turn<'_>, party: &Party, refusal: &Refusal) -> Outcome {
    Outcome::failure(Status::Conflict, advice(turn, party, refusal))
        .and(&rows::blocked(turn, refusal))
}

/// Answers a claim with the engine's last word on it, and keeps that answer for a retry.
pub(crate) fn conclude(
    turn: &mut Turn<'_>,
    route: Route,
    party: &Party,
    origin: &str,
    reply: Reply,
) -> Result<()> {
    if matches!(&reply, Reply::Refused(refusal) if refusal.kept.is_some()) {
        let places = turn.engine().waiters_of(&party.agent);
        let oldest = places
            .filter(|waiter| waiter.kept)
            .min_by_key(|waiter| waiter.since)
            .cloned();
        if let Some(place) = oldest {
            turn.report_blocked(place);
        }
    }
    if matches!(&reply, Reply::Granted(grant) if grant.new.is_empty()) {
        turn.send_to_watchers(ServerFrame::LeasesChanged {});
    }
    let answer = claim_answer(turn, route, party, origin, reply);
    if answer.grant.is_none() {
        turn.record(&answer.route, &party.agent, &answer.outcome)?;
    }
    turn.answer(answer);
    Ok(())
}

/// The engine's reply to a claim as an answer. It has a `grant` if the claim was granted.
pub(crate) fn claim_answer(
    turn: &Turn<'_>,
    route: Route,
    party: &Party,
    origin: &str,
    reply: Reply,
) -> Answer {
    let outcome = match &reply {
        Reply::Granted(grant) => Outcome::of(&granted(turn, party, grant)),
        Reply::Refused(refusal) => conflict(turn, party, refusal),
        Reply::Rejected(rejection) => rejected(*rejection),
        _ => cancelled(),
    };
    let outcome = outcome.and_note(route.options.note.clone());
    let mut answer = Answer::new(route, Some(party.clone()), outcome);
    if let Reply::Granted(grant) = reply {
        answer.grant = Some(NewGrant {
            party: party.clone(),
            origin: Origin::of_stored(origin),
            grant,
            brief: answer.route.options.brief,
        });
    }
    answer
}

pub(crate) fn rejected(rejection: Rejection) -> Outcome {
    if rejection == Rejection::QueueFull {
        let message = format!("Nothing was claimed: {rejection}.");
        return Outcome::failure(Status::Unavailable, message);
    }
    invalid_claim(rejection).into()
}

fn granted(turn: &Turn<'_>, party: &Party, grant: &Grant) -> Granted {
    let leases = grant
        .leases
        .iter()
        .filter_map(|id| turn.engine().lease(*id));
    let mode = leases.map(|held| held.lease.mode).min();
    Granted {
        agent: turn.name(&party.agent),
        claim_id: grant.created.map(names::claim_id),
        new: NewResources::of(&grant.new),
        renewed: RenewedResources::of(&grant.renewed),
        mode: mode.unwrap_or_default().into(),
        expiry: Expiry::new(turn.now, grant.expires_at),
        fence: grant.fence,
        chosen: grant.chosen.iter().map(chosen_name).collect(),
        scope: turn.scope(),
    }
}

/// Why a claim was refused, and what to do next.
fn advice(turn: &Turn<'_>, party: &Party, refusal: &Refusal) -> String {
    if !refusal.deadlock.is_empty() {
        return "Nothing was claimed: waiting would be a deadlock, as the holder is waiting for \
            you. Release what it waits for, then claim all that you need in one call."
            .to_owned();
    }
    let cause = match refusal.conflicts.first().map(|first| &first.holder.agent) {
        Some(holder) if *holder == party.agent => "another connected client holds it under your \
            name; if that is not you, use another `agent` name"
            .to_owned(),
        Some(holder) => format!("{} holds a lease in the way", turn.name(holder)),
        None => "an earlier waiter comes first".to_owned(),
    };
    let held = refusal.conflicts.iter().map(|it| &it.requested);
    let awaited = refusal
        .queued_behind
        .iter()
        .flat_map(|it| it.claim.wanted());
    let is_file = |one: &Resource| one.kind() != ResourceKind::Lock;
    let is_about_files = match refusal.conflicts.as_slice() {
        [] => awaited.into_iter().any(is_file),
        _ => held.into_iter().any(is_file),
    };
    let warning = if is_about_files {
        "Do not edit these paths"
    } else {
        "Do not use what these locks guard"
    };
    let next = match refusal.kept {
        Some((position, until)) => format!(
            "You are number {position} in the queue: repeat this claim within {} to keep that place",
            time::span(time::secs_between(turn.now, until))
        ),
        None => "Work on something else, or call `claim` with `wait_secs` to queue".to_owned(),
    };
    format!("Nothing was claimed: {cause}. {warning}. {next}.")
}
