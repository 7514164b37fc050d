//! How the replies of the admin routes read in a shell.

use leasehold_api::admin::{
    FleetDeleted, IssuedKey, KeyList, KeyRow, ProjectDeleted, ProjectList, TenantAndKey,
    TenantCreated, TenantDeleted, TenantDetails, TenantList, UsageByDay,
};
use leasehold_api::text::printable;
use serde_json::Value;

use crate::table;

pub trait Prose {
    fn prose(&self) -> String;
}

impl Prose for TenantList {
    fn prose(&self) -> String {
        let rows = self.tenants.iter().map(|tenant| {
            [
                printable(&tenant.name),
                printable(&tenant.id),
                printable(&tenant.created_at),
            ]
        });
        table::listing("tenants", ["NAME", "ID", "CREATED_AT"], rows)
    }
}

impl Prose for TenantDetails {
    fn prose(&self) -> String {
        let limit = |quota: u64| match quota {
            0 => "no limit".to_owned(),
            _ => quota.to_string(),
        };
        let rows = [
            ("name", printable(&self.name)),
            ("id", printable(&self.id)),
            ("location", table::optional(self.location.as_deref())),
            ("projects", limit(self.quotas.projects)),
            ("keys", limit(self.quotas.keys)),
            ("calls_per_minute", limit(self.quotas.calls_per_minute)),
        ];
        table::align(rows.map(|(label, value)| [label.to_owned(), value]).into())
    }
}

impl Prose for TenantCreated {
    fn prose(&self) -> String {
        self.tenant.prose()
    }
}

impl Prose for TenantAndKey {
    fn prose(&self) -> String {
        self.tenant.prose()
    }
}

impl Prose for TenantDeleted {
    fn prose(&self) -> String {
        "Deleted.".to_owned()
    }
}

impl Prose for KeyList {
    fn prose(&self) -> String {
        let rows = self.keys.iter().map(|key| {
            [
                printable(&key.id),
                match &key.grant {
                    Some(grant) => printable(&format!("{} ({})", key.name, grant.client)),
                    None => printable(&key.name),
                },
                key.role.name().to_owned(),
                printable(&Value::from(key.projects.clone()).to_string()),
                table::optional(key.expires_at.as_deref()),
                table::optional(key.revoked_at.as_deref()),
            ]
        });
        let header = ["ID", "NAME", "ROLE", "PROJECTS", "EXPIRES_AT", "REVOKED_AT"];
        table::listing("keys", header, rows)
    }
}

impl Prose for IssuedKey {
    fn prose(&self) -> String {
        format!(
            "Key {} ({}), id {}. It is shown only now:\n{}",
            printable(&self.details.name),
            self.details.role.name(),
            printable(&self.details.id),
            printable(&self.key)
        )
    }
}

/// Only a revocation replies with one row.
impl Prose for KeyRow {
    fn prose(&self) -> String {
        let name = printable(&self.name);
        format!("Revoked {name}. It stops working everywhere within 30 s.")
    }
}

impl Prose for ProjectList {
    fn prose(&self) -> String {
        let rows = self
            .projects
            .iter()
            .map(|project| [printable(&project.name), printable(&project.active_at)]);
        table::listing("projects", ["NAME", "ACTIVE_AT"], rows)
    }
}

impl Prose for ProjectDeleted {
    fn prose(&self) -> String {
        "Deleted.".to_owned()
    }
}

impl Prose for FleetDeleted {
    fn prose(&self) -> String {
        "Deleted.".to_owned()
    }
}

impl Prose for UsageByDay {
    fn prose(&self) -> String {
        let rows = self.days.iter().map(|day| {
            [
                printable(&day.day),
                day.calls.to_string(),
                day.refused.to_string(),
            ]
        });
        table::listing("days", ["DAY", "CALLS", "REFUSED"], rows)
    }
}
