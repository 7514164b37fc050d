//! Removes tokens and stream addresses from a device's text before it leaves the relay.

use leasehold_api::Object;
use serde_json::Value;

use crate::payload::cut;

const REDACTED: &str = "[redacted]";
const STREAM_SCHEMES: [&str; 10] = [
    "tcp", "udp", "tls", "rtp", "rtsp", "rtsps", "rtmp", "srt", "ws", "wss",
];
/// A shorter token is hidden only where it stands alone, or it would garble all text.
const TOKEN_BYTES_MIN: usize = 4;
const SECRETS_MAX: usize = 64;

/// At most `bytes` of the text, on one line, and with an ellipsis if there was more.
pub fn short(text: &str, bytes: usize) -> String {
    cut(text.trim(), bytes)
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}

/// Hides these tokens, any that the object itself names, and all stream addresses.
pub fn redact(object: Object, mut secrets: Vec<String>) -> Object {
    for (key, value) in &object {
        collect_secrets(key, value, &mut secrets);
    }
    // The longest secret goes first, because a shorter one may be the start of it.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    hide_fields(object, &secrets)
}

fn is_secret(key: &str, value: &Value) -> bool {
    let key = key.to_ascii_lowercase();
    match value {
        Value::String(text) => {
            key.ends_with("token") || (matches!(&*key, "ui" | "stream") && text.contains("://"))
        }
        Value::Number(_) => key == "token",
        _ => false,
    }
}

fn collect_secrets(key: &str, value: &Value, secrets: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                collect_secrets(key, value, secrets);
            }
        }
        Value::Array(items) => {
            for item in items {
                collect_secrets(key, item, secrets);
            }
        }
        Value::String(text)
            if is_secret(key, value) && secrets.len() < SECRETS_MAX && !secrets.contains(text) =>
        {
            secrets.push(text.clone());
        }
        _ => {}
    }
}

fn hide_fields(fields: Object, secrets: &[String]) -> Object {
    let hidden = |(key, value): (String, Value)| {
        (
            hide_uris(&hide_secrets(&key, secrets)),
            hide(&key, value, secrets),
        )
    };
    fields.into_iter().map(hidden).collect()
}

fn hide(key: &str, value: Value, secrets: &[String]) -> Value {
    match value {
        _ if is_secret(key, &value) && value != "" => REDACTED.into(),
        Value::Object(fields) => hide_fields(fields, secrets).into(),
        Value::Array(items) => items
            .into_iter()
            .map(|item| hide(key, item, secrets))
            .collect(),
        // A control address stays visible: it is announced to all, and `stream.join` needs one.
        Value::String(text) if key == "control" => hide_secrets(&text, secrets).into(),
        Value::String(text) => hide_uris(&hide_secrets(&text, secrets)).into(),
        other => other,
    }
}

fn hide_secrets(text: &str, secrets: &[String]) -> String {
    let mut text = text.to_owned();
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        if text == *secret || (secret.len() >= TOKEN_BYTES_MIN && text.contains(secret.as_str())) {
            text = text.replace(secret.as_str(), REDACTED);
        }
    }
    text
}

fn hide_uris(mut text: &str) -> String {
    let mut hidden = String::new();
    while let Some((before, after)) = text.split_once("://") {
        let lead = before.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        if STREAM_SCHEMES
            .iter()
            .any(|scheme| scheme.eq_ignore_ascii_case(&before[lead.len()..]))
        {
            hidden.extend([lead, REDACTED]);
            text =
                after.trim_start_matches(|c: char| c.is_ascii_graphic() && !"\"'<>),".contains(c));
        } else {
            hidden.extend([before, "://"]);
            text = after;
        }
    }
    hidden + text
}
