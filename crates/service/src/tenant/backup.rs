//! A tenant's own part of a backup: its settings, usage and keys, and the names of its projects.
//!
//! OAuth grants are left out. Their refresh tokens rotate, so a copy would be stale within the hour.

use leasehold_api::Invalid;
use leasehold_api::admin::{KeyRecord, TenantChanges, TenantPage, TenantRecords, TenantRestored};
use leasehold_api::key::{self, Identity};

use super::keys::{NOT_REVOKED, StoredKey, project_names};
use super::{Answer, Stop, Transaction, plain_name};
use crate::Result;
use crate::sql::Param;
use crate::store::NO_BOUND;

/// A page of keys must fit in the request that restores it.
const KEYS_A_PAGE: usize = 200;
const PROJECTS_A_PAGE: usize = 2_000;
const DAYS_MAX: usize = 1_000;
const SECRETS_MAX: usize = 100;
/// A cursor is one of these, and the first key or project of its page.
const KEYS: &str = "key:";
const PROJECTS: &str = "project:";

impl Transaction<'_> {
    pub(super) fn back_up(&self, from: Option<&str>) -> Answer<TenantPage> {
        let mut page = TenantPage::default();
        let Some(from) = from else {
            page.records = self.own_records()?;
            page.next = Some(KEYS.to_owned());
            return Ok(page);
        };
        if let Some(first) = from.strip_prefix(KEYS) {
            page.records.keys = self.keys_from(first)?;
            let next = page.records.keys.get(KEYS_A_PAGE);
            page.next = Some(next.map_or(PROJECTS.to_owned(), |key| format!("{KEYS}{}", key.id)));
            page.records.keys.truncate(KEYS_A_PAGE);
        } else if let Some(first) = from.strip_prefix(PROJECTS) {
            page.projects = self.projects_from(first, PROJECTS_A_PAGE + 1)?;
            page.next = page
                .projects
                .get(PROJECTS_A_PAGE)
                .map(|name| format!("{PROJECTS}{name}"));
            page.projects.truncate(PROJECTS_A_PAGE);
        } else {
            return Err(Invalid::new("from", "is not a page's `next`; start again").into());
        }
        Ok(page)
    }

    fn own_records(&self) -> Result<TenantRecords> {
        let mut usage = Vec::new();
        for row in self
            .sql
            .query("SELECT day, calls, refused FROM usage", &[])?
        {
            usage.push([row.number(0)?, row.number(1)?, row.number(2)?]);
        }
        Ok(TenantRecords {
            settings: Some(self.details()),
            signatures: (self.secrets.all().take(SECRETS_MAX))
                .map(|secret| key::seal(secret, "backup"))
                .collect(),
            usage,
            keys: Vec::new(),
        })
    }

    fn keys_from(&self, first: &str) -> Result<Vec<KeyRecord>> {
        let statement = "SELECT body, revoked_at, hash FROM keys
            WHERE id >= ? AND body -> '$.grant' IS NULL ORDER BY id LIMIT ?";
        let mut keys = Vec::new();
        for row in self.sql.query(
            statement,
            &[first.into(), Param::Number(KEYS_A_PAGE as u64 + 1)],
        )? {
            let StoredKey {
                identity,
                created_at,
                ..
            } = row.json(0)?;
            keys.push(KeyRecord {
                id: identity.id,
                name: identity.name,
                role: identity.role,
                projects: identity.projects,
                created_at,
                expires_at: identity.expires_at,
                revoked_at: Some(row.number(1)?).filter(|at| *at != NOT_REVOKED),
                hash: row.text(2)?.to_owned(),
            });
        }
        Ok(keys)
    }

    pub(super) fn restore(
        &mut self,
        records: TenantRecords,
        is_operator: bool,
    ) -> Answer<TenantRestored> {
        if records.keys.len() > KEYS_A_PAGE
            || records.usage.len() > DAYS_MAX
            || records.signatures.len() > SECRETS_MAX
        {
            return Err(not_a_backup());
        }
        let is_ours = |signature: &String| self.secrets.unseal(signature).is_some();
        let mut restored = TenantRestored {
            lacks_secret: !records.signatures.iter().all(is_ours),
            ..TenantRestored::default()
        };
        if let Some(tenant) = records.settings {
            // Quotas and the bill are the operator's.
            let quota = |quota: u64| i64::try_from(quota).ok().filter(|_| is_operator);
            let changes = TenantChanges {
                location: tenant
                    .location
                    .filter(|it| leasehold_api::admin::LOCATIONS.contains(&it.as_str())),
                projects: quota(tenant.quotas.projects),
                keys: quota(tenant.quotas.keys),
                calls_per_minute: quota(tenant.quotas.calls_per_minute),
            };
            self.update(&changes, is_operator)?;
        }
        for day in records.usage.iter().filter(|_| is_operator) {
            self.sql.execute(
                "INSERT INTO usage VALUES (?1, ?2, ?3)
                    ON CONFLICT DO UPDATE SET calls = max(calls, ?2), refused = max(refused, ?3)",
                &day.map(|number| number.min(NO_BOUND / 2).into()),
            )?;
        }
        for key in records.keys {
            self.restore_key(key, &mut restored)?;
        }
        Ok(restored)
    }

    /// A key that is known here keeps its present text, and a revocation on either side stands.
    fn restore_key(&self, key: KeyRecord, restored: &mut TenantRestored) -> Answer<()> {
        if key::tenant_of(&key.id) != Some(&self.tenant.id) || key.hash.len() > 64 {
            return Err(not_a_backup());
        }
        if !self
            .texts("SELECT id FROM keys WHERE id = ?", &[Param::Text(&key.id)])?
            .is_empty()
        {
            if key.revoked_at.is_some() {
                self.revoke(&key.id)?;
            }
            return Ok(());
        }
        let identity = Identity {
            tenant: self.tenant.id.clone(),
            id: key.id,
            projects: project_names(&key.projects)?,
            expires_at: key.expires_at,
            ..Identity::named(&plain_name(&key.name)?, key.role)
        };
        let ended_at = key
            .revoked_at
            .or(key.expires_at.filter(|at| *at <= self.now));
        let stored = StoredKey {
            identity,
            created_at: key.created_at.min(self.now),
            grant: None,
        };
        if let Some(at) = ended_at {
            return Ok(self.store_key(&stored, &key.hash, at.min(self.now).max(1))?);
        }
        match self.check_name_and_quota(&key.name) {
            Ok(()) => {
                self.store_key(&stored, &key.hash, NOT_REVOKED)?;
                restored.keys.push(stored.into_row(NOT_REVOKED));
            }
            Err(Stop::Refused(_)) => restored.left_out.push(key.name),
            Err(failed) => return Err(failed),
        }
        Ok(())
    }
}

fn not_a_backup() -> Stop {
    Invalid::new("records", "are not a page of this tenant's backup").into()
}
