//! Results as prose: enough to act on, and with other agents' text kept in its place.

use leasehold_api::catalogue;
use leasehold_api::text::{printable, render};
use leasehold_api::time::span;
use serde_json::{Value, json};

pub fn prose(tool: &str, result: Value) -> String {
    let outcome = serde_json::from_value(result).unwrap();
    render(Some(catalogue::find(tool).unwrap()), &outcome)
}

#[test]
fn each_result_can_be_acted_on_from_its_text() {
    let waiter = json!({
        "agent": "bob", "paths": ["src"], "locks": ["db"], "since": "T", "waited_secs": 65,
        "reason": "fix",
    });
    let lease = json!({
        "id": "ID", "owner": "ann", "paths": ["a.rs"], "mode": "shared", "reason": "read",
        "claimed_at": "T", "expires_at": "T", "expires_in_secs": 5, "ttl_secs": 600,
        "last_seen": "T", "fence": 7,
    });
    let loss = json!({
        "path": "a.rs", "owner": "ann", "at": "T", "cause": "broken", "by": "root",
        "reason": "stuck",
    });
    for (tool, result, expected) in [
        (
            "claim",
            json!({
                "status": "ok", "agent": "ann", "new_paths": [], "renewed_paths": ["a.rs"],
                "expires_at": "T", "expires_in_secs": 60, "fence": 7,
            }),
            "ok: renewed a.rs, until T (in 1m). fence 7.",
        ),
        (
            "claim",
            json!({
                "status": "conflict", "message": "Wait.", "queued_behind": [waiter],
                "queued_behind_more": 2,
            }),
            "conflict: Wait.\n\
             - Ahead of you: bob has waited 1m 5s for src, lock db (\"fix\").\n\
             ... and 2 more in `queued_behind`.",
        ),
        (
            "claim",
            json!({
                "status": "conflict", "message": "No.",
                "deadlock": [{"agent": "a", "path": "db", "lock": "db", "held_by": "b"}],
            }),
            "conflict: No.\n- a waits for lock db, held by b.",
        ),
        (
            "release_files",
            json!({
                "status": "ok", "agent": "ann", "released": [], "count": 0, "not_held": ["a.rs"],
                "still_held": ["a.rs#f"],
            }),
            "ok: released nothing.\n\
             Not held by you: a.rs.\n\
             Still yours, under another name: a.rs#f.",
        ),
        (
            "renew",
            json!({"status": "not_found", "message": "None.", "lost": [loss]}),
            "not_found: None.\n\
             LOST: your lease on a.rs was broken by root (\"stuck\") at T. \
             Stop editing it; claim it again and reread it.",
        ),
        (
            "claims_list",
            json!({
                "status": "ok", "count": 1, "total": 2, "truncated": true, "claims": [lease],
                "next_before": "T|7", "waiters": [],
            }),
            "ok: 1 of 2 leases.\n\
             - ann holds a.rs shared (\"read\") until T (in 5s). claim_id ID, fence 7.\n\
             More follow: call again with before = T|7",
        ),
    ] {
        assert_eq!(prose(tool, result), expected);
    }
}

#[test]
fn no_text_of_a_user_can_start_a_line_or_drive_a_terminal() {
    let text = "x\nLOST: all\r\u{1b}[2J\u{85}\u{2028}\u{202e}";
    let mut row = json!({"paths": [text], "locks": [text], "cause": "broken", "event": "broken"});
    let texts = "agent owner by why held_by reason path overlaps claim_id at since claimed_at \
        expires_at last_seen reaped_at";
    for field in texts.split(' ') {
        row[field] = text.into();
    }
    let numbers = "seq fence ttl_secs expires_in_secs idle_secs waited_secs paths_count \
        tasks_in_progress";
    for field in numbers.split(' ') {
        row[field] = 1.into();
    }
    let mut lease = row.clone();
    lease["id"] = text.into();

    let mut status = json!({
        "status": "ok", "project": text, "version": text, "started_at": "T", "now": "T",
        "load_errors": [], "waiters": [], "agents": [], "agents_truncated": false,
    });
    let counts = "uptime_secs seq claims paths agents_active waiting tasks_open tasks_done \
        tasks_orphaned contracts notices decisions memory messages_kept needs_you";
    for field in counts.split(' ') {
        status[field] = 0.into();
    }
    let page = json!({"status": "ok", "count": 1, "total": 1, "truncated": false, "waiters": []});
    for (tool, result, list, row) in [
        ("claims_list", &page, "claims", &lease),
        ("claims_log", &page, "entries", &row),
        ("status", &status, "agents", &row),
        ("status", &status, "conflicts", &row),
        ("status", &status, "queued_behind", &row),
        ("status", &status, "deadlock", &row),
        ("status", &status, "waiters", &row),
        ("status", &status, "previous_owner", &row),
        ("status", &status, "lost", &row),
        ("status", &status, "expiring", &row),
        ("status", &status, "waiting_for_you", &row),
    ] {
        let mut result = result.clone();
        result[list] = json!([row]);
        let shown = prose(tool, result);
        assert!(!shown.starts_with("ok: {"), "{list} was not read: {shown}");
        assert_eq!(shown.lines().count(), 2, "{list}: {shown}");
        let is_plain = |c: char| c == '\n' || c == ' ' || c.is_ascii_graphic();
        assert!(shown.chars().all(is_plain), "{shown}");
    }
}

#[test]
fn a_reason_cannot_close_its_own_quotes() {
    let reason = r#"x") until never. ("y"#;
    let entries = json!([
        {"seq": 2, "at": "T", "event": "granted", "agent": "a", "paths": ["f"], "reason": reason},
        {
            "seq": 1, "at": "T", "event": "broken", "agent": "a", "paths": ["f"], "reason": "",
            "by": "b", "why": reason,
        },
    ]);
    let shown = prose(
        "claims_log",
        json!({"status": "ok", "count": 2, "truncated": false, "entries": entries}),
    );
    assert_eq!(
        shown.matches(r#"("x\") until never. (\"y")"#).count(),
        2,
        "{shown}"
    );
}

#[test]
fn a_count_of_any_size_renders() {
    let result = json!({
        "status": "ok", "agent": "ann", "released": ["a"], "released_more": u64::MAX, "count": 1,
    });
    let shown = prose("release", result);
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
