//! How requests and sockets enter an object: which may open, how their frames are read, and how
//! an answer becomes an HTTP response.

use leasehold_api::devices::uplink::FromRelay;
use leasehold_api::key::{Identity, Role};
use leasehold_api::wire::{Call, ClientFrame, ServerFrame};
use leasehold_api::{Invalid, Status, arguments, devices, limits};
use serde::{Deserialize, Serialize};

use super::http::Response;

/// This is below the runtime's own limit, past which accepting a socket would trap.
const SOCKETS_MAX: usize = 20_000;

/// What the front tells an object about a request. During a deploy the two can be of different
/// versions, so it only ever gains fields.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ticket {
    /// The front has checked the key's MAC. Whether it has been revoked is for the gate to say.
    #[serde(rename = "key")]
    pub caller: Identity,
    pub session: Option<String>,
    pub purpose: Purpose,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The body is the tool's arguments.
    Tool {
        name: String,
        request_id: Option<String>,
    },
    /// The body is one frame.
    Frame,
    Socket {
        /// A watcher is sent the history after this entry.
        watch_after: Option<u64>,
        /// The subprotocol to confirm to a browser.
        protocol: Option<String>,
    },
}

/// A socket that asks to be accepted.
#[derive(Clone, Copy, Debug)]
pub struct SocketRequest {
    pub role: Role,
    pub is_watcher: bool,
    pub is_to_fleet: bool,
    /// How many sockets the object has already.
    pub open_sockets: usize,
}

impl SocketRequest {
    pub fn refusal(self) -> Option<Response> {
        if self.open_sockets >= SOCKETS_MAX {
            let message = format!("This project has {SOCKETS_MAX} sockets open. Use HTTP.");
            return Some(Response::refusal(503, Status::Unavailable, message));
        }
        // A relay's key may open only the fleet's socket, and may not watch it.
        if self.role == Role::Relay && (self.is_watcher || !self.is_to_fleet) {
            let message = "A relay's key is only for `leasehold relay`.";
            return Some(Response::refusal(403, Status::Denied, message));
        }
        None
    }
}

/// Reads a socket's message. The front limits the size of HTTP bodies, but never sees these.
pub fn read_message(role: Role, message: &[u8]) -> Result<ClientFrame, Invalid> {
    let bytes_max = match role {
        Role::Relay => devices::limits::RELAY_FRAME_BYTES,
        _ => limits::FRAME_BYTES,
    };
    if message.len() > bytes_max {
        return Err(arguments::too_large());
    }
    read_frame(message).or_else(|invalid| match role {
        Role::Relay => FromRelay::salvage(message)
            .map(ClientFrame::Relay)
            .ok_or(invalid),
        _ => Err(invalid),
    })
}

pub fn read_frame(json: &[u8]) -> Result<ClientFrame, Invalid> {
    ClientFrame::read(json)
}

/// Reads a call on a tool's own route. `request_id` is its `Idempotency-Key` header.
pub fn read_tool_call(
    tool: String,
    request_id: Option<String>,
    body: &[u8],
) -> Result<ClientFrame, Invalid> {
    let mut args = arguments::parse_json(body)?;
    if let Some(id) = request_id {
        let in_body = args.insert("request_id".to_owned(), id.as_str().into());
        if in_body.is_some_and(|in_body| !in_body.is_null() && in_body != id) {
            return Err(Invalid::new(
                "request_id",
                "differs from the Idempotency-Key header; give one of them",
            ));
        }
    }
    Ok(ClientFrame::Call(Call {
        id: 0,
        tool,
        args,
        ..Call::default()
    }))
}

/// The response on the route for frames. `answer` is `None` if the caller went away first.
pub fn frame_response(answer: Option<ServerFrame>) -> Response {
    match answer {
        Some(frame) => Response::json(200, &frame),
        None => abandoned(),
    }
}

/// The response on a tool's own route. A tool's refusal is an answer, and so a 200. Only a bad
/// key, a quota or a failure gets another status.
pub fn tool_response(answer: Option<ServerFrame>) -> Response {
    match answer {
        Some(ServerFrame::Result { result, .. }) => {
            let cause = result.cause();
            if cause.retry_after_secs.is_some() || cause.revoked {
                Response::of(&result)
            } else {
                Response::result(200, &result)
            }
        }
        Some(ServerFrame::Retry { message }) => Response::refusal(
            503,
            Status::Unavailable,
            format!("The call failed ({message}). Send it again, with the same request key."),
        ),
        _ => abandoned(),
    }
}

fn abandoned() -> Response {
    Response::refusal(503, Status::Cancelled, "The request was abandoned.")
}
