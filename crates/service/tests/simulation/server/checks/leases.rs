//! A project's leases: exclusive, all or nothing, durable, finite, never early, once and fenced.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Commit;
use crate::coverage::Coverage;
use crate::names::{Resource, Resources, any_overlap, clash};
use crate::outcome::{Outcome, instant, resources, text};
use crate::server::Case;
use crate::server::requests::{Action, Agent, Request, tagged};
use crate::server::stored::{Lease, Stored};

#[derive(Default)]
pub struct Leases {
    last_fence: u64,
    ids: BTreeSet<String>,
    /// For each claim that was granted, where the history stood after that commit.
    granted_by: BTreeMap<usize, u64>,
}

fn resources_of(event: &Value) -> Resources {
    resources(&event["paths"], &event["locks"])
}

fn held<'a>(
    stored: &'a Stored,
    agent: &'a Agent,
    resource: Resource,
) -> impl Iterator<Item = &'a Lease> {
    let leases = stored.leases.iter();
    leases.filter(move |lease| lease.owner == *agent && lease.resources.contains(&resource))
}

impl Commit<'_> {
    /// Whether the history has one of these events for the agent's resource.
    fn has_event(&self, kinds: &[&str], agent: &Agent, resource: Resource) -> bool {
        self.after.events.iter().any(|event| {
            kinds.iter().any(|kind| event["event"] == *kind)
                && Agent::of_row(event, "agent") == *agent
                && resources_of(event).contains(&resource)
        })
    }

    /// The requests that may have given the agent's resource a new length.
    fn claims_of(&self, agent: &Agent, resource: Resource) -> impl Iterator<Item = usize> {
        let names_it = move |request: &&Request| match &request.action {
            Action::Claim { resources, .. } => resources.contains(&resource),
            action => matches!(action, Action::Pull { claim: true, .. }),
        };
        let own = self.causes().filter(move |request| request.agent == *agent);
        own.filter(names_it).map(|request| request.number)
    }

    /// Whether the agent has the resource until this time, or has lost it for a recorded reason.
    /// A claim other than `promised_by` may have set an earlier time.
    fn lasts(
        &self,
        agent: &Agent,
        resource: Resource,
        until: u64,
        promised_by: Option<usize>,
    ) -> bool {
        let is_claimed_again = self
            .claims_of(agent, resource)
            .any(|claim| Some(claim) != promised_by);
        held(self.after, agent, resource).any(|lease| lease.expires_at >= until || is_claimed_again)
            || self.has_event(&["released", "expired", "broken"], agent, resource)
    }
}

impl Leases {
    /// This holds for a fleet too.
    pub(super) fn check_fences(&mut self, commit: &Commit<'_>) {
        for event in &commit.after.events {
            // A path that joins a lease is granted under that lease's fence.
            if event["event"] == "granted" && self.ids.insert(text(&event["claim_id"])) {
                let fence = event["fence"].as_u64().unwrap();
                assert!(fence > self.last_fence, "fenced: {event}");
                self.last_fence = fence;
            }
        }
    }

    pub(super) fn check(&mut self, commit: &Commit<'_>, coverage: &mut Coverage<Case>) {
        exclusive(&commit.after.leases, coverage);
        for event in &commit.after.events {
            self.check_cause(commit, event, coverage);
        }
        for lease in &commit.before.leases {
            for resource in &lease.resources {
                assert!(
                    commit.lasts(&lease.owner, *resource, lease.expires_at, None),
                    "never early: {resource:?} of {lease:?} is now in {:?}",
                    commit.after.leases
                );
            }
        }
        for lease in &commit.after.leases {
            assert!(
                lease.expires_at > commit.now,
                "finite: {lease:?} is overdue"
            );
            assert!(
                lease.fence <= self.last_fence,
                "fenced: {lease:?} was never granted"
            );
            for resource in &lease.resources {
                assert!(
                    held(commit.before, &lease.owner, *resource)
                        .next()
                        .is_some()
                        || commit.has_event(&["granted"], &lease.owner, *resource),
                    "durable: {resource:?} of {lease:?} came from nowhere"
                );
            }
        }
        for (request, told) in commit.decided() {
            if told.result.0.contains_key("new_paths") {
                check_grant(commit, request, &told.result);
                coverage.count(if told.has_waited {
                    Case::GrantAfterWait
                } else {
                    Case::Grant
                });
            } else if matches!(request.action, Action::Release(_)) && told.result.is_ok() {
                check_release(commit, request);
            } else if told.result.0.contains_key("conflicts") {
                coverage.count(Case::Conflict);
            }
        }
    }

    fn check_cause(&mut self, commit: &Commit<'_>, event: &Value, coverage: &mut Coverage<Case>) {
        let (agent, named) = (Agent::of_row(event, "agent"), resources_of(event));
        let mut own = commit.causes().filter(|request| request.agent == agent);
        let has_cause = match event["event"].as_str().unwrap() {
            "granted" => {
                let source = &commit.requests[tagged(&event["reason"]).unwrap()];
                match &source.action {
                    Action::Claim { resources, .. } => {
                        let seq = commit.after.last_seq;
                        let first = *self.granted_by.entry(source.number).or_insert(seq);
                        assert_eq!(first, seq, "once: {source:?} was granted again");
                        own.any(|request| request.number == source.number)
                            && named.is_subset(resources)
                    }
                    Action::CreateTask { paths, .. } => {
                        own.any(|request| {
                            matches!(request.action, Action::Pull { claim: true, .. })
                        }) && named.is_subset(paths)
                    }
                    _ => false,
                }
            }
            "released" => {
                coverage.count(Case::Release);
                own.any(|request| {
                    matches!(&request.action, Action::Release(all) if all.is_empty() || named.is_subset(all))
                })
            }
            "broken" => {
                coverage.count(Case::Break);
                commit.causes().any(|request| {
                    matches!(&request.action, Action::Break { claim_id } if event["claim_id"] == *claim_id)
                })
            }
            "expired" => {
                coverage.count(Case::Expiry);
                let mut leases = commit.before.leases.iter();
                leases.any(|lease| event["claim_id"] == lease.id && lease.expires_at <= commit.now)
            }
            _ => true,
        };
        assert!(
            has_cause,
            "all or nothing, once, never early: nothing explains {event}"
        );
    }
}

fn check_grant(commit: &Commit<'_>, request: &Request, result: &Outcome) {
    let asked = match &request.action {
        Action::Claim { resources, .. } => resources.clone(),
        _ => resources(&result.get("task")["paths"], &Value::Null),
    };
    let new = resources(result.get("new_paths"), result.get("new_locks"));
    let renewed = resources(result.get("renewed_paths"), result.get("renewed_locks"));
    assert_eq!(&new | &renewed, asked, "all or nothing: {result:?}");
    let until = instant(result.get("expires_at"));
    for resource in asked {
        assert!(
            until > commit.now
                && commit.lasts(&request.agent, resource, until, Some(request.number)),
            "durable: {request:?} is not in {:?}",
            commit.after.leases
        );
    }
}

fn check_release(commit: &Commit<'_>, request: &Request) {
    let result = request.outcome.as_ref().unwrap();
    for resource in resources(result.get("released"), result.get("released_locks")) {
        // What another of the agent's clients holds, while it is connected, is not this one's.
        let leases = held(commit.after, &request.agent, resource);
        let is_released = |lease: &Lease| {
            let mut events = commit.after.events.iter();
            events.any(|event| {
                event["event"] == "released"
                    && event["claim_id"] == lease.id
                    && resources_of(event).contains(&resource)
            })
        };
        assert!(
            commit.has_event(&["released"], &request.agent, resource)
                && (commit.has_event(&["granted"], &request.agent, resource)
                    || !leases.into_iter().any(is_released)),
            "durable: {resource:?} is still held after {request:?}"
        );
    }
}

fn exclusive(leases: &[Lease], coverage: &mut Coverage<Case>) {
    for (at, one) in leases.iter().enumerate() {
        for other in &leases[..at] {
            if one.owner == other.owner || (one.shared && other.shared) {
                continue;
            }
            for held in &one.resources {
                let meets = |theirs: &Resource| {
                    clash(
                        (*held, one.zone.as_deref()),
                        (*theirs, other.zone.as_deref()),
                    )
                };
                assert!(
                    !other.resources.iter().any(meets),
                    "exclusive: {one:?} and {other:?}"
                );
            }
            if any_overlap(&one.resources, &other.resources) {
                coverage.count(Case::GrantBesideZone);
            }
        }
    }
}
