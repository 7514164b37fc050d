//! Watches the files of each grant, and reports their changes before they are released.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use leasehold_api::conflicts::ConflictsListArgs;
use leasehold_api::leases::{Blocked, Granted, NewResources, ReleaseArgs};
use leasehold_api::lists::{cut, cut_aside};
use leasehold_api::outcome::is_default;
use leasehold_api::protection::{CHANGES, Origin, Request, StaleCopies, StaleRow};
use leasehold_api::{Outcome, Status};
use leasehold_client::checkout::{Checkout, OnStale};
use leasehold_client::identity::Speaker;
use leasehold_client::{Caller, Client, Control, CopyTracker, Grant, OnReleased, Tracking, Warner};
use leasehold_core::{Mode, Resource, ResourceKind};
use leasehold_git::Repository;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::advice;
use super::aside::set_aside;
use super::judge::Stale;
use super::ledger::{Ledger, Watch};
use super::reports::Reporter;
use crate::conflicts::live;

/// How long a file is watched when its edit needed no lease of its own.
const COVERED_WATCH: Duration = Duration::from_secs(600);

/// The fields of a grant that the server counts as shown, so a refusal must pass them on. They are
/// kept as they came, with whatever a newer server has put in them.
#[derive(Serialize, Deserialize)]
struct Shown {
    #[serde(skip_serializing_if = "Option::is_none")]
    lost: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lost_more: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expiring: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inbox: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inbox_more: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    notices: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<Value>,
}

/// The reply of [`list_stale`].
#[derive(Serialize)]
struct StaleListing {
    count: usize,
    stale: Vec<StaleRow>,
    #[serde(skip_serializing_if = "is_default")]
    stale_more: usize,
}

/// The tracker for a new [`Client`].
pub fn tracker() -> Box<dyn CopyTracker> {
    Box::new(Tracker::default())
}

#[derive(Default)]
struct Tracker {
    /// By the project's digest.
    reporters: Mutex<HashMap<String, Arc<Reporter>>>,
}

impl Tracker {
    fn reporter(&self, caller: Caller<'_>) -> Arc<Reporter> {
        let mut reporters = self
            .reporters
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        reporters
            .entry(caller.project.digest().to_owned())
            .or_insert_with(|| Arc::new(Reporter::new(caller.client.home(), caller.project)))
            .clone()
    }
}

impl CopyTracker for Tracker {
    fn after_grant<'a>(&'a self, caller: Caller<'a>, grant: Grant<'a>) -> Tracking<'a, Outcome> {
        Box::pin(check_grant(self.reporter(caller), caller, grant))
    }

    fn before_release<'a>(
        &'a self,
        caller: Caller<'a>,
        resources: Option<&'a [Resource]>,
    ) -> Tracking<'a, OnReleased> {
        let reporter = self.reporter(caller);
        Box::pin(async move {
            let entries = report_held(&reporter, caller, resources).await;
            Box::new(move || end_all(&entries)) as OnReleased
        })
    }

    fn warner(&self) -> Warner {
        |home, to, text| crate::hook::news::post(home, to, text, text)
    }

    fn list_conflicts<'a>(
        &'a self,
        client: &'a Client,
        checkout: &'a Checkout,
        control: &'a Control,
        agent: &'a str,
        args: &'a ConflictsListArgs,
    ) -> Tracking<'a, Option<Outcome>> {
        Box::pin(live::list(client, checkout, control, agent, args))
    }
}

/// Whom the ledger files a call's entries under. A hook's go under its conversation, so that a
/// release under any of that conversation's agent names reports them.
fn owner(agent: &str, control: &Control) -> String {
    match &control.speaker {
        Some(speaker) if control.hook.is_some() => speaker.id(),
        _ => format!("agent {agent}"),
    }
}

fn end_all(entries: &[PathBuf]) {
    for entry in entries {
        Ledger::end(entry);
    }
}

/// The lease in a grant. A hook gets none if its conversation held all of the paths already.
fn lease_of(outcome: &Outcome, control: &Control) -> Result<Option<Granted>, Outcome> {
    if control.hook.is_some() && outcome.part::<NewResources>().is_none() {
        return Ok(None);
    }
    outcome.reply().map(Some)
}

fn is_listed(names: &[String], resource: &Resource) -> bool {
    names.iter().any(|name| name == resource.as_str())
}

fn is_new(lease: Option<&Granted>, resource: &Resource) -> bool {
    lease.is_some_and(|lease| is_listed(&lease.new.new_paths, resource))
}

fn is_renewed(lease: Option<&Granted>, resource: &Resource) -> bool {
    lease.is_some_and(|Granted { renewed, .. }| {
        is_listed(&renewed.renewed_paths, resource) || is_listed(&renewed.renewed_locks, resource)
    })
}

/// Turns a grant's `changes` into `stale`, and starts to watch its paths.
async fn check_grant(reporter: Arc<Reporter>, caller: Caller<'_>, mut grant: Grant<'_>) -> Outcome {
    let changes = grant.outcome.take(CHANGES);
    let Some(repository) = grant.checkout.tracked() else {
        return grant.outcome;
    };
    let lease = match lease_of(&grant.outcome, caller.control) {
        Ok(lease) => lease,
        Err(unreadable) => return unreadable,
    };
    let lease = lease.as_ref();
    let mut granted = grant.resources.to_vec();
    if caller.control.hook.is_some() {
        // A hook is granted only what its conversation did not hold under another name.
        granted.retain(|resource| is_renewed(lease, resource) || is_new(lease, resource));
    }
    let mut stale = Vec::new();
    if changes.is_some() {
        let origin = caller.control.origin(grant.checkout);
        let mode = grant.checkout.policy.branches;
        let found = Box::pin(reporter.stale(repository, &origin, &granted, changes, mode)).await;
        stale = found.unwrap_or_default();
    }
    let mut new = granted;
    new.retain(|resource| !is_renewed(lease, resource));
    let is_in_the_way = |stale: &Stale| {
        let mut files = new.iter().filter_map(Resource::without_anchor);
        stale.is_decided() && files.any(|file| stale.overlaps(&file))
    };
    let outcome =
        if grant.checkout.policy.stale == OnStale::Refuse && stale.iter().any(is_in_the_way) {
            Box::pin(give_back(caller, &new, grant.outcome)).await
        } else {
            let span = lease.map_or(COVERED_WATCH, |lease| {
                Duration::from_secs(lease.expiry.expires_in_secs)
            });
            start_watching(&reporter, caller, &grant, repository, span);
            grant.outcome
        };
    let (home, speaker) = (caller.client.home(), caller.control.speaker.as_ref());
    let rows = advice::rows(home, &repository.root, speaker, &stale);
    let listed = cut_aside(rows.len(), rows);
    outcome.and(&StaleCopies {
        stale: listed.rows,
        stale_more: listed.more,
        ..StaleCopies::default()
    })
}

/// Releases what a grant has just given, and returns the refusal that takes its place.
async fn give_back(caller: Caller<'_>, new: &[Resource], granted: Outcome) -> Outcome {
    let (locks, paths): (Vec<&Resource>, Vec<&Resource>) =
        new.iter().partition(|new| new.kind() == ResourceKind::Lock);
    let selection = ReleaseArgs {
        paths: Some(paths.iter().map(|path| path.to_typed()).collect()),
        locks: Some(locks.iter().map(|lock| lock.as_str().to_owned()).collect()),
    };
    caller.project.release(caller.agent, &selection).await;

    let message = "Nothing was claimed: your copy is out of date, and this project refuses to \
                   edit such a copy. Get the change, then claim again.";
    Outcome::failure(Status::Conflict, message)
        .and(&Blocked::default())
        .and(&granted.part::<Shown>())
}

/// Watches every path that was asked for, even one that a hook found already covered. The lease
/// that covers it may be shared, or be watched in another checkout.
fn start_watching(
    reporter: &Arc<Reporter>,
    caller: Caller<'_>,
    grant: &Grant<'_>,
    repository: &Repository,
    span: Duration,
) {
    let now = SystemTime::now();
    let commit = repository.head().commit;
    let until = now + span;
    let owner = owner(caller.agent, caller.control);
    for resource in grant.resources {
        if grant.mode != Mode::Exclusive || resource.kind() == ResourceKind::Lock {
            continue;
        }
        let watch = Watch {
            agent: caller.agent.to_owned(),
            root: repository.root.clone(),
            checkout: grant.checkout.id.clone(),
            resource: resource.clone(),
            commit: commit.clone(),
            at: now,
            existed: repository.root.join(resource.split_anchor().0).exists(),
        };
        reporter.ledger.begin(&owner, &watch, until);
    }
    if caller.client.is_connected() {
        reporter.sweep_before(until);
    }
}

/// Reports the changes under these leases, or under all of the caller's. That must come first,
/// because the next waiter is granted in the same step as the release.
///
/// Returns the ledger entries to end after the release.
async fn report_held(
    reporter: &Reporter,
    caller: Caller<'_>,
    resources: Option<&[Resource]>,
) -> Vec<PathBuf> {
    let Caller { agent, control, .. } = caller;
    let mut entries = reporter.ledger.watches(&owner(agent, control), resources);
    let mut own: Vec<PathBuf> = entries.iter().map(|(entry, _)| entry.clone()).collect();
    // The conversation's hook may be watching files that these leases cover.
    if let Some(speaker) = &control.speaker
        && control.hook.is_none()
    {
        entries.extend(reporter.ledger.watches(&speaker.id(), None));
        // A release under the hook's own name ends the hook's leases too.
        let hooks = reporter
            .ledger
            .watches(&speaker.id(), resources)
            .into_iter();
        own.extend(
            hooks
                .filter(|(_, watch)| watch.agent == agent)
                .map(|(entry, _)| entry),
        );
    }
    let done = reporter.report_release(&entries).await;
    own.retain(|entry| done.contains(entry));
    own
}

/// When hook leases are released.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// The last turn may have been interrupted. Only here does the answer deliver news.
    TurnStart,
    TurnEnd,
    /// Those of the subagents go too.
    SessionEnd,
}

/// Releases a conversation's hook leases. If that fails, they are left to expire.
pub async fn finish_turn(
    client: &Client,
    control: &Control,
    occasion: Occasion,
) -> Option<Outcome> {
    let (checkout, project) = client.here().ok()?;
    if !project.is_up().await {
        return None;
    }
    let reporter = Reporter::new(client.home(), &project);
    let caller = Caller {
        client,
        project: &project,
        agent: client.name(),
        control,
    };
    let watches = reporter
        .ledger
        .watches(&owner(client.name(), control), None);
    let entries = report_held(&reporter, caller, None).await;
    if let Some(repository) = checkout.tracked() {
        let away = set_aside(client.home(), repository, &reporter.ledger, &watches);
        Box::pin(reporter.report(away)).await;
    }
    let finish = Request::Finish {
        agent: client.name().to_owned(),
        origin: Origin {
            news: occasion == Occasion::TurnStart,
            ..control.origin(&checkout)
        },
        subagents: occasion == Occasion::SessionEnd,
    };
    let outcome = project.protect(finish).await;
    if outcome.is_ok() {
        end_all(&entries);
        reporter.sweep_leases(Vec::new()).await;
    }
    Some(outcome)
}

/// Releases all that a conversation or a subagent still holds under its own name.
pub async fn release_claims(client: &Client, control: &Control) {
    if let Ok((checkout, project)) = client.here()
        && project.is_up().await
    {
        let speaker = control.speaker.clone();
        client.release_all(&project, client.name(), speaker).await;
        client.release_scopes(&checkout).await;
    }
}

/// Keeps a conversation's hook leases alive, and reports any commit or push that it has made.
///
/// Returns the server's answer, which delivers the conversation's news. With `expects_news` it asks
/// even if nothing is held. Git is not asked about uncommitted changes in the `unchanged` checkouts.
pub async fn note_work(
    client: &Client,
    control: &Control,
    expects_news: bool,
    unchanged: &BTreeSet<PathBuf>,
) -> Option<Outcome> {
    let (checkout, project) = client.here().ok()?;
    let reporter = Reporter::new(client.home(), &project);
    let ledger = &reporter.ledger;
    // The ledger has no entries for an untracked checkout, so there it cannot rule a lease out.
    let is_watching = |control| {
        !ledger
            .watches(&owner(client.name(), control), None)
            .is_empty()
    };
    let explicit = Control::default();
    let may_hold = checkout.tracked().is_none() || is_watching(control) || is_watching(&explicit);
    let mut earlier = ledger.local_changes();
    let has_cause = expects_news || may_hold || !earlier.is_empty();
    if !has_cause || !project.is_up().await {
        return None;
    }
    let agent = client.name().to_owned();
    let outcome = project.protect(Request::Work { agent, news: true }).await;
    earlier.retain(|old| {
        let is_settled = old.change.commit.is_none() && old.away_until.is_none();
        !(is_settled && unchanged.contains(&old.watch.root))
    });
    reporter.report_on(&[], earlier).await;
    Some(outcome)
}

/// The changes to these paths that the working directory's checkout lacks.
pub async fn list_stale(
    client: &Client,
    speaker: Option<&Speaker>,
    paths: &[Resource],
) -> Result<Outcome, Outcome> {
    let (checkout, project) = client.here()?;
    let Some(repository) = checkout.tracked() else {
        return Err(Outcome::failure(
            Status::Invalid,
            "This is no git checkout, or its project has `stale = \"off\"`.",
        ));
    };
    let origin = Control::default().origin(&checkout);
    let reporter = Reporter::new(client.home(), &project);
    let mode = checkout.policy.branches;
    let stale = reporter
        .stale(repository, &origin, paths, None, mode)
        .await?;
    let rows = advice::rows(client.home(), &repository.root, speaker, &stale);
    let listed = cut(rows.len(), rows);
    Ok(Outcome::of(&StaleListing {
        count: stale.len(),
        stale: listed.rows,
        stale_more: listed.more,
    }))
}
