//! Calls that wait: a claim in the queue, a wait on the board, or a job for a device.
//!
//! Each feature stores its own parked calls, with their routes, so that the object can hibernate
//! under them. The kernel decides what becomes of them when they are sent again or cancelled, and
//! when their line closes or their client leaves.

use std::collections::BTreeSet;

use leasehold_api::request::RequestKey;
use leasehold_api::{Outcome, Status, names};
use leasehold_core::{Party, Text};

use super::delivery::drain;
use super::{Answer, Features, Line, Route, Turn};
use crate::Result;
use crate::store::agents;
use crate::store::requests::{self, Record};

pub(crate) struct Parked {
    /// The feature's own number for it.
    pub id: u64,
    pub route: Route,
    /// False if only its place is kept, and no caller waits for an answer.
    pub is_awaited: bool,
}

/// Chooses among parked calls.
#[derive(Clone, Copy)]
pub(crate) enum Which<'a> {
    Request { agent: &'a Text, id: &'a str },
    Line(&'a str),
    Lines(&'a BTreeSet<&'a str>),
    LinesOtherThan(&'a BTreeSet<&'a str>),
    Session(&'a Text),
    All,
}

impl Which<'_> {
    pub fn matches(self, party: &Party, route: &Route) -> bool {
        match self {
            Self::Request { agent, id } => party.agent == *agent && route.request_id() == Some(id),
            Self::Line(line) => route.line == line,
            Self::Lines(lines) => lines.contains(route.line.as_str()),
            Self::LinesOtherThan(open) => !open.contains(route.line.as_str()),
            Self::Session(session) => party.session.as_ref() == Some(session),
            Self::All => true,
        }
    }
}

/// Why a parked call stops waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// It is answered with `cancelled`, unless its work can no longer be called back.
    Cancelled,
    /// Its line has closed. It gets no outcome, so a client that comes back can send it again.
    Abandoned,
    /// Its socket has broken. It holds others back for a few seconds more, in case it is sent again.
    Cut,
    /// A restart has ended its line. It keeps its place and its deadline until it is sent again.
    Restarted,
}

pub(crate) fn cancelled() -> Outcome {
    let message = "The call was cancelled, and nothing was claimed.";
    Outcome::failure(Status::Cancelled, message)
}

/// The parked call that has this request key.
pub(super) fn find(
    turn: &Turn<'_>,
    features: &Features<'_>,
    agent: &Text,
    id: &str,
) -> Result<Option<Parked>> {
    for feature in features {
        let found = feature.parked(turn, Which::Request { agent, id })?;
        if let Some(parked) = found.into_iter().next() {
            return Ok(Some(parked));
        }
    }
    Ok(None)
}

/// Lets a call that has been sent again take the place of its earlier copy.
pub(super) fn resume(turn: &mut Turn<'_>, earlier: Parked, later: &mut Route) {
    later.until = later.until.min(earlier.route.until);
    let is_same_frame = earlier.route.line == later.line && earlier.route.id == later.id;
    if earlier.is_awaited && !is_same_frame {
        let message =
            "The same request was sent again, and that copy now waits in this one's place.";
        let outcome = Outcome::failure(Status::Cancelled, message);
        turn.answer(Answer::new(earlier.route, None, outcome));
    }
}

pub(crate) fn end(
    turn: &mut Turn<'_>,
    features: &mut Features<'_>,
    which: Which<'_>,
    ending: Ending,
) -> Result<()> {
    for feature in features.iter_mut() {
        let parked = feature.parked(turn, which)?;
        let ids: Vec<u64> = parked.iter().map(|parked| parked.id).collect();
        feature.unpark(turn, &ids, ending)?;
    }
    drain(turn, features)
}

/// Ends the wait of the call with this request key, or stops that call from ever starting.
pub(crate) fn cancel(
    turn: &mut Turn<'_>,
    features: &mut Features<'_>,
    line: &Line,
    name: &str,
    id: &str,
) -> Result<()> {
    let Ok(name) = names::agent("agent", name) else {
        return Ok(());
    };
    let agent = &agents::id(name, &line.key.id);
    end(
        turn,
        features,
        Which::Request { agent, id },
        Ending::Cancelled,
    )?;
    if !RequestKey::is_well_formed(id) || find(turn, features, agent, id)?.is_some() {
        return Ok(());
    }
    // Over HTTP a cancel can overtake its call, which must then find that it has been cancelled.
    if turn
        .kernel
        .requests
        .find(turn.writes, turn.now, agent, id)?
        .is_none()
    {
        let record = Record::json(None, &cancelled(), &[])?;
        requests::insert(turn.writes, turn.now, agent, id, &record)?;
    }
    Ok(())
}
