//! A task, as results show it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;
use super::prose::{labelled, labelled_list, quotation};
use crate::outcome::is_default;
use crate::text::{printable, remark};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    pub fn name(self) -> &'static str {
        match self {
            Self::Todo => "todo",
            Self::InProgress => "in_progress",
            Self::Blocked => "blocked",
            Self::Done => "done",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub id: String,
    pub title: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub depends_on: Vec<String>,
    #[serde(default)]
    pub paths: Vec<String>,
    pub created_by: String,
    pub created_at: Time,
    pub updated_at: Time,
    #[serde(default)]
    pub notes: Vec<TaskNote>,
    /// How many of its oldest notes are no longer kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes_dropped: usize,
    pub status: TaskStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// What blocks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Who finished it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The branch that has the finished work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskNote {
    pub at: Time,
    pub by: String,
    pub text: String,
}

impl Task {
    pub(super) fn describe(&self) -> String {
        let mut text = format!(
            "task {}{}: {}{}{}, priority {}{}{}{}{}.{}",
            printable(&self.id),
            remark(&self.title),
            self.status.name(),
            labelled(", owner", self.owner.as_deref()),
            labelled(" by", self.by.as_deref()),
            self.priority,
            labelled_list("; paths", &self.paths),
            labelled_list("; after", &self.depends_on),
            labelled("; branch", self.branch.as_deref()),
            labelled("; commit", self.commit.as_deref()),
            quotation(&self.description),
        );
        for note in &self.notes {
            let by = printable(&note.by);
            text += &format!("\n  {by} at {}:{}", note.at, quotation(&note.text));
        }
        text
    }
}

/// A path of a task on which another agent is at work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct BusyPath {
    pub path: String,
    pub owner: String,
}

impl BusyPath {
    pub(super) fn line(&self) -> String {
        format!(
            "Take care: {} is at work on {}. Claim before you edit.",
            printable(&self.owner),
            printable(&self.path)
        )
    }
}

/// A task that is done, and on which another depends.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    pub id: String,
    pub title: String,
    pub by: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// Whether the caller's checkout has the commit. Only the shim can tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_your_copy: Option<bool>,
}

impl Dependency {
    pub(super) fn line(&self) -> String {
        let advice = match self.in_your_copy {
            Some(true) => "Your copy has it.",
            Some(false) => {
                "Your copy LACKS that commit: fetch and merge it first, unless it came in by a \
                 squash or rebase."
            }
            None => "Make sure that your copy has it.",
        };
        format!(
            "Builds on task {}{}, done by {}{}{}. {advice}",
            printable(&self.id),
            remark(&self.title),
            printable(self.by.as_deref().unwrap_or_default()),
            labelled(" on branch", self.branch.as_deref()),
            labelled(" at commit", self.commit.as_deref()),
        )
    }
}
