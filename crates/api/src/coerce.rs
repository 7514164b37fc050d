//! Reads one argument as it was meant, whatever form a model or a shell gave it.

use leasehold_core::limits::RESOURCES_PER_CLAIM;
use serde_json::Value;

use crate::params::Kind;
use crate::text::quoted;
use crate::{json, paths};

/// Other words for a choice.
const SYNONYMS: [(&str, &str); 6] = [
    ("fn", "function"),
    ("renamed", "rename"),
    ("remove", "removed"),
    ("move", "moved"),
    ("behaviour", "behavior"),
    ("canceled", "cancelled"),
];

/// The value in the form that its kind has, or `None` if it counts as left out. An error says
/// what is wrong with it.
pub(crate) fn coerce(kind: &Kind, value: Value) -> Result<Option<Value>, String> {
    let is_blank = value.as_str().is_some_and(|text| text.trim().is_empty());
    // A blank name or list is refused later, since dropping it could widen what the call does.
    if is_blank && !matches!(kind, Kind::Name | Kind::Paths | Kind::Names) {
        return Ok(None);
    }
    let wrong = |wanted: &str| {
        let given = text(&value).unwrap_or_else(|| value.to_string());
        format!("{} is not {wanted}", quoted(&given))
    };
    let read = match kind {
        Kind::Text | Kind::Name | Kind::Path => text(&value).ok_or_else(|| wrong("text"))?.into(),
        Kind::Device => device(&value)
            .ok_or_else(|| wrong("a device's id or name"))?
            .into(),
        Kind::Object => object(&value).ok_or_else(|| wrong("an object"))?,
        Kind::Json => match embedded_json(&value) {
            Some(parsed) if parsed.is_object() || parsed.is_array() => parsed,
            _ => value,
        },
        Kind::Texts => texts(&value).ok_or_else(|| wrong("a list of text"))?.into(),
        Kind::Integer => integer(&value)
            .ok_or_else(|| wrong("a whole number"))?
            .into(),
        Kind::Flag => flag(&value).ok_or_else(|| wrong("true or false"))?.into(),
        Kind::Choice(choices) => choice(choices, &value)
            .ok_or_else(|| wrong(&format!("one of: {}", choices.join(", "))))?
            .into(),
        Kind::Paths | Kind::Names => list(&value, *kind == Kind::Paths)?.into(),
    };
    Ok(Some(read))
}

/// `ttl_secs`, `ttlSecs` and `TTL-SECS` are one word.
pub(crate) fn same_word(left: &str, right: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = u8> {
        word.bytes()
            .filter(|byte| !matches!(byte, b'_' | b'-' | b' '))
            .map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// JSON that has arrived as text.
fn embedded_json(value: &Value) -> Option<Value> {
    json::embedded(value.as_str()?)
}

/// The item of a list of one, or else the value itself.
fn only_item(value: &Value) -> &Value {
    match value.as_array().map(Vec::as_slice) {
        Some([only]) => only,
        _ => value,
    }
}

fn device(value: &Value) -> Option<String> {
    let one = only_item(value);
    text(one.get("id").or_else(|| one.get("name")).unwrap_or(one))
}

fn object(value: &Value) -> Option<Value> {
    let parsed = embedded_json(value);
    let one = only_item(parsed.as_ref().unwrap_or(value));
    one.is_object().then(|| one.clone())
}

fn texts(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::Array(items) => items.iter().map(text).collect(),
        Value::String(one) => json::embedded(one).or(Some(vec![one.clone()])),
        other => Some(vec![text(other)?]),
    }
}

fn choice<'a>(choices: &'a [String], value: &Value) -> Option<&'a str> {
    let typed = value.as_str()?.trim();
    let synonym = SYNONYMS.iter().find(|(other, _)| same_word(other, typed));
    let meant = synonym.map_or(typed, |(_, word)| word);
    let mut choices = choices.iter().map(String::as_str);
    choices.find(|choice| same_word(choice, meant))
}

pub(crate) fn integer(value: &Value) -> Option<i64> {
    let typed = value.as_str().unwrap_or_default().trim();
    if let Some(exact) = value.as_i64().or_else(|| typed.parse().ok()) {
        return Some(exact);
    }
    let float = value.as_f64().or_else(|| typed.parse().ok())?;
    // The cast saturates, so a huge number still meets its argument's own limit.
    (float.fract() == 0.0).then_some(float as i64)
}

pub(crate) fn flag(value: &Value) -> Option<bool> {
    if let Value::Bool(flag) = value {
        return Some(*flag);
    }
    match text(value)?.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" => Some(true),
        "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// A list, or a list written as text: JSON, Python's quotes, or an entry a line.
fn list(value: &Value, split_commas: bool) -> Result<Vec<String>, String> {
    let given = match value {
        Value::Array(items) => items.iter().map(text).collect(),
        Value::String(lines) if !lines.trim().is_empty() && !looks_like_list(lines) => {
            let lines = lines.lines().filter(|line| !line.trim().is_empty());
            Some(lines.map(str::to_owned).collect())
        }
        other => text(other).map(|one| vec![one]),
    };
    let given = given.ok_or("must be a list of text, such as [\"a.rs\", \"b.rs\"]")?;
    let mut entries = Vec::new();
    for entry in given {
        if looks_like_list(&entry) {
            entries.extend(written_list(trimmed(&entry))?);
        } else if split_commas {
            entries.extend(paths::split_commas(&entry).into_iter().map(str::to_owned));
        } else {
            entries.push(entry);
        }
    }
    if entries.len() > RESOURCES_PER_CLAIM {
        return Err(format!(
            "has {} entries, and a call takes {RESOURCES_PER_CLAIM}; name their directory, or \
             split the call",
            entries.len()
        ));
    }
    Ok(entries)
}

fn written_list(text: &str) -> Result<Vec<String>, String> {
    json::embedded(text)
        .or_else(|| json::embedded(&text.replace('\'', "\"")))
        .ok_or_else(|| {
            let typed = quoted(text);
            format!("{typed} looks like a list but is not valid JSON; send a real list")
        })
}

/// `["a.rs"]` and `[]` look like lists, while `[id]` and `[id]/page.tsx` are names.
fn looks_like_list(text: &str) -> bool {
    trimmed(text)
        .strip_prefix('[')
        .map(str::trim_start)
        .is_some_and(|rest| rest == "]" || rest.starts_with(['"', '\'']))
}

fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}
