//! Clients coming and going, and what that does to their sessions and waits.

use std::collections::BTreeSet;

use leasehold_api::limits::{HTTP_PRESENCE_MS, RECONNECT_GRACE_MS};
use leasehold_api::wire::ServerFrame;
use leasehold_core::{Command, Party, Session, Text, Waiter, WaiterId};

use crate::calls::Route;
use crate::store::{agents, history};
use crate::turn::Turn;
use crate::{Line, Result};

/// Entries that a watcher is sent when it comes back.
const BACKLOG_MAX: usize = 1_000;

impl Turn<'_> {
    /// Squares the stored waits and sessions with the lines that are really open. After a
    /// hibernation they all are; after a restart none is.
    pub fn recover(&mut self) -> Result<()> {
        let lines = self.host.lines();
        let open: BTreeSet<&str> = lines.iter().map(|line| line.id.as_str()).collect();
        let gone = self.waiters_where(|_, route| !open.contains(route.line.as_str()))?;
        self.state.waits.detach(|line| !open.contains(line));
        let step = self.state.engine.recover(self.now, &gone);
        self.write(step)?;
        self.drop_relays(|line| !open.contains(line))?;

        let connected: BTreeSet<_> = lines
            .iter()
            .filter(|line| line.socket)
            .filter_map(Line::session_id)
            .collect();
        let cut: Vec<Session> = self
            .state
            .engine
            .sessions()
            .filter(|session| session.until.is_none() && !connected.contains(&session.id))
            .collect();
        for session in cut {
            self.step(Command::Attend(Session {
                until: Some(self.now + RECONNECT_GRACE_MS),
                ..session
            }))?;
        }
        // A socket's `Open` may have been in a batch that failed.
        lines
            .iter()
            .filter(|line| line.socket)
            .try_for_each(|line| self.attend(line))
    }

    pub fn open(&mut self, line: &Line, watch_after: Option<u64>) -> Result<()> {
        if let Some(after) = watch_after {
            let missed = self
                .state
                .history
                .last_seq
                .saturating_sub(after)
                .min(BACKLOG_MAX as u64);
            for entry in history::newest(self.sql, u64::MAX, missed as usize, |_| true)?
                .iter()
                .rev()
            {
                self.send(&line.id, ServerFrame::Event(self.view().entry(entry)));
            }
        }
        self.attend(line)
    }

    /// Marks the line's client as connected. It writes only when that changes much.
    pub fn attend(&mut self, line: &Line) -> Result<()> {
        let Some(id) = line.session_id() else {
            return Ok(());
        };
        let until = (!line.socket).then_some(self.now + HTTP_PRESENCE_MS);
        let is_fresh =
            self.state
                .engine
                .session(&id)
                .is_some_and(|known| match (known.until, until) {
                    (Some(known), Some(wanted)) => known + HTTP_PRESENCE_MS / 4 > wanted,
                    // A stray HTTP frame must not put a time limit on a client whose socket is open.
                    (None, Some(_)) => self.lines_of(&id).any(|other| other.socket),
                    (known, None) => known.is_none(),
                });
        if !is_fresh {
            self.step(Command::Attend(Session { id, until }))?;
        }
        Ok(())
    }

    pub fn close(&mut self, line: &Line) -> Result<()> {
        self.drop_jobs(&line.id)?;
        self.drop_relays(|id| id == line.id)?;
        self.state.waits.drop_line(self.sql, &line.id)?;
        self.drop_waits(line)?;
        let Some(session) = line.session_id().filter(|_| line.socket) else {
            return Ok(());
        };
        // The close of an old socket can arrive after the client's next one has opened.
        let next = self
            .lines_of(&session)
            .filter(|other| other.id != line.id)
            .max_by_key(|other| other.socket);
        match next.filter(|_| self.state.engine.session(&session).is_some()) {
            Some(next) => self.attend(&next),
            None => self.step(Command::Leave { session }).map(drop),
        }
    }

    fn lines_of<'s>(&self, session: &'s Text) -> impl Iterator<Item = Line> + use<'s> {
        self.host
            .lines()
            .into_iter()
            .filter(move |line| line.session_id().as_ref() == Some(session))
    }

    /// Takes the line's waits out of the queue. Their calls get no outcome, so a client that
    /// comes back can send them again.
    fn drop_waits(&mut self, line: &Line) -> Result<()> {
        let waits = self.waiters_where(|_, route| route.line == line.id)?;
        self.drop_waiters(&waits)
    }

    pub fn drop_waiters(&mut self, waits: &[WaiterId]) -> Result<()> {
        // As kept places, none of them can be granted when the one before it leaves.
        let step = self.state.engine.recover(self.now, waits);
        self.write(step)?;
        waits
            .iter()
            .try_for_each(|waiter| self.step(Command::Cancel { waiter: *waiter }).map(drop))
    }

    pub fn bye(&mut self, line: &Line, acks: &[(String, u64)]) -> Result<()> {
        for (name, mark) in acks {
            let party = Party {
                agent: agents::id(name.trim(), &line.key.id),
                session: line.session_id(),
            };
            self.acknowledge(&party, *mark)?;
        }
        let Some(session) = line.session_id() else {
            return Ok(());
        };
        self.release_session(&session)?;
        let waits =
            self.waiters_where(|waiter, _| waiter.party.session.as_ref() == Some(&session))?;
        for waiter in waits.into_iter().rev() {
            self.step(Command::Cancel { waiter })?;
        }
        self.step(Command::Leave { session }).map(drop)
    }

    fn waiters_where(&self, matches: impl Fn(&Waiter, &Route) -> bool) -> Result<Vec<WaiterId>> {
        let mut ids = Vec::new();
        for waiter in self.state.engine.waiters() {
            if matches(waiter, &Route::of(waiter)?) {
                ids.push(waiter.id);
            }
        }
        Ok(ids)
    }
}
