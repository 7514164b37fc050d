//! Makes a device's text fit to leave the relay: without tokens or stream addresses, and bounded.

use leasehold_api::Object;
use leasehold_api::devices::limits;
use serde::Serialize;
use serde_json::Value;

const REDACTED: &str = "[redacted]";
/// Marks a reply that was cut.
const TRUNCATED: &str = "truncated";
const STREAM_SCHEMES: [&str; 10] = [
    "tcp", "udp", "tls", "rtp", "rtsp", "rtsps", "rtmp", "srt", "ws", "wss",
];
/// A shorter token is hidden only where it stands alone, or it would garble all text.
const TOKEN_BYTES_MIN: usize = 4;
const SECRETS_MAX: usize = 64;

pub fn json_bytes(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}

/// At most `bytes` of the text, on one line, and with an ellipsis if there was more.
pub fn short(text: &str, bytes: usize) -> String {
    cut(text.trim(), bytes)
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}

fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!(
        "{}…",
        &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))]
    )
}

/// Hides these tokens, any that the object itself names, and all stream addresses.
pub fn redact(object: Object, mut secrets: Vec<String>) -> Object {
    object
        .iter()
        .for_each(|(key, value)| collect(key, value, &mut secrets));
    // One secret may be the start of another.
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

fn collect(key: &str, value: &Value, secrets: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| collect(key, value, secrets)),
        Value::Array(items) => items.iter().for_each(|item| collect(key, item, secrets)),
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
        // A control address is announced to all, and `stream.join` takes one.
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

/// A reply's fields without its envelope, within [`limits::PAYLOAD_BYTES`].
pub fn payload(mut fields: Object) -> Object {
    const SMALL: usize = 256;
    fields.retain(|name, _| name != "ok" && name != "action");
    if json_bytes(&fields) <= limits::PAYLOAD_BYTES {
        return fields;
    }
    // The smallest go first, so that one huge field costs only itself.
    let mut sized: Vec<_> = fields
        .into_iter()
        .map(|field| (json_bytes(&field), field))
        .collect();
    sized.sort_by_key(|(bytes, _)| *bytes);
    let (mut kept, mut room) = (Object::new(), limits::PAYLOAD_BYTES - SMALL);
    for (bytes, (name, value)) in sized {
        if bytes <= room {
            room -= bytes;
            kept.insert(name, value);
            continue;
        }
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        let starts = [2, 8]
            .into_iter()
            .map(|share| (name.clone(), Value::from(cut(&text, room / share))));
        kept.extend(starts.into_iter().find(|field| json_bytes(field) <= room));
        break;
    }
    kept.insert(TRUNCATED.to_owned(), true.into());
    kept
}
