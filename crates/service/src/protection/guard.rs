//! Which leases a commit would go against.

use std::collections::BTreeSet;

use leasehold_api::leases::Blocked;
use leasehold_api::lists::cut_aside;
use leasehold_api::names::name_of;
use leasehold_api::protection::{Origin, is_named_after};
use leasehold_api::{Outcome, Status};
use leasehold_core::{Conflict, Held, LeaseId, Mode, Resource};

use crate::kernel::Turn;
use crate::leases::{LOOKED_AT, check_work, origin_of, rows};

pub(super) struct Commit<'a> {
    pub origin: &'a Origin,
    /// The agent that the committer has named, if any.
    pub committer: Option<&'a str>,
    /// The name of the committer's conversation, if the client knows it.
    pub caller: Option<&'a str>,
    /// The files are deleted, and not only changed.
    pub deletes: bool,
    /// The leases that the commit runs under.
    pub runs: BTreeSet<LeaseId>,
}

impl Commit<'_> {
    pub fn check(&self, turn: &Turn<'_>, files: &[Resource], arriving: &[Resource]) -> Outcome {
        let conflicts = files
            .iter()
            .filter_map(|file| self.conflict(turn, file, false));
        let here = arriving
            .iter()
            .filter_map(|file| self.conflict(turn, file, true));
        let conflicts: Vec<Conflict> = conflicts.chain(here).collect();
        if conflicts.is_empty() {
            return check_work(turn).err().unwrap_or_else(Outcome::ok);
        }
        let listed = conflicts.iter().map(|one| rows::conflict(turn, one));
        let listed = cut_aside(conflicts.len(), listed);
        let message = "This commit touches paths that others hold.";
        Outcome::failure(Status::Conflict, message).and(&Blocked {
            conflicts: listed.rows,
            conflicts_more: listed.more,
            ..Blocked::default()
        })
    }

    fn conflict(&self, turn: &Turn<'_>, file: &Resource, only_here: bool) -> Option<Conflict> {
        let mut leases: Vec<_> = turn
            .engine()
            .overlapping(file, &turn.work)
            .take(LOOKED_AT)
            .collect();
        leases.retain(|(name, held)| !held.lease.is_apart(name, &self.origin.checkout, file));
        // Two agents that hold different symbols of one file must both be able to commit it.
        let is_own_part =
            |held: &Held<'_>| held.lease.mode == Mode::Exclusive && self.owns(turn, held);
        if !self.deletes && leases.iter().any(|(_, held)| is_own_part(held)) {
            return None;
        }
        let counts = |held: &Held<'_>| {
            !only_here || origin_of(turn, held.lease).checkout == self.origin.checkout
        };
        let (name, held) = leases
            .into_iter()
            .find(|(_, held)| counts(held) && !self.owns(turn, held))?;
        // A list that was cut short may lack the committer's own lease.
        (!turn.work.is_spent()).then(|| Conflict {
            requested: file.clone(),
            held: name.clone(),
            lease: held.lease.clone(),
            holder: held.holder.clone(),
            expires_at: held.expires_at,
            last_seen: held.last_seen,
        })
    }

    fn owns(&self, turn: &Turn<'_>, held: &Held<'_>) -> bool {
        if self.runs.contains(&held.lease.id) {
            return true;
        }
        let theirs = origin_of(turn, held.lease);
        let is_here = theirs.checkout == self.origin.checkout;
        // A subagent in a worktree of its own commits under its parent's claim.
        let is_parents_claim = theirs.subagent.is_empty() && theirs.hook.is_none();
        let is_same_speaker = self.caller.is_some() && theirs.subagent == self.origin.subagent;
        if self.origin.shares_conversation(&theirs)
            && (is_here || is_parents_claim || is_same_speaker)
        {
            return true;
        }
        let is_holder = |name| is_named_after(name_of(&held.holder.agent), name);
        // A remote agent's lease has no checkout, and neither has one that was handed over.
        if theirs.checkout.is_empty() {
            return self.committer.is_some_and(is_holder) || self.caller.is_some_and(is_holder);
        }
        if self.caller.is_some() && !theirs.conversation.is_empty() {
            // The hooks of all conversations that were given one name are named after it.
            return is_here && self.committer == Some(name_of(&held.holder.agent));
        }
        is_here && self.committer.is_none_or(is_holder)
    }
}
