//! An editor conversation holds leases under several names: its hook's, and those of its own tool
//! calls. These rules keep it from blocking itself.

use std::collections::BTreeSet;

use leasehold_api::Outcome;
use leasehold_api::protection::{Origin, is_named_after};
use leasehold_core::{
    Claim, Command, Held, LeaseId, Mode, Party, Reply, Resource, Selection, limits,
};

use super::LOOKED_AT;
use crate::Result;
use crate::store::agents::{key_of, name_of};
use crate::turn::Turn;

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

fn kin(by: &Party, origin: &Origin, held: &Held<'_>) -> Kin {
    let (theirs, name) = (
        Origin::of_stored(&held.lease.origin),
        name_of(&held.holder.agent),
    );
    let same_conversation = origin.shares_conversation(&theirs);
    let is_here = theirs.checkout.is_empty() || theirs.checkout == origin.checkout;
    // Two conversations may pick one name. While the other's shim is connected, its leases are its own.
    let is_anothers =
        !theirs.conversation.is_empty() && !same_conversation && held.holder.session.is_some();
    let is_among = |names: &[String]| {
        is_here && !is_anothers && theirs.hook.is_none() && names.iter().any(|known| known == name)
    };
    let names = origin.hook.as_ref();
    if key_of(&held.holder.agent) != key_of(&by.agent) {
        Kin::Other
    } else if same_conversation && theirs.subagent == origin.subagent
        || names.is_some_and(|n| is_among(&n.own))
    {
        Kin::Own
    } else if same_conversation && theirs.subagent.is_empty()
        || names.is_some_and(|n| is_among(&n.parents))
    {
        Kin::Parent
    } else {
        Kin::Other
    }
}

/// Taken in place of a file that the parent's claim covers, so that only one subagent edits it.
fn edit_lock(file: &Resource) -> Option<Resource> {
    let (path, room) = (file.as_str(), limits::SHORT_NAME_BYTES - "editing ".len());
    Resource::lock(&format!(
        "editing {}",
        path.get(path.ceil_char_boundary(path.len().saturating_sub(room))..)?
    ))
    .ok()
}

impl Turn<'_> {
    /// The leases on a resource that are under another name than the caller's.
    fn found_on(&self, by: &Party, origin: &Origin, resource: &Resource) -> Vec<Found> {
        let leases = self.state.engine.overlapping(resource).take(LOOKED_AT);
        leases
            .filter(|(_, held)| held.holder.agent != by.agent)
            .map(|(name, held)| Found {
                kin: kin(by, origin, &held),
                id: held.lease.id,
                holder: held.holder.clone(),
                name: name.clone(),
                is_hooks: Origin::of_stored(&held.lease.origin).hook.is_some(),
                is_exclusive: held.lease.mode == Mode::Exclusive,
            })
            .collect()
    }

    /// Leaves in a hook's claim only what its conversation does not hold already.
    pub fn narrow_to_unheld(
        &mut self,
        by: &Party,
        origin: &Origin,
        claim: &mut Claim,
    ) -> Result<()> {
        let mut active = BTreeSet::new();
        for file in std::mem::take(&mut claim.resources) {
            let found = self.found_on(by, origin, &file);
            let is_uncontested = found.iter().all(|lease| lease.kin != Kin::Other);
            let covering = |kin| {
                found
                    .iter()
                    .find(|lease| lease.kin == kin && (lease.is_exclusive || is_uncontested))
            };
            if let Some(own) = covering(Kin::Own) {
                active.insert(own.holder.clone());
                let is_taken =
                    |lock: &Resource| self.state.engine.overlapping(lock).next().is_some();
                claim.resources.extend(edit_lock(&file).filter(is_taken));
            } else if let Some(parents) = covering(Kin::Parent).filter(|lease| !lease.is_hooks) {
                active.insert(parents.holder.clone());
                claim.resources.extend(edit_lock(&file));
            } else {
                if let Some(parents) = covering(Kin::Parent) {
                    let what = Selection::AnyOf(vec![parents.name.clone()]);
                    self.step(Command::Release {
                        by: parents.holder.clone(),
                        what,
                    })?;
                }
                claim.resources.push(file);
            }
        }
        active
            .into_iter()
            .try_for_each(|by| self.step(Command::Touch { by }).map(drop))
    }

    /// Hands the caller what its conversation's hook holds of a claim, with no gap for a waiter.
    /// What the claim does not name stays a hook's lease, and ends with the turn.
    pub fn adopt_hook_leases(
        &mut self,
        by: &Party,
        origin: &Origin,
        claim: &mut Claim,
    ) -> Result<()> {
        for resource in &claim.resources {
            for found in self.found_on(by, origin, resource) {
                let lease = self
                    .state
                    .engine
                    .lease(found.id)
                    .filter(|_| found.is_hooks && found.kin != Kin::Other);
                let Some(origin) = lease.map(|held| held.lease.origin.clone()) else {
                    continue;
                };
                self.step(Command::Transfer {
                    by: found.holder,
                    lease: found.id,
                    to: by.agent.clone(),
                    origin,
                })?;
                // A hook's short length is no choice of the caller's.
                claim.keep_ttl = false;
            }
        }
        Ok(())
    }

    pub(super) fn finish_turn(
        &mut self,
        by: &Party,
        origin: &Origin,
        subagents: bool,
    ) -> Result<Outcome> {
        let engine = &self.state.engine;
        let names = origin
            .hook
            .iter()
            .flat_map(|names| names.own.iter().chain(&names.parents));
        let may_hold = |agent: &str| {
            let mut names = names
                .clone()
                .map(String::as_str)
                .chain([name_of(&by.agent)]);
            key_of(agent) == key_of(&by.agent)
                && names.any(|name| is_named_after(name_of(agent), name))
        };
        let mut ending = Vec::new();
        for agent in engine.agents().filter(|agent| may_hold(agent)) {
            // A hook has no connection, and neither has a lease that was handed over.
            let holder = Party {
                agent: agent.clone(),
                session: None,
            };
            for held in engine
                .leases_matching(Some(&holder), None, LeaseId::MAX, usize::MAX)
                .leases
            {
                let theirs = Origin::of_stored(&held.lease.origin);
                let is_ours = theirs.conversation == origin.conversation
                    && (subagents || theirs.subagent == origin.subagent);
                if theirs.hook.is_some() && is_ours {
                    ending.push((holder.clone(), held.lease.resources.clone()));
                }
            }
        }
        let mut count = 0;
        for (by, resources) in ending {
            if let Reply::Released { released, .. } = self.step(Command::Release {
                by,
                what: Selection::AnyOf(resources),
            })? {
                count += released.len();
            }
        }
        Ok(Outcome::ok().with("count", count))
    }
}
