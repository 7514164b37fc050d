//! The clients: how they reach their place, and when they send again, cancel or leave.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Case;
use super::checks::Attempt;
use super::keys::Role;
use super::network::Caller;
use super::requests::{Action, Agent, Request};
use super::world::World;
use crate::limits::REQUEST_KEY_MS;

/// Clients stop sending a request well before its key runs out.
const RESEND_MS: u64 = REQUEST_KEY_MS - 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Socket,
    /// A shim that cannot have a socket.
    Frames,
    /// A plain caller, which has no session and acknowledges nothing.
    Tools,
}

/// Each place has these clients: a key, its agents, and how often it calls. `ann` is two agents.
const CLIENTS: [(&str, &[&str], Transport, usize); 7] = [
    ("red", &["ann", "bob"], Transport::Socket, 14),
    ("blue", &["ann"], Transport::Frames, 7),
    ("blue", &["cy"], Transport::Socket, 7),
    ("red", &["dee"], Transport::Tools, 7),
    ("ops", &["ops"], Transport::Tools, 3),
    ("eye", &["eye"], Transport::Socket, 1),
    ("site", &["site"], Transport::Tools, 1),
];

/// A result's mark, and how many of the agent's messages it acknowledges.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    pub number: u64,
    pub messages: usize,
}

pub struct Client {
    pub place: usize,
    pub key: usize,
    pub names: &'static [&'static str],
    pub transport: Transport,
    pub marks: BTreeMap<Agent, Mark>,
    weight: usize,
    restarts: u64,
    socket: Option<String>,
    requests: u64,
}

impl World<'_> {
    pub fn add_clients(&mut self, place: usize) {
        for (key, names, transport, weight) in CLIENTS {
            self.clients.push(Client {
                place,
                key: self.key_named(self.places[place].tenant, key),
                names,
                transport,
                marks: BTreeMap::new(),
                weight,
                restarts: 0,
                socket: None,
                requests: 0,
            });
        }
    }

    /// The place's first client that has an agent of this name.
    pub fn client_of(&self, place: usize, name: &str) -> usize {
        let is_it = |client: &Client| client.place == place && client.names.contains(&name);
        self.clients.iter().position(is_it).unwrap()
    }

    pub fn some_client(&mut self, place: usize) -> usize {
        let here = (0..self.clients.len()).filter(|at| self.clients[*at].place == place);
        let weighted = here.flat_map(|at| std::iter::repeat_n(at, self.clients[at].weight));
        self.random.pick(&Vec::from_iter(weighted))
    }

    pub fn agent(&self, client: usize, name: &str) -> Agent {
        Agent {
            name: name.to_owned(),
            key: self.keys[self.clients[client].key].name.clone(),
        }
    }

    /// Makes a request and sends it. Returns its number.
    pub fn ask(&mut self, client: usize, agent: Agent, action: Action, wait_secs: u64) -> usize {
        let number = self.requests.len();
        self.clients[client].requests += 1;
        self.requests.push(Request {
            number,
            place: self.clients[client].place,
            client,
            agent,
            id: self.clients[client].requests.to_string(),
            action,
            wait_secs,
            made_at: self.now(),
            outcome: None,
            is_heard: false,
            may_have_run: false,
            is_given_up: false,
        });
        self.send(number);
        number
    }

    pub fn send(&mut self, number: usize) {
        let request = &self.requests[number];
        let (client, from) = (request.client, &self.clients[request.client]);
        let (tool, mut args) = request.tool_and_args();
        let request_id = (!request.action.is_read()).then(|| request.id.clone());
        let ack = from.marks.get(&request.agent).copied().unwrap_or_default();
        self.places[from.place]
            .ledger
            .mail
            .offer(&request.agent, ack.messages);
        self.last_id += 1;
        let id = self.last_id;
        self.log(format_args!(
            "call {id} is request {number} of {:?}: {tool} {args}",
            request.agent
        ));
        let copy = |line: &str| Attempt::new(number, line.to_owned(), id, ack);
        if from.transport == Transport::Tools {
            let mut http = self.http_request(from.place, from.key, &format!("tools/{tool}"));
            http.headers
                .extend(request_id.map(|id| ("idempotency-key", id)));
            let line = self.connect(self.caller(client), &http, args.to_string());
            return self.copies.extend(line.as_deref().map(copy));
        }
        args["request_id"] = json!(request_id);
        let origin = request
            .zone()
            .map(|checkout| json!({"checkout": checkout, "hook": {}, "confined": true}));
        let call =
            json!({"id": id, "tool": tool, "args": args, "ack": ack.number, "origin": origin});
        self.send_frame(client, &json!({"call": call}), |world, line| {
            world.copies.push(copy(line));
        });
    }

    fn caller(&self, client: usize) -> (usize, Caller, usize) {
        let Client { place, key, .. } = self.clients[client];
        (place, Caller::Client(client), key)
    }

    /// `prepare` gets the frame's line, before the object can answer on it.
    fn send_frame(&mut self, client: usize, frame: &Value, prepare: impl FnOnce(&mut Self, &str)) {
        let from = &self.clients[client];
        let is_socket = from.transport == Transport::Socket;
        let mut line = from.socket.clone().filter(|id| self.wires[id].is_alive());
        if line.is_none() {
            let endpoint = if is_socket { "socket" } else { "frames" };
            let mut http = self.http_request(from.place, from.key, endpoint);
            if from.transport != Transport::Tools {
                let session = format!("{}-{}", from.names[0], from.restarts);
                http.headers.push(("leasehold-session", session));
            }
            if self.keys[from.key].role == Role::Viewer {
                http.headers.push(("leasehold-watch", "now".to_owned()));
            }
            line = self.connect(self.caller(client), &http, frame.to_string());
        }
        let Some(line) = line else { return };
        prepare(self, &line);
        if is_socket {
            self.clients[client].socket = Some(line.clone());
            self.say(&line, frame.to_string());
        }
    }

    /// A write that may still be sent, and most often one that has no answer yet.
    fn recent(&mut self, place: usize) -> Option<usize> {
        let unanswered = self.random.percent(70);
        let may_be_sent = |request: &&Request| {
            request.place == place
                && request.made_at + RESEND_MS > self.now()
                && request.agent.key == self.keys[self.clients[request.client].key].name
                && !(request.action.is_read() || request.is_given_up)
                && !(unanswered && request.is_heard)
        };
        let newest = self.requests.iter().rev().filter(may_be_sent).take(6);
        let numbers = Vec::from_iter(newest.map(|request| request.number));
        self.random.pick_any(&numbers)
    }

    pub fn send_again(&mut self, place: usize) {
        if let Some(number) = self.recent(place) {
            self.send(number);
        }
    }

    pub fn cancel(&mut self, place: usize) {
        let Some(number) = self.recent(place) else {
            return;
        };
        let Request {
            client, agent, id, ..
        } = &self.requests[number];
        self.log(format_args!("request {number} is cancelled"));
        let frame = json!({"cancel": {"agent": agent.name, "request_id": id}});
        self.send_frame(*client, &frame, |_, _| {});
    }

    pub fn change_connection(&mut self, place: usize) {
        let client = self.some_client(place);
        if self.clients[client].transport != Transport::Tools && self.random.percent(20) {
            return self.exit(client);
        }
        let is_open = |id: &&String| {
            let wire = &self.wires[*id];
            wire.is_alive() && wire.caller == Caller::Client(client)
        };
        let open = Vec::from_iter(self.wires.keys().filter(is_open).cloned());
        if let Some(id) = self.random.pick_any(&open) {
            let is_clean = self.random.percent(50);
            self.hang_up(&id, is_clean);
            if self.random.percent(50) {
                self.notice_dead_wires();
            }
        }
    }

    /// The client says goodbye, and another starts in its place.
    fn exit(&mut self, client: usize) {
        for request in &mut self.requests {
            request.is_given_up |= request.client == client;
        }
        self.log(format_args!("client {client} exits"));
        self.coverage.count(Case::Goodbye);
        self.send_frame(client, &json!({"bye": {"acks": []}}), |world, line| {
            world.wire(line).says_goodbye = true;
        });
        self.clients[client].restarts += 1;
        self.clients[client].marks.clear();
        if let Some(socket) = self.clients[client].socket.take() {
            self.hang_up(&socket, true);
        }
    }
}
