//! A call's way from its frame to its result: checks, retries, waits and cancels.

use std::sync::Arc;

use leasehold_api::catalogue::{Effect, Set};
use leasehold_api::protection::Origin;
use leasehold_api::request::{Action, ClaimRequest, Request, RequestKey};
use leasehold_api::wire::{Call, ServerFrame};
use leasehold_api::{Invalid, Outcome, Status, catalogue, limits};
use leasehold_core::{Command, LeaseId, Party, Reply, Text, Timestamp, Wait, Waiter};
use serde::{Deserialize, Serialize};

use crate::board::BoardCall;
use crate::fleet::News;
use crate::store::agents;
use crate::store::requests::Record;
use crate::tools::ClaimOptions;
use crate::turn::Turn;
use crate::{Line, Result};

/// Where a call's result goes. It is stored with a waiter, so the object can hibernate meanwhile.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Route {
    pub line: String,
    pub id: u64,
    pub socket: bool,
    /// The fleet's job that the call has become.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<u64>,
    /// The caller acknowledges `lost` and `inbox` with a later call.
    pub acks: bool,
    /// No model reads the result, so it carries no mail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quiet: bool,
    /// The request key's id and fingerprint.
    pub key: Option<(String, String)>,
    /// When the call's wait runs out.
    pub until: Timestamp,
    pub options: ClaimOptions,
}

impl Route {
    pub fn of(waiter: &Waiter) -> Result<Self> {
        Ok(serde_json::from_str(&waiter.route)?)
    }
}

impl Turn<'_> {
    pub fn call(&mut self, line: &Line, call: Call) -> Result<()> {
        let Call {
            id,
            tool,
            args,
            ack,
            origin,
        } = call;
        let mut route = Route {
            line: line.id.clone(),
            id,
            socket: line.socket,
            job: None,
            acks: ack.is_some(),
            quiet: false,
            key: None,
            until: 0,
            options: ClaimOptions::default(),
        };
        let origin = origin.map(|origin| *origin).unwrap_or_default();
        let request = match origin
            .check()
            .and_then(|()| Request::decode(catalogue::find(&tool)?, args))
        {
            Ok(request) => request,
            Err(invalid) => return self.deliver(&route, None, invalid.into()),
        };
        if !line.key.role.allows(request.tool.effect) {
            let message = match request.tool.effect {
                Effect::Admin => format!(
                    "`{tool}` needs an admin key. Ask a person: on the server's machine, the `leasehold` command has one."
                ),
                _ => format!(
                    "This key's role may not call `{tool}`. Use a key with the role `agent`."
                ),
            };
            return self.deliver(&route, None, Outcome::failure(Status::Denied, message));
        }
        if (request.tool.set == Set::Devices) != self.is_fleet() {
            let problem = "is served elsewhere: device tools under /v1/fleet, and the others under /v1/projects";
            return self.deliver(&route, None, Invalid::new("tool", problem).into());
        }
        route.quiet = !request.inbox || origin.hook.is_some();
        self.attend(line)?;
        let party = request.agent.as_ref().map(|name| Party {
            agent: agents::id(name, &line.key.id),
            session: line.session_id(),
        });
        if let Some(party) = &party {
            self.state
                .agents
                .note(self.sql, self.now, &party.agent, &line.key)?;
            self.acknowledge(party, ack.unwrap_or(0))?;
            self.clerk(|clerk| clerk.note_activity(&party.agent))?;
        }
        // Only reads and breaks can be anonymous; a break is then recorded under its key's name.
        let actor = party.clone().unwrap_or_else(|| Party {
            agent: agents::id(&line.key.name, &line.key.id),
            session: None,
        });
        if let Some(key) = &request.key {
            if let Some(outcome) = self.replay(&actor, key, &request.action)? {
                return self.deliver(&route, party.as_ref(), outcome);
            }
            route.key = Some((key.id.clone(), key.fingerprint.clone()));
        }
        match request.action {
            Action::Claim(claim) => self.claim(line, &actor, &origin, claim, route),
            Action::Device(request) => self.device_call(&actor, party.is_some(), request, route),
            Action::Board(board) => {
                let (is_named, effect, origin) =
                    (party.is_some(), request.tool.effect, origin.stored());
                self.board_call(
                    BoardCall {
                        line,
                        actor,
                        is_named,
                        effect,
                        origin,
                        route,
                    },
                    board,
                )
            }
            Action::Immediate(action) => {
                let outcome = self.perform(&line.key, &actor, party.is_some(), action)?;
                let outcome = self.record(&route, &actor.agent, outcome, Vec::new())?;
                self.deliver(&route, party.as_ref(), outcome)
            }
        }
    }

    /// The answer to a request key that has been used.
    fn replay(
        &mut self,
        actor: &Party,
        key: &RequestKey,
        action: &Action,
    ) -> Result<Option<Outcome>> {
        let record = self
            .state
            .requests
            .find(self.sql, self.now, &actor.agent, &key.id)?;
        let waiting = self
            .waiter_of(&actor.agent, &key.id)
            .map(|waiter| Route::of(&waiter))
            .transpose()?;
        let waiting = waiting.or_else(|| {
            Some(
                self.state
                    .waits
                    .of_call(&actor.agent, &key.id)?
                    .1
                    .route
                    .clone(),
            )
        });
        let first = match &record {
            Some(record) => record.fingerprint.as_ref(),
            None => waiting
                .as_ref()
                .and_then(|route| route.key.as_ref())
                .map(|(_, fingerprint)| fingerprint),
        };
        if first.is_some_and(|fingerprint| *fingerprint != key.fingerprint) {
            return Ok(Some(
                Invalid::new(
                    "request_id",
                    "was used for a call with other arguments; give each call its own",
                )
                .into(),
            ));
        }
        Ok(record.map(|record| match action {
            Action::Claim(request) if !record.leases.is_empty() => {
                self.view().replayed_grant(actor, &request.claim, record)
            }
            _ => record.outcome,
        }))
    }

    fn claim(
        &mut self,
        line: &Line,
        party: &Party,
        origin: &Origin,
        request: ClaimRequest,
        mut route: Route,
    ) -> Result<()> {
        let ClaimRequest {
            mut claim,
            wait_ms,
            keep_place,
            brief,
            note,
        } = request;
        claim.origin = origin.stored().into();
        if origin.hook.is_some() {
            self.narrow_to_unheld(party, origin, &mut claim)?;
            if claim.resources.is_empty() {
                return self.deliver(&route, Some(party), Outcome::ok());
            }
        } else if !origin.conversation.is_empty() {
            self.adopt_hook_leases(party, origin, &mut claim)?;
        }
        let ticket: Text = route.key.as_ref().map_or("", |(id, _)| id).into();
        route.options = ClaimOptions {
            brief: brief && origin.hook.is_none(),
            note,
        };
        route.until = self.now + wait_ms;
        if let Some(earlier) = self.waiter_of(&party.agent, &ticket) {
            let earlier_route = Route::of(&earlier)?;
            if earlier_route.key == route.key {
                route.until = route.until.min(earlier_route.until);
            }
            if !earlier.kept {
                self.supersede(&earlier_route, &route)?;
            }
        }
        let wait = match wait_ms > 0 || keep_place {
            true => Wait {
                duration_ms: route.until.saturating_sub(self.now),
                keep_place,
                ticket,
                route: serde_json::to_string(&route)?.into(),
            },
            false => Wait::default(),
        };
        let origin = claim.origin.clone();
        match self.step(Command::Claim {
            by: party.clone(),
            claim,
            wait,
        })? {
            Reply::Queued { position, waiter } => {
                if line.socket {
                    self.send(
                        &line.id,
                        ServerFrame::Queued {
                            id: route.id,
                            position,
                        },
                    );
                }
                let queued = self
                    .state
                    .engine
                    .waiters_of(&party.agent)
                    .find(|queued| queued.id == waiter)
                    .cloned();
                queued.map_or(Ok(()), |queued| self.wake_for_mail(&queued))
            }
            reply => self.conclude(&route, party, &origin, reply),
        }
    }

    /// Ends the first copy of a call that has been sent again on another line.
    pub fn supersede(&mut self, earlier: &Route, later: &Route) -> Result<()> {
        if (&earlier.line, earlier.id) == (&later.line, later.id) {
            return Ok(());
        }
        let message =
            "The same request was sent again, and that copy now waits in this one's place.";
        self.deliver(earlier, None, Outcome::failure(Status::Cancelled, message))
    }

    /// Sends a wait's result to its call.
    pub fn answer(&mut self, waiter: &Waiter, reply: Reply) -> Result<()> {
        let route = Route::of(waiter)?;
        let Some(job) = route.job else {
            return self.conclude(&route, &waiter.party, &waiter.claim.origin, reply);
        };
        self.state.fleet.news.push_back(News::Answered {
            job,
            party: waiter.party.clone(),
            reply,
        });
        Ok(())
    }

    pub fn conclude(
        &mut self,
        route: &Route,
        party: &Party,
        origin: &str,
        reply: Reply,
    ) -> Result<()> {
        let outcome = self.claim_result(party, origin, &reply, &route.options)?;
        if matches!(&reply, Reply::Refused(refusal) if refusal.kept.is_some()) {
            self.note_kept_place(party)?;
        }
        let leases = if let Reply::Granted(grant) = reply {
            grant.leases
        } else {
            Vec::new()
        };
        let outcome = self.record(route, &party.agent, outcome, leases)?;
        self.deliver(route, Some(party), outcome)
    }

    pub fn claim_result(
        &mut self,
        party: &Party,
        origin: &str,
        reply: &Reply,
        options: &ClaimOptions,
    ) -> Result<Outcome> {
        let outcome = self.view().claim(party, reply, options);
        let Reply::Granted(grant) = reply else {
            return Ok(outcome);
        };
        let origin = Origin::of_stored(origin);
        // A hook has told of its files' changes at their first edit.
        let renewed = grant.renewed.iter().filter(|_| origin.hook.is_none());
        let outcome = self.with_changes(outcome, &origin, grant.new.iter().chain(renewed))?;
        if !options.brief {
            return Ok(outcome);
        }
        self.clerk(|clerk| {
            clerk.with_brief(
                outcome,
                &party.agent,
                &[&grant.new[..], &grant.renewed].concat(),
            )
        })
    }

    pub fn cancel(&mut self, line: &Line, name: &str, request_id: &str) -> Result<()> {
        let Ok(name) = leasehold_api::names::agent("agent", name) else {
            return Ok(());
        };
        let agent = agents::id(name, &line.key.id);
        if self.cancel_job(&agent, request_id)? {
            return Ok(());
        }
        let on_board = self
            .state
            .waits
            .of_call(&agent, request_id)
            .map(|(id, _)| id);
        self.cancel_waits(|id| Some(id) == on_board)?;
        if let Some(waiter) = self.waiter_of(&agent, request_id) {
            self.step(Command::Cancel { waiter: waiter.id })?;
        }
        // Over HTTP a cancel can overtake its call.
        if request_id.len() <= limits::REQUEST_ID_BYTES
            && !request_id.contains(char::is_control)
            && self
                .state
                .requests
                .find(self.sql, self.now, &agent, request_id)?
                .is_none()
        {
            let record = Record {
                fingerprint: None,
                outcome: crate::tools::cancelled(),
                leases: Vec::new(),
            };
            self.state
                .requests
                .insert(self.pending, self.now, &agent, request_id, &record)?;
        }
        Ok(())
    }

    fn waiter_of(&self, agent: &Text, ticket: &str) -> Option<Arc<Waiter>> {
        self.state
            .engine
            .waiters_of(agent)
            .find(|waiter| !ticket.is_empty() && *waiter.ticket == *ticket)
            .cloned()
    }

    /// Keeps the outcome under the call's request key, if it has one.
    pub fn record(
        &mut self,
        route: &Route,
        agent: &str,
        outcome: Outcome,
        leases: Vec<LeaseId>,
    ) -> Result<Outcome> {
        let Some((id, fingerprint)) = &route.key else {
            return Ok(outcome);
        };
        let record = Record {
            fingerprint: Some(fingerprint.clone()),
            outcome,
            leases,
        };
        self.state
            .requests
            .insert(self.pending, self.now, agent, id, &record)?;
        Ok(record.outcome)
    }
}
