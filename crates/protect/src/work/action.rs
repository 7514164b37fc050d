//! An edit or a shell command, from the hook before it to the hook after it.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use leasehold_client::digest;
use leasehold_client::identity::Speaker;
use serde::{Deserialize, Serialize};

use crate::snapshots;

/// While a command takes longer, a person has time to edit a file.
const BRIEF: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub(super) speaker: Speaker,
    key: String,
    /// Its beginning, which other agents may be shown. `None` for an edit.
    pub(super) command: Option<String>,
    pub(super) reach: Reach,
    /// `None` if no hook ran before it.
    pub(super) began: Option<SystemTime>,
    /// The files whose changes have been put down to it so far.
    pub(super) changed: BTreeSet<String>,
}

/// What an action may change in one checkout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    /// The files and folders that it visibly writes, from the root.
    pub named: BTreeSet<String>,
    /// It runs a git command that can put any file back as it was committed.
    pub may_discard: bool,
    /// It runs a commit, whose hooks may stash every change for a moment.
    pub may_commit: bool,
    /// It pops or applies a stash.
    pub unstashes: bool,
    /// All that it runs is known to write nothing.
    pub is_harmless: bool,
}

impl Action {
    pub fn edit(speaker: &Speaker, paths: BTreeSet<String>) -> Self {
        Self {
            speaker: speaker.clone(),
            key: digest::of(&Vec::from_iter(paths.iter().map(String::as_str))),
            command: None,
            reach: Reach {
                named: paths,
                ..Reach::default()
            },
            began: None,
            changed: BTreeSet::new(),
        }
    }

    pub fn command(speaker: &Speaker, text: &str, reach: Reach) -> Self {
        Self {
            speaker: speaker.clone(),
            key: digest::of(&["command", text]),
            command: Some(snapshots::beginning(text)),
            reach,
            began: None,
            changed: BTreeSet::new(),
        }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.speaker == other.speaker && self.key == other.key
    }

    pub(super) fn is_edit(&self) -> bool {
        self.command.is_none()
    }

    pub(super) fn age(&self, now: SystemTime) -> Option<Duration> {
        Some(now.duration_since(self.began?).unwrap_or_default())
    }

    pub(super) fn names(&self, path: &str) -> bool {
        let named = &self.reach.named;
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        named.contains(path) || named.contains("") || folders.any(|folder| named.contains(folder))
    }

    /// Whether a change to `path` is its doing rather than a person's, if nothing else ran.
    pub(super) fn explains(&self, path: &str, is_removal: bool, now: SystemTime) -> bool {
        self.names(path)
            || (is_removal && self.reach.may_discard)
            || self.age(now).is_some_and(|age| age < BRIEF)
    }

    /// A copy that is small enough to keep with each loss.
    pub(super) fn outline(&self) -> Self {
        Self {
            speaker: self.speaker.clone(),
            key: self.key.clone(),
            command: self.command.clone(),
            reach: Reach::default(),
            began: self.began,
            changed: BTreeSet::new(),
        }
    }
}
