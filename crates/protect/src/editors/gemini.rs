//! Gemini CLI.

use serde_json::{Value, json};

use super::profile::*;
use super::{Editor, SERVER, claude};
use crate::hook::Kind;

const TIMEOUT_MS: u64 = TIMEOUT_SECS * 1000;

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
            Registration::on("BeforeTool", TIMEOUT_MS).matching("^(write_file|replace)$"),
            Registration::on("BeforeTool", TIMEOUT_MS).matching("mcp_leasehold_.*"),
            Registration::on("AfterTool", TIMEOUT_MS).matching("run_shell_command"),
            Registration::on("AfterAgent", TIMEOUT_MS),
            Registration::on("SessionEnd", TIMEOUT_MS),
        ],
        nesting: Nesting::Grouped,
        version: None,
        off_switch: Some(OffSwitch {
            setting: "hooksConfig.enabled",
            off_value: false,
            overridden_in: &[],
        }),
        trust_step: None,
    },
    dialect: Dialect {
        marker: None,
        fields: claude::FIELDS,
        events: &[
            ("BeforeTool", Moment::BeforeTool),
            ("AfterTool", Moment::AfterTool),
            ("AfterAgent", Moment::TurnEnd),
            ("SessionEnd", Moment::SessionEnd),
        ],
        edit_tools: &["write_file", "replace"],
        path_fields: &["file_path"],
        patch_tools: &[],
        shell_tools: &["run_shell_command"],
        own_tool,
    },
    answers: Answers { pass, warn, block },
    identity: Identity {
        variable: Some("GEMINI_SESSION_ID"),
        meta_call_id: None,
        meta_thread: None,
        meta_conversation: None,
        shares_shim: false,
        identifies_subagents: false,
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

fn warn(kind: &Kind, warning: &str) -> Value {
    match kind {
        Kind::Work => claude::warn_user_and_model("AfterTool", warning),
        _ => json!({"systemMessage": warning}),
    }
}

fn block(reason: &str) -> Value {
    json!({"decision": "deny", "reason": reason})
}
