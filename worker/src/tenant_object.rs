//! A tenant's Durable Object.

use std::cell::RefCell;

use leasehold_api::{Outcome, Status};
use leasehold_service::admission::http::Response as Reply;
use leasehold_service::tenant::{Context, Tenant};
use worker::{DurableObject, Env, Request, Response, Result, State, durable_object};

use crate::objects::{ERASE_PATH, RootSecrets};
use crate::storage::ObjectStorage;
use crate::{bindings, http, log};

#[durable_object(fetch)]
pub struct TenantObject {
    state: State,
    env: Env,
    tenant: RefCell<Tenant>,
}

impl DurableObject for TenantObject {
    fn new(state: State, env: Env) -> Self {
        Self {
            tenant: RefCell::new(Tenant::new(&state.id().name().unwrap_or_default())),
            state,
            env,
        }
    }

    async fn fetch(&self, mut request: Request) -> Result<Response> {
        let body = request.bytes().await?;
        if request.path() == ERASE_PATH {
            self.state.storage().delete_all().await?;
            return http::send(Reply::of(&Outcome::ok()));
        }
        let message = serde_json::from_slice(&body)?;
        let secrets = RootSecrets::of(&self.env);
        let context = Context {
            sql: &ObjectStorage::new(&self.state),
            now: bindings::now(),
            secrets: secrets.get(),
            random: &bindings::random_uuid().replace('-', ""),
        };
        let handled = self.tenant.borrow_mut().handle(&context, message);
        match handled {
            Ok(outcome) => http::send(Reply::result(200, &outcome)),
            Err(error) => {
                let cause = error.to_string();
                log::tenant_failed(&self.state.id().name().unwrap_or_default(), &cause);
                http::send(Reply::refusal(503, Status::Unavailable, cause))
            }
        }
    }
}
