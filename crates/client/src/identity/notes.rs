//! The note that a hook leaves before an MCP call, and that the shim picks up.

use std::fs;
use std::path::{Path, PathBuf};

use leasehold_api::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{NOTE_KEPT, Speaker, age, entries};
use crate::digest;
use crate::processes::ProcessId;

/// A call of one of Leasehold's tools, as both the hook and the shim see it.
pub struct ToolCall<'a> {
    pub tool: &'a str,
    pub arguments: &'a Object,
    /// The editor's own id for the call, if it gives one.
    pub id: Option<&'a str>,
}

/// Who is about to make a call, and where it works.
pub struct Announced {
    pub speaker: Speaker,
    pub directory: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    speaker: NotedSpeaker,
    call_id: Option<String>,
    directory: Option<PathBuf>,
    /// The process that ran the hook.
    editor: Option<ProcessId>,
}

#[derive(Serialize, Deserialize)]
struct NotedSpeaker {
    #[serde(flatten)]
    speaker: Speaker,
    /// A shim of release 0.1 may still be running, and keeps conversations apart only if told to.
    shares_shim: bool,
}

impl Speaker {
    /// Tells the shim that this speaker is about to make this call, while working in `directory`.
    pub fn leave_note(
        &self,
        home: &Path,
        call: &ToolCall<'_>,
        directory: &Path,
        editor: Option<ProcessId>,
    ) {
        let folder = notes_of(home, call);
        let note = serde_json::to_vec(&Note {
            speaker: NotedSpeaker {
                speaker: self.clone(),
                shares_shim: true,
            },
            call_id: call.id.map(str::to_owned),
            directory: directory.to_str().map(PathBuf::from),
            editor,
        });
        // An editor may run two hooks for one call. Both then write the same file.
        let file = folder.join(digest::of(&[&self.id(), call.id.unwrap_or_default()]));
        let _ = fs::create_dir_all(&folder).and_then(|()| fs::write(file, note?));
    }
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

/// Who announced this call, if a hook did. `rank` orders the speakers that may have made it, each
/// with its editor's process, and rules one out with `None`. Of several notes, the one with the
/// call's id wins, then the lowest rank, then the newest.
pub fn take_note<Rank: Ord + Copy>(
    home: &Path,
    call: &ToolCall<'_>,
    rank: impl Fn(&Speaker, Option<ProcessId>) -> Option<Rank>,
) -> Option<Announced> {
    let folder = notes_of(home, call);
    let notes = entries(&folder).filter_map(|file| {
        let age = age(&file).filter(|age| *age < NOTE_KEPT)?;
        let note: Note = serde_json::from_slice(&fs::read(&file).ok()?).ok()?;
        let is_unsure = match (call.id, &note.call_id) {
            (Some(own), Some(noted)) if own != noted => return None,
            (Some(_), Some(_)) => false,
            _ => true,
        };
        let order = (is_unsure, rank(&note.speaker.speaker, note.editor)?, age);
        Some((order, note, file))
    });
    let (_, note, file) = notes.min_by_key(|(order, ..)| *order)?;
    let _ = fs::remove_file(file).and_then(|()| fs::remove_dir(folder));
    Some(Announced {
        speaker: note.speaker.speaker,
        directory: note.directory,
    })
}
