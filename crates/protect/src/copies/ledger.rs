//! What was claimed from this machine, and what was reported of it, for all its processes to share.
//!
//! Each entry is a small file, so a claim costs the same however much is held, and needs no lock.
//! Losing one loses a warning, never a lease, so errors are passed over.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use leasehold_api::protection::Change;
use leasehold_client::{checkout, digest};
use leasehold_core::Resource;
use leasehold_git::Repository;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The server has forgotten a change by then.
const CHANGE_KEPT: Duration = Duration::from_secs(14 * 24 * 60 * 60);

/// A path as it was when it was claimed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    pub agent: String,
    pub root: PathBuf,
    pub checkout: String,
    pub resource: Resource,
    pub commit: Option<String>,
    pub at: SystemTime,
    pub existed: bool,
}

/// A reported change of which there may be more to say.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalChange {
    pub watch: Watch,
    pub change: Change,
    /// The change has left the disk, and may come back until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub away_until: Option<SystemTime>,
    /// A file that has not been written since then need not be read again.
    #[serde(default)]
    pub read_at: Option<SystemTime>,
    /// It has reached the base branch, so it outlasts its checkout.
    #[serde(default)]
    pub is_on_base: bool,
}

impl LocalChange {
    /// Whether its checkout or its branch has been deleted.
    pub fn is_orphan(&self) -> bool {
        Repository::open(&self.watch.root).is_none_or(|it| !it.has_branch(&self.change.branch))
    }
}

impl Watch {
    /// The server would have forgotten its changes by now.
    pub fn is_old(&self) -> bool {
        self.at.elapsed().is_ok_and(|age| age > CHANGE_KEPT)
    }
}

#[derive(Clone)]
pub struct Ledger(PathBuf);

impl Ledger {
    pub fn new(home: &Path, project_digest: &str) -> Self {
        checkout::start_ledgers(home);
        Self(home.join("copies").join(project_digest))
    }

    fn folder(&self, owner: &str) -> PathBuf {
        self.0.join("held").join(digest::of(&[owner]))
    }

    fn file(&self, owner: &str, resource: &Resource) -> PathBuf {
        self.folder(owner).join(digest::of(&[resource.key()]))
    }

    /// A path that is claimed again keeps its first entry. The file's time is the lease's deadline.
    pub fn begin(&self, owner: &str, watch: &Watch, until: SystemTime) {
        let path = self.file(owner, &watch.resource);
        if read::<Watch>(&path).is_none_or(|first| first.root != watch.root) {
            if let Some(file) = write(&path, watch) {
                let _ = file.set_modified(until);
            }
        } else {
            Self::postpone(&path, until);
        }
    }

    pub fn postpone(entry: &Path, until: SystemTime) {
        let _ = File::options()
            .write(true)
            .open(entry)
            .and_then(|file| file.set_modified(until));
    }

    /// An owner's entries for these resources, or all of them.
    pub fn watches(&self, owner: &str, resources: Option<&[Resource]>) -> Vec<(PathBuf, Watch)> {
        let named = resources.map(|resources| {
            resources
                .iter()
                .map(|resource| self.file(owner, resource))
                .collect()
        });
        let entries: Vec<PathBuf> = named.unwrap_or_else(|| files(&self.folder(owner)).collect());
        entries
            .into_iter()
            .filter_map(|entry| read(&entry).map(|watch| (entry, watch)))
            .collect()
    }

    /// Anyone's entries whose leases may end by `limit`, and the first deadline after that.
    pub fn due(&self, limit: SystemTime) -> (Vec<(PathBuf, Watch)>, Option<SystemTime>) {
        let mut due = Vec::new();
        let mut next = None::<SystemTime>;
        for folder in files(&self.0.join("held")) {
            for entry in files(&folder) {
                match modified(&entry) {
                    Some(until) if until > limit => {
                        next = Some(next.map_or(until, |next| next.min(until)))
                    }
                    _ => due.extend(read(&entry).map(|watch| (entry, watch))),
                }
            }
            // This fails, as it should, unless the folder is empty.
            let _ = fs::remove_dir(folder);
        }
        (due, next)
    }

    pub fn end(entry: &Path) {
        let _ = fs::remove_file(entry);
    }

    /// The changes that others cannot fetch yet, and those whose branch or checkout has gone.
    pub fn local_changes(&self) -> Vec<LocalChange> {
        let mut all = Vec::from_iter(changes_in(&self.0.join("pending")));
        for branch in files(&self.0.join("settled")) {
            // One entry speaks for its whole branch.
            let mut changes = changes_in(&branch).peekable();
            match changes.peek().map(LocalChange::is_orphan) {
                Some(true) => all.extend(changes),
                Some(false) => {}
                None => drop(fs::remove_dir(&branch)),
            }
        }
        all
    }

    /// A change's entry while it is pending, and once it only waits for its branch to go.
    fn entries_of(&self, change: &Change) -> [PathBuf; 2] {
        let name = digest::of(&change.slot());
        let branch = digest::of(&[&change.checkout, &change.branch]);
        let settled = self.0.join("settled").join(branch);
        [self.0.join("pending").join(&name), settled.join(name)]
    }

    /// What this machine has reported in that change's slot.
    pub fn find(&self, change: &Change) -> Option<LocalChange> {
        self.entries_of(change).iter().find_map(|entry| read(entry))
    }

    /// Keeps a change that has been reported, until there is no more to say of it.
    pub fn note(&self, local: &LocalChange, is_final: bool) {
        let [pending, settled] = self.entries_of(&local.change);
        let is_settled = is_final && !local.is_on_base && !local.change.is_undone();
        for (entry, is_kept) in [(pending, !is_final), (settled, is_settled)] {
            if is_kept {
                write(&entry, local);
            } else {
                Self::end(&entry);
            }
        }
    }
}

fn changes_in(folder: &Path) -> impl Iterator<Item = LocalChange> + use<> {
    files(folder).filter_map(|entry| {
        if modified(&entry).and_then(|at| at.elapsed().ok()) > Some(CHANGE_KEPT) {
            Ledger::end(&entry);
            return None;
        }
        read(&entry)
    })
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|meta| meta.modified()).ok()
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn write(path: &Path, entry: &impl Serialize) -> Option<File> {
    let in_new_folder =
        |_| fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| File::create(path));
    let mut file = File::create(path).or_else(in_new_folder).ok()?;
    file.write_all(&serde_json::to_vec(entry).ok()?)
        .ok()
        .map(|()| file)
}
