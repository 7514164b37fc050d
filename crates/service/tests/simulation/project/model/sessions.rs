//! Which clients are connected, and whose leases are therefore whose.

use leasehold_api::Status;
use leasehold_service::Line;

use super::{Model, Verdict, Waiter};
use crate::limits::{HTTP_PRESENCE_MS, RECONNECT_GRACE_MS};
use crate::project::Case;
use crate::project::calls::session_of;
use crate::project::universe::Party;

fn has_socket(session: &str, lines: &[Line]) -> bool {
    lines
        .iter()
        .any(|line| line.socket && session_of(line).as_deref() == Some(session))
}

impl Model {
    fn presence(&self, session: &str) -> Option<Option<u64>> {
        self.sessions
            .iter()
            .find(|(id, _)| id == session)
            .map(|(_, until)| *until)
    }

    /// An agent's things are its own, but for those of another of its clients that is connected.
    pub fn owns(&self, caller: &Party, owner: &Party) -> bool {
        caller.agent == owner.agent
            && match &owner.session {
                Some(session) if caller.session != owner.session => {
                    self.presence(session).is_none()
                }
                _ => true,
            }
    }

    pub(super) fn end_overdue_sessions(&mut self) {
        self.sessions
            .retain(|(_, until)| until.is_none_or(|until| until > self.now));
    }

    pub(super) fn square_sessions_with(&mut self, lines: &[Line]) {
        for (session, until) in &mut self.sessions {
            if until.is_none() && !has_socket(session, lines) {
                *until = Some(self.now + RECONNECT_GRACE_MS);
            }
        }
        for line in lines.iter().filter(|line| line.socket) {
            self.attend(line, lines);
        }
    }

    pub(super) fn attend(&mut self, line: &Line, lines: &[Line]) {
        let Some(session) = session_of(line) else {
            return;
        };
        let until = match self.presence(&session) {
            _ if line.socket => None,
            Some(None) if has_socket(&session, lines) => None,
            // To spare writes, presence is extended only once a quarter of it has gone.
            Some(Some(until)) if until > self.now + HTTP_PRESENCE_MS * 3 / 4 => Some(until),
            _ => Some(self.now + HTTP_PRESENCE_MS),
        };
        self.sessions.retain(|(id, _)| *id != session);
        self.sessions.push((session, until));
        self.settle();
    }

    pub(super) fn close(&mut self, line: &Line, lines: &[Line]) {
        let places = self.places(|waiter| waiter.call.line.id == line.id);
        for place in &places {
            self.keep(*place);
        }
        for place in places {
            self.leave_queue(place);
            self.settle();
        }
        if let Some(session) = self.session_ending_with(line, lines) {
            self.depart(&session);
        }
    }

    /// The client counts as gone at once, but has a few seconds to come back for its places.
    pub(super) fn cut(&mut self, line: &Line, lines: &[Line]) {
        self.keep_briefly(|waiter| waiter.call.line.id == line.id);
        self.settle();
        if let Some(session) = self.session_ending_with(line, lines) {
            self.keep_briefly(|waiter| {
                waiter.kept && waiter.party.session.as_ref() == Some(&session)
            });
            self.sessions.retain(|(id, _)| *id != session);
        }
    }

    pub(super) fn keep_briefly(&mut self, matches: impl Fn(&Waiter) -> bool) {
        for place in self.places(&matches) {
            self.keep(place);
            self.saw(Case::KeptByCut);
        }
        for waiter in self.queue.iter_mut().filter(|waiter| matches(waiter)) {
            waiter.until = waiter.until.min(self.now + RECONNECT_GRACE_MS);
        }
    }

    /// The line's session, unless that goes on with another line.
    fn session_ending_with(&mut self, line: &Line, lines: &[Line]) -> Option<String> {
        let session = session_of(line).filter(|_| line.socket)?;
        let others = lines
            .iter()
            .filter(|other| session_of(other).as_ref() == Some(&session));
        match others.max_by_key(|other| other.socket) {
            Some(other) if self.presence(&session).is_some() => {
                self.attend(other, lines);
                None
            }
            _ => Some(session),
        }
    }

    pub(super) fn bye(&mut self, line: &Line) {
        let Some(session) = session_of(line) else {
            return;
        };
        for place in self
            .places(|waiter| waiter.party.session.as_ref() == Some(&session))
            .into_iter()
            .rev()
        {
            self.dismiss(place, Verdict::Only(Status::Cancelled));
            self.settle();
        }
        self.depart(&session);
    }

    fn depart(&mut self, session: &String) {
        self.sessions.retain(|(id, _)| id != session);
        self.queue
            .retain(|waiter| !(waiter.kept && waiter.party.session.as_ref() == Some(session)));
    }

    pub(super) fn suspend_waits_without(&mut self, lines: &[Line]) {
        for place in self.places(|waiter| !waiter.kept && !lines.contains(&waiter.call.line)) {
            self.keep(place);
            self.saw(Case::KeptByRestart);
        }
    }
}
