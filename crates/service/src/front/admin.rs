//! The admin routes. The front picks the tenant, the tenant's object decides, and the front then
//! finishes what spans several objects.

use leasehold_api::admin::{
    Access, Operation, ProjectDeleted, Route, TENANT_HEADER, TenantAndKey, TenantCreated,
    TenantDeleted,
};
use leasehold_api::key::{self, DEFAULT_TENANT, Secrets};
use leasehold_api::wire::FLEET;
use leasehold_api::{Object, Outcome, Status, arguments};
use serde::{Deserialize, Serialize};

use super::objects::reply_of;
use super::{Caller, Objects, Request, Unreachable, metrics, oauth, steps};
use crate::admission::http::Response;
use crate::tenant::{
    AdminRequest, Message, ProjectsToErase, Registered, Remaining, SetUp, TenantId,
};

/// A request on an admin route.
#[derive(Debug)]
pub struct Call {
    caller: Caller,
    route: &'static Route,
    /// The value of the path's `{name}`.
    argument: String,
    /// The name or id of the tenant that the request asks to act in.
    named_tenant: Option<String>,
    /// The server's own URL.
    issuer: String,
}

#[derive(Debug)]
pub struct Served {
    pub response: Response,
    /// Set if something was changed.
    pub audit: Option<Audit>,
}

/// A change, for the operator's log.
#[derive(Debug, Serialize)]
pub struct Audit {
    pub operation: Operation,
    pub tenant: String,
    /// The id of the caller's key.
    pub by: String,
    /// The id of the key or tenant, or the name of the project, that was changed.
    pub subject: String,
}

/// The field by which a reply names what was changed.
#[derive(Default, Deserialize)]
struct Subject {
    #[serde(default, alias = "project")]
    id: String,
}

impl Call {
    pub(super) fn new(
        request: &dyn Request,
        caller: Caller,
        route: &'static Route,
        argument: String,
    ) -> Self {
        let takes_key_id = matches!(
            route.operation,
            Operation::RevokeKey | Operation::RotateKey | Operation::ReleaseKey
        );
        // A scraper can set a URL's query, and often no header.
        let in_query = || {
            request
                .query()
                .into_iter()
                .find(|(name, _)| name == "tenant")
        };
        let named = request
            .header(TENANT_HEADER)
            .or_else(|| Some(in_query()?.1));
        let named_tenant = match named {
            // The list of tenants is always with the default one.
            _ if route.access == Access::Operator && route.operation != Operation::CreateToken => {
                None
            }
            // A key's id includes its tenant's, so the operator need not name that too.
            None if takes_key_id && caller.is_operator => {
                key::tenant_of(&argument).map(str::to_owned)
            }
            header => header,
        };
        Self {
            caller,
            route,
            argument,
            named_tenant,
            issuer: oauth::issuer(request),
        }
    }

    /// If such a call fails, it is answered with [`unfinished_deletion`].
    pub fn is_deletion(&self) -> bool {
        use Operation::{DeleteFleet, DeleteProject, DeleteTenant};
        matches!(
            self.route.operation,
            DeleteFleet | DeleteProject | DeleteTenant
        )
    }
}

pub fn unfinished_deletion() -> Response {
    let message = "The deletion did not finish, and what is left is still listed. Run it again.";
    Response::refusal(503, Status::Unavailable, message)
}

pub async fn serve(
    objects: &impl Objects,
    secrets: Secrets<'_>,
    call: Call,
    body: &[u8],
) -> Result<Served, Unreachable> {
    let refused = |refusal: Outcome| Served {
        response: Response::of(&refusal),
        audit: None,
    };
    let body = match arguments::parse_json(body) {
        Ok(body) => body,
        Err(invalid) => return Ok(refused(invalid.into())),
    };
    let tenant = match choose_tenant(objects, &call).await? {
        Ok(tenant) => tenant,
        Err(refusal) => return Ok(refused(refusal)),
    };
    let operation = call.route.operation;
    let mut caller = call.caller.identity;
    caller.tenant.clone_from(&tenant);
    // A code or a ticket would stand for a key that this tenant does not know, and so be refused.
    let signs_in = matches!(
        operation,
        Operation::CreateCode | Operation::CreateTicket | Operation::CreateGrant
    );
    if signs_in && caller.nonce.is_none() && tenant != DEFAULT_TENANT {
        let message = "A tenant's dashboard needs one of that tenant's keys.";
        return Ok(refused(Outcome::failure(Status::Denied, message)));
    }
    let message = Message::Admin(AdminRequest {
        caller: caller.clone(),
        is_operator: call.caller.is_operator,
        operation,
        argument: call.argument,
        body: body.clone(),
    });
    let decided = objects.ask_tenant(&tenant, &message).await?;
    if !decided.is_ok() {
        return Ok(refused(decided));
    }
    let outcome = match operation {
        Operation::CreateTenant => {
            Outcome::of(&create_tenant(objects, reply_of(&decided)?, body).await?)
        }
        Operation::DeleteTenant => Outcome::of(&delete_tenant(objects, reply_of(&decided)?).await?),
        Operation::DeleteProject => {
            let ProjectDeleted { project } = reply_of(&decided)?;
            erase_projects(objects, &tenant, vec![project]).await?;
            decided
        }
        Operation::DeleteFleet => {
            objects.erase_project(&tenant, FLEET).await?;
            decided
        }
        Operation::ReleaseKey => Outcome::of(&steps::evict(objects, reply_of(&decided)?).await?),
        Operation::PreviewGrant => {
            oauth::preview(objects, secrets, &call.issuer, reply_of(&decided)?).await
        }
        Operation::CreateGrant => {
            oauth::consent(objects, secrets, &call.issuer, &caller, reply_of(&decided)?).await?
        }
        Operation::Metrics => {
            let response = metrics::serve(objects, &reply_of(&decided)?).await;
            return Ok(Served {
                response,
                audit: None,
            });
        }
        _ => decided,
    };
    // A dashboard takes a ticket for each socket, which is no change.
    let is_change = call.route.method != "GET"
        && outcome.is_ok()
        && !matches!(operation, Operation::CreateTicket | Operation::PreviewGrant);
    let audit = is_change.then(|| Audit {
        operation,
        tenant,
        by: caller.id,
        subject: outcome.part::<Subject>().unwrap_or_default().id,
    });
    Ok(Served {
        response: Response::of(&outcome),
        audit,
    })
}

/// The id of the tenant that the call acts in, or a refusal. Only the operator may choose another
/// tenant than its own.
async fn choose_tenant(
    objects: &impl Objects,
    call: &Call,
) -> Result<Result<String, Outcome>, Unreachable> {
    let identity = &call.caller.identity;
    let Some(named) = call.named_tenant.clone() else {
        return Ok(Ok(identity.tenant.clone()));
    };
    if call.caller.is_operator {
        let resolve = Message::Resolve { tenant: named };
        let found = objects.ask_tenant(DEFAULT_TENANT, &resolve).await?;
        return Ok(found.reply().map(|TenantId { id }| id));
    }
    let show = Message::Admin(AdminRequest::plain(identity, Operation::ShowTenant));
    let own = match objects.ask_tenant(&identity.tenant, &show).await?.reply() {
        Ok(TenantAndKey { tenant, .. }) => tenant,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let named = named.to_ascii_lowercase();
    if named != own.id && named != own.name {
        let message = "This key is another tenant's. Only the root secret can choose one.";
        return Ok(Err(Outcome::failure(Status::Denied, message)));
    }
    Ok(Ok(own.id))
}

/// Sets up the object of a tenant whose name has just been registered, or frees the name again.
async fn create_tenant(
    objects: &impl Objects,
    Registered { id, name }: Registered,
    body: Object,
) -> Result<TenantCreated, Unreachable> {
    let set_up = Message::SetUp {
        name: name.clone(),
        body,
    };
    let answer = objects.ask_tenant(&id, &set_up).await;
    match answer.and_then(|answer| reply_of(&answer)) {
        Ok(SetUp { tenant }) => Ok(TenantCreated { id, name, tenant }),
        Err(error) => {
            let unregister = Message::Unregister { id };
            objects.ask_tenant(DEFAULT_TENANT, &unregister).await?;
            Err(error)
        }
    }
}

/// Each step can be repeated and the name goes last, so a deletion that was cut short can resume.
async fn delete_tenant(
    objects: &impl Objects,
    TenantId { id }: TenantId,
) -> Result<TenantDeleted, Unreachable> {
    let closed = objects.ask_tenant(&id, &Message::Close).await?;
    let ProjectsToErase { projects } = reply_of(&closed)?;
    let remaining = erase_projects(objects, &id, projects).await?;
    if remaining == 0 {
        objects.erase_project(&id, FLEET).await?;
        objects.erase_tenant(&id).await?;
        let unregister = Message::Unregister { id: id.clone() };
        objects.ask_tenant(DEFAULT_TENANT, &unregister).await?;
    }
    Ok(TenantDeleted { id, remaining })
}

/// Returns how many projects the tenant has left.
async fn erase_projects(
    objects: &impl Objects,
    tenant: &str,
    projects: Vec<String>,
) -> Result<u64, Unreachable> {
    for project in &projects {
        objects.erase_project(tenant, project).await?;
    }
    let forget = Message::Forget { projects };
    let answer = objects.ask_tenant(tenant, &forget).await?;
    // Only a tenant whose storage is gone already refuses this, and it has no projects.
    if !answer.is_ok() {
        return Ok(0);
    }
    Ok(reply_of::<Remaining>(&answer)?.remaining)
}
