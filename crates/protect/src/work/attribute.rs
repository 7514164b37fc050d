//! Puts each change down to the edits and commands that were running. It reads no file.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use leasehold_client::identity::Speaker;

use super::loss::Loss;
use super::record::{Past, Record, Tracked};
use super::{Action, Authorship, GitState};

/// How long changes that have left the disk are remembered, while there are more than so many.
const PAST_KEPT: [(usize, Duration); 3] = [
    (0, Duration::from_secs(7 * 24 * 60 * 60)),
    (200, Duration::from_secs(60 * 60)),
    (super::look::CHANGES_MAX, Duration::ZERO),
];

/// The time of a look, and the action that its hook follows.
#[derive(Clone, Copy)]
pub struct Now<'a> {
    pub time: SystemTime,
    pub finished: Option<&'a Action>,
}

impl Record {
    /// The indices of the actions that may have written `path` since the last look.
    fn suspects(&self, path: &str, is_removal: bool, now: Now<'_>) -> Vec<usize> {
        let (mut edits, mut commands) = (Vec::new(), Vec::new());
        for (index, action) in self.actions.iter().enumerate() {
            if !action.is_edit() {
                commands.push(index);
            } else if action.names(path) && now.finished.is_some_and(|it| it.is_same(action)) {
                // The hooks round an edit are moments apart, and its tool is known to write here.
                return vec![index];
            } else if action.names(path) && !action.changed.contains(path) {
                edits.push(index);
            }
        }
        if is_removal && !commands.is_empty() {
            // An edit that has had no hook after it was most likely denied.
            return commands;
        }
        if !edits.is_empty() {
            // Without a hook before it, a command may well have begun after the edit.
            commands.retain(|&index| {
                let command = &self.actions[index];
                command.began.is_some() || command.explains(path, is_removal, now.time)
            });
        }
        [edits, commands].concat()
    }

    /// Who wrote `path` if it has changed, as far as that is certain.
    pub(super) fn writer(&self, path: &str, now: Now<'_>) -> Option<&Speaker> {
        self.sole_speaker(&self.suspects(path, false, now), path, now)
    }

    fn sole_speaker(&self, suspects: &[usize], path: &str, now: Now<'_>) -> Option<&Speaker> {
        let mut actions = suspects.iter().map(|&index| &self.actions[index]);
        let speaker = &actions.clone().next()?.speaker;
        let is_explained = (actions.clone()).any(|it| it.explains(path, false, now.time));
        (is_explained && actions.all(|it| it.speaker == *speaker)).then_some(speaker)
    }

    /// Records that `path` has new content. `found` has its stamp, version and snapshot.
    pub(super) fn note_written(
        &mut self,
        path: &str,
        state: GitState,
        found: Tracked,
        now: Now<'_>,
    ) {
        let suspects = self.suspects(path, state.is_deleted, now);
        let writer = self.sole_speaker(&suspects, path, now).cloned();
        let returned = self.take_returned(path, &found, &suspects);
        let is_undo = (returned.as_ref().zip(writer.as_ref())).is_some_and(|(past, writer)| {
            let mut owners = self.files.get(path).into_iter().flat_map(|it| &it.owners);
            past.file.owners.contains(writer) && owners.any(|it| !past.file.owners.contains(it))
        });
        let earlier = self.displace(path, state.is_deleted, is_undo, &suspects, now);
        let (authorship, file) = if let Some(past) = returned {
            self.note_back(path, &past.file);
            (past.authorship, past.file)
        } else {
            let (mut authorship, mut file) = earlier.unwrap_or_else(fresh);
            authorship.is_certain &= writer.is_some();
            // A command that visibly writes the file is not mixed up with one that ran beside it.
            let namer = suspects.iter().copied().find(|&index| {
                let action = &self.actions[index];
                action.reach.named.contains(path)
                    && now.finished.is_some_and(|it| it.is_same(action))
            });
            let writer = writer.or_else(|| Some(self.actions[namer?].speaker.clone()));
            for &index in &suspects {
                let action = &mut self.actions[index];
                if namer.is_some() && !action.names(path) {
                    continue;
                }
                add(&mut authorship.authors, &action.speaker);
                action.changed.insert(path.to_owned());
                // Without a hook before a command, a person may have edited the file first.
                authorship.is_certain &= action.is_edit() || action.began.is_some();
            }
            if let Some(writer) = &writer {
                add(&mut file.owners, writer);
                file.told.retain(|told| told != writer);
            }
            (authorship, file)
        };
        let file = Tracked {
            owners: file.owners,
            told: file.told,
            ..found
        };
        let authorship = Authorship {
            state,
            ..authorship
        };
        self.changes.insert(path.to_owned(), authorship);
        self.files.insert(path.to_owned(), file);
    }

    /// The earlier change that `found` brings back, if it is one.
    fn take_returned(&mut self, path: &str, found: &Tracked, suspects: &[usize]) -> Option<Past> {
        let committed = take_last(&mut self.committed, |past| past.path == path);
        let mut actions = suspects.iter().map(|&index| &self.actions[index]);
        if actions.clone().any(|action| action.names(path)) {
            return None;
        }
        // Undoing a commit makes a change of a file that nothing has written.
        if let Some(past) = committed.filter(|past| past.file.stamp == found.stamp) {
            return Some(past);
        }
        let same = take_last(&mut self.past, |past| {
            past.path == path && found.version.is_some() && past.file.version == found.version
        });
        if same.is_some()
            || self.changes.contains_key(path)
            || !actions.any(|action| action.reach.unstashes)
        {
            return same;
        }
        // After a pull, a stash comes back merged with what is new.
        let mut past = take_last(&mut self.past, |past| past.path == path)?;
        past.authorship.is_certain &= past.is_own_doing;
        Some(past)
    }

    pub(super) fn note_committed(&mut self, path: &str, now: Now<'_>) {
        if let Some((authorship, file)) = self.forget(path) {
            self.committed.push_back(Past {
                path: path.to_owned(),
                authorship,
                file,
                left: now.time,
                is_own_doing: true,
            });
        }
    }

    /// Records that the change to `path` is gone, and was not committed.
    pub(super) fn note_removed(&mut self, path: &str, now: Now<'_>) {
        let suspects = self.suspects(path, true, now);
        self.displace(path, true, false, &suspects, now);
    }

    fn forget(&mut self, path: &str) -> Option<(Authorship, Tracked)> {
        self.has_moved = true;
        self.changes.remove(path).zip(self.files.remove(path))
    }

    /// Takes out a change that has been replaced. Returns it if the new content may build on it.
    fn displace(
        &mut self,
        path: &str,
        is_removal: bool,
        is_undo: bool,
        suspects: &[usize],
        now: Now<'_>,
    ) -> Option<(Authorship, Tracked)> {
        let (authorship, mut file) = self.forget(path)?;
        let suspects: Vec<&Action> = suspects.iter().map(|&it| &self.actions[it]).collect();
        // An agent whose own command visibly writes the file expects it to change.
        let is_own_doing = |author: &Speaker| {
            let is_own = |action: &&Action| action.speaker.works_with(author);
            let mut own = suspects.iter().copied().filter(is_own);
            !suspects.is_empty()
                && (suspects.iter().all(is_own) || own.any(|it| !it.is_edit() && it.names(path)))
        };
        let is_all_own = authorship.authors.iter().all(is_own_doing);
        if !authorship.authors.is_empty() && (is_removal || !is_all_own) {
            self.past.push_back(Past {
                path: path.to_owned(),
                authorship: authorship.clone(),
                file: file.clone(),
                left: now.time,
                is_own_doing: is_all_own,
            });
        }
        let commands = suspects.iter().filter(|action| !action.is_edit());
        if commands.clone().next().is_some() {
            let mut victims = authorship.authors.clone();
            victims.retain(|author| {
                let is_due = file.owners.contains(author) && !file.told.contains(author);
                (is_removal || is_due) && !is_own_doing(author)
            });
            self.losses.push(Loss {
                path: path.to_owned(),
                file: file.clone(),
                victims: victims.clone(),
                is_explained: commands.clone().count() == suspects.len()
                    && (commands.clone()).any(|it| it.explains(path, is_removal, now.time)),
                suspects: commands.map(|action| action.outline()).collect(),
                has_run: false,
                is_undo,
            });
            // A vague notice does not stand in for a later one that can name the command.
            if self.losses.last().is_some_and(|loss| loss.is_explained) {
                file.told.extend(victims);
            }
        }
        (!is_removal).then_some((authorship, file))
    }

    pub(super) fn trim_past(&mut self, now: SystemTime) {
        for (count, kept) in PAST_KEPT {
            let is_old = |past: &Past| now.duration_since(past.left).unwrap_or_default() >= kept;
            for list in [&mut self.past, &mut self.committed] {
                while list.len() > count && list.front().is_some_and(is_old) {
                    list.pop_front();
                }
            }
        }
    }
}

fn take_last(list: &mut VecDeque<Past>, is_wanted: impl Fn(&Past) -> bool) -> Option<Past> {
    list.remove(list.iter().rposition(is_wanted)?)
}

fn fresh() -> (Authorship, Tracked) {
    let authorship = Authorship {
        is_certain: true,
        ..Authorship::default()
    };
    (authorship, Tracked::default())
}

fn add(speakers: &mut Vec<Speaker>, speaker: &Speaker) {
    if !speakers.contains(speaker) {
        speakers.push(speaker.clone());
    }
}
