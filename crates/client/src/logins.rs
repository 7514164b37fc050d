//! The keys that `leasehold login`, `join` and `admin bootstrap` have stored.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use leasehold_api::Outcome;
use leasehold_api::key::{self, Identity, Role};
use serde::{Deserialize, Serialize};

use crate::server::unavailable;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Logins {
    /// The server of projects that name none.
    pub default: Option<String>,
    /// By URL.
    pub keys: BTreeMap<String, String>,
    /// By URL, a second key that only a person's admin commands use.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub admin_keys: BTreeMap<String, String>,
}

impl Logins {
    /// The stored key for a server. Agents never get a root secret, but a key that it signs.
    pub fn key(&self, url: &str, is_admin: bool) -> Option<String> {
        let admin_key = self.admin_keys.get(url).filter(|_| is_admin);
        let stored = admin_key.or(self.keys.get(url))?;
        Some(match is_admin || key::is_key(stored) {
            true => stored.clone(),
            // It has the secret's own id, so leases from before an upgrade stay its agents'.
            false => Identity::named("root", Role::Agent).sign(stored),
        })
    }

    /// Replaces all that is stored for a server.
    pub fn store(&mut self, url: &str, key: String, admin_key: Option<String>) {
        self.keys.insert(url.to_owned(), key);
        self.admin_keys.remove(url);
        self.admin_keys
            .extend(admin_key.map(|key| (url.to_owned(), key)));
    }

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
