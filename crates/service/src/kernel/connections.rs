//! Clients coming and going, and what that does to their sessions and their parked calls.

use std::collections::BTreeSet;
use std::sync::Arc;

use leasehold_api::limits::{HTTP_PRESENCE_MS, RECONNECT_GRACE_MS};
use leasehold_api::wire::ServerFrame;
use leasehold_core::{Command, Session, Text, Waiter, WaiterId};

use super::delivery::{acknowledge, drain};
use super::{Ending, Features, Input, Line, Mark, Turn, Which, parked};
use crate::Result;
use crate::store::history;

/// How many entries a watcher is sent when it comes back.
const BACKLOG_MAX: u64 = 1_000;

/// Squares the stored calls and sessions with the lines that are really open. After a hibernation
/// they all are, and after a restart none is.
pub(crate) fn recover(turn: &mut Turn<'_>, features: &mut Features<'_>) -> Result<()> {
    let lines = turn.host.lines();
    let open: BTreeSet<&str> = lines.iter().map(|line| line.id.as_str()).collect();
    parked::end(
        turn,
        features,
        Which::LinesOtherThan(&open),
        Ending::Restarted,
    )?;
    for feature in features.iter_mut() {
        feature.on_lines_closed(turn, &|line| !open.contains(line))?;
    }

    let sockets = || lines.iter().filter(|line| line.socket);
    let connected: BTreeSet<Text> = sockets().filter_map(Line::session_id).collect();
    let is_cut = |session: &Session| session.until.is_none() && !connected.contains(&session.id);
    let cut: Vec<Session> = turn.engine().sessions().filter(is_cut).collect();
    for session in cut {
        let until = Some(turn.now + RECONNECT_GRACE_MS);
        turn.step(Command::Attend(Session { until, ..session }))?;
    }
    // A socket's `Open` may have been in a batch that failed.
    for line in sockets() {
        attend(turn, line)?;
    }
    drain(turn, features)
}

pub(crate) fn open(turn: &mut Turn<'_>, line: &Line, watch_after: Option<u64>) -> Result<()> {
    if let Some(after) = watch_after {
        let missed = turn.last_seq().saturating_sub(after).min(BACKLOG_MAX);
        let entries = history::newest(turn.writes, u64::MAX, missed as usize, |_| true)?;
        for entry in entries.iter().rev() {
            let row = Box::new(entry.row(turn.agents()));
            turn.send(&line.id, ServerFrame::Event(row));
        }
    }
    attend(turn, line)
}

/// Marks the line's client as connected. It writes only when that changes much.
pub(crate) fn attend(turn: &mut Turn<'_>, line: &Line) -> Result<()> {
    let Some(id) = line.session_id() else {
        return Ok(());
    };
    let until = (!line.socket).then_some(turn.now + HTTP_PRESENCE_MS);
    let known = turn.engine().session(&id).map(|session| session.until);
    let is_fresh = match (known, until) {
        (None, _) => false,
        (Some(Some(known)), Some(wanted)) => known + HTTP_PRESENCE_MS / 4 > wanted,
        // A stray HTTP frame must not put a time limit on a client whose socket is open.
        (Some(None), Some(_)) => lines_of(turn, &id).iter().any(|other| other.socket),
        (Some(known), None) => known.is_none(),
    };
    if !is_fresh {
        turn.step(Command::Attend(Session { id, until }))?;
    }
    Ok(())
}

/// Comes before anything expires, which could grant a wait whose socket this batch finds cut.
pub(crate) fn set_aside(
    turn: &mut Turn<'_>,
    features: &mut Features<'_>,
    inputs: &[Input],
) -> Result<()> {
    let cut = inputs.iter().filter_map(|input| match input {
        Input::Cut { line } => Some(line.id.as_str()),
        _ => None,
    });
    let cut: BTreeSet<&str> = cut.collect();
    if cut.is_empty() {
        return Ok(());
    }
    parked::end(turn, features, Which::Lines(&cut), Ending::Cut)
}

pub(crate) fn close(turn: &mut Turn<'_>, features: &mut Features<'_>, line: &Line) -> Result<()> {
    if let Some(session) = end_line(turn, features, line, Ending::Abandoned)? {
        turn.step(Command::Leave { session })?;
    }
    Ok(())
}

/// A client that was killed looks the same as one that is about to reconnect. So its successor may
/// resume its leases at once, and its places are kept for a few seconds.
pub(crate) fn cut(turn: &mut Turn<'_>, features: &mut Features<'_>, line: &Line) -> Result<()> {
    let Some(id) = end_line(turn, features, line, Ending::Cut)? else {
        return Ok(());
    };
    let is_its_place = |place: &&Arc<Waiter>| place.kept && place.party.session == Some(id.clone());
    let places = turn.engine().waiters().filter(is_its_place);
    let places: Vec<WaiterId> = places.map(|place| place.id).collect();
    turn.interrupt_waiters(&places)?;
    if turn.engine().session(&id).is_some() {
        // Unlike leaving, running out of time gives up no place.
        let until = Some(turn.now);
        turn.step(Command::Attend(Session { id, until }))?;
        turn.step(Command::Tick)?;
    }
    Ok(())
}

/// Ends the line's parked calls. Returns its session, if that has lost its last socket.
fn end_line(
    turn: &mut Turn<'_>,
    features: &mut Features<'_>,
    line: &Line,
    ending: Ending,
) -> Result<Option<Text>> {
    parked::end(turn, features, Which::Line(&line.id), ending)?;
    for feature in features {
        feature.on_lines_closed(turn, &|id| id == line.id)?;
    }
    let Some(session) = line.session_id().filter(|_| line.socket) else {
        return Ok(None);
    };
    // The close of an old socket can arrive after the client's next one has opened.
    let others = lines_of(turn, &session).into_iter();
    let next = others
        .filter(|other| other.id != line.id)
        .max_by_key(|other| other.socket);
    if let Some(next) = next
        && turn.engine().session(&session).is_some()
    {
        attend(turn, &next)?;
        return Ok(None);
    }
    Ok(Some(session))
}

/// A client is exiting. `acks` has the last mark that each of its agents has seen.
pub(crate) fn goodbye(
    turn: &mut Turn<'_>,
    features: &mut Features<'_>,
    line: &Line,
    acks: &[(String, u64)],
) -> Result<()> {
    for (name, mark) in acks {
        acknowledge(
            turn,
            features,
            &line.party(name.trim()),
            Mark::from_wire(*mark),
        )?;
    }
    let Some(session) = line.session_id() else {
        return Ok(());
    };
    parked::end(turn, features, Which::Session(&session), Ending::Cancelled)?;
    for feature in features {
        feature.on_goodbye(turn, &session)?;
    }
    turn.step(Command::Leave { session })?;
    Ok(())
}

fn lines_of(turn: &Turn<'_>, session: &Text) -> Vec<Line> {
    let mut lines = turn.host.lines();
    lines.retain(|line| line.session_id().as_ref() == Some(session));
    lines
}
