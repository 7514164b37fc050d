//! `lost`: a holder is told, and told again until it has heard.

use leasehold_api::wire::ClientFrame;
use leasehold_service::Line;
use serde_json::{Value, json};

use crate::harness::{Server, assert_has, column, numbered, prose};

fn hold_briefly(server: &mut Server, line: &Line, path: &str) {
    assert_eq!(
        server.call_on(
            line,
            "claim",
            json!({"agent": "ann", "paths": [path], "ttl_secs": 1})
        )["status"],
        "ok"
    );
    server.sleep(1);
}

/// The `lost` and the mark of a call that acknowledges `ack`.
fn lost(server: &mut Server, line: &Line, ack: u64) -> (Value, Option<u64>) {
    let call = server.send(line, "status", json!({"agent": "ann"}), Some(ack));
    let (result, mark) = server.answer(call).unwrap();
    (result["lost"].clone(), mark)
}

#[test]
fn lost_repeats_under_one_id_until_it_is_acknowledged() {
    let mut server = Server::new();
    let line = server.connect("one");
    hold_briefly(&mut server, &line, "a.rs");
    let (first, mark) = lost(&mut server, &line, 0);
    let row = json!({"id": 2, "path": "a.rs", "owner": "ann", "at": "2027-01-15T08:00:01.000Z", "cause": "expired"});
    assert_eq!(first, json!([row]));
    server.restart();
    let line = server.connect("one");
    assert_eq!(lost(&mut server, &line, 0), (first, mark));
    assert_eq!(lost(&mut server, &line, mark.unwrap()), (Value::Null, None));
    server.restart();
    let line = server.connect("one");
    assert_eq!(lost(&mut server, &line, 0), (Value::Null, None));
}

#[test]
fn a_caller_that_acknowledges_nothing_is_told_once() {
    let mut server = Server::new();
    server.hold("ann", numbered("f", 50), 1);
    server.sleep(1);
    assert_has(
        &server.call("status", json!({"agent": "bob"})),
        json!({"lost": null}),
    );
    let told = server.call("status", json!({"agent": "ann"}));
    assert_eq!(told["lost_more"], 30);
    let text = prose("status", &told);
    assert!(
        text.contains("LOST: your lease on f0.rs expired")
            && text.contains("and 30 more in `lost`"),
        "{text}"
    );
    assert_has(
        &server.call("status", json!({"agent": "ann"})),
        json!({"lost": null}),
    );
}

#[test]
fn an_exiting_client_acknowledges_what_it_has_seen() {
    let mut server = Server::new();
    let line = server.connect("one");
    hold_briefly(&mut server, &line, "a.rs");
    let (_, mark) = lost(&mut server, &line, 0);
    server.frame(
        &line,
        ClientFrame::Bye {
            acks: vec![("ann".into(), mark.unwrap())],
        },
    );
    let next = server.connect("two");
    assert_eq!(lost(&mut server, &next, 0).0, Value::Null);
}

#[test]
fn a_mark_does_not_acknowledge_an_older_loss_that_another_client_left_behind() {
    let mut server = Server::new();
    let (one, two) = (server.connect("one"), server.connect("two"));
    hold_briefly(&mut server, &one, "a.rs");
    hold_briefly(&mut server, &two, "b.rs");
    let (own, mark) = lost(&mut server, &two, 0);
    assert_eq!(column(&own, "path"), json!(["b.rs"]));
    server.close(&one);
    // The second call stands for one that is sent again, because its reply was lost.
    for _ in 0..2 {
        assert_eq!(
            column(&lost(&mut server, &two, mark.unwrap()).0, "path"),
            json!(["a.rs"])
        );
    }
    let (_, mark) = lost(&mut server, &two, 0);
    assert_eq!(lost(&mut server, &two, mark.unwrap()).0, Value::Null);
}

#[test]
fn the_next_holder_is_warned_for_an_hour_and_nobody_is_warned_of_itself() {
    let mut server = Server::new();
    server.hold("ann", json!(["a.rs", "b.rs", "c.rs"]), 1);
    server.sleep(1);
    server.restart();
    assert_has(
        &server.hold("ann", "a.rs", 1),
        json!({"previous_owner": null}),
    );
    assert_has(
        &server.hold("bob", "b.rs", 1),
        json!({"previous_owner": [{"owner": "ann"}]}),
    );
    server.sleep(3_600);
    assert_has(
        &server.hold("bob", "c.rs", 1),
        json!({"previous_owner": null}),
    );
}

#[test]
fn a_loss_is_kept_for_a_week() {
    let mut server = Server::new();
    for (agent, days) in [("ann", 2), ("bob", 6), ("cy", 1)] {
        server.hold(agent, "a.rs", 1);
        server.sleep(days * 86_400);
    }
    assert_has(
        &server.call("status", json!({"agent": "ann"})),
        json!({"lost": null}),
    );
    assert_has(
        &server.call("status", json!({"agent": "bob"})),
        json!({"lost": [{"path": "a.rs"}]}),
    );
}
