//! The promises, checked against what the project said and holds. These checks use none of the
//! model's rules, so a mistake that the two share is still caught.

use std::collections::BTreeMap;
use std::rc::Rc;

use leasehold_api::{Status, time};
use serde_json::Value;

use crate::names::{Resource, clash, wholes};
use crate::outcome::{Outcome, resources, rows};
use crate::project::calls::{Call, Request};
use crate::project::compare::{Observed, lease_id};
use crate::project::model::{Lease, Verdict};
use crate::project::universe::{Agent, Party};

/// Fields that ride along on any result, and are no part of its outcome.
const NEWS: [&str; 3] = ["lost", "expiring", "waiting_for_you"];

/// A lapse that no client has heard of.
#[derive(Debug)]
pub struct Untold {
    holder: Party,
    /// It was in a result, which may have been lost.
    sent: bool,
    /// It happened before the batch under way.
    due: bool,
}

#[derive(Default)]
pub struct Promises {
    last_seq: u64,
    last_fence: u64,
    outcomes: BTreeMap<(Agent, String), (Rc<Request>, Outcome)>,
    /// Until when each agent was last told that it holds each resource.
    told: BTreeMap<(Agent, Resource), u64>,
    /// By history number.
    pub untold: BTreeMap<u64, Untold>,
}

impl Promises {
    /// `calls` are those of the replies. `lapsed` says through which client each lapsed lease was held.
    pub fn check_commit(
        &mut self,
        now: u64,
        observed: &Observed<'_>,
        calls: &[Rc<Call>],
        lapsed: &[Lease],
    ) {
        exclusive(&observed.leases);
        let mut grants: BTreeMap<(Agent, Resource), u64> = BTreeMap::new();
        for (reply, call) in observed.replies.iter().zip(calls) {
            let Some((result, _)) = reply
                .result
                .as_ref()
                .filter(|_| reply.verdict != Verdict::Superseded)
            else {
                continue;
            };
            if let (true, Verdict::Granted { new, renewed, .. }) =
                (self.once(&call.request, result), &reply.verdict)
            {
                let until = time::parse(result.get("expires_at").as_str().unwrap()).unwrap();
                assert!(until > now, "a grant has ended already: {result:?}");
                for resource in new | renewed {
                    let told = grants
                        .entry((call.request.agent, resource))
                        .or_insert(until);
                    *told = until.min(*told);
                }
            }
        }
        self.told.extend(grants);
        self.untold
            .values_mut()
            .for_each(|untold| untold.due = true);
        for event in &observed.events {
            self.follow(now, event, lapsed);
        }
        self.finite_and_never_early(now, &observed.leases);
    }

    /// Returns whether this is the request's first outcome.
    fn once(&mut self, request: &Rc<Request>, result: &Outcome) -> bool {
        let Some(key) = request.key.clone() else {
            return true;
        };
        // Neither is kept: one is about the key itself, and the other may come before the look-up.
        if matches!(result.status(), Status::Invalid | Status::Denied) {
            return false;
        }
        let mut outcome = result.clone();
        outcome
            .0
            .retain(|field, _| !NEWS.contains(&field.trim_end_matches("_more")));
        let Some((original, first)) = self.outcomes.get(&(request.agent, key.clone())) else {
            self.outcomes
                .insert((request.agent, key), (request.clone(), outcome));
            return true;
        };
        assert_eq!(&outcome, first, "once: two outcomes of {request:?}");
        assert!(
            original == request || first.status() == Status::Cancelled,
            "once: {request:?} is not {original:?}"
        );
        false
    }

    fn follow(&mut self, now: u64, event: &Value, lapsed: &[Lease]) {
        self.last_seq += 1;
        assert_eq!(
            event["seq"], self.last_seq,
            "durable: the history has a gap or a repeat"
        );
        let (kind, id) = (
            event["event"].as_str().unwrap(),
            lease_id(&event["claim_id"]),
        );
        let fence = event["fence"].as_u64();
        // A path that joins a lease is granted under that lease's fence.
        let is_new_lease =
            kind == "granted" && id == fence && id.is_some_and(|id| id > self.last_fence);
        if is_new_lease || kind == "transferred" {
            assert_eq!(
                fence,
                Some((self.last_fence + 1).max(now * 1_000)),
                "fenced: {event}"
            );
            self.last_fence = fence.unwrap();
        }
        if let "released" | "broken" | "transferred" = kind {
            let giver = Agent::shown(
                event[if kind == "transferred" { "by" } else { "agent" }]
                    .as_str()
                    .unwrap(),
            );
            for resource in resources(&event["paths"], &event["locks"]) {
                self.told.remove(&(giver, resource));
            }
        }
        if let "expired" | "broken" = kind {
            let lease = lapsed.iter().find(|lease| Some(lease.id) == id).unwrap();
            // A hook's lease that runs out is no news unless another agent has had it since.
            if kind == "expired" && lease.hook_in.is_some() {
                return;
            }
            self.untold.insert(
                self.last_seq,
                Untold {
                    holder: lease.holder.clone(),
                    sent: false,
                    due: false,
                },
            );
        }
    }

    fn finite_and_never_early(&mut self, now: u64, leases: &[Lease]) {
        for lease in leases {
            assert!(
                lease.deadline() > now,
                "finite: {lease:?} is overdue at {now}"
            );
        }
        self.told.retain(|_, until| *until > now);
        for ((agent, resource), until) in &self.told {
            let lasts = |lease: &Lease| {
                lease.holder.agent == *agent
                    && wholes(&lease.resources).contains(resource)
                    && lease.deadline() >= *until
            };
            assert!(
                leases.iter().any(lasts),
                "never early: {agent:?} was promised {resource:?} until {until}"
            );
        }
    }

    /// Checks a result's `lost`. Returns the untold lapses that it reports, each with whether it
    /// was sent before.
    pub fn check_lost(&mut self, to: &Party, result: &Outcome) -> Vec<(u64, bool)> {
        let listed = rows(result.get("lost"));
        for row in listed {
            assert_eq!(
                Agent::shown(row["owner"].as_str().unwrap()),
                to.agent,
                "apart: told of another's loss"
            );
        }
        let mut reported = Vec::new();
        for (seq, untold) in self
            .untold
            .iter_mut()
            .filter(|(_, untold)| untold.holder.agent == to.agent)
        {
            if listed.iter().any(|row| row["id"] == *seq) || !result.get("lost_more").is_null() {
                reported.push((*seq, std::mem::replace(&mut untold.sent, true)));
            } else if !matches!(result.status(), Status::Cancelled | Status::Denied)
                && untold.due
                && !untold.sent
            {
                let is_for_another_client = untold.holder.session.is_some() && untold.holder != *to;
                assert!(
                    is_for_another_client,
                    "told: {result:?} leaves out lapse {seq} of {to:?}"
                );
            }
        }
        reported
    }
}

fn exclusive(leases: &[Lease]) {
    for (at, one) in leases.iter().enumerate() {
        for other in leases[..at]
            .iter()
            .filter(|other| other.holder.agent != one.holder.agent)
        {
            let meets = |held: &Resource| {
                let mut theirs = other.resources.iter();
                theirs.any(|theirs| clash((*held, one.zone), (*theirs, other.zone)))
            };
            assert!(
                (one.shared && other.shared) || !one.resources.iter().any(meets),
                "exclusive: {one:?} and {other:?}"
            );
        }
    }
}
