//! The keys that `leasehold login` has stored.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use leasehold_api::Outcome;
use serde::{Deserialize, Serialize};

use crate::server::unavailable;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Logins {
    /// The server of projects that name none.
    pub default: Option<String>,
    /// By URL.
    pub keys: BTreeMap<String, String>,
}

impl Logins {
    pub fn file(home: &Path) -> PathBuf {
        home.join("logins.json")
    }

    /// A file that cannot be read is an error: it may name a server, and the local one is no
    /// stand-in.
    pub fn load(home: &Path) -> Result<Self, Outcome> {
        let path = Self::file(home);
        let unreadable = || {
            unavailable(format!(
                "{} cannot be read; delete it, and run `leasehold login` again",
                path.display()
            ))
        };
        match std::fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|_| unreadable()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(_) => Err(unreadable()),
        }
    }

    pub fn update(home: &Path, change: impl FnOnce(&mut Self)) -> Result<(), Outcome> {
        let mut logins = Self::load(home)?;
        change(&mut logins);
        leasehold_runtime::create_private_dir(home).map_err(unavailable)?;
        leasehold_runtime::write_private(
            &Self::file(home),
            &format!("{:#}\n", serde_json::json!(logins)),
        )
        .map_err(unavailable)
    }
}
