//! Who sent a request.

use leasehold_api::key::{Identity, Secrets};
use leasehold_core::Timestamp;

use super::Request;
use crate::admission::http::Response;
use crate::admission::unauthorized;

/// The holder of a key whose MAC is good. Whether it has been revoked is for its tenant to say.
#[derive(Clone, Debug)]
pub struct Caller {
    pub identity: Identity,
    /// The key is the root secret itself.
    pub is_operator: bool,
}

impl Caller {
    pub(super) fn identify(
        request: &dyn Request,
        secrets: Secrets<'_>,
        now: Timestamp,
    ) -> Option<Self> {
        let key = bearer_key(request).or_else(|| subprotocol_key(request))?;
        let identity = secrets.identify(&key)?;
        if identity.has_expired(now) {
            return None;
        }
        Some(Self {
            identity,
            // The MAC has matched, so the time that this comparison takes reveals nothing.
            is_operator: key == secrets.current,
        })
    }
}

fn bearer_key(request: &dyn Request) -> Option<String> {
    let header = request.header("authorization")?;
    let (scheme, key) = header.trim().split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("bearer") {
        return None;
    }
    Some(key.trim().to_owned())
}

/// A program may offer its key as a subprotocol. That header can reach a log, so the dashboard
/// offers a ticket.
fn subprotocol_key(request: &dyn Request) -> Option<String> {
    subprotocol(request, "bearer.")
}

/// What follows `prefix` in one of the subprotocols that a socket offers.
pub(super) fn subprotocol(request: &dyn Request, prefix: &str) -> Option<String> {
    let offered = request.header("sec-websocket-protocol")?;
    let mut protocols = offered.split(',');
    let rest = protocols.find_map(|protocol| protocol.trim().strip_prefix(prefix))?;
    Some(rest.to_owned())
}

pub(super) fn unknown_key() -> Response {
    Response::of(&unauthorized(
        "The key is missing, has expired or is not this server's. Send it as \
         `Authorization: Bearer KEY`.",
    ))
}
