//! Conflicts between changes to different paths, which meet through a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use leasehold_api::conflicts::{FileChange, Summary};
use leasehold_git::Git;

use super::meeting::origin;
use crate::snapshots::folders;

/// Pairs of our file and theirs.
pub fn pairs<'a>(
    root: &Path,
    own: &'a Summary,
    other: &'a Summary,
) -> Vec<(&'a FileChange, &'a FileChange)> {
    let found = |one, another| [in_the_way(one, another), left_behind(root, one, another)].concat();
    let turned = found(other, own)
        .into_iter()
        .map(|(theirs, ours)| (ours, theirs));
    found(own, other).into_iter().chain(turned).collect()
}

/// The files that are at a path which the base lacks.
fn arrivals(side: &Summary) -> impl Iterator<Item = &FileChange> {
    (side.files.iter()).filter(|file| file.old.is_none() || file.from.is_some())
}

fn parent(path: &str) -> Option<&str> {
    Some(path.rsplit_once('/')?.0)
}

/// Each new file of `one` whose path is a folder for `another`, with a file in that folder.
fn in_the_way<'a>(one: &'a Summary, another: &'a Summary) -> Vec<(&'a FileChange, &'a FileChange)> {
    let inside = arrivals(another).flat_map(|file| folders(&file.path).map(move |it| (it, file)));
    let inside = BTreeMap::from_iter(inside);
    arrivals(one)
        .filter_map(|file| Some((file, *inside.get(file.path.as_str())?)))
        .collect()
}

/// Each file that `one` has put in a folder that `mover` has moved, with a file that moved.
fn left_behind<'a>(
    root: &Path,
    one: &'a Summary,
    mover: &'a Summary,
) -> Vec<(&'a FileChange, &'a FileChange)> {
    let renamed = mover.files.iter().filter(|file| file.from.is_some());
    let mut left = BTreeMap::from_iter(
        renamed.flat_map(|file| folders(origin(file)).map(move |folder| (folder, file))),
    );
    for kept in mover.files.iter().filter(|file| file.new.is_some()) {
        for folder in folders(&kept.path) {
            left.remove(folder);
        }
    }
    let wanted = BTreeSet::from_iter(arrivals(one).filter_map(|file| parent(&file.path)));
    left.retain(|folder, _| wanted.contains(folder) && is_emptied(root, mover, folder));
    arrivals(one)
        .filter_map(|file| Some((file, *left.get(parent(&file.path)?)?)))
        .collect()
}

/// Whether the side has changed every file that its base has in this folder.
fn is_emptied(root: &Path, side: &Summary, folder: &str) -> bool {
    let changed = BTreeSet::from_iter(side.files.iter().map(origin));
    let command = ["--literal-pathspecs", "ls-tree", "-r", "-z", "--name-only"];
    let git = Git::reading(root).args(&command);
    let listing = git.args(&[&side.base, "--", folder]).run();
    listing.is_ok_and(|it| it.split_terminator('\0').all(|path| changed.contains(path)))
}
