//! Chooses an agent's next task.

use std::collections::BTreeSet;

use leasehold_api::board::TaskStatus;
use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::{Outcome, Status};
use leasehold_core::Resource;
use leasehold_sql::Result;
use serde_json::json;

use super::Card;
use crate::Clerk;
use crate::clerk::is_addressed;
use crate::fields::{resources, shown};
use crate::store::{Draft, Kind, Stored};

/// The most urgent ready tasks, among which a free one is looked for.
const LOOKED_AT: u64 = 200;

/// What is in a task's way, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    Free,
    Worked,
    Leased,
}

/// The task that an agent would get.
pub struct Pick {
    card: Stored<Card>,
    way: Way,
    /// Each path in the way, and whose it is.
    waiting_on: BTreeSet<(String, String)>,
}

impl Pick {
    /// Whether another agent holds a lease on its paths. Then every ready task is so held.
    pub fn is_leased(&self) -> bool {
        self.way == Way::Leased
    }

    pub fn paths(&self) -> Vec<Resource> {
        resources(&self.card.record.task.paths)
    }

    pub fn title(&self) -> &str {
        &self.card.record.task.title
    }
}

impl Clerk<'_> {
    /// Changes nothing.
    pub fn pick_task(&self, me: &str) -> Result<Option<Pick>> {
        let ready = self.sql.query(
            "SELECT number FROM open_tasks AS task WHERE rank > '' AND NOT EXISTS
                (SELECT 1 FROM json_each(task.needs) CROSS JOIN open_tasks ON open_tasks.id = value) ORDER BY rank LIMIT ?",
            &[LOOKED_AT.into()],
        )?;
        let mut best: Option<Pick> = None;
        for row in ready {
            let pick = self.assess(me, self.get(row.number(0)?)?)?;
            if pick.way == Way::Free {
                return Ok(Some(pick));
            }
            if best.as_ref().is_none_or(|best| pick.way < best.way) {
                best = Some(pick);
            }
        }
        Ok(best)
    }

    fn assess(&self, me: &str, card: Stored<Card>) -> Result<Pick> {
        let paths = resources(&card.record.task.paths);
        let leases = paths
            .iter()
            .flat_map(|path| self.team.holders(path))
            .filter(|(_, agent)| **agent != *me);
        let mut waiting_on: BTreeSet<_> = leases
            .map(|(held, agent)| (held.to_string(), self.team.show(&agent)))
            .collect();
        if !waiting_on.is_empty() {
            return Ok(Pick {
                card,
                way: Way::Leased,
                waiting_on,
            });
        }
        for number in self.overlapping(&paths, &|kind| {
            if kind == Kind::Task {
                ASIDE_ROWS as u64
            } else {
                0
            }
        })? {
            let other = self.get::<Card>(number)?.record;
            let theirs = resources(&other.task.paths)
                .into_iter()
                .filter(|_| !is_addressed(&other.holder, me));
            let shared = theirs.filter(|path| paths.iter().any(|own| own.overlaps(path)));
            waiting_on.extend(shared.map(|path| (path.to_string(), self.team.show(&other.holder))));
        }
        Ok(Pick {
            card,
            way: if waiting_on.is_empty() {
                Way::Free
            } else {
                Way::Worked
            },
            waiting_on,
        })
    }

    /// Gives the task to the agent, and adds it to `result`.
    pub fn start_task(
        &mut self,
        result: Outcome,
        me: &str,
        pick: Pick,
        orphan_ms: u64,
    ) -> Result<Outcome> {
        let Stored {
            number,
            record: mut card,
        } = pick.card;
        self.set_status(&mut card, TaskStatus::InProgress, me);
        card.orphan_ms = orphan_ms;
        self.put_task(&card, Draft::of(&card)?, Some(number))?;
        // Done is not merged: the work of a dependency may still be on its author's branch alone.
        let mut builds_on = Vec::new();
        for id in card.task.depends_on.iter().take(ASIDE_ROWS) {
            let done = self
                .by_id::<Card>(id)?
                .map(|found| found.record.task)
                .filter(|task| task.status == TaskStatus::Done);
            builds_on.extend(done.map(|task| {
                json!({"id": task.id, "title": task.title, "by": task.by, "branch": task.branch, "commit": task.commit})
            }));
        }
        let waiting_on = pick
            .waiting_on
            .iter()
            .map(|(path, owner)| json!({"path": path, "owner": owner}));
        Ok(result
            .with("task", shown(&card.task))
            .with_aside("waiting_on", pick.waiting_on.len(), waiting_on)
            .with_aside("builds_on", builds_on.len(), builds_on))
    }

    pub fn no_task(&self) -> Outcome {
        let message = match self.board.head().open_tasks {
            0 => "There is no open task. Give `wait_secs` to wait for one.".to_owned(),
            open => format!(
                "No task is ready: of {open} open, each is taken, blocked or depends on another. Give `wait_secs` to wait."
            ),
        };
        Outcome::failure(Status::None, message)
    }
}
