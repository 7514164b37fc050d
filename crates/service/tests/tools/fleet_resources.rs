//! Resources in the fleet: their cap, their keys, resets and quarantine, and an admin's break.

use leasehold_api::devices::uplink::{Ask, EndCause, FromRelay, ToRelay};
use leasehold_api::devices::{Condition, Device, Failure, StreamRequest, Success, code};
use leasehold_api::wire::ClientFrame;
use serde_json::{Value, json};

use crate::fleet::Site;
use crate::harness::*;

fn report(site: &mut Site, change: impl FnOnce(&mut Device)) {
    let mut device = Device {
        id: "db".to_owned(),
        kind: "postgres".to_owned(),
        online: true,
        has_stream: true,
        max_lease_secs: 100,
        ..Device::default()
    };
    change(&mut device);
    let (put, gone) = (vec![device], Vec::new());
    site.say(FromRelay::Devices { put, gone });
}

fn with_database() -> Site {
    let mut site = Site::new();
    report(&mut site, |_| {});
    site
}

fn agreed(site: &mut Site, args: Value) -> Value {
    let call = site.begin("bmahs_occupy", args);
    site.answer_all(&Ok(Success::default()));
    site.server.result(call)
}

fn confirm_end(site: &mut Site, fence: u64) {
    let (device, cause) = ("db".to_owned(), EndCause::Released);
    site.say(FromRelay::Ended {
        device,
        fence,
        cause,
    });
}

#[test]
fn renewals_end_at_the_cap_and_one_by_fence_never_takes_a_new_lease() {
    let mut site = with_database();
    let fence = site.occupy("a", "db");
    let renewal = json!({"agent": "a", "device": "db", "ttl": 60, "fence": fence});
    site.server.sleep(50);
    let renewed = agreed(&mut site, renewal.clone());
    assert_has(
        &renewed,
        json!({"expires_in_secs": 50, "cap_in_secs": 50, "fence": fence}),
    );
    site.server.sleep(50);
    confirm_end(&mut site, fence);
    assert_has(&agreed(&mut site, renewal), json!({"status": "not_found"}));
}

#[test]
fn a_waiter_keeps_its_turn_through_a_long_reset() {
    let mut site = with_database();
    let fence = site.occupy("a", "db");
    let waiting =
        |agent: &str| json!({"agent": agent, "device": "db", "ttl": 10, "wait_secs": 120});
    let first = site.begin("bmahs_occupy", waiting("b"));
    let second = site.begin("bmahs_occupy", waiting("c"));
    site.begin("bmahs_release", json!({"agent": "a"}));
    report(&mut site, |device| device.condition = Condition::Resetting);
    confirm_end(&mut site, fence);
    for _ in 0..10 {
        site.server.sleep(6);
        site.answer_all(&Err(Failure::new(code::RESETTING, "db is being reset")));
    }
    site.answer_all(&Ok(Success::default()));
    assert_has(
        &site.server.result(first),
        json!({"holder": "b", "expires_in_secs": 10}),
    );
    assert!(site.server.answer(second).is_none());
    let listed = site
        .server
        .call("bmahs_devices", json!({"type": "postgres"}));
    assert_eq!(
        column(&listed["devices"][0]["queue"], "agent"),
        json!(["c"])
    );
}

#[test]
fn a_quarantine_is_shown_refuses_leases_and_is_ended_only_by_an_admin() {
    let mut site = with_database();
    report(&mut site, |device| {
        (device.online, device.condition) = (false, Condition::Quarantined);
        device.quarantine = "its `check` failed".to_owned();
    });
    let refusal = agreed(&mut site, json!({"agent": "a", "device": "db"}));
    assert!(prose("bmahs_occupy", &refusal).contains("in quarantine: its `check` failed"));
    let waiter = site.begin(
        "bmahs_occupy",
        json!({"agent": "a", "type": "postgres", "wait_secs": 60}),
    );
    let clear = json!({"device": "db"});
    assert_eq!(
        site.server.call("device_clear", clear.clone())["status"],
        "denied"
    );
    let admin = site.server.line("root", None, false);
    let call = site.server.send(&admin, "device_clear", clear, None);
    let [(ask, Ask::Clear { .. })] = site.asks()[..] else {
        panic!("the relay was not asked")
    };
    report(&mut site, |_| {});
    let answer = Ok(Success::default());
    site.say(FromRelay::Answer { ask, answer });
    assert_has(
        &site.server.result(call),
        json!({"status": "ok", "device": "db"}),
    );
    site.server.sleep(2);
    site.answer_all(&Ok(Success::default()));
    assert_has(&site.server.result(waiter), json!({"device": "db"}));
}

#[test]
fn only_a_listed_key_leases_a_resource_and_only_its_holders_key_opens_a_stream() {
    let mut site = Site::new();
    report(&mut site, |device| device.keys = vec!["Team".to_owned()]);
    for wanted in [
        json!({"agent": "a", "device": "db"}),
        json!({"agent": "a", "type": "postgres"}),
    ] {
        assert_eq!(
            site.server.call_with("other", "bmahs_occupy", wanted)["status"],
            "denied"
        );
    }
    let fence = site.occupy("a", "db");
    let mut joins = |key: &str, fence: u64| {
        let line = site.server.line(key, None, false);
        let (device, tunnel) = ("db".to_owned(), "t".to_owned());
        let request = StreamRequest {
            device,
            fence,
            tunnel,
        };
        site.server
            .frame(&line, ClientFrame::Stream { id: 1, request });
        site.heard()
            .iter()
            .any(|it| matches!(it, ToRelay::Join { .. }))
    };
    assert!(!joins("other", fence) && !joins("team", fence - 1));
    assert!(joins("team", fence));
}

#[test]
fn a_break_names_its_lease_by_fence_and_its_holder_hears_who_and_why() {
    let mut site = with_database();
    let fence = site.occupy("a", "db");
    let admin = site.server.line("root", None, false);
    let args =
        |fence: u64| json!({"agent": "ops", "device": "db", "reason": "stuck", "fence": fence});
    assert_eq!(
        site.server.call_on(&admin, "device_break", args(fence - 1))["status"],
        "conflict"
    );
    let call = site.server.send(&admin, "device_break", args(fence), None);
    assert!(
        site.heard()
            .iter()
            .any(|it| matches!(it, ToRelay::End { .. }))
    );
    site.server.project.unload();
    confirm_end(&mut site, fence);
    assert_has(&site.server.result(call), json!({"released": ["db"]}));
    let lost = &site.server.call("bmahs_devices", json!({"agent": "a"}))["lost"][0];
    assert_has(
        lost,
        json!({"cause": "broken", "by": "ops", "reason": "stuck"}),
    );
}
