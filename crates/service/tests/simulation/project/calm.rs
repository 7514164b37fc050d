//! A spell with no faults, in which every waiter must be served and every loss told.

use std::rc::Rc;

use crate::limits::HTTP_PRESENCE_MS;
use crate::project::Case;
use crate::project::calls::{Action, Arrival, Claim, Request};
use crate::project::universe::{Agent, Party};
use crate::project::world::World;

impl World<'_> {
    pub fn calm(&mut self) {
        self.inbox.push(Arrival::Alarm);
        self.run_batch(None);
        self.serve_all_waiters();
        // Long enough for every client that has gone to count as gone.
        self.advance(HTTP_PRESENCE_MS + self.latest - self.now);
        self.everyone_calls();
        assert!(
            self.promises.untold.is_empty(),
            "told: no client heard of {:?}",
            self.promises.untold
        );
    }

    pub fn everyone_calls(&mut self) {
        for client in 0..self.clients.len() {
            for agent in self.clients[client].agents() {
                self.ask(client, agent, Action::Status);
            }
        }
        self.run_batch(None);
    }

    /// The clock stands still and a waiting agent releases nothing, so neither expiry nor a
    /// time-out can hide a missed wake-up or a deadlock.
    fn serve_all_waiters(&mut self) {
        while !self.model.queue.is_empty() {
            let (waiting, connected) = (self.model.queue.len(), self.model.sessions.len());
            for kept in Vec::from_iter(
                self.model
                    .queue
                    .iter()
                    .filter(|waiter| waiter.kept)
                    .cloned(),
            ) {
                self.ask_as(
                    &kept.party,
                    Action::Claim(Claim {
                        wait_secs: 120,
                        ..kept.claim
                    }),
                );
            }
            for holder in Vec::from_iter(self.model.leases.iter().map(|lease| lease.holder.clone()))
            {
                if !self
                    .model
                    .queue
                    .iter()
                    .any(|waiter| self.model.owns(&waiter.party, &holder))
                {
                    self.ask_as(&holder, Action::ReleaseAll);
                }
            }
            self.run_batch(None);
            // A client that has come back may find leases to release in the next round.
            let is_moving =
                self.model.queue.len() < waiting || self.model.sessions.len() > connected;
            assert!(is_moving, "served: the queue is stuck\n{}", self.model);
            (self.model.queue.len()..waiting).for_each(|_| self.coverage.count(Case::ServedInCalm));
        }
    }

    fn ask(&mut self, client: usize, agent: Agent, action: Action) {
        self.send(
            client,
            Rc::new(Request {
                agent,
                key: None,
                action,
                spelling: 2,
            }),
        );
    }

    /// Speaks as exactly this party, even if its client has restarted since.
    fn ask_as(&mut self, party: &Party, action: Action) {
        let session = party
            .session
            .as_ref()
            .and_then(|session| session.split_once('/'))
            .map(|(_, number)| number.to_owned());
        let line = self.new_line(party.agent.key, session, false);
        self.send_on(
            line,
            party.session.as_ref().map(|_| 0),
            Rc::new(Request {
                agent: party.agent,
                key: None,
                action,
                spelling: 2,
            }),
        );
    }
}
