//! A tenant's Durable Object.

use std::cell::RefCell;

use leasehold_api::{Outcome, Status};
use leasehold_service::tenant::{Context, Tenant};
use serde_json::json;
use worker::{Date, DurableObject, Env, Request, Response, Result, State, durable_object};

use crate::objects::{self, ERASE_PATH};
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
            return http::json(200, &Outcome::ok());
        }
        let (sql, secret, random) = (
            ObjectStorage::new(&self.state),
            objects::secret(&self.env),
            bindings::random_uuid().replace('-', ""),
        );
        let context = Context {
            sql: &sql,
            now: Date::now().as_millis(),
            secret: &secret,
            random: &random,
        };
        match self
            .tenant
            .borrow_mut()
            .handle(&context, serde_json::from_slice(&body)?)
        {
            Ok(outcome) => http::json(200, &outcome),
            Err(error) => {
                log::error(
                    "tenant_failed",
                    json!({"tenant": self.state.id().name(), "error": error.to_string()}),
                );
                http::refuse(503, Status::Unavailable, error.to_string())
            }
        }
    }
}
