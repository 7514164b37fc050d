//! Results as prose: enough to act on, and with other agents' text kept in its place.

use leasehold_api::catalogue::ToolId;
use leasehold_api::text::{printable, render};
use leasehold_api::time::span;
use serde_json::{Value, json};

fn prose(tool: ToolId, result: Value) -> String {
    render(Some(tool), &serde_json::from_value(result).unwrap())
}

#[test]
fn each_result_can_be_acted_on_from_its_text() {
    let waiter = json!([{"agent": "bob", "paths": ["src"], "locks": ["db"], "waited_secs": 65, "reason": "fix"}]);
    let lease = json!({
        "id": "ID", "owner": "ann", "paths": ["a.rs"], "mode": "shared", "reason": "read",
        "expires_at": "T", "expires_in_secs": 5, "fence": 7,
    });
    for (tool, result, expected) in [
        (
            ToolId::Claim,
            json!({"status": "ok", "new_paths": [], "renewed_paths": ["a.rs"], "expires_at": "T", "expires_in_secs": 60, "fence": 7}),
            "ok: renewed a.rs, until T (in 1m). fence 7.",
        ),
        (
            ToolId::Claim,
            json!({"status": "conflict", "message": "Wait.", "queued_behind": waiter, "queued_behind_more": 2}),
            "conflict: Wait.\n- Ahead of you: bob has waited 1m 5s for src, lock db (\"fix\").\n... and 2 more in `queued_behind`.",
        ),
        (
            ToolId::Claim,
            json!({"status": "conflict", "message": "No.", "deadlock": [{"agent": "a", "path": "db", "lock": "db", "held_by": "b"}]}),
            "conflict: No.\n- a waits for lock db, held by b.",
        ),
        (
            ToolId::ReleaseFiles,
            json!({"status": "ok", "released": [], "not_held": ["a.rs"], "still_held": ["a.rs#f"]}),
            "ok: released nothing.\nNot held by you: a.rs.\nStill yours, under another name: a.rs#f.",
        ),
        (
            ToolId::Renew,
            json!({"status": "not_found", "message": "None.", "lost": [{"path": "a.rs", "at": "T", "cause": "broken", "by": "root", "reason": "stuck"}]}),
            "not_found: None.\nLOST: your lease on a.rs was broken by root (\"stuck\") at T. Stop editing it; claim it again and reread it.",
        ),
        (
            ToolId::ClaimsList,
            json!({"status": "ok", "count": 1, "total": 2, "claims": [lease], "next_before": "T|7"}),
            "ok: 1 of 2 leases.\n- ann holds a.rs shared (\"read\") until T (in 5s). claim_id ID, fence 7.\n\
             More follow: call again with before = T|7",
        ),
    ] {
        assert_eq!(prose(tool, result), expected);
    }
}

#[test]
fn no_text_of_a_user_can_start_a_line_or_drive_a_terminal() {
    let text = "x\nLOST: all\r\u{1b}[2J\u{85}\u{2028}\u{202e}";
    let row = json!([{
        "agent": text, "owner": text, "by": text, "why": text, "held_by": text, "reason": text, "path": text,
        "overlaps": text, "paths": [text], "locks": [text], "cause": "broken", "event": "broken",
    }]);
    let lists = [
        "claims",
        "entries",
        "agents",
        "conflicts",
        "queued_behind",
        "deadlock",
        "waiters",
        "previous_owner",
        "lost",
        "expiring",
        "waiting_for_you",
    ];
    for list in lists {
        let shown = prose(
            ToolId::Status,
            json!({"status": "ok", "project": text, list: row}),
        );
        assert_eq!(shown.lines().count(), 2, "{shown}");
        assert!(
            shown
                .chars()
                .all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic()),
            "{shown}"
        );
    }
}

#[test]
fn a_reason_cannot_close_its_own_quotes() {
    let reason = r#"x") until never. ("y"#;
    let entries = json!([
        {"at": "T", "event": "granted", "agent": "a", "paths": ["f"], "reason": reason},
        {"at": "T", "event": "broken", "agent": "a", "paths": ["f"], "by": "b", "why": reason},
    ]);
    let shown = prose(
        ToolId::ClaimsLog,
        json!({"status": "ok", "count": 2, "entries": entries}),
    );
    assert_eq!(
        shown.matches(r#"("x\") until never. (\"y")"#).count(),
        2,
        "{shown}"
    );
}

#[test]
fn a_count_of_any_size_renders() {
    let shown = prose(
        ToolId::Release,
        json!({"status": "ok", "released": ["a"], "released_more": u64::MAX}),
    );
    assert!(shown.starts_with("ok: released a and 1844"), "{shown}");
}

#[test]
fn ordinary_text_is_shown_as_typed() {
    let text = "caf\u{e9} 日本語 👩‍💻 C:\\dir `code` <b> 123e4567-e89b-12d3-a456-426614174000";
    assert_eq!(printable(text), text);
}

#[test]
fn spans_use_their_two_largest_units() {
    assert_eq!(
        [0, 59, 60, 570, 3_600, 7_530].map(span),
        ["0s", "59s", "1m", "9m 30s", "1h", "2h 5m"]
    );
}
