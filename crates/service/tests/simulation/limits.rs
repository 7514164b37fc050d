//! The documented times and limits, written out again. A change to the service's own must fail here.

pub const TTL_SECS_DEFAULT: u64 = 600;
/// Activity keeps a lease for this many of its lengths in all.
pub const AGE_IN_LENGTHS: u64 = 4;
pub const KEPT_PLACE_MS: u64 = 60_000;
pub const REQUEST_KEY_MS: u64 = 600_000;
/// How long a client counts as connected after a frame over HTTP.
pub const HTTP_PRESENCE_MS: u64 = 60_000;
pub const RECONNECT_GRACE_MS: u64 = 5_000;
/// Conflicts that a refusal lists.
pub const LISTED: usize = 20;
/// A revoked key is served for at most this long.
pub const REVOKED_MS: u64 = 20_000;
/// An object reports its calls to its tenant this often.
pub const REPORT_MS: u64 = 5_000;
/// After a failure an object wakes this much later.
pub const RETRY_MS: u64 = 5_000;
/// Cloudflare lets an object hibernate once it has been idle this long.
pub const IDLE_MS: u64 = 10_000;
/// A silent owner may keep its task for one part in this many longer than it was told.
pub const ORPHAN_SLACK: u64 = 16;
