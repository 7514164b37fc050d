//! An editor's hook, in three steps: [`read`] its payload as an [`Event`], [`decide`] on a
//! [`Verdict`], and [`answer`] in the editor's own shape.

mod admit;
mod answer;
mod decide;
mod edit;
pub mod news;
mod patch;
mod reach;
mod read;
mod rules;
mod shell;
mod terms;
mod watch;

use std::path::PathBuf;

pub use admit::admit;
pub use answer::{answer, unreadable};
pub use decide::decide;
pub use read::read;
pub use rules::keep;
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
    /// Whether it follows a tool that failed, in an editor that has an event of its own for that.
    pub follows_failure: bool,
}

impl Event {
    /// Whether a [`Verdict::Warn`] on this event gets to the model.
    pub fn reaches_model(&self) -> bool {
        (self.editor.answers.reaches_model)(self)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// A prompt was submitted.
    TurnStart,
    /// These files are about to change. Each is as given: absolute, or relative to `cwd`.
    Edit(Vec<String>),
    /// An edit tool has run on these files, which are given as for [`Kind::Edit`].
    Edited(Vec<String>),
    /// One of Leasehold's own MCP tools, such as `claim`, is about to be called.
    ToolCall {
        tool: String,
        arguments: Map<String, Value>,
        call_id: Option<String>,
    },
    /// A shell command is about to run. It can be blocked, but passing grants it no permission.
    Shell(ShellCommand),
    /// A shell command has run, whether or not it succeeded.
    Work(ShellCommand),
    /// The turn of `subagent`, or else of the conversation itself, is over.
    TurnEnd,
    SessionEnd,
    Other,
}

impl Kind {
    /// Whether it comes before a tool, which a hook can still stop.
    pub fn is_before_tool(&self) -> bool {
        matches!(self, Self::Edit(_) | Self::ToolCall { .. } | Self::Shell(_))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShellCommand {
    pub text: String,
    /// The same before and after the command, in an editor that gives one.
    pub call_id: Option<String>,
    /// Where it runs, if the tool's input says so. A relative folder is already joined to `cwd`.
    pub directory: Option<PathBuf>,
    /// Whether a POSIX shell reads it, and not PowerShell or `cmd`.
    pub is_posix: bool,
    /// The editor does not wait for it, so the hook after it comes at once.
    pub is_background: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    /// Let it through, and tell the model and the user as far as the editor allows.
    Warn(String),
    /// Only a tool that has yet to run can be stopped; for any other event this warns.
    Block(String),
}

/// What the hook's process prints, and its exit code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub stdout: String,
    pub stderr: String,
    pub code: i32,
}
