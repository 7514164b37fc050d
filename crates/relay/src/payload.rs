//! Keeps what a device says within the limits of the wire.

use leasehold_api::Object;
use leasehold_api::devices::limits;
use serde::Serialize;
use serde_json::Value;

/// The field that marks a reply that was cut.
const TRUNCATED: &str = "truncated";
/// Room for that field, and for punctuation.
const SPARE_BYTES: usize = 256;

pub fn json_bytes(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}

/// At most `bytes` of the text, with an ellipsis if there was more.
pub fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()));
    format!("{}…", &text[..end])
}

/// A reply's fields, cut to [`limits::PAYLOAD_BYTES`] if they are larger.
pub fn bounded(fields: Object) -> Object {
    if json_bytes(&fields) <= limits::PAYLOAD_BYTES {
        return fields;
    }
    // The smallest fields are kept first, so that one huge field does not push out the others.
    let mut sized: Vec<_> = fields
        .into_iter()
        .map(|field| (json_bytes(&field), field))
        .collect();
    sized.sort_by_key(|(bytes, _)| *bytes);
    let mut kept = Object::new();
    let mut room = limits::PAYLOAD_BYTES - SPARE_BYTES;
    for (bytes, (name, value)) in sized {
        if bytes <= room {
            room -= bytes;
            kept.insert(name, value);
            continue;
        }
        let text = match value {
            Value::String(text) => text,
            other => other.to_string(),
        };
        // JSON's escapes can make text six times longer, so an eighth is tried if half is too much.
        let beginning = [room / 2, room / 8]
            .into_iter()
            .map(|length| (name.clone(), Value::from(cut(&text, length))))
            .find(|field| json_bytes(field) <= room);
        kept.extend(beginning);
        break;
    }
    kept.insert(TRUNCATED.to_owned(), true.into());
    kept
}
