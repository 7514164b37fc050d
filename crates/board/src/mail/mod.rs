//! Messages: who they are for, and sending them.

mod reading;

use leasehold_api::board::limits::{AUDIENCE, INBOX_CHARS};
use leasehold_api::board::{NewMessage, Recipient};
use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::outcome::quoted;
use leasehold_api::{Invalid, Object, Outcome, Status, names};
use leasehold_core::Text;
use leasehold_sql::Result;
pub use reading::Delivery;
use serde::{Deserialize, Serialize};

use crate::Clerk;
use crate::clerk::{Attempt, open_address};
use crate::fields::{Time, cut, shown};
use crate::store::{Draft, Entry, Kind, Record, label};

/// Reserved names, so no agent can pass for either.
pub(crate) const HUMAN: &str = "human";
const SYSTEM: &str = "leasehold";
/// Labels a message that later agents get too.
const FOR_ALL: &str = "for-all";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Message {
    pub id: String,
    pub from: String,
    pub to: String,
    pub text: String,
    pub reply_to: Option<String>,
    #[serde(default)]
    pub paths: Vec<String>,
    pub at: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<Vec<String>>,
}

/// A message, with the addresses behind the names that it shows.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub message: Message,
    pub sender: String,
    pub recipients: Vec<String>,
    /// It was delivered elsewhere, and is only history here.
    pub is_imported: bool,
}

impl Envelope {
    fn is_for_all(&self) -> bool {
        self.message.to == "all" && self.message.audience.is_some() && !self.is_imported
    }
}

impl Record for Envelope {
    const KIND: Kind = Kind::Message;

    fn entry(&self) -> Entry<'_> {
        let Message {
            id,
            from,
            text,
            reply_to,
            at,
            ..
        } = &self.message;
        let way = if self.is_imported { "had" } else { "to" };
        let mut labels: Vec<String> = self
            .recipients
            .iter()
            .map(|agent| label(way, agent))
            .collect();
        labels.push(label("from", &self.sender));
        labels.extend(self.is_for_all().then(|| FOR_ALL.to_owned()));
        let digest = Outcome(Object::new())
            .with("id", id.as_str())
            .with("from", from.as_str())
            .with("text", cut(text, INBOX_CHARS))
            .with_some("truncated", text.chars().nth(INBOX_CHARS).map(|_| true))
            .with_some("reply_to", reply_to.as_deref())
            .with("at", shown(at));
        Entry {
            id,
            at: at.0,
            labels,
            digest: digest.into(),
            ..Entry::default()
        }
    }
}

impl Clerk<'_> {
    pub(crate) fn send(&mut self, me: &str, new: NewMessage) -> Attempt {
        let reply_to = new
            .reply_to
            .map(|id| self.by_prefix::<Envelope>("reply_to", &id))
            .transpose()?;
        let others = || -> Result<Vec<String>> {
            Ok(self
                .team
                .active()?
                .iter()
                .map(Text::to_string)
                .filter(|agent| agent != me)
                .take(AUDIENCE)
                .collect())
        };
        let (to, recipients) = match &new.to {
            Recipient::Active => ("*".to_owned(), others()?),
            Recipient::All => ("all".to_owned(), others()?),
            Recipient::Human => (HUMAN.to_owned(), vec![open_address(HUMAN)]),
            Recipient::Agent { name, may_be_new } => {
                let agent = self.addressee(me, name, *may_be_new)?;
                (self.team.show(&agent), vec![agent])
            }
        };
        let note = match (&new.to, recipients.as_slice()) {
            (Recipient::Active, []) => Some(
                "No other agent is active, so nobody gets it. `all` also reaches later ones."
                    .into(),
            ),
            (Recipient::Agent { name, .. }, [agent]) if agent.ends_with('@') => Some(format!(
                "No agent has used the name {} here yet; it is kept for one that does.",
                quoted(name)
            )),
            _ => None,
        };
        let mut envelope = self.envelope(me, recipients, new.text, new.paths);
        let is_broadcast = matches!(new.to, Recipient::Active | Recipient::All);
        envelope.message.audience = is_broadcast.then(|| self.names_of(&envelope.recipients));
        envelope.message.to = to;
        envelope.message.reply_to = reply_to.map(|earlier| earlier.record.message.id);
        self.admit(&envelope, None)?;
        if matches!(new.to, Recipient::Human) {
            self.ask_person(me, &envelope.message)?;
        }
        self.post(&envelope)?;
        if let Some(id) = envelope
            .message
            .reply_to
            .as_ref()
            .filter(|_| self.is_lead(me))
        {
            self.note_leads_reply(id)?;
        }
        Ok(Outcome::ok()
            .with("message", shown(&envelope.message))
            .with_some("note", note))
    }

    /// A bare name that two keys use means the sender's own key. Case only matters where it must.
    fn addressee(&self, me: &str, name: &str, may_be_new: bool) -> Attempt<String> {
        let mut known = self.team.named(name)?;
        if known.is_empty() {
            names::agent("to", name)?;
            known = self.team.active()?;
            known.retain(|agent| names::name_of(agent).eq_ignore_ascii_case(name));
        }
        let own = format!(
            "{name}{}",
            me.strip_prefix(names::name_of(me)).unwrap_or_default()
        );
        match known.as_slice() {
            [] if may_be_new => Ok(open_address(name)),
            [] => {
                let active: Vec<String> = self
                    .names_of(&self.team.active()?)
                    .into_iter()
                    .take(ASIDE_ROWS)
                    .collect();
                let message = format!(
                    "Nothing was sent: no agent has used the name {} here. Active are: {}. For one that has yet to start, give `force`.",
                    quoted(name),
                    active.join(", ")
                );
                Err(Outcome::failure(Status::NotFound, message)
                    .with("active", active)
                    .into())
            }
            [only] => Ok(only.to_string()),
            _ if known.iter().any(|agent| **agent == own) => Ok(own),
            several => {
                let names = self
                    .names_of(several.get(..ASIDE_ROWS).unwrap_or(several))
                    .join(", ");
                Err(Invalid::new(
                    "to",
                    format!(
                        "{} could be any of {names}; give one of those",
                        quoted(name)
                    ),
                )
                .into())
            }
        }
    }

    fn names_of(&self, agents: &[impl AsRef<str>]) -> Vec<String> {
        agents
            .iter()
            .map(|agent| self.team.show(agent.as_ref()))
            .collect()
    }

    pub(crate) fn envelope(
        &self,
        sender: &str,
        recipients: Vec<String>,
        text: String,
        paths: Vec<String>,
    ) -> Envelope {
        let (to, audience) = match recipients.as_slice() {
            [only] => (self.team.show(only), None),
            several => ("*".to_owned(), Some(self.names_of(several))),
        };
        let (id, from) = (self.next_id(Kind::Message), self.team.show(sender));
        let message = Message {
            id,
            from,
            to,
            text,
            reply_to: None,
            paths,
            at: Time(self.now),
            audience,
        };
        Envelope {
            message,
            sender: sender.to_owned(),
            recipients,
            is_imported: false,
        }
    }

    /// Sends mail from Leasehold itself, and returns its id.
    pub(crate) fn tell(
        &mut self,
        recipients: Vec<String>,
        text: String,
        paths: Vec<String>,
    ) -> Result<String> {
        let envelope = self.envelope(&open_address(SYSTEM), recipients, text, paths);
        if !envelope.recipients.is_empty() {
            self.post(&envelope)?;
        }
        Ok(envelope.message.id)
    }

    pub(crate) fn post(&mut self, envelope: &Envelope) -> Result<()> {
        self.put(Draft::of(envelope)?, None)?;
        let readers = &mut self.board.readers.0;
        if envelope.is_for_all() || envelope.recipients.iter().any(|agent| agent.ends_with('@')) {
            readers
                .values_mut()
                .for_each(|reader| reader.is_caught_up = false);
        }
        for agent in &envelope.recipients {
            readers
                .entry(agent.clone())
                .and_modify(|reader| reader.is_caught_up = false);
        }
        self.board.stirred.mail = true;
        Ok(())
    }
}
