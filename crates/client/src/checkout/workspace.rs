//! Where a caller works, when that is not where its client was started.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use leasehold_api::{Invalid, Outcome};

use super::{Checkout, Checkouts, is_set_up, root_of};

impl Checkouts {
    /// Whether the client was started in a checkout, or was told its project.
    pub fn has_workspace(&self) -> bool {
        self.project.is_some() || self.starts_in_checkout()
    }

    fn starts_in_checkout(&self) -> bool {
        let is_in = self.is_in_checkout.load(Relaxed) || is_checkout(&self.directory);
        self.is_in_checkout.store(is_in, Relaxed);
        is_in
    }

    /// The working directory's checkout. Some editors start their servers in `/` or the home
    /// folder, where a claim would meet none of the agents that share its files.
    pub fn workspace(&self) -> Result<Arc<Checkout>, Outcome> {
        if !self.has_workspace() && is_nowhere(&self.directory) {
            let problem = format!(
                "is needed, because Leasehold was started in {} and the editor has named no \
                 workspace; give the absolute path of the checkout",
                self.directory.display()
            );
            return Err(Invalid::new("project", problem).into());
        }
        self.select(None)
    }

    /// The checkout of a caller that now works in `directory`. It is followed to another worktree
    /// or clone, but a `cd` out of the project does not take its calls along.
    pub fn following(&self, directory: &Path) -> Result<Arc<Checkout>, Outcome> {
        if directory == self.directory || !directory.is_dir() || is_nowhere(directory) {
            return self.workspace();
        }
        let there = self.containing(directory);
        if is_nowhere(&self.directory) || (is_checkout(directory) && !is_checkout(&self.directory))
        {
            return there;
        }
        let here = self.select(None)?;
        match there {
            Ok(there) if there.project == here.project && is_checkout(directory) => Ok(there),
            _ => Ok(here),
        }
    }
}

fn is_checkout(directory: &Path) -> bool {
    !is_nowhere(directory) && (is_set_up(directory) || root_of(directory).join(".git").exists())
}

/// Whether it is `/` or the home folder, and Leasehold was not set up there.
fn is_nowhere(directory: &Path) -> bool {
    let real = |folder: &Path| dunce::canonicalize(folder).ok();
    let is_home = || dirs::home_dir().is_some_and(|home| real(&home) == real(directory));
    (directory.parent().is_none() || is_home()) && !is_set_up(directory)
}
