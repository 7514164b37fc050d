//! What one person's home folder remembers of a repository and all its worktrees.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasehold_client::checkout;

use super::files::{digest_name, real};
use crate::editors::Editor;

const JOINED: &str = "joined";

pub struct Records(PathBuf);

impl Records {
    /// The records of the repository that holds `path`.
    pub fn of(home: &Path, path: &Path) -> Self {
        let path = real(path);
        let root = checkout::root_of(&path);
        let repository = leasehold_git::common_directory(root).unwrap_or_else(|| root.to_owned());
        let name = digest_name(repository.as_os_str().as_encoded_bytes());
        Self(home.join("repositories").join(name))
    }

    /// Lets this person's user-wide hooks act here.
    pub fn join(&self) -> io::Result<()> {
        self.touch(JOINED)
    }

    pub fn leave(&self) {
        let _ = fs::remove_file(self.0.join(JOINED));
    }

    pub fn is_joined(&self) -> bool {
        self.0.join(JOINED).exists()
    }

    pub fn note_hook(&self, editor: Editor) {
        // Only `doctor` misses the record if it cannot be written.
        let _ = self.touch(editor.name);
    }

    pub fn time_since_hook(&self, editor: Editor) -> Option<Duration> {
        let ran = self.0.join(editor.name).metadata().ok()?.modified().ok()?;
        Some(ran.elapsed().unwrap_or_default())
    }

    fn touch(&self, name: &str) -> io::Result<()> {
        leasehold_runtime::create_private_dir(&self.0).map_err(io::Error::other)?;
        fs::write(self.0.join(name), "\n")
    }
}
