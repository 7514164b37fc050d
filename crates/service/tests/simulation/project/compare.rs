//! Reads what the project did in the model's terms, and says where the two differ.

use std::fmt::Debug;

use leasehold_api::Status;
use leasehold_api::names::parse_claim_id;
use leasehold_api::protection::Origin;
use leasehold_api::wire::ServerFrame;
use leasehold_core::{Engine, Mode, Renewal, ResourceKind};
use leasehold_service::Output;
use serde_json::Value;

use crate::names::{Resource, Resources};
use crate::outcome::{Outcome, resources, rows};
use crate::project::calls::CHECKOUTS;
use crate::project::model::{Lease, Model, Verdict};
use crate::project::universe::{Agent, Party};

/// A frame that answers a call.
pub struct Reply<'a> {
    /// Its place among the batch's frames.
    pub order: usize,
    pub line: &'a str,
    pub id: u64,
    pub verdict: Verdict,
    pub result: Option<(Outcome, Option<u64>)>,
}

/// All that a committed batch shows.
pub struct Observed<'a> {
    /// By call.
    pub replies: Vec<Reply<'a>>,
    pub events: Vec<Value>,
    pub leases: Vec<Lease>,
    engine: &'a Engine,
}

fn resource_of(row: &Value) -> Resource {
    Resource::shown(row["path"].as_str().unwrap(), row.get("lock").is_some())
}

pub fn lease_id(claim_id: &Value) -> Option<u64> {
    parse_claim_id(claim_id.as_str()?).unwrap()
}

fn verdict(result: &Outcome) -> Verdict {
    let has = |field| result.0.contains_key(field);
    let number = |field| result.get(field).as_u64().unwrap();
    match result.status() {
        Status::Ok if has("new_paths") => Verdict::Granted {
            created: lease_id(result.get("claim_id")),
            fence: number("fence"),
            new: resources(result.get("new_paths"), result.get("new_locks")),
            renewed: resources(result.get("renewed_paths"), result.get("renewed_locks")),
        },
        Status::Ok if has("released") => Verdict::Released(resources(
            result.get("released"),
            result.get("released_locks"),
        )),
        Status::Ok if has("count") => Verdict::Renewed {
            count: number("count") as usize,
        },
        Status::Ok if has("fence") => Verdict::Lease {
            id: lease_id(result.get("claim_id")).unwrap(),
            fence: number("fence"),
        },
        Status::Conflict if has("conflicts") => {
            let pair = |row: &Value| (resource_of(row), lease_id(&row["claim_id"]).unwrap());
            Verdict::Refused {
                conflicts: (!has("conflicts_truncated"))
                    .then(|| rows(result.get("conflicts")).iter().map(pair).collect()),
                ahead: rows(result.get("queued_behind")).len(),
                deadlock: has("deadlock"),
                position: has("position").then(|| number("position") as usize),
            }
        }
        Status::Cancelled if result.message().contains("sent again") => Verdict::Superseded,
        status => Verdict::Only(status),
    }
}

fn party(party: &leasehold_core::Party) -> Party {
    Party {
        agent: Agent::shown(&party.agent),
        session: party.session.as_deref().map(str::to_owned),
    }
}

fn held(names: &[leasehold_core::Resource]) -> Resources {
    names
        .iter()
        .map(|name| match name.slot_number() {
            Some(number) => Resource::Slot(number),
            None => Resource::shown(name.as_str(), name.kind() == ResourceKind::Lock),
        })
        .collect()
}

fn checkout(name: &str) -> Option<&'static str> {
    CHECKOUTS.into_iter().find(|known| *known == name)
}

fn leases(engine: &Engine) -> Vec<Lease> {
    let snapshot = engine.snapshot();
    let read = |stored: &leasehold_core::Lease| {
        let live = engine.lease(stored.id).unwrap();
        let seat = snapshot.seats.iter().find(|seat| seat.id == stored.seat);
        let lease = Lease {
            id: stored.id,
            fence: stored.fence,
            holder: party(live.holder),
            resources: held(&stored.resources),
            shared: stored.mode == Mode::Shared,
            reason: stored.reason.to_string(),
            ttl_ms: stored.ttl_ms,
            fixed: stored.renewal == Renewal::Explicit,
            renewed_at: stored
                .renewed_at
                .max(seat.map_or(0, |seat| seat.renewed_at)),
            seen_at: live.last_seen,
            hook_in: checkout(&Origin::of_stored(&stored.origin).checkout),
            zone: checkout(&stored.zone),
        };
        assert_eq!(
            live.expires_at,
            lease.deadline(),
            "finite: the deadline of {lease:?}"
        );
        lease
    };
    snapshot.leases.iter().map(|stored| read(stored)).collect()
}

fn same<T: PartialEq + Debug>(what: &str, project: Vec<T>, model: Vec<T>) -> Result<(), String> {
    match (0..project.len().max(model.len())).find(|at| project.get(*at) != model.get(*at)) {
        Some(at) => Err(format!(
            "{what} differ\nproject: {:?}\n  model: {:?}",
            project.get(at),
            model.get(at)
        )),
        None => Ok(()),
    }
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort();
    items
}

impl<'a> Observed<'a> {
    pub fn new(output: &'a Output, engine: &'a Engine) -> Self {
        let reply = |(order, (line, frame)): (usize, &'a (String, ServerFrame))| match frame {
            ServerFrame::Result { id, result, mark } => Some(Reply {
                order,
                line,
                id: *id,
                verdict: verdict(&Outcome(result.to_object())),
                result: Some((Outcome(result.to_object()), *mark)),
            }),
            ServerFrame::Queued { id, position } => Some(Reply {
                order,
                line,
                id: *id,
                verdict: Verdict::Queued {
                    position: *position,
                },
                result: None,
            }),
            _ => None,
        };
        let mut replies: Vec<Reply<'_>> =
            output.frames.iter().enumerate().filter_map(reply).collect();
        replies.sort_by_key(|reply| (reply.id, reply.result.is_some()));
        let event = |frame: &'a ServerFrame| match frame {
            ServerFrame::Event(event) => Some(serde_json::json!(event)),
            // Repeated refusals are escalated.
            ServerFrame::BoardChanged {} => None,
            ServerFrame::LeasesChanged {} => None,
            other => panic!("{other:?} is no event"),
        };
        Self {
            replies,
            events: output.events.iter().filter_map(event).collect(),
            leases: leases(engine),
            engine,
        }
    }

    /// Leaves the model's answers in the order of `replies`.
    ///
    /// A lease's times may run ahead of the model's, up to `leeway` for its holder, and the model
    /// then takes them over. They may never be behind.
    pub fn check(&self, model: &mut Model, leeway: impl Fn(Agent) -> u64) -> Result<(), String> {
        model.effects.answers.sort_by_key(|answer| {
            (
                answer.call.id,
                !matches!(answer.verdict, Verdict::Queued { .. }),
            )
        });
        let answers = &model.effects.answers;
        same(
            "replies",
            Vec::from_iter(
                self.replies
                    .iter()
                    .map(|reply| (reply.line, reply.id, &reply.verdict)),
            ),
            Vec::from_iter(answers.iter().map(|answer| {
                (
                    answer.call.line.id.as_str(),
                    answer.call.id,
                    &answer.verdict,
                )
            })),
        )?;
        for (reply, answer) in self.replies.iter().zip(answers) {
            let Some((result, _)) = reply
                .result
                .as_ref()
                .filter(|(result, _)| result.get("lost_more").is_null())
            else {
                continue;
            };
            // A recorded lapse of the same resource may stand in for a replay's own row.
            let lost = rows(result.get("lost")).iter();
            let ended = lost
                .filter(|row| row["cause"] == "ended" || answer.ended.contains(&resource_of(row)));
            same(
                "the ended parts of a replayed grant",
                Vec::from_iter(Resources::from_iter(ended.map(resource_of))),
                Vec::from_iter(answer.ended.clone()),
            )?;
        }

        for (lease, real) in model.leases.iter_mut().zip(&self.leases) {
            let latest = leeway(lease.holder.agent);
            lease.renewed_at = lease.renewed_at.max(real.renewed_at.min(latest));
            lease.seen_at = lease.seen_at.max(real.seen_at.min(latest));
        }
        same(
            "leases",
            self.leases.iter().collect(),
            model.leases.iter().collect(),
        )?;
        let lapses = self
            .events
            .iter()
            .filter(|event| event["event"] == "expired" || event["event"] == "broken");
        same(
            "lapses",
            sorted(lapses.map(|event| lease_id(&event["claim_id"]).unwrap())),
            sorted(model.effects.lapsed.iter().map(|lease| lease.id)),
        )?;
        let waiters = self.engine.waiters();
        same(
            "queues",
            Vec::from_iter(waiters.map(|one| {
                (
                    party(&one.party),
                    held(&Vec::from_iter(one.claim.wanted().cloned())),
                    one.until,
                    one.kept,
                )
            })),
            Vec::from_iter(
                model
                    .queue
                    .iter()
                    .map(|one| (one.party.clone(), one.claim.wanted(), one.until, one.kept)),
            ),
        )?;
        same(
            "connected clients",
            sorted(
                self.engine
                    .sessions()
                    .map(|session| (session.id.to_string(), session.until)),
            ),
            sorted(model.sessions.iter().cloned()),
        )
    }
}
