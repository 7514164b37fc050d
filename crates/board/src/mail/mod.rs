//! Messages: who they are for, and sending them.

mod namesakes;
mod reading;

use leasehold_api::board::limits::{AUDIENCE, INBOX_CHARS};
use leasehold_api::board::{
    InboxRow, Message, NewMessage, Recipient, SentMessage, Time, UnknownRecipient,
};
use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::text::quoted;
use leasehold_api::{Invalid, Outcome, Status, names};
use leasehold_sql::Result;
pub use reading::WithMark;
use serde::{Deserialize, Serialize};

use crate::Board;
use crate::board::{Attempt, is_open_address, open_address};
use crate::fields::cut;
use crate::store::{Columns, Digest, Indexing, Kind, Record, label};

/// These two names are reserved, so that no agent can pass for either.
pub(crate) const HUMAN: &str = "human";
pub(crate) const SYSTEM: &str = "leasehold";
/// Labels a message that later agents get too.
const FOR_ALL: &str = "for-all";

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

    fn indexing(&self) -> Indexing<'_> {
        let message = &self.message;
        // Only mail with a `to` label is delivered.
        let received = if self.is_imported { "had" } else { "to" };
        let recipients = self.recipients.iter();
        let mut labels: Vec<String> = recipients.map(|agent| label(received, agent)).collect();
        labels.push(label("from", &self.sender));
        if self.is_for_all() {
            labels.push(FOR_ALL.to_owned());
        }
        Indexing {
            id: &message.id,
            at: message.at.0,
            labels,
            digest: Some(Digest::Message(InboxRow {
                id: message.id.clone(),
                from: message.from.clone(),
                text: cut(&message.text, INBOX_CHARS),
                truncated: message.text.chars().nth(INBOX_CHARS).is_some(),
                reply_to: message.reply_to.clone(),
                at: message.at,
            })),
            ..Indexing::default()
        }
    }
}

impl Board<'_> {
    pub fn send(&mut self, me: &str, new: NewMessage) -> Attempt<SentMessage> {
        let reply_to = match &new.reply_to {
            Some(id) => Some(
                self.by_prefix::<Envelope>("reply_to", id)?
                    .record
                    .message
                    .id,
            ),
            None => None,
        };
        let (to, recipients) = match &new.to {
            Recipient::Active => ("*".to_owned(), self.others_active(me)?),
            Recipient::All => ("all".to_owned(), self.others_active(me)?),
            Recipient::Human => (HUMAN.to_owned(), vec![open_address(HUMAN)]),
            Recipient::Agent(name) => {
                let agent = self.addressee(me, name, new.force)?;
                (self.team.show(&agent), vec![agent])
            }
        };
        let note = undelivered_note(&new.to, &recipients);
        let mut envelope = self.envelope(me, recipients, new.text, new.paths);
        envelope.message.to = to;
        envelope.message.reply_to = reply_to;
        if matches!(new.to, Recipient::Active | Recipient::All) {
            envelope.message.audience = Some(self.names_of(&envelope.recipients));
        }
        // A message that is too large must be refused before its escalation is stored.
        self.prepare(&envelope, None)?;
        if matches!(new.to, Recipient::Human) {
            self.ask_person(me, &envelope.message)?;
        }
        self.post(&envelope)?;
        match &envelope.message.reply_to {
            Some(id) if self.is_lead(me) => self.note_leads_reply(id)?,
            _ => {}
        }
        Ok(SentMessage {
            message: envelope.message,
            note,
        })
    }

    fn others_active(&self, me: &str) -> Result<Vec<String>> {
        let active = self.team.active()?;
        let others = active.iter().filter(|agent| ***agent != *me).take(AUDIENCE);
        Ok(others.map(ToString::to_string).collect())
    }

    /// The address that a typed name means. If two keys use the name, it means the agent with the
    /// sender's own key. Case is ignored when no agent has the name exactly.
    fn addressee(&self, me: &str, name: &str, may_be_new: bool) -> Attempt<String> {
        let mut known = self.team.named(name)?;
        if known.is_empty() {
            known.extend(self.namesakes_called(name)?.into_iter().map(Into::into));
        }
        if known.is_empty() {
            names::agent("to", name)?;
            known = self.team.active()?;
            known.retain(|agent| names::name_of(agent).eq_ignore_ascii_case(name));
        }
        let own_key = me.strip_prefix(names::name_of(me)).unwrap_or_default();
        let with_own_key = format!("{name}{own_key}");
        match known.as_slice() {
            [] if may_be_new => Ok(open_address(name)),
            [] => Err(self.unknown_recipient(name)?.into()),
            [only] => Ok(only.to_string()),
            _ if known.iter().any(|agent| **agent == with_own_key) => Ok(with_own_key),
            several => {
                let names = self
                    .names_of(several.get(..ASIDE_ROWS).unwrap_or(several))
                    .join(", ");
                let problem = format!(
                    "{} could be any of {names}; give one of those",
                    quoted(name)
                );
                Err(Invalid::new("to", problem).into())
            }
        }
    }

    fn unknown_recipient(&self, name: &str) -> Result<Outcome> {
        let mut active = self.names_of(&self.team.active()?);
        active.truncate(ASIDE_ROWS);
        let message = format!(
            "Nothing was sent: no agent has used the name {} here. Active are: {}. For one that \
             has yet to start, give `force`.",
            quoted(name),
            active.join(", ")
        );
        Ok(Outcome::failure(Status::NotFound, message).and(&UnknownRecipient { active }))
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
        let message = Message {
            id: self.next_id(Kind::Message),
            from: self.team.show(sender),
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
        self.put(Columns::of(envelope)?, None)?;
        let readers = &mut self.state.readers;
        let mut recipients = envelope.recipients.iter();
        if envelope.is_for_all() || recipients.any(|agent| is_open_address(agent)) {
            for reader in readers.values_mut() {
                reader.is_caught_up = false;
            }
        }
        for agent in &envelope.recipients {
            if let Some(reader) = readers.get_mut(agent) {
                reader.is_caught_up = false;
            }
            let name = names::name_of(agent);
            for (_, conversation) in readers.range_mut(format!("{name}/")..format!("{name}0")) {
                conversation.is_caught_up = false;
            }
        }
        self.state.changes.mail = true;
        Ok(())
    }
}

/// Tells the sender if nobody gets the message just now.
fn undelivered_note(to: &Recipient, recipients: &[String]) -> Option<String> {
    match (to, recipients) {
        (Recipient::Active, []) => {
            let note =
                "No other agent is active, so nobody gets it. `all` also reaches later ones.";
            Some(note.to_owned())
        }
        (Recipient::Agent(name), [agent]) if is_open_address(agent) => Some(format!(
            "No agent has used the name {} here yet; it is kept for one that does.",
            quoted(name)
        )),
        _ => None,
    }
}
