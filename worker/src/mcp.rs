//! `/mcp`: the HTTP side of remote MCP.

use futures_util::{StreamExt, stream};
use leasehold_api::key::{Identity, Role};
use leasehold_api::mcp::{self, Envelope, Handling, PendingCall};
use leasehold_api::{Invalid, Object, Outcome, Status};
use leasehold_service::tenant::{KeyRef, Report, revoked};
use serde_json::Value;
use worker::{Date, Env, Method, Request, Response, ResponseBuilder, Result, Url};

use crate::front::{self, Caller};
use crate::http::{self, header};
use crate::objects::{self, Admission, Purpose};

/// Origins of web pages that may call `/mcp`, separated by commas, beside loopback ones.
const ORIGINS: &str = "LEASEHOLD_ORIGINS";
const PROGRESS_MS: u64 = 5_000;

pub async fn serve(
    request: &Request,
    env: &Env,
    caller: Option<Caller>,
    body: &[u8],
) -> Result<Response> {
    let Some(origin) = header(request, "origin") else {
        return answer(request, env, caller, body).await;
    };
    if !is_allowed(env, &origin) {
        return http::json(
            403,
            &mcp::bad_request(&format!(
                "This Origin is not allowed. The operator lists allowed ones in {ORIGINS}."
            )),
        );
    }
    // A browser asks first, and hides from its page any answer that does not name the page's origin.
    let response = match request.method() {
        Method::Options => ResponseBuilder::new()
            .with_status(204)
            .with_header(
                "access-control-allow-headers",
                &header(request, "access-control-request-headers").unwrap_or_default(),
            )?
            .with_header("access-control-max-age", "600")?
            .empty(),
        _ => answer(request, env, caller, body).await?,
    };
    response
        .headers()
        .set("access-control-allow-origin", &origin)?;
    Ok(response)
}

async fn answer(
    request: &Request,
    env: &Env,
    caller: Option<Caller>,
    body: &[u8],
) -> Result<Response> {
    if request.method() != Method::Post {
        return http::wrong_method("POST");
    }
    let Some(Caller { key, .. }) = caller else {
        return http::outcome(&front::unknown_key());
    };
    let url = request.url()?;
    let query = |name: &str| {
        url.query_pairs()
            .find(|(given, value)| given == name && !value.trim().is_empty())
            .map(|(_, value)| value.into_owned())
    };
    let tools = match query("tools").unwrap_or_default().parse() {
        Ok(tools) => tools,
        Err(Invalid { problem, .. }) => return http::json(400, &mcp::bad_request(&problem)),
    };
    let envelope = Envelope {
        version: header(request, "mcp-protocol-version"),
        method: header(request, "mcp-method"),
        name: header(request, "mcp-name"),
        tools,
        agent: query("agent"),
    };
    let exchange = Exchange {
        request,
        env,
        key,
        project: query("project"),
    };
    match serde_json::from_slice(body) {
        Err(_) => http::json(400, &mcp::unreadable()),
        Ok(Value::Array(batch))
            if envelope.allows_batches() && (1..=mcp::BATCH_MAX).contains(&batch.len()) =>
        {
            exchange.batch(&envelope, &batch).await
        }
        Ok(message) => exchange.single(envelope.handle(&message)).await,
    }
}

/// An Origin that equals the Host proves nothing, since DNS rebinding gives an attacker both.
fn is_allowed(env: &Env, origin: &str) -> bool {
    let is_loopback = Url::parse(origin)
        .is_ok_and(|url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")));
    let listed = crate::bindings::variable(env, ORIGINS);
    is_loopback
        || listed.split(',').any(|allowed| {
            allowed
                .trim()
                .trim_end_matches('/')
                .eq_ignore_ascii_case(origin)
        })
}

struct Exchange<'a> {
    request: &'a Request,
    env: &'a Env,
    key: Identity,
    project: Option<String>,
}

impl Exchange<'_> {
    async fn single(&self, handling: Handling) -> Result<Response> {
        let (call, arguments) = match handling {
            Handling::Call(call, arguments) => (call, arguments),
            // A call's key is checked by its object.
            _ if !self.is_live().await? => return http::outcome(&revoked()),
            Handling::Accepted => return Ok(ResponseBuilder::new().with_status(202).empty()),
            Handling::Reply(code, message) => return http::json(code, &message),
        };
        let mut answer = self.forward(&call, &arguments).await?;
        let takes_events = header(self.request, "accept").is_none_or(|accepted| {
            accepted.contains("text/event-stream") || accepted.contains("*/*")
        });
        match answer.status_code() {
            401 => http::outcome(&revoked()),
            _ if http::is_slow(&answer) && takes_events => events(call, &mut answer),
            _ => http::json(200, &call.response(read(&answer.bytes().await?))),
        }
    }

    async fn batch(&self, envelope: &Envelope, batch: &[Value]) -> Result<Response> {
        if !self.is_live().await? {
            return http::outcome(&revoked());
        }
        let mut replies = Vec::new();
        for message in batch {
            match envelope.handle(message) {
                Handling::Accepted => {}
                Handling::Reply(_, reply) => replies.push(reply),
                Handling::Call(call, arguments) => replies.push(
                    call.response(read(&self.forward(&call, &arguments).await?.bytes().await?)),
                ),
            }
        }
        if replies.is_empty() {
            Ok(ResponseBuilder::new().with_status(202).empty())
        } else {
            http::json(200, &replies)
        }
    }

    async fn is_live(&self) -> Result<bool> {
        let report = Report {
            keys: vec![KeyRef::of(&self.key)],
            ..Report::default()
        };
        Ok(self.key.role != Role::Relay
            && !objects::report(self.env, &self.key.tenant, report)
                .await?
                .live
                .is_empty())
    }

    /// A refusal is a tool's result too: some clients take any 403 as a need to sign in.
    async fn forward(&self, call: &PendingCall, arguments: &Object) -> Result<Response> {
        let project = match front::destination(
            &self.key,
            self.project.as_deref().unwrap_or_default(),
            Some(call.tool),
        ) {
            Ok(project) => project,
            Err(_) if self.project.is_none() => {
                let problem = "is missing from this server's URL; it must end in /mcp?project=NAME, as `leasehold info` shows the name";
                return http::json(200, &Outcome::from(Invalid::new("project", problem)));
            }
            Err(refusal) => return http::json(200, &refusal),
        };
        let admission = Admission {
            key: self.key.clone(),
            session: None,
            purpose: Purpose::Tool {
                name: call.tool.name.to_owned(),
                request_id: None,
            },
        };
        objects::forward(
            self.env,
            &project,
            &admission,
            &serde_json::to_vec(arguments)?,
            Some(self.request),
        )
        .await
    }
}

fn read(body: &[u8]) -> Outcome {
    let cut = || {
        Outcome::failure(
            Status::Unavailable,
            "The answer was cut off, so the call may have taken effect. Repeat it with the same `request_id`.",
        )
    };
    serde_json::from_slice(body).unwrap_or_else(|_| cut())
}

/// Turns the object's heartbeat into comments and progress, and its result into the last event.
fn events(call: PendingCall, answer: &mut Response) -> Result<Response> {
    let started = Date::now().as_millis();
    let event = |message: Value| format!("event: message\ndata: {message}\n\n");
    let events = stream::unfold(Some((answer.stream()?, Vec::new(), 0)), move |state| {
        let call = call.clone();
        async move {
            let (mut chunks, mut body, reported) = state?;
            let Some(Ok(chunk)) = chunks.next().await else {
                return Some((event(call.response(read(&body))), None));
            };
            body.extend(chunk);
            let beat = Date::now().as_millis().saturating_sub(started) / PROGRESS_MS + 1;
            let progress = call
                .progress((beat - 1) * PROGRESS_MS / 1_000)
                .filter(|_| beat > reported);
            Some((
                progress.map_or_else(|| ":\n\n".to_owned(), event),
                Some((chunks, body, beat)),
            ))
        }
    });
    let builder = ResponseBuilder::new()
        .with_header("content-type", "text/event-stream")?
        .with_header("cache-control", "no-store, no-transform")?;
    builder
        .with_header("x-accel-buffering", "no")?
        .from_stream(events.map(Ok::<_, worker::Error>))
}
