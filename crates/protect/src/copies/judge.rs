//! Decides which of others' changes a checkout lacks, and how it can get them.

use std::collections::BTreeSet;
use std::io;

use leasehold_api::protection::{Change, Recorded, StaleRow, StaleState};
use leasehold_core::Resource;
use leasehold_git::Repository;

/// Commits that are searched for a change's content, which a rebase or a squash keeps.
const HISTORY_MAX: &str = "-2000";
/// Changes that are looked for on their branch, which takes a few runs of git each.
const LOOKED_UP_MAX: usize = 20;

pub struct Stale {
    record: Recorded,
    state: StaleState,
}

fn file(change: &Change) -> &str {
    change.path.strip_prefix("./").unwrap_or(&change.path)
}

impl Stale {
    pub fn is_decided(&self) -> bool {
        self.state != StaleState::Unknown
    }

    pub fn overlaps(&self, resource: &Resource) -> bool {
        Resource::path(&self.record.change.path).is_ok_and(|changed| changed.overlaps(resource))
    }

    pub fn row(&self) -> StaleRow {
        let Recorded {
            change, changed_by, ..
        } = &self.record;
        // Only a checked object id goes into the command, never a name that another agent chose.
        let merge = format!(
            "git merge {}",
            change
                .commit
                .as_deref()
                .and_then(|id| id.get(..12))
                .unwrap_or_default()
        );
        let fetch = format!("git fetch origin && {merge}");
        let abandoned = "If it was abandoned, `leasehold stale --dismiss PATH` clears this.";
        let (command, advice) = match self.state {
            StaleState::Fetched => (
                Some(&merge),
                format!("Before editing, run `{merge}`. {abandoned}"),
            ),
            StaleState::Pushed => (
                Some(&fetch),
                format!("Before editing, run `{fetch}`. {abandoned}"),
            ),
            StaleState::Unpushed => (
                None,
                format!(
                    "It is not pushed yet. Once it is, run `{fetch}` before editing. {abandoned}"
                ),
            ),
            StaleState::Uncommitted => (
                None,
                format!(
                    "It is not committed yet. Ask for it, or edit other files first. {abandoned}"
                ),
            ),
            StaleState::Unknown => (
                None,
                "Your copy could not be checked against it. Fetch, or ask, before editing."
                    .to_owned(),
            ),
        };
        StaleRow {
            path: file(change).to_owned(),
            changed_by: changed_by.clone(),
            branch: change.branch.clone(),
            commit: change.commit.clone(),
            state: self.state,
            command: command.cloned(),
            advice,
        }
    }
}

/// The changes that this copy lacks, or may lack.
pub fn judge(repository: &Repository, mut records: Vec<Recorded>) -> Vec<Stale> {
    // The server's word is not taken for what goes into git's arguments.
    records.retain(|record| {
        record.change.is_well_formed() && Resource::path(&record.change.path).is_ok()
    });
    let (lapsed, known): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.lapsed);
    let unknown = |record| Stale {
        record,
        state: StaleState::Unknown,
    };
    let mut stale =
        lacking(repository, &known).unwrap_or_else(|_| known.into_iter().map(unknown).collect());
    for record in lapsed {
        let Ok(held) = Resource::path(&record.change.path) else {
            continue;
        };
        if !stale.iter().any(|known| {
            known.record.change.checkout == record.change.checkout && known.overlaps(&held)
        }) {
            stale.push(unknown(record));
        }
    }
    // A worktree, or a clone that has fetched, may know more than the copy last reported.
    for entry in stale
        .iter_mut()
        .filter(|entry| entry.record.change.commit.is_none())
        .take(LOOKED_UP_MAX)
    {
        if let Some(commit) = on_its_branch(repository, &entry.record) {
            entry.record.change.commit = Some(commit);
            entry.state = StaleState::Fetched;
        }
    }
    stale
}

fn lacking(repository: &Repository, records: &[Recorded]) -> io::Result<Vec<Stale>> {
    let head = repository.head().commit;
    let present = repository.present(
        records
            .iter()
            .filter_map(|record| record.change.commit.as_ref()),
    )?;
    let mut unmerged = head.as_ref().map_or(Ok(present.clone()), |head| {
        repository.not_in(head, present.iter())
    })?;
    // A merge that has stopped at a conflict can only be finished by editing the file.
    if !unmerged.is_empty()
        && let Some(theirs) = repository.object_id("MERGE_HEAD")
    {
        let beyond = repository.not_in(&theirs, unmerged.iter())?;
        unmerged.retain(|commit| beyond.contains(commit));
    }
    let is_merged = |commit: &String| present.contains(commit) && !unmerged.contains(commit);
    let mut open: Vec<&Recorded> = records
        .iter()
        .filter(|record| !record.change.commit.as_ref().is_some_and(is_merged))
        .collect();

    let on_disk = repository.blobs_on_disk(open.iter().map(|record| file(&record.change)))?;
    open.retain(|record| on_disk.get(file(&record.change)) != record.change.blob.as_ref());

    if let Some(head) = head
        && !open.is_empty()
    {
        let paths: Vec<&str> = open
            .iter()
            .map(|record| file(&record.change))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        // A squash or a cherry-pick that has stopped at a conflict also needs the file edited.
        let in_conflict = repository.run_on(&["ls-files", "--unmerged"], &paths, "")?;
        let commits = repository.run(&["rev-list", HISTORY_MAX, &head], "")?;
        let history = repository.differences(
            &["diff-tree", "--stdin", "--root", "--no-commit-id"],
            &paths,
            &commits,
        )?;
        open.retain(|Recorded { change, .. }| {
            // Newest first. Content from before the change's own start is no sign of it: it may be
            // a revert.
            let versions = history
                .iter()
                .filter(|version| version.path == file(change))
                .map(|version| &version.after);
            !versions
                .take_while(|blob| **blob != change.base)
                .any(|blob| *blob == change.blob)
                && !change
                    .blob
                    .as_ref()
                    .is_some_and(|blob| in_conflict.contains(blob))
        });
    }
    let state = |change: &Change| match &change.commit {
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
    Ok(open
        .into_iter()
        .map(|record| Stale {
            state: state(&record.change),
            record: record.clone(),
        })
        .collect())
}

/// The commit that holds this change on its branch, if this repository has it and has not merged
/// it.
fn on_its_branch(
    repository: &Repository,
    Recorded { change, lapsed, .. }: &Recorded,
) -> Option<String> {
    ["refs/heads", "refs/remotes/origin"]
        .iter()
        .find_map(|refs| {
            let tip = format!("{refs}/{}", change.branch);
            let commit = repository.line(&[
                "--literal-pathspecs",
                "rev-list",
                "-1",
                &tip,
                "^HEAD",
                "--",
                file(change),
            ])?;
            let blob = || repository.object_id(&format!("{commit}:{}", file(change)));
            (*lapsed || blob() == change.blob).then_some(commit)
        })
}
