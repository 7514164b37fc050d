//! Reads a hello: the description for the fleet, and how to close the device's streams.

use std::net::IpAddr;
use std::sync::Arc;

use leasehold_api::Object;
use leasehold_api::devices::{Argument, Device, Occupancy, Operation, Outsider, UI_START, limits};
use serde_json::{Value, json};

use super::text::short;
use super::{field, object, seconds, word};
use crate::driver::Rules;
use crate::payload::json_bytes;

pub const UI_STOP: &str = "ui.stop";
const STREAM_STOP: &str = "stream.stop";
const NAME_BYTES: usize = 128;
const PROSE_BYTES: usize = 512;
const OPERATIONS_MAX: usize = 256;
const LIST_MAX: usize = 64;
const ENDPOINTS_MAX: usize = 16;
/// Room for the fields that change while the profile does not.
const STATUS_BYTES: usize = 1024;

#[derive(PartialEq)]
pub struct Profile {
    /// Without its status: `online`, `source`, `id_conflict` and `outsider`.
    pub device: Arc<Device>,
    /// The host that the device says it is, which may be another name for the one dialled.
    pub host: Option<IpAddr>,
    endpoints: Vec<Endpoint>,
    /// The operations that close streams, whatever the operator's lists say.
    closers: Vec<Operation>,
}

#[derive(PartialEq)]
struct Endpoint {
    id: String,
    open: String,
    close: String,
}

/// A command that closes a stream.
#[derive(Clone, PartialEq)]
pub struct StreamStop {
    pub action: String,
    pub args: Object,
}

fn items<'a>(object: &'a Object, name: &str) -> impl Iterator<Item = &'a Value> {
    field(object, name).as_array().into_iter().flatten()
}

fn words<'a>(object: &'a Object, name: &str) -> impl Iterator<Item = &'a str> {
    items(object, name)
        .filter_map(Value::as_str)
        .chain(field(object, name).as_str())
}

/// Reads an entry of a list, which is an object or a bare name.
fn entry(value: &Value) -> Option<Object> {
    let entry = value
        .as_object()
        .cloned()
        .or_else(|| Some(object(json!({"name": value.as_str()?}))))?;
    // A name is sent back as it is, so it cannot be cut or cleaned.
    let name = word(&entry, "name");
    (!name.is_empty() && short(name, NAME_BYTES) == name).then_some(entry)
}

/// Whether `describe` would say more than this hello.
pub fn is_terse(hello: &Object) -> bool {
    let is_bare = |operation: &Value| {
        operation
            .as_object()
            .is_none_or(|full| items(full, "args").any(Value::is_string))
    };
    !field(hello, "operations").is_array() || items(hello, "operations").any(is_bare)
}

/// Who holds the device, by an announcement, a refusal or `who`.
pub fn holder(fields: &Object) -> Option<Outsider> {
    let holder = short(word(fields, "holder"), NAME_BYTES);
    let is_held =
        !holder.is_empty() || field(fields, "busy") == true || word(fields, "state") == "managed";
    if !is_held {
        return None;
    }
    let until = seconds(fields, "until").unwrap_or(0);
    Some(Outsider { holder, until })
}

impl Profile {
    /// The hello must be redacted already.
    pub fn read(id: &str, hello: &Object, rules: &Rules) -> Self {
        let security = field(hello, "security")
            .as_object()
            .cloned()
            .unwrap_or_default();
        let text = |name, bytes| short(word(hello, name), bytes);
        let advice: Vec<&str> = words(hello, "constraint")
            .chain(words(hello, "hint"))
            .chain(words(&security, "notes"))
            .collect();
        let is_last_wins =
            word(&security, "occupancy") == "last-wins" && word(hello, "protocol") != "bmahs/1.0";
        let mut device = Device {
            id: id.to_owned(),
            name: text("name", NAME_BYTES),
            kind: text("type", 64),
            summary: text("summary", 256),
            service: text("service", 64),
            model: text("model", 64),
            protocol: text("protocol", 32),
            hint: short(&advice.join(" "), 2 * PROSE_BYTES),
            occupancy: if is_last_wins {
                Occupancy::LastWins
            } else {
                Occupancy::Exclusive
            },
            max_lease_secs: rules.max_lease_secs,
            confirm_timeout_secs: seconds(&security, "confirm_timeout")
                .unwrap_or(30)
                .clamp(5, limits::CONFIRM_SECS_MAX),
            ..Device::default()
        };
        let endpoints: Vec<Endpoint> = items(hello, "endpoints")
            .filter_map(Value::as_object)
            .take(ENDPOINTS_MAX)
            .map(endpoint)
            .collect();
        let mut closers = Vec::new();
        for declared in items(hello, "operations")
            .filter_map(entry)
            .take(OPERATIONS_MAX)
        {
            let operation = operation(&declared, &security);
            let name = operation.name.as_str();
            let closes = name == STREAM_STOP
                || name == UI_STOP
                || endpoints.iter().any(|end| end.close == name);
            if closes && closers.len() < ENDPOINTS_MAX {
                closers.push(operation.clone());
            }
            let is_reserved = ["occupy", "release", "event"]
                .iter()
                .any(|ours| ours.eq_ignore_ascii_case(name));
            if !is_reserved
                && !is_denied(&declared, &security)
                && rules.allows(id, name)
                && device.operation(name).is_none()
            {
                device.operations.push(operation);
            }
        }
        fit(&mut device);
        let host = crate::network::literal(word(hello, "control")).map(|address| address.ip());
        Self {
            device: Arc::new(device),
            host,
            endpoints,
            closers,
        }
    }

    /// Takes out of a self-description the operations that cannot be called.
    pub fn withhold(&self, description: &mut Object) {
        let is_offered = |declared: Object| {
            let name = word(&declared, "name");
            matches!(name, "occupy" | "release") || self.device.operation(name).is_some()
        };
        for list in ["operations", "ops"] {
            if let Some(Value::Array(operations)) = description.get_mut(list) {
                operations.retain(|declared| entry(declared).is_some_and(is_offered));
            }
        }
    }

    /// The command that closes the stream that this action opens, if it opens one.
    /// `known` holds the action's arguments, and the fields of its reply if that has come.
    pub fn stop_for(&self, action: &str, known: &Object) -> Option<StreamStop> {
        if action == UI_START {
            return Some(StreamStop {
                action: UI_STOP.to_owned(),
                args: Object::new(),
            });
        }
        let is_meant = |end: &&Endpoint| {
            end.open == action && ["", &end.id].contains(&word(known, "endpoint"))
        };
        let close = match self.endpoints.iter().find(is_meant) {
            Some(endpoint) => &endpoint.close,
            None if matches!(action, "stream.start" | "stream.accept" | "stream.join") => {
                STREAM_STOP
            }
            None => return None,
        };
        let declared = self
            .closers
            .iter()
            .filter(|closer| closer.name == close)
            .flat_map(|closer| &closer.args);
        let args = declared
            .map(|argument| argument.name.as_str())
            .chain(["endpoint"])
            .filter(|name| !leasehold_api::devices::arguments::RESERVED.contains(name))
            .filter_map(|name| Some((name.to_owned(), known.get(name)?.clone())))
            .filter(|(_, value)| json_bytes(value) <= 1024);
        Some(StreamStop {
            action: close.to_owned(),
            args: args.collect(),
        })
    }

    /// What closes every stream, for when it is not known which are open.
    pub fn all_stops(&self) -> Vec<StreamStop> {
        let plain = self
            .closers
            .iter()
            .filter(|closer| self.endpoints.iter().all(|end| end.close != closer.name))
            .map(|closer| StreamStop {
                action: closer.name.clone(),
                args: Object::new(),
            });
        let each = |end: &Endpoint| StreamStop {
            action: end.close.clone(),
            args: object(json!({"endpoint": end.id})),
        };
        plain.chain(self.endpoints.iter().map(each)).collect()
    }
}

fn endpoint(declared: &Object) -> Endpoint {
    let text = |name| short(word(declared, name), NAME_BYTES);
    let mut close = text("close");
    if close.is_empty() {
        close = STREAM_STOP.to_owned();
    }
    Endpoint {
        id: text("id"),
        open: text("open"),
        close,
    }
}

/// `security.deny` holds capability tags: `exec` covers `exec`, `exec.run` and any operation
/// with that tag.
fn is_denied(declared: &Object, security: &Object) -> bool {
    let name = word(declared, "name");
    let tags = || {
        let own = ["capability", "capabilities", "tags"]
            .into_iter()
            .flat_map(|list| words(declared, list));
        own.chain([name]).chain(name.split('.').next())
    };
    words(security, "deny")
        .take(LIST_MAX)
        .any(|denied| tags().any(|tag| tag.eq_ignore_ascii_case(denied)))
}

fn operation(declared: &Object, security: &Object) -> Operation {
    let name = word(declared, "name");
    Operation {
        name: name.to_owned(),
        description: short(word(declared, "description"), PROSE_BYTES),
        result: short(word(declared, "result"), PROSE_BYTES),
        args: items(declared, "args")
            .filter_map(entry)
            .take(LIST_MAX)
            .map(|declared| argument(&declared))
            .collect(),
        any_of: words(declared, "any_of")
            .take(LIST_MAX)
            .map(|name| short(name, NAME_BYTES))
            .collect(),
        confirm: words(security, "confirm").any(|listed| listed == name)
            || field(declared, "confirm") == true,
    }
}

fn argument(declared: &Object) -> Argument {
    let mut description = short(word(declared, "description"), PROSE_BYTES / 2);
    for extra in ["unit", "default", "example"] {
        if let Some(value) = declared.get(extra).filter(|value| !value.is_null()) {
            description += &format!(" ({extra}: {})", short(&value.to_string(), 64));
        }
    }
    // Cutting a long list would refuse good values, so the device is left to check those.
    let choices = field(declared, "enum")
        .as_array()
        .filter(|choices| json_bytes(choices) <= 2048);
    Argument {
        name: word(declared, "name").to_owned(),
        kind: short(word(declared, "type"), 16),
        required: field(declared, "required") == true,
        description: description.trim_start().to_owned(),
        min: field(declared, "min").as_f64(),
        max: field(declared, "max").as_f64(),
        choices: choices.cloned().unwrap_or_default(),
    }
}

/// Shrinks a description to the limit: it cuts prose first, then leaves out operations.
fn fit(device: &mut Device) {
    const ROOM: usize = limits::DEVICE_BYTES - STATUS_BYTES;
    const NOTICE: &str = " (Some operations are left out: there are too many.)";
    if json_bytes(device) <= ROOM {
        return;
    }
    let mut operations = std::mem::take(&mut device.operations);
    let mut bytes = json_bytes(device) + NOTICE.len();
    let count = operations.len();
    operations.retain_mut(|operation| {
        operation.description = short(&operation.description, 64);
        operation.result.clear();
        for argument in &mut operation.args {
            argument.description = short(&argument.description, 32);
        }
        let with_it = bytes + json_bytes(operation) + 1;
        if with_it > ROOM {
            return false;
        }
        bytes = with_it;
        true
    });
    if operations.len() < count {
        device.hint += NOTICE;
    }
    device.operations = operations;
}
