//! Cursor. It also runs the hooks that are set up for Claude Code.

use leasehold_api::catalogue;
use serde_json::{Value, json};

use super::profile::*;
use super::{Editor, claude};
use crate::hook::Kind;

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
        ],
        nesting: Nesting::Flat,
        version: Some(1),
        off_switch: None,
        trust_step: None,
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
            ("stop", Moment::TurnEnd),
            ("subagentStop", Moment::SubagentEnd),
            ("sessionEnd", Moment::SessionEnd),
        ],
        edit_tools: &["Write", "Delete"],
        path_fields: &["file_path", "path"],
        patch_tools: &[],
        shell_tools: &["Shell"],
        own_tool,
    },
    answers: Answers { pass, warn, block },
    identity: Identity {
        variable: None,
        meta_call_id: None,
        meta_thread: None,
        meta_conversation: None,
        shares_shim: true,
        identifies_subagents: false,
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
    Some(match kind {
        // Cursor stops a tool whose `preToolUse` hook gives no `permission`.
        Kind::Edit(_) | Kind::ToolCall { .. } | Kind::Other => json!({"permission": "allow"}),
        Kind::Work | Kind::TurnEnd | Kind::SessionEnd => json!({}),
    })
}

fn warn(kind: &Kind, warning: &str) -> Value {
    match kind {
        Kind::Work => json!({"additional_context": warning}),
        Kind::TurnEnd | Kind::SessionEnd => json!({}),
        _ => json!({"permission": "allow", "agent_message": warning, "user_message": warning}),
    }
}

fn block(reason: &str) -> Value {
    json!({"permission": "deny", "agent_message": reason, "user_message": reason})
}
