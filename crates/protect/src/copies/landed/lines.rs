//! Finds a change's lines in a version of its file that has other edits too.

use std::collections::{BTreeSet, HashMap};
use std::{fs, io};

use leasehold_api::protection::Change;
use leasehold_git::{Git, Repository};

use super::history::Step;

const BLOB_BYTES_MAX: u64 = 4 << 20;
const TOTAL_BYTES_MAX: u64 = 64 << 20;

/// How often each line occurs.
type Counts<'a> = HashMap<&'a [u8], isize>;

/// Blobs by their ids. Those that are missing, binary or too large are left out.
pub struct Texts(HashMap<String, Vec<u8>>);

impl Texts {
    pub fn read<'a>(
        repository: &Repository,
        ids: impl Iterator<Item = &'a String>,
    ) -> io::Result<Self> {
        let ids: BTreeSet<&str> = ids.map(String::as_str).collect();
        let sizes = repository.blob_sizes(ids.iter().copied())?;
        let (mut wanted, mut total) = (Vec::new(), 0);
        for (id, size) in ids.into_iter().zip(sizes) {
            if let Some(size) = size
                && size <= BLOB_BYTES_MAX.min(TOTAL_BYTES_MAX - total)
            {
                total += size;
                wanted.push(id);
            }
        }
        let blobs = repository.blobs(wanted.iter().copied())?;
        let texts = wanted.into_iter().map(str::to_owned).zip(blobs);
        Ok(Self(texts.filter(|(_, it)| !it.contains(&0)).collect()))
    }

    /// A file that does not exist reads as empty.
    pub fn get(&self, id: &Option<String>) -> Option<&[u8]> {
        match id {
            Some(id) => self.0.get(id).map(Vec::as_slice),
            None => Some(&[]),
        }
    }

    /// The step that brought the change in. `steps` has the newest first.
    pub fn first_with<'a>(
        &self,
        repository: &Repository,
        change: &Change,
        steps: &[&'a Step],
    ) -> io::Result<Option<&'a Step>> {
        let (Some(old), Some(new), Some(_)) =
            (self.get(&change.base), self.get(&change.blob), &change.blob)
        else {
            return Ok(None);
        };
        let in_new = count(new);
        let mut gained = in_new.clone();
        for (line, times) in count(old) {
            *gained.entry(line).or_default() -= times;
        }
        gained.retain(|_, times| *times != 0);

        for (at, step) in steps.iter().enumerate().rev() {
            let (Some(version), Some(_)) = (self.get(&step.after), &step.after) else {
                continue;
            };
            let (before, after) = (self.get(&step.before).map(count), count(version));
            // Others add and remove common lines too, so what the step did counts beside the total.
            let has_line = |(line, gain): (&&[u8], &isize)| {
                let times = |counts: &Counts<'_>| counts.get(line).copied().unwrap_or_default();
                let reaches = |goal: isize| (times(&after) - goal) * gain.signum() >= 0;
                reaches(times(&in_new))
                    || before.as_ref().is_some_and(|it| reaches(times(it) + gain))
            };
            // An old version may lack the lines that the change removed only because it is old.
            let is_involved = |line: &&[u8]| {
                (before.as_ref()).is_none_or(|before| before.get(line) != after.get(line))
            };
            let is_telling = at == 0 || gained.is_empty() || gained.keys().any(is_involved);
            if is_telling
                && gained.iter().all(has_line)
                && adds_nothing(repository, [version, old, new], !gained.is_empty())?
            {
                return Ok(Some(step));
            }
        }
        Ok(None)
    }
}

fn count(text: &[u8]) -> Counts<'_> {
    let mut counts = Counts::new();
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        *counts.entry(line.trim_ascii_end()).or_default() += 1;
    }
    counts
}

/// Whether merging the change from the second text to the third leaves the first as it is. With
/// `is_resolved`, a conflict is taken for one that was resolved when the change landed.
fn adds_nothing(repository: &Repository, texts: [&[u8]; 3], is_resolved: bool) -> io::Result<bool> {
    let folder = tempfile::tempdir()?;
    let mut git = Git::in_checkout(&repository.root).args(&["merge-file", "--stdout"]);
    git = git.arg(if is_resolved { "--ours" } else { "--theirs" });
    for (name, text) in ["version", "old", "new"].into_iter().zip(texts) {
        let path = folder.path().join(name);
        fs::write(&path, text)?;
        git = git.arg(path);
    }
    Ok(git.run_for_bytes("").map_err(io::Error::other)? == texts[0])
}
