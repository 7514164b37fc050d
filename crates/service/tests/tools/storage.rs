//! What is written, how much of it is kept, and what happens when it cannot be read or written.

use leasehold_api::wire::{Call, ClientFrame};
use leasehold_service::{Error, FORMAT, Input};
use serde_json::json;

use crate::harness::{Server, numbered};

#[test]
fn an_idle_connection_writes_nothing_and_needs_no_alarm() {
    let mut server = Server::new();
    let line = server.connect("one");
    let before = server.rows_changed();
    for _ in 0..3 {
        server.sleep(3_600);
        server.project.unload();
        server.frame(&line, ClientFrame::Here {});
        server.call_on(&line, "status", json!({}));
    }
    assert_eq!((server.rows_changed(), server.wake_at), (before, None));
}

#[test]
fn activity_and_renewal_write_one_row_however_many_leases_there_are() {
    let mut server = Server::new();
    for path in numbered("f", 100) {
        server.hold("ann", path, 60);
    }
    server.checkpoint();
    for tool in ["status", "renew"] {
        server.sleep(1);
        let before = server.rows_changed();
        server.call(tool, json!({"agent": "ann"}));
        assert_eq!(server.rows_changed() - before, 1, "{tool}");
    }
}

#[test]
fn a_fence_rises_after_a_restart_with_no_lease_and_an_earlier_clock() {
    let mut server = Server::new();
    let first = server.hold("ann", "a.rs", 60)["fence"].as_u64().unwrap();
    server.call("release", json!({"agent": "ann"}));
    server.restart();
    server.now -= 3_600_000;
    assert_eq!(server.hold("bob", "a.rs", 60)["fence"], first + 1);
}

#[test]
fn a_newer_format_is_refused_and_left_as_it_is() {
    let mut server = Server::new();
    server.hold("ann", "a.rs", 60);
    server.checkpoint();
    server
        .host
        .sqlite
        .0
        .execute("INSERT INTO format VALUES (?)", [FORMAT + 1])
        .unwrap();
    server.restart();
    let error = server
        .project
        .handle(&server.host, server.now + 3_600_000, vec![Input::Alarm])
        .unwrap_err();
    assert!(
        matches!(error, Error::NewerFormat(found) if found == FORMAT + 1),
        "{error}"
    );
    assert_eq!(server.rows_in("leases"), 1);
}

#[test]
fn an_unreadable_lease_stops_the_project_rather_than_freeing_its_paths() {
    let mut server = Server::new();
    server.hold("ann", "a.rs", 60);
    server.checkpoint();
    server
        .host
        .sqlite
        .0
        .execute("UPDATE leases SET body = '{}'", [])
        .unwrap();
    server.restart();
    let result = server
        .project
        .handle(&server.host, server.now, vec![Input::Alarm]);
    assert!(matches!(result, Err(Error::UnreadableLease)), "{result:?}");
}

#[test]
fn a_write_that_fails_grants_nothing() {
    let mut server = Server::new();
    let line = server.connect("one");
    let full = "CREATE TRIGGER disk_full BEFORE INSERT ON journal BEGIN SELECT raise(ABORT, 'disk full'); END";
    server.host.sqlite.0.execute(full, []).unwrap();
    let args = serde_json::from_value(json!({"agent": "ann", "paths": ["a.rs"]})).unwrap();
    let frame = ClientFrame::Call(Call {
        id: 1,
        tool: "claim".into(),
        args,
        ack: None,
        origin: None,
    });
    let result =
        server
            .project
            .handle(&server.host, server.now, vec![Input::Frame { line, frame }]);
    assert!(result.unwrap_err().to_string().contains("disk full"));
    server
        .host
        .sqlite
        .0
        .execute("DROP TRIGGER disk_full", [])
        .unwrap();
    server.hold("bob", "a.rs", 60);
}
