//! Reads arguments against the catalogue: ordinary variations as meant, anything else refused.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::catalogue::ToolInfo;
use crate::coerce::{coerce, same_word};
use crate::json::{self, Unreadable};
use crate::params::{self, Kind, Param};
use crate::text::printable;
use crate::{Invalid, Object, limits};

/// Any tool's arguments: of the right types, under their right names, in the tool's own order.
#[derive(Clone, Debug, PartialEq)]
pub struct Arguments(Object);

impl Arguments {
    /// Null and blank optional values count as left out. An unknown argument is refused, since
    /// ignoring `path` in `release` would release everything.
    pub fn read(tool: &ToolInfo, given: Object) -> Result<Self, Invalid> {
        Self::read_params(tool.name, &Vec::from_iter(tool.params()), given)
    }

    /// `owner` is the tool or route that takes these.
    fn read_params(owner: &str, params: &[&Param], given: Object) -> Result<Self, Invalid> {
        if text_bytes(given.values()) > limits::REQUEST_BYTES {
            return Err(too_large());
        }
        let mut found: Vec<(&Param, Option<Value>)> =
            params.iter().map(|param| (*param, None)).collect();
        for (name, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
            // Nearly every name is spelt exactly, which is quicker to find.
            let exact = params.iter().position(|param| param.name == name);
            let index = exact.or_else(|| {
                params
                    .iter()
                    .position(|param| same_word(&param.name, &name))
            });
            let Some((param, slot)) = index.and_then(|index| found.get_mut(index)) else {
                return Err(unknown(owner, params, &name));
            };
            if slot.is_some() {
                return Err(Invalid::new(&param.name, "is given twice; give it once"));
            }
            if json::depth(&value) > json::ARGUMENT.depth {
                let cause = Unreadable::TooDeep(json::ARGUMENT.depth);
                return Err(Invalid::new(&param.name, format!("has {cause}")));
            }
            *slot =
                coerce(&param.kind, value).map_err(|problem| Invalid::new(&param.name, problem))?;
        }
        let mut arguments = Object::with_capacity(found.len());
        for (param, value) in found {
            if let Some(value) = value {
                arguments.insert(param.name.clone(), value);
            } else if param.required {
                let meaning = param.description.trim_end_matches('.');
                return Err(Invalid::new(&param.name, format!("is required. {meaning}")));
            }
        }
        Ok(Self(arguments))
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
    pub fn map_paths(&mut self, tool: &ToolInfo, mut rewrite: impl FnMut(&str) -> Option<String>) {
        for param in tool
            .params()
            .filter(|param| matches!(param.kind, Kind::Path | Kind::Paths))
        {
            let values = match self.0.get_mut(&param.name) {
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

/// Reads the body of the route `owner` as leniently as a tool's arguments are read.
pub fn read_body<T>(owner: &str, given: Object) -> Result<T, Invalid>
where
    T: DeserializeOwned + schemars::JsonSchema,
{
    let params = params::of::<T>();
    let arguments = Arguments::read_params(owner, &Vec::from_iter(&params), given)?;
    T::deserialize(&arguments.0).map_err(|error| Invalid::new("arguments", error.to_string()))
}

/// Typed arguments as a call carries them. Those that are not set are left out.
pub fn to_object(args: &impl Serialize) -> Object {
    let Ok(Value::Object(mut fields)) = serde_json::to_value(args) else {
        return Object::new();
    };
    fields.retain(|_, value| !value.is_null());
    fields
}

/// Reads arguments from a body or a command line. Nothing at all means no arguments.
pub fn parse_json(body: &[u8]) -> Result<Object, Invalid> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if body.trim_ascii().is_empty() {
        return Ok(Object::new());
    }
    json::read(body.trim_ascii(), json::CALL).map_err(|cause| {
        let problem = match cause {
            Unreadable::Malformed(_) => {
                format!("are not a JSON object ({cause}); write them as {{\"name\": \"value\"}}")
            }
            _ => format!("have {cause}"),
        };
        Invalid::new("arguments", problem)
    })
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

fn unknown(owner: &str, params: &[&Param], name: &str) -> Invalid {
    let name = printable(&name.chars().take(64).collect::<String>());
    let listed = params.iter().filter(|param| param.listed);
    let listed: Vec<&str> = listed.map(|param| param.name.as_str()).collect();
    let scores = listed
        .iter()
        .map(|known| (strsim::jaro_winkler(known, &name), known));
    let guess = match scores.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, known)) if score > 0.8 => format!(" Did you mean `{known}`?"),
        _ => String::new(),
    };
    let known: Vec<String> = listed.iter().map(|known| format!("`{known}`")).collect();
    let known = known.join(", ");
    let problem = format!("is not an argument of `{owner}`.{guess} It takes {known}");
    Invalid::new(&name, problem)
}
