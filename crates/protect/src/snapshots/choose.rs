//! Chooses the versions that a restore brings back.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use leasehold_api::text::quoted;
use leasehold_api::{Outcome, Status};

use super::history::is_under;
use super::journal::{Snapshot, Source};
use super::{Store, Version, disk};

/// Notes this close together were left by one run of a hook.
const ONE_HOOK: Duration = Duration::from_secs(5);

/// What is to be at each path.
pub type Plan = BTreeMap<String, Version>;

/// A path's versions, newest first.
type History<'a> = Vec<(&'a Snapshot, &'a Version)>;

impl Store {
    /// The files to write for `restore PATH... --from ID`. Those that are right already are left out.
    pub fn choose(&self, paths: &[String], from: Option<&str>) -> Result<Plan, Outcome> {
        let snapshots = self.snapshots().map_err(|cause| self.failure(&cause))?;
        let mut plan = Plan::new();
        if let Some(id) = from {
            let position = snapshots
                .iter()
                .rposition(|snapshot| snapshot.id.eq_ignore_ascii_case(id.trim()))
                .ok_or_else(|| not_found(format!("No snapshot has the id {}", quoted(id))))?;
            let (snapshot, earlier) = (&snapshots[position], &snapshots[..position]);
            if paths.is_empty() {
                plan = snapshot.files.clone();
            }
            for path in paths {
                plan.extend(as_of(snapshot, earlier, path)?);
            }
            plan.retain(|path, version| self.on_disk(path).as_ref() != Some(version));
        } else {
            let visible = self.visible(&snapshots);
            for path in paths {
                plan.extend(self.newest_different(&visible, path)?);
            }
        }
        Ok(plan)
    }

    /// It never chooses a deletion. A folder's other files may be in good order, so there it takes
    /// only those that lack their newest version, and those that the last command replaced.
    fn newest_different(&self, snapshots: &[&Snapshot], within: &str) -> Result<Plan, Outcome> {
        let mut histories = BTreeMap::<&String, History<'_>>::new();
        for snapshot in snapshots.iter().rev() {
            for (path, version) in &snapshot.files {
                if is_under(path, within) && version.blob().is_some() {
                    histories.entry(path).or_default().push((snapshot, version));
                }
            }
        }
        if histories.is_empty() {
            return Err(not_found(format!("Nothing is saved of {}", named(within))));
        }
        let replaced = last_replaced(snapshots, within);

        let (mut plan, here) = (Plan::new(), self.checkout());
        for (path, mut history) in histories {
            // What was on this checkout's disk comes first. A note or the index repeats older work.
            history.sort_by_key(|(it, _)| (it.checkout != here, it.source != Source::Disk));
            let current = self.on_disk(path);
            let depth = if path == within || replaced.contains(path) {
                history.len()
            } else {
                1
            };
            let mut versions = history[..depth].iter().map(|(_, version)| *version);
            if let Some(version) = versions.find(|version| Some(*version) != current.as_ref()) {
                plan.insert(path.clone(), version.clone());
            }
        }
        Ok(plan)
    }

    /// It is `None` for what cannot be saved.
    fn on_disk(&self, path: &str) -> Option<Version> {
        let Some(file) = disk::find(&self.root, path).ok()? else {
            return Some(Version::Deleted);
        };
        let read = disk::read(&self.root.join(path), &file, self.limits.file_bytes);
        read.ok().map(|(version, _)| version)
    }

    pub fn failure(&self, cause: &io::Error) -> Outcome {
        let folder = self.folder.display();
        let message = format!("The snapshots in {folder} cannot be used: {cause}.");
        Outcome::failure(Status::Unavailable, message)
    }
}

/// The files that the last command to change anything here replaced. It leaves a note for each author.
fn last_replaced<'a>(snapshots: &[&'a Snapshot], within: &str) -> BTreeSet<&'a String> {
    let mut notes = (snapshots.iter().rev())
        .filter(|snapshot| snapshot.source == Source::Note && snapshot.before.is_some())
        .filter(|snapshot| snapshot.files.keys().any(|path| is_under(path, within)))
        .peekable();
    let Some(&&last) = notes.peek() else {
        return BTreeSet::new();
    };
    notes
        .take_while(|note| note.before == last.before && note.at + ONE_HOOK >= last.at)
        .flat_map(|note| note.files.keys())
        .collect()
}

/// The snapshot's own files at or under `path`, else the version that this file had by then.
fn as_of(snapshot: &Snapshot, earlier: &[Snapshot], path: &str) -> Result<Plan, Outcome> {
    let mut own = snapshot.files.clone();
    own.retain(|file, _| is_under(file, path));
    if !own.is_empty() {
        return Ok(own);
    }
    let source = match snapshot.source {
        Source::Index => Source::Index,
        Source::Disk | Source::Note => Source::Disk,
    };
    (earlier.iter().rev())
        .filter(|it| it.checkout == snapshot.checkout && it.source == source)
        .find_map(|it| it.files.get(path))
        .map(|version| Plan::from([(path.to_owned(), version.clone())]))
        .ok_or_else(|| {
            let id = &snapshot.id;
            not_found(format!("Snapshot {id} has nothing of {}", named(path)))
        })
}

fn named(path: &str) -> String {
    quoted(if path.is_empty() { "." } else { path })
}

fn not_found(problem: String) -> Outcome {
    let message = format!("{problem}. `leasehold snapshots` lists what is kept.");
    Outcome::failure(Status::NotFound, message)
}
