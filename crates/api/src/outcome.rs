//! A call's result as it travels: a `status`, the tool's reply or refusal, and what rides along.

use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Object;
use crate::text::quoted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Conflict,
    NotFound,
    None,
    Invalid,
    Cancelled,
    Denied,
    /// A status that this version does not know counts as this one, never as success.
    #[serde(other)]
    Unavailable,
}

impl Status {
    /// Whether the call itself went wrong. A refusal is an answer, not an error.
    pub fn is_error(self) -> bool {
        matches!(self, Self::Invalid | Self::Denied | Self::Unavailable)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Conflict => "conflict",
            Self::NotFound => "not_found",
            Self::None => "none",
            Self::Invalid => "invalid",
            Self::Cancelled => "cancelled",
            Self::Denied => "denied",
            Self::Unavailable => "unavailable",
        }
    }
}

/// The fields that a failure may have, whatever the tool.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    /// The cause, and what to do next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The argument that could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// When to try again, after a refusal for a quota or a rate limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_secs: Option<u64>,
    /// The key is no longer good.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revoked: bool,
    /// The call was sent and got no answer, so it may have taken effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_have_run: bool,
}

/// A remark on how the call was read, such as a limit that was applied.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// For `skip_serializing_if`: a zero, a false or an empty value is left out of a result.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A result, held as the JSON object that is sent.
///
/// It is put together from typed parts and read back as typed parts. Each part is serialised once,
/// however often the result is stored or sent, and fields that only an older or newer peer knows
/// pass through untouched.
///
/// It cannot be deserialised inside a `flatten` or `untagged` container, which buffer their input.
#[derive(Clone)]
pub struct Outcome {
    status: Status,
    json: String,
}

impl Outcome {
    /// A success with no fields.
    pub fn ok() -> Self {
        Self::new(Status::Ok)
    }

    /// A success with the fields of `reply`.
    pub fn of(reply: &impl Serialize) -> Self {
        Self::ok().and(reply)
    }

    /// `message` gives the cause and what to do next.
    pub fn failure(status: Status, message: impl Into<String>) -> Self {
        Self::new(status).and(&Cause {
            message: Some(message.into()),
            ..Cause::default()
        })
    }

    fn new(status: Status) -> Self {
        let json = ["{\"status\":\"", status.name(), "\"}"].concat();
        Self { status, json }
    }

    pub fn status(&self) -> Status {
        self.status
    }

    pub fn is_ok(&self) -> bool {
        self.status == Status::Ok
    }

    /// The fields that any failure may have. A success has none of them.
    pub fn cause(&self) -> Cause {
        if self.is_ok() {
            return Cause::default();
        }
        self.part().unwrap_or_default()
    }

    pub fn message(&self) -> String {
        self.cause().message.unwrap_or_default()
    }

    /// The message without its opening and its closing words, to go inside another.
    pub fn bare_message(&self) -> String {
        self.message()
            .trim_start_matches("Leasehold is unavailable: ")
            .trim_end_matches(" Nothing was changed.")
            .trim_end_matches('.')
            .to_owned()
    }

    /// The reply of a success. A failure is handed back, and so is a reply that cannot be read.
    pub fn reply<T: DeserializeOwned>(&self) -> Result<T, Self> {
        if !self.is_ok() {
            return Err(self.clone());
        }
        serde_json::from_str(&self.json).map_err(|error| Self::unreadable(&error))
    }

    /// Some of the fields, if they are there and have the shape of `T`.
    pub fn part<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.json).ok()
    }

    /// Adds the fields of `part`, which must be new to this result.
    pub fn add(&mut self, part: &impl Serialize) {
        let added = match serde_json::to_string(part) {
            Ok(added) => added,
            Err(error) => {
                *self = Self::unreadable(&error);
                return;
            }
        };
        // An absent optional part is `null`, and one with nothing to say is `{}`.
        let Some(fields) = added.strip_prefix('{').filter(|rest| *rest != "}") else {
            return;
        };
        debug_assert!(self.lacks_fields_of(&added), "{added} repeats {self:?}");
        self.json.pop();
        self.json.push(',');
        self.json.push_str(fields);
    }

    #[must_use]
    pub fn and(mut self, part: &impl Serialize) -> Self {
        self.add(part);
        self
    }

    #[must_use]
    pub fn and_note(self, note: Option<String>) -> Self {
        self.and(&Note { note })
    }

    /// Sets the fields of `part`, whether they are there already or not. It is slower than
    /// [`Self::and`], because it takes the result apart.
    #[must_use]
    pub fn replace(self, part: &impl Serialize) -> Self {
        let mut fields = self.to_object();
        if let Ok(Value::Object(added)) = serde_json::to_value(part) {
            fields.extend(added);
        }
        Self::from(fields)
    }

    /// Takes out a field that is meant for the client and not for its model.
    pub fn take<T: DeserializeOwned>(&mut self, field: &str) -> Option<T> {
        // Most results lack the field, and this spares taking them apart.
        if !self.json.contains(&["\"", field, "\""].concat()) {
            return None;
        }
        let mut fields = self.to_object();
        let value = fields.shift_remove(field)?;
        *self = Self::from(fields);
        serde_json::from_value(value).ok()
    }

    pub fn as_json(&self) -> &str {
        &self.json
    }

    pub fn to_object(&self) -> Object {
        serde_json::from_str(&self.json)
            .unwrap_or_else(|error| Self::unreadable(&error).to_object())
    }

    fn unreadable(error: &serde_json::Error) -> Self {
        let message = format!(
            "The result is not one that Leasehold {} reads ({}); upgrade the older side.",
            crate::VERSION,
            quoted(&error.to_string())
        );
        Self::failure(Status::Unavailable, message)
    }

    fn lacks_fields_of(&self, added: &str) -> bool {
        let names = |json: &str| serde_json::from_str::<Object>(json).unwrap_or_default();
        let known = names(&self.json);
        names(added).keys().all(|name| !known.contains_key(name))
    }
}

impl From<Object> for Outcome {
    fn from(mut fields: Object) -> Self {
        let status = fields
            .entry("status")
            .or_insert_with(|| Status::Unavailable.name().into());
        let status = Status::deserialize(&*status).unwrap_or(Status::Unavailable);
        let json = Value::Object(fields).to_string();
        Self { status, json }
    }
}

impl From<Outcome> for Value {
    fn from(outcome: Outcome) -> Self {
        Self::Object(outcome.to_object())
    }
}

/// The order of the fields does not count.
impl PartialEq for Outcome {
    fn eq(&self, other: &Self) -> bool {
        self.to_object() == other.to_object()
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.json)
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(&self.json).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Outcome {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            status: Status,
        }
        let json: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        match serde_json::from_str::<Head>(&json) {
            Ok(Head { status }) if json.starts_with('{') => Ok(Self {
                status,
                json: json.into(),
            }),
            _ => serde_json::from_str::<Object>(&json)
                .map(Self::from)
                .map_err(serde::de::Error::custom),
        }
    }
}

/// An argument that cannot be read. Nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{field}`: {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: &str, problem: impl Into<String>) -> Self {
        Self {
            field: field.to_owned(),
            problem: problem.into(),
        }
    }
}

impl From<Invalid> for Outcome {
    fn from(invalid: Invalid) -> Self {
        Self::new(Status::Invalid).and(&Cause {
            message: Some(format!("{invalid}. Nothing was changed.")),
            field: Some(invalid.field),
            ..Cause::default()
        })
    }
}
