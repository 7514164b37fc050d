//! Tells the server what this machine's copies have changed, and asks what others have.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leasehold_api::Outcome;
use leasehold_api::protection::{Origin, OthersChanges, PATHS, Recorded, Reported, Request};
use leasehold_client::Project;
use leasehold_core::Resource;
use leasehold_git::{Head, Repository};
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::judge::{Stale, judge};
use super::ledger::{Ledger, LocalChange, Watch};
use super::observe::{Observed, observe, refresh};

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

    /// Reports what has changed under these entries, and what has become of earlier changes.
    pub async fn report_changes(&self, entries: &[(PathBuf, Watch)]) -> bool {
        self.report_on(entries, self.ledger.local_changes()).await
    }

    /// Like [`Self::report_changes`], for only some of the earlier changes.
    pub async fn report_on(&self, entries: &[(PathBuf, Watch)], earlier: Vec<LocalChange>) -> bool {
        let mut heads: BTreeMap<&PathBuf, Option<Head>> = BTreeMap::new();
        let watches = entries.iter().map(|(_, watch)| watch).filter(|watch| {
            let head = heads
                .entry(&watch.root)
                .or_insert_with(|| Repository::open(&watch.root).map(|repo| repo.head()));
            head.as_ref()
                .is_some_and(|head| watch.may_have_changed(head))
        });
        let watches: Vec<Watch> = watches.cloned().collect();
        if watches.is_empty() && earlier.is_empty() {
            return true;
        }
        let looked = spawn_blocking(move || (refresh(earlier), observe(&watches))).await;
        let Ok((news, changes)) = looked else {
            return false;
        };
        let mut all = Vec::new();
        for found in [news, changes] {
            match found {
                Ok(found) => all.extend(found),
                Err(error) => eprintln!(
                    "leasehold: changes could not be checked with git ({error}); others may not \
                     be warned of them"
                ),
            }
        }
        Box::pin(self.report(all)).await
    }

    /// Reports on this machine's leases that are about to end or have ended, and forgets those that
    /// have. Returns when the next one is due.
    pub async fn sweep(&self) -> Option<SystemTime> {
        let ledger = self.ledger.clone();
        let (due, next) = spawn_blocking(move || ledger.due(SystemTime::now() + LEAD))
            .await
            .ok()?;
        let mut next = next.map(|until| until - LEAD);
        if (due.is_empty() && self.ledger.local_changes().is_empty())
            || !self.project.is_up().await
            || !self.report_changes(&due).await
        {
            return next;
        }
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
    ) -> Result<Vec<Stale>, Outcome> {
        let records = match known {
            Some(records) if records.iter().all(|record| !record.lapsed) => records,
            // The copy whose lease lapsed may be on this machine, with its process gone.
            known => {
                self.sweep().await;
                let files = paths
                    .iter()
                    .filter_map(Resource::without_anchor)
                    .map(|file| file.to_typed());
                let answer = self
                    .project
                    .protect(Request::Changes {
                        origin: origin.clone(),
                        paths: files.collect(),
                    })
                    .await;
                match answer.reply::<OthersChanges>() {
                    Ok(others) => others.changes,
                    Err(failure) => known.ok_or(failure)?,
                }
            }
        };
        let repository = repository.clone();
        Ok(spawn_blocking(move || judge(&repository, records))
            .await
            .unwrap_or_default())
    }
}
