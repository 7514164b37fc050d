//! How an answer differs from the release's, and the list of differences that are meant.

use regex_lite::Regex;
use serde::Deserialize;

use crate::support::Value;

/// An entry of `differences.json`.
#[derive(Deserialize)]
pub struct Allowed {
    /// A regular expression for the steps that it applies to.
    steps: String,
    reason: String,
    #[serde(flatten)]
    difference: Difference,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Difference {
    /// A regular expression for the JSON pointers of new fields and items.
    Added(String),
    /// A regular expression for new words in any text.
    Inserted(String),
    /// A part of any text.
    Reworded { from: String, to: String },
    /// The whole value at a JSON pointer.
    Changed { at: String, to: Value },
}

pub fn of_step<'a>(allowed: &'a [Allowed], step: &str) -> Vec<&'a Allowed> {
    let applies = |entry: &&Allowed| {
        assert!(!entry.reason.is_empty(), "{} has no reason", entry.steps);
        Regex::new(&entry.steps).unwrap().is_match(step)
    };
    allowed.iter().filter(applies).collect()
}

/// This comes before ids are numbered, so that one in a new field does not renumber the others.
pub fn remove_added(answer: &mut Value, allowed: &[&Allowed]) {
    for entry in allowed {
        match &entry.difference {
            Difference::Added(pointers) => remove(answer, "", &Regex::new(pointers).unwrap()),
            Difference::Inserted(words) => remove_words(answer, &Regex::new(words).unwrap()),
            _ => {}
        }
    }
}

fn remove_words(value: &mut Value, words: &Regex) {
    match value {
        Value::String(text) => *text = words.replace_all(text, "").into_owned(),
        Value::Object(fields) => fields.values_mut().for_each(|one| remove_words(one, words)),
        Value::Array(items) => items.iter_mut().for_each(|one| remove_words(one, words)),
        _ => {}
    }
}

fn remove(value: &mut Value, at: &str, pointers: &Regex) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !pointers.is_match(&format!("{at}/{name}")));
            for (name, field) in fields {
                remove(field, &format!("{at}/{name}"), pointers);
            }
        }
        Value::Array(items) => {
            let mut indexes = 0..;
            items.retain(|_| !pointers.is_match(&format!("{at}/{}", indexes.next().unwrap())));
            for (index, item) in items.iter_mut().enumerate() {
                remove(item, &format!("{at}/{index}"), pointers);
            }
        }
        _ => {}
    }
}

/// Describes each place where the two differ, unless the difference is allowed.
pub fn compare(was: &Value, now: &Value, allowed: &[&Allowed]) -> Vec<String> {
    compare_at("", Some(was), Some(now), allowed)
}

fn compare_at(
    at: &str,
    was: Option<&Value>,
    now: Option<&Value>,
    allowed: &[&Allowed],
) -> Vec<String> {
    if was == now || is_allowed(at, was, now, allowed) {
        return Vec::new();
    }
    match (was, now) {
        (Some(Value::Object(was)), Some(Value::Object(now))) => {
            let added = now.keys().filter(|name| !was.contains_key(*name));
            let field = |name: &String| {
                compare_at(
                    &format!("{at}/{name}"),
                    was.get(name),
                    now.get(name),
                    allowed,
                )
            };
            was.keys().chain(added).flat_map(field).collect()
        }
        (Some(Value::Array(was)), Some(Value::Array(now))) => {
            let item = |index: usize| {
                compare_at(
                    &format!("{at}/{index}"),
                    was.get(index),
                    now.get(index),
                    allowed,
                )
            };
            (0..was.len().max(now.len())).flat_map(item).collect()
        }
        _ => {
            let show = |value: Option<&Value>| value.map_or("(absent)".into(), Value::to_string);
            vec![format!(
                "  {at}\n    was {}\n    now {}",
                show(was),
                show(now)
            )]
        }
    }
}

fn is_allowed(at: &str, was: Option<&Value>, now: Option<&Value>, allowed: &[&Allowed]) -> bool {
    let mut text = was.and_then(Value::as_str).map(str::to_owned);
    for entry in allowed {
        match &entry.difference {
            Difference::Changed { at: place, to } if place == at && now == Some(to) => return true,
            Difference::Reworded { from, to } => text = text.map(|text| text.replace(from, to)),
            _ => {}
        }
    }
    text.is_some() && text.as_deref() == now.and_then(Value::as_str)
}
