//! Times as results show them.

use chrono::{DateTime, SecondsFormat};
use leasehold_core::Timestamp;

/// RFC 3339 in UTC, with milliseconds.
pub fn format(at: Timestamp) -> String {
    let time = i64::try_from(at)
        .ok()
        .and_then(DateTime::from_timestamp_millis);
    time.unwrap_or_default()
        .to_rfc3339_opts(SecondsFormat::Millis, true)
}

pub fn parse(text: &str) -> Option<Timestamp> {
    DateTime::parse_from_rfc3339(text)
        .ok()
        .map(|time| u64::try_from(time.timestamp_millis()).unwrap_or(0))
}

/// Whole seconds from `from` to `to`, to the nearest; 0 if `to` is past.
pub fn secs_between(from: Timestamp, to: Timestamp) -> u64 {
    to.saturating_sub(from).saturating_add(500) / 1_000
}

/// `45s`, `9m 30s` or `2h 5m`.
pub fn span(secs: u64) -> String {
    match (secs / 3_600, secs / 60 % 60, secs % 60) {
        (0, 0, s) => format!("{s}s"),
        (0, m, 0) => format!("{m}m"),
        (0, m, s) => format!("{m}m {s}s"),
        (h, 0, _) => format!("{h}h"),
        (h, m, _) => format!("{h}h {m}m"),
    }
}
