//! The lead, escalations and the person's queue.

use serde_json::json;

use super::*;

#[test]
fn the_lead_is_one_lock_under_two_names_that_no_wide_claim_covers() {
    let mut server = Server::new();
    server.hold("ann", ["."], 600);
    assert_has(
        &server.hold("boss", ["./.Tirith\\lead"], 600),
        json!({"new_paths": [".Tirith/lead"], "new_locks": null}),
    );
    assert_eq!(
        server.by("ann", "claim", json!({"paths": [".leasehold/lead"]}))["status"],
        "conflict"
    );
    server.ok("ann", "release", json!({}));
    server.hold("boss", [".tirith", "**"], 600);
    server.ok("boss", "release", json!({"paths": [".tirith", "**"]}));
    assert_eq!(server.call("status", json!({}))["lead"], "boss");
    server.ok("boss", "release", json!({"paths": [".leasehold/lead"]}));
    assert_has(&server.call("status", json!({})), json!({"lead": null}));
}

#[test]
fn three_refusals_are_raised_once_and_only_the_grant_closes_them() {
    let mut server = Server::new();
    server.hold("ann", ["a.rs"], 3_000);
    for expected in [0, 0, 1, 1] {
        // An agent thinks for longer than an object stays awake.
        server.sleep(30);
        server.project.unload();
        server.by("bob", "claim", json!({"paths": ["a.rs", "b.rs"]}));
        assert_eq!(server.call("status", json!({}))["needs_you"], expected);
    }
    server.tell("cy", "bob", "lunch?");
    server.hold("bob", ["other.rs"], 60);
    assert_has(
        &server.queue(),
        json!([{"agent": "bob", "trigger": "claims_refused", "route": "human"}]),
    );
    server.ok("ann", "release", json!({}));
    server.hold("bob", ["a.rs", "b.rs"], 60);
    assert_eq!(server.queue(), json!([]));
    assert_has(
        &server.call("escalation_list", json!({"all": true})),
        json!({"items": [{"outcome": "granted"}]}),
    );
}

#[test]
fn a_long_kept_place_is_raised_too_and_lapses_after_an_hour() {
    let mut server = Server::new();
    server.hold("ann", ["a.rs"], 9_000);
    for expected in [0, 0, 1] {
        server.begin(
            "bob",
            "claim",
            json!({"paths": ["a.rs"], "wait_secs": 45, "keep_place": true}),
        );
        server.project.unload();
        server.sleep(45);
        assert_eq!(server.call("status", json!({}))["needs_you"], expected);
    }
    server.sleep(3_600);
    assert_eq!(server.queue(), json!([]));
}

#[test]
fn a_blocked_task_goes_to_the_lead_and_to_the_person_once_there_is_none() {
    let mut server = Server::new();
    let ids = ["one", "two", "three"].map(|title| server.task(json!({"title": title})));
    server.hold("boss", [".leasehold/lead"], 600);
    let listening = server.begin("boss", "message_list", json!({"wait_secs": 60}));
    for id in &ids {
        server.ok(
            "ann",
            "task_update",
            json!({"task_id": id, "status": "blocked", "note": "no API key"}),
        );
    }
    let mail = server.result(listening)["inbox"][0].clone();
    assert_eq!(mail["from"], "leasehold");
    assert_eq!(server.queue(), json!([]));
    server.ok(
        "boss",
        "message_send",
        json!({"to": "ann", "text": "use mine", "reply_to": mail["id"]}),
    );
    server.ok(
        "ann",
        "task_update",
        json!({"task_id": ids[1], "status": "in_progress"}),
    );
    server.ok("boss", "release", json!({}));
    assert_has(
        &server.queue(),
        json!([{"task": ids[2], "trigger": "task_blocked", "tag": "credentials"}]),
    );
}

#[test]
fn only_an_admin_answers_as_the_person_and_the_answer_wakes_the_agent() {
    let mut server = Server::new();
    let id = server.tell("ann", "Human", "which region?")["id"].clone();
    let waiting = server.begin(
        "ann",
        "message_list",
        json!({"with": "human", "wait_secs": 60}),
    );
    let answer = json!({"id": id.as_str().unwrap()[..8], "reply": "eu"});
    assert_eq!(
        server.by("bob", "escalation_answer", answer.clone())["status"],
        "denied"
    );
    assert_has(
        &server.call_with("root", "escalation_answer", answer.clone()),
        json!({"answered": {"id": id}}),
    );
    let result = server.result(waiting);
    assert_has(
        &result,
        json!({"inbox": [{"from": "human", "text": "eu", "reply_to": id}], "total": 2}),
    );
    assert_eq!(
        server.call_with("root", "escalation_answer", answer)["status"],
        "not_found"
    );
}

#[test]
fn what_a_lead_leaves_open_stays_with_the_person_under_the_next_lead() {
    let mut server = Server::new();
    let task = server.task(json!({"title": "t"}));
    server.ok("first", "claim", json!({"paths": [".leasehold/lead"]}));
    server.ok(
        "dee",
        "task_update",
        json!({"task_id": task, "status": "blocked", "note": "help"}),
    );
    assert_eq!(server.call("status", json!({}))["needs_you"], 0);
    server.ok("first", "release", json!({}));
    server.ok("second", "claim", json!({"paths": [".leasehold/lead"]}));
    assert_eq!(server.call("status", json!({}))["needs_you"], 1);
}
