//! The HTTP side of remote MCP.

use leasehold_service::admission::http::Response;
use leasehold_service::front::Action;
use leasehold_service::front::mcp::{self, Served, ToolCall};
use serde_json::{Value, json};

use crate::server::{Request, Server, body_of, finish};
use crate::{SECRET, START};

fn serve(server: &Server, request: &Request, message: &Value) -> Served {
    let Action::Mcp(caller) = request.route() else {
        panic!("that is not MCP's route");
    };
    let body = message.to_string();
    finish(mcp::serve(server, request, caller, body.as_bytes())).unwrap()
}

fn respond(server: &Server, request: Request, message: &Value) -> Response {
    match serve(server, &request, message) {
        Served::Respond(response) => response,
        Served::Call(call) => panic!("{call:?} was forwarded"),
    }
}

fn status_call() -> Value {
    let params = json!({"name": "status", "_meta": {"progressToken": "p"}});
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
}

fn forwarded_call() -> ToolCall {
    let request = Request::new("POST /mcp?project=shop").by(SECRET);
    match serve(&Server::default(), &request, &status_call()) {
        Served::Call(call) => *call,
        Served::Respond(response) => panic!("{}", body_of(&response)),
    }
}

#[test]
fn a_page_needs_a_loopback_or_listed_origin() {
    for (origin, is_allowed) in [
        ("http://localhost:5173", true),
        ("https://App.example", true),
        ("https://localhost.example", false),
        ("null", false),
    ] {
        let request = Request::new("POST /mcp").with("origin", origin);
        let refusal = mcp::origin_refusal(&request, origin, "https://a.test, https://app.example/");
        assert_eq!(refusal.is_none(), is_allowed, "{origin}");
    }
}

#[test]
fn even_a_ping_needs_a_live_key_that_is_not_a_relays() {
    let server = Server::default();
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
    let ping = |key: &str| respond(&server, Request::new("POST /mcp").by(key), &message).code;
    let agent = server.create_key("default", json!({"name": "ci", "role": "agent"}));
    let relay = server.create_key("default", json!({"name": "lab", "role": "relay"}));
    assert_eq!([ping(&agent), ping(&relay), ping("wrong")], [200, 401, 401]);
    server.operate(Request::new("DELETE /v1/keys/ci"), json!({}));
    assert_eq!(ping(&agent), 401);
}

#[test]
fn a_project_that_is_missing_or_forbidden_is_the_tools_result() {
    let server = Server::default();
    let body = json!({"name": "ci", "role": "agent", "projects": ["shop"]});
    let key = server.create_key("default", body);
    for (line, status) in [
        ("POST /mcp", "invalid"),
        ("POST /mcp?project=other", "denied"),
    ] {
        let response = respond(&server, Request::new(line).by(&key), &status_call());
        assert_eq!(response.code, 200);
        assert_eq!(
            body_of(&response)["result"]["structuredContent"]["status"],
            status
        );
    }
}

#[test]
fn a_batch_answers_its_calls_and_not_its_notifications() {
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let request = Request::new("POST /mcp?project=shop").by(SECRET);
    let batch = json!([notification, status_call()]);
    let replies = body_of(&respond(&Server::default(), request, &batch));
    assert_eq!(replies.as_array().unwrap().len(), 1);
    assert_eq!(replies[0]["result"]["structuredContent"]["message"], "shop");
}

#[test]
fn a_slow_call_reports_progress_every_five_seconds_and_says_if_it_was_cut_off() {
    let mut events = forwarded_call().into_events(START);
    let is_progress = [0, 1_000, 4_999, 5_000, 6_000, 17_000].map(|ms| {
        events
            .handle_chunk(START + ms, b" ")
            .contains("notifications/progress")
    });
    assert_eq!(is_progress, [true, false, false, true, false, true]);
    assert!(events.finish().contains("The answer was cut off"));
    assert_eq!(forwarded_call().response(401, b"").code, 401);
}
