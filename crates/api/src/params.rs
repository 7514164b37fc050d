//! The flat list of parameters that an argument type stands for.
//!
//! A field's kind follows from its Rust type: `String`, `i64`, `bool`, `Vec<String>`, a plain enum,
//! [`Object`] or `Value`. A field that is read in a special way says so with
//! `#[schemars(extend("kind" = Kind::Paths))]`. One that is accepted but takes no room in a
//! client's context has `#[schemars(extend("unlisted" = true))]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Object, schema};

#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    pub kind: Kind,
    pub required: bool,
    pub listed: bool,
    pub description: String,
}

/// How an argument is read. Each kind forgives the slips that models make with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Text,
    /// Text that may not be blank.
    Name,
    Path,
    Integer,
    Flag,
    Choice(Vec<String>),
    Paths,
    Names,
    /// A list whose entries are kept exactly.
    Texts,
    /// An id or name, also inside an object or a list of one.
    Device,
    Object,
    /// Any value. It is listed as an object, since some clients refuse a schema with no type.
    Json,
}

/// The parameters of `T`, in the order of its fields.
pub fn of<T: JsonSchema>() -> Vec<Param> {
    let schema = schema::inline::<T>();
    let required = schema::texts(&schema, "required");
    let param = |(name, field): (&String, &Value)| Param {
        name: name.clone(),
        kind: Kind::of(field),
        required: required.contains(name),
        listed: field.get("unlisted").is_none(),
        description: schema::description(field),
    };
    schema::properties(&schema).map(param).collect()
}

/// The schema of an object with these parameters, in the flat subset that every client takes.
pub(crate) fn object_schema<'a>(params: impl Iterator<Item = &'a Param>) -> Value {
    let mut properties = Object::new();
    let mut required = Vec::new();
    for param in params {
        properties.insert(param.name.clone(), param.schema());
        if param.required {
            required.push(&param.name);
        }
    }
    if required.is_empty() {
        json!({"type": "object", "properties": properties})
    } else {
        json!({"type": "object", "properties": properties, "required": required})
    }
}

impl Kind {
    fn of(field: &Value) -> Self {
        if let Some(Ok(marked)) = field.get("kind").map(Self::deserialize) {
            return marked;
        }
        let choices = schema::texts(field, "enum");
        match schema::type_name(field) {
            Some("string") if choices.is_empty() => Self::Text,
            Some("string") => Self::Choice(choices),
            Some("integer") => Self::Integer,
            Some("boolean") => Self::Flag,
            Some("array") => Self::Texts,
            Some("object") => Self::Object,
            _ => Self::Json,
        }
    }
}

impl Param {
    fn schema(&self) -> Value {
        let description = &self.description;
        let plain = |name: &str| json!({"type": name, "description": description});
        match &self.kind {
            Kind::Object | Kind::Json => plain("object"),
            Kind::Text | Kind::Name | Kind::Path | Kind::Device => plain("string"),
            Kind::Integer => plain("integer"),
            Kind::Flag => plain("boolean"),
            Kind::Choice(choices) => {
                json!({"type": "string", "enum": choices, "description": description})
            }
            Kind::Paths | Kind::Names | Kind::Texts => {
                json!({"type": "array", "items": {"type": "string"}, "description": description})
            }
        }
    }
}
