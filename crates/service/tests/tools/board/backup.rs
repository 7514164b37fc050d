//! The board in a backup.

use leasehold_api::wire::Backup;
use serde_json::json;

use super::*;
use crate::backups::{export, import, step};

#[test]
fn a_restored_board_answers_as_the_original_does() {
    let mut server = Server::new();
    let first = server.task(json!({"title": "first", "paths": ["src"]}));
    server.task(json!({"title": "second", "depends_on": [first]}));
    server.ok("ann", "task_pull", json!({}));
    server.ok(
        "ann",
        "memory_write",
        json!({"title": "缓存", "body": "b", "paths": ["src"]}),
    );
    server.ok(
        "ann",
        "decision_record",
        json!({"title": "D", "decision": "integers"}),
    );
    server.ok("ann", "update_status", json!({"task": "t"}));
    for _ in 0..3 {
        server.ok(
            "ann",
            "contract_publish",
            json!({"name": "C", "kind": "cli", "shape": {}, "consumers": ["src"]}),
        );
    }
    server.tell("ann", "bob", "read");
    server.inbox("bob");
    server.tell("ann", "bob", "unread");
    server.tell("ann", "human", "help");
    assert_eq!(
        step(&mut server, Backup::Begin { format: 1 })["status"],
        "conflict"
    );
    let mut copy = import(export(&mut server, |_, _| {}));
    for (tool, args) in [
        ("bridge_overview", json!({})),
        ("task_pull", json!({})),
        ("memory_search", json!({"query": "缓存"})),
        ("decision_list", json!({"query": "integer"})),
        ("escalation_list", json!({})),
        ("claim", json!({"paths": ["src/a.rs"]})),
        ("status", json!({"verbose": true})),
    ] {
        assert_eq!(
            copy.by("bob", tool, args.clone()),
            server.by("bob", tool, args),
            "{tool}"
        );
    }
    assert_eq!(copy.rows_in("keys"), server.rows_in("keys"));
}

#[test]
fn a_note_that_changes_during_an_export_is_restored_once_and_a_damaged_row_is_refused() {
    let mut server = Server::new();
    for title in 0..6 {
        server.ok(
            "ann",
            "memory_write",
            json!({"title": title, "body": "x ".repeat(60_000)}),
        );
    }
    let mut is_edited = false;
    let rows = export(&mut server, |server, page| {
        if page[0].0 == "records" && !std::mem::replace(&mut is_edited, true) {
            assert!(page.len() < 6, "a page is bounded in bytes");
            for title in 0..6 {
                server.ok(
                    "ann",
                    "memory_write",
                    json!({"title": title, "body": "edited"}),
                );
            }
        }
    });
    let mut copy = import(rows);
    assert_eq!(copy.call("status", json!({}))["memory"], 6);
    // Only the one that the first page had no room for.
    assert_eq!(
        copy.call("memory_search", json!({"query": "edited"}))["count"],
        1
    );

    let mut fresh = Server::new();
    step(&mut fresh, Backup::Begin { format: 1 });
    for cells in [json!([4_u64 << 32, "{}"]), json!([1, "{}"])] {
        let rows = vec![("records".to_owned(), cells.as_array().unwrap().clone())];
        assert_eq!(step(&mut fresh, Backup::Rows(rows))["status"], "invalid");
    }
}
