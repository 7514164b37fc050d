//! Predicts a merge from two summaries, without the other side's contents.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use leasehold_api::conflicts::{FileChange, Hunk, Summary};
use leasehold_git::Git;

use super::meeting::{Kind, Meeting, merged_kind, origin};
use super::ranges::{self, Clash, Placed};
use super::scratch::Scratch;
use super::{diff, folders, summarise_commit};

/// Our change to a file, and theirs.
type Pair<'a> = (&'a FileChange, &'a FileChange);

/// How each file that both sides have changed will merge, in order of path. `root` is our checkout.
pub fn predict(root: &Path, own: &Summary, other: &Summary) -> Vec<Meeting> {
    let (mut pairs, collisions) = pair_up(own, other);
    let mut whole = Vec::from_iter(collisions.into_iter().map(|it| (it, Kind::AddAdd)));
    whole.extend((folders::pairs(root, own, other).into_iter()).map(|it| (it, Kind::Folder)));
    if pairs.is_empty() && whole.is_empty() {
        return Vec::new();
    }
    let history = History::read(root, own, other, &pairs);
    pairs.retain(|pair| !history.is_one_sided(*pair));
    let mut meetings = Vec::from_iter(pairs.iter().map(|pair| history.meet(*pair)));
    follow_attributes(root, &pairs, &mut meetings);
    for ((ours, theirs), kind) in whole {
        if !history.is_shared(ours) && !history.is_shared(theirs) {
            meetings.push(Meeting::of_whole(&ours.path, kind, theirs));
        }
    }
    meetings.sort_by_cached_key(|it| (it.path.clone(), Reverse(it.kind.is_conflict())));
    meetings.dedup_by(|later, first| later.path == first.path);
    meetings
}

/// The changes to one file of the base, and then different files that end at one path.
fn pair_up<'a>(own: &'a Summary, other: &'a Summary) -> (Vec<Pair<'a>>, Vec<Pair<'a>>) {
    let by_origin = BTreeMap::from_iter(other.files.iter().map(|it| (origin(it), it)));
    let by_path = BTreeMap::from_iter(other.files.iter().map(|it| (it.path.as_str(), it)));
    let (mut pairs, mut collisions) = (Vec::new(), Vec::new());
    for ours in &own.files {
        pairs.extend(by_origin.get(origin(ours)).map(|theirs| (ours, *theirs)));
        let Some(&theirs) = by_path.get(ours.path.as_str()) else {
            continue;
        };
        if origin(ours) == origin(theirs) {
            continue;
        }
        // A side that edits the path in place started after the rename had landed.
        let is_in_place = |file: &FileChange| file.old.is_some() && file.from.is_none();
        if is_in_place(ours) || is_in_place(theirs) {
            pairs.push((ours, theirs));
        } else if ours.new != theirs.new {
            collisions.push((ours, theirs));
        }
    }
    (pairs, collisions)
}

/// What this repository knows of how the two sides are related.
struct History {
    /// The changes in the commits that both have, by each file's path in the base. It is `None` if
    /// they cannot be read.
    shared: Option<BTreeMap<String, FileChange>>,
    /// One side counts its work from a commit of the other's.
    is_built_on: bool,
    /// The differences between the sides' versions of a file in their bases, in both directions.
    shifts: Vec<FileChange>,
}

impl History {
    fn read(root: &Path, own: &Summary, other: &Summary, pairs: &[Pair<'_>]) -> Self {
        let shared = match own.commits.iter().find(|id| other.commits.contains(id)) {
            Some(commit) => summarise_commit(root, &own.base, commit).ok(),
            None => Some(Summary::default()),
        };
        let by_origin = |file: FileChange| (origin(&file).to_owned(), file);
        Self {
            shared: shared.map(|it| it.files.into_iter().map(by_origin).collect()),
            is_built_on: own.commits.contains(&other.base) || other.commits.contains(&own.base),
            shifts: shifts(root, &own.base, pairs).unwrap_or_default(),
        }
    }

    fn shared_change(&self, file: &FileChange) -> Option<&FileChange> {
        self.shared.as_ref()?.get(origin(file))
    }

    /// Whether the change is all in commits that both sides have.
    fn is_shared(&self, file: &FileChange) -> bool {
        (self.shared_change(file)).is_some_and(|it| (&it.path, &it.new) == (&file.path, &file.new))
    }

    /// Whether one side has only what the other started from.
    fn is_one_sided(&self, (ours, theirs): Pair<'_>) -> bool {
        let precedes = |first: &FileChange, next: &FileChange| {
            first.old != next.old && first.new == next.old && first.path == origin(next)
        };
        self.is_shared(ours)
            || self.is_shared(theirs)
            || precedes(ours, theirs)
            || precedes(theirs, ours)
    }

    fn meet(&self, pair @ (ours, theirs): Pair<'_>) -> Meeting {
        let whole = |kind| Meeting::of_whole(&ours.path, kind, theirs);
        let shared = self.shared_change(ours);
        let start = shared.map(|it| it.path.as_str());
        let is_renamed = |it: &FileChange| it.from.is_some() && start != Some(&it.path);
        if ours.new.is_none() != theirs.new.is_none() {
            return whole(match is_renamed(ours) || is_renamed(theirs) {
                true => Kind::RenameDelete,
                false => Kind::DeleteEdit,
            });
        }
        if is_renamed(ours) && is_renamed(theirs) && ours.path != theirs.path {
            return whole(Kind::RenameRename);
        }
        if !needs_merging(pair) {
            return whole(merged_kind(ours, theirs));
        }
        if ours.is_binary || theirs.is_binary {
            return whole(Kind::Binary);
        }
        let is_new = ours.old.is_none() && theirs.old.is_none();
        let is_new = is_new && shared.is_none() && self.shared.is_some();
        let is_cut = ours.is_cut || theirs.is_cut;
        let Some(clashes) = self.clashes(pair) else {
            return whole(Kind::Unknown);
        };
        let is_stacked = shared.is_some() || self.is_built_on;
        let kind = if is_new && (is_cut || !clashes.is_empty()) {
            return whole(Kind::AddAdd);
        } else if clashes.iter().any(|it| !(it.is_rough && is_stacked)) {
            Kind::Content
        } else if is_cut || !clashes.is_empty() {
            Kind::Unknown
        } else {
            merged_kind(ours, theirs)
        };
        Meeting::of_lines(kind, ours, theirs, &clashes)
    }

    /// `None` if the two sides' ranges cannot be brought into one version of the file.
    fn clashes<'a>(&'a self, (ours, theirs): Pair<'a>) -> Option<Vec<Clash<'a>>> {
        let shared = self.shared.as_ref()?.get(origin(ours));
        if ours.old == theirs.old {
            let shared = match shared {
                Some(it) if it.is_cut || it.old != ours.old => return None,
                Some(it) => it.hunks.as_slice(),
                None => &[],
            };
            let since = |file: &'a FileChange| ranges::since(&file.hunks, shared);
            return Some(ranges::clashes(&since(ours), &since(theirs)));
        }
        if shared.is_some() {
            return None;
        }
        let (to_ours, to_theirs) = (self.shift(theirs, ours)?, self.shift(ours, theirs)?);
        // A hunk that the other's base already has cannot conflict with what was built on it.
        let own = ours.hunks.iter().filter(|hunk| !to_theirs.contains(hunk));
        let other = theirs.hunks.iter().filter(|hunk| !to_ours.contains(hunk));
        Some(ranges::clashes(
            &Vec::from_iter(own.map(Placed::new)),
            &Vec::from_iter(other.map(|hunk| Placed::moved(hunk, to_ours))),
        ))
    }

    fn shift(&self, from: &FileChange, to: &FileChange) -> Option<&[Hunk]> {
        let mut usable = self.shifts.iter().filter(|it| !it.is_cut && !it.is_binary);
        Some(
            &usable
                .find(|it| it.old == from.old && it.new == to.old)?
                .hunks,
        )
    }
}

/// Whether both sides have given the file different new contents.
fn needs_merging((ours, theirs): Pair<'_>) -> bool {
    let is_edited = |file: &FileChange| file.new.is_some() && file.new != file.old;
    is_edited(ours) && is_edited(theirs) && ours.new != theirs.new
}

fn shifts(root: &Path, base: &str, pairs: &[Pair<'_>]) -> io::Result<Vec<FileChange>> {
    let mut shifts = Vec::new();
    for (ours, theirs) in pairs.iter().filter(|pair| needs_merging(**pair)) {
        if ours.old != theirs.old && ours.old.is_some() && theirs.old.is_some() {
            shifts.extend(
                [(ours, theirs), (theirs, ours)].map(|(from, to)| FileChange {
                    old: from.old.clone(),
                    new: to.old.clone(),
                    ..FileChange::default()
                }),
            );
        }
    }
    if !shifts.is_empty() {
        let scratch = Scratch::new(&[root], base)?;
        let sizes = scratch.gather(None, &Vec::from_iter(&shifts))?;
        diff::fill(&scratch, &sizes, shifts.iter_mut().collect())?;
    }
    Ok(shifts)
}

/// The `merge` attribute can forbid merging a file's lines, or keep those of both sides.
fn follow_attributes(root: &Path, pairs: &[Pair<'_>], meetings: &mut [Meeting]) {
    let merged = pairs.iter().zip(meetings).filter(|(pair, meeting)| {
        needs_merging(**pair) && !matches!(meeting.kind, Kind::Binary | Kind::RenameRename)
    });
    let merged = Vec::from_iter(merged);
    let paths: String = merged.iter().flat_map(|(_, it)| [&it.path, "\0"]).collect();
    if paths.is_empty() {
        return;
    }
    let git = Git::reading(root).args(&["check-attr", "-z", "--stdin", "merge"]);
    let answers = git.run_with(&paths).unwrap_or_default();
    let values = answers.split('\0').skip(2).step_by(3);
    for (((ours, theirs), meeting), value) in merged.into_iter().zip(values) {
        match value {
            "unset" | "binary" => meeting.become_whole(Kind::Binary),
            "union" => meeting.become_whole(merged_kind(ours, theirs)),
            _ => {}
        }
    }
}
