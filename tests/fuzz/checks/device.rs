//! A device's hello, an agent's arguments and the device's reply, separated by `|`, on their way
//! through the relay's readers and a fleet. The first part is also read as a datagram.

use leasehold_api::devices::uplink::{Ask, FromRelay, ToRelay};
use leasehold_api::devices::{Device, Success, limits};
use leasehold_api::key::Role;
use leasehold_api::lists::json_bytes;
use leasehold_api::wire::{ClientFrame, FLEET, ServerFrame};
use leasehold_api::{Object as Fields, json};
use leasehold_relay::Config;
use leasehold_relay::parsers::{Networks, bounded, datagram, profile, text, wire};
use serde_json::{Value, json};

use super::object::{Object, assert_printable};

const TOKEN: &str = "5ec2e7c0ffee";

pub fn check(input: &[u8]) {
    let mut parts = input.split(|byte| *byte == b'|');
    let [hello, args, reply] = [(); 3].map(|()| parts.next().unwrap_or_default());
    datagram::read(hello, ([127, 0, 0, 1], 1).into(), &Networks::default());
    let Some((form, hello)) = json::read(hello, json::DEVICE).ok().and_then(wire::hello) else {
        return;
    };
    let rules = Config::new("unused").rules().unwrap();
    let profile = profile::Profile::read("d", &redacted(hello), &rules);
    let device = Device {
        online: true,
        ..Device::clone(&profile.device)
    };
    assert!(json_bytes(&device) <= limits::DEVICE_BYTES);
    let reply = json::read(reply, json::DEVICE)
        .ok()
        .and_then(|line| form.reply(1, "on", line));
    let (Ok(reply) | Err(reply)) = reply.unwrap_or(Ok(Fields::new()));
    let reply = bounded(redacted(wire::without_envelope(reply)));
    assert!(json_bytes(&reply) <= limits::PAYLOAD_BYTES);

    let fleet = Object::new(FLEET);
    let hello = FromRelay::Hello {
        boot: "boot".to_owned(),
        devices: vec![device.id.clone()],
        leases: Vec::new(),
        asks: Vec::new(),
    };
    say(&fleet, hello);
    let (put, gone) = (vec![device], Vec::new());
    say(&fleet, FromRelay::Devices { put, gone });
    fleet.call("bmahs_devices", json!({}));
    fleet.call("bmahs_devices", json!({"typed_tools": true}));

    let args: Value = json::read(args, json::CALL).unwrap_or_default();
    let call =
        json!({"agent": "a", "device": "d", "action": "on", "args": args, "request_id": "r"});
    let mut frames = fleet.call("bmahs_call", call.clone());
    while let Some((ask, what)) = frames.into_iter().find_map(ask_in) {
        let mut success = Success::default();
        if matches!(what, Ask::Work { .. }) {
            success.fields.clone_from(&reply);
        }
        let answer = Ok(success);
        frames = say(&fleet, FromRelay::Answer { ask, answer });
        assert_printable("bmahs_call", &frames);
    }
    let repeated = fleet.call("bmahs_call", call);
    assert!(
        matches!(repeated[..], [ServerFrame::Result { .. }]),
        "{repeated:?}"
    );
}

fn redacted(fields: Fields) -> Fields {
    let redacted = text::redact(fields, vec![TOKEN.to_owned()]);
    let strings = Value::from(redacted.clone()).to_string();
    assert!(!strings.contains(&format!("\"{TOKEN}")), "{strings}");
    redacted
}

/// Whatever a relay sends, the server reads.
fn say(fleet: &Object, message: FromRelay) -> Vec<ServerFrame> {
    let sent = serde_json::to_vec(&ClientFrame::Relay(message)).unwrap();
    fleet.send(Role::Relay, ClientFrame::read(&sent).unwrap())
}

fn ask_in(frame: ServerFrame) -> Option<(u64, Ask)> {
    match frame {
        ServerFrame::Relay(ToRelay::Ask { ask, what }) => Some((ask, what)),
        _ => None,
    }
}
