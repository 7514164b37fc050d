//! When a client counts as connected, and so keeps its leases from another under the same name.

use leasehold_api::wire::{ClientFrame, ServerFrame};
use leasehold_service::{Input, Line};
use serde_json::{Value, json};

use crate::harness::Server;

fn holding(server: &mut Server) -> Line {
    let line = server.connect("one");
    server.call_on(
        &line,
        "claim",
        json!({"agent": "ann", "paths": ["a.rs"], "ttl_secs": 3_600}),
    );
    line
}

fn namesake_can_claim(server: &mut Server) -> bool {
    let line = server.connect("two");
    server.call_on(&line, "claim", json!({"agent": "ann", "paths": ["a.rs"]}))["status"] == "ok"
}

#[test]
fn a_lease_is_its_clients_until_that_client_has_gone() {
    let mut server = Server::new();
    let (one, two) = (holding(&mut server), server.connect("two"));
    assert_eq!(
        server.call_on(&two, "release", json!({"agent": "ann"}))["count"],
        0
    );
    assert!(!namesake_can_claim(&mut server));
    server.close(&one);
    assert!(namesake_can_claim(&mut server));
}

#[test]
fn a_restart_gives_a_client_a_few_seconds_to_come_back() {
    let mut server = Server::new();
    holding(&mut server);
    server.restart();
    assert!(!namesake_can_claim(&mut server));
    server.sleep(5);
    assert!(namesake_can_claim(&mut server));
}

#[test]
fn the_late_close_of_an_old_socket_changes_nothing() {
    let mut server = Server::new();
    let old = holding(&mut server);
    server.connect("one");
    server.close(&old);
    server.sleep(600);
    assert!(!namesake_can_claim(&mut server));
}

#[test]
fn a_stray_http_frame_does_not_time_out_an_open_socket() {
    let mut server = Server::new();
    holding(&mut server);
    let http = server.line("team", Some("one"), false);
    server.frame(&http, ClientFrame::Here {});
    server.sleep(600);
    assert!(!namesake_can_claim(&mut server));
}

#[test]
fn a_client_that_falls_back_to_http_counts_as_connected_for_a_minute() {
    for (secs, is_gone) in [(59, false), (60, true)] {
        let mut server = Server::new();
        let socket = holding(&mut server);
        server.line("team", Some("one"), false);
        server.close(&socket);
        server.sleep(secs);
        assert_eq!(namesake_can_claim(&mut server), is_gone);
    }
}

#[test]
fn a_socket_counts_even_if_the_batch_with_its_opening_failed() {
    let mut server = Server::new();
    holding(&mut server);
    server.restart();
    server.handle(Input::Alarm);
    server.line("team", Some("one"), true);
    server.project.unload();
    server.sleep(600);
    assert!(!namesake_can_claim(&mut server));
}

#[test]
fn a_watcher_that_comes_back_gets_what_it_missed() {
    let mut server = Server::new();
    for path in ["a", "b", "c"] {
        server.hold("ann", path, 60);
    }
    let line = server.line("team", None, true);
    server.frames.clear();
    server.handle(Input::Open {
        line,
        watch_after: Some(1),
    });
    let seen = server.frames.iter().map(|(_, frame)| match frame {
        ServerFrame::Event(event) => json!(event)["paths"][0].clone(),
        other => panic!("{other:?}"),
    });
    assert_eq!(Vec::from_iter(seen), ["b", "c"]);
}

fn waiting(agent: &str) -> Value {
    json!({"agent": agent, "paths": ["a.rs"], "wait_secs": 100, "request_id": "wait"})
}

/// Behind ann's lease of a minute, bob waits on the socket, and then cy in the call.
fn two_waiters(server: &mut Server) -> (Line, u64) {
    server.hold("ann", "a.rs", 60);
    let socket = server.connect("one");
    server.send(&socket, "claim", waiting("bob"), None);
    (socket, server.wait(waiting("cy")))
}

#[test]
fn a_waiter_whose_socket_is_cut_keeps_its_place_for_five_seconds() {
    for (secs, status_of_bob, is_cy_granted) in [(4, Some("ok"), false), (5, None, true)] {
        let mut server = Server::new();
        let (socket, cy) = two_waiters(&mut server);
        server.cut(&socket);
        server.call("release", json!({"agent": "ann"}));
        server.project.unload();
        server.sleep(secs);
        assert_eq!(server.answer(cy).is_some(), is_cy_granted);
        let socket = server.connect("one");
        let bob = server.send(&socket, "claim", waiting("bob"), None);
        let status = server
            .answer(bob)
            .map(|(result, _)| result["status"].clone());
        assert_eq!(status, status_of_bob.map(Value::from));
    }
}

#[test]
fn a_lease_that_ends_in_the_batch_of_a_cut_does_not_go_to_that_socket() {
    let mut server = Server::new();
    let (socket, cy) = two_waiters(&mut server);
    server.now += 60_000;
    server.cut(&socket);
    server.sleep(5);
    assert_eq!(server.result(cy)["status"], "ok");
}

#[test]
fn the_leases_of_a_client_whose_socket_is_cut_can_be_resumed_at_once() {
    let mut server = Server::new();
    let socket = holding(&mut server);
    server.cut(&socket);
    assert!(namesake_can_claim(&mut server));
}

#[test]
fn only_a_wait_behind_a_namesake_wakes_the_object_to_look_for_silence() {
    for (agent, secs_to_alarm) in [("bob", 100), ("ann", 15)] {
        let mut server = Server::new();
        holding(&mut server);
        let socket = server.connect("two");
        server.send(&socket, "claim", waiting(agent), None);
        assert_eq!(server.wake_at, Some(server.now + secs_to_alarm * 1_000));
        server.project.unload();
        server.handle(Input::Alarm);
        assert_eq!(server.wake_at, Some(server.now + secs_to_alarm * 1_000));
    }
}
