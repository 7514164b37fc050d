//! Saves versions from the repository's index, which may exist nowhere else.

use std::collections::BTreeSet;
use std::io;

use leasehold_git::Repository;

use super::journal::Source;
use super::save::Draft;
use super::{Label, Saved, Skip, Store, Version, objects};

const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;

struct Staged<'a> {
    path: &'a str,
    id: &'a str,
    mode: u32,
}

impl<'a> Staged<'a> {
    /// Reads an entry of `ls-files --stage`. The sides of a conflict are in commits already.
    fn parse(entry: &'a str) -> Option<Self> {
        let (fields, path) = entry.split_once('\t')?;
        let (mode, id) = fields.strip_suffix(" 0")?.split_once(' ')?;
        let mode = u32::from_str_radix(mode, 8).ok()?;
        (mode != SUBMODULE).then_some(Self { path, id, mode })
    }

    fn version(&self, blob: String) -> Version {
        match self.mode {
            LINK => Version::Link { blob },
            mode => Version::File {
                blob,
                mode: mode & 0o777,
            },
        }
    }
}

impl Store {
    /// Like [`Self::save`], for what is staged at these paths. A path with nothing staged is left
    /// out. It runs git once, and twice more if the store lacks some of the bytes.
    pub fn save_staged(&self, paths: &[String], label: &Label) -> io::Result<Saved> {
        let Some(repository) = Repository::open(&self.root).filter(|_| !paths.is_empty()) else {
            return Ok(Saved::default());
        };
        let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
        let listing = repository.run_on(&["ls-files", "--stage", "-z"], &paths, "")?;
        let wanted = BTreeSet::from_iter(paths);
        let entries = listing.split('\0').filter_map(Staged::parse);

        let _lock = self.lock()?;
        let mut draft = Draft::new(self, Source::Index);
        let (known, missing): (Vec<_>, Vec<_>) = entries
            .filter(|staged| wanted.contains(staged.path))
            .partition(|staged| self.size_of(staged.id) > 0);
        for staged in known {
            draft.add(staged.path, staged.version(staged.id.to_owned()), None);
        }

        let sizes = repository.blob_sizes(missing.iter().map(|staged| staged.id))?;
        let (limit, mut room) = (self.limits.file_bytes, self.limits.total_bytes / 4);
        let mut fitting = Vec::new();
        for (staged, size) in missing.iter().zip(sizes) {
            match size {
                None => draft.skip(staged.path, Skip::Unreadable("git lacks it".to_owned())),
                Some(size) if size > limit => draft.skip(staged.path, Skip::TooLarge { limit }),
                Some(size) if size > room => draft.skip(staged.path, Skip::TooMuch),
                Some(size) => {
                    room -= size;
                    fitting.push(staged);
                }
            }
        }
        let contents = repository.blobs(fitting.iter().map(|staged| staged.id))?;
        for (staged, bytes) in fitting.iter().zip(contents) {
            // The repository's own id may be a SHA-256.
            let blob = objects::id_of(&bytes);
            draft.put(&blob, &bytes)?;
            draft.add(staged.path, staged.version(blob), None);
        }
        draft.finish(label)
    }
}
