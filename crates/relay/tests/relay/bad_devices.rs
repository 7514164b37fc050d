//! Devices that send junk, say too much, stall or vanish.

use std::time::Duration;

use leasehold_api::devices::{Work, limits};
use leasehold_relay::simulate::Kind;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::fleet::{Fleet, LONG_MS, code, eventually, invoke, simulated};
use crate::mock::{Act, Mock, TOKEN, refuse, usual};

async fn held(on: impl Fn() -> Act + Send + Sync + 'static) -> (Mock, Fleet) {
    let mock = Mock::start(json!({}), move |action, _| {
        if matches!(action, "on" | "ui.start") {
            on()
        } else {
            usual()
        }
    })
    .await;
    let mut fleet = Fleet::of(&mock.urls()).await;
    fleet.occupy("mock", 1, LONG_MS).await.unwrap();
    (mock, fleet)
}

#[tokio::test]
async fn a_command_without_a_reply_is_unknown_and_is_not_sent_again() {
    let cases: [(fn() -> _, _); 5] = [
        (|| Act::Close, "closed"),
        (
            || {
                Act::Raw(format!(
                    "{{\"x\":{}{}}}\n",
                    "[".repeat(122),
                    "]".repeat(122)
                ))
            },
            "100 levels",
        ),
        (|| Act::Raw("<html>\n".into()), "not a JSON object"),
        (|| Act::Raw("x".repeat(3 << 20)), "over 1 MiB"),
        (
            || Act::Raw("{\"ok\":true,\"event\":\"tick\"}\n".repeat(20_000)),
            "flood",
        ),
    ];
    for (act, expected) in cases {
        let (mock, mut fleet) = held(act).await;
        let failure = fleet.call("mock", Some(1), "on").await.unwrap_err();
        assert!(
            failure.code == "unknown-outcome"
                && !failure.retryable
                && failure.error.contains(expected),
            "{failure:?}"
        );
        assert_eq!(code(fleet.call("mock", Some(1), "status").await), "ok");
        assert_eq!(mock.sent("on").len(), 1);
    }
}

#[tokio::test]
async fn a_second_reply_is_not_taken_for_the_next_commands() {
    let lines =
        "{\"ok\":false,\"action\":\"on\",\"code\":\"denied\"}\n{\"ok\":true,\"action\":\"on\"}\n";
    let (_mock, mut fleet) = held(|| Act::Raw(lines.into())).await;
    for _ in 0..2 {
        assert_eq!(code(fleet.call("mock", Some(1), "on").await), "denied");
    }
}

#[tokio::test]
async fn a_stalled_device_has_a_bounded_queue_and_blocks_no_other() {
    let mock = Mock::start(
        json!({}),
        |action, _| if action == "on" { Act::Stall } else { usual() },
    )
    .await;
    let light = simulated(Kind::Light, "lamp").await;
    let mut fleet = Fleet::of(&[mock.url.clone(), light.url()]).await;
    fleet.occupy("mock", 1, LONG_MS).await.unwrap();
    let mut asks = Vec::new();
    for _ in 0..70 {
        asks.push(fleet.begin("mock", Some(1), invoke("on", json!({}))).await);
    }
    assert_eq!(code(fleet.answer(asks[69]).await), "busy");
    assert_eq!(code(fleet.call("lamp", None, "status").await), "ok");

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(limits::CALL_SECS + 1)).await;
    tokio::time::resume();
    assert_eq!(code(fleet.answer(asks[0]).await), "unknown-outcome");
    assert_eq!(code(fleet.answer(asks[1]).await), "busy");
    assert_eq!(mock.sent("on").len(), 1);
}

#[tokio::test]
async fn a_token_that_comes_too_late_is_used_to_release() {
    let script = |action: &str, _: &_| {
        if action == "occupy" {
            Act::After(Duration::from_secs(6), json!({}))
        } else {
            usual()
        }
    };
    let mock = Mock::start(json!({}), script).await;
    let mut fleet = Fleet::of(&mock.urls()).await;
    assert_eq!(code(fleet.occupy("mock", 1, LONG_MS).await), "offline");
    eventually(|| !mock.sent("release").is_empty()).await;
    assert_eq!(mock.sent("release")[0]["token"], TOKEN);
}

#[tokio::test]
async fn tokens_and_stream_addresses_never_leave() {
    let reply = json!({
        "deep": [
            {"token": "another-one"},
            {"note": format!("use {TOKEN}, or another-one, at rtsp://10.0.0.9/live now")},
        ],
        TOKEN: 1, "stream": "http://10.0.0.9/feed", "manual": "https://example.com/lamp",
    });
    let (_mock, mut fleet) = held(move || Act::Reply(reply.clone())).await;
    let done = fleet.call("mock", Some(1), "on").await.unwrap();
    assert_eq!(
        done.fields["deep"][1]["note"],
        "use [redacted], or [redacted], at [redacted] now"
    );
    assert_eq!(done.fields["manual"], "https://example.com/lamp");
    assert!(
        [TOKEN, "another-one", "10.0.0.9"]
            .iter()
            .all(|secret| !fleet.transcript.contains(secret))
    );

    let (_mock, mut fleet) =
        held(|| refuse(TOKEN, &format!("{TOKEN} is in use at tcp://10.0.0.9:9531"))).await;
    assert_eq!(
        fleet.call("mock", Some(1), "on").await.unwrap_err().error,
        "[redacted] is in use at [redacted]"
    );
    assert!(!fleet.transcript.contains(TOKEN));
}

#[tokio::test]
async fn a_long_reply_is_cut_and_marked() {
    let (_mock, mut fleet) =
        held(|| Act::Reply(json!({"log": "é\"".repeat(100_000), "level": 3}))).await;
    let fields = fleet.call("mock", Some(1), "on").await.unwrap().fields;
    assert!(json!(fields).to_string().len() <= limits::PAYLOAD_BYTES);
    assert_eq!(
        (&fields["truncated"], &fields["level"]),
        (&json!(true), &json!(3))
    );
    assert!(fields["log"].as_str().unwrap().ends_with('…'));
}

#[tokio::test]
async fn long_hellos_are_cut_to_fit_their_frames() {
    let long = "x".repeat(600);
    let operations: Vec<_> = (0..250)
        .map(|number| json!({"name": format!("op{number}"), "description": long}))
        .collect();
    let mut mocks = Vec::new();
    for number in 0..20 {
        let hello = json!({
            "id": format!("m{number}"),
            "name": long,
            "hint": long.repeat(9),
            "operations": operations,
        });
        mocks.push(Mock::start(hello, |_, _| usual()).await);
    }
    let mut fleet = Fleet::of(
        &mocks
            .iter()
            .map(|mock| mock.url.clone())
            .collect::<Vec<_>>(),
    )
    .await;
    fleet.until(|fleet| fleet.devices.len() == 20).await;
    let device = &fleet.devices["m0"];
    assert!(json!(device).to_string().len() <= limits::DEVICE_BYTES && device.name.len() <= 128);
    assert!(device.operations.len() > 100 && device.hint.contains("left out"));
}

#[tokio::test]
async fn without_a_good_hello_there_is_no_device() {
    let unnamed = Mock::start(json!({"id": "no spaces"}), |_, _| usual()).await;
    let other = Mock::start(json!({"action": "banner"}), |_, _| usual()).await;
    let mut fleet = Fleet::of(&[unnamed.url.clone(), other.url.clone()]).await;
    fleet.refresh().await;
    assert!(
        fleet.devices.is_empty() && unnamed.sent("who").is_empty() && other.sent("who").is_empty()
    );
}

/// A screen that sends one frame of this size to each caller.
pub async fn screen(bytes: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let uri = format!("tcp://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            stream.read_exact(&mut [0; TOKEN.len() + 1]).await.unwrap();
            let frame = [
                &[0][..],
                &(bytes as u32).to_be_bytes(),
                &[0, 9, 0, 9, 1, 1, 0xff, 0xd8],
                &vec![0; bytes - 2],
            ];
            let _ = stream.write_all(&frame.concat()).await;
        }
    });
    uri
}

#[tokio::test]
async fn a_screen_on_another_host_is_not_dialled() {
    let elsewhere = screen(100).await.replace("127.0.0.1", "127.0.0.2");
    let (mock, mut fleet) = held(move || Act::Reply(json!({"ui": elsewhere}))).await;
    let failure = fleet
        .work("mock", Some(1), Work::Screenshot { max_width: None })
        .await
        .unwrap_err();
    assert!(
        failure.code == "ui-stream" && failure.error.contains("another host"),
        "{failure:?}"
    );
    assert_eq!(mock.sent("ui.stop").len(), 1);
}
