//! The board as clients see it: its vocabulary, its requests and their results as prose.

mod decode;
pub mod limits;
mod request;
pub mod text;

pub(crate) use decode::decode;
pub use decode::{depth, tag};
pub use request::*;
use serde::{Deserialize, Serialize};

pub const TASK_STATUSES: &[&str] = &["todo", "in_progress", "blocked", "done", "cancelled"];
pub const CONTRACT_KINDS: &[&str] = &["http", "function", "type", "event", "cli", "other"];
pub const NOTICE_KINDS: &[&str] = &[
    "rename",
    "signature",
    "removed",
    "moved",
    "behavior",
    "contract",
];
pub const NOTE_KINDS: &[&str] = &[
    "fact", "lesson", "gotcha", "handoff", "research", "decision", "note",
];
pub const GUIDE_TOPICS: &[&str] = &[
    "overview",
    "claims",
    "tasks",
    "contracts",
    "notices",
    "decisions",
    "memory",
    "messages",
    "lead",
    "roles",
    "server",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    #[default]
    Todo,
    InProgress,
    Blocked,
    Done,
    Cancelled,
}

impl TaskStatus {
    const ALL: [Self; 5] = [
        Self::Todo,
        Self::InProgress,
        Self::Blocked,
        Self::Done,
        Self::Cancelled,
    ];

    pub fn name(self) -> &'static str {
        TASK_STATUSES
            .get(self as usize)
            .copied()
            .unwrap_or_default()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.name() == name)
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}
