//! Stateless MCP over Streamable HTTP: the revisions with a handshake, and 2026-07-28 without.

use base64::Engine as _;
use serde_json::{Value, json};

use crate::catalogue::{INSTRUCTIONS, ToolInfo, ToolSets};
use crate::devices::{results, tools};
use crate::json::{self, Unreadable};
use crate::params::Param;
use crate::text::{self, quoted};
use crate::{Effect, Object, Outcome, VERSION};

const STATELESS: &str = "2026-07-28";
/// Newest first.
const WITH_HANDSHAKE: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];
const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// Messages in one batch, which only 2025-03-26 has.
pub const BATCH_MAX: usize = 20;

const PARSE_ERROR: i64 = -32_700;
const INVALID_REQUEST: i64 = -32_600;
const UNKNOWN_METHOD: i64 = -32_601;
const INVALID_PARAMS: i64 = -32_602;
const HEADER_MISMATCH: i64 = -32_020;
const UNSUPPORTED_VERSION: i64 = -32_022;

/// What the HTTP request says, beside its body.
#[derive(Debug, Default)]
pub struct Envelope {
    /// `MCP-Protocol-Version`, `Mcp-Method` and `Mcp-Name`.
    pub version: Option<String>,
    pub method: Option<String>,
    pub name: Option<String>,
    pub tools: ToolSets,
    /// The agent that the URL names.
    pub agent: Option<String>,
}

#[derive(Debug)]
pub enum Handling {
    /// A notification or a response.
    Accepted,
    /// An HTTP status and a JSON-RPC message.
    Reply(u16, Value),
    Call(PendingCall, Object),
}

#[derive(Clone, Debug)]
pub struct PendingCall {
    pub tool: &'static ToolInfo,
    id: Value,
    stateless: bool,
    progress_token: Option<Value>,
}

pub fn error(id: &Value, code: i64, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

/// Reads a message, or gives the error that answers it. That has the request's id if it has one.
pub fn read(text: &[u8]) -> Result<Value, Value> {
    json::read(text, json::MCP).map_err(|cause| {
        let id = json::field(text, &["method"]).and_then(|_| json::read_field(text, &["id"]));
        let id = id.filter(|id: &Value| id.is_string() || id.is_number());
        let message = match cause {
            Unreadable::Malformed(_) if id.is_none() => "The body is not JSON.".to_owned(),
            Unreadable::Malformed(_) => format!("The message cannot be read ({cause})."),
            _ => format!("The message has {cause}."),
        };
        error(&id.unwrap_or_default(), PARSE_ERROR, &message)
    })
}

pub fn bad_request(message: &str) -> Value {
    error(&Value::Null, INVALID_REQUEST, message)
}

impl Envelope {
    pub fn allows_batches(&self) -> bool {
        self.version
            .as_deref()
            .is_none_or(|version| version == "2025-03-26")
    }

    pub fn handle(&self, message: &Value) -> Handling {
        let field = |name| message.get(name).unwrap_or(&Value::Null);
        let (id, params) = (field("id"), field("params"));
        let has_id = id.is_string() || id.is_number();
        let method = if field("jsonrpc") == "2.0" {
            field("method").as_str()
        } else {
            None
        };
        let method = match method {
            Some(method) if has_id => method,
            Some(_) if message.get("id").is_none() => return Handling::Accepted,
            None if has_id
                && (message.get("result").is_some() || message.get("error").is_some()) =>
            {
                return Handling::Accepted;
            }
            _ => return Handling::Reply(400, bad_request("This is no JSON-RPC 2.0 request.")),
        };
        let stateless = match self.revision(id, method, params) {
            Ok(stateless) => stateless,
            Err(refusal) => return Handling::Reply(400, refusal),
        };
        let capabilities = json!({"tools": {}});
        let result = match (method, stateless) {
            ("initialize", false) => {
                let asked = params
                    .get("protocolVersion")
                    .and_then(Value::as_str)
                    .filter(|asked| WITH_HANDSHAKE.contains(asked));
                let version = asked.or(WITH_HANDSHAKE.first().copied());
                json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": server_info(), "instructions": self.instructions()})
            }
            ("ping", false) => json!({}),
            ("server/discover", true) => cacheable(
                json!({"supportedVersions": supported(), "capabilities": capabilities, "instructions": self.instructions()}),
            ),
            ("tools/list", false) => self.tool_list(),
            ("tools/list", true) => cacheable(self.tool_list()),
            ("tools/call", _) => return self.call(id, params, stateless),
            _ => {
                return Handling::Reply(
                    if stateless { 404 } else { 200 },
                    error(
                        id,
                        UNKNOWN_METHOD,
                        &format!("{} is not a method here.", quoted(method)),
                    ),
                );
            }
        };
        Handling::Reply(200, response(id, result, stateless))
    }

    /// Whether the request is in the stateless revision, after the checks that that one asks for.
    fn revision(&self, id: &Value, method: &str, params: &Value) -> Result<bool, Value> {
        let meta = |name: &str| params.get("_meta")?.get(name);
        let (header, claimed) = (
            self.version.as_deref(),
            meta(META_VERSION).and_then(Value::as_str),
        );
        let is_old =
            |version: Option<&str>| version.is_none_or(|version| WITH_HANDSHAKE.contains(&version));
        if (is_old(header) && claimed.is_none() && method != "server/discover")
            || (method == "initialize" && header != Some(STATELESS) && claimed.is_none())
        {
            return Ok(false);
        }
        let mismatch = |name: &str| {
            Err(error(
                id,
                HEADER_MISMATCH,
                &format!("The {name} header is missing, or differs from the body."),
            ))
        };
        if claimed.is_some() && header != claimed {
            return mismatch("MCP-Protocol-Version");
        }
        if let Some(version) = header.filter(|version| !supported().contains(version)) {
            let data = json!({"supported": supported(), "requested": version});
            return Err(
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": UNSUPPORTED_VERSION, "message": "Unsupported protocol version.", "data": data}}),
            );
        }
        if claimed.is_none() || !meta(META_CAPABILITIES).is_some_and(Value::is_object) {
            return Err(error(
                id,
                INVALID_PARAMS,
                &format!("`_meta` needs {META_VERSION} and {META_CAPABILITIES}."),
            ));
        }
        if claimed != Some(STATELESS) {
            return Ok(false);
        }
        if self.method.as_deref() != Some(method) {
            return mismatch("Mcp-Method");
        }
        if method == "tools/call"
            && self.name.as_deref().and_then(decoded).as_deref()
                != params.get("name").and_then(Value::as_str)
        {
            return mismatch("Mcp-Name");
        }
        Ok(true)
    }

    fn instructions(&self) -> String {
        let name = if self.agent.is_none() {
            " Here every agent must."
        } else {
            ""
        };
        INSTRUCTIONS.replacen(
            "name on every call.",
            &format!("name on every call.{name}"),
            1,
        )
    }

    /// Without a shim, the caller names itself and makes its own retries safe.
    fn tool_list(&self) -> Value {
        let listing = |tool: &ToolInfo| tool.listing_with(self.remote_params(tool).iter());
        json!({"tools": self.tools.tools().map(listing).collect::<Vec<_>>()})
    }

    fn remote_params(&self, tool: &ToolInfo) -> Vec<Param> {
        let mut params: Vec<Param> = tool.listed_params().cloned().collect();
        if tool.effect != Effect::Read {
            params.extend(
                tool.params()
                    .find(|param| param.name == "request_id")
                    .cloned(),
            );
        }
        for param in &mut params {
            if param.name == "agent" {
                param.required = self.agent.is_none() && tool.effect == Effect::Write;
            } else if param.name == "project" {
                param.description =
                    "Absolute path of your checkout, if you give absolute paths.".to_owned();
            }
        }
        params
    }

    fn call(&self, id: &Value, params: &Value, stateless: bool) -> Handling {
        let refuse = |message: &str| Handling::Reply(200, error(id, INVALID_PARAMS, message));
        let arguments = match params.get("arguments") {
            Some(Value::Object(arguments)) => arguments.clone(),
            None | Some(Value::Null) => Object::new(),
            Some(_) => return refuse("`arguments` must be an object."),
        };
        let name = params.get("name").and_then(Value::as_str);
        let (tool, mut arguments) = match tools::resolve(name.unwrap_or(""), None, arguments) {
            Ok(found) => found,
            Err(unknown) => return refuse(&unknown.problem),
        };
        if let Some(agent) = &self.agent
            && arguments.get("agent").is_none_or(Value::is_null)
        {
            arguments.insert("agent".to_owned(), agent.as_str().into());
        }
        let progress_token = params
            .get("_meta")
            .and_then(|meta| meta.get("progressToken"))
            .cloned();
        Handling::Call(
            PendingCall {
                tool,
                id: id.clone(),
                stateless,
                progress_token,
            },
            arguments,
        )
    }
}

impl PendingCall {
    pub fn response(&self, outcome: Outcome) -> Value {
        let result = ToolResult::new(self.tool, outcome).into_json();
        response(&self.id, result, self.stateless)
    }

    /// `None` if the client has asked for no progress.
    pub fn progress(&self, secs: u64) -> Option<Value> {
        let params = json!({
            "progressToken": self.progress_token.as_ref()?,
            "progress": secs,
            "message": format!("Waiting for {}", crate::time::span(secs)),
        });
        Some(json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))
    }
}

/// An outcome in the parts of MCP's `CallToolResult`, for the shim and for remote callers alike.
#[derive(Debug)]
pub struct ToolResult {
    pub text: String,
    /// A JPEG, in base64.
    pub image: Option<String>,
    pub is_error: bool,
    pub structured: Object,
}

impl ToolResult {
    pub fn new(tool: &ToolInfo, mut outcome: Outcome) -> Self {
        let mut image = None;
        if tool.is_for_fleet {
            outcome = results::completed(outcome);
            image = outcome.take(results::IMAGE);
        }
        // Some clients show a model only the text and some only the fields, so each has it all.
        let mut structured = outcome.to_object();
        let text = text::render_fields(Some(tool), &structured);
        let advice = text::advice(&structured);
        if !advice.is_empty() {
            structured.insert(text::ADVICE.to_owned(), advice.into());
        }
        Self {
            text,
            image,
            // The BMAHS gateway sets `isError` on every failure, so device results do too.
            is_error: outcome.status().is_error() || (tool.is_for_fleet && !outcome.is_ok()),
            structured,
        }
    }

    fn into_json(self) -> Value {
        let mut content = vec![json!({"type": "text", "text": self.text})];
        if let Some(data) = self.image {
            content.push(json!({"type": "image", "data": data, "mimeType": "image/jpeg"}));
        }
        Value::from_iter([
            ("content", Value::from(content)),
            ("isError", self.is_error.into()),
            ("structuredContent", self.structured.into()),
        ])
    }
}

fn response(id: &Value, mut result: Value, stateless: bool) -> Value {
    if stateless && let Some(fields) = result.as_object_mut() {
        fields.insert("resultType".to_owned(), "complete".into());
        fields.insert(
            "_meta".to_owned(),
            json!({"io.modelcontextprotocol/serverInfo": server_info()}),
        );
    }
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn cacheable(mut result: Value) -> Value {
    if let Some(fields) = result.as_object_mut() {
        fields.extend([
            ("ttlMs".to_owned(), json!(300_000)),
            ("cacheScope".to_owned(), json!("private")),
        ]);
    }
    result
}

fn supported() -> Vec<&'static str> {
    [STATELESS].into_iter().chain(WITH_HANDSHAKE).collect()
}

fn server_info() -> Value {
    json!({"name": "leasehold", "version": VERSION})
}

/// A header's value may be wrapped as `=?base64?…?=`.
fn decoded(value: &str) -> Option<String> {
    let Some(encoded) = value
        .strip_prefix("=?base64?")
        .and_then(|rest| rest.strip_suffix("?="))
    else {
        return Some(value.to_owned());
    };
    String::from_utf8(
        base64::engine::general_purpose::STANDARD
            .decode(encoded)
            .ok()?,
    )
    .ok()
}
