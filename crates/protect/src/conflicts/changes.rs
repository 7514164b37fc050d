//! Asks git which files differ: between commits, and between a commit and the working tree.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use leasehold_api::conflicts::{FileChange, Summary, limits};
use leasehold_git::{Failure, Git, Repository};

use super::scratch::Scratch;

pub struct Status {
    /// `None` before the first commit.
    pub head: Option<String>,
    /// The files that may differ from `head`, each with its blob there.
    pub files: BTreeMap<String, Option<String>>,
}

pub fn status(root: &Path) -> io::Result<Status> {
    let git = Git::reading(root).args(&[
        "status",
        "--porcelain=v2",
        "-z",
        "--branch",
        "--no-ahead-behind",
        "--untracked-files=all",
        "--no-renames",
        "--ignore-submodules=all",
    ]);
    let (mut head, mut files) = (None, BTreeMap::new());
    for entry in git.run().map_err(io::Error::other)?.split('\0') {
        let fields = |count| Vec::from_iter(entry.splitn(count, ' '));
        let (path, blob) = match entry.split_once(' ') {
            Some(("#", header)) => {
                let commit = header.strip_prefix("branch.oid ");
                head = head.or(commit.filter(|it| *it != "(initial)").map(str::to_owned));
                continue;
            }
            // A repository inside this one is listed as a folder.
            Some(("?", path)) if !path.ends_with('/') => (path, ""),
            Some(("1", _)) => match fields(9)[..] {
                [.., in_head, _, path] => (path, in_head),
                _ => continue,
            },
            Some(("u", _)) => match fields(11)[..] {
                [.., ours, _, path] => (path, ours),
                _ => continue,
            },
            _ => continue,
        };
        // A file that was only taken out of the index is listed again as untracked.
        let blob = blob.bytes().any(|it| it != b'0').then(|| blob.to_owned());
        files.entry(path.to_owned()).or_insert(blob);
    }
    Ok(Status { head, files })
}

/// `None` if they share no history, as may happen in a shallow clone.
pub fn merge_base(root: &Path, one: &str, other: &str) -> io::Result<Option<String>> {
    let git = Git::reading(root).args(&["merge-base", "--end-of-options", one, other]);
    match git.run() {
        Ok(id) => Ok(Some(id.trim().to_owned())),
        Err(Failure::Exited { code: Some(1), .. }) => Ok(None),
        Err(failure) => Err(io::Error::other(failure)),
    }
}

/// What `tip` has committed since `base`, with no renames and no hunks. Where history is lacking,
/// it starts at the oldest commit that it can, and is marked as cut.
pub fn committed(root: &Path, base: Option<&str>, tip: &str) -> io::Result<Summary> {
    let repository = Repository::open(root).ok_or(io::Error::other("not a git checkout"))?;
    let Some(base) = base else {
        return Ok(Summary {
            base: repository
                .run(&["rev-parse", "--verify", tip], "")?
                .trim()
                .to_owned(),
            is_cut: true,
            ..Summary::default()
        });
    };
    let mut summary = Summary {
        base: base.to_owned(),
        ..Summary::default()
    };
    if base == tip {
        return Ok(summary);
    }
    let most = format!("--max-count={}", limits::COMMITS + 1);
    let range = format!("{base}..{tip}");
    let commits = repository.run(&["rev-list", "--topo-order", &most, &range, "--"], "")?;
    summary.commits = commits.lines().map(str::to_owned).collect();
    summary.is_cut = summary.commits.len() > limits::COMMITS;
    summary.commits.truncate(limits::COMMITS);

    let since = |base: &str| repository.differences(&["diff-tree", base, tip], &[], "");
    let differences = since(base).or_else(|failure| {
        // A treeless clone has the trees of only those commits that it has checked out.
        let commits = summary.commits.iter().chain([&summary.base]);
        let trees = Vec::from_iter(commits.map(|id| format!("{id}^{{tree}}")));
        let present = Scratch::new(&[root], base)?.sizes(trees.iter())?;
        let oldest = trees.iter().rposition(|tree| present.contains_key(tree));
        let oldest = oldest
            .filter(|at| *at < summary.commits.len())
            .ok_or(failure)?;
        summary.base = summary.commits[oldest].clone();
        summary.commits.truncate(oldest);
        summary.is_cut = true;
        since(&summary.base)
    })?;
    let files = differences.into_iter().map(|it| FileChange {
        path: it.path,
        old: it.before,
        new: it.after,
        ..FileChange::default()
    });
    summary.files = files.filter(|file| file.old != file.new).collect();
    Ok(summary)
}
