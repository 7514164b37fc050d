//! Chooses an agent's next task.

use std::collections::BTreeSet;

use leasehold_api::board::{BusyPath, Dependency, StartedTask, Task, TaskStatus};
use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::lists::cut_aside;
use leasehold_api::{Outcome, Status};
use leasehold_core::Resource;
use leasehold_sql::Result;

use super::StoredTask;
use crate::Board;
use crate::board::is_addressed;
use crate::fields::resources;
use crate::store::{Columns, Kind, Stored};

/// How many of the most urgent ready tasks are searched for a free one.
const LOOKED_AT: u64 = 200;

/// What is in a task's way, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    None,
    /// Another agent has a task in progress on its paths.
    OtherTask,
    /// Another agent has a lease on its paths.
    Lease,
}

/// The task that an agent would get.
pub struct NextTask {
    found: Stored<StoredTask>,
    obstacle: Obstacle,
    waiting_on: BTreeSet<BusyPath>,
}

impl NextTask {
    /// Whether another agent holds a lease on its paths. If so, that is true of every ready task.
    pub fn is_leased(&self) -> bool {
        self.obstacle == Obstacle::Lease
    }

    pub fn paths(&self) -> Vec<Resource> {
        resources(&self.found.record.task.paths)
    }

    pub fn title(&self) -> &str {
        &self.found.record.task.title
    }
}

impl Board<'_> {
    /// Finds the task that the agent would get, and changes nothing.
    pub fn next_task(&self, me: &str) -> Result<Option<NextTask>> {
        let ready = self.sql.query(
            "SELECT number FROM open_tasks AS task WHERE rank > '' AND NOT EXISTS
                (SELECT 1 FROM json_each(task.needs) CROSS JOIN open_tasks ON open_tasks.id = value)
                ORDER BY rank LIMIT ?",
            &[LOOKED_AT.into()],
        )?;
        let mut best: Option<NextTask> = None;
        for row in ready {
            let next = self.assess(me, self.get(row.number(0)?)?)?;
            if next.obstacle == Obstacle::None {
                return Ok(Some(next));
            }
            if best
                .as_ref()
                .is_none_or(|best| next.obstacle < best.obstacle)
            {
                best = Some(next);
            }
            if self.team.work().is_spent() {
                break;
            }
        }
        Ok(best)
    }

    fn assess(&self, me: &str, found: Stored<StoredTask>) -> Result<NextTask> {
        let paths = resources(&found.record.task.paths);
        let mut obstacle = Obstacle::Lease;
        let mut waiting_on = self.leased_by_others(me, &paths);
        if waiting_on.is_empty() {
            obstacle = Obstacle::OtherTask;
            waiting_on = self.in_others_tasks(me, &paths)?;
        }
        if self.team.work().is_spent() && !paths.is_empty() {
            // Its paths are not known to be free.
            obstacle = Obstacle::Lease;
        } else if waiting_on.is_empty() {
            obstacle = Obstacle::None;
        }
        Ok(NextTask {
            found,
            obstacle,
            waiting_on,
        })
    }

    fn leased_by_others(&self, me: &str, paths: &[Resource]) -> BTreeSet<BusyPath> {
        let leases = paths.iter().flat_map(|path| self.team.holders(path));
        leases
            .filter(|(_, agent)| **agent != *me)
            .map(|(path, agent)| self.busy_path(&path, &agent))
            .collect()
    }

    fn in_others_tasks(&self, me: &str, paths: &[Resource]) -> Result<BTreeSet<BusyPath>> {
        let window = |kind| match kind {
            Kind::Task => ASIDE_ROWS as u64,
            _ => 0,
        };
        let mut busy = BTreeSet::new();
        for number in self.overlapping(paths, &window)? {
            let other = self.get::<StoredTask>(number)?.record;
            if is_addressed(&other.holder, me) {
                continue;
            }
            for path in resources(&other.task.paths) {
                if paths
                    .iter()
                    .any(|own| own.overlaps_within(&path, self.team.work()))
                {
                    busy.insert(self.busy_path(&path, &other.holder));
                }
            }
        }
        Ok(busy)
    }

    fn busy_path(&self, path: &Resource, agent: &str) -> BusyPath {
        BusyPath {
            path: path.to_string(),
            owner: self.team.show(agent),
        }
    }

    /// Gives the task to the agent.
    pub fn start_task(&mut self, me: &str, next: NextTask, orphan_ms: u64) -> Result<StartedTask> {
        let mut stored = next.found.record;
        self.set_status(&mut stored, TaskStatus::InProgress, me);
        stored.orphan_ms = orphan_ms;
        self.put_task(&stored, Columns::of(&stored)?, Some(next.found.number))?;
        let waiting_on = cut_aside(next.waiting_on.len(), next.waiting_on);
        let done = self.done_dependencies(&stored.task)?;
        let builds_on = cut_aside(done.len(), done);
        Ok(StartedTask {
            task: stored.task,
            waiting_on: waiting_on.rows,
            waiting_on_more: waiting_on.more,
            builds_on: builds_on.rows,
            builds_on_more: builds_on.more,
        })
    }

    /// The agent is told of these because their work may still be only on its author's branch.
    fn done_dependencies(&self, task: &Task) -> Result<Vec<Dependency>> {
        let mut done = Vec::new();
        for id in task.depends_on.iter().take(ASIDE_ROWS) {
            let Some(found) = self.by_id::<StoredTask>(id)? else {
                continue;
            };
            let task = found.record.task;
            if task.status == TaskStatus::Done {
                done.push(Dependency {
                    id: task.id,
                    title: task.title,
                    by: task.by,
                    branch: task.branch,
                    commit: task.commit,
                    in_your_copy: None,
                });
            }
        }
        Ok(done)
    }

    /// The refusal of a pull when no task is ready.
    pub fn no_task(&self) -> Outcome {
        let message = match self.state.totals().open_tasks {
            0 => "There is no open task. Give `wait_secs` to wait for one.".to_owned(),
            open => format!(
                "No task is ready: of {open} open, each is taken, blocked or depends on another. \
                 Give `wait_secs` to wait."
            ),
        };
        Outcome::failure(Status::None, message)
    }
}
