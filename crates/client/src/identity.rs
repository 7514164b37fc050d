//! Which editor conversation, and which of its subagents, is acting.
//!
//! A hook is told that, and an MCP server mostly is not. So the hook that runs before a tool call
//! leaves a note, which the shim picks up; and the shim leaves the agent names that it then uses.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::protection::{NAMES, Names};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest;

/// A call that has not come by then was refused by its user.
const NOTE_KEPT: Duration = Duration::from_secs(30 * 60);
const NAMES_KEPT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// A conversation's main agent, or one of its subagents. The editor's ids are kept as digests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Speaker {
    pub conversation: String,
    /// Empty for the conversation's main agent.
    pub subagent: String,
    /// Its editor serves several conversations through one shim.
    pub shares_shim: bool,
}

/// A call of one of Leasehold's tools, as both the hook and the shim see it.
pub struct ToolCall<'a> {
    pub tool: &'a str,
    pub arguments: &'a Object,
    /// The editor's own id for the call, if it gives one.
    pub id: Option<&'a str>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    speaker: Speaker,
    call_id: Option<String>,
}

impl Speaker {
    pub fn new(conversation: &str, subagent: Option<&str>) -> Self {
        let subagent = subagent
            .filter(|id| *id != conversation)
            .map(|id| digest::of(&[id]))
            .unwrap_or_default();
        Self {
            conversation: digest::of(&[conversation]),
            subagent,
            shares_shim: false,
        }
    }

    pub fn id(&self) -> String {
        format!("{}-{}", self.conversation, self.subagent)
    }

    /// The agent of calls that name none, when the shim's own name is `base`.
    pub fn caller_name(&self, base: &str) -> String {
        let conversation = if self.shares_shim {
            &self.conversation
        } else {
            ""
        };
        self.name(base, conversation)
    }

    /// The agent that holds this speaker's hook leases.
    pub fn hook_name(&self, base: &str) -> String {
        self.name(base, &self.conversation)
    }

    fn name(&self, base: &str, conversation: &str) -> String {
        let suffix: String = [conversation, &self.subagent]
            .iter()
            .filter_map(|id| Some(format!("/{}", id.get(..6)?)))
            .collect();
        base.chars()
            .take(leasehold_api::limits::AGENT_CHARS - suffix.len())
            .chain(suffix.chars())
            .collect()
    }

    /// Tells the shim that this speaker is about to make this call.
    pub fn leave_note(&self, home: &Path, call: &ToolCall<'_>) {
        let folder = notes_of(home, call);
        let note = serde_json::to_vec(&Note {
            speaker: self.clone(),
            call_id: call.id.map(str::to_owned),
        });
        // An editor may run two hooks for one call. Both then write the same file.
        let file = folder.join(digest::of(&[&self.id(), call.id.unwrap_or_default()]));
        let _ = fs::create_dir_all(&folder).and_then(|()| fs::write(file, note?));
    }

    fn names_file(&self, home: &Path) -> PathBuf {
        home.join("conversations/names").join(self.id())
    }

    fn own_names(&self, home: &Path) -> Vec<String> {
        let names = fs::read_to_string(self.names_file(home)).unwrap_or_default();
        names
            .lines()
            .rev()
            .take(NAMES - 1)
            .map(str::to_owned)
            .collect()
    }

    /// Notes that this speaker has called a tool as `agent`.
    pub fn record_name(&self, home: &Path, agent: &str) {
        if self.own_names(home).iter().all(|known| known != agent) {
            append(&self.names_file(home), agent);
        }
    }

    fn visits_file(&self, home: &Path) -> PathBuf {
        home.join("conversations/names")
            .join(format!("{}.visits", self.conversation))
    }

    /// Each of this conversation's speakers that has edited, with the checkout that it edited in.
    /// An editor's working directory moves, so that alone does not say where a turn's leases are.
    pub fn visits(&self, home: &Path) -> Vec<(Self, PathBuf)> {
        let lines = fs::read_to_string(self.visits_file(home)).unwrap_or_default();
        lines
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// Records that this speaker edits in the checkout at `root`.
    pub fn record_visit(&self, home: &Path, root: &Path) {
        let visit = (self.clone(), root.to_owned());
        if !self.visits(home).contains(&visit)
            && let Ok(line) = serde_json::to_string(&visit)
        {
            append(&self.visits_file(home), &line);
        }
    }

    /// The agent names under which this speaker and its parent have called tools. `given` is the
    /// name in the editor's environment, which belongs to the main agent.
    pub fn names(&self, home: &Path, given: Option<&str>) -> Names {
        let mut main = Self {
            subagent: String::new(),
            ..self.clone()
        }
        .own_names(home);
        main.extend(given.map(str::to_owned));
        if self.subagent.is_empty() {
            Names {
                own: main,
                parents: Vec::new(),
            }
        } else {
            Names {
                own: self.own_names(home),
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

fn notes_of(home: &Path, call: &ToolCall<'_>) -> PathBuf {
    // An editor may write the same arguments in another order, or 5 as 5.0.
    let text = |value: &Value| {
        value
            .as_f64()
            .map_or_else(|| value.to_string(), |number| number.to_string())
    };
    let mut fields: Vec<String> = call
        .arguments
        .iter()
        .map(|(name, value)| format!("{name}={}", text(value)))
        .collect();
    fields.sort();
    home.join("conversations/notes")
        .join(digest::of(&[call.tool, &fields.join("\n")]))
}

fn age(path: &Path) -> Duration {
    path.metadata()
        .and_then(|meta| meta.modified())
        .ok()
        .and_then(|at| at.elapsed().ok())
        .unwrap_or_default()
}

/// Who announced this call, if a hook did. Of several notes, the one with the call's id wins, then
/// one from the conversation that started this process, then the newest.
pub fn take_note(home: &Path, call: &ToolCall<'_>, starter: Option<&Speaker>) -> Option<Speaker> {
    let folder = notes_of(home, call);
    let files = fs::read_dir(&folder)
        .ok()?
        .flatten()
        .map(|entry| entry.path())
        .filter(|file| age(file) < NOTE_KEPT);
    let notes = files.filter_map(|file| {
        Some((
            serde_json::from_slice::<Note>(&fs::read(&file).ok()?).ok()?,
            file,
        ))
    });
    let (note, file) = notes.min_by_key(|(note, file)| {
        let is_this_call = call.id.is_some() && note.call_id.as_deref() == call.id;
        let is_starter =
            starter.is_some_and(|starter| starter.conversation == note.speaker.conversation);
        (!is_this_call, !is_starter, age(file))
    })?;
    let _ = fs::remove_file(file).and_then(|()| fs::remove_dir(folder));
    Some(note.speaker)
}

/// Removes what conversations long past have left.
pub fn tidy(home: &Path) {
    let old = |folder: &str, kept| {
        let entries = fs::read_dir(home.join("conversations").join(folder))
            .into_iter()
            .flatten()
            .flatten();
        entries
            .map(|entry| entry.path())
            .filter(move |path| age(path) > kept)
    };
    for folder in old("notes", NOTE_KEPT) {
        let _ = fs::remove_dir_all(folder);
    }
    for file in old("names", NAMES_KEPT) {
        let _ = fs::remove_file(file);
    }
}
