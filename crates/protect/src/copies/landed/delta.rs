//! One number for the lines that a branch has added to a file and removed from it.
//!
//! A text's sum adds up a digest of each line, so two versions differ by a number that does not
//! depend on the other lines. A clone that never had the branch can thus tell its squash.

use std::collections::BTreeMap;
use std::io;

use leasehold_api::protection::Change;
use leasehold_git::Repository;
use sha2::{Digest, Sha256};

use super::file;
use super::history::Step;
use super::lines::Texts;

fn sum(texts: &Texts, blob: &Option<String>) -> Option<u64> {
    let lines = texts.get(blob)?.split_inclusive(|byte| *byte == b'\n');
    let digests = lines.map(|line| {
        let digest = Sha256::digest(line.trim_ascii_end());
        u64::from_be_bytes(std::array::from_fn(|at| digest[at]))
    });
    Some(digests.fold(0, u64::wrapping_add))
}

fn between(before: Option<u64>, after: Option<u64>) -> Option<String> {
    let delta = after?.wrapping_sub(before?);
    (delta != 0).then(|| format!("{delta:016x}"))
}

/// Gives these committed changes their deltas, each from where its commit left `base`.
pub fn add_deltas<'a>(
    repository: &Repository,
    base: &str,
    changes: impl Iterator<Item = &'a mut Change>,
) -> io::Result<()> {
    let mut by_commit = BTreeMap::<String, Vec<&mut Change>>::new();
    for change in changes {
        let commit = change.commit.clone().unwrap_or_default();
        by_commit.entry(commit).or_default().push(change);
    }
    for (commit, changes) in by_commit {
        let Some(fork) = repository.line(&["merge-base", base, &commit]) else {
            continue;
        };
        let paths = Vec::from_iter(changes.iter().map(|change| file(change)));
        let found = repository.differences(&["diff-tree", &fork, &commit], &paths, "")?;
        let blobs = found.iter().flat_map(|it| [&it.before, &it.after]);
        let texts = Texts::read(repository, blobs.flatten())?;
        let found = BTreeMap::from_iter(found.iter().map(|it| (it.path.as_str(), it)));
        for change in changes {
            change.delta = (found.get(file(change)))
                .and_then(|it| between(sum(&texts, &it.before), sum(&texts, &it.after)));
        }
    }
    Ok(())
}

/// The last of a run of steps that together have the change's delta. `steps` has the newest first.
pub fn last_of_run<'a>(texts: &Texts, change: &Change, steps: &[&'a Step]) -> Option<&'a Step> {
    change.delta.as_ref()?;
    let mut starts = Vec::new();
    steps.iter().rev().copied().find(|step| {
        starts.push(sum(texts, &step.before));
        let end = sum(texts, &step.after);
        (starts.iter()).any(|start| between(*start, end) == change.delta)
    })
}
