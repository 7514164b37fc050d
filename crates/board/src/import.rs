//! Records from outside: the rows of a backup, and those of a Tirith folder.

use leasehold_api::board::limits::{LINKS, TAGS, TITLE_CHARS};
use leasehold_api::outcome::quoted;
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_sql::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::clerk::{Attempt, answer, open_address};
use crate::contracts::Contract;
use crate::escalations::Escalation;
use crate::mail::{Envelope, Message};
use crate::notes::permalink_label;
use crate::notices::Notice;
use crate::readers::Reader;
use crate::statuses::AgentStatus;
use crate::store::{Draft, Kind, Record, label};
use crate::tasks::{Card, Task};
use crate::{Board, Clerk, Decision, Note};

/// What became of a record.
#[derive(Clone, Copy)]
enum Fate {
    Added,
    Updated,
    Unchanged,
    /// The board's own copy is newer, or is a decision, which never changes.
    Kept,
}

impl Fate {
    fn of_put(replaced: Option<u64>) -> Self {
        if replaced.is_some() {
            Self::Updated
        } else {
            Self::Added
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Seen {
    acked_by: Vec<String>,
}

fn read<T: DeserializeOwned>(value: &Value) -> Attempt<T> {
    T::deserialize(value)
        .map_err(|error| Invalid::new("record", format!("cannot be read ({error})")).into())
}

/// Names go into labels and digests, which are not cut.
fn check_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Attempt<()> {
    match names
        .into_iter()
        .all(|name| !name.trim().is_empty() && name.chars().nth(5 * TITLE_CHARS).is_none())
    {
        true => Ok(()),
        false => Err(Invalid::new("record", "has a blank or overlong id, name or title").into()),
    }
}

impl Board {
    /// Whether a row of `readers` in a backup can be read back.
    pub fn is_reader(body: &str) -> bool {
        serde_json::from_str::<Reader>(body).is_ok()
    }
}

impl Clerk<'_> {
    /// Empties the board, before a backup is restored.
    pub fn clear(&mut self) -> Result<()> {
        let tables = [
            "DELETE FROM board",
            "DELETE FROM records",
            "DELETE FROM keys",
            "DELETE FROM open_tasks",
            "DELETE FROM readers",
        ];
        tables
            .into_iter()
            .try_for_each(|statement| self.sql.execute(statement, &[]))?;
        self.sql
            .execute("INSERT INTO words (words) VALUES ('delete-all')", &[])?;
        *self.board = Board::default();
        Ok(())
    }

    /// Puts back one row of `records`, and builds its keys anew. Returns whether it could be read.
    pub fn restore(&mut self, number: u64, body: &str) -> Result<bool> {
        fn draft<T: Record>(body: &str) -> Option<Draft> {
            Draft::of(&serde_json::from_str::<T>(body).ok()?).ok()
        }
        let draft = Kind::of(number).and_then(|kind| match kind {
            Kind::Notice => draft::<Notice>(body),
            Kind::Contract => draft::<Contract>(body),
            Kind::Decision => draft::<Decision>(body),
            Kind::Note => draft::<Note>(body),
            Kind::Task => draft::<Card>(body),
            Kind::Message => draft::<Envelope>(body),
            Kind::Status => draft::<AgentStatus>(body),
            Kind::Escalation => draft::<Escalation>(body),
        });
        let Some((kind, draft)) = Kind::of(number).zip(draft.filter(Draft::fits_a_row)) else {
            return Ok(false);
        };
        // A record that changed during the export is in it twice, the newer one last.
        let earlier = self.labelled(kind, std::slice::from_ref(&draft.id_key))?;
        earlier
            .into_iter()
            .chain([number])
            .try_for_each(|number| self.remove(number))?;
        self.put_at(number, draft)?;
        match kind {
            Kind::Task => self.index_task(&serde_json::from_str(body)?, number)?,
            Kind::Escalation => self.expect_stuck_agents(),
            _ => {}
        }
        Ok(true)
    }

    /// Merges in one record in Tirith's shape. The same record again changes nothing.
    pub fn adopt(&mut self, kind: &str, value: &Value) -> Result<Outcome> {
        let fate = match kind {
            "tasks" => self.adopt_task(value),
            "contracts" => self.adopt_contract(value),
            "notices" => self.adopt_notice(value),
            "decisions" => self.adopt_decision(value),
            "notes" => self.adopt_note(value),
            "messages" => self.adopt_message(value),
            "escalations" => self.adopt_escalation(value),
            _ => Err(Outcome::failure(
                Status::Invalid,
                "This server knows no such kind of record; upgrade it.",
            )
            .into()),
        };
        answer(fate.map(|fate| {
            let name = match fate {
                Fate::Added => "added",
                Fate::Updated => "updated",
                Fate::Unchanged => "unchanged",
                Fate::Kept => "kept",
            };
            Outcome::ok().with("fate", name)
        }))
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
        let old = self.by_id::<Card>(&task.id)?;
        match old
            .as_ref()
            .map(|old| old.record.task.updated_at.cmp(&task.updated_at))
        {
            Some(std::cmp::Ordering::Equal) => return Ok(Fate::Unchanged),
            Some(std::cmp::Ordering::Greater) => return Ok(Fate::Kept),
            _ => {}
        }
        // A dependency that is missing would count as met.
        for id in task
            .depends_on
            .iter()
            .filter(|_| !task.status.is_finished())
        {
            if self.by_id::<Card>(id)?.is_none() {
                return Err(Invalid::new(
                    "record",
                    format!("depends on the task {}, which was not imported", quoted(id)),
                )
                .into());
            }
        }
        let holder = task
            .owner
            .as_ref()
            .or(task.by.as_ref())
            .map(|name| open_address(name))
            .unwrap_or_default();
        let creator = open_address(&task.created_by);
        let mut card = self.card(task, creator, holder);
        // Tirith's tasks are sent in order of creation, which is their order in the queue.
        if let Some(old) = &old {
            (card.serial, card.task.id) = (old.record.serial, old.record.task.id.clone());
        }
        let replaced = old.map(|old| old.number);
        self.put_task(&card, self.admit(&card, replaced)?, replaced)?;
        Ok(Fate::of_put(replaced))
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
        let (notice, seen): (Notice, Seen) = (read(value)?, read(value)?);
        check_names(
            [&notice.id, &notice.kind, &notice.published_by]
                .into_iter()
                .chain(&seen.acked_by),
        )?;
        if self.by_id::<Notice>(&notice.id)?.is_some() {
            return Ok(Fate::Unchanged);
        }
        let draft = self.admit(&notice, None)?;
        self.supersede(&notice)?;
        let number = self.put(draft, None)?;
        for name in seen.acked_by.iter().chain([&notice.published_by]) {
            let agents = self
                .team
                .named(name)?
                .iter()
                .map(ToString::to_string)
                .chain([open_address(name)])
                .collect::<Vec<_>>();
            agents
                .iter()
                .try_for_each(|agent| self.mark_seen(agent, &[number]))?;
        }
        Ok(Fate::Added)
    }

    fn adopt_decision(&mut self, value: &Value) -> Attempt<Fate> {
        let mut decision: Decision = read(value)?;
        check_names([&decision.id, &decision.title])?;
        let old = self.by_id::<Decision>(&decision.id)?;
        if let Some(old) = &old {
            (decision.permalink, decision.recorded_at) =
                (old.record.permalink.clone(), old.record.recorded_at);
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
        let mut note: Note = read(value)?;
        check_names(
            [&note.id, &note.permalink, &note.title, &note.kind]
                .into_iter()
                .chain(&note.tags),
        )?;
        if note.tags.len() > 4 * TAGS {
            return Err(Invalid::new("record", format!("has more than {} tags", 4 * TAGS)).into());
        }
        let Some(old) = self.by_id::<Note>(&note.id)? else {
            if self
                .by_label::<Note>(permalink_label(&note.permalink))?
                .is_some()
            {
                note.permalink = self.free_permalink(Kind::Note, &note.permalink, &note.id)?;
            }
            return self.adopt_as(&note, None);
        };
        let ours = &old.record;
        let theirs = Note {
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
        let updated_at = note.updated_at.max(crate::Time(ours.updated_at.0 + 1));
        self.adopt_as(
            &Note {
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
        let (sender, recipients) = (
            open_address(&message.from),
            names.iter().map(|name| open_address(name)).collect(),
        );
        self.adopt_as(
            &Envelope {
                message,
                sender,
                recipients,
                is_imported: true,
            },
            None,
        )
    }

    fn adopt_escalation(&mut self, value: &Value) -> Attempt<Fate> {
        let item: Escalation = read(value)?;
        check_names([&item.id, &item.agent, &item.trigger, &item.route])?;
        if self.by_id::<Escalation>(&item.id)?.is_some() {
            return Ok(Fate::Unchanged);
        }
        self.expect_stuck_agents();
        self.board.unstuck.0.clear();
        self.adopt_as(
            &Escalation {
                agent: open_address(&item.agent),
                ..item
            },
            None,
        )
    }

    fn adopt_as<T: Record>(&mut self, record: &T, replaced: Option<u64>) -> Attempt<Fate> {
        self.put(self.admit(record, replaced)?, replaced)?;
        Ok(Fate::of_put(replaced))
    }
}
