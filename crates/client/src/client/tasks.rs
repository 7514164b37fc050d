//! What only the checkout knows of a task: where finished work is, and whether this copy has it.

use leasehold_api::arguments::Arguments;
use leasehold_api::board::{Dependency, Pulled, TaskStatus, TaskUpdateArgs};
use leasehold_api::protection::is_object_id;
use leasehold_api::{Object, Outcome};
use leasehold_core::{Mode, Resource};
use leasehold_git::Repository;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::Client;
use super::tracking::{Caller, Grant};
use crate::checkout::Checkout;

/// Adds the branch and commit to a `task_update` that finishes a task.
pub(super) fn add_branch_and_commit(args: &mut Arguments, checkout: &Checkout) {
    // Arguments that cannot be read are refused in the next step.
    let Ok(update) = TaskUpdateArgs::deserialize(args.fields()) else {
        return;
    };
    let is_named = update.branch.is_some() || update.commit.is_some();
    if update.status != Some(TaskStatus::Done) || is_named {
        return;
    }
    let Some(repository) = checkout.tracked() else {
        return;
    };
    let head = repository.head();
    if let Some(commit) = head.commit {
        args.set("branch", head.branch);
        args.set("commit", commit);
    }
}

/// The part of a pull's reply that the client rewrites. It keeps the fields of a newer server.
#[derive(Serialize, Deserialize)]
struct Assignment {
    task: Object,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    builds_on: Vec<DependencyRow>,
}

#[derive(Serialize, Deserialize)]
struct DependencyRow {
    #[serde(flatten)]
    known: Dependency,
    #[serde(flatten)]
    other: Object,
}

/// The refusal of a stale copy, parted from the reports that ride on it.
#[derive(Deserialize)]
struct StaleRefusal {
    #[serde(rename = "status")]
    _status: IgnoredAny,
    #[serde(rename = "conflicts")]
    _conflicts: IgnoredAny,
    message: String,
    #[serde(flatten)]
    reports: Object,
}

impl Assignment {
    fn check_against(&mut self, repository: &Repository) {
        for DependencyRow { known, .. } in &mut self.builds_on {
            if let Some(commit) = &known.commit
                && is_object_id(commit)
            {
                known.in_your_copy = repository.head_contains(commit).into();
            }
        }
    }
}

impl Client {
    /// Says whether this copy has the work that a pulled task builds on. If the pull leased the
    /// task's paths, they are checked like any other grant.
    pub(super) async fn after_pull(
        &self,
        caller: Caller<'_>,
        checkout: &Checkout,
        mut outcome: Outcome,
    ) -> Result<Outcome, Outcome> {
        let pulled: Pulled = outcome.reply()?;
        let mut assignment: Assignment = outcome.reply()?;
        if let Some(repository) = checkout.tracked() {
            assignment.check_against(repository);
            outcome = outcome.replace(&assignment);
        }
        if pulled.lease.is_none() {
            return Ok(outcome);
        }
        let paths = pulled.started.task.paths.iter();
        let paths: Vec<Resource> = paths.filter_map(|path| Resource::path(path).ok()).collect();
        let grant = Grant {
            checkout,
            resources: &paths,
            mode: Mode::Exclusive,
            outcome,
        };
        let checked = self.tracker.after_grant(caller, grant).await;
        if checked.is_ok() {
            return Ok(checked);
        }
        // The project refuses stale copies, so the lease has gone back. The task has not.
        let refusal: StaleRefusal = checked.part().ok_or(checked)?;
        let note = format!("The task is yours. {}", refusal.message);
        Ok(Outcome::of(&assignment)
            .and_note(Some(note))
            .and(&refusal.reports))
    }
}
