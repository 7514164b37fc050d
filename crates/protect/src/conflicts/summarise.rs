//! Describes a side's work in ids, line ranges and digests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::Path;

use leasehold_api::conflicts::{FileChange, Summary, limits};
use leasehold_git::{Repository, looks_binary};
use serde::{Deserialize, Serialize};

use super::meeting::names;
use super::scratch::Scratch;
use super::{changes, diff, renames};
use crate::snapshots::{Stamp, obstacle};

/// What [`summarise`] keeps for its next call on the same checkout.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cache {
    /// The merge base and the head that `committed` lies between.
    span: (Option<String>, Option<String>),
    committed: Summary,
    /// The blob of each uncommitted file, which holds while its stamp does.
    blobs: BTreeMap<String, (Stamp, String)>,
    files: Vec<FileChange>,
}

/// A checkout's committed, uncommitted and untracked work since it left `base_branch`.
pub fn summarise(root: &Path, base_branch: &str, cache: &mut Cache) -> io::Result<Summary> {
    let status = changes::status(root)?;
    let base = match &status.head {
        Some(head) => changes::merge_base(root, base_branch, head)?,
        None => None,
    };
    let span = (base, status.head);
    if span != cache.span {
        cache.committed = match &span {
            (base, Some(head)) => changes::committed(root, base.as_deref(), head)?,
            (_, None) => Summary::default(),
        };
        cache.span = span;
    }
    let mut summary = cache.committed.clone();
    let mut files = BTreeMap::from_iter(summary.files.drain(..).map(|it| (it.path.clone(), it)));
    for (path, in_head) in &status.files {
        files.entry(path.clone()).or_insert_with(|| FileChange {
            path: path.clone(),
            old: in_head.clone(),
            ..FileChange::default()
        });
    }
    summary.files.extend(files.into_values());
    // A heap of untracked files must not crowd out the edits.
    cut(&mut summary, |it| (it.old.is_none(), it.new.is_none()));

    let repository = Repository::open(root).ok_or(io::Error::other("not a git checkout"))?;
    let scratch = Scratch::new(&[root], &repository.tree(cache.span.1.as_deref())?)?;
    read_disk(&scratch, root, &status.files, &mut summary, cache)?;
    summary.files.retain(|file| file.old != file.new);
    renames::join(&scratch, Some(root), &mut summary.files, &cache.files)?;
    add_hunks(&scratch, Some(root), summary.files.iter_mut(), &cache.files)?;
    cache.files.clone_from(&summary.files);
    Ok(summary)
}

/// The work that `commit` has and `base_branch` lacks.
pub fn summarise_commit(root: &Path, base_branch: &str, commit: &str) -> io::Result<Summary> {
    let base = changes::merge_base(root, base_branch, commit)?;
    let mut summary = changes::committed(root, base.as_deref(), commit)?;
    let scratch = Scratch::new(&[root], &summary.base)?;
    renames::join(&scratch, None, &mut summary.files, &[])?;
    cut(&mut summary, |file| file.old.is_none());
    add_hunks(&scratch, None, summary.files.iter_mut(), &[])?;
    Ok(summary)
}

/// What `base_branch` has gained since `own` left it, as the other side for [`super::exact`].
/// Only the files that `own` has changed too are given hunks.
pub fn summarise_base(root: &Path, base_branch: &str, own: &Summary) -> io::Result<Summary> {
    if own.base.is_empty() || own.files.is_empty() {
        return Ok(Summary::default());
    }
    let base = changes::merge_base(root, base_branch, &own.base)?;
    let mut summary = changes::committed(root, base.as_deref(), base_branch)?;
    let scratch = Scratch::new(&[root], &summary.base)?;
    renames::join(&scratch, None, &mut summary.files, &[])?;
    let ours = BTreeSet::from_iter(own.files.iter().flat_map(names));
    let is_shared = |file: &&mut FileChange| names(file).iter().any(|it| ours.contains(it));
    add_hunks(
        &scratch,
        None,
        summary.files.iter_mut().filter(is_shared),
        &[],
    )?;
    Ok(summary)
}

/// Keeps the files of the lowest rank, in order of path.
fn cut<Rank: Ord>(summary: &mut Summary, rank: impl Fn(&FileChange) -> Rank) {
    if summary.files.len() > limits::FILES {
        summary.is_cut = true;
        summary.files.sort_by_key(rank);
        summary.files.truncate(limits::FILES);
        summary.files.sort_by(|a, b| a.path.cmp(&b.path));
    }
}

/// Gives each uncommitted file the blob that it has on disk.
fn read_disk(
    scratch: &Scratch,
    root: &Path,
    uncommitted: &BTreeMap<String, Option<String>>,
    summary: &mut Summary,
    cache: &mut Cache,
) -> io::Result<()> {
    let (mut blobs, mut unread) = (BTreeMap::new(), Vec::new());
    for file in &mut summary.files {
        let Some((path, in_head)) = uncommitted.get_key_value(&file.path) else {
            continue;
        };
        file.new = None;
        let found = root.join(path).symlink_metadata();
        let Some(found) = found.ok().filter(|it| it.is_file() || it.is_symlink()) else {
            continue;
        };
        let stamp = Stamp::of(&found);
        if let Some(known) = cache.blobs.get(path).filter(|it| Some(it.0) == stamp) {
            file.new = Some(known.1.clone());
            blobs.insert(path.clone(), known.clone());
        } else if found.is_file() && File::open(root.join(path)).is_err() {
            // One file that cannot be read must not hide the rest.
            file.new.clone_from(in_head);
            summary.is_cut = true;
        } else if obstacle(root, path).is_none() {
            unread.push(((path.as_str(), in_head.as_deref()), stamp, file));
        }
    }
    let stored = scratch.store(root, &Vec::from_iter(unread.iter().map(|it| it.0)))?;
    for ((path, _), stamp, file) in unread {
        file.new = stored.get(path).cloned();
        blobs.extend(stamp.zip(file.new.clone()).map(|it| (path.to_owned(), it)));
    }
    cache.blobs = blobs;
    Ok(())
}

/// Compares only the pairs of blobs that `earlier` lacks.
fn add_hunks<'a>(
    scratch: &Scratch,
    checkout: Option<&Path>,
    files: impl Iterator<Item = &'a mut FileChange>,
    earlier: &[FileChange],
) -> io::Result<()> {
    let earlier = BTreeMap::from_iter(earlier.iter().map(|it| (&it.path, it)));
    let mut fresh = Vec::new();
    for file in files.filter(|file| file.new.is_some() && file.new != file.old) {
        match earlier.get(&file.path) {
            Some(known) if (&known.old, &known.new) == (&file.old, &file.new) => {
                (file.is_binary, file.is_cut) = (known.is_binary, known.is_cut);
                file.hunks.clone_from(&known.hunks);
            }
            _ => fresh.push(file),
        }
    }
    if fresh.is_empty() {
        return Ok(());
    }
    let sizes = scratch.gather(checkout, &Vec::from_iter(fresh.iter().map(|it| &**it)))?;
    diff::fill(
        scratch,
        &sizes,
        fresh.iter_mut().map(|it| &mut **it).collect(),
    )?;
    for file in fresh
        .into_iter()
        .filter(|it| it.is_cut && it.hunks.is_empty())
    {
        file.is_binary = checkout.is_some_and(|root| looks_binary(&root.join(&file.path)));
    }
    Ok(())
}
