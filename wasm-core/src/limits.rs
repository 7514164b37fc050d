//! Every bound that the engine enforces.

/// Resources in one claim, and in one lease.
pub const RESOURCES_PER_CLAIM: usize = 1_000;
/// Bytes of names that a lease may grow to by later claims. It keeps a stored row small.
pub const BYTES_PER_LEASE: usize = 256 * 1024;
/// Members of a pool, and slots of a lock. Each counts as a resource of its claim.
pub const MEMBERS: usize = 256;
/// Patterns in one claim.
pub const PATTERNS_PER_CLAIM: usize = 32;
/// Bytes in one path, with its anchor.
pub const PATH_BYTES: usize = 4_096;
/// Bytes in one pattern or lock name.
pub const SHORT_NAME_BYTES: usize = 256;
/// Bytes in a reason.
pub const REASON_BYTES: usize = 2_000;
/// The longest lease.
pub const TTL_MS: u64 = 24 * 60 * 60 * 1_000;
/// Activity alone keeps a lease for this many lease lengths.
pub const AGE_IN_TTLS: u64 = 4;
/// How long a place in the queue is kept for a claim to resume.
pub const KEPT_PLACE_MS: u64 = 60_000;

/// Resources held in one project.
pub const LIVE_RESOURCES: usize = 110_000;
/// Bytes of names and reasons held in one project.
pub const LIVE_BYTES: usize = 20 * 1024 * 1024;
/// Bytes of memory that one project's leases take, by the engine's estimate.
pub const LIVE_WEIGHT: usize = 64 * 1024 * 1024;
/// Patterns held in one project, and patterns in its queue. A claim is tested against each that could match.
pub const LIVE_PATTERNS: usize = 1_000;
/// Agents that hold something in one project.
pub const HOLDERS: usize = 10_000;

/// Claims in the queue.
pub const WAITERS: usize = 1_000;
/// Resources that queued claims ask for.
pub const QUEUED_RESOURCES: usize = 10_000;
/// Bytes of names and reasons in the queue.
pub const QUEUED_BYTES: usize = 2 * 1024 * 1024;

/// Conflicts, and waiters, that one refusal lists.
pub const CONFLICTS_LISTED: usize = 20;

/// Steps of [`crate::Work`] for one call. Only a [bounded](crate::Engine::bounded) engine keeps to it.
pub const WORK: u64 = 40_000_000;
/// Ended leases that a bounded engine reports at a time, if each has one path.
pub const REPORTED_AT_ONCE: usize = 250;
/// Waits that a bounded engine grants at a time, and waits that it ends for want of time.
pub const ANSWERED_AT_ONCE: u64 = 40;
