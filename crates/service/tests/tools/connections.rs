//! When a client counts as connected, and so keeps its leases from another under the same name.

use leasehold_api::wire::{ClientFrame, ServerFrame};
use leasehold_service::{Input, Line};
use serde_json::json;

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
