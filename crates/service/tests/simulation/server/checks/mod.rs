//! The promises. After each commit, what callers were told is held against what a reload would say,
//! before and after it. Every change must have a cause, and every success an effect.

mod access;
mod calls;
mod devices;
mod leases;
mod mail;
mod tasks;

pub use calls::Attempt;

use super::Case;
use super::clients::Mark;
use super::object::{Flush, Sent};
use super::requests::{Agent, Request};
use super::stored::Stored;
use super::world::World;
use crate::outcome::Outcome;
use crate::storage::INJECTED;

/// What is remembered of a place from one commit to the next.
#[derive(Default)]
pub struct Ledger {
    pub stored: Stored,
    /// Until its first write a project has no storage, and remembers no request.
    exists: bool,
    /// The clients that say goodbye in the open batch.
    leaving: Vec<usize>,
    leases: leases::Leases,
    tasks: tasks::Tasks,
    pub mail: mail::Mail,
    pub devices: devices::Devices,
}

impl Ledger {
    /// Those that have been served here.
    pub fn known_agents(&self) -> Vec<Agent> {
        self.tasks.called_at.keys().cloned().collect()
    }
}

/// A result that the object itself gave, and no refusal at its gate.
struct Told {
    request: usize,
    result: Outcome,
    /// No copy of the request has had an outcome before.
    is_first: bool,
    /// And it is no replay of a commit that went unseen.
    is_decided: bool,
    is_heard: bool,
    has_waited: bool,
    /// When the object took the call in.
    called_at: u64,
    /// What the call acknowledged. `None` for a caller that acknowledges nothing.
    ack: Option<Mark>,
    mark: Option<u64>,
}

/// All that is known of one commit.
struct Commit<'a> {
    now: u64,
    before: &'a Stored,
    after: &'a Stored,
    requests: &'a [Request],
    /// In the order of their frames.
    told: &'a [Told],
    /// The requests that were in the batch or parked.
    present: Vec<&'a Request>,
    /// Those of them that had no outcome before it.
    active: Vec<&'a Request>,
    /// Those of them whose callers still wait for an answer.
    waiting: Vec<&'a Request>,
    /// The object took it for a failure, and so sent no answers.
    is_unseen: bool,
}

impl<'a> Commit<'a> {
    /// The requests that may have changed something. A refusal or a replay changes nothing.
    fn causes(&self) -> impl Iterator<Item = &'a Request> {
        let has_succeeded = move |request: &&Request| {
            let mut told = self.told.iter();
            told.any(|told| told.request == request.number && told.is_first && told.result.is_ok())
        };
        let active = self.active.iter().copied();
        active.filter(move |request| self.is_unseen || has_succeeded(request))
    }

    /// The outcomes that were certainly decided in this commit.
    fn decided(&self) -> impl Iterator<Item = (&'a Request, &'a Told)> {
        let decided = self.told.iter().filter(|told| told.is_decided);
        decided.map(move |told| (&self.requests[told.request], told))
    }
}

impl World<'_> {
    /// Checks the frames that an object has sent, in a flush or outside any. Unless they are
    /// `delivered`, a crash keeps them from leaving.
    pub fn review(&mut self, place: usize, sent: &[Sent], flush: Option<&Flush>, delivered: bool) {
        let is_written = flush.is_some_and(|flush| flush.is_written);
        self.places[place].ledger.exists |= is_written;
        let (present, active) = (self.present_requests(place), self.active_requests(place));
        let mut told = Vec::new();
        for frame in sent {
            self.check_access(place, frame);
            told.extend(self.read_answer(frame, delivered));
        }
        let Some(flush) = flush else { return };
        self.log(format_args!(
            "{place} has flushed: written {is_written}, failure {:?}",
            flush.failure
        ));
        if let Some(cause) = &flush.failure {
            assert!(
                cause.contains(INJECTED),
                "a batch failed by itself: {cause}"
            );
            assert!(told.is_empty(), "durable: a batch that failed gave results");
            if cause.contains("storage") {
                self.coverage.count(if is_written {
                    Case::FailedOnceWritten
                } else {
                    Case::FailedWrite
                });
            }
        }
        let batched = self.end_batch(place, flush);
        if is_written {
            self.coverage.count(if batched + told.len() > 1 {
                Case::GroupCommit
            } else {
                Case::Commit
            });
            self.check_commit(place, flush, &told, [&present, &active]);
        } else if self.places[place].ledger.exists {
            for told in &told {
                let request = &self.requests[told.request];
                assert!(
                    !told.is_decided,
                    "durable: {request:?} was answered with no commit"
                );
            }
        }
        self.places[place].ledger.leaving.clear();
    }

    fn check_commit(
        &mut self,
        place: usize,
        flush: &Flush,
        told: &[Told],
        [present, active]: [&[usize]; 2],
    ) {
        let now = self.now();
        let waiting = Vec::from_iter(self.waiting(place).map(|copy| copy.request));
        let (project, machine) = (
            self.places[place].project,
            &self.places[place].object.machine,
        );
        let before = &self.places[place].ledger.stored;
        let after = before.next(project, &machine.storage, &flush.lines, now);
        for event in &after.events {
            self.log(format_args!("history of {place}: {event}"));
        }
        let ledger = &mut self.places[place].ledger;
        let requests = |numbers: &[usize]| numbers.iter().map(|at| &self.requests[*at]).collect();
        let commit = Commit {
            now,
            before: &ledger.stored,
            after: &after,
            requests: &self.requests,
            told,
            present: requests(present),
            active: requests(active),
            waiting: requests(&waiting),
            is_unseen: flush.failure.is_some(),
        };
        let coverage = &mut *self.coverage;
        ledger.leases.check_fences(&commit);
        if project.is_empty() {
            ledger.devices.check(&commit, &ledger.leaving, coverage);
        } else {
            ledger.leases.check(&commit, coverage);
            ledger
                .tasks
                .check(&commit, self.mix.orphan_secs * 1_000, coverage);
            ledger.mail.check(&commit, &mut self.clients, coverage);
        }
        ledger.stored = after;
        for number in active {
            self.requests[*number].may_have_run |= flush.failure.is_some();
        }
    }
}
