//! An editor's hook, in three steps: [`read`] its payload as an [`Event`], [`decide`] on a
//! [`Verdict`], and [`answer`] in the editor's own shape.

mod answer;
mod decide;
mod patch;
mod read;

use std::path::PathBuf;

pub use answer::answer;
pub use decide::decide;
pub use read::read;
use serde_json::{Map, Value};

use crate::editors::Editor;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Who really sent it. Some editors also run the hooks that were set up for another.
    pub editor: Editor,
    /// The working directory, else the first workspace root.
    pub cwd: Option<PathBuf>,
    pub conversation: Option<String>,
    pub subagent: Option<String>,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// These files are about to change. Each is as given: absolute, or relative to `cwd`.
    Edit(Vec<String>),
    /// One of Leasehold's own MCP tools, such as `claim`, is about to be called.
    ToolCall {
        tool: String,
        arguments: Map<String, Value>,
        call_id: Option<String>,
    },
    /// A shell tool has run.
    Work,
    /// The turn of `subagent`, or else of the conversation itself, is over.
    TurnEnd,
    SessionEnd,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    /// Let it through, and tell the model and the user as far as the editor allows.
    Warn(String),
    /// Only an edit or a tool call can be stopped; for any other event this warns.
    Block(String),
}

/// What the hook's process prints, and its exit code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub stdout: String,
    pub stderr: String,
    pub code: i32,
}
