//! What a checkout has changed since it left its base branch. It has ids, line ranges and digests,
//! and never a file's contents.

use serde::{Deserialize, Serialize};

use crate::outcome::is_default;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// The newest commit that the checkout shares with the base branch.
    pub base: String,
    /// Its commits since `base`, the newest first. They show a branch that is stacked on another.
    pub commits: Vec<String>,
    /// Committed, uncommitted and untracked changes together, in order of path.
    pub files: Vec<FileChange>,
    /// It has more files or commits than are listed.
    #[serde(skip_serializing_if = "is_default")]
    pub is_cut: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    /// It is required, or a frame full of `{}` would take twenty times its size in memory.
    pub path: String,
    /// Its path in `base`, if it has been renamed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Its blob in `base`. `None` if it is new.
    pub old: Option<String>,
    /// Its blob now. `None` if it is deleted.
    pub new: Option<String>,
    /// Git cannot merge it line by line, so it has no hunks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_binary: bool,
    #[serde(default)]
    pub hunks: Vec<Hunk>,
    /// It is too large to compare, or has more hunks than are listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_cut: bool,
}

/// Some lines of the old blob, and what has taken their place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hunk {
    /// How many lines of the old blob come before it.
    pub start: u32,
    pub removed: u32,
    pub added: u32,
    /// Of the added lines. It tells when both sides have made the same change.
    pub digest: String,
}
