//! The stateless front: checks the key, then hands the request to its project's object.

use leasehold_protocol::key::{Identity, SECRET_BYTES_MIN};
use leasehold_protocol::wire::{Endpoint, FLEET, SESSION_HEADER, WATCH_HEADER};
use leasehold_protocol::{Outcome, Status, VERSION, args, catalogue, names};
use serde::{Deserialize, Serialize};
use serde_json::json;
use worker::js_sys::Uint8Array;
use worker::{Context, Env, Method, Request, Response, Result, event, web_sys};

use crate::http::{self, refuse};

const SECRET: &str = "LEASEHOLD_ROOT_SECRET";
const PROJECTS: &str = "PROJECTS";
const FLEETS: &str = "FLEETS";
/// Carries an [`Admission`]. The front builds each request anew, so no caller can set it.
pub const ADMISSION_HEADER: &str = "leasehold-admission";

/// What the front tells an object. During a deploy the two can be of different versions.
#[derive(Debug, Serialize, Deserialize)]
pub struct Admission {
    pub key: Identity,
    pub session: Option<String>,
    pub purpose: Purpose,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The body is the tool's arguments.
    Tool { name: String, request_id: Option<String> },
    /// The body is one frame.
    Frame,
    /// A watcher is sent the history after this entry.
    Socket { watch_after: Option<u64> },
}

#[event(fetch)]
async fn fetch(request: Request, env: Env, _context: Context) -> Result<Response> {
    route(request, &env).await.or_else(|error| {
        worker::console_error!("{}", json!({"event": "request_failed", "error": error.to_string()}));
        refuse(
            503,
            Status::Unavailable,
            "The project could not be reached. Send the call again, with the same request key.",
        )
    })
}

async fn route(mut request: Request, env: &Env) -> Result<Response> {
    let secret = env.secret(SECRET).map(|secret| secret.to_string()).unwrap_or_default();
    let secret = secret.trim();
    if secret.len() < SECRET_BYTES_MIN {
        let message = format!(
            "This server refuses everything, because {SECRET} is not set to at least {SECRET_BYTES_MIN} characters. \
             Its operator sets it with `wrangler secret put {SECRET}`."
        );
        return refuse(503, Status::Denied, message);
    }
    let path = request.path();
    if path == "/healthz" {
        return http::json(200, &Outcome::ok().with("version", VERSION));
    }
    let Some((project, endpoint)) = Endpoint::parse(&path) else {
        let message =
            format!("Leasehold {VERSION} has no such route. Tools are at POST /v1/projects/PROJECT/tools/TOOL.");
        return refuse(404, Status::NotFound, message);
    };
    let header = |name: &str| request.headers().get(name).ok().flatten().filter(|value| !value.is_empty());
    let Some(key) = header("authorization").and_then(|value| identify(secret, &value)) else {
        return refuse(
            401,
            Status::Denied,
            "The key is missing or is not this server's. Send it as `Authorization: Bearer KEY`.",
        );
    };
    let mut project = match names::project(&project) {
        _ if project == FLEET => project,
        Ok(project) => project,
        Err(invalid) => return http::json(400, &Outcome::from(invalid)),
    };
    let session = header(SESSION_HEADER);
    if session.as_deref().is_some_and(|session| !Identity::is_plain(session)) {
        return refuse(
            400,
            Status::Invalid,
            format!("`{SESSION_HEADER}` takes 1 to 64 letters, digits, `-`, `_` and `.`."),
        );
    }
    let purpose = match endpoint {
        Endpoint::Socket => {
            if request.method() != Method::Get
                || !header("upgrade").is_some_and(|value| value.eq_ignore_ascii_case("websocket"))
            {
                return refuse(426, Status::Invalid, "This route is a WebSocket.");
            }
            Purpose::Socket { watch_after: header(WATCH_HEADER).map(|seq| seq.parse().unwrap_or(u64::MAX)) }
        }
        _ if request.method() != Method::Post => {
            let response = refuse(405, Status::Invalid, "This route takes POST.")?;
            response.headers().set("allow", "POST")?;
            return Ok(response);
        }
        Endpoint::Frames => Purpose::Frame,
        Endpoint::Tool(name) => match catalogue::find(&name) {
            Ok(tool) => {
                // Devices are the tenant's, whichever project asks for them.
                if tool.set == catalogue::Set::Devices {
                    FLEET.clone_into(&mut project);
                }
                Purpose::Tool { name, request_id: header("idempotency-key") }
            }
            Err(invalid) => return http::json(404, &Outcome::from(invalid)),
        },
    };
    let Some(body) = http::read_body(&mut request).await? else {
        return http::json(413, &Outcome::from(args::too_large()));
    };
    // This name addresses stored data, so its form cannot change.
    let stub = env
        .durable_object(if project == FLEET { FLEETS } else { PROJECTS })?
        .get_by_name(&format!("{}/{project}", key.tenant))?;
    stub.fetch_with_request(inner_request(&request, &Admission { key, session, purpose }, &body)?).await
}

fn identify(secret: &str, authorization: &str) -> Option<Identity> {
    let (scheme, key) = authorization.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| Identity::verify(secret, key.trim()))?
}

fn inner_request(outer: &Request, admission: &Admission, body: &[u8]) -> Result<Request> {
    let (init, headers) = (web_sys::RequestInit::new(), web_sys::Headers::new()?);
    headers.set(ADMISSION_HEADER, &serde_json::to_string(admission)?)?;
    if matches!(admission.purpose, Purpose::Socket { .. }) {
        headers.set("upgrade", "websocket")?;
    } else {
        init.set_method("POST");
        init.set_body(&Uint8Array::from(body));
        // A caller that goes away leaves the queue.
        init.set_signal(Some(&outer.inner().signal()));
    }
    init.set_headers(&headers);
    Ok(web_sys::Request::new_with_str_and_init("https://project/", &init)?.into())
}
