//! Whether a change is in a commit: by merge, rebase or squash, whatever else touched the file.

mod delta;
mod history;
mod lines;

use std::collections::BTreeSet;
use std::io;

use leasehold_api::protection::Change;
use leasehold_git::Repository;

pub(super) use self::delta::add_deltas;
use self::history::Step;
use self::lines::Texts;

/// A file's newest versions, in which a change's lines are looked for.
const COMPARED_MAX: usize = 30;

/// For each change, the commit that brought it into `tip`. A few runs of git serve for all.
///
/// Only a change's `path`, `base`, `blob`, `commit` and `delta` count. One that was mixed with other
/// edits is found by its delta, or else if this repository has both of its blobs.
pub fn landings(
    repository: &Repository,
    changes: &[&Change],
    tip: &str,
) -> io::Result<Vec<Option<String>>> {
    let present = repository.present(changes.iter().filter_map(|it| it.commit.as_ref()))?;
    let unmerged = repository.not_in(tip, present.iter())?;
    let merged = |change: &&Change| {
        let commit = change.commit.clone();
        commit.filter(|commit| present.contains(commit) && !unmerged.contains(commit))
    };
    let mut found: Vec<Option<String>> = changes.iter().map(merged).collect();

    let open = changes.iter().zip(&found).filter(|(_, at)| at.is_none());
    let paths: BTreeSet<&str> = open.map(|(change, _)| file(change)).collect();
    let history = history::read(repository, tip, &Vec::from_iter(paths))?;
    let mut mixed = Vec::new();
    for (change, at) in changes.iter().zip(&mut found) {
        if at.is_some() {
            continue;
        }
        // Content from before the change's own start is no sign of it: it may be a revert.
        let steps = history.get(file(change)).into_iter().flatten();
        let steps: Vec<&Step> = steps.take_while(|step| step.after != change.base).collect();
        match steps.iter().rfind(|step| step.after == change.blob) {
            Some(step) => *at = Some(step.commit.clone()),
            None if steps.is_empty() => {}
            None => mixed.push((change, at, steps)),
        }
    }

    let blobs = mixed.iter().flat_map(|(change, _, steps)| {
        let steps = steps.iter().take(COMPARED_MAX);
        let versions = steps.flat_map(|step| [&step.before, &step.after]);
        [&change.base, &change.blob].into_iter().chain(versions)
    });
    let texts = Texts::read(repository, blobs.flatten())?;
    for (change, at, steps) in mixed {
        let steps = &steps[..steps.len().min(COMPARED_MAX)];
        let step = match delta::last_of_run(&texts, change, steps) {
            None => texts.first_with(repository, change, steps)?,
            found => found,
        };
        *at = step.map(|step| step.commit.clone());
    }
    Ok(found)
}

/// A change's path as git writes it.
pub(super) fn file(change: &Change) -> &str {
    change.path.strip_prefix("./").unwrap_or(&change.path)
}
