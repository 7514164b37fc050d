//! From a [`Verdict`] to what each editor takes. No one shape serves all: Codex refuses keys that it does not know.

use serde_json::{Value, json};

use super::{Answer, Event, Kind, Verdict};
use crate::Editor;

/// The exit code is always 0, since editors disagree on what the others mean.
pub fn answer(event: &Event, verdict: Verdict) -> Answer {
    let can_block = matches!(event.kind, Kind::Edit(_) | Kind::ToolCall { .. });
    let (reply, stderr) = match verdict {
        Verdict::Pass => (pass(event), String::new()),
        Verdict::Block(reason) if can_block => (Some(block(event.editor, &reason)), String::new()),
        Verdict::Warn(warning) | Verdict::Block(warning) => {
            (Some(warn(event, &warning)), format!("{warning}\n"))
        }
    };
    Answer {
        stdout: reply.map(|reply| format!("{reply}\n")).unwrap_or_default(),
        stderr,
        code: 0,
    }
}

fn pass(event: &Event) -> Option<Value> {
    match (event.editor, &event.kind) {
        // To these two, `allow` means "do not ask the user".
        (Editor::Claude | Editor::Codex, _) => None,
        // Cursor's `preToolUse` has no other way to say "no objection": it stops a tool that gets no `permission`.
        (Editor::Cursor, Kind::Edit(_) | Kind::ToolCall { .. } | Kind::Other) => {
            Some(json!({"permission": "allow"}))
        }
        (Editor::Cursor | Editor::Gemini, _) => Some(json!({})),
    }
}

fn warn(event: &Event, warning: &str) -> Value {
    let with_context = |event: &str| {
        let for_model = json!({"hookEventName": event, "additionalContext": warning});
        json!({"systemMessage": warning, "hookSpecificOutput": for_model})
    };
    match (event.editor, &event.kind) {
        (Editor::Claude | Editor::Codex, Kind::Edit(_) | Kind::ToolCall { .. }) => {
            with_context("PreToolUse")
        }
        (Editor::Claude | Editor::Codex, Kind::Work) => with_context("PostToolUse"),
        (Editor::Gemini, Kind::Work) => with_context("AfterTool"),
        (Editor::Claude | Editor::Codex | Editor::Gemini, _) => json!({"systemMessage": warning}),
        (Editor::Cursor, Kind::Work) => json!({"additional_context": warning}),
        (Editor::Cursor, Kind::TurnEnd | Kind::SessionEnd) => json!({}),
        (Editor::Cursor, _) => {
            json!({"permission": "allow", "agent_message": warning, "user_message": warning})
        }
    }
}

fn block(editor: Editor, reason: &str) -> Value {
    match editor {
        Editor::Claude | Editor::Codex => json!({"hookSpecificOutput": {
            "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason,
        }}),
        Editor::Cursor => {
            json!({"permission": "deny", "agent_message": reason, "user_message": reason})
        }
        Editor::Gemini => json!({"decision": "deny", "reason": reason}),
    }
}
