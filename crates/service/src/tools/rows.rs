//! The rows that several results share.

use leasehold_api::protection::Origin;
use leasehold_api::{Object, Outcome, names, time};
use leasehold_core::{Held, Mode, Resource, ResourceKind, Timestamp, Waiter};
use serde_json::Value;

use super::View;
use crate::store::history::Entry;

/// A row is built as a result is, but has no status.
pub(crate) fn row() -> Outcome {
    Outcome(Object::new())
}

pub(super) trait Fields: Sized {
    /// Paths in one field, and locks, if there are any, in another.
    fn with_resources(self, paths: &str, locks: &str, resources: &[Resource]) -> Self;
    /// A few of the resources, for a row that is only an aside.
    fn with_some_resources(self, resources: &[Resource]) -> Self;
    /// The one resource that a row is about.
    fn with_resource(self, resource: &Resource) -> Self;
    fn with_mode(self, mode: Mode) -> Self;
    fn with_origin(self, stored: &str) -> Self;
    fn with_expiry(self, now: Timestamp, expires_at: Timestamp) -> Self;
}

/// The lead's lock is claimed as a path, and shown as one.
pub(super) fn is_lock(resource: &Resource) -> bool {
    resource.kind() == ResourceKind::Lock && !resource.is_lead()
}

fn names_of(resources: &[Resource], locks: bool) -> Vec<&str> {
    resources
        .iter()
        .filter(|resource| is_lock(resource) == locks)
        .map(Resource::as_str)
        .collect()
}

impl Fields for Outcome {
    fn with_resources(self, paths: &str, locks: &str, resources: &[Resource]) -> Self {
        let (path_names, lock_names) = (names_of(resources, false), names_of(resources, true));
        let listed = self.with_list(paths, path_names.len(), path_names);
        if lock_names.is_empty() {
            listed
        } else {
            listed.with_list(locks, lock_names.len(), lock_names)
        }
    }

    fn with_some_resources(self, resources: &[Resource]) -> Self {
        let (paths, locks) = (names_of(resources, false), names_of(resources, true));
        self.with("paths", Vec::<Value>::new())
            .with_aside("paths", paths.len(), paths)
            .with_aside("locks", locks.len(), locks)
    }

    fn with_resource(self, resource: &Resource) -> Self {
        self.with("path", resource.as_str())
            .with_some("lock", is_lock(resource).then(|| resource.as_str()))
    }

    fn with_mode(self, mode: Mode) -> Self {
        self.with_some("mode", (mode == Mode::Shared).then_some("shared"))
    }

    fn with_origin(self, stored: &str) -> Self {
        let Origin {
            checkout,
            branch,
            conversation,
            hook,
            ..
        } = Origin::of_stored(stored);
        let known = |text: String| (!text.is_empty()).then_some(text);
        self.with_some("checkout", known(checkout))
            .with_some("branch", known(branch))
            .with_some("conversation", known(conversation))
            .with_some("hook", hook.map(|_| true))
    }

    fn with_expiry(self, now: Timestamp, expires_at: Timestamp) -> Self {
        self.with("expires_at", time::format(expires_at))
            .with("expires_in_secs", time::secs_between(now, expires_at))
    }
}

impl<'a> View<'a> {
    pub fn name(self, agent: &'a str) -> &'a str {
        self.state.agents.show(agent)
    }

    /// Adds all that there is to say of a lease, with its id under `id_field`.
    pub(super) fn lease(self, to: Outcome, id_field: &str, held: Held<'a>) -> Outcome {
        let Held {
            lease,
            holder,
            expires_at,
            last_seen,
        } = held;
        to.with(id_field, names::claim_id(lease.id))
            .with("owner", self.name(&holder.agent))
            .with_resources("paths", "locks", &lease.resources)
            .with_mode(lease.mode)
            .with("reason", &*lease.reason)
            .with("claimed_at", time::format(lease.claimed_at))
            .with_expiry(self.now, expires_at)
            .with("ttl_secs", lease.ttl_ms / 1_000)
            .with("last_seen", time::format(last_seen))
            .with("fence", lease.fence)
            .with_origin(&lease.origin)
    }

    pub(super) fn waiter(self, waiter: &'a Waiter) -> Outcome {
        row()
            .with("agent", self.name(&waiter.party.agent))
            .with_some_resources(&waiter.claim.resources)
            .with_mode(waiter.claim.mode)
            .with("reason", &*waiter.claim.reason)
            .with("since", time::format(waiter.since))
            .with("waited_secs", time::secs_between(waiter.since, self.now))
            .with_some("kept", waiter.kept.then_some(true))
    }

    pub fn entry(self, entry: &'a Entry) -> Value {
        let listed = row()
            .with("seq", entry.seq)
            .with("at", time::format(entry.at))
            .with("event", &*entry.event)
            .with("agent", self.name(&entry.agent))
            .with_resources("paths", "locks", &entry.resources);
        listed
            .with_some(
                "paths_more",
                entry
                    .size
                    .checked_sub(entry.resources.len())
                    .filter(|more| *more > 0),
            )
            .with_mode(entry.mode)
            .with("reason", &*entry.reason)
            .with_some("claim_id", entry.lease.map(|(id, _)| names::claim_id(id)))
            .with_some("fence", entry.lease.map(|(_, fence)| fence))
            .with_some("by", entry.by.as_deref().map(|by| self.name(by)))
            .with_some("why", entry.why.as_deref())
            .with_some("waited_ms", entry.waited_ms)
            .into()
    }
}
