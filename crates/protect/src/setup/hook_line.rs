//! The command line of a hook in an editor's settings.
//!
//! Some editors refuse a tool whose hook fails. A verdict is always in the hook's output, so the
//! line succeeds even where Leasehold is missing, or too old to know its arguments.

use std::fmt;
use std::str::FromStr;

use super::Wanted;
use super::launcher::Launcher;
use crate::editors::{Editor, Registration};

const HINT: &str = " || echo '{\"systemMessage\": \"This project uses Leasehold, which is missing \
                    or out of date here, so your edits may take no leases. Install it, then run: \
                    leasehold init\"}'";

/// Whose settings a hook is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Project,
    User,
    Plugin,
}

impl Scope {
    const ALL: [Self; 3] = [Self::Project, Self::User, Self::Plugin];

    /// A project's hooks have no flag, since a teammate's version may not know it.
    pub(super) fn hook_words(self, editor: Editor) -> Vec<String> {
        self.words(editor, self != Self::Project)
    }

    fn words(self, editor: Editor, has_flag: bool) -> Vec<String> {
        let mut words = vec!["hook".to_owned(), editor.to_string()];
        if has_flag {
            words.push(format!("--scope={self}"));
        }
        words
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Project => "project",
            Self::User => "user",
            Self::Plugin => "plugin",
        })
    }
}

impl FromStr for Scope {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let is_typed = |scope: &Self| scope.to_string().eq_ignore_ascii_case(typed);
        Self::ALL
            .into_iter()
            .find(is_typed)
            .ok_or("use project, user or plugin")
    }
}

pub fn write(
    editor: Editor,
    registration: Option<&Registration>,
    launcher: &Launcher,
    wanted: &Wanted,
) -> String {
    let hints = registration.is_some_and(|registration| registration.hints);
    let ending = if hints { HINT } else { editor.hooks.ending };
    // Version 0.1 stops at the flag, before it can answer.
    let words = if registration.is_some_and(|registration| registration.excludes_release) {
        wanted.scope.words(editor, true)
    } else {
        wanted.scope.hook_words(editor)
    };
    format!("{launcher} {}{ending}", words.join(" "))
}

/// The launcher, if the line is one that any version of `init` writes.
pub fn read(line: &str, editor: Editor) -> Option<Launcher> {
    let bare = [HINT, editor.hooks.ending]
        .iter()
        .find_map(|ending| line.strip_suffix(ending));
    let flagged = Scope::ALL.map(|scope| scope.words(editor, true));
    let plain = Scope::Project.hook_words(editor);
    flagged.into_iter().chain([plain]).find_map(|words| {
        let tail: Vec<&str> = words.iter().map(String::as_str).collect();
        Launcher::within(bare.unwrap_or(line), &tail)
    })
}
