//! Stale-copy checks around a client's calls: watch what is granted, report before it is released.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leasehold_api::protection::{CHANGES, Origin, Request};
use leasehold_api::{Outcome, Status};
use leasehold_core::{Mode, Resource, ResourceKind};
use serde_json::json;

use super::{Client, Control, Project, locked};
use crate::checkout::{Checkout, OnStale};
use crate::copies::{Ledger, Stale, Watch};

/// How long an edit is watched that needed no lease of its own.
const COVERED_WATCH: Duration = Duration::from_secs(600);

/// A claim's origin, and the state of its checkout if that is tracked.
pub(super) fn origin_of(checkout: &Checkout, control: &Control) -> Origin {
    let speaker = control.speaker.clone().unwrap_or_default();
    Origin {
        checkout: checkout.id.clone(),
        branch: checkout
            .tracked()
            .map(|repository| repository.branch())
            .unwrap_or_default(),
        conversation: speaker.conversation,
        subagent: speaker.subagent,
        hook: control.hook.clone(),
    }
}

/// Whose entries in the ledger a call's are. A hook's are its conversation's, so that a release
/// under any of that conversation's names reports them.
fn owner(agent: &str, control: &Control) -> String {
    let speaker = control.speaker.as_ref().filter(|_| control.hook.is_some());
    speaker.map_or_else(|| format!("agent {agent}"), |speaker| speaker.id())
}

fn listed(outcome: &Outcome, field: &str, resource: &Resource) -> bool {
    outcome
        .get(field)
        .as_array()
        .is_some_and(|names| names.iter().any(|name| name == resource.as_str()))
}

impl Client {
    /// Turns a grant's `changes` into `stale`, and starts to watch its paths.
    pub(super) async fn after_grant(
        &self,
        project: &Arc<Project>,
        checkout: &Checkout,
        agent: &str,
        (resources, mode): (&[Resource], Mode),
        control: &Control,
        mut grant: Outcome,
    ) -> Outcome {
        let changes = grant.0.shift_remove(CHANGES);
        let Some(repository) = checkout.tracked() else {
            return grant;
        };
        let is_renewed = |resource: &Resource| {
            listed(&grant, "renewed_paths", resource) || listed(&grant, "renewed_locks", resource)
        };
        // A hook is granted only what its conversation did not hold under another name.
        let is_granted = |resource: &&Resource| {
            control.hook.is_none() || is_renewed(resource) || listed(&grant, "new_paths", resource)
        };
        let granted: Vec<Resource> = resources.iter().filter(is_granted).cloned().collect();
        let mut stale = Vec::new();
        if changes.is_some() {
            stale = Box::pin(project.stale(
                repository,
                &origin_of(checkout, control),
                &granted,
                changes,
            ))
            .await
            .unwrap_or_default();
        }
        let new: Vec<&Resource> = granted
            .iter()
            .filter(|resource| !is_renewed(resource))
            .collect();
        let is_in_the_way = |stale: &Stale| {
            stale.is_decided()
                && new
                    .iter()
                    .filter_map(|new| new.without_anchor())
                    .any(|new| stale.overlaps(&new))
        };
        if checkout.policy.stale == OnStale::Refuse && stale.iter().any(is_in_the_way) {
            let (locks, paths): (Vec<&Resource>, Vec<&Resource>) =
                new.iter().partition(|new| new.kind() == ResourceKind::Lock);
            let paths: Vec<String> = paths.iter().map(|path| path.to_typed()).collect();
            let locks: Vec<&str> = locks.iter().map(|lock| lock.as_str()).collect();
            Box::pin(self.release(project, agent, json!({"paths": paths, "locks": locks}))).await;
            let message = "Nothing was claimed: your copy is out of date, and this project refuses to edit such a copy. \
                Get the change, then claim again.";
            let mut refusal =
                Outcome::failure(Status::Conflict, message).with("conflicts", json!([]));
            // Reports that rode on the grant count as shown.
            let reports = ["lost", "lost_more", "inbox", "inbox_more", "expiring"];
            refusal.0.extend(
                grant
                    .0
                    .into_iter()
                    .filter(|(field, _)| reports.contains(&field.as_str())),
            );
            return refusal.with_aside("stale", stale.len(), stale.iter().map(Stale::row));
        }

        let (now, commit) = (SystemTime::now(), repository.head().commit);
        let until = now
            + grant
                .get("expires_in_secs")
                .as_u64()
                .map_or(COVERED_WATCH, Duration::from_secs);
        let owner = owner(agent, control);
        // Also the files that a hook found covered: that lease may be shared, or watched in another checkout.
        for resource in resources
            .iter()
            .filter(|resource| resource.kind() != ResourceKind::Lock && mode == Mode::Exclusive)
        {
            let (root, existed) = (
                repository.root.clone(),
                repository.root.join(resource.split_anchor().0).exists(),
            );
            let watch = Watch {
                agent: agent.to_owned(),
                root,
                checkout: checkout.id.clone(),
                resource: resource.clone(),
                commit: commit.clone(),
                at: now,
                existed,
            };
            project.ledger.begin(&owner, &watch, until);
        }
        if self.session.is_some() {
            project.sweep_before(until);
        }
        grant.with_aside("stale", stale.len(), stale.iter().map(Stale::row))
    }

    /// Reports the changes under these leases, or all the agent's, while it still holds them: the
    /// next waiter is granted in the same step as the release. Returns the entries to end after it.
    pub(super) async fn before_release(
        &self,
        project: &Project,
        agent: &str,
        resources: Option<&[Resource]>,
        control: &Control,
    ) -> Vec<PathBuf> {
        let mut entries = project.ledger.watches(&owner(agent, control), resources);
        let own = entries.len();
        if let Some(speaker) = control.speaker.as_ref().filter(|_| control.hook.is_none()) {
            entries.extend(project.ledger.watches(&speaker.id(), None));
        }
        let is_reported = project.report_changes(&entries).await;
        entries
            .into_iter()
            .take(if is_reported { own } else { 0 })
            .map(|(entry, _)| entry)
            .collect()
    }

    /// Releases a conversation's hook leases.
    pub async fn finish_turn(
        &self,
        control: &Control,
        subagents: bool,
    ) -> Result<Outcome, Outcome> {
        let (checkout, project) = self.here()?;
        let agent = self.name.as_str().to_owned();
        if !project.link.is_up().await {
            return Ok(Outcome::ok());
        }
        let entries = self.before_release(&project, &agent, None, control).await;
        let outcome = project
            .request(Request::Finish {
                agent,
                origin: origin_of(&checkout, control),
                subagents,
            })
            .await;
        if outcome.status() == Status::Ok {
            entries.iter().for_each(|entry| Ledger::end(entry));
            project.sweep().await;
        }
        Ok(outcome)
    }

    /// Keeps a conversation's hook leases alive, and reports any commit or push that it has made.
    pub async fn note_work(&self, control: &Control) -> Result<(), Outcome> {
        let (checkout, project) = self.here()?;
        let holds = checkout.tracked().is_none()
            || !project.ledger.watches(&owner("", control), None).is_empty();
        if (holds || !project.ledger.pending().is_empty()) && project.link.is_up().await {
            project
                .request(Request::Work {
                    agent: self.name.as_str().to_owned(),
                })
                .await;
            project.report_changes(&[]).await;
        }
        Ok(())
    }

    /// What the working directory's checkout lacks of these paths.
    pub async fn list_stale(&self, paths: &[Resource]) -> Result<Outcome, Outcome> {
        let (checkout, project) = self.here()?;
        let Some(repository) = checkout.tracked() else {
            return Err(Outcome::failure(
                Status::Invalid,
                "This is no git checkout, or its project has `stale = \"off\"`.",
            ));
        };
        let stale = project
            .stale(
                repository,
                &origin_of(&checkout, &Control::default()),
                paths,
                None,
            )
            .await?;
        Ok(Outcome::ok().with("count", stale.len()).with_list(
            "stale",
            stale.len(),
            stale.iter().map(Stale::row),
        ))
    }

    /// Sends a request about the working directory's project.
    pub async fn protect(&self, request: Request) -> Outcome {
        match self.here() {
            Ok((_, project)) => project.request(request).await,
            Err(failure) => failure,
        }
    }

    /// Notes a name under which a conversation calls tools, for its hook to know.
    pub(super) fn link_name(&self, agent: &str, control: &Control) {
        let Some(speaker) = control.speaker.as_ref().filter(|_| self.session.is_some()) else {
            return;
        };
        if locked(&self.linked).insert((speaker.id(), agent.to_owned())) {
            speaker.goes_by(&self.settings.home, agent);
        }
    }
}
