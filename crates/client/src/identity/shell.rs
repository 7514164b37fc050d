//! The note that a hook leaves while a shell command runs, for the programs that it starts.
//!
//! An editor's variables may name no subagent, or no conversation at all. The note then tells.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{COMMAND_KEPT, Speaker, age, entries};
use crate::digest;
use crate::processes::{self, Process, ProcessId, letters};

/// Enough of a command to tell it from another.
const GIST_CHARS: usize = 200;

/// A shell command that has begun, and has not been seen to end.
#[derive(Serialize, Deserialize)]
struct RunningCommand {
    speaker: Speaker,
    /// The process that ran the hook, and that also starts the command.
    editor: Option<ProcessId>,
    gist: String,
}

fn folder(home: &Path) -> PathBuf {
    home.join("conversations/commands")
}

impl Speaker {
    /// Notes that `editor` is about to run a command for this speaker.
    pub fn begin_command(&self, home: &Path, text: &str, editor: Option<ProcessId>) {
        let note = serde_json::to_vec(&RunningCommand {
            speaker: self.clone(),
            editor,
            gist: letters(text).take(GIST_CHARS).collect(),
        });
        let file = self.command_file(home, text);
        let _ = fs::create_dir_all(folder(home)).and_then(|()| fs::write(file, note?));
    }

    pub fn end_command(&self, home: &Path, text: &str) {
        let _ = fs::remove_file(self.command_file(home, text));
    }

    /// Forgets this speaker's commands. One that was refused or interrupted has no hook after it.
    pub fn end_commands(&self, home: &Path) {
        let start = format!("{}.", self.id());
        for file in entries(&folder(home)) {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with(&start) {
                let _ = fs::remove_file(&file);
            }
        }
    }

    fn command_file(&self, home: &Path, text: &str) -> PathBuf {
        folder(home).join(format!("{}.{}", self.id(), digest::of(&[text])))
    }
}

/// What links this process to a running command.
pub enum Link {
    /// The environment names its conversation.
    Named,
    /// The environment says only that its editor is somewhere above this process.
    Hinted,
}

/// The speaker of the running command that started this process. `link` rules a speaker out with
/// `None`. The nearest editor wins, then a command that an ancestor was given, then the newest.
pub fn speaker_of_command(home: &Path, link: impl Fn(&Speaker) -> Option<Link>) -> Option<Speaker> {
    let read = |file: PathBuf| {
        let age = age(&file).filter(|age| *age < COMMAND_KEPT)?;
        let command: RunningCommand = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        Some((link(&command.speaker)?, age, command))
    };
    let commands: Vec<_> = entries(&folder(home)).filter_map(read).collect();
    if commands.is_empty() {
        return None;
    }
    let lineage: Vec<Process> = processes::lineage().collect();
    let ranked = commands.into_iter().filter_map(|(link, age, command)| {
        let mut ids = lineage.iter().map(|process| Some(process.id));
        let distance = match (ids.position(|id| id == command.editor), link) {
            (Some(distance), _) => distance,
            // A sandbox hides the processes outside it.
            (None, Link::Named) => lineage.len(),
            (None, Link::Hinted) => return None,
        };
        let is_ours = lineage.iter().take(distance).any(|process| {
            let line: String = letters(&process.command_line).collect();
            line.contains(&command.gist)
        });
        Some(((distance, !is_ours, age), command.speaker))
    });
    ranked
        .min_by_key(|(order, _)| *order)
        .map(|(_, speaker)| speaker)
}
