//! The plain HTTP routes, and keys.

use leasehold_api::key::{Identity, Role};
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, Message};

use crate::support::*;

const CLAIM: &str = "/v1/projects/p/tools/claim";

#[test]
fn a_call_needs_a_key_of_this_server() {
    let sandbox = Sandbox::new();
    let key = sandbox.agent_key();
    let foreign = Identity::named("local", Role::Admin).sign(&"x".repeat(64));
    let forged = format!(
        "{}.{}",
        foreign.rsplit_once('.').unwrap().0,
        key.rsplit_once('.').unwrap().1
    );
    for value in [
        String::new(),
        "Bearer".to_owned(),
        key.clone(),
        format!("Bearer {foreign}"),
        format!("Bearer {forged}"),
    ] {
        assert_eq!(
            sandbox.post(CLAIM, &[("authorization", &value)], b"{}").0,
            401
        );
    }
    assert!(sandbox.stored("projects").is_empty() && sandbox.stored("tenants").is_empty());
    sandbox.request("GET", "/healthz", &[], b"").1.ok();
    sandbox
        .shim_with(&[("LEASEHOLD_KEY", &foreign)])
        .claim("a", "x")
        .has_status("denied");
    assert!(!sandbox.server_log().contains(&key));
}

#[test]
fn plain_http_shares_leases_with_the_shim_and_retries_safely() {
    let sandbox = Sandbox::new();
    let key = format!("bearer {}", sandbox.agent_key());
    let headers = [("authorization", &*key), ("idempotency-key", "k1")];
    let body = "\u{feff}{\"agent\": \"a\", \"paths\": [\"x\"]}\r\n".as_bytes();
    let first = sandbox
        .post("/v1/projects/Acme%2FShop/tools/claim", &headers, body)
        .1
        .ok();
    assert_eq!(
        sandbox
            .post("/v1/projects/acme/shop/tools/claim", &headers, body)
            .1,
        first
    );
    sandbox
        .post(
            "/v1/projects/acme/shop/tools/claim",
            &headers,
            br#"{"agent": "a", "paths": ["y"]}"#,
        )
        .1
        .is(json!({"field": "request_id"}));
    sandbox
        .shim_with(&[("LEASEHOLD_PROJECT", "acme/shop")])
        .claim("b", "x")
        .has_status("conflict");
}

#[test]
fn bad_requests_get_a_clear_refusal_and_trap_nothing() {
    let sandbox = Sandbox::new();
    let key = format!("Bearer {}", sandbox.agent_key());
    let (huge, deep, long_name) = (
        vec![b' '; 3 << 20],
        vec![b'['; 100_000],
        format!("/v1/projects/{}/tools/status", "p".repeat(600)),
    );
    let table: &[(&str, &str, &[u8], u16, &str)] = &[
        ("POST", CLAIM, b"{", 400, "invalid"),
        ("POST", CLAIM, b"[1]", 400, "invalid"),
        ("POST", CLAIM, b"\xff\xfe", 400, "invalid"),
        ("POST", CLAIM, &deep, 400, "invalid"),
        ("POST", CLAIM, &huge, 413, "invalid"),
        ("POST", CLAIM, br#"{"paths": ["x"]}"#, 200, "invalid"),
        (
            "POST",
            CLAIM,
            br#"{"agent": "a", "paths": ["x"], "ttl_secs": 1e300}"#,
            200,
            "invalid",
        ),
        ("GET", CLAIM, b"", 405, "invalid"),
        ("POST", "/v1/projects/p/tools/clam", b"", 404, "invalid"),
        (
            "POST",
            "/v1/projects/%ff/tools/status",
            b"",
            404,
            "not_found",
        ),
        ("POST", &long_name, b"", 400, "invalid"),
        ("POST", "/v1/projects/p/frames", b"{}", 400, "invalid"),
        ("GET", "/v1/projects/p/socket", b"", 426, "invalid"),
        ("GET", "/v2/projects", b"", 404, "not_found"),
    ];
    for (method, path, body, code, status) in table {
        let (got, result) = sandbox.request(method, path, &[("authorization", &key)], body);
        assert_eq!(
            (got, result["status"].as_str()),
            (*code, Some(*status)),
            "{method} {path}: {result}"
        );
    }

    let url = sandbox.url().replace("http", "ws") + "/v1/projects/p/socket";
    let (mut socket, _) = tungstenite::connect(
        ClientRequestBuilder::new(url.parse().unwrap()).with_header("authorization", key),
    )
    .unwrap();
    let mut exchange = |message: Message| {
        socket.send(message).unwrap();
        socket.read().unwrap().into_text().unwrap().to_string()
    };
    for junk in [
        Message::text("{"),
        Message::binary(vec![0xff]),
        Message::binary(huge),
        Message::text(r#"{"from_the_future": {}}"#),
    ] {
        assert!(exchange(junk).starts_with(r#"{"error""#));
    }
    assert_eq!(exchange(Message::text("ping")), "pong");
    assert!(
        exchange(Message::text(
            r#"{"call": {"id": 1, "tool": "status", "args": {}, "later": 1}}"#
        ))
        .contains(r#""status":"ok""#)
    );
    assert!(!sandbox.server_log().contains("trap"));
}
