//! HTTP responses as data, and the HTTP status that fits each result.

use std::borrow::Cow;

use leasehold_api::{Outcome, Status};
use serde::Serialize;

#[derive(Debug)]
pub struct Response {
    pub code: u16,
    pub headers: Vec<(&'static str, Cow<'static, str>)>,
    pub body: Option<Vec<u8>>,
}

impl Response {
    pub fn empty(code: u16) -> Self {
        Self {
            code,
            headers: Vec::new(),
            body: None,
        }
    }

    pub fn json(code: u16, body: &impl Serialize) -> Self {
        // Writing JSON fails only for a map whose keys are not text, and no body has one.
        Self::json_bytes(code, serde_json::to_vec(body).unwrap_or_default())
    }

    /// A result under the given status. It is JSON already, so it is only copied.
    pub fn result(code: u16, outcome: &Outcome) -> Self {
        Self::json_bytes(code, outcome.as_json().into())
    }

    pub fn text(code: u16, text: String) -> Self {
        Self::json_bytes(code, text.into()).with_header("content-type", "text/plain; charset=utf-8")
    }

    fn json_bytes(code: u16, body: Vec<u8>) -> Self {
        let response = Self {
            code,
            headers: vec![
                ("content-type", "application/json".into()),
                ("cache-control", "no-store".into()),
                ("x-content-type-options", "nosniff".into()),
            ],
            body: Some(body),
        };
        match code {
            401 => response.with_header("www-authenticate", "Bearer"),
            503 => response.with_header("retry-after", "1"),
            _ => response,
        }
    }

    /// A result of the front or of an admin route, under the HTTP status that fits it.
    pub fn of(outcome: &Outcome) -> Self {
        let cause = outcome.cause();
        let retry_after = cause.retry_after_secs;
        let code = match outcome.status() {
            Status::Ok => 200,
            Status::Invalid => 400,
            Status::Denied if cause.revoked => 401,
            Status::Denied => 403,
            Status::NotFound | Status::None => 404,
            Status::Conflict => 409,
            Status::Cancelled | Status::Unavailable if retry_after.is_some() => 429,
            Status::Cancelled | Status::Unavailable => 503,
        };
        let response = Self::result(code, outcome);
        match retry_after {
            Some(secs) => response.with_header("retry-after", secs.to_string()),
            None => response,
        }
    }

    /// Every refusal has the shape of a tool's result.
    pub fn refusal(code: u16, status: Status, message: impl Into<String>) -> Self {
        Self::result(code, &Outcome::failure(status, message))
    }

    pub fn wrong_method(allowed: &str) -> Self {
        Self::refusal(405, Status::Invalid, format!("This route takes {allowed}."))
            .with_header("allow", allowed.to_owned())
    }

    /// Sets a header, in place of any earlier value.
    #[must_use]
    pub fn with_header(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, value.into()));
        self
    }
}
