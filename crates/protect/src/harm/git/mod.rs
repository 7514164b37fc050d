//! The harm of git's own commands.

mod files;
mod history;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use leasehold_git::Git;

use super::places::Places;
use super::{Deed, Harm};
use crate::shell::{Arguments, Command, GitCall, Word};

/// The options that take a value, for each subcommand that can do harm.
const VALUED: [(&str, &str); 18] = [
    ("am", ""),
    ("apply", "-p --directory --include --exclude"),
    ("bisect", ""),
    ("checkout", "-b -B --orphan --conflict"),
    ("checkout-index", "--prefix --stage"),
    ("cherry-pick", "-m -X"),
    ("clean", "-e --exclude"),
    ("merge", "-m -F -s -X"),
    ("mv", ""),
    ("pull", "-s -X --depth"),
    ("read-tree", "--prefix"),
    ("rebase", "--onto -s -X -x --exec"),
    ("reset", ""),
    ("restore", "-s --source --conflict"),
    ("revert", "-m -X"),
    ("rm", ""),
    ("stash", "-m --message"),
    (
        "switch",
        "-c -C --create --force-create --orphan --conflict",
    ),
];

/// Which of a checkout's uncommitted files a command takes.
#[derive(Clone, Copy)]
enum Kind {
    Staged,
    /// Tracked files that differ from the index.
    Unstaged,
    /// Either of those.
    Tracked,
    Untracked,
}

/// One git command, about to run in a guarded checkout.
struct Run<'a, 'b> {
    call: &'a GitCall,
    given: &'a Arguments,
    directory: &'a Path,
    root: PathBuf,
    earlier: &'a [Command],
    places: &'a mut Places<'b>,
    harms: Vec<Harm>,
}

pub(super) fn harms(call: &GitCall, earlier: &[Command], places: &mut Places<'_>) -> Vec<Harm> {
    let name = call.subcommand.as_str();
    let valued = VALUED.iter().find(|(known, _)| *known == name);
    if valued.is_none() && name != "worktree" {
        return Vec::new();
    }
    let given = Arguments::read(&call.arguments, valued.map_or("", |(_, valued)| valued));
    let directory = call.directory.as_ref();
    let Some(directory) = directory.and_then(|folder| dunce::canonicalize(folder).ok()) else {
        return Vec::new();
    };
    let Some(root) = places.root_around(&directory) else {
        return Vec::new();
    };
    // These ask first, or take their files from elsewhere.
    if given.has("-h --help --dry-run --patch --pathspec-from-file") {
        return Vec::new();
    }
    let mut run = Run {
        call,
        given: &given,
        directory: &directory,
        root,
        earlier,
        places,
        harms: Vec::new(),
    };
    match name {
        "checkout" | "restore" | "reset" | "stash" if given.has("-p") => {}
        "clean" | "rm" | "mv" | "read-tree" if given.has("-n") => {}
        "reset" => run.reset(),
        "checkout" => run.checkout(),
        "switch" => run.switch(),
        "read-tree" => run.read_tree(),
        "bisect" => run.bisect(),
        "worktree" => run.worktree(),
        "restore" => run.restore(),
        "stash" => run.stash(),
        "clean" => run.clean(),
        "rm" => run.remove(),
        "mv" => run.rename(),
        "checkout-index" => run.checkout_index(),
        "apply" => run.apply(),
        _ => run.combine(),
    }
    run.harms
}

impl Run<'_, '_> {
    /// The files of this kind that the pathspecs select. With no pathspec, that is all.
    fn files(&mut self, kind: Kind, specs: &[Word]) -> BTreeSet<String> {
        let Some(state) = self.places.rehearsal(&self.root, self.earlier) else {
            return BTreeSet::new();
        };
        let mut paths = state.unstaged.clone();
        let wants_untracked = matches!(kind, Kind::Untracked);
        paths.retain(|path, _| state.untracked.contains(path) == wants_untracked);
        match kind {
            Kind::Staged => paths = state.staged.clone(),
            Kind::Tracked => paths.extend(state.staged.clone()),
            Kind::Unstaged | Kind::Untracked => {}
        }
        let selected = state.select(&paths, self.directory, specs);
        selected.into_keys().collect()
    }

    /// The untracked files that taking these paths from `tree` would replace.
    fn in_the_way_of(&mut self, tree: &str, specs: &[Word]) -> BTreeSet<String> {
        let untracked = self.files(Kind::Untracked, specs);
        if untracked.is_empty() {
            return untracked;
        }
        let listed = self.list(&["ls-tree", "-r", "-z", "--name-only", "--full-tree", tree]);
        &untracked & &listed
    }

    fn note(&mut self, deed: Deed, files: BTreeSet<String>) {
        self.harms.push(Harm::new(&self.root, deed, files));
    }

    /// `narrower` is the subcommand and options that do the same to given files.
    fn note_narrowable(&mut self, deed: Deed, files: BTreeSet<String>, narrower: &[&str]) {
        let words = [&["git"], narrower, &["--"]].concat();
        let mut harm = Harm::new(&self.root, deed, files);
        let mut calls = self.earlier.iter().filter_map(GitCall::of);
        harm.follows_add = narrower.first() != Some(&"clean")
            && calls.any(|call| matches!(call.subcommand.as_str(), "add" | "stage"));
        self.harms.push(harm.narrowed_by(words));
    }

    fn ask(&self, question: &[&str]) -> Option<String> {
        Git::reading(self.directory).args(question).run().ok()
    }

    /// The names in an answer that separates them with NUL.
    fn list(&self, question: &[&str]) -> BTreeSet<String> {
        let answer = self.ask(question).unwrap_or_default();
        answer.split_terminator('\0').map(str::to_owned).collect()
    }

    /// The id of the tree that a revision has.
    fn tree(&self, revision: &str) -> Option<String> {
        let revision = if revision == "-" { "@{-1}" } else { revision };
        let name = format!("{revision}^{{tree}}");
        let id = self.ask(&["rev-parse", "--verify", "-q", "--end-of-options", &name])?;
        Some(id.trim().to_owned())
    }

    /// A setting that is true or false, from the line itself or else from git's files.
    fn setting(&self, key: &str) -> Option<bool> {
        let mut settings = self.call.settings.iter().rev();
        let value = match settings.find(|(name, _)| name.eq_ignore_ascii_case(key)) {
            Some((_, value)) => value.literal()?.to_owned(),
            None => self.ask(&["config", "--get", key])?,
        };
        let value = value.trim().to_ascii_lowercase();
        Some(!matches!(value.as_str(), "false" | "no" | "off" | "0"))
    }

    fn operand(&self, at: usize) -> Option<&str> {
        self.given.operands.get(at)?.literal()
    }

    /// A command in the same folder, to resolve words that are no pathspecs.
    fn command(&self) -> Command {
        Command {
            directory: Some(self.directory.to_owned()),
            ..Command::default()
        }
    }
}
