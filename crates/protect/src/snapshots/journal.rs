//! The journal, with a line for each snapshot, and each checkout's cache of what was saved last.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use leasehold_api::text::printable;
use leasehold_runtime::random_hex;
use serde::{Deserialize, Serialize};

use super::disk::Stamp;
use super::{Label, Store, Version, digest};

const COMMAND_BYTES: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Source {
    /// The files that had changed on disk since they were last saved.
    Disk,
    /// The same, for the repository's index.
    Index,
    /// Versions that were saved earlier.
    Note,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub id: String,
    pub at: SystemTime,
    pub checkout: String,
    pub source: Source,
    pub agent: Option<String>,
    pub before: Option<String>,
    pub files: BTreeMap<String, Version>,
}

/// Spares a save from reading the journal, and files that have not changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Latest {
    pub id: Option<String>,
    pub files: BTreeMap<String, (Version, Option<Stamp>)>,
}

impl Store {
    pub(super) fn journal(&self) -> PathBuf {
        self.folder.join("journal")
    }

    /// Oldest first. A line that a killed writer left unfinished is passed over.
    pub(super) fn snapshots(&self) -> io::Result<Vec<Snapshot>> {
        let bytes = match fs::read(self.journal()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        let lines = bytes.split(|byte| *byte == b'\n');
        Ok(lines
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect())
    }

    /// Adds a snapshot, and returns its id.
    pub(super) fn append(
        &self,
        source: Source,
        label: &Label,
        files: BTreeMap<String, Version>,
    ) -> io::Result<String> {
        let snapshot = Snapshot {
            id: random_hex(5),
            at: SystemTime::now(),
            checkout: self.checkout(),
            source,
            agent: label.agent.clone(),
            before: label.before.as_deref().map(beginning),
            files,
        };
        let mut options = File::options();
        let mut journal = options.append(true).create(true).open(self.journal())?;
        journal.write_all(&line(&snapshot)?)?;
        Ok(snapshot.id)
    }

    pub(super) fn rewrite(&self, snapshots: &[Snapshot]) -> io::Result<()> {
        let lines: io::Result<Vec<_>> = snapshots.iter().map(line).collect();
        // Unlike a new line, this puts the whole history at stake, so it waits for the disk.
        let mut draft = tempfile::NamedTempFile::new_in(self.drafts())?;
        draft.write_all(&lines?.concat())?;
        draft.as_file().sync_all()?;
        draft.persist(self.journal())?;
        Ok(())
    }

    pub(super) fn caches(&self) -> PathBuf {
        self.folder.join("latest")
    }

    pub(super) fn cache(&self, checkout: &str, source: Source) -> PathBuf {
        let name = format!("{}-{source:?}", digest(Path::new(checkout)));
        self.caches().join(name.to_lowercase())
    }
}

impl Latest {
    /// Without its cache, a save only repeats some versions.
    pub fn read(cache: &Path) -> Self {
        serde_json::from_slice(&fs::read(cache).unwrap_or_default()).unwrap_or_default()
    }
}

/// The line break comes first, so that it also ends a line that was left unfinished.
fn line(snapshot: &Snapshot) -> io::Result<Vec<u8>> {
    let mut line = vec![b'\n'];
    serde_json::to_writer(&mut line, snapshot)?;
    Ok(line)
}

/// Enough of a command to know it by. Its later lines and the values that it assigns are left out,
/// since that is where secrets usually are.
pub(crate) fn beginning(command: &str) -> String {
    let command = command.trim();
    let first = command.lines().next().unwrap_or_default();
    let mut text = String::new();
    for word in first.split_whitespace() {
        let Some((name, value)) = word.split_once('=') else {
            text += &format!("{word} ");
            continue;
        };
        text += &format!("{name}=… ");
        // The words that follow may be more of a quoted value.
        if value.matches(['"', '\'']).count() % 2 == 1 {
            break;
        }
    }
    let mut text = printable(text.trim_end());
    if text.len() > COMMAND_BYTES || first.len() < command.len() {
        text.truncate(text.floor_char_boundary(COMMAND_BYTES));
        text.push('…');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_kept_short_printable_and_without_its_values() {
        for (command, kept) in [
            (" git  reset --hard\n", "git reset --hard"),
            ("TOKEN=abc make --key=def all", "TOKEN=… make --key=… all"),
            ("PASSWORD='two words' make", "PASSWORD=…"),
            ("cat > .env <<E\nsecret\nE", "cat > .env <<E…"),
            ("echo \u{1b}[2J", "echo \\u{1b}[2J"),
            (&"é".repeat(500), &("é".repeat(40) + "…")),
        ] {
            assert_eq!(beginning(command), kept);
        }
    }
}
