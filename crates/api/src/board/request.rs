//! What a call to a board tool means.

use leasehold_core::{Resource, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::TaskStatus;
use crate::request::Page;

#[derive(Debug)]
pub struct BoardRequest {
    pub action: BoardAction,
    pub wait_ms: u64,
    /// Says that the wait was cut to its limit.
    pub note: Option<String>,
}

#[derive(Debug)]
pub enum BoardAction {
    /// Answered by the board alone, at once.
    Plain(Plain),
    /// May wait, and is then stored.
    Waiting(Waiting),
    Overview {
        mark_read: bool,
    },
    UpdateStatus(StatusText),
    ListProjects,
}

#[derive(Debug)]
pub enum Plain {
    CreateTask(TaskFields),
    UpdateTask(TaskUpdate),
    ListTasks {
        status: Option<TaskStatus>,
        owner: Option<String>,
        page: Page,
    },
    PublishContract(NewContract),
    GetContract(String),
    ListContracts {
        path: Option<Resource>,
        kind: Option<String>,
        page: Page,
    },
    PublishNotice(NewNotice),
    ListNotices {
        path: Option<Resource>,
        since: Option<Timestamp>,
        unread: bool,
        all: bool,
        page: Page,
    },
    RecordDecision(NewDecision),
    ListDecisions {
        path: Option<Resource>,
        query: Option<String>,
        page: Page,
    },
    WriteNote(NewNote),
    ReadNote {
        name: String,
        depth: u64,
    },
    SearchNotes(NoteSearch),
    DeleteNote(String),
    Send(NewMessage),
    ListEscalations {
        all: bool,
        page: Page,
    },
    Answer {
        id: String,
        reply: Option<String>,
    },
    Guide(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Waiting {
    Pull { claim: bool, orphan_ms: u64 },
    ListMessages(MessageFilter),
    ReadMessages { include_read: bool, limit: usize },
}

/// `None` is the default for a new task, and no change for an old one.
#[derive(Debug, Default, PartialEq)]
pub struct TaskFields {
    pub title: Option<String>,
    pub description: Option<String>,
    pub priority: Option<i32>,
    pub depends_on: Option<Vec<String>>,
    pub paths: Option<Vec<String>>,
}

#[derive(Debug)]
pub struct TaskUpdate {
    pub id: String,
    pub status: Option<TaskStatus>,
    pub note: Option<String>,
    pub force: bool,
    pub fields: TaskFields,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub orphan_ms: Option<u64>,
}

#[derive(Debug)]
pub struct NewContract {
    pub name: String,
    pub kind: String,
    pub shape: Value,
    pub consumers: Option<Vec<String>>,
    pub notes: String,
    pub expected_version: Option<u64>,
}

#[derive(Debug)]
pub struct NewNotice {
    pub kind: String,
    pub summary: String,
    pub paths: Vec<String>,
    pub from: Option<String>,
    pub to: Option<String>,
    pub contract: Option<String>,
}

#[derive(Debug)]
pub struct NewDecision {
    pub title: String,
    pub decision: String,
    pub rationale: String,
    pub alternatives: Vec<String>,
    pub paths: Vec<String>,
}

#[derive(Debug)]
pub struct NewNote {
    pub title: String,
    pub body: String,
    pub kind: Option<String>,
    pub paths: Option<Vec<String>>,
    pub tags: Option<Vec<String>>,
    pub permalink: Option<String>,
    pub if_updated_at: Option<Timestamp>,
}

#[derive(Debug)]
pub struct NoteSearch {
    pub query: Option<String>,
    pub path: Option<Resource>,
    pub kind: Option<String>,
    pub tag: Option<String>,
    pub since: Option<Timestamp>,
    pub page: Page,
}

#[derive(Debug)]
pub struct NewMessage {
    pub to: Recipient,
    pub text: String,
    pub reply_to: Option<String>,
    pub paths: Vec<String>,
}

#[derive(Debug)]
pub enum Recipient {
    Agent {
        name: String,
        /// A name that nobody has used is no mistake.
        may_be_new: bool,
    },
    /// The agents that are active now.
    Active,
    /// Those, and the ones that come later.
    All,
    Human,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MessageFilter {
    pub with: Option<String>,
    pub since: Option<Timestamp>,
    pub unread: bool,
    pub all: bool,
    pub page: Page,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatusText {
    pub task: String,
    pub progress: String,
    pub blockers: String,
    pub next_step: String,
}
