//! Bounds on what the server keeps of checkouts.

/// How long a checkout is live after its last report. It lasts a weekend.
pub const LIVE_MS: u64 = 3 * 24 * 60 * 60 * 1_000;
/// An unchanged report keeps its checkout live, with at most one small write in this time.
pub const RENEW_MS: u64 = 15 * 60 * 1_000;
/// Live checkouts in a project.
pub const CHECKOUTS: usize = 100;
/// In a full project, a checkout that has been silent for this long makes way for a new one.
pub const IDLE_MS: u64 = 60 * 60 * 1_000;
/// Checkouts that one request names as gone, or as known.
pub const NAMED_CHECKOUTS: usize = 1_000;

/// Files in one checkout's summary, and their bytes as JSON.
pub const FILES: usize = 2_000;
pub const SUMMARY_BYTES: usize = 512 * 1024;
/// Hunks in one file.
pub const HUNKS: usize = 500;
pub const COMMITS: usize = 500;
pub const PATH_BYTES: usize = 4_096;

/// One checkout's findings, and their bytes as JSON.
pub const FINDINGS: usize = 300;
pub const FINDINGS_BYTES: usize = 48 * 1024;
/// Line ranges in one finding. The last one stands for all the rest.
pub const RANGES: usize = 20;

/// Bytes of states in one reply. Its first one may be larger.
pub const PAGE_BYTES: usize = 512 * 1024;
/// Bytes of states in all the replies that leave together. Past it, a reply has only `more`.
pub const BATCH_BYTES: usize = 8 * PAGE_BYTES;

/// Rows in `hot_files`.
pub const HOT_FILES: usize = 10;
