//! What survives a killed server, a killed client and a lost reply.

use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

#[test]
fn a_restart_changes_no_holder_deadline_or_order() {
    for transport in TRANSPORTS {
        let sandbox = Sandbox::new();
        let held = sandbox
            .call(
                "claim_files",
                json!({"agent": "holder", "files": ["hot"], "ttl_minutes": 2}),
            )
            .ok();
        let mut shims: Vec<Shim> = (0..3).map(|_| sandbox.shim_over(transport)).collect();
        let mut waits = Vec::new();
        for number in 0..12 {
            waits.push(shims[number % 3].begin_wait(&format!("w{number}"), "hot"));
            sandbox.await_waiters(number + 1);
        }
        for _ in 0..2 {
            sandbox.kill_server();
            sandbox.await_waiters(12);
        }
        sandbox
            .call("claims_list", json!({"all": true}))
            .is(json!({"claims": [{"owner": "holder", "expires_at": held["expires_at"]}]}));
        sandbox.call("release", json!({"agent": "holder"})).ok();
        let mut fence = held["fence"].as_u64();
        for (number, wait) in waits.into_iter().enumerate() {
            let granted = shims[number % 3].finish(wait).ok();
            assert!(
                granted["fence"].as_u64() > fence,
                "w{number} was served out of order"
            );
            fence = granted["fence"].as_u64();
            if number == 5 {
                sandbox.kill_server();
            }
            shims[number % 3]
                .release(&format!("w{number}"))
                .is(json!({"released": ["hot"]}));
        }
    }
}

#[test]
fn a_call_whose_reply_is_lost_takes_effect_once() {
    for transport in TRANSPORTS {
        let sandbox = Sandbox::new();
        let proxy = Proxy::to(&sandbox);
        let mut shim = proxy.shim(&sandbox, transport);
        let claim = json!({"agent": "a", "paths": ["x"], "request_id": "first"});
        proxy.state.results_to_lose.store(2, SeqCst);
        let granted = shim
            .call("claim", claim.clone())
            .is(json!({"status": "ok", "new_paths": ["x"]}));
        assert_eq!(proxy.state.results_to_lose.swap(1, SeqCst), 0);
        shim.call("release", json!({"agent": "a", "paths": ["x"]}))
            .is(json!({"status": "ok", "released": ["x"]}));
        shim.call("claim", claim)
            .is(json!({"claim_id": granted["claim_id"], "fence": granted["fence"], "lost": [{"path": "x"}]}));
        shim.call("claims_log", json!({}))
            .is(json!({"entries": [{"event": "released"}, {"event": "granted", "fence": granted["fence"]}]}));
        shim.call("claims_list", json!({"all": true}))
            .is(json!({"total": 0}));
    }
}

#[test]
fn a_killed_holders_lease_passes_on_at_its_deadline_with_no_other_traffic() {
    std::thread::scope(|scope| {
        for transport in TRANSPORTS {
            scope.spawn(move || {
                let sandbox = Sandbox::new();
                // Long enough for the object to hibernate, so that only the alarm can do it.
                let held = sandbox
                    .shim_over(transport)
                    .call("claim", json!({"paths": ["x"], "ttl_secs": 15}))
                    .ok();
                let mut waiter = sandbox.shim_over(transport);
                let waiting = waiter.begin_wait("b", "x");
                let granted = waiter.finish(waiting).is(
                    json!({"status": "ok", "previous_owner": [{"reaped_at": held["expires_at"]}]}),
                );
                let late_by = (millis(&granted["expires_at"]) - 600_000)
                    .checked_sub(millis(&held["expires_at"]));
                assert!(
                    late_by.is_some_and(|ms| ms < 30_000),
                    "the waiter's own time-out granted it"
                );
            });
        }
    });
}

#[test]
fn lost_survives_a_restart_and_a_dropped_reply() {
    let sandbox = Sandbox::new();
    let proxy = Proxy::to(&sandbox);
    let mut shim = proxy.shim(&sandbox, "websocket");
    shim.call(
        "claim",
        json!({"agent": "u", "paths": ["x"], "ttl_secs": 1}),
    )
    .ok();
    sandbox
        .call(
            "claim",
            json!({"agent": "v", "paths": ["x"], "wait_secs": 30}),
        )
        .ok();
    sandbox.kill_server();
    proxy.follow(&sandbox);
    proxy.state.results_to_lose.store(1, SeqCst);
    shim.call("claims_list", json!({"agent": "u"}))
        .is(json!({"lost": [{"path": "x", "owner": "u"}]}));
    assert!(
        shim.call("claims_list", json!({"agent": "u"}))
            .get("lost")
            .is_none()
    );
}

#[test]
fn where_no_websocket_gets_through_the_shim_uses_http() {
    let sandbox = Sandbox::new();
    let proxy = Proxy::to(&sandbox);
    proxy.state.refuse_sockets.store(true, SeqCst);
    proxy.shim(&sandbox, "auto").claim("a", "x").ok();
}

#[test]
fn a_server_that_goes_silent_gives_unavailable_and_then_serves_again() {
    std::thread::scope(|scope| {
        for transport in TRANSPORTS {
            scope.spawn(move || {
                let sandbox = Sandbox::new();
                let proxy = Proxy::to(&sandbox);
                let mut shim = proxy.shim(&sandbox, transport);
                shim.claim("a", "x").ok();
                proxy.state.silent.store(true, SeqCst);
                shim.claim("a", "y").has_status("unavailable");
                proxy.state.silent.store(false, SeqCst);
                proxy.cut_all();
                shim.claim("a", "y").is(json!({"new_paths": ["y"]}));
            });
        }
    });
}
