//! The BMAHS protocol, with no knowledge of leases.

pub mod connection;
pub mod profile;
pub mod screen;
pub mod text;
pub mod wire;

use leasehold_api::Object;
use serde_json::Value;

const ALIASES: [(&str, &str); 8] = [
    ("version", "v"),
    ("protocol", "proto"),
    ("timestamp", "ts"),
    ("service", "svc"),
    ("capabilities", "caps"),
    ("security", "sec"),
    ("operations", "ops"),
    ("description", "desc"),
];

/// A field under its name or its legacy alias, or else null.
pub fn field<'a>(object: &'a Object, name: &str) -> &'a Value {
    let by_alias = || {
        ALIASES
            .iter()
            .find(|(full, _)| *full == name)
            .and_then(|(_, alias)| object.get(*alias))
    };
    object.get(name).or_else(by_alias).unwrap_or(&Value::Null)
}

/// A field that is text, or else nothing.
pub fn word<'a>(object: &'a Object, name: &str) -> &'a str {
    field(object, name).as_str().unwrap_or_default()
}

/// A field that is a number of seconds, which may have a fraction.
pub fn seconds(object: &Object, name: &str) -> Option<u64> {
    field(object, name).as_f64().map(|seconds| seconds as u64)
}

pub fn object(value: Value) -> Object {
    match value {
        Value::Object(object) => object,
        _ => Object::new(),
    }
}
