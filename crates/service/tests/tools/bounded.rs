//! Costly calls: each is answered or refused in bounded work, counted in rows and bytes.

use leasehold_service::Input;
use serde_json::{Value, json};

use crate::harness::{Server, assert_has, numbered};
use crate::protection::protect;

/// Names that have every trigram of the near misses, and match none of them.
fn long_names(first: usize) -> Vec<String> {
    let name = |n| format!("{n}{}.rs", "aaab".repeat(1_000));
    (first..first + 200).map(name).collect()
}

fn near_misses(first: usize) -> Vec<String> {
    let pattern = |n| format!("*{}b*.rs", "a".repeat(n));
    (first..first + 32).map(pattern).collect()
}

#[track_caller]
fn assert_too_much(result: &Value) {
    assert_eq!(result["status"], "invalid", "{result}");
    assert!(result.to_string().contains("40 million steps"), "{result}");
}

#[test]
fn a_claim_or_a_commit_that_takes_too_much_work_is_refused_by_name() {
    let mut server = Server::new();
    for first in [100, 132] {
        server.hold("ana", near_misses(first), 600);
    }
    assert_too_much(&server.call("claim", json!({"agent": "ben", "paths": long_names(0)})));
    let guard = |paths: Vec<String>| json!({"guard": {"origin": {"checkout": "b"}, "paths": paths, "deleted": false}});
    assert_too_much(&protect(&mut server, "team", guard(long_names(0))));
    // The next call has its own work.
    assert_eq!(
        protect(&mut server, "team", guard(numbered("f", 1_000)))["status"],
        "ok"
    );
    server.hold("ben", numbered("f", 1_000), 600);
}

#[test]
fn a_listing_is_whole_or_refused_and_the_log_goes_on_where_it_stopped() {
    let mut server = Server::new();
    let deep = |first: usize| {
        Vec::from_iter((first..first + 2).map(|n| format!("{}{n}.rs", "a/".repeat(1_900))))
    };
    server.hold("ana", vec![format!("{}b/first.rs", "a/".repeat(100))], 600);
    for first in (0..20).step_by(2) {
        server.hold("ana", deep(first), 600);
    }
    let path = format!("**/{}b/**/*.rs", "a/".repeat(100));
    assert_too_much(&server.call("claims_list", json!({"path": path, "all": true})));

    let (mut args, mut pages) = (json!({"path": path}), Vec::new());
    loop {
        let page = server.call("claims_log", args.clone());
        args["before"] = page["next_before"].clone();
        pages.push(page["count"].as_u64().unwrap());
        if args["before"].is_null() {
            break;
        }
    }
    assert!(
        pages.len() > 1 && pages.iter().sum::<u64>() == 1,
        "{pages:?}"
    );
}

#[test]
fn many_overdue_leases_are_free_at_once_and_their_holders_are_told_across_a_restart() {
    let mut server = Server::new();
    for (agent, count) in [("ana", 2_100), ("ben", 30)] {
        for path in numbered(agent, count) {
            server.hold(agent, vec![path], 60);
        }
    }
    server.now += 60_000;
    server.handle(Input::Alarm);
    assert_eq!(server.wake_at, Some(server.now));
    assert!(server.rows_in("lapses") <= 250);

    let told = server.call("status", json!({"agent": "ben"}));
    assert_has(&told, json!({"claims": 0, "paths": 0, "lost_more": 10}));
    assert_has(
        &told["lost"][0],
        json!({"path": "ben0.rs", "cause": "expired"}),
    );
    let taken = server.hold("cy", vec!["ana2099.rs"], 600);
    assert_has(&taken["previous_owner"], json!([{"owner": "ana"}]));

    server.restart();
    server.handle(Input::Alarm);
    server.sleep(1);
    assert_eq!(server.rows_in("lapses"), 2_130);
    assert_has(
        &server.call("status", json!({"agent": "ana"})),
        json!({"claims": 1, "lost_more": 1_980}),
    );
    assert_has(
        &server.call("status", json!({"agent": "ana"})),
        json!({"lost_more": 80}),
    );
}

#[test]
fn leases_of_every_size_come_back_after_a_restart_and_weigh_what_they_did() {
    let mut server = Server::new();
    for path in numbered("small", 1_100) {
        server.hold("ana", vec![path], 600);
    }
    server.hold("ben", numbered("Large", 1_000), 600);
    let state = |server: &Server| {
        let engine = server.project.engine().unwrap();
        (engine.snapshot(), engine.weight())
    };
    let before = state(&server);
    server.restart();
    server.handle(Input::Alarm);
    assert!(state(&server) == before);
}
