//! The checks of the server: that it answers, that the key can claim, that the project opens, and that a socket opens.

use leasehold_api::admin::{self, ShowTenant, TenantAndKey};
use leasehold_api::key::DEFAULT_TENANT;
use leasehold_api::leases::ProjectStatus;
use leasehold_api::text::printable;
use leasehold_api::wire::{Call, ClientFrame, FLEET, ServerFrame};
use leasehold_api::{Effect, Empty, Outcome, Status, Tool, VERSION};
use leasehold_client::checkout::Checkout;
use leasehold_client::link::socket::Stream;
use leasehold_client::link::{Fault, Http, encode};
use leasehold_client::server::{Address, Server, unavailable};
use leasehold_client::settings::{Settings, Transport};
use leasehold_protect::setup::{Check, Health};
use leasehold_runtime::Trouble;
use serde_json::Value;

use crate::admin::Routes;

/// Stops at the first broken link, since those after it would only repeat it.
pub async fn check(settings: &Settings, checkout: &Checkout) -> Result<Vec<Check>, Check> {
    let broken = |failure: Outcome, fix: &str| Check::broken("server", failure.bare_message(), fix);
    let server = Server::choose(settings, checkout.server.as_deref()).map_err(|failure| {
        broken(
            failure,
            "check the server's URL, then run `leasehold join LINK` or `leasehold login URL`",
        )
    })?;
    let (place, fix) = match server {
        Server::Local { .. } => (
            "on this machine",
            "run `leasehold serve` to see why it does not start",
        ),
        Server::Remote(_) => (
            "set by URL",
            "check that it runs, and its URL in LEASEHOLD_URL, .leasehold.toml or `leasehold \
             login`",
        ),
    };
    let project = &checkout.project;
    let trouble = || match &server {
        Server::Local { local, .. } => [project.as_str(), FLEET]
            .into_iter()
            .find_map(|name| local.storage().trouble(DEFAULT_TENANT, name)),
        Server::Remote(_) => None,
    };
    let address = server.address().await.map_err(|failure| {
        trouble().map_or_else(|| broken(failure, fix), |trouble| storage(&trouble))
    })?;
    let health = Http::request(&address, "GET", "/healthz", None, &Value::Null).await;
    let Ok(admin::Health { version }) = health.reply() else {
        let mut cause = health.bare_message();
        if cause.is_empty() {
            cause = "its answer is not Leasehold's".to_owned();
        }
        return Err(Check::broken(
            "server",
            format!("{}: {cause}", address.url),
            fix,
        ));
    };
    let detail = format!("{} ({place}), version {version}", address.url);
    let reached = match version.as_str() {
        VERSION => Check::ok("server", detail),
        _ => Check::warning(
            "server",
            format!("{detail}; this is {VERSION}"),
            "update the older of the two",
        ),
    };
    if let Some(trouble) = trouble() {
        return Ok(vec![reached, storage(&trouble)]);
    }
    let key = key(&address, project).await;
    if key.health == Health::Broken {
        return Ok(vec![reached, key]);
    }
    // A project that cannot be opened refuses sockets too, and no proxy is to blame for that.
    let last = match open_project(&address, project).await {
        Ok(()) => socket(settings, &address, checkout).await,
        Err(failure) => unopened(&server, project, &failure),
    };
    Ok(vec![reached, key, last])
}

async fn open_project(address: &Address, project: &str) -> Result<(), Outcome> {
    let http = Http::new(address, project, None).map_err(Fault::into_outcome)?;
    let status = ClientFrame::Call(Call {
        tool: ProjectStatus::NAME.to_owned(),
        ..Call::default()
    });
    let answer = http.post(&encode(&status)).await;
    match answer.map_err(Fault::into_outcome)? {
        ServerFrame::Retry { message } => Err(unavailable(message)),
        // It is frozen. A tenant that is over its rate is given a time to wait.
        ServerFrame::Result { result, .. }
            if result.status() == Status::Unavailable
                && result.cause().retry_after_secs.is_none() =>
        {
            Err(result)
        }
        _ => Ok(()),
    }
}

fn unopened(server: &Server, project: &str, failure: &Outcome) -> Check {
    let log = match server {
        Server::Local { local, .. } => {
            if let Some(trouble) = local.storage().cause_of_failure(DEFAULT_TENANT, project) {
                return storage(&trouble);
            }
            local.log_file().display().to_string()
        }
        Server::Remote(_) => "the server's log".to_owned(),
    };
    let detail = format!("the project cannot be opened: {}", failure.bare_message());
    Check::broken(
        "storage",
        detail,
        format!("if that names no fix, look for the cause in {log}"),
    )
}

fn storage(trouble: &Trouble) -> Check {
    Check::broken("storage", trouble.to_string(), trouble.fix())
}

async fn key(address: &Address, project: &str) -> Check {
    const NAME: &str = "key";
    let fix = "have an admin run `leasehold invite`, and give its link to `leasehold join`";
    let shown = Routes::at(address)
        .request::<ShowTenant>("", &Empty {})
        .await;
    let TenantAndKey { tenant, key, .. } = match shown.reply() {
        Ok(reply) => reply,
        Err(failure) => return Check::broken(NAME, failure.bare_message(), fix),
    };
    let detail = format!(
        "{} of tenant {}, role {}",
        printable(&key.name),
        printable(&tenant.name),
        key.role.name()
    );
    let reaches_project =
        key.projects.is_empty() || key.projects.iter().any(|name| name == project);
    if !key.role.allows(Effect::Write) {
        Check::broken(NAME, format!("{detail}, which cannot claim"), fix)
    } else if !reaches_project {
        Check::broken(NAME, format!("{detail}, is limited to other projects"), fix)
    } else if !leasehold_api::key::is_key(&address.key) {
        Check::warning(
            NAME,
            "LEASEHOLD_KEY is the root secret, which no agent should have",
            fix,
        )
    } else {
        Check::ok(NAME, detail)
    }
}

async fn socket(settings: &Settings, address: &Address, checkout: &Checkout) -> Check {
    const NAME: &str = "socket";
    if settings.transport == Transport::Http {
        return Check::ok(NAME, "not used, by LEASEHOLD_TRANSPORT");
    }
    let Err(fault) = Stream::open(address, &checkout.project, None).await else {
        return Check::ok(NAME, "a WebSocket gets through");
    };
    let cause = fault.into_outcome().bare_message();
    let fix = "let WebSockets through the proxy on the way";
    match settings.transport {
        Transport::Socket => {
            Check::broken(NAME, cause, format!("{fix}, or unset LEASEHOLD_TRANSPORT"))
        }
        _ => Check::warning(
            NAME,
            format!("calls fall back to HTTP, which is slower: {cause}"),
            fix,
        ),
    }
}
