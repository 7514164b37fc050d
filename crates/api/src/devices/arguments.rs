//! Checks work against what a device declares, before anything is leased or sent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Argument, Device, Failure, Operation, TOKEN_FREE, Work, code, limits, tools};
use crate::coerce::{flag, integer};
use crate::lists::json_bytes;
use crate::text::quoted;
use crate::{Object, json};

/// The relay sets these itself.
pub const RESERVED: [&str; 3] = ["action", "agent", "token"];
/// How many near misses a refusal lists.
pub const CANDIDATES_MAX: usize = 8;

/// An argument that was converted to the type that the device declares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Coercion {
    pub arg: String,
    pub from: Value,
    pub to: Value,
}

/// The work as the device takes it, and each argument that was converted. A near miss is never
/// corrected: it is only suggested.
pub fn prepare(device: &Device, work: Work) -> Result<(Work, Vec<Coercion>), Failure> {
    let Work::Invoke { action, args } = work else {
        return match device.operation(work.action()) {
            Some(_) => Ok((work, Vec::new())),
            None => Err(Failure::new(
                code::BAD_ARG,
                format!("{} offers no screen", device.id),
            )),
        };
    };
    let action = action.trim();
    let token_free = Operation {
        name: action.to_owned(),
        ..Operation::default()
    };
    let in_any_case = || {
        let mut alike = device
            .operations
            .iter()
            .filter(|operation| operation.name.eq_ignore_ascii_case(action));
        alike.next().filter(|_| alike.next().is_none())
    };
    let by_tool = || {
        tools::named(device)
            .into_iter()
            .find(|(name, _)| name == action)
            .map(|(_, operation)| operation)
    };
    let operation = device
        .operation(action)
        .or_else(in_any_case)
        .or(TOKEN_FREE.contains(&action).then_some(&token_free));
    let operation = operation.or_else(by_tool);
    let operation = operation.ok_or_else(|| Failure {
        candidates: nearest(
            action,
            device
                .operations
                .iter()
                .map(|operation| operation.name.as_str()),
        ),
        ..Failure::new(
            code::BAD_ARG,
            format!(
                "{} offers no action {}, or its operator denies it; choose one of `candidates`",
                device.id,
                quoted(action)
            ),
        )
    })?;
    let (args, coerced) =
        checked(operation, args).map_err(|problem| Failure::new(code::BAD_ARG, problem))?;
    Ok((
        Work::Invoke {
            action: operation.name.clone(),
            args,
        },
        coerced,
    ))
}

/// The names that are most like `typed`, best first.
pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let typed: String = typed.to_lowercase().chars().take(128).collect();
    let mut scored: Vec<(f64, &str)> = names
        .map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name))
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored
        .into_iter()
        .take(CANDIDATES_MAX)
        .map(|(_, name)| name.to_owned())
        .collect()
}

fn checked(operation: &Operation, given: Object) -> Result<(Object, Vec<Coercion>), String> {
    if given.values().map(json_bytes).sum::<usize>() > limits::PAYLOAD_BYTES {
        return Err(format!(
            "`args` are larger than {} KiB",
            limits::PAYLOAD_BYTES >> 10
        ));
    }
    let declared = || {
        operation
            .args
            .iter()
            .filter(|argument| !RESERVED.contains(&argument.name.as_str()))
    };
    let (mut args, mut coerced) = (Object::new(), Vec::new());
    for (name, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
        let argument = declared()
            .find(|argument| argument.name == name)
            .ok_or_else(|| {
                let known: Vec<String> =
                    declared().map(|argument| quoted(&argument.name)).collect();
                format!(
                    "{} is not an argument of {}; it takes [{}]",
                    quoted(&name),
                    quoted(&operation.name),
                    known.join(", ")
                )
            })?;
        let read = converted(argument, &value)
            .map_err(|wanted| format!("argument {} must be {wanted}", quoted(&name)))?;
        if read != value {
            coerced.push(Coercion {
                arg: name.clone(),
                from: value,
                to: read.clone(),
            });
        }
        args.insert(name, read);
    }
    if let Some(missing) =
        declared().find(|argument| argument.required && !args.contains_key(&argument.name))
    {
        return Err(format!("argument {} is required", quoted(&missing.name)));
    }
    if !operation.any_of.is_empty() && !operation.any_of.iter().any(|name| args.contains_key(name))
    {
        return Err(format!(
            "give at least one of {}",
            quoted(&operation.any_of.join(", "))
        ));
    }
    Ok((args, coerced))
}

impl Argument {
    /// Its type in JSON Schema.
    pub fn json_type(&self) -> &'static str {
        match self.kind.to_ascii_lowercase().as_str() {
            "int" | "integer" => "integer",
            "float" | "number" => "number",
            "bool" | "boolean" => "boolean",
            "object" => "object",
            "array" => "array",
            _ => "string",
        }
    }
}

/// The value in the argument's type, or else what was wanted.
fn converted(argument: &Argument, value: &Value) -> Result<Value, String> {
    let from_text = || json::embedded::<Value>(value.as_str()?);
    let typed = match argument.json_type() {
        "integer" => integer(value).map(Value::from),
        "boolean" => flag(value).map(Value::from),
        "number" => Some(value.clone())
            .filter(Value::is_number)
            .or_else(|| from_text().filter(Value::is_number)),
        "object" => Some(value.clone())
            .filter(Value::is_object)
            .or_else(|| from_text().filter(Value::is_object)),
        "array" => Some(value.clone())
            .filter(Value::is_array)
            .or_else(|| from_text().filter(Value::is_array)),
        // An argument that is declared by its name alone may be of any type.
        _ if argument.kind.is_empty() || value.is_string() => Some(value.clone()),
        _ => value.as_number().map(|number| number.to_string().into()),
    };
    let mut typed = typed.ok_or_else(|| format!("of type {}", argument.json_type()))?;
    if !argument.choices.is_empty() && !argument.choices.contains(&typed) {
        let is_meant = |choice: &&Value| {
            choice
                .as_str()
                .zip(typed.as_str())
                .is_some_and(|(choice, given)| choice.eq_ignore_ascii_case(given.trim()))
        };
        typed = argument
            .choices
            .iter()
            .find(is_meant)
            .ok_or_else(|| format!("one of {}", quoted(&json!(argument.choices).to_string())))?
            .clone();
    }
    match (typed.as_f64(), argument.min, argument.max) {
        (Some(number), Some(min), _) if number < min => Err(format!("at least {min}")),
        (Some(number), _, Some(max)) if number > max => Err(format!("at most {max}")),
        _ => Ok(typed),
    }
}
