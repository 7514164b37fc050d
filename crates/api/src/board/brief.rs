//! The brief, which rides along on a grant.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NoteDigest, limits};
use crate::outcome::is_default;
use crate::text::{Part, printable, remark};

/// What the board has on the paths that an agent has just claimed, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Brief {
    /// Only those that the agent has not been shown before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<NoticeDigest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contracts: Vec<ContractDigest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<DecisionDigest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub memory: Vec<NoteDigest>,
    /// Other agents' tasks in progress.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskDigest>,
    pub more: BriefMore,
}

/// How many rows each list of a brief leaves out. The counts stop at 20.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct BriefMore {
    pub notices: usize,
    pub contracts: usize,
    pub decisions: usize,
    pub memory: usize,
    // Tirith's clients expect the other four always, and do not know this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NoticeDigest {
    pub id: String,
    pub kind: String,
    pub summary: String,
    pub by: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ContractDigest {
    pub name: String,
    pub version: u64,
    pub kind: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DecisionDigest {
    pub id: String,
    pub title: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskDigest {
    pub id: String,
    pub title: String,
    pub owner: Option<String>,
}

impl NoticeDigest {
    pub fn line(&self) -> String {
        let by = printable(&self.by);
        let kind = printable(&self.kind);
        format!("Notice from {by}: {kind}{}", remark(&self.summary))
    }
}

impl Part for Brief {
    fn lines(&self) -> Vec<String> {
        let more = &self.more;
        let notices = rows(
            &self.notices,
            more.notices,
            "notice_list",
            NoticeDigest::line,
        );
        let contracts = rows(&self.contracts, more.contracts, "contract_list", |row| {
            let name = remark(&row.name);
            let kind = printable(&row.kind);
            format!("Contract{name}: {kind}, version {}", row.version)
        });
        let decisions = rows(&self.decisions, more.decisions, "decision_list", |row| {
            format!("Decision{}", remark(&row.title))
        });
        let memory = rows(&self.memory, more.memory, "memory_search", |row| {
            format!("Read first: {}", row.describe())
        });
        let tasks = rows(&self.tasks, more.tasks, "task_list", |row| {
            let owner = printable(row.owner.as_deref().unwrap_or_default());
            let id = printable(&row.id);
            format!("{owner} is at work here on task {id}{}", remark(&row.title))
        });
        [notices, contracts, decisions, memory, tasks].concat()
    }
}

/// A line for each row, and one that names the `tool` which shows the rest.
fn rows<T>(rows: &[T], more: usize, tool: &str, line: impl Fn(&T) -> String) -> Vec<String> {
    let mut lines: Vec<String> = rows.iter().map(line).collect();
    if more >= limits::MORE_COUNTED {
        lines.push(format!(
            "... and at least {more} more; `{tool}` shows them."
        ));
    } else if more > 0 {
        lines.push(format!("... and {more} more; `{tool}` shows them."));
    }
    lines
}
