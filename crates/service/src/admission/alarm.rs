//! What an object knows of its stored alarm. Setting an alarm is a billed write and reading it is
//! not, so it is read once and then only ever moved earlier.

use leasehold_core::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Alarm {
    /// The object has just woken, and has not read it yet.
    Unknown,
    Unset,
    At(Timestamp),
}

impl Alarm {
    /// Whether the alarm must be set for the object to wake by `deadline`. An alarm that fires
    /// early does no harm, and costs less than a write on every call.
    pub fn must_move(self, now: Timestamp, deadline: Timestamp) -> bool {
        match self {
            Self::Unknown | Self::Unset => true,
            // The runtime may have given up retrying an alarm that is in the past.
            Self::At(at) => deadline < at || at < now,
        }
    }
}
