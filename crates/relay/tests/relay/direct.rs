//! The direct path.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use leasehold_api::devices::{Ticket, Work, limits};
use leasehold_relay::direct::Client;
use leasehold_relay::simulate::{Kind, Simulated};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::fleet::{Fleet, LONG_MS, code, eventually, invoke, simulated};
use crate::mock::{Act, Mock};

async fn leased(url: String, id: &str) -> (Fleet, Ticket) {
    let mut fleet = Fleet::with(&[url], |config| config.listen = "127.0.0.1:0".parse().ok()).await;
    let ticket = fleet.occupy(id, 1, LONG_MS).await.unwrap().ticket.unwrap();
    (fleet, ticket)
}

async fn lamp() -> (Simulated, Fleet, Ticket) {
    let light = simulated(Kind::Light, "lamp").await;
    let (fleet, ticket) = leased(light.url(), "lamp").await;
    (light, fleet, ticket)
}

fn on() -> Work {
    invoke("on", json!({}))
}

#[tokio::test]
async fn a_ticket_works_without_the_uplink_and_across_a_restart_and_dies_with_its_lease() {
    let (light, mut fleet, ticket) = lamp().await;
    assert_eq!(
        fleet
            .occupy("lamp", 1, LONG_MS)
            .await
            .unwrap()
            .ticket
            .unwrap(),
        ticket
    );
    fleet.uplink = None;
    let (client, stored) = (Client::new(), fleet.stored());
    let answers = join_all((0..8).map(|_| client.call(&ticket, on()))).await;
    assert!(answers.into_iter().all(|answer| answer.unwrap().is_ok()));
    assert_eq!(
        code(
            client
                .call(&ticket, invoke("release", json!({})))
                .await
                .unwrap()
        ),
        "bad-arg"
    );
    assert_eq!(fleet.stored(), stored);

    fleet.restart().await;
    assert_eq!(code(client.call(&ticket, on()).await.unwrap()), "ok");
    fleet.connect().await;
    fleet.end("lamp", 1).await;
    assert_eq!(
        code(client.call(&ticket, on()).await.unwrap()),
        "stale-fence"
    );
    let next = fleet
        .occupy("lamp", 2, LONG_MS)
        .await
        .unwrap()
        .ticket
        .unwrap();
    assert!(Client::new().call(&ticket, on()).await.is_err());
    assert!(
        Client::new()
            .call(
                &Ticket {
                    secret: ticket.secret,
                    ..next
                },
                on()
            )
            .await
            .is_err()
    );
    assert_eq!(light.status()["commands"], 9);
}

#[tokio::test]
async fn a_call_is_not_sent_to_a_silent_peer_but_the_next_address_is_tried() {
    let (light, _fleet, ticket) = lamp().await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut addresses = vec![silent.local_addr().unwrap().to_string()];
    assert!(
        Client::new()
            .call(
                &Ticket {
                    addresses: addresses.clone(),
                    ..ticket.clone()
                },
                on()
            )
            .await
            .is_err()
    );
    addresses.extend(ticket.addresses.clone());
    assert_eq!(
        code(
            Client::new()
                .call(
                    &Ticket {
                        addresses,
                        ..ticket
                    },
                    on()
                )
                .await
                .unwrap()
        ),
        "ok"
    );
    assert_eq!(light.status()["commands"], 1);
}

#[tokio::test]
async fn a_relay_that_stops_mid_call_leaves_the_outcome_unknown() {
    let (light, fleet, ticket) = lamp().await;
    let client = Client::new();
    let stop = async {
        eventually(|| light.status()["commands"] == 1).await;
        fleet.relay.shutdown().await;
    };
    let (answer, ()) = tokio::join!(
        client.call(&ticket, invoke("slow", json!({"ms": 600_000}))),
        stop
    );
    assert_eq!(code(answer.unwrap()), "unknown-outcome");
    assert!(client.call(&ticket, on()).await.is_err());
}

#[tokio::test]
async fn recorded_traffic_holds_no_secret_and_cannot_be_replayed() {
    let (light, fleet, ticket) = lamp().await;
    let relay = fleet.relay.listening().unwrap();
    let tap = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let tapped = Ticket {
        addresses: vec![tap.local_addr().unwrap().to_string()],
        ..ticket.clone()
    };
    let recorded = Arc::new(Mutex::new(Vec::new()));
    let record = recorded.clone();
    tokio::spawn(async move {
        let (mut from_client, mut to_client) = tap.accept().await.unwrap().0.into_split();
        let (mut from_relay, mut to_relay) = TcpStream::connect(relay).await.unwrap().into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_relay, &mut to_client).await });
        let mut chunk = [0; 1024];
        while let Ok(count @ 1..) = from_client.read(&mut chunk).await {
            record.lock().unwrap().extend_from_slice(&chunk[..count]);
            to_relay.write_all(&chunk[..count]).await.unwrap();
        }
    });
    assert_eq!(code(Client::new().call(&tapped, on()).await.unwrap()), "ok");

    let recorded = recorded.lock().unwrap().clone();
    assert!(!String::from_utf8_lossy(&recorded).contains(&ticket.secret));
    let mut replay = TcpStream::connect(relay).await.unwrap();
    replay.write_all(&recorded).await.unwrap();
    let _ = replay.read_to_end(&mut Vec::new()).await;
    assert_eq!(light.status()["commands"], 1);
}

#[tokio::test]
async fn an_image_too_large_for_the_uplink_comes_directly() {
    let ui = crate::bad_devices::screen(limits::IMAGE_BYTES + 1).await;
    let mock = Mock::start(json!({}), move |_, _| Act::Reply(json!({"ui": ui}))).await;
    let (mut fleet, ticket) = leased(mock.url.clone(), "mock").await;
    let shot = Work::Screenshot { max_width: None };
    let failure = fleet.work("mock", Some(1), shot.clone()).await.unwrap_err();
    assert!(
        failure.code == "ui-stream" && failure.error.contains("4 MiB"),
        "{failure:?}"
    );
    let done = Client::new().call(&ticket, shot).await.unwrap().unwrap();
    assert_eq!(done.fields["bytes"], limits::IMAGE_BYTES + 1);
}
