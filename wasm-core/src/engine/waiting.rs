//! The life of a claim: granted, refused, queued, kept, resumed or dropped.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Engine;
use super::blocking::{Request, Verdict};
use super::pace::answer_steps;
use super::usage::Usage;
use crate::{
    Choice, Claim, Event, EventKind, Grant, Party, Refusal, Rejection, Reply, Resource, Text,
    Timestamp, Wait, Waiter, WaiterId, Work, limits,
};

impl Engine {
    pub(super) fn claim(&mut self, by: &Party, claim: Claim, wait: Wait) -> Reply {
        let claim = match checked(claim) {
            Ok(claim) => claim,
            Err(rejection) => return Reply::Rejected(rejection),
        };
        self.take_seats(by);
        // Settling now could grant the first copy of a call that is sent again, and so serve it twice.
        let earlier = || self.place_of(by, &claim, &wait.ticket);
        if (self.unsettled || self.settling_from.is_some()) && earlier().is_none_or(|it| it.kept) {
            self.settle();
        }
        // Finding that a claim is blocked may use up the work, and it must still be told why.
        let (judging, telling) = (self.allowance(0), self.allowance(0));
        let reply = self.decide(by, claim, wait, [&judging, &telling]);
        self.work += judging.spent() + telling.spent();
        reply
    }

    fn decide(
        &mut self,
        by: &Party,
        claim: Claim,
        wait: Wait,
        [judging, telling]: [&Work; 2],
    ) -> Reply {
        let resumed = self.place_of(by, &claim, &wait.ticket);
        let since = resumed.as_ref().map_or(self.now, |waiter| waiter.since);
        let place = resumed
            .as_ref()
            .map_or_else(|| self.queue.next_id(self.now), |waiter| waiter.id);
        let request = Request {
            party: by,
            claim: &claim,
            place,
            work: judging,
        };

        let blocker = match self.judge(request, None) {
            Verdict::Grantable(chosen) => {
                return self.grant_in_turn(place, by, &claim, chosen, since);
            }
            Verdict::Blocked(blocker) => blocker,
            Verdict::Unknown => {
                self.unqueue(place);
                return Reply::Rejected(Rejection::TooMuchWork);
            }
        };
        let deadlock = if wait.duration_ms > 0 || wait.keep_place {
            self.deadlock(request)
        } else {
            Some(Vec::new())
        };
        if let Some(deadlock) = deadlock {
            let refusal = Refusal {
                deadlock,
                ..self.explain(Request {
                    work: telling,
                    ..request
                })
            };
            if self.unqueue(place).is_none() {
                self.events
                    .push(Event::of_claim(self.now, EventKind::Refused, by, &claim));
            }
            return Reply::Refused(refusal);
        }
        if resumed.is_none() {
            if !self.queue.has_room_for(&claim) {
                return Reply::Rejected(Rejection::QueueFull);
            }
            self.events
                .push(Event::of_claim(self.now, EventKind::Queued, by, &claim));
        }
        // A call that is sent again does not wait longer for it.
        let running = resumed
            .filter(|waiter| !waiter.kept)
            .map(|waiter| waiter.until);
        let until = running.unwrap_or(self.now.saturating_add(wait.duration_ms));
        let Wait {
            keep_place,
            ticket,
            route,
            ..
        } = wait;
        let waiter = Arc::new(Waiter {
            id: place,
            party: by.clone(),
            claim,
            since,
            until,
            kept: false,
            keep_place,
            ticket,
            route,
        });
        self.queue.put(waiter.clone());
        self.queue.set_blocker(place, blocker);
        // Whoever this claim waits for may now pass waiters that wait for this party.
        self.unsettled = true;
        if until <= self.now {
            return self.keep_and_explain(&waiter, telling);
        }
        Reply::Queued {
            waiter: place,
            position: self.position(Request::of(&waiter, telling)),
        }
    }

    /// The place that a claim takes over: its own call's, or a kept one for the same resources.
    fn place_of(&self, by: &Party, claim: &Claim, ticket: &str) -> Option<Arc<Waiter>> {
        let size = |choice: &Choice| (choice.members.len(), choice.count);
        let same_size = |waiter: &&Arc<Waiter>| {
            let other = &waiter.claim;
            (other.mode, other.resources.len()) == (claim.mode, claim.resources.len())
                && (other.choices.iter().map(size)).eq(claim.choices.iter().map(size))
        };
        self.queue.of_agent(&by.agent).find(same_size)?;
        let keys: BTreeSet<&str> = claim.resources.iter().map(Resource::key).collect();
        let all_keys: BTreeSet<&str> = claim.wanted().map(Resource::key).collect();
        let same_claim = || {
            let waits = self.queue.of_agent(&by.agent).filter(same_size);
            waits.filter(|waiter| {
                let mut resources = waiter.claim.resources.iter();
                resources.all(|resource| keys.contains(resource.key()))
                    && (waiter.claim.wanted()).all(|resource| all_keys.contains(resource.key()))
            })
        };
        // A ticket belongs to the agent, whichever client sends it: two waits would give it two outcomes.
        let same_call = same_claim().find(|waiter| !ticket.is_empty() && *waiter.ticket == *ticket);
        same_call
            .or_else(|| same_claim().find(|waiter| waiter.kept && self.acts_for(by, &waiter.party)))
            .cloned()
    }

    /// Grants a claim that nothing blocks. Its place, if it had one, goes even if the project is full.
    pub(super) fn grant_in_turn(
        &mut self,
        place: WaiterId,
        by: &Party,
        claim: &Claim,
        chosen: Vec<Resource>,
        since: Timestamp,
    ) -> Reply {
        let was_queued = self.queue.remove(place).is_some();
        self.unsettled |= was_queued;
        let waited_ms = self.now.saturating_sub(since);
        let mut met = Cow::Borrowed(claim);
        if !chosen.is_empty() {
            met.to_mut().resources.extend(chosen.iter().cloned());
        }
        let reply = match self.grant(by, &met, waited_ms) {
            Reply::Granted(grant) => Reply::Granted(Grant { chosen, ..grant }),
            other => other,
        };
        if was_queued && matches!(reply, Reply::Rejected(_)) {
            self.events.push(Event::of_claim(
                self.now,
                EventKind::Left { waited_ms },
                by,
                claim,
            ));
        }
        reply
    }

    /// Refuses the agent's waits that a lease it has just gained has turned into a deadlock.
    pub(super) fn refuse_deadlocked(&mut self, agent: &Text) {
        self.refuse_cycles(self.queue.of_agent(agent).cloned().collect());
    }

    /// Refuses each of these waits that is in a cycle, the newest first.
    pub(super) fn refuse_cycles(&mut self, waiters: Vec<Arc<Waiter>>) {
        let work = self.allowance(self.pace.seeking_cycles);
        for waiter in waiters.iter().rev().take_while(|_| !work.is_spent()) {
            let request = Request::of(waiter, &work);
            if let Some(deadlock) = self.deadlock(request) {
                let refusal = Refusal {
                    deadlock,
                    ..self.explain(request)
                };
                self.dismiss(waiter.id, Reply::Refused(refusal));
            }
        }
        self.pace.seeking_cycles = self.pace.seeking_cycles.saturating_add(work.spent());
        self.work += work.spent();
    }

    /// Ends a wait, or a kept place, whose time is up. Returns what that costs the host, in steps.
    pub(super) fn run_out(&mut self, id: WaiterId) -> u64 {
        let Some(waiter) = self.queue.get(id).cloned() else {
            return 0;
        };
        let work = self.allowance(0);
        if waiter.kept {
            self.unqueue(id);
        } else if self.settling_from.is_some() && self.try_to_grant(&waiter) {
            // The look at the queue had not come this far.
        } else if waiter.keep_place {
            let reply = self.keep_and_explain(&waiter, &work);
            self.answers.push((waiter.clone(), reply));
        } else {
            self.dismiss(
                id,
                Reply::Refused(self.explain(Request::of(&waiter, &work))),
            );
        }
        self.work += work.spent();
        answer_steps(waiter.claim.wanted().count())
    }

    pub(super) fn suspend(&mut self, id: WaiterId) {
        if let Some(waiter) = self.queue.get(id).filter(|waiter| !waiter.kept).cloned() {
            self.keep(&waiter);
        }
    }

    /// Returns until when the place is kept.
    fn keep(&mut self, waiter: &Waiter) -> Timestamp {
        self.touch(&waiter.party, waiter.until.min(self.now));
        let until = self.now.saturating_add(limits::KEPT_PLACE_MS);
        self.queue.put(Arc::new(Waiter {
            kept: true,
            until,
            ..waiter.clone()
        }));
        until
    }

    fn keep_and_explain(&mut self, waiter: &Waiter, work: &Work) -> Reply {
        let until = self.keep(waiter);
        let request = Request::of(waiter, work);
        let refusal = self.explain(request);
        Reply::Refused(Refusal {
            kept: Some((self.position(request), until)),
            ..refusal
        })
    }

    /// Takes a claim out of the queue, and gives `reply` to its call if one is waiting.
    pub(super) fn dismiss(&mut self, id: WaiterId, reply: Reply) {
        if let Some(waiter) = self.unqueue(id).filter(|waiter| !waiter.kept) {
            self.touch(&waiter.party, waiter.until.min(self.now));
            self.answers.push((waiter, reply));
        }
    }

    fn unqueue(&mut self, id: WaiterId) -> Option<Arc<Waiter>> {
        let waiter = self.queue.remove(id)?;
        let kind = EventKind::Left {
            waited_ms: self.now.saturating_sub(waiter.since),
        };
        self.events.push(Event::of_claim(
            self.now,
            kind,
            &waiter.party,
            &waiter.claim,
        ));
        self.unsettled = true;
        Some(waiter)
    }

    pub(super) fn leave(&mut self, session: &Text) {
        if self.sessions.remove(session) {
            self.note_presence(|id| *id == **session);
        }
        let places = self
            .queue
            .iter()
            .filter(|waiter| waiter.kept && waiter.party.session.as_ref() == Some(session));
        for id in places.map(|waiter| waiter.id).collect::<Vec<_>>() {
            self.unqueue(id);
        }
    }
}

/// Checks a claim against the limits, and merges spellings of one resource.
pub(crate) fn checked(mut claim: Claim) -> Result<Claim, Rejection> {
    claim.resources = distinct(claim.resources);
    let usage = Usage::of_claim(&claim);
    if usage.resources == 0 {
        Err(Rejection::Empty)
    } else if usage.resources > limits::RESOURCES_PER_CLAIM {
        Err(Rejection::TooManyResources)
    } else if usage.patterns > limits::PATTERNS_PER_CLAIM {
        Err(Rejection::TooManyPatterns)
    } else if !(1..=limits::TTL_MS).contains(&claim.ttl_ms) {
        Err(Rejection::Ttl)
    } else if claim.reason.len() > limits::REASON_BYTES {
        Err(Rejection::Reason)
    } else {
        claim.check_choices().map(|()| claim)
    }
}

/// Keeps the first spelling of each resource, or the one that says it is a directory.
pub(crate) fn distinct(resources: Vec<Resource>) -> Vec<Resource> {
    if resources.len() < 2 {
        return resources;
    }
    let mut kept: Vec<Resource> = Vec::new();
    let mut positions = BTreeMap::new();
    for resource in &resources {
        let at = *positions.entry(resource.key()).or_insert(kept.len());
        match kept.get_mut(at) {
            None => kept.push(resource.clone()),
            Some(first) if !first.stands_for(resource) => *first = resource.clone(),
            Some(_) => {}
        }
    }
    kept
}
