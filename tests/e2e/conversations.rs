//! One conversation is one agent, through its hooks, its MCP calls and its shell.

use std::path::Path;

use crate::support::*;

fn cli_with(sandbox: &Sandbox, variables: &[(&str, &str)], arguments: &[&str]) -> Value {
    let mut command = sandbox.command(arguments);
    Finished::of(command.arg("--json").envs(variables.iter().copied())).json()
}

fn paths(list: &[&str]) -> Value {
    json!({"paths": list})
}

/// Codex sends this `_meta` with every call.
fn codex_call(shim: &mut Shim, session: &str, tool: &str, arguments: Value) -> Value {
    let meta = json!({
        "callId": "call-1", "threadId": session, "sessionId": session,
        "x-codex-turn-metadata": {"session_id": session},
    });
    let call = json!({"name": tool, "arguments": arguments, "_meta": meta});
    shim.request("tools/call", call)["result"]["structuredContent"].clone()
}

fn codex_may_edit(sandbox: &Sandbox, session: &str, subagent: Option<&str>, file: &str) -> bool {
    let patch = format!("*** Begin Patch\n*** Add File: {file}\n+x\n*** End Patch");
    let payload = json!({
        "hook_event_name": "PreToolUse", "session_id": session, "agent_id": subagent,
        "cwd": sandbox.checkout, "tool_name": "apply_patch", "tool_input": {"command": patch},
    });
    !sandbox.hook("codex", &payload).stdout.contains("deny")
}

#[test]
fn two_codex_terminals_on_one_shim_are_two_agents() {
    for variables in [&[][..], &[("LEASEHOLD_AGENT", "ana")]] {
        let sandbox = Sandbox::new();
        let mut shim = sandbox.shim_with(variables);
        codex_call(&mut shim, "a", "claim", paths(&["a.txt", "b.txt"])).ok();
        codex_call(&mut shim, "b", "claim", paths(&["a.txt"])).has_status("conflict");
        codex_call(&mut shim, "b", "release", json!({})).is(json!({"count": 0}));
        assert!(!codex_may_edit(&sandbox, "b", None, "a.txt"));
        // The hook has no LEASEHOLD_AGENT, and still finds the conversation's name.
        assert!(codex_may_edit(&sandbox, "a", None, "a.txt"));
        assert!(codex_may_edit(&sandbox, "a", None, "c.txt"));
        codex_call(&mut shim, "a", "release", json!({})).is(json!({"count": 3}));
    }
}

#[test]
fn a_hooks_lease_is_listed_and_released_and_mail_to_its_holder_arrives() {
    for transport in TRANSPORTS {
        let sandbox = Sandbox::new();
        let mut shim = sandbox.shim_over(transport);
        let ana = sandbox.conversation(&sandbox.checkout, "one");
        ana.may_edit("a.rs");
        let refusal = shim.claim("ben", "a.rs").has_status("conflict");
        let holder = &refusal["conflicts"][0]["owner"];
        let mail = json!({"agent": "ben", "to": holder, "text": "Done soon?"});
        shim.call("message_send", mail).ok();
        ana.call(&mut shim, "claims_list", json!({})).is(json!({
            "claims": [{"owner": holder, "paths": ["a.rs"]}],
            "inbox": [{"text": "Done soon?"}],
        }));
        // Its shell sees the same lease, and is not shown the mail again.
        let shell = [("CLAUDE_CODE_SESSION_ID", "one")];
        let listed = cli_with(&sandbox, &shell, &["claims", "--mine"]).is(json!({"count": 1}));
        assert!(listed["inbox"].is_null(), "{listed}");
        ana.call(&mut shim, "release", json!({}))
            .is(json!({"agent": holder, "released": ["a.rs"]}));
    }
}

#[test]
fn an_edit_leaves_a_claim_as_it_was_and_a_claim_outlasts_the_turn() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    let ana = sandbox.conversation(&sandbox.checkout, "one");
    let shared = json!({"paths": ["first.rs"], "mode": "shared", "reason": "tax"});
    ana.call(&mut shim, "claim", shared).ok();
    for file in ["first.rs", "second.rs", "third.rs"] {
        ana.may_edit(file);
    }
    ana.call(&mut shim, "claim", paths(&["second.rs"]))
        .is(json!({"expires_in_secs": 600}));
    ana.end_turn();
    ana.call(&mut shim, "claims_list", json!({}))
        .is(json!({"claims": [
            {"paths": ["second.rs"]},
            {"paths": ["first.rs"], "mode": "shared", "reason": "tax"},
        ]}));
    ana.send("SessionEnd", "", Value::Null);
    sandbox.call("status", json!({})).is(json!({"claims": 0}));
}

#[test]
fn a_killed_conversation_resumes_its_leases() {
    for transport in TRANSPORTS {
        let sandbox = Sandbox::new();
        let ana = sandbox.conversation(&sandbox.checkout, "one");
        ana.call(&mut sandbox.shim_over(transport), "claim", paths(&["a.rs"]))
            .ok();
        let mut resumed = sandbox.shim_over(transport);
        ana.call(&mut resumed, "claim", paths(&["a.rs"]))
            .is(json!({"renewed_paths": ["a.rs"]}));
        assert_eq!(resumed.close(), Some(0));
        sandbox.call("status", json!({})).is(json!({"claims": 0}));
    }
}

#[test]
fn a_finished_subagent_and_an_interrupted_turn_hold_nothing() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    let parent = sandbox.conversation(&sandbox.checkout, "one");
    let child = parent.subagent("child");
    parent.call(&mut shim, "claim", paths(&["kept.rs"])).ok();
    child.call(&mut shim, "claim", paths(&["b.rs"])).ok();
    child.end_turn();
    parent.may_edit("b.rs");
    parent.send("UserPromptSubmit", "", Value::Null);
    sandbox
        .call("claims_list", json!({"all": true}))
        .is(json!({"claims": [{"paths": ["kept.rs"]}]}));
}

#[test]
fn each_conversations_shell_is_that_conversation() {
    let sandbox = Sandbox::new();
    let claim = |variables: &[(&str, &str)], file| cli_with(&sandbox, variables, &["claim", file]);
    let [one, two] = ["one", "two"].map(|id| [("CLAUDE_CODE_SESSION_ID", id)]);
    claim(&one, "a.txt").ok();
    claim(&two, "a.txt").has_status("conflict");
    claim(&[], "a.txt").has_status("conflict");
    let parent = sandbox.conversation(&sandbox.checkout, "one");
    parent.may_edit("a.txt");

    // A name that is set for one command is that command's.
    claim(&[one[0], ("LEASEHOLD_AGENT", "ci")], "ci.txt").is(json!({"agent": "ci"}));

    // Claude Code's variables name no subagent, so the command tells which one runs.
    let (first, second) = (parent.subagent("first"), parent.subagent("second"));
    for (speaker, file) in [(&first, "b.txt"), (&second, "c.txt")] {
        let command = json!({"command": format!("leasehold claim '{file}'")});
        speaker.send("PreToolUse", "Bash", command);
    }
    claim(&one, "b.txt").ok();
    first.may_edit("b.txt");
    second.is_stopped("b.txt");

    let thread = [("CODEX_SESSION_ID", "root"), ("CODEX_THREAD_ID", "thread")];
    claim(&thread, "e.txt").ok();
    assert!(codex_may_edit(&sandbox, "root", Some("thread"), "e.txt"));
}

/// Runs a hook from a process that is no ancestor of this test's shims and commands.
fn hook_of_another_gemini(sandbox: &Sandbox, payload: &Value) {
    let mut editor = sandbox.program("sh");
    editor.args(["-c", r#"echo "$PAYLOAD" | "$0" "$WORD" gemini; true"#]);
    editor.arg(&sandbox.binary).env("WORD", "hook");
    Finished::of(editor.env("PAYLOAD", payload.to_string())).exits(0);
}

#[test]
fn a_shim_does_not_take_the_note_that_another_editor_left() {
    let sandbox = Sandbox::new();
    let announcement = |session: &str| {
        json!({
            "hook_event_name": "BeforeTool", "session_id": session, "cwd": sandbox.checkout,
            "tool_name": "mcp_leasehold_claim", "tool_input": paths(&["a.rs"]),
        })
    };
    let mut own = Shim::spawn(&mut sandbox.command(&["mcp"]));
    greet(&mut own, "gemini-cli-mcp-client", json!({}));
    sandbox.hook("gemini", &announcement("one"));
    hook_of_another_gemini(&sandbox, &announcement("two"));
    let granted = own.call("claim", paths(&["a.rs"])).ok();
    cli_with(&sandbox, &[("GEMINI_SESSION_ID", "one")], &["release"])
        .is(json!({"agent": granted["agent"], "count": 1}));

    let without_hooks = sandbox.shim().call("claim", paths(&["a.rs"])).ok();
    assert!(
        without_hooks["agent"]
            .as_str()
            .unwrap()
            .starts_with("agent-")
    );
}

#[test]
fn copilot_may_edit_what_it_has_claimed() {
    let sandbox = Sandbox::new();
    let variables = [("COPILOT_AGENT_SESSION_ID", "one")];
    // Through Claude Code's settings of release 0.1, no hook runs before its MCP calls.
    let mut shim = sandbox.shim_with(&variables);
    shim.call("claim", paths(&["c.txt"])).ok();
    cli_with(&sandbox, &variables, &["claim", "d.txt"]).ok();
    for (session, is_stopped) in [("one", false), ("two", true)] {
        for file in ["c.txt", "d.txt"] {
            let edit = json!({"path": sandbox.checkout.join(file), "old_str": "a", "new_str": "b"});
            let answer =
                sandbox
                    .conversation(&sandbox.checkout, session)
                    .send("PreToolUse", "Edit", edit);
            assert_eq!(answer.to_string().contains("deny"), is_stopped, "{answer}");
        }
    }
}

#[test]
fn geminis_shell_is_known_while_its_command_runs_and_a_terminal_never_is() {
    let sandbox = Sandbox::new();
    let send = |event: &str, tool: &str, input: Value| {
        let payload = json!({
            "hook_event_name": event, "session_id": "one", "cwd": sandbox.checkout,
            "tool_name": tool, "tool_input": input,
        });
        sandbox.hook("gemini", &payload).stdout
    };
    let is_gemini = |result: Value| result["agent"].as_str().unwrap().starts_with("gemini/");
    let shell = [("GEMINI_CLI", "1")];
    let command = json!({"command": "leasehold claim e.txt"});
    send("BeforeTool", "run_shell_command", command.clone());
    assert!(is_gemini(cli_with(&sandbox, &shell, &["claim", "e.txt"])));
    assert!(!is_gemini(cli_with(&sandbox, &[], &["claim", "mine.txt"])));
    send("AfterTool", "run_shell_command", command.clone());
    assert!(!send("BeforeTool", "write_file", json!({"file_path": "e.txt"})).contains("deny"));
    assert!(!is_gemini(cli_with(
        &sandbox,
        &shell,
        &["claim", "late.txt"]
    )));

    // Another Gemini, which is no ancestor of the command, is running the same one.
    let payload = json!({
        "hook_event_name": "BeforeTool", "session_id": "two", "cwd": sandbox.checkout,
        "tool_name": "run_shell_command", "tool_input": command,
    });
    hook_of_another_gemini(&sandbox, &payload);
    assert!(!is_gemini(cli_with(&sandbox, &shell, &["claim", "f.txt"])));
}

#[test]
fn a_shim_takes_the_conversation_in_its_environment_only_from_that_editor() {
    let sandbox = Sandbox::new();
    let variables = [("CLAUDE_CODE_SESSION_ID", "one")];
    let mut editors = Shim::spawn(sandbox.command(&["mcp"]).envs(variables));
    greet(&mut editors, "claude-code", json!({}));
    editors.call("claim", paths(&["a.rs"])).ok();
    cli_with(&sandbox, &variables, &["claim", "a.rs"]).is(json!({"renewed_paths": ["a.rs"]}));
    // A script in its shell starts this one, for another agent.
    sandbox
        .shim_with(&variables)
        .call("claim", paths(&["a.rs"]))
        .has_status("conflict");
}

fn greet(shim: &mut Shim, client: &str, capabilities: Value) {
    let client = json!({"name": client, "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": client});
    shim.request("initialize", hello);
    shim.notify("notifications/initialized", json!({}));
}

#[test]
fn mail_and_leases_for_a_given_name_reach_one_of_its_conversations() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim_with(&[("LEASEHOLD_AGENT", "ana")]);
    let [one, two] = ["one", "two"].map(|id| sandbox.conversation(&sandbox.checkout, id));
    let send = |text: &str, force: bool| {
        let mail = json!({"agent": "ben", "to": "ana", "text": text, "force": force});
        sandbox.call("message_send", mail).ok()
    };
    send("Before you start", true);
    one.call(&mut shim, "claim", paths(&["a.rs"]))
        .is(json!({"inbox": [{"text": "Before you start"}]}));
    send("While you work", false);
    one.call(&mut shim, "renew", json!({}))
        .is(json!({"inbox": [{"text": "While you work"}]}));

    let lease = sandbox.call("claim", json!({"agent": "ben", "paths": ["b.rs"]}));
    let transfer = json!({"agent": "ben", "claim_id": lease["claim_id"], "to": "ana"});
    sandbox.call("claim_transfer", transfer).ok();
    one.call(&mut shim, "release", json!({}))
        .is(json!({"count": 2}));

    send("For next time", false);
    two.call(&mut shim, "claim", paths(&["a.rs"]))
        .is(json!({"inbox": [{"text": "For next time"}]}));
}

#[test]
fn calls_follow_a_conversation_to_a_worktree_but_not_out_of_the_project() {
    let sandbox = Sandbox::new();
    commit(&sandbox.checkout, "a.txt", "one");
    let tree = sandbox.worktree("tree");
    let mut shim = sandbox.shim();
    let moved = sandbox.conversation(&tree, "one").subagent("child");
    moved.call(&mut shim, "claim", paths(&["a.txt"])).ok();
    write(&tree, "a.txt", "two");
    git(&tree, &["add", "-A"]);
    sandbox.cli_in(&tree, &["guard"]).exits(0);
    git(&tree, &["commit", "-q", "-m", "Edit"]);
    moved.call(&mut shim, "release", json!({})).ok();
    let again = moved.call(&mut shim, "claim", paths(&["a.txt"])).ok();
    assert!(again["stale"].is_null(), "{again}");
    moved.end_turn();

    sandbox
        .conversation(&sandbox.repository("elsewhere"), "one")
        .call(&mut shim, "claim", paths(&["a.txt"]))
        .is(json!({"stale": [{"branch": "tree"}]}));
}

#[test]
fn a_shim_outside_any_workspace_asks_for_one_or_refuses() {
    let sandbox = Sandbox::new();
    sandbox.cli(&["claim", "a.rs", "--agent", "ana"]).exits(0);
    let home = sandbox.base.join("user");
    std::fs::create_dir(&home).unwrap();
    for directory in [Path::new("/"), &home] {
        let mut command = sandbox.command(&["mcp"]);
        command.current_dir(directory).env("HOME", &home);
        let mut shim = Shim::start(&mut command);
        shim.claim("ben", "a.rs").has_status("invalid");
        let named = json!({"paths": ["a.rs"], "project": sandbox.checkout});
        shim.call("claim", named).has_status("conflict");
        sandbox
            .conversation(&sandbox.checkout, "one")
            .call(&mut shim, "claim", paths(&["a.rs"]))
            .has_status("conflict");

        let mut with_roots = Shim::spawn(&mut command);
        greet(&mut with_roots, "test", json!({"roots": {}}));
        let claim = with_roots.begin("claim", paths(&["a.rs"]));
        let asked = with_roots.next_where(|message| message["method"] == "roots/list");
        let roots = json!([{"uri": format!("file://{}", sandbox.checkout.display())}]);
        with_roots.write(&json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"roots": roots}}));
        with_roots.finish(claim).has_status("conflict");
    }
}

#[test]
fn a_copy_of_a_checkout_at_the_same_path_is_another_checkout_and_another_agent() {
    let sandbox = Sandbox::new();
    let first = cli_with(&sandbox, &[], &["claim", "a.rs"]).ok();
    cli_with(&sandbox, &[], &["renew"]).is(json!({"agent": first["agent"]}));
    let script = "mv shop image && cp -a image shop";
    let mut copy = sandbox.program("sh");
    Finished::of(copy.args(["-c", script]).current_dir(&sandbox.base)).exits(0);
    cli_with(&sandbox, &[], &["claim", "a.rs"]).has_status("conflict");
    write(&sandbox.checkout, "a.rs", "x");
    git(&sandbox.checkout, &["add", "-A"]);
    sandbox.cli(&["guard"]).exits(1);
}

#[test]
fn a_file_in_a_submodule_is_one_file_from_inside_and_from_the_root() {
    let sandbox = Sandbox::new();
    commit(&sandbox.repository("library"), "b.txt", "one");
    let add = [
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "-q",
        "add",
        "../library",
        "lib",
    ];
    git(&sandbox.checkout, &add);
    let inside = sandbox.conversation(&sandbox.checkout.join("lib"), "one");
    let outside = sandbox.conversation(&sandbox.checkout, "two");
    inside.may_edit("b.txt");
    outside.is_stopped("lib/b.txt");
    inside.end_turn();
    outside.may_edit("lib/b.txt");
    inside.is_stopped("b.txt");
}
