//! What comes of merging a file that two sides have changed.

use leasehold_api::conflicts::{CLEAN, FileChange};
use serde::{Deserialize, Serialize};

use super::ranges::{self, Clash};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Both have changed the same lines, or lines that touch.
    Content,
    /// Both have put a different file at one path.
    AddAdd,
    DeleteEdit,
    RenameDelete,
    /// They have given one file two new names.
    RenameRename,
    /// One has a file where the other has a folder, or has added to a folder that the other moved.
    Folder,
    /// Git cannot merge it line by line.
    Binary,
    /// One has renamed a file that the other edits. Git merges it, but the result may not work.
    Renamed,
    Clean,
    Unknown,
}

impl Kind {
    /// The `kind` of a finding.
    pub fn name(self) -> &'static str {
        match self {
            Self::Content => "content",
            Self::AddAdd => "add_add",
            Self::DeleteEdit => "delete_edit",
            Self::RenameDelete => "rename_delete",
            Self::RenameRename => "rename_rename",
            Self::Folder => "folder",
            Self::Binary => "binary",
            Self::Renamed => "renamed",
            Self::Clean => CLEAN,
            Self::Unknown => "unknown",
        }
    }

    /// Whether git will stop at it.
    pub fn is_conflict(self) -> bool {
        !matches!(self, Self::Renamed | Self::Clean | Self::Unknown)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meeting {
    /// The file's path on our side.
    pub path: String,
    pub kind: Kind,
    /// The first and last line of each range, in our file. Empty if the whole file is meant.
    pub lines: Vec<(u32, u32)>,
    /// Where each of our clashing hunks starts in the base. Unlike `lines`, these stay the same
    /// while the file is edited elsewhere, so they tell a new conflict from an old one.
    pub places: Vec<u32>,
    /// The other side's change. Its hunks are only those that clash.
    pub theirs: FileChange,
}

impl Meeting {
    pub(super) fn of_whole(path: &str, kind: Kind, theirs: &FileChange) -> Self {
        Self {
            path: path.to_owned(),
            kind,
            lines: Vec::new(),
            places: Vec::new(),
            theirs: FileChange {
                hunks: Vec::new(),
                ..theirs.clone()
            },
        }
    }

    pub(super) fn of_lines(
        kind: Kind,
        own: &FileChange,
        theirs: &FileChange,
        clashes: &[Clash<'_>],
    ) -> Self {
        let mut meeting = Self::of_whole(&own.path, kind, theirs);
        for (hunk, lines) in ranges::with_lines(&own.hunks) {
            if clashes.iter().any(|clash| clash.own == hunk) {
                meeting.lines.push(lines);
                meeting.places.push(hunk.start);
            }
        }
        let clashing = theirs.hunks.iter();
        let clashing = clashing.filter(|hunk| clashes.iter().any(|clash| clash.other == *hunk));
        meeting.theirs.hunks = clashing.cloned().collect();
        meeting
    }

    /// Makes it a meeting of the whole file.
    pub(super) fn become_whole(&mut self, kind: Kind) {
        *self = Self::of_whole(&self.path, kind, &self.theirs);
    }
}

/// A file's path before the change.
pub(super) fn origin(file: &FileChange) -> &str {
    file.from.as_deref().unwrap_or(&file.path)
}

/// A file's paths before and after the change.
pub(super) fn names(file: &FileChange) -> [&str; 2] {
    [origin(file), &file.path]
}

/// The kind of two changes to one file that git merges.
pub(super) fn merged_kind(own: &FileChange, other: &FileChange) -> Kind {
    let misses_rename = |editor: &FileChange| {
        editor.from.is_none() && editor.new.is_some() && own.path != other.path
    };
    match misses_rename(own) || misses_rename(other) {
        true => Kind::Renamed,
        false => Kind::Clean,
    }
}
