//! Questions to git about one checkout. Only plumbing is used, which takes no lock.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use leasehold_api::protection::BRANCH_BYTES;

use crate::checkout::git;

/// Paths on one command line.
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

/// Of one of git's small files, with a single read.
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
        let own = git::own_directory(root)?;
        Some(Self {
            root: root.to_owned(),
            common: git::shared_with(&own),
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
                self.line(&["rev-parse", "--verify", "--quiet", "HEAD"]),
            ),
        }
    }

    /// Half the work of [`Self::head`].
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

    /// Git writes it on each change of branch.
    pub fn head_file(&self) -> PathBuf {
        self.own.join("HEAD")
    }

    pub fn is_shallow(&self) -> bool {
        self.common.join("shallow").exists()
    }

    pub fn run(&self, arguments: &[&str], input: &str) -> io::Result<String> {
        let mut git = Command::new("git");
        // Inside a git hook these name another checkout's files.
        for name in [
            "GIT_DIR",
            "GIT_INDEX_FILE",
            "GIT_WORK_TREE",
            "GIT_LITERAL_PATHSPECS",
        ] {
            git.env_remove(name);
        }
        // A partial clone would otherwise go to the network for each commit that it lacks.
        git.current_dir(&self.root)
            .env("GIT_NO_LAZY_FETCH", "1")
            .args(arguments);
        let mut child = git
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let stdin = child.stdin.take();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
            child.wait_with_output()
        })?;
        if !output.status.success() {
            return Err(io::Error::other(
                String::from_utf8_lossy(&output.stderr)
                    .lines()
                    .next()
                    .unwrap_or("git failed"),
            ));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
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
        let few = paths
            .iter()
            .filter(|_| paths.len() <= ARGUMENTS_MAX && !paths.contains(&"."));
        let specs: Vec<String> = few.map(|path| format!(":(literal,icase){path}")).collect();
        let specs = specs.iter().map(String::as_str);
        self.run(
            &arguments
                .iter()
                .copied()
                .chain(["--"])
                .chain(specs)
                .collect::<Vec<_>>(),
            input,
        )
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
        let (mut fields, mut found) = (output.split('\0'), Vec::new());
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
        let answers = if input.is_empty() {
            input
        } else {
            self.run(&["cat-file", "--batch-check"], &input)?
        };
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
        let listing = ["rev-list", "--ignore-missing", "--stdin", "--not", tips];
        Ok(if input.is_empty() {
            input
        } else {
            self.run(&listing, &input)?
        }
        .lines()
        .map(str::to_owned)
        .collect())
    }

    /// A commit's tree; before the first commit, the empty one.
    pub fn tree(&self, commit: Option<&str>) -> io::Result<String> {
        let empty = || {
            Ok(self
                .run(&["hash-object", "-t", "tree", "--stdin"], "")?
                .trim()
                .to_owned())
        };
        commit.map_or_else(empty, |commit| Ok(commit.to_owned()))
    }
}

fn lines<'a>(items: impl Iterator<Item = &'a String>) -> String {
    items.flat_map(|item| [item.as_str(), "\n"]).collect()
}
