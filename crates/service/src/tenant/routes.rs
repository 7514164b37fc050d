//! Who may use each admin route, and which handler serves it.

use leasehold_api::admin::{self, AdminRoute, Operation};
use leasehold_api::arguments::read_body;
use leasehold_api::{Empty, Object, Outcome, Status};

use super::{AdminRequest, Answer, Transaction, refuse};
use crate::admission::{KeyDigest, revoked};

impl Transaction<'_> {
    pub(super) fn admin(&mut self, mut request: AdminRequest) -> Answer<Outcome> {
        self.authorize(&request)?;
        let body = std::mem::take(&mut request.body);
        let AdminRequest {
            caller,
            is_operator,
            argument,
            ..
        } = &request;
        match request.operation {
            Operation::ListTenants => serve::<admin::ListTenants>(body, |_| self.list_tenants()),
            // The front finishes these two, and writes their replies.
            Operation::CreateTenant => {
                let tenant = read::<admin::CreateTenant>(body)?;
                Ok(Outcome::of(&self.register(&tenant)?))
            }
            Operation::DeleteTenant => {
                let Empty {} = read::<admin::DeleteTenant>(body)?;
                Ok(Outcome::of(&self.resolve_for_deletion(argument)?))
            }
            Operation::ShowTenant => serve::<admin::ShowTenant>(body, |_| Ok(self.show(caller))),
            Operation::UpdateTenant => serve::<admin::UpdateTenant>(body, |changes| {
                self.update(&changes, *is_operator)?;
                Ok(self.show(caller))
            }),
            Operation::ListKeys => serve::<admin::ListKeys>(body, |_| self.list_keys()),
            Operation::CreateKey => serve::<admin::CreateKey>(body, |key| self.create_key(&key)),
            Operation::RotateKey => serve::<admin::RotateKey>(body, |_| self.rotate_key(argument)),
            Operation::RevokeKey => serve::<admin::RevokeKey>(body, |_| self.revoke_key(argument)),
            Operation::ListProjects => {
                serve::<admin::ListProjects>(body, |_| self.list_projects(caller))
            }
            Operation::DeleteProject => {
                serve::<admin::DeleteProject>(body, |_| self.find_for_deletion(argument))
            }
            Operation::DeleteFleet => {
                serve::<admin::DeleteFleet>(body, |_| Ok(admin::FleetDeleted {}))
            }
            Operation::Usage => serve::<admin::Usage>(body, |_| self.usage()),
            Operation::CreateCode => serve::<admin::CreateCode>(body, |_| self.create_code(caller)),
            Operation::CreateTicket => {
                serve::<admin::CreateTicket>(body, |_| self.create_ticket(caller))
            }
            Operation::EndSession => serve::<admin::EndSession>(body, |_| self.end_session(caller)),
            Operation::CreateInvite => {
                serve::<admin::CreateInvite>(body, |new| self.create_invite(caller, new))
            }
            Operation::CreateToken => {
                serve::<admin::CreateToken>(body, |_| self.create_token(caller))
            }
            Operation::BackUpTenant => {
                serve::<admin::BackUpTenant>(body, |page| self.back_up(page.from.as_deref()))
            }
            Operation::RestoreTenant => {
                serve::<admin::RestoreTenant>(body, |page| self.restore(page.records, *is_operator))
            }
            // The front goes on from these answers.
            Operation::ReleaseKey => {
                let from = read::<admin::ReleaseKey>(body)?.from.unwrap_or_default();
                Ok(Outcome::of(&self.plan_eviction(&request, &from)?))
            }
            Operation::PreviewGrant => Ok(Outcome::of(&read::<admin::PreviewGrant>(body)?)),
            Operation::CreateGrant => Ok(Outcome::of(&read::<admin::CreateGrant>(body)?)),
            Operation::Metrics => Ok(Outcome::of(&self.figures(&request)?)),
        }
    }

    fn authorize(&self, request: &AdminRequest) -> Answer<()> {
        if !request.is_operator && !self.is_live(&KeyDigest::of(&request.caller))? {
            return Err(revoked().into());
        }
        let access = request.operation.route().access;
        if !access.allows(&request.caller, request.is_operator) {
            return refuse(Status::Denied, format!("This needs {}.", access.needs()));
        }
        Ok(())
    }
}

pub(super) fn read<R: AdminRoute>(body: Object) -> Answer<R::Body> {
    Ok(read_body(R::PATH, body)?)
}

/// Ties a handler to the types in its route's definition.
fn serve<R: AdminRoute>(
    body: Object,
    handler: impl FnOnce(R::Body) -> Answer<R::Reply>,
) -> Answer<Outcome> {
    let reply = handler(read::<R>(body)?)?;
    Ok(Outcome::of(&reply))
}
