//! The table of editors. All that differs by editor is in its [`Profile`], one file each.
//!
//! To add an editor, write its file and list it in [`Editor::ALL`].

pub mod claude;
pub mod codex;
pub mod copilot;
pub mod cursor;
pub mod gemini;
mod gemini_paths;
pub mod opencode;
mod profile;
mod speaker;

use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use leasehold_api::catalogue::{INSTRUCTIONS, INSTRUCTIONS_TO_INFORM};
use leasehold_api::text::quoted;
use leasehold_client::checkout::OnBranches;
pub use profile::*;
pub(crate) use speaker::editor_process;
pub use speaker::{McpCall, control_of_call, speaker_of_environment};

/// The name under which editors know Leasehold's MCP server.
pub(crate) const SERVER: &str = "leasehold";

/// The server's instructions, for an agent in an editor. A subagent that named itself would keep
/// its leases when it ends, and so block its parent.
pub fn instructions(branches: OnBranches) -> String {
    let instructions = match branches {
        OnBranches::Block => INSTRUCTIONS,
        OnBranches::Inform => INSTRUCTIONS_TO_INFORM,
    };
    let editors = Editor::all().filter(|editor| editor.identity.identifies_subagents);
    let titles: Vec<&str> = editors.map(|editor| editor.title).collect();
    format!(
        "{instructions}\n\nThese editors name their subagents, so there leave `agent` out: {}.",
        titles.join(", ")
    )
}

/// An entry of the table. Editors compare by name.
#[derive(Clone, Copy)]
pub struct Editor(&'static Profile);

impl Editor {
    pub const ALL: &[Self] = &[
        claude::EDITOR,
        codex::EDITOR,
        cursor::EDITOR,
        gemini::EDITOR,
        copilot::EDITOR,
        opencode::EDITOR,
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied()
    }

    pub fn names() -> Vec<&'static str> {
        Self::all().map(|editor| editor.name).collect()
    }

    /// The names as a choice in a sentence: "a, b or c".
    pub fn choices() -> String {
        let mut names = Self::names();
        let last = names.pop().unwrap_or_default();
        format!("{} or {last}", names.join(", "))
    }
}

impl Deref for Editor {
    type Target = Profile;

    fn deref(&self) -> &Profile {
        self.0
    }
}

impl PartialEq for Editor {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Editor {}

impl Ord for Editor {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name.cmp(other.name)
    }
}

impl PartialOrd for Editor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Editor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name)
    }
}

impl fmt::Debug for Editor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name)
    }
}

impl FromStr for Editor {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let word = typed.to_ascii_lowercase().replace(['-', '_', ' '], "");
        Self::all()
            .find(|editor| editor.name == word || editor.aliases.contains(&word.as_str()))
            .ok_or_else(|| {
                let choices = Self::choices();
                format!("{} is not a known editor; use {choices}", quoted(typed))
            })
    }
}
