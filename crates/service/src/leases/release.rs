//! `release`, `release_files` and `renew`.

use std::collections::BTreeSet;

use leasehold_api::leases::{Expiry, NotHeld, Released, ReleasedResources, Renewed, Unreleased};
use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::lists::cut_aside;
use leasehold_api::{Outcome, Status};
use leasehold_core::{Command, Party, Reply, Resource, Selection};

use super::handover::no_lease;
use crate::kernel::{Caller, Failure, Turn};

pub(super) fn release(
    turn: &mut Turn<'_>,
    caller: &Caller,
    what: Selection,
) -> Result<Released, Failure> {
    let party = &caller.party;
    let is_all = matches!(what, Selection::All);
    let by = party.clone();
    match turn.step(Command::Release { by, what })? {
        Reply::Released { released, not_held } => Ok(Released {
            agent: turn.name(&party.agent),
            resources: ReleasedResources::of(&released),
            count: released.len(),
            unreleased: if is_all {
                Unreleased::default()
            } else {
                unreleased(turn, party, &released, &not_held)
            },
        }),
        Reply::NotHeld(missing) => {
            let message = "Nothing was released: you do not hold all of these under exactly these \
                names. Release them as `claims_list` shows them, or give no paths to release all.";
            let refusal = Outcome::failure(Status::NotFound, message);
            Err(refusal.and(&unreleased(turn, party, &[], &missing)).into())
        }
        _ => Err(no_lease()),
    }
}

/// A release is exact, so this names the party's other leases on or around what it gave.
fn unreleased(
    turn: &Turn<'_>,
    party: &Party,
    released: &[Resource],
    not_held: &[Resource],
) -> Unreleased {
    let mut held = BTreeSet::new();
    for resource in released.iter().chain(not_held) {
        let own = turn.engine().own_overlapping(party, resource, &turn.work);
        held.extend(own.take(ASIDE_ROWS + 1).map(|own| own.as_str().to_owned()));
        // Counting the rest would cost as much as the party holds.
        if held.len() > ASIDE_ROWS {
            break;
        }
    }
    let still_held_truncated = held.len() > ASIDE_ROWS || turn.work.is_spent();
    let held = cut_aside(held.len().min(ASIDE_ROWS), held);
    Unreleased {
        not_held: (!not_held.is_empty()).then(|| NotHeld::of(not_held)),
        still_held: held.rows,
        still_held_more: held.more,
        still_held_truncated,
    }
}

pub(super) fn renew(turn: &mut Turn<'_>, caller: &Caller, (): ()) -> Result<Renewed, Failure> {
    let by = caller.party.clone();
    let Reply::Renewed {
        count, last_expiry, ..
    } = turn.step(Command::Renew { by })?
    else {
        let message = "You hold no lease. Claim what you need before editing.";
        return Err(Outcome::failure(Status::NotFound, message).into());
    };
    Ok(Renewed {
        agent: turn.name(&caller.party.agent),
        count,
        expiry: Expiry::new(turn.now, last_expiry),
    })
}
