//! The admin routes. The tenant's object decides each; those that span objects are finished here.

use leasehold_api::admin::{Access, Operation, Route, TENANT_HEADER};
use leasehold_api::key::{self, DEFAULT_TENANT};
use leasehold_api::wire::FLEET;
use leasehold_api::{Object, Outcome, Status, args};
use leasehold_service::tenant::{Message, revoked};
use serde_json::json;
use worker::{Env, Request, Response, Result};

use crate::front::Caller;
use crate::objects::{self, ask_tenant};
use crate::{http, log};

pub async fn serve(
    request: &Request,
    env: &Env,
    caller: Caller,
    route: &Route,
    argument: &str,
    body: &[u8],
) -> Result<Response> {
    let Caller { mut key, operator } = caller;
    let body = match args::parse_json(body) {
        Ok(body) => body,
        Err(invalid) => return http::outcome(&invalid.into()),
    };
    let names_key = matches!(route.operation, Operation::RevokeKey | Operation::RotateKey);
    let implied = key::tenant_of(argument)
        .filter(|_| names_key && operator)
        .map(str::to_owned);
    match http::header(request, TENANT_HEADER)
        .or(implied)
        .filter(|_| route.access != Access::Operator)
    {
        Some(tenant) if operator => {
            match ask_tenant(env, DEFAULT_TENANT, &Message::Resolve { tenant }).await? {
                found if found.status() == Status::Ok => key.tenant = text(&found, "id"),
                refusal => return http::outcome(&refusal),
            }
        }
        // Another key may only name its own tenant.
        Some(tenant) => {
            let show = Message::Admin {
                caller: key.clone(),
                operator,
                operation: Operation::ShowTenant,
                argument: String::new(),
                body: Object::new(),
            };
            let own = ask_tenant(env, &key.tenant, &show).await?;
            let is_own = ["id", "name"].iter().any(|field| {
                own.get("tenant")
                    .get(field)
                    .is_some_and(|value| *value == tenant.to_ascii_lowercase())
            });
            if own.status() == Status::Ok && !is_own {
                return http::refuse(
                    403,
                    Status::Denied,
                    "This key is another tenant's. Only the root secret can choose one.",
                );
            }
        }
        None => {}
    }
    if route.operation == Operation::CreateCode
        && key.nonce.is_none()
        && key.tenant != DEFAULT_TENANT
    {
        return http::refuse(
            403,
            Status::Denied,
            "A tenant's dashboard needs one of that tenant's keys.",
        );
    }
    let (tenant, by) = (key.tenant.clone(), key.id.clone());
    let message = Message::Admin {
        caller: key,
        operator,
        operation: route.operation,
        argument: argument.to_owned(),
        body: body.clone(),
    };
    let decided = ask_tenant(env, &tenant, &message).await?;
    let outcome = match route.operation {
        _ if decided.status() != Status::Ok => decided,
        Operation::CreateTenant => found(env, decided, body).await?,
        Operation::DeleteTenant => delete_tenant(env, &text(&decided, "id")).await?,
        Operation::DeleteProject => {
            erase(env, &tenant, vec![text(&decided, "project")]).await?;
            decided
        }
        _ => decided,
    };
    if route.method != "GET" && outcome.status() == Status::Ok {
        let subject = Some(text(&outcome, "id") + &text(&outcome, "project"));
        log::info(
            "admin",
            json!({"operation": route.operation, "tenant": tenant, "by": by, "subject": subject}),
        );
    }
    http::outcome(&outcome)
}

async fn found(env: &Env, registered: Outcome, body: Object) -> Result<Outcome> {
    let (id, name) = (text(&registered, "id"), text(&registered, "name"));
    match ask_tenant(env, &id, &Message::Found { name, body }).await {
        Ok(founded) => Ok(registered.with("tenant", founded.get("tenant").clone())),
        Err(error) => ask_tenant(env, DEFAULT_TENANT, &Message::Unregister { id })
            .await
            .and(Err(error)),
    }
}

/// Each step can be repeated, and the name goes last, so a deletion that was cut short can be resumed.
async fn delete_tenant(env: &Env, id: &str) -> Result<Outcome> {
    let closed = ask_tenant(env, id, &Message::Close).await?;
    let projects = serde_json::from_value::<Option<Vec<String>>>(closed.get("projects").clone())?
        .unwrap_or_default();
    let remaining = erase(env, id, projects).await?;
    if remaining == 0 {
        objects::erase_project(env, id, FLEET).await?;
        objects::erase_tenant(env, id).await?;
        ask_tenant(
            env,
            DEFAULT_TENANT,
            &Message::Unregister { id: id.to_owned() },
        )
        .await?;
    }
    Ok(Outcome::ok().with("id", id).with("remaining", remaining))
}

/// Returns how many projects the tenant has left.
async fn erase(env: &Env, tenant: &str, projects: Vec<String>) -> Result<u64> {
    for project in &projects {
        objects::erase_project(env, tenant, project).await?;
    }
    Ok(ask_tenant(env, tenant, &Message::Forget { projects })
        .await?
        .get("remaining")
        .as_u64()
        .unwrap_or(0))
}

pub async fn sign_in(env: &Env, secret: &str, body: &[u8]) -> Result<Response> {
    let code = args::parse_json(body)
        .ok()
        .and_then(|body| Some(body.get("code")?.as_str()?.to_owned()))
        .unwrap_or_default();
    let Some((tenant, _)) = key::unseal(secret, &code).and_then(|text| text.split_once('.')) else {
        return http::outcome(&revoked().with(
            "message",
            "That is no code of this server. Run `leasehold dashboard` again.",
        ));
    };
    http::outcome(&ask_tenant(env, tenant, &Message::Redeem { code: code.clone() }).await?)
}

fn text(outcome: &Outcome, field: &str) -> String {
    outcome.get(field).as_str().unwrap_or_default().to_owned()
}
