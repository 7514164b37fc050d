//! Keeps each checkout's record of work up to date, round edits and commands and at a turn's end.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use leasehold_client::identity::Speaker;
use leasehold_client::settings::Settings;

use super::{ShellCommand, reach};
use crate::editors;
use crate::work::turns::{self, Turn};
use crate::work::{self, Action, Moment, Work};

/// An edit or a command, as an action in each checkout that it reaches.
pub(super) type Actions = BTreeMap<PathBuf, Action>;

/// The checkouts that an action reached, by whether anything has changed since a command last ended.
#[derive(Default)]
pub(super) struct Finished {
    pub changed: BTreeSet<PathBuf>,
    pub unchanged: BTreeSet<PathBuf>,
}

pub(super) struct Watch<'a> {
    pub settings: &'a Settings,
    pub speaker: &'a Speaker,
}

impl Watch<'_> {
    pub fn edit(&self, paths: &[String]) -> Actions {
        let files = reach::of_edit(&self.settings.directory, paths).into_iter();
        files
            .map(|(root, paths)| (root, Action::edit(self.speaker, paths)))
            .collect()
    }

    pub fn command(&self, line: &ShellCommand) -> Actions {
        let reaches = reach::of_command(&self.settings.directory, line).into_iter();
        reaches
            .map(|(root, reach)| (root, Action::command(self.speaker, &line.text, reach)))
            .collect()
    }

    /// Notes that the speaker is in mid-turn, and in which checkouts.
    pub fn note_turn(&self, actions: &Actions, is_in_command: bool) {
        let home = &self.settings.home;
        let mut turn = Turn::of(home, self.speaker);
        turn.editor = editors::editor_process();
        turn.is_in_command = is_in_command;
        turn.roots.extend(actions.keys().cloned());
        // A home folder that cannot be written fails each look too, which warns.
        let _ = turn.keep(home, self.speaker);
    }

    /// Records and saves what was there before.
    pub fn look_before(&self, actions: &Actions) {
        for (root, action) in actions {
            work::look(
                &self.settings.home,
                root,
                self.speaker,
                Moment::Before(action),
            );
        }
    }

    pub fn begin(&self, actions: Actions) {
        for (root, action) in actions {
            work::begin(&self.settings.home, &root, action);
        }
    }

    pub fn finish(&self, actions: &Actions) -> Finished {
        self.note_turn(actions, false);
        let has_moved = |root, action| {
            work::look(
                &self.settings.home,
                root,
                self.speaker,
                Moment::After(action),
            )
        };
        let mut finished = Finished::default();
        for (root, action) in actions {
            match has_moved(root, action) {
                true => finished.changed.insert(root.clone()),
                false => finished.unchanged.insert(root.clone()),
            };
        }
        finished
    }

    pub fn finish_command(&self, line: &ShellCommand) -> Finished {
        let home = &self.settings.home;
        let mut actions = self.command(line);
        // The command may have removed a checkout, or have moved the working directory out of it.
        let action = Action::command(self.speaker, &line.text, work::Reach::default());
        for root in Turn::of(home, self.speaker).roots {
            if !actions.contains_key(&root) && Work::read(home, &root).has_begun(&action) {
                actions.insert(root, action.clone());
            }
        }
        self.finish(&actions)
    }

    /// `has_run` if the turn ends because a command was cut short.
    pub fn end_turn(&self, has_run: bool) {
        end_turn(&self.settings.home, self.speaker, has_run);
    }

    pub fn end_session(&self) {
        let home = &self.settings.home;
        for subagent in turns::subagents(home, self.speaker) {
            end_turn(home, &subagent, false);
        }
        self.end_turn(false);
        work::tidy(home);
    }
}

fn end_turn(home: &Path, speaker: &Speaker, has_run: bool) {
    let roots = Turn::of(home, speaker).roots;
    turns::end(home, speaker);
    for root in roots {
        work::look(home, &root, speaker, Moment::TurnEnd { has_run });
    }
}
