//! The device tools, through shim, Worker and relay.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::*;

pub fn occupy(shim: &mut Shim, agent: &str, device: &str) -> Value {
    shim.call("bmahs_occupy", json!({"agent": agent, "device": device}))
}

pub fn act(shim: &mut Shim, agent: &str, device: &str, action: &str) -> Value {
    shim.call(
        "bmahs_call",
        json!({"agent": agent, "device": device, "action": action}),
    )
}

pub fn vacate(shim: &mut Shim, agent: &str) -> Value {
    shim.call("bmahs_release", json!({"agent": agent}))
}

/// Starts a wait for devices, and returns once it is in the queue.
pub fn queue(shim: &mut Shim, mut arguments: Value) -> u64 {
    arguments["wait_secs"] = 80.into();
    let token = arguments["agent"].clone();
    let id = shim.send(
        "tools/call",
        json!({"name": "bmahs_occupy", "arguments": arguments, "_meta": {"progressToken": token}}),
    );
    shim.next_where(|message| message["params"]["progressToken"] == token);
    id
}

#[test]
fn a_device_is_leased_driven_and_released_in_every_wire_form() {
    for (transport, protocol) in [("websocket", "1.0"), ("http", "1.1"), ("websocket", "1.2")] {
        let sandbox = Sandbox::new();
        let light = sandbox.device(
            "light",
            "lamp",
            &["--protocol", protocol, "--name", "Desk Lamp"],
        );
        let _relay = sandbox.relay(&[&light], &[]);
        let mut shim = sandbox.shim_over(transport);
        let held = occupy(&mut shim, "a", "desk lamp")
            .is(json!({"status": "ok", "ok": true, "device": "lamp", "expires_in_secs": "*"}));
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_secs();
        assert!((now + 60..=now + 120).contains(&held["until"].as_u64().unwrap()));
        shim.call(
            "bmahs_call",
            json!({"agent": "a", "device": "lamp", "action": "brightness", "args": {"level": "40"}}),
        )
        .is(json!({"ok": true, "level": 40, "coerced": [{"arg": "level", "to": 40}]}));
        let refusal = json!({"status": "conflict", "ok": false, "code": "occupied", "retryable": true, "holder": "a", "until": held["until"]});
        occupy(&mut shim, "b", "lamp").is(refusal.clone());
        act(&mut shim, "b", "lamp", "off").is(refusal);
        act(&mut shim, "b", "lamp", "status").is(json!({"ok": true, "level": 40}));
        shim.call("bmahs_describe", json!({}))
            .is(json!({"ok": true, "operations": "*"}));
        shim.call("bmahs_refresh", json!({}))
            .is(json!({"refreshed": 1, "devices": [{"id": "lamp", "busy": true, "holder": "a"}]}));
        shim.call("bmahs_release", json!({"agent": "b", "device": "lamp"}))
            .is(json!({"status": "not_found", "code": "no-token"}));
        shim.call("bmahs_release", json!({"agent": "a", "device": "lamp"}))
            .is(json!({"released": ["lamp"]}));
        assert!(occupy(&mut shim, "b", "lamp").ok()["fence"].as_u64() > held["fence"].as_u64());
    }
}

#[test]
fn no_route_gets_round_the_cap_the_deny_list_or_a_doubtful_name() {
    let sandbox = Sandbox::new();
    let (one, two) = (
        sandbox.device("light", "sdk", &["--name", "Lamp"]),
        sandbox.device("light", "other", &["--name", "Lamp"]),
    );
    let _relay = sandbox.relay(
        &[&one, &two],
        &[
            "--max-lease",
            "300",
            "--deny",
            "*__off",
            "--listen",
            "127.0.0.1:0",
        ],
    );
    let mut shim = sandbox.shim();
    act(&mut shim, "a", "Lamp", "on")
        .is(json!({"status": "invalid", "code": "bad-arg", "candidates": ["other", "sdk"]}));
    act(&mut shim, "a", "sdk2", "on")
        .is(json!({"status": "invalid", "candidates": ["sdk", "other"]}));
    act(&mut shim, "a", "sdk", "onn").has_status("invalid");
    act(&mut shim, "a", "sdk", "off").is(json!({"ok": false}));
    shim.call("bmahs_occupy", json!({"device": "sdk", "ttl": 9}))
        .is(json!({"status": "invalid", "ok": false}));
    assert!(!one.is_busy() && !two.is_busy());
    for (tool, arguments) in [
        ("bmahs_occupy", json!({"device": "sdk", "ttl": 9_999})),
        (
            "bmahs_call",
            json!({"device": "other", "action": "occupy", "args": {"ttl": 9_999}}),
        ),
    ] {
        let capped = shim.call(tool, arguments).ok();
        assert!(
            capped["expires_in_secs"].as_u64() <= Some(300)
                && capped["note"].as_str().unwrap().contains("300")
        );
    }
    assert_ne!(one.ask("who", json!({}))["until"], 0);
    shim.call("sdk__on", json!({}))
        .is(json!({"ok": true, "via": "direct"}));
    shim.call("sdk__off", json!({})).is(json!({"ok": false}));
}

#[test]
fn waiters_are_served_in_order_and_several_devices_are_all_or_nothing() {
    let sandbox = Sandbox::new();
    let (one, two) = (
        sandbox.device("light", "one", &[]),
        sandbox.device("light", "two", &[]),
    );
    let _relay = sandbox.relay(&[&one, &two], &[]);
    let mut shim = sandbox.shim();
    let token = two.ask("occupy", json!({"ttl": 600}))["token"].clone();
    shim.call(
        "bmahs_occupy",
        json!({"agent": "a", "devices": ["one", "two"]}),
    )
    .is(json!({"status": "conflict", "holder": "outsider", "device": "two"}));
    occupy(&mut shim, "holder", "one").ok();
    two.ask("release", json!({"token": token}));

    let leaving = queue(&mut shim, json!({"agent": "leaving", "device": "one"}));
    let both = queue(&mut shim, json!({"agent": "a", "devices": ["one", "two"]}));
    let later = queue(&mut shim, json!({"agent": "b", "device": "two"}));
    shim.cancel(leaving);
    // The cancel and this call take the same socket, in order.
    eventually("the cancel has arrived", || {
        occupy(&mut shim, "c", "one")["queued_behind"]
            .as_array()
            .unwrap()
            .len()
            == 1
    });
    vacate(&mut shim, "holder").ok();
    shim.finish(both).is(json!({"occupied": ["one", "two"]}));
    vacate(&mut shim, "a").ok();
    shim.finish(later).is(json!({"device": "two"}));
}

#[test]
fn a_pool_gives_a_free_online_device_and_a_holder_is_told_when_its_own_goes() {
    let sandbox = Sandbox::new();
    let (first, second, third) = (
        sandbox.device("light", "l1", &[]),
        sandbox.device("light", "l2", &[]),
        sandbox.device("light", "l3", &[]),
    );
    let _relay = sandbox.relay(&[&first, &second, &third], &[]);
    drop(first);
    sandbox.await_online(2);
    let mut shim = sandbox.shim();
    shim.call("bmahs_occupy", json!({"agent": "a", "type": "LIGHT"}))
        .is(json!({"device": "l2"}));
    shim.call("bmahs_occupy", json!({"agent": "b", "type": "light"}))
        .is(json!({"device": "l3"}));
    shim.call("bmahs_occupy", json!({"agent": "c", "type": "light"}))
        .has_status("conflict");
    shim.call("bmahs_occupy", json!({"agent": "c", "type": "toaster"}))
        .has_status("invalid");
    let waiting = queue(&mut shim, json!({"agent": "c", "type": "light"}));
    vacate(&mut shim, "b").ok();
    shim.finish(waiting).is(json!({"device": "l3"}));

    drop(second);
    eventually("a is told", || {
        shim.call("bmahs_devices", json!({"agent": "a"}))["held_offline"] == json!(["l2"])
    });
    act(&mut shim, "a", "l2", "on")
        .is(json!({"status": "unavailable", "code": "offline", "retryable": true}));
}

#[test]
fn a_last_wins_device_needs_no_lease_but_an_explicit_one_keeps_others_off() {
    let sandbox = Sandbox::new();
    let light = sandbox.device("light", "lamp", &["--last-wins"]);
    let _relay = sandbox.relay(&[&light], &[]);
    let mut shim = sandbox.shim();
    act(&mut shim, "a", "lamp", "on").ok();
    act(&mut shim, "b", "lamp", "off").ok();
    occupy(&mut shim, "a", "lamp").ok();
    act(&mut shim, "b", "lamp", "off").has_status("conflict");
    vacate(&mut shim, "a").ok();
    act(&mut shim, "b", "lamp", "off").ok();
}

#[test]
fn typed_tools_come_and_go_and_parallel_first_calls_share_one_lease() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    let light = sandbox.device("light", "lamp", &[]);
    let relay = sandbox.relay(&[&light], &[]);
    let mut await_listing = |is_listed: bool| loop {
        shim.next_where(|message| message["method"] == "notifications/tools/list_changed");
        if shim
            .request("tools/list", json!({}))
            .to_string()
            .contains("lamp__brightness")
            == is_listed
        {
            break;
        }
    };
    await_listing(true);
    drop(relay);
    await_listing(false);
    let _relay = sandbox.relay(&[&light], &[]);
    let calls: Vec<u64> = (0..4)
        .map(|level| shim.begin("lamp__brightness", json!({"level": level})))
        .collect();
    for call in calls {
        shim.finish(call).ok();
    }
    assert_eq!(shim.close(), Some(0));
    eventually("the exit frees the device", || !light.is_busy());
}

#[test]
fn a_screenshot_is_an_image_block_and_no_secret_is_shown_or_stored() {
    let sandbox = Sandbox::new();
    let phone = sandbox.device("phone", "phone", &[]);
    let _relay = sandbox.relay(&[&phone], &["--listen", "127.0.0.1:0"]);
    let mut shim = sandbox.shim();
    let mut call = |tool: &str, arguments: Value| {
        shim.request("tools/call", json!({"name": tool, "arguments": arguments}))["result"].clone()
    };
    let shots = [0, 1].map(|_| {
        call("bmahs_screenshot", json!({"device": "phone"}))
            .is(json!({"content": [{"type": "text"}, {"type": "image", "mimeType": "image/jpeg"}]}))
    });
    assert_eq!(
        shots
            .each_ref()
            .map(|shot| shot["structuredContent"]["via"].clone()),
        [Value::Null, json!("direct")]
    );
    let shown = json!([
        shots,
        call("bmahs_occupy", json!({"device": "phone"})),
        call(
            "bmahs_call",
            json!({"device": "phone", "action": "ui.start"})
        )
    ])
    .to_string();

    let state = std::fs::read_to_string(sandbox.base.join("relay.json")).unwrap();
    let after = |field: &str| {
        state
            .split(&format!("\"{field}\""))
            .nth(1)
            .unwrap()
            .split('"')
            .nth(1)
            .unwrap()
            .to_owned()
    };
    let token = after("token");
    assert!(
        token.len() >= 8
            && !shown.contains(&token)
            && !shown.contains("tickets")
            && !shown.contains("tcp://"),
        "{shown}"
    );
    let stored = sandbox.stored("fleets").concat();
    let image = shots[0]["content"][1]["data"].as_str().unwrap();
    assert!(stored.contains("phone") && !stored.contains(&token) && !stored.contains(&image[..40]));
}

#[test]
fn people_list_drive_and_hold_devices_from_a_shell() {
    let sandbox = Sandbox::new();
    let phone = sandbox.device("phone", "phone", &[]);
    let _relay = sandbox.relay(&[&phone], &[]);
    assert!(sandbox.cli(&["devices"]).exits(0).stdout.contains("free"));
    let leasehold = env!("CARGO_BIN_EXE_leasehold");
    let script = format!(
        "'{leasehold}' device screenshot phone shot.jpg && ! '{leasehold}' device occupy phone --agent rival && exit 7"
    );
    sandbox
        .cli(&["run", "--device", "phone", "--", "sh", "-c", &script])
        .exits(7);
    assert!(
        std::fs::read(sandbox.checkout.join("shot.jpg"))
            .unwrap()
            .starts_with(&[0xff, 0xd8])
    );
    assert!(!phone.is_busy());
    sandbox
        .cli(&["device", "call", "phone", "tap", r#"{"x": 1, "y": 2}"#])
        .exits(0);
    sandbox.cli(&["device", "release"]).exits(0);
    let refused = Finished::of(
        sandbox
            .relay_command("second.json", &[])
            .env("LEASEHOLD_KEY", sandbox.agent_key()),
    )
    .exits(4);
    assert!(refused.stderr.contains("role `relay`"));
}
