//! A change that a command has overwritten or removed, until the command ends.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use leasehold_client::identity::Speaker;
use serde::{Deserialize, Serialize};

use super::Action;
use super::record::{Record, Tracked};
use crate::snapshots::Version;

/// A stash that is popped at all is mostly popped within this time.
const NOTICE_KEPT: Duration = Duration::from_secs(60 * 60);
const NOTICES_MAX: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub path: String,
    /// The file as it was.
    pub file: Tracked,
    /// Who is to be told. There is nobody if an agent has replaced its own work.
    pub victims: Vec<Speaker>,
    /// The commands that were running.
    pub suspects: Vec<Action>,
    /// False if a person may as well have done it.
    pub is_explained: bool,
    /// Whether any of the suspects is known to have run. One that was denied never does.
    pub has_run: bool,
    /// The command's agent put back its own version, from before another wrote to the file.
    #[serde(default)]
    pub is_undo: bool,
}

/// News of a loss. It is withdrawn if all the work comes back before it is heard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub key: String,
    pub listeners: Vec<Speaker>,
    /// The versions that have yet to come back.
    pub missing: BTreeMap<String, Option<Version>>,
    pub at: SystemTime,
}

impl Record {
    pub(super) fn note_back(&mut self, path: &str, file: &Tracked) {
        for notice in &mut self.notices {
            if notice.missing.get(path) == Some(&file.version) {
                notice.missing.remove(path);
            }
        }
    }

    /// Takes out the notices whose work is all back, and forgets old ones.
    pub(super) fn take_outdated_notices(&mut self, now: SystemTime) -> Vec<Notice> {
        let notices = &mut self.notices;
        let outdated = notices.extract_if(.., |it| it.missing.is_empty()).collect();
        notices.retain(|it| now.duration_since(it.at).unwrap_or_default() < NOTICE_KEPT);
        notices.drain(..notices.len().saturating_sub(NOTICES_MAX));
        outdated
    }

    /// Ends the actions that match. What was put down to one that may never have run is in doubt.
    pub(super) fn end_actions(&mut self, has_run: bool, is_over: impl Fn(&Action) -> bool) {
        let ended: Vec<Action> = self.actions.extract_if(.., |it| is_over(it)).collect();
        for action in &ended {
            if has_run {
                let is_suspect =
                    |loss: &&mut Loss| loss.suspects.iter().any(|it| it.is_same(action));
                for loss in self.losses.iter_mut().filter(is_suspect) {
                    loss.has_run = true;
                }
                continue;
            }
            for path in &action.changed {
                if let Some(authorship) = self.changes.get_mut(path) {
                    authorship.is_certain = false;
                }
                // A set-up from release 0.1 has no hook after an edit.
                if let Some(file) = self.files.get_mut(path).filter(|_| !action.is_edit()) {
                    file.owners.retain(|owner| *owner != action.speaker);
                }
            }
        }
    }

    /// Takes out the losses that can be told. A change that has come back is none.
    pub(super) fn take_settled_losses(&mut self) -> Vec<Loss> {
        let (actions, files) = (&self.actions, &self.files);
        let is_settled = |loss: &mut Loss| {
            let is_suspect = |open: &&Action| loss.suspects.iter().any(|it| it.is_same(open));
            let mut running = actions.iter().filter(is_suspect);
            running.all(|open| loss.has_run && !open.reach.may_commit)
        };
        let is_back = |loss: &Loss| {
            let now = files.get(&loss.path).and_then(|file| file.version.as_ref());
            now.is_some() && now == loss.file.version.as_ref()
        };
        let settled = self.losses.extract_if(.., is_settled);
        settled.filter(|loss| !is_back(loss)).collect()
    }

    /// A subagent's work becomes its parent's.
    pub(super) fn hand_to_parent(&mut self, subagent: &Speaker) {
        let parent = subagent.main_agent();
        let past = self.past.iter_mut().chain(&mut self.committed);
        let lists = (self.changes.values_mut().map(|it| &mut it.authors))
            .chain(self.files.values_mut().map(|it| &mut it.owners))
            .chain(self.losses.iter_mut().map(|it| &mut it.victims))
            .chain(past.flat_map(|it| [&mut it.authorship.authors, &mut it.file.owners]));
        for list in lists.filter(|list| list.contains(subagent)) {
            list.retain(|speaker| speaker != subagent && *speaker != parent);
            list.push(parent.clone());
        }
    }
}
