//! Git's own answer, and the other side's lines, where this disk has both sides.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use leasehold_api::conflicts::{FileChange, Summary};

use super::meeting::{Kind, Meeting, merged_kind, names};
use super::scratch::{Draft, FILE_BYTES, Scratch, Sizes};
use super::{diff, predict, ranges};

/// Bounds on the other side's text.
const SHOWN_LINES: usize = 20;
const SHOWN_LINE_CHARS: usize = 200;

/// Like [`predict`], but git itself merges each file whose contents are at hand: committed and
/// fetched, or in the checkout at `other_root`. The prediction stands for the rest.
pub fn exact(
    root: &Path,
    own: &Summary,
    other: &Summary,
    other_root: Option<&Path>,
) -> Vec<Meeting> {
    let mut meetings = predict(root, own, other);
    if !meetings.is_empty() {
        // Git cannot merge without the history, which a partial or shallow clone may lack.
        let _ = correct(root, own, other, other_root, &mut meetings);
    }
    meetings
}

/// The other side's lines in a meeting, as a short patch. `None` if they are not on this disk.
pub fn their_lines(root: &Path, meeting: &Meeting, other_root: Option<&Path>) -> Option<String> {
    let file = &meeting.theirs;
    let blob = file.new.as_ref().filter(|_| !file.is_binary)?;
    let scratch = Scratch::new(&[root, other_root.unwrap_or(root)], blob).ok()?;
    let sizes = scratch.gather(other_root, &[file]).ok()?;
    sizes.get(blob).filter(|size| **size <= FILE_BYTES)?;
    let patch = diff::patch(&scratch, &[file]).ok()?;
    let (_, section) = diff::sections(&patch).pop()?;

    let mut shown = Vec::new();
    let hunks = section.hunks.iter();
    for (hunk, lines) in hunks.filter(|it| file.hunks.is_empty() || file.hunks.contains(&it.0)) {
        shown.push(format!("@@ line {} of the base", hunk.start + 1));
        // What they wrote matters more than what they removed.
        let (removed, added) = lines.split_at(hunk.removed as usize);
        shown.extend(bounded(
            removed.iter().map(|it| clipped(it)),
            SHOWN_LINES / 4,
        ));
        shown.extend(added.iter().map(|line| clipped(line)));
    }
    (!shown.is_empty()).then(|| bounded(shown.into_iter(), SHOWN_LINES).join("\n"))
}

fn bounded(lines: impl ExactSizeIterator<Item = String>, most: usize) -> Vec<String> {
    let more = (lines.len() > most).then(|| format!("… and {} more", lines.len() - most));
    lines.take(most).chain(more).collect()
}

fn clipped(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line.trim_ascii_end());
    match line.char_indices().nth(SHOWN_LINE_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.into_owned(),
    }
}

fn correct(
    root: &Path,
    own: &Summary,
    other: &Summary,
    other_root: Option<&Path>,
    meetings: &mut [Meeting],
) -> io::Result<()> {
    let scratch = Scratch::new(&[root, other_root.unwrap_or(root)], &own.base)?;
    let met = meetings.iter();
    let met = BTreeSet::from_iter(met.flat_map(|it| [it.path.as_str(), &it.theirs.path]));
    let (ours, theirs) = (involved(own, &met), involved(other, &met));
    let mut sizes = scratch.gather(Some(root), &ours)?;
    sizes.extend(scratch.gather(other_root, &theirs)?);
    let commits = scratch.commit([draft(own, &ours, &sizes), draft(other, &theirs, &sizes)])?;
    let merge = scratch.git_in(root).args(&["merge-tree", "--stdin", "-z"]);
    let output = merge.run_with(&(commits.join(" ") + "\n"));
    let output = output.map_err(io::Error::other)?;
    let verdict = Verdict::read(&output);

    let ours = BTreeMap::from_iter(ours.into_iter().map(|it| (it.path.as_str(), it)));
    let mut unplaced = Vec::new();
    for meeting in meetings {
        let Some(&file) = ours.get(meeting.path.as_str()) else {
            continue;
        };
        if !is_at_hand(file, &sizes) || !is_at_hand(&meeting.theirs, &sizes) {
            continue;
        }
        let paths = [names(file), names(&meeting.theirs)].concat();
        let kind = paths.iter().find_map(|path| verdict.kinds.get(*path));
        let stages = paths.iter().find_map(|path| verdict.stages.get(*path));
        // Between different bases, git also meets what the base branch did. That is no work of
        // the other side's, and is found against the base branch.
        let is_from_base = file.old != meeting.theirs.old && meeting.kind != Kind::Unknown;
        match kind {
            None if meeting.kind.is_conflict() || meeting.kind == Kind::Unknown => {
                meeting.become_whole(match meeting.kind {
                    Kind::Folder => Kind::Clean,
                    _ => merged_kind(file, &meeting.theirs),
                });
            }
            Some(&kind) if !meeting.kind.is_conflict() && !is_from_base => {
                meeting.become_whole(kind);
                if let (Kind::Content, Some(stages)) = (kind, stages) {
                    unplaced.push((meeting, *stages));
                }
            }
            _ => {}
        }
    }
    find_lines(&scratch, unplaced)
}

/// The files that have met, and those whose leaving can show that a folder has moved.
fn involved<'a>(side: &'a Summary, met: &BTreeSet<&str>) -> Vec<&'a FileChange> {
    let has_left = |file: &FileChange| file.from.is_some() || file.new.is_none();
    let files = side.files.iter();
    files
        .filter(|it| has_left(it) || met.contains(it.path.as_str()))
        .collect()
}

fn is_at_hand(file: &FileChange, sizes: &Sizes) -> bool {
    file.new.iter().all(|id| sizes.contains_key(id))
}

/// The side's last commit, with these files as they are now.
fn draft<'a>(side: &'a Summary, files: &[&'a FileChange], sizes: &Sizes) -> Draft<'a> {
    let head = side.commits.first().unwrap_or(&side.base);
    let mut draft = Draft {
        parent: Some(head.as_str()).filter(|id| !id.is_empty()),
        files: Vec::new(),
    };
    for file in files.iter().filter(|file| is_at_hand(file, sizes)) {
        draft
            .files
            .extend(file.from.as_deref().map(|it| (it, None)));
        draft.files.push((&file.path, file.new.as_deref()));
    }
    draft
}

/// A file's blobs in the merge base, on our side and on theirs.
type Stages<'a> = [Option<&'a str>; 3];

/// The conflicts that `git merge-tree` reports, by path.
#[derive(Default)]
struct Verdict<'a> {
    stages: BTreeMap<&'a str, Stages<'a>>,
    kinds: BTreeMap<&'a str, Kind>,
}

impl<'a> Verdict<'a> {
    /// Git prints a status, a tree, the unmerged entries, an empty field and then its messages.
    fn read(output: &'a str) -> Self {
        let mut verdict = Self::default();
        let mut fields = output.split('\0').skip(2);
        while let Some((about, path)) = fields.next().and_then(|it| it.split_once('\t')) {
            let mut words = about.split(' ').skip(1);
            let (blob, stage) = (words.next(), words.next());
            if let Some(at) = ["1", "2", "3"].iter().position(|it| Some(*it) == stage) {
                verdict.stages.entry(path).or_default()[at] = blob;
            }
        }
        while let Some(count) = fields.next().and_then(|it| it.parse().ok()) {
            let paths = Vec::from_iter(fields.by_ref().take(count));
            let (label, _message) = (fields.next().unwrap_or_default(), fields.next());
            let Some(label) = label.strip_prefix("CONFLICT") else {
                continue;
            };
            for path in paths {
                let has_base = verdict.stages.get(path).is_some_and(|it| it[0].is_some());
                let kind = match label.trim_matches([' ', '(', ')']) {
                    "binary" => Kind::Binary,
                    "modify/delete" => Kind::DeleteEdit,
                    "rename/delete" => Kind::RenameDelete,
                    "rename/rename" => Kind::RenameRename,
                    label if label.contains("dir") => Kind::Folder,
                    _ if has_base => Kind::Content,
                    _ => Kind::AddAdd,
                };
                verdict.kinds.entry(path).or_insert(kind);
            }
        }
        verdict
    }
}

/// Gives lines to the conflicts that only git has found, from the versions that it merged.
fn find_lines(scratch: &Scratch, meetings: Vec<(&mut Meeting, Stages<'_>)>) -> io::Result<()> {
    if meetings.is_empty() {
        return Ok(());
    }
    let mut files = Vec::new();
    for (meeting, [base, ours, theirs]) in &meetings {
        let sides = [(&meeting.path, ours), (&meeting.theirs.path, theirs)];
        files.extend(sides.map(|(path, blob)| FileChange {
            path: path.clone(),
            old: base.map(str::to_owned),
            new: blob.map(str::to_owned),
            ..FileChange::default()
        }));
    }
    let sizes = scratch.gather(None, &Vec::from_iter(&files))?;
    diff::fill(scratch, &sizes, files.iter_mut().collect())?;
    for ((meeting, _), [ours, theirs]) in meetings.into_iter().zip(files.as_chunks().0) {
        let clashes = ranges::clashes(&ranges::placed(&ours.hunks), &ranges::placed(&theirs.hunks));
        *meeting = Meeting::of_lines(Kind::Content, ours, theirs, &clashes);
    }
    Ok(())
}
