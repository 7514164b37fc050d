//! Pools, slots, scopes and numbers, as their callers see them.

use leasehold_api::scopes::TENANT_PROJECT;
use serde_json::{Value, json};

use crate::harness::*;

fn take_port(server: &mut Server, agent: &str) -> Value {
    server.call(
        "claim",
        json!({"agent": agent, "any_of": [3000, 3001, 3002]}),
    )["chosen"]
        .clone()
}

#[test]
fn an_agent_gets_the_member_that_it_last_had_also_after_a_restart() {
    let mut server = Server::new();
    assert_eq!(take_port(&mut server, "a"), json!(["3000"]));
    assert_eq!(take_port(&mut server, "b"), json!(["3001"]));
    for agent in ["a", "b"] {
        server.call("release", json!({"agent": agent}));
    }
    server.restart();
    assert_eq!(take_port(&mut server, "b"), json!(["3001"]));
    assert_eq!(take_port(&mut server, "c"), json!(["3000"]));
    assert_eq!(take_port(&mut server, "a"), json!(["3002"]));
}

#[test]
fn a_slot_is_shown_waited_for_and_released_under_its_locks_name() {
    let mut server = Server::new();
    let slot = |agent: &str| json!({"agent": agent, "locks": ["tests"], "slots": "2"});
    server.call("claim", slot("a"));
    let second = server.call("claim", slot("b"));
    assert_has(&second, json!({"new_locks": ["tests"], "chosen": ["2"]}));
    let refusal = prose("claim", &server.call("claim", slot("c")));
    assert!(
        refusal.contains("Do not use what these locks guard"),
        "{refusal}"
    );
    let wait = server.wait(json!({"agent": "c", "locks": ["tests"], "slots": 2, "wait_secs": 60}));
    server.project.unload();
    let listing = prose(
        "claims_list",
        &server.call("claims_list", json!({"all": true})),
    );
    assert!(listing.contains("b holds lock tests (slot 2)"), "{listing}");
    assert!(
        listing.contains("for lock tests (1 of 2 slots)"),
        "{listing}"
    );
    let released = server.call("release", json!({"agent": "b", "locks": ["TESTS"]}));
    assert_has(&released, json!({"released_locks": ["tests"]}));
    assert_has(&server.result(wait), json!({"chosen": ["2"]}));
}

#[test]
fn a_replayed_grant_says_that_its_member_has_gone() {
    let mut server = Server::new();
    let claim = json!({"agent": "a", "any_of": ["x", "y"], "request_id": "r"});
    server.call("claim", claim.clone());
    server.call("release", json!({"agent": "a"}));
    let replay = server.call("claim", claim);
    assert_has(&replay, json!({"chosen": ["x"]}));
    assert_eq!(column(&replay["lost"], "lock"), json!(["x"]));
}

#[test]
fn a_wider_scope_has_only_locks_and_a_claim_has_one_scope() {
    let mut tenant = Server::named(TENANT_PROJECT);
    let staging = json!({"agent": "a", "locks": ["staging"], "scope": "Tenant"});
    assert_has(
        &tenant.call("claim", staging.clone()),
        json!({"scope": "tenant"}),
    );
    let mixed = tenant.call(
        "claim",
        json!({"agent": "a", "paths": ["a.rs"], "locks": ["x"]}),
    );
    assert!(
        mixed["message"]
            .as_str()
            .unwrap()
            .contains("one claim has one scope")
    );
    let task = tenant.call("task_create", json!({"agent": "a", "title": "t"}));
    assert_has(&task, json!({"status": "invalid", "field": "tool"}));
    assert_has(
        &Server::new().call("claim", staging),
        json!({"field": "scope"}),
    );
}

#[test]
fn a_number_is_handed_out_once_and_a_retry_gets_the_same() {
    let mut server = Server::new();
    let next = |server: &mut Server, mut args: Value| {
        args["agent"] = "a".into();
        server.call("sequence_next", args)
    };
    assert_eq!(next(&mut server, json!({"name": "adr"}))["number"], 1);
    let keyed = json!({"name": " ADR ", "at_least": "40", "request_id": "r"});
    assert_eq!(next(&mut server, keyed.clone())["number"], 40);
    server.restart();
    assert_eq!(next(&mut server, keyed)["number"], 40);
    assert_eq!(
        next(&mut server, json!({"name": "adr", "at_least": 7}))["number"],
        41
    );
    assert_eq!(next(&mut server, json!({"name": "other"}))["number"], 1);
    let last = json!({"name": "end", "at_least": leasehold_api::numbers::NUMBER_MAX});
    assert_eq!(next(&mut server, last.clone())["status"], "ok");
    assert_eq!(next(&mut server, last)["field"], "name");
    assert_eq!(
        next(&mut server, json!({"name": "x", "at_least": -1}))["field"],
        "at_least"
    );
}
