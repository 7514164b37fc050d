//! The OpenAPI document for the plain HTTP routes, derived from the tools and the admin routes.

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use crate::admin::{
    self, Health, JOIN_PATH, Join, Joined, ROUTES, Route, SESSIONS_PATH, SignIn, SignedIn,
};
use crate::catalogue::{self, ToolInfo};
use crate::params::{self, Param, object_schema};
use crate::{Effect, Object, VERSION, limits};

/// One method of one path.
struct Operation {
    method: &'static str,
    path: String,
    id: String,
    summary: &'static str,
    description: Option<String>,
    body: Vec<Param>,
    result: Value,
    takes_request_key: bool,
    needs_key: bool,
}

pub fn document() -> Value {
    let mut settings = SchemaSettings::draft2020_12().for_serialize();
    settings.definitions_path = "/components/schemas".into();
    let mut generator = settings.into_generator();

    let mut operations = Vec::new();
    for tool in catalogue::tools() {
        operations.push(Operation::of_tool(tool, &mut generator));
    }
    for route in ROUTES {
        operations.push(Operation::of_route(route, &mut generator));
    }
    operations.extend(Operation::keyless(&mut generator));

    let mut paths = Object::new();
    for operation in operations {
        if let Value::Object(methods) = paths.entry(&operation.path).or_insert(json!({})) {
            methods.insert(operation.method.to_ascii_lowercase(), operation.to_json());
        }
    }
    let mut schemas = generator.take_definitions(true);
    let any_result = json!({
        "type": "object",
        "required": ["status"],
        "properties": {"status": {"type": "string"}, "message": {"type": "string"}},
    });
    schemas.insert("Result".to_owned(), any_result);
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Leasehold", "version": VERSION},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas,
        },
    })
}

impl Operation {
    fn of_tool(tool: &ToolInfo, generator: &mut SchemaGenerator) -> Self {
        let base = if tool.is_for_fleet {
            "/v1/fleet"
        } else {
            "/v1/projects/{project}"
        };
        let mut body: Vec<Param> = tool.params().cloned().collect();
        for param in &mut body {
            param.required |= param.name == "agent" && tool.effect == Effect::Write;
        }
        // A failure that any tool can have, such as `invalid`, has neither the reply's fields nor
        // the refusal's.
        let [reply, refusal] = (tool.result_schemas)(generator);
        let mut result = tool.output_schema().clone();
        if let Some(fields) = result.as_object_mut() {
            fields.insert("anyOf".to_owned(), json!([reply, refusal, any_result()]));
        }
        Self {
            method: "POST",
            path: format!("{base}/tools/{}", tool.name),
            id: tool.name.to_owned(),
            summary: tool.title,
            description: Some(tool.description.to_owned()),
            body,
            result,
            takes_request_key: tool.effect != Effect::Read,
            needs_key: true,
        }
    }

    fn of_route(route: &Route, generator: &mut SchemaGenerator) -> Self {
        let id = json!(route.operation);
        Self {
            method: route.method,
            path: route.path.to_owned(),
            id: id.as_str().unwrap_or_default().to_owned(),
            summary: route.summary,
            description: Some(format!("Needs {}.", route.access.needs())),
            body: (route.body_params)(),
            result: result_with(&(route.reply_schema)(generator)),
            takes_request_key: false,
            needs_key: true,
        }
    }

    fn keyless(generator: &mut SchemaGenerator) -> [Self; 3] {
        let sign_in = Self {
            method: "POST",
            path: SESSIONS_PATH.to_owned(),
            id: "create_session".to_owned(),
            summary: "Trade a one-time code for a token",
            description: None,
            body: params::of::<SignIn>(),
            result: result_with(&generator.subschema_for::<SignedIn>()),
            takes_request_key: false,
            needs_key: false,
        };
        let health = Self {
            method: "GET",
            path: "/healthz".to_owned(),
            id: "health".to_owned(),
            summary: "Check the server",
            description: None,
            body: Vec::new(),
            result: result_with(&generator.subschema_for::<Health>()),
            takes_request_key: false,
            needs_key: false,
        };
        let join = Self {
            method: "POST",
            path: JOIN_PATH.to_owned(),
            id: "join".to_owned(),
            summary: "Trade an invitation's code for a key",
            description: None,
            body: params::of::<Join>(),
            result: result_with(&generator.subschema_for::<Joined>()),
            takes_request_key: false,
            needs_key: false,
        };
        [sign_in, join, health]
    }

    fn to_json(&self) -> Value {
        let mut fields = Object::new();
        let mut add = |name: &str, value: Value| fields.insert(name.to_owned(), value);
        add("operationId", json!(self.id));
        add("summary", json!(self.summary));
        add("parameters", json!(self.parameters()));
        add("responses", self.responses());
        if !self.body.is_empty() {
            let schema = object_schema(self.body.iter());
            add("requestBody", json!({"content": json_content(&schema)}));
        }
        if let Some(description) = &self.description {
            add("description", json!(description));
        }
        if !self.needs_key {
            add("security", json!([]));
        }
        fields.into()
    }

    fn parameters(&self) -> Vec<Value> {
        let segments = self.path.split('/');
        let names = segments.filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters = Vec::new();
        for name in names {
            parameters.push(json!({
                "name": name,
                "in": "path",
                "required": true,
                "schema": {"type": "string", "minLength": 1},
            }));
        }
        if self.takes_request_key {
            parameters.push(json!({
                "name": "Idempotency-Key",
                "in": "header",
                "schema": {"type": "string", "maxLength": limits::REQUEST_ID_BYTES},
            }));
        }
        parameters
    }

    fn responses(&self) -> Value {
        let content = match self.path == admin::Operation::Metrics.route().path {
            true => json!({"text/plain": {"schema": {"type": "string"}}}),
            false => json_content(&self.result),
        };
        json!({
            "200": {
                "description": "The result. A tool's `status` says how it went.",
                "content": content,
            },
            "4XX": {
                "description": "Refused; `message` says why. A 429 has `retry_after_secs`.",
                "content": json_content(&any_result()),
            },
            "503": {
                "description": "Failed. Sending it again under the same request key is safe.",
                "content": json_content(&any_result()),
            },
        })
    }
}

fn any_result() -> Value {
    json!({"$ref": "#/components/schemas/Result"})
}

/// A result that has the fields of `reply` beside its `status`.
fn result_with(reply: &Schema) -> Value {
    json!({"allOf": [any_result(), reply]})
}

fn json_content(schema: &Value) -> Value {
    json!({"application/json": {"schema": schema}})
}
