//! What announcements do. They are handed to the relay, so nothing is multicast.

use std::time::Duration;

use leasehold_api::devices::uplink::EndCause;
use leasehold_relay::simulate::{Kind, Simulated};
use serde_json::json;

use crate::fleet::{Fleet, LONG_MS, code, eventually, simulated};
use crate::mock::rival;

fn say(fleet: &Fleet, kind: &str, light: &Simulated) {
    let datagram = json!({
        "version": 1, "protocol": "bmahs/1.2", "kind": kind, "id": "lamp",
        "control": light.url(), "holder": light.holder(),
    });
    fleet.relay.hear(
        datagram.to_string().as_bytes(),
        "127.0.0.1:5354".parse().unwrap(),
    );
}

async fn announced() -> (Simulated, Fleet) {
    let (light, mut fleet) = (simulated(Kind::Light, "lamp").await, Fleet::of(&[]).await);
    say(&fleet, "announce", &light);
    assert_eq!(fleet.online("lamp").await.source, "multicast");
    (light, fleet)
}

#[tokio::test]
async fn a_goodbye_ends_the_lease_and_the_token() {
    let (light, mut fleet) = announced().await;
    fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
    say(&fleet, "goodbye", &light);
    assert_eq!(fleet.ended("lamp", 1).await, EndCause::Vanished);
    fleet.until(|fleet| fleet.devices.is_empty()).await;
    assert!(!fleet.stored().contains("token") && light.holder().is_none());
}

#[tokio::test]
async fn a_dead_device_goes_offline_and_after_its_silence_is_forgotten() {
    let (light, mut fleet) = announced().await;
    fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
    drop(light);
    fleet.device("lamp", |device| !device.online).await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(61)).await;
    tokio::time::resume();
    assert_eq!(fleet.ended("lamp", 1).await, EndCause::Vanished);
    fleet.until(|fleet| fleet.devices.is_empty()).await;
    eventually(|| !fleet.stored().contains("token")).await;
}

#[tokio::test]
async fn a_moved_device_keeps_its_lease_and_is_no_conflict() {
    let (light, mut fleet) = announced().await;
    fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
    let moved = simulated(Kind::Light, "lamp").await;
    drop(light);
    fleet.device("lamp", |device| !device.online).await;
    say(&fleet, "announce", &moved);
    say(&fleet, "announce", &moved);
    fleet.online("lamp").await;
    assert_eq!(code(fleet.call("lamp", Some(1), "on").await), "ok");
    assert_eq!(moved.status()["commands"], 1);
    assert!(!fleet.transcript.contains("\"id_conflict\":true"));
}

#[tokio::test]
async fn two_addresses_heard_in_turns_conflict_and_the_first_is_kept() {
    let (light, mut fleet) = announced().await;
    let twin = simulated(Kind::Light, "lamp").await;
    for speaker in [&twin, &light, &twin] {
        tokio::time::sleep(Duration::from_millis(2)).await;
        say(&fleet, "announce", speaker);
    }
    fleet.device("lamp", |device| device.id_conflict).await;
    fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
    assert!(light.holder().is_some() && twin.holder().is_none());
}

#[tokio::test]
async fn the_static_list_wins_over_an_announcement() {
    let (listed, other) = (
        simulated(Kind::Light, "lamp").await,
        simulated(Kind::Light, "lamp").await,
    );
    let mut fleet = Fleet::of(&[listed.url()]).await;
    fleet.online("lamp").await;
    say(&fleet, "announce", &other);
    fleet.occupy("lamp", 1, LONG_MS).await.unwrap();
    assert!(listed.holder().is_some() && fleet.devices["lamp"].source == "static");
}

#[tokio::test]
async fn an_announced_holder_is_followed_and_heartbeats_change_nothing() {
    let (light, mut fleet) = announced().await;
    let token = rival(light.address(), "occupy", json!({})).await["token"].clone();
    say(&fleet, "announce", &light);
    assert_eq!(
        fleet
            .device("lamp", |device| device.outsider.is_some())
            .await
            .outsider
            .unwrap()
            .holder,
        "rival"
    );
    let puts = fleet.puts;
    for ttl in 61..64 {
        rival(
            light.address(),
            "occupy",
            json!({"token": token, "ttl": ttl}),
        )
        .await;
        say(&fleet, "announce", &light);
        fleet.refresh().await;
    }
    assert_eq!(fleet.puts, puts);
}
