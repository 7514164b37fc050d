//! What a tenant's object does: keys, quotas, usage and the list of projects. The default
//! tenant's also lists the others.
//!
//! No claim waits on it, but for the first of a key in a project: objects ask it every few seconds.

mod admission;
mod keys;
mod registry;
mod sessions;
mod settings;

use leasehold_api::admin::{Access, Operation, ROUTES};
use leasehold_api::args::Args;
use leasehold_api::key::{DEFAULT_TENANT, Identity, Role};
use leasehold_api::{Invalid, Object, Outcome, Status};
use leasehold_core::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::admission::{Rate, Report, Standing, Verdict};
pub use self::keys::KeyRef;
use self::settings::Settings;
use crate::sql::Sql;
use crate::{Result, store};

const MIGRATIONS: &[&[&str]] = &[&[
    "CREATE TABLE settings (id INTEGER PRIMARY KEY CHECK (id = 1), body TEXT NOT NULL) STRICT",
    "CREATE TABLE keys (id TEXT PRIMARY KEY, name TEXT NOT NULL, revoked_at INTEGER NOT NULL, hash TEXT NOT NULL,
        body TEXT NOT NULL) STRICT, WITHOUT ROWID",
    "CREATE TABLE projects (name TEXT PRIMARY KEY, created_at INTEGER NOT NULL, active_at INTEGER NOT NULL)
        STRICT, WITHOUT ROWID",
    "CREATE TABLE usage (day INTEGER PRIMARY KEY, calls INTEGER NOT NULL, refused INTEGER NOT NULL) STRICT",
    "CREATE TABLE codes (hash TEXT PRIMARY KEY, expires_at INTEGER NOT NULL, body TEXT NOT NULL) STRICT, WITHOUT ROWID",
    "CREATE TABLE sessions (hash TEXT PRIMARY KEY, key TEXT NOT NULL, expires_at INTEGER NOT NULL) STRICT, WITHOUT ROWID",
    "CREATE TABLE tenants (name TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, created_at INTEGER NOT NULL)
        STRICT, WITHOUT ROWID",
]];

/// What the front or another object asks. During a deploy they can be of different versions.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// An admin route. `operator` is true for the root secret.
    Admin {
        caller: Identity,
        operator: bool,
        operation: Operation,
        argument: String,
        body: Object,
    },
    /// Trades a one-time code for a token.
    Redeem {
        code: String,
    },
    /// Gets a [`Verdict`] in the field `verdict`.
    Report(Report),
    Location,
    /// Gets the `id` of the tenant with this name or id.
    Resolve {
        tenant: String,
    },
    /// Brings a new tenant's object into being.
    Found {
        name: String,
        body: Object,
    },
    /// Revokes every key, and gets the next `projects` to erase.
    Close,
    /// These projects have been erased.
    Forget {
        projects: Vec<String>,
    },
    Unregister {
        id: String,
    },
}

/// What only the host can supply.
pub struct Context<'a> {
    pub sql: &'a dyn Sql,
    pub now: Timestamp,
    pub secret: &'a str,
    /// 32 random hex digits.
    pub random: &'a str,
}

#[derive(Debug)]
pub struct Tenant {
    id: String,
    /// Calls in this minute. It need not be stored: an object that is this busy stays awake.
    window: (u64, u64),
}

/// A message being handled, inside its transaction.
struct Desk<'a> {
    tenant: &'a mut Tenant,
    sql: &'a dyn Sql,
    now: Timestamp,
    secret: &'a str,
    random: &'a str,
    settings: Settings,
}

/// A refusal is a result like any other; only storage failures are errors.
type Answer = Result<Outcome>;

pub fn revoked() -> Outcome {
    Outcome::failure(
        Status::Denied,
        "The key has been revoked or has expired. Ask an admin for another.",
    )
    .with("revoked", true)
}

impl Tenant {
    pub fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            window: (0, 0),
        }
    }

    pub fn handle(&mut self, context: &Context<'_>, message: Message) -> Answer {
        let Context {
            sql,
            now,
            secret,
            random,
        } = *context;
        // A deleted tenant's keys still carry a good MAC. They must not bring its storage back.
        let exists = !sql
            .query(
                "SELECT name FROM sqlite_master WHERE name = 'settings'",
                &[],
            )?
            .is_empty();
        if !exists && self.id != DEFAULT_TENANT && !matches!(message, Message::Found { .. }) {
            return Ok(if matches!(message, Message::Close) {
                Outcome::ok()
            } else {
                revoked()
            });
        }
        let (mut message, mut outcome) = (Some(message), revoked());
        sql.transaction(&mut || {
            store::migrate_to(sql, MIGRATIONS)?;
            let mut desk = Desk {
                settings: Settings::load(sql)?,
                tenant: self,
                sql,
                now,
                secret,
                random,
            };
            outcome = message
                .take()
                .map_or_else(|| Ok(revoked()), |message| desk.take(message))?;
            Ok(())
        })?;
        Ok(outcome)
    }
}

impl Desk<'_> {
    fn take(&mut self, message: Message) -> Answer {
        match message {
            Message::Admin {
                caller,
                operator,
                operation,
                argument,
                body,
            } => self.admin(&caller, operator, operation, &argument, body),
            Message::Redeem { code } => self.redeem(&code),
            Message::Report(report) => {
                Ok(Outcome::ok().with("verdict", serde_json::to_value(self.report(&report)?)?))
            }
            Message::Location => Ok(Outcome::ok().with("location", self.settings.location.clone())),
            Message::Resolve { tenant } => self.resolve(&tenant),
            Message::Found { name, body } => self.found(name, body),
            Message::Close => self.close(),
            Message::Forget { projects } => self.forget(&projects),
            Message::Unregister { id } => self.unregister(&id),
        }
    }

    fn admin(
        &mut self,
        caller: &Identity,
        operator: bool,
        operation: Operation,
        argument: &str,
        body: Object,
    ) -> Answer {
        let Some(route) = ROUTES.iter().find(|route| route.operation == operation) else {
            return Ok(revoked());
        };
        if !operator && !self.is_live(&KeyRef::of(caller))? {
            return Ok(revoked());
        }
        let needed = match route.access {
            Access::Operator if !operator => Some("the root secret"),
            Access::Admin if caller.role != Role::Admin || !caller.projects.is_empty() => {
                Some("an admin key for all projects")
            }
            Access::Member if caller.role == Role::Relay => Some("an admin, agent or viewer key"),
            _ => None,
        };
        if let Some(needed) = needed {
            return Ok(Outcome::failure(
                Status::Denied,
                format!("This needs {needed}."),
            ));
        }
        let args = match Args::read_params(route.path, route.body.iter(), body) {
            Ok(args) => args,
            Err(invalid) => return Ok(invalid.into()),
        };
        match operation {
            Operation::ListTenants => self.list_tenants(),
            Operation::CreateTenant => self.register(&args),
            Operation::DeleteTenant => self.resolve_for_deletion(argument),
            Operation::ShowTenant => Ok(self.show(caller)),
            Operation::UpdateTenant => self.update(caller, operator, &args),
            Operation::ListKeys => self.list_keys(),
            Operation::CreateKey => self.create_key(&args),
            Operation::RotateKey => self.rotate_key(argument),
            Operation::RevokeKey => self.revoke_key(argument),
            Operation::ListProjects => self.list_projects(caller),
            Operation::DeleteProject => self.find_project(argument),
            Operation::Usage => self.usage(),
            Operation::CreateCode => self.create_code(caller),
            Operation::EndSession => self.end_session(caller),
        }
    }
}

/// The `name` of a tenant or a key.
fn plain_name(args: &Args) -> std::result::Result<String, Invalid> {
    let name = args
        .text("name")
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase();
    match Identity::is_plain(&name) && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        true => Ok(name),
        false => Err(Invalid::new(
            "name",
            "takes 1 to 64 letters, digits, `-`, `_` and `.`, starting with a letter or digit",
        )),
    }
}

fn over_quota(what: &str, quota: u64, fix: &str) -> Outcome {
    let message = format!(
        "This tenant is at its quota of {quota} {what}. {fix}, or ask the operator to raise it."
    );
    Outcome::failure(Status::Unavailable, message).with(leasehold_api::outcome::RETRY_AFTER, 60)
}
