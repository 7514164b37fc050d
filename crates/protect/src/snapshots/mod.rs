//! Saved versions of uncommitted files, in a git object store of their own in the home folder.
//!
//! All worktrees of a repository share one store. Its objects hold the bytes, and its journal says
//! whose they were and when. See `docs/snapshots.md`.

mod choose;
mod disk;
mod history;
mod journal;
mod objects;
mod prune;
mod restore;
mod save;
mod staged;

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use leasehold_runtime::create_private_dir;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

pub use self::choose::Plan;
pub(crate) use self::disk::{Stamp, folders, obstacle};
pub use self::history::{Entry, Forgotten, Usage};
pub(crate) use self::journal::beginning;
pub use self::restore::check_leases;

const MIB: u64 = 1 << 20;
const LOCK_WAIT: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub age: Duration,
    /// For one repository.
    pub total_bytes: u64,
    pub versions: usize,
    pub file_bytes: u64,
    /// How long one save goes on reading files.
    pub save_time: Duration,
}

pub const LIMITS: Limits = Limits {
    age: Duration::from_secs(14 * 24 * 60 * 60),
    total_bytes: 1_024 * MIB,
    versions: 100_000,
    file_bytes: 10 * MIB,
    save_time: Duration::from_secs(4),
};

/// What was at a path. A `blob` is git's SHA-1 id of the bytes as they were, with no filter.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Version {
    /// The `mode` is the permission bits, such as `0o644`.
    File {
        blob: String,
        mode: u32,
    },
    Link {
        blob: String,
    },
    Deleted,
}

impl Version {
    pub fn blob(&self) -> Option<&str> {
        match self {
            Self::File { blob, .. } | Self::Link { blob } => Some(blob),
            Self::Deleted => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Label {
    /// Who wrote these versions, if that is certain.
    pub agent: Option<String>,
    /// The command that follows them. Only its beginning is kept.
    pub before: Option<String>,
}

#[derive(Debug, Default)]
pub struct Saved {
    /// `restore PATH --from ID` brings back any of `versions`. It is `None` if there are none.
    pub id: Option<String>,
    /// Every path that was not skipped, whether or not its version was new.
    pub versions: BTreeMap<String, Version>,
    pub skipped: Vec<(String, Skip)>,
}

/// Why a path was not saved. It reads as the end of "a.bin was not saved: ...".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Skip {
    TooLarge {
        limit: u64,
    },
    /// The save ran out of time or room. The next one carries on.
    TooMuch,
    NotAFile,
    BadName,
    Unreadable(String),
    Pruned,
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge { limit } => write!(f, "it is over {} MiB", limit / MIB),
            Self::TooMuch => f.write_str("too much changed at once"),
            Self::NotAFile => f.write_str("it is not a file or a link"),
            Self::BadName => f.write_str("its name is not a UTF-8 path within the checkout"),
            Self::Unreadable(cause) => write!(f, "it cannot be read ({cause})"),
            Self::Pruned => f.write_str("that version is no longer kept"),
        }
    }
}

/// A repository's snapshots, as one of its checkouts sees them.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
    root: PathBuf,
    limits: Limits,
}

impl Store {
    /// Makes nothing until something is saved.
    pub fn of(home: &Path, root: &Path) -> Self {
        let root = dunce::canonicalize(root).unwrap_or_else(|_| root.to_owned());
        // A checkout whose `.git` was deleted still finds its store.
        let repository = leasehold_git::common_directory(&root).unwrap_or(root.join(".git"));
        Self {
            folder: home.join("snapshots").join(digest(&repository)),
            root,
            limits: LIMITS,
        }
    }

    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn checkout(&self) -> String {
        self.root.to_string_lossy().into_owned()
    }

    /// Every change to the store is made under this lock, which ends with its process.
    fn lock(&self) -> io::Result<File> {
        self.lock_within(LOCK_WAIT)
    }

    fn lock_within(&self, wait: Duration) -> io::Result<File> {
        create_private_dir(&self.drafts()).map_err(io::Error::other)?;
        let mut options = File::options();
        options.write(true).create(true).truncate(false);
        let file = options.open(self.folder.join("lock"))?;
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(cause)) => return Err(cause),
                Err(TryLockError::WouldBlock) if started.elapsed() >= wait => {
                    return Err(io::Error::other("another process keeps the store locked"));
                }
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    /// What a killed writer leaves behind is here, where pruning finds it.
    fn drafts(&self) -> PathBuf {
        self.folder.join("drafts")
    }

    /// Writes one of the store's files whole or not at all. As in git, it does not wait for the disk.
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut draft = NamedTempFile::new_in(self.drafts())?;
        draft.write_all(bytes)?;
        create_private_dir(path.parent().unwrap_or(&self.folder)).map_err(io::Error::other)?;
        draft.persist(path)?;
        Ok(())
    }
}

fn digest(path: &Path) -> String {
    format!("{:.16x}", Sha256::digest(path.to_string_lossy().as_bytes()))
}
