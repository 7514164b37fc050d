//! Which leases a commit would go against.

use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::protection::{Origin, is_named_after};
use leasehold_api::{Outcome, Status};
use leasehold_core::{Conflict, Held, Mode, Resource};

use super::LOOKED_AT;
use crate::store::agents;
use crate::tools::View;

impl View<'_> {
    /// `committer` is the agent that the committer has named, if any.
    pub(super) fn guard(
        self,
        origin: &Origin,
        committer: Option<&str>,
        files: &[Resource],
        deleted: bool,
    ) -> Outcome {
        let is_committers = |held: &Held<'_>| {
            let is_named = |name| is_named_after(agents::name_of(&held.holder.agent), name);
            let theirs = Origin::of_stored(&held.lease.origin);
            let is_here = theirs.checkout == origin.checkout;
            let same_conversation = origin.shares_conversation(&theirs);
            match theirs.checkout.is_empty() {
                // A subagent in a worktree of its own commits under its parent's claim.
                _ if same_conversation
                    && (is_here || theirs.subagent.is_empty() && theirs.hook.is_none()) =>
                {
                    true
                }
                // A remote agent's lease, or one that has been handed over.
                true => committer.is_some_and(is_named),
                false => is_here && committer.is_none_or(is_named),
            }
        };
        let mut conflicts = Vec::new();
        for file in files {
            let leases: Vec<_> = self
                .state
                .engine
                .overlapping(file)
                .take(LOOKED_AT)
                .collect();
            // Two agents that hold different symbols of one file must both be able to commit it.
            let has_part = !deleted
                && leases
                    .iter()
                    .any(|(_, held)| held.lease.mode == Mode::Exclusive && is_committers(held));
            let rival = leases
                .into_iter()
                .find(|(_, held)| !has_part && !is_committers(held));
            conflicts.extend(rival.map(|(name, held)| (file, name, held)));
        }
        if conflicts.is_empty() {
            return Outcome::ok();
        }
        let rows = conflicts.iter().take(ASIDE_ROWS).map(|(file, name, held)| {
            self.conflict(&Conflict {
                requested: Resource::clone(file),
                held: Resource::clone(name),
                lease: held.lease.clone(),
                holder: held.holder.clone(),
                expires_at: held.expires_at,
                last_seen: held.last_seen,
            })
        });
        Outcome::failure(
            Status::Conflict,
            "This commit touches paths that others hold.",
        )
        .with_list("conflicts", conflicts.len(), rows)
    }
}
