//! Which editor conversation, and which of its subagents, is acting, and under which name.
//!
//! A hook is told that, and an MCP server or a shell command mostly is not. So hooks leave notes in
//! the home folder, which those pick up.

mod notes;
mod shell;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasehold_api::protection::{NAMES, Names};
use serde::{Deserialize, Serialize};

pub use self::notes::{Announced, ToolCall, take_note};
pub use self::shell::{Link, speaker_of_command};
use crate::digest;

/// A call that has not come by then was refused by its user.
const NOTE_KEPT: Duration = Duration::from_secs(30 * 60);
const COMMAND_KEPT: Duration = Duration::from_secs(24 * 60 * 60);
const NAMES_KEPT: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const MARK_KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A conversation's main agent, or one of its subagents. The editor's ids are kept as digests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Speaker {
    pub conversation: String,
    /// Empty for the conversation's main agent.
    pub subagent: String,
    /// The name of its editor. Empty in what release 0.1 wrote.
    #[serde(default)]
    pub editor: String,
}

impl Speaker {
    pub fn new(editor: &str, conversation: &str, subagent: Option<&str>) -> Self {
        let subagent = subagent
            .filter(|id| *id != conversation)
            .map(|id| digest::of(&[id]))
            .unwrap_or_default();
        Self {
            conversation: digest::of(&[conversation]),
            subagent,
            editor: editor.to_owned(),
        }
    }

    pub fn id(&self) -> String {
        format!("{}-{}", self.conversation, self.subagent)
    }

    /// The main agent of this speaker's conversation.
    pub fn main_agent(&self) -> Self {
        Self {
            subagent: String::new(),
            ..self.clone()
        }
    }

    /// Whether the two are the same, or a parent and its own subagent. Siblings are not.
    pub fn works_with(&self, other: &Self) -> bool {
        self.conversation == other.conversation
            && (self.subagent == other.subagent
                || self.subagent.is_empty()
                || other.subagent.is_empty())
    }

    /// The agent of all that this speaker does without naming one, such as `claude/3f9a1c`.
    pub fn name(&self, home: &Path) -> String {
        let suffix: String = [&self.conversation, &self.subagent]
            .iter()
            .filter_map(|id| Some(format!("/{}", id.get(..6)?)))
            .collect();
        self.first_name(home)
            .chars()
            .take(leasehold_api::limits::AGENT_CHARS - suffix.len())
            .chain(suffix.chars())
            .collect()
    }

    /// What starts the conversation's names: the name that it was given, else its editor's.
    pub fn first_name(&self, home: &Path) -> String {
        let recorded = fs::read_to_string(self.file(home, "name")).unwrap_or_default();
        let name = recorded.lines().next_back().unwrap_or(&self.editor);
        if name.is_empty() { "agent" } else { name }.to_owned()
    }

    /// Settles the conversation's first name. It is kept on disk, because an editor gives its
    /// hooks, its MCP server and its shell different environments.
    pub fn introduce(&self, home: &Path, given: Option<&str>) {
        let file = self.file(home, "name");
        let known = self.first_name(home);
        let wanted = given.unwrap_or(&known);
        if wanted != known && file.exists() {
            // What it holds under its earlier name is still its own.
            self.record_name(home, &self.name(home));
        }
        if wanted != known || age(&file).is_none_or(|age| age > NAMES_KEPT / 2) {
            append(&file, wanted);
        }
    }

    /// A file about the whole conversation.
    fn file(&self, home: &Path, extension: &str) -> PathBuf {
        let name = format!("{}.{extension}", self.conversation);
        home.join("conversations/names").join(name)
    }

    fn names_file(&self, home: &Path) -> PathBuf {
        home.join("conversations/names").join(self.id())
    }

    fn other_names(&self, home: &Path) -> Vec<String> {
        let names = fs::read_to_string(self.names_file(home)).unwrap_or_default();
        names
            .lines()
            .rev()
            .take(NAMES - 2)
            .map(str::to_owned)
            .collect()
    }

    /// Notes that this speaker has called a tool as `agent`.
    pub fn record_name(&self, home: &Path, agent: &str) {
        if !self.has_called_as(home, agent) {
            append(&self.names_file(home), agent);
        }
    }

    /// Whether [`Self::record_name`] has been told of this name.
    pub fn has_called_as(&self, home: &Path, agent: &str) -> bool {
        self.other_names(home).iter().any(|known| known == agent)
    }

    /// Each of this conversation's speakers that has taken a lease, with the checkout that it did
    /// so in. An editor's working directory moves, so that alone does not say where leases are.
    pub fn visits(&self, home: &Path) -> Vec<(Self, PathBuf)> {
        let lines = fs::read_to_string(self.file(home, "visits")).unwrap_or_default();
        let visits = lines
            .lines()
            .filter_map(|line| serde_json::from_str::<(Self, PathBuf)>(line).ok());
        let editor = || self.editor.clone();
        visits
            .map(|(visitor, root)| {
                (
                    Self {
                        editor: editor(),
                        ..visitor
                    },
                    root,
                )
            })
            .collect()
    }

    /// Records that this speaker takes a lease in the checkout at `root`.
    pub fn record_visit(&self, home: &Path, root: &Path) {
        let visit = (self.clone(), root.to_owned());
        if !self.visits(home).contains(&visit)
            && let Ok(line) = serde_json::to_string(&visit)
        {
            append(&self.file(home, "visits"), &line);
        }
    }

    /// The agent names under which this speaker and its parent may hold leases. `given` is the
    /// name in the editor's environment, which belongs to the main agent.
    pub fn names(&self, home: &Path, given: Option<&str>) -> Names {
        let all_of = |speaker: &Self| {
            let mut names = speaker.other_names(home);
            names.push(speaker.name(home));
            names
        };
        let mut main = all_of(&self.main_agent());
        main.extend(given.map(str::to_owned));
        if self.subagent.is_empty() {
            Names {
                own: main,
                parents: Vec::new(),
            }
        } else {
            Names {
                own: all_of(self),
                parents: main,
            }
        }
    }
}

fn append(file: &Path, line: &str) {
    let _ = fs::create_dir_all(file.with_file_name(""))
        .and_then(|()| File::options().append(true).create(true).open(file))
        .and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
}

/// `None` if there is no such file.
fn age(path: &Path) -> Option<Duration> {
    let changed = path.metadata().and_then(|meta| meta.modified()).ok()?;
    Some(changed.elapsed().unwrap_or_default())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// Removes what conversations long past have left.
pub fn tidy(home: &Path) {
    let old = |folder: &str, kept| {
        entries(&home.join("conversations").join(folder)).filter(move |path| age(path) > Some(kept))
    };
    for folder in old("notes", NOTE_KEPT) {
        let _ = fs::remove_dir_all(folder);
    }
    let marks = entries(&home.join(crate::client::SCOPES_FOLDER));
    let marks = marks.filter(|mark| age(mark) > Some(MARK_KEPT));
    let notes = old("commands", COMMAND_KEPT).chain(old("holds", NAMES_KEPT));
    for file in old("names", NAMES_KEPT).chain(notes).chain(marks) {
        let _ = fs::remove_file(file);
    }
}
