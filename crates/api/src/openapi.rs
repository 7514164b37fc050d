//! The OpenAPI document for the plain HTTP routes, written from the catalogue and the admin routes.

use serde_json::{Value, json};

use crate::admin::{Access, ROUTES, SESSIONS_PATH};
use crate::catalogue::{self, Effect, Kind, Param, Set, object_schema, required};
use crate::{Object, VERSION};

pub fn document() -> Value {
    let mut paths = Object::new();
    let mut add = |method: &str, path: &str, operation: Value| {
        if let Value::Object(methods) = paths.entry(path).or_insert_with(|| json!({})) {
            methods.insert(method.to_ascii_lowercase(), operation);
        }
    };
    for tool in catalogue::tools() {
        let base = if tool.set == Set::Devices {
            "/v1/fleet"
        } else {
            "/v1/projects/{project}"
        };
        let path = format!("{base}/tools/{}", tool.name);
        let is_needed = |param: &Param| {
            param.required || (param.name == "agent" && tool.effect == Effect::Write)
        };
        let params: Vec<Param> = tool
            .params()
            .map(|param| Param {
                required: is_needed(param),
                ..*param
            })
            .collect();
        let mut operation = operation(tool.name, tool.title, &path, &params, &tool.output_schema());
        operation.insert("description".to_owned(), tool.description.into());
        if let Some(Value::Array(parameters)) = operation
            .get_mut("parameters")
            .filter(|_| tool.effect != Effect::Read)
        {
            parameters.push(json!({"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "maxLength": crate::limits::REQUEST_ID_BYTES}}));
        }
        add("post", &path, operation.into());
    }
    let result = json!({"$ref": "#/components/schemas/Result"});
    for route in ROUTES {
        let id = json!(route.operation);
        let mut operation = operation(
            id.as_str().unwrap_or_default(),
            route.summary,
            route.path,
            route.body,
            &result,
        );
        let who = match route.access {
            Access::Operator => "the root secret",
            Access::Admin => "an admin key for all projects",
            Access::Member => "an admin, agent or viewer key",
            Access::Anyone => "any key",
        };
        operation.insert("description".to_owned(), format!("Needs {who}.").into());
        add(route.method, route.path, operation.into());
    }
    let code = [required("code", Kind::Name, "From `POST /v1/codes`.")];
    for (method, path, id, summary, body) in [
        (
            "post",
            SESSIONS_PATH,
            "create_session",
            "Trade a one-time code for a token",
            &code[..],
        ),
        ("get", "/healthz", "health", "Check the server", &[]),
    ] {
        let mut operation = operation(id, summary, path, body, &result);
        operation.insert("security".to_owned(), json!([]));
        add(method, path, operation.into());
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Leasehold", "version": VERSION},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "schemas": {"Result": {"type": "object", "required": ["status"], "properties": {"status": {"type": "string"}, "message": {"type": "string"}}}},
        },
    })
}

fn operation(id: &str, summary: &str, path: &str, body: &[Param], result: &Value) -> Object {
    let in_path = path
        .split('/')
        .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let parameters: Vec<Value> = in_path
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string", "minLength": 1}}))
        .collect();
    let response = |description: &str, schema: &Value| json!({"description": description, "content": {"application/json": {"schema": schema}}});
    let refusal = json!({"$ref": "#/components/schemas/Result"});
    let responses = json!({
        "200": response("The result. A tool's `status` says how it went.", result),
        "4XX": response("Refused; `message` says why. A 429 has `retry_after_secs`.", &refusal),
        "503": response("Failed. Sending it again under the same request key is safe.", &refusal),
    });
    let mut operation = Object::from_iter([
        ("operationId".to_owned(), id.into()),
        ("summary".to_owned(), summary.into()),
        ("parameters".to_owned(), parameters.into()),
        ("responses".to_owned(), responses),
    ]);
    if !body.is_empty() {
        operation.insert(
            "requestBody".to_owned(),
            json!({"content": {"application/json": {"schema": object_schema(body.iter())}}}),
        );
    }
    operation
}
