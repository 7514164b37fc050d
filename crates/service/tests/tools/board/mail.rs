//! Messages: in order, once, never lost, and waking those who wait.

use leasehold_api::wire::ClientFrame;
use serde_json::json;

use super::*;

#[test]
fn mail_comes_in_order_and_repeats_until_it_is_acknowledged_also_across_restarts() {
    let mut server = Server::new();
    for step in 1..=7 {
        server.tell("ann", "bob", &step.to_string());
    }
    let poll = |server: &mut Server, ack| {
        server.restart();
        let line = server.connect("shim");
        let call = server.send(&line, "claims_list", json!({"agent": "bob"}), Some(ack));
        server.answer(call).unwrap()
    };
    let (dropped, _) = poll(&mut server, 0);
    let (first, mark) = poll(&mut server, 0);
    assert_eq!(first["inbox"], dropped["inbox"]);
    assert_eq!(
        (texts(&first["inbox"]).concat(), &first["inbox_more"]),
        ("12345".to_owned(), &json!(2))
    );
    let (second, mark) = poll(&mut server, mark.unwrap());
    assert_eq!(texts(&second["inbox"]), ["6", "7"]);
    let line = server.connect("shim");
    server.frame(
        &line,
        ClientFrame::Bye {
            acks: vec![("bob".into(), mark.unwrap())],
        },
    );
    server.tell("ann", "bob", "8");
    assert_eq!(
        texts(&poll(&mut server, u64::MAX).0["inbox"]),
        ["8"],
        "a mark that was never given out takes nothing"
    );
    assert_eq!(server.ok("bob", "message_list", json!({}))["total"], 8);
}

#[test]
fn one_mark_acknowledges_both_a_loss_and_a_message() {
    let mut server = Server::new();
    server.hold("bob", ["a.rs"], 1);
    server.sleep(2);
    server.tell("ann", "bob", "hi");
    let line = server.connect("shim");
    let call = server.send(&line, "status", json!({"agent": "bob"}), Some(0));
    let (first, mark) = server.answer(call).unwrap();
    assert_has(
        &first,
        json!({"lost": [{"path": "a.rs"}], "inbox": [{"text": "hi"}]}),
    );
    let call = server.send(&line, "status", json!({"agent": "bob"}), mark);
    assert_has(&server.result(call), json!({"lost": null, "inbox": null}));
}

#[test]
fn text_is_not_altered_and_a_cut_is_marked() {
    let mut server = Server::new();
    let uuid = "123e4567-e89b-12d3-a456-426614174000";
    let (odd, long) = (" a\r\nb\0 ok: \"x\" ", "好".repeat(1_001));
    for text in [uuid, odd, &long] {
        server.tell(uuid, "bob", text);
    }
    let result = server.ok("bob", "status", json!({}));
    let cut = "好".repeat(1_000) + "…";
    assert_has(
        &result["inbox"],
        json!([{"from": uuid, "text": uuid}, {"text": odd, "truncated": null}, {"text": cut, "truncated": true}]),
    );
    assert!(prose("status", &result).contains("\n  >  a\n  > b\\u{0} ok: \"x\" \n"));
    assert_eq!(
        texts(&server.ok("bob", "message_list", json!({"with": uuid}))["messages"]),
        [&long, odd, uuid]
    );
    server.ok(
        "bob",
        "message_send",
        json!({"to": uuid, "text": "back", "reply_to": result["inbox"][0]["id"]}),
    );
    assert_eq!(server.inbox(uuid), ["back"]);
}

#[test]
fn a_mistyped_name_is_refused_and_no_agent_passes_for_the_system_or_another_keys() {
    let mut server = Server::new();
    server.inbox("bob");
    let send = |to| json!({"to": to, "text": "hi"});
    assert_has(
        &server.by("ann", "message_send", send("bbo")),
        json!({"status": "not_found", "active": ["ann", "bob"]}),
    );
    assert_eq!(
        server.ok("ann", "message_send", send("Bob"))["message"]["to"],
        "bob"
    );
    for name in ["leasehold", "Tirith", "*", "human"] {
        assert_has(
            &server.by(name, "message_send", send("bob")),
            json!({"field": "agent"}),
        );
    }
    assert_has(
        &server.call_with("other", "status", json!({"agent": "bob"})),
        json!({"inbox": null}),
    );
    server.ok("ann", "message_send", send("bob@other"));
    assert_eq!(server.inbox("bob").len(), 1);
    assert_has(
        &server.call_with("other", "status", json!({"agent": "bob"})),
        json!({"inbox": [{"text": "hi"}]}),
    );
}

#[test]
fn a_message_ends_every_kind_of_wait_and_a_claim_keeps_its_place() {
    let mut server = Server::new();
    server.hold("ann", ["a.rs"], 600);
    let claim = json!({"paths": ["a.rs"], "wait_secs": 100});
    let calls = [
        ("bob", "claim", claim.clone()),
        ("cy", "task_pull", json!({"wait_secs": 100})),
        ("dee", "message_list", json!({"wait_secs": 100})),
    ];
    let waits = calls.map(|(agent, tool, args)| server.begin(agent, tool, args));
    let reading = server.begin("eve", "read_messages", json!({"wait_secs": 100}));
    let script = server.begin(
        "run",
        "claim",
        json!({"paths": ["a.rs"], "wait_secs": 100, "inbox": false}),
    );
    server.project.unload();
    server.tell("ann", "*", "stop");
    for (wait, status) in waits.into_iter().zip(["conflict", "none", "ok"]) {
        assert_has(
            &server.result(wait),
            json!({"status": status, "inbox": [{"text": "stop"}]}),
        );
    }
    assert_has(
        &server.result(reading),
        json!({"messages": [{"text": "stop"}], "inbox": null}),
    );
    assert!(server.answer(script).is_none());

    server.tell("ann", "bob", "between two calls");
    assert_has(
        &server.by("bob", "claim", claim.clone()),
        json!({"position": 1, "inbox": [{"text": "between two calls"}]}),
    );
    let resumed = server.begin("bob", "claim", claim);
    server.ok("ann", "release", json!({}));
    assert_eq!(server.result(resumed)["status"], "ok");
    assert_eq!(server.inbox("run"), ["stop"]);
}

#[test]
fn a_broadcast_reaches_the_active_and_one_to_all_also_those_who_come_later() {
    let mut server = Server::new();
    server.inbox("gone");
    server.sleep(2 * 3_600);
    server.inbox("bob");
    assert_eq!(server.tell("ann", "*", "now")["audience"], json!(["bob"]));
    for number in 0..25 {
        server.ok("ann", "send_message", json!({"content": number}));
    }
    let mut read =
        |agent| texts(&server.ok(agent, "read_messages", json!({"limit": 200}))["messages"]);
    assert_eq!(
        (read("bob").len(), read("bob").len(), read("ann").len()),
        (26, 0, 0)
    );
    assert_eq!(
        read("late"),
        Vec::from_iter((5..25).map(|number| number.to_string()))
    );
}

#[test]
fn bridges_tools_share_the_messages_and_leases() {
    let mut server = Server::new();
    server.ok(
        "claude",
        "claim_files",
        json!({"files": ["a.rs"], "note": "api"}),
    );
    server.ok(
        "claude",
        "update_status",
        json!({"task": "old", "blockers": "none"}),
    );
    server.ok(
        "claude",
        "update_status",
        json!({"task": "api", "next_step": "tests"}),
    );
    assert!(
        server.ok(
            "claude",
            "send_message",
            json!({"content": "yours", "to": "codex"})
        )["note"]
            .is_string()
    );
    assert_has(
        &server.ok("codex", "update_status", json!({"task": "ui"})),
        json!({"unread": 1, "inbox": null}),
    );
    let peek = server.ok("codex", "bridge_overview", json!({"mark_read": false}));
    let statuses = json!([{"agent": "codex"}, {"agent": "claude", "task": "api", "blockers": ""}]);
    assert_has(
        &peek,
        json!({"statuses": statuses, "claims": [{"owner": "claude"}], "messages": [{"text": "yours"}]}),
    );
    let shown = prose("bridge_overview", &peek);
    assert!(
        ["> yours", "next_step (\"tests\")", "claude holds a.rs"]
            .iter()
            .all(|part| shown.contains(part)),
        "{shown}"
    );
    assert_eq!(
        texts(&server.ok("codex", "bridge_overview", json!({}))["messages"]),
        ["yours"]
    );
    assert_eq!(server.ok("codex", "read_messages", json!({}))["count"], 0);
    server.ok(
        "codex",
        "message_send",
        json!({"to": "claude", "text": "thanks"}),
    );
    assert_eq!(
        texts(&server.ok("claude", "read_messages", json!({"include_read": true}))["messages"]),
        ["yours", "thanks"]
    );
    assert!(server.inbox("claude").is_empty());
    assert_has(
        &server.by("codex", "send_message", json!({"content": " "})),
        json!({"field": "content"}),
    );
}

#[test]
fn old_messages_go_as_new_ones_come() {
    let mut server = Server::new();
    server.tell("ann", "bob", "old");
    let keys = server.rows_in("keys");
    server.sleep(31 * 86_400);
    server.tell("ann", "bob", "new");
    assert_eq!(
        (server.rows_in("records"), server.rows_in("keys")),
        (1, keys)
    );
    assert_eq!(server.inbox("bob"), ["new"]);
}

#[test]
fn early_mail_finds_its_name_in_any_case_and_listing_the_unread_delivers_them() {
    let mut server = Server::new();
    for number in 0..7 {
        server.ok(
            "ann",
            "send_message",
            json!({"to": "Codex", "content": number}),
        );
    }
    let listed = server.ok("codex", "message_list", json!({"unread": true}));
    assert_eq!((&listed["count"], listed.get("inbox")), (&json!(7), None));
    assert!(server.inbox("codex").is_empty());
}
