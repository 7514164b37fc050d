//! `/mcp`, in each revision.

use crate::support::*;

const STATELESS: &str = "2026-07-28";

fn post(sandbox: &Sandbox, query: &str, headers: &[(&str, &str)], message: &Value) -> (u16, Value) {
    let key = format!("Bearer {}", sandbox.agent_key());
    sandbox.post(
        &format!("/mcp?{query}"),
        &[headers, &[("authorization", &key)]].concat(),
        message.to_string().as_bytes(),
    )
}

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

fn claim(arguments: Value) -> Value {
    request(
        "tools/call",
        json!({"name": "claim", "arguments": arguments}),
    )
}

#[test]
fn the_official_typescript_client_shares_leases_with_a_shim_and_waits_with_progress() {
    node_modules();
    let sandbox = Sandbox::new();
    let mut node = sandbox.program("node");
    node.arg(repository_root().join("tests/clients/remote.js"))
        .arg(env!("CARGO_BIN_EXE_leasehold"))
        .arg(sandbox.url());
    Finished::of(
        node.env("LEASEHOLD_KEY", sandbox.agent_key())
            .env("LEASEHOLD_PROJECT", "p"),
    )
    .exits(0);
}

#[test]
fn a_remote_caller_must_name_its_agent_and_project() {
    let sandbox = Sandbox::new();
    let result = |query, arguments| {
        post(&sandbox, query, &[], &claim(arguments)).1["result"]["structuredContent"].clone()
    };
    result("project=p", json!({"paths": ["x"]})).is(json!({"status": "invalid", "field": "agent"}));
    result("agent=a", json!({"paths": ["x"]})).is(json!({"status": "invalid", "field": "project"}));
    let arguments =
        json!({"project": "/home/a/shop", "paths": ["/home/a/shop/x"], "request_id": "r1"});
    let granted = result("project=p&agent=a", arguments.clone())
        .is(json!({"agent": "a", "new_paths": ["x"]}));
    assert_eq!(result("project=P&agent=a", arguments), granted);
    result("project=p&agent=a", json!({"agent": "b", "paths": ["x"]})).has_status("conflict");
}

#[test]
fn each_revision_is_served_by_its_own_rules() {
    let sandbox = Sandbox::new();
    for version in ["2025-03-26", "2025-06-18", "2025-11-25"] {
        post(
            &sandbox,
            "",
            &[],
            &request("initialize", json!({"protocolVersion": version})),
        )
        .1
        .is(json!({"result": {"protocolVersion": version}}));
    }
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    assert_eq!(post(&sandbox, "", &[], &notification).0, 202);
    post(
        &sandbox,
        "",
        &[],
        &json!([notification, request("ping", json!({}))]),
    )
    .1
    .is(json!([{"result": {}}]));
    assert_eq!(
        post(
            &sandbox,
            "",
            &[("mcp-protocol-version", "2025-06-18")],
            &json!([notification])
        )
        .0,
        400
    );
    assert_eq!(
        post(
            &sandbox,
            "",
            &[("origin", "https://elsewhere.example")],
            &notification
        )
        .0,
        403
    );
    assert_eq!(sandbox.request("GET", "/mcp", &[], b"").0, 405);

    let meta = |version| json!({"io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {}});
    let stateless = |method: &str, version, headers: &[(&str, &str)]| {
        let message = request(method, json!({"_meta": meta(version), "name": "status"}));
        let (code, reply) = post(
            &sandbox,
            "project=p&tools=files",
            &[headers, &[("mcp-protocol-version", version)]].concat(),
            &message,
        );
        json!([code, reply])
    };
    stateless(
        "server/discover",
        STATELESS,
        &[("mcp-method", "server/discover")],
    )
    .is(json!([200, {"result": {"resultType": "complete", "supportedVersions": "*"}}]));
    stateless("tools/list", STATELESS, &[("mcp-method", "tools/list")]).is(
        json!([200, {"result": {"ttlMs": "*", "tools": [{"inputSchema": {"required": ["files", "agent"]}}, "*"]}}]),
    );
    stateless(
        "tools/call",
        STATELESS,
        &[
            ("mcp-method", "tools/call"),
            ("mcp-name", "=?base64?c3RhdHVz?="),
        ],
    )
    .is(json!([200, {"result": {"isError": false}}]));
    stateless(
        "tools/call",
        STATELESS,
        &[("mcp-method", "tools/call"), ("mcp-name", "claim")],
    )
    .is(json!([400, {"error": {"code": -32020}}]));
    stateless("tools/list", "2099-01-01", &[("mcp-method", "tools/list")])
        .is(json!([400, {"error": {"code": -32022}}]));
    stateless("ping", STATELESS, &[("mcp-method", "ping")])
        .is(json!([404, {"error": {"code": -32601}}]));
}

#[test]
fn a_remote_waiter_that_hangs_up_leaves_the_queue() {
    use std::io::Write;
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim_with(&[("LEASEHOLD_PROJECT", "p")]);
    shim.claim("a", "x").ok();
    let body = claim(json!({"agent": "b", "paths": ["x"], "wait_secs": 120})).to_string();
    let mut stream =
        std::net::TcpStream::connect(sandbox.url().trim_start_matches("http://")).unwrap();
    let head = format!(
        "POST /mcp?project=p HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\ncontent-length: {}",
        sandbox.agent_key(),
        body.len()
    );
    write!(stream, "{head}\r\n\r\n{body}").unwrap();
    eventually("it waits", || {
        shim.call("status", json!({}))["waiting"] == 1
    });
    drop(stream);
    eventually("it has left", || {
        shim.call("status", json!({}))["waiting"] == 0
    });
}

#[test]
fn a_page_of_an_allowed_origin_gets_through_its_browser() {
    let sandbox = Sandbox::new();
    let agent: ureq::Agent = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .build()
        .into();
    let send = |method: &str, origin: &str| {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(sandbox.url() + "/mcp")
            .header("origin", origin);
        let response = agent.run(
            request
                .header("access-control-request-headers", "authorization")
                .body(())
                .unwrap(),
        );
        let response = response.unwrap();
        let allowed = |what| {
            response
                .headers()
                .get(format!("access-control-allow-{what}"))
                .and_then(|value| value.to_str().ok())
        };
        json!([
            response.status().as_u16(),
            allowed("origin"),
            allowed("headers")
        ])
    };
    let page = "http://localhost:6274";
    assert_eq!(send("OPTIONS", page), json!([204, page, "authorization"]));
    assert_eq!(send("POST", page), json!([401, page, null]));
    assert_eq!(
        send("OPTIONS", "https://elsewhere.example"),
        json!([403, null, null])
    );
}
