//! The results of `claim` and `claim_files`.

use std::collections::BTreeSet;

use leasehold_api::outcome::bounded;
use leasehold_api::{Invalid, Outcome, Status, names, time};
use leasehold_core::{Claim, Conflict, Grant, Party, Refusal, Rejection, Reply, Resource};
use serde::{Deserialize, Serialize};

use super::View;
use super::rows::{Fields, row};
use crate::store::requests::Record;

/// What a claim's result depends on, beside the claim.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ClaimOptions {
    pub brief: bool,
    pub note: Option<String>,
}

pub(crate) fn cancelled() -> Outcome {
    Outcome::failure(
        Status::Cancelled,
        "The call was cancelled, and nothing was claimed.",
    )
}

pub(crate) fn rejected(rejection: Rejection) -> Outcome {
    match rejection {
        Rejection::QueueFull => Outcome::failure(
            Status::Unavailable,
            format!("Nothing was claimed: {rejection}."),
        ),
        Rejection::Ttl => Invalid::new("ttl_secs", rejection.to_string()).into(),
        Rejection::Reason => Invalid::new("reason", rejection.to_string()).into(),
        _ => Invalid::new("paths", rejection.to_string()).into(),
    }
}

impl View<'_> {
    pub fn claim(self, party: &Party, reply: &Reply, options: &ClaimOptions) -> Outcome {
        let outcome = match reply {
            Reply::Granted(grant) => self.grant(party, grant),
            Reply::Refused(refusal) => self.refusal(self.advice(party, refusal), refusal),
            Reply::Rejected(rejection) => rejected(*rejection),
            _ => cancelled(),
        };
        outcome.with_some("note", options.note.as_deref())
    }

    fn grant(self, party: &Party, grant: &Grant) -> Outcome {
        let lapsed = |resource| {
            Some((
                resource,
                self.state
                    .lapses
                    .previous(self.now, &party.agent, resource)?,
            ))
        };
        let previous: Vec<_> = grant.new.iter().filter_map(lapsed).collect();
        let previous_rows = previous.iter().map(|(resource, lapse)| {
            row()
                .with_resource(resource)
                .with("owner", self.name(&lapse.agent))
                .with("reaped_at", time::format(lapse.at))
        });
        let mode = grant
            .leases
            .iter()
            .filter_map(|id| self.state.engine.lease(*id))
            .map(|held| held.lease.mode)
            .min();
        Outcome::ok()
            .with("agent", self.name(&party.agent))
            .with("claim_id", grant.created.map(names::claim_id))
            .with_resources("new_paths", "new_locks", &grant.new)
            .with_resources("renewed_paths", "renewed_locks", &grant.renewed)
            .with_mode(mode.unwrap_or_default())
            .with_expiry(self.now, grant.expires_at)
            .with("fence", grant.fence)
            .with_aside("previous_owner", previous.len(), previous_rows)
    }

    /// A first outcome again, with whatever of it has ended since as `lost`.
    pub fn replayed_grant(self, party: &Party, claim: &Claim, record: Record) -> Outcome {
        let engine = &self.state.engine;
        let live = record
            .leases
            .iter()
            .filter_map(|id| engine.lease(*id))
            .filter(|held| engine.acts_for(party, held.holder));
        let held: BTreeSet<&str> = live
            .flat_map(|held| &held.lease.resources)
            .map(Resource::key)
            .collect();
        let ended: Vec<&Resource> = claim
            .resources
            .iter()
            .filter(|resource| !held.contains(resource.key()))
            .collect();
        let rows = ended.iter().map(|resource| {
            row()
                .with_resource(resource)
                .with("owner", self.name(&party.agent))
                .with("at", time::format(self.now))
                .with("cause", "ended")
        });
        record.outcome.with_aside("lost", ended.len(), rows)
    }

    pub fn refusal(self, message: String, refusal: &Refusal) -> Outcome {
        let conflicts = bounded(
            refusal
                .conflicts
                .iter()
                .map(|conflict| self.conflict(conflict)),
        );
        let truncated = refusal.truncated || conflicts.len() < refusal.conflicts.len();
        let cycle = refusal.deadlock.iter().map(|link| {
            row()
                .with("agent", self.name(&link.agent))
                .with_resource(&link.resource)
                .with("held_by", self.name(&link.holder))
        });
        Outcome::failure(Status::Conflict, message)
            .with("conflicts", conflicts)
            .with_some("conflicts_truncated", truncated.then_some(true))
            .with_aside(
                "queued_behind",
                refusal.queued_behind.len(),
                refusal
                    .queued_behind
                    .iter()
                    .map(|waiter| self.waiter(waiter)),
            )
            .with_aside("deadlock", refusal.deadlock.len(), cycle)
            .with_some("position", refusal.kept.map(|(position, _)| position))
            .with_some(
                "place_kept_until",
                refusal.kept.map(|(_, until)| time::format(until)),
            )
    }

    pub fn conflict(self, conflict: &Conflict) -> Outcome {
        row()
            .with_resource(&conflict.requested)
            .with("overlaps", conflict.held.as_str())
            .with("owner", self.name(&conflict.holder.agent))
            .with_mode(conflict.lease.mode)
            .with("reason", &*conflict.lease.reason)
            .with_expiry(self.now, conflict.expires_at)
            .with("last_seen", time::format(conflict.last_seen))
            .with(
                "idle_secs",
                time::secs_between(conflict.last_seen, self.now),
            )
            .with("claim_id", names::claim_id(conflict.lease.id))
            .with_origin(&conflict.lease.origin)
    }

    /// Why a claim was refused, and what to do next.
    fn advice(self, party: &Party, refusal: &Refusal) -> String {
        if !refusal.deadlock.is_empty() {
            return "Nothing was claimed: waiting would be a deadlock, as the holder is waiting for you. \
                Release what it waits for, then claim all that you need in one call."
                .to_owned();
        }
        let cause = match refusal.conflicts.first() {
            Some(conflict) if conflict.holder.agent == party.agent => {
                "another connected client holds it under your name; if that is not you, use another `agent` name"
                    .to_owned()
            }
            Some(conflict) => format!("{} holds a lease in the way", self.name(&conflict.holder.agent)),
            None => "an earlier waiter comes first".to_owned(),
        };
        let next = match refusal.kept {
            Some((position, until)) => format!(
                "You are number {position} in the queue: repeat this claim within {} to keep that place",
                time::span(time::secs_between(self.now, until))
            ),
            None => "Work on something else, or call `claim` with `wait_secs` to queue".to_owned(),
        };
        format!("Nothing was claimed: {cause}. Do not edit these paths. {next}.")
    }
}
