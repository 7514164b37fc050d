//! Commands to devices that behave.

use std::time::Duration;

use base64::Engine;
use leasehold_api::devices::{Occupancy, Work};
use leasehold_relay::simulate::{self, Confirm, Kind, Options, Protocol};
use serde_json::json;

use crate::fleet::{Fleet, LONG_MS, code, eventually, invoke, simulated};
use crate::mock::{Act, Mock, rival, usual};

const PROTOCOLS: [Protocol; 3] = [Protocol::V1_0, Protocol::V1_1, Protocol::V1_2];

#[tokio::test]
async fn a_light_is_driven_in_each_wire_form() {
    for protocol in PROTOCOLS {
        let light = simulate::start(Options {
            protocol,
            ..Options::new(Kind::Light, "lamp")
        })
        .await
        .unwrap();
        let mut fleet = Fleet::of(&[light.url()]).await;
        let device = fleet.online("lamp").await;
        assert_eq!(
            (device.kind.as_str(), device.source.as_str()),
            ("light", "static")
        );
        assert!(device.hint.contains("Brightness") && device.operation("occupy").is_none());

        fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
        let done = fleet
            .work(
                "lamp",
                Some(1),
                invoke("brightness", json!({"level": "40"})),
            )
            .await
            .unwrap();
        assert_eq!(
            (&done.fields["level"], &done.fields["token"]),
            (&json!(40), &json!("[redacted]"))
        );
        assert_eq!(
            code(
                fleet
                    .work("lamp", Some(1), invoke("brightness", json!({"level": 101})))
                    .await
            ),
            "bad-arg"
        );
        fleet.end("lamp", 1).await;
        assert_eq!(
            (light.holder(), &light.status()["commands"]),
            (None, &json!(1))
        );
    }
}

#[tokio::test]
async fn an_event_is_not_taken_for_the_reply() {
    for protocol in PROTOCOLS {
        let options = Options {
            protocol,
            confirm: Confirm::Deny,
            ..Options::new(Kind::Phone, "phone")
        };
        let phone = simulate::start(options).await.unwrap();
        let mut fleet = Fleet::of(&[phone.url()]).await;
        fleet.occupy("phone", 1, LONG_MS).await.unwrap();
        let refusal = fleet.call("phone", Some(1), "reset").await.unwrap_err();
        assert_eq!(
            (
                refusal.code.as_str(),
                refusal.from_device,
                refusal.retryable
            ),
            ("denied", true, false)
        );
    }
}

#[tokio::test]
async fn a_confirmation_may_outlast_the_usual_timeout() {
    let hello =
        json!({"security": {"occupancy": "last-wins", "confirm": ["on"], "confirm_timeout": 120}});
    let script = |action: &str, _: &_| {
        if action == "on" {
            Act::After(Duration::from_secs(100), json!({}))
        } else {
            usual()
        }
    };
    let mock = Mock::start(hello, script).await;
    let mut fleet = Fleet::of(&mock.urls()).await;
    assert_eq!(fleet.online("mock").await.timeout_secs("on"), 150);
    let ask = fleet.begin("mock", None, invoke("on", json!({}))).await;
    eventually(|| !mock.sent("on").is_empty()).await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(99)).await;
    tokio::time::resume();
    assert_eq!(code(fleet.answer(ask).await), "ok");
}

#[tokio::test]
async fn a_screenshot_is_a_jpeg_and_leaves_no_stream() {
    for protocol in PROTOCOLS {
        let phone = simulate::start(Options {
            protocol,
            ..Options::new(Kind::Phone, "phone")
        })
        .await
        .unwrap();
        let mut fleet = Fleet::of(&[phone.url()]).await;
        fleet.occupy("phone", 1, LONG_MS).await.unwrap();
        for (max_width, width) in [(Some(90), 90), (Some(5000), 180), (None, 180)] {
            let shot = fleet
                .work("phone", Some(1), Work::Screenshot { max_width })
                .await
                .unwrap();
            let image = base64::engine::general_purpose::STANDARD
                .decode(shot.image.unwrap())
                .unwrap();
            assert!(image.starts_with(&[0xff, 0xd8]) && image.ends_with(&[0xff, 0xd9]));
            assert_eq!(
                (&shot.fields["width"], &shot.fields["bytes"]),
                (&json!(width), &json!(image.len()))
            );
            assert_eq!(phone.status()["streams"], 0);
        }
        fleet.call("phone", Some(1), "ui.start").await.unwrap();
        assert!(!fleet.transcript.contains("tcp://"));
    }
}

#[tokio::test]
async fn the_operators_lists_hold_for_every_kind_of_work() {
    let (phone, light) = (
        simulated(Kind::Phone, "phone").await,
        simulated(Kind::Light, "lamp").await,
    );
    let mut fleet = Fleet::with(&[phone.url(), light.url()], |config| {
        config.allow = vec!["phone__*".into(), "lamp__o*".into()];
        config.deny = vec![
            "*__ui_start".into(),
            "*__describe".into(),
            "lamp__off".into(),
        ];
    })
    .await;
    let offered: Vec<String> = fleet
        .online("lamp")
        .await
        .operations
        .into_iter()
        .map(|operation| operation.name)
        .collect();
    assert_eq!(offered, ["on"]);
    fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
    fleet.occupy("phone", 1, LONG_MS).await.unwrap();
    for action in ["off", "OFF", "occupy", "release", "of"] {
        assert_eq!(
            code(fleet.call("lamp", Some(1), action).await),
            "bad-arg",
            "{action}"
        );
    }
    assert_eq!(code(fleet.call("lamp", None, "who").await), "denied");
    assert_eq!(code(fleet.call("phone", None, "describe").await), "denied");
    assert_eq!(
        code(
            fleet
                .work("phone", Some(1), Work::Screenshot { max_width: None })
                .await
        ),
        "bad-arg"
    );
    assert_eq!(light.status()["commands"], 0);
}

#[tokio::test]
async fn describe_leaves_out_what_is_denied() {
    let light = simulated(Kind::Light, "lamp").await;
    let mut fleet = Fleet::with(&[light.url()], |config| config.deny = vec!["*__off".into()]).await;
    let described = fleet.call("lamp", None, "describe").await.unwrap().fields;
    let has = |name: &str| {
        described["operations"]
            .as_array()
            .unwrap()
            .iter()
            .any(|listed| listed["name"] == name)
    };
    assert_eq!(["on", "occupy", "off"].map(has), [true, true, false]);
}

#[tokio::test]
async fn an_action_in_another_case_runs_only_if_one_matches() {
    let mock = Mock::start(
        json!({"operations": [{"name": "go"}, {"name": "GO"}, {"name": "on"}]}),
        |_, _| usual(),
    )
    .await;
    let mut fleet = Fleet::of(&mock.urls()).await;
    fleet.occupy("mock", 1, LONG_MS).await.unwrap();
    for (action, expected) in [("Go", "bad-arg"), ("GO", "ok"), ("On", "ok")] {
        assert_eq!(
            code(fleet.call("mock", Some(1), action).await),
            expected,
            "{action}"
        );
    }
}

#[tokio::test]
async fn aliases_bare_names_and_the_devices_own_deny_list_are_read() {
    let hello = json!({"operations": null, "svc": "box/1", "sec": {"deny": ["exec"]}});
    let script = |action: &str, _: &_| match action {
        "describe" => Act::Reply(json!({"operations": [
            "exec.run",
            {"name": "say", "desc": "Speaks.", "args": ["text"]},
        ]})),
        _ => usual(),
    };
    let mock = Mock::start(hello, script).await;
    let device = Fleet::of(&mock.urls()).await.online("mock").await;
    assert_eq!(
        (device.service.as_str(), device.operations.len()),
        ("box/1", 1)
    );
    let say = &device.operations[0];
    assert_eq!(
        (
            say.description.as_str(),
            say.args[0].name.as_str(),
            say.args[0].required
        ),
        ("Speaks.", "text", false)
    );
}

#[tokio::test]
async fn status_needs_no_lease_and_leaves_none() {
    let light = simulated(Kind::Light, "lamp").await;
    let mut fleet = Fleet::of(&[light.url()]).await;
    let stored = fleet.stored();
    assert_eq!(
        fleet.call("lamp", None, "status").await.unwrap().fields["state"],
        "off"
    );
    assert_eq!((light.holder(), fleet.stored()), (None, stored));
    assert_eq!(code(fleet.call("lamp", None, "on").await), "no-token");

    fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
    assert_eq!(code(fleet.call("lamp", None, "status").await), "ok");
    assert!(light.holder().is_some());
}

#[tokio::test]
async fn a_last_wins_device_gets_no_lease_traffic_but_a_lease_keeps_others_off() {
    let mock = Mock::start(json!({"security": {"occupancy": "last-wins"}}), |_, _| {
        usual()
    })
    .await;
    let mut fleet = Fleet::of(&mock.urls()).await;
    assert_eq!(fleet.online("mock").await.occupancy, Occupancy::LastWins);
    assert_eq!(code(fleet.call("mock", None, "on").await), "ok");
    fleet.occupy("mock", 1, LONG_MS).await.unwrap();
    assert_eq!(code(fleet.call("mock", None, "on").await), "occupied");
    assert_eq!(code(fleet.call("mock", None, "status").await), "ok");
    assert_eq!(code(fleet.call("mock", Some(1), "on").await), "ok");
    fleet.end("mock", 1).await;
    assert_eq!(mock.actions(), ["on", "status", "on"]);
}

#[tokio::test]
async fn an_outsiders_hold_is_a_conflict_and_is_seen_to_end() {
    let light = simulated(Kind::Light, "lamp").await;
    let mut fleet = Fleet::of(&[light.url()]).await;
    fleet.online("lamp").await;
    let token = rival(light.address(), "occupy", json!({})).await["token"].clone();
    let refusal = fleet.occupy("lamp", 1, LONG_MS).await.unwrap_err();
    assert_eq!(
        (
            refusal.code.as_str(),
            refusal.outsider.unwrap().holder.as_str()
        ),
        ("occupied", "rival")
    );
    assert_eq!(code(fleet.call("lamp", None, "status").await), "occupied");
    fleet
        .device("lamp", |device| device.outsider.is_some())
        .await;

    rival(light.address(), "release", json!({"token": token})).await;
    fleet.refresh().await;
    fleet
        .device("lamp", |device| device.outsider.is_none())
        .await;
    assert_eq!(code(fleet.occupy("lamp", 2, LONG_MS).await), "ok");
}
