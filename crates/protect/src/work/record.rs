//! The file that holds a checkout's record.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use leasehold_client::digest;
use serde::{Deserialize, Serialize};

use super::Authorship;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub changes: BTreeMap<String, Authorship>,
}

impl Record {
    /// A record that cannot be read is started again, so its changes are then nobody's.
    pub fn read(home: &Path, root: &Path) -> Self {
        let bytes = fs::read(file(home, root)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }
}

fn file(home: &Path, root: &Path) -> PathBuf {
    let root = dunce::canonicalize(root).unwrap_or_else(|_| root.to_owned());
    home.join("work")
        .join(digest::of(&[&root.to_string_lossy()]))
}
