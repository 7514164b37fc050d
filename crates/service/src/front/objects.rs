//! How the front, and one object, reach other objects.

use std::fmt;

use leasehold_api::Outcome;
use leasehold_api::admin::Operation;
use leasehold_api::key::Identity;
use serde::de::DeserializeOwned;

use super::Forward;
use crate::admission::{KeyDigest, Report, Verdict};
use crate::tenant::{AdminRequest, LocationHint, Message, VerdictReply};

/// An object did not answer, or its answer could not be read.
#[derive(Debug)]
pub struct Unreachable(pub String);

impl fmt::Display for Unreachable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl From<serde_json::Error> for Unreachable {
    fn from(error: serde_json::Error) -> Self {
        Self(error.to_string())
    }
}

/// The server's Durable Objects, and its one way out. Tenants are named by their ids.
#[expect(async_fn_in_trait, reason = "A Worker has one thread.")]
pub trait Objects {
    async fn ask_tenant(&self, tenant: &str, message: &Message) -> Result<Outcome, Unreachable>;
    /// Returns the body of the object's response, however long it takes.
    async fn call(&self, forward: &Forward, body: &[u8]) -> Result<Vec<u8>, Unreachable>;
    async fn erase_project(&self, tenant: &str, project: &str) -> Result<(), Unreachable>;
    async fn erase_tenant(&self, tenant: &str) -> Result<(), Unreachable>;

    /// The body of a 200 from the public internet. It follows no redirect, and fails past these
    /// limits. A host with no network has no OAuth metadata documents.
    async fn fetch_public(
        &self,
        _url: &str,
        _bytes_max: usize,
        _ms_max: u32,
    ) -> Result<Vec<u8>, Unreachable> {
        Err(Unreachable("this server has no network".to_owned()))
    }
}

/// The reply in an answer that only a fault could make a refusal.
pub(super) fn reply_of<T: DeserializeOwned>(answer: &Outcome) -> Result<T, Unreachable> {
    answer
        .reply()
        .map_err(|failure| Unreachable(failure.message()))
}

pub async fn ask_verdict(
    objects: &impl Objects,
    tenant: &str,
    report: Report,
) -> Result<Verdict, Unreachable> {
    let answer = objects.ask_tenant(tenant, &Message::Report(report)).await?;
    // Only a tenant that does not exist refuses a report, and it has no live keys.
    if !answer.is_ok() {
        return Ok(Verdict::default());
    }
    Ok(reply_of::<VerdictReply>(&answer)?.verdict)
}

/// Whether the caller's key still stands.
pub(super) async fn is_live(
    objects: &impl Objects,
    caller: &Identity,
) -> Result<bool, Unreachable> {
    let report = Report {
        keys: vec![KeyDigest::of(caller)],
        ..Report::default()
    };
    let verdict = ask_verdict(objects, &caller.tenant, report).await?;
    Ok(!verdict.live.is_empty())
}

pub async fn ask_location(
    objects: &impl Objects,
    tenant: &str,
) -> Result<Option<String>, Unreachable> {
    let answer = objects.ask_tenant(tenant, &Message::Location).await?;
    // A tenant that does not exist has no hint.
    Ok(answer.part::<LocationHint>().and_then(|hint| hint.location))
}

/// The result of this caller's `list_projects`.
pub async fn ask_project_list(
    objects: &impl Objects,
    caller: &Identity,
) -> Result<Outcome, Unreachable> {
    let message = Message::Admin(AdminRequest::plain(caller, Operation::ListProjects));
    objects.ask_tenant(&caller.tenant, &message).await
}
