//! The replies of the tools and the admin routes as TypeScript declarations, for the dashboard.

use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::admin::ROUTES;
use crate::{catalogue, schema};

pub fn declarations() -> String {
    let mut generator = SchemaSettings::draft2020_12()
        .for_serialize()
        .into_generator();
    let mut lines = vec![
        "// Generated from crates/api by `cargo xtask docs`. Do not edit.\n".to_owned(),
        "declare namespace Api {".to_owned(),
        "  /** The fields of each tool's result, when its status is `ok`. */".to_owned(),
        "  interface Replies {".to_owned(),
    ];
    for tool in catalogue::tools() {
        let [reply, _] = (tool.result_schemas)(&mut generator);
        lines.push(format!("    {}: {};", tool.name, type_of(reply.as_value())));
    }
    lines.push("  }".to_owned());
    for route in ROUTES {
        (route.reply_schema)(&mut generator);
    }
    for (name, definition) in generator.take_definitions(true) {
        lines.push(format!("  type {name} = {};", type_of(&definition)));
    }
    lines.join("\n") + "\n}\n"
}

fn type_of(schema: &Value) -> String {
    let list = |keyword| schema.get(keyword).and_then(Value::as_array);
    let mut parts = Vec::new();
    if let Some(reference) = schema.get("$ref").and_then(Value::as_str) {
        parts.extend(reference.rsplit('/').next().map(str::to_owned));
    }
    if let Some(value) = schema.get("const") {
        parts.push(value.to_string());
    } else if let Some(values) = list("enum") {
        parts.push(union(values.iter().map(Value::to_string)));
    } else if let Some(names) = list("type") {
        parts.push(union(names.iter().map(|name| plain_type(name, schema))));
    } else if let Some(name) = schema.get("type") {
        parts.push(plain_type(name, schema));
    }
    if let Some(choices) = list("anyOf").or_else(|| list("oneOf")) {
        parts.push(union(choices.iter().map(type_of)));
    }
    match parts.as_slice() {
        [] => "unknown".to_owned(),
        [only] => only.clone(),
        _ => format!("({})", parts.join(") & (")),
    }
}

fn union(choices: impl Iterator<Item = String>) -> String {
    choices.collect::<Vec<_>>().join(" | ")
}

fn plain_type(name: &Value, schema: &Value) -> String {
    match name.as_str().unwrap_or_default() {
        "integer" => "number".to_owned(),
        "array" => format!(
            "Array<{}>",
            type_of(schema.get("items").unwrap_or(&Value::Null))
        ),
        "object" => object_type(schema),
        other => other.to_owned(),
    }
}

fn object_type(schema: &Value) -> String {
    let required = schema::texts(schema, "required");
    let properties = schema.get("properties").and_then(Value::as_object);
    let mut fields = String::new();
    for (name, field) in properties.into_iter().flatten() {
        let field = type_of(field);
        if required.contains(name) {
            fields += &format!("    {name}: {field};\n");
        } else {
            // A field that can be left out is left out when it has no value.
            fields += &format!("    {name}?: {};\n", field.trim_end_matches(" | null"));
        }
    }
    if fields.is_empty() {
        return "Record<string, unknown>".to_owned();
    }
    format!("{{\n{fields}  }}")
}
