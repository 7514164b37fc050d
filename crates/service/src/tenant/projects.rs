//! The list of a tenant's projects. Objects cannot be enumerated, so only a listed one can be
//! found again and erased.

use leasehold_api::admin::{ProjectDeleted, ProjectList, ProjectRow};
use leasehold_api::key::Identity;
use leasehold_api::scopes::{self, Scope};
use leasehold_api::text::quoted;
use leasehold_api::wire::FLEET;
use leasehold_api::{Outcome, Status, names, time};

use super::{Answer, MINUTE_MS, ProjectsToErase, Remaining, Transaction, over_quota, refuse};
use crate::Result;
use crate::admission::{Report, Standing};
use crate::sql::Param;

const LISTED_MAX: usize = 5_000;
/// One request erases this many projects, which is below the Free plan's limit on subrequests.
const ERASED_AT_ONCE: usize = 40;

impl Transaction<'_> {
    /// Lists a project on its first write, and notes its activity after that. Returns the refusal
    /// if there is no room for it.
    pub(super) fn keep_listed(&self, report: &Report) -> Result<Option<Outcome>> {
        if report.project == FLEET || report.standing == Standing::Blank {
            return Ok(None);
        }
        let name = Param::Text(&report.project);
        let statement = "SELECT active_at FROM projects WHERE name = ?";
        if let Some(listed) = self.sql.query(statement, &[name])?.first() {
            if report.calls > 0 && listed.number(0)? + MINUTE_MS <= self.now {
                self.sql.execute(
                    "UPDATE projects SET active_at = ? WHERE name = ?",
                    &[self.now.into(), name],
                )?;
            }
            return Ok(None);
        }
        // A project that has data already was written to while it was being deleted. It is listed
        // even past the quota, or nothing could erase it.
        if report.standing == Standing::NeedsRoom
            && let Some(refusal) = self.lack_of_room(&report.project)?
        {
            return Ok(Some(refusal));
        }
        self.sql.execute(
            "INSERT INTO projects VALUES (?1, ?2, ?2)",
            &[name, self.now.into()],
        )?;
        Ok(None)
    }

    /// The wider scopes use up none of the quota of projects.
    fn lack_of_room(&self, project: &str) -> Result<Option<Outcome>> {
        let statement = "SELECT count(*) FROM projects WHERE name LIKE ?1 || '%' OR name = ?2";
        let names = [scopes::MACHINE_PREFIX, scopes::TENANT_PROJECT].map(Param::Text);
        let rows = self.sql.query(statement, &names)?;
        let wider = rows.first().map_or(Ok(0), |row| row.number(0))?;
        let quota = self.settings.quotas.projects;
        Ok(match Scope::of_project(project) {
            Scope::Project if quota > 0 && self.count_projects()? >= quota + wider => {
                Some(over_quota("projects", quota, "Delete one"))
            }
            Scope::Machine if wider >= scopes::MACHINES => Some(over_quota(
                "machines",
                scopes::MACHINES,
                "Delete the project of one",
            )),
            _ => None,
        })
    }

    pub(super) fn list_projects(&self, caller: &Identity) -> Answer<ProjectList> {
        let allowed = serde_json::to_string(&caller.projects)?;
        let rows = self.sql.query(
            "SELECT name, created_at, active_at FROM projects
                WHERE ?1 = '[]' OR name IN (SELECT value FROM json_each(?1))
                ORDER BY active_at DESC, name LIMIT ?2",
            &[Param::Text(&allowed), Param::Number(LISTED_MAX as u64 + 1)],
        )?;
        let mut projects = Vec::new();
        for row in rows.iter().take(LISTED_MAX) {
            projects.push(ProjectRow {
                name: row.text(0)?.to_owned(),
                created_at: time::format(row.number(1)?),
                active_at: time::format(row.number(2)?),
            });
        }
        Ok(ProjectList {
            projects,
            truncated: rows.len() > LISTED_MAX,
        })
    }

    /// The first step of a deletion. The project stays listed until the front has erased it.
    pub(super) fn find_for_deletion(&self, typed: &str) -> Answer<ProjectDeleted> {
        let project = names::project(typed)?;
        let statement = "SELECT 1 FROM projects WHERE name = ?";
        let rows = self.sql.query(statement, &[Param::Text(&project)])?;
        if rows.is_empty() {
            let message = format!(
                "This tenant has no project {}. `leasehold admin project list` shows them.",
                quoted(&project)
            );
            return refuse(Status::NotFound, message);
        }
        Ok(ProjectDeleted { project })
    }

    /// The first step of the tenant's deletion. With its keys gone, no new project can appear.
    pub(super) fn close(&self) -> Result<ProjectsToErase> {
        self.sql.execute("DELETE FROM keys", &[])?;
        self.sql.execute("DELETE FROM codes", &[])?;
        self.sql.execute("DELETE FROM invites", &[])?;
        self.sql.execute("DELETE FROM sessions", &[])?;
        let projects = self.projects_from("", ERASED_AT_ONCE)?;
        Ok(ProjectsToErase { projects })
    }

    /// In the order of their names.
    pub(super) fn projects_from(&self, first: &str, limit: usize) -> Result<Vec<String>> {
        let statement = "SELECT name FROM projects WHERE name >= ? ORDER BY name LIMIT ?";
        self.texts(statement, &[first.into(), Param::Number(limit as u64)])
    }

    pub(super) fn forget(&self, projects: &[String]) -> Result<Remaining> {
        for name in projects {
            let statement = "DELETE FROM projects WHERE name = ?";
            self.sql.execute(statement, &[Param::Text(name)])?;
        }
        Ok(Remaining {
            remaining: self.count_projects()?,
        })
    }

    pub(super) fn count_projects(&self) -> Result<u64> {
        let rows = self.sql.query("SELECT count(*) FROM projects", &[])?;
        rows.first().map_or(Ok(0), |row| row.number(0))
    }
}
