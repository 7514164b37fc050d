//! A run under a lease that its caller holds already. Waiting for that lease would never end, so
//! the run borrows it: it claims a lock named after the lease, which admits one borrower at a time.

use leasehold_api::leases::{
    Blocked, ClaimArgs, ClaimCheck, ClaimCheckArgs, LeaseMode, OneLease, Resources,
};
use leasehold_api::scopes::Scope;
use leasehold_api::{Outcome, Status};
use leasehold_client::Client;
use leasehold_core::{Resource, ResourceKind, fold, has_extension};

use crate::call::quietly_in;

/// A lease that a run may borrow.
pub struct Outer {
    pub lease: OneLease,
    /// It is an enclosing run's, which renews it. Otherwise it is the caller's own claim.
    pub is_of_run: bool,
}

impl Outer {
    /// Returns `None` if the lease has ended.
    pub async fn find(client: &Client, scope: Scope, id: &str, is_of_run: bool) -> Option<Self> {
        let lease = check(client, scope, id, None).await.ok()?;
        Some(Self { lease, is_of_run })
    }

    /// The lease as it is now, unless it has ended or changed hands.
    pub async fn check(&self, client: &Client) -> Result<OneLease, Outcome> {
        let OneLease {
            claim_id, lease, ..
        } = &self.lease;
        check(client, lease.scope, claim_id, Some(lease.fence)).await
    }

    /// Takes what this lease covers out of a claim, and puts the borrower's lock in its place.
    /// Returns whether it covered anything.
    pub fn lend(&self, client: &Client, claim: &mut ClaimArgs) -> Result<bool, Outcome> {
        let checkout = client.checkouts.select(None)?;
        let as_path =
            |typed: &str| Resource::path(&client.checkouts.resolve(&checkout, typed)?).ok();
        let mode = claim.mode.unwrap_or_default();
        let lent_pools = self.chosen_for(claim).is_some();
        if lent_pools {
            claim.locks.take_if(|_| claim.slots.is_some());
            (claim.any_of, claim.slots, claim.count) = (None, None, None);
        } else if claim.slots.is_some() {
            // The borrower's lock would have slots too.
            return Ok(false);
        }
        let lent_paths = self.take_covered(&mut claim.paths, as_path, mode)?;
        let lent_locks =
            self.take_covered(&mut claim.locks, |name| Resource::lock(name).ok(), mode)?;
        let is_lent = lent_pools || lent_paths || lent_locks;
        if is_lent {
            let lock = format!("borrowing {}", self.lease.claim_id);
            claim.locks.get_or_insert_default().push(lock);
        }
        Ok(is_lent)
    }

    /// What a claim's `chosen` would be, if this lease has all that it wants from pools.
    pub fn chosen_for(&self, claim: &ClaimArgs) -> Option<Vec<String>> {
        let lease = &self.lease.lease;
        let is_held = |name: &&String| {
            let name = fold(name.trim());
            lease.resources.locks.iter().any(|held| fold(held) == name)
        };
        let wanted = members_wanted(claim);
        let members = claim.any_of.iter().flatten().filter(is_held).take(wanted);
        let mut chosen = Vec::from_iter(members.cloned());
        let mut is_met = chosen.len() == wanted && lease.mode == LeaseMode::Exclusive;
        if claim.slots.is_some() {
            let slots = if wanted == 0 { count(claim) } else { 1 };
            is_met &=
                claim.locks.iter().flatten().all(|it| is_held(&it)) && lease.slots.len() >= slots;
            chosen.extend(lease.slots.iter().take(slots).map(usize::to_string));
        }
        (is_met && !chosen.is_empty()).then_some(chosen)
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
                // A slot is only a part of its lock.
                let is_whole =
                    wanted.kind() != ResourceKind::Lock || self.lease.lease.slots.is_empty();
                if is_strong_enough && is_whole && held.iter().any(|held| covers(held, &wanted)) {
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

fn count(claim: &ClaimArgs) -> usize {
    claim
        .count
        .and_then(|count| count.try_into().ok())
        .unwrap_or(1)
}

/// How many of a claim's `chosen` are members of its `any_of`.
pub fn members_wanted(claim: &ClaimArgs) -> usize {
    claim.any_of.as_ref().map_or(0, |_| count(claim))
}

/// The ids of the caller's own leases that stood in the way of a claim.
pub fn own_leases(refusal: &Outcome, caller: &str) -> Vec<String> {
    let conflicts = refusal.part::<Blocked>().unwrap_or_default().conflicts;
    let own = conflicts.into_iter().filter(|row| row.owner == caller);
    own.map(|row| row.claim_id).collect()
}

async fn check(
    client: &Client,
    scope: Scope,
    id: &str,
    fence: Option<u64>,
) -> Result<OneLease, Outcome> {
    let args = ClaimCheckArgs {
        claim_id: id.to_owned(),
        fence: fence.map(crate::arguments::integer),
    };
    quietly_in::<ClaimCheck>(client, scope, &args).await.reply()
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
