//! Tenants' names and ids, kept by the default tenant. Only the root secret's admin calls read it.

use leasehold_api::args::Args;
use leasehold_api::key::DEFAULT_TENANT;
use leasehold_api::outcome::quoted;
use leasehold_api::{Invalid, Outcome, Status, time};
use serde_json::json;

use super::settings::Settings;
use super::{Answer, Desk, plain_name};
use crate::Result;
use crate::sql::Param;

impl Desk<'_> {
    /// A new name gets a new id, so the keys of a deleted tenant of that name stay dead.
    pub(super) fn register(&self, args: &Args) -> Answer {
        let name = match plain_name(args)
            .and_then(|name| Settings::new_tenant(name.clone(), args).map(|_| name))
        {
            Ok(name) => name,
            Err(invalid) => return Ok(invalid.into()),
        };
        if self.resolve(&name)?.status() == Status::Ok {
            return Ok(Outcome::failure(
                Status::Conflict,
                format!("There is a tenant {name} already. Choose another name."),
            ));
        }
        let id: String = "t".chars().chain(self.random.chars().take(12)).collect();
        self.sql.execute(
            "INSERT INTO tenants VALUES (?, ?, ?)",
            &[Param::Text(&name), Param::Text(&id), self.now.into()],
        )?;
        Ok(Outcome::ok().with("id", id).with("name", name))
    }

    pub(super) fn resolve(&self, typed: &str) -> Answer {
        let tenant = typed.trim().to_ascii_lowercase();
        if tenant == DEFAULT_TENANT {
            return Ok(Outcome::ok().with("id", DEFAULT_TENANT));
        }
        Ok(
            match self
                .sql
                .query(
                    "SELECT id FROM tenants WHERE name = ?1 OR id = ?1",
                    &[Param::Text(&tenant)],
                )?
                .first()
            {
                Some(row) => Outcome::ok().with("id", row.text(0)?),
                None => Outcome::failure(
                    Status::NotFound,
                    format!(
                        "There is no tenant {}. `leasehold admin tenant list` shows them.",
                        quoted(typed)
                    ),
                ),
            },
        )
    }

    pub(super) fn resolve_for_deletion(&self, typed: &str) -> Answer {
        let found = self.resolve(typed)?;
        Ok(if found.get("id") == DEFAULT_TENANT {
            Invalid::new(
                "tenant",
                "is the default one, which cannot be deleted; delete its projects",
            )
            .into()
        } else {
            found
        })
    }

    pub(super) fn unregister(&self, id: &str) -> Answer {
        self.sql
            .execute("DELETE FROM tenants WHERE id = ?", &[id.into()])
            .map(|()| Outcome::ok())
    }

    pub(super) fn list_tenants(&self) -> Answer {
        let rows = self.sql.query(
            "SELECT name, id, created_at FROM tenants ORDER BY name",
            &[],
        )?;
        let tenants = rows.iter().map(|row| {
            Ok(json!({"name": row.text(0)?, "id": row.text(1)?, "created_at": time::format(row.number(2)?)}))
        });
        Ok(Outcome::ok().with("tenants", tenants.collect::<Result<Vec<_>>>()?))
    }
}
