//! Tasks: what they are, and how they are stored and listed.
//!
//! Beside its record, an unfinished task has a row in `open_tasks`, which orders the ready ones and
//! times the started ones. A dependency is met when it has no such row.

mod edit;
mod orphans;
mod pull;

use leasehold_api::board::limits::{ORPHAN_SECS_DEFAULT, PAST_ENTRIES, RECORD_BYTES};
use leasehold_api::board::{Task, TaskDigest, TaskFilter, TaskNote, TaskPage, TaskStatus, Time};
use leasehold_api::lists::Query;
use leasehold_api::names::name_of;
use leasehold_sql::{Param, Result};
pub use pull::NextTask;
use serde::{Deserialize, Serialize};

use crate::Board;
use crate::board::open_address;
use crate::fields::keep_newest;
use crate::store::{CLOSED, Columns, Digest, Filter, Indexing, Kind, Numbers, Record, label};

/// A task, with what results do not show of it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredTask {
    pub task: Task,
    pub creator: String,
    /// The address behind `owner` or `by`. Empty in `todo`.
    pub holder: String,
    /// The serial that it first had. Among tasks of one priority, the lowest is pulled first.
    pub serial: u64,
    /// How long its owner may be silent before it returns to `todo`. 0 is for ever.
    pub orphan_ms: u64,
}

impl Record for StoredTask {
    const KIND: Kind = Kind::Task;

    fn indexing(&self) -> Indexing<'_> {
        let task = &self.task;
        let mut labels = vec![label("state", task.status.name())];
        for shown in task.owner.iter().chain(&task.by) {
            labels.push(label("owner", shown));
            labels.push(label("owner", name_of(&self.holder)));
        }
        if task.status.is_finished() {
            labels.push(CLOSED.to_owned());
        }
        Indexing {
            id: &task.id,
            at: task.updated_at.0,
            labels,
            // Only work under way is in anyone's way.
            paths: if task.status == TaskStatus::InProgress {
                &task.paths
            } else {
                &[]
            },
            digest: Some(Digest::Task(TaskDigest {
                id: task.id.clone(),
                title: task.title.clone(),
                owner: task.owner.clone(),
            })),
            words: None,
        }
    }
}

impl Board<'_> {
    /// Wraps a task that is about to be stored for the first time.
    pub(crate) fn new_task(&self, task: Task, creator: String, holder: String) -> StoredTask {
        StoredTask {
            task,
            creator,
            holder,
            serial: self.state.totals_of(Kind::Task).last + 1,
            orphan_ms: ORPHAN_SECS_DEFAULT * 1_000,
        }
    }

    fn add_note(&self, task: &mut Task, by: &str, text: String) {
        task.notes.push(TaskNote {
            at: Time(self.now),
            by: by.to_owned(),
            text,
        });
        let dropped = keep_newest(&mut task.notes, PAST_ENTRIES, RECORD_BYTES / 2);
        task.notes_dropped = task.notes_dropped.saturating_add(dropped);
    }

    /// Sets the status for the agent `by`, and clears what belonged to the old status.
    fn set_status(&self, stored: &mut StoredTask, status: TaskStatus, by: &str) {
        let task = &mut stored.task;
        task.status = status;
        task.updated_at = Time(self.now);
        task.owner = None;
        task.reason = None;
        task.by = None;
        task.branch = None;
        task.commit = None;
        stored.holder = by.to_owned();
        match status {
            TaskStatus::Todo => stored.holder.clear(),
            TaskStatus::InProgress | TaskStatus::Blocked => task.owner = Some(self.team.show(by)),
            TaskStatus::Done | TaskStatus::Cancelled => task.by = Some(self.team.show(by)),
        }
    }

    pub(crate) fn put_task(
        &mut self,
        stored: &StoredTask,
        columns: Columns,
        replaced: Option<u64>,
    ) -> Result<()> {
        let number = self.put(columns, replaced)?;
        self.index_task(stored, number)
    }

    /// Brings the task's row of `open_tasks` up to date.
    pub(crate) fn index_task(&mut self, stored: &StoredTask, number: u64) -> Result<()> {
        let task = &stored.task;
        let id = Param::Text(&task.id);
        let was_open = self
            .sql
            .query("DELETE FROM open_tasks WHERE id = ? RETURNING 1", &[id])?
            .len() as u64;
        let is_open = !task.status.is_finished();
        let totals = self.state.totals_mut();
        totals.open_tasks = (totals.open_tasks + u64::from(is_open)).saturating_sub(was_open);
        self.state.changes.tasks = true;
        if !is_open {
            return Ok(());
        }
        // The rank sorts the ready tasks by falling priority, and then by age.
        let rank = match task.status {
            TaskStatus::Todo => format!(
                "{:08x}{:016x}",
                i32::MAX.abs_diff(task.priority),
                stored.serial
            ),
            _ => String::new(),
        };
        let (owner, orphan_ms) = match task.status {
            TaskStatus::InProgress => (
                stored.holder.as_str(),
                stored.orphan_ms.min(orphans::ORPHAN_MS_MAX),
            ),
            _ => ("", 0),
        };
        let needs = serde_json::to_string(&task.depends_on)?;
        let active_until = self.watch_owner(orphan_ms);
        self.sql.execute(
            "INSERT INTO open_tasks VALUES (?, ?, ?, ?, ?, ?, ?)",
            &[
                id,
                number.into(),
                Param::Text(&rank),
                Param::Text(&needs),
                owner.into(),
                orphan_ms.into(),
                active_until.into(),
            ],
        )
    }

    /// The tasks that an agent has in progress.
    pub(crate) fn tasks_of(&self, agent: &str) -> Result<Numbers> {
        self.numbers(
            "SELECT group_concat(number) FROM open_tasks WHERE owner > '' AND owner IN (?, ?)",
            &[agent.into(), Param::Text(&open_address(name_of(agent)))],
        )
    }

    /// The agents with tasks in progress, and how many each has.
    pub fn workers(&self) -> Result<Vec<(String, u64)>> {
        if self.state.totals().open_tasks == 0 {
            return Ok(Vec::new());
        }
        let rows = self.sql.query(
            "SELECT owner, count(*) FROM open_tasks WHERE owner > '' GROUP BY owner",
            &[],
        )?;
        rows.iter()
            .map(|row| Ok((row.text(0)?.to_owned(), row.number(1)?)))
            .collect()
    }

    pub fn list_tasks(&self, wanted: TaskFilter) -> Result<TaskPage> {
        let mut filter = Filter::default();
        if let Some(status) = wanted.status {
            filter.labels.push(label("state", status.name()));
        }
        if let Some(owner) = &wanted.owner {
            filter.labels.push(label("owner", owner));
        }
        let to_row = |stored: StoredTask| stored.task;
        let (paging, tasks) = match &wanted.query {
            None => self.list(filter, wanted.page, to_row)?,
            Some(query) => self.scan(filter, wanted.page, to_row, |task| has_text(task, query))?,
        };
        Ok(TaskPage { paging, tasks })
    }
}

fn has_text(task: &Task, query: &Query) -> bool {
    let people = task.owner.iter().chain(&task.by);
    let mut texts = [&task.title, &task.description]
        .into_iter()
        .chain(&task.paths)
        .chain(people);
    texts.any(|text| query.is_in(text)) || query.starts(|| task.id.clone())
}
