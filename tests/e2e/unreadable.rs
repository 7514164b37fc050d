//! JSON that is too deep, too large or malformed, on each way in.

use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder};

use crate::support::*;

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// Each is the text of one argument.
fn unreadable() -> [String; 4] {
    let many = format!("[{}]", vec!["[[[0]]]"; 100_000].join(","));
    [nested(130), "1e999".to_owned(), "NaN".to_owned(), many]
}

fn mcp_call(tool: &str, arguments: &str) -> String {
    let params = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
    format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":99}}"#)
}

#[test]
fn an_unreadable_mcp_call_is_answered_by_its_id() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    let key = format!("Bearer {}", sandbox.agent_key());
    let mut both_ways = |call: String| {
        shim.write(&call);
        let on_stdio = shim.next_where(|message| message["id"] == 99);
        let headers = [("authorization", key.as_str())];
        let (_, remote) = sandbox.post("/mcp?project=p&agent=a", &headers, call.as_bytes());
        [on_stdio, remote]
    };
    for shape in unreadable() {
        let arguments = format!(r#"{{"name":"c","kind":"type","shape":{shape}}}"#);
        for reply in both_ways(mcp_call("contract_publish", &arguments)) {
            reply.is(json!({"id": 99, "error": {"code": -32_700}}));
        }
    }
    let deep = format!(
        r#"{{"device":"d","action":"on","args":{{"x":{}}}}}"#,
        nested(122)
    );
    for reply in both_ways(mcp_call("bmahs_call", &deep)) {
        reply.is(json!({"result": {"structuredContent": {"status": "invalid"}}}));
    }
    shim.claim("a", "x").ok();
}

#[test]
fn an_unreadable_frame_fails_only_its_own_call() {
    let sandbox = Sandbox::new();
    sandbox
        .shim_with(&[("LEASEHOLD_PROJECT", "p")])
        .claim("holder", "x")
        .ok();
    let url = sandbox.url().replacen("http", "ws", 1) + "/v1/projects/p/socket";
    let key = format!("Bearer {}", sandbox.agent_key());
    let request =
        ClientRequestBuilder::new(url.parse().unwrap()).with_header("authorization", &key);
    let (mut socket, _) = tungstenite::connect(request).unwrap();
    let mut exchange = |frame: String| -> Value {
        socket.send(frame.into()).unwrap();
        serde_json::from_str(socket.read().unwrap().to_text().unwrap()).unwrap()
    };
    let call =
        |id: u64, args: &str| format!(r#"{{"call":{{"args":{args},"tool":"claim","id":{id}}}}}"#);
    exchange(call(1, r#"{"agent":"a","paths":["x"],"wait_secs":60}"#))
        .is(json!({"queued": {"id": 1}}));
    for paths in unreadable() {
        let args = format!(r#"{{"agent":"a","paths":{paths}}}"#);
        exchange(call(2, &args)).is(json!({"result": {"id": 2, "result": {"status": "invalid"}}}));
        for route in ["/v1/projects/p/tools/claim", "/v1/keys"] {
            let (code, _) = sandbox.post(route, &[("authorization", &key)], args.as_bytes());
            assert_eq!(code, 400, "{route}");
        }
    }
    let status = r#"{"call":{"id":3,"tool":"status","args":{}}}"#;
    exchange(status.to_owned()).is(json!({"result": {"id": 3, "result": {"waiting": 1}}}));
}

#[test]
fn json_output_cannot_drive_a_terminal() {
    let sandbox = Sandbox::new();
    let body = "a\u{9b}2J\u{202e}\u{2066}\u{200f}\u{7f}\u{2028} 缓存";
    let note = json!({"title": "t", "body": body}).to_string();
    sandbox.cli(&["call", "memory_write", &note]).exits(0);
    let read = sandbox.cli(&["call", "memory_read", r#"{"name":"t"}"#, "--json"]);
    assert!(
        read.stdout.replace("缓存", "").is_ascii(),
        "{}",
        read.stdout
    );
    assert_eq!(read.json()["note"]["body"], body);
}
