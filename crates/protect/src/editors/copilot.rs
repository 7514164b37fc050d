//! Copilot CLI, and Copilot in VS Code. Both also run the hooks that are set up for Claude Code,
//! and send Claude Code's fields to any hook whose event is spelt with a capital.

use serde_json::{Value, json};

use super::profile::*;
use super::{Editor, SERVER, claude};
use crate::hook::{Event, Kind};

pub const EDITOR: Editor = Editor(&Profile {
    name: "copilot",
    aliases: &["copilotcli", "githubcopilot"],
    title: "Copilot CLI",
    signs: Signs {
        folder: ".copilot",
        files: &[".github/copilot-instructions.md"],
        program: "copilot",
    },
    files: &[
        SettingsFile {
            path: ".mcp.json",
            format: Format::Json,
            has_server: true,
            has_hooks: false,
        },
        SettingsFile {
            path: ".github/hooks/leasehold.json",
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
        // VS Code ignores matchers, so it would run each of an event's entries for every tool.
        registrations: &[
            Registration::on("PreToolUse", TIMEOUT_SECS),
            Registration::on("PostToolUse", TIMEOUT_SECS),
            Registration::on("PostToolUseFailure", TIMEOUT_SECS),
            Registration::on("UserPromptSubmit", TIMEOUT_SECS),
            Registration::on("Stop", TIMEOUT_SECS),
            Registration::on("SessionEnd", TIMEOUT_SECS),
        ],
        nesting: Nesting::Typed,
        version: Some(1),
        off_switch: None,
        trust_step: Some("Copilot CLI loads these settings once you trust the folder"),
        ending: THEN_SUCCEED,
        needs_start_at_root: false,
        user_file: UserFile {
            variable: Some("COPILOT_HOME"),
            folder: ".copilot",
            path: "hooks/leasehold.json",
        },
    },
    dialect: Dialect {
        marker: Some("/timestamp"),
        fields: Fields {
            conversation: &["/session_id", "/sessionId"],
            ..claude::FIELDS
        },
        events: claude::EVENTS,
        edit_tools: &[
            "Edit",
            "Write",
            "create",
            "create_file",
            "replace_string_in_file",
            "multi_replace_string_in_file",
            "insert_edit_into_file",
            "edit_notebook_file",
        ],
        path_fields: &["path", "filePath"],
        patch_tools: &["apply_patch"],
        shell_tools: &["Bash", "PowerShell", "run_in_terminal"],
        has_bash_on_windows: false,
        is_interrupt: |_| false,
        correct_path: None,
        own_tool,
    },
    answers: Answers {
        warn,
        block,
        reaches_model,
        ..claude::ANSWERS
    },
    identity: Identity {
        variable: Some("COPILOT_AGENT_SESSION_ID"),
        ..Identity::UNTOLD
    },
});

/// Leasehold's tools are called `leasehold-NAME`.
fn own_tool<'a>(_payload: &'a Value, tool: &'a str) -> Option<&'a str> {
    tool.strip_prefix(SERVER)?.strip_prefix('-')
}

/// The CLI reads its own fields at the top of an answer, and VS Code reads Claude Code's.
fn warn(event: &Event, warning: &str) -> Option<Value> {
    let mut answer = (claude::ANSWERS.warn)(event, warning)?;
    if reaches_model(event) {
        answer["additionalContext"] = json!(warning);
    }
    Some(answer)
}

fn block(reason: &str) -> Value {
    let mut answer = (claude::ANSWERS.block)(reason);
    answer["permissionDecision"] = json!("deny");
    answer["permissionDecisionReason"] = json!(reason);
    answer
}

fn reaches_model(event: &Event) -> bool {
    matches!(event.kind, Kind::Edited(_) | Kind::Work(_)) && !event.follows_failure
}
