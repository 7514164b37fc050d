//! `leasehold admin`: the commands on the admin routes.

mod login;

use clap::{Args, Subcommand};
use leasehold_api::admin::{self, LOCATIONS, Operation};
use leasehold_api::key::Identity;
use leasehold_api::text::Row;
use leasehold_api::{Outcome, Status, names};
use serde_json::{Value, json};

pub use self::login::{dashboard, login, logout};
use super::output::Output;
use super::{table, with};
use crate::checkout::Checkouts;
use crate::link::Http;
use crate::server::{Address, Server};
use crate::settings::Settings;

#[derive(Args)]
pub struct Admin {
    #[command(subcommand)]
    command: Command,
    /// The tenant to act in, by name or id [default: the key's own]
    #[arg(long, global = true, value_parser = word)]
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
    Delete {
        #[arg(value_parser = word)]
        name: String,
    },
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
    Rotate {
        #[arg(value_name = "ID_OR_NAME", value_parser = word)]
        id: String,
    },
    /// End a key, within 30 s everywhere
    Revoke {
        #[arg(value_name = "ID_OR_NAME", value_parser = word)]
        id: String,
    },
}

#[derive(Subcommand)]
enum ProjectCommand {
    /// Most recently active first
    List,
    /// Delete a project's leases and history
    Delete {
        #[arg(value_parser = names::project)]
        name: String,
    },
}

/// It travels in a path or a header, where other text would mean something else.
fn word(typed: &str) -> Result<String, &'static str> {
    let word = typed.trim();
    let is_name = Identity::is_plain(word) && !word.starts_with('.');
    is_name
        .then(|| word.to_owned())
        .ok_or("names and ids are 1 to 64 letters, digits, `-`, `_` and `.`")
}

impl TenantSettings {
    fn json(&self) -> Value {
        json!({"location": self.location, "projects": self.max_projects, "keys": self.max_keys, "calls_per_minute": self.calls_per_minute})
    }
}

/// The checkout's server and project. On the local server the key is the root secret.
pub async fn admin_address(settings: &Settings) -> Result<(Address, String), Outcome> {
    let checkout = Checkouts::new(settings).select(None)?;
    let address = Server::choose(settings, checkout.server.as_deref())?
        .into_admin()?
        .address()
        .await?;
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

pub async fn run(
    settings: &Settings,
    Admin { command, tenant }: Admin,
    output: Output,
) -> Result<i32, Outcome> {
    let none = || (String::new(), Value::Null);
    let (operation, (argument, body)) = match command {
        Command::Tenant(TenantCommand::Create { name, settings }) => (
            Operation::CreateTenant,
            (String::new(), with(settings.json(), json!({"name": name}))),
        ),
        Command::Tenant(TenantCommand::List) => (Operation::ListTenants, none()),
        Command::Tenant(TenantCommand::Show) => (Operation::ShowTenant, none()),
        Command::Tenant(TenantCommand::Set(settings)) => {
            (Operation::UpdateTenant, (String::new(), settings.json()))
        }
        Command::Tenant(TenantCommand::Delete { name }) => {
            (Operation::DeleteTenant, (name, Value::Null))
        }
        Command::Key(KeyCommand::Create {
            name,
            role,
            projects,
            expires_in_days,
        }) => (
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
        Command::Project(ProjectCommand::Delete { name }) => {
            (Operation::DeleteProject, (name, Value::Null))
        }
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
        Operation::ListKeys => table::of_fields(
            result,
            "keys",
            ["id", "name", "role", "projects", "expires_at", "revoked_at"],
        ),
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
        Operation::RevokeKey => format!(
            "Revoked {}. It stops working everywhere within 30 s.",
            result.text("name")
        ),
        Operation::DeleteTenant | Operation::DeleteProject => "Deleted.".to_owned(),
        _ => {
            let (tenant, quotas) = (
                Row::from(outcome.get("tenant")),
                Row::from(&outcome.get("tenant")["quotas"]),
            );
            let fields =
                ["name", "id", "location"].map(|field| [field.to_owned(), tenant.text(field)]);
            let limit = |field: &str| {
                [
                    field.to_owned(),
                    if quotas.number(field) == 0 {
                        "no limit".to_owned()
                    } else {
                        quotas.text(field)
                    },
                ]
            };
            table::align(
                fields
                    .into_iter()
                    .chain(["projects", "keys", "calls_per_minute"].map(limit))
                    .collect(),
            )
        }
    }
}
