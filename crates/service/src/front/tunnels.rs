//! The route at which a holder and a relay meet, to pass one stream through the Worker.

use leasehold_api::key::{Identity, Role};
use leasehold_api::wire::TUNNEL_HEADER;
use leasehold_api::{Effect, Status};

use super::objects::is_live;
use super::{Objects, Request, Unreachable, projects};
use crate::admission::http::Response;
use crate::admission::revoked;

/// One end of a tunnel. Its tenant's tunnel object pairs it with the other.
#[derive(Debug)]
pub struct TunnelEnd {
    pub caller: Identity,
    /// The holder's random name for the stream, which the fleet has passed to the relay.
    pub tunnel: String,
}

impl TunnelEnd {
    pub(super) fn of(request: &dyn Request, caller: Identity) -> Result<Self, Response> {
        projects::check_upgrade(request)?;
        if caller.role != Role::Relay && !caller.role.allows(Effect::Write) {
            let message = "This key's role may hold no lease, and so open no tunnel.";
            return Err(Response::refusal(403, Status::Denied, message));
        }
        match request.header(TUNNEL_HEADER) {
            Some(tunnel) if Identity::is_plain(&tunnel) => Ok(Self { caller, tunnel }),
            _ => {
                let message = format!("`{TUNNEL_HEADER}` must name the tunnel.");
                Err(Response::refusal(400, Status::Invalid, message))
            }
        }
    }

    /// Two ends are paired only if their sides differ.
    pub fn side(&self) -> &'static str {
        match self.caller.role {
            Role::Relay => "relay",
            _ => "holder",
        }
    }

    /// The tunnel object knows no keys, so the tenant is asked here.
    pub async fn refusal(&self, objects: &impl Objects) -> Result<Option<Response>, Unreachable> {
        let is_live = is_live(objects, &self.caller).await?;
        Ok((!is_live).then(|| Response::of(&revoked())))
    }
}
