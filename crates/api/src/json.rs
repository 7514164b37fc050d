//! The one reader of JSON that comes from outside. It measures a text before it parses it.
//!
//! A parsed value takes up to a hundred times the memory of its text. And what is accepted is later
//! wrapped in records and frames, which must stay within the parser's 127 levels to be read back.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::text::quoted;

/// How much a text may hold.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub depth: usize,
    pub values: usize,
}

/// One argument. The largest that a tool takes, 64 KiB, has fewer values than this.
pub const ARGUMENT: Bounds = Bounds {
    depth: 100,
    values: 50_000,
};
/// A call's frame, or the body of a request.
pub const CALL: Bounds = Bounds {
    depth: ARGUMENT.depth + 12,
    ..ARGUMENT
};
/// Any other frame: a page of a backup, a checkout's state or a relay's devices.
pub const BULK: Bounds = Bounds {
    values: 150_000,
    ..CALL
};
/// An MCP message. It is not stored, and its arguments get their tool's own refusal.
pub const MCP: Bounds = Bounds { depth: 127, ..CALL };
/// A line from a device. The relay cuts it down to a payload.
pub const DEVICE: Bounds = Bounds {
    values: 500_000,
    ..ARGUMENT
};

/// Arrays and objects in any text. Each takes several times the memory of another value.
const CONTAINERS: usize = 50_000;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("more than {0} levels of JSON; flatten it")]
    TooDeep(usize),
    #[error("more than {0} JSON values; send less at once")]
    TooMany(usize),
    #[error("{}", quoted(&.0.to_string()))]
    Malformed(serde_json::Error),
}

pub fn read<'a, T: Deserialize<'a>>(json: &'a [u8], bounds: Bounds) -> Result<T, Unreadable> {
    check(json, bounds)?;
    serde_json::from_slice(json).map_err(Unreadable::Malformed)
}

/// JSON that has arrived as the text of an argument.
pub(crate) fn embedded<T: DeserializeOwned>(text: &str) -> Option<T> {
    read(text.as_bytes(), ARGUMENT).ok()
}

/// Takes one pass, and no memory.
pub fn check(json: &[u8], bounds: Bounds) -> Result<(), Unreadable> {
    let (mut depth, mut values, mut containers) = (0_usize, 1, 0);
    for (_, mark) in punctuation(json) {
        match mark {
            b'[' | b'{' => {
                depth += 1;
                values += 1;
                containers += 1;
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if depth > bounds.depth {
            return Err(Unreadable::TooDeep(bounds.depth));
        }
        if values > bounds.values {
            return Err(Unreadable::TooMany(bounds.values));
        }
        if containers > CONTAINERS {
            return Err(Unreadable::TooMany(CONTAINERS));
        }
    }
    Ok(())
}

/// The levels of a value that has been parsed already.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// The text at this path of field names. The rest need not be readable, so that a message which is
/// refused can still be answered by its id.
pub fn field<'a>(json: &'a [u8], path: &[&str]) -> Option<&'a [u8]> {
    path.iter()
        .try_fold(json, |object, name| member(object, name))
}

/// The value of a [`field`].
pub fn read_field<T: DeserializeOwned>(json: &[u8], path: &[&str]) -> Option<T> {
    read(field(json, path)?, CALL).ok()
}

fn member<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (mut depth, mut start, mut is_found) = (0_usize, 0, false);
    for (at, mark) in punctuation(object) {
        if depth == 1 && matches!(mark, b',' | b':' | b'}') {
            let text = object.get(start..at)?.trim_ascii();
            if is_found {
                return Some(text);
            }
            let key = text
                .strip_prefix(b"\"")
                .and_then(|key| key.strip_suffix(b"\""));
            is_found = mark == b':' && key == Some(name.as_bytes());
        }
        match mark {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth == 1 && matches!(mark, b'{' | b',' | b':') {
            start = at + 1;
        }
    }
    // The text was cut short inside the value.
    object.get(start..).filter(|_| is_found)
}

/// The brackets, commas and colons that stand outside strings, with their places.
fn punctuation(json: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut bytes = json.iter().copied().enumerate();
    std::iter::from_fn(move || {
        loop {
            match bytes.next()? {
                found @ (_, b'[' | b']' | b'{' | b'}' | b',' | b':') => return Some(found),
                (_, b'"') => {
                    while bytes.find(|(_, byte)| matches!(byte, b'"' | b'\\'))?.1 == b'\\' {
                        bytes.next();
                    }
                }
                _ => {}
            }
        }
    })
}
