//! `/mcp` and `/oauth/mcp`: the HTTP side of remote MCP.

use leasehold_api::arguments::to_object;
use leasehold_api::catalogue::{CommonArgs, ToolSets};
use leasehold_api::key::{Identity, Role};
use leasehold_api::leases::Claim;
use leasehold_api::mcp::{self, Envelope, Handling, PendingCall};
use leasehold_api::request::Request as ToolRequest;
use leasehold_api::scopes::{self, Reach, Scope};
use leasehold_api::wire::FLEET;
use leasehold_api::{Invalid, Object, Outcome, Set, Status};
use leasehold_core::Timestamp;
use serde_json::Value;

use super::objects::is_live;
use super::{Caller, Forward, Objects, Request, Unreachable, caller, projects};
use crate::admission::entrance::{Purpose, Ticket};
use crate::admission::http::Response;
use crate::admission::revoked;

/// The variable that lists, with commas, the origins of web pages that may call `/mcp`.
pub const ORIGINS_VARIABLE: &str = "LEASEHOLD_ORIGINS";
const PROGRESS_MS: u64 = 5_000;

#[derive(Debug)]
pub enum Served {
    Respond(Response),
    /// The host forwards a single call itself, so that it can stream the wait for a slow answer.
    Call(Box<ToolCall>),
}

#[derive(Debug)]
pub struct ToolCall {
    pub forward: Forward,
    pub body: Vec<u8>,
    /// The client accepts an [`EventStream`].
    pub takes_events: bool,
    pending: PendingCall,
}

/// Refuses a web page unless its origin is on loopback or is `listed`. An origin that equals the
/// `Host` header proves nothing, since DNS rebinding gives an attacker both.
pub fn origin_refusal(request: &dyn Request, origin: &str, listed: &str) -> Option<Response> {
    let host = request.origin_host();
    let is_loopback = matches!(host.as_deref(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let is_listed = listed
        .split(',')
        .map(|allowed| allowed.trim().trim_end_matches('/'))
        .any(|allowed| allowed.eq_ignore_ascii_case(origin));
    if is_loopback || is_listed {
        return None;
    }
    let message = format!(
        "This Origin is not allowed. The operator lists allowed ones in {ORIGINS_VARIABLE}."
    );
    Some(Response::json(403, &mcp::bad_request(&message)))
}

/// Serves a request that has no `Origin`, or one that has passed [`origin_refusal`].
pub async fn serve(
    objects: &impl Objects,
    request: &dyn Request,
    caller: Option<Caller>,
    body: &[u8],
) -> Result<Served, Unreachable> {
    if request.method() == "OPTIONS" && request.header("origin").is_some() {
        return Ok(Served::Respond(preflight(request)));
    }
    let exchange = match Exchange::read(request, caller) {
        Ok(exchange) => exchange,
        Err(refusal) => return Ok(Served::Respond(refusal)),
    };
    let envelope = &exchange.envelope;
    match mcp::read(body) {
        Err(error) => Ok(Served::Respond(Response::json(400, &error))),
        Ok(Value::Array(batch))
            if envelope.allows_batches() && (1..=mcp::BATCH_MAX).contains(&batch.len()) =>
        {
            Ok(Served::Respond(exchange.batch(objects, &batch).await?))
        }
        Ok(message) => exchange.single(objects, &message).await,
    }
}

/// A browser asks whether it may send a request before it sends it.
fn preflight(request: &dyn Request) -> Response {
    let headers = request.header("access-control-request-headers");
    Response::empty(204)
        .with_header("access-control-allow-headers", headers.unwrap_or_default())
        .with_header("access-control-max-age", "600")
}

/// What a request says beside its body.
struct Exchange {
    caller: Identity,
    project: Option<String>,
    envelope: Envelope,
    takes_events: bool,
}

impl Exchange {
    fn read(request: &dyn Request, caller: Option<Caller>) -> Result<Self, Response> {
        // A client may look for OAuth with any method.
        let is_probe = caller.is_none() && super::oauth::is_resource(request.path());
        if request.method() != "POST" && !is_probe {
            return Err(Response::wrong_method("POST"));
        }
        let caller = caller.ok_or_else(caller::unknown_key)?;
        let query = request.query();
        let parameter = |wanted: &str| {
            let mut pairs = query.iter();
            let found = pairs.find(|(name, value)| name == wanted && !value.trim().is_empty());
            found.map(|(_, value)| value.clone())
        };
        let mut tools: ToolSets = match parameter("tools").unwrap_or_default().parse() {
            Ok(tools) => tools,
            Err(Invalid { problem, .. }) => {
                return Err(Response::json(400, &mcp::bad_request(&problem)));
            }
        };
        let takes_events = request.header("accept").is_none_or(|accepted| {
            accepted.contains("text/event-stream") || accepted.contains("*/*")
        });
        let (mut project, mut agent) = (parameter("project"), parameter("agent"));
        if let Some(grant) = &caller.identity.grant {
            project = caller.identity.projects.first().cloned();
            agent = Some(grant.agent.clone());
            if !grant.devices {
                tools = tools.without(Set::Devices);
            }
        }
        Ok(Self {
            caller: caller.identity,
            project,
            envelope: Envelope {
                version: request.header("mcp-protocol-version"),
                method: request.header("mcp-method"),
                name: request.header("mcp-name"),
                tools,
                agent,
            },
            takes_events,
        })
    }

    async fn single(&self, objects: &impl Objects, message: &Value) -> Result<Served, Unreachable> {
        let response = match self.envelope.handle(message) {
            // The object that serves a call checks its key, so the tenant need not be asked here.
            Handling::Call(pending, arguments) if self.spreads(&pending, &arguments).is_none() => {
                return self.tool_call(pending, &arguments);
            }
            Handling::Call(pending, arguments) => {
                let result = self.call(objects, &pending, arguments).await?;
                if result.cause().revoked {
                    return Ok(Served::Respond(Response::of(&revoked())));
                }
                return Ok(Served::Respond(Response::json(
                    200,
                    &pending.response(result),
                )));
            }
            Handling::Accepted => Response::empty(202),
            Handling::Reply(code, reply) => Response::json(code, &reply),
        };
        if !self.is_live(objects).await? {
            return Ok(Served::Respond(Response::of(&revoked())));
        }
        Ok(Served::Respond(response))
    }

    fn tool_call(&self, pending: PendingCall, arguments: &Object) -> Result<Served, Unreachable> {
        let body = serde_json::to_vec(arguments)?;
        Ok(match self.forward(&pending, &body) {
            Ok(forward) => Served::Call(Box::new(ToolCall {
                forward,
                body,
                takes_events: self.takes_events,
                pending,
            })),
            // The refusal is sent as the tool's result, because some clients take any 403 as a
            // need to sign in.
            Err(refusal) => Served::Respond(Response::json(200, &pending.response(refusal))),
        })
    }

    async fn batch(
        &self,
        objects: &impl Objects,
        batch: &[Value],
    ) -> Result<Response, Unreachable> {
        if !self.is_live(objects).await? {
            return Ok(Response::of(&revoked()));
        }
        let mut replies = Vec::new();
        for message in batch {
            match self.envelope.handle(message) {
                Handling::Accepted => {}
                Handling::Reply(_, reply) => replies.push(reply),
                Handling::Call(pending, arguments) => {
                    let result = self.call(objects, &pending, arguments).await?;
                    replies.push(pending.response(result));
                }
            }
        }
        if replies.is_empty() {
            return Ok(Response::empty(202));
        }
        Ok(Response::json(200, &replies))
    }

    /// Makes a call and waits for its result, in the tenant's scope too if it reaches that far.
    async fn call(
        &self,
        objects: &impl Objects,
        pending: &PendingCall,
        mut arguments: Object,
    ) -> Result<Outcome, Unreachable> {
        let send = async |arguments: &Object| {
            let body = serde_json::to_vec(arguments)?;
            Ok::<_, Unreachable>(match self.forward(pending, &body) {
                Ok(forward) => read_result(&objects.call(&forward, &body).await?),
                Err(refusal) => refusal,
            })
        };
        let result = send(&arguments).await?;
        let Some(request) = self.spreads(pending, &arguments) else {
            return Ok(result);
        };
        let is_found =
            Reach::of(&request) == Reach::WhereFound && result.status() != Status::NotFound;
        if is_found || result.status().is_error() {
            return Ok(result);
        }
        arguments.extend(to_object(&CommonArgs::quietly_in(Scope::Tenant)));
        let more = send(&arguments).await?;
        Ok(scopes::merge(&request, Scope::Tenant, result, &more))
    }

    async fn is_live(&self, objects: &impl Objects) -> Result<bool, Unreachable> {
        Ok(self.caller.role != Role::Relay && is_live(objects, &self.caller).await?)
    }

    fn forward(&self, pending: &PendingCall, body: &[u8]) -> Result<Forward, Outcome> {
        let typed = self.project.as_deref().unwrap_or_default();
        let project = match projects::destination(&self.caller, typed, Some(pending.tool)) {
            Ok(project) => project,
            Err(_) if self.project.is_none() => {
                let problem = "is missing from this server's URL; it must end in \
                               /mcp?project=NAME, as `leasehold info` shows the name";
                return Err(Invalid::new("project", problem).into());
            }
            Err(refusal) => return Err(refusal),
        };
        let ticket = Ticket {
            caller: self.caller.clone(),
            session: None,
            purpose: Purpose::Tool {
                name: pending.tool.name.to_owned(),
                request_id: None,
            },
        };
        let forward = Forward { project, ticket }.in_scope_of(body);
        let is_granted = match forward.project.as_str() {
            FLEET => self.caller.grant.as_ref().is_none_or(|grant| grant.devices),
            project => self.caller.grant.is_none() || self.project.as_deref() == Some(project),
        };
        if !is_granted {
            let message = "This connection is for one project, and for devices only if the person \
                           who made it allowed them. Ask them to connect again, or for a key.";
            return Err(Outcome::failure(Status::Denied, message));
        }
        Ok(forward)
    }

    /// The request, if it goes beyond its project.
    fn spreads(&self, pending: &PendingCall, arguments: &Object) -> Option<ToolRequest> {
        if !pending.tool.is_scoped || pending.tool.is::<Claim>() || self.caller.grant.is_some() {
            return None;
        }
        let request = ToolRequest::decode(pending.tool, arguments.clone()).ok()?;
        (Reach::of(&request) != Reach::Project).then_some(request)
    }
}

impl ToolCall {
    /// The response to the client, given the object's status and whole body.
    pub fn response(&self, code: u16, body: &[u8]) -> Response {
        if code == 401 {
            return Response::of(&revoked());
        }
        Response::json(200, &self.pending.response(read_result(body)))
    }

    pub fn into_events(self, now: Timestamp) -> EventStream {
        EventStream {
            pending: self.pending,
            started_at: now,
            next_progress_ms: 0,
            body: Vec::new(),
        }
    }
}

/// Turns a slow object's heartbeat into comments and progress, and its result into the last event.
#[derive(Debug)]
pub struct EventStream {
    pending: PendingCall,
    started_at: Timestamp,
    /// Progress is next reported once the call has waited this long.
    next_progress_ms: u64,
    body: Vec<u8>,
}

impl EventStream {
    pub const HEADERS: [(&str, &str); 3] = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-store, no-transform"),
        ("x-accel-buffering", "no"),
    ];

    /// What to send the client for a chunk of the object's response.
    pub fn handle_chunk(&mut self, now: Timestamp, chunk: &[u8]) -> String {
        self.body.extend_from_slice(chunk);
        let waited_ms = now.saturating_sub(self.started_at) / PROGRESS_MS * PROGRESS_MS;
        if waited_ms >= self.next_progress_ms
            && let Some(progress) = self.pending.progress(waited_ms / 1_000)
        {
            self.next_progress_ms = waited_ms + PROGRESS_MS;
            return event(&progress);
        }
        ":\n\n".to_owned()
    }

    /// The last event, once the object's response has ended or broken off.
    pub fn finish(self) -> String {
        event(&self.pending.response(read_result(&self.body)))
    }
}

fn event(message: &Value) -> String {
    format!("event: message\ndata: {message}\n\n")
}

fn read_result(body: &[u8]) -> Outcome {
    serde_json::from_slice(body).unwrap_or_else(|_| {
        Outcome::failure(
            Status::Unavailable,
            "The answer was cut off, so the call may have taken effect. Repeat it with the same \
             `request_id`.",
        )
    })
}
