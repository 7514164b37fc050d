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
