//! The life of a claim: granted, refused, queued, kept, resumed or dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Engine;
use super::blocking::Request;
use super::usage::Usage;
use crate::{
    Claim, Event, EventKind, Party, Refusal, Rejection, Reply, Resource, Text, Timestamp, Wait,
    Waiter, WaiterId, limits,
};

impl Engine {
    pub(super) fn claim(&mut self, by: &Party, claim: Claim, wait: Wait) -> Reply {
        let claim = match checked(claim) {
            Ok(claim) => claim,
            Err(rejection) => return Reply::Rejected(rejection),
        };
        self.take_seats(by);
        self.settle();
        let resumed = self.place_of(by, &claim, &wait.ticket);
        let since = resumed.as_ref().map_or(self.now, |waiter| waiter.since);
        let place = resumed
            .as_ref()
            .map_or_else(|| self.queue.next_id(self.now), |waiter| waiter.id);
        let request = Request {
            party: by,
            claim: &claim,
            place,
        };

        if self.is_grantable(request) {
            return self.grant_in_turn(place, by, &claim, since);
        }
        let deadlock = if wait.duration_ms > 0 || wait.keep_place {
            self.deadlock(request)
        } else {
            Some(Vec::new())
        };
        if let Some(deadlock) = deadlock {
            let refusal = Refusal {
                deadlock,
                ..self.explain(request)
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
        // Whoever this claim waits for may now pass waiters that wait for this party.
        self.unsettled = true;
        if until <= self.now {
            return self.keep(&waiter);
        }
        Reply::Queued {
            waiter: place,
            position: self.position((&waiter).into()),
        }
    }

    /// The place that a claim takes over: its own call's, or a kept one for the same resources.
    fn place_of(&self, by: &Party, claim: &Claim, ticket: &str) -> Option<Arc<Waiter>> {
        let keys = |claim: &Claim| {
            claim
                .resources
                .iter()
                .map(|resource| resource.key().to_owned())
                .collect::<BTreeSet<_>>()
        };
        let same_claim = || {
            let waits = self.queue.of_agent(&by.agent);
            waits.filter(|waiter| {
                waiter.claim.mode == claim.mode && keys(&waiter.claim) == keys(claim)
            })
        };
        // A ticket belongs to the agent, whichever client sends it: two waits would give it two outcomes.
        let same_call = same_claim().find(|waiter| !ticket.is_empty() && *waiter.ticket == *ticket);
        same_call
            .or_else(|| same_claim().find(|waiter| waiter.kept && self.acts_for(by, &waiter.party)))
            .cloned()
    }

    /// Grants every waiter that can be granted, in order.
    pub(super) fn settle(&mut self) {
        while std::mem::take(&mut self.unsettled) {
            let waiting: Vec<Arc<Waiter>> = self
                .queue
                .iter()
                .filter(|waiter| !waiter.kept)
                .cloned()
                .collect();
            for waiter in waiting {
                if self.queue.get(waiter.id).is_some() && self.is_grantable((&waiter).into()) {
                    self.take_seats(&waiter.party);
                    let reply =
                        self.grant_in_turn(waiter.id, &waiter.party, &waiter.claim, waiter.since);
                    self.answers.push((waiter, reply));
                }
            }
        }
    }

    /// Grants a claim that nothing blocks. Its place, if it had one, goes even if the project is full.
    fn grant_in_turn(
        &mut self,
        place: WaiterId,
        by: &Party,
        claim: &Claim,
        since: Timestamp,
    ) -> Reply {
        let was_queued = self.queue.remove(place).is_some();
        self.unsettled |= was_queued;
        let waited_ms = self.now.saturating_sub(since);
        let reply = self.grant(by, claim, waited_ms);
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
        for waiter in waiters.iter().rev() {
            if let Some(deadlock) = self.deadlock(waiter.into()) {
                self.dismiss(
                    waiter.id,
                    Reply::Refused(Refusal {
                        deadlock,
                        ..self.explain(waiter.into())
                    }),
                );
            }
        }
    }

    /// Ends a wait, or a kept place, whose time is up.
    pub(super) fn run_out(&mut self, id: WaiterId) {
        let Some(waiter) = self.queue.get(id).cloned() else {
            return;
        };
        if waiter.kept {
            self.unqueue(id);
        } else if waiter.keep_place {
            let reply = self.keep(&waiter);
            self.answers.push((waiter, reply));
        } else {
            self.dismiss(id, Reply::Refused(self.explain((&waiter).into())));
        }
    }

    pub(super) fn suspend(&mut self, id: WaiterId) {
        if let Some(waiter) = self.queue.get(id).filter(|waiter| !waiter.kept).cloned() {
            self.keep(&waiter);
        }
    }

    fn keep(&mut self, waiter: &Arc<Waiter>) -> Reply {
        self.touch(&waiter.party, waiter.until.min(self.now));
        let until = self.now.saturating_add(limits::KEPT_PLACE_MS);
        self.queue.put(Arc::new(Waiter {
            kept: true,
            until,
            ..Waiter::clone(waiter)
        }));
        Reply::Refused(Refusal {
            kept: Some((self.position(waiter.into()), until)),
            ..self.explain(waiter.into())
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
            self.note_presence(session);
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
    let usage = Usage::of(&claim.resources, "");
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
        Ok(claim)
    }
}

/// Keeps the first spelling of each resource, or the one that says it is a directory.
pub(super) fn distinct(resources: Vec<Resource>) -> Vec<Resource> {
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
