//! Questions to git about one checkout. Only plumbing is used, which takes no lock.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use leasehold_api::protection::BRANCH_BYTES;

use crate::{Failure, Git, directories};

/// The most paths that go on one command line.
const ARGUMENTS_MAX: usize = 100;

#[derive(Clone, Debug)]
pub struct Repository {
    pub root: PathBuf,
    own: PathBuf,
    common: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// `HEAD` when it is detached.
    pub branch: String,
    /// `None` before the first commit.
    pub commit: Option<String>,
}

/// What the file `HEAD` says.
enum Position {
    On(String),
    Detached(Option<String>),
    Unknown,
}

/// Reads the first line of one of git's small files, with a single system call.
fn first_line(path: &Path) -> Option<String> {
    let mut bytes = [0; 1_024];
    let length = fs::File::open(path)
        .and_then(|mut file| file.read(&mut bytes))
        .ok()?;
    Some(
        str::from_utf8(&bytes[..length])
            .ok()?
            .lines()
            .next()?
            .trim()
            .to_owned(),
    )
}

impl Head {
    pub fn new(branch: &str, commit: Option<String>) -> Self {
        let mut branch = branch
            .strip_prefix("refs/heads/")
            .unwrap_or(branch)
            .replace(|c: char| c.is_control() || c == ' ', "");
        branch.truncate(branch.floor_char_boundary(BRANCH_BYTES));
        Self { branch, commit }
    }
}

/// One line of git's raw diff format.
pub struct Difference {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Repository {
    pub fn open(root: &Path) -> Option<Self> {
        let own = directories::own_directory(root)?;
        Some(Self {
            root: root.to_owned(),
            common: directories::shared_with(&own),
            own,
        })
    }

    /// Every claim asks this, so it reads git's files where it can.
    pub fn head(&self) -> Head {
        match self.position() {
            Position::Detached(commit) => Head::new("HEAD", commit),
            Position::On(name) => {
                let packed = || {
                    let refs = fs::read_to_string(self.common.join("packed-refs")).ok()?;
                    refs.lines().find_map(|line| {
                        Some(line.strip_suffix(&name)?.strip_suffix(' ')?.to_owned())
                    })
                };
                Head::new(&name, first_line(&self.common.join(&name)).or_else(packed))
            }
            Position::Unknown => Head::new(
                &self
                    .line(&["symbolic-ref", "HEAD"])
                    .unwrap_or_else(|| "HEAD".to_owned()),
                self.object_id("HEAD"),
            ),
        }
    }

    /// The current branch. This is quicker than [`Self::head`], which also looks up the commit.
    pub fn branch(&self) -> String {
        match self.position() {
            Position::On(name) => Head::new(&name, None).branch,
            _ => self.head().branch,
        }
    }

    fn position(&self) -> Position {
        let Some(head) = first_line(&self.head_file()) else {
            return Position::Unknown;
        };
        match head.strip_prefix("ref: ") {
            None => Position::Detached(Some(head)),
            // A reftable keeps only this placeholder in the file.
            Some("refs/heads/.invalid") => Position::Unknown,
            Some(name) => Position::On(name.to_owned()),
        }
    }

    fn head_file(&self) -> PathBuf {
        self.own.join("HEAD")
    }

    /// A file that git writes on each change of branch.
    pub fn switch_file(&self) -> PathBuf {
        let tables = self.own.join("reftable/tables.list");
        if tables.exists() {
            tables
        } else {
            self.head_file()
        }
    }

    /// False only if the branch that a [`Head`] named is known to be gone.
    pub fn has_branch(&self, branch: &str) -> bool {
        let name = format!("refs/heads/{branch}");
        // The name may have been cut, by up to a character more than was needed.
        if branch == "HEAD" || branch.len() + 4 > BRANCH_BYTES || self.common.join(&name).is_file()
        {
            return true;
        }
        let lookup = Git::in_checkout(&self.root).args(&["show-ref", "--verify", "--quiet", &name]);
        let is_missing = matches!(
            lookup.run(),
            Err(Failure::Exited {
                code: Some(1),
                complaint: None
            })
        );
        !is_missing || self.branch() == branch
    }

    pub fn is_shallow(&self) -> bool {
        self.common.join("shallow").exists()
    }

    pub fn run(&self, arguments: &[&str], input: &str) -> io::Result<String> {
        Git::in_checkout(&self.root)
            .args(arguments)
            .run_with(input)
            .map_err(io::Error::other)
    }

    /// The first line of the output, if there is any.
    pub fn line(&self, arguments: &[&str]) -> Option<String> {
        self.run(arguments, "")
            .ok()?
            .lines()
            .next()
            .map(str::to_owned)
    }

    /// Runs a command on these files and directories. For none, or very many, it runs on all.
    pub fn run_on(&self, arguments: &[&str], paths: &[&str], input: &str) -> io::Result<String> {
        let mut pathspecs = Vec::new();
        if paths.len() <= ARGUMENTS_MAX && !paths.contains(&".") {
            pathspecs.extend(paths.iter().map(|path| format!(":(literal,icase){path}")));
        }
        let mut arguments = [arguments, &["--"]].concat();
        arguments.extend(pathspecs.iter().map(String::as_str));
        self.run(&arguments, input)
    }

    /// `command` is `diff-tree` or `diff-index`, with its revisions.
    pub fn differences(
        &self,
        command: &[&str],
        paths: &[&str],
        input: &str,
    ) -> io::Result<Vec<Difference>> {
        let options = [
            "-r",
            "--raw",
            "-z",
            "--no-abbrev",
            "--no-renames",
            "--ignore-submodules",
        ];
        let output = self.run_on(
            &[&command[..1], &options, &command[1..]].concat(),
            paths,
            input,
        )?;
        let mut fields = output.split('\0');
        let mut found = Vec::new();
        while let (Some(meta), Some(path)) = (fields.next(), fields.next()) {
            let id = |at| {
                meta.split(' ')
                    .nth(at)
                    .filter(|id| id.bytes().any(|byte| byte != b'0'))
                    .map(str::to_owned)
            };
            found.push(Difference {
                path: path.to_owned(),
                before: id(2),
                after: id(3),
            });
        }
        Ok(found)
    }

    /// The id that each of these files would be committed under. One that is missing has none.
    pub fn blobs_on_disk<'a>(
        &self,
        paths: impl Iterator<Item = &'a str>,
    ) -> io::Result<BTreeMap<String, String>> {
        let is_file = |path: &&str| {
            self.root
                .join(path)
                .symlink_metadata()
                .is_ok_and(|meta| meta.is_file())
        };
        let mut blobs = BTreeMap::new();
        for files in paths
            .filter(is_file)
            .collect::<Vec<_>>()
            .chunks(ARGUMENTS_MAX)
        {
            let ids = self.run(&[&["hash-object", "--"], files].concat(), "")?;
            blobs.extend(
                files
                    .iter()
                    .map(|&path| path.to_owned())
                    .zip(ids.lines().map(str::to_owned)),
            );
        }
        Ok(blobs)
    }

    /// Those of these commits that this repository has.
    pub fn present<'a>(
        &self,
        commits: impl Iterator<Item = &'a String>,
    ) -> io::Result<BTreeSet<String>> {
        let input = lines(commits);
        if input.is_empty() {
            return Ok(BTreeSet::new());
        }
        let answers = self.run(&["cat-file", "--batch-check"], &input)?;
        Ok(answers
            .lines()
            .filter_map(|line| Some(line.split_once(" commit ")?.0.to_owned()))
            .collect())
    }

    /// The commits that lead to these, and that `tips` do not contain.
    pub fn not_in<'a>(
        &self,
        tips: &str,
        commits: impl Iterator<Item = &'a String>,
    ) -> io::Result<BTreeSet<String>> {
        let input = lines(commits);
        if input.is_empty() {
            return Ok(BTreeSet::new());
        }
        let listing = self.run(
            &["rev-list", "--ignore-missing", "--stdin", "--not", tips],
            &input,
        )?;
        Ok(listing.lines().map(str::to_owned).collect())
    }

    /// Names a commit's tree. Before the first commit, that is the empty tree.
    pub fn tree(&self, commit: Option<&str>) -> io::Result<String> {
        if let Some(commit) = commit {
            return Ok(commit.to_owned());
        }
        let empty = self.run(&["hash-object", "-t", "tree", "--stdin"], "")?;
        Ok(empty.trim().to_owned())
    }

    /// The object id that a name such as `HEAD` or `refs/stash:a.rs` stands for, if any.
    pub fn object_id(&self, name: &str) -> Option<String> {
        self.line(&["rev-parse", "--verify", "--quiet", name])
    }

    pub fn head_contains(&self, commit: &str) -> bool {
        self.run(&["merge-base", "--is-ancestor", commit, "HEAD"], "")
            .is_ok()
    }
}

fn lines<'a>(items: impl Iterator<Item = &'a String>) -> String {
    items.flat_map(|item| [item.as_str(), "\n"]).collect()
}
