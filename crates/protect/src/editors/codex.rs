//! Codex. Its hooks follow Claude Code's, but it edits files with patches.

use super::profile::*;
use super::{Editor, claude};

/// The most that Codex allows a hook at an interrupt or the end of a session.
const SESSION_END_SECS: u64 = 3;
const TRUST_STEP: &str = "Codex skips these hooks until you trust the project, and then each hook \
                          in its `/hooks`; again if one changes. `codex exec` skips them \
                          with no message";

pub const EDITOR: Editor = Editor(&Profile {
    name: "codex",
    aliases: &["codexcli"],
    title: "Codex",
    signs: Signs {
        folder: ".codex",
        files: &[],
        program: "codex",
    },
    files: &[
        SettingsFile {
            path: ".codex/config.toml",
            format: Format::Toml,
            has_server: true,
            has_hooks: false,
        },
        SettingsFile {
            path: ".codex/hooks.json",
            format: Format::Json,
            has_server: false,
            has_hooks: true,
        },
    ],
    server: ServerSetup {
        table: "mcp_servers",
        fields: &[],
        environment: ServerEnvironment::Listed,
    },
    hooks: HookSetup {
        registrations: &[
            Registration::on("PreToolUse", TIMEOUT_SECS).matching("apply_patch"),
            Registration::on("PreToolUse", TIMEOUT_SECS).matching("mcp__leasehold__.*"),
            Registration::on("PostToolUse", TIMEOUT_SECS).matching("Bash"),
            Registration::on("Stop", TIMEOUT_SECS),
            Registration::on("SubagentStop", TIMEOUT_SECS),
            Registration::on("SessionEnd", SESSION_END_SECS),
            Registration::extra("UserPromptSubmit", TIMEOUT_SECS),
            Registration::extra("PreToolUse", TIMEOUT_SECS).matching("Bash"),
            Registration::extra("PostToolUse", TIMEOUT_SECS).matching("apply_patch"),
            Registration::extra("Interrupt", SESSION_END_SECS),
            Registration::hint("SessionStart", TIMEOUT_SECS),
        ],
        nesting: Nesting::Grouped,
        version: None,
        off_switch: None,
        trust_step: Some(TRUST_STEP),
        ending: OR_SUCCEED,
        needs_start_at_root: false,
        user_file: UserFile {
            variable: Some("CODEX_HOME"),
            folder: ".codex",
            path: "hooks.json",
        },
    },
    dialect: Dialect {
        marker: None,
        fields: claude::FIELDS,
        events: &[
            ("PreToolUse", Moment::BeforeTool),
            ("PostToolUse", Moment::AfterTool),
            ("UserPromptSubmit", Moment::TurnStart),
            ("Stop", Moment::TurnEnd),
            ("Interrupt", Moment::TurnEnd),
            ("SubagentStop", Moment::SubagentEnd),
            ("SessionEnd", Moment::SessionEnd),
        ],
        edit_tools: &[],
        path_fields: &[],
        correct_path: None,
        patch_tools: &["apply_patch"],
        shell_tools: &["Bash"],
        has_bash_on_windows: false,
        is_interrupt: |_| false,
        own_tool: claude::own_tool,
    },
    answers: claude::ANSWERS,
    identity: Identity {
        variable: Some("CODEX_SESSION_ID"),
        thread_variable: Some("CODEX_THREAD_ID"),
        meta_call_id: Some("/callId"),
        meta_thread: Some("/threadId"),
        meta_conversation: &["/x-codex-turn-metadata/session_id", "/sessionId"],
        identifies_subagents: true,
        ..Identity::UNTOLD
    },
});
