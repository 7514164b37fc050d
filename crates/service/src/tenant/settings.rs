//! A tenant's name, location hint and quotas.

use leasehold_api::admin::{OwnKey, Quotas, TenantAndKey, TenantChanges, TenantDetails};
use leasehold_api::key::{DEFAULT_TENANT, Identity};
use leasehold_api::{Invalid, Status};
use serde::{Deserialize, Serialize};

use super::{Answer, SetUp, Transaction, refuse};
use crate::Result;
use crate::sql::{Param, Sql};

const NEW_TENANT_QUOTAS: Quotas = Quotas {
    projects: 1_000,
    keys: 1_000,
    calls_per_minute: 60_000,
};
const QUOTA_MAX: u64 = 1_000_000_000;

/// This is stored as JSON, with the fields of [`Quotas`] in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Settings {
    pub name: String,
    pub location: Option<String>,
    pub quotas: Quotas,
}

impl Settings {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        match sql.query("SELECT body FROM settings", &[])?.first() {
            Some(row) => row.json(0),
            // The default tenant is its operator's own, and starts with no limits.
            None => Ok(Self {
                name: DEFAULT_TENANT.to_owned(),
                location: None,
                quotas: Quotas::default(),
            }),
        }
    }

    pub fn of_new_tenant(name: String, changes: &TenantChanges) -> Answer<Self> {
        let defaults = Self {
            name,
            location: None,
            quotas: NEW_TENANT_QUOTAS,
        };
        defaults.changed(changes)
    }

    fn changed(&self, changes: &TenantChanges) -> Answer<Self> {
        let location = match changes.location.as_deref() {
            None => self.location.clone(),
            Some("any") => None,
            Some(location) => Some(location.to_owned()),
        };
        let old = self.quotas;
        let quotas = Quotas {
            projects: quota("projects", changes.projects, old.projects)?,
            keys: quota("keys", changes.keys, old.keys)?,
            calls_per_minute: quota(
                "calls_per_minute",
                changes.calls_per_minute,
                old.calls_per_minute,
            )?,
        };
        Ok(Self {
            name: self.name.clone(),
            location,
            quotas,
        })
    }
}

fn quota(field: &str, given: Option<i64>, old: u64) -> Answer<u64> {
    match given.map(u64::try_from) {
        None => Ok(old),
        Some(Ok(quota @ 0..=QUOTA_MAX)) => Ok(quota),
        Some(_) => {
            let problem = format!("must be from 0, for no limit, to {QUOTA_MAX}");
            Err(Invalid::new(field, problem).into())
        }
    }
}

impl Transaction<'_> {
    pub(super) fn set_up(&mut self, name: String, changes: &TenantChanges) -> Answer<SetUp> {
        self.store_settings(Settings::of_new_tenant(name, changes)?)?;
        Ok(SetUp {
            tenant: self.details(),
        })
    }

    pub(super) fn update(&mut self, changes: &TenantChanges, is_operator: bool) -> Answer<()> {
        let settings = self.settings.changed(changes)?;
        if settings.quotas != self.settings.quotas && !is_operator {
            return refuse(Status::Denied, "Only the root secret changes quotas.");
        }
        Ok(self.store_settings(settings)?)
    }

    pub(super) fn show(&self, caller: &Identity) -> TenantAndKey {
        TenantAndKey {
            now: leasehold_api::time::format(self.now),
            tenant: self.details(),
            key: OwnKey {
                id: caller.id.clone(),
                name: caller.name.clone(),
                role: caller.role,
                projects: caller.projects.clone(),
            },
        }
    }

    fn store_settings(&mut self, settings: Settings) -> Result<()> {
        self.sql.execute(
            "INSERT OR REPLACE INTO settings VALUES (1, ?)",
            &[Param::Text(&serde_json::to_string(&settings)?)],
        )?;
        self.settings = settings;
        Ok(())
    }

    pub(super) fn details(&self) -> TenantDetails {
        TenantDetails {
            id: self.tenant.id.clone(),
            name: self.settings.name.clone(),
            location: self.settings.location.clone(),
            quotas: self.settings.quotas,
        }
    }
}
