//! What projects report to their tenant, and what it then allows them.

use leasehold_api::key::Identity;
use leasehold_api::outcome::quoted;
use leasehold_api::wire::FLEET;
use leasehold_api::{Outcome, Status, names, time};
use leasehold_core::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Answer, Desk, KeyRef, over_quota};
use crate::Result;
use crate::sql::Param;
use crate::store::DAY_MS;

const MINUTE_MS: u64 = 60_000;
const USAGE_DAYS: u64 = 400;
/// Projects that one request erases, below the Free plan's limit on subrequests.
const ERASED_AT_ONCE: u64 = 40;

/// Whether the reporting project exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It has only been read or watched, so it stores nothing and is not listed.
    Blank,
    /// Its first write is waiting for room in the quota.
    Founding,
    #[default]
    Stored,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// Empty for the fleet, and for the front when it only asks about a key.
    pub project: String,
    #[serde(default)]
    pub standing: Standing,
    pub keys: Vec<KeyRef>,
    /// Since the last report.
    pub calls: u64,
    pub refused: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Verdict {
    /// Those of the report's keys that are live.
    pub live: Vec<KeyRef>,
    /// Set if the tenant has no room for this project.
    pub refusal: Option<Outcome>,
    pub rate: Option<Rate>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rate {
    pub per_minute: u64,
    /// By all the tenant's objects, as far as they have reported.
    pub used: u64,
    pub resets_at: Timestamp,
}

impl Desk<'_> {
    pub(super) fn report(&mut self, report: &Report) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        for key in &report.keys {
            verdict.live.extend(self.is_live(key)?.then(|| key.clone()));
        }
        if report.project != FLEET && report.standing != Standing::Blank && !verdict.live.is_empty()
        {
            verdict.refusal = self.admit(report)?;
        }
        if report.calls + report.refused > 0 {
            self.sql.execute(
                "INSERT INTO usage VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET calls = calls + ?2, refused = refused + ?3",
                &[(self.now / DAY_MS).into(), report.calls.into(), report.refused.into()],
            )?;
            self.sql.execute(
                "DELETE FROM usage WHERE day < ?",
                &[(self.now / DAY_MS).saturating_sub(USAGE_DAYS).into()],
            )?;
        }
        let (minute, (counted, used)) = (self.now / MINUTE_MS, self.tenant.window);
        let used = if counted == minute { used } else { 0 } + report.calls;
        self.tenant.window = (minute, used);
        let per_minute = self.settings.quotas.calls_per_minute;
        verdict.rate = (per_minute > 0).then_some(Rate {
            per_minute,
            used,
            resets_at: (minute + 1) * MINUTE_MS,
        });
        Ok(verdict)
    }

    /// Lists a project on its first write. Returns the refusal if there is no room for it.
    fn admit(&self, report: &Report) -> Result<Option<Outcome>> {
        let (name, quota) = (Param::Text(&report.project), self.settings.quotas.projects);
        if let Some(known) = self
            .sql
            .query("SELECT active_at FROM projects WHERE name = ?", &[name])?
            .first()
        {
            if report.calls > 0 && known.number(0)? + MINUTE_MS <= self.now {
                self.sql.execute(
                    "UPDATE projects SET active_at = ? WHERE name = ?",
                    &[self.now.into(), name],
                )?;
            }
            return Ok(None);
        }
        // One that was written to while being deleted is listed in any case, or nothing could erase it.
        if report.standing == Standing::Founding && quota > 0 && self.count_projects()? >= quota {
            return Ok(Some(over_quota("projects", quota, "Delete one")));
        }
        self.sql
            .execute(
                "INSERT INTO projects VALUES (?1, ?2, ?2)",
                &[name, self.now.into()],
            )
            .map(|()| None)
    }

    fn count_projects(&self) -> Result<u64> {
        self.sql
            .query("SELECT count(*) FROM projects", &[])?
            .first()
            .map_or(Ok(0), |row| row.number(0))
    }

    pub(super) fn list_projects(&self, caller: &Identity) -> Answer {
        let rows = self.sql.query(
            "SELECT name, created_at, active_at FROM projects WHERE ?1 = '[]' OR name IN (SELECT value FROM json_each(?1))
                ORDER BY active_at DESC, name LIMIT 5001",
            &[Param::Text(&serde_json::to_string(&caller.projects)?)],
        )?;
        let projects = rows.iter().take(5_000).map(|row| Ok(json!({"name": row.text(0)?, "created_at": time::format(row.number(1)?), "active_at": time::format(row.number(2)?)})));
        Ok(Outcome::ok()
            .with("projects", projects.collect::<Result<Vec<_>>>()?)
            .with("truncated", rows.len() > 5_000))
    }

    /// The first step of a deletion. The project stays listed until it has been erased.
    pub(super) fn find_project(&self, typed: &str) -> Answer {
        let name = match names::project(typed) {
            Ok(name) => name,
            Err(invalid) => return Ok(invalid.into()),
        };
        Ok(
            match self
                .sql
                .query(
                    "SELECT 1 FROM projects WHERE name = ?",
                    &[Param::Text(&name)],
                )?
                .is_empty()
            {
                true => Outcome::failure(
                    Status::NotFound,
                    format!(
                        "This tenant has no project {}. `leasehold admin project list` shows them.",
                        quoted(&name)
                    ),
                ),
                false => Outcome::ok().with("project", name),
            },
        )
    }

    pub(super) fn close(&self) -> Answer {
        self.sql.execute("DELETE FROM keys", &[])?;
        self.sql.execute("DELETE FROM codes", &[])?;
        let rows = self.sql.query(
            "SELECT name FROM projects LIMIT ?",
            &[ERASED_AT_ONCE.into()],
        )?;
        Ok(Outcome::ok().with(
            "projects",
            rows.iter()
                .map(|row| row.text(0))
                .collect::<Result<Vec<_>>>()?,
        ))
    }

    pub(super) fn forget(&self, projects: &[String]) -> Answer {
        projects.iter().try_for_each(|name| {
            self.sql
                .execute("DELETE FROM projects WHERE name = ?", &[Param::Text(name)])
        })?;
        Ok(Outcome::ok().with("remaining", self.count_projects()?))
    }

    pub(super) fn usage(&self) -> Answer {
        let rows = self.sql.query(
            "SELECT day, calls, refused FROM usage ORDER BY day DESC",
            &[],
        )?;
        let date = |day: u64| {
            time::format(day * DAY_MS)
                .chars()
                .take(10)
                .collect::<String>()
        };
        let days = rows
            .iter()
            .map(|row| Ok(json!({"day": date(row.number(0)?), "calls": row.number(1)?, "refused": row.number(2)?})));
        Ok(Outcome::ok().with("days", days.collect::<Result<Vec<_>>>()?))
    }
}
