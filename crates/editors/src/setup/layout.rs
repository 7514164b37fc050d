//! Where each editor keeps its settings, and which hooks Leasehold registers there.

use std::path::Path;

use serde_json::Value;

use super::{json, launcher, toml};
use crate::Editor;

const TIMEOUT_SECS: u64 = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Toml,
}

pub struct File {
    /// From the checkout's root.
    pub path: &'static str,
    pub format: Format,
    pub server: bool,
    pub hooks: bool,
}

impl File {
    pub fn purpose(&self, editor: Editor) -> String {
        let parts = [
            self.server.then_some("MCP server"),
            self.hooks.then_some("hooks"),
        ];
        format!(
            "{}: {}",
            editor.title(),
            parts
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" and ")
        )
    }

    pub fn read(&self, text: &str) -> Result<Value, String> {
        match self.format {
            Format::Json => json::read(text),
            Format::Toml => toml::read(text),
        }
    }

    pub fn servers_key(&self) -> &'static str {
        match self.format {
            Format::Json => "mcpServers",
            Format::Toml => "mcp_servers",
        }
    }
}

pub fn files(editor: Editor) -> Vec<File> {
    let server = |path, format| File {
        path,
        format,
        server: true,
        hooks: false,
    };
    let hooks = |path| File {
        path,
        format: Format::Json,
        server: false,
        hooks: true,
    };
    match editor {
        Editor::Claude => vec![
            server(".mcp.json", Format::Json),
            hooks(".claude/settings.json"),
        ],
        Editor::Codex => vec![
            server(".codex/config.toml", Format::Toml),
            hooks(".codex/hooks.json"),
        ],
        Editor::Cursor => vec![
            server(".cursor/mcp.json", Format::Json),
            hooks(".cursor/hooks.json"),
        ],
        Editor::Gemini => vec![File {
            server: true,
            ..hooks(".gemini/settings.json")
        }],
    }
}

/// Each event, with the tools that it is limited to: edits, Leasehold's own tools, shells; then the endings.
pub fn hooks(editor: Editor) -> &'static [(&'static str, Option<&'static str>)] {
    match editor {
        Editor::Claude => &[
            ("PreToolUse", Some("Edit|MultiEdit|Write|NotebookEdit")),
            ("PreToolUse", Some("mcp__leasehold__.*")),
            ("PostToolUse", Some("Bash|PowerShell")),
            ("Stop", None),
            ("SubagentStop", None),
            ("SessionEnd", None),
        ],
        Editor::Codex => &[
            ("PreToolUse", Some("apply_patch")),
            ("PreToolUse", Some("mcp__leasehold__.*")),
            ("PostToolUse", Some("Bash")),
            ("Stop", None),
            ("SubagentStop", None),
            ("SessionEnd", None),
        ],
        Editor::Cursor => &[
            ("preToolUse", Some("Write|Delete")),
            // Cursor's tool names leave out the server.
            ("preToolUse", Some("MCP:.*")),
            ("postToolUse", Some("Shell")),
            ("stop", None),
            ("subagentStop", None),
            ("sessionEnd", None),
        ],
        Editor::Gemini => &[
            ("BeforeTool", Some("^(write_file|replace)$")),
            ("BeforeTool", Some("mcp_leasehold_.*")),
            ("AfterTool", Some("run_shell_command")),
            ("AfterAgent", None),
            ("SessionEnd", None),
        ],
    }
}

/// In the editor's own unit.
pub fn timeout(editor: Editor, event: &str) -> u64 {
    match (editor, event) {
        (Editor::Gemini, _) => TIMEOUT_SECS * 1000,
        // The most that Codex allows.
        (Editor::Codex, "SessionEnd") => 3,
        _ => TIMEOUT_SECS,
    }
}

/// Whether the checkout, the user's home folder or `PATH` shows that this editor is in use.
pub fn is_found(editor: Editor, root: &Path, home: Option<&Path>) -> bool {
    let signs: &[&str] = match editor {
        Editor::Claude => &[".mcp.json", "CLAUDE.md"],
        Editor::Codex => &[],
        Editor::Cursor => &[".cursorrules"],
        Editor::Gemini => &["GEMINI.md"],
    };
    [Some(root), home]
        .into_iter()
        .flatten()
        .any(|folder| folder.join(format!(".{editor}")).is_dir())
        || signs.iter().any(|sign| root.join(sign).exists())
        || launcher::locate(&editor.to_string(), root).is_some()
}

/// Whether an MCP server's entry holds nothing that would be missed, because `init` can write it again.
pub fn is_plain_server(entry: &Value) -> bool {
    let is_plain = |(name, value): (&String, &Value)| match (name.as_str(), value.as_array()) {
        ("type" | "command", _) => true,
        ("args", Some(arguments)) => arguments.last().is_some_and(|last| last == "mcp"),
        ("env_vars", Some(names)) => names
            .iter()
            .all(|name| toml::VARIABLES.iter().any(|ours| name == ours)),
        _ => false,
    };
    entry
        .as_object()
        .is_some_and(|fields| fields.iter().all(is_plain))
}

/// The arguments of an MCP server's entry: the launcher's, then `mcp` with whatever follows it in `entry`.
pub fn server_arguments(launcher: &launcher::Launcher, entry: &Value) -> Vec<String> {
    let present = entry["args"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let options = present.skip_while(|word| *word != "mcp").skip(1);
    launcher
        .arguments()
        .iter()
        .map(String::as_str)
        .chain(["mcp"])
        .chain(options)
        .map(str::to_owned)
        .collect()
}

/// Whether `init` sets the command of this entry. One with a URL is the user's choice of remote MCP.
pub fn needs_command(launcher: &launcher::Launcher, entry: &Value) -> bool {
    !is_remote(entry) && (launcher.is_chosen || !starts_shim(entry))
}

pub fn is_remote(entry: &Value) -> bool {
    entry["url"].is_string() || entry["httpUrl"].is_string()
}

/// Any command counts, since a user's wrapper may add `mcp` itself; Leasehold's own needs that argument.
pub fn starts_shim(entry: &Value) -> bool {
    let has_no_arguments = entry["args"].as_array().is_none_or(Vec::is_empty);
    entry["command"].as_str().is_some_and(|command| {
        !(command.is_empty() || command == crate::SERVER && has_no_arguments)
    })
}
