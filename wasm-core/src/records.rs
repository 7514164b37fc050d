//! The engine's durable state. These shapes are the storage format: add fields with defaults only.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Choice, Lease, Resource};

/// Milliseconds since the Unix epoch.
pub type Timestamp = u64;
/// The fence that a lease was first granted with, so ids rise with time and are never reused.
pub type LeaseId = u64;
pub type SeatId = u64;
/// Rises with arrival, so it is also the order of the queue.
pub type WaiterId = u64;
pub type Text = Arc<str>;

/// Who acts: an agent, and the long-lived client that it speaks through, if any.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Party {
    pub agent: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Shared,
    #[default]
    Exclusive,
}

impl Mode {
    pub fn conflicts_with(self, other: Self) -> bool {
        self == Self::Exclusive || other == Self::Exclusive
    }
}

/// What keeps a lease alive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Renewal {
    /// Any command by the holder, up to the age limit.
    #[default]
    Activity,
    /// Only a renewal or a repeated claim.
    Explicit,
}

pub(crate) fn are_apart(zone: &str, other: &str) -> bool {
    !zone.is_empty() && !other.is_empty() && zone != other
}

/// What one party's leases have in common, so that renewing them all is one write.
///
/// A seat lives as long as its leases, and is stored only once it says more than they do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub id: SeatId,
    pub holder: Party,
    pub active_at: Timestamp,
    pub renewed_at: Timestamp,
    /// Leases that expired in great numbers are stored until they are reported. These say which
    /// they are, so that no later activity revives them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sweeps: Vec<Sweep>,
    /// Likewise, all its other stored leases were released at this time. It takes no new ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub released_at: Option<Timestamp>,
}

impl Seat {
    pub(crate) fn new(id: SeatId, holder: &Party) -> Self {
        Self {
            id,
            holder: holder.clone(),
            active_at: 0,
            renewed_at: 0,
            sweeps: Vec::new(),
            released_at: None,
        }
    }
}

/// At `at`, every lease ended that was overdue by these times of its seat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sweep {
    pub at: Timestamp,
    pub active_at: Timestamp,
    pub renewed_at: Timestamp,
}

/// A request for resources, all or nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub resources: Vec<Resource>,
    pub mode: Mode,
    /// Blank keeps the reason of a lease that is claimed again.
    pub reason: Text,
    pub ttl_ms: u64,
    /// `ttl_ms` is only a default: a lease that is claimed again keeps its own length.
    pub keep_ttl: bool,
    pub renewal: Renewal,
    /// The host's note of where the claim came from. The engine only stores it.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub origin: Text,
    /// Leases in different zones may have the same name. One with no zone meets every zone.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub zone: Text,
    /// What it wants from pools, beside `resources`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Choice>,
}

impl Claim {
    /// Whether the two must take turns at a resource that both want.
    pub(crate) fn competes_with(&self, other: &Self) -> bool {
        self.mode.conflicts_with(other.mode) && !are_apart(&self.zone, &other.zone)
    }
}

/// A claim in the queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiter {
    pub id: WaiterId,
    pub party: Party,
    pub claim: Claim,
    pub since: Timestamp,
    /// When the wait runs out, or the kept place is given up.
    pub until: Timestamp,
    /// No call is waiting. The place holds others back, and is granted only on resumption.
    pub kept: bool,
    pub keep_place: bool,
    /// See [`crate::Wait::ticket`].
    pub ticket: Text,
    /// See [`crate::Wait::route`].
    pub route: Text,
}

/// A client that counts as connected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub id: Text,
    /// `None` lasts until [`crate::Command::Leave`].
    pub until: Option<Timestamp>,
}

/// One write. Applying every change in order to a [`Snapshot`] keeps it equal to the engine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    PutLease(Arc<Lease>),
    DeleteLease(LeaseId),
    PutSeat(Seat),
    DeleteSeat(SeatId),
    PutWaiter(Arc<Waiter>),
    DeleteWaiter(WaiterId),
    PutSession(Session),
    DeleteSession(Text),
}

/// All that an engine needs to carry on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub last_fence: u64,
    pub leases: Vec<Arc<Lease>>,
    pub seats: Vec<Seat>,
    pub waiters: Vec<Arc<Waiter>>,
    pub sessions: Vec<Session>,
}
