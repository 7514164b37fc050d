//! Bounds on what the board takes, keeps and shows.

/// Characters in a title, a contract's name or an id as typed.
pub const TITLE_CHARS: usize = 200;
/// Bytes in a notice's fields, a note on a task, a contract's notes or a part of a status.
pub const REMARK_BYTES: usize = 4 * 1024;
/// Bytes in a message.
pub const MESSAGE_BYTES: usize = 16 * 1024;
/// Bytes in a task's description, a part of a decision or a contract's shape.
pub const TEXT_BYTES: usize = 64 * 1024;
/// Bytes in a note's body.
pub const BODY_BYTES: usize = 128 * 1024;
/// Bytes in the paths of one record.
pub const PATHS_BYTES: usize = 32 * 1024;
/// Levels in a contract's shape. JSON parsers stop at 128, and results wrap it in a few more.
pub const SHAPE_DEPTH: usize = 64;
/// Tags on a note, and characters in each.
pub const TAGS: usize = 32;
pub const TAG_CHARS: usize = 64;
/// Dependencies of a task, and alternatives of a decision.
pub const LINKS: usize = 100;

/// Bytes in one stored record, as JSON. A backup escapes it again, and must fit a request.
pub const RECORD_BYTES: usize = 400 * 1024;
/// Records of one kind, and their bytes.
pub const RECORDS: u64 = 20_000;
pub const KIND_BYTES: u64 = 128 * 1024 * 1024;
/// Notes that a task keeps, and earlier versions that a contract keeps.
pub const PAST_ENTRIES: usize = 100;
pub const MESSAGE_DAYS: u64 = 30;
/// How long the board remembers what an agent that reads nothing more has seen.
pub const READER_DAYS: u64 = 180;

/// Recipients of one broadcast or notice.
pub const AUDIENCE: usize = 500;
/// Messages to `all` that an agent gets from before it came.
pub const EARLIER_BROADCASTS: u64 = 20;
/// Messages in one `inbox`, and characters of each.
pub const INBOX_ROWS: usize = 5;
pub const INBOX_CHARS: usize = 1_000;
/// Rows in each section of a brief.
pub const BRIEF_ROWS: usize = 5;
/// Where a count of rows that were left out stops.
pub const MORE_COUNTED: usize = 20;
/// Characters of a summary or a body in a brief.
pub const EXCERPT_CHARS: usize = 160;
pub const SEARCH_DEFAULT: u64 = 10;
pub const SEARCH_ROWS: u64 = 50;
pub const RELATED_DEPTH: u64 = 3;
/// Calls that wait for a task or a message.
pub const WAITS: usize = 1_000;

/// The silence after which a task returns to `todo`, and the longest that can be asked for.
pub const ORPHAN_SECS_DEFAULT: u64 = 1_800;
pub const ORPHAN_SECS: u64 = 7 * 24 * 3_600;
