//! What the simulated devices say of themselves.

use std::ops::RangeInclusive;

use leasehold_api::Object;
use serde_json::{Value, json};

use super::{Kind, Options, Protocol, screen};
use crate::drivers::bmahs::protocol::object;

pub const CONFIRM_SECS: u64 = 30;

pub fn protocol(options: &Options) -> &'static str {
    match options.protocol {
        Protocol::V1_0 => "bmahs/1.0",
        Protocol::V1_1 => "bmahs/1.1",
        Protocol::V1_2 => "bmahs/1.2",
    }
}

/// The fields that a hello and an announcement share.
pub fn identity(options: &Options) -> Object {
    let (kind, summary, capabilities) = match options.kind {
        Kind::Light => (
            "light",
            "A simulated dimmable light",
            ["power", "brightness"],
        ),
        Kind::Phone => (
            "phone",
            "A simulated phone with a touch screen",
            ["ui", "touch"],
        ),
    };
    let mut security = json!({"scope": "lan", "auth": "none"});
    if options.protocol != Protocol::V1_0 {
        security["occupancy"] = json!(options.occupancy);
    }
    if options.kind == Kind::Phone {
        security["confirm"] = json!(["reset"]);
        security["confirm_timeout"] = json!(CONFIRM_SECS);
    }
    object(json!({
        "protocol": protocol(options),
        "id": options.id,
        "type": kind,
        "service": format!("{kind}/1"),
        "name": options.name,
        "summary": summary,
        "model": "simulated",
        "capabilities": capabilities,
        "security": security,
    }))
}

pub fn advice(options: &Options) -> (String, Value) {
    let advice = match options.kind {
        Kind::Light => "Brightness 0 does not switch it off.",
        Kind::Phone => "Take a screenshot before you tap.",
    };
    let name = match options.protocol {
        Protocol::V1_2 => "constraint",
        Protocol::V1_0 | Protocol::V1_1 => "hint",
    };
    (name.to_owned(), advice.into())
}

fn integer(name: &str, description: &str, required: bool, range: RangeInclusive<u64>) -> Value {
    json!({
        "name": name,
        "type": "int",
        "required": required,
        "description": description,
        "min": range.start(),
        "max": range.end(),
    })
}

fn operation(name: &str, description: &str, args: &[Value]) -> Value {
    json!({"name": name, "description": description, "args": args})
}

pub fn operations(kind: Kind) -> Vec<Value> {
    let mut operations = vec![
        operation("describe", "Describes the device.", &[]),
        operation("info", "Names the device.", &[]),
        operation("who", "Says who holds the device.", &[]),
        operation(
            "occupy",
            "Takes the device.",
            &[integer("ttl", "Seconds.", false, 10..=9999)],
        ),
        operation("release", "Frees the device.", &[]),
        operation(
            "status",
            "Reads its state, and how many commands it has run.",
            &[],
        ),
    ];
    operations.extend(match kind {
        Kind::Light => [
            operation("on", "Switches it on.", &[]),
            operation("off", "Switches it off.", &[]),
            operation(
                "brightness",
                "Sets its brightness.",
                &[integer("level", "Percent.", true, 0..=100)],
            ),
            operation(
                "slow",
                "Replies after a pause.",
                &[integer("ms", "Milliseconds.", true, 0..=600_000)],
            ),
        ],
        Kind::Phone => [
            operation(
                "ui.start",
                "Starts the screen's stream.",
                &[
                    json!({"name": "codec", "type": "string", "enum": ["jpeg"]}),
                    integer("fps", "Frames a second.", false, 1..=30),
                    integer("max_width", "Pixels.", false, 64..=screen::WIDTH),
                ],
            ),
            operation("ui.stop", "Ends the screen's stream.", &[]),
            operation(
                "tap",
                "Taps a point of the latest frame.",
                &[
                    integer("x", "From the left.", true, 0..=screen::WIDTH),
                    integer("y", "From the top.", true, 0..=screen::HEIGHT),
                ],
            ),
            operation("reset", "Clears the screen.", &[]),
        ],
    });
    operations
}
