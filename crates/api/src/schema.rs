//! Reads the JSON Schemas that are derived from our types.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

/// The schema of `T`, with no references in it.
pub fn inline<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>();
    schema.to_value()
}

/// The fields of an object, or those of every form that an untagged enum may take.
pub fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let forms = schema.get("anyOf").and_then(Value::as_array);
    std::iter::once(schema)
        .chain(forms.into_iter().flatten())
        .filter_map(|form| form.get("properties")?.as_object())
        .flatten()
}

/// The strings in the list under `keyword`.
pub fn texts(schema: &Value, keyword: &str) -> Vec<String> {
    let items = schema.get(keyword).and_then(Value::as_array);
    let texts = items.into_iter().flatten().filter_map(Value::as_str);
    texts.map(str::to_owned).collect()
}

/// The doc comment, on one line.
pub fn description(schema: &Value) -> String {
    let text = schema.get("description").and_then(Value::as_str);
    text.unwrap_or_default().replace('\n', " ")
}

/// The type that a value has when it is not null.
pub fn type_name(schema: &Value) -> Option<&str> {
    match schema.get("type")? {
        Value::Array(names) => names
            .iter()
            .filter_map(Value::as_str)
            .find(|name| *name != "null"),
        name => name.as_str(),
    }
}

/// Only the type of a value, and of its items.
pub fn outline(schema: &Value) -> Value {
    match (type_name(schema), schema.get("items")) {
        (Some(name), Some(items)) => json!({"type": name, "items": outline(items)}),
        (Some(name), None) => json!({"type": name}),
        (None, _) => json!({}),
    }
}
