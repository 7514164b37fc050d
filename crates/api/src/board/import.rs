//! The reply to [`crate::wire::Backup::Adopt`].

use serde::{Deserialize, Serialize};

use crate::Outcome;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adopted {
    /// One for each record, in order: a refusal, or a success with an [`AdoptedRecord`].
    pub results: Vec<Outcome>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct AdoptedRecord {
    pub fate: Fate,
}

/// What became of an imported record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Added,
    Updated,
    Unchanged,
    /// The board's own copy is newer, or is a decision, which never changes.
    Kept,
}

impl Fate {
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Updated => "updated",
            Self::Unchanged => "unchanged",
            Self::Kept => "kept",
        }
    }
}
