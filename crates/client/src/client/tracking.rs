//! The points at which a client lets the tracking of stale copies act.

use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use leasehold_api::Outcome;
use leasehold_api::conflicts::ConflictsListArgs;
use leasehold_core::{Mode, Resource};

use super::{Client, Control, Project};
use crate::checkout::Checkout;
use crate::identity::Speaker;

/// Who makes a call, and in which project.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub client: &'a Client,
    pub project: &'a Arc<Project>,
    pub agent: &'a str,
    pub control: &'a Control,
}

/// What a claim or a pulled task has leased, and for which checkout.
pub struct Grant<'a> {
    pub checkout: &'a Checkout,
    pub resources: &'a [Resource],
    pub mode: Mode,
    /// The server's answer.
    pub outcome: Outcome,
}

/// What a tracker has left to do once the server has confirmed a release.
pub type OnReleased = Box<dyn FnOnce() + Send>;

/// Takes the home folder, whom to warn, and the words.
pub type Warner = fn(&Path, &Speaker, &str);

pub type Tracking<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Follows what happens to files while they are leased.
pub trait CopyTracker: Send + Sync {
    /// Returns the result that the caller sees, which may add warnings or give the lease back.
    fn after_grant<'a>(&'a self, caller: Caller<'a>, grant: Grant<'a>) -> Tracking<'a, Outcome>;

    /// Runs while the caller still holds `resources`. `None` stands for all that it holds.
    fn before_release<'a>(
        &'a self,
        caller: Caller<'a>,
        resources: Option<&'a [Resource]>,
    ) -> Tracking<'a, OnReleased>;

    /// Leaves a warning for a conversation's model, which its next hook or result says.
    fn warner(&self) -> Warner;

    /// Answers `conflicts_list` from the checkout's own files. `None` leaves it to the server.
    fn list_conflicts<'a>(
        &'a self,
        client: &'a Client,
        checkout: &'a Checkout,
        control: &'a Control,
        agent: &'a str,
        args: &'a ConflictsListArgs,
    ) -> Tracking<'a, Option<Outcome>>;
}
