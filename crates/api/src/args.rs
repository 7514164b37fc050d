//! Reads arguments against the catalogue: ordinary variations as meant, anything else refused.

use serde_json::Value;

use crate::catalogue::{Kind, Param, Tool};
use crate::outcome::quoted;
use crate::{Invalid, Object, limits, paths};

/// Other words for a choice.
const SYNONYMS: [(&str, &str); 6] = [
    ("fn", "function"),
    ("renamed", "rename"),
    ("remove", "removed"),
    ("move", "moved"),
    ("behaviour", "behavior"),
    ("canceled", "cancelled"),
];

/// Arguments of the right types, under their right names, in the catalogue's order.
#[derive(Clone, Debug, PartialEq)]
pub struct Args(Object);

impl Args {
    /// Null and blank optional values count as left out. An unknown argument is refused: ignoring
    /// `path` in `release` would release everything.
    pub fn read(tool: &Tool, given: Object) -> Result<Self, Invalid> {
        Self::read_params(tool.name, tool.params(), given)
    }

    /// `owner` is the tool or route that takes these.
    pub fn read_params<'a>(
        owner: &str,
        params: impl Iterator<Item = &'a Param> + Clone,
        given: Object,
    ) -> Result<Self, Invalid> {
        if text_bytes(given.values()) > limits::REQUEST_BYTES {
            return Err(too_large());
        }
        let mut found: Vec<Option<Value>> = params.clone().map(|_| None).collect();
        for (name, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
            // Nearly every name is spelt exactly.
            let is_exact = params.clone().any(|param| param.name == name);
            let mut slots = params.clone().zip(&mut found);
            let (param, slot) = slots
                .find(|(param, _)| {
                    if is_exact {
                        param.name == name
                    } else {
                        same_word(param.name, &name)
                    }
                })
                .ok_or_else(|| unknown(owner, params.clone(), &name))?;
            if slot.is_some() {
                return Err(Invalid::new(param.name, "is given twice; give it once"));
            }
            *slot = coerce(param, value).map_err(|problem| Invalid::new(param.name, problem))?;
        }
        let mut args = Object::with_capacity(found.len());
        for (param, value) in params.clone().zip(found) {
            match value {
                Some(value) => drop(args.insert(param.name.to_owned(), value)),
                None if param.required => {
                    return Err(Invalid::new(
                        param.name,
                        format!("is required. {}", param.description.trim_end_matches('.')),
                    ));
                }
                None => {}
            }
        }
        Ok(Self(args))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        self.0.get(name)?.as_i64()
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.0.get(name)?.as_bool()
    }

    pub fn object(&self, name: &str) -> Option<&Object> {
        self.0.get(name)?.as_object()
    }

    pub fn list(&self, name: &str) -> Option<impl Iterator<Item = &str>> {
        Some(
            self.0
                .get(name)?
                .as_array()?
                .iter()
                .filter_map(Value::as_str),
        )
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.shift_remove(name);
    }

    /// Rewrites every path in the tool's path arguments.
    pub fn map_paths(&mut self, tool: &Tool, mut rewrite: impl FnMut(&str) -> Option<String>) {
        for param in tool
            .params()
            .filter(|param| matches!(param.kind, Kind::Path | Kind::Paths))
        {
            let values = match self.0.get_mut(param.name) {
                Some(Value::Array(items)) => items.as_mut_slice(),
                Some(one) => std::slice::from_mut(one),
                None => continue,
            };
            for value in values {
                if let Some(path) = value.as_str().and_then(&mut rewrite) {
                    *value = path.into();
                }
            }
        }
    }

    pub fn fields(&self) -> &Object {
        &self.0
    }

    pub fn into_fields(self) -> Object {
        self.0
    }
}

/// Reads arguments from a body or a command line. Nothing at all means no arguments.
pub fn parse_json(json: &[u8]) -> Result<Object, Invalid> {
    match json
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(json)
        .trim_ascii()
    {
        [] => Ok(Object::new()),
        json => serde_json::from_slice(json).map_err(|error| {
            let cause = quoted(&error.to_string());
            Invalid::new(
                "arguments",
                format!("are not a JSON object ({cause}); write them as {{\"name\": \"value\"}}"),
            )
        }),
    }
}

pub fn too_large() -> Invalid {
    Invalid::new(
        "arguments",
        format!(
            "are larger than {} MiB; split the call",
            limits::REQUEST_BYTES >> 20
        ),
    )
}

fn text_bytes<'a>(values: impl Iterator<Item = &'a Value>) -> usize {
    let of_value = |value: &Value| match value {
        Value::String(text) => text.len(),
        Value::Array(items) => text_bytes(items.iter()),
        _ => 1,
    };
    values.map(of_value).sum()
}

/// `ttl_secs`, `ttlSecs` and `TTL-SECS` are one word.
fn same_word(left: &str, right: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = u8> {
        word.bytes()
            .filter(|byte| !matches!(byte, b'_' | b'-' | b' '))
            .map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}

fn unknown<'a>(
    owner: &str,
    params: impl Iterator<Item = &'a Param> + Clone,
    name: &str,
) -> Invalid {
    let name: String = crate::text::printable(&name.chars().take(64).collect::<String>());
    let listed = || {
        params
            .clone()
            .filter(|param| param.listed)
            .map(|param| param.name)
    };
    let nearest = listed()
        .map(|known| (strsim::jaro_winkler(known, &name), known))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let guess = nearest
        .filter(|(score, _)| *score > 0.8)
        .map(|(_, known)| format!(" Did you mean `{known}`?"))
        .unwrap_or_default();
    let known = listed()
        .map(|known| format!("`{known}`"))
        .collect::<Vec<_>>()
        .join(", ");
    Invalid::new(
        &name,
        format!("is not an argument of `{}`.{guess} It takes {known}", owner),
    )
}

fn coerce(param: &Param, value: Value) -> Result<Option<Value>, String> {
    let blank = value.as_str().is_some_and(|text| text.trim().is_empty());
    // A blank name or list is refused later: dropping it could widen what the call does.
    if blank && !matches!(param.kind, Kind::Name | Kind::Paths | Kind::Names) {
        return Ok(None);
    }
    let wrong = |wanted: &str| {
        format!(
            "{} is not {wanted}",
            quoted(
                &value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned)
            )
        )
    };
    Ok(Some(match param.kind {
        Kind::Text | Kind::Name | Kind::Path => text(&value).ok_or_else(|| wrong("text"))?.into(),
        Kind::Device => {
            let one = only_item(&value);
            text(one.get("id").or_else(|| one.get("name")).unwrap_or(one))
                .ok_or_else(|| wrong("a device's id or name"))?
                .into()
        }
        Kind::Object => {
            let parsed = value
                .as_str()
                .and_then(|json| serde_json::from_str(json).ok());
            Some(only_item(parsed.as_ref().unwrap_or(&value)))
                .filter(|one| one.is_object())
                .ok_or_else(|| wrong("an object"))?
                .clone()
        }
        // JSON that arrives as text is read as meant.
        Kind::Json => {
            let parsed = value
                .as_str()
                .and_then(|json| serde_json::from_str::<Value>(json).ok());
            parsed
                .filter(|parsed| parsed.is_object() || parsed.is_array())
                .unwrap_or(value)
        }
        Kind::Texts => {
            let parsed = value
                .as_str()
                .and_then(|json| serde_json::from_str::<Vec<String>>(json).ok());
            let given = || {
                value
                    .as_array()
                    .map_or(std::slice::from_ref(&value), Vec::as_slice)
                    .iter()
                    .map(text)
                    .collect()
            };
            parsed
                .or_else(given)
                .ok_or_else(|| wrong("a list of text"))?
                .into()
        }
        Kind::Integer => integer(&value)
            .ok_or_else(|| wrong("a whole number"))?
            .into(),
        Kind::Flag => flag(&value).ok_or_else(|| wrong("true or false"))?.into(),
        Kind::Choice(choices) => {
            let typed = value.as_str().unwrap_or_default().trim();
            let meant = SYNONYMS
                .iter()
                .find(|(other, _)| same_word(other, typed))
                .map_or(typed, |(_, word)| word);
            let choice = choices.iter().find(|choice| same_word(choice, meant));
            (*choice.ok_or_else(|| wrong(&format!("one of: {}", choices.join(", "))))?).into()
        }
        Kind::Paths | Kind::Names => {
            let entries = list(&value, param.kind == Kind::Paths)?;
            if entries.len() > leasehold_core::limits::RESOURCES_PER_CLAIM {
                let limit = leasehold_core::limits::RESOURCES_PER_CLAIM;
                return Err(format!(
                    "has {} entries, and a call takes {limit}; name their directory, or split the call",
                    entries.len()
                ));
            }
            entries.into()
        }
    }))
}

/// The item of a list of one; else the value itself.
fn only_item(value: &Value) -> &Value {
    match value.as_array().map(Vec::as_slice) {
        Some([only]) => only,
        _ => value,
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

pub(crate) fn integer(value: &Value) -> Option<i64> {
    let exact = value
        .as_i64()
        .or_else(|| value.as_str()?.trim().parse().ok());
    let float = || {
        value
            .as_f64()
            .or_else(|| value.as_str()?.trim().parse().ok())
    };
    // The cast saturates, so a huge number still meets its argument's own limit.
    exact.or_else(|| {
        float()
            .filter(|number| number.fract() == 0.0)
            .map(|number| number as i64)
    })
}

pub(crate) fn flag(value: &Value) -> Option<bool> {
    value
        .as_bool()
        .or_else(|| match text(value)?.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "1" => Some(true),
            "false" | "no" | "0" => Some(false),
            _ => None,
        })
}

/// A list, or a list written as text: JSON, Python's quotes, or an entry a line.
fn list(value: &Value, split_commas: bool) -> Result<Vec<String>, String> {
    let not_text = || "must be a list of text, such as [\"a.rs\", \"b.rs\"]".to_owned();
    let given: Vec<String> = match value {
        Value::Array(items) => items
            .iter()
            .map(text)
            .collect::<Option<_>>()
            .ok_or_else(not_text)?,
        Value::String(one) if one.trim().is_empty() || looks_like_list(one) => vec![one.clone()],
        Value::String(lines) => lines
            .lines()
            .filter(|line| !line.trim().is_empty())
            .map(str::to_owned)
            .collect(),
        other => vec![text(other).ok_or_else(not_text)?],
    };
    let mut entries = Vec::new();
    for entry in given {
        if looks_like_list(&entry) {
            let json = trimmed(&entry);
            let parsed: Result<Vec<String>, _> = serde_json::from_str(json)
                .or_else(|_| serde_json::from_str(&json.replace('\'', "\"")));
            entries.extend(parsed.map_err(|_| {
                format!(
                    "{} looks like a list but is not valid JSON; send a real list",
                    quoted(json)
                )
            })?);
        } else if split_commas {
            entries.extend(paths::split_commas(&entry).into_iter().map(str::to_owned));
        } else {
            entries.push(entry);
        }
    }
    Ok(entries)
}

/// `["a.rs"]` and `[]` do; `[id]` and `[id]/page.tsx` are names.
fn looks_like_list(text: &str) -> bool {
    trimmed(text)
        .strip_prefix('[')
        .map(str::trim_start)
        .is_some_and(|rest| rest == "]" || rest.starts_with(['"', '\'']))
}

fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}
