//! Wakes the object while a claim waits behind another client of the same name.
//!
//! That client may have died in silence, and the host looks for silent sockets only when it is awake.

use leasehold_api::limits::SILENCE_MS;
use leasehold_core::{Engine, Timestamp, Waiter};

const LOOK_EVERY_MS: u64 = SILENCE_MS / 3;

/// Whether any such claim waits.
#[derive(Clone, Copy, Debug)]
pub(super) enum Namesakes {
    None,
    Possible,
    Waiting { look_at: Timestamp },
}

impl Namesakes {
    pub fn note(&mut self, engine: &Engine, waiter: &Waiter) {
        if matches!(self, Self::None) && engine.has_namesake(&waiter.party) {
            *self = Self::Possible;
        }
    }

    pub fn review(&mut self, engine: &Engine, now: Timestamp) {
        if matches!(self, Self::None) || self.wake_at().is_some_and(|at| at > now) {
            return;
        }
        let mut waits = engine.waiters().filter(|waiter| !waiter.kept);
        *self = if waits.any(|waiter| engine.has_namesake(&waiter.party)) {
            let look_at = now + LOOK_EVERY_MS;
            Self::Waiting { look_at }
        } else {
            Self::None
        };
    }

    pub fn wake_at(self) -> Option<Timestamp> {
        match self {
            Self::Waiting { look_at } => Some(look_at),
            Self::None | Self::Possible => None,
        }
    }
}
