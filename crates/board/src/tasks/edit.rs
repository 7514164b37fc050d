//! Creating and changing tasks, and who may.

use leasehold_api::board::limits::ORPHAN_SECS_DEFAULT;
use leasehold_api::board::{TaskFields, TaskStatus, TaskUpdate};
use leasehold_api::outcome::quoted;
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_sql::{Param, Result};

use super::{Card, Task};
use crate::Clerk;
use crate::clerk::{Attempt, is_addressed};
use crate::fields::{Time, short, shown};
use crate::store::{Kind, Stored};

impl Clerk<'_> {
    pub(crate) fn create_task(&mut self, me: &str, fields: TaskFields) -> Attempt {
        self.gate(me, "create a task")?;
        let (id, now) = (self.next_id(Kind::Task), Time(self.now));
        let task = Task {
            id,
            created_by: self.team.show(me),
            created_at: now,
            updated_at: now,
            ..Task::default()
        };
        let mut card = self.card(task, me.to_owned(), String::new());
        self.apply(&mut card.task, fields)?;
        self.put_task(&card, self.admit(&card, None)?, None)?;
        Ok(Outcome::ok().with("task", shown(&card.task)))
    }

    pub(crate) fn card(&self, task: Task, creator: String, holder: String) -> Card {
        let serial = self.board.tally(Kind::Task).last + 1;
        Card {
            task,
            creator,
            holder,
            serial,
            orphan_ms: ORPHAN_SECS_DEFAULT * 1_000,
        }
    }

    fn apply(&self, task: &mut Task, fields: TaskFields) -> Attempt<()> {
        if let Some(typed) = fields.depends_on {
            task.depends_on.clear();
            for typed in typed {
                let id = self.by_prefix::<Card>("depends_on", &typed)?.record.task.id;
                task.depends_on
                    .extend((!task.depends_on.contains(&id)).then_some(id));
            }
        }
        task.title = fields.title.unwrap_or(std::mem::take(&mut task.title));
        task.description = fields
            .description
            .unwrap_or(std::mem::take(&mut task.description));
        task.paths = fields.paths.unwrap_or(std::mem::take(&mut task.paths));
        task.priority = fields.priority.unwrap_or(task.priority);
        Ok(())
    }

    pub(crate) fn update_task(&mut self, me: &str, update: TaskUpdate) -> Attempt {
        let Stored {
            number,
            record: mut card,
        } = self.by_prefix::<Card>("task_id", &update.id)?;
        let TaskUpdate {
            status,
            note,
            force,
            fields,
            branch,
            commit,
            orphan_ms,
            ..
        } = update;
        // To say again that it is finished, or blocked, changes neither whose it is nor where the work is.
        let is_repeated = |status: &TaskStatus| {
            *status == card.task.status
                && (status.is_finished() && !is_addressed(&card.holder, me)
                    || *status == TaskStatus::Blocked && note.is_none())
        };
        let status = status.filter(|status| !is_repeated(status));
        let (is_edit, rewires) = (fields != TaskFields::default(), fields.depends_on.is_some());
        if is_edit || status == Some(TaskStatus::Cancelled) {
            self.gate(me, "edit or cancel a task")?;
        }
        self.apply(&mut card.task, fields)?;
        if rewires && self.depends_on_itself(&card.task)? {
            return Err(Invalid::new(
                "depends_on",
                "would make the task wait for itself; leave that one out",
            )
            .into());
        }
        let objection = self.objection(me, &card, status, is_edit)?;
        match objection {
            Some(refusal) if !force => return Err(refusal.into()),
            Some(_) => self.gate(me, "force a task")?,
            None => {}
        }
        let (was, former) = (card.task.status, card.holder.clone());
        let (name, now) = (self.team.show(me), Time(self.now));
        if objection.is_some() {
            let whose = if former.is_empty() {
                String::new()
            } else {
                format!(" with {}", self.team.show(&former))
            };
            card.task.add_note(
                now,
                name.clone(),
                format!("Forced; it was {}{whose}.", was.name()),
            );
        }
        if let Some(status) = status {
            self.set_status(&mut card, status, me);
            match status {
                TaskStatus::Blocked => card.task.reason = Some(note.clone().unwrap_or_default()),
                TaskStatus::Done => (card.task.branch, card.task.commit) = (branch, commit),
                _ => {}
            }
        }
        note.iter()
            .for_each(|text| card.task.add_note(now, name.clone(), text.clone()));
        (card.task.updated_at, card.orphan_ms) = (now, orphan_ms.unwrap_or(card.orphan_ms));
        self.put_task(&card, self.admit(&card, Some(number))?, Some(number))?;

        let Task { id, title, .. } = &card.task;
        if let Some(status) = status {
            let reason = note.filter(|_| status == TaskStatus::Blocked);
            if status != was || reason.is_some() {
                self.note_task_moved(id)?;
            }
            reason.map_or(Ok(()), |reason| self.escalate_task(me, id, title, &reason))?;
        }
        let news = match status {
            Some(status) => Some(format!(
                "set your task {} {} to {}. It is no longer yours",
                short(id),
                quoted(title),
                status.name()
            )),
            None => is_edit.then(|| {
                format!(
                    "edited your task {} {}. Read it again",
                    short(id),
                    quoted(title)
                )
            }),
        };
        if let Some(news) =
            news.filter(|_| !was.is_finished() && !former.is_empty() && !is_addressed(&former, me))
        {
            self.tell(vec![former], format!("{name} has {news}."), Vec::new())?;
        }
        Ok(Outcome::ok().with("task", shown(&card.task)))
    }

    /// Why the change needs `force`. A task's creator and the lead may do all but touch work that is under way.
    fn objection(
        &self,
        me: &str,
        card: &Card,
        status: Option<TaskStatus>,
        is_edit: bool,
    ) -> Result<Option<Outcome>> {
        let task = &card.task;
        let is_steward = is_addressed(&card.creator, me) || self.is_lead(me);
        let is_protected = match status {
            Some(_) => task.status == TaskStatus::InProgress || !is_steward,
            None => is_edit && (task.status == TaskStatus::InProgress || !is_steward),
        };
        if is_protected && !card.holder.is_empty() && !is_addressed(&card.holder, me) {
            let owner = self.team.show(&card.holder);
            let message = format!(
                "Nothing was changed: the task is {} with {owner}. Ask them with `message_send`, or give `force`.",
                task.status.name()
            );
            let conflict = Outcome::failure(Status::Conflict, message);
            return Ok(Some(
                conflict
                    .with("owner", owner)
                    .with("since", shown(&task.updated_at)),
            ));
        }
        if !matches!(status, Some(TaskStatus::InProgress | TaskStatus::Done))
            || task.status == TaskStatus::InProgress
        {
            return Ok(None);
        }
        let rows = self.sql.query(
            "SELECT open_tasks.id FROM json_each(?) CROSS JOIN open_tasks ON open_tasks.id = value",
            &[Param::Text(&serde_json::to_string(&task.depends_on)?)],
        )?;
        let unmet: Vec<&str> = rows.iter().map(|row| row.text(0)).collect::<Result<_>>()?;
        let names = unmet
            .iter()
            .map(|id| short(id))
            .collect::<Vec<_>>()
            .join(", ");
        let message = format!(
            "Nothing was changed: the task depends on unfinished ones ({names}). Use `task_pull`, or give `force`."
        );
        Ok((!unmet.is_empty())
            .then(|| Outcome::failure(Status::Conflict, message).with("unfinished", unmet)))
    }

    fn depends_on_itself(&self, task: &Task) -> Result<bool> {
        let rows = self.sql.query(
            "WITH RECURSIVE needed (id) AS (SELECT value FROM json_each(?) UNION
                SELECT value FROM needed JOIN open_tasks ON open_tasks.id = needed.id, json_each(open_tasks.needs))
            SELECT 1 FROM needed WHERE id = ? LIMIT 1",
            &[Param::Text(&serde_json::to_string(&task.depends_on)?), Param::Text(&task.id)],
        )?;
        Ok(!rows.is_empty())
    }
}
