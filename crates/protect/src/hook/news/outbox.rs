//! The file in which one speaker's news waits, and which remembers what was said.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use leasehold_api::text::{counted, printable};
use leasehold_api::time;
use leasehold_client::identity::Speaker;
use leasehold_runtime::create_private_dir;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Past this many waiting items, the oldest is dropped and counted.
const WAITING_MAX: usize = 100;
const KEYS_KEPT: usize = 1_000;
const ITEM_BYTES: usize = 4_000;
/// What is said at one time. Claude Code shows a model 10,000 characters of a hook's output.
const TAKEN_BYTES: usize = 6_000;
/// An item that has waited this long says so, as it may no longer be true.
const LATE_SECS: u64 = 120;
const FILE_KEPT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outbox {
    waiting: VecDeque<Waiting>,
    dropped: u64,
    /// Digests of the latest keys, whether their items are waiting or said.
    keys: VecDeque<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Waiting {
    key: String,
    text: String,
    at: SystemTime,
}

impl Outbox {
    pub fn post(&mut self, key: &str, text: &str) {
        let key = digest(key);
        if self.remember(&key) {
            self.push(key, text);
        }
    }

    /// Adds a text that may be said again later, unless it is waiting already.
    pub fn keep(&mut self, text: &str) {
        let key = digest(text);
        if self.waiting.iter().all(|item| item.key != key) {
            self.push(key, text);
        }
    }

    /// The model has heard this by another way. Returns whether the key is new.
    pub fn mark_said(&mut self, key: &str) -> bool {
        let key = digest(key);
        self.waiting.retain(|item| item.key != key);
        self.remember(&key)
    }

    /// Undoes a post that is still waiting. Returns whether it was.
    pub fn retract(&mut self, key: &str) -> bool {
        let key = digest(key);
        let was_waiting = self.waiting.iter().any(|item| item.key == key);
        if was_waiting {
            self.waiting.retain(|item| item.key != key);
            self.keys.retain(|known| *known != key);
        }
        was_waiting
    }

    /// Takes out as much as may be said at one time, oldest first.
    pub fn take(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.dropped > 0 {
            let items = counted(std::mem::take(&mut self.dropped), "older item");
            lines.push(format!("- {items} did not fit."));
        }
        let mut bytes = 0;
        while let Some(item) = self.waiting.front() {
            bytes += item.text.len();
            if bytes > TAKEN_BYTES {
                let items = counted(self.waiting.len() as u64, "more item");
                lines.push(format!("- {items} will follow."));
                break;
            }
            lines.push(item.line());
            self.waiting.pop_front();
        }
        lines
    }

    /// Returns whether the key is new.
    fn remember(&mut self, key: &str) -> bool {
        if self.keys.iter().any(|known| known == key) {
            return false;
        }
        if self.keys.len() >= KEYS_KEPT {
            self.keys.pop_front();
        }
        self.keys.push_back(key.to_owned());
        true
    }

    fn push(&mut self, key: String, text: &str) {
        if self.waiting.len() >= WAITING_MAX {
            self.waiting.pop_front();
            self.dropped += 1;
        }
        // Later lines are indented, so that none can pass for an item of its own.
        let lines: Vec<String> = text.lines().map(printable).collect();
        let mut text = lines.join("\n  ");
        if text.len() > ITEM_BYTES {
            text.truncate(text.floor_char_boundary(ITEM_BYTES));
            text.push_str("… (cut)");
        }
        let at = SystemTime::now();
        self.waiting.push_back(Waiting { key, text, at });
    }
}

impl Waiting {
    fn line(&self) -> String {
        let secs = self.at.elapsed().unwrap_or_default().as_secs();
        if secs < LATE_SECS {
            return format!("- {}", self.text);
        }
        format!("- ({} ago) {}", time::span(secs), self.text)
    }
}

fn digest(key: &str) -> String {
    format!("{:.16x}", Sha256::digest(key))
}

fn folder(home: &Path) -> PathBuf {
    home.join("conversations/news")
}

pub fn exists(home: &Path, speaker: &Speaker) -> bool {
    folder(home).join(speaker.id()).exists()
}

/// Changes a speaker's outbox under its lock. It is `None` if the file cannot be opened.
pub fn change<T>(home: &Path, speaker: &Speaker, act: impl FnOnce(&mut Outbox) -> T) -> Option<T> {
    let folder = folder(home);
    create_private_dir(&folder).ok()?;
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    let mut file = options.open(folder.join(speaker.id())).ok()?;
    file.lock().ok()?;
    let mut stored = Vec::new();
    file.read_to_end(&mut stored).ok()?;
    // Only the first value is read, because a writer may have died before it cut the file.
    let mut reader = serde_json::Deserializer::from_slice(&stored);
    let before = Outbox::deserialize(&mut reader).unwrap_or_default();
    let mut outbox = before.clone();
    let result = act(&mut outbox);
    if outbox != before {
        // To say something twice is better than not to say it, so a failed write is passed over.
        let _ = save(&mut file, &outbox);
    }
    Some(result)
}

fn save(file: &mut File, outbox: &Outbox) -> std::io::Result<()> {
    let bytes = serde_json::to_vec(outbox)?;
    file.rewind()?;
    file.write_all(&bytes)?;
    file.set_len(bytes.len() as u64)
}

/// Removes the outboxes of conversations long past.
pub fn tidy(home: &Path) {
    for entry in fs::read_dir(folder(home)).into_iter().flatten().flatten() {
        let changed = entry.metadata().and_then(|file| file.modified());
        if changed.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > FILE_KEPT)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_said_once_and_a_kept_warning_each_time() {
        let mut outbox = Outbox::default();
        for said in [&["- first", "- warning"][..], &["- warning"]] {
            outbox.post("a", "first");
            outbox.post("a", "again");
            outbox.post("b", "heard in a result");
            outbox.mark_said("b");
            outbox.keep("warning");
            outbox.keep("warning");
            assert_eq!(outbox.take(), said);
        }
    }

    #[test]
    fn a_flood_is_bounded_and_no_text_passes_for_another_item() {
        let mut outbox = Outbox::default();
        let text = format!("a\n- LOST\u{1b}[2J{}", "é".repeat(ITEM_BYTES));
        for key in 0..WAITING_MAX + 2 {
            outbox.post(&key.to_string(), &text);
        }
        let lines = outbox.take();
        assert_eq!(lines[0], "- 2 older items did not fit.");
        assert!(lines[1].starts_with("- a\n  - LOST\\u{1b}[2Jé"));
        assert!(lines[1].ends_with("é… (cut)"));
        assert_eq!(lines[2..], ["- 99 more items will follow."]);
    }

    #[test]
    fn racing_writers_and_readers_lose_and_repeat_nothing() {
        let home = tempfile::tempdir().unwrap();
        let (home, to) = (home.path(), &Speaker::default());
        let post_and_take = |key: u32| {
            change(home, to, |outbox| outbox.post(&key.to_string(), "news"));
            change(home, to, Outbox::take).unwrap().len()
        };
        let work = || (0..50).map(post_and_take).sum::<usize>();
        let said: usize = std::thread::scope(|scope| {
            let threads = [(); 4].map(|()| scope.spawn(work));
            threads.map(|thread| thread.join().unwrap()).iter().sum()
        });
        assert_eq!(said, 50);
    }
}
