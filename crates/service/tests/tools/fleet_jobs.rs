//! Calls that are parked as the fleet's jobs: how they are stored, cancelled and sent again.

use leasehold_api::devices::Success;
use leasehold_api::devices::uplink::{Ask, EndCause, FromRelay, ToRelay};
use leasehold_api::wire::ClientFrame;
use serde_json::{Value, json};

use crate::fleet::Site;
use crate::harness::*;

fn cancel(site: &mut Site, agent: &str, request_id: &str) {
    let line = site.server.line("team", None, false);
    let frame = ClientFrame::Cancel {
        agent: agent.to_owned(),
        request_id: request_id.to_owned(),
    };
    site.server.frame(&line, frame);
}

#[test]
fn a_stored_job_keeps_its_released_form() {
    let mut site = Site::new();
    site.begin(
        "bmahs_call",
        json!({"agent": "a", "device": "one", "action": "on", "wait_secs": 500}),
    );
    let sqlite = &site.server.host.sqlite.0;
    let body: String = sqlite
        .query_row("SELECT body FROM jobs", [], |row| row.get(0))
        .unwrap();
    let job: Value = serde_json::from_str(&body).unwrap();
    let work = json!({"invoke": {"action": "on", "args": {}}});
    assert_eq!(
        job["goal"],
        json!({"work": {"device": "one", "work": work, "coerced": [], "timeout_secs": 30}})
    );
    assert_eq!(
        job["stage"],
        json!({"reserving": {"devices": ["one"], "fresh": ["one"], "since": START}})
    );
    assert_eq!(
        job["route"]["options"],
        json!({"brief": false, "note": null})
    );
    assert_eq!(
        job["notes"],
        json!(["`wait_secs` was cut to the limit of 120."])
    );
}

#[test]
fn a_cancel_undoes_a_reservation_but_not_a_command_that_was_sent() {
    let mut site = Site::new();
    let args = json!({"agent": "a", "device": "one", "request_id": "first"});
    let call = site.begin("bmahs_occupy", args);
    site.heard();
    cancel(&mut site, "a", "first");
    assert_has(&site.server.result(call), json!({"status": "cancelled"}));
    assert!(matches!(site.heard()[..], [ToRelay::End { .. }]));

    site.occupy("a", "two");
    let args = json!({"agent": "a", "device": "two", "action": "on", "request_id": "second"});
    let call = site.begin("bmahs_call", args.clone());
    cancel(&mut site, "a", "second");
    assert!(site.server.answer(call).is_none());
    site.answer_all(&Ok(Success::default()));
    assert_has(&site.server.result(call), json!({"ok": true}));
    assert_has(&site.server.call("bmahs_call", args), json!({"ok": true}));
}

#[test]
fn a_waiting_job_passes_to_its_second_copy_and_ends_with_that_ones_line() {
    let mut site = Site::new();
    site.occupy("a", "one");
    let args = json!({"agent": "b", "device": "one", "wait_secs": 30, "request_id": "r"});
    let first = site.begin("bmahs_occupy", args.clone());
    let line = site.server.line("team", None, false);
    let second = site.server.send(&line, "bmahs_occupy", args, None);
    assert_has(&site.server.result(first), json!({"status": "cancelled"}));
    let rows = |site: &Site| ["jobs", "waiters"].map(|table| site.server.rows_in(table));
    assert_eq!(rows(&site), [1, 1]);

    site.server.close(&line);
    assert_eq!(rows(&site), [0, 0]);
    assert!(site.server.answer(second).is_none());
}

#[test]
fn a_job_whose_socket_is_cut_leaves_its_place_to_the_next_copy_for_five_seconds() {
    for (secs, order) in [(4, ["b", "c"]), (5, ["c", "b"])] {
        let mut site = Site::new();
        site.occupy("a", "one");
        let args = |agent| json!({"agent": agent, "device": "one", "wait_secs": 30});
        let socket = site.server.connect("shim");
        site.server.send(&socket, "bmahs_occupy", args("b"), None);
        site.begin("bmahs_occupy", args("c"));
        site.server.cut(&socket);
        assert_eq!(site.server.rows_in("jobs"), 1);
        site.server.sleep(secs);
        let socket = site.server.connect("shim");
        site.server.send(&socket, "bmahs_occupy", args("b"), None);
        let waiters = site.server.project.engine().unwrap().waiters();
        let names = waiters.map(|waiter| waiter.party.agent.split('@').next().unwrap());
        assert_eq!(Vec::from_iter(names), order);
    }
}

#[test]
fn releasing_a_lost_device_succeeds_until_the_loss_has_been_told() {
    let mut site = Site::new();
    let fence = site.occupy("a", "one");
    site.say(FromRelay::Ended {
        device: "one".to_owned(),
        fence,
        cause: EndCause::Expired,
    });
    let args = json!({"agent": "a", "device": "one"});
    assert_has(
        &site.server.call("bmahs_release", args.clone()),
        json!({"status": "ok", "released": [], "lost": [{"path": "one"}]}),
    );
    assert_has(
        &site.server.call("bmahs_release", args),
        json!({"status": "not_found", "code": "no-token"}),
    );
}

/// The lengths that the relay has just been asked for.
fn lengths(site: &mut Site) -> Vec<u64> {
    let secs = |(_, ask)| match ask {
        Ask::Occupy { ttl_ms, .. } => ttl_ms / 1_000,
        other => panic!("{other:?} is no lease"),
    };
    site.asks().into_iter().map(secs).collect()
}

#[test]
fn an_extension_does_not_shorten_one_that_is_under_way() {
    let mut site = Site::new();
    site.occupy("a", "one");
    for ttl in [300, 10] {
        site.begin(
            "bmahs_occupy",
            json!({"agent": "a", "device": "one", "ttl": ttl}),
        );
    }
    assert_eq!(lengths(&mut site), [300, 300]);
}

#[test]
fn a_wait_does_not_shorten_a_lease_that_was_extended_meanwhile() {
    let mut site = Site::new();
    site.occupy("a", "one");
    let fence = site.occupy("b", "two");
    site.begin(
        "bmahs_occupy",
        json!({"agent": "a", "devices": ["one", "two"], "ttl": 10, "wait_secs": 30}),
    );
    site.begin(
        "bmahs_occupy",
        json!({"agent": "a", "device": "one", "ttl": 300}),
    );
    site.answer_all(&Ok(Success::default()));
    site.say(FromRelay::Ended {
        device: "two".to_owned(),
        fence,
        cause: EndCause::Expired,
    });
    assert_eq!(lengths(&mut site), [300, 300]);
}

#[test]
fn two_waits_that_find_a_device_offline_leave_it_free() {
    let mut site = Site::new();
    site.occupy("a", "one");
    site.occupy("b", "two");
    let both = json!({"agent": "a", "devices": ["one", "two"], "ttl": 10, "wait_secs": 120});
    site.begin("bmahs_occupy", both.clone());
    site.begin("bmahs_occupy", both);
    site.begin(
        "bmahs_occupy",
        json!({"agent": "a", "device": "one", "ttl": 300}),
    );
    site.answer_all(&Ok(Success::default()));
    site.server.close(&site.relay.clone());
    site.server.sleep(75);
    let devices = site.server.call("bmahs_devices", json!({}));
    assert_eq!(
        column(&devices["devices"], "busy"),
        json!([true, false, false])
    );
}
