//! The queue, shared leases, patterns, locks, transfers and breaks.

use std::time::Duration;

use crate::support::*;

fn each_transport(check: impl Fn(&Sandbox, &dyn Fn() -> Shim)) {
    for transport in TRANSPORTS {
        let sandbox = Sandbox::new();
        check(&sandbox, &|| sandbox.shim_over(transport));
    }
}

#[test]
fn nobody_passes_a_waiter_except_those_it_waits_for() {
    each_transport(|sandbox, new_shim| {
        let mut shim = new_shim();
        shim.claim("a", "src/a").ok();
        let waiting = shim.begin_wait("b", "src");
        sandbox.await_waiters(1);
        shim.claim("c", "src/c")
            .is(json!({"status": "conflict", "conflicts": [], "queued_behind": [{"agent": "b", "paths": ["src"]}]}));
        shim.claim("c", "docs").ok();
        shim.claim("a", "src/b")
            .is(json!({"status": "ok", "waiting_for_you": [{"agent": "b"}]}));
        shim.call("status", json!({}))
            .is(json!({"waiting": 1, "waiters": [{"agent": "b", "position": 1}]}));
        shim.release("a").ok();
        shim.finish(waiting).ok();
    });
}

#[test]
fn a_wait_that_would_close_a_cycle_is_refused_with_the_cycle() {
    each_transport(|sandbox, new_shim| {
        let mut shim = new_shim();
        shim.claim("a", "x").ok();
        shim.claim("b", "y").ok();
        let waiting = shim.begin_wait("a", "y");
        sandbox.await_waiters(1);
        let refused = shim.begin_wait("b", "x");
        let cycle = json!([{"agent": "b", "path": "x", "held_by": "a"}, {"agent": "a", "path": "y", "held_by": "b"}]);
        shim.finish(refused)
            .is(json!({"status": "conflict", "deadlock": cycle}));
        shim.release("b").ok();
        shim.finish(waiting).ok();

        let shared = ["c", "d"].map(|agent| {
            shim.call(
                "claim",
                json!({"agent": agent, "paths": ["z"], "mode": "shared"}),
            )
            .ok()
        });
        let upgrading = shim.begin_wait("c", "z");
        sandbox.await_waiters(1);
        let refused = shim.begin_wait("d", "z");
        shim.finish(refused)
            .is(json!({"status": "conflict", "deadlock": [{"agent": "d"}, {"agent": "c"}]}));
        shim.release("d").ok();
        assert!(shim.finish(upgrading).ok()["fence"].as_u64() > shared[1]["fence"].as_u64());
    });
}

#[test]
fn release_expiry_break_exit_and_a_leaving_waiter_each_wake_the_next() {
    each_transport(|sandbox, new_shim| {
        let mut waiter = new_shim();
        for cause in ["release", "expiry", "break", "exit", "leaving"] {
            let mut holder = new_shim();
            let held = holder
                .call("claim", json!({"paths": [format!("{cause}/a")]}))
                .ok();
            let earlier = (cause == "leaving").then(|| holder.begin_wait("earlier", cause));
            sandbox.await_waiters(earlier.iter().len());
            let waiting = waiter.begin_wait(
                "next",
                &format!("{cause}/{}", if earlier.is_some() { "b" } else { "a" }),
            );
            sandbox.await_waiters(earlier.iter().len() + 1);
            match cause {
                "release" => drop(holder.call("release", json!({})).ok()),
                "expiry" => drop(
                    holder
                        .call("claim", json!({"paths": ["expiry/a"], "ttl_secs": 1}))
                        .ok(),
                ),
                "break" => drop(
                    sandbox
                        .cli(&["break", held["claim_id"].as_str().unwrap(), "-m", "stuck"])
                        .exits(0),
                ),
                "exit" => drop(holder.close()),
                _ => holder.cancel(earlier.unwrap()),
            }
            waiter.finish(waiting).ok();
        }
    });
}

#[test]
fn a_waiter_that_cancels_or_goes_away_is_never_granted() {
    each_transport(|sandbox, new_shim| {
        for how in ["cancel", "close", "kill"] {
            let (mut shim, mut leaver) = (new_shim(), new_shim());
            shim.claim("a", how).ok();
            let first = leaver.begin_wait("b", how);
            sandbox.await_waiters(1);
            let second = shim.begin_wait("c", how);
            sandbox.await_waiters(2);
            match how {
                "cancel" => leaver.cancel(first),
                "close" => drop(leaver.close()),
                _ => leaver.process.kill().unwrap(),
            }
            eventually("b has left the queue", || sandbox.waiters().len() == 1);
            shim.release("a").ok();
            let granted = shim.finish(second).ok();
            let released = shim.call("claims_log", json!({"owner": "a", "limit": 1}));
            assert_eq!(
                millis(&granted["expires_at"]),
                millis(&released["entries"][0]["at"]) + 600_000
            );
        }
    });
}

#[test]
fn a_cancel_that_crosses_its_grant_takes_nothing_from_the_retry() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    for round in 0..20 {
        let path = format!("r{round}");
        let first = shim.begin("claim", json!({"agent": "a", "paths": [path]}));
        shim.cancel(first);
        shim.claim("a", &path).ok();
    }
    shim.call("status", json!({})).is(json!({"paths": 20}));
}

#[test]
fn a_kept_place_holds_others_back_and_is_granted_only_on_resumption() {
    each_transport(|_, new_shim| {
        let mut shim = new_shim();
        shim.claim("a", "x").ok();
        let keeping = json!({"agent": "b", "paths": ["x"], "wait_secs": 1, "keep_place": true});
        shim.call("claim", keeping.clone())
            .is(json!({"status": "conflict", "position": 1, "place_kept_until": "*"}));
        shim.release("a").ok();
        shim.claim("c", "x")
            .is(json!({"status": "conflict", "queued_behind": [{"agent": "b", "kept": true}]}));
        shim.call("claims_list", json!({"all": true}))
            .is(json!({"total": 0}));
        shim.call("claim", keeping).ok();
    });
}

#[test]
fn patterns_conflict_exactly_when_some_path_matches_both() {
    each_transport(|_, new_shim| {
        let mut shim = new_shim();
        for (one, other, status) in [
            ("src/**", "src/app.rs", "conflict"),
            ("src/*/test.py", "src/api/*", "conflict"),
            ("**/*.rs", "docs/", "conflict"),
            ("**/*.rs", "README.md", "ok"),
            ("**/*.rs", "**/*.md", "ok"),
            ("src/auth", "src/authz", "ok"),
        ] {
            for (first, second) in [(one, other), (other, one)] {
                shim.claim("a", first).ok();
                assert_eq!(
                    shim.claim("b", second)["status"],
                    status,
                    "{first} then {second}"
                );
                shim.release("a").ok();
                shim.release("b").ok();
            }
        }
    });
}

#[test]
fn locks_are_atomic_with_paths_and_apart_from_them() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    shim.call("claim", json!({"agent": "a", "locks": ["db-migrations"]}))
        .is(json!({"new_locks": ["db-migrations"]}));
    shim.call(
        "claim",
        json!({"agent": "b", "paths": ["x"], "locks": ["DB-Migrations"]}),
    )
    .has_status("conflict");
    shim.claim("c", ".").ok();
    shim.call("release", json!({"agent": "a", "locks": "db-migrations"}))
        .is(json!({"released_locks": ["db-migrations"]}));
}

#[test]
fn a_break_is_for_admins_is_told_and_spares_the_next_holder() {
    each_transport(|sandbox, new_shim| {
        let mut shim = new_shim();
        let held = shim.claim("a", "x").ok();
        let id = held["claim_id"].as_str().unwrap();
        shim.call("claim_break", json!({"claim_id": id, "reason": "mine now"}))
            .has_status("denied");
        sandbox.cli(&["break", id, "-m", "stuck"]).exits(0);
        let next = shim.claim("b", "x").ok();
        sandbox.cli(&["break", id, "-m", "stuck"]).exits(3);
        shim.call("claim_check", json!({"claim_id": next["claim_id"]}))
            .is(json!({"status": "ok", "owner": "b"}));
        shim.call("renew", json!({"agent": "a"})).is(
            json!({"lost": [{"path": "x", "cause": "broken", "by": "admin", "reason": "stuck"}]}),
        );
    });
}

#[test]
fn a_transfer_raises_the_fence_and_changes_the_holder() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    let held = shim.claim("a", "x").ok();
    shim.call(
        "claim_transfer",
        json!({"agent": "c", "claim_id": held["claim_id"], "to": "c"}),
    )
    .has_status("denied");
    let moved = shim
        .call(
            "claim_transfer",
            json!({"agent": "a", "claim_id": held["claim_id"], "to": "b"}),
        )
        .is(json!({"owner": "b"}));
    assert!(moved["fence"].as_u64() > held["fence"].as_u64());
    shim.call(
        "claim_check",
        json!({"claim_id": held["claim_id"], "fence": held["fence"]}),
    )
    .has_status("conflict");
    shim.claim("a", "x").has_status("conflict");
    shim.release("b").is(json!({"released": ["x"]}));
}

#[test]
fn an_object_hibernates_under_a_waiter_and_writes_nothing_meanwhile() {
    let sandbox = Sandbox::with_faults();
    let (mut holder, mut waiter) = (sandbox.shim(), sandbox.shim());
    holder.claim("a", "x").ok();
    let waiting = waiter.send(
        "tools/call",
        json!({"name": "claim", "arguments": {"paths": ["x"], "wait_secs": 80}, "_meta": {"progressToken": "p"}}),
    );
    waiter
        .next_where(|message| message["method"] == "notifications/progress")
        .is(json!({"params": {"progressToken": "p"}}));
    // The object wakes once more, to report its calls to the tenant.
    std::thread::sleep(Duration::from_secs(7));
    let before = sandbox.arm("none", 0);
    // The runtime hibernates an object after 10 idle seconds.
    std::thread::sleep(Duration::from_secs(14));
    assert_eq!(sandbox.arm("none", 0), before);
    sandbox.shim().claim("a", "x").has_status("conflict");
    holder.release("a").ok();
    waiter.finish(waiting).ok();
    assert_eq!(
        sandbox.arm("none", 0)["constructed"],
        before["constructed"].as_u64().unwrap() + 1
    );
    assert!(
        waiter
            .unread
            .iter()
            .filter(|message| message["method"] == "notifications/progress")
            .count()
            >= 2
    );
}
