//! Sockets and HTTP requests, from the caller's end: through the front, into an object, and back.

use leasehold_api::wire::ServerFrame;
use leasehold_service::Line;
use leasehold_service::admission::object_name;
use leasehold_service::front::Action;

use super::Case;
use super::cloud::HttpRequest;
use super::object::{Happening, Sent};
use super::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Client(usize),
    Relay,
}

#[derive(Debug, PartialEq, Eq)]
pub enum State {
    /// A socket, with the messages that it will start with.
    Opening(Vec<String>),
    Open,
    /// The caller has gone, and the object has yet to notice.
    Dead,
    Closed,
}

pub struct Wire {
    pub line: Line,
    pub place: usize,
    pub caller: Caller,
    pub key: usize,
    pub state: State,
    pub says_goodbye: bool,
}

impl Wire {
    pub fn is_alive(&self) -> bool {
        matches!(self.state, State::Opening(_) | State::Open)
    }
}

impl World<'_> {
    /// A request for `endpoint` of a place, which is `socket`, `frames` or `tools/NAME`.
    pub fn http_request(&self, place: usize, key: usize, endpoint: &str) -> HttpRequest {
        let path = match self.places[place].project {
            "" => format!("/v1/fleet/{endpoint}"),
            project => format!("/v1/projects/{project}/{endpoint}"),
        };
        let method = if endpoint == "socket" { "GET" } else { "POST" };
        let mut request = HttpRequest::new(method, path, &self.keys[key].secret);
        if endpoint == "socket" {
            request.headers.push(("upgrade", "websocket".to_owned()));
        }
        request
    }

    /// Hands a request to the front. Returns the id of its line, if it is on its way to the object.
    pub fn connect(
        &mut self,
        (place, caller, key): (usize, Caller, usize),
        request: &HttpRequest,
        body: String,
    ) -> Option<String> {
        let project = self.places[place].project;
        let only_for = self.keys[key].only_for;
        let is_allowed = project.is_empty() || only_for.is_none_or(|only| only == project);
        let forward = match self.cloud.route(request) {
            Action::Forward(forward) if is_allowed => forward,
            Action::Respond(response) if !is_allowed && response.code == 403 => {
                self.coverage.count(Case::DeniedProject);
                return None;
            }
            other => panic!("apart: {} led to {other:?}", request.path),
        };
        let (ticket, object) = (forward.ticket, &mut self.places[place].object);
        assert_eq!(
            object_name(&ticket.caller.tenant, &forward.project),
            object.machine.name,
            "apart: the request went to another object"
        );
        self.last_id += 1;
        let line = Line {
            id: format!("line-{}", self.last_id),
            key: ticket.caller,
            session: ticket.session,
            socket: request.method == "GET",
        };
        let wire = Wire {
            line: line.clone(),
            place,
            caller,
            key,
            state: if line.socket {
                State::Opening(Vec::new())
            } else {
                State::Open
            },
            says_goodbye: false,
        };
        let id = line.id.clone();
        self.wires.insert(id.clone(), wire);
        // It is not run yet, so a later request may overtake it.
        object.begin(async move |driver| driver.fetch(line, ticket.purpose, body).await);
        self.log(format_args!("{id} of {caller:?} is for {place}"));
        Some(id)
    }

    pub fn wire(&mut self, id: &str) -> &mut Wire {
        self.wires.get_mut(id).unwrap()
    }

    /// Sends a message on a socket.
    pub fn say(&mut self, id: &str, text: String) {
        let wire = self.wire(id);
        match &mut wire.state {
            State::Opening(outbox) => outbox.push(text),
            State::Open => {
                let (place, line) = (wire.place, wire.line.clone());
                let object = &mut self.places[place].object;
                let event = object.begin(async move |driver| driver.message(line, text).await);
                self.resume(place, event);
            }
            State::Dead | State::Closed => {}
        }
    }

    /// The caller leaves. The object hears at once of a clean close, and later of anything else.
    pub fn hang_up(&mut self, id: &str, is_clean: bool) {
        let wire = self.wire(id);
        if !wire.is_alive() {
            return;
        }
        let is_socket = wire.line.socket;
        let is_heard = is_clean && is_socket && wire.state == State::Open;
        wire.state = State::Dead;
        self.log(format_args!("{id} is left by its caller"));
        self.coverage.count(match (is_socket, is_heard) {
            (false, _) => Case::AbandonedRequest,
            (true, false) => Case::CutSocket,
            (true, true) => Case::ClosedSocket,
        });
        if is_heard {
            self.close(id, true);
        }
    }

    pub fn notice_dead_wires(&mut self) {
        let dead = self
            .wires
            .iter()
            .filter(|(_, wire)| wire.state == State::Dead);
        for id in Vec::from_iter(dead.map(|(id, _)| id.clone())) {
            let is_silent = self.is_troubled(40);
            let Wire { line, place, .. } = &self.wires[&id];
            let machine = &self.places[*place].object.machine;
            if !machine.has_line(&id) {
                continue;
            }
            if line.socket && is_silent {
                machine.silent.borrow_mut().push(line.clone());
            } else {
                self.close(&id, false);
            }
        }
    }

    fn close(&mut self, id: &str, is_clean: bool) {
        self.log(format_args!("{id} closes, is_clean: {is_clean}"));
        let wire = self.wire(id);
        wire.state = State::Closed;
        let (place, line) = (wire.place, wire.line.clone());
        let object = &mut self.places[place].object;
        let event = object.begin(async move |driver| driver.close(line, is_clean).await);
        self.resume(place, event);
    }

    pub fn crash(&mut self, place: usize) {
        self.log(format_args!("{place} crashes"));
        self.places[place].object.crash();
        self.forget_batch(place);
        for wire in self.wires.values_mut().filter(|wire| wire.place == place) {
            wire.state = State::Closed;
        }
    }

    /// Checks what an object has just done, and then lets its callers hear of it. If it `crashes`
    /// first, they hear nothing.
    pub fn follow(&mut self, place: usize, crashes: bool) {
        let happenings = self.places[place].object.machine.happenings.take();
        let (mut sent, mut accepted): (Vec<Sent>, _) = (Vec::new(), Vec::new());
        let mut reviewed = 0;
        for happening in happenings {
            match happening {
                Happening::Accepted(id) => accepted.push(id),
                Happening::Batched(id, call) => self.note_batched(&id, call),
                Happening::Sent(frame) => {
                    sent.push(frame);
                }
                Happening::Refused(id, response) => {
                    self.log(format_args!("{id} is refused with {}", response.code));
                    self.check_entrance(&id, response.code);
                    self.end_wire(&id, response.code == 401);
                }
                Happening::HungUp(id) => {
                    self.check_entrance(&id, 401);
                    self.coverage.count(Case::HungUp);
                    self.end_wire(&id, true);
                }
                Happening::Flushed(flush) => {
                    self.review(place, &sent[reviewed..], Some(&flush), !crashes);
                    reviewed = sent.len();
                }
            }
        }
        self.review(place, &sent[reviewed..], None, !crashes);
        if crashes {
            return self.crash(place);
        }
        for Sent {
            line,
            frame,
            is_open,
        } in sent
        {
            if is_open {
                self.hear(&line, frame);
            }
        }
        for id in accepted {
            if let State::Opening(outbox) = &mut self.wire(&id).state {
                let outbox = std::mem::take(outbox);
                self.wire(&id).state = State::Open;
                outbox.into_iter().for_each(|text| self.say(&id, text));
            }
        }
    }

    fn hear(&mut self, id: &str, frame: ServerFrame) {
        let wire = &self.wires[id];
        if wire.is_alive() && wire.caller == Caller::Relay {
            let place = wire.place;
            self.relay(place).inbox.push_back(frame);
        } else if !wire.line.socket {
            let is_revoked =
                matches!(frame, ServerFrame::Result { result, .. } if result.cause().revoked);
            self.end_wire(id, is_revoked);
        }
    }

    /// A caller that is told of its key's end fetches the next one.
    fn end_wire(&mut self, id: &str, is_revoked: bool) {
        let wire = self.wire(id);
        wire.state = State::Closed;
        let (place, caller, key) = (wire.place, wire.caller, wire.key);
        let key = self.live_key(key);
        match caller {
            Caller::Client(client) if is_revoked => self.clients[client].key = key,
            Caller::Relay if is_revoked => self.relay(place).key = key,
            _ => {}
        }
    }
}
