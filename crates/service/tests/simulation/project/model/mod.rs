//! The reference model: the rules again, as lists and loops. It has no index, timer or storage,
//! and tries every waiter after every change.

mod choices;
mod leases;
mod pools;
mod queue;
mod requests;
mod sessions;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;

pub use choices::Choices;
use leasehold_api::Status;
use leasehold_service::Line;

use crate::limits::AGE_IN_LENGTHS;
use crate::names::{Resource, Resources};
use crate::project::Case;
use crate::project::calls::{Arrival, Call, Claim};
use crate::project::universe::{Agent, Party};

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub id: u64,
    pub fence: u64,
    pub holder: Party,
    pub resources: Resources,
    pub shared: bool,
    pub reason: String,
    pub ttl_ms: u64,
    pub fixed: bool,
    pub renewed_at: u64,
    pub seen_at: u64,
    /// The checkout of the hook that last set its terms.
    pub hook_in: Option<&'static str>,
    /// The checkout that it is confined to.
    pub zone: Option<&'static str>,
}

impl Lease {
    pub fn deadline(&self) -> u64 {
        let lengths_allowed = if self.fixed { 1 } else { AGE_IN_LENGTHS };
        (self.seen_at + self.ttl_ms).min(self.renewed_at + lengths_allowed * self.ttl_ms)
    }
}

#[derive(Clone)]
pub struct Waiter {
    /// Rises with arrival.
    place: u64,
    pub call: Rc<Call>,
    pub party: Party,
    pub claim: Claim,
    /// Its pool, in the order in which it likes them.
    members: Vec<Resource>,
    /// When the wait, or the kept place, ends.
    pub until: u64,
    /// When the call's own wait ends, however often it is sent.
    call_until: u64,
    pub kept: bool,
}

/// The parts of a result that the model predicts.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Queued {
        position: usize,
    },
    Granted {
        created: Option<u64>,
        fence: u64,
        new: Resources,
        renewed: Resources,
    },
    /// `conflicts` pairs a wanted resource with a lease in its way; `None` if there are too many to list.
    Refused {
        conflicts: Option<BTreeSet<(Resource, u64)>>,
        ahead: usize,
        deadlock: bool,
        position: Option<usize>,
    },
    Released(Resources),
    Renewed {
        count: usize,
    },
    Lease {
        id: u64,
        fence: u64,
    },
    /// Another copy of the call waits in its place.
    Superseded,
    Only(Status),
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub call: Rc<Call>,
    pub verdict: Verdict,
    /// What has ended of a grant that is replayed.
    pub ended: Resources,
}

/// What one batch did.
#[derive(Clone, Default)]
pub struct Effects {
    pub answers: Vec<Answer>,
    /// Leases that expired or were broken.
    pub lapsed: Vec<Lease>,
    pub cases: Vec<Case>,
}

#[derive(Clone, Default)]
pub struct Model {
    pub leases: Vec<Lease>,
    pub queue: Vec<Waiter>,
    /// Connected clients, each until a time or until it leaves.
    pub sessions: Vec<(String, Option<u64>)>,
    outcomes: Vec<Rc<requests::FirstOutcome>>,
    last_had: BTreeMap<Agent, Vec<Resource>>,
    last_fence: u64,
    last_place: u64,
    now: u64,
    pub choices: Choices,
    pub effects: Effects,
}

impl Model {
    /// `lines` are those that are open. `reloaded` says that the project comes from storage.
    pub fn handle(&mut self, now: u64, lines: &[Line], reloaded: bool, arrivals: &[Arrival]) {
        self.now = now;
        self.forget_old_keys();
        if reloaded {
            self.suspend_waits_without(lines);
            self.end_overdue();
            self.square_sessions_with(lines);
        }
        for arrival in arrivals {
            if let Arrival::Cut(line) = arrival {
                self.keep_briefly(|waiter| waiter.call.line.id == line.id);
            }
        }
        self.end_overdue();
        for arrival in arrivals {
            match arrival {
                Arrival::Open(line) | Arrival::Here(line) => self.attend(line, lines),
                Arrival::Close(line) => self.close(line, lines),
                Arrival::Cut(line) => self.cut(line, lines),
                Arrival::Call(call) => self.call(call, lines),
                Arrival::Cancel(_, agent, key) => self.cancel(*agent, key),
                Arrival::Bye(line, _) => self.bye(line),
                Arrival::Alarm => {}
            }
            self.settle();
        }
    }

    fn end_overdue(&mut self) {
        self.end_overdue_sessions();
        self.end_overdue_leases();
        self.end_overdue_waits();
    }

    /// The next moment at which something happens with no call.
    pub fn next_deadline(&self) -> Option<u64> {
        let leases = self.leases.iter().map(Lease::deadline);
        let sessions = self.sessions.iter().filter_map(|(_, until)| *until);
        leases
            .chain(sessions)
            .chain(self.queue.iter().map(|waiter| waiter.until))
            .min()
    }

    fn saw(&mut self, case: Case) {
        self.effects.cases.push(case);
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.leases
            .iter()
            .try_for_each(|lease| writeln!(f, "  {lease:?}"))?;
        for Waiter {
            party,
            claim,
            until,
            kept,
            ..
        } in &self.queue
        {
            writeln!(
                f,
                "  {party:?} {} until {until}: {claim:?}",
                if *kept { "keeps a place" } else { "waits" }
            )?;
        }
        writeln!(f, "  connected: {:?}", self.sessions)
    }
}
