//! Merges the records of a Tirith folder into the board.

use std::cmp::Ordering;

use leasehold_api::board::limits::{LINKS, TAGS, TITLE_CHARS};
use leasehold_api::board::{
    Adopted, AdoptedRecord, Contract, Decision, Fate, MemoryNote, Message, Notice, Task, Time,
};
use leasehold_api::text::quoted;
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_sql::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Board;
use crate::board::{Attempt, open_address, to_outcome};
use crate::escalations::Escalation;
use crate::mail::Envelope;
use crate::notes::permalink_label;
use crate::store::{Kind, Record, label};
use crate::tasks::StoredTask;

/// Tirith keeps on a notice the names of those who have seen it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SeenBy {
    acked_by: Vec<String>,
}

fn read<T: DeserializeOwned>(value: &Value) -> Attempt<T> {
    T::deserialize(value)
        .map_err(|error| Invalid::new("record", format!("cannot be read ({error})")).into())
}

/// Names go into labels and digests, which are not cut, so their length is checked.
fn check_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Attempt<()> {
    for name in names {
        if name.trim().is_empty() || name.chars().nth(5 * TITLE_CHARS).is_some() {
            return Err(Invalid::new("record", "has a blank or overlong id, name or title").into());
        }
    }
    Ok(())
}

fn fate_of_put(replaced: Option<u64>) -> Fate {
    match replaced {
        Some(_) => Fate::Updated,
        None => Fate::Added,
    }
}

impl Board<'_> {
    /// Merges in records in Tirith's shape, each with its kind. The same record again changes
    /// nothing.
    pub fn adopt(&mut self, records: &[(String, Value)]) -> Result<Adopted> {
        let mut results = Vec::new();
        for (kind, record) in records {
            let fate = self.adopt_one(kind, record);
            results.push(to_outcome(fate.map(|fate| AdoptedRecord { fate }))?);
        }
        Ok(Adopted { results })
    }

    fn adopt_one(&mut self, kind: &str, value: &Value) -> Attempt<Fate> {
        match kind {
            "tasks" => self.adopt_task(value),
            "contracts" => self.adopt_contract(value),
            "notices" => self.adopt_notice(value),
            "decisions" => self.adopt_decision(value),
            "notes" => self.adopt_note(value),
            "messages" => self.adopt_message(value),
            "escalations" => self.adopt_escalation(value),
            _ => {
                let message = "This server knows no such kind of record; upgrade it.";
                Err(Outcome::failure(Status::Invalid, message).into())
            }
        }
    }

    fn adopt_task(&mut self, value: &Value) -> Attempt<Fate> {
        let task: Task = read(value)?;
        check_names(
            [&task.id, &task.created_by]
                .into_iter()
                .chain(&task.owner)
                .chain(&task.by),
        )?;
        check_names(task.depends_on.iter().take(10 * LINKS))?;
        let old = self.by_id::<StoredTask>(&task.id)?;
        if let Some(old) = &old {
            match old.record.task.updated_at.cmp(&task.updated_at) {
                Ordering::Equal => return Ok(Fate::Unchanged),
                Ordering::Greater => return Ok(Fate::Kept),
                Ordering::Less => {}
            }
        }
        if !task.status.is_finished() {
            self.check_dependencies_exist(&task)?;
        }
        let holder = task
            .owner
            .as_ref()
            .or(task.by.as_ref())
            .map(|name| open_address(name))
            .unwrap_or_default();
        let creator = open_address(&task.created_by);
        let mut stored = self.new_task(task, creator, holder);
        // Tirith's tasks are sent in order of creation, which is their order in the queue.
        if let Some(old) = &old {
            stored.serial = old.record.serial;
            stored.task.id.clone_from(&old.record.task.id);
        }
        let replaced = old.map(|old| old.number);
        self.put_task(&stored, self.prepare(&stored, replaced)?, replaced)?;
        Ok(fate_of_put(replaced))
    }

    /// A dependency that is missing would count as met.
    fn check_dependencies_exist(&self, task: &Task) -> Attempt<()> {
        for id in &task.depends_on {
            if self.by_id::<StoredTask>(id)?.is_none() {
                let problem = format!("depends on the task {}, which was not imported", quoted(id));
                return Err(Invalid::new("record", problem).into());
            }
        }
        Ok(())
    }

    fn adopt_contract(&mut self, value: &Value) -> Attempt<Fate> {
        let contract: Contract = read(value)?;
        check_names([&contract.id, &contract.name])?;
        let old = self
            .by_label::<Contract>(label("name", &contract.name))?
            .or(self.by_id(&contract.id)?);
        match old {
            Some(old)
                if old.record.id != contract.id
                    || old.record.current.version > contract.current.version =>
            {
                Ok(Fate::Kept)
            }
            Some(old) if old.record.current.version == contract.current.version => {
                Ok(Fate::Unchanged)
            }
            old => self.adopt_as(&contract, old.map(|old| old.number)),
        }
    }

    fn adopt_notice(&mut self, value: &Value) -> Attempt<Fate> {
        let notice: Notice = read(value)?;
        let seen: SeenBy = read(value)?;
        check_names(
            [&notice.id, &notice.kind, &notice.published_by]
                .into_iter()
                .chain(&seen.acked_by),
        )?;
        if self.by_id::<Notice>(&notice.id)?.is_some() {
            return Ok(Fate::Unchanged);
        }
        let columns = self.prepare(&notice, None)?;
        self.supersede(&notice)?;
        let number = self.put(columns, None)?;
        for name in seen.acked_by.iter().chain([&notice.published_by]) {
            for agent in self.addresses_of_name(name)? {
                self.mark_seen(&agent, &[number])?;
            }
        }
        Ok(Fate::Added)
    }

    fn adopt_decision(&mut self, value: &Value) -> Attempt<Fate> {
        let mut decision: Decision = read(value)?;
        check_names([&decision.id, &decision.title])?;
        let old = self.by_id::<Decision>(&decision.id)?;
        if let Some(old) = &old {
            decision.permalink.clone_from(&old.record.permalink);
            decision.recorded_at = old.record.recorded_at;
        } else if decision.permalink.is_empty()
            || self
                .by_label::<Decision>(permalink_label(&decision.permalink))?
                .is_some()
        {
            decision.permalink =
                self.free_permalink(Kind::Decision, &decision.title, &decision.id)?;
        }
        match old {
            Some(old) if old.record == decision => Ok(Fate::Unchanged),
            Some(_) => Ok(Fate::Kept),
            None => self.adopt_as(&decision, None),
        }
    }

    /// A file that was edited by hand has its old `updated_at`, so an equal time lets the file win.
    fn adopt_note(&mut self, value: &Value) -> Attempt<Fate> {
        let mut note: MemoryNote = read(value)?;
        check_names(
            [&note.id, &note.permalink, &note.title, &note.kind]
                .into_iter()
                .chain(&note.tags),
        )?;
        if note.tags.len() > 4 * TAGS {
            return Err(Invalid::new("record", format!("has more than {} tags", 4 * TAGS)).into());
        }
        let Some(old) = self.by_id::<MemoryNote>(&note.id)? else {
            if self
                .by_label::<MemoryNote>(permalink_label(&note.permalink))?
                .is_some()
            {
                note.permalink = self.free_permalink(Kind::Note, &note.permalink, &note.id)?;
            }
            return self.adopt_as(&note, None);
        };
        let ours = &old.record;
        let theirs = MemoryNote {
            permalink: ours.permalink.clone(),
            created_at: ours.created_at,
            updated_at: ours.updated_at,
            file_updated_at: ours.file_updated_at,
            ..note.clone()
        };
        if theirs == *ours {
            return Ok(Fate::Unchanged);
        }
        if ours.file_updated_at.unwrap_or(ours.updated_at) > note.updated_at {
            return Ok(Fate::Kept);
        }
        let updated_at = note.updated_at.max(Time(ours.updated_at.0 + 1));
        self.adopt_as(
            &MemoryNote {
                updated_at,
                file_updated_at: Some(note.updated_at),
                ..theirs
            },
            Some(old.number),
        )
    }

    fn adopt_message(&mut self, value: &Value) -> Attempt<Fate> {
        let message: Message = read(value)?;
        let names = message
            .audience
            .clone()
            .unwrap_or_else(|| vec![message.to.clone()]);
        check_names([&message.id, &message.from].into_iter().chain(&names))?;
        if self.by_id::<Envelope>(&message.id)?.is_some() {
            return Ok(Fate::Unchanged);
        }
        let envelope = Envelope {
            sender: open_address(&message.from),
            recipients: names.iter().map(|name| open_address(name)).collect(),
            message,
            is_imported: true,
        };
        self.adopt_as(&envelope, None)
    }

    fn adopt_escalation(&mut self, value: &Value) -> Attempt<Fate> {
        let item: Escalation = read(value)?;
        check_names([&item.id, &item.agent, &item.trigger, &item.route])?;
        if self.by_id::<Escalation>(&item.id)?.is_some() {
            return Ok(Fate::Unchanged);
        }
        self.expect_stuck_agents();
        self.state.unstuck.clear();
        self.adopt_as(
            &Escalation {
                agent: open_address(&item.agent),
                ..item
            },
            None,
        )
    }

    fn adopt_as<T: Record>(&mut self, record: &T, replaced: Option<u64>) -> Attempt<Fate> {
        self.put(self.prepare(record, replaced)?, replaced)?;
        Ok(fate_of_put(replaced))
    }
}
