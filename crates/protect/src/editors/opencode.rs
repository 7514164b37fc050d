//! OpenCode. It has no hook commands, so a plugin turns its events into Claude Code's.

use serde_json::Value;

use super::profile::*;
use super::{Editor, SERVER, claude};
use crate::hook::Kind;

pub const EDITOR: Editor = Editor(&Profile {
    name: "opencode",
    aliases: &[],
    title: "OpenCode",
    signs: Signs {
        folder: ".opencode",
        files: &["opencode.json", "opencode.jsonc"],
        program: "opencode",
    },
    files: &[SettingsFile {
        path: ".opencode/plugins/leasehold.js",
        format: Format::Script,
        has_server: true,
        has_hooks: true,
    }],
    server: ServerSetup {
        table: "mcp",
        fields: &[],
        environment: ServerEnvironment::All,
    },
    hooks: HookSetup {
        registrations: &[],
        nesting: Nesting::Flat,
        version: None,
        off_switch: None,
        trust_step: None,
        ending: "",
        needs_start_at_root: false,
        user_file: UserFile {
            variable: Some("XDG_CONFIG_HOME"),
            folder: ".config",
            path: "opencode/plugins/leasehold.js",
        },
    },
    dialect: Dialect {
        marker: None,
        fields: claude::FIELDS,
        events: claude::EVENTS,
        edit_tools: &["edit", "multiedit", "write"],
        path_fields: &["filePath"],
        patch_tools: &["apply_patch", "patch"],
        shell_tools: &["bash"],
        has_bash_on_windows: false,
        is_interrupt: |_| false,
        correct_path: None,
        own_tool,
    },
    answers: Answers {
        // The plugin adds what it is told before or after a tool to that tool's output.
        reaches_model: |event| {
            matches!(
                event.kind,
                Kind::Edit(_) | Kind::Edited(_) | Kind::Shell(_) | Kind::Work(_)
            )
        },
        ..claude::ANSWERS
    },
    identity: Identity {
        variable: Some("OPENCODE_SESSION_ID"),
        identifies_subagents: true,
        ..Identity::UNTOLD
    },
});

/// Leasehold's tools are called `leasehold_NAME`.
fn own_tool<'a>(_payload: &'a Value, tool: &'a str) -> Option<&'a str> {
    tool.strip_prefix(SERVER)?.strip_prefix('_')
}
