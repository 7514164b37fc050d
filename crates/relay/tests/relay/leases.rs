//! Fences, deadlines and the relay's hold on a device.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use leasehold_api::devices::uplink::{Ask, EndCause};
use leasehold_relay::simulate::{self, Kind, Options};
use serde_json::{Value, json};

use crate::fleet::{Fleet, LONG_MS, code, eventually, invoke, simulated};
use crate::mock::{Act, Mock, refuse, rival, usual};

#[tokio::test]
async fn the_deadline_closes_streams_and_frees_the_device_with_the_uplink_down() {
    let phone = simulated(Kind::Phone, "phone").await;
    let mut fleet = Fleet::of(&[phone.url()]).await;
    fleet.occupy("phone", 1, LONG_MS).await.unwrap();
    assert_eq!(code(fleet.call("phone", Some(1), "ui.start").await), "ok");
    assert_eq!(phone.status()["streams"], 1);
    fleet.occupy("phone", 1, 1_000).await.unwrap();
    fleet.uplink = None;

    eventually(|| phone.holder().is_none()).await;
    assert_eq!(phone.status()["streams"], 0);
    fleet.connect().await;
    assert_eq!(
        code(fleet.call("phone", Some(1), "reset").await),
        "stale-fence"
    );
    assert_eq!(code(fleet.occupy("phone", 1, LONG_MS).await), "stale-fence");
}

#[tokio::test]
async fn a_higher_fence_closes_each_stream_and_releases_before_it_begins() {
    let stop = json!({"name": "stream.stop", "args": [{"name": "session"}]});
    let start = json!({"name": "stream.start", "args": [{"name": "endpoint"}]});
    let hello = json!({"operations": [{"name": "ui.start"}, {"name": "ui.stop"}, start, stop]});
    let mock = Mock::start(hello, |_, _| Act::Reply(json!({"session": "s7"}))).await;
    let mut fleet = Fleet::with(&mock.urls(), |config| config.deny = vec!["*stop".into()]).await;
    fleet.occupy("mock", 1, LONG_MS).await.unwrap();
    fleet.call("mock", Some(1), "ui.start").await.unwrap();
    fleet
        .work(
            "mock",
            Some(1),
            invoke("stream.start", json!({"endpoint": "cam"})),
        )
        .await
        .unwrap();
    fleet.occupy("mock", 2, LONG_MS).await.unwrap();

    assert!(fleet.endings.contains_key(&("mock".to_owned(), 1)));
    assert_eq!(
        mock.actions(),
        [
            "occupy",
            "ui.start",
            "stream.start",
            "stream.stop",
            "ui.stop",
            "release",
            "occupy"
        ]
    );
    let stop = &mock.sent("stream.stop")[0];
    assert_eq!(
        (&stop["endpoint"], &stop["session"]),
        (&json!("cam"), &json!("s7"))
    );
    assert_eq!(
        code(fleet.call("mock", Some(1), "ui.start").await),
        "stale-fence"
    );
}

#[tokio::test]
async fn a_slow_command_holds_up_neither_an_extension_nor_the_deadline() {
    let light = simulated(Kind::Light, "lamp").await;
    let mut fleet = Fleet::of(&[light.url()]).await;
    fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
    let slow = fleet
        .begin("lamp", Some(1), invoke("slow", json!({"ms": 600_000})))
        .await;
    let queued = fleet.begin("lamp", Some(1), invoke("on", json!({}))).await;
    eventually(|| light.status()["commands"] == 1).await;
    fleet.occupy("lamp", 1, 2_000).await.unwrap();

    assert_eq!(fleet.ended("lamp", 1).await, EndCause::Expired);
    assert_eq!(light.holder(), None);
    assert_eq!(code(fleet.answer(slow).await), "unknown-outcome");
    assert_eq!(code(fleet.answer(queued).await), "stale-fence");
    assert_eq!(light.status()["commands"], 1);
}

#[tokio::test]
async fn an_end_that_overtakes_its_occupy_leaves_the_device_free() {
    let script = |action: &str, _: &_| {
        if action == "occupy" {
            Act::After(Duration::from_millis(300), json!({}))
        } else {
            usual()
        }
    };
    let mock = Mock::start(json!({}), script).await;
    let mut fleet = Fleet::of(&mock.urls()).await;
    fleet.online("mock").await;
    let ask = fleet
        .ask(Ask::Occupy {
            device: "mock".into(),
            fence: 4,
            ttl_ms: LONG_MS,
        })
        .await;
    eventually(|| !mock.sent("occupy").is_empty()).await;
    assert_eq!(fleet.end("mock", 4).await, EndCause::Released);
    assert_eq!(mock.actions(), ["occupy", "release"]);
    fleet.answer(ask).await.ok();
    for fence in [0, 3, 4] {
        assert_eq!(
            code(fleet.occupy("mock", fence, LONG_MS).await),
            "stale-fence"
        );
    }
    assert_eq!(fleet.end("never-seen", 1).await, EndCause::Released);
}

#[tokio::test]
async fn parallel_first_calls_share_one_hold() {
    let light = simulated(Kind::Light, "lamp").await;
    let mut fleet = Fleet::of(&[light.url()]).await;
    fleet.online("lamp").await;
    let mut asks = Vec::new();
    for _ in 0..4 {
        asks.push(
            fleet
                .ask(Ask::Occupy {
                    device: "lamp".into(),
                    fence: 1,
                    ttl_ms: LONG_MS,
                })
                .await,
        );
        asks.push(fleet.begin("lamp", None, invoke("status", json!({}))).await);
    }
    for ask in asks {
        assert_eq!(code(fleet.answer(ask).await), "ok");
    }
    assert!(light.holder().is_some());
}

#[tokio::test]
async fn the_devices_ttl_is_finite_and_covers_the_deadline() {
    let mock = Mock::start(json!({}), |_, _| usual()).await;
    let mut fleet = Fleet::with(&mock.urls(), |config| config.max_lease_secs = 9_900).await;
    for (fence, ttl_ms, least, most) in [
        (1, 2_000, 10, 10),
        (2, 120_000, 120, 130),
        (3, u64::MAX, 9_900, 9_998),
    ] {
        fleet.occupy("mock", fence, ttl_ms).await.unwrap();
        let ttl = mock.sent("occupy").last().unwrap()["ttl"].as_u64().unwrap();
        assert!((least..=most).contains(&ttl), "{ttl}");
    }
}

#[tokio::test]
async fn a_token_that_changes_on_each_occupy_is_followed() {
    let issued = AtomicU64::new(0);
    let script = move |action: &str, request: &Value| match action {
        "occupy" => {
            Act::Reply(json!({"token": format!("key-{}", issued.fetch_add(1, Relaxed) + 1)}))
        }
        "on" if request["token"] != format!("key-{}", issued.load(Relaxed)) => {
            refuse("unauthorized", "no")
        }
        _ => usual(),
    };
    let mock = Mock::start(json!({}), script).await;
    let mut fleet = Fleet::of(&mock.urls()).await;
    fleet.occupy("mock", 1, LONG_MS).await.unwrap();
    fleet.occupy("mock", 1, LONG_MS).await.unwrap();
    assert!(fleet.stored().contains("key-2"));
    assert_eq!(code(fleet.call("mock", Some(1), "on").await), "ok");
    assert!(!fleet.transcript.contains("key-"));
}

#[tokio::test]
async fn a_lease_that_the_device_shortens_is_taken_again() {
    let granted_less = Mock::start(json!({}), |_, _| Act::Reply(json!({"lease": 1}))).await;
    let script = |action: &str, _: &_| {
        Act::Reply(json!({"until": if action == "occupy" { 1_000_600 } else { 1_000_060 }}))
    };
    let cut_on_use = Mock::start(json!({}), script).await;
    for mock in [granted_less, cut_on_use] {
        let mut fleet = Fleet::of(&mock.urls()).await;
        fleet.occupy("mock", 1, LONG_MS).await.unwrap();
        fleet.call("mock", Some(1), "on").await.unwrap();
        eventually(|| mock.sent("occupy").len() >= 2).await;
        assert!(mock.sent("occupy")[1]["token"].is_string());
    }
}

#[tokio::test]
async fn a_refused_token_is_replaced_once() {
    let mock = Mock::start(json!({}), |action, _| {
        if action == "on" {
            refuse("unauthorized", "no")
        } else {
            usual()
        }
    })
    .await;
    let mut fleet = Fleet::of(&mock.urls()).await;
    fleet.occupy("mock", 1, LONG_MS).await.unwrap();
    assert_eq!(
        code(fleet.call("mock", Some(1), "on").await),
        "unauthorized"
    );
    assert_eq!(mock.actions(), ["occupy", "on", "occupy", "on"]);
}

#[tokio::test]
async fn a_rival_that_is_told_unauthorized_learns_the_holder() {
    let script = |action: &str, _: &_| match action {
        "who" => Act::Reply(json!({"holder": "neighbour", "until": 77})),
        _ => refuse("unauthorized", "no"),
    };
    let mock = Mock::start(json!({}), script).await;
    let refusal = Fleet::of(&mock.urls())
        .await
        .occupy("mock", 1, LONG_MS)
        .await
        .unwrap_err();
    let outsider = refusal.outsider.unwrap();
    assert_eq!(
        (
            refusal.code.as_str(),
            outsider.holder.as_str(),
            outsider.until
        ),
        ("occupied", "neighbour", 77)
    );
}

#[tokio::test]
async fn a_restarted_device_is_taken_again_unless_an_outsider_was_first() {
    for has_rival in [false, true] {
        let light = simulated(Kind::Light, "lamp").await;
        let options = Options {
            listen: light.address(),
            ..Options::new(Kind::Light, "lamp")
        };
        let mut fleet = Fleet::of(&[light.url()]).await;
        fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
        drop(light);
        fleet.device("lamp", |device| !device.online).await;
        let refusal = fleet.call("lamp", Some(1), "on").await.unwrap_err();
        assert_eq!(
            (refusal.code.as_str(), refusal.retryable),
            ("offline", true)
        );

        let light = simulate::start(options).await.unwrap();
        if has_rival && rival(light.address(), "occupy", json!({})).await["token"].is_string() {
            assert_ne!(code(fleet.call("lamp", Some(1), "on").await), "ok");
            assert_eq!(fleet.ended("lamp", 1).await, EndCause::Vanished);
            assert_eq!(
                (light.holder().as_deref(), &light.status()["commands"]),
                (Some("rival"), &json!(0))
            );
        } else {
            assert_eq!(
                fleet.call("lamp", Some(1), "on").await.unwrap().fields["commands"],
                1
            );
        }
    }
}
