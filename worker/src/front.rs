//! The stateless front: checks the key's MAC, then hands the request to the right object.

use leasehold_api::admin::{ROUTES, SESSIONS_PATH};
use leasehold_api::key::{Identity, SECRET_BYTES_MIN};
use leasehold_api::wire::{Endpoint, FLEET, SESSION_HEADER, WATCH_HEADER};
use leasehold_api::{Outcome, Status, VERSION, args, catalogue, names, openapi};
use serde_json::json;
use worker::{Context, Date, Env, Method, Request, Response, Result, event};

use crate::http::{self, header, refuse};
use crate::objects::{self, Admission, Purpose, SECRET};
use crate::{admin, dashboard, log, mcp};

/// A browser cannot set a socket's headers, so the dashboard offers this subprotocol and its token
/// as another.
const BROWSER_PROTOCOL: &str = "leasehold.watch";

/// A key whose MAC is good. Whether it has been revoked is for its tenant to say.
pub struct Caller {
    pub key: Identity,
    /// It is the root secret itself.
    pub operator: bool,
}

#[event(fetch)]
async fn fetch(request: Request, env: Env, _context: Context) -> Result<Response> {
    route(request, &env).await.or_else(|error| {
        log::error("request_failed", json!({"error": error.to_string()}));
        refuse(
            503,
            Status::Unavailable,
            "The project could not be reached. Send the call again, with the same request key.",
        )
    })
}

async fn route(mut request: Request, env: &Env) -> Result<Response> {
    let secret = objects::secret(env);
    if secret.len() < SECRET_BYTES_MIN {
        let message = format!(
            "This server refuses everything, because {SECRET} is not set to at least {SECRET_BYTES_MIN} characters. \
             Its operator sets it with `wrangler secret put {SECRET}`."
        );
        return refuse(503, Status::Denied, message);
    }
    let (path, method) = (request.path(), request.inner().method());
    let Some(body) = http::read_body(&mut request).await? else {
        return http::json(413, &Outcome::from(args::too_large()));
    };
    match (method.as_str(), path.as_str()) {
        ("GET" | "HEAD", "/healthz") => {
            return http::json(200, &Outcome::ok().with("version", VERSION));
        }
        ("GET", "/openapi.json") => return http::json(200, &openapi::document()),
        (_, "/healthz" | "/openapi.json") => return http::wrong_method("GET"),
        ("POST", SESSIONS_PATH) => return admin::sign_in(env, &secret, &body).await,
        (_, SESSIONS_PATH) => return http::wrong_method("POST"),
        (_, "/mcp" | "/mcp/") => {
            return mcp::serve(&request, env, identify(&secret, &request), &body).await;
        }
        _ => {}
    }
    let unknown_key = || http::outcome(&unknown_key());
    if let Some((project, endpoint)) = Endpoint::parse(&path) {
        let Some(caller) = identify(&secret, &request) else {
            return unknown_key();
        };
        return enter(&request, env, caller.key, &project, endpoint, &body).await;
    }
    let routes: Vec<_> = ROUTES
        .iter()
        .filter_map(|route| Some((route, route.argument(&path)?)))
        .collect();
    if let Some((route, argument)) = routes.iter().find(|(route, _)| route.method == method) {
        let Some(caller) = identify(&secret, &request) else {
            return unknown_key();
        };
        return admin::serve(&request, env, caller, route, argument, &body).await;
    }
    if !routes.is_empty() {
        return http::wrong_method(
            &routes
                .iter()
                .map(|(route, _)| route.method)
                .collect::<Vec<_>>()
                .join(", "),
        );
    }
    let page = (method == "GET")
        .then(|| dashboard::serve(&path, &header(&request, "host").unwrap_or_default()))
        .flatten();
    page.unwrap_or_else(|| refuse(404, Status::NotFound, format!("Leasehold {VERSION} has no such route; /openapi.json lists them. If your client is newer, upgrade the server.")))
}

pub fn unknown_key() -> Outcome {
    leasehold_service::tenant::revoked().with(
        "message",
        "The key is missing, has expired or is not this server's. Send it as `Authorization: Bearer KEY`.",
    )
}

fn identify(secret: &str, request: &Request) -> Option<Caller> {
    let bearer = header(request, "authorization").and_then(|value| {
        let (scheme, key) = value.trim().split_once(' ')?;
        scheme
            .eq_ignore_ascii_case("bearer")
            .then(|| key.trim().to_owned())
    });
    let offered = || {
        header(request, "sec-websocket-protocol")?
            .split(',')
            .find_map(|name| Some(name.trim().strip_prefix("bearer.")?.to_owned()))
    };
    let text = bearer.or_else(offered)?;
    let key =
        Identity::verify(secret, &text).filter(|key| !key.has_expired(Date::now().as_millis()))?;
    // The MAC has matched, so this comparison tells nobody anything new.
    Some(Caller {
        key,
        operator: text == secret,
    })
}

/// The object that serves `tool` for the project in a URL, if the key may use it.
pub fn destination(
    key: &Identity,
    typed: &str,
    tool: Option<&catalogue::Tool>,
) -> std::result::Result<String, Outcome> {
    // Devices are the tenant's, whichever project asks for them.
    if tool.map_or(typed == FLEET, |tool| tool.set == catalogue::Set::Devices) {
        return Ok(FLEET.to_owned());
    }
    let project = names::project(typed)?;
    if !key.projects.is_empty() && !key.projects.contains(&project) {
        return Err(Outcome::failure(
            Status::Denied,
            format!(
                "This key is only for {}. Ask an admin for one that covers {project}.",
                key.projects.join(", ")
            ),
        ));
    }
    Ok(project)
}

async fn enter(
    request: &Request,
    env: &Env,
    key: Identity,
    project: &str,
    endpoint: Endpoint,
    body: &[u8],
) -> Result<Response> {
    let session = header(request, SESSION_HEADER);
    if session
        .as_deref()
        .is_some_and(|session| !Identity::is_plain(session))
    {
        return refuse(
            400,
            Status::Invalid,
            format!("`{SESSION_HEADER}` takes 1 to 64 letters, digits, `-`, `_` and `.`."),
        );
    }
    let (tool, purpose) = match endpoint {
        Endpoint::Socket => {
            if request.method() != Method::Get
                || !header(request, "upgrade")
                    .is_some_and(|value| value.eq_ignore_ascii_case("websocket"))
            {
                return refuse(426, Status::Invalid, "This route is a WebSocket.");
            }
            let protocol = header(request, "sec-websocket-protocol")
                .filter(|offered| offered.contains(BROWSER_PROTOCOL))
                .map(|_| BROWSER_PROTOCOL.to_owned());
            let watch_after = header(request, WATCH_HEADER)
                .or_else(|| protocol.clone())
                .map(|seq| seq.parse().unwrap_or(u64::MAX));
            (
                None,
                Purpose::Socket {
                    watch_after,
                    protocol,
                },
            )
        }
        _ if request.method() != Method::Post => return http::wrong_method("POST"),
        Endpoint::Frames => (None, Purpose::Frame),
        Endpoint::Tool(name) => match catalogue::find(&name) {
            Ok(tool) => (
                Some(tool),
                Purpose::Tool {
                    name,
                    request_id: header(request, "idempotency-key"),
                },
            ),
            Err(invalid) => return http::json(404, &Outcome::from(invalid)),
        },
    };
    match destination(&key, project, tool) {
        Ok(project) => {
            objects::forward(
                env,
                &project,
                &Admission {
                    key,
                    session,
                    purpose,
                },
                body,
                Some(request),
            )
            .await
        }
        Err(refusal) => http::outcome(&refusal),
    }
}
