//! The board at one moment, and what its operations have in common.

use leasehold_api::board::LeadOnly;
use leasehold_api::leases::BoardCounts;
use leasehold_api::names::name_of;
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_core::{Resource, Text, Timestamp, Work, limits};
use leasehold_sql::{Error, Result, Sql};
use serde::Serialize;

use crate::BoardState;
use crate::store::Kind;

/// What the board must know of agents and their leases. An agent is `name@key-id`.
pub trait Team {
    /// The name to show.
    fn show(&self, agent: &str) -> String;
    fn lead(&self) -> Option<Text>;
    /// The leased paths that overlap `path`, each with its holder.
    fn holders(&self, path: &Resource) -> Vec<(Resource, Text)>;
    fn held_by(&self, agent: &str) -> Vec<Resource>;
    /// What the call may still spend on searches.
    fn work(&self) -> &Work;
    /// The known agents that a typed name could mean.
    fn named(&self, typed: &str) -> Result<Vec<Text>>;
    /// The known conversations that are named after this name, the latest first.
    fn conversations(&self, name: &str) -> Result<Vec<Text>>;
    /// The agents seen in the last hour or so, by name.
    fn active(&self) -> Result<Vec<Text>>;
}

/// The board's operations. Each takes the caller as `me`, which is empty for a caller with no name.
/// Such a caller can only read.
pub struct Board<'a> {
    pub sql: &'a dyn Sql,
    pub now: Timestamp,
    pub team: &'a dyn Team,
    pub state: &'a mut BoardState,
}

/// Why an operation ends early. A refusal must come before the operation's first write.
#[derive(Debug)]
pub enum Stop {
    Refused(Outcome),
    Failed(Error),
}

/// The result of an operation that may be refused.
pub type Attempt<T> = std::result::Result<T, Stop>;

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

/// The reply or the refusal, as a call's result. Only a failure of storage is an error.
pub fn to_outcome(attempt: Attempt<impl Serialize>) -> Result<Outcome> {
    match attempt {
        Ok(reply) => Ok(Outcome::of(&reply)),
        Err(Stop::Refused(refusal)) => Ok(refusal),
        Err(Stop::Failed(error)) => Err(error),
    }
}

/// Stands for any key's agent of this name, where the key is not known: in mail that came before
/// its recipient, and in imported records. Its case is folded, as Bridge folds names.
pub(crate) fn open_address(name: &str) -> String {
    format!("{}@", name.to_lowercase())
}

pub(crate) fn is_open_address(address: &str) -> bool {
    address.ends_with('@')
}

/// Whether `address` means this agent.
pub(crate) fn is_addressed(address: &str, agent: &str) -> bool {
    address == agent || (is_open_address(address) && address == open_address(name_of(agent)))
}

impl Board<'_> {
    /// Refuses a listing whose search ran out of work, since it could lack something.
    pub fn if_whole<T>(&self, listing: T) -> Attempt<T> {
        if !self.team.work().is_spent() {
            return Ok(listing);
        }
        let problem = format!(
            "make a search of more than the {} million steps that one call may take; give a \
             pattern a directory to start from, or a query fewer and rarer words",
            limits::WORK / 1_000_000
        );
        Err(Invalid::new("arguments", problem).into())
    }

    /// The board's part of `status`.
    pub fn counts(&mut self) -> Result<BoardCounts> {
        let needs_you = self.waiting_for_person()?.len() as u64;
        let totals = self.state.totals();
        let count = |kind| self.state.totals_of(kind).count;
        Ok(BoardCounts {
            tasks_open: totals.open_tasks,
            tasks_done: count(Kind::Task).saturating_sub(totals.open_tasks),
            tasks_orphaned: totals.orphaned,
            contracts: count(Kind::Contract),
            notices: count(Kind::Notice),
            decisions: count(Kind::Decision),
            memory: count(Kind::Note),
            messages_kept: count(Kind::Message),
            needs_you,
            lead: self.lead_name(),
        })
    }

    pub(crate) fn lead_name(&self) -> Option<String> {
        self.team.lead().map(|lead| self.team.show(&lead))
    }

    pub(crate) fn is_lead(&self, me: &str) -> bool {
        self.team.lead().is_some_and(|lead| *lead == *me)
    }

    /// Refuses `action` to anyone but the lead, while there is one.
    pub(crate) fn require_lead(&self, me: &str, action: &str) -> Attempt<()> {
        let Some(lead) = self.team.lead().filter(|lead| **lead != *me) else {
            return Ok(());
        };
        let lead = self.team.show(&lead);
        let message = format!(
            "Nothing was changed: while {lead} leads, only it may {action}. Ask it with \
             `message_send`."
        );
        Err(conflict(message, &LeadOnly { lead }).into())
    }
}

pub(crate) fn conflict(message: String, details: &impl Serialize) -> Outcome {
    Outcome::failure(Status::Conflict, message).and(details)
}
