//! Devices while relays, servers and uplinks fail.

use std::sync::atomic::Ordering::SeqCst;

use leasehold_api::key::{Identity, Role};

use crate::devices::{act, occupy, queue, vacate};
use crate::support::*;

fn commands_run(shim: &mut Shim, device: &str) -> u64 {
    act(shim, "observer", device, "status").ok()["commands"]
        .as_u64()
        .unwrap()
}

fn relay_through(proxy: &Proxy, sandbox: &Sandbox, device: &Daemon) -> Daemon {
    let key = Identity::named("site", Role::Relay).sign(&sandbox.local().root_secret().unwrap());
    let mut command = sandbox.relay_command("relay.json", &[device]);
    let relay = Daemon::start(
        command
            .args(["--listen", "127.0.0.1:0"])
            .env("LEASEHOLD_URL", &proxy.url)
            .env("LEASEHOLD_KEY", key),
    );
    sandbox.await_online(1);
    relay
}

#[test]
fn with_the_uplink_down_a_job_goes_on_until_its_deadline_and_no_further() {
    let sandbox = Sandbox::new();
    let (proxy, phone) = (Proxy::to(&sandbox), sandbox.device("phone", "phone", &[]));
    let _relay = relay_through(&proxy, &sandbox, &phone);
    let mut shim = sandbox.shim();
    shim.call(
        "bmahs_occupy",
        json!({"agent": "a", "device": "phone", "ttl": 10}),
    )
    .ok();
    let waiting = queue(&mut shim, json!({"agent": "b", "device": "phone"}));
    proxy.state.silent.store(true, SeqCst);
    act(&mut shim, "a", "phone", "ui.start").is(json!({"ok": true, "via": "direct"}));
    act(&mut shim, "a", "phone", "status").is(json!({"streams": 1}));
    eventually("the relay frees the device by itself", || !phone.is_busy());
    proxy.state.silent.store(false, SeqCst);
    proxy.cut_all();
    shim.finish(waiting).ok();
    act(&mut shim, "b", "phone", "status").is(json!({"streams": 0}));
    act(&mut shim, "a", "phone", "ui.start")
        .is(json!({"status": "conflict", "holder": "b", "lost": [{"path": "phone"}]}));
}

#[test]
fn the_direct_path_is_taken_again_after_the_relay_restarts() {
    let sandbox = Sandbox::new();
    let light = sandbox.device("light", "lamp", &[]);
    let address = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let relay = sandbox.relay(&[&light], &["--listen", &address]);
    let mut shim = sandbox.shim();
    occupy(&mut shim, "a", "lamp").ok();
    drop(relay);
    sandbox.await_online(0);
    act(&mut shim, "a", "lamp", "on").is(json!({"code": "offline"}));
    let _relay = sandbox.relay(&[&light], &["--listen", &address]);
    act(&mut shim, "a", "lamp", "on").is(json!({"ok": true, "via": "direct"}));
}

#[test]
fn a_lease_and_its_queue_outlast_kills_of_the_relay_and_the_server() {
    let sandbox = Sandbox::new();
    let light = sandbox.device("light", "lamp", &[]);
    let relay = sandbox.relay(&[&light], &[]);
    let mut shim = sandbox.shim();
    let held = occupy(&mut shim, "a", "lamp").ok();
    let waiting = queue(&mut shim, json!({"agent": "b", "device": "lamp"}));
    drop(relay);
    sandbox.await_online(0);
    act(&mut shim, "a", "lamp", "on").is(json!({"code": "offline"}));
    let _relay = sandbox.relay(&[&light], &[]);
    act(&mut shim, "a", "lamp", "on").is(json!({"ok": true, "until": held["until"]}));
    sandbox.kill_server();
    sandbox.await_online(1);
    act(&mut shim, "a", "lamp", "off").is(json!({"ok": true, "until": held["until"]}));
    vacate(&mut shim, "a").ok();
    shim.finish(waiting).ok();
}

#[test]
fn a_release_that_the_relay_has_not_confirmed_frees_nothing() {
    let sandbox = Sandbox::new();
    let light = sandbox.device("light", "lamp", &[]);
    let first = sandbox.relay(&[&light], &[]);
    let mut shim = sandbox.shim();
    occupy(&mut shim, "a", "lamp").ok();
    // A second relay sees the same device, and does not double it.
    let _second = Daemon::start(&mut sandbox.relay_command("second.json", &[&light]));
    shim.call("bmahs_refresh", json!({}))
        .is(json!({"refreshed": 2, "devices": [{"holder": "a"}]}));
    drop(first);
    sandbox.await_online(0);
    assert!(
        vacate(&mut shim, "a").ok()["note"]
            .as_str()
            .unwrap()
            .contains("not confirmed")
    );
    occupy(&mut shim, "b", "lamp").is(json!({"ok": false, "retryable": true}));
    let _first = sandbox.relay(&[&light], &[]);
    occupy(&mut shim, "b", "lamp").ok();
}

#[test]
fn a_command_runs_once_whatever_is_cut_or_killed_under_it() {
    let sandbox = Sandbox::new();
    let (proxy, light) = (
        Proxy::to(&sandbox),
        sandbox.device("light", "lamp", &["--last-wins"]),
    );
    let mut relay = Some(relay_through(&proxy, &sandbox, &light));
    let mut shim = proxy.shim(&sandbox, "websocket");
    let started = || light.ask("status", json!({}))["commands"].as_u64().unwrap();
    for (fault, expected) in [
        ("cut", json!({"ok": true})),
        ("server", json!({"ok": true})),
        (
            "relay",
            json!({"code": "unknown-outcome", "retryable": false}),
        ),
    ] {
        let before = started();
        let call = shim.begin(
            "bmahs_call",
            json!({"device": "lamp", "action": "slow", "args": {"ms": 3_000}}),
        );
        eventually("the command has started", || started() > before);
        match fault {
            "cut" => proxy.cut_all(),
            "server" => {
                sandbox.kill_server();
                proxy.follow(&sandbox);
            }
            _ => {
                relay.take();
                relay.replace(relay_through(&proxy, &sandbox, &light));
            }
        }
        shim.finish(call).is(expected);
        assert_eq!(
            commands_run(&mut shim, "lamp"),
            before + 1,
            "after a fault of the {fault}"
        );
    }
}
