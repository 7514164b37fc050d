//! `status`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Waiters;
use crate::Invalid;
use crate::paths::Root;
use crate::text::{counted, printable};
use crate::tool::{Effect, Empty, Set, Tool};

pub struct ProjectStatus;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct StatusArgs {
    /// Also list the active agents.
    pub verbose: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StatusReply {
    pub project: String,
    pub version: String,
    pub started_at: String,
    pub now: String,
    pub uptime_secs: u64,
    /// The number of the newest entry in the history.
    pub seq: u64,
    pub claims: usize,
    pub paths: usize,
    pub agents_active: usize,
    pub waiting: usize,
    /// Tirith's clients read this. It is always null, since a write that fails is never answered.
    pub persist_error: Option<String>,
    /// The stored rows that could not be read, and were set aside in the last week.
    pub load_errors: Vec<String>,
    #[serde(flatten)]
    pub queue: Waiters,
    #[serde(flatten)]
    pub active: Option<ActiveAgents>,
    #[serde(flatten)]
    pub board: BoardCounts,
}

/// What `verbose` adds.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ActiveAgents {
    pub agents: Vec<AgentRow>,
    pub agents_truncated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lead_expires_at: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AgentRow {
    pub agent: String,
    pub paths_count: usize,
    /// Null if it holds nothing.
    pub expires_at: Option<String>,
    pub tasks_in_progress: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct BoardCounts {
    pub tasks_open: u64,
    pub tasks_done: u64,
    pub tasks_orphaned: u64,
    pub contracts: u64,
    pub notices: u64,
    pub decisions: u64,
    pub memory: u64,
    pub messages_kept: u64,
    /// Questions that wait for a person.
    pub needs_you: u64,
    pub lead: Option<String>,
}

impl Tool for ProjectStatus {
    const NAME: &str = "status";
    const TITLE: &str = "Project status";
    const SET: Set = Set::Claims;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Check that the service answers, and how busy the project is. For \
        the leases themselves use `claims_list`. Returns the project, the version, counts of \
        leases and active agents, and `waiters`.";
    const MAIN_FIELDS: &[&str] = &["claims", "agents_active", "waiters"];
    const IS_HEALTH_CHECK: bool = true;
    const IS_SCOPED: bool = true;

    type Args = StatusArgs;
    type Input = StatusArgs;
    type Reply = StatusReply;
    type Refusal = Empty;

    fn check(args: StatusArgs, _: Root<'_>) -> Result<StatusArgs, Invalid> {
        Ok(args)
    }

    fn text(status: &StatusReply) -> Vec<String> {
        let mut lines = vec![format!(
            "ok: project {} has {} held by {}, and {}. Leasehold {}.",
            printable(&status.project),
            counted(status.claims as u64, "lease"),
            counted(status.agents_active as u64, "agent"),
            counted(status.waiting as u64, "waiter"),
            printable(&status.version),
        )];
        lines.extend(status.board.summary());
        lines.extend(status.load_errors.iter().map(|error| printable(error)));
        if let Some(active) = &status.active {
            lines.extend(active.agents.iter().map(AgentRow::line));
            if active.agents_truncated {
                lines.push("More agents are active than are listed.".to_owned());
            }
        }
        lines
    }
}

impl AgentRow {
    fn line(&self) -> String {
        let paths = counted(self.paths_count as u64, "path");
        let mut line = format!("- {} holds {paths}", printable(&self.agent));
        if let Some(until) = &self.expires_at {
            line += &format!(" until {}", printable(until));
        }
        if self.tasks_in_progress > 0 {
            line += &format!(", and has {}", counted(self.tasks_in_progress, "task"));
        }
        line
    }
}

impl BoardCounts {
    /// One line on the board, if there is anything to say.
    pub fn summary(&self) -> Option<String> {
        let counts = [
            (self.tasks_open, "open task"),
            (self.tasks_done, "finished task"),
            (self.contracts, "contract"),
            (self.notices, "notice"),
            (self.decisions, "decision"),
            (self.memory, "note"),
            (self.needs_you, "open question"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let mut parts: Vec<String> = counts.map(|(count, noun)| counted(count, noun)).collect();
        if let Some(lead) = &self.lead {
            parts.push(format!("led by {}", printable(lead)));
        }
        if parts.is_empty() {
            return None;
        }
        Some(format!("Board: {}.", parts.join(", ")))
    }
}
