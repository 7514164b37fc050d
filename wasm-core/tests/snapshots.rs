//! Snapshots that must be read, and those that must not.

use leasehold_core::json::JsonEngine;
use leasehold_core::{Engine, Snapshot, SnapshotError, limits};
use serde_json::{Value, json};

/// Written by the first version. It must stay readable.
const VERSION_1: &str = include_str!("snapshot-v1.json");

fn error_after(pointer: &str, value: Value) -> String {
    let mut saved: Value = serde_json::from_str(VERSION_1).unwrap();
    *saved.pointer_mut(pointer).unwrap() = value;
    JsonEngine::restore(&saved.to_string())
        .expect_err(pointer)
        .to_string()
}

#[test]
fn version_1_is_read_and_written() {
    let written: Value =
        serde_json::from_str(&JsonEngine::restore(VERSION_1).unwrap().snapshot()).unwrap();
    assert_eq!(written, serde_json::from_str::<Value>(VERSION_1).unwrap());
}

#[test]
fn every_truncation_is_refused() {
    for end in 0..VERSION_1.trim_end().len() {
        assert!(
            JsonEngine::restore(&VERSION_1[..end])
                .unwrap_err()
                .to_string()
                .starts_with("snapshot is corrupt")
        );
    }
}

#[test]
fn a_contradiction_is_refused_and_named() {
    let seat = json!({ "id": 9, "holder": { "agent": "Z" }, "active_at": 0, "renewed_at": 0 });
    let names = |stored: Value| {
        (
            "/state/leases/1/resources",
            stored,
            "lease 2 has a malformed or repeated name",
        )
    };
    for (pointer, value, message) in [
        (
            "/version",
            json!(3),
            "has version 3; this engine reads versions 1 to 2",
        ),
        ("/state/leases", json!({}), "is corrupt"),
        ("/state/last_fence", json!(u64::MAX), "out of range"),
        ("/state/waiters/0/until", json!(u64::MAX), "out of range"),
        (
            "/state/last_fence",
            json!(1),
            "lease 2 has a fence below its id or above the last fence",
        ),
        ("/state/leases/1/id", json!(1), "two lease ids are the same"),
        ("/state/leases/1/fence", json!(1), "two fences are the same"),
        (
            "/state/leases/1/seat",
            json!(1),
            "lease 2 is in another holder's seat",
        ),
        (
            "/state/leases/1/ttl_ms",
            json!(0),
            "lease 2 has a length out of range",
        ),
        (
            "/state/leases/1/reason",
            json!("r".repeat(limits::REASON_BYTES + 1)),
            "lease 2 has too long a reason",
        ),
        (
            "/state/leases/1/resources",
            json!([]),
            "lease 2 has no resources",
        ),
        (
            "/state/leases/1/resources",
            json!([{ "path": "SRC/b.rs" }]),
            "leases 1 and 2 give one resource to two agents",
        ),
        names(json!([{ "path": "x/../src" }])),
        names(json!([{ "path": "src\\b.rs" }])),
        names(json!([{ "symbol": ["", "S"] }])),
        names(json!([{ "lock": "a\0" }])),
        names(json!([{ "path": "x" }, { "path": "X" }])),
        ("/state/seats", json!([seat]), "seat 9 has no lease"),
        (
            "/state/seats",
            json!([seat, seat]),
            "two seat ids are the same",
        ),
        (
            "/state/sessions",
            json!([{ "id": "s" }, { "id": "s" }]),
            "two session ids are the same",
        ),
        (
            "/state/waiters/0/claim/ttl_ms",
            json!(0),
            "waiter 1 has a claim that could not have been queued",
        ),
    ] {
        let error = error_after(pointer, value);
        assert!(error.contains(message), "{pointer}: {error}");
    }
}

#[test]
fn a_snapshot_past_a_limit_is_refused() {
    let mut saved: Value = serde_json::from_str(VERSION_1).unwrap();
    let mut snapshot: Snapshot = serde_json::from_value(saved["state"].take()).unwrap();
    snapshot.waiters = vec![snapshot.waiters[0].clone(); limits::WAITERS + 1];
    assert_eq!(
        Engine::try_restore(snapshot).unwrap_err(),
        SnapshotError::TooLarge
    );
}

#[test]
fn a_restored_waiter_that_nothing_blocks_is_granted() {
    let mut saved: Value = serde_json::from_str(VERSION_1).unwrap();
    saved["state"]["waiters"][0]["claim"]["resources"] = json!([{ "path": "free" }]);
    let step = JsonEngine::restore(&saved.to_string())
        .unwrap()
        .apply("600", r#"{"op":"tick"}"#)
        .unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&step).unwrap()["answers"][0]["status"],
        "granted"
    );
}
