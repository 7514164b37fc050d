//! The grammar of `leasehold admin`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use leasehold_api::admin::{LOCATIONS, TenantChanges};
use leasehold_api::key::Identity;
use leasehold_api::names;
use leasehold_api::wire::FLEET;

use crate::arguments::integer;

#[derive(Args)]
pub struct Admin {
    #[command(subcommand)]
    pub command: Command,
    /// The tenant to act in, by name or id [default: the key's own]
    #[arg(long, global = true, value_parser = word)]
    pub tenant: Option<String>,
}

impl Admin {
    /// The project or fleet that the command names.
    pub fn target(&self) -> Option<String> {
        match &self.command {
            Command::Project(ProjectCommand::Reset { name } | ProjectCommand::Delete { name }) => {
                Some(name.clone())
            }
            Command::Fleet(_) => Some(FLEET.to_owned()),
            _ => None,
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Create, change and delete tenants
    #[command(subcommand)]
    Tenant(TenantCommand),
    /// Create, rotate and revoke keys
    #[command(subcommand)]
    Key(KeyCommand),
    /// List, reset and delete projects
    #[command(subcommand)]
    Project(ProjectCommand),
    /// Reset or delete what the server keeps of the tenant's devices
    #[command(subcommand)]
    Fleet(FleetCommand),
    /// Show calls by UTC day
    Usage,
    /// On a new deployment: make a tenant and your own keys, from the root secret, which is not stored
    Bootstrap(super::bootstrap::Options),
    /// Write the whole server to a file, or one tenant with --tenant or that tenant's key
    Backup {
        /// It gets mode 600
        file: PathBuf,
    },
    /// Bring a backup's tenants, keys and projects back, or with --tenant those of one
    Restore(crate::backup::RestoreOptions),
    /// Give the server on this machine a new root secret; stored keys go on working
    RotateSecret,
}

#[derive(Subcommand)]
pub enum TenantCommand {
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

#[derive(Subcommand)]
pub enum FleetCommand {
    /// End every device's lease and call, even if the fleet cannot load; keeps the history
    Reset,
    /// Delete the devices' leases and history; relays report the devices again
    Delete,
}

#[derive(Args)]
pub struct TenantSettings {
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
pub enum KeyCommand {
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
    /// End a key, within 30 s everywhere, with its OAuth grants and open invitations
    Revoke {
        /// End its leases and devices too
        #[arg(long)]
        release: bool,
        #[arg(value_name = "ID_OR_NAME", value_parser = word)]
        id: String,
    },
}

#[derive(Subcommand)]
pub enum ProjectCommand {
    /// Most recently active first
    List,
    /// End every lease, even if the project cannot load; keeps the history and the board
    Reset {
        #[arg(value_parser = names::project)]
        name: String,
    },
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
    if !is_name {
        return Err("names and ids are 1 to 64 letters, digits, `-`, `_` and `.`");
    }
    Ok(word.to_owned())
}

impl From<TenantSettings> for TenantChanges {
    fn from(settings: TenantSettings) -> Self {
        Self {
            location: settings.location,
            projects: settings.max_projects.map(integer),
            keys: settings.max_keys.map(integer),
            calls_per_minute: settings.calls_per_minute.map(integer),
        }
    }
}
