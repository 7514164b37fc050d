//! Tells the server what this machine's copies have changed, and asks what others have.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leasehold_api::Outcome;
use leasehold_api::protection::{
    Change, Origin, OthersChanges, PATHS, Recorded, Reported, Request,
};
use leasehold_client::Project;
use leasehold_client::checkout::OnBranches;
use leasehold_core::Resource;
use leasehold_git::Repository;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::judge::{Stale, judge};
use super::ledger::{Ledger, LocalChange, Watch};
use super::observe::{Observed, observe};
use super::refresh::refresh;

/// A lease's changes are reported this long before it may expire, for whoever waits for it.
const LEAD: Duration = Duration::from_millis(500);
/// How often a connected client looks for commits and pushes of what it has reported.
const SWEEP_EVERY: Duration = Duration::from_secs(30);
/// Long paths make a long request, so a report carries fewer than the server allows.
const PATHS_PER_REPORT: usize = PATHS / 5;

/// Reports on this machine's copies of one project.
pub struct Reporter {
    project: Arc<Project>,
    pub ledger: Ledger,
    /// `None` until something is watched.
    next_sweep: watch::Sender<Option<SystemTime>>,
}

impl Reporter {
    pub fn new(home: &Path, project: &Arc<Project>) -> Self {
        Self {
            project: project.clone(),
            ledger: Ledger::new(home, project.digest()),
            next_sweep: watch::Sender::new(None),
        }
    }

    /// Returns whether the server has all of it.
    pub async fn report(&self, observed: Vec<Observed>) -> bool {
        let mut by_agent: BTreeMap<String, Vec<Observed>> = BTreeMap::new();
        for one in observed {
            by_agent
                .entry(one.local.watch.agent.clone())
                .or_default()
                .push(one);
        }
        for (agent, observed) in by_agent {
            for observed in observed.chunks(PATHS_PER_REPORT) {
                let changes = observed
                    .iter()
                    .map(|one| one.local.change.clone())
                    .collect();
                let report = Request::Report {
                    agent: agent.clone(),
                    changes,
                    watched: Vec::new(),
                    unchecked: Vec::new(),
                };
                if !self.project.protect(report).await.is_ok() {
                    return false;
                }
                for one in observed {
                    self.ledger.note(&one.local, one.is_final);
                }
            }
        }
        true
    }

    /// Reports what has changed under entries whose leases are about to be released, and what has
    /// become of earlier changes. Returns the entries that need no further look.
    pub async fn report_release(&self, entries: &[(PathBuf, Watch)]) -> BTreeSet<PathBuf> {
        let Some(failed) = self.report_on(entries, self.ledger.local_changes()).await else {
            return BTreeSet::new();
        };
        let (unchecked, done): (Vec<_>, Vec<_>) =
            (entries.iter()).partition(|(_, watch)| failed.contains(&watch.root));
        Box::pin(self.report_unchecked(&unchecked)).await;
        done.into_iter().map(|(entry, _)| entry.clone()).collect()
    }

    /// Leaves these entries for the next sweep. Until then, others are told `unknown`.
    async fn report_unchecked(&self, entries: &[&(PathBuf, Watch)]) {
        let mut by_agent = BTreeMap::<&String, Vec<Change>>::new();
        let mut branches = BTreeMap::new();
        for (entry, watch) in entries {
            Ledger::postpone(entry, SystemTime::now());
            let branch = (branches.entry(&watch.root))
                .or_insert_with(|| Repository::open(&watch.root).map(|it| it.branch()));
            if let (Some(file), Some(branch)) = (watch.resource.without_anchor(), branch) {
                by_agent.entry(&watch.agent).or_default().push(Change {
                    path: file.to_typed(),
                    checkout: watch.checkout.clone(),
                    branch: branch.clone(),
                    ..Change::default()
                });
            }
        }
        for (agent, changes) in by_agent {
            for changes in changes.chunks(PATHS_PER_REPORT) {
                let report = Request::Report {
                    agent: agent.clone(),
                    changes: Vec::new(),
                    watched: Vec::new(),
                    unchecked: changes.to_vec(),
                };
                self.project.protect(report).await;
            }
        }
    }

    /// Reports what has changed under these entries, and what has become of `earlier`.
    ///
    /// Returns the checkouts in which git failed, or `None` if the server lacks some of the rest.
    pub async fn report_on(
        &self,
        entries: &[(PathBuf, Watch)],
        earlier: Vec<LocalChange>,
    ) -> Option<BTreeSet<PathBuf>> {
        let mut heads = BTreeMap::new();
        let mut by_root = BTreeMap::<PathBuf, (Vec<Watch>, Vec<LocalChange>)>::new();
        for (_, watch) in entries {
            let head = heads
                .entry(&watch.root)
                .or_insert_with(|| Repository::open(&watch.root).map(|repo| repo.head()));
            if head.as_ref().is_some_and(|it| watch.may_have_changed(it)) {
                let (watches, _) = by_root.entry(watch.root.clone()).or_default();
                watches.push(watch.clone());
            }
        }
        for old in earlier {
            let (_, earlier) = by_root.entry(old.watch.root.clone()).or_default();
            earlier.push(old);
        }
        let (mut all, mut failed) = (Vec::new(), BTreeSet::new());
        for (root, (watches, earlier)) in by_root {
            let (ledger, place) = (self.ledger.clone(), root.clone());
            let look = move || (refresh(&ledger, &place, earlier), observe(&watches));
            let (news, changes) = spawn_blocking(look).await.ok()?;
            if changes.is_err() {
                failed.insert(root);
            }
            if let Some(error) = changes.as_ref().err().or(news.as_ref().err()) {
                eprintln!(
                    "leasehold: changes could not be checked with git ({error}); they will be \
                     reported once they can"
                );
            }
            all.extend([news, changes].into_iter().flatten().flatten());
        }
        Box::pin(self.report(all)).await.then_some(failed)
    }

    /// Like [`Self::sweep_leases`], and it also reports what has become of earlier changes.
    pub async fn sweep(&self) -> Option<SystemTime> {
        let ledger = self.ledger.clone();
        let earlier = spawn_blocking(move || ledger.local_changes()).await.ok()?;
        self.sweep_leases(earlier).await
    }

    /// Reports on this machine's leases that are about to end or have ended, and forgets those that
    /// have. Returns when the next one is due.
    pub async fn sweep_leases(&self, earlier: Vec<LocalChange>) -> Option<SystemTime> {
        let ledger = self.ledger.clone();
        let (mut due, next) = spawn_blocking(move || ledger.due(SystemTime::now() + LEAD))
            .await
            .ok()?;
        let mut next = next.map(|until| until - LEAD);
        if (due.is_empty() && earlier.is_empty()) || !self.project.is_up().await {
            return next;
        }
        let Some(failed) = self.report_on(&due, earlier).await else {
            return next;
        };
        due.retain(|(_, watch)| !failed.contains(&watch.root) || watch.is_old());
        let mut by_agent: BTreeMap<&String, Vec<&(PathBuf, Watch)>> = BTreeMap::new();
        for entry in &due {
            by_agent.entry(&entry.1.agent).or_default().push(entry);
        }
        let parts = by_agent
            .iter()
            .flat_map(|(agent, all)| all.chunks(PATHS_PER_REPORT).map(move |some| (*agent, some)));
        for (agent, entries) in parts.collect::<Vec<_>>() {
            let watched = entries
                .iter()
                .map(|(_, watch)| (watch.checkout.clone(), watch.resource.to_typed()))
                .collect();
            let answer = self
                .project
                .protect(Request::Report {
                    agent: agent.clone(),
                    changes: Vec::new(),
                    watched,
                    unchecked: Vec::new(),
                })
                .await;
            let Ok(Reported { left_ms }) = answer.reply() else {
                continue;
            };
            for ((entry, _), left_ms) in entries.iter().zip(left_ms) {
                let Some(left) = left_ms.map(Duration::from_millis) else {
                    Ledger::end(entry);
                    continue;
                };
                let until = SystemTime::now() + left;
                Ledger::postpone(entry, until);
                let again = if left > LEAD { until - LEAD } else { until };
                next = Some(next.map_or(again, |next| next.min(again)));
            }
        }
        next
    }

    /// From now on, sweeps for as long as the client lives, and in time for a lease that ends at
    /// `until`.
    pub fn sweep_before(self: &Arc<Self>, until: SystemTime) {
        let is_first = self.next_sweep.borrow().is_none();
        self.sweep_by((until - LEAD).min(SystemTime::now() + SWEEP_EVERY));
        if is_first {
            tokio::spawn(self.clone().keep_sweeping());
        }
    }

    async fn keep_sweeping(self: Arc<Self>) {
        let mut due = self.next_sweep.subscribe();
        loop {
            let left = due
                .borrow_and_update()
                .and_then(|at| at.duration_since(SystemTime::now()).ok());
            if tokio::time::timeout(left.unwrap_or_default(), due.changed())
                .await
                .is_err()
            {
                let latest = SystemTime::now() + SWEEP_EVERY;
                self.next_sweep.send_replace(Some(latest));
                if let Some(at) = self.sweep().await {
                    self.sweep_by(at);
                }
            }
        }
    }

    fn sweep_by(&self, at: SystemTime) {
        self.next_sweep.send_if_modified(|next| {
            let is_sooner = next.is_none_or(|next| at < next);
            if is_sooner {
                *next = Some(at);
            }
            is_sooner
        });
    }

    /// The changes to these paths that this checkout lacks. `known` is what a grant has brought.
    pub async fn stale(
        &self,
        repository: &Repository,
        origin: &Origin,
        paths: &[Resource],
        known: Option<Vec<Recorded>>,
        mode: OnBranches,
    ) -> Result<Vec<Stale>, Outcome> {
        let judged = async |records| {
            let repository = repository.clone();
            let judging = spawn_blocking(move || judge(&repository, records, mode));
            judging.await.unwrap_or_default()
        };
        if let Some(records) = &known
            && records.iter().all(|record| !record.lapsed)
        {
            let stale = judged(records.clone()).await;
            let is_orphan = |Recorded { change, .. }: &Recorded| {
                self.ledger.find(change).is_some_and(|it| it.is_orphan())
            };
            if stale.is_empty() || !records.iter().any(is_orphan) {
                return Ok(stale);
            }
        }
        // The other copy may be on this machine, with its process, its branch or its folder gone.
        self.sweep().await;
        let files = paths.iter().filter_map(Resource::without_anchor);
        let request = Request::Changes {
            origin: origin.clone(),
            paths: files.map(|file| file.to_typed()).collect(),
        };
        let records = match self.project.protect(request).await.reply::<OthersChanges>() {
            Ok(others) => others.changes,
            Err(failure) => known.ok_or(failure)?,
        };
        Ok(judged(records).await)
    }
}
