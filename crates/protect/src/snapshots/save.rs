//! Takes snapshots.

use std::collections::BTreeMap;
use std::io;
use std::time::Instant;

use super::disk::{self, Stamp};
use super::journal::{Latest, Source};
use super::{Label, Saved, Skip, Store, Version};

/// One snapshot in the making. It is used under the store's lock.
pub(super) struct Draft<'a> {
    store: &'a Store,
    source: Source,
    latest: Latest,
    is_cache_stale: bool,
    new: BTreeMap<String, Version>,
    saved: Saved,
    added_bytes: u64,
    started: Instant,
}

impl Store {
    /// Saves what is at these paths now. They start at the checkout's root, and the caller has left
    /// out ignored files. A version that is the path's latest already adds nothing and keeps its
    /// label, and such a file is seldom even read.
    pub fn save(&self, paths: &[String], label: &Label) -> io::Result<Saved> {
        if paths.is_empty() {
            return Ok(Saved::default());
        }
        let _lock = self.lock()?;
        let mut draft = Draft::new(self, Source::Disk);
        for path in paths {
            draft.read(path)?;
        }
        draft.finish(label)
    }

    /// Makes a snapshot of exactly these versions, which were saved earlier, to say whose they were
    /// or which command replaced them. `restore --from ID` then brings back these and no others.
    /// It reads no file, but each call adds a line to the journal.
    pub fn note(&self, versions: &BTreeMap<String, Version>, label: &Label) -> io::Result<Saved> {
        if versions.is_empty() {
            return Ok(Saved::default());
        }
        let _lock = self.lock()?;
        let mut saved = Saved::default();
        for (path, version) in versions {
            if self.has(version) {
                saved.versions.insert(path.clone(), version.clone());
            } else {
                saved.skipped.push((path.clone(), Skip::Pruned));
            }
        }
        if !saved.versions.is_empty() {
            saved.id = Some(self.append(Source::Note, label, saved.versions.clone())?);
            let _ = self.prune_if_due(0, saved.versions.len());
        }
        Ok(saved)
    }
}

impl<'a> Draft<'a> {
    pub fn new(store: &'a Store, source: Source) -> Self {
        Self {
            store,
            source,
            latest: Latest::read(&store.cache(&store.checkout(), source)),
            is_cache_stale: false,
            new: BTreeMap::new(),
            saved: Saved::default(),
            added_bytes: 0,
            started: Instant::now(),
        }
    }

    pub fn read(&mut self, path: &str) -> io::Result<()> {
        let Store { root, limits, .. } = self.store;
        let file = match disk::find(root, path) {
            Ok(Some(file)) => file,
            Ok(None) => {
                self.add(path, Version::Deleted, None);
                return Ok(());
            }
            Err(reason) => {
                self.skip(path, reason);
                return Ok(());
            }
        };
        let stamp = Stamp::of(&file);
        if let Some((version, known)) = self.latest.files.get(path)
            && stamp.is_some()
            && stamp == *known
        {
            self.saved.versions.insert(path.to_owned(), version.clone());
            return Ok(());
        }
        // A hook must answer in time, and one flood of files must not push out all the history.
        if self.started.elapsed() > limits.save_time || self.added_bytes > limits.total_bytes / 4 {
            self.skip(path, Skip::TooMuch);
            return Ok(());
        }
        match disk::read(&root.join(path), &file, limits.file_bytes) {
            Ok((version, bytes)) => {
                self.put(version.blob().unwrap_or_default(), &bytes)?;
                self.add(path, version, stamp);
            }
            Err(reason) => self.skip(path, reason),
        }
        Ok(())
    }

    pub fn put(&mut self, blob: &str, bytes: &[u8]) -> io::Result<()> {
        self.added_bytes += self.store.put(blob, bytes)?;
        Ok(())
    }

    pub fn add(&mut self, path: &str, version: Version, stamp: Option<Stamp>) {
        let entry = (version.clone(), stamp);
        let known = self.latest.files.insert(path.to_owned(), entry.clone());
        self.is_cache_stale |= known.as_ref() != Some(&entry);
        if known.is_none_or(|(known, _)| known != version) {
            self.new.insert(path.to_owned(), version.clone());
        }
        self.saved.versions.insert(path.to_owned(), version);
    }

    pub fn skip(&mut self, path: &str, reason: Skip) {
        self.saved.skipped.push((path.to_owned(), reason));
    }

    /// The objects are written by now, so the journal never names one that is missing.
    pub fn finish(mut self, label: &Label) -> io::Result<Saved> {
        let (store, count) = (self.store, self.new.len());
        let cache = store.cache(&store.checkout(), self.source);
        if count > 0 {
            // If this process is killed after the next line, no cache is better than an old one.
            let _ = std::fs::remove_file(&cache);
            self.latest.id = Some(store.append(self.source, label, self.new)?);
        }
        if self.is_cache_stale {
            store.write(&cache, &serde_json::to_vec(&self.latest)?)?;
        }
        if count > 0 {
            // The snapshot is safe whatever becomes of this, and the next one tries again.
            let _ = store.prune_if_due(self.added_bytes, count);
        }
        self.saved.id = self.latest.id.filter(|_| !self.saved.versions.is_empty());
        Ok(self.saved)
    }
}
