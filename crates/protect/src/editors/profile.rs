//! What Leasehold needs to know of an editor.

use std::path::Path;

use serde_json::Value;

use crate::hook::{Event, Kind};

/// How long an editor lets a hook run, unless it allows only less.
pub(super) const TIMEOUT_SECS: u64 = 20;

/// Makes a command succeed in a POSIX shell and in `cmd`.
pub(super) const OR_SUCCEED: &str = " || exit 0";
/// Makes a command succeed in a POSIX shell and in every PowerShell.
pub(super) const THEN_SUCCEED: &str = "; exit 0";

/// Given the working directory, a tool and the path in its input, returns the files it may mean.
pub type CorrectPath = fn(&Path, &str, &str) -> Vec<String>;
/// A JSON pointer, such as `/workspace_roots/0`.
pub type Pointer = &'static str;
pub type Words = &'static [&'static str];

pub struct Profile {
    /// As in `leasehold init NAME`. It also starts the names of its hooks' agents.
    pub name: &'static str,
    /// Other names that a user may type, in lower case and without separators.
    pub aliases: Words,
    /// The product's name, for people.
    pub title: &'static str,
    pub signs: Signs,
    pub files: &'static [SettingsFile],
    pub server: ServerSetup,
    pub hooks: HookSetup,
    pub dialect: Dialect,
    pub answers: Answers,
    pub identity: Identity,
}

/// What shows that the editor is in use. Any one sign is enough.
pub struct Signs {
    /// A folder in the checkout's root, or in the user's home.
    pub folder: &'static str,
    /// Files in the checkout's root.
    pub files: Words,
    /// A program on `PATH`.
    pub program: &'static str,
}

/// A file that `init` edits.
pub struct SettingsFile {
    /// From the checkout's root.
    pub path: &'static str,
    pub format: Format,
    pub has_server: bool,
    pub has_hooks: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    /// The editor also takes comments and trailing commas.
    LooseJson,
    Toml,
    /// A plugin in JavaScript.
    Script,
}

/// How Leasehold's MCP server is listed.
pub struct ServerSetup {
    /// The table that holds the servers.
    pub table: &'static str,
    /// Fields that a new entry starts with.
    pub fields: &'static [(&'static str, &'static str)],
    pub environment: ServerEnvironment,
}

/// Which of the editor's environment variables reach an MCP server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ServerEnvironment {
    All,
    /// Those that look like secrets are hidden, `LEASEHOLD_KEY` among them.
    WithoutSecrets,
    /// Only those that the entry lists in `env_vars`.
    Listed,
}

/// How Leasehold's hooks are listed.
pub struct HookSetup {
    pub registrations: &'static [Registration],
    pub nesting: Nesting,
    /// The `version` that a file with hooks must declare.
    pub version: Option<u64>,
    pub off_switch: Option<OffSwitch>,
    /// What the user must still do after `init`, before the editor runs the hooks.
    pub trust_step: Option<&'static str>,
    /// What follows a hook's command, so that it succeeds in the shells that the editor uses.
    pub ending: &'static str,
    /// Whether it reads a project's hooks only in the folder where it starts.
    pub needs_start_at_root: bool,
    pub user_file: UserFile,
}

/// The file with a person's hooks for all projects.
pub struct UserFile {
    /// A variable that names another folder in place of `folder`.
    pub variable: Option<&'static str>,
    /// From the user's home.
    pub folder: &'static str,
    /// From that folder.
    pub path: &'static str,
}

/// One hook that `init` registers.
pub struct Registration {
    pub event: &'static str,
    /// The tools that it is limited to.
    pub matcher: Option<&'static str>,
    /// In the editor's own unit.
    pub timeout: u64,
    /// Whether edits are protected without it, as they are in a set-up from version 0.1.
    pub is_extra: bool,
    /// Whether it tells the user when Leasehold is not installed.
    pub hints: bool,
    /// Whether version 0.1 must not run it. That version answers Cursor's `allow` to any event
    /// that it does not know, also in a hook that is set up for Claude Code.
    pub excludes_release: bool,
}

impl Registration {
    pub(super) const fn on(event: &'static str, timeout: u64) -> Self {
        Self {
            event,
            matcher: None,
            timeout,
            is_extra: false,
            hints: false,
            excludes_release: false,
        }
    }

    pub(super) const fn hint(event: &'static str, timeout: u64) -> Self {
        Self {
            hints: true,
            ..Self::extra(event, timeout)
        }
    }

    pub(super) const fn extra(event: &'static str, timeout: u64) -> Self {
        Self {
            is_extra: true,
            ..Self::on(event, timeout)
        }
    }

    pub(super) const fn excluding_release(self) -> Self {
        Self {
            excludes_release: true,
            ..self
        }
    }

    pub(super) const fn matching(self, tools: &'static str) -> Self {
        Self {
            matcher: Some(tools),
            ..self
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nesting {
    /// An event lists groups, each with a `matcher` and its `hooks`.
    Grouped,
    /// An event lists hooks, each with its own `matcher`.
    Flat,
    /// The same, and each hook has a `type`.
    Typed,
}

/// A setting that turns all hooks off.
pub struct OffSwitch {
    /// With a dot between nested names.
    pub setting: &'static str,
    pub off_value: bool,
    /// JSON files that override the hooks' own file, the strongest first.
    pub overridden_in: Words,
}

/// The words of the editor's hook payloads. Names of events and tools match in any case.
pub struct Dialect {
    /// A field that Claude Code does not send, if this editor also runs Claude Code's hooks.
    pub marker: Option<Pointer>,
    pub fields: Fields,
    /// The events that Leasehold understands, whether or not `init` registers them.
    pub events: &'static [(&'static str, Moment)],
    /// Tools whose input names a file in one of `path_fields`.
    pub edit_tools: Words,
    pub path_fields: Words,
    /// For an editor that corrects a path after its hook has run.
    pub correct_path: Option<CorrectPath>,
    /// Tools whose input is a patch that starts with `*** Begin Patch`.
    pub patch_tools: Words,
    pub shell_tools: Words,
    /// Whether the tool called `bash` is a POSIX shell on Windows too.
    pub has_bash_on_windows: bool,
    /// Whether a payload shows that the turn is over, though its event does not say so.
    pub is_interrupt: fn(&Value) -> bool,
    /// Given the payload and its tool's name, returns the bare name if the tool is Leasehold's.
    pub own_tool: for<'a> fn(&'a Value, &'a str) -> Option<&'a str>,
}

/// Where a payload has each fact. Of several places, the first that holds any text counts.
pub struct Fields {
    pub event: &'static [Pointer],
    pub directory: &'static [Pointer],
    pub conversation: &'static [Pointer],
    pub subagent: &'static [Pointer],
    pub tool: &'static [Pointer],
    pub call_id: &'static [Pointer],
    pub input: Pointer,
}

/// When an event fires.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    TurnStart,
    BeforeTool,
    AfterTool,
    AfterFailure,
    TurnEnd,
    SubagentEnd,
    SessionEnd,
}

/// What a hook prints for each verdict. Editors differ, and some refuse a field that they do not
/// know, so no one shape serves all.
pub struct Answers {
    pub pass: fn(&Kind) -> Option<Value>,
    pub warn: fn(&Event, &str) -> Option<Value>,
    pub block: fn(&str) -> Value,
    /// Whether the model gets what `warn` prints for this event.
    pub reaches_model: fn(&Event) -> bool,
}

/// How the editor tells which conversation acts, outside a hook's payload.
pub struct Identity {
    /// The variable that names the conversation to the programs that it starts.
    pub variable: Option<&'static str>,
    /// The variable that names the thread: a conversation, or one of its subagents.
    pub thread_variable: Option<&'static str>,
    /// A variable that is set in its shell, if none there names the conversation.
    pub shell_marker: Option<&'static str>,
    /// Where an MCP request's `_meta` has the call id that the hook also gets.
    pub meta_call_id: Option<Pointer>,
    /// Where `_meta` names the thread that calls.
    pub meta_thread: Option<Pointer>,
    /// Where `_meta` may name that thread's conversation.
    pub meta_conversation: &'static [Pointer],
    /// Whether its hooks say which subagent acts.
    pub identifies_subagents: bool,
}

impl Identity {
    /// An editor that tells only its hooks which conversation acts.
    pub(super) const UNTOLD: Self = Self {
        variable: None,
        thread_variable: None,
        shell_marker: None,
        meta_call_id: None,
        meta_thread: None,
        meta_conversation: &[],
        identifies_subagents: false,
    };
}
