//! Frames over plain HTTP, a request each.

use std::time::Duration;

use leasehold_api::Outcome;
use leasehold_api::admin::TENANT_HEADER;
use leasehold_api::wire::{Endpoint, SESSION_HEADER, ServerFrame};
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use tokio::time::timeout;

use super::network::{self, failed};
use super::{CONNECT_LIMIT, Fault, NO_ANSWER, PATIENCE};
use crate::server::Address;

pub struct Http {
    client: Client,
    address: Address,
    frames_url: String,
    session: Option<String>,
}

impl Http {
    pub fn new(address: &Address, project: &str, session: Option<&str>) -> Result<Self, Fault> {
        Ok(Self {
            client: network::client(address)?,
            frames_url: address.url.clone() + &Endpoint::Frames.path(project),
            address: address.clone(),
            session: session.map(str::to_owned),
        })
    }

    /// One request to an admin route. `body` is null for none.
    pub async fn request(
        address: &Address,
        method: &str,
        path: &str,
        tenant: Option<&str>,
        body: &Value,
    ) -> Outcome {
        let answer = async {
            let method = method
                .parse()
                .map_err(|_| Fault::Passing("no such method".to_owned()))?;
            let request = network::client(address)?
                .request(method, format!("{}{path}", address.url))
                .bearer_auth(&address.key);
            let request = tenant.into_iter().fold(request, |request, tenant| {
                request.header(TENANT_HEADER, tenant)
            });
            let request = if body.is_null() {
                request
            } else {
                request
                    .header("content-type", "application/json")
                    .body(body.to_string())
            };
            let response = request.send().await.map_err(failed)?;
            let code = response.status().as_u16();
            let body = response.bytes().await.map_err(failed)?;
            match serde_json::from_slice(&body) {
                Ok(outcome) if code != 401 || address.key.is_empty() => Ok(outcome),
                _ => Err(Fault::of_response(code, &body)),
            }
        };
        answer.await.unwrap_or_else(Fault::into_outcome)
    }

    pub async fn check_health(&self) -> Result<(), Fault> {
        let request = self.client.get(format!("{}/healthz", self.address.url));
        body_of(request.timeout(CONNECT_LIMIT), CONNECT_LIMIT).await?;
        Ok(())
    }

    pub async fn post(&self, frame: &str) -> Result<ServerFrame, Fault> {
        self.post_within(frame, PATIENCE).await
    }

    /// Fails if the server has shown no sign of life after `silence`.
    pub(super) async fn post_within(
        &self,
        frame: &str,
        silence: Duration,
    ) -> Result<ServerFrame, Fault> {
        let mut request = self
            .client
            .post(&self.frames_url)
            .bearer_auth(&self.address.key)
            .header("content-type", "application/json");
        if let Some(session) = &self.session {
            request = request.header(SESSION_HEADER, session);
        }
        let body = body_of(request.body(frame.to_owned()), silence).await?;
        serde_json::from_slice(&body)
            .map_err(|_| Fault::Passing("its answer was not Leasehold's".to_owned()))
    }
}

async fn body_of(request: RequestBuilder, silence: Duration) -> Result<Vec<u8>, Fault> {
    let mut response = within(silence, request.send()).await?;
    let code = response.status().as_u16();
    let mut body = Vec::new();
    while let Some(chunk) = within(silence.max(CONNECT_LIMIT), response.chunk()).await? {
        body.extend_from_slice(&chunk);
    }
    if code == 200 {
        Ok(body)
    } else {
        Err(Fault::of_response(code, &body))
    }
}

async fn within<T>(
    limit: Duration,
    read: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Fault> {
    match timeout(limit, read).await {
        Ok(read) => read.map_err(failed),
        Err(_) => Err(Fault::Passing(NO_ANSWER.to_owned())),
    }
}
