//! What the tenant itself knows of its metrics.

use leasehold_api::key::Role;

use super::{AdminRequest, DAY_MS, Figures, Transaction};
use crate::Result;
use crate::sql::Param;

/// The front asks each of them, which must stay below the Free plan's limit on subrequests.
const RECENT_PROJECTS: u64 = 30;

impl Transaction<'_> {
    pub(super) fn figures(&self, request: &AdminRequest) -> Result<Figures> {
        let statement = "SELECT calls, refused FROM usage WHERE day = ?";
        let today = self.sql.query(statement, &[(self.now / DAY_MS).into()])?;
        let count = |column| today.first().map_or(Ok(0), |row| row.number(column));
        let mut keys = Vec::new();
        for role in [Role::Admin, Role::Agent, Role::Relay, Role::Viewer] {
            let statement =
                "SELECT count(*) FROM keys WHERE revoked_at = 0 AND body ->> '$.identity.role' = ?1
                AND coalesce(body ->> '$.identity.expires_at' > ?2, 1)";
            let rows = self
                .sql
                .query(statement, &[role.name().into(), self.now.into()])?;
            keys.push((role, rows.first().map_or(Ok(0), |row| row.number(0))?));
        }
        // No lease lasts longer than a day, so a project that has been idle for longer is left asleep.
        let recent =
            "SELECT name FROM projects WHERE active_at > ? ORDER BY active_at DESC LIMIT ?";
        let bounds = [self.now.saturating_sub(DAY_MS), RECENT_PROJECTS];
        Ok(Figures {
            admin: self.admin_for(request)?,
            tenant: self.settings.name.clone(),
            quotas: self.settings.quotas,
            calls_today: count(0)?,
            refused_today: count(1)?,
            projects: self.count_projects()?,
            recent: self.texts(recent, &bounds.map(Param::Number))?,
            keys,
        })
    }
}
