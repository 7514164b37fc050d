//! Keeps the store within its limits.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::disk::{self, Stamp};
use super::journal::{Latest, Snapshot, Source};
use super::{Store, Version, objects};

const PRUNE_EVERY: Duration = Duration::from_secs(24 * 60 * 60);
/// Pruning leaves this share of each limit free, and is due once that much has been added.
const SLACK: u64 = 10;

/// What was added since the store was last pruned.
#[derive(Serialize, Deserialize)]
struct Growth {
    since: SystemTime,
    bytes: u64,
    versions: u64,
}

impl Store {
    pub(super) fn prune_if_due(&self, bytes: u64, versions: usize) -> io::Result<()> {
        let Some(mut growth) = self.growth() else {
            return self.prune_all();
        };
        growth.bytes += bytes;
        growth.versions += versions as u64;
        if growth.is_old()
            || growth.bytes > self.limits.total_bytes / SLACK
            || growth.versions > self.limits.versions as u64 / SLACK
        {
            return self.prune_all();
        }
        self.set_growth(&growth)
    }

    fn growth(&self) -> Option<Growth> {
        serde_json::from_slice(&fs::read(self.folder.join("growth")).ok()?).ok()
    }

    fn set_growth(&self, growth: &Growth) -> io::Result<()> {
        self.write(&self.folder.join("growth"), &serde_json::to_vec(growth)?)
    }

    /// Nothing is saved in the store of a repository that is gone or idle, so the others prune it.
    fn prune_all(&self) -> io::Result<()> {
        self.prune()?;
        for folder in children(self.folder.parent().unwrap_or(&self.folder)) {
            let other = Self {
                folder,
                ..self.clone()
            };
            if other.growth().is_some_and(|growth| growth.is_old())
                && let Ok(_lock) = other.lock_within(Duration::ZERO)
            {
                other.prune()?;
            }
        }
        Ok(())
    }

    /// Drops the oldest snapshots until the rest fit. The newest always stays if it is young enough.
    fn prune(&self) -> io::Result<()> {
        let mut snapshots = self.snapshots()?;
        let is_expired = |at: SystemTime| at.elapsed().is_ok_and(|age| age > self.limits.age);
        let mut caches = BTreeMap::new();
        for snapshot in snapshots.iter_mut().filter(|it| is_expired(it.at)) {
            // Work that has lain uncommitted for this long can still be wiped tomorrow.
            let cache = self.cache(&snapshot.checkout, Source::Disk);
            let latest = caches
                .entry(cache)
                .or_insert_with_key(|cache| Latest::read(cache));
            let root = Path::new(&snapshot.checkout);
            let files = &mut snapshot.files;
            files.retain(|path, version| self.is_on_disk(root, latest, path, version));
        }

        self.drop_bulk(&mut snapshots);

        let (mut blobs, mut bytes, mut versions) = (HashSet::new(), 0, 0);
        let within = |used: u64, limit: u64| used <= limit - limit / SLACK;
        let fitting = snapshots.iter().rev().take_while(|snapshot| {
            for blob in snapshot.files.values().filter_map(Version::blob) {
                if blobs.insert(blob) {
                    bytes += objects::on_disk(self.size_of(blob));
                }
            }
            versions += snapshot.files.len() as u64;
            within(bytes, self.limits.total_bytes) && within(versions, self.limits.versions as u64)
        });
        let dropped = snapshots.len().saturating_sub(fitting.count().max(1));
        snapshots.drain(..dropped);
        self.keep_only(snapshots)?;
        self.set_growth(&Growth {
            since: SystemTime::now(),
            bytes: 0,
            versions: 0,
        })
    }

    /// Large versions get half of the store, so that a log or a database that changes with each
    /// command cannot push out the source files.
    fn drop_bulk(&self, snapshots: &mut [Snapshot]) {
        let (mut verdicts, mut bytes) = (HashMap::new(), 0);
        let mut fits = |blob: &str| {
            let size = self.size_of(blob);
            if size <= self.limits.file_bytes / 10 {
                return true;
            }
            bytes += size;
            bytes <= self.limits.total_bytes / 2
        };
        for snapshot in snapshots.iter_mut().rev() {
            snapshot.files.retain(|_, version| match version.blob() {
                Some(blob) => *verdicts
                    .entry(blob.to_owned())
                    .or_insert_with(|| fits(blob)),
                None => true,
            });
        }
    }

    fn is_on_disk(&self, root: &Path, latest: &Latest, path: &str, version: &Version) -> bool {
        let Some((_, stamp)) = latest.files.get(path).filter(|(it, _)| it == version) else {
            return false;
        };
        let Ok(Some(file)) = disk::find(root, path) else {
            return false;
        };
        let read = || disk::read(&root.join(path), &file, self.limits.file_bytes);
        (stamp.is_some() && *stamp == Stamp::of(&file))
            || read().is_ok_and(|(found, _)| found == *version)
    }

    /// Makes these the whole store. The order of the steps keeps it sound if the process is killed.
    pub(super) fn keep_only(&self, mut snapshots: Vec<Snapshot>) -> io::Result<()> {
        snapshots.retain(|snapshot| !snapshot.files.is_empty());
        self.trim_caches(&snapshots)?;
        self.rewrite(&snapshots)?;
        let versions = snapshots.iter().flat_map(|it| it.files.values());
        let blobs = versions.filter_map(Version::blob);
        let kept: HashSet<PathBuf> = blobs.map(|blob| self.object(blob)).collect();
        let objects = children(&self.folder.join("objects")).flat_map(|folder| children(&folder));
        for file in objects.chain(children(&self.drafts())) {
            if !kept.contains(&file) {
                remove(&file)?;
            }
        }
        Ok(())
    }

    /// A cache must not call a version saved once it is gone.
    fn trim_caches(&self, snapshots: &[Snapshot]) -> io::Result<()> {
        let mut rebuilt = BTreeMap::<(&str, Source), Latest>::new();
        for snapshot in snapshots.iter().filter(|it| it.source != Source::Note) {
            let key = (snapshot.checkout.as_str(), snapshot.source);
            let latest = rebuilt.entry(key).or_default();
            latest.id = Some(snapshot.id.clone());
            for (path, version) in &snapshot.files {
                latest.files.insert(path.clone(), (version.clone(), None));
            }
        }
        let mut unused: HashSet<PathBuf> = children(&self.caches()).collect();
        for ((checkout, source), kept) in rebuilt {
            let cache = self.cache(checkout, source);
            let mut latest = Latest::read(&cache);
            let is_kept = |path: &String, version: &Version| {
                kept.files.get(path).is_some_and(|(it, _)| it == version)
            };
            latest.files.retain(|path, (it, _)| is_kept(path, it));
            latest.id = kept.id;
            self.write(&cache, &serde_json::to_vec(&latest)?)?;
            unused.remove(&cache);
        }
        unused.iter().try_for_each(|cache| remove(cache))
    }
}

impl Growth {
    fn is_old(&self) -> bool {
        // A clock that was set back must not put pruning off for good.
        !self.since.elapsed().is_ok_and(|age| age < PRUNE_EVERY)
    }
}

pub(super) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn remove(file: &Path) -> io::Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
