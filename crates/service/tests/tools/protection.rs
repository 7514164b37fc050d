//! Recorded changes: who may write them, and how long they last.

use leasehold_api::wire::{Call, ClientFrame};
use serde_json::{Value, json};

use crate::harness::{Server, assert_has, column, numbered};

pub fn protect(server: &mut Server, key: &str, request: Value) -> Value {
    let line = server.line(key, None, false);
    server.frame(
        &line,
        ClientFrame::Protect {
            id: 0,
            request: serde_json::from_value(request).unwrap(),
        },
    );
    server.result(0)
}

fn report(path: &str, blob: &str) -> Value {
    json!({"report": {"agent": "ana", "watched": [], "changes": [{"path": path, "checkout": "a", "branch": "main", "blob": blob}]}})
}

fn changes(server: &mut Server, checkout: &str, path: &str) -> Value {
    let request =
        json!({"changes": {"origin": {"checkout": checkout, "branch": "main"}, "paths": [path]}});
    protect(server, "team", request)["changes"].clone()
}

#[test]
fn a_change_outlasts_a_restart_and_ages_out_in_two_weeks() {
    let mut server = Server::new();
    assert_has(
        &protect(
            &mut server,
            "team",
            report("src/\u{e9}.rs", &"1".repeat(40)),
        ),
        json!({"status": "ok"}),
    );
    server.restart();
    server.sleep(14 * 86_400 - 1);
    assert_has(
        &changes(&mut server, "b", "SRC"),
        json!([{"changed_by": "ana"}]),
    );
    assert!(
        changes(&mut server, "a", "src").is_null() && changes(&mut server, "b", "sr").is_null()
    );
    server.sleep(1);
    assert!(changes(&mut server, "b", "src").is_null());
    protect(&mut server, "team", report("other.rs", &"1".repeat(40)));
    assert_eq!(server.rows_in("changes"), 1);
}

#[test]
fn a_report_needs_an_agents_key_and_whole_object_ids() {
    let mut server = Server::new();
    assert_has(
        &protect(&mut server, "relay", report("a.rs", &"1".repeat(40))),
        json!({"status": "denied"}),
    );
    assert_has(
        &protect(&mut server, "team", report("a.rs", "--output=x")),
        json!({"status": "invalid"}),
    );
    assert_has(
        &protect(&mut server, "team", report("../a.rs", &"1".repeat(40))),
        json!({"status": "invalid"}),
    );
    assert_eq!(server.rows_in("changes"), 0);
}

#[test]
fn only_a_hook_that_passes_news_on_is_given_it_and_asking_writes_nothing() {
    let mut server = Server::new();
    let work = |server: &mut Server, news: bool| {
        let request = json!({"work": {"agent": "ana", "news": news}});
        protect(server, "team", request)
    };
    let notice =
        json!({"agent": "ben", "kind": "rename", "summary": "Gone", "affected_paths": ["a.rs"]});
    server.call("notice_publish", notice);
    let claim = json!({"agent": "ana", "paths": ["a.rs"], "brief": false});
    server.call("claim", claim);
    let mail = json!({"agent": "ben", "to": "ana", "text": "Hi"});
    server.call("message_send", mail);

    assert_eq!(work(&mut server, false), json!({"status": "ok"}));
    assert_has(
        &work(&mut server, true),
        json!({"inbox": [{"text": "Hi"}], "notices": [{"summary": "Gone"}]}),
    );
    let rows = server.rows_changed();
    assert_eq!(work(&mut server, true), json!({"status": "ok"}));
    assert_eq!(server.rows_changed(), rows);
}

#[test]
fn a_hooks_expired_lease_is_news_only_if_another_agent_has_had_the_path_since() {
    let mut server = Server::new();
    server.hold("ben", ["f0.rs"], 60);
    server.call("release", json!({"agent": "ben"}));
    let edit = |server: &mut Server, path: &str| {
        let call = json!({
            "id": 0, "tool": "claim", "args": {"agent": "ana", "paths": [path], "ttl_secs": 300},
            "origin": {"checkout": "a", "conversation": "c", "hook": {}},
        });
        let call: Call = serde_json::from_value(call).unwrap();
        let line = server.line("team", None, false);
        server.frame(&line, ClientFrame::Call(call));
    };
    let news = |server: &mut Server| {
        let request = json!({"work": {"agent": "ana", "news": true}});
        protect(server, "team", request)
    };
    for path in numbered("f", 30) {
        edit(&mut server, &path);
    }
    edit(&mut server, "src/taken.rs");
    server.hold("ana", ["claimed.rs"], 300);
    server.checkpoint();
    assert_eq!(server.rows_in("leases"), 32);
    server.sleep(301);
    server.restart();
    server.hold("ben", ["src", "elsewhere.rs"], 60);
    server.call("release", json!({"agent": "ben"}));
    let told = news(&mut server);
    assert_eq!(
        column(&told["lost"], "path"),
        json!(["src/taken.rs", "claimed.rs"])
    );
    assert!(told["lost_more"].is_null());

    edit(&mut server, "alone.rs");
    server.checkpoint();
    assert_eq!(server.rows_in("leases"), 1);
    server.sleep(301);
    assert_eq!(news(&mut server), json!({"status": "ok"}));
}
