//! Which speakers are in mid-turn. Each has a file, from its turn's first hook to its last.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasehold_client::identity::Speaker;
use leasehold_client::processes::ProcessId;
use serde::{Deserialize, Serialize};

/// Some editors run no hook when their user interrupts a turn.
const SILENCE: Duration = Duration::from_secs(15 * 60);
const SILENCE_IN_COMMAND: Duration = Duration::from_secs(60 * 60);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Turn {
    editor: Option<ProcessId>,
    is_in_command: bool,
}

fn file(home: &Path, speaker: &Speaker) -> PathBuf {
    home.join("conversations/turns").join(speaker.id())
}

pub fn is_in_turn(home: &Path, speaker: &Speaker) -> bool {
    let file = file(home, speaker);
    let Ok(heard) = file.metadata().and_then(|meta| meta.modified()) else {
        return false;
    };
    let bytes = fs::read(file).unwrap_or_default();
    let turn: Turn = serde_json::from_slice(&bytes).unwrap_or_default();
    let limit = if turn.is_in_command {
        SILENCE_IN_COMMAND
    } else {
        SILENCE
    };
    heard.elapsed().unwrap_or_default() < limit && turn.editor.is_none_or(ProcessId::is_running)
}
