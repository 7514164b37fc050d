//! The file that holds a checkout's record.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use leasehold_client::digest;
use leasehold_client::identity::Speaker;
use leasehold_runtime::create_private_dir;
use serde::{Deserialize, Serialize};

use super::loss::{Loss, Notice};
use super::status::Stamp;
use super::{Action, Authorship};
use crate::snapshots::Version;

/// An editor gives a hook 20 s.
const LOCK_WAIT: Duration = Duration::from_secs(8);
const RECORD_KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub changes: BTreeMap<String, Authorship>,
    /// It has the same paths as `changes`.
    pub files: BTreeMap<String, Tracked>,
    /// Oldest first.
    pub past: VecDeque<Past>,
    /// The changes that were committed, oldest first. A reset can make them changes again.
    pub committed: VecDeque<Past>,
    /// The edits and commands that have begun, and have not been seen to end.
    pub actions: Vec<Action>,
    /// They are told once their commands have ended.
    pub losses: Vec<Loss>,
    /// What was lately told of losses, oldest first.
    pub notices: Vec<Notice>,
    pub commit: Option<String>,
    /// Whether a file or the commit has changed since a command last ended here.
    pub has_moved: bool,
}

/// A changed file, as the last look found it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracked {
    pub stamp: Option<Stamp>,
    /// `None` if it could not be saved.
    pub version: Option<Version>,
    /// A snapshot that has the version.
    pub snapshot: Option<String>,
    /// The authors that are known to have written to it.
    pub owners: Vec<Speaker>,
    /// The owners that have been told of an overwrite since they last wrote.
    pub told: Vec<Speaker>,
}

/// A change that has left the disk. If it comes back the same, it has the same authors.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Past {
    pub path: String,
    pub authorship: Authorship,
    pub file: Tracked,
    pub left: SystemTime,
    pub is_own_doing: bool,
}

impl Record {
    /// A record that cannot be read is started again, so its changes are then nobody's.
    pub fn read(home: &Path, root: &Path) -> Self {
        let bytes = fs::read(file(home, root)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// Changes the record under its lock. A reader sees it whole, from before or after.
    pub fn change<T>(home: &Path, root: &Path, act: impl FnOnce(&mut Self) -> T) -> io::Result<T> {
        create_private_dir(&folder(home)).map_err(io::Error::other)?;
        let file = file(home, root);
        let _lock = lock(&file.with_extension("lock"))?;
        let before = fs::read(&file).unwrap_or_default();
        let mut record = serde_json::from_slice(&before).unwrap_or_default();
        let result = act(&mut record);
        let after = serde_json::to_vec(&record)?;
        if after != before {
            let draft = file.with_extension("draft");
            fs::write(&draft, after)?;
            fs::rename(draft, file)?;
        }
        Ok(result)
    }
}

fn lock(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(cause)) => return Err(cause),
            Err(TryLockError::WouldBlock) if started.elapsed() > LOCK_WAIT => {
                return Err(io::Error::other("another hook keeps the record locked"));
            }
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(2)),
        }
    }
}

fn folder(home: &Path) -> PathBuf {
    home.join("work")
}

fn file(home: &Path, root: &Path) -> PathBuf {
    let root = dunce::canonicalize(root).unwrap_or_else(|_| root.to_owned());
    folder(home).join(digest::of(&[&root.to_string_lossy()]))
}

/// Removes the records of checkouts, and the turns, that no hook has written for long.
pub fn tidy(home: &Path) {
    let folders = [folder(home), super::turns::folder(home)];
    for entry in folders.iter().flat_map(fs::read_dir).flatten().flatten() {
        let changed = entry.metadata().and_then(|file| file.modified());
        if changed.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > RECORD_KEPT)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
