//! Tenants' names and ids, which the default tenant keeps. Only the operator's calls read them.

use leasehold_api::admin::{NewTenant, TenantList, TenantRow};
use leasehold_api::key::DEFAULT_TENANT;
use leasehold_api::text::quoted;
use leasehold_api::{Invalid, Status, time};

use super::settings::Settings;
use super::{Answer, Registered, TenantId, Transaction, plain_name, refuse};
use crate::Result;
use crate::sql::Param;

/// A tenant's id is `t` and this many hex digits.
const ID_DIGITS: usize = 12;

impl Transaction<'_> {
    /// A name gets a new id each time, so the keys of a deleted tenant of that name stay dead.
    pub(super) fn register(&self, tenant: &NewTenant) -> Answer<Registered> {
        let name = plain_name(&tenant.name)?;
        // The new tenant's own object stores the settings. Checking them here keeps bad ones from
        // using the name up.
        Settings::of_new_tenant(name.clone(), &tenant.settings)?;
        if self.find_tenant(&name)?.is_some() {
            let message = format!("There is a tenant {name} already. Choose another name.");
            return refuse(Status::Conflict, message);
        }
        let digits: String = self.random.chars().take(ID_DIGITS).collect();
        let id = tenant.id.clone().unwrap_or(format!("t{digits}"));
        let is_digits = |digits: &str| {
            digits.len() == ID_DIGITS && digits.bytes().all(|it| it.is_ascii_hexdigit())
        };
        if !id.strip_prefix('t').is_some_and(is_digits) || self.find_tenant(&id)?.is_some() {
            return Err(Invalid::new("id", "is taken, or is no tenant's id; leave it out").into());
        }
        self.sql.execute(
            "INSERT INTO tenants VALUES (?, ?, ?)",
            &[Param::Text(&name), Param::Text(&id), self.now.into()],
        )?;
        Ok(Registered { id, name })
    }

    pub(super) fn resolve(&self, typed: &str) -> Answer<TenantId> {
        let Some(id) = self.find_tenant(&typed.trim().to_ascii_lowercase())? else {
            let message = format!(
                "There is no tenant {}. `leasehold admin tenant list` shows them.",
                quoted(typed)
            );
            return refuse(Status::NotFound, message);
        };
        Ok(TenantId { id })
    }

    pub(super) fn resolve_for_deletion(&self, typed: &str) -> Answer<TenantId> {
        let found = self.resolve(typed)?;
        if found.id == DEFAULT_TENANT {
            let problem = "is the default one, which cannot be deleted; delete its projects";
            return Err(Invalid::new("tenant", problem).into());
        }
        Ok(found)
    }

    pub(super) fn unregister(&self, id: &str) -> Result<()> {
        self.sql
            .execute("DELETE FROM tenants WHERE id = ?", &[id.into()])
    }

    pub(super) fn list_tenants(&self) -> Answer<TenantList> {
        let statement = "SELECT name, id, created_at FROM tenants ORDER BY name";
        let mut tenants = Vec::new();
        for row in self.sql.query(statement, &[])? {
            tenants.push(TenantRow {
                name: row.text(0)?.to_owned(),
                id: row.text(1)?.to_owned(),
                created_at: time::format(row.number(2)?),
            });
        }
        Ok(TenantList { tenants })
    }

    /// The id of the tenant with this name or id.
    fn find_tenant(&self, name_or_id: &str) -> Result<Option<String>> {
        if name_or_id == DEFAULT_TENANT {
            return Ok(Some(DEFAULT_TENANT.to_owned()));
        }
        let statement = "SELECT id FROM tenants WHERE name = ?1 OR id = ?1";
        match self.sql.query(statement, &[name_or_id.into()])?.first() {
            Some(row) => Ok(Some(row.text(0)?.to_owned())),
            None => Ok(None),
        }
    }
}
