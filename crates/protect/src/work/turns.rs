//! Which speakers are in mid-turn. Each has a file, from its turn's first hook to its last.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use leasehold_client::identity::Speaker;
use leasehold_client::processes::ProcessId;
use leasehold_runtime::create_private_dir;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

/// Some editors run no hook when their user interrupts a turn.
const SILENCE: Duration = Duration::from_secs(15 * 60);
pub const SILENCE_IN_COMMAND: Duration = Duration::from_secs(60 * 60);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    pub editor: Option<ProcessId>,
    pub is_in_command: bool,
    /// The checkouts that it has worked in.
    pub roots: BTreeSet<PathBuf>,
}

pub(super) fn folder(home: &Path) -> PathBuf {
    home.join("conversations/turns")
}

fn file(home: &Path, speaker: &Speaker) -> PathBuf {
    folder(home).join(speaker.id())
}

impl Turn {
    pub fn of(home: &Path, speaker: &Speaker) -> Self {
        let bytes = fs::read(file(home, speaker)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// Notes that the speaker is at work now.
    pub fn keep(&self, home: &Path, speaker: &Speaker) -> io::Result<()> {
        create_private_dir(&folder(home)).map_err(io::Error::other)?;
        let mut draft = NamedTempFile::new_in(folder(home))?;
        draft.write_all(&serde_json::to_vec(self)?)?;
        draft.persist(file(home, speaker))?;
        if !speaker.subagent.is_empty() {
            // A parent runs no hook while it waits for its subagent. An idle one has no file.
            let parent = file(home, &speaker.main_agent());
            let parent = File::options().write(true).open(parent);
            let _ = parent.and_then(|file| file.set_modified(SystemTime::now()));
        }
        Ok(())
    }
}

pub fn end(home: &Path, speaker: &Speaker) {
    let _ = fs::remove_file(file(home, speaker));
}

/// The subagents of this speaker's conversation whose turns have had no end.
pub fn subagents(home: &Path, speaker: &Speaker) -> Vec<Speaker> {
    let start = speaker.main_agent().id();
    let entries = fs::read_dir(folder(home)).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Some(entry.file_name().to_str()?.strip_prefix(&start)?.to_owned()))
        .filter(|subagent| !subagent.is_empty())
        .map(|subagent| Speaker {
            subagent,
            ..speaker.clone()
        })
        .collect()
}

pub fn is_in_turn(home: &Path, speaker: &Speaker) -> bool {
    let Ok(heard) = fs::metadata(file(home, speaker)).and_then(|meta| meta.modified()) else {
        return false;
    };
    let turn = Turn::of(home, speaker);
    let limit = if turn.is_in_command {
        SILENCE_IN_COMMAND
    } else {
        SILENCE
    };
    heard.elapsed().unwrap_or_default() < limit && turn.editor.is_none_or(ProcessId::is_running)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_ends_with_its_hook_its_editor_or_a_long_silence() {
        let home = tempfile::tempdir().unwrap();
        let (home, ana) = (home.path(), &Speaker::new("claude", "ana", None));
        let is_in_turn_after = |turn: Turn, minutes: u64| {
            turn.keep(home, ana).unwrap();
            let file = File::options().write(true).open(file(home, ana)).unwrap();
            let heard = SystemTime::now() - Duration::from_secs(60 * minutes);
            file.set_modified(heard).unwrap();
            is_in_turn(home, ana)
        };
        let turn = |editor, is_in_command| Turn {
            editor,
            is_in_command,
            ..Turn::default()
        };
        let alive = leasehold_client::processes::lineage()
            .next()
            .map(|it| it.id);
        let gone = serde_json::from_str(r#"{"pid": 1, "started": 1}"#).unwrap();
        assert!(is_in_turn_after(turn(alive, false), 14));
        assert!(is_in_turn_after(turn(alive, true), 59));
        assert!(!is_in_turn_after(turn(gone, true), 0));
        assert!(!is_in_turn_after(turn(alive, false), 16));

        let helper = Speaker::new("claude", "ana", Some("helper"));
        turn(alive, false).keep(home, &helper).unwrap();
        assert!(is_in_turn(home, ana));
        assert_eq!(subagents(home, ana), [helper]);
        end(home, ana);
        assert!(!is_in_turn(home, ana));
    }
}
