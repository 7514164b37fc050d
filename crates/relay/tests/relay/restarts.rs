//! What outlives a connection to the Worker, and what outlives the relay.

use leasehold_api::devices::Work;
use leasehold_api::devices::uplink::{Ask, EndCause, FromRelay, ToRelay};
use leasehold_relay::simulate::Kind;
use leasehold_relay::{Config, Error, Relay};
use serde_json::json;

use crate::fleet::{Fleet, LONG_MS, code, eventually, invoke, simulated};

#[tokio::test]
async fn an_answer_is_sent_until_it_is_taken_and_its_command_runs_once() {
    let light = simulated(Kind::Light, "lamp").await;
    let mut fleet = Fleet::of(&[light.url()]).await;
    fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
    let work = invoke("slow", json!({"ms": 100}));
    let ask = fleet.begin("lamp", Some(1), work.clone()).await;
    eventually(|| light.status()["commands"] == 1).await;

    let old = fleet.uplink.take().unwrap();
    fleet.connect().await;
    assert!(old.incoming.is_closed());
    assert!(
        matches!(&fleet.hello, Some(FromRelay::Hello { asks, devices, .. })
            if *asks == [ask] && *devices == ["lamp"])
    );
    assert_eq!(fleet.hello_leases(), [("lamp".to_owned(), 1)]);
    fleet
        .send(ToRelay::Ask {
            ask,
            what: Ask::Work {
                device: "lamp".into(),
                fence: Some(1),
                work,
            },
        })
        .await;
    fleet.until(|fleet| fleet.answers.contains_key(&ask)).await;

    fleet.answers.clear();
    fleet.connect().await;
    assert_eq!(code(fleet.answer(ask).await), "ok");
    fleet.end("lamp", 1).await;
    fleet.connect().await;
    assert!(
        matches!(&fleet.hello, Some(FromRelay::Hello { asks, leases, .. })
            if asks.is_empty() && leases.is_empty())
    );
    assert_eq!(light.status()["commands"], 1);
}

#[tokio::test]
async fn a_restart_keeps_the_id_the_lease_the_token_and_the_fence() {
    let phone = simulated(Kind::Phone, "phone").await;
    let mut fleet = Fleet::of(&[phone.url()]).await;
    let id = fleet.relay.id().to_owned();
    fleet.occupy("phone", 5, LONG_MS).await.unwrap();
    fleet.call("phone", Some(5), "ui.start").await.unwrap();
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(
            std::fs::metadata(&fleet.config.state_file)
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o600
        );
    }
    fleet.restart().await;
    fleet.connect().await;
    assert_eq!(
        (fleet.relay.id(), fleet.hello_leases()),
        (id.as_str(), vec![("phone".to_owned(), 5)])
    );
    assert_eq!(
        fleet.call("phone", Some(5), "status").await.unwrap().fields["streams"],
        1
    );

    fleet.sync(&[]).await;
    assert_eq!(fleet.ended("phone", 5).await, EndCause::Released);
    assert_eq!(
        (phone.holder(), &phone.status()["streams"]),
        (None, &json!(0))
    );
    assert!(!fleet.stored().contains("token"));
    fleet.restart().await;
    fleet.connect().await;
    assert_eq!(code(fleet.occupy("phone", 5, LONG_MS).await), "stale-fence");
}

#[tokio::test]
async fn a_restored_lease_ends_by_itself_even_if_its_device_is_no_longer_listed() {
    let light = simulated(Kind::Light, "lamp").await;
    let mut fleet = Fleet::of(&[light.url()]).await;
    fleet.occupy("lamp", 1, 1_500).await.unwrap();
    fleet.config.devices.clear();
    fleet.restart().await;
    eventually(|| !fleet.stored().contains("token")).await;
    assert_eq!(light.holder(), None);
}

#[tokio::test]
async fn sync_sets_a_restored_deadline_and_leaves_a_running_one() {
    let light = simulated(Kind::Light, "lamp").await;
    let mut fleet = Fleet::of(&[light.url()]).await;
    fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
    fleet.sync(&[("lamp", 1, 0)]).await;
    assert_eq!(code(fleet.call("lamp", Some(1), "on").await), "ok");
    fleet.restart().await;
    fleet.connect().await;
    fleet.sync(&[("lamp", 1, 0)]).await;
    assert_eq!(fleet.ended("lamp", 1).await, EndCause::Expired);
}

#[tokio::test]
async fn a_bad_setting_or_state_file_is_refused_by_name() {
    let fleet = Fleet::of(&[]).await;
    assert!(matches!(
        Relay::start(fleet.config.clone()).await,
        Err(Error::InUse(_))
    ));
    let other = || Config::new(fleet.config.state_file.with_extension("other"));
    std::fs::write(other().state_file, "{").unwrap();
    let cases = [
        (
            Config {
                devices: vec!["127.0.0.1:9527".into()],
                ..other()
            },
            "tcp://HOST:PORT",
        ),
        (
            Config {
                devices: vec!["tcp://localhost".into()],
                ..other()
            },
            "tcp://HOST:PORT",
        ),
        (
            Config {
                networks: vec!["10.0.0.0/40".into()],
                ..other()
            },
            "not a network",
        ),
        (
            Config {
                deny: vec!["a[".into()],
                ..other()
            },
            "pattern",
        ),
        (
            Config {
                max_lease_secs: 9_999,
                ..other()
            },
            "longest lease",
        ),
        (other(), "damaged"),
    ];
    for (config, expected) in cases {
        let message = Relay::start(config).await.err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[tokio::test]
async fn a_restart_without_the_uplink_does_not_start_a_lease_over_whatever_the_wall_clock_says() {
    // Time has passed, or the clock has been set back.
    for (length_ms, stored_at) in [(LONG_MS, 1), (1, u64::MAX)] {
        let light = simulated(Kind::Light, "lamp").await;
        let mut fleet = Fleet::of(&[light.url()]).await;
        fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
        fleet.relay.shutdown().await;
        let mut stored: serde_json::Value = serde_json::from_str(&fleet.stored()).unwrap();
        let lease = &mut stored["devices"]["lamp"]["lease"];
        assert!(lease["stored_at"].is_u64());
        lease["length_ms"] = length_ms.into();
        lease["stored_at"] = stored_at.into();
        std::fs::write(&fleet.config.state_file, stored.to_string()).unwrap();
        fleet.restart().await;
        eventually(|| light.holder().is_none()).await;
    }
}

#[tokio::test]
async fn an_image_is_not_sent_again_on_a_new_connection() {
    let phone = simulated(Kind::Phone, "phone").await;
    let mut fleet = Fleet::of(&[phone.url()]).await;
    fleet.occupy("phone", 1, LONG_MS).await.unwrap();
    let ask = fleet
        .begin("phone", Some(1), Work::Screenshot { max_width: None })
        .await;
    fleet.until(|fleet| fleet.answers.contains_key(&ask)).await;
    assert!(fleet.answers.remove(&ask).unwrap().unwrap().image.is_some());
    fleet.connect().await;
    assert_eq!(code(fleet.answer(ask).await), "ui-stream");
}
