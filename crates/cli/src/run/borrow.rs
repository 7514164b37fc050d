//! A run under a lease that its caller holds already. Waiting for that lease would never end, so
//! the run borrows it: it claims a lock named after the lease, which admits one borrower at a time.

use leasehold_api::leases::{
    Blocked, ClaimArgs, ClaimCheck, ClaimCheckArgs, LeaseMode, OneLease, Resources,
};
use leasehold_api::{Outcome, Status};
use leasehold_client::Client;
use leasehold_core::{Resource, ResourceKind, has_extension};

use crate::call::quietly;

/// A lease that a run may borrow.
pub struct Outer {
    pub lease: OneLease,
    /// It is an enclosing run's, which renews it. Otherwise it is the caller's own claim.
    pub is_of_run: bool,
}

impl Outer {
    /// Returns `None` if the lease has ended.
    pub async fn find(client: &Client, id: &str, is_of_run: bool) -> Option<Self> {
        let lease = check(client, id, None).await.ok()?;
        Some(Self { lease, is_of_run })
    }

    /// The lease as it is now, unless it has ended or changed hands.
    pub async fn check(&self, client: &Client) -> Result<OneLease, Outcome> {
        check(client, &self.lease.claim_id, Some(self.lease.lease.fence)).await
    }

    /// Takes what this lease covers out of a claim, and puts the borrower's lock in its place.
    /// Returns whether it covered anything.
    pub fn lend(&self, client: &Client, claim: &mut ClaimArgs) -> Result<bool, Outcome> {
        let checkout = client.checkouts.select(None)?;
        let as_path =
            |typed: &str| Resource::path(&client.checkouts.resolve(&checkout, typed)?).ok();
        let mode = claim.mode.unwrap_or_default();
        let lent_paths = self.take_covered(&mut claim.paths, as_path, mode)?;
        let lent_locks =
            self.take_covered(&mut claim.locks, |name| Resource::lock(name).ok(), mode)?;
        if lent_paths || lent_locks {
            let lock = format!("borrowing {}", self.lease.claim_id);
            claim.locks.get_or_insert_default().push(lock);
        }
        Ok(lent_paths || lent_locks)
    }

    fn take_covered(
        &self,
        names: &mut Option<Vec<String>>,
        read: impl Fn(&str) -> Option<Resource>,
        mode: LeaseMode,
    ) -> Result<bool, Outcome> {
        let held = resources(&self.lease.lease.resources);
        let is_shared = self.lease.lease.mode == LeaseMode::Shared;
        let is_strong_enough = !is_shared || mode == LeaseMode::Shared;
        let are_both_shared = is_shared && mode == LeaseMode::Shared;
        let mut is_any_covered = false;
        for name in names.take().unwrap_or_default() {
            // The claim itself refuses a name that cannot be read.
            if let Some(wanted) = read(&name) {
                if is_strong_enough && held.iter().any(|held| covers(held, &wanted)) {
                    is_any_covered = true;
                    continue;
                }
                if !are_both_shared && held.iter().any(|held| held.overlaps(&wanted)) {
                    return Err(self.too_little(&wanted));
                }
            }
            names.get_or_insert_default().push(name);
        }
        Ok(is_any_covered)
    }

    fn too_little(&self, wanted: &Resource) -> Outcome {
        let holder = if self.is_of_run {
            "the run around this one"
        } else {
            "your own claim"
        };
        Outcome::failure(
            Status::Conflict,
            format!(
                "This run would wait for {holder}, {}, which holds only a part of {wanted}, or \
                 holds it shared. Have that lease cover all that this run needs.",
                self.lease.claim_id
            ),
        )
    }
}

/// The ids of the caller's own leases that stood in the way of a claim.
pub fn own_leases(refusal: &Outcome, caller: &str) -> Vec<String> {
    let conflicts = refusal.part::<Blocked>().unwrap_or_default().conflicts;
    let own = conflicts.into_iter().filter(|row| row.owner == caller);
    own.map(|row| row.claim_id).collect()
}

async fn check(client: &Client, id: &str, fence: Option<u64>) -> Result<OneLease, Outcome> {
    let args = ClaimCheckArgs {
        claim_id: id.to_owned(),
        fence: fence.map(crate::arguments::integer),
    };
    quietly::<ClaimCheck>(client, &args).await.reply()
}

fn resources(names: &Resources) -> Vec<Resource> {
    let paths = names.paths.iter().map(|path| Resource::path(path));
    let locks = names.locks.iter().map(|name| Resource::lock(name));
    paths.chain(locks).flatten().collect()
}

fn covers(held: &Resource, wanted: &Resource) -> bool {
    let is_one_file = wanted.kind() != ResourceKind::Pattern
        && !wanted.is_marked_directory()
        && has_extension(wanted.split_anchor().0);
    let is_matched = held.kind() == ResourceKind::Pattern && is_one_file && held.overlaps(wanted);
    held.key() == wanted.key() || held.contains(wanted) || is_matched
}
