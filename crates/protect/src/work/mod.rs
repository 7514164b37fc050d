//! Whose each uncommitted change in a checkout is. The record is local, and needs no server.

mod action;
mod attribute;
mod look;
mod loss;
mod present;
mod record;
mod status;
mod tell;
pub(crate) mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasehold_client::identity::Speaker;
use serde::{Deserialize, Serialize};

pub(crate) use self::action::{Action, Reach};
pub(crate) use self::look::{Moment, begin, look};
use self::record::Record;
pub(crate) use self::record::tidy;
pub use self::status::GitState;
pub(crate) use self::status::changed_files;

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

    /// The others with work in a file. One that is only suspected, because its command ran at the
    /// time, does not count against an agent that is known to have written the file.
    pub fn rivals<'a>(&'a self, path: &str, speaker: &'a Speaker) -> Vec<&'a Speaker> {
        let owners = self.record.files.get(path).map(|file| &file.owners[..]);
        let owners = owners.unwrap_or_default();
        let is_owner = owners.iter().any(|owner| owner.works_with(speaker));
        let change = self.record.changes.get(path).into_iter();
        let others = change.flat_map(|change| change.others(speaker));
        others
            .filter(|other| !is_owner || owners.contains(other))
            .collect()
    }

    /// Whether a merge by `speaker`, or else by a person, would meet someone else's uncommitted work.
    pub fn has_others_work(&self, speaker: Option<&Speaker>) -> bool {
        let is_others = |change: &Authorship| match speaker {
            // A person's stray file is in no merge's way.
            Some(_) if change.authors.is_empty() => !change.state.is_untracked,
            Some(speaker) => change.others(speaker).next().is_some(),
            None => !change.authors.is_empty(),
        };
        let changes = self.changes().iter();
        let others: BTreeSet<&String> = changes
            .filter_map(|(path, change)| is_others(change).then_some(path))
            .collect();
        // It may have been committed since the last hook.
        !others.is_empty()
            && changed_files(&self.root, None)
                .map_or(true, |now| now.keys().any(|it| others.contains(it)))
    }

    /// False for one that is idle, whose editor has gone, or that has long been silent.
    pub fn is_in_turn(&self, speaker: &Speaker) -> bool {
        turns::is_in_turn(&self.home, speaker)
    }

    /// Whether this action was seen to begin here, and has not ended.
    pub(crate) fn has_begun(&self, action: &Action) -> bool {
        self.record.actions.iter().any(|open| open.is_same(action))
    }

    /// The changes that have lately left the disk by no doing of their authors, and so may come
    /// back. Each is a path and its blob, which a deletion lacks.
    pub(crate) fn set_aside(&self, within: Duration) -> BTreeMap<&str, Option<&str>> {
        let past = self.record.past.iter().filter(|past| {
            !past.is_own_doing
                && !past.file.owners.is_empty()
                && past.left.elapsed().is_ok_and(|age| age < within)
                && !self.record.changes.contains_key(&past.path)
        });
        past.filter_map(|past| Some((past.path.as_str(), past.file.version.as_ref()?.blob())))
            .collect()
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
