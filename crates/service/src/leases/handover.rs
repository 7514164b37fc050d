//! `claim_check`, `claim_transfer` and `claim_break`.

use leasehold_api::leases::{
    BreakInput, Broken, CheckInput, OneLease, OtherOwner, Resources, TransferInput,
};
use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::names::ClaimRef;
use leasehold_api::text::quoted;
use leasehold_api::{Invalid, Outcome, Status, names};
use leasehold_core::{Command, Held, LeaseId, Reply, Text};

use super::{rejected, rows};
use crate::kernel::{Caller, Failure, Turn};
use crate::store::agents::{self, Agents};

pub(super) fn check(
    turn: &mut Turn<'_>,
    _: &Caller,
    input: CheckInput,
) -> Result<OneLease, Failure> {
    let lease = find(turn, input.lease)?;
    under_fence(turn, lease, input.fence, "Do not go on.")
}

/// The id that a caller means. A short one is looked for among the live leases.
fn find(turn: &Turn<'_>, named: ClaimRef) -> Result<LeaseId, Failure> {
    let short = match named {
        ClaimRef::Whole(id) => return id.ok_or_else(no_lease),
        ClaimRef::Short(short) => short,
    };
    let all = turn.engine().lease_ids(LeaseId::MAX);
    let mut found = all.filter(|id| names::short_claim_id(*id) == short);
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(no_lease()),
        _ => Err(Invalid::new("claim_id", "starts the ids of two leases; give all of it").into()),
    }
}

/// The lease, unless it has another fence than the one given.
fn under_fence(
    turn: &Turn<'_>,
    lease: LeaseId,
    fence: Option<u64>,
    consequence: &str,
) -> Result<OneLease, Failure> {
    let reply = one_lease(turn, turn.engine().lease(lease).ok_or_else(no_lease)?);
    match fence {
        Some(fence) if fence != reply.lease.fence => {
            let message = format!(
                "The lease is held by {} under fence {}, not {fence}. {consequence}",
                reply.lease.owner, reply.lease.fence
            );
            Err(Outcome::failure(Status::Conflict, message)
                .and(&reply)
                .into())
        }
        _ => Ok(reply),
    }
}

pub(super) fn transfer(
    turn: &mut Turn<'_>,
    caller: &Caller,
    input: TransferInput,
) -> Result<OneLease, Failure> {
    let lease = find(turn, input.lease)?;
    let mut known = Agents::matching(turn.sql, &input.to)?;
    if known.is_empty() {
        known.extend(
            Agents::conversations(turn.sql, &input.to)?
                .into_iter()
                .take(1),
        );
    }
    let command = Command::Transfer {
        by: caller.party.clone(),
        lease,
        to: recipient(turn, caller, &input.to, &known)?,
        origin: Text::default(),
    };
    let refusal = match turn.step(command)? {
        Reply::Transferred { lease, expires_at } => {
            // A wait of the recipient's may have taken the engine's lease apart already.
            let held = Held {
                lease: &lease,
                holder: &lease.holder,
                expires_at,
                last_seen: lease.renewed_at,
            };
            let mut reply = one_lease(turn, held);
            if known.is_empty() {
                reply.note = Some(format!(
                    "No agent has used the name {} here yet. It must use exactly that name, with \
                     your key.",
                    quoted(&input.to)
                ));
            }
            return Ok(reply);
        }
        Reply::NotYours(holder) => {
            let owner = turn.name(&holder.agent);
            let message =
                format!("That lease is held by {owner}, and only its holder can hand it over.");
            Outcome::failure(Status::Denied, message).and(&OtherOwner { owner })
        }
        Reply::Refused(refusal) => {
            let message = "Nothing was handed over: another lease of yours overlaps this one. \
                Release that first.";
            Outcome::failure(Status::Conflict, message).and(&rows::blocked(turn, &refusal))
        }
        Reply::Rejected(rejection) => rejected(rejection),
        _ => return Err(no_lease()),
    };
    Err(refusal.into())
}

/// A bare name is first looked for under the caller's own key. One that nobody has used may be a
/// subagent that is about to start.
fn recipient(turn: &Turn<'_>, caller: &Caller, to: &str, known: &[Text]) -> Result<Text, Invalid> {
    let own = agents::id(to, &caller.key.id);
    match known {
        [] => names::agent("to", to).map(|_| own),
        [only] => Ok(only.clone()),
        _ if known.contains(&own) => Ok(own),
        _ => {
            let names = known.iter().take(ASIDE_ROWS).map(|agent| turn.name(agent));
            let names = names.collect::<Vec<_>>().join(", ");
            let problem = format!("{} could be any of {names}; give one of those", quoted(to));
            Err(Invalid::new("to", problem))
        }
    }
}

pub(super) fn break_lease(
    turn: &mut Turn<'_>,
    caller: &Caller,
    input: BreakInput,
) -> Result<Broken, Failure> {
    let lease = find(turn, input.lease)?;
    under_fence(turn, lease, input.fence, "Nothing was broken.")?;
    let command = Command::Break {
        by: caller.party.agent.clone(),
        lease,
        reason: input.reason.into(),
    };
    let Reply::Broken(lease) = turn.step(command)? else {
        return Err(no_lease());
    };
    Ok(Broken {
        claim_id: names::claim_id(lease.id),
        owner: turn.name(&lease.holder.agent),
        resources: Resources::of(&lease.resources),
    })
}

fn one_lease(turn: &Turn<'_>, held: Held<'_>) -> OneLease {
    OneLease {
        claim_id: names::claim_id(held.lease.id),
        lease: rows::lease(turn, held),
        note: None,
    }
}

pub(super) fn no_lease() -> Failure {
    let message = "No live lease has that id: it was released, broken or has expired. \
        `claims_list` shows the live ones.";
    Outcome::failure(Status::NotFound, message).into()
}
