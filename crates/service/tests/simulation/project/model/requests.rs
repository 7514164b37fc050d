//! Calls, their request keys and their answers.

use std::rc::Rc;

use leasehold_api::Status;
use leasehold_service::Line;

use super::{Answer, Model, Verdict, Waiter};
use crate::limits::REQUEST_KEY_MS;
use crate::names::{Resources, wholes};
use crate::project::Case;
use crate::project::calls::{Action, Call, Request};
use crate::project::universe::{ADMIN_KEY, Agent};

pub(super) struct FirstOutcome {
    agent: Agent,
    key: String,
    at: u64,
    /// `None` if it was cancelled before it had an outcome.
    request: Option<Rc<Request>>,
    verdict: Verdict,
    leases: Vec<u64>,
    /// All that it was granted, with its members.
    granted: Resources,
}

impl Model {
    pub(super) fn forget_old_keys(&mut self) {
        self.outcomes
            .retain(|first| first.at + REQUEST_KEY_MS > self.now);
    }

    fn first_outcome(&self, agent: Agent, key: &str) -> Option<Rc<FirstOutcome>> {
        self.outcomes
            .iter()
            .find(|first| first.key == key && first.agent == agent)
            .cloned()
    }

    fn waiting_under(&self, agent: Agent, key: &str) -> Option<Waiter> {
        let is_it = |waiter: &&Waiter| {
            waiter.party.agent == agent && waiter.call.request.key.as_deref() == Some(key)
        };
        self.queue.iter().find(is_it).cloned()
    }

    pub(super) fn call(&mut self, call: &Rc<Call>, lines: &[Line]) {
        let (request, party) = (&call.request, call.party());
        if matches!(request.action, Action::Break { .. }) && request.agent.key != ADMIN_KEY {
            self.saw(Case::Denied);
            return self.tell(call, Verdict::Only(Status::Denied));
        }
        self.attend(&call.line, lines);

        let first = request
            .key
            .as_ref()
            .and_then(|key| self.first_outcome(request.agent, key));
        let earlier = request
            .key
            .as_ref()
            .and_then(|key| self.waiting_under(request.agent, key));
        let original = match &first {
            Some(first) => first.request.as_ref(),
            None => earlier.as_ref().map(|waiter| &waiter.call.request),
        };
        if original.is_some_and(|original| original != request) {
            self.saw(Case::ChangedArguments);
            return self.tell(call, Verdict::Only(Status::Invalid));
        }
        if let Some(first) = first {
            return self.replay(call, &first);
        }

        match &request.action {
            Action::Check { .. } | Action::Status | Action::Break { .. } => {
                self.touch(&party, self.now)
            }
            _ => self.take_over(&party),
        }
        let verdict = match &request.action {
            Action::Claim(claim) => {
                if let Some(copy) = earlier
                    .as_ref()
                    .filter(|copy| !copy.kept && copy.call.id != call.id)
                {
                    self.tell(&copy.call, Verdict::Superseded);
                }
                return self.claim(call, claim, earlier);
            }
            Action::Release(resources) => self.release(&party, Some(resources), true),
            Action::ReleaseFiles(resources) => self.release(&party, Some(resources), false),
            Action::ReleaseAll => self.release(&party, None, false),
            Action::Renew => self.renew(&party),
            Action::Transfer { lease, to } => self.transfer(&party, *lease, *to),
            Action::Break { lease } => self.break_lease(*lease),
            Action::Check { lease, fence } => match self.lease(*lease) {
                Some(live) if live.fence == *fence => Verdict::Lease {
                    id: live.id,
                    fence: live.fence,
                },
                Some(_) => Verdict::Only(Status::Conflict),
                None => Verdict::Only(Status::NotFound),
            },
            Action::Status => Verdict::Only(Status::Ok),
        };
        self.conclude(call, verdict);
    }

    fn replay(&mut self, call: &Rc<Call>, first: &FirstOutcome) {
        let mut ended = Resources::new();
        if matches!(first.verdict, Verdict::Granted { .. }) {
            let live = first.leases.iter().filter_map(|id| self.lease(*id));
            let own = live.filter(|lease| self.owns(&call.party(), &lease.holder));
            let held = own.flat_map(|lease| lease.resources.clone()).collect();
            ended = wholes(&(&first.granted - &held));
        }
        self.saw(match first.request {
            None => Case::CancelBeforeCall,
            Some(_) if ended.is_empty() => Case::Replay,
            Some(_) => Case::ReplayOfEndedGrant,
        });
        self.effects.answers.push(Answer {
            call: call.clone(),
            verdict: first.verdict.clone(),
            ended,
        });
    }

    pub(super) fn cancel(&mut self, agent: Agent, key: &str) {
        let verdict = Verdict::Only(Status::Cancelled);
        if let Some(waiter) = self.waiting_under(agent, key) {
            self.dismiss(waiter.place, verdict.clone());
            self.saw(Case::CancelledWait);
        }
        if self.first_outcome(agent, key).is_none() {
            let (key, at) = (key.to_owned(), self.now);
            self.outcomes.push(Rc::new(FirstOutcome {
                agent,
                key,
                at,
                request: None,
                verdict,
                leases: Vec::new(),
                granted: Resources::new(),
            }));
        }
    }

    /// Answers a call, and keeps the answer under its key.
    pub(super) fn conclude(&mut self, call: &Rc<Call>, verdict: Verdict) {
        self.conclude_grant(call, verdict, Vec::new(), Resources::new());
    }

    pub(super) fn conclude_grant(
        &mut self,
        call: &Rc<Call>,
        verdict: Verdict,
        leases: Vec<u64>,
        granted: Resources,
    ) {
        self.tell(call, verdict.clone());
        if let Some(key) = call.request.key.clone() {
            let (agent, request) = (call.request.agent, Some(call.request.clone()));
            self.outcomes.push(Rc::new(FirstOutcome {
                agent,
                key,
                at: self.now,
                request,
                verdict,
                leases,
                granted,
            }));
        }
    }

    pub(super) fn tell(&mut self, call: &Rc<Call>, verdict: Verdict) {
        self.effects.answers.push(Answer {
            call: call.clone(),
            verdict,
            ended: Resources::new(),
        });
    }
}
