//! A tool's result: a `status`, and everything that the model must read.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Object, limits};

/// In a refusal for a quota or a rate limit: when to try again.
pub const RETRY_AFTER: &str = "retry_after_secs";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Conflict,
    NotFound,
    None,
    Invalid,
    Cancelled,
    Denied,
    Unavailable,
}

impl Status {
    /// Whether the call itself went wrong. A refusal is an answer, not an error.
    pub fn is_error(self) -> bool {
        matches!(self, Self::Invalid | Self::Denied | Self::Unavailable)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Outcome(pub Object);

impl Outcome {
    pub fn ok() -> Self {
        Self::new(Status::Ok)
    }

    fn new(status: Status) -> Self {
        // Room for a grant, so that it is never moved.
        Self(Object::with_capacity(14)).with("status", serde_json::json!(status))
    }

    /// `message` gives the cause and what to do next.
    pub fn failure(status: Status, message: impl Into<String>) -> Self {
        Self::new(status).with("message", message.into())
    }

    /// A status that this version does not know counts as `unavailable`, never as success.
    pub fn status(&self) -> Status {
        Status::deserialize(self.get("status")).unwrap_or(Status::Unavailable)
    }

    /// MCP's `isError`. The BMAHS gateway sets it on every failure, so device results do too.
    pub fn is_error(&self) -> bool {
        self.status().is_error() || self.get("ok") == false
    }

    /// The field, or null.
    pub fn get(&self, field: &str) -> &Value {
        self.0.get(field).unwrap_or(&Value::Null)
    }

    pub fn message(&self) -> &str {
        self.get("message").as_str().unwrap_or_default()
    }

    #[must_use]
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0.insert(field.to_owned(), value.into());
        self
    }

    /// Leaves the field out if there is no value.
    #[must_use]
    pub fn with_some(self, field: &str, value: Option<impl Into<Value>>) -> Self {
        match value {
            Some(value) => self.with(field, value),
            None => self,
        }
    }

    /// Adds as many of `total` rows as fit in a list. If any are left out, `<field>_more` counts them.
    #[must_use]
    pub fn with_list(
        self,
        field: &str,
        total: usize,
        rows: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Self {
        let rows = bounded(rows);
        let more = total.saturating_sub(rows.len());
        let listed = self.with(field, rows);
        if more > 0 {
            listed.with(&format!("{field}_more"), more)
        } else {
            listed
        }
    }

    /// A list that the caller did not ask for: short, and left out when empty.
    #[must_use]
    pub fn with_aside(
        self,
        field: &str,
        total: usize,
        rows: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Self {
        if total == 0 {
            self
        } else {
            self.with_list(field, total, rows.into_iter().take(limits::ASIDE_ROWS))
        }
    }
}

impl From<Outcome> for Value {
    fn from(outcome: Outcome) -> Self {
        Self::Object(outcome.0)
    }
}

/// The first rows, up to [`limits::LIST_BYTES`].
pub fn bounded(rows: impl IntoIterator<Item = impl Into<Value>>) -> Vec<Value> {
    let mut bytes = 0;
    let fits = |row: &Value| {
        let first = bytes == 0;
        bytes += size_of_json(row);
        first || bytes <= limits::LIST_BYTES
    };
    rows.into_iter().map(Into::into).take_while(fits).collect()
}

/// About the bytes that a value takes as JSON, without writing it. Escapes are not counted.
pub fn size_of_json(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 3,
        Value::Array(items) => 2 + items.iter().map(size_of_json).sum::<usize>(),
        Value::Object(fields) => {
            2 + fields
                .iter()
                .map(|(name, value)| name.len() + 3 + size_of_json(value))
                .sum::<usize>()
        }
        _ => 6,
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
        Self::failure(Status::Invalid, format!("{invalid}. Nothing was changed."))
            .with("field", invalid.field)
    }
}

/// Quotes the start of a user's text for a message, with control characters escaped.
pub fn quoted(text: &str) -> String {
    const CHARS_MAX: usize = 120;
    let start: String = text.chars().take(CHARS_MAX).collect();
    format!(
        "\"{}{}\"",
        crate::text::printable(&start),
        if start.len() < text.len() { "…" } else { "" }
    )
}
