//! The clients: what they ask for, how they connect, and what they remember.

use std::collections::BTreeMap;
use std::rc::Rc;

use leasehold_service::Line;

use crate::names::{MEMBERS, Resource, Resources, any_overlap, wholes};
use crate::outcome::Outcome;
use crate::project::Case;
use crate::project::calls::{Action, Arrival, CHECKOUTS, Call, Claim, Hook, Request};
use crate::project::universe::{ADMIN_KEY, Agent, CLIENTS, LONG_LIVED_CLIENTS, identity};
use crate::project::world::World;

/// The project answers about 40 waits at a time, and the model all at once. This leaves room for
/// calls that are on their way.
const QUEUE_MAX: usize = 25;

/// Clients stop sending a request before its key runs out, even if the clock has stepped back.
const RESEND_MS: u64 = 9 * 60_000;

pub struct Client {
    pub key: &'static str,
    pub names: &'static [&'static str],
    /// Goes up with each restart. Two keys use the same numbers.
    pub session: Option<usize>,
    prefers_http: bool,
    marks: BTreeMap<&'static str, u64>,
}

#[derive(Clone)]
pub struct Sent {
    client: usize,
    request: Rc<Request>,
    at: u64,
    answered: bool,
}

impl Client {
    pub fn all() -> Vec<Self> {
        let client = |(at, (key, names))| {
            let session = (at < LONG_LIVED_CLIENTS).then_some(at % 2);
            Self {
                key,
                names,
                session,
                prefers_http: false,
                marks: BTreeMap::new(),
            }
        };
        CLIENTS.into_iter().enumerate().map(client).collect()
    }

    pub fn agents(&self) -> Vec<Agent> {
        self.names
            .iter()
            .map(|name| Agent {
                name,
                key: self.key,
            })
            .collect()
    }

    pub fn has(&self, line: &Line) -> bool {
        line.key.id == self.key && line.session == self.session.map(|number| number.to_string())
    }
}

impl World<'_> {
    fn open_line(&mut self, client: usize, socket: bool) -> Line {
        let Client { key, session, .. } = self.clients[client];
        self.new_line(key, session.map(|number| number.to_string()), socket)
    }

    pub fn new_line(&mut self, key: &str, session: Option<String>, socket: bool) -> Line {
        self.last_id += 1;
        let line = Line {
            id: format!("line-{}", self.last_id),
            key: identity(key),
            session,
            socket,
        };
        self.host.lines.push(line.clone());
        self.inbox
            .extend(socket.then(|| Arrival::Open(line.clone())));
        line
    }

    fn line(&mut self, client: usize) -> Line {
        let from = &self.clients[client];
        if from.session.is_none() || from.prefers_http {
            return self.open_line(client, false);
        }
        let socket = self
            .host
            .lines
            .iter()
            .rfind(|line| line.socket && from.has(line))
            .cloned();
        socket.unwrap_or_else(|| self.open_line(client, true))
    }

    fn close(&mut self, line: Line) {
        if line.socket {
            self.coverage.count(Case::ClosedSocket);
        }
        self.host.lines.retain(|open| *open != line);
        let is_cut = line.socket && self.random.percent(60);
        self.inbox.push(if is_cut {
            Arrival::Cut(line)
        } else {
            Arrival::Close(line)
        });
    }

    pub fn send(&mut self, client: usize, request: Rc<Request>) {
        let line = self.line(client);
        let from = &self.clients[client];
        let ack = from
            .session
            .map(|_| from.marks.get(request.agent.name).copied().unwrap_or(0));
        self.send_on(line, ack, request);
    }

    pub fn send_on(&mut self, line: Line, ack: Option<u64>, request: Rc<Request>) {
        self.last_id += 1;
        self.inbox.push(Arrival::Call(Rc::new(Call {
            line,
            id: self.last_id,
            ack,
            request,
        })));
    }

    pub fn new_request(&mut self) {
        let client = self.random.index(self.clients.len());
        let agent = self.random.pick(&self.clients[client].agents());
        let mut action = self.action(agent);
        if let Action::Claim(claim) = &mut action
            && self.model.queue.len() >= QUEUE_MAX
        {
            (claim.wait_secs, claim.keep_place) = (0, false);
        }
        let is_read = matches!(action, Action::Status | Action::Check { .. });
        let has_key =
            !is_read && (self.clients[client].session.is_some() || self.random.percent(70));
        let mut key = has_key.then(|| self.step.to_string());
        let mut at = self.latest;
        // Sometimes a key that has been used, by this agent or by another.
        // Where a claim comes from is no argument, so a hook's would pass for a copy of the first.
        if let Some(used) = self.recent().filter(|_| has_key && self.random.percent(5))
            && action.hook().or(used.request.action.hook()).is_none()
        {
            (key, at) = (used.request.key.clone(), used.at);
        }
        // Requests that differ in the model must differ on the wire.
        let has_paths = matches!(&action, Action::Claim(claim) if claim.resources.iter().any(|one| one.name().contains(".rs")));
        let spelling = if has_paths {
            self.random.below(8) % 3
        } else {
            2
        };
        let request = Rc::new(Request {
            agent,
            key,
            action,
            spelling,
        });
        self.sent.extend(has_key.then(|| Sent {
            client,
            request: request.clone(),
            at,
            answered: false,
        }));
        if self.is_faulty() && self.random.percent(30) {
            return self.coverage.count(Case::LostCall);
        }
        self.send(client, request);
    }

    fn action(&mut self, agent: Agent) -> Action {
        let (mix, random) = (&self.mix, &mut self.random);
        let mut some: Resources = (0..random.pick(&[1, 1, 1, 2, 3]))
            .map(|_| random.pick(&mix.resources))
            .collect();
        let own = Vec::from_iter(
            self.model
                .leases
                .iter()
                .filter(|lease| lease.holder.agent == agent),
        );
        let own = random.pick_any(&own);
        let any = random.pick_any(&Vec::from_iter(&self.model.leases));
        // Aim at what the agent holds, or chance would seldom renew, split or release anything.
        let aim = if random.percent(mix.release_percent) {
            None
        } else {
            Some(random.below(100))
        };
        if let Some(own) = own.filter(|_| random.percent(if aim.is_none() { 85 } else { 25 })) {
            some.retain(|_| random.percent(20));
            some.insert(random.pick(&Vec::from_iter(wholes(&own.resources))));
        }
        let only_paths = some.iter().all(|resource| !resource.is_lock());
        let kept = self
            .model
            .queue
            .iter()
            .find(|waiter| waiter.kept && waiter.party.agent == agent);
        match (aim, own.filter(|_| random.percent(85)).or(any), kept) {
            (None, ..) if random.percent(40) => Action::ReleaseAll,
            (None, ..) if only_paths && random.percent(30) => Action::ReleaseFiles(some),
            (None, ..) => Action::Release(some),
            (Some(0..4), ..) => Action::Renew,
            (Some(4..10), ..) => Action::Status,
            (Some(10..17), Some(lease), _) => Action::Transfer {
                lease: lease.id,
                to: random.pick(&Vec::from_iter(Agent::all())),
            },
            (Some(17..19), Some(lease), _) => Action::Check {
                lease: lease.id,
                fence: lease.id,
            },
            (Some(roll @ 19..40), ..)
                if any.is_some() && (agent.key == ADMIN_KEY || roll == 19) =>
            {
                Action::Break {
                    lease: any.unwrap().id,
                }
            }
            (Some(40..60), _, Some(kept)) => Action::Claim(kept.claim.clone()),
            (Some(60..66), ..) if only_paths => Action::Claim(Claim {
                resources: some,
                shared: false,
                reason: random.pick(&["", "fix"]),
                ttl_secs: Some(60),
                fixed: true,
                wait_secs: 0,
                keep_place: false,
                hook: None,
                pool: None,
            }),
            _ if random.percent(mix.pool_percent) => {
                let mut members = MEMBERS.to_vec();
                members.rotate_left(random.index(MEMBERS.len()));
                if random.percent(35) {
                    members = (1..=3).map(Resource::Slot).collect();
                }
                members.truncate(random.pick(&[2, 2, 3]));
                let has_slots = members[0] == Resource::Slot(1);
                some.retain(|one| {
                    !(members.contains(one) || has_slots && one.is_lock()) && random.percent(30)
                });
                Action::Claim(Claim {
                    resources: some,
                    shared: false,
                    reason: "",
                    ttl_secs: random.pick(&[None, Some(10), Some(60)]),
                    fixed: false,
                    wait_secs: random.pick(&[0, 20, 120]),
                    keep_place: random.percent(20),
                    hook: None,
                    pool: Some((random.pick(&[1, 1, 2]), members)),
                })
            }
            _ if random.percent(mix.hook_percent) => {
                // Hooks edit the same files, or parts of them, each in its own checkout.
                if let Some(lease) = any.filter(|_| random.percent(60)) {
                    let is_near = |one: &Resource| {
                        one.is_path() && any_overlap(&[*one].into(), &lease.resources)
                    };
                    let near = Vec::from_iter(Resource::all().filter(is_near));
                    some = match random.pick_any(&near).filter(|_| random.percent(40)) {
                        Some(near) => [near].into(),
                        None => wholes(&lease.resources),
                    };
                }
                Action::Claim(Claim {
                    resources: some,
                    shared: false,
                    reason: random.pick(&["", "fix"]),
                    ttl_secs: random.pick(&[None, Some(10), Some(60)]),
                    fixed: false,
                    wait_secs: random.pick(&[0, 0, 20]),
                    keep_place: false,
                    pool: None,
                    hook: Some(Hook {
                        checkout: random.pick(&CHECKOUTS),
                        confined: random.percent(90),
                    }),
                })
            }
            _ => Action::Claim(Claim {
                resources: some,
                shared: random.percent(mix.shared_percent),
                reason: random.pick(&["", "", "fix", "test"]),
                ttl_secs: random.pick(&[None, Some(1), Some(3), Some(10), Some(60)]),
                fixed: false,
                wait_secs: if random.percent(mix.wait_percent) {
                    random.pick(&[3, 20, 120])
                } else {
                    0
                },
                keep_place: random.percent(20),
                hook: None,
                pool: None,
            }),
        }
    }

    /// A request that may still be sent, and most often one that has no answer yet.
    fn recent(&mut self) -> Option<Sent> {
        self.sent.retain(|sent| sent.at + RESEND_MS > self.latest);
        let unanswered = self.random.percent(60);
        let newest = self
            .sent
            .iter()
            .rev()
            .filter(|sent| !(unanswered && sent.answered));
        self.random
            .pick_any(&Vec::from_iter(newest.take(12)))
            .cloned()
    }

    pub fn send_again(&mut self) {
        let Some(Sent {
            mut client,
            request,
            answered,
            ..
        }) = self.recent()
        else {
            return;
        };
        if self.random.percent(15) {
            let others = (0..self.clients.len())
                .filter(|at| self.clients[*at].agents().contains(&request.agent));
            client = self.random.pick(&Vec::from_iter(others));
        }
        if answered {
            self.coverage.count(Case::Duplicate);
        }
        self.send(client, request);
    }

    /// After a restart or a `Retry`. Some clients are slow about it, and `send_again` stands for them.
    pub fn retry_unanswered(&mut self) {
        let open = self
            .sent
            .iter()
            .rev()
            .filter(|sent| !sent.answered && sent.at + RESEND_MS > self.latest);
        for sent in Vec::from_iter(open.take(6).cloned()) {
            if self.random.percent(50) {
                self.send(sent.client, sent.request);
            }
        }
    }

    pub fn cancel(&mut self) {
        let Some(Sent {
            client, request, ..
        }) = self.recent()
        else {
            return;
        };
        let line = self.line(client);
        self.inbox.push(Arrival::Cancel(
            line,
            request.agent,
            request.key.clone().unwrap(),
        ));
    }

    pub fn change_connection(&mut self) {
        let client = self.random.index(LONG_LIVED_CLIENTS);
        match self.random.below(10) {
            0..2 => self.clients[client].prefers_http = self.random.percent(40),
            2 => {
                let line = self.open_line(client, false);
                self.inbox.push(Arrival::Here(line));
            }
            // The next socket opens before the last is seen to close.
            3 => drop(self.open_line(client, true)),
            4..6 => self.restart(client),
            _ => {
                if let Some(line) = self.random.pick_any(&self.host.lines) {
                    self.close(line);
                }
            }
        }
    }

    fn restart(&mut self, client: usize) {
        let marks = std::mem::take(&mut self.clients[client].marks);
        if self.random.percent(50) {
            let line = self.line(client);
            self.inbox.push(Arrival::Bye(
                line,
                marks
                    .into_iter()
                    .map(|(name, mark)| (name.to_owned(), mark))
                    .collect(),
            ));
        }
        for line in self.host.lines.clone() {
            if self.clients[client].has(&line) {
                self.close(line);
            }
        }
        self.clients[client].session = self.clients[client].session.map(|number| number + 2);
    }

    /// A committed result. Unless `is_sent`, it never leaves the server.
    pub fn receive(&mut self, call: &Call, result: &Outcome, mark: Option<u64>, is_sent: bool) {
        let is_heard = is_sent && self.host.lines.contains(&call.line);
        for (seq, is_repeat) in self.promises.check_lost(&call.party(), result) {
            // A caller that acknowledges nothing counts as told once the result is written.
            if is_heard || call.ack.is_none() {
                self.promises.untold.remove(&seq);
                self.coverage.count(if is_repeat {
                    Case::LostRepeated
                } else {
                    Case::LostTold
                });
            }
        }
        if !is_heard {
            return;
        }
        if let (Some(mark), Some(client)) = (
            mark,
            self.clients
                .iter_mut()
                .find(|client| client.has(&call.line)),
        ) {
            client.marks.insert(call.request.agent.name, mark);
        }
        if let Some(sent) = self
            .sent
            .iter_mut()
            .rfind(|sent| Rc::ptr_eq(&sent.request, &call.request))
        {
            sent.answered = true;
        }
    }
}
