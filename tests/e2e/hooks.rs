//! Claim on first edit.

use crate::support::*;

fn held(sandbox: &Sandbox) -> Vec<String> {
    let claims = sandbox.call("claims_list", json!({"all": true}))["claims"].clone();
    let paths = claims
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|claim| claim["paths"].as_array().unwrap());
    let mut paths: Vec<String> = paths
        .map(|path| path.as_str().unwrap().to_owned())
        .collect();
    paths.sort();
    paths
}

#[test]
fn an_edit_is_claimed_until_the_turn_ends_and_explicit_claims_stay() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    shim.call("status", json!({})).ok();
    let (ana, ben) = (
        sandbox.conversation(&sandbox.checkout, "one"),
        sandbox.conversation(&sandbox.worktree("ben"), "two"),
    );
    ana.may_edit("src/a.rs");
    ana.may_edit("src/a.rs");
    ana.may_edit("../elsewhere.txt");
    ana.call(
        &mut shim,
        "claim",
        json!({"paths": ["b.rs"], "reason": "tax"}),
    )
    .ok();
    let reason = ben.is_stopped("b.rs");
    assert!(
        ["claude/", "tax", "wait_secs"]
            .iter()
            .all(|part| reason.contains(part)),
        "{reason}"
    );
    assert!(ben.is_stopped("src/a.rs").contains("claude/"));
    assert_eq!(held(&sandbox), ["b.rs", "src/a.rs"]);

    std::thread::scope(|scope| {
        scope.spawn(|| eventually("the edit may go on", || ben.edit("src/a.rs").is_null()));
        ana.end_turn();
    });
    ben.send("SessionEnd", "", Value::Null);
    assert_eq!(held(&sandbox), ["b.rs"]);
}

#[test]
fn an_agent_is_never_blocked_by_its_own_claims() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    shim.claim("other", "a.rs#Bar").ok();
    let ana = sandbox.conversation(&sandbox.checkout, "one");
    ana.call(
        &mut shim,
        "claim",
        json!({"agent": "ana", "paths": ["a.rs#Foo", "docs", "**/*.sql"]}),
    )
    .ok();
    ana.call(
        &mut shim,
        "claim",
        json!({"agent": "ana", "paths": ["read.rs"], "mode": "shared"}),
    )
    .ok();
    let first = ana.writes_file("a.rs", "");
    assert!(!first.is_refused && first.said.contains("other holds a.rs#Bar"));
    ["a.rs", "docs/x.md", "db/1.sql", "read.rs"]
        .into_iter()
        .for_each(|file| ana.may_edit(file));
    sandbox
        .conversation(&sandbox.checkout, "two")
        .is_stopped("docs/x.md");

    // The other way round, and with no gap for a waiter.
    ana.may_edit("hot.rs");
    let waiting = shim.begin_wait("other", "hot.rs");
    sandbox.await_waiters(1);
    ana.call(
        &mut shim,
        "claim",
        json!({"agent": "ana", "paths": ["hot.rs"]}),
    )
    .is(json!({"status": "ok", "expires_in_secs": 600}));
    ana.end_turn();
    sandbox.await_waiters(1);
    ana.call(&mut shim, "release", json!({"agent": "ana"})).ok();
    shim.finish(waiting).ok();

    // With no hook before the call, the editor's environment or the call's metadata names the conversation.
    sandbox
        .shim_with(&[("CLAUDE_CODE_SESSION_ID", "one")])
        .claim("named", "env.rs")
        .ok();
    ana.may_edit("env.rs");
    let call = json!({"name": "claim", "arguments": {"agent": "cx", "paths": ["meta.rs"]}, "_meta": {"threadId": "one"}});
    shim.request("tools/call", call);
    ana.may_edit("meta.rs");
}

#[test]
fn subagents_on_one_shim_are_different_agents_and_a_parent_hands_files_to_one() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    shim.call("status", json!({})).ok();
    let parent = sandbox.conversation(&sandbox.checkout, "one");
    let (first, second) = (parent.subagent("first"), parent.subagent("second"));
    first.may_edit("a.rs");
    second.is_stopped("a.rs");
    first
        .call(&mut shim, "claim", json!({"paths": ["x.rs"]}))
        .ok();
    second
        .call(&mut shim, "claim", json!({"paths": ["x.rs"]}))
        .has_status("conflict");
    second
        .call(&mut shim, "claim", json!({"paths": ["y.rs"]}))
        .ok();
    second
        .call(&mut shim, "release", json!({}))
        .is(json!({"released": ["y.rs"]}));
    second.end_turn();
    parent.end_turn();
    assert_eq!(held(&sandbox), ["a.rs", "x.rs"]);

    parent.may_edit("edited.rs");
    parent
        .call(&mut shim, "claim", json!({"paths": ["src"]}))
        .ok();
    for file in ["edited.rs", "src/lib.rs"] {
        first.may_edit(file);
        second.is_stopped(file);
    }
    parent.is_stopped("src/lib.rs");
    first.end_turn();
    second.may_edit("src/lib.rs");
    assert_eq!(shim.close(), Some(0));
    parent.send("SessionEnd", "", Value::Null);
    sandbox.call("status", json!({})).is(json!({"claims": 0}));
}

#[test]
fn each_editors_payload_is_blocked_in_its_own_words_and_a_patch_is_all_or_nothing() {
    let sandbox = Sandbox::new();
    sandbox
        .cli(&["claim", "taken.rs", "--agent", "ana"])
        .exits(0);
    let cwd = &sandbox.checkout;
    let patch = "*** Begin Patch\n*** Add File: free.rs\n+x\n*** Update File: old.rs\n*** Move to: taken.rs\n*** End Patch";
    let cases = [
        (
            "codex",
            json!({"hook_event_name": "PreToolUse", "session_id": "1", "cwd": cwd, "tool_name": "apply_patch", "tool_input": {"command": patch}}),
            json!({"hookSpecificOutput": {"permissionDecision": "deny"}}),
        ),
        (
            "cursor",
            json!({"hook_event_name": "preToolUse", "conversation_id": "2", "workspace_roots": [cwd], "tool_name": "Write", "tool_input": {"path": "taken.rs"}}),
            json!({"permission": "deny"}),
        ),
        (
            "gemini",
            json!({"hook_event_name": "BeforeTool", "session_id": "3", "cwd": cwd, "tool_name": "replace", "tool_input": {"file_path": "taken.rs"}}),
            json!({"decision": "deny"}),
        ),
    ];
    for (editor, payload, expected) in cases {
        assert!(
            sandbox
                .hook(editor, &payload)
                .json()
                .is(expected)
                .to_string()
                .contains("ana holds it")
        );
    }
    assert_eq!(held(&sandbox), ["taken.rs"]);
}

#[test]
fn without_a_server_an_edit_is_warned_of_or_blocked_as_the_project_says() {
    let sandbox = Sandbox::new();
    let ana = sandbox.conversation(&sandbox.checkout, "one");
    write(
        &sandbox.checkout,
        ".leasehold.toml",
        "server = \"http://127.0.0.1:1\"\n",
    );
    let answer = ana.edit("a.rs")["hookSpecificOutput"].clone();
    assert!(
        answer["additionalContext"]
            .as_str()
            .unwrap()
            .contains("without a lease")
            && answer["permissionDecision"].is_null()
    );
    write(
        &sandbox.checkout,
        ".leasehold.toml",
        "server = \"http://127.0.0.1:1\"\noffline = \"Block\"\n",
    );
    assert!(ana.is_stopped("a.rs").contains("leasehold doctor"));
    write(
        &sandbox.checkout,
        ".leasehold.toml",
        "offline = \"block\"\nguard = refuse\n",
    );
    assert!(ana.is_stopped("a.rs").contains("line 2"));
    assert!(
        sandbox
            .cli(&["guard"])
            .exits(1)
            .stderr
            .contains("could not be checked")
    );
}

#[test]
fn a_file_is_claimed_in_its_own_checkout_wherever_the_editor_has_moved() {
    let sandbox = Sandbox::new();
    write(&sandbox.checkout, ".leasehold.toml", "project = \"shop\"\n");
    sandbox
        .cli(&["claim", "taken.rs", "--agent", "ana"])
        .exits(0);
    let file = |name: &str| sandbox.checkout.join(name).display().to_string();
    for cwd in [
        sandbox.base.clone(),
        sandbox.repository("other"),
        sandbox.repository("shop/vendor"),
    ] {
        let editor = sandbox.conversation(&cwd, "one");
        editor.is_stopped(&file("taken.rs"));
        editor.may_edit(&file("**"));
        assert_eq!(held(&sandbox).len(), 2);
        editor.end_turn();
        assert_eq!(held(&sandbox), ["taken.rs"]);
    }
}

#[test]
fn two_conversations_that_pick_one_name_are_kept_apart() {
    let sandbox = Sandbox::new();
    let [one, two, cleared] =
        ["one", "two", "cleared"].map(|id| sandbox.conversation(&sandbox.checkout, id));
    let (mut first, mut second, claim) = (
        sandbox.shim(),
        sandbox.shim(),
        json!({"agent": "claude", "paths": ["f"]}),
    );
    one.call(&mut first, "claim", claim.clone()).ok();
    two.call(&mut second, "claim", claim.clone())
        .has_status("conflict");
    two.is_stopped("f");
    // A new conversation on the first shim takes the lease over by claiming it again.
    cleared.call(&mut first, "claim", claim).ok();
    cleared.may_edit("f");
}
