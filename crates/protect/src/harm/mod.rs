//! What a shell line would do to uncommitted work, and whether it may.
//!
//! This runs before the user has allowed the line. So git is only asked questions, and is given
//! none of the line's options.

mod files;
mod find;
mod git;
mod holders;
mod places;
mod ruling;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub(crate) use ruling::check;

use self::places::Places;
use crate::shell::{GitCall, Script, Suggestion};

/// An editor gives a hook 20 s. Commands that have not been looked at by then pass.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// What one command does to one checkout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Harm {
    pub root: PathBuf,
    pub deed: Deed,
    /// By path from the root. A switch names none, since it concerns everyone who works there.
    pub files: BTreeSet<String>,
    /// The words of a command that does the same to the files that follow them.
    narrower: Option<Vec<String>>,
    /// The line stages files first, and git takes a new file only once it is staged.
    follows_add: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deed {
    Discard,
    Stash,
    Overwrite,
    /// The new content builds on the old, as with `sed -i`.
    Rewrite,
    Delete,
    Move,
    /// The files are those in the stash, and not those on disk.
    DropStash,
    /// The checkout's files become another commit's.
    Switch,
    RemoveCheckout,
}

impl Harm {
    fn new(root: &Path, deed: Deed, files: BTreeSet<String>) -> Self {
        Self {
            root: root.to_owned(),
            deed,
            files,
            narrower: None,
            follows_add: false,
        }
    }

    fn narrowed_by(self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            narrower: Some(words.into_iter().map(Into::into).collect()),
            ..self
        }
    }

    /// Whether it concerns an agent that has no uncommitted work there.
    fn concerns_everyone(&self) -> bool {
        matches!(self.deed, Deed::Switch | Deed::RemoveCheckout)
    }

    /// A line that does the same to these files alone, for a shell in `directory`.
    pub fn limited_to(&self, files: &[&str], directory: &Path) -> Option<String> {
        let suggestion = Suggestion::new(&self.root, directory);
        let line = suggestion.line(self.narrower.as_ref()?, files)?;
        if self.follows_add {
            let add = suggestion.line(&["git", "add", "--"], files)?;
            return Some(format!("{add} && {line}"));
        }
        Some(line)
    }
}

/// What the line would harm in the checkout at `home`, and in any other that is guarded.
///
/// `changed` lists a checkout's uncommitted files. So git runs only for a command of git's own.
pub fn foresee(
    script: &Script,
    home: &Path,
    changed: &dyn Fn(&Path) -> BTreeSet<String>,
) -> Vec<Harm> {
    let start = Instant::now();
    let mut places = Places::new(home, changed);
    let mut harms = Vec::new();
    for (at, command) in script.commands.iter().enumerate() {
        if start.elapsed() > TIME_LIMIT {
            break;
        }
        harms.extend(files::harms(command, &mut places));
        if let Some(call) = GitCall::of(command) {
            harms.extend(git::harms(&call, &script.commands[..at], &mut places));
        } else if command.program() == Some("find") {
            harms.extend(find::harms(command, &mut places));
        }
    }
    harms.retain(|harm| harm.concerns_everyone() || !harm.files.is_empty());
    harms
}
