//! What rides along on results: `lost`, `expiring`, `waiting_for_you` and `previous_owner`.

use std::collections::BTreeSet;

use leasehold_api::leases::{
    ExpiringRow, Expiry, LossCause, LostRow, News, OneResource, PreviousOwnerRow, PreviousOwners,
    Resources,
};
use leasehold_api::lists::{Cut, cut_aside};
use leasehold_api::{names, time};
use leasehold_core::{Party, Resource};

use super::lapses::{Lapse, Lapses, Untold};
use super::rows;
use crate::kernel::{NewGrant, Turn};

/// `ended` is what a replayed grant no longer holds.
pub(super) fn news(turn: &Turn<'_>, party: &Party, untold: &Untold, ended: &[Resource]) -> News {
    let engine = turn.engine();
    let lost = lost(turn, party, untold, ended);
    let expiring = engine.ageing(party).map(|held| ExpiringRow {
        claim_id: names::claim_id(held.lease.id),
        resources: Resources::few_of(&held.lease.resources),
        expiry: Expiry::new(turn.now, held.expires_at),
    });
    let expiring = cut_aside(engine.ageing_count(party), expiring);
    let waiting = engine.waiting_for(party, &turn.work);
    let waiting = cut_aside(
        waiting.len(),
        waiting.iter().map(|waiter| rows::waiter(turn, waiter)),
    );
    News {
        lost: lost.rows,
        lost_more: lost.more,
        expiring: expiring.rows,
        expiring_more: expiring.more,
        waiting_for_you: waiting.rows,
        waiting_for_you_more: waiting.more,
        ..News::default()
    }
}

fn lost(turn: &Turn<'_>, party: &Party, untold: &Untold, ended: &[Resource]) -> Cut<LostRow> {
    // A recorded lapse says more than a replay does, so it stands in for that row.
    let mut replayed: Vec<&Resource> = ended.iter().collect();
    if !replayed.is_empty() {
        let lapsed = untold.lapses.iter().flat_map(|lapse| &lapse.resources);
        let lapsed: BTreeSet<&str> = lapsed.map(Resource::key).collect();
        replayed.retain(|resource| !lapsed.contains(resource.key()));
    }
    let total = untold.size + turn.engine().unreported_lapses(party) + replayed.len();
    let recorded = untold.lapses.iter().flat_map(|lapse| {
        let resources = lapse.resources.iter();
        resources.map(move |resource| lapse_row(turn, lapse, resource))
    });
    let replayed = replayed.into_iter().map(|resource| LostRow {
        id: None,
        resource: OneResource::of(resource),
        owner: turn.name(&party.agent),
        at: time::format(turn.now),
        cause: LossCause::Ended,
        by: None,
        reason: None,
        scope: turn.scope(),
    });
    cut_aside(total, recorded.chain(replayed))
}

fn lapse_row(turn: &Turn<'_>, lapse: &Lapse, resource: &Resource) -> LostRow {
    let broken = lapse.broken.as_ref();
    LostRow {
        id: Some(lapse.seq),
        resource: OneResource::of(resource),
        owner: turn.name(&lapse.agent),
        at: time::format(lapse.at),
        cause: match broken {
            Some(_) => LossCause::Broken,
            None => LossCause::Expired,
        },
        by: broken.map(|(by, _)| turn.name(by)),
        reason: broken.map(|(_, why)| why.to_string()),
        scope: turn.scope(),
    }
}

pub(super) fn previous_owners(turn: &Turn<'_>, lapses: &Lapses, new: &NewGrant) -> PreviousOwners {
    let lapsed = |resource| {
        Some((
            resource,
            lapses.previous(turn.now, &new.party.agent, resource, &turn.work)?,
        ))
    };
    let lapsed: Vec<_> = new.grant.new.iter().filter_map(lapsed).collect();
    let rows = lapsed.iter().map(|(resource, lapse)| PreviousOwnerRow {
        resource: OneResource::of(resource),
        owner: turn.name(&lapse.agent),
        reaped_at: time::format(lapse.at),
    });
    let rows = cut_aside(lapsed.len(), rows);
    PreviousOwners {
        previous_owner: rows.rows,
        previous_owner_more: rows.more,
    }
}
