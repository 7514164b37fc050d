//! What a checkout remembers between hooks, so that each costs only what has changed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use leasehold_api::conflicts::OtherCheckout;
use leasehold_runtime::create_private_dir;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::compare::Compared;
use super::landed::Landed;
use super::peers::Peer;
use super::tell::Told;
use crate::conflicts::Cache;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    pub cache: Cache,
    /// What the base branch has gained since this checkout left it.
    pub base: Option<Peer>,
    pub sent: Option<Sent>,
    /// The version of each checkout that the server has sent.
    pub known: BTreeMap<String, String>,
    /// Those of them that have no state in this home folder.
    pub remote: BTreeMap<String, OtherCheckout>,
    /// Checkouts that the server has yet to forget.
    pub gone: BTreeSet<String>,
    /// By the other checkout's id, which is empty for the base branch.
    pub compared: BTreeMap<String, Compared>,
    pub landed: Landed,
    /// The oldest first.
    pub told: VecDeque<Told>,
    /// Whether it has ever seen another checkout.
    pub has_company: bool,
}

/// The digests of what the server has.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub state: String,
    pub findings: String,
    pub at: SystemTime,
}

/// The file that holds a checkout's notes. It is locked for as long as this lives.
pub struct NotesFile {
    path: PathBuf,
    stored: Vec<u8>,
    _lock: File,
}

impl NotesFile {
    /// Notes that cannot be read are started again.
    pub fn open(path: PathBuf, deadline: Instant) -> io::Result<(Self, Notes)> {
        create_private_dir(&path.with_file_name("")).map_err(io::Error::other)?;
        let lock = File::create(path.with_extension("lock"))?;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(2));
                }
                Err(cause) => return Err(cause.into()),
            }
        }
        let stored = fs::read(&path).unwrap_or_default();
        let notes = serde_json::from_slice(&stored).unwrap_or_default();
        let file = Self {
            path,
            stored,
            _lock: lock,
        };
        Ok((file, notes))
    }

    pub fn save(&mut self, notes: &Notes) -> io::Result<()> {
        let bytes = serde_json::to_vec(notes)?;
        if bytes != self.stored {
            replace(&self.path, &bytes)?;
            self.stored = bytes;
        }
        Ok(())
    }
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// A reader sees the file whole, from before or after.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(path.with_file_name(""))?;
    draft.write_all(bytes)?;
    draft.persist(path)?;
    Ok(())
}

pub fn digest_of(value: &impl Serialize) -> String {
    leasehold_client::digest::of(&[&serde_json::to_string(value).unwrap_or_default()])
}
