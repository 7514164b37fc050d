//! Payloads that payloads.rs has no recording of, such as Cursor's and odd ones, and the answers
//! that each editor takes.

use leasehold_client::encoding::{self, Encoding};
use leasehold_protect::editors::{Editor, claude, codex, cursor, gemini};
use leasehold_protect::hook::{self, Event, Kind, ShellCommand, Verdict};
use serde_json::{Value, json};

const CLAUDE: Editor = claude::EDITOR;
const CODEX: Editor = codex::EDITOR;
const CURSOR: Editor = cursor::EDITOR;
const GEMINI: Editor = gemini::EDITOR;

/// An event with the fields that all of this editor's events have.
fn payload(editor: Editor, event: &str, fields: Value) -> Value {
    let mut payload = match editor.name {
        "claude" => {
            json!({"session_id": "s1", "transcript_path": "/t.jsonl", "cwd": "/shop", "permission_mode": "default"})
        }
        "codex" => {
            json!({"session_id": "s1", "turn_id": "t1", "transcript_path": null, "cwd": "/shop", "model": "m"})
        }
        "cursor" => {
            json!({"conversation_id": "s1", "cursor_version": "3.1.0", "cwd": "", "workspace_roots": ["/shop", "/b"]})
        }
        "gemini" => {
            json!({"session_id": "s1", "transcript_path": "", "cwd": "/shop", "timestamp": "2026-01-01T00:00:00Z"})
        }
        other => panic!("there is no sample payload for {other}"),
    };
    payload["hook_event_name"] = event.into();
    payload
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    payload
}

fn read(editor: Editor, event: &str, fields: Value) -> Event {
    hook::read(
        editor,
        payload(editor, event, fields).to_string().as_bytes(),
    )
    .unwrap()
}

fn tool(name: &str, input: Value) -> Value {
    json!({"tool_name": name, "tool_input": input})
}

fn edit(paths: &[&str]) -> Kind {
    Kind::Edit(paths.iter().map(|path| path.to_string()).collect())
}

fn command(text: &str, is_posix: bool) -> ShellCommand {
    ShellCommand {
        is_background: false,
        text: text.into(),
        is_posix,
        ..ShellCommand::default()
    }
}

#[test]
fn every_editors_events_read_alike() {
    let a = || json!({"file_path": "/shop/a.rs", "content": "*** Add File: not-a-patch"});
    let claim = || json!({"paths": ["a.rs"]});
    let call = || Kind::ToolCall {
        tool: "claim".into(),
        arguments: claim().as_object().unwrap().clone(),
        call_id: None,
    };
    let context = |server: &str| json!({"tool_name": "replace", "tool_input": claim(), "mcp_context": {"server_name": server, "tool_name": "claim"}});
    for (editor, event, fields, kind) in [
        (CLAUDE, "PreToolUse", tool("Read", a()), Kind::Other),
        (
            CLAUDE,
            "PreToolUse",
            tool("mcp__leaseholder__claim", claim()),
            Kind::Other,
        ),
        (
            CLAUDE,
            "PostToolUse",
            tool("PowerShell", json!({})),
            Kind::Work(command("", false)),
        ),
        (CLAUDE, "SubagentStop", json!({}), Kind::Other),
        (
            CURSOR,
            "preToolUse",
            tool("Write", a()),
            edit(&["/shop/a.rs"]),
        ),
        (
            CURSOR,
            "preToolUse",
            tool("Delete", json!({"path": "b.rs"})),
            edit(&["b.rs"]),
        ),
        (
            CURSOR,
            "preToolUse",
            tool("MCP:claim", claim().to_string().into()),
            call(),
        ),
        (
            CURSOR,
            "preToolUse",
            tool("MCP:write_file", a()),
            Kind::Other,
        ),
        (
            CURSOR,
            "postToolUse",
            tool("Shell", json!({})),
            Kind::Work(command("", true)),
        ),
        (
            CURSOR,
            "stop",
            json!({"status": "completed"}),
            Kind::TurnEnd,
        ),
        (
            CURSOR,
            "subagentStop",
            json!({"subagent_type": "explore"}),
            Kind::Other,
        ),
        (CURSOR, "sessionEnd", json!({}), Kind::SessionEnd),
        (
            GEMINI,
            "BeforeTool",
            tool("replace", json!({"file_path": "src/é.rs"})),
            edit(&["src/é.rs"]),
        ),
        (
            GEMINI,
            "BeforeTool",
            tool("mcp_leasehold_claim", claim()),
            call(),
        ),
        (GEMINI, "BeforeTool", context("leasehold"), call()),
    ] {
        let expected = Event {
            editor,
            cwd: Some("/shop".into()),
            conversation: Some("s1".into()),
            subagent: None,
            kind,
            follows_failure: false,
        };
        assert_eq!(
            read(editor, event, fields.clone()),
            expected,
            "{editor} {event} {fields}"
        );
    }
}

#[test]
fn a_subagent_and_a_call_are_identified() {
    for editor in [CLAUDE, CODEX] {
        let stop = read(
            editor,
            "SubagentStop",
            json!({"agent_id": "a7", "agent_type": "worker"}),
        );
        assert_eq!(
            (stop.subagent.as_deref(), stop.kind),
            (Some("a7"), Kind::TurnEnd)
        );
        let fields = json!({"agent_id": "a7", "tool_name": "mcp__leasehold__claim_files", "tool_use_id": "u1"});
        let call = Kind::ToolCall {
            tool: "claim_files".into(),
            arguments: Default::default(),
            call_id: Some("u1".into()),
        };
        assert_eq!(read(editor, "PreToolUse", fields).kind, call);
    }
}

#[test]
fn cursor_is_known_behind_claude_codes_hook() {
    let sent = payload(CURSOR, "stop", json!({"workspace_roots": ["/c:/shop"]}));
    let event = hook::read(CLAUDE, sent.to_string().as_bytes()).unwrap();
    assert_eq!((event.editor, event.cwd), (CURSOR, Some("c:/shop".into())));
}

#[test]
fn a_patch_names_every_file_once() {
    let patch = "*** Begin Patch\n  *** Add File: docs/new page.md\n+*** Delete File: added text\n*** Delete File: gone.rs\n\
        *** Update File: old.rs\n*** Move to: new.rs\n@@\n *** Add File: context\n-a\n+b\n*** End of File\n\
        *** Update File: new.rs\n@@\n+c\n*** End Patch\n";
    for input in [
        json!({"command": patch}),
        json!({"command": patch.replace('\n', "\r\n")}),
        json!({"command": ["apply_patch", patch]}),
        json!(patch),
    ] {
        let expected = edit(&["docs/new page.md", "gone.rs", "old.rs", "new.rs"]);
        assert_eq!(
            read(CODEX, "PreToolUse", tool("apply_patch", input)).kind,
            expected
        );
    }
}

#[test]
fn encodings_and_broken_content_do_not_hide_the_file() {
    let json = r#"{"tool_name": "Write", "tool_input": {"file_path": "\\ud800\ud83d\ude00é", "content": "\ud83d"}}"#;
    let json = json.replace(", ", ",\r\n");
    let utf16 = [(false, false), (false, true), (true, false), (true, true)]
        .map(|(big_endian, mark)| Encoding::Utf16 { big_endian, mark });
    for encoding in [Encoding::Utf8, Encoding::Utf8WithMark]
        .into_iter()
        .chain(utf16)
    {
        let bytes = encoding::encode(&json, encoding);
        assert_eq!(encoding::decode(&bytes), Some((json.clone(), encoding)));
        assert_eq!(
            hook::read(CLAUDE, &bytes).unwrap().kind,
            edit(&["\\ud800😀é"]),
            "{encoding:?}"
        );
    }
    let latin1 = b"{\"tool_name\": \"Edit\", \"tool_input\": {\"file_path\": \"a\", \"new_string\": \"\xe9\"}}";
    assert_eq!(hook::read(CLAUDE, latin1).unwrap().kind, edit(&["a"]));
}

#[test]
fn bad_input_names_its_cause() {
    for (stdin, cause) in [
        ("", "not a JSON object"),
        ("[1]", "not a JSON object"),
        ("{\"a\\", "line 1"),
        (r#"{"tool_name": "Edit"}"#, "no file"),
    ] {
        assert!(
            hook::read(CLAUDE, stdin.as_bytes())
                .unwrap_err()
                .contains(cause),
            "{stdin}"
        );
    }
}

fn reply(editor: Editor, kind: Kind, verdict: Verdict) -> Value {
    let warns = matches!(verdict, Verdict::Warn(_));
    let answer = hook::answer(
        &Event {
            editor,
            cwd: None,
            conversation: None,
            subagent: None,
            kind,
            follows_failure: false,
        },
        verdict,
    );
    assert_eq!(answer.code, 0);
    assert!(!warns || answer.stderr == "why\n");
    if answer.stdout.is_empty() {
        Value::Null
    } else {
        serde_json::from_str(&answer.stdout).unwrap()
    }
}

#[test]
fn each_editor_gets_its_own_answer_to_an_edit() {
    let context = json!({"systemMessage": "why", "hookSpecificOutput": {"hookEventName": "PreToolUse", "additionalContext": "why"}});
    let deny = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "why"}});
    let cursor = |permission| json!({"permission": permission, "agent_message": "why", "user_message": "why"});
    for (editor, expected) in [
        (CLAUDE, [Value::Null, context.clone(), deny.clone()]),
        (CODEX, [Value::Null, context, deny]),
        (
            CURSOR,
            [
                json!({"permission": "allow"}),
                cursor("allow"),
                cursor("deny"),
            ],
        ),
        (
            GEMINI,
            [
                json!({}),
                json!({"systemMessage": "why"}),
                json!({"decision": "deny", "reason": "why"}),
            ],
        ),
    ] {
        let verdicts = [
            Verdict::Pass,
            Verdict::Warn("why".into()),
            Verdict::Block("why".into()),
        ];
        assert_eq!(
            verdicts.map(|verdict| reply(editor, edit(&["a"]), verdict)),
            expected,
            "{editor}"
        );
    }
}

#[test]
fn what_is_over_is_never_blocked() {
    // To a stop hook, a block means "keep the model going".
    for editor in Editor::all() {
        for kind in [
            Kind::TurnStart,
            Kind::Edited(vec![]),
            Kind::Work(command("", true)),
            Kind::TurnEnd,
            Kind::SessionEnd,
            Kind::Other,
        ] {
            let warned = reply(editor, kind.clone(), Verdict::Warn("why".into()));
            assert!(
                !warned.to_string().to_lowercase().contains("decision"),
                "{warned}"
            );
            assert_eq!(reply(editor, kind, Verdict::Block("why".into())), warned);
        }
    }
}

#[test]
fn editors_are_named_in_any_usual_way() {
    for editor in Editor::all() {
        assert_eq!(editor.to_string().to_uppercase().parse(), Ok(editor));
        assert_eq!(editor.title.replace(' ', "-").parse(), Ok(editor));
    }
    assert!(
        "vim"
            .parse::<Editor>()
            .unwrap_err()
            .contains("claude, codex, cursor, gemini, copilot or opencode")
    );
}

#[test]
fn a_warning_names_its_event_wherever_it_reaches_the_model() {
    let shell = |name| tool(name, json!({"command": "false"}));
    let replace = || tool("replace", json!({"file_path": "/shop/a"}));
    for (editor, name, fields, reaches) in [
        (CLAUDE, "UserPromptSubmit", json!({}), true),
        (CLAUDE, "PreToolUse", shell("Bash"), true),
        (CLAUDE, "PostToolUseFailure", shell("Bash"), true),
        (CLAUDE, "StopFailure", json!({}), false),
        (GEMINI, "BeforeAgent", json!({}), true),
        (GEMINI, "BeforeTool", replace(), false),
        (GEMINI, "AfterTool", replace(), true),
    ] {
        let event = read(editor, name, fields);
        let answer = hook::answer(&event, Verdict::Warn("why".into())).stdout;
        let names_it = answer.contains(&format!("\"{name}\""));
        assert_eq!(
            (event.reaches_model(), names_it),
            (reaches, reaches),
            "{name}"
        );
    }
}

#[test]
fn a_shell_command_can_be_blocked_and_is_never_allowed() {
    for editor in Editor::all() {
        let reply = |verdict| reply(editor, Kind::Shell(command("ls", true)), verdict).to_string();
        assert!(reply(Verdict::Block("why".into())).contains("deny"));
        assert!(!reply(Verdict::Pass).contains("allow"));
        assert!(!reply(Verdict::Warn("why".into())).contains("allow"));
    }
}

#[test]
fn an_interrupt_ends_the_turn() {
    for (editor, name, fields) in [
        (CODEX, "Interrupt", json!({})),
        (
            CLAUDE,
            "PostToolUseFailure",
            json!({"tool_name": "Bash", "is_interrupt": true}),
        ),
        (
            CLAUDE,
            "Notification",
            json!({"notification_type": "idle_prompt"}),
        ),
    ] {
        assert!(
            editor
                .hooks
                .registrations
                .iter()
                .any(|hook| hook.event == name)
        );
        assert_eq!(read(editor, name, fields).kind, Kind::TurnEnd);
    }
}

#[test]
fn copilot_is_known_behind_claude_codes_hook() {
    let call = Kind::ToolCall {
        tool: "claim".into(),
        arguments: Default::default(),
        call_id: None,
    };
    let several = json!({"replacements": [{"filePath": "a"}, {"filePath": "b"}]});
    for (mut fields, kind) in [
        (tool("leasehold-claim", json!({})), call),
        (
            tool("Edit", json!("*** Begin Patch\n*** Add File: a\n")),
            edit(&["a"]),
        ),
        (
            tool("multi_replace_string_in_file", several),
            edit(&["a", "b"]),
        ),
        (tool("read_file", json!({"filePath": "a"})), Kind::Other),
    ] {
        fields["timestamp"] = "2026-01-01T00:00:00Z".into();
        let event = read(CLAUDE, "PreToolUse", fields);
        assert_eq!((event.editor.name, event.kind), ("copilot", kind));
    }
}

#[test]
fn geminis_paths_are_corrected_as_gemini_corrects_them() {
    let folder = tempfile::TempDir::new().unwrap();
    let root = folder.path();
    leasehold_git::Git::in_checkout(root)
        .arg("init")
        .run()
        .unwrap();
    for name in ["src", "@types"] {
        std::fs::create_dir(root.join(name)).unwrap();
    }
    for name in ["src/b.txt", "src/ab.txt"] {
        std::fs::write(root.join(name), "").unwrap();
    }
    for (name, given, meant) in [
        ("replace", "b.txt", "src/b.txt"),
        ("replace", "@src/b.txt", "src/b.txt"),
        ("replace", "new.txt", "new.txt"),
        ("write_file", "@/src/b.txt", "src/b.txt"),
        ("write_file", "b.txt", "b.txt"),
        ("write_file", "@types/c.txt", "@types/c.txt"),
    ] {
        let mut fields = tool(name, json!({"file_path": given}));
        fields["cwd"] = json!(root);
        assert_eq!(read(GEMINI, "BeforeTool", fields).kind, edit(&[meant]));
    }
}
