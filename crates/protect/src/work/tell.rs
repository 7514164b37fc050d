//! What agents are told of their checkout: lost changes, and files that could not be saved.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::Path;
use std::time::SystemTime;

use leasehold_api::text::{name_list, printable, quoted};
use leasehold_client::identity::Speaker;

use super::look::CHANGES_MAX;
use super::loss::{Loss, Notice};
use super::turns;
use crate::hook::news;
use crate::snapshots::{Label, Skip, Store};

/// A command to restore more files than this names only their snapshot.
const PATHS_NAMED: usize = 20;

#[derive(Clone, Copy)]
pub struct Teller<'a> {
    pub home: &'a Path,
    pub root: &'a Path,
    /// Whose hook is running.
    pub speaker: &'a Speaker,
    pub store: &'a Store,
}

impl Teller<'_> {
    /// Says a thing once to each conversation in each checkout.
    fn post(&self, to: &Speaker, key: &str, text: &str) {
        news::post(self.home, to, &self.key_here(key), text);
    }

    fn key_here(&self, key: &str) -> String {
        format!("{} {key}", self.root.display())
    }

    pub fn withdraw(&self, notices: &[Notice]) {
        for notice in notices {
            for listener in &notice.listeners {
                news::withdraw(self.home, listener, &self.key_here(&notice.key));
            }
        }
    }

    pub fn failure(&self, cause: &dyn Display) {
        let text = format!(
            "Snapshots of {} are failing, so uncommitted work there may not be restorable: \
             {cause}. Nothing was changed. Tell the user.",
            self.root.display()
        );
        self.post(self.speaker, "failure", &text);
    }

    pub fn too_many(&self) {
        let text = format!(
            "{} has over {CHANGES_MAX} changed files, so some untracked ones are in no snapshot. \
             Generated files belong in .gitignore.",
            self.root.display()
        );
        self.post(self.speaker, "too many", &text);
    }

    pub fn skipped(&self, skipped: &[(String, Skip)]) {
        let mut by_reason = BTreeMap::<_, Vec<&str>>::new();
        for (path, reason) in skipped {
            by_reason.entry(reason.to_string()).or_default().push(path);
        }
        for (reason, paths) in by_reason {
            let names = name_list(paths, 0);
            let text = format!("No snapshot was taken of {names}: {reason}.");
            self.post(self.speaker, &text, &text);
        }
    }

    /// Labels the replaced versions with the command that followed them, and tells both sides.
    pub fn losses(&self, losses: Vec<Loss>) -> Vec<Notice> {
        let mut groups = Vec::<Vec<Loss>>::new();
        for loss in losses {
            match groups.iter_mut().find(|group| is_alike(&group[0], &loss)) {
                Some(group) => group.push(loss),
                None => groups.push(vec![loss]),
            }
        }
        let mut notices = Vec::new();
        for group in &mut groups {
            // Of a file that was replaced twice, the first version is the one that its author wrote.
            let mut seen = BTreeSet::new();
            group.retain(|loss| seen.insert(loss.path.clone()));
            self.label(group);
            if !group[0].victims.is_empty() {
                notices.push(self.tell_both_sides(group));
            }
        }
        notices
    }

    fn label(&self, group: &mut [Loss]) {
        let first = &group[0];
        let label = Label {
            agent: first.file.owners.last().map(|owner| owner.name(self.home)),
            before: match &first.suspects[..] {
                [only] if first.has_run => only.command.clone(),
                _ => None,
            },
        };
        let versions = group.iter();
        let versions = versions.filter_map(|it| Some((it.path.clone(), it.file.version.clone()?)));
        // If this fails, as for a worktree that is gone, each version is still in its first snapshot.
        let noted = self
            .store
            .note(&versions.collect(), &label)
            .unwrap_or_default();
        for loss in group {
            if noted.versions.contains_key(&loss.path) {
                loss.file.snapshot = noted.id.clone();
            }
        }
    }

    fn tell_both_sides(&self, group: &[Loss]) -> Notice {
        let first = &group[0];
        let files = name_list(group.iter().map(|loss| &loss.path), 0);
        let commands = first.suspects.iter().map(|action| {
            let command = quoted(action.command.as_deref().unwrap_or_default());
            format!("{command} of {}", action.speaker.name(self.home))
        });
        let commands = Vec::from_iter(commands).join(" and ");
        let is_by_command = first.has_run && first.is_explained;
        let is_by_one = (first.suspects.iter()).all(|it| it.speaker == first.suspects[0].speaker);
        let way_back = self.way_back(group);
        let key = format!("{files} {:?}", SystemTime::now());

        for victim in &first.victims {
            let text = if !is_by_command || !first.file.owners.contains(victim) {
                format!(
                    "CHANGED: {files}, where you may have uncommitted work, changed at about the \
                     time of the command {commands}. A person may have meant that. Reread before \
                     you edit, and if work of yours is missing, ask the user; `leasehold \
                     snapshots` lists the saved versions."
                )
            } else if first.is_undo {
                format!(
                    "OVERWRITTEN: the command {commands} put back that agent's earlier work in \
                     {files}, in place of your changes. Reread before you edit, and make any that \
                     are still needed on top of it. Ask the user before you restore. {way_back}"
                )
            } else if is_by_one {
                format!(
                    "OVERWRITTEN: the command {commands} changed or removed your uncommitted work \
                     in {files}. Reread before you edit. {way_back}"
                )
            } else {
                format!(
                    "OVERWRITTEN: your uncommitted work in {files} was changed or removed while the \
                     commands {commands} were running. Which of them did it is not known. Reread \
                     before you edit. {way_back}"
                )
            };
            self.post(&self.listener(victim), &key, &text);
        }

        for action in first.suspects.iter().filter(|_| first.has_run) {
            let victims = &first.victims;
            if victims.iter().any(|it| it.works_with(&action.speaker)) {
                continue;
            }
            let names = name_list(victims.iter().map(|victim| victim.name(self.home)), 0);
            let command = quoted(action.command.as_deref().unwrap_or_default());
            let text = if is_by_command && first.is_undo {
                format!(
                    "Your command {command} put back your work in {files}, in place of later \
                     changes by {names}. They will be told."
                )
            } else if is_by_command && is_by_one {
                format!(
                    "Your command {command} changed or removed uncommitted work of {names} in \
                     {files}. They will be told, and only they can restore a file that they hold. \
                     Keep your commands to your own files. {way_back}"
                )
            } else {
                format!(
                    "Uncommitted work of {names} in {files} changed while your command {command} \
                     ran. It is not known that your command did it. They will be told."
                )
            };
            self.post(&self.listener(&action.speaker), &key, &text);
        }
        let versions = group
            .iter()
            .map(|it| (it.path.clone(), it.file.version.clone()));
        Notice {
            key,
            listeners: first.victims.iter().map(|it| self.listener(it)).collect(),
            missing: versions.collect(),
            at: SystemTime::now(),
        }
    }

    /// A subagent that has ended hears nothing more, so its parent does.
    fn listener(&self, speaker: &Speaker) -> Speaker {
        if turns::is_in_turn(self.home, speaker) {
            speaker.clone()
        } else {
            speaker.main_agent()
        }
    }

    fn way_back(&self, group: &[Loss]) -> String {
        let mut by_snapshot = BTreeMap::<_, Vec<&str>>::new();
        for loss in group {
            let paths = by_snapshot
                .entry(loss.file.snapshot.as_deref())
                .or_default();
            paths.push(&loss.path);
        }
        let unsaved = by_snapshot.remove(&None);
        let commands = by_snapshot.iter().map(|(id, paths)| {
            let named = paths.iter().filter(|_| paths.len() <= PATHS_NAMED);
            let words: String = named
                .map(|path| format!(" {}", as_argument(path)))
                .collect();
            format!(
                "`leasehold restore{words} --from {}`",
                id.unwrap_or_default()
            )
        });
        let mut sentences = Vec::new();
        if !by_snapshot.is_empty() {
            let place = if self.root.exists() {
                self.root.display().to_string()
            } else {
                "another checkout of the repository".to_owned()
            };
            let commands = Vec::from_iter(commands).join(" and ");
            sentences.push(format!(
                "A formatter, a merge or a stash may have kept the work. If it is gone, run \
                 {commands} in {place}."
            ));
        }
        sentences.extend(unsaved.map(|paths| format!("No snapshot has {}.", name_list(paths, 0))));
        sentences.join(" ")
    }
}

/// Whether one message serves for both.
fn is_alike(one: &Loss, other: &Loss) -> bool {
    one.victims == other.victims
        && one.suspects == other.suspects
        && one.file.owners == other.file.owners
        && (one.has_run, one.is_explained) == (other.has_run, other.is_explained)
        && one.is_undo == other.is_undo
}

fn as_argument(path: &str) -> String {
    let start = if path.starts_with('-') { "./" } else { "" };
    let path = format!("{start}{}", printable(path));
    shlex::try_quote(&path).unwrap_or_default().into_owned()
}
