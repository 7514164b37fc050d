//! What has become of changes since they were reported: committed, rebased, pushed, undone or gone.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use leasehold_api::protection::Change;
use leasehold_git::Repository;

use super::aside::AWAY;
use super::landed::{file, landings};
use super::ledger::{Ledger, LocalChange};
use super::observe::{Observed, observe, was_written_since, with_pushes};

/// The news of `earlier`, which were all made in the checkout at `root`.
pub fn refresh(
    ledger: &Ledger,
    root: &Path,
    earlier: Vec<LocalChange>,
) -> io::Result<Vec<Observed>> {
    let Some(repository) = Repository::open(root) else {
        return Ok(earlier.iter().map(withdrawn).collect());
    };
    let (committed, uncommitted): (Vec<_>, Vec<_>) =
        (earlier.into_iter()).partition(|old| old.change.commit.is_some());
    let mut branches = BTreeSet::from_iter(committed.iter().map(|it| it.change.branch.clone()));
    branches.retain(|branch| repository.has_branch(branch));
    let (committed, orphans): (Vec<_>, Vec<_>) =
        (committed.into_iter()).partition(|old| branches.contains(&old.change.branch));
    let mut news = without_branch(&repository, orphans)?;

    let branch = repository.branch();
    let commits = committed
        .iter()
        .filter_map(|old| old.change.commit.as_ref());
    let left = repository.not_in("HEAD", commits)?;
    let (mut open, committed): (Vec<_>, Vec<_>) = committed.into_iter().partition(|old| {
        old.change.branch == branch && (old.change.commit.iter()).any(|it| left.contains(it))
    });
    open.extend(disturbed(&repository, uncommitted)?);
    news.extend(look_again(ledger, &repository, &open)?);
    let pushed = with_pushes(&repository, committed)?.into_iter();
    news.extend(pushed.filter(|observed| observed.is_final));
    Ok(news)
}

fn withdrawn(old: &LocalChange) -> Observed {
    let mut local = old.clone();
    local.change.blob = local.change.base.clone();
    Observed {
        local,
        is_final: true,
    }
}

/// Withdraws the commits of deleted branches. What the present branch has of them, after a merge or
/// a new name, becomes that branch's.
fn without_branch(repository: &Repository, orphans: Vec<LocalChange>) -> io::Result<Vec<Observed>> {
    let mut news = Vec::from_iter(orphans.iter().map(withdrawn));
    let head = repository.head();
    if let Some(tip) = &head.commit {
        let changes = Vec::from_iter(orphans.iter().map(|old| &old.change));
        let found = landings(repository, &changes, tip)?;
        let moved = orphans
            .into_iter()
            .zip(found)
            .filter_map(|(mut local, at)| {
                local.change.commit = Some(at?);
                local.change.branch = head.branch.clone();
                Some(local)
            });
        news.extend(with_pushes(repository, moved.collect())?);
    }
    Ok(news)
}

/// Those of these uncommitted changes that may no longer be as reported. It reads no file.
fn disturbed(repository: &Repository, all: Vec<LocalChange>) -> io::Result<Vec<LocalChange>> {
    let head = repository.head();
    let (mut open, mut quiet) = (Vec::new(), BTreeMap::<_, Vec<LocalChange>>::new());
    for old in all {
        let path = repository.root.join(file(&old.change));
        let is_untouched = match old.change.blob {
            Some(_) => old.read_at.is_some_and(|at| !was_written_since(&path, at)),
            None => path.symlink_metadata().is_err(),
        };
        if is_untouched && old.away_until.is_none() && old.change.branch == head.branch {
            quiet.entry(old.watch.commit.clone()).or_default().push(old);
        } else {
            open.push(old);
        }
    }
    let ignored = ignored(repository, quiet.values().flatten().map(|old| &old.change));
    for (start, quiet) in quiet {
        let mut committed = BTreeSet::new();
        if start != head.commit {
            let [from, to] = [&start, &head.commit].map(|it| repository.tree(it.as_deref()));
            let differences = repository.differences(&["diff-tree", &from?, &to?], &[], "")?;
            committed.extend(differences.into_iter().map(|it| it.path));
        }
        open.extend(quiet.into_iter().filter(|old| {
            committed.contains(file(&old.change)) || ignored.contains(&old.change.path)
        }));
    }
    Ok(open)
}

/// The paths of those new files that git has since been told to ignore.
fn ignored<'a>(
    repository: &Repository,
    changes: impl Iterator<Item = &'a Change>,
) -> BTreeSet<String> {
    let new = changes.filter(|change| change.base.is_none());
    let input: String = new.flat_map(|change| [&change.path, "\0"]).collect();
    if input.is_empty() {
        return BTreeSet::new();
    }
    // Git fails if none is ignored. With the index, it would search that for each path.
    let found = repository.run(&["check-ignore", "--no-index", "-z", "--stdin"], &input);
    let found = found.unwrap_or_default();
    found.split_terminator('\0').map(str::to_owned).collect()
}

fn look_again(
    ledger: &Ledger,
    repository: &Repository,
    open: &[LocalChange],
) -> io::Result<Vec<Observed>> {
    let now = observe(&Vec::from_iter(open.iter().map(|old| old.watch.clone())))?;
    let slots = BTreeMap::from_iter(now.iter().map(|new| (new.local.change.slot(), new)));
    let paths = BTreeSet::from_iter(now.iter().map(|new| &new.local.change.path));
    let missing = open.iter().map(|old| &old.change);
    let missing = missing.filter(|it| it.commit.is_none() && !slots.contains_key(&it.slot()));
    let stashed = stashed(repository, &Vec::from_iter(missing))?;
    let (mut news, mut known) = (Vec::new(), BTreeSet::new());
    for old in open {
        match slots.get(&old.change.slot()) {
            Some(new) if new.local.change == old.change && old.away_until.is_none() => {
                // The server needs no word, but the next look can start from this one.
                ledger.note(&new.local, new.is_final);
                known.insert(old.change.slot());
            }
            Some(_) => {}
            None if old.change.commit.is_some() => news.push(Observed {
                local: old.clone(),
                is_final: true,
            }),
            None if stashed.contains(&old.change.path) => {}
            None => {
                let mut gone = withdrawn(old);
                match old.away_until {
                    _ if paths.contains(&old.change.path) => {}
                    Some(until) if until > SystemTime::now() => continue,
                    Some(_) => {}
                    // It may only be set aside, so it is watched a little longer.
                    None => {
                        gone.local.away_until = Some(SystemTime::now() + AWAY);
                        gone.is_final = false;
                    }
                }
                news.push(gone);
            }
        }
    }
    let is_news = |new: &Observed| !known.contains(&new.local.change.slot());
    news.extend(now.into_iter().filter(is_news));
    Ok(news)
}

/// The paths of those changes that the newest stash holds, so that they may well come back.
fn stashed(repository: &Repository, changes: &[&Change]) -> io::Result<BTreeSet<String>> {
    const STASHES: [&str; 2] = ["refs/stash", "refs/stash^3"];
    if changes.is_empty() || repository.object_id(STASHES[0]).is_none() {
        return Ok(BTreeSet::new());
    }
    let asked = || changes.iter().flat_map(|it| STASHES.map(|at| (at, *it)));
    let input: String = asked()
        .map(|(stash, change)| format!("{stash}:{}\n", change.path))
        .collect();
    let ids = repository.run(&["cat-file", "--batch-check=%(objectname)"], &input)?;
    Ok(asked()
        .zip(ids.lines())
        .filter(|((_, change), id)| change.blob.as_deref() == Some(id))
        .map(|((_, change), _)| change.path.clone())
        .collect())
}
