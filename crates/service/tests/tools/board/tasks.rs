//! Tasks: the rules, waits, and silent owners.

use leasehold_api::wire::ClientFrame;
use serde_json::json;

use super::*;

#[test]
fn workers_that_start_first_wait_in_order_through_a_hibernation() {
    let mut server = Server::new();
    let waits = ["ann", "bob", "cy"]
        .map(|agent| server.begin(agent, "task_pull", json!({"wait_secs": 60})));
    server.project.unload();
    let written = server.rows_changed();
    server.sleep(30);
    assert_eq!(server.rows_changed(), written);
    let first = server.task(json!({"title": "first"}));
    server.task(json!({"title": "second", "depends_on": [first]}));
    assert_has(
        &server.result(waits[0]),
        json!({"task": {"title": "first", "owner": "ann"}}),
    );
    assert!(server.answer(waits[1]).is_none());
    server.ok(
        "ann",
        "task_update",
        json!({"task_id": first, "status": "done", "branch": "ann", "commit": "abc123"}),
    );
    let second = server.result(waits[1]);
    assert_has(
        &second,
        json!({"task": {"title": "second"}, "builds_on": [{"by": "ann", "commit": "abc123"}]}),
    );
    assert!(prose("task_pull", &second).contains("done by ann on branch ann at commit abc123"));
    server.sleep(30);
    assert_has(&server.result(waits[2]), json!({"status": "none"}));
    assert_eq!(server.rows_in("board_waits"), 0);
}

#[test]
fn a_pull_waits_for_a_lease_to_end_and_takes_a_held_task_only_at_its_deadline() {
    let mut server = Server::new();
    server.task(json!({"title": "a", "paths": ["a.rs"]}));
    server.task(json!({"title": "b", "paths": ["b.rs"]}));
    server.hold("ann", ["a.rs"], 10);
    server.hold("ann", ["b.rs"], 600);
    let waits =
        ["bob", "cy"].map(|agent| server.begin(agent, "task_pull", json!({"wait_secs": 30})));
    server.project.unload();
    server.sleep(10);
    assert_has(
        &server.result(waits[0]),
        json!({"task": {"title": "a"}, "waiting_on": null}),
    );
    assert!(server.answer(waits[1]).is_none());
    server.sleep(20);
    assert_has(
        &server.result(waits[1]),
        json!({"task": {"title": "b"}, "waiting_on": [{"path": "b.rs", "owner": "ann"}]}),
    );
}

#[test]
fn a_task_beside_work_under_way_comes_after_a_free_one_and_anchors_count() {
    let mut server = Server::new();
    for (title, path, priority) in [
        ("open", "s.rs#Open", 9),
        ("file", "s.rs", 8),
        ("close", "s.rs#Close", 7),
    ] {
        server.task(json!({"title": title, "paths": [path], "priority": priority}));
    }
    let mut pull = |agent| server.ok(agent, "task_pull", json!({}));
    assert_eq!(pull("ann")["task"]["title"], "open");
    assert_has(
        &pull("bob"),
        json!({"task": {"title": "close"}, "waiting_on": null}),
    );
    assert_eq!(
        column(&pull("cy")["waiting_on"], "owner"),
        json!(["bob", "ann"])
    );
}

#[test]
fn a_wait_that_is_cancelled_or_abandoned_takes_no_task_and_a_resent_one_keeps_its_deadline() {
    let mut server = Server::new();
    let (one, two, three) = (
        server.connect("one"),
        server.connect("two"),
        server.connect("three"),
    );
    let pull = |agent| json!({"agent": agent, "wait_secs": 60, "request_id": "r"});
    let cancelled = server.send(&one, "task_pull", pull("ann"), None);
    server.send(&two, "task_pull", pull("bob"), None);
    server.send(&three, "task_pull", pull("cy"), None);
    server.frame(
        &one,
        ClientFrame::Cancel {
            agent: "ann".into(),
            request_id: "r".into(),
        },
    );
    assert_eq!(server.result(cancelled)["status"], "cancelled");
    server.close(&two);
    server.sleep(40);
    server.restart();
    let id = server.task(json!({"title": "t"}));
    assert_has(
        &server.ok("dee", "task_pull", json!({})),
        json!({"task": {"id": id}}),
    );
    assert_has(
        &server.by("cy", "task_pull", json!({"request_id": "r"})),
        json!({"field": "request_id"}),
    );
    let resent = server.begin("cy", "task_pull", pull("cy"));
    server.sleep(20);
    assert_eq!(server.result(resent)["status"], "none");
}

#[test]
fn a_pull_can_lease_its_paths_and_takes_both_or_neither() {
    let mut server = Server::new();
    server.task(json!({"title": "one", "paths": ["x.rs"]}));
    server.task(json!({"title": "two", "paths": ["x.rs"]}));
    assert_has(
        &server.ok("ann", "task_pull", json!({"claim": true})),
        json!({"new_paths": ["x.rs"], "task": {"title": "one"}}),
    );
    let refused = server.by("bob", "task_pull", json!({"claim": true}));
    assert_has(
        &refused,
        json!({"status": "conflict", "conflicts": [{"owner": "ann", "reason": "one"}], "task": null}),
    );
    assert_eq!(
        server.call("task_list", json!({"status": "todo"}))["total"],
        1
    );
    server.ok("ann", "release", json!({}));
    assert_has(
        &server.hold("bob", ["x.rs"], 60),
        json!({"tasks": [{"title": "one", "owner": "ann"}]}),
    );
}

#[test]
fn anothers_task_and_an_unready_one_need_force() {
    let mut server = Server::new();
    let first = server.task(json!({"title": "first"}));
    let second = server.task(json!({"title": "second", "depends_on": [first]}));
    let set = |server: &mut Server, agent, id: &serde_json::Value, status| {
        server.by(
            agent,
            "task_update",
            json!({"task_id": id, "status": status}),
        )
    };
    for status in ["in_progress", "done"] {
        assert_has(
            &set(&mut server, "bob", &second, status),
            json!({"status": "conflict", "unfinished": [first]}),
        );
    }
    for status in ["blocked", "done"] {
        assert_eq!(set(&mut server, "ann", &first, status)["status"], "ok");
        assert_has(
            &set(&mut server, "bob", &first, "todo"),
            json!({"status": "conflict", "owner": "ann"}),
        );
    }
    server.ok(
        "bob",
        "task_update",
        json!({"task_id": first, "note": "anyone may comment"}),
    );
    assert_eq!(set(&mut server, "planner", &first, "todo")["status"], "ok");
    server.ok("ann", "task_pull", json!({}));
    server.ok(
        "bob",
        "task_update",
        json!({"task_id": first, "status": "canceled", "force": true}),
    );
    assert!(server.inbox("ann")[0].contains("to cancelled"));
    assert_eq!(
        server.ok("cy", "task_pull", json!({}))["task"]["id"],
        second
    );
}

#[test]
fn a_task_can_be_edited_but_not_into_a_cycle() {
    let mut server = Server::new();
    let first = server.task(json!({"title": "first"}));
    let second = server.task(json!({"title": "second", "depends_on": [first]}));
    let third = server.task(json!({"title": "third", "depends_on": [second]}));
    assert_has(
        &server.by(
            "ann",
            "task_update",
            json!({"task_id": first, "depends_on": [third]}),
        ),
        json!({"field": "depends_on"}),
    );
    assert_has(
        &server.by("ann", "task_update", json!({"task_id": first})),
        json!({"field": "status"}),
    );
    server.ok(
        "ann",
        "task_update",
        json!({"task_id": third, "title": "urgent", "priority": i32::MAX, "depends_on": []}),
    );
    assert_eq!(
        server.ok("ann", "task_pull", json!({}))["task"]["title"],
        "urgent"
    );
}

#[test]
fn any_call_keeps_a_task_and_silence_returns_it_with_a_word_to_its_owner() {
    let mut server = Server::new();
    server.task(json!({"title": "job"}));
    server.ok("ann", "task_pull", json!({}));
    for _ in 0..4 {
        server.sleep(1_799);
        server.project.unload();
        assert_has(
            &server.by("ann", "renew", json!({})),
            json!({"inbox": null}),
        );
    }
    let written = server.rows_changed();
    for _ in 0..60 {
        server.sleep(1);
        server.by("ann", "renew", json!({}));
    }
    assert!(
        server.rows_changed() <= written + 1,
        "most calls write nothing for it"
    );
    server.sleep(1_799);
    let waiting = server.begin(
        "bob",
        "task_pull",
        json!({"wait_secs": 120, "orphan_secs": 0}),
    );
    assert!(server.answer(waiting).is_none());
    server.sleep(115);
    assert_has(
        &server.result(waiting),
        json!({"task": {"owner": "bob", "notes": [{"by": "leasehold"}]}}),
    );
    assert!(server.inbox("ann")[0].contains("went back to todo"));
    server.sleep(86_400);
    assert_has(
        &server.call("status", json!({})),
        json!({"tasks_orphaned": 1, "agents_active": 1}),
    );
    assert_eq!(server.wake_at, None);
}

#[test]
fn work_under_way_is_edited_only_by_force_and_a_second_done_leaves_whose_it_is() {
    let mut server = Server::new();
    let created = server.ok("lead", "task_create", json!({"title": "t"}))["task"]["id"].clone();
    server.ok("dee", "task_pull", json!({}));
    let edit = |force| json!({"task_id": created, "title": "other", "force": force});
    assert_has(
        &server.by("lead", "task_update", edit(false)),
        json!({"status": "conflict"}),
    );
    server.ok("lead", "task_update", edit(true));
    assert!(server.inbox("dee")[0].contains("edited your task"));
    for agent in ["dee", "lead"] {
        let done = server.ok(
            agent,
            "task_update",
            json!({"task_id": created, "status": "done", "branch": agent}),
        );
        assert_has(&done, json!({"task": {"by": "dee", "branch": "dee"}}));
    }
    let patterns: Vec<String> = (0..40).map(|number| format!("w{number}/*.rs")).collect();
    assert_has(
        &server.by(
            "lead",
            "task_create",
            json!({"title": "t", "paths": patterns}),
        ),
        json!({"field": "paths"}),
    );
}

#[test]
fn a_lease_that_a_pull_gets_after_a_hibernation_says_whose_key_it_is() {
    let mut server = Server::new();
    let line = server.line("other", None, false);
    let pull = json!({"agent": "bob", "claim": true, "wait_secs": 60});
    server.send(&line, "task_pull", pull, None);
    server.project.unload();
    server.task(json!({"title": "t", "paths": ["a.rs"]}));
    assert_has(
        &server.call("claims_log", json!({})),
        json!({"entries": [{"agent": "bob", "key_name": "other"}]}),
    );
}
