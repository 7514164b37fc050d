//! What waiters, and those that they wait for, are told.

use leasehold_api::wire::{ClientFrame, ServerFrame};
use serde_json::{Value, json};

use crate::harness::{Server, assert_has, column, prose};

fn waiting(agent: &str, path: &str) -> Value {
    json!({"agent": agent, "paths": [path], "wait_secs": 100, "request_id": "wait"})
}

#[test]
fn the_alarm_alone_grants_a_waiter_when_the_lease_ends() {
    let mut server = Server::new();
    server.hold("ann", "a.rs", 30);
    let socket = server.connect("one");
    let call = server.send(&socket, "claim", waiting("bob", "a.rs"), None);
    assert_eq!(
        server.frames.last(),
        Some(&(
            socket.id,
            ServerFrame::Queued {
                id: call,
                position: 1
            }
        ))
    );
    server.project.unload();
    server.sleep(60);
    let previous =
        json!([{"path": "a.rs", "owner": "ann", "reaped_at": "2027-01-15T08:00:30.000Z"}]);
    assert_has(
        &server.result(call),
        json!({"expires_at": "2027-01-15T08:10:30.000Z", "previous_owner": previous}),
    );
}

#[test]
fn waiters_show_to_the_holder_to_latecomers_and_in_listings() {
    let mut server = Server::new();
    server.hold("ann", "src/a", 60);
    server.wait(waiting("bob", "src"));
    server.sleep(5);
    let bob = json!([{"agent": "bob", "paths": ["src"], "waited_secs": 5}]);
    let renewed = server.call("renew", json!({"agent": "ann"}));
    assert_has(&renewed, json!({"waiting_for_you": bob}));
    assert!(prose("renew", &renewed).contains("Waiting for you: bob has waited 5s for src."));
    let refusal = server.call("claim", json!({"agent": "cy", "paths": ["src/c"]}));
    assert_has(
        &refusal,
        json!({"status": "conflict", "conflicts": [], "queued_behind": bob}),
    );
    assert_has(
        &server.call("status", json!({})),
        json!({"waiting": 1, "waiters": bob}),
    );
    assert_has(
        &server.call("claims_list", json!({"path": "src/c"})),
        json!({"waiters": [{"position": 1}]}),
    );
    assert_has(
        &server.call("claims_list", json!({"path": "docs"})),
        json!({"waiters": []}),
    );
}

#[test]
fn a_deadlock_is_refused_with_its_cycle() {
    let mut server = Server::new();
    server.hold("ann", "x", 60);
    server.hold("bob", "y", 60);
    server.wait(waiting("ann", "y"));
    let cycle = json!([{"agent": "bob", "path": "x", "held_by": "ann"}, {"agent": "ann", "path": "y", "held_by": "bob"}]);
    assert_has(
        &server.call("claim", waiting("bob", "x")),
        json!({"status": "conflict", "deadlock": cycle}),
    );
}

#[test]
fn a_cycle_that_a_departing_client_closes_is_refused_too() {
    let mut server = Server::new();
    let (one, two) = (server.connect("one"), server.connect("two"));
    server.call_on(&one, "claim", json!({"agent": "ann", "paths": ["x"]}));
    server.hold("bob", "y", 600);
    let earlier = server.send(&two, "claim", waiting("ann", "y"), None);
    let later = server.wait(waiting("bob", "x"));
    assert_eq!(server.answer(later), None);
    // `x` is now the second client's to release, and that one waits for bob.
    server.close(&one);
    assert_has(
        &server.result(later),
        json!({"deadlock": [{"path": "x"}, {"path": "y"}]}),
    );
    server.call("release", json!({"agent": "bob"}));
    assert_eq!(server.result(earlier)["status"], "ok");
}

#[test]
fn a_kept_place_holds_others_back_until_it_is_resumed() {
    let mut server = Server::new();
    server.hold("ann", "a.rs", 600);
    let claim = json!({"agent": "bob", "paths": ["a.rs"], "wait_secs": 10, "keep_place": true});
    let (first, later) = (
        server.wait(claim.clone()),
        server.wait(waiting("cy", "a.rs")),
    );
    server.sleep(10);
    assert_has(
        &server.result(first),
        json!({"position": 1, "place_kept_until": "2027-01-15T08:01:10.000Z"}),
    );
    server.call("release", json!({"agent": "ann"}));
    assert_eq!(server.answer(later), None);
    assert_eq!(server.call("claim", claim)["status"], "ok");
}

#[test]
fn twelve_waiters_keep_their_order_across_restarts() {
    let mut server = Server::new();
    server.hold("first", "a.rs", 600);
    let agents: Vec<String> = (0..12).map(|number| format!("w{number}")).collect();
    for agent in &agents {
        server.wait(waiting(agent, "a.rs"));
    }
    for _ in 0..2 {
        server.restart();
        for agent in agents.iter().rev() {
            server.wait(waiting(agent, "a.rs"));
        }
    }
    server.call("release", json!({"agent": "first"}));
    for agent in &agents {
        assert_eq!(
            column(&server.call("claims_list", json!({}))["claims"], "owner"),
            json!([agent])
        );
        server.call("release", json!({"agent": agent}));
    }
}

#[test]
fn a_waiter_that_cancels_or_goes_away_is_passed_over() {
    let mut server = Server::new();
    server.hold("ann", "a.rs", 600);
    let (one, two) = (server.connect("one"), server.connect("two"));
    let cancelled = server.send(&one, "claim", waiting("bob", "a.rs"), None);
    let abandoned = server.send(&two, "claim", waiting("cy", "a.rs"), None);
    let last = server.wait(waiting("dee", "a.rs"));
    server.frame(
        &one,
        ClientFrame::Cancel {
            agent: "bob".into(),
            request_id: "wait".into(),
        },
    );
    server.close(&two);
    server.call("release", json!({"agent": "ann"}));
    assert_eq!(server.result(cancelled)["status"], "cancelled");
    assert_eq!(server.answer(abandoned), None);
    assert_eq!(server.result(last)["status"], "ok");
}
