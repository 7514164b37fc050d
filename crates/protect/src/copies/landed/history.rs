//! The versions that some files have had.

use std::collections::BTreeMap;
use std::io;

use leasehold_git::Repository;

const COMMITS_MAX: &str = "-2000";

/// What one commit made of one file.
pub struct Step {
    pub commit: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Each file's steps, the newest first.
pub type History = BTreeMap<String, Vec<Step>>;

pub fn read(repository: &Repository, tip: &str, paths: &[&str]) -> io::Result<History> {
    if paths.is_empty() {
        return Ok(History::new());
    }
    let arguments = [
        "rev-list",
        "--date-order",
        "--parents",
        COMMITS_MAX,
        tip,
        "--",
    ];
    let listing = repository.run(&arguments, "")?;
    // A merge is compared with its first parent.
    let pairs: Vec<Vec<&str>> = listing
        .lines()
        .map(|line| line.split(' ').take(2).collect())
        .collect();
    let input: String = pairs.iter().map(|pair| pair.join(" ") + "\n").collect();
    steps(repository, paths, &input).or_else(|_| {
        let commits: Vec<&str> = pairs.iter().map(|pair| pair[0]).collect();
        among_present_trees(repository, &commits, paths)
    })
}

/// A treeless clone has the trees of only those commits that it has checked out.
fn among_present_trees(
    repository: &Repository,
    commits: &[&str],
    paths: &[&str],
) -> io::Result<History> {
    let names: String = commits
        .iter()
        .map(|id| format!("{id}^{{tree}}\n"))
        .collect();
    let kinds = repository.run(&["cat-file", "--batch-check=%(objecttype)"], &names)?;
    let answers = commits.iter().zip(kinds.lines());
    let present: Vec<&str> = answers
        .filter_map(|(commit, kind)| (kind == "tree").then_some(*commit))
        .collect();
    let input: String = present.windows(2).map(|it| it.join(" ") + "\n").collect();
    let mut history = steps(repository, paths, &input)?;
    if let Some(oldest) = present.last() {
        let command = ["diff-tree", &repository.tree(None)?, oldest];
        for file in repository.differences(&command, paths, "")? {
            history.entry(file.path).or_default().push(Step {
                commit: (*oldest).to_owned(),
                before: None,
                after: file.after,
            });
        }
    }
    Ok(history)
}

/// Each line of `input` has a commit, and the one to compare it with.
fn steps(repository: &Repository, paths: &[&str], input: &str) -> io::Result<History> {
    let command = [
        "diff-tree",
        "--stdin",
        "--root",
        "-r",
        "--raw",
        "-z",
        "--no-abbrev",
        "--no-renames",
        "--ignore-submodules",
    ];
    let output = repository.run_on(&command, paths, input)?;
    let (mut history, mut commit) = (History::new(), "");
    let mut fields = output.split('\0');
    while let Some(field) = fields.next() {
        if !field.starts_with(':') {
            commit = field;
            continue;
        }
        let id = |at| {
            let id = field.split(' ').nth(at)?;
            id.bytes().any(|byte| byte != b'0').then(|| id.to_owned())
        };
        let path = fields.next().unwrap_or_default().to_owned();
        history.entry(path).or_default().push(Step {
            commit: commit.to_owned(),
            before: id(2),
            after: id(3),
        });
    }
    Ok(history)
}
