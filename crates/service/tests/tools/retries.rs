//! Request keys: one outcome for each, however often it is sent.

use leasehold_api::wire::ClientFrame;
use serde_json::{Value, json};

use crate::harness::{Server, assert_has, numbered};

fn claim(path: &str) -> Value {
    json!({"agent": "ann", "paths": [path], "ttl_secs": 3_600, "wait_secs": 60, "request_id": "k"})
}

#[test]
fn a_call_sent_again_gets_its_first_outcome_and_writes_nothing() {
    let mut server = Server::new();
    let release = json!({"agent": "ann", "paths": ["a.rs"], "request_id": "r"});
    for (tool, args) in [("claim", claim("a.rs")), ("release", release)] {
        let first = server.call(tool, args.clone());
        assert_eq!(first["status"], "ok");
        server.restart();
        let before = server.rows_changed();
        assert_eq!(server.call(tool, args), first);
        assert_eq!(server.rows_changed(), before);
    }
}

#[test]
fn a_late_copy_of_a_grant_grants_nothing_and_says_so() {
    let mut server = Server::new();
    let first = server.call("claim", claim("a.rs"));
    server.call("release", json!({"agent": "ann"}));
    let late = server.call("claim", claim("a.rs"));
    assert_has(
        &late,
        json!({"fence": first["fence"], "lost": [{"path": "a.rs", "cause": "ended"}]}),
    );
    server.hold("bob", "a.rs", 60);
}

#[test]
fn a_replay_counts_all_that_is_lost_beside_other_losses() {
    let mut server = Server::new();
    let many = json!({"agent": "ann", "paths": numbered("f", 100), "request_id": "k"});
    server.call("claim", many.clone());
    server.call("release", json!({"agent": "ann"}));
    server.hold("ann", "other.rs", 1);
    server.sleep(1);
    assert_eq!(server.call("claim", many)["lost_more"], 81);
}

#[test]
fn a_lost_path_does_not_hide_a_lost_lock_of_the_same_name() {
    let mut server = Server::new();
    let lock = json!({"agent": "ann", "locks": ["db"], "request_id": "k"});
    server.call("claim", lock.clone());
    server.call("release", json!({"agent": "ann"}));
    server.hold("ann", "db", 1);
    server.sleep(1);
    assert_has(
        &server.call("claim", lock),
        json!({"lost": [{"path": "db", "lock": null}, {"lock": "db"}]}),
    );
}

#[test]
fn another_client_cannot_replay_its_way_into_a_lease() {
    let mut server = Server::new();
    let (one, two) = (server.connect("one"), server.connect("two"));
    assert_has(
        &server.call_on(&one, "claim", claim("a.rs")),
        json!({"status": "ok", "lost": null}),
    );
    assert_has(
        &server.call_on(&two, "claim", claim("a.rs")),
        json!({"lost": [{"path": "a.rs"}]}),
    );
}

#[test]
fn changed_arguments_are_invalid_whether_the_first_call_is_done_waiting_or_cut_off() {
    for (is_blocked, restarts) in [(false, false), (true, false), (true, true)] {
        let mut server = Server::new();
        server.hold("bob", if is_blocked { "a.rs" } else { "z.rs" }, 600);
        server.wait(claim("a.rs"));
        if restarts {
            server.restart();
        }
        assert_has(
            &server.call("claim", claim("b.rs")),
            json!({"status": "invalid", "field": "request_id"}),
        );
        server.hold("cy", "b.rs", 60);
    }
}

#[test]
fn a_wait_sent_again_takes_over_its_place_and_its_deadline_from_any_client() {
    let mut server = Server::new();
    server.hold("bob", "a.rs", 600);
    let (one, two) = (server.connect("one"), server.connect("two"));
    let first = server.send(&one, "claim", claim("a.rs"), None);
    server.sleep(50);
    let second = server.send(&two, "claim", claim("a.rs"), None);
    assert_eq!(server.result(first)["status"], "cancelled");
    assert_eq!(server.call("status", json!({}))["waiting"], 1);
    server.sleep(10);
    assert_eq!(server.result(second)["status"], "conflict");
}

#[test]
fn a_cancel_that_overtakes_its_call_still_stops_it() {
    let mut server = Server::new();
    let line = server.line("team", None, false);
    server.frame(
        &line,
        ClientFrame::Cancel {
            agent: "ann".into(),
            request_id: "k".into(),
        },
    );
    assert_eq!(server.call("claim", claim("a.rs"))["status"], "cancelled");
    server.hold("bob", "a.rs", 60);
}

#[test]
fn a_key_lasts_ten_minutes() {
    let mut server = Server::new();
    server.sleep(599);
    server.call("claim", claim("a.rs"));
    server.sleep(599);
    assert_eq!(server.call("claim", claim("b.rs"))["status"], "invalid");
    server.sleep(1);
    assert_eq!(server.call("claim", claim("b.rs"))["status"], "ok");
}
