//! Grants, refusals, releases and renewals.

use leasehold_api::names::claim_id;
use serde_json::json;

use crate::harness::{START, Server, assert_has, numbered, prose};

#[test]
fn a_grant_gives_its_id_fence_and_deadline() {
    let grant = Server::new().call(
        "claim",
        json!({"agent": "ann", "paths": ["./Src//a.rs"], "locks": ["db"]}),
    );
    let expected = json!({
        "status": "ok", "agent": "ann", "claim_id": claim_id(START * 1_000),
        "new_paths": ["Src/a.rs"], "new_locks": ["db"], "renewed_paths": [],
        "expires_at": "2027-01-15T08:10:00.000Z", "expires_in_secs": 600, "fence": START * 1_000,
        "more": {"notices": 0, "contracts": 0, "decisions": 0, "memory": 0},
    });
    assert_eq!(grant, expected);
    let id = claim_id(START * 1_000);
    assert_eq!(
        prose("claim", &grant),
        format!(
            "ok: claimed Src/a.rs, lock db, until 2027-01-15T08:10:00.000Z (in 10m). claim_id {id}, fence 1800000000000000."
        )
    );
}

#[test]
fn a_refusal_names_the_holder_and_what_to_do_and_claims_nothing() {
    let mut server = Server::new();
    let held = server.call(
        "claim",
        json!({"agent": "ann", "paths": ["src"], "reason": "rename"}),
    );
    server.sleep(90);
    let refusal = server.call(
        "claim",
        json!({"agent": "bob", "paths": ["free.rs", "src/a.rs"]}),
    );
    let conflict = json!({
        "path": "src/a.rs", "overlaps": "src", "owner": "ann", "reason": "rename",
        "expires_at": "2027-01-15T08:10:00.000Z", "expires_in_secs": 510,
        "last_seen": "2027-01-15T08:00:00.000Z", "idle_secs": 90, "claim_id": held["claim_id"],
        "key_name": "team",
    });
    assert_eq!(refusal["conflicts"], json!([conflict]));
    assert_eq!(
        prose("claim", &refusal),
        "conflict: Nothing was claimed: ann holds a lease in the way. Do not edit these paths. \
         Work on something else, or call `claim` with `wait_secs` to queue.\n\
         - src/a.rs: ann holds src (\"rename\") until 2027-01-15T08:10:00.000Z (in 8m 30s); last seen 1m 30s ago. [key team]"
    );
    server.hold("cy", "free.rs", 60);
}

#[test]
fn a_refusal_over_many_files_is_short_and_says_that_it_is_cut() {
    let mut server = Server::new();
    server.call(
        "claim",
        json!({"agent": "ann", "paths": numbered("src/", 1_000), "reason": "r".repeat(2_000)}),
    );
    let refusal = server.call("claim", json!({"agent": "bob", "paths": ["src"]}));
    assert_has(
        &refusal,
        json!({"status": "conflict", "conflicts_truncated": true}),
    );
    assert!(refusal.to_string().len() < 36_000);
    assert!(prose("claim", &refusal).contains("More is in the way than is listed"));
}

#[test]
fn a_grant_of_long_names_counts_those_that_it_leaves_out() {
    let grant = Server::new().hold("ann", numbered(&"x".repeat(900), 1_000), 60);
    let listed = grant["new_paths"].as_array().unwrap().len();
    assert_eq!(grant["new_paths_more"], 1_000 - listed);
    assert!(grant.to_string().len() < 36_000);
    assert!(prose("claim", &grant).contains("and 980 more"));
}

#[test]
fn a_release_is_exact_and_all_or_nothing() {
    let mut server = Server::new();
    server.hold("ann", json!(["a.rs#F", "b.rs"]), 60);
    let refusal = server.call(
        "release",
        json!({"agent": "ann", "paths": ["a.rs", "b.rs"]}),
    );
    assert_has(
        &refusal,
        json!({"status": "not_found", "not_held": ["a.rs"], "still_held": ["a.rs#F"]}),
    );
    let all = server.call("release", json!({"agent": "ann"}));
    assert_eq!(
        all,
        json!({"status": "ok", "agent": "ann", "released": ["a.rs#F", "b.rs"], "count": 2})
    );
}

#[test]
fn a_release_says_when_more_is_still_held_than_it_lists() {
    let mut server = Server::new();
    server.hold("ann", numbered("src/", 300), 60);
    let refusal = server.call("release", json!({"agent": "ann", "paths": ["src"]}));
    assert_has(
        &refusal,
        json!({"status": "not_found", "still_held_truncated": true, "still_held_more": null}),
    );
    assert!(
        prose("release", &refusal)
            .ends_with("You hold more there than is listed; `claims_list` shows it all.")
    );
}

#[test]
fn release_files_passes_over_what_is_not_held() {
    let mut server = Server::new();
    let grant = server.call(
        "claim_files",
        json!({"agent": "ann", "project": "/repo", "files": ["/repo/a.rs"]}),
    );
    assert_has(
        &grant,
        json!({"new_paths": ["a.rs"], "expires_in_secs": 3_600}),
    );
    let released = server.call(
        "release_files",
        json!({"agent": "ann", "files": ["A.RS", "b.rs"]}),
    );
    assert_has(
        &released,
        json!({"status": "ok", "released": ["a.rs"], "not_held": ["b.rs"]}),
    );
}

#[test]
fn a_capped_length_is_reported() {
    let grant = Server::new().call(
        "claim_files",
        json!({"agent": "ann", "files": ["a.rs"], "ttl_minutes": 9_999}),
    );
    assert_eq!(grant["expires_in_secs"], 86_400);
    assert!(prose("claim_files", &grant).ends_with("`ttl_minutes` was capped at 1440 (24 hours)."));
}

#[test]
fn a_mistyped_argument_changes_nothing() {
    let mut server = Server::new();
    server.hold("ann", json!(["one", "two"]), 60);
    let before = server.rows_changed();
    let refusal = server.call("release", json!({"agent": "ann", "path": "one"}));
    assert_has(&refusal, json!({"status": "invalid", "field": "path"}));
    assert_has(
        &server.call("unlock", json!({})),
        json!({"status": "invalid", "field": "tool"}),
    );
    assert_eq!(server.rows_changed(), before);
}

#[test]
fn activity_renews_a_lease_up_to_its_age_limit_with_a_warning() {
    let mut server = Server::new();
    server.hold("ann", "a.rs", 10);
    let mut after = |secs, tool| {
        server.sleep(secs);
        server.call(tool, json!({"agent": "ann"}))
    };
    for _ in 0..3 {
        assert_has(&after(8, "status"), json!({"claims": 1, "expiring": null}));
    }
    assert_has(
        &after(8, "status"),
        json!({"expiring": [{"paths": ["a.rs"], "expires_in_secs": 8}]}),
    );
    assert_has(
        &after(0, "renew"),
        json!({"count": 1, "expires_in_secs": 10, "expiring": null}),
    );
    assert_has(
        &after(10, "renew"),
        json!({"status": "not_found", "lost": [{"path": "a.rs"}]}),
    );
}

#[test]
fn one_name_under_two_keys_is_two_agents() {
    let mut server = Server::new();
    let claim = json!({"agent": "worker", "paths": ["a.rs"], "request_id": "1"});
    assert_eq!(
        server.call_with("red", "claim", claim.clone())["agent"],
        "worker"
    );
    assert_has(
        &server.call_with("blue", "claim", claim),
        json!({"conflicts": [{"owner": "worker@red"}]}),
    );
    assert_has(
        &server.call_with("blue", "release", json!({"agent": "worker"})),
        json!({"agent": "worker@blue", "count": 0}),
    );
    assert_eq!(
        server.call_with("blue", "renew", json!({"agent": "worker"}))["status"],
        "not_found"
    );
    server.restart();
    assert_has(
        &server.call("claims_list", json!({})),
        json!({"claims": [{"owner": "worker@red"}]}),
    );
}
