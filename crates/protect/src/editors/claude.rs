//! Claude Code. Other editors have copied much of its hook protocol, and share those parts.

use serde_json::{Value, json};

use super::profile::*;
use super::{Editor, SERVER};
use crate::hook::{Event, Kind};

const EDITS: &str = "Edit|MultiEdit|Write|NotebookEdit";
const SHELLS: &str = "Bash|PowerShell";
/// The notification that Claude Code has been waiting for the user for a minute.
const IDLE: &str = "idle_prompt";
const TRUST_STEP: &str = "Claude Code asks you to trust the folder, and then about the MCP server, which it leaves \
    off by default: choose to use it. With `-p`, pass `--allowedTools mcp__leasehold`";

pub const EDITOR: Editor = Editor(&Profile {
    name: "claude",
    aliases: &["claudecode"],
    title: "Claude Code",
    signs: Signs {
        folder: ".claude",
        files: &[".mcp.json", "CLAUDE.md"],
        program: "claude",
    },
    files: &[
        SettingsFile {
            path: ".mcp.json",
            format: Format::Json,
            has_server: true,
            has_hooks: false,
        },
        SettingsFile {
            path: ".claude/settings.json",
            format: Format::Json,
            has_server: false,
            has_hooks: true,
        },
    ],
    server: ServerSetup {
        table: "mcpServers",
        fields: &[],
        environment: ServerEnvironment::All,
    },
    hooks: HookSetup {
        registrations: &[
            Registration::on("PreToolUse", TIMEOUT_SECS).matching(EDITS),
            Registration::on("PreToolUse", TIMEOUT_SECS).matching("mcp__leasehold__.*"),
            Registration::on("PostToolUse", TIMEOUT_SECS).matching(SHELLS),
            Registration::on("Stop", TIMEOUT_SECS),
            Registration::on("SubagentStop", TIMEOUT_SECS),
            Registration::on("SessionEnd", TIMEOUT_SECS),
            Registration::extra("UserPromptSubmit", TIMEOUT_SECS).excluding_release(),
            Registration::extra("PreToolUse", TIMEOUT_SECS)
                .matching(SHELLS)
                .excluding_release(),
            Registration::extra("PostToolUse", TIMEOUT_SECS).matching(EDITS),
            Registration::extra("PostToolUseFailure", TIMEOUT_SECS).matching(SHELLS),
            Registration::extra("StopFailure", TIMEOUT_SECS),
            Registration::extra("Notification", TIMEOUT_SECS).matching(IDLE),
            // Copilot and the plugin have other names for Leasehold's tools.
            Registration::extra("PreToolUse", TIMEOUT_SECS)
                .matching("leasehold-.*|mcp__plugin_leasehold_leasehold__.*"),
            Registration::hint("SessionStart", TIMEOUT_SECS),
        ],
        nesting: Nesting::Grouped,
        version: None,
        off_switch: Some(OffSwitch {
            setting: "disableAllHooks",
            off_value: true,
            overridden_in: &[".claude/settings.local.json"],
        }),
        trust_step: Some(TRUST_STEP),
        ending: OR_SUCCEED,
        needs_start_at_root: true,
        user_file: UserFile {
            variable: Some("CLAUDE_CONFIG_DIR"),
            folder: ".claude",
            path: "settings.json",
        },
    },
    dialect: Dialect {
        marker: None,
        fields: FIELDS,
        events: EVENTS,
        edit_tools: &["Edit", "MultiEdit", "Write", "NotebookEdit"],
        path_fields: &["file_path", "notebook_path"],
        correct_path: None,
        patch_tools: &[],
        shell_tools: &["Bash", "PowerShell"],
        has_bash_on_windows: true,
        is_interrupt,
        own_tool,
    },
    answers: ANSWERS,
    identity: Identity {
        variable: Some("CLAUDE_CODE_SESSION_ID"),
        // In a pointer, `~1` stands for a slash within a name.
        meta_call_id: Some("/claudecode~1toolUseId"),
        identifies_subagents: true,
        ..Identity::UNTOLD
    },
});

pub(super) const EVENTS: &[(&str, Moment)] = &[
    ("PreToolUse", Moment::BeforeTool),
    ("PostToolUse", Moment::AfterTool),
    ("PostToolUseFailure", Moment::AfterFailure),
    ("UserPromptSubmit", Moment::TurnStart),
    ("Stop", Moment::TurnEnd),
    ("StopFailure", Moment::TurnEnd),
    ("SubagentStop", Moment::SubagentEnd),
    ("SessionEnd", Moment::SessionEnd),
];

pub(super) const FIELDS: Fields = Fields {
    event: &["/hook_event_name"],
    directory: &["/cwd"],
    conversation: &["/session_id"],
    subagent: &["/agent_id"],
    tool: &["/tool_name"],
    call_id: &["/tool_use_id"],
    input: "/tool_input",
};

pub(super) const ANSWERS: Answers = Answers {
    pass,
    warn,
    block,
    reaches_model,
};

/// Leasehold's tools are called `mcp__leasehold__NAME`, with a longer start in the plugin.
pub(super) fn own_tool<'a>(_payload: &'a Value, tool: &'a str) -> Option<&'a str> {
    tool.strip_prefix("mcp__plugin_leasehold_")
        .or_else(|| tool.strip_prefix("mcp__"))?
        .strip_prefix(SERVER)?
        .strip_prefix("__")
}

/// Says nothing, because `allow` would mean "do not ask the user".
fn pass(_kind: &Kind) -> Option<Value> {
    None
}

/// Esc has no event of its own. It shows only in a command that it cut short, or in the wait that
/// follows it.
fn is_interrupt(payload: &Value) -> bool {
    payload["is_interrupt"] == true || payload["notification_type"] == IDLE
}

fn warn(event: &Event, warning: &str) -> Option<Value> {
    Some(match event_with_context(event) {
        Some(name) => warn_user_and_model(name, warning),
        None => json!({"systemMessage": warning}),
    })
}

fn reaches_model(event: &Event) -> bool {
    event_with_context(event).is_some()
}

/// The event's name, if its answer can add to the model's context. The answer must repeat it.
fn event_with_context(event: &Event) -> Option<&'static str> {
    match event.kind {
        Kind::TurnStart => Some("UserPromptSubmit"),
        Kind::Edit(_) | Kind::ToolCall { .. } | Kind::Shell(_) => Some("PreToolUse"),
        Kind::Work(_) if event.follows_failure => Some("PostToolUseFailure"),
        Kind::Edited(_) | Kind::Work(_) => Some("PostToolUse"),
        Kind::TurnEnd | Kind::SessionEnd | Kind::Other => None,
    }
}

pub(super) fn warn_user_and_model(event: &str, warning: &str) -> Value {
    let for_model = json!({"hookEventName": event, "additionalContext": warning});
    json!({"systemMessage": warning, "hookSpecificOutput": for_model})
}

fn block(reason: &str) -> Value {
    json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": reason,
    }})
}
