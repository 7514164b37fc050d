//! Tasks: what they are, and how they are stored and listed.
//!
//! Beside its record, an unfinished task has a row in `open_tasks`, which orders the ready ones and
//! times the started ones. A dependency is met when it has no such row.

mod edit;
mod orphans;
mod pull;

use leasehold_api::board::TaskStatus;
use leasehold_api::board::limits::{PAST_ENTRIES, RECORD_BYTES};
use leasehold_api::names::name_of;
use leasehold_api::request::Page;
use leasehold_sql::{Param, Result};
pub use pull::Pick;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Clerk;
use crate::clerk::{Attempt, open_address};
use crate::fields::{Time, is_zero, keep_newest, shown};
use crate::store::{CLOSED, Draft, Entry, Filter, Kind, Numbers, Record, label};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Task {
    pub id: String,
    pub title: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub depends_on: Vec<String>,
    #[serde(default)]
    pub paths: Vec<String>,
    pub created_by: String,
    pub created_at: Time,
    pub updated_at: Time,
    #[serde(default)]
    pub notes: Vec<TaskNote>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub notes_dropped: usize,
    pub status: TaskStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// What blocks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Who finished it, and where the work is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TaskNote {
    at: Time,
    by: String,
    text: String,
}

/// A task, with what results do not show of it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Card {
    pub task: Task,
    pub creator: String,
    /// The address behind `owner` or `by`. Empty in `todo`.
    pub holder: String,
    /// Its first serial, which is its age.
    pub serial: u64,
    /// The owner's silence that orphans it; 0 for none.
    pub orphan_ms: u64,
}

impl Record for Card {
    const KIND: Kind = Kind::Task;

    fn entry(&self) -> Entry<'_> {
        let task = &self.task;
        let mut labels = vec![label("state", task.status.name())];
        let holder = task
            .owner
            .iter()
            .chain(&task.by)
            .flat_map(|shown| [shown.as_str(), name_of(&self.holder)]);
        labels.extend(holder.map(|name| label("owner", name)));
        labels.extend(task.status.is_finished().then(|| CLOSED.to_owned()));
        Entry {
            id: &task.id,
            at: task.updated_at.0,
            labels,
            // Only work under way is in anyone's way.
            paths: if task.status == TaskStatus::InProgress {
                &task.paths
            } else {
                &[]
            },
            digest: json!({"id": task.id, "title": task.title, "owner": task.owner}),
            words: None,
        }
    }
}

impl Task {
    fn add_note(&mut self, at: Time, by: String, text: String) {
        self.notes.push(TaskNote { at, by, text });
        self.notes_dropped = self.notes_dropped.saturating_add(keep_newest(
            &mut self.notes,
            PAST_ENTRIES,
            RECORD_BYTES / 2,
        ));
    }
}

impl Clerk<'_> {
    fn set_status(&self, card: &mut Card, status: TaskStatus, by: &str) {
        let (task, name) = (&mut card.task, Some(self.team.show(by)));
        (task.status, task.updated_at) = (status, Time(self.now));
        (task.reason, task.branch, task.commit) = (None, None, None);
        (task.owner, task.by, card.holder) = match status {
            TaskStatus::Todo => (None, None, String::new()),
            TaskStatus::InProgress | TaskStatus::Blocked => (name, None, by.to_owned()),
            TaskStatus::Done | TaskStatus::Cancelled => (None, name, by.to_owned()),
        };
    }

    pub(crate) fn put_task(
        &mut self,
        card: &Card,
        draft: Draft,
        replaced: Option<u64>,
    ) -> Result<()> {
        let number = self.put(draft, replaced)?;
        self.index_task(card, number)
    }

    pub(crate) fn index_task(&mut self, card: &Card, number: u64) -> Result<()> {
        let (task, id) = (&card.task, Param::Text(&card.task.id));
        let was_open = self
            .sql
            .query("DELETE FROM open_tasks WHERE id = ? RETURNING 1", &[id])?
            .len() as u64;
        let is_open = !task.status.is_finished();
        let head = self.board.head_mut();
        head.open_tasks = (head.open_tasks + u64::from(is_open)).saturating_sub(was_open);
        self.board.stirred.tasks = true;
        if !is_open {
            return Ok(());
        }
        let rank = match task.status {
            TaskStatus::Todo => format!(
                "{:08x}{:016x}",
                i32::MAX.abs_diff(task.priority),
                card.serial
            ),
            _ => String::new(),
        };
        let (owner, orphan_ms) = match task.status {
            TaskStatus::InProgress => (
                card.holder.as_str(),
                card.orphan_ms.min(orphans::ORPHAN_MS_MAX),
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
        if self.board.head().open_tasks == 0 {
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

    pub(crate) fn list_tasks(
        &self,
        status: Option<TaskStatus>,
        owner: Option<&str>,
        page: Page,
    ) -> Attempt {
        let labels = status
            .map(|status| label("state", status.name()))
            .into_iter()
            .chain(owner.map(|name| label("owner", name)));
        let filter = Filter {
            labels: labels.collect(),
            ..Filter::default()
        };
        Ok(self.list("tasks", filter, page, |card: Card| shown(&card.task))?)
    }
}
