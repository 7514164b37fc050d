//! What a checkout has found on comparing its work with the others'.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::exchange::{check_checkout, check_path, is_digest};
use super::{FileChange, OtherCheckout, Summary, limits};
use crate::Invalid;
use crate::lists::json_bytes;
use crate::outcome::is_default;

/// The `kind` of a shared file that merges cleanly.
pub const CLEAN: &str = "clean";
/// The `kind` of a shared file whose merge cannot be foretold.
pub const UNKNOWN: &str = "unknown";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    pub rows: Vec<Finding>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_cut: bool,
}

/// A file that this checkout and another have both changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// The other checkout. Empty for the base branch.
    #[serde(default)]
    pub other: String,
    pub path: String,
    /// It is text, so that a kind from a later version can still be shown.
    pub kind: String,
    /// The first and last line of each range, in this checkout's file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<(u32, u32)>,
    /// Each side's [`FileChange::stamp`] when it was found, or empty if that side lists no such
    /// file. The finding holds only while both still do.
    #[serde(default)]
    pub stamp: String,
    #[serde(default)]
    pub other_stamp: String,
}

impl Finding {
    /// `other` is `None` for the base branch.
    pub fn new(
        own: &Summary,
        other: Option<&OtherCheckout>,
        path: &str,
        kind: &str,
        lines: Vec<(u32, u32)>,
    ) -> Self {
        let own_file = file_named(own, path);
        let other_file = other.and_then(|other| {
            let summary = &other.state.summary;
            file_named(summary, path).or_else(|| file_named(summary, own_file?.from.as_ref()?))
        });
        Self {
            other: other.map_or_else(String::new, |other| other.checkout.clone()),
            path: path.to_owned(),
            kind: kind.to_owned(),
            lines,
            stamp: own_file.map(FileChange::stamp).unwrap_or_default(),
            other_stamp: other_file.map(FileChange::stamp).unwrap_or_default(),
        }
    }
}

fn file_named<'a>(summary: &'a Summary, path: &str) -> Option<&'a FileChange> {
    let files = || summary.files.iter();
    (files().find(|file| file.path == path))
        .or_else(|| files().find(|file| file.from.as_deref() == Some(path)))
}

impl FileChange {
    /// A short digest, which changes with the file's name, its base or its contents.
    pub fn stamp(&self) -> String {
        let [old, new] = [&self.old, &self.new].map(|id| id.as_deref().unwrap_or_default());
        let hash = Sha256::digest(format!("{old} {new} {}", self.path));
        crate::key::hex(hash.iter().take(6))
    }
}

impl Findings {
    /// Cuts them to the limits, clean overlaps first, and marks the cut.
    pub fn fit(&mut self) {
        self.rows.sort_by_key(|row| row.kind == CLEAN);
        let mut bytes = 0;
        let mut kept = 0;
        for row in self.rows.iter_mut().take(limits::FINDINGS) {
            let end = row.lines.last().map_or(0, |range| range.1);
            row.lines.truncate(limits::RANGES);
            if let Some(last) = row.lines.last_mut() {
                last.1 = end;
            }
            bytes += json_bytes(row);
            if bytes > limits::FINDINGS_BYTES {
                break;
            }
            kept += 1;
        }
        self.is_cut |= kept < self.rows.len();
        self.rows.truncate(kept);
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        for row in &self.rows {
            if !row.other.is_empty() {
                check_checkout("findings", &row.other)?;
            }
            check_path("findings", &row.path)?;
            let words = [&row.kind, &row.stamp, &row.other_stamp];
            if row.kind.is_empty() || !words.into_iter().all(|word| is_digest(word)) {
                let problem = "has a kind or a stamp that is not one short word";
                return Err(Invalid::new("findings", problem));
            }
        }
        Ok(())
    }
}
