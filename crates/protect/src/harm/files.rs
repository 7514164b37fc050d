//! The harm of redirects, and of the common tools that write files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::places::{Places, is_folder, real};
use super::{Deed, Harm};
use crate::shell::{Arguments, Change, Command, Word, Write};

pub(super) fn harms(command: &Command, places: &mut Places<'_>) -> Vec<Harm> {
    let mut harms = of_writes(&command.redirected_writes(), false, places);
    let given = Arguments::read(command.arguments(), "-t --target-directory -S --suffix");
    match command.program() {
        _ if given.has("--help --version") => {}
        Some("cp") => harms.extend(of_transfer(command, &given, false, places)),
        Some("mv") => harms.extend(of_transfer(command, &given, true, places)),
        _ => {
            let writes = command.program_writes();
            let is_recursive = given.has("-r -R --recursive");
            for harm in of_writes(&writes, is_recursive, places) {
                let narrower = without_files(command, &writes);
                let narrower = narrower.filter(|_| !harm.concerns_everyone());
                harms.push(Harm { narrower, ..harm });
            }
        }
    }
    harms
}

fn of_writes(writes: &[Write], is_recursive: bool, places: &mut Places<'_>) -> Vec<Harm> {
    let mut harms = Vec::new();
    let mut found = BTreeMap::<_, BTreeSet<String>>::new();
    for write in writes {
        let (deed, path) = match write.change {
            Change::Append => continue,
            Change::Edit => (Deed::Rewrite, real(&write.path)),
            // Opening a symlink opens its target.
            Change::Overwrite => (Deed::Overwrite, dunce::canonicalize(&write.path).ok()),
            Change::Delete => (Deed::Delete, real(&write.path)),
        };
        let takes_folders = deed == Deed::Delete && is_recursive;
        let Some(path) = path.filter(|path| takes_folders || !is_folder(path)) else {
            continue;
        };
        if deed == Deed::Delete {
            harms.extend(removals(&path, places));
        }
        if let Some((root, files)) = places.changed_under(&path) {
            found.entry((root, deed)).or_default().extend(files);
        }
    }
    let found = found.into_iter();
    harms.extend(found.map(|((root, deed), files)| Harm::new(&root, deed, files)));
    harms
}

fn removals(folder: &Path, places: &mut Places<'_>) -> Vec<Harm> {
    let roots = places.checkouts_in(folder);
    roots.iter().map(|root| places.removal_of(root)).collect()
}

/// The command's words other than the files that it writes, if all are known.
fn without_files(command: &Command, writes: &[Write]) -> Option<Vec<String>> {
    // What `tee` writes comes from another command.
    if command.program()? == "tee" {
        return None;
    }
    let written: BTreeSet<&PathBuf> = writes.iter().map(|write| &write.path).collect();
    let is_file = |word: &&Word| {
        let paths = command.paths([*word]);
        paths.iter().any(|path| written.contains(path))
    };
    let kept = command.words.iter().filter(|word| !is_file(word));
    kept.map(|word| word.literal().map(str::to_owned)).collect()
}

/// `cp`, or with `is_move` either `mv` or `git mv`.
pub(super) fn of_transfer(
    command: &Command,
    given: &Arguments,
    is_move: bool,
    places: &mut Places<'_>,
) -> Vec<Harm> {
    let takes_folders = is_move || given.has("-r -R --recursive -a --archive");
    let overwrites = !given.has("-n --no-clobber -i --interactive");
    let mut harms = Vec::new();
    for (from, to) in command.moves(given) {
        if (is_folder(&from) && !takes_folders) || (!overwrites && to.is_file()) {
            continue;
        }
        let target = if is_move {
            real(&to)
        } else {
            dunce::canonicalize(&to).ok()
        };
        if let Some(target) = target.filter(|_| overwrites)
            && let Some((root, mut files)) = places.changed_under(&target)
        {
            // Folders are merged, so only a file that the source has too is replaced.
            files.retain(|name| match root.join(name).strip_prefix(&target) {
                Ok(within) => within.as_os_str().is_empty() || from.join(within).exists(),
                Err(_) => false,
            });
            harms.push(Harm::new(&root, Deed::Overwrite, files));
        }
        if let Some(source) = real(&from).filter(|_| is_move) {
            harms.extend(removals(&source, places));
            let moved = places.changed_under(&source);
            harms.extend(moved.map(|(root, files)| Harm::new(&root, Deed::Move, files)));
        }
    }
    harms
}
