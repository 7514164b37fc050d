//! Whose each uncommitted change in a checkout is. The record is local, and needs no server.

mod record;
mod status;
mod turns;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use leasehold_client::identity::Speaker;
use serde::{Deserialize, Serialize};

use self::record::Record;
pub use self::status::GitState;

/// A checkout's uncommitted changes, as the last hook there found them.
#[derive(Clone)]
pub struct Work {
    home: PathBuf,
    root: PathBuf,
    record: Record,
}

/// Who made the uncommitted change to one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Authorship {
    /// Each agent that changed the file, or may have. There is none if only a person did.
    pub authors: Vec<Speaker>,
    /// False after commands that overlapped, or if a person may have edited the file.
    pub is_certain: bool,
    pub state: GitState,
}

impl Work {
    /// Starts no git and takes no lock. A checkout that no hook has seen has no changes.
    pub fn read(home: &Path, root: &Path) -> Self {
        Self {
            home: home.to_owned(),
            root: root.to_owned(),
            record: Record::read(home, root),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// By path from the root, with `/` between its parts.
    pub fn changes(&self) -> &BTreeMap<String, Authorship> {
        &self.record.changes
    }

    /// False for one that is idle, whose editor has gone, or that has long been silent.
    pub fn is_in_turn(&self, speaker: &Speaker) -> bool {
        turns::is_in_turn(&self.home, speaker)
    }
}

impl Authorship {
    /// The authors that `speaker` does not work with.
    pub fn others<'a>(&'a self, speaker: &'a Speaker) -> impl Iterator<Item = &'a Speaker> {
        let authors = self.authors.iter();
        authors.filter(|author| !author.works_with(speaker))
    }

    /// Whether the change is certainly all `speaker`'s own.
    pub fn is_only_by(&self, speaker: &Speaker) -> bool {
        self.is_certain && !self.authors.is_empty() && self.others(speaker).next().is_none()
    }
}
