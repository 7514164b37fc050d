//! The board at one moment, and the way from a request to the code that answers it.

use leasehold_api::board::Plain;
use leasehold_api::names::name_of;
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_core::{Resource, Text, Timestamp};
use leasehold_sql::{Error, Result, Sql};

use crate::store::Kind;
use crate::{Board, guide};

/// What the board must know of agents and their leases. An agent is `name@key-id`.
pub trait Team {
    /// The name to show.
    fn show(&self, agent: &str) -> String;
    fn lead(&self) -> Option<Text>;
    /// The leased paths that overlap `path`, each with its holder.
    fn holders(&self, path: &Resource) -> Vec<(Resource, Text)>;
    fn held_by(&self, agent: &str) -> Vec<Resource>;
    /// The known agents that a typed name could mean.
    fn named(&self, typed: &str) -> Result<Vec<Text>>;
    /// The agents seen in the last hour or so, by name.
    fn active(&self) -> Result<Vec<Text>>;
}

pub struct Clerk<'a> {
    pub sql: &'a dyn Sql,
    pub now: Timestamp,
    pub team: &'a dyn Team,
    pub board: &'a mut Board,
}

/// Why a request ends early. A refusal must come before the request's first write.
pub(crate) enum Stop {
    Refused(Outcome),
    Failed(Error),
}

pub(crate) type Attempt<T = Outcome> = std::result::Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Outcome> for Stop {
    fn from(refusal: Outcome) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Invalid> for Stop {
    fn from(invalid: Invalid) -> Self {
        Self::Refused(invalid.into())
    }
}

/// A refusal is an answer too.
pub(crate) fn answer(attempt: Attempt) -> Result<Outcome> {
    match attempt {
        Ok(outcome) | Err(Stop::Refused(outcome)) => Ok(outcome),
        Err(Stop::Failed(error)) => Err(error),
    }
}

/// Stands for any key's agent of this name, where the key is not known: in mail that came before
/// its recipient, and in imported records. Its case is folded, as Bridge folds names.
pub(crate) fn open_address(name: &str) -> String {
    format!("{}@", name.to_lowercase())
}

pub(crate) fn is_addressed(address: &str, agent: &str) -> bool {
    address == agent || address.ends_with('@') && address == open_address(name_of(agent))
}

impl Clerk<'_> {
    /// `me` is empty for a caller with no name, which can only read.
    pub fn serve(&mut self, me: &str, request: Plain) -> Result<Outcome> {
        answer(match request {
            Plain::CreateTask(fields) => self.create_task(me, fields),
            Plain::UpdateTask(update) => self.update_task(me, update),
            Plain::ListTasks {
                status,
                owner,
                page,
            } => self.list_tasks(status, owner.as_deref(), page),
            Plain::PublishContract(new) => self.publish_contract(me, new),
            Plain::GetContract(name) => self.get_contract(&name),
            Plain::ListContracts { path, kind, page } => {
                self.list_contracts(path, kind.as_deref(), page)
            }
            Plain::PublishNotice(new) => self.publish_notice(me, new),
            Plain::ListNotices {
                path,
                since,
                unread: true,
                all,
                page,
            } => self.unread_notices(me, path, since, all, page),
            Plain::ListNotices {
                path, since, page, ..
            } => self.list_notices(path, since, page),
            Plain::RecordDecision(new) => self.record_decision(me, new),
            Plain::ListDecisions { path, query, page } => {
                self.list_decisions(path, query.as_deref(), page)
            }
            Plain::WriteNote(new) => self.write_note(me, new),
            Plain::ReadNote { name, depth } => self.read_note(&name, depth),
            Plain::SearchNotes(search) => self.search_notes(search),
            Plain::DeleteNote(name) => self.delete_note(me, &name),
            Plain::Send(new) => self.send(me, new),
            Plain::ListEscalations { all, page } => self.list_escalations(all, page),
            Plain::Answer { id, reply } => self.answer_escalation(&id, reply),
            Plain::Guide(topic) => Ok(guide::page(&topic)),
        })
    }

    /// Adds the board's counts to a `status`.
    pub fn with_counts(&mut self, status: Outcome) -> Result<Outcome> {
        let needs_you = self.queue_of_person()?.len();
        let (head, count) = (self.board.head(), |kind| self.board.tally(kind).count);
        Ok(status
            .with("tasks_open", head.open_tasks)
            .with(
                "tasks_done",
                count(Kind::Task).saturating_sub(head.open_tasks),
            )
            .with("tasks_orphaned", head.orphaned)
            .with("contracts", count(Kind::Contract))
            .with("notices", count(Kind::Notice))
            .with("decisions", count(Kind::Decision))
            .with("memory", count(Kind::Note))
            .with("messages_kept", count(Kind::Message))
            .with("needs_you", needs_you)
            .with("lead", self.team.lead().map(|lead| self.team.show(&lead))))
    }

    pub(crate) fn is_lead(&self, me: &str) -> bool {
        self.team.lead().is_some_and(|lead| *lead == *me)
    }

    /// Refuses `what` to anyone but the lead, while there is one.
    pub(crate) fn gate(&self, me: &str, what: &str) -> Attempt<()> {
        let Some(lead) = self.team.lead().filter(|lead| **lead != *me) else {
            return Ok(());
        };
        let lead = self.team.show(&lead);
        let message = format!(
            "Nothing was changed: while {lead} leads, only it may {what}. Ask it with `message_send`."
        );
        Err(Outcome::failure(Status::Conflict, message)
            .with("lead", lead)
            .into())
    }
}
