//! Escalations: an agent cannot go on, and the lead or a person must hear of it.

mod queue;

use leasehold_api::board::{Message, Task, Time};
use leasehold_api::names::name_of;
use leasehold_api::text::quoted;
use leasehold_api::{Outcome, Status};
use leasehold_core::Resource;
use leasehold_sql::Result;
use serde::{Deserialize, Serialize};

use crate::Board;
use crate::board::{Attempt, open_address};
use crate::fields::{resources, short};
use crate::mail::HUMAN;
use crate::store::{CLOSED, Columns, Indexing, Kind, Numbers, Record, Stored, label};

const OPEN_MAX: usize = 1_000;
/// An agent that was refused this long ago has turned to something else.
const STUCK_MS: u64 = 60 * 60 * 1_000;
const REFUSED: &str = "claims_refused";
const BLOCKED: &str = "task_blocked";
const LEAD: &str = "lead";
/// How many paths an escalation of refused claims names.
const PATHS_KEPT: usize = 20;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Escalation {
    /// If a message carried it, this is the id of that message too.
    pub id: String,
    pub at: Time,
    /// The agent's address. Results show its name.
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

    fn indexing(&self) -> Indexing<'_> {
        Indexing {
            id: &self.id,
            at: self.at.0,
            labels: self.labels(),
            ..Indexing::default()
        }
    }
}

impl Escalation {
    fn labels(&self) -> Vec<String> {
        if self.outcome.is_some() {
            return vec![CLOSED.to_owned()];
        }
        let mut labels = vec![label("open", &self.route)];
        if let Some(lead) = &self.lead {
            labels.push(label(LEAD, lead));
        }
        match (self.trigger.as_str(), &self.task) {
            (BLOCKED, Some(task)) => labels.push(label("about", task)),
            (REFUSED, _) => labels.extend([REFUSED.to_owned(), label("about", &self.agent)]),
            _ => {}
        }
        labels
    }
}

impl Board<'_> {
    pub(crate) fn ask_person(&mut self, me: &str, message: &Message) -> Attempt<()> {
        if !self.has_room_in_queue()? {
            let text = format!(
                "Nothing was sent: {OPEN_MAX} items wait for a person already. Try again once \
                 some are answered."
            );
            return Err(Outcome::failure(Status::Unavailable, text).into());
        }
        let item = Escalation {
            id: message.id.clone(),
            text: message.text.clone(),
            paths: message.paths.clone(),
            ..self.escalation(me, "message_to_human")
        };
        self.put(Columns::of(&item)?, None)?;
        Ok(())
    }

    pub(crate) fn escalate_task(&mut self, me: &str, task: &Task, reason: &str) -> Result<()> {
        let title = quoted(&task.title);
        let text = format!("Task {} {title} is blocked: {reason}", short(&task.id));
        self.raise(Escalation {
            task: Some(task.id.clone()),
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
        self.state.unstuck.remove(me);
        self.expect_stuck_agents();
        self.raise(Escalation {
            text,
            paths,
            ..self.escalation(me, REFUSED)
        })
    }

    /// Makes grants look for escalations to close, for as long as one could be open.
    pub(crate) fn expect_stuck_agents(&mut self) {
        self.state.totals_mut().stuck_until = self.now + STUCK_MS;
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

    /// Sends it to the lead. It goes to a person if there is no lead, or if the lead is stuck.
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
            item.id = self.tell(vec![lead.to_string()], text, item.paths.clone())?;
            item.route = LEAD.to_owned();
            item.lead = Some(lead.to_string());
        }
        self.put(Columns::of(&item)?, None)?;
        Ok(())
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
        self.put(Columns::of(&closed)?, Some(open.number))?;
        Ok(())
    }

    pub(crate) fn close_escalations_of_task(&mut self, id: &str) -> Result<()> {
        for open in self.open_about(id)? {
            self.close(open, "status_changed")?;
        }
        Ok(())
    }

    /// Closes the escalations about paths that the agent has now been granted. It runs no statement
    /// unless some agent is stuck.
    pub fn note_grant(&mut self, me: &str, granted: &[Resource]) -> Result<()> {
        if self.state.totals().stuck_until <= self.now || self.state.unstuck.contains_key(me) {
            return Ok(());
        }
        let is_granted = |open: &Stored<Escalation>| {
            let wanted = resources(&open.record.paths);
            granted.iter().any(|got| {
                open.record.paths.iter().any(|path| path == got.as_str())
                    || wanted
                        .iter()
                        .any(|path| path.overlaps_within(got, self.team.work()))
            })
        };
        let (over, left): (Vec<_>, Vec<_>) = self.open_about(me)?.into_iter().partition(is_granted);
        if left.is_empty() {
            self.state.unstuck.insert(me, ());
        }
        for open in over {
            self.close(open, "granted")?;
        }
        Ok(())
    }

    /// Closes the escalation that the message with this id carried to the lead, if there is one.
    pub(crate) fn note_leads_reply(&mut self, id: &str) -> Result<()> {
        match self.by_id::<Escalation>(id)? {
            Some(item) if item.record.route == LEAD && item.record.outcome.is_none() => {
                self.close(item, "answered_by_lead")
            }
            _ => Ok(()),
        }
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
}
