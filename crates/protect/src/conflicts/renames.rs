//! Pairs deleted files with new ones, as git's merge does.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use leasehold_api::conflicts::FileChange;

use super::meeting::origin;
use super::scratch::{Draft, Scratch};

/// Makes one change of each rename. What was compared to make `earlier` is not compared again.
pub fn join(
    scratch: &Scratch,
    checkout: Option<&Path>,
    files: &mut Vec<FileChange>,
    earlier: &[FileChange],
) -> io::Result<()> {
    let by_path = |is_wanted: fn(&&FileChange) -> bool| {
        BTreeMap::from_iter(
            files
                .iter()
                .filter(is_wanted)
                .map(|it| (it.path.as_str(), it)),
        )
    };
    let (mut deleted, mut added) = (
        by_path(|it| it.new.is_none()),
        by_path(|it| it.old.is_none()),
    );
    let mut pairs = Vec::new();
    let (mut seen_deleted, mut seen_added) = (BTreeSet::new(), BTreeSet::new());
    for before in earlier {
        let (from, path) = (origin(before), before.path.as_str());
        let source = deleted.get(from).filter(|it| it.old == before.old);
        let is_same_target = added.get(path).map(|it| it.new == before.new);
        match (source.is_some(), is_same_target) {
            (true, Some(true)) => {
                deleted.remove(from);
                added.remove(path);
                pairs.push((from.to_owned(), path.to_owned()));
            }
            (true, Some(false)) => drop(seen_deleted.insert(from)),
            (true, None) if before.new.is_none() => drop(seen_deleted.insert(from)),
            (false, Some(true)) if before.old.is_none() => drop(seen_added.insert(path)),
            _ => {}
        }
    }
    if deleted.keys().all(|path| seen_deleted.contains(path)) {
        added.retain(|path, _| !seen_added.contains(path));
    }
    if !deleted.is_empty() && !added.is_empty() {
        let candidates = Vec::from_iter(deleted.into_values().chain(added.into_values()));
        pairs.extend(find(scratch, checkout, &candidates)?);
    }

    let mut joined = BTreeMap::from_iter(files.drain(..).map(|it| (it.path.clone(), it)));
    for (from, path) in pairs {
        if let (Some(source), Some(target)) = (joined.remove(&from), joined.get_mut(&path)) {
            (target.from, target.old) = (Some(from), source.old);
        }
    }
    files.extend(joined.into_values());
    Ok(())
}

/// The old and the new path of each rename among these files.
fn find(
    scratch: &Scratch,
    checkout: Option<&Path>,
    files: &[&FileChange],
) -> io::Result<Vec<(String, String)>> {
    let sizes = scratch.gather(checkout, files)?;
    let (mut old, mut new) = (Draft::default(), Draft::default());
    for file in files {
        for (draft, blob) in [(&mut old, &file.old), (&mut new, &file.new)] {
            if let Some(blob) = blob.as_deref().filter(|id| sizes.contains_key(*id)) {
                draft.files.push((&file.path, Some(blob)));
            }
        }
    }
    let [old, new] = scratch.commit([old, new])?;
    let command = [
        "diff-tree",
        "-r",
        "-z",
        "--name-status",
        "--find-renames",
        "--no-rename-empty",
        "--diff-filter=R",
        &old,
        &new,
    ];
    let output = scratch.run(&command, "")?;
    let output = String::from_utf8_lossy(&output);
    let fields = Vec::from_iter(output.split('\0'));
    let pair = |[_, from, path]: &[&str; 3]| ((*from).to_owned(), (*path).to_owned());
    Ok(fields.as_chunks().0.iter().map(pair).collect())
}
