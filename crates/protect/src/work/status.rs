//! What git and the file system say of a checkout's changed files.

use serde::{Deserialize, Serialize};

/// How a file differs from the commit that is checked out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GitState {
    /// The index differs from the commit.
    pub is_staged: bool,
    /// A tracked file differs from the index.
    pub is_unstaged: bool,
    pub is_untracked: bool,
    /// It is not on disk.
    pub is_deleted: bool,
}
