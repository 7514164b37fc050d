//! The versioned text form of an engine.

use serde::{Deserialize, Serialize};

use super::{InputError, LAST_TIME};
use crate::{Engine, Snapshot, WaiterId, limits};

/// Raise this when an older reader would misread the text. Version 2 has waits for pools, and a
/// text with none is written as version 1.
const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    version: u64,
    last_waiter: WaiterId,
    state: Snapshot,
}

pub(super) fn write(engine: &Engine) -> String {
    let has_choices = engine.waiters().any(|it| !it.claim.choices.is_empty());
    let saved = Saved {
        version: if has_choices { VERSION } else { 1 },
        last_waiter: engine.last_waiter(),
        state: engine.snapshot(),
    };
    // Only a map with keys that are not strings could fail, and there is none.
    serde_json::to_string(&saved).unwrap_or_default()
}

pub(super) fn read(text: &str) -> Result<Engine, InputError> {
    #[derive(Deserialize)]
    #[serde(expecting = "the text that snapshot() gave")]
    struct Header {
        version: u64,
    }

    let corrupt =
        |error: serde_json::Error| InputError::new("snapshot", format!("is corrupt: {error}"));
    let Header { version } = serde_json::from_str(text).map_err(corrupt)?;
    if !(1..=VERSION).contains(&version) {
        return Err(InputError::new(
            "snapshot",
            format!("has version {version}; this engine reads versions 1 to {VERSION}"),
        ));
    }
    let saved: Saved = serde_json::from_str(text).map_err(corrupt)?;
    if !is_in_range(&saved) {
        return Err(InputError::new(
            "snapshot",
            "is corrupt: a time, id or fence is out of range",
        ));
    }
    let engine = Engine::try_restore(saved.state);
    let mut engine =
        engine.map_err(|error| InputError::new("snapshot", format!("is not valid: {error}")))?;
    engine.skip_waiter_ids(saved.last_waiter);
    Ok(engine)
}

/// Whether every number that a result could be made from is exact in JavaScript, with room to grow.
fn is_in_range(
    Saved {
        state, last_waiter, ..
    }: &Saved,
) -> bool {
    let latest = LAST_TIME + limits::TTL_MS;
    let mut times = (state
        .leases
        .iter()
        .flat_map(|lease| [lease.claimed_at, lease.renewed_at]))
    .chain(
        state
            .seats
            .iter()
            .flat_map(|seat| [seat.active_at, seat.renewed_at]),
    )
    .chain(
        state
            .waiters
            .iter()
            .flat_map(|waiter| [waiter.since, waiter.until]),
    )
    .chain(state.sessions.iter().filter_map(|session| session.until));
    let mut ids = (state.leases.iter().map(|lease| lease.seat))
        .chain(state.waiters.iter().map(|waiter| waiter.id))
        .chain([state.last_fence, *last_waiter]);
    times.all(|time| time <= latest) && ids.all(|id| id <= latest * 1_000)
}
