//! The routes that lead to a project or a fleet, and which of those a key may use.

use leasehold_api::catalogue::{self, ToolInfo};
use leasehold_api::key::Identity;
use leasehold_api::scopes::{Scope, TENANT_PROJECT};
use leasehold_api::wire::{Endpoint, FLEET, SESSION_HEADER, WATCH_HEADER};
use leasehold_api::{Outcome, Status, json, names};

use super::Request;
use crate::admission::entrance::{Purpose, Ticket};
use crate::admission::http::Response;

/// The dashboard offers this subprotocol to watch a project, since it cannot send a header.
const BROWSER_PROTOCOL: &str = "leasehold.watch";
/// A watcher that names no entry is sent only what is written from now on.
const FROM_NOW_ON: u64 = u64::MAX;

/// A request for an object of the caller's own tenant.
#[derive(Debug)]
pub struct Forward {
    /// The project's name in its stored form, or [`FLEET`].
    pub project: String,
    pub ticket: Ticket,
}

impl Forward {
    /// Sends a tool call whose arguments ask for the tenant's scope there, whatever its URL says.
    #[must_use]
    pub fn in_scope_of(mut self, arguments: &[u8]) -> Self {
        if let Purpose::Tool { name, .. } = &self.ticket.purpose
            && let Some(scope) = json::read_field::<String>(arguments, &["scope"])
            && scope.parse() == Ok(Scope::Tenant)
            && catalogue::find(name).is_ok_and(|tool| tool.is_scoped)
        {
            TENANT_PROJECT.clone_into(&mut self.project);
        }
        self
    }
}

/// `typed` is the project as the URL spells it.
pub(super) fn route(
    request: &dyn Request,
    caller: Identity,
    typed: &str,
    endpoint: Endpoint,
) -> Result<Forward, Response> {
    let session = session(request)?;
    let mut tool = None;
    let purpose = match endpoint {
        Endpoint::Socket => socket_purpose(request)?,
        _ if request.method() != "POST" => return Err(Response::wrong_method("POST")),
        Endpoint::Frames => Purpose::Frame,
        Endpoint::Tool(name) => {
            match catalogue::find(&name) {
                Ok(found) => tool = Some(found),
                Err(unknown) => return Err(Response::result(404, &Outcome::from(unknown))),
            }
            let request_id = request.header("idempotency-key");
            Purpose::Tool { name, request_id }
        }
    };
    let project = destination(&caller, typed, tool).map_err(|refusal| Response::of(&refusal))?;
    let ticket = Ticket {
        caller,
        session,
        purpose,
    };
    Ok(Forward { project, ticket })
}

/// The object that serves `tool` for the project in a URL, if the caller may use it.
pub(super) fn destination(
    caller: &Identity,
    typed: &str,
    tool: Option<&ToolInfo>,
) -> Result<String, Outcome> {
    let is_for_fleet = match tool {
        // Devices belong to the tenant, whichever project asks for them.
        Some(tool) => tool.is_for_fleet,
        None => typed == FLEET,
    };
    if is_for_fleet {
        return Ok(FLEET.to_owned());
    }
    let project = names::project(typed)?;
    let is_shared = Scope::of_project(&project) != Scope::Project;
    if !is_shared && !caller.projects.is_empty() && !caller.projects.contains(&project) {
        let message = format!(
            "This key is only for {}. Ask an admin for one that covers {project}.",
            caller.projects.join(", ")
        );
        return Err(Outcome::failure(Status::Denied, message));
    }
    Ok(project)
}

fn session(request: &dyn Request) -> Result<Option<String>, Response> {
    match request.header(SESSION_HEADER) {
        Some(session) if !Identity::is_plain(&session) => Err(Response::refusal(
            400,
            Status::Invalid,
            format!("`{SESSION_HEADER}` takes 1 to 64 letters, digits, `-`, `_` and `.`."),
        )),
        session => Ok(session),
    }
}

pub(super) fn check_upgrade(request: &dyn Request) -> Result<(), Response> {
    let upgrade = request.header("upgrade").unwrap_or_default();
    if request.method() != "GET" || !upgrade.eq_ignore_ascii_case("websocket") {
        let message = "This route is a WebSocket.";
        return Err(Response::refusal(426, Status::Invalid, message));
    }
    Ok(())
}

fn socket_purpose(request: &dyn Request) -> Result<Purpose, Response> {
    check_upgrade(request)?;
    let offered = request.header("sec-websocket-protocol").unwrap_or_default();
    let is_browser = offered.contains(BROWSER_PROTOCOL);
    let watch_after = match request.header(WATCH_HEADER) {
        Some(seq) => Some(seq.parse().unwrap_or(FROM_NOW_ON)),
        None if is_browser => Some(FROM_NOW_ON),
        None => None,
    };
    Ok(Purpose::Socket {
        watch_after,
        protocol: is_browser.then(|| BROWSER_PROTOCOL.to_owned()),
    })
}
