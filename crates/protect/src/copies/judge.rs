//! Decides which of others' changes a checkout lacks, and where it can get them.

use std::collections::BTreeSet;
use std::io;

use leasehold_api::protection::{Change, Recorded, StaleState};
use leasehold_client::checkout::OnBranches;
use leasehold_core::Resource;
use leasehold_git::Repository;

use super::landed::{file, landings};
use crate::sources::{Source, Sources};

/// Changes that are looked for on their branch, which takes a few runs of git each.
const LOOKED_UP_MAX: usize = 20;

pub struct Stale {
    pub record: Recorded,
    pub state: StaleState,
    /// The upstream or base branch that has the change, or will have it.
    pub source: Option<Source>,
    /// The source has it, as last fetched.
    pub has_landed: bool,
}

impl Stale {
    pub fn is_decided(&self) -> bool {
        self.state != StaleState::Unknown
    }

    pub fn overlaps(&self, resource: &Resource) -> bool {
        Resource::path(&self.record.change.path).is_ok_and(|changed| changed.overlaps(resource))
    }

    fn change(&self) -> &Change {
        &self.record.change
    }

    /// Whether merging the upstream or the base branch would bring it.
    fn can_be_had(&self) -> bool {
        self.has_landed || (self.source.is_some() && self.change().pushed)
    }
}

/// The changes that this copy lacks, or may lack.
pub fn judge(repository: &Repository, mut records: Vec<Recorded>, mode: OnBranches) -> Vec<Stale> {
    // The server's word is not taken for what goes into git's arguments. A server of release 0.1
    // keeps a commit that was withdrawn.
    records.retain(|Recorded { change, lapsed, .. }| {
        change.is_well_formed()
            && Resource::path(&change.path).is_ok()
            && (*lapsed || !change.is_undone())
    });
    if records.is_empty() {
        return Vec::new();
    }
    let sources = Sources::read(repository).unwrap_or_default();
    let unknown = |record: Recorded| Stale {
        source: sources.remote_of(&record.change.branch).cloned(),
        record,
        state: StaleState::Unknown,
        has_landed: false,
    };
    let (lapsed, known): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.lapsed);
    let all = || Vec::from_iter(known.iter().cloned().map(unknown));
    let mut stale = lacking(repository, &sources, all(), mode).unwrap_or_else(|_| all());
    if mode == OnBranches::Inform {
        stale.retain(Stale::can_be_had);
        return stale;
    }
    for record in lapsed {
        let Ok(held) = Resource::path(&record.change.path) else {
            continue;
        };
        let is_known = |it: &Stale| it.change().checkout == record.change.checkout;
        if !stale.iter().any(|it| is_known(it) && it.overlaps(&held)) {
            stale.push(unknown(record));
        }
    }
    // A worktree, or a clone that has fetched, may know more than the copy last reported.
    let uncommitted = stale.iter_mut().filter(|it| it.change().commit.is_none());
    for entry in uncommitted.take(LOOKED_UP_MAX) {
        if let Some((commit, tip)) = on_its_branch(repository, &entry.record) {
            let is_there = |source: &&Source| {
                source.branch == entry.record.change.branch && source.tip.as_ref() == Some(&tip)
            };
            if let Some(source) = sources.all.iter().find(is_there) {
                (entry.source, entry.has_landed) = (Some(source.clone()), true);
            }
            entry.record.change.commit = Some(commit);
            entry.state = StaleState::Fetched;
        }
    }
    stale
}

fn lacking(
    repository: &Repository,
    sources: &Sources,
    mut open: Vec<Stale>,
    mode: OnBranches,
) -> io::Result<Vec<Stale>> {
    let head = repository.head().commit;
    find_in_sources(repository, sources, head.as_deref(), &mut open)?;
    if mode == OnBranches::Inform {
        open.retain(Stale::can_be_had);
    }
    let on_disk = repository.blobs_on_disk(open.iter().map(|it| file(it.change())))?;
    open.retain(|it| on_disk.get(file(it.change())) != it.change().blob.as_ref());
    if let Some(head) = &head {
        drop_landed(repository, head, &mut open)?;
    }
    if open.is_empty() {
        return Ok(open);
    }
    // A merge, squash or cherry-pick that has stopped at a conflict needs the file edited.
    if let Some(theirs) = repository.object_id("MERGE_HEAD") {
        drop_landed(repository, &theirs, &mut open)?;
    }
    let paths = BTreeSet::from_iter(open.iter().map(|it| file(it.change())));
    let in_conflict = repository.run_on(&["ls-files", "--unmerged"], &Vec::from_iter(paths), "")?;
    open.retain(|it| !(it.change().blob.as_ref()).is_some_and(|blob| in_conflict.contains(blob)));

    let present = repository.present(open.iter().filter_map(|it| it.change().commit.as_ref()))?;
    for entry in &mut open {
        let change = &entry.record.change;
        entry.state = match &change.commit {
            None => StaleState::Uncommitted,
            Some(commit) if present.contains(commit) => StaleState::Fetched,
            // The commit may lie beyond the end of a shallow history.
            Some(_)
                if change.pushed
                    && repository.is_shallow()
                    && on_disk.get(file(change)) != change.base.as_ref() =>
            {
                StaleState::Unknown
            }
            Some(_) if change.pushed => StaleState::Pushed,
            Some(_) => StaleState::Unpushed,
        };
    }
    let dead = repository.not_in("--all", present.iter())?;
    follow_rewrites(repository, &dead, open)
}

/// Marks the changes that an upstream or base branch has, and gives each its commit there.
fn find_in_sources(
    repository: &Repository,
    sources: &Sources,
    head: Option<&str>,
    open: &mut [Stale],
) -> io::Result<()> {
    let tips = sources.all.iter().filter_map(|source| source.tip.as_ref());
    let mut ahead = match head {
        Some(head) => repository.not_in(head, tips.filter(|tip| *tip != head))?,
        None => tips.cloned().collect(),
    };
    for source in &sources.all {
        let Some(tip) = source.tip.as_ref().filter(|tip| ahead.remove(*tip)) else {
            continue;
        };
        let rest = Vec::from_iter(open.iter_mut().filter(|it| !it.has_landed));
        let changes = Vec::from_iter(rest.iter().map(|it| it.change()));
        let found = landings(repository, &changes, tip)?;
        for (entry, commit) in rest.into_iter().zip(found) {
            if commit.is_some() {
                entry.record.change.commit = commit;
                (entry.source, entry.has_landed) = (Some(source.clone()), true);
            }
        }
    }
    Ok(())
}

fn drop_landed(repository: &Repository, tip: &str, open: &mut Vec<Stale>) -> io::Result<()> {
    let changes = Vec::from_iter(open.iter().map(Stale::change));
    let mut found = landings(repository, &changes, tip)?.into_iter();
    open.retain(|_| found.next().flatten().is_none());
    Ok(())
}

/// A commit that no branch leads to was amended, rebased or abandoned. Its change counts only if
/// its branch still has it.
fn follow_rewrites(
    repository: &Repository,
    dead: &BTreeSet<String>,
    mut open: Vec<Stale>,
) -> io::Result<Vec<Stale>> {
    let is_dead = |it: &Stale| (it.change().commit.as_ref()).is_some_and(|id| dead.contains(id));
    let branches = open.iter().filter(|it| is_dead(it));
    let branches = BTreeSet::from_iter(branches.map(|it| it.change().branch.clone()));
    let branches = branches.iter().take(LOOKED_UP_MAX);
    for (branch, tip) in branches.flat_map(|it| tips_of(repository, it).map(move |tip| (it, tip))) {
        let is_its = |it: &&mut Stale| is_dead(it) && it.change().branch == *branch;
        let rest = Vec::from_iter(open.iter_mut().filter(is_its));
        let changes = Vec::from_iter(rest.iter().map(|it| it.change()));
        let found = landings(repository, &changes, &tip)?;
        for (entry, commit) in rest.into_iter().zip(found) {
            if commit.is_some() {
                entry.record.change.commit = commit;
            }
        }
    }
    open.retain(|it| !is_dead(it));
    Ok(open)
}

/// Where this repository has another copy's branch.
fn tips_of(repository: &Repository, branch: &str) -> impl Iterator<Item = String> {
    let places = ["refs/heads", "refs/remotes/origin"].into_iter();
    places.filter_map(move |refs| repository.object_id(&format!("{refs}/{branch}")))
}

/// The commit that holds this change on its branch, and that branch's tip, if this repository has
/// it and has not merged it.
fn on_its_branch(
    repository: &Repository,
    Recorded { change, lapsed, .. }: &Recorded,
) -> Option<(String, String)> {
    tips_of(repository, &change.branch).find_map(|tip| {
        let last = ["rev-list", "-1", &tip, "^HEAD", "--", file(change)];
        let commit = repository.line(&[&["--literal-pathspecs"], &last[..]].concat())?;
        let blob = || repository.object_id(&format!("{commit}:{}", file(change)));
        (*lapsed || blob() == change.blob).then_some((commit, tip))
    })
}
