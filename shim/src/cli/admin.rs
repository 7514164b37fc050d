//! `leasehold admin`, `login`, `logout` and `dashboard`: the commands on the admin routes.

use std::io::IsTerminal;
use std::process::Stdio;

use clap::{Args, Subcommand};
use leasehold_protocol::admin::{self, LOCATIONS, Operation};
use leasehold_protocol::text::Row;
use leasehold_protocol::{Invalid, Outcome, Status};
use serde_json::{Value, json};

use super::output::Output;
use super::{table, with};
use crate::checkout::Checkouts;
use crate::link::Http;
use crate::logins::Logins;
use crate::server::{self, Address, Server, unavailable};
use crate::settings::Settings;

#[derive(Args)]
pub struct Admin {
    #[command(subcommand)]
    command: Command,
    /// The tenant to act in, by name or id [default: the key's own]
    #[arg(long, global = true)]
    tenant: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Create, change and delete tenants
    #[command(subcommand)]
    Tenant(TenantCommand),
    /// Create, rotate and revoke keys
    #[command(subcommand)]
    Key(KeyCommand),
    /// List and delete projects
    #[command(subcommand)]
    Project(ProjectCommand),
    /// Show calls by UTC day
    Usage,
}

#[derive(Subcommand)]
enum TenantCommand {
    /// Needs the root secret
    Create {
        name: String,
        #[command(flatten)]
        settings: TenantSettings,
    },
    /// Needs the root secret
    List,
    /// Show the tenant's settings
    Show,
    /// Change the location hint, or with the root secret the quotas
    Set(TenantSettings),
    /// Delete a tenant with all its keys, projects and devices; needs the root secret
    Delete { name: String },
}

#[derive(Args)]
struct TenantSettings {
    /// Where Cloudflare should place new projects
    #[arg(long, value_parser = LOCATIONS.to_vec())]
    location: Option<String>,
    /// 0 for no limit [new tenants: 1000]
    #[arg(long, value_name = "N")]
    max_projects: Option<u64>,
    /// 0 for no limit [new tenants: 1000]
    #[arg(long, value_name = "N")]
    max_keys: Option<u64>,
    /// 0 for no limit [new tenants: 60000]
    #[arg(long, value_name = "N")]
    calls_per_minute: Option<u64>,
}

#[derive(Subcommand)]
enum KeyCommand {
    /// Make a key, and show it this once
    Create {
        /// Shown as `agent@NAME` where two keys use one agent name
        #[arg(long)]
        name: String,
        /// admin, agent, relay or viewer
        #[arg(long, default_value = "agent")]
        role: String,
        /// Limit it to this project; may be repeated
        #[arg(long = "project", value_name = "PROJECT")]
        projects: Vec<String>,
        /// [default: never]
        #[arg(long, value_name = "DAYS")]
        expires_in_days: Option<u64>,
    },
    /// Show the keys, without their secrets
    List,
    /// Give a key a new secret; its agents and leases stay its own
    Rotate { id: String },
    /// End a key, within 30 s everywhere
    Revoke { id: String },
}

#[derive(Subcommand)]
enum ProjectCommand {
    /// Most recently active first
    List,
    /// Delete a project's leases and history
    Delete { name: String },
}

impl TenantSettings {
    fn json(&self) -> Value {
        json!({"location": self.location, "projects": self.max_projects, "keys": self.max_keys, "calls_per_minute": self.calls_per_minute})
    }
}

/// The checkout's server and project. On the local server the key is the root secret.
pub async fn admin_address(settings: &Settings) -> Result<(Address, String), Outcome> {
    let checkout = Checkouts::new(settings).select(None)?;
    let address = Server::choose(settings, checkout.server.as_deref())?.into_admin()?.address().await?;
    Ok((address, checkout.project.clone()))
}

async fn request(
    address: &Address,
    tenant: Option<&str>,
    operation: Operation,
    argument: &str,
    body: &Value,
) -> Outcome {
    let (method, path) = admin::address(operation, argument);
    Http::request(address, method, &path, tenant, body).await
}

pub async fn run(settings: &Settings, Admin { command, tenant }: Admin, output: Output) -> Result<i32, Outcome> {
    let none = || (String::new(), Value::Null);
    let (operation, (argument, body)) = match command {
        Command::Tenant(TenantCommand::Create { name, settings }) => {
            (Operation::CreateTenant, (String::new(), with(settings.json(), json!({"name": name}))))
        }
        Command::Tenant(TenantCommand::List) => (Operation::ListTenants, none()),
        Command::Tenant(TenantCommand::Show) => (Operation::ShowTenant, none()),
        Command::Tenant(TenantCommand::Set(settings)) => (Operation::UpdateTenant, (String::new(), settings.json())),
        Command::Tenant(TenantCommand::Delete { name }) => (Operation::DeleteTenant, (name, Value::Null)),
        Command::Key(KeyCommand::Create { name, role, projects, expires_in_days }) => (
            Operation::CreateKey,
            (
                String::new(),
                json!({"name": name, "role": role, "projects": projects, "expires_in_days": expires_in_days}),
            ),
        ),
        Command::Key(KeyCommand::List) => (Operation::ListKeys, none()),
        Command::Key(KeyCommand::Rotate { id }) => (Operation::RotateKey, (id, Value::Null)),
        Command::Key(KeyCommand::Revoke { id }) => (Operation::RevokeKey, (id, Value::Null)),
        Command::Project(ProjectCommand::List) => (Operation::ListProjects, none()),
        Command::Project(ProjectCommand::Delete { name }) => (Operation::DeleteProject, (name, Value::Null)),
        Command::Usage => (Operation::Usage, none()),
    };
    let (address, _) = admin_address(settings).await?;
    loop {
        let outcome = request(&address, tenant.as_deref(), operation, &argument, &body).await;
        if outcome.status() != Status::Ok {
            return Err(outcome);
        }
        if Row::from(&outcome).number("remaining") == 0 {
            output.show(&outcome, || prose(operation, &outcome));
            return Ok(0);
        }
    }
}

fn prose(operation: Operation, outcome: &Outcome) -> String {
    let result = Row::from(outcome);
    match operation {
        Operation::ListTenants => table::of_fields(result, "tenants", ["name", "id", "created_at"]),
        Operation::ListKeys => {
            table::of_fields(result, "keys", ["id", "name", "role", "projects", "expires_at", "revoked_at"])
        }
        Operation::ListProjects => table::of_fields(result, "projects", ["name", "active_at"]),
        Operation::Usage => table::of_fields(result, "days", ["day", "calls", "refused"]),
        Operation::CreateKey | Operation::RotateKey => {
            format!(
                "Key {} ({}), id {}. It is shown only now:\n{}",
                result.text("name"),
                result.text("role"),
                result.text("id"),
                result.text("key")
            )
        }
        Operation::RevokeKey => format!("Revoked {}. It stops working everywhere within 30 s.", result.text("name")),
        Operation::DeleteTenant | Operation::DeleteProject => "Deleted.".to_owned(),
        _ => {
            let (tenant, quotas) = (Row::from(outcome.get("tenant")), Row::from(&outcome.get("tenant")["quotas"]));
            let fields = ["name", "id", "location"].map(|field| [field.to_owned(), tenant.text(field)]);
            let limit = |field: &str| {
                [field.to_owned(), if quotas.number(field) == 0 { "no limit".to_owned() } else { quotas.text(field) }]
            };
            table::align(fields.into_iter().chain(["projects", "keys", "calls_per_minute"].map(limit)).collect())
        }
    }
}

/// The key is never an argument, where other users and the shell's history would see it.
pub async fn login(
    settings: &Settings,
    url: &str,
    allow_http: bool,
    default: bool,
    output: Output,
) -> Result<i32, Outcome> {
    let (url, loopback) = server::checked(url, allow_http || settings.allow_http)?;
    let typed = match &settings.key {
        Some(key) => Ok(key.clone()),
        None if std::io::stdin().is_terminal() => rpassword::prompt_password("Key: "),
        None => std::io::stdin().lines().next().unwrap_or_else(|| Ok(String::new())),
    };
    let key = typed.map_err(unavailable)?.trim_start_matches('\u{feff}').trim().to_owned();
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Invalid::new(
            "key",
            "is missing or garbled; type it at the prompt, pipe it in, or set LEASEHOLD_KEY",
        )
        .into());
    }
    let shown = request(
        &Address { url: url.clone(), key: key.clone(), loopback },
        None,
        Operation::ShowTenant,
        "",
        &Value::Null,
    )
    .await;
    if shown.status() != Status::Ok {
        return Err(shown);
    }
    Logins::update(&settings.home, |logins| {
        logins.keys.insert(url.clone(), key);
        logins.default = default.then(|| url.clone()).or(logins.default.take());
    })?;
    let (tenant, role) = (Row::from(shown.get("tenant")).text("name"), Row::from(shown.get("key")).text("role"));
    let scope =
        if default { "Projects that name no server now use it" } else { "Projects that name it now use this key" };
    output.show(&shown.clone().with("url", url.as_str()), || {
        format!("Logged in to {url} as {role} of tenant {tenant}. {scope}.")
    });
    Ok(0)
}

pub fn logout(settings: &Settings, url: Option<&str>, output: Output) -> Result<i32, Outcome> {
    let named = url.map(|url| server::checked(url, true)).transpose()?.map(|(url, _)| url);
    let mut forgotten = None;
    Logins::update(&settings.home, |logins| {
        forgotten = named.or_else(|| logins.default.clone()).filter(|url| logins.keys.remove(url).is_some());
        logins.default.take_if(|default| forgotten.as_ref() == Some(default));
    })?;
    let url = forgotten.ok_or_else(|| {
        Outcome::failure(Status::NotFound, "No key is stored for that server. Give the URL that you logged in to.")
    })?;
    output.show(&Outcome::ok().with("url", url.as_str()), || format!("Forgot the key for {url}."));
    Ok(0)
}

pub async fn dashboard(settings: &Settings, open: bool, output: Output) -> Result<i32, Outcome> {
    let (address, project) = admin_address(settings).await?;
    let made = request(&address, None, Operation::CreateCode, "", &Value::Null).await;
    let Some(code) = made.get("code").as_str().filter(|_| made.status() == Status::Ok) else { return Err(made) };
    // A fragment is never sent to a server, so the code reaches no log.
    let fragment = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("code", code)
        .append_pair("project", &project)
        .finish();
    let url = format!("{}/dashboard#{fragment}", address.url);
    output.show(&Outcome::ok().with("url", url.as_str()), || format!("This link works once, for a minute:\n{url}"));
    if open && !output.json {
        let opener: &[&str] = if cfg!(target_os = "macos") {
            &["open"]
        } else if cfg!(windows) {
            &["rundll32", "url.dll,FileProtocolHandler"]
        } else {
            &["xdg-open"]
        };
        let _ = std::process::Command::new(opener[0])
            .args(&opener[1..])
            .arg(&url)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
    Ok(0)
}
