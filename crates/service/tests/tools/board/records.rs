//! Contracts, notices, decisions and notes: kept exactly, and written once.

use serde_json::{Value, json};

use super::*;

#[test]
fn every_write_is_done_once_under_its_request_key() {
    let mut server = Server::new();
    let task = server.task(json!({"title": "first"}));
    server.inbox("bob");
    for (tool, mut args) in [
        ("task_create", json!({"title": "dup"})),
        ("task_pull", json!({})),
        ("task_update", json!({"task_id": task, "note": "n"})),
        (
            "contract_publish",
            json!({"name": "C", "kind": "fn", "shape": {}}),
        ),
        (
            "notice_publish",
            json!({"kind": "renamed", "summary": "s", "affected_paths": ["a"]}),
        ),
        ("decision_record", json!({"title": "D", "decision": "d"})),
        ("memory_write", json!({"title": "M", "body": "b"})),
        ("memory_delete", json!({"name": "m"})),
        ("message_send", json!({"to": "human", "text": "t"})),
        ("send_message", json!({"content": "t"})),
        ("update_status", json!({"task": "t"})),
    ] {
        args["request_id"] = tool.into();
        let first = server.ok("ann", tool, args.clone());
        server.restart();
        server.sleep(1);
        let written = server.rows_changed();
        assert_eq!(server.ok("ann", tool, args), first);
        assert_eq!(server.rows_changed(), written, "{tool}");
    }
    for _ in 0..2 {
        assert_eq!(
            server.ok(
                "bob",
                "notice_list",
                json!({"unread": true, "all": true, "request_id": "n"})
            )["count"],
            1
        );
    }
}

#[test]
fn shapes_and_texts_come_back_as_they_were_given() {
    let mut server = Server::new();
    let shape = json!({"z": "123e4567-e89b-12d3-a456-426614174000", "parent": null, "tags": [], "at": "2026-01-01T00:00:00.123Z", "n": u64::MAX});
    server.ok(
        "ann",
        "contract_publish",
        json!({"name": "C", "kind": "type", "shape": shape.to_string()}),
    );
    let alternatives = json!(["line1\nline2", "[\"a\"]", "a.rs,b.rs"]);
    server.ok(
        "ann",
        "decision_record",
        json!({"title": "D", "decision": " d\n", "alternatives": alternatives}),
    );
    server.restart();
    let listed = server.call("contract_list", json!({}));
    assert_eq!(
        listed["contracts"][0]["current"]["shape"].to_string(),
        shape.to_string()
    );
    assert!(prose("contract_list", &listed).contains(&shape.to_string()));
    assert_has(
        &server.call("decision_list", json!({})),
        json!({"decisions": [{"decision": " d\n", "alternatives": alternatives}]}),
    );
}

#[test]
fn compare_and_set_is_exact_within_one_millisecond() {
    let mut server = Server::new();
    let write = |body: &str, at: &Value| json!({"title": "Cas", "body": body, "if_updated_at": at});
    let at =
        server.ok("ann", "memory_write", write("a", &Value::Null))["note"]["updated_at"].clone();
    server.ok("bob", "memory_write", write("b", &at));
    assert_eq!(
        server.by("cy", "memory_write", write("c", &at))["status"],
        "conflict"
    );
    server.ok("ann", "memory_delete", json!({"name": "cas"}));
    assert_eq!(
        server.by("cy", "memory_write", write("c", &at))["status"],
        "not_found"
    );
    server.ok("ann", "memory_write", write("again", &Value::Null));
    assert_eq!(
        server.by("cy", "memory_write", write("c", &at))["status"],
        "conflict"
    );

    let publish = |expected: u64| json!({"name": "C", "kind": "cli", "shape": [1], "expected_version": expected});
    assert_has(
        &server.by("ann", "contract_publish", publish(1)),
        json!({"status": "conflict", "current_version": 0}),
    );
    server.ok("ann", "contract_publish", publish(0));
    assert_has(
        &server.by("bob", "contract_publish", publish(0)),
        json!({"current_version": 1, "published_by": "ann"}),
    );
}

#[test]
fn an_update_keeps_what_it_leaves_out() {
    let mut server = Server::new();
    let scope = json!({"kind": "gotcha", "paths": ["src"], "tags": ["db"]});
    server.ok(
        "ann",
        "memory_write",
        json!({"title": "Rules", "body": "b", "kind": "gotcha", "paths": "src", "tags": "#DB"}),
    );
    assert_has(
        &server.ok(
            "bob",
            "memory_write",
            json!({"title": "Rules", "body": "-", "paths": ""}),
        )["note"],
        scope,
    );
    server.ok(
        "bob",
        "memory_write",
        json!({"title": "Rules", "body": "-", "paths": []}),
    );
    assert_has(&server.hold("cy", ["src"], 60), json!({"memory": null}));
}

#[test]
fn only_notices_that_were_shown_count_as_seen_and_a_resent_claim_shows_them_again() {
    let mut server = Server::new();
    for number in 0..30 {
        server.ok(
            "ann",
            "notice_publish",
            json!({"kind": "moved", "summary": number, "affected_paths": ["big"]}),
        );
    }
    let claim = json!({"paths": numbered("big/", 100), "request_id": "r"});
    let first = server.ok("bob", "claim", claim.clone());
    assert_eq!(
        column(&first["notices"], "summary"),
        json!(["29", "28", "27", "26", "25"])
    );
    assert!(prose("claim", &first).contains("at least 20 more; `notice_list`"));
    assert_eq!(
        server.ok("bob", "claim", claim)["notices"],
        first["notices"]
    );
    server.restart();
    let mut unread = || server.ok("bob", "notice_list", json!({"unread": true}))["total"].clone();
    assert_eq!([unread(), unread(), unread()], [25, 5, 0]);
    assert_eq!(
        server.ok("ann", "notice_list", json!({"unread": true, "all": true}))["total"],
        0
    );
}

#[test]
fn short_ids_work_everywhere_and_blank_filters_are_no_filters() {
    let mut server = Server::new();
    let start = |id: &Value, length| id.as_str().unwrap()[..length].to_uppercase();
    let ids = Vec::from_iter((0..17).map(|name| {
        server.ok(
            "ann",
            "contract_publish",
            json!({"name": format!("C{name}"), "kind": "cli", "shape": {}}),
        )["contract"]["id"]
            .clone()
    }));
    let notice = |id: &str| json!({"kind": "behaviour", "summary": "s", "affected_paths": [], "contract_id": id});
    assert_eq!(
        server.ok("ann", "notice_publish", notice(&start(&ids[0], 8)))["notice"]["contract_id"],
        ids[0]
    );
    assert_eq!(
        server.by(
            "ann",
            "notice_publish",
            notice("00000000-0000-4000-8000-000000000000")
        )["status"],
        "not_found"
    );
    let shared = ids
        .iter()
        .find(|id| {
            ids.iter()
                .filter(|other| start(other, 1) == start(id, 1))
                .count()
                > 1
        })
        .unwrap();
    assert_eq!(
        server.call("contract_get", json!({"name": start(shared, 1)}))["status"],
        "invalid"
    );
    let note =
        server.ok("ann", "memory_write", json!({"title": "N", "body": "b"}))["note"]["id"].clone();
    assert_eq!(
        server.call("memory_read", json!({"name": start(&note, 8)}))["note"]["title"],
        "N"
    );
    assert_eq!(
        server.by("ann", "memory_delete", json!({"name": start(&note, 3)}))["status"],
        "not_found"
    );
    assert_eq!(
        server.call(
            "task_list",
            json!({"status": "", "owner": " ", "before": ""})
        )["status"],
        "ok"
    );
}

#[test]
fn records_of_one_millisecond_page_in_order() {
    let mut server = Server::new();
    for number in 0..6 {
        server.ok(
            "ann",
            "decision_record",
            json!({"title": "ord", "decision": number, "affects_paths": ["src"]}),
        );
    }
    for filter in [json!({}), json!({"path": "src/a.rs", "query": "ORD"})] {
        let (mut args, mut seen) = (filter, Vec::new());
        args["limit"] = 4.into();
        for total in [6, 2] {
            let page = server.call("decision_list", args.clone());
            assert_eq!(page["total"], total);
            seen.extend(
                column(&page["decisions"], "decision")
                    .as_array()
                    .unwrap()
                    .clone(),
            );
            args["before"] = page["next_before"].clone();
        }
        assert_eq!(seen, ["5", "4", "3", "2", "1", "0"]);
    }
}

#[test]
fn what_is_too_large_is_refused_by_name_and_long_histories_say_what_they_dropped() {
    let mut server = Server::new();
    let deep = (0..70).fold(json!(1), |inner, _| json!([inner]));
    for (tool, args, field) in [
        (
            "memory_write",
            json!({"title": "t", "body": "x".repeat(200_000)}),
            "body",
        ),
        (
            "memory_write",
            json!({"title": "t", "body": "\u{1}".repeat(100_000)}),
            "arguments",
        ),
        ("task_create", json!({"title": "x".repeat(201)}), "title"),
        (
            "task_create",
            json!({"title": "t", "priority": 1_u64 << 40}),
            "priority",
        ),
        (
            "task_create",
            json!({"title": "t", "paths": ["../x"]}),
            "paths",
        ),
        (
            "contract_publish",
            json!({"name": "C", "kind": "cli", "shape": deep}),
            "shape",
        ),
        (
            "message_send",
            json!({"to": "*", "text": "x".repeat(20_000)}),
            "text",
        ),
        ("memory_read", json!({"name": "n", "depth": 4}), "depth"),
    ] {
        assert_has(
            &server.by("ann", tool, args),
            json!({"status": "invalid", "field": field}),
        );
    }
    assert_eq!(server.rows_in("records"), 0);
    for version in 0..8 {
        server.ok(
            "ann",
            "contract_publish",
            json!({"name": "C", "kind": "cli", "shape": ["x".repeat(60_000), version]}),
        );
    }
    let contract = &server.call("contract_get", json!({"name": "C"}))["contract"];
    assert_eq!(
        (
            column(&contract["history"], "version"),
            &contract["history_dropped"]
        ),
        (json!([4, 5, 6, 7]), &json!(3))
    );
}

#[test]
fn the_text_alone_is_enough_to_act_on() {
    let mut server = Server::new();
    let id =
        server.task(json!({"title": "Port it", "description": "Keep the API.", "paths": ["src"]}));
    server.ok(
        "ann",
        "memory_write",
        json!({"title": "Rules", "body": "One.\nok: two", "paths": ["src"]}),
    );
    server.ok(
        "ann",
        "decision_record",
        json!({"title": "Cents", "decision": "Integers.", "rationale": "Drift.", "affects_paths": ["."]}),
    );
    for (tool, args, parts) in [
        (
            "task_list",
            json!({}),
            vec![
                id.as_str().unwrap(),
                "Port it",
                "todo",
                "paths src",
                "> Keep the API.",
            ],
        ),
        (
            "memory_read",
            json!({"name": "rules"}),
            vec![
                "updated_at 2027-01-15T08:00:00.000Z",
                "\n  > One.\n  > ok: two",
            ],
        ),
        ("decision_list", json!({}), vec!["> Integers.", "> Drift."]),
        (
            "claim",
            json!({"paths": ["src/a.rs"]}),
            vec!["Decision (\"Cents\")", "Read first: note rules"],
        ),
        (
            "status",
            json!({}),
            vec!["Board: 1 open task, 1 decision, 1 note."],
        ),
        (
            "guide",
            json!({"topic": "roles"}),
            vec!["`task_pull`: worker"],
        ),
    ] {
        let shown = prose(tool, &server.ok("bob", tool, args));
        assert!(parts.iter().all(|part| shown.contains(part)), "{shown}");
    }
}

#[test]
fn the_same_contract_again_is_no_new_version() {
    let mut server = Server::new();
    let mut publish = |shape: u64| {
        let published = server.ok(
            "a",
            "contract_publish",
            json!({"name": "Cart", "kind": "type", "shape": {"v": shape}}),
        );
        (
            published["contract"]["current"]["version"].as_u64(),
            published["notice_id"].is_string(),
        )
    };
    assert_eq!(
        [publish(1), publish(1), publish(2)],
        [(Some(1), false), (Some(1), false), (Some(2), true)]
    );
}

#[test]
fn a_decision_is_found_by_any_scrap_and_a_shapes_numbers_are_exact() {
    let mut server = Server::new();
    for title in ["Use C++", "Plan C", "PostgreSQL"] {
        server.ok(
            "a",
            "decision_record",
            json!({"title": title, "decision": "d"}),
        );
    }
    for (query, title) in [
        ("c++", "Use C++"),
        ("ql", "PostgreSQL"),
        ("PLAN c", "Plan C"),
    ] {
        assert_eq!(
            column(
                &server.call("decision_list", json!({"query": query}))["decisions"],
                "title"
            ),
            json!([title])
        );
    }
    let shape = json!([0.9856906946328695, 123456789.12345679]);
    server.ok(
        "a",
        "contract_publish",
        json!({"name": "N", "kind": "type", "shape": shape}),
    );
    assert_eq!(
        server.call("contract_get", json!({"name": "N"}))["contract"]["current"]["shape"],
        shape
    );
}
