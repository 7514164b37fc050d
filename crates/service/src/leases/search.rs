//! `claims_list` with a `query`. No index serves it, so a page ends when the call's work runs out.

use leasehold_api::leases::{LeasePage, Waiters, Who};
use leasehold_api::lists::{Cursor, Page, Query, cut};
use leasehold_api::names;
use leasehold_core::{Held, Resource};

use super::listings::{first_id_after, is_on};
use super::{origin_of, rows};
use crate::kernel::Turn;

/// Steps of finding a lease, and of searching a text beyond its bytes.
const LEASE_STEPS: usize = 1_000;
const TEXT_STEPS: usize = 200;

pub(super) fn page(
    turn: &Turn<'_>,
    query: &Query,
    path: Option<&Resource>,
    page: Page,
) -> LeasePage {
    let engine = turn.engine();
    let mut unread = engine.lease_ids(first_id_after(page)).peekable();
    let (mut found, mut last_read) = (Vec::new(), None);
    for held in unread.by_ref().filter_map(|id| engine.lease(id)) {
        last_read = Some(held);
        if has_text(turn, held, query)
            && path.is_none_or(|path| is_on(turn, &held.lease.resources, path))
        {
            found.push(held);
        }
        if found.len() == page.limit || !turn.work.spend(LEASE_STEPS) {
            break;
        }
    }
    let claims = found.iter().map(|held| rows::listed(turn, *held));
    let claims = cut(found.len(), claims);
    let last = match claims.more {
        0 => unread.peek().and(last_read),
        _ => found.into_iter().take(claims.rows.len()).next_back(),
    };
    LeasePage {
        count: claims.rows.len(),
        total: claims.rows.len(),
        truncated: last.is_some(),
        next_before: last.map(|held| Cursor::after_row(held.lease.claimed_at, held.lease.id)),
        claims: claims.rows,
        held_by_others: 0,
        queue: Waiters::default(),
    }
}

fn has_text(turn: &Turn<'_>, held: Held<'_>, query: &Query) -> bool {
    let lease = held.lease;
    let has = |text: &str| {
        turn.work.spend(TEXT_STEPS + 8 * text.len());
        query.is_in(text)
    };
    // The stored origin is quicker to search than to read, but has field names in it too.
    let is_in_origin = || {
        let who = Who::new("", &origin_of(turn, lease));
        has(&who.editor) || has(&who.machine) || has(&who.branch)
    };
    lease.resources.iter().any(|one| has(one.as_str()))
        || has(turn.agents().show(&held.holder.agent))
        || has(turn.agents().key_name(&held.holder.agent))
        || has(&lease.reason)
        || (has(&lease.origin) && is_in_origin())
        || query.starts(|| names::claim_id(lease.id))
}
