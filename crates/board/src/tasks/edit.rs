//! Creating and changing tasks, and who may.

use leasehold_api::board::{
    Task, TaskChange, TaskFields, TaskRefusal, TaskReply, TaskStatus, Time,
};
use leasehold_api::text::quoted;
use leasehold_api::{Invalid, Outcome};
use leasehold_sql::{Param, Result};

use super::StoredTask;
use crate::Board;
use crate::board::{Attempt, conflict, is_addressed};
use crate::fields::short;
use crate::store::Kind;

impl Board<'_> {
    pub fn create_task(&mut self, me: &str, fields: TaskFields) -> Attempt<TaskReply> {
        self.require_lead(me, "create a task")?;
        let mut task = Task {
            id: self.next_id(Kind::Task),
            created_by: self.team.show(me),
            created_at: Time(self.now),
            updated_at: Time(self.now),
            ..Task::default()
        };
        self.apply(&mut task, fields)?;
        let stored = self.new_task(task, me.to_owned(), String::new());
        self.put_task(&stored, self.prepare(&stored, None)?, None)?;
        Ok(TaskReply { task: stored.task })
    }

    fn apply(&self, task: &mut Task, fields: TaskFields) -> Attempt<()> {
        if let Some(depends_on) = fields.depends_on {
            task.depends_on.clear();
            for typed in depends_on {
                let id = self
                    .by_prefix::<StoredTask>("depends_on", &typed)?
                    .record
                    .task
                    .id;
                if !task.depends_on.contains(&id) {
                    task.depends_on.push(id);
                }
            }
        }
        if let Some(title) = fields.title {
            task.title = title;
        }
        if let Some(description) = fields.description {
            task.description = description;
        }
        if let Some(paths) = fields.paths {
            task.paths = paths;
        }
        if let Some(priority) = fields.priority {
            task.priority = priority;
        }
        Ok(())
    }

    pub fn update_task(&mut self, me: &str, change: TaskChange) -> Attempt<TaskReply> {
        let found = self.by_prefix::<StoredTask>("task_id", &change.id)?;
        let replaced = Some(found.number);
        let mut stored = found.record;
        let old_status = stored.task.status;
        let old_holder = stored.holder.clone();
        let status = new_status(me, &stored, &change);
        let is_edit = change.is_edit();
        if is_edit || status == Some(TaskStatus::Cancelled) {
            self.require_lead(me, "edit or cancel a task")?;
        }
        let changes_dependencies = change.fields.depends_on.is_some();
        self.apply(&mut stored.task, change.fields)?;
        if changes_dependencies && self.depends_on_itself(&stored.task)? {
            let problem = "would make the task wait for itself; leave that one out";
            return Err(Invalid::new("depends_on", problem).into());
        }
        if let Some(refusal) = self.objection(me, &stored, status, is_edit)? {
            if !change.force {
                return Err(refusal.into());
            }
            self.require_lead(me, "force a task")?;
            self.note_forced(me, &mut stored);
        }

        if let Some(status) = status {
            self.set_status(&mut stored, status, me);
        }
        let task = &mut stored.task;
        let mut blocker = None;
        if status == Some(TaskStatus::Blocked) {
            blocker.clone_from(&change.note);
            task.reason = Some(change.note.clone().unwrap_or_default());
        } else if status == Some(TaskStatus::Done) {
            task.branch = change.branch;
            task.commit = change.commit;
        }
        if let Some(text) = change.note {
            self.add_note(task, &self.team.show(me), text);
        }
        task.updated_at = Time(self.now);
        stored.orphan_ms = change.orphan_ms.unwrap_or(stored.orphan_ms);
        self.put_task(&stored, self.prepare(&stored, replaced)?, replaced)?;

        let task = stored.task;
        if task.status != old_status || blocker.is_some() {
            self.close_escalations_of_task(&task.id)?;
        }
        if let Some(blocker) = blocker {
            self.escalate_task(me, &task, &blocker)?;
        }
        let was_anothers =
            !old_status.is_finished() && !old_holder.is_empty() && !is_addressed(&old_holder, me);
        if was_anothers && (status.is_some() || is_edit) {
            let text = news_for_holder(&self.team.show(me), &task, status);
            self.tell(vec![old_holder], text, Vec::new())?;
        }
        Ok(TaskReply { task })
    }

    fn note_forced(&self, me: &str, stored: &mut StoredTask) {
        let mut text = format!("Forced; it was {}", stored.task.status.name());
        if !stored.holder.is_empty() {
            text += &format!(" with {}", self.team.show(&stored.holder));
        }
        self.add_note(&mut stored.task, &self.team.show(me), text + ".");
    }

    /// The refusal that the change gets unless it is forced.
    fn objection(
        &self,
        me: &str,
        stored: &StoredTask,
        status: Option<TaskStatus>,
        is_edit: bool,
    ) -> Result<Option<Outcome>> {
        let task = &stored.task;
        let is_under_way = task.status == TaskStatus::InProgress;
        let is_anothers = !stored.holder.is_empty() && !is_addressed(&stored.holder, me);
        // A task's creator and the lead may change another agent's task, unless it is under way.
        let may_override = !is_under_way && (is_addressed(&stored.creator, me) || self.is_lead(me));
        if is_anothers && !may_override && (status.is_some() || is_edit) {
            let owner = self.team.show(&stored.holder);
            let message = format!(
                "Nothing was changed: the task is {} with {owner}. Ask them with `message_send`, \
                 or give `force`.",
                task.status.name()
            );
            let since = task.updated_at;
            return Ok(Some(conflict(
                message,
                &TaskRefusal::Owned { owner, since },
            )));
        }
        if is_under_way || !matches!(status, Some(TaskStatus::InProgress | TaskStatus::Done)) {
            return Ok(None);
        }
        let unfinished = self.unfinished_dependencies(task)?;
        if unfinished.is_empty() {
            return Ok(None);
        }
        let ids: Vec<String> = unfinished.iter().map(|id| short(id)).collect();
        let message = format!(
            "Nothing was changed: the task depends on unfinished ones ({}). Use `task_pull`, or \
             give `force`.",
            ids.join(", ")
        );
        Ok(Some(conflict(
            message,
            &TaskRefusal::NotReady { unfinished },
        )))
    }

    fn unfinished_dependencies(&self, task: &Task) -> Result<Vec<String>> {
        let rows = self.sql.query(
            "SELECT open_tasks.id FROM json_each(?) CROSS JOIN open_tasks ON open_tasks.id = value",
            &[Param::Text(&serde_json::to_string(&task.depends_on)?)],
        )?;
        rows.iter().map(|row| Ok(row.text(0)?.to_owned())).collect()
    }

    fn depends_on_itself(&self, task: &Task) -> Result<bool> {
        let depends_on = serde_json::to_string(&task.depends_on)?;
        let rows = self.sql.query(
            "WITH RECURSIVE needed (id) AS (SELECT value FROM json_each(?) UNION
                SELECT value FROM needed JOIN open_tasks ON open_tasks.id = needed.id,
                    json_each(open_tasks.needs))
            SELECT 1 FROM needed WHERE id = ? LIMIT 1",
            &[Param::Text(&depends_on), Param::Text(&task.id)],
        )?;
        Ok(!rows.is_empty())
    }
}

/// The status to set. Saying again that another agent's task is finished, or that a task is
/// blocked with no new reason, sets none: it must not change whose the task is, or where its work
/// is.
fn new_status(me: &str, stored: &StoredTask, change: &TaskChange) -> Option<TaskStatus> {
    let status = change.status?;
    let is_finished_by_another = status.is_finished() && !is_addressed(&stored.holder, me);
    let is_blocked_without_reason = status == TaskStatus::Blocked && change.note.is_none();
    if status == stored.task.status && (is_finished_by_another || is_blocked_without_reason) {
        return None;
    }
    Some(status)
}

/// Tells the agent that had a task what `name` has done to it.
fn news_for_holder(name: &str, task: &Task, status: Option<TaskStatus>) -> String {
    let which = format!("{} {}", short(&task.id), quoted(&task.title));
    match status.map(TaskStatus::name) {
        Some(status) => {
            format!("{name} has set your task {which} to {status}. It is no longer yours.")
        }
        None => format!("{name} has edited your task {which}. Read it again."),
    }
}
