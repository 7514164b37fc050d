//! The tools that act on leases already granted.

use std::collections::BTreeSet;

use leasehold_api::key::Identity;
use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::outcome::quoted;
use leasehold_api::{Invalid, Outcome, Status, names};
use leasehold_core::{Command, Held, LeaseId, Party, Reply, Resource, Selection, Text};

use super::View;
use super::claim::rejected;
use super::rows::Fields;
use crate::Result;
use crate::store::agents::{self, Agents};
use crate::turn::Turn;

impl Turn<'_> {
    pub(super) fn release(&mut self, by: &Party, what: Selection) -> Result<Outcome> {
        let is_all = matches!(what, Selection::All);
        let reply = self.step(Command::Release {
            by: by.clone(),
            what,
        })?;
        let view = self.view();
        Ok(match reply {
            Reply::Released { released, not_held } => {
                let outcome = Outcome::ok()
                    .with("agent", view.name(&by.agent))
                    .with_resources("released", "released_locks", &released)
                    .with("count", released.len());
                let outcome = if not_held.is_empty() {
                    outcome
                } else {
                    outcome.with_resources("not_held", "not_held_locks", &not_held)
                };
                if is_all {
                    outcome
                } else {
                    view.with_still_held(outcome, by, released.iter().chain(&not_held))
                }
            }
            Reply::NotHeld(missing) => {
                let message = "Nothing was released: you do not hold all of these under exactly these names. \
                    Release them as `claims_list` shows them, or give no paths to release all.";
                let outcome = Outcome::failure(Status::NotFound, message).with_resources(
                    "not_held",
                    "not_held_locks",
                    &missing,
                );
                view.with_still_held(outcome, by, missing.iter())
            }
            _ => no_lease(),
        })
    }

    pub(super) fn renew(&mut self, by: &Party) -> Result<Outcome> {
        Ok(match self.step(Command::Renew { by: by.clone() })? {
            Reply::Renewed {
                count, last_expiry, ..
            } => Outcome::ok()
                .with("agent", self.view().name(&by.agent))
                .with("count", count)
                .with_expiry(self.now, last_expiry),
            _ => Outcome::failure(
                Status::NotFound,
                "You hold no lease. Claim what you need before editing.",
            ),
        })
    }

    pub(super) fn transfer(
        &mut self,
        key: &Identity,
        by: &Party,
        lease: Option<LeaseId>,
        to: &str,
    ) -> Result<Outcome> {
        let Some(lease) = lease else {
            return Ok(no_lease());
        };
        let known = Agents::matching(self.sql, to)?;
        let recipient = match self.view().recipient(key, to, &known) {
            Ok(recipient) => recipient,
            Err(invalid) => return Ok(invalid.into()),
        };
        let reply = self.step(Command::Transfer {
            by: by.clone(),
            lease,
            to: recipient,
            origin: Text::default(),
        })?;
        let view = self.view();
        Ok(match reply {
            // From the reply, since a wait of the recipient's may have taken the lease apart already.
            Reply::Transferred { lease, expires_at } => {
                let held = Held { lease: &lease, holder: &lease.holder, expires_at, last_seen: lease.renewed_at };
                let note = format!(
                    "No agent has used the name {} here yet. It must use exactly that name, with your key.",
                    quoted(to)
                );
                view.lease(Outcome::ok(), "claim_id", held).with_some("note", known.is_empty().then_some(note))
            }
            Reply::NotYours(holder) => {
                let owner = view.name(&holder.agent);
                Outcome::failure(
                    Status::Denied,
                    format!("That lease is held by {owner}, and only its holder can hand it over."),
                )
                .with("owner", owner)
            }
            Reply::Refused(refusal) => view.refusal(
                "Nothing was handed over: another lease of yours overlaps this one. Release that first.".to_owned(),
                &refusal,
            ),
            Reply::Rejected(rejection) => rejected(rejection),
            _ => no_lease(),
        })
    }

    pub(super) fn break_lease(
        &mut self,
        by: &Party,
        lease: Option<LeaseId>,
        reason: &str,
    ) -> Result<Outcome> {
        let Some(lease) = lease else {
            return Ok(no_lease());
        };
        Ok(
            match self.step(Command::Break {
                by: by.agent.clone(),
                lease,
                reason: reason.into(),
            })? {
                Reply::Broken(lease) => Outcome::ok()
                    .with("claim_id", names::claim_id(lease.id))
                    .with("owner", self.view().name(&lease.holder.agent))
                    .with_resources("paths", "locks", &lease.resources),
                _ => no_lease(),
            },
        )
    }
}

impl View<'_> {
    pub(super) fn check(self, lease: Option<LeaseId>, fence: Option<u64>) -> Outcome {
        let Some(held) = lease.and_then(|id| self.state.engine.lease(id)) else {
            return no_lease();
        };
        let verdict = match fence {
            Some(fence) if fence != held.lease.fence => {
                let (owner, current) = (self.name(&held.holder.agent), held.lease.fence);
                Outcome::failure(
                    Status::Conflict,
                    format!(
                        "The lease is held by {owner} under fence {current}, not {fence}. Do not go on."
                    ),
                )
            }
            _ => Outcome::ok(),
        };
        self.lease(verdict, "claim_id", held)
    }

    /// A bare name means the caller's own key first. One that nobody has used may be a subagent
    /// that is about to start.
    fn recipient(
        self,
        key: &Identity,
        to: &str,
        known: &[Text],
    ) -> std::result::Result<Text, Invalid> {
        let own = agents::id(to, &key.id);
        match known {
            [] => names::agent("to", to).map(|_| own),
            [only] => Ok(only.clone()),
            _ if known.contains(&own) => Ok(own),
            _ => {
                let names: Vec<&str> = known
                    .iter()
                    .take(ASIDE_ROWS)
                    .map(|agent| self.name(agent))
                    .collect();
                Err(Invalid::new(
                    "to",
                    format!(
                        "{} could be any of {}; give one of those",
                        quoted(to),
                        names.join(", ")
                    ),
                ))
            }
        }
    }

    /// Names the party's other leases on or around these resources, since a release is exact.
    fn with_still_held<'r>(
        self,
        outcome: Outcome,
        party: &Party,
        resources: impl Iterator<Item = &'r Resource>,
    ) -> Outcome {
        let mut held = BTreeSet::new();
        for resource in resources {
            held.extend(
                self.state
                    .engine
                    .own_overlapping(party, resource)
                    .take(ASIDE_ROWS + 1)
                    .map(|held| held.as_str().to_owned()),
            );
            if held.len() > ASIDE_ROWS {
                break;
            }
        }
        // Counting the rest would cost as much as the party holds.
        let is_cut = held.len() > ASIDE_ROWS;
        outcome
            .with_aside("still_held", held.len().min(ASIDE_ROWS), held)
            .with_some("still_held_truncated", is_cut.then_some(true))
    }
}

fn no_lease() -> Outcome {
    Outcome::failure(
        Status::NotFound,
        "No live lease has that id: it was released, broken or has expired. `claims_list` shows the live ones.",
    )
}
