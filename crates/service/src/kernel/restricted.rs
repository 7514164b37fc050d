//! Frames that may start nothing: those over the rate limit, and cancels by a key that only reads.

use leasehold_api::wire::{ClientFrame, ServerFrame};
use leasehold_api::{Outcome, names};

use super::{Ending, Features, Line, Turn, Which, calls, parked};
use crate::Result;
use crate::store::agents;

pub(crate) fn serve(
    turn: &mut Turn<'_>,
    features: &mut Features<'_>,
    line: &Line,
    frame: ClientFrame,
    refusal: Outcome,
) -> Result<()> {
    match frame {
        ClientFrame::Call(call) => return calls::serve(turn, features, line, call, Some(refusal)),
        ClientFrame::Cancel { agent, request_id } => {
            let has_ended = end_wait(turn, features, line, &agent, &request_id)?;
            if !has_ended {
                turn.send_result(&line.id, 0, refusal);
            }
            // A socket's client counts its cancels, and expects a `Done` for each.
            if has_ended || line.socket {
                turn.send(&line.id, ServerFrame::Done {});
            }
        }
        other => turn.send_result(&line.id, other.id().unwrap_or(0), refusal),
    }
    Ok(())
}

/// A wait that its caller has given up must never be granted. Returns whether there was one.
fn end_wait(
    turn: &mut Turn<'_>,
    features: &mut Features<'_>,
    line: &Line,
    name: &str,
    id: &str,
) -> Result<bool> {
    let Ok(name) = names::agent("agent", name) else {
        return Ok(false);
    };
    let agent = &agents::id(name, &line.key.id);
    if parked::find(turn, features, agent, id)?.is_none() {
        return Ok(false);
    }
    let which = Which::Request { agent, id };
    parked::end(turn, features, which, Ending::Cancelled)?;
    Ok(true)
}
