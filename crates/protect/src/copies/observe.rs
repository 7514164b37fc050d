//! Finds what a checkout has changed under its leases.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leasehold_api::protection::Change;
use leasehold_core::{Resource, ResourceKind};
use leasehold_git::{Head, Repository};

use super::CHANGES_MAX;
use super::landed::add_deltas;
use super::ledger::{LocalChange, Watch};
use super::reflog::Reflog;
use crate::sources::Sources;

/// A change to report.
pub struct Observed {
    pub local: LocalChange,
    /// Nothing more will come of it that others must hear.
    pub is_final: bool,
}

impl Watch {
    /// Most releases end here, without starting git.
    pub fn may_have_changed(&self, head: &Head) -> bool {
        let path = self.root.join(self.resource.split_anchor().0);
        match path.symlink_metadata() {
            _ if head.commit != self.commit || self.resource.kind() == ResourceKind::Pattern => {
                true
            }
            Ok(meta) => meta.is_dir() || !self.existed || is_from(&meta, self.at),
            // A new file may have been committed on a branch that has since been left.
            Err(_) => {
                self.existed
                    || Repository::open(&self.root)
                        .is_some_and(|own| was_written_since(&own.switch_file(), self.at))
            }
        }
    }

    pub fn covers(&self, file: &Resource) -> bool {
        self.resource
            .without_anchor()
            .is_some_and(|watched| watched.overlaps(file))
    }
}

/// Also true of a file that is gone.
pub fn was_written_since(path: &Path, since: SystemTime) -> bool {
    path.symlink_metadata()
        .ok()
        .is_none_or(|meta| is_from(&meta, since))
}

/// A file's clock lags by a tick, or by seconds on old disks.
fn is_from(meta: &Metadata, since: SystemTime) -> bool {
    #[cfg(unix)]
    // A rename or a copy that keeps the time of writing still sets this one.
    let written = {
        use std::os::unix::fs::MetadataExt;
        UNIX_EPOCH
            + Duration::new(
                meta.ctime().unsigned_abs(),
                meta.ctime_nsec().unsigned_abs() as u32,
            )
    };
    #[cfg(not(unix))]
    let written = meta
        .modified()
        .into_iter()
        .chain(meta.created())
        .max()
        .unwrap_or(since);
    let is_coarse = written
        .duration_since(UNIX_EPOCH)
        .is_ok_and(|time| time.subsec_nanos() == 0);
    written + Duration::from_millis(if is_coarse { 2_000 } else { 20 }) >= since
}

pub fn as_resource(path: &str) -> Option<Resource> {
    Resource::path(&format!("./{path}")).ok()
}

/// What has become of the watched paths.
pub fn observe(watches: &[Watch]) -> io::Result<Vec<Observed>> {
    let mut groups: BTreeMap<_, Vec<&Watch>> = BTreeMap::new();
    for watch in watches {
        groups
            .entry((&watch.root, &watch.commit))
            .or_default()
            .push(watch);
    }
    let mut found = Vec::new();
    for ((root, commit), watches) in groups {
        // A checkout that has been removed has nothing more to say.
        let Some(repository) = Repository::open(root) else {
            continue;
        };
        let changes = changes_since(&repository, commit.as_deref(), &watches)?;
        found.extend(with_pushes(&repository, changes)?);
    }
    Ok(found)
}

fn changes_since(
    repository: &Repository,
    start: Option<&str>,
    watches: &[&Watch],
) -> io::Result<Vec<LocalChange>> {
    let (head, read_at) = (repository.head(), SystemTime::now());
    let has_pattern = watches
        .iter()
        .any(|watch| watch.resource.kind() == ResourceKind::Pattern);
    // Git cannot be asked for a pattern's files, so then it is asked for all.
    let mut paths = Vec::new();
    if !has_pattern {
        paths.extend(watches.iter().map(|watch| watch.resource.split_anchor().0));
    }
    // There may be thousands of watches, nearly all of one file each.
    let (mut by_file, mut wider) = (BTreeMap::new(), Vec::new());
    for watch in watches {
        if let Some(file) = watch.resource.without_anchor() {
            by_file.entry(file.key().to_owned()).or_insert(*watch);
        }
        let path = repository.root.join(watch.resource.split_anchor().0);
        if !path.is_file() {
            wider.push(*watch);
        }
    }
    let watch_of = |path: &str| {
        let file = as_resource(path)?;
        let covering = || wider.iter().find(|watch| watch.covers(&file));
        Some((*by_file.get(file.key()).or_else(covering)?, file))
    };
    let tree = repository.tree(head.commit.as_deref())?;

    let mut changes: Vec<Change> = Vec::new();
    let since = watches
        .iter()
        .map(|watch| watch.at)
        .min()
        .unwrap_or(UNIX_EPOCH);
    if head.commit.as_deref() != start || was_written_since(&repository.switch_file(), since) {
        let reflog = Reflog::read(repository)?;
        let mut seen = BTreeSet::new();
        for tip in [head.clone()]
            .into_iter()
            .chain(reflog.branches_left(repository, since, &head))
        {
            let found = reflog.commits(repository, start, &tip, &paths, |path| {
                watch_of(path).is_some()
            })?;
            // A branch that has been merged into the present one says nothing more.
            let is_new =
                |change: &Change| seen.insert((change.path.clone(), change.commit.clone()));
            changes.extend(found.into_iter().filter(is_new));
        }
    }

    let untracked = repository.run_on(
        &["ls-files", "-z", "--others", "--exclude-standard"],
        &paths,
        "",
    )?;
    let tracked = repository.differences(&["diff-index", &tree], &paths, "")?;
    let mut touched: BTreeMap<String, Option<String>> = untracked
        .split_terminator('\0')
        .map(|path| (path.to_owned(), None))
        .collect();
    touched.extend(
        tracked
            .into_iter()
            .map(|difference| (difference.path, difference.before)),
    );
    touched.retain(|path, _| {
        let on_disk = repository.root.join(path);
        let is_plain = on_disk
            .symlink_metadata()
            .ok()
            .is_none_or(|meta| meta.is_file());
        is_plain && watch_of(path).is_some_and(|(watch, _)| was_written_since(&on_disk, watch.at))
    });
    let mut blobs =
        repository.blobs_on_disk(touched.keys().take(CHANGES_MAX).map(String::as_str))?;
    for (path, base) in touched.into_iter().take(CHANGES_MAX) {
        let blob = blobs.remove(&path);
        if blob != base {
            changes.push(Change {
                path,
                branch: head.branch.clone(),
                base,
                blob,
                ..Change::default()
            });
        }
    }

    let local = |change: Change| {
        let (watch, resource) = watch_of(&change.path)?;
        // What is committed so far has a report of its own.
        let commit = if change.commit.is_some() {
            watch.commit.clone()
        } else {
            head.commit.clone()
        };
        let change = Change {
            path: format!("./{}", change.path),
            checkout: watch.checkout.clone(),
            ..change
        };
        Some(LocalChange {
            watch: Watch {
                resource,
                commit,
                ..watch.clone()
            },
            change,
            away_until: None,
            read_at: Some(read_at),
            is_on_base: false,
        })
    };
    Ok(changes.into_iter().filter_map(local).collect())
}

/// Finds which of these changes are pushed. A commit is final then, or if there is no remote.
pub fn with_pushes(
    repository: &Repository,
    changes: Vec<LocalChange>,
) -> io::Result<Vec<Observed>> {
    let commits = || changes.iter().filter_map(|it| it.change.commit.as_ref());
    let has_remote = commits().next().is_some() && !repository.run(&["remote"], "")?.is_empty();
    let unpushed = if has_remote {
        repository.not_in("--remotes", commits())?
    } else {
        BTreeSet::new()
    };
    let observed = |mut local: LocalChange| {
        let commit = local.change.commit.as_ref();
        let is_final = commit.is_some_and(|commit| !unpushed.contains(commit));
        local.change.pushed = is_final && has_remote;
        Observed { local, is_final }
    };
    let mut all = Vec::from_iter(changes.into_iter().map(observed));
    if all.iter().any(|it| it.is_final) {
        let sources = Sources::read(repository)?;
        let mut side = Vec::new();
        for Observed { local, .. } in all.iter_mut().filter(|it| it.is_final) {
            local.is_on_base = sources.base.as_ref() == Some(&local.change.branch);
            if local.change.pushed && !local.is_on_base {
                side.push(&mut local.change);
            }
        }
        let base = sources.base.as_ref().and_then(|it| sources.remote_of(it));
        if let Some(tip) = base.and_then(|source| source.tip.as_ref()) {
            // A delta only helps, and a partial clone may lack what it is made from.
            let _ = add_deltas(repository, tip, side.into_iter());
        }
    }
    Ok(all)
}
