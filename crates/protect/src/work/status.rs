//! What git and the file system say of a checkout's changed files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use leasehold_git::{Failure, Git, Repository};
use serde::{Deserialize, Serialize};

/// How a file differs from the commit that is checked out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GitState {
    /// The index differs from the commit.
    pub is_staged: bool,
    /// A tracked file differs from the index.
    pub is_unstaged: bool,
    pub is_untracked: bool,
    /// It is not on disk.
    pub is_deleted: bool,
}

/// A file's metadata. While it stays the same, the file has not been written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(u64, Duration, i64, i64);

impl Stamp {
    /// `None` if there is no file, or a folder has taken its place.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.symlink_metadata().ok().filter(|it| !it.is_dir())?;
        let modified = file.modified().ok()?.duration_since(UNIX_EPOCH);
        #[cfg(unix)]
        let (secs, nanos) = {
            use std::os::unix::fs::MetadataExt;
            (file.ctime(), file.ctime_nsec())
        };
        #[cfg(not(unix))]
        let (secs, nanos) = (0, 0);
        Some(Self(file.len(), modified.unwrap_or_default(), secs, nanos))
    }
}

/// The changed and untracked files among `only`, or among all. It takes no lock in the repository.
pub fn changed_files(
    root: &Path,
    only: Option<&BTreeSet<String>>,
) -> Result<BTreeMap<String, GitState>, Failure> {
    // A checkout that has been removed has no changes left.
    if !root.exists() {
        return Ok(BTreeMap::new());
    }
    let mut git = Git::reading(root).args(&[
        "--literal-pathspecs",
        "status",
        "--porcelain",
        "-z",
        "--untracked-files=all",
        "--no-renames",
        "--ignore-submodules=all",
        "--",
    ]);
    for path in only.into_iter().flatten() {
        git = git.arg(path);
    }
    Ok(parse(&git.run()?))
}

fn parse(listing: &str) -> BTreeMap<String, GitState> {
    let mut files = BTreeMap::<String, GitState>::new();
    for entry in listing.split('\0') {
        // A repository inside this one is listed as a folder, and has a record of its own.
        let Some(path) = entry.get(3..).filter(|path| !path.ends_with('/')) else {
            continue;
        };
        // A file that was only taken out of the index is listed twice.
        let state = files.entry(path.to_owned()).or_default();
        if entry.starts_with('?') {
            state.is_untracked = true;
        } else {
            state.is_staged = !entry.starts_with(' ');
            state.is_unstaged = entry.as_bytes()[1] != b' ';
        }
    }
    files
}

/// Each path and blob that the commits made since `start` have, on any branch.
pub fn committed_since(root: &Path, start: Option<&str>) -> BTreeSet<(String, String)> {
    let Some(repository) = Repository::open(root) else {
        return BTreeSet::new();
    };
    let mut arguments = vec!["rev-list", "--max-count=50", "--branches", "HEAD", "--not"];
    arguments.extend(start);
    arguments.push("--");
    let commits = repository.run(&arguments, "").unwrap_or_default();
    let command = ["diff-tree", "--stdin", "--root", "--no-commit-id"];
    let differences = repository.differences(&command, &[], &commits);
    let differences = differences.unwrap_or_default().into_iter();
    differences
        .map(|difference| (difference.path, difference.after.unwrap_or_default()))
        .collect()
}
