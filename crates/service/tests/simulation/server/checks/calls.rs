//! Once, and finite: each request has one outcome, and each copy of it an answer in time.

use leasehold_api::wire::ServerFrame;

use super::Told;
use crate::limits::RETRY_MS;
use crate::outcome::Outcome;
use crate::server::Case;
use crate::server::clients::{Mark, Transport};
use crate::server::network::Caller;
use crate::server::object::{Flush, Sent};
use crate::server::world::World;

/// Fields that ride along on any result, and are no part of its outcome.
const NEWS: [&str; 5] = [
    "lost",
    "expiring",
    "waiting_for_you",
    "inbox",
    "held_offline",
];
/// A job whose answer went unseen counts as under way for this long.
const JOB_MS: u64 = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Travelling,
    Batched,
    /// It was in the commit at this time, and had no answer there.
    Parked(u64),
    /// Its time is up, and nobody waits for it.
    Forgotten,
}

/// One sending of a request.
#[derive(Debug)]
pub struct Attempt {
    pub request: usize,
    line: String,
    id: u64,
    ack: Mark,
    stage: Stage,
    /// Its caller has been told to expect no answer.
    is_void: bool,
}

impl Attempt {
    pub fn new(request: usize, line: String, id: u64, ack: Mark) -> Self {
        Self {
            request,
            line,
            id,
            ack,
            stage: Stage::Travelling,
            is_void: false,
        }
    }
}

impl World<'_> {
    fn copies_at(&self, place: usize) -> impl Iterator<Item = &Attempt> {
        let copies = self.copies.iter();
        copies.filter(move |copy| self.requests[copy.request].place == place)
    }

    /// An HTTP request has one call, whatever its id.
    fn find_copy(&self, line: &str, id: u64) -> Option<usize> {
        let is_socket = self.wires[line].line.socket;
        let mut copies = self.copies.iter();
        copies.position(|copy| copy.line == line && (copy.id == id || !is_socket))
    }

    /// The parked copies that the object owes an answer.
    pub fn waiting(&self, place: usize) -> impl Iterator<Item = &Attempt> {
        self.copies_at(place).filter(move |copy| {
            matches!(copy.stage, Stage::Parked(_))
                && !copy.is_void
                && self.places[place].object.machine.has_line(&copy.line)
        })
    }

    /// The requests that are in the open batch, or parked.
    pub(super) fn present_requests(&self, place: usize) -> Vec<usize> {
        let is_present = |copy: &&Attempt| matches!(copy.stage, Stage::Batched | Stage::Parked(_));
        self.copies_at(place)
            .filter(is_present)
            .map(|copy| copy.request)
            .collect()
    }

    /// Those of them that have no outcome yet.
    pub(super) fn active_requests(&self, place: usize) -> Vec<usize> {
        let mut requests = self.present_requests(place);
        requests.retain(|number| self.requests[*number].outcome.is_none());
        requests
    }

    pub fn note_batched(&mut self, line: &str, id: Option<u64>) {
        if let Some(at) = id.and_then(|id| self.find_copy(line, id)) {
            self.copies[at].stage = Stage::Batched;
        }
        let wire = &self.wires[line];
        let place = &mut self.places[wire.place];
        if let Caller::Client(client) = wire.caller {
            self.tenants[place.tenant].frames += 1;
            place
                .ledger
                .leaving
                .extend(wire.says_goodbye.then_some(client));
        }
    }

    /// The open batch is lost, so its copies will never run.
    pub fn forget_batch(&mut self, place: usize) {
        let requests = &self.requests;
        let is_lost =
            |copy: &Attempt| copy.stage == Stage::Batched && requests[copy.request].place == place;
        self.copies.retain(|copy| !is_lost(copy));
    }

    /// Moves on the copies that a flush has left without an answer. Returns how many it parked.
    pub(super) fn end_batch(&mut self, place: usize, flush: &Flush) -> usize {
        if !flush.is_written {
            let is_left = |copy: &&Attempt| copy.stage == Stage::Batched && !copy.is_void;
            let has_line = |copy: &&Attempt| self.places[place].object.machine.has_line(&copy.line);
            let left = self.copies_at(place).filter(is_left).find(has_line);
            assert!(left.is_none(), "{left:?} was dropped without a word");
            self.forget_batch(place);
            return 0;
        }
        let (now, is_fleet) = (self.now(), self.places[place].project.is_empty());
        let machine = &self.places[place].object.machine;
        let mut parked = 0;
        for copy in &mut self.copies {
            let request = &self.requests[copy.request];
            if request.place != place {
                continue;
            }
            if copy.stage == Stage::Batched {
                copy.stage = Stage::Parked(now);
                parked += 1;
            }
            let Stage::Parked(since) = copy.stage else {
                continue;
            };
            let until = since + request.wait_secs * 1_000 + if is_fleet { JOB_MS } else { 0 };
            if until > now {
                continue;
            }
            if copy.is_void || !machine.has_line(&copy.line) {
                copy.stage = Stage::Forgotten;
            } else {
                // Each stage of a job has its own time, so late alarms can draw it out.
                assert!(
                    is_fleet,
                    "finite: {copy:?} of {request:?} has no answer at {now}"
                );
            }
        }
        parked
    }

    /// No call may wait for ever because nothing will wake its object.
    pub fn check_alarms(&self) {
        for (at, place) in self.places.iter().enumerate() {
            let alarm = place.object.machine.alarm.get();
            for copy in self.waiting(at) {
                let Stage::Parked(since) = copy.stage else {
                    continue;
                };
                let until = since + self.requests[copy.request].wait_secs * 1_000;
                let latest = until.max(self.now() + RETRY_MS);
                assert!(
                    alarm.is_some_and(|at| at <= latest || place.project.is_empty()),
                    "finite: the alarm at {alarm:?} misses {copy:?}"
                );
            }
        }
    }

    pub(super) fn read_answer(&mut self, sent: &Sent, delivered: bool) -> Option<Told> {
        let (id, result, mark) = match &sent.frame {
            ServerFrame::Result { id, result, mark } => (*id, Outcome(result.to_object()), *mark),
            ServerFrame::Retry { .. } => {
                for copy in &mut self.copies {
                    copy.is_void |= copy.line == sent.line && copy.stage != Stage::Travelling;
                }
                return None;
            }
            _ => return None,
        };
        let Some(at) = self.find_copy(&sent.line, id) else {
            assert_eq!(id, 0, "once: nothing on {} awaits {result:?}", sent.line);
            return None;
        };
        let is_turned_away = self.is_turned_away(sent, self.copies[at].request, &result);
        // A device's job runs on, and is answered, after its request has been ended for its key.
        if result.get("revoked") == true && sent.is_open && !self.wires[&sent.line].line.socket {
            self.copies[at].is_void = true;
            return None;
        }
        let copy = self.copies.remove(at);
        if is_turned_away {
            return None;
        }
        let is_first = self.once(copy.request, &result)?;
        let is_heard = delivered && sent.is_open && self.wires[&sent.line].is_alive();
        let request = &mut self.requests[copy.request];
        request.is_heard |= is_heard;
        let has_waited = copy.stage != Stage::Batched;
        let is_decided = is_first && (has_waited || !request.may_have_run);
        let transport = self.clients[request.client].transport;
        self.coverage.count(match transport {
            Transport::Socket => Case::OnSocket,
            Transport::Frames => Case::OnFrameRoute,
            Transport::Tools => Case::OnToolRoute,
        });
        Some(Told {
            request: copy.request,
            result,
            is_first,
            is_decided,
            is_heard,
            has_waited,
            called_at: match copy.stage {
                Stage::Batched => self.now(),
                Stage::Parked(since) => since,
                _ => self.requests[copy.request].made_at,
            },
            ack: (transport != Transport::Tools).then_some(copy.ack),
            mark,
        })
    }

    /// Whether this is the request's first outcome. `None` if it is no outcome at all.
    fn once(&mut self, number: usize, result: &Outcome) -> Option<bool> {
        let request = &mut self.requests[number];
        if result.get("status") == "cancelled" {
            if result.message().contains("sent again") {
                self.coverage.count(Case::Superseded);
                return None;
            }
            // A goodbye ends a wait and keeps nothing, since nobody is left to send it again.
            if request.is_given_up {
                return None;
            }
            self.coverage.count(Case::Cancelled);
        }
        if result.get("status") == "invalid" {
            let is_early = self.places[request.place].ledger.devices.are_unknown();
            assert!(
                is_early && self.places[request.place].relay.is_some(),
                "{request:?} is {result:?}"
            );
            return None;
        }
        let mut outcome = result.clone();
        outcome
            .0
            .retain(|field, _| !NEWS.contains(&field.trim_end_matches("_more")));
        if let Some(first) = &request.outcome {
            assert_eq!(&outcome, first, "once: two outcomes of {request:?}");
            self.coverage.count(Case::Replay);
            return Some(false);
        }
        if request.may_have_run {
            self.coverage.count(Case::ReplayOfUnseenCommit);
        }
        request.outcome = self.places[request.place].ledger.exists.then_some(outcome);
        Some(true)
    }
}
