//! Cursor. It also runs the hooks that are set up for Claude Code.

use leasehold_api::catalogue;
use serde_json::{Value, json};

use super::profile::*;
use super::{Editor, claude};
use crate::hook::{Event, Kind};

pub const EDITOR: Editor = Editor(&Profile {
    name: "cursor",
    aliases: &["cursoragent"],
    title: "Cursor",
    signs: Signs {
        folder: ".cursor",
        files: &[".cursorrules"],
        program: "cursor",
    },
    files: &[
        SettingsFile {
            path: ".cursor/mcp.json",
            format: Format::Json,
            has_server: true,
            has_hooks: false,
        },
        SettingsFile {
            path: ".cursor/hooks.json",
            format: Format::Json,
            has_server: false,
            has_hooks: true,
        },
    ],
    server: ServerSetup {
        table: "mcpServers",
        fields: &[("type", "stdio")],
        environment: ServerEnvironment::All,
    },
    hooks: HookSetup {
        registrations: &[
            Registration::on("preToolUse", TIMEOUT_SECS).matching("Write|Delete"),
            Registration::on("preToolUse", TIMEOUT_SECS).matching("MCP:.*"),
            Registration::on("postToolUse", TIMEOUT_SECS).matching("Shell"),
            Registration::on("stop", TIMEOUT_SECS),
            Registration::on("subagentStop", TIMEOUT_SECS),
            Registration::on("sessionEnd", TIMEOUT_SECS),
            Registration::extra("beforeSubmitPrompt", TIMEOUT_SECS).excluding_release(),
            Registration::extra("preToolUse", TIMEOUT_SECS)
                .matching("Shell")
                .excluding_release(),
            Registration::extra("postToolUse", TIMEOUT_SECS).matching("Write|Delete"),
            Registration::extra("postToolUseFailure", TIMEOUT_SECS).matching("Shell"),
        ],
        nesting: Nesting::Flat,
        version: Some(1),
        off_switch: None,
        trust_step: None,
        ending: THEN_SUCCEED,
        needs_start_at_root: false,
        user_file: UserFile {
            variable: None,
            folder: ".cursor",
            path: "hooks.json",
        },
    },
    dialect: Dialect {
        marker: Some("/cursor_version"),
        fields: Fields {
            directory: &["/cwd", "/workspace_roots/0"],
            conversation: &["/conversation_id"],
            subagent: &["/subagent_id"],
            ..claude::FIELDS
        },
        events: &[
            ("preToolUse", Moment::BeforeTool),
            ("postToolUse", Moment::AfterTool),
            ("postToolUseFailure", Moment::AfterFailure),
            ("beforeSubmitPrompt", Moment::TurnStart),
            ("stop", Moment::TurnEnd),
            ("subagentStop", Moment::SubagentEnd),
            ("sessionEnd", Moment::SessionEnd),
        ],
        edit_tools: &["Write", "Delete"],
        path_fields: &["file_path", "path"],
        correct_path: None,
        patch_tools: &[],
        shell_tools: &["Shell"],
        has_bash_on_windows: false,
        is_interrupt: |_| false,
        own_tool,
    },
    answers: Answers {
        pass,
        warn,
        block,
        reaches_model,
    },
    identity: Identity {
        shell_marker: Some("CURSOR_AGENT"),
        ..Identity::UNTOLD
    },
});

/// Cursor writes `MCP:NAME` without the server, so any name that Leasehold has counts as its own.
fn own_tool<'a>(_payload: &'a Value, tool: &'a str) -> Option<&'a str> {
    let bare = tool.strip_prefix("MCP:")?;
    catalogue::tools()
        .map(|known| known.name)
        .find(|name| *name == bare)
}

fn pass(kind: &Kind) -> Option<Value> {
    match kind {
        // Cursor stops a tool whose `preToolUse` hook answers without a `permission`.
        Kind::Edit(_) | Kind::ToolCall { .. } | Kind::Other => Some(json!({"permission": "allow"})),
        // No answer at all leaves the command to Cursor's own rules.
        Kind::Shell(_) => None,
        Kind::TurnStart => Some(json!({"continue": true})),
        Kind::Edited(_) | Kind::Work(_) | Kind::TurnEnd | Kind::SessionEnd => Some(json!({})),
    }
}

fn warn(event: &Event, warning: &str) -> Option<Value> {
    match event.kind {
        _ if reaches_model(event) => Some(json!({"additional_context": warning})),
        Kind::Edit(_) | Kind::ToolCall { .. } | Kind::Other => {
            Some(json!({"permission": "allow", "agent_message": warning, "user_message": warning}))
        }
        _ => pass(&event.kind),
    }
}

/// Cursor documents `agent_message` only for a denial, so only `postToolUse` is counted on.
fn reaches_model(event: &Event) -> bool {
    matches!(event.kind, Kind::Edited(_) | Kind::Work(_)) && !event.follows_failure
}

fn block(reason: &str) -> Value {
    json!({"permission": "deny", "agent_message": reason, "user_message": reason})
}
