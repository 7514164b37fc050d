//! Structured logs, one JSON object a line. No entry holds a key, a code or a request's body.

use leasehold_service::front::admin::Audit;
use serde::Serialize;

use crate::bindings::now;

#[derive(Serialize)]
struct Entry<'a, T> {
    at: String,
    level: &'a str,
    event: &'a str,
    #[serde(flatten)]
    fields: T,
}

#[derive(Serialize)]
struct Fault<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    project: Option<&'a str>,
    error: &'a str,
}

pub fn request_failed(error: &str) {
    fault("request_failed", None, None, error);
}

pub fn tenant_failed(tenant: &str, error: &str) {
    fault("tenant_failed", Some(tenant), None, error);
}

pub fn batch_failed(tenant: &str, project: &str, error: &str) {
    fault("batch_failed", Some(tenant), Some(project), error);
}

pub fn admin(audit: &Audit) {
    // A warning goes to workerd's stderr, as an error does.
    worker::console_warn!("{}", line("info", "admin", audit));
}

fn fault(event: &str, tenant: Option<&str>, project: Option<&str>, error: &str) {
    let fields = Fault {
        tenant,
        project,
        error,
    };
    worker::console_error!("{}", line("error", event, fields));
}

fn line(level: &str, event: &str, fields: impl Serialize) -> String {
    let entry = Entry {
        at: leasehold_api::time::format(now()),
        level,
        event,
        fields,
    };
    serde_json::to_string(&entry).unwrap_or_default()
}
