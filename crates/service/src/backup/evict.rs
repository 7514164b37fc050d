//! Ends the leases of access keys that have been revoked.

use leasehold_api::key::Identity;
use leasehold_api::names;
use leasehold_api::wire::Evicted;
use leasehold_core::{Command, LeaseId};

use crate::Result;
use crate::features::AllFeatures;
use crate::kernel::Turn;
use crate::store::agents;

/// Other projects share the thread, so one step ends no more than this.
const LEASES_AT_ONCE: usize = 250;
const WHY: &str = "its key was revoked";

pub(super) fn evict(
    turn: &mut Turn<'_>,
    features: &mut AllFeatures,
    admin: &Identity,
    keys: &[String],
) -> Result<Evicted> {
    let by = agents::id(&admin.name, &admin.id);
    if turn.is_fleet() {
        let leases = features.fleet.evict(turn, keys, &by, WHY)?;
        return Ok(Evicted {
            leases,
            more: false,
        });
    }
    let engine = turn.engine();
    let all = engine
        .lease_ids(LeaseId::MAX)
        .filter_map(|id| engine.lease(id));
    let theirs = all.filter(|held| names::is_under(&held.holder.agent, keys));
    let theirs = Vec::from_iter(theirs.map(|held| held.lease.id).take(LEASES_AT_ONCE));
    for &lease in &theirs {
        let (by, reason) = (by.clone(), WHY.into());
        turn.step(Command::Break { by, lease, reason })?;
    }
    // A wait of one of the keys may have been granted by this very step.
    Ok(Evicted {
        leases: theirs.len() as u64,
        more: !theirs.is_empty(),
    })
}
