//! Reads a JSON object field by field, so that every error can name its field.

use serde_json::{Map, Value};

use super::InputError;
use crate::{Resource, Text, limits};

pub(super) struct Fields {
    unread: Map<String, Value>,
    known: Vec<&'static str>,
}

impl Fields {
    pub fn of(command: Value) -> Result<Self, InputError> {
        match command {
            Value::Object(unread) => Ok(Self {
                unread,
                known: Vec::new(),
            }),
            _ => Err(InputError::new("command", "must be an object with an `op`")),
        }
    }

    /// `null` is not taken for absence: it is what JavaScript makes of `NaN`.
    pub fn optional<T>(
        &mut self,
        name: &'static str,
        read: Reader<T>,
    ) -> Result<Option<T>, InputError> {
        self.known.push(name);
        self.unread
            .remove(name)
            .map(|value| read(name, &value))
            .transpose()
    }

    pub fn required<T>(&mut self, name: &'static str, read: Reader<T>) -> Result<T, InputError> {
        self.optional(name, read)?
            .ok_or_else(|| InputError::new(name, "is missing"))
    }

    /// A mistyped field must not be dropped: a release without `resources` releases everything.
    pub fn finish(self) -> Result<(), InputError> {
        match self.unread.keys().next() {
            Some(unknown) => Err(InputError::new(
                "command",
                format!(
                    "has no field {}; it takes {}",
                    quoted(unknown),
                    self.known.join(", ")
                ),
            )),
            None => Ok(()),
        }
    }
}

type Reader<T> = fn(&str, &Value) -> Result<T, InputError>;

/// The start of a caller's text, fit for an error message.
pub(super) fn quoted(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    let cut = if start.len() < text.len() { "..." } else { "" };
    format!("{}{cut}", Value::String(start))
}

pub(super) fn whole_number(field: &str, value: &Value, max: u64) -> Result<u64, InputError> {
    let number = value.as_u64().filter(|number| *number <= max);
    number.ok_or_else(|| InputError::new(field, format!("must be a whole number from 0 to {max}")))
}

pub(super) fn id(field: &str, value: &Value) -> Result<u64, InputError> {
    whole_number(field, value, super::SAFE_INTEGER)
}

pub(super) fn time(field: &str, value: &Value) -> Result<u64, InputError> {
    whole_number(field, value, super::LAST_TIME)
}

pub(super) fn duration(field: &str, value: &Value) -> Result<u64, InputError> {
    whole_number(field, value, limits::TTL_MS)
}

pub(super) fn flag(field: &str, value: &Value) -> Result<bool, InputError> {
    value
        .as_bool()
        .ok_or_else(|| InputError::new(field, "must be true or false"))
}

pub(super) fn name(field: &str, value: &Value) -> Result<Text, InputError> {
    let name = text(field, value, limits::SHORT_NAME_BYTES)?;
    if name.trim().is_empty() {
        Err(InputError::new(field, "is blank"))
    } else {
        Ok(name)
    }
}

pub(super) fn reason(field: &str, value: &Value) -> Result<Text, InputError> {
    text(field, value, limits::REASON_BYTES)
}

fn text(field: &str, value: &Value, bytes_max: usize) -> Result<Text, InputError> {
    match value.as_str() {
        Some(text) if text.len() <= bytes_max => Ok(text.into()),
        Some(_) => Err(InputError::new(
            field,
            format!("is longer than {bytes_max} bytes"),
        )),
        None => Err(InputError::new(field, "must be a string")),
    }
}

pub(super) fn resource(field: &str, value: &Value) -> Result<Resource, InputError> {
    let slot = value.get("slot");
    let lock = value
        .as_object()
        .filter(|object| object.len() == 1 + usize::from(slot.is_some()))
        .and_then(|object| object.get("lock"));
    let (typed, read) = match (value, lock) {
        (Value::String(path), _) => (path, Resource::path(path)),
        (_, Some(Value::String(name))) => (name, Resource::lock(name)),
        _ => {
            return Err(InputError::new(
                field,
                r#"must be a path or {"lock": name}"#,
            ));
        }
    };
    let read =
        read.map_err(|error| InputError::new(field, format!("{} {error}", quoted(typed))))?;
    match slot {
        Some(number) => Ok(read.slot(amount(&format!("{field}.slot"), number)?)),
        None => Ok(read),
    }
}

/// A number of members or slots.
pub(super) fn amount(field: &str, value: &Value) -> Result<usize, InputError> {
    let number = value.as_u64().and_then(|it| usize::try_from(it).ok());
    number
        .filter(|number| (1..=limits::MEMBERS).contains(number))
        .ok_or_else(|| {
            let problem = format!("must be a whole number from 1 to {}", limits::MEMBERS);
            InputError::new(field, problem)
        })
}

pub(super) fn resources(field: &str, value: &Value) -> Result<Vec<Resource>, InputError> {
    let items = value
        .as_array()
        .ok_or_else(|| InputError::new(field, "must be an array"))?;
    items
        .iter()
        .enumerate()
        .map(|(at, item)| resource(&format!("{field}[{at}]"), item))
        .collect()
}
