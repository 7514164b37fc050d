//! Gemini CLI.

use serde_json::{Value, json};

use super::profile::*;
use super::{Editor, SERVER, claude};
use crate::hook::{Event, Kind};

const TIMEOUT_MS: u64 = TIMEOUT_SECS * 1000;
const EDITS: &str = "^(write_file|replace)$";
const TRUST_STEP: &str = "Gemini CLI asks you to trust the folder, restarts, and warns once about the hooks. Headless, \
    it exits in an untrusted folder, and `--approval-mode auto_edit` hides Leasehold's tools";

pub const EDITOR: Editor = Editor(&Profile {
    name: "gemini",
    aliases: &["geminicli"],
    title: "Gemini CLI",
    signs: Signs {
        folder: ".gemini",
        files: &["GEMINI.md"],
        program: "gemini",
    },
    files: &[SettingsFile {
        path: ".gemini/settings.json",
        format: Format::LooseJson,
        has_server: true,
        has_hooks: true,
    }],
    server: ServerSetup {
        table: "mcpServers",
        fields: &[],
        environment: ServerEnvironment::WithoutSecrets,
    },
    hooks: HookSetup {
        registrations: &[
            Registration::on("BeforeTool", TIMEOUT_MS).matching(EDITS),
            Registration::on("BeforeTool", TIMEOUT_MS).matching("mcp_leasehold_.*"),
            Registration::on("AfterTool", TIMEOUT_MS).matching("run_shell_command"),
            Registration::on("AfterAgent", TIMEOUT_MS),
            Registration::on("SessionEnd", TIMEOUT_MS),
            Registration::extra("BeforeAgent", TIMEOUT_MS),
            Registration::extra("BeforeTool", TIMEOUT_MS).matching("run_shell_command"),
            Registration::extra("AfterTool", TIMEOUT_MS).matching(EDITS),
            Registration::hint("SessionStart", TIMEOUT_MS),
        ],
        nesting: Nesting::Grouped,
        version: None,
        off_switch: Some(OffSwitch {
            setting: "hooksConfig.enabled",
            off_value: false,
            overridden_in: &[],
        }),
        trust_step: Some(TRUST_STEP),
        ending: THEN_SUCCEED,
        needs_start_at_root: true,
        user_file: UserFile {
            variable: Some("GEMINI_CLI_HOME"),
            folder: "",
            path: ".gemini/settings.json",
        },
    },
    dialect: Dialect {
        marker: None,
        fields: claude::FIELDS,
        events: &[
            ("BeforeTool", Moment::BeforeTool),
            ("AfterTool", Moment::AfterTool),
            ("BeforeAgent", Moment::TurnStart),
            ("AfterAgent", Moment::TurnEnd),
            ("SessionEnd", Moment::SessionEnd),
        ],
        edit_tools: &["write_file", "replace"],
        path_fields: &["file_path"],
        correct_path: Some(super::gemini_paths::correct),
        patch_tools: &[],
        shell_tools: &["run_shell_command"],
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
        variable: Some("GEMINI_SESSION_ID"),
        shell_marker: Some("GEMINI_CLI"),
        ..Identity::UNTOLD
    },
});

/// The name `mcp_SERVER_TOOL` is ambiguous when a server's name has an underscore. So the
/// payload's `mcp_context` decides, where there is one.
fn own_tool<'a>(payload: &'a Value, tool: &'a str) -> Option<&'a str> {
    let context = &payload["mcp_context"];
    match context["server_name"].as_str() {
        Some(SERVER) => context["tool_name"].as_str(),
        Some(_) => None,
        None => tool
            .strip_prefix("mcp_")?
            .strip_prefix(SERVER)?
            .strip_prefix('_'),
    }
}

fn pass(_kind: &Kind) -> Option<Value> {
    Some(json!({}))
}

fn warn(event: &Event, warning: &str) -> Option<Value> {
    Some(match event_with_context(event) {
        Some(name) => claude::warn_user_and_model(name, warning),
        None => json!({"systemMessage": warning}),
    })
}

fn reaches_model(event: &Event) -> bool {
    event_with_context(event).is_some()
}

/// The event's name, if its answer can add to the model's context. `BeforeTool` cannot.
fn event_with_context(event: &Event) -> Option<&'static str> {
    match event.kind {
        Kind::TurnStart => Some("BeforeAgent"),
        Kind::Edited(_) | Kind::Work(_) => Some("AfterTool"),
        _ => None,
    }
}

fn block(reason: &str) -> Value {
    json!({"decision": "deny", "reason": reason})
}
