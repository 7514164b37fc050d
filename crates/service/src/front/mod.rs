//! The stateless front: it checks a key's MAC, and decides where each HTTP request goes.
//!
//! It does no I/O of its own. What spans several objects is written against [`Objects`].

pub mod admin;
pub mod body;
mod caller;
mod codes;
mod locations;
pub mod mcp;
mod metrics;
pub mod oauth;
mod objects;
mod projects;
mod steps;
mod tickets;
mod tunnels;

use leasehold_api::admin::{Health, JOIN_PATH, ROUTES, SESSIONS_PATH};
use leasehold_api::key::{SECRET_BYTES_MIN, Secrets};
use leasehold_api::wire::{Endpoint, TUNNEL_PATH};
use leasehold_api::{Outcome, Status, VERSION, openapi};
use leasehold_core::Timestamp;

pub use self::caller::Caller;
pub use self::codes::{join, sign_in};
pub use self::locations::Locations;
pub use self::objects::{Objects, Unreachable, ask_location, ask_project_list, ask_verdict};
pub use self::projects::Forward;
pub use self::tickets::TicketedSocket;
pub use self::tunnels::TunnelEnd;
use crate::admission::http::Response;

/// The variable that holds the root secret.
pub const SECRET_VARIABLE: &str = "LEASEHOLD_ROOT_SECRET";
/// The variable that lists the root secrets that it has replaced.
pub const PREVIOUS_SECRETS_VARIABLE: &str = "LEASEHOLD_PREVIOUS_SECRETS";

/// An HTTP request, without its body. Headers are read on demand, since each costs a call into
/// JavaScript.
pub trait Request {
    fn method(&self) -> &str;
    fn path(&self) -> &str;
    /// `name` is in lower case. An empty header counts as missing.
    fn header(&self, name: &str) -> Option<String>;
    /// The decoded names and values of the URL's query.
    fn query(&self) -> Vec<(String, String)>;
    /// The host in the `Origin` header, if that is a URL.
    fn origin_host(&self) -> Option<String>;
}

/// What the host does with a request.
#[derive(Debug)]
pub enum Action {
    Respond(Response),
    /// Hand it to a project or a fleet, and pass the response on.
    Forward(Forward),
    /// Continue with [`TicketedSocket::redeem`].
    Redeem(TicketedSocket),
    /// Hand it to the tenant's tunnels, unless there is a [`TunnelEnd::refusal`].
    Tunnel(TunnelEnd),
    /// Continue with [`admin::serve`].
    Admin(admin::Call),
    /// Continue with [`sign_in`].
    SignIn,
    /// Continue with [`join`].
    Join,
    /// Continue with [`oauth::serve`].
    OAuth(oauth::Endpoint),
    /// Continue with [`mcp::serve`], which refuses a missing key in its own order.
    Mcp(Option<Caller>),
    /// Serve the dashboard's file at this path, or else [`no_such_route`].
    Page,
}

/// Refuses every request if the root secret is so short that it could be guessed from a key.
pub fn weak_secret_refusal(secret: &str) -> Option<Response> {
    if secret.len() >= SECRET_BYTES_MIN {
        return None;
    }
    let message = format!(
        "This server refuses everything, because {SECRET_VARIABLE} is not set to at least \
         {SECRET_BYTES_MIN} characters. Its operator sets it with `wrangler secret put \
         {SECRET_VARIABLE}`."
    );
    Some(Response::refusal(503, Status::Denied, message))
}

pub fn route(request: &dyn Request, secrets: Secrets<'_>, now: Timestamp) -> Action {
    // An OAuth token is good at one URL only, and nothing else is good there.
    let identify = || {
        let audience = oauth::is_resource(request.path()).then(|| oauth::resource(request));
        let caller = Caller::identify(request, secrets, now)?;
        let grant = caller.identity.grant.as_ref();
        (grant.map(|grant| &grant.audience) == audience.as_ref()).then_some(caller)
    };
    if let Some(endpoint) = oauth::Endpoint::at(request.path()) {
        return Action::OAuth(endpoint);
    }
    match (request.method(), request.path()) {
        ("GET" | "HEAD", "/healthz") => {
            let version = VERSION.to_owned();
            Action::Respond(Response::of(&Outcome::of(&Health { version })))
        }
        ("GET", "/openapi.json") => Action::Respond(Response::json(200, &openapi::document())),
        (_, "/healthz" | "/openapi.json") => Action::Respond(Response::wrong_method("GET")),
        ("POST", SESSIONS_PATH) => Action::SignIn,
        ("POST", JOIN_PATH) => Action::Join,
        (_, SESSIONS_PATH | JOIN_PATH) => Action::Respond(Response::wrong_method("POST")),
        (_, "/mcp" | "/mcp/") => Action::Mcp(identify()),
        (_, path) if oauth::is_resource(path) => Action::Mcp(identify()),
        (_, TUNNEL_PATH) => identify()
            .ok_or_else(caller::unknown_key)
            .and_then(|caller| TunnelEnd::of(request, caller.identity))
            .map_or_else(Action::Respond, Action::Tunnel),
        (_, path) => {
            let Some((project, endpoint)) = Endpoint::parse(path) else {
                return route_admin(request, identify);
            };
            let Some(caller) = identify() else {
                return match TicketedSocket::of(request, secrets.current, &project) {
                    Some(socket) if endpoint == Endpoint::Socket => Action::Redeem(socket),
                    _ => Action::Respond(caller::unknown_key()),
                };
            };
            match projects::route(request, caller.identity, &project, endpoint) {
                Ok(forward) => Action::Forward(forward),
                Err(refusal) => Action::Respond(refusal),
            }
        }
    }
}

fn route_admin(request: &dyn Request, identify: impl FnOnce() -> Option<Caller>) -> Action {
    let mut other_methods = Vec::new();
    for route in ROUTES {
        let Some(argument) = route.argument(request.path()) else {
            continue;
        };
        if route.method != request.method() {
            other_methods.push(route.method);
            continue;
        }
        return match identify() {
            Some(caller) => Action::Admin(admin::Call::new(request, caller, route, argument)),
            None => Action::Respond(caller::unknown_key()),
        };
    }
    if !other_methods.is_empty() {
        Action::Respond(Response::wrong_method(&other_methods.join(", ")))
    } else if request.method() == "GET" {
        Action::Page
    } else {
        Action::Respond(no_such_route())
    }
}

pub fn no_such_route() -> Response {
    let message = format!(
        "Leasehold {VERSION} has no such route; /openapi.json lists them. If your client is \
         newer, upgrade the server."
    );
    Response::refusal(404, Status::NotFound, message)
}

/// The response when serving a request has failed.
pub fn unavailable() -> Response {
    Response::refusal(
        503,
        Status::Unavailable,
        "The project could not be reached. Send the call again, with the same request key.",
    )
}
