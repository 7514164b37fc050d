//! What only the checkout knows of a task: where finished work is, and whether this copy has it.

use std::sync::Arc;

use leasehold_api::args::Args;
use leasehold_api::protection::is_object_id;
use leasehold_api::{Outcome, Status};
use leasehold_core::{Mode, Resource};
use serde_json::Value;

use super::{Client, Control, Project};
use crate::checkout::Checkout;

/// Adds the branch and commit to a `task_update` that finishes a task.
pub(super) fn name_the_work(args: &mut Args, checkout: &Checkout) {
    let is_done = args
        .text("status")
        .is_some_and(|status| status.trim().eq_ignore_ascii_case("done"));
    let is_named = args.text("branch").or(args.text("commit")).is_some();
    let Some(head) = checkout
        .tracked()
        .filter(|_| is_done && !is_named)
        .map(|repository| repository.head())
    else {
        return;
    };
    if let Some(commit) = head.commit {
        args.set("branch", head.branch);
        args.set("commit", commit);
    }
}

impl Client {
    /// Checks the copy against a pulled task's dependencies, and against its paths if they were leased.
    pub(super) async fn after_pull(
        &self,
        project: &Arc<Project>,
        checkout: &Checkout,
        agent: &str,
        control: &Control,
        mut pulled: Outcome,
    ) -> Outcome {
        let dependencies = pulled.0.get_mut("builds_on").and_then(Value::as_array_mut);
        if let (Some(repository), Some(dependencies)) = (checkout.tracked(), dependencies) {
            for row in dependencies {
                let Some(commit) = row["commit"].as_str().filter(|commit| is_object_id(commit))
                else {
                    continue;
                };
                row["in_your_copy"] = repository
                    .run(&["merge-base", "--is-ancestor", commit, "HEAD"], "")
                    .is_ok()
                    .into();
            }
        }
        if pulled.get("expires_at").is_null() {
            return pulled;
        }
        let (task, builds_on) = (
            pulled.get("task").clone(),
            pulled.0.get("builds_on").cloned(),
        );
        let paths = task["paths"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        let paths: Vec<Resource> = paths.filter_map(|path| Resource::path(path).ok()).collect();
        let checked = self
            .after_grant(
                project,
                checkout,
                agent,
                (&paths, Mode::Exclusive),
                control,
                pulled,
            )
            .await;
        if checked.status() == Status::Ok {
            return checked;
        }
        // The project refuses stale copies, so the lease has gone back. The task has not.
        let note = format!("The task is yours. {}", checked.message());
        let mut kept = Outcome::ok()
            .with("task", task)
            .with_some("builds_on", builds_on)
            .with("note", note);
        let is_report = |field: &str| !["status", "message", "conflicts"].contains(&field);
        kept.0
            .extend(checked.0.into_iter().filter(|(field, _)| is_report(field)));
        kept
    }
}
