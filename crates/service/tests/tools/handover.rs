//! `claim_check`, `claim_transfer` and `claim_break`.

use serde_json::json;

use crate::harness::{Server, assert_has, prose};

#[test]
fn a_transfer_keeps_the_id_raises_the_fence_and_lets_no_waiter_in() {
    let mut server = Server::new();
    let grant = server.hold("ann", "a.rs", 60);
    let (id, fence) = (&grant["claim_id"], grant["fence"].as_u64().unwrap());
    let waiter = server.wait(json!({"agent": "cy", "paths": ["a.rs"], "wait_secs": 30}));
    assert_has(
        &server.call("claim_check", json!({"claim_id": id, "fence": fence})),
        json!({"status": "ok", "owner": "ann"}),
    );

    let moved = server.call(
        "claim_transfer",
        json!({"agent": "ann", "claim_id": id, "to": "bob"}),
    );
    assert_has(
        &moved,
        json!({"status": "ok", "claim_id": id, "owner": "bob", "fence": fence + 1}),
    );
    assert!(
        prose("claim_transfer", &moved).contains("No agent has used the name \"bob\" here yet.")
    );
    assert_eq!(server.answer(waiter), None);
    assert_has(
        &server.call("claim_check", json!({"claim_id": id, "fence": fence})),
        json!({"status": "conflict", "owner": "bob"}),
    );

    assert_eq!(server.call("release", json!({"agent": "bob"}))["count"], 1);
    assert_eq!(
        server.call("claim_check", json!({"claim_id": id}))["status"],
        "not_found"
    );
}

#[test]
fn a_transfer_is_refused_to_all_but_the_holder_and_beside_an_overlapping_lease() {
    let mut server = Server::new();
    let id = server.hold("ann", "src/a.rs", 600)["claim_id"].clone();
    let transfer = |agent| json!({"agent": agent, "claim_id": id, "to": "bob"});
    assert_has(
        &server.call("claim_transfer", transfer("bob")),
        json!({"status": "denied", "owner": "ann"}),
    );
    server.hold("ann", "src", 60);
    assert_has(
        &server.call("claim_transfer", transfer("ann")),
        json!({"conflicts": [{"overlaps": "src"}]}),
    );
    assert_eq!(
        server.call("claim_check", json!({"claim_id": id}))["owner"],
        "ann"
    );
}

#[test]
fn a_transfer_to_a_name_that_two_keys_use_must_say_which() {
    let mut server = Server::new();
    for key in ["red", "blue"] {
        server.call_with(key, "status", json!({"agent": "bob"}));
    }
    let id = server.hold("ann", "a.rs", 60)["claim_id"].clone();
    let mut transfer = |to| {
        server.call(
            "claim_transfer",
            json!({"agent": "ann", "claim_id": id, "to": to}),
        )
    };
    let unclear = transfer("bob");
    assert_eq!(unclear["field"], "to");
    assert!(
        unclear["message"]
            .as_str()
            .unwrap()
            .contains("bob@blue, bob@red"),
        "{unclear}"
    );
    assert_has(
        &transfer("bob@red"),
        json!({"status": "ok", "owner": "bob@red", "note": null}),
    );
    assert_eq!(
        server.call_with("red", "release", json!({"agent": "bob"}))["count"],
        1
    );
}

#[test]
fn a_transfer_succeeds_even_if_the_recipients_wait_upgrades_it_at_once() {
    let mut server = Server::new();
    let id = server.call(
        "claim",
        json!({"agent": "ann", "paths": ["a.rs"], "mode": "shared"}),
    )["claim_id"]
        .clone();
    let waiter = server.wait(json!({"agent": "bob", "paths": ["a.rs"], "wait_secs": 30}));
    let moved = server.call(
        "claim_transfer",
        json!({"agent": "ann", "claim_id": id, "to": "bob"}),
    );
    assert_has(&moved, json!({"status": "ok", "owner": "bob"}));
    assert_has(
        &server.result(waiter),
        json!({"status": "ok", "mode": null}),
    );
}

#[test]
fn only_an_admin_breaks_a_lease_and_only_that_lease() {
    let mut server = Server::new();
    let args = json!({"claim_id": server.hold("ann", "a.rs", 600)["claim_id"], "reason": "stuck"});
    let waiter = server.wait(json!({"agent": "bob", "paths": ["a.rs"], "wait_secs": 30}));
    assert_eq!(server.call("claim_break", args.clone())["status"], "denied");
    assert_eq!(server.answer(waiter), None);

    assert_has(
        &server.call_with("root", "claim_break", args.clone()),
        json!({"owner": "ann", "paths": ["a.rs"]}),
    );
    assert_eq!(server.result(waiter)["status"], "ok");
    assert_eq!(
        server.call_with("root", "claim_break", args)["status"],
        "not_found"
    );

    let list = server.call("claims_list", json!({"agent": "ann", "all": true}));
    assert_has(
        &list,
        json!({"claims": [{"owner": "bob"}], "lost": [{"cause": "broken", "by": "root", "reason": "stuck"}]}),
    );
    let log = server.call("claims_log", json!({"owner": "ann", "limit": 1}));
    assert_has(
        &log,
        json!({"entries": [{"event": "broken", "by": "root", "why": "stuck"}]}),
    );
}
