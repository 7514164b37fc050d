//! Each tool's work, and the wording of its result.

mod claim;
mod leases;
mod listings;
mod news;
mod rows;

pub(crate) use claim::{ClaimOptions, cancelled, rejected};
use leasehold_api::Outcome;
use leasehold_api::key::Identity;
use leasehold_api::request::Immediate;
use leasehold_core::{Command, Party, Timestamp};
pub(crate) use rows::row;

use crate::Result;
use crate::project::State;
use crate::turn::Turn;

/// The state at one moment, for wording results.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub now: Timestamp,
    pub state: &'a State,
}

impl Turn<'_> {
    /// Runs any tool that answers at once. `named` is false for a caller that gave no agent name.
    pub fn perform(
        &mut self,
        key: &Identity,
        actor: &Party,
        named: bool,
        action: Immediate,
    ) -> Result<Outcome> {
        if named && !matches!(action, Immediate::Release(_) | Immediate::Renew) {
            self.step(Command::Touch { by: actor.clone() })?;
        }
        match action {
            Immediate::Release(what) => self.release(actor, what),
            Immediate::Renew => self.renew(actor),
            Immediate::Transfer { lease, to } => self.transfer(key, actor, lease, &to),
            Immediate::Break { lease, reason } => self.break_lease(actor, lease, &reason),
            Immediate::Check { lease, fence } => Ok(self.view().check(lease, fence)),
            Immediate::List { path, all, page } => {
                Ok(self
                    .view()
                    .list((named && !all).then_some(actor), path.as_ref(), page))
            }
            Immediate::Status { verbose } => self.status(verbose),
            Immediate::Log { path, owner, page } => self.log(path.as_ref(), owner.as_deref(), page),
        }
    }
}
