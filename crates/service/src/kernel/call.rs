//! A call that has been admitted, as its feature gets it.

use leasehold_api::catalogue::{AnyInput, ToolInfo};
use leasehold_api::key::Identity;
use leasehold_api::protection::Origin;
use leasehold_api::{Effect, Invalid, Outcome, Tool};
use leasehold_core::{Command, Party};
use serde::de::Error as _;

use super::{Answer, Route, Turn};
use crate::{Error, Result};

pub(crate) struct Call {
    pub tool: &'static ToolInfo,
    pub(super) caller: Caller,
    pub(super) input: AnyInput,
}

/// Who makes a call, and how to answer it.
pub(crate) struct Caller {
    pub key: Identity,
    /// A caller with no name acts under the name of its access key.
    pub party: Party,
    /// Only reads and an admin's calls can come without a name. They get no news.
    pub is_named: bool,
    pub origin: Origin,
    /// Its `until` and its note follow from the call's `wait_secs`.
    pub route: Route,
    /// This call is a parked one that has been sent again, and takes its place under this id. The
    /// kernel has answered the earlier copy, and has kept its deadline.
    pub resumes: Option<u64>,
}

/// Why a handler has no reply.
pub(crate) enum Failure {
    /// The caller is told this, and the batch goes on.
    Refused(Outcome),
    /// The whole batch fails.
    Storage(Error),
}

impl From<Outcome> for Failure {
    fn from(outcome: Outcome) -> Self {
        Self::Refused(outcome)
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::Refused(invalid.into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Storage(error)
    }
}

impl Failure {
    /// A handler's result as what its caller is sent.
    pub fn to_outcome(result: Result<impl serde::Serialize, Self>) -> Result<Outcome> {
        match result {
            Ok(reply) => Ok(Outcome::of(&reply)),
            Err(Self::Refused(outcome)) => Ok(outcome),
            Err(Self::Storage(error)) => Err(error),
        }
    }
}

impl Call {
    /// Serves a tool that answers at once. The call counts as its agent's activity, and the
    /// outcome of a write is kept for a retry.
    pub fn reply<T: Tool>(
        self,
        turn: &mut Turn<'_>,
        handler: impl FnOnce(&mut Turn<'_>, &Caller, T::Input) -> Result<T::Reply, Failure>,
    ) -> Result<()> {
        let (caller, input) = self.open::<T>()?;
        // These tools set their leases' deadlines themselves.
        if !T::TENDS_LEASES {
            caller.touch(turn)?;
        }
        let outcome = Failure::to_outcome(handler(turn, &caller, input))?;
        if T::EFFECT != Effect::Read {
            turn.record(&caller.route, &caller.party.agent, &outcome)?;
        }
        turn.answer(caller.answer(outcome));
        Ok(())
    }

    /// Takes the call apart, for a handler that may park it and so answers it by itself.
    pub fn open<T: Tool>(self) -> Result<(Caller, T::Input)> {
        let mismatch = |_| serde_json::Error::custom(format!("{} has another input", T::NAME));
        let input = self.input.downcast().map_err(mismatch)?;
        Ok((self.caller, *input))
    }
}

impl Caller {
    pub fn named(&self) -> Option<&Party> {
        self.is_named.then_some(&self.party)
    }

    /// Renews the caller's leases, as any activity does.
    pub fn touch(&self, turn: &mut Turn<'_>) -> Result<()> {
        if let Some(by) = self.named() {
            turn.step(Command::Touch { by: by.clone() })?;
        }
        Ok(())
    }

    pub fn answer(self, outcome: Outcome) -> Answer {
        Answer::new(self.route, self.is_named.then_some(self.party), outcome)
    }
}
