//! A checkout's index and files as they would be, part of the way through a shell line.
//!
//! This runs before the user has allowed the line, and outside any sandbox. So git is only asked
//! questions, and is given none of the line's options.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use leasehold_git::Git;

use super::{Paths, Taken, changed_paths};
use crate::shell::{Arguments, Change, Command, GitCall, Word, Write};

const VALUED: &str = "-m --message -F --file -C --reuse-message -c --reedit-message -t --template \
    --author --date --cleanup --fixup --squash --trailer --pathspec-from-file -u? -S?";
const VALUED_IN_HISTORY: &str = "-m --message --mainline -F --file -s --strategy -X \
    --strategy-option --onto --exec --depth -S?";

pub(crate) struct Rehearsal {
    root: PathBuf,
    /// The revision that is checked out.
    head: String,
    pub staged: Paths,
    pub unstaged: Paths,
    /// Those of `unstaged` that git does not track.
    pub untracked: BTreeSet<String>,
}

impl Rehearsal {
    pub fn start(root: &Path) -> Option<Self> {
        let status = Git::reading(root)
            .args(&["status", "--porcelain", "-z", "--no-renames", "-uall"])
            .arg("--ignore-submodules=dirty")
            .run()
            .ok()?;
        let mut rehearsal = Self {
            root: root.to_owned(),
            head: "HEAD".to_owned(),
            staged: super::staged(|| Git::reading(root))?,
            unstaged: Paths::new(),
            untracked: BTreeSet::new(),
        };
        for entry in status.split_terminator('\0') {
            let (state, path) = (entry.get(1..2)?, entry.get(3..)?.trim_end_matches('/'));
            if state != " " {
                rehearsal.unstaged.insert(path.to_owned(), state == "D");
            }
            if state == "?" {
                rehearsal.untracked.insert(path.to_owned());
            }
        }
        Some(rehearsal)
    }

    /// A path as git names it. The file need not exist yet.
    fn name_of(&self, path: &Path) -> Option<String> {
        let mut folders = path.ancestors().skip(usize::from(!path.is_dir()));
        let real = folders.find_map(|folder| {
            Some(
                dunce::canonicalize(folder)
                    .ok()?
                    .join(path.strip_prefix(folder).ok()?),
            )
        })?;
        let parts: Option<Vec<_>> = real
            .strip_prefix(&self.root)
            .ok()?
            .iter()
            .map(|part| part.to_str())
            .collect();
        Some(parts?.join("/"))
    }

    pub fn write(&mut self, write: &Write) {
        let Some(name) = self.name_of(&write.path).filter(|name| !name.is_empty()) else {
            return;
        };
        let ask = |question: &[&str]| Git::reading(&self.root).args(question).run();
        let tracked =
            ask(&["ls-files", "-z", "--", &format!(":(literal){name}")]).unwrap_or_default();
        if write.change == Change::Delete {
            self.unstaged
                .retain(|path, _| !Path::new(path).starts_with(&name));
            self.unstaged.extend(
                tracked
                    .split_terminator('\0')
                    .map(|path| (path.to_owned(), true)),
            );
        } else if !write.path.is_dir() && ask(&["check-ignore", "--", &name]).is_err() {
            self.untracked
                .extend(tracked.is_empty().then(|| name.clone()));
            self.unstaged.insert(name, false);
        }
    }

    /// Those of these paths that the pathspecs select. With no pathspec, that is all.
    pub fn select(&self, paths: &Paths, directory: &Path, words: &[Word]) -> Paths {
        let specs = words.iter().filter_map(|word| word.expand(Some(directory)));
        let specs: Vec<String> = specs.flatten().collect();
        let mut selected = paths.clone();
        if !words.is_empty() {
            let listing = Git::reading(directory)
                .args(&[
                    "ls-files",
                    "-z",
                    "--full-name",
                    "-co",
                    "--exclude-standard",
                    "--",
                ])
                .args(&specs.iter().map(String::as_str).collect::<Vec<_>>());
            let listing = if specs.is_empty() {
                None
            } else {
                listing.run().ok()
            };
            let listed: BTreeSet<_> = listing.iter().flat_map(|text| text.split('\0')).collect();
            // Git cannot list a file that the line has yet to make, or whose deletion is staged.
            let named: Vec<_> = specs
                .iter()
                .filter_map(|spec| self.name_of(&directory.join(spec)))
                .collect();
            let is_named = |path: &str| {
                !specs.iter().any(|spec| spec.starts_with(':'))
                    && named.iter().any(|name| Path::new(path).starts_with(name))
            };
            selected.retain(|path, _| listed.contains(path.as_str()) || is_named(path));
        }
        selected
    }

    pub fn add(&mut self, directory: &Path, words: &[Word], with_untracked: bool) {
        for (path, is_deleted) in self.select(&self.unstaged, directory, words) {
            if with_untracked || !self.untracked.contains(&path) {
                self.unstaged.remove(&path);
                self.staged.insert(path, is_deleted);
            }
        }
    }

    fn unstage(&mut self, directory: &Path, words: &[Word]) {
        // Where the files are unknown, nothing is refused on a guess.
        let is_known = !words.iter().any(|word| matches!(word, Word::Unknown(_)));
        for (path, is_deleted) in
            self.select(&self.staged, directory, if is_known { words } else { &[] })
        {
            self.staged.remove(&path);
            if !is_deleted && !self.resolves(&format!("{}:{path}", self.head)) {
                self.untracked.insert(path.clone());
            }
            self.unstaged.entry(path).or_insert(is_deleted);
        }
    }

    fn discard(&mut self, directory: &Path, words: &[Word], with_untracked: bool) {
        let gone = self.select(&self.unstaged, directory, words);
        self.unstaged.retain(|path, _| {
            !gone.contains_key(path) || (!with_untracked && self.untracked.contains(path))
        });
    }

    pub fn commit_only(&mut self, directory: &Path, words: &[Word]) -> Paths {
        let taken = self.select(&self.staged, directory, words);
        self.staged.retain(|path, _| !taken.contains_key(path));
        taken
    }

    /// Plays a git command through, and returns what it commits.
    pub fn git(&mut self, call: &GitCall, directory: &Path) -> Option<Taken> {
        let name = call.subcommand.as_str();
        let is_history = matches!(
            name,
            "merge" | "pull" | "rebase" | "cherry-pick" | "revert" | "am"
        );
        let valued = match name {
            "commit" | "stash" => VALUED.replace(" -u?", if name == "stash" { "" } else { " -u?" }),
            "restore" => "-s --source".to_owned(),
            _ if is_history => {
                VALUED_IN_HISTORY.replace(" -s ", if name == "merge" { " -s " } else { " " })
            }
            _ => String::new(),
        };
        let given = Arguments::read(&call.arguments, &valued);
        let words = &given.operands[..];
        let command = Command {
            directory: Some(directory.to_owned()),
            ..Command::default()
        };
        if given.has("-h --help --dry-run --abort --quit --skip --pathspec-from-file") {
            return None;
        }
        match name {
            "commit" => return Some(self.commit(&given, directory).into()),
            _ if is_history && given.has("--continue") => {
                return Some(std::mem::take(&mut self.staged).into());
            }
            _ if is_history => return self.history(name, &given, &command),
            _ if given.has("-n -p --patch -i --interactive") => {}
            "add" | "stage" if !words.is_empty() || given.has("-A --all -u --update") => {
                self.add(directory, words, !given.has("-u --update"));
            }
            "rm" if !words.is_empty() => {
                for path in command.paths(words) {
                    self.write(&Write {
                        path,
                        change: Change::Delete,
                    });
                }
                self.add(directory, words, false);
            }
            "mv" => {
                for (from, to) in command.moves(&given) {
                    for (path, change) in [(from, Change::Delete), (to, Change::Overwrite)] {
                        let word = Word::Literal(path.to_str()?.to_owned());
                        self.write(&Write { path, change });
                        self.add(directory, &[word], true);
                    }
                }
            }
            "reset" if !given.has("--soft") => {
                let files = &words[usize::from(self.revision(words.first()).is_some())..];
                self.unstage(directory, files);
                if given.has("--hard") {
                    self.discard(directory, &[], false);
                }
            }
            "restore" => {
                if given.has("-S --staged") {
                    self.unstage(directory, words);
                }
                if !given.has("-S --staged") || given.has("-W --worktree") {
                    self.discard(directory, words, false);
                }
            }
            "checkout" | "switch" if !words.is_empty() && !given.has("-b -B -c -C") => {
                match self.revision(words.first()) {
                    Some(branch) if words.len() == 1 => self.head = branch,
                    source => {
                        self.discard(directory, &words[usize::from(source.is_some())..], false)
                    }
                }
            }
            "stash"
                if given.separator == Some(0)
                    || words
                        .first()
                        .is_none_or(|word| word.literal() == Some("push")) =>
            {
                let files = &words[usize::from(given.separator != Some(0) && !words.is_empty())..];
                if !given.has("-k --keep-index") {
                    self.unstage(directory, files);
                }
                self.discard(
                    directory,
                    files,
                    given.has("-u --include-untracked -a --all"),
                );
            }
            _ => {}
        }
        None
    }

    fn commit(&mut self, given: &Arguments, directory: &Path) -> Paths {
        let words = &given.operands;
        if words.is_empty() && given.has("-o --only") {
            return Paths::new();
        }
        if !words.is_empty() || given.has("-a --all") {
            self.add(directory, words, false);
        }
        self.commit_only(
            directory,
            if given.has("-i --include") {
                &[]
            } else {
                words
            },
        )
    }

    fn resolves(&self, name: &str) -> bool {
        let question = ["rev-parse", "--verify", "--quiet", "--end-of-options", name];
        Git::reading(&self.root).args(&question).run().is_ok()
    }

    fn revision(&self, word: Option<&Word>) -> Option<String> {
        let name = word?.literal()?;
        self.resolves(name).then(|| name.to_owned())
    }

    /// The commands that make commits out of other commits, or out of patches.
    fn history(&self, name: &str, given: &Arguments, command: &Command) -> Option<Taken> {
        let words = given.operands.iter().map(Word::literal);
        let names: Option<Vec<&str>> = words.collect();
        let git = || Git::reading(&self.root);
        let other = match (name, names.as_deref()) {
            ("am", _) => {
                let patches = command
                    .paths(&given.operands)
                    .into_iter()
                    .filter(|path| path.is_file());
                let listing = patches
                    .fold(git().args(&["apply", "--numstat", "-z"]), Git::arg)
                    .run()
                    .ok()?;
                let paths = listing
                    .split('\0')
                    .filter_map(|line| line.splitn(3, '\t').nth(2));
                return Some(
                    paths
                        .map(|path| (path.to_owned(), false))
                        .collect::<Paths>()
                        .into(),
                );
            }
            ("cherry-pick" | "revert", Some(commits @ [_, ..])) => {
                let log = git().args(&["log", "--no-walk", "--no-show-signature", "--format="]);
                let log = if name == "revert" { log.arg("-R") } else { log };
                return changed_paths(log, commits).map(Taken::from);
            }
            ("pull", Some([remote, branch])) => format!("{remote}/{branch}"),
            ("pull", Some([] | [_])) | (_, Some([])) => format!("{}@{{upstream}}", self.head),
            (_, Some([other, ..])) => (*other).to_owned(),
            _ => return None,
        };
        let head = &self.head;
        let between = |range: String| changed_paths(git().arg("diff"), &[&range]);
        let arriving = between(format!("{head}...{other}"))?;
        let differing = between(format!("{head}..{other}"))?;
        let mut committed = between(format!("{other}...{head}"))?;
        committed.retain(|path, _| arriving.contains_key(path) && differing.contains_key(path));
        Some(Taken {
            committed,
            arriving,
        })
    }
}
