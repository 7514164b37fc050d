//! Bounds on requests and results. The engine's own are in `leasehold_core::limits`.

/// Bytes of arguments in one call.
pub const REQUEST_BYTES: usize = 1024 * 1024;
/// Bytes in one frame or HTTP body: the arguments, and room for what a client wraps them in.
pub const FRAME_BYTES: usize = REQUEST_BYTES + 16 * 1024;
pub const AGENT_CHARS: usize = 64;
pub const PROJECT_BYTES: usize = 512;
pub const REQUEST_ID_BYTES: usize = 128;

pub const TTL_SECS_DEFAULT: u64 = 600;
pub const TTL_MINUTES_DEFAULT: u64 = 60;
pub const WAIT_SECS: u64 = 120;
pub const PAGE_DEFAULT: u64 = 20;
pub const PAGE_ROWS: u64 = 200;

/// Characters in the `query` of a listing.
pub const QUERY_CHARS: usize = 500;

/// Bytes in one list of a result. A list always keeps its first row.
pub const LIST_BYTES: usize = 32 * 1024;
/// Rows in a list that the caller did not ask for, such as `lost`.
pub const ASIDE_ROWS: usize = 20;

/// How long a request key returns its first outcome.
pub const REQUEST_KEY_MS: u64 = 10 * 60 * 1_000;
/// How long a client without a socket counts as connected after its last frame.
pub const HTTP_PRESENCE_MS: u64 = 60_000;
/// How long a client has to come back. It keeps its places for this long after its socket was cut,
/// and counts as connected for this long after a restart.
pub const RECONNECT_GRACE_MS: u64 = 5_000;
/// A session's socket that has pinged before is cut after this much silence. Clients ping every 30 s.
pub const SILENCE_MS: u64 = 45_000;
/// Entries that a project's history keeps.
pub const HISTORY_ENTRIES: u64 = 10_000;

/// Bytes in one piece of a backup's row, and the pieces of one row.
pub const PIECE_BYTES: usize = 256 * 1024;
pub const PIECES: u64 = 32;
