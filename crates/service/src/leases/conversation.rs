//! An editor's conversation holds leases through its hook, which end with the turn, and through
//! its own claims, under any name. These rules keep the two from blocking or replacing each other.

use std::collections::{BTreeMap, BTreeSet};

use leasehold_api::protection::{Origin, is_named_after};
use leasehold_core::{
    Claim, Command, Conflict, Held, LeaseId, Mode, Party, Reply, Resource, ResourceKind, Selection,
    Text, limits,
};

use super::{LOOKED_AT, origin_of};
use crate::Result;
use crate::kernel::Turn;
use crate::store::agents::{key_of, name_of};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kin {
    Own,
    Parent,
    Other,
}

/// A lease in a claim's way, and whose it is.
struct Found {
    kin: Kin,
    id: LeaseId,
    holder: Party,
    name: Resource,
    is_hooks: bool,
    is_exclusive: bool,
}

fn kin(by: &Party, origin: &Origin, held: &Held<'_>, theirs: &Origin) -> Kin {
    if key_of(&held.holder.agent) != key_of(&by.agent) {
        return Kin::Other;
    }
    let same_conversation = origin.shares_conversation(theirs);
    let is_here = theirs.checkout.is_empty() || theirs.checkout == origin.checkout;
    // Two conversations may pick one name. While the other's shim is connected, its leases are
    // its own.
    let is_anothers =
        !theirs.conversation.is_empty() && !same_conversation && held.holder.session.is_some();
    let is_among = |names: &[String]| {
        let is_named = names.iter().any(|name| name == name_of(&held.holder.agent));
        is_named && is_here && !is_anothers && theirs.hook.is_none()
    };
    let names = origin.hook.clone().unwrap_or_default();
    let is_same_speaker = same_conversation && theirs.subagent == origin.subagent;
    if is_same_speaker || is_among(&names.own) {
        Kin::Own
    } else if (same_conversation && theirs.subagent.is_empty()) || is_among(&names.parents) {
        Kin::Parent
    } else {
        Kin::Other
    }
}

/// A subagent takes this lock in place of a file that its parent's claim covers, so that only one
/// subagent edits it.
fn edit_lock(file: &Resource) -> Option<Resource> {
    let path = file.as_str();
    let room = limits::SHORT_NAME_BYTES - "editing ".len();
    let end = path.get(path.ceil_char_boundary(path.len().saturating_sub(room))..)?;
    Resource::lock(&format!("editing {end}")).ok()
}

/// A hook's checkout, if it asks to be confined to that. It gets no zone for a file with more
/// leases than are looked at, so their number stays bounded.
pub(super) fn zone_of(turn: &Turn<'_>, origin: &Origin, claim: &Claim) -> Text {
    let has_room = |file: &Resource| {
        file.kind() == ResourceKind::Path
            && turn
                .engine()
                .overlapping(file, &turn.work)
                .nth(LOOKED_AT - 1)
                .is_none()
            && !turn.work.is_spent()
    };
    if origin.confined && claim.resources.iter().all(has_room) {
        origin.checkout.as_str().into()
    } else {
        Text::default()
    }
}

/// The leases on a resource, but for those that a claim from `zone` would pass or simply renew.
fn found_on(
    turn: &Turn<'_>,
    by: &Party,
    origin: &Origin,
    zone: &str,
    resource: &Resource,
) -> Vec<Found> {
    let leases = turn.engine().overlapping(resource, &turn.work);
    leases
        .take(LOOKED_AT)
        .filter(|(name, held)| !held.lease.is_apart(name, zone, resource))
        .map(|(name, held)| (name, held, origin_of(turn, held.lease)))
        .filter(|(_, held, theirs)| {
            held.holder.agent != by.agent || theirs.hook.is_some() != origin.hook.is_some()
        })
        .map(|(name, held, theirs)| Found {
            kin: kin(by, origin, &held, &theirs),
            id: held.lease.id,
            holder: held.holder.clone(),
            name: name.clone(),
            is_hooks: theirs.hook.is_some(),
            is_exclusive: held.lease.mode == Mode::Exclusive,
        })
        .collect()
}

/// Leaves in a hook's claim only what its conversation does not hold already.
pub(super) fn narrow_to_unheld(
    turn: &mut Turn<'_>,
    by: &Party,
    origin: &Origin,
    claim: &mut Claim,
) -> Result<()> {
    let mut active = BTreeSet::new();
    let mut handed_down = BTreeMap::<Party, Vec<Resource>>::new();
    for file in std::mem::take(&mut claim.resources) {
        let found = found_on(turn, by, origin, &claim.zone, &file);
        let is_uncontested = found.iter().all(|lease| lease.kin != Kin::Other);
        let covering = |kin| {
            let mut leases = found.iter();
            leases.find(|lease| lease.kin == kin && (lease.is_exclusive || is_uncontested))
        };
        match (covering(Kin::Own), covering(Kin::Parent)) {
            (Some(own), _) => {
                active.insert(own.holder.clone());
                let is_taken = |lock: &Resource| turn.engine().holding(lock).next().is_some();
                claim.resources.extend(edit_lock(&file).filter(is_taken));
            }
            (None, Some(parents)) if !parents.is_hooks => {
                active.insert(parents.holder.clone());
                claim.resources.extend(edit_lock(&file));
            }
            (None, Some(parents)) => {
                let names = handed_down.entry(parents.holder.clone()).or_default();
                names.push(parents.name.clone());
                claim.resources.push(file);
            }
            (None, None) => claim.resources.push(file),
        }
    }
    for (by, names) in handed_down {
        let what = Selection::AnyOf(names);
        turn.step(Command::Release { by, what })?;
    }
    for by in active {
        turn.step(Command::Touch { by })?;
    }
    Ok(())
}

/// For each file of a hook's claim, a lease of another speaker that forbids the edit.
pub(super) fn in_the_way(
    turn: &Turn<'_>,
    by: &Party,
    origin: &Origin,
    claim: &Claim,
) -> Vec<Conflict> {
    let zone = zone_of(turn, origin, claim);
    let conflict = |file: &Resource| {
        let mut found = found_on(turn, by, origin, &zone, file);
        let is_ours = |lease: &Found| lease.kin != Kin::Other && lease.is_exclusive;
        if found.iter().any(is_ours) {
            found = found_on(turn, by, origin, &zone, &edit_lock(file)?);
        }
        let other = found.into_iter().find(|lease| lease.kin == Kin::Other)?;
        let held = turn.engine().lease(other.id)?;
        Some(Conflict {
            requested: file.clone(),
            held: other.name,
            lease: held.lease.clone(),
            holder: other.holder,
            expires_at: held.expires_at,
            last_seen: held.last_seen,
        })
    };
    claim.resources.iter().filter_map(conflict).collect()
}

/// Hands the caller what its conversation's hook holds of a claim, with no gap for a waiter.
/// What the claim does not name stays a hook's lease, and ends with the turn.
pub(super) fn adopt_hook_leases(
    turn: &mut Turn<'_>,
    by: &Party,
    origin: &Origin,
    claim: &mut Claim,
) -> Result<()> {
    for resource in &claim.resources {
        for found in found_on(turn, by, origin, &claim.zone, resource) {
            if !found.is_hooks || found.kin == Kin::Other {
                continue;
            }
            // The caller did not choose a hook's short length, so the claim does not keep it.
            claim.keep_ttl = false;
            let Some(held) = turn.engine().lease(found.id) else {
                continue;
            };
            if found.holder.agent == by.agent {
                continue;
            }
            let origin = held.lease.origin.clone();
            turn.step(Command::Transfer {
                by: found.holder,
                lease: found.id,
                to: by.agent.clone(),
                origin,
            })?;
        }
    }
    Ok(())
}

/// Releases a conversation's hook leases, and returns how many paths they had.
pub(crate) fn release_hook_leases(
    turn: &mut Turn<'_>,
    by: &Party,
    origin: &Origin,
    with_subagents: bool,
) -> Result<usize> {
    let engine = turn.engine();
    let known = origin.hook.clone().unwrap_or_default();
    let mut names = [known.own, known.parents].concat();
    names.push(name_of(&by.agent).to_owned());
    let may_hold = |agent: &str| {
        key_of(agent) == key_of(&by.agent)
            && names
                .iter()
                .any(|name| is_named_after(name_of(agent), name))
    };
    let mut ending = Vec::new();
    for agent in engine.agents().filter(|agent| may_hold(agent)) {
        // A hook has no connection, and neither has a lease that was handed over.
        let holder = Party {
            agent: agent.clone(),
            session: None,
        };
        let found = engine.leases_matching(Some(&holder), None, LeaseId::MAX, usize::MAX);
        for held in found.leases {
            let theirs = Origin::of_stored(&held.lease.origin);
            let is_ours = theirs.conversation == origin.conversation
                && (with_subagents || theirs.subagent == origin.subagent);
            if theirs.hook.is_some() && is_ours {
                ending.push((holder.clone(), held.lease.resources.to_vec()));
            }
        }
    }
    let mut count = 0;
    for (by, resources) in ending {
        let what = Selection::AnyOf(resources);
        if let Reply::Released { released, .. } = turn.step(Command::Release { by, what })? {
            count += released.len();
        }
    }
    Ok(count)
}
