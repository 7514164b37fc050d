//! Which checkouts an edit or a command can change, and which of their files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use leasehold_client::checkout;

use super::ShellCommand;
use crate::shell::{self, Command, GitCall, Redirect};
use crate::work::Reach;

/// Each checkout costs a `git status`.
const CHECKOUTS_MAX: usize = 8;
const NAMED_MAX: usize = 1_000;
/// Programs that write no file. What changes while they run is somebody else's doing.
const READERS: &[&str] = &[
    ":", "[", "cat", "cd", "date", "diff", "du", "echo", "false", "grep", "head", "ls", "nl",
    "printf", "pwd", "rg", "sleep", "stat", "tail", "test", "true", "wc", "which",
];
const GIT_READERS: &[&str] = &[
    "blame",
    "diff",
    "grep",
    "log",
    "ls-files",
    "rev-parse",
    "show",
    "status",
];
const GIT_DISCARDERS: &[&str] = &[
    "checkout", "clean", "reset", "restore", "rm", "stash", "switch", "worktree",
];

/// The edited files, by the root of the checkout that each is in.
pub(super) fn of_edit(directory: &Path, paths: &[String]) -> BTreeMap<PathBuf, BTreeSet<String>> {
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for path in paths {
        let file = real(&directory.join(path));
        if let Some(root) = watched_root(directory, &file)
            && let Some(path) = within(&root, &file).filter(|path| !path.is_empty())
        {
            found.entry(root).or_default().insert(path);
        }
    }
    found
}

/// The working directory's checkout, and each other one that the line enters or names.
pub(super) fn of_command(directory: &Path, line: &ShellCommand) -> BTreeMap<PathBuf, Reach> {
    let start = line.directory.as_deref().unwrap_or(directory);
    let script = shell::read(&line.text, start);
    let commands = &script.commands;
    let is_harmless = script.unread.is_empty() && commands.iter().all(only_reads);
    let calls: Vec<GitCall> = commands.iter().filter_map(GitCall::of).collect();
    let writes = commands.iter().flat_map(Command::writes).take(NAMED_MAX);
    let written: Vec<PathBuf> = writes.map(|write| real(&write.path)).collect();

    let mut places = vec![directory.to_owned(), start.to_owned()];
    if !is_harmless {
        places.extend(commands.iter().filter_map(|it| it.directory.clone()));
        places.extend(calls.iter().filter_map(|it| it.directory.clone()));
        places.extend(written.iter().cloned());
        places.extend(commands.iter().flat_map(paths_in_arguments).take(NAMED_MAX));
        places.dedup();
    }
    let mut reaches = BTreeMap::new();
    for root in places.iter().filter_map(|it| watched_root(directory, it)) {
        if reaches.len() == CHECKOUTS_MAX {
            break;
        }
        reaches.entry(root).or_insert_with_key(|root| Reach {
            named: written.iter().filter_map(|it| within(root, it)).collect(),
            may_discard: (calls.iter()).any(|it| GIT_DISCARDERS.contains(&it.subcommand.as_str())),
            may_commit: line.text.contains("commit"),
            unstashes: calls.iter().any(unstashes),
            is_harmless,
        });
    }
    reaches
}

pub(super) fn fetches(directory: &Path, line: &ShellCommand) -> bool {
    let script = shell::read(&line.text, directory);
    let mut calls = script.commands.iter().filter_map(GitCall::of);
    calls.any(|call| matches!(call.subcommand.as_str(), "fetch" | "pull"))
}

fn unstashes(call: &GitCall) -> bool {
    let action = call.arguments.first().and_then(|word| word.literal());
    call.subcommand == "stash" && matches!(action, Some("pop" | "apply"))
}

fn only_reads(command: &Command) -> bool {
    let writes_file = command.redirects.iter().any(|redirect| match redirect {
        Redirect::Overwrite(file) | Redirect::Append(file) => file.literal() != Some("/dev/null"),
        Redirect::Read(_) | Redirect::Text(_) => false,
    });
    let mut arguments = command.arguments().iter().filter_map(|word| word.literal());
    let is_reader = match GitCall::of(command) {
        Some(call) => GIT_READERS.contains(&call.subcommand.as_str()),
        // A program that is given by its path may be the project's own script, such as `./test`.
        None => (command.words.first().and_then(|word| word.literal()))
            .is_some_and(|program| READERS.contains(&program)),
    };
    is_reader && !writes_file && !arguments.any(|word| word.starts_with("--output"))
}

fn paths_in_arguments(command: &Command) -> Vec<PathBuf> {
    let words = command.arguments().iter();
    command.paths(words.filter(|word| word.literal().is_some_and(|text| text.contains('/'))))
}

/// The root of the git checkout round `place`, if it belongs to the working directory's repository
/// or is set up itself.
fn watched_root(directory: &Path, place: &Path) -> Option<PathBuf> {
    let root = dunce::canonicalize(checkout::root_of(place)).ok()?;
    leasehold_git::own_directory(&root)?;
    let ours = leasehold_git::common_directory(checkout::root_of(directory));
    let is_watched =
        |root: &Path| leasehold_git::common_directory(root) == ours || checkout::is_set_up(root);
    (is_watched(&root) || checkout::superprojects(&root).any(is_watched)).then_some(root)
}

/// The path with its symlinks followed, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|start| {
        let mut real = dunce::canonicalize(start).ok()?;
        real.extend(path.strip_prefix(start).ok()?);
        Some(real)
    });
    resolved.unwrap_or_else(|| path.to_owned())
}

/// A path as git names it.
fn within(root: &Path, path: &Path) -> Option<String> {
    let parts = path.strip_prefix(root).ok()?.iter();
    let parts: Option<Vec<&str>> = parts.map(|part| part.to_str()).collect();
    parts
        .filter(|it| !it.contains(&".."))
        .map(|it| it.join("/"))
}
