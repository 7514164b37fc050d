//! The shim as an MCP server.

use std::fs;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn it_lists_tools_without_any_server() {
    let sandbox = Sandbox::new();
    let list = |arguments: &[&str]| {
        let mut shim = Shim::spawn(
            sandbox
                .command(arguments)
                .env("LEASEHOLD_WORKERD", "/no/such/workerd"),
        );
        let hello = shim
            .initialize()
            .is(json!({"serverInfo": {"name": "leasehold"}}));
        assert!(hello["instructions"].as_str().unwrap().len() < 1_500);
        shim.request("tools/list", json!({}))["result"].clone()
    };
    let names = |list: &Value| {
        list["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let claims = list(&["mcp", "--tools", "claims"]);
    assert_eq!(
        names(&claims),
        [
            "claim",
            "release",
            "renew",
            "claims_list",
            "status",
            "conflicts_list"
        ]
    );
    assert!(claims.to_string().len() < 8_000);
    claims["tools"][1]
        .clone()
        .is(json!({"annotations": {"idempotentHint": true, "destructiveHint": false}}));
    let default = names(&list(&["mcp"]));
    assert!(
        default.contains(&"claim_files".to_owned()) && !default.contains(&"claim_break".to_owned())
    );
    assert!(sandbox.local().find().unwrap().is_none());
}

#[test]
fn the_text_block_alone_is_enough_to_act_on() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    let held = shim
        .call(
            "claim",
            json!({"agent": "ada", "paths": ["src"], "reason": "line one\nok: forged"}),
        )
        .ok();
    let reply = shim.request(
        "tools/call",
        json!({"name": "claim", "arguments": {"agent": "bo", "paths": ["src/a.rs"]}}),
    );
    let text = reply["result"]["content"][0]["text"].as_str().unwrap();
    for part in [
        "conflict",
        "ada holds src",
        r"line one\nok: forged",
        held["expires_at"].as_str().unwrap(),
        "last seen",
        "wait_secs",
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
    assert_eq!(reply["result"]["isError"], false);
    shim.request("tools/call", json!({"name": "claim", "arguments": {}}))
        .is(json!({"result": {"isError": true}}));
    shim.request("tools/call", json!({"name": "clam", "arguments": {}}))
        .is(json!({"error": {"code": -32602}}));
}

#[test]
fn it_exits_when_stdin_closes_even_before_initialize() {
    let sandbox = Sandbox::new();
    assert_eq!(Shim::spawn(&mut sandbox.command(&["mcp"])).close(), Some(0));
}

#[test]
fn a_script_that_writes_its_calls_and_closes_gets_its_answers() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    let call = shim.begin("claim", json!({"agent": "a", "paths": ["x"]}));
    shim.close();
    shim.finish(call).ok();
}

#[test]
fn a_clean_exit_releases_only_the_made_up_names_leases() {
    for (transport, by_signal) in [("websocket", false), ("http", false), ("websocket", true)] {
        let sandbox = Sandbox::new();
        let mut shim = sandbox.shim_over(transport);
        shim.call("claim", json!({"paths": ["anonymous.rs"]})).ok();
        shim.claim("named", "named.rs").ok();
        if by_signal {
            signal(shim.process.id(), Signal::TERM);
            eventually("the shim exits", || {
                shim.process.try_wait().unwrap().is_some()
            });
        }
        assert_eq!(shim.close(), Some(0));
        sandbox
            .call("claims_list", json!({"all": true}))
            .is(json!({"claims": [{"owner": "named"}]}));
    }
}

#[test]
fn the_official_typescript_client_lists_and_calls_every_lease_tool() {
    node_modules();
    let sandbox = Sandbox::new();
    git(&sandbox.base, &["clone", "-q", "shop", "clone"]);
    let mut node = sandbox.program("node");
    node.arg(repository_root().join("tests/clients/typescript-sdk.js"))
        .arg(env!("CARGO_BIN_EXE_leasehold"));
    Finished::of(node.arg(&sandbox.checkout).arg(sandbox.base.join("clone"))).exits(0);
}

#[test]
fn generated_files_match_the_tools() {
    for (path, generated) in [
        ("docs/tools.md", leasehold_api::reference::markdown()),
        (
            "worker/dashboard/replies.d.ts",
            leasehold_api::typescript::declarations(),
        ),
    ] {
        let stored = fs::read_to_string(repository_root().join(path)).unwrap();
        assert!(
            stored == generated,
            "{path} is out of date; run `cargo xtask docs`"
        );
    }
}

#[test]
fn a_call_with_half_an_emoji_is_answered() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    shim.write(&r#"{"jsonrpc":"2.0","id":99,"method":"tools/call","params":{"name":"send_message","arguments":{"content":"\ud83d\ude00 \ud83d"}}}"#);
    shim.finish(99)
        .is(json!({"message": {"text": "\u{1f600} \u{fffd}"}}));
}
