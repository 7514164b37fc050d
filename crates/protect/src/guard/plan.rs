//! Works out what a shell line's commits would take, before it runs and without changing anything.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use leasehold_client::checkout;

use super::rehearsal::Rehearsal;
use super::{Paths, Taken};
use crate::shell::{self, Arguments, Command, GitCall, Script};

const COMMITTING: [&str; 7] = [
    "commit",
    "merge",
    "cherry-pick",
    "revert",
    "am",
    "rebase",
    "pull",
];
const JJ_COMMITTING: [&str; 6] = ["commit", "ci", "describe", "desc", "squash", "new"];

pub struct Planned<'a> {
    pub command: &'a Command,
    pub root: PathBuf,
    pub taken: Taken,
}

/// The line's commits in the checkout at `home`, and in any other that is guarded.
pub fn commits<'a>(script: &'a Script, home: &Path) -> Vec<Planned<'a>> {
    let commands = &script.commands;
    let mut by_root = BTreeMap::new();
    for (at, command) in commands.iter().enumerate() {
        if let Some(root) = commit_directory(command).as_deref().and_then(root_of)
            && is_guarded(&root, home)
        {
            by_root.insert(root, at);
        }
    }
    let mut planned = Vec::new();
    for (root, last) in by_root {
        let Some(mut rehearsal) = Rehearsal::start(&root) else {
            continue;
        };
        let is_here = |directory: &PathBuf| root_of(directory).as_ref() == Some(&root);
        for command in &commands[..=last] {
            command
                .writes()
                .iter()
                .for_each(|write| rehearsal.write(write));
            let taken = if let Some(call) = GitCall::of(command) {
                let directory = call.directory.clone().filter(is_here);
                if directory.is_some() && call.subcommand == "init" {
                    // What follows may be meant for a repository that is not there yet.
                    break;
                }
                directory.and_then(|directory| rehearsal.git(&call, &directory))
            } else {
                let directory = commit_directory(command).filter(is_here);
                directory.map(|directory| jj_commit(&mut rehearsal, command, &directory).into())
            };
            planned.extend(taken.map(|taken| Planned {
                command,
                root: root.clone(),
                taken,
            }));
        }
    }
    planned
}

/// Whether it is the checkout at `home`, another of its repository, or one that is set up.
pub fn is_guarded(root: &Path, home: &Path) -> bool {
    let Some(home) = root_of(home) else {
        return checkout::is_set_up(root);
    };
    let is_worktree = || {
        let ours = leasehold_git::common_directory(&home);
        ours.is_some() && ours == leasehold_git::common_directory(root)
    };
    root == home || checkout::is_set_up(root) || is_worktree()
}

/// The root of the checkout around a folder that exists, with no symlink in it.
pub fn root_of(directory: &Path) -> Option<PathBuf> {
    Some(checkout::root_of(&dunce::canonicalize(directory).ok()?).to_owned())
}

/// Where this command makes a commit, if it does.
fn commit_directory(command: &Command) -> Option<PathBuf> {
    if let Some(call) = GitCall::of(command) {
        return call
            .directory
            .filter(|_| COMMITTING.contains(&call.subcommand.as_str()));
    }
    let arguments = jj_arguments(command)?;
    if !JJ_COMMITTING.contains(&arguments.operands.first()?.literal()?)
        || arguments.has("-h --help")
    {
        return None;
    }
    match arguments.values("-R --repository").last() {
        Some(word) => shell::folder(command.directory.as_deref(), word),
        None => command.directory.clone(),
    }
}

fn jj_arguments(command: &Command) -> Option<Arguments> {
    let valued =
        "-R --repository -m --message -r --revision -f --from -t --into --to --config --color";
    (command.program()? == "jj").then(|| Arguments::read(command.arguments(), valued))
}

/// jj has no index: its working copy is the commit, with every file that is not ignored.
fn jj_commit(rehearsal: &mut Rehearsal, command: &Command, directory: &Path) -> Paths {
    let operands = jj_arguments(command).unwrap_or_default().operands;
    let files = match operands.split_first() {
        Some((name, files)) if matches!(name.literal(), Some("commit" | "ci" | "squash")) => files,
        _ => &[],
    };
    rehearsal.add(directory, files, true);
    rehearsal.commit_only(directory, files)
}
