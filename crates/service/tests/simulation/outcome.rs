//! A result as plain JSON. The simulator reads it as any client would, without the server's types.

use leasehold_api::{Object, Status, time};
use serde::Deserialize;
use serde_json::Value;

use crate::names::{Resource, Resources};

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome(pub Object);

impl Outcome {
    /// The field, or null.
    pub fn get(&self, field: &str) -> &Value {
        self.0.get(field).unwrap_or(&Value::Null)
    }

    pub fn message(&self) -> &str {
        self.get("message").as_str().unwrap_or_default()
    }

    pub fn is_ok(&self) -> bool {
        self.status() == Status::Ok
    }

    pub fn status(&self) -> Status {
        Status::deserialize(self.get("status")).unwrap()
    }
}

pub fn rows(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn resources(paths: &Value, locks: &Value) -> Resources {
    let read = |list, is_lock| {
        rows(list)
            .iter()
            .map(move |name| Resource::shown(name.as_str().unwrap(), is_lock))
    };
    read(paths, false).chain(read(locks, true)).collect()
}

pub fn text(value: &Value) -> String {
    let text = value.as_str();
    text.unwrap_or_else(|| panic!("{value} is no text"))
        .to_owned()
}

pub fn instant(value: &Value) -> u64 {
    time::parse(&text(value)).unwrap()
}
