//! What goes into a step, and what comes out.

use std::sync::Arc;

use crate::{
    Change, Claim, Lease, LeaseId, Mode, Party, Resource, Session, Text, Timestamp, Waiter,
    WaiterId, limits,
};

#[derive(Clone, Debug)]
pub enum Command {
    /// Only lets time pass.
    Tick,
    /// Records that a party is active.
    Touch {
        by: Party,
    },
    Claim {
        by: Party,
        claim: Claim,
        wait: Wait,
    },
    Release {
        by: Party,
        what: Selection,
    },
    /// Restarts the length and the age of all the party's leases.
    Renew {
        by: Party,
    },
    /// Hands a lease to another agent, under a new fence.
    Transfer {
        by: Party,
        lease: LeaseId,
        to: Text,
        /// Replaces the lease's [`Claim::origin`].
        origin: Text,
    },
    /// Ends anyone's lease. The host decides who may.
    Break {
        by: Text,
        lease: LeaseId,
        reason: Text,
    },
    /// Takes a claim out of the queue.
    Cancel {
        waiter: WaiterId,
    },
    /// Turns a wait whose call is gone into a kept place.
    Suspend {
        waiter: WaiterId,
    },
    /// Marks a client as connected. Its leases are then not another client's, under any name.
    Attend(Session),
    /// Reports some of the agent's expired leases ahead of their turn, so that it can be told now.
    ReportLapses {
        agent: Text,
    },
    /// Marks a client as gone, and gives up its kept places. Its leases stay.
    Leave {
        session: Text,
    },
}

/// What to do with a claim that cannot be granted at once. The default refuses it.
#[derive(Clone, Debug, Default)]
pub struct Wait {
    pub duration_ms: u64,
    /// Keep the place when the wait runs out.
    pub keep_place: bool,
    /// Names the call. The same ticket again takes over that call's wait.
    pub ticket: Text,
    /// The host's note of where the answer goes. The engine only stores it.
    pub route: Text,
}

#[derive(Clone, Debug)]
pub enum Selection {
    All,
    /// These, or nothing if one is not held.
    Exactly(Vec<Resource>),
    /// Those of these that are held.
    AnyOf(Vec<Resource>),
}

/// The effects of one command. Commit `changes` before sending any reply, or a crash could
/// grant twice.
#[must_use]
#[derive(Debug)]
pub struct Step {
    pub reply: Reply,
    /// Waits that ended in this step, in order, each with its reply.
    pub answers: Vec<(Arc<Waiter>, Reply)>,
    pub events: Vec<Event>,
    pub changes: Vec<Change>,
    /// No deadline falls before this. Waking early or late is safe.
    pub wake_at: Option<Timestamp>,
    /// Steps of [`crate::Work`] that it took.
    pub work: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Done,
    Granted(Grant),
    /// The claim waits. Its reply comes in a later step's `answers`.
    Queued {
        waiter: WaiterId,
        position: usize,
    },
    Refused(Refusal),
    Cancelled,
    Released {
        released: Vec<Resource>,
        not_held: Vec<Resource>,
    },
    /// Nothing was released.
    NotHeld(Vec<Resource>),
    Renewed {
        count: usize,
        first_expiry: Timestamp,
        last_expiry: Timestamp,
    },
    Transferred {
        lease: Arc<Lease>,
        expires_at: Timestamp,
    },
    Broken(Arc<Lease>),
    /// No such lease is live; for `Renew`, the party has none.
    NoLease,
    /// The lease is this party's, not the caller's.
    NotYours(Party),
    Rejected(Rejection),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// The lease that was made, if the claim did more than renew.
    pub created: Option<LeaseId>,
    /// Every lease that now holds a part of the claim.
    pub leases: Vec<LeaseId>,
    /// The highest fence among them.
    pub fence: u64,
    /// The earliest deadline among them.
    pub expires_at: Timestamp,
    pub new: Vec<Resource>,
    /// Those that the party's leases covered already.
    pub renewed: Vec<Resource>,
    /// The members that meet the claim's choices, in their order. Each is also new or renewed.
    pub chosen: Vec<Resource>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Refusal {
    pub conflicts: Vec<Conflict>,
    /// Earlier waiters that the claim may not pass.
    pub queued_behind: Vec<Arc<Waiter>>,
    /// One of the lists above was cut.
    pub truncated: bool,
    /// The cycle that waiting would close, starting with the claim's party.
    pub deadlock: Vec<WaitsFor>,
    /// The claim's position in the queue, and until when it is kept.
    pub kept: Option<(usize, Timestamp)>,
}

/// A requested resource, and a lease in its way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub requested: Resource,
    pub held: Resource,
    pub lease: Arc<Lease>,
    pub holder: Party,
    pub expires_at: Timestamp,
    pub last_seen: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaitsFor {
    pub agent: Text,
    pub resource: Resource,
    pub holder: Text,
}

/// A claim that breaks a limit. Nothing changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("a claim needs at least one path or lock")]
    Empty,
    #[error(
        "a claim takes at most {} paths and locks; claim their directory instead",
        limits::RESOURCES_PER_CLAIM
    )]
    TooManyResources,
    #[error(
        "a claim takes at most {} patterns; use fewer, wider ones",
        limits::PATTERNS_PER_CLAIM
    )]
    TooManyPatterns,
    #[error("a pool is a list of at most {} locks", limits::MEMBERS)]
    Members,
    #[error("`slots` is from 1 to {}, and needs a lock to divide", limits::MEMBERS)]
    Slots,
    #[error("`count` is from 1 to the number of members or slots, and needs a pool or `slots`")]
    Count,
    #[error("members and slots are held exclusively; claim what is to be shared on its own")]
    SharedPool,
    #[error("a lock is both asked for and a member to choose from; give it once")]
    WantedTwice,
    #[error("a lease lasts from 1 ms to {} hours", limits::TTL_MS / 3_600_000)]
    Ttl,
    #[error("a reason takes at most {} bytes; shorten it", limits::REASON_BYTES)]
    Reason,
    #[error(
        "the project is at a limit ({} live paths, {} MiB of paths and reasons, {} patterns, {} holders or {} MiB in memory); release some leases, or claim directories instead of their files",
        limits::LIVE_RESOURCES, limits::LIVE_BYTES >> 20, limits::LIVE_PATTERNS, limits::HOLDERS, limits::LIVE_WEIGHT >> 20
    )]
    ProjectFull,
    #[error(
        "the queue is at a limit ({} waiters, {} paths or {} MiB); try again later",
        limits::WAITERS, limits::QUEUED_RESOURCES, limits::QUEUED_BYTES >> 20
    )]
    QueueFull,
    #[error(
        "comparing these with the project's paths and patterns takes more than the {} million steps that one call may; give fewer at a time, or start each pattern with a directory",
        limits::WORK / 1_000_000
    )]
    TooMuchWork,
}

/// Something for the history. Every new fence comes with an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub at: Timestamp,
    pub kind: EventKind,
    /// Whose lease or claim it is.
    pub party: Party,
    pub resources: Vec<Resource>,
    pub mode: Mode,
    pub reason: Text,
    /// The lease's id and fence.
    pub lease: Option<(LeaseId, u64)>,
    pub origin: Text,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventKind {
    Granted {
        waited_ms: u64,
    },
    Released,
    /// The holder has lost the lease, and must be told.
    Expired,
    /// The holder has lost the lease, and must be told.
    Broken {
        by: Text,
        why: Text,
    },
    Transferred {
        from: Text,
    },
    Refused,
    Queued,
    /// A claim left the queue without a grant.
    Left {
        waited_ms: u64,
    },
}

impl Event {
    pub(crate) fn of_lease(
        at: Timestamp,
        kind: EventKind,
        holder: &Party,
        lease: &Lease,
        resources: Vec<Resource>,
    ) -> Self {
        let (mode, reason, origin) = (
            lease.mode_in_project(),
            lease.reason.clone(),
            lease.origin.clone(),
        );
        Self {
            at,
            kind,
            party: holder.clone(),
            resources,
            mode,
            reason,
            lease: Some((lease.id, lease.fence)),
            origin,
        }
    }

    pub(crate) fn of_claim(at: Timestamp, kind: EventKind, party: &Party, claim: &Claim) -> Self {
        let (resources, reason) = (claim.wanted().cloned().collect(), claim.reason.clone());
        Self {
            at,
            kind,
            party: party.clone(),
            resources,
            mode: claim.mode,
            reason,
            lease: None,
            origin: claim.origin.clone(),
        }
    }
}
