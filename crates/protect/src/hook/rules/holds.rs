//! The notes of what hooks have taken for commands, a file each.

use std::fs;
use std::path::{Path, PathBuf};

use leasehold_api::scopes::Scope;
use leasehold_client::digest;
use leasehold_client::identity::Speaker;
use leasehold_client::processes::ProcessId;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Hold {
    #[serde(skip)]
    pub file: PathBuf,
    pub speaker: Speaker,
    pub held: Vec<Held>,
    /// The process that starts the command.
    pub editor: Option<ProcessId>,
    /// While the command runs, some process has one of these in its command line.
    pub signs: Vec<String>,
    /// How many more commands with the same line are running.
    #[serde(default)]
    pub twins: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Held {
    pub root: PathBuf,
    pub scope: Scope,
    pub lock: String,
}

fn folder(home: &Path) -> PathBuf {
    home.join("conversations/holds")
}

impl Hold {
    /// What is held for this line, which is nothing if it has no note yet.
    pub fn of_command(home: &Path, speaker: &Speaker, line: &str) -> Self {
        Self::of(home, speaker, &["command", line])
    }

    /// Its note says that a command was refused over this lock or pool, and is expected again.
    pub fn of_refusal(home: &Path, speaker: &Speaker, name: &str) -> Self {
        Self::of(home, speaker, &["refusal", name])
    }

    fn of(home: &Path, speaker: &Speaker, key: &[&str]) -> Self {
        let file = folder(home).join(format!("{}.{}", speaker.id(), digest::of(key)));
        Self::read(&file).unwrap_or_else(|| Self {
            file,
            speaker: speaker.clone(),
            ..Self::default()
        })
    }

    pub fn read(file: &Path) -> Option<Self> {
        let hold = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        let file = file.to_owned();
        Some(Self { file, ..hold })
    }

    pub fn all_of(home: &Path, speaker: &Speaker) -> Vec<Self> {
        let files = fs::read_dir(folder(home)).into_iter().flatten().flatten();
        let own = files.filter(|it| it.file_name().to_string_lossy().starts_with(&speaker.id()));
        let holds = own.filter_map(|entry| Self::read(&entry.path()));
        holds.filter(|it| it.speaker.id() == speaker.id()).collect()
    }

    pub fn has(&self, held: &Held) -> bool {
        self.held.contains(held)
    }

    pub fn is_saved(&self) -> bool {
        self.file.exists()
    }

    /// Without its note, a lease lasts until it expires or its conversation ends.
    pub fn save(&self) {
        let _ = leasehold_runtime::create_private_dir(&self.file.with_file_name(""));
        let _ = serde_json::to_vec(self).map(|note| fs::write(&self.file, note));
    }

    pub fn forget(&self) {
        let _ = fs::remove_file(&self.file);
    }
}
