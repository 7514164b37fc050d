//! A tenant's name, location hint and quotas.

use leasehold_api::admin::{Operation, ROUTES};
use leasehold_api::args::Args;
use leasehold_api::key::{DEFAULT_TENANT, Identity};
use leasehold_api::{Invalid, Object, Outcome, Status};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Answer, Desk};
use crate::Result;
use crate::sql::{Param, Sql};

/// 0 means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Quotas {
    pub projects: u64,
    pub keys: u64,
    pub calls_per_minute: u64,
}

const NEW_TENANT: Quotas = Quotas {
    projects: 1_000,
    keys: 1_000,
    calls_per_minute: 60_000,
};
const QUOTA_MAX: u64 = 1_000_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Settings {
    name: String,
    pub location: Option<String>,
    pub quotas: Quotas,
}

impl Settings {
    /// The default tenant is its operator's own, and starts with no limits.
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let stored = sql
            .query("SELECT body FROM settings", &[])?
            .first()
            .map(|row| row.json(0))
            .transpose()?;
        Ok(stored.unwrap_or_else(|| Self {
            name: DEFAULT_TENANT.to_owned(),
            location: None,
            quotas: Quotas::default(),
        }))
    }

    pub fn new_tenant(name: String, args: &Args) -> std::result::Result<Self, Invalid> {
        Self {
            name,
            location: None,
            quotas: NEW_TENANT,
        }
        .with(args)
    }

    fn with(mut self, args: &Args) -> std::result::Result<Self, Invalid> {
        if let Some(location) = args.text("location") {
            self.location = Some(location.to_owned()).filter(|location| location != "any");
        }
        let Quotas {
            projects,
            keys,
            calls_per_minute,
        } = &mut self.quotas;
        for (name, quota) in [
            ("projects", projects),
            ("keys", keys),
            ("calls_per_minute", calls_per_minute),
        ] {
            if let Some(given) = args.integer(name) {
                let given = u64::try_from(given)
                    .ok()
                    .filter(|given| *given <= QUOTA_MAX);
                *quota = given.ok_or_else(|| {
                    Invalid::new(
                        name,
                        format!("must be from 0, for no limit, to {QUOTA_MAX}"),
                    )
                })?;
            }
        }
        Ok(self)
    }
}

impl Desk<'_> {
    /// The registry has checked `body` already.
    pub(super) fn found(&mut self, name: String, body: Object) -> Answer {
        let params = ROUTES
            .iter()
            .filter(|route| route.operation == Operation::CreateTenant)
            .flat_map(|route| route.body);
        match Args::read_params("", params, body).and_then(|args| Settings::new_tenant(name, &args))
        {
            Ok(settings) => self.store(settings).map(|()| self.described(Outcome::ok())),
            Err(invalid) => Ok(invalid.into()),
        }
    }

    pub(super) fn update(&mut self, caller: &Identity, operator: bool, args: &Args) -> Answer {
        match self.settings.clone().with(args) {
            Ok(settings) if settings.quotas != self.settings.quotas && !operator => Ok(
                Outcome::failure(Status::Denied, "Only the root secret changes quotas."),
            ),
            Ok(settings) => self.store(settings).map(|()| self.show(caller)),
            Err(invalid) => Ok(invalid.into()),
        }
    }

    fn store(&mut self, settings: Settings) -> Result<()> {
        self.sql.execute(
            "INSERT OR REPLACE INTO settings VALUES (1, ?)",
            &[Param::Text(&serde_json::to_string(&settings)?)],
        )?;
        self.settings = settings;
        Ok(())
    }

    pub(super) fn show(&self, caller: &Identity) -> Outcome {
        self.described(Outcome::ok()).with(
            "key",
            json!({"id": caller.id, "name": caller.name, "role": caller.role, "projects": caller.projects}),
        )
    }

    fn described(&self, outcome: Outcome) -> Outcome {
        let Settings {
            name,
            location,
            quotas,
        } = &self.settings;
        outcome.with(
            "tenant",
            json!({"id": self.tenant.id, "name": name, "location": location, "quotas": quotas}),
        )
    }
}
