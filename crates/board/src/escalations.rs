//! Escalations: an agent cannot go on, and the lead or a person must hear of it.

use leasehold_api::names::name_of;
use leasehold_api::outcome::quoted;
use leasehold_api::request::Page;
use leasehold_api::{Object, Outcome, Status, time};
use leasehold_core::Resource;
use leasehold_sql::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Clerk;
use crate::clerk::{Attempt, open_address};
use crate::fields::{Time, resources, short, shown};
use crate::mail::{HUMAN, Message};
use crate::store::{CLOSED, Draft, Entry, Filter, Kind, Numbers, Record, Stored, label};

const OPEN_MAX: usize = 1_000;
/// An agent that was refused this long ago has turned to something else.
const STUCK_MS: u64 = 60 * 60 * 1_000;
const REFUSED: &str = "claims_refused";
const BLOCKED: &str = "task_blocked";
const LEAD: &str = "lead";
/// Paths that an escalation of refused claims names.
const PATHS_KEPT: usize = 20;
/// A tag helps a person to sort the queue. It never changes where an item goes.
const TAGS: [(&str, &[&str]); 4] = [
    (
        "credentials",
        &["credential", "password", "api key", "secret", "token"],
    ),
    (
        "permissions",
        &["permission", "access denied", "sudo", "approval"],
    ),
    ("spending", &["billing", "payment", "budget", "purchase"]),
    (
        "destructive",
        &[
            "force push",
            "force-push",
            "drop table",
            "rm -rf",
            "irreversible",
        ],
    ),
];

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Escalation {
    /// That of the message that carried it, if one did.
    pub id: String,
    pub at: Time,
    /// An address. Results show its name.
    pub agent: String,
    pub trigger: String,
    pub task: Option<String>,
    pub text: String,
    pub paths: Vec<String>,
    pub route: String,
    /// The lead that was told of it.
    pub lead: Option<String>,
    /// How it was closed.
    pub outcome: Option<String>,
}

impl Record for Escalation {
    const KIND: Kind = Kind::Escalation;

    fn entry(&self) -> Entry<'_> {
        let mut labels = vec![if self.outcome.is_some() {
            CLOSED.to_owned()
        } else {
            label("open", &self.route)
        }];
        if self.outcome.is_none() {
            labels.extend(self.lead.iter().map(|lead| label(LEAD, lead)));
            labels.extend(
                self.task
                    .iter()
                    .filter(|_| self.trigger == BLOCKED)
                    .map(|task| label("about", task)),
            );
            labels.extend(
                [REFUSED.to_owned(), label("about", &self.agent)]
                    .into_iter()
                    .filter(|_| self.trigger == REFUSED),
            );
        }
        Entry {
            id: &self.id,
            at: self.at.0,
            labels,
            ..Entry::default()
        }
    }
}

impl Clerk<'_> {
    pub(crate) fn ask_person(&mut self, me: &str, message: &Message) -> Attempt<()> {
        if !self.has_room_in_queue()? {
            let text = format!(
                "Nothing was sent: {OPEN_MAX} items wait for a person already. Try again once some are answered."
            );
            return Err(Outcome::failure(Status::Unavailable, text).into());
        }
        let item = Escalation {
            id: message.id.clone(),
            text: message.text.clone(),
            paths: message.paths.clone(),
            ..self.escalation(me, "message_to_human")
        };
        self.put(Draft::of(&item)?, None)?;
        Ok(())
    }

    pub(crate) fn escalate_task(
        &mut self,
        me: &str,
        id: &str,
        title: &str,
        reason: &str,
    ) -> Result<()> {
        let text = format!("Task {} {} is blocked: {reason}", short(id), quoted(title));
        self.raise(Escalation {
            task: Some(id.to_owned()),
            text,
            ..self.escalation(me, BLOCKED)
        })
    }

    /// Reports that an agent keeps being refused these paths, unless that is open already.
    pub fn escalate_refusals(
        &mut self,
        me: &str,
        wanted: &[Resource],
        holder: Option<&str>,
    ) -> Result<()> {
        self.close_lapsed()?;
        let paths: Vec<String> = wanted
            .iter()
            .take(PATHS_KEPT)
            .map(Resource::to_string)
            .collect();
        if self
            .open_about(me)?
            .iter()
            .any(|open| open.record.paths == paths)
        {
            return Ok(());
        }
        let first = quoted(paths.first().map_or("", String::as_str));
        let others = if wanted.len() > 1 {
            format!(" and {} more", wanted.len() - 1)
        } else {
            String::new()
        };
        let held = holder
            .map(|holder| format!(", held by {}", self.team.show(holder)))
            .unwrap_or_default();
        let text = format!("It keeps being refused {first}{others}{held}.");
        self.board.unstuck.0.remove(me);
        self.expect_stuck_agents();
        self.raise(Escalation {
            text,
            paths,
            ..self.escalation(me, REFUSED)
        })
    }

    pub(crate) fn expect_stuck_agents(&mut self) {
        self.board.head_mut().stuck_until = self.now + STUCK_MS;
    }

    fn escalation(&self, me: &str, trigger: &str) -> Escalation {
        Escalation {
            id: self.next_id(Kind::Escalation),
            at: Time(self.now),
            agent: me.to_owned(),
            trigger: trigger.to_owned(),
            route: HUMAN.to_owned(),
            ..Escalation::default()
        }
    }

    /// To the lead; to a person if there is none, or if it is the lead that is stuck.
    fn raise(&mut self, mut item: Escalation) -> Result<()> {
        if !self.has_room_in_queue()? {
            return Ok(());
        }
        if let Some(lead) = self.team.lead().filter(|lead| **lead != *item.agent) {
            let agent = self.team.show(&item.agent);
            let text = format!(
                "{agent} needs you ({}; answer it with `reply_to` this message). {}",
                item.trigger, item.text
            );
            (item.id, item.route) = (
                self.tell(vec![lead.to_string()], text, item.paths.clone())?,
                LEAD.to_owned(),
            );
            item.lead = Some(lead.to_string());
        }
        self.put(Draft::of(&item)?, None).map(drop)
    }

    fn has_room_in_queue(&self) -> Result<bool> {
        Ok(self.open_escalations()?.len() < OPEN_MAX)
    }

    fn open_escalations(&self) -> Result<Numbers> {
        self.labelled(
            Kind::Escalation,
            &[label("open", HUMAN), label("open", LEAD)],
        )
    }

    fn open_about(&self, subject: &str) -> Result<Vec<Stored<Escalation>>> {
        let labels = [
            label("about", subject),
            label("about", &open_address(name_of(subject))),
        ];
        self.labelled(Kind::Escalation, &labels)?
            .into_iter()
            .map(|number| self.get(number))
            .collect()
    }

    fn close(&mut self, open: Stored<Escalation>, outcome: &str) -> Result<()> {
        let closed = Escalation {
            outcome: Some(outcome.to_owned()),
            ..open.record
        };
        self.put(Draft::of(&closed)?, Some(open.number)).map(drop)
    }

    pub(crate) fn note_task_moved(&mut self, id: &str) -> Result<()> {
        self.open_about(id)?
            .into_iter()
            .try_for_each(|open| self.close(open, "status_changed"))
    }

    /// Closes what the agent had been refused. It runs no statement unless some agent is stuck.
    pub fn note_grant(&mut self, me: &str, granted: &[Resource]) -> Result<()> {
        if self.board.head().stuck_until <= self.now || self.board.unstuck.0.contains_key(me) {
            return Ok(());
        }
        let is_granted = |open: &Stored<Escalation>| {
            let wanted = resources(&open.record.paths);
            granted.iter().any(|got| {
                open.record.paths.iter().any(|path| path == got.as_str())
                    || wanted.iter().any(|path| path.overlaps(got))
            })
        };
        let (over, left): (Vec<_>, Vec<_>) = self.open_about(me)?.into_iter().partition(is_granted);
        if left.is_empty() {
            self.board.unstuck.insert(me, ());
        }
        over.into_iter()
            .try_for_each(|open| self.close(open, "granted"))
    }

    pub(crate) fn note_leads_reply(&mut self, id: &str) -> Result<()> {
        let open = self
            .by_id::<Escalation>(id)?
            .filter(|item| item.record.route == LEAD && item.record.outcome.is_none());
        open.map_or(Ok(()), |open| self.close(open, "answered_by_lead"))
    }

    fn close_lapsed(&mut self) -> Result<()> {
        for number in self.labelled(Kind::Escalation, &[REFUSED.to_owned()])? {
            let open = self.get::<Escalation>(number)?;
            if open.record.at.0 + STUCK_MS > self.now {
                break;
            }
            self.close(open, "lapsed")?;
        }
        Ok(())
    }

    /// What a lead has left open falls to the person once it leads no more.
    pub(crate) fn queue_of_person(&mut self) -> Result<Numbers> {
        if self.board.tally(Kind::Escalation).count == 0 {
            return Ok(Numbers::new());
        }
        self.close_lapsed()?;
        let with_lead = self
            .team
            .lead()
            .map(|lead| self.labelled(Kind::Escalation, &[label(LEAD, &lead)]))
            .transpose()?;
        Ok(&self.open_escalations()? - &with_lead.unwrap_or_default())
    }

    pub(crate) fn list_escalations(&mut self, all: bool, page: Page) -> Attempt {
        let among = Some(self.queue_of_person()?).filter(|_| !all);
        let listed = self.list(
            "items",
            Filter {
                among,
                ..Filter::default()
            },
            page,
            |item| self.item(item),
        )?;
        Ok(listed.with("lead", self.team.lead().map(|lead| self.team.show(&lead))))
    }

    fn item(&self, item: Escalation) -> Value {
        let lower = item.text.to_lowercase();
        let tag = TAGS
            .iter()
            .find(|(_, words)| words.iter().any(|word| lower.contains(word)))
            .map(|(tag, _)| *tag);
        Outcome(Object::new())
            .with("id", item.id)
            .with("at", shown(&item.at))
            .with("waited_secs", time::secs_between(item.at.0, self.now))
            .with("agent", self.team.show(&item.agent))
            .with("trigger", item.trigger)
            .with("task", item.task)
            .with("text", item.text)
            .with("paths", item.paths)
            .with("tag", tag)
            .with("route", item.route)
            .with("outcome", item.outcome)
            .into()
    }

    pub(crate) fn answer_escalation(&mut self, id: &str, reply: Option<String>) -> Attempt {
        let open = self.by_prefix::<Escalation>("id", id)?;
        if let Some(outcome) = &open.record.outcome {
            return Err(Outcome::failure(
                Status::NotFound,
                format!("That item is closed already ({outcome})."),
            )
            .into());
        }
        let answered = json!({"id": open.record.id, "reply": reply});
        if let Some(text) = reply {
            let mut envelope = self.envelope(
                &open_address(HUMAN),
                vec![open.record.agent.clone()],
                text,
                Vec::new(),
            );
            envelope.message.reply_to = Some(open.record.id.clone());
            self.post(&envelope)?;
        }
        self.close(open, "answered_by_human")?;
        Ok(Outcome::ok().with("answered", answered))
    }
}
