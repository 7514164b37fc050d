//! A browser's socket, which signs in with a one-use ticket since it cannot send a header.

use leasehold_api::key::{self, Identity};
use leasehold_api::wire::Endpoint;

use super::{Forward, Objects, Request, Unreachable, caller, projects};
use crate::admission::http::Response;
use crate::tenant::Message;

/// A socket whose ticket has a good MAC. Whether it is still unused is for its tenant to say.
#[derive(Debug)]
pub struct TicketedSocket {
    tenant: String,
    ticket: String,
    /// As the URL spells it.
    project: String,
}

impl TicketedSocket {
    pub(super) fn of(request: &dyn Request, secret: &str, project: &str) -> Option<Self> {
        let ticket = caller::subprotocol(request, "ticket.")?;
        let (tenant, _) = key::unseal(secret, &ticket)?.split_once('.')?;
        Some(Self {
            tenant: tenant.to_owned(),
            project: project.to_owned(),
            ticket,
        })
    }

    /// Uses the ticket up. Gives what to forward, or a refusal.
    pub async fn redeem(
        self,
        objects: &impl Objects,
        request: &dyn Request,
    ) -> Result<Result<Forward, Response>, Unreachable> {
        let message = Message::RedeemTicket {
            ticket: self.ticket,
        };
        let answer = objects.ask_tenant(&self.tenant, &message).await?;
        Ok(match answer.reply::<Identity>() {
            Ok(caller) => projects::route(request, caller, &self.project, Endpoint::Socket),
            Err(refusal) => Err(Response::of(&refusal)),
        })
    }
}
