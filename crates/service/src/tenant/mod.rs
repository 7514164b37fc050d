//! What a tenant's object does: keys, quotas, usage and the list of projects. The default
//! tenant's object also lists the other tenants.
//!
//! A call waits for it only to have its key checked. Objects report their calls afterwards.

mod backup;
mod grants;
mod invites;
mod keys;
mod message;
mod metrics;
mod projects;
mod registry;
mod routes;
mod sessions;
mod settings;
mod usage;

use leasehold_api::admin::CreateTenant;
use leasehold_api::key::{DEFAULT_TENANT, Identity, Secrets};
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_core::Timestamp;

pub use self::message::{
    AdminRequest, Consent, Eviction, Figures, GrantCode, LocationHint, Message, ProjectsToErase,
    Registered, Remaining, SetUp, TenantId, TokenRequest, Tokens, VerdictReply,
};
use self::settings::Settings;
use self::usage::CallsInMinute;
use crate::admission::{Report, Verdict, revoked, try_again_in};
use crate::sql::{Param, Sql};
use crate::store::migrate_to;
use crate::{Error, Result};

const MINUTE_MS: u64 = 60_000;
const DAY_MS: u64 = 24 * 60 * MINUTE_MS;

// SQLite stores the text of these statements, so their layout stays as it is.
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
], &[
    "CREATE TABLE invites (hash TEXT PRIMARY KEY, expires_at INTEGER NOT NULL, body TEXT NOT NULL) STRICT, WITHOUT ROWID",
]];

/// What only the host can supply.
pub struct Context<'a> {
    pub sql: &'a dyn Sql,
    pub now: Timestamp,
    pub secrets: Secrets<'a>,
    /// 32 random hex digits, which are new for each message.
    pub random: &'a str,
}

#[derive(Debug)]
pub struct Tenant {
    id: String,
    /// It need not be stored, because an object that is busy enough for it to matter stays awake.
    calls: CallsInMinute,
}

/// A message being handled, inside its transaction.
struct Transaction<'a> {
    tenant: &'a mut Tenant,
    sql: &'a dyn Sql,
    now: Timestamp,
    secrets: Secrets<'a>,
    random: &'a str,
    settings: Settings,
}

/// Why a handler gives no reply.
enum Stop {
    /// This is a result like any other, so what was written before it is kept.
    Refused(Outcome),
    /// The transaction is rolled back.
    Failed(Error),
}

type Answer<T> = std::result::Result<T, Stop>;

impl From<Outcome> for Stop {
    fn from(refusal: Outcome) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Invalid> for Stop {
    fn from(invalid: Invalid) -> Self {
        Self::Refused(invalid.into())
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<serde_json::Error> for Stop {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl Tenant {
    pub fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            calls: CallsInMinute::default(),
        }
    }

    /// Handles a message in one transaction. Only a failure of storage is an error.
    pub fn handle(&mut self, context: &Context<'_>, message: Message) -> Result<Outcome> {
        let sql = context.sql;
        // A deleted tenant's keys still carry a good MAC. They must not bring its storage back.
        if !self.is_default() && !has_tables(sql)? {
            match message {
                Message::SetUp { .. } => {}
                Message::Close => return Ok(Outcome::ok()),
                _ => return Ok(revoked()),
            }
        }
        let mut message = Some(message);
        let mut outcome = None;
        sql.transaction(&mut || {
            if let Some(message) = message.take() {
                outcome = Some(self.run(context, message)?);
            }
            Ok(())
        })?;
        outcome.ok_or_else(|| Error::Sql("the transaction did not run".to_owned()))
    }

    fn run(&mut self, context: &Context<'_>, message: Message) -> Result<Outcome> {
        migrate_to(context.sql, MIGRATIONS)?;
        let mut transaction = Transaction {
            tenant: self,
            sql: context.sql,
            now: context.now,
            secrets: context.secrets,
            random: context.random,
            settings: Settings::load(context.sql)?,
        };
        match transaction.answer(message) {
            Ok(outcome) | Err(Stop::Refused(outcome)) => Ok(outcome),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    fn is_default(&self) -> bool {
        self.id == DEFAULT_TENANT
    }
}

impl Transaction<'_> {
    fn answer(&mut self, message: Message) -> Answer<Outcome> {
        Ok(match message {
            Message::Admin(request) => self.admin(request)?,
            Message::Redeem { code } => Outcome::of(&self.redeem(&code)?),
            Message::RedeemTicket { ticket } => Outcome::of(&self.redeem_ticket(&ticket)?),
            Message::Join(join) => Outcome::of(&self.join(&join)?),
            Message::Consent(consent) => Outcome::of(&self.consent(*consent)?),
            Message::Token(request) => Outcome::of(&self.token(&request)?),
            Message::Report(report) => Outcome::of(&VerdictReply {
                verdict: self.verdict(&report)?,
            }),
            Message::Location => Outcome::of(&LocationHint {
                location: self.settings.location.clone(),
            }),
            Message::Resolve { tenant } => Outcome::of(&self.resolve(&tenant)?),
            Message::SetUp { name, body } => {
                let tenant = routes::read::<CreateTenant>(body)?;
                Outcome::of(&self.set_up(name, &tenant.settings)?)
            }
            Message::Close => Outcome::of(&self.close()?),
            Message::Forget { projects } => Outcome::of(&self.forget(&projects)?),
            Message::Unregister { id } => {
                self.unregister(&id)?;
                Outcome::ok()
            }
        })
    }

    /// The first column of each row.
    fn texts(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Vec<String>> {
        let rows = self.sql.query(statement, params)?;
        rows.iter().map(|row| Ok(row.text(0)?.to_owned())).collect()
    }

    fn verdict(&mut self, report: &Report) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        for key in &report.keys {
            if self.is_live(key)? {
                verdict.live.push(key.clone());
            }
        }
        if !verdict.live.is_empty() {
            verdict.refusal = self.keep_listed(report)?;
        }
        self.record_usage(report)?;
        verdict.rate = self.rate_after(report.calls.saturating_sub(report.late));
        Ok(verdict)
    }
}

fn has_tables(sql: &dyn Sql) -> Result<bool> {
    let statement = "SELECT name FROM sqlite_master WHERE name = 'settings'";
    Ok(!sql.query(statement, &[])?.is_empty())
}

/// The name of a tenant or a key, in its stored form.
fn plain_name(typed: &str) -> Answer<String> {
    let name = typed.trim().to_ascii_lowercase();
    if !Identity::is_plain(&name) || !name.starts_with(|first: char| first.is_ascii_alphanumeric())
    {
        let problem = "takes 1 to 64 Latin letters, digits, `-`, `_` and `.`, with no spaces, starting with a letter or digit";
        return Err(Invalid::new("name", problem).into());
    }
    Ok(name)
}

fn refuse<T>(status: Status, message: impl Into<String>) -> Answer<T> {
    Err(Outcome::failure(status, message).into())
}

fn over_quota(what: &str, quota: u64, fix: &str) -> Outcome {
    let message = format!(
        "This tenant is at its quota of {quota} {what}. {fix}, or ask the operator to raise it."
    );
    try_again_in(60, message)
}
