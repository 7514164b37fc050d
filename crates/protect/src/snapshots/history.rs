//! Lists saved versions, and purges them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::journal::{Snapshot, Source};
use super::{Store, Version, objects};

/// One version of one file.
#[derive(Debug)]
pub struct Entry {
    pub id: String,
    pub at: SystemTime,
    pub path: String,
    pub version: Version,
    pub agent: Option<String>,
    /// The command that followed.
    pub before: Option<String>,
    pub is_staged: bool,
    /// The worktree that it was saved in, if that has been removed.
    pub removed_worktree: Option<String>,
}

#[derive(Debug, Default)]
pub struct Forgotten {
    pub versions: usize,
    /// Other paths that had the same bytes, and so lost those versions too.
    pub copies: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct Usage {
    pub versions: usize,
    pub bytes: u64,
}

/// Whether `path` is `within`, or lies in that folder. The empty path is the whole checkout.
pub(super) fn is_under(path: &str, within: &str) -> bool {
    let rest = path.strip_prefix(within);
    within.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Store {
    /// The versions of a file, or of the files in a folder, newest first.
    pub fn list(&self, within: &str) -> io::Result<Vec<Entry>> {
        let snapshots = self.snapshots()?;
        let here = self.checkout();
        let mut entries: Vec<Entry> = Vec::new();
        let mut places: HashMap<_, usize> = HashMap::new();
        for snapshot in self.visible(&snapshots) {
            let files = snapshot.files.iter();
            for (path, version) in files.filter(|(path, _)| is_under(path, within)) {
                let key = (&snapshot.checkout, path, version);
                let (agent, before) = (snapshot.agent.clone(), snapshot.before.clone());
                match places.get(&key) {
                    Some(&place) if snapshot.source != Source::Disk => {
                        let entry = &mut entries[place];
                        entry.agent = entry.agent.take().or(agent);
                        if before.is_some() {
                            (entry.id, entry.before) = (snapshot.id.clone(), before);
                        }
                    }
                    None if snapshot.source == Source::Note && version.blob().is_none() => {}
                    _ => {
                        places.insert(key, entries.len());
                        entries.push(Entry {
                            id: snapshot.id.clone(),
                            at: snapshot.at,
                            path: path.clone(),
                            version: version.clone(),
                            agent,
                            before,
                            is_staged: snapshot.source == Source::Index,
                            removed_worktree: (snapshot.checkout != here)
                                .then(|| snapshot.checkout.clone()),
                        });
                    }
                }
            }
        }
        entries.reverse();
        Ok(entries)
    }

    /// This checkout's snapshots, and those of worktrees that are gone and cannot show their own.
    pub(super) fn visible<'a>(&self, snapshots: &'a [Snapshot]) -> Vec<&'a Snapshot> {
        let mut known = HashMap::from([(self.checkout(), true)]);
        let is_visible = |snapshot: &&Snapshot| {
            let is_gone = || !Path::new(&snapshot.checkout).join(".git").exists();
            *known
                .entry(snapshot.checkout.clone())
                .or_insert_with(is_gone)
        };
        snapshots.iter().filter(is_visible).collect()
    }

    /// Deletes every version of a file or a folder, from all worktrees, with the bytes and with the
    /// commands that may quote them.
    pub fn forget(&self, within: &str) -> io::Result<Forgotten> {
        let mut forgotten = Forgotten::default();
        if !self.folder.exists() {
            return Ok(forgotten);
        }
        let _lock = self.lock()?;
        let mut snapshots = self.snapshots()?;
        let files = snapshots.iter().flat_map(|snapshot| &snapshot.files);
        let mut blobs: HashSet<String> = files
            .filter(|(path, _)| is_under(path, within))
            .filter_map(|(_, version)| version.blob().map(str::to_owned))
            .collect();
        blobs.remove(&objects::id_of(b""));
        let name = within.rsplit('/').next().unwrap_or_default();
        let mut purged = HashSet::new();
        for snapshot in &mut snapshots {
            let count = snapshot.files.len();
            snapshot.files.retain(|path, version| {
                if is_under(path, within) {
                    purged.insert((path.clone(), version.clone()));
                    return false;
                }
                let is_copy = version.blob().is_some_and(|blob| blobs.contains(blob));
                if is_copy {
                    forgotten.copies.insert(path.clone());
                }
                !is_copy
            });
            let held_it = snapshot.files.len() < count;
            snapshot.before.take_if(|it| held_it || it.contains(name));
        }
        forgotten.versions = purged.len();
        self.keep_only(snapshots)?;
        Ok(forgotten)
    }

    /// What the store holds. It fails if a snapshot could not be written now.
    pub fn check(&self) -> io::Result<Usage> {
        let _lock = self.lock()?;
        tempfile::tempfile_in(self.drafts())?;
        let snapshots = self.snapshots()?;
        let versions: HashSet<_> = snapshots.iter().flat_map(|it| &it.files).collect();
        let blobs: HashSet<_> = versions.iter().filter_map(|(_, it)| it.blob()).collect();
        let sizes = blobs.iter().map(|blob| self.size_of(blob));
        Ok(Usage {
            versions: versions.len(),
            bytes: sizes.map(objects::on_disk).sum(),
        })
    }
}
