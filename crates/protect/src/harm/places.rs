//! The checkouts that a line touches, and what is uncommitted in each.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use leasehold_client::checkout;

use super::{Deed, Harm};
use crate::guard::{Rehearsal, is_guarded, root_of};
use crate::shell::{Command, GitCall};

pub(super) struct Places<'a> {
    home: &'a Path,
    list_changes: &'a dyn Fn(&Path) -> BTreeSet<String>,
    changes: BTreeMap<PathBuf, BTreeSet<String>>,
    /// Each with the number of the line's commands that it has played.
    rehearsals: BTreeMap<PathBuf, (Rehearsal, usize)>,
}

impl<'a> Places<'a> {
    pub fn new(home: &'a Path, list_changes: &'a dyn Fn(&Path) -> BTreeSet<String>) -> Self {
        Self {
            home,
            list_changes,
            changes: BTreeMap::new(),
            rehearsals: BTreeMap::new(),
        }
    }

    /// The root of the guarded checkout around a file or folder that exists.
    pub fn root_around(&self, path: &Path) -> Option<PathBuf> {
        let folder = if is_folder(path) {
            path
        } else {
            path.parent()?
        };
        root_of(folder).filter(|root| is_guarded(root, self.home))
    }

    fn changes(&mut self, root: &Path) -> &BTreeSet<String> {
        let entry = self.changes.entry(root.to_owned());
        entry.or_insert_with(|| (self.list_changes)(root))
    }

    /// The checkout around a [`real`] path, and the uncommitted files on disk at or under it.
    pub fn changed_under(&mut self, path: &Path) -> Option<(PathBuf, BTreeSet<String>)> {
        let root = self.root_around(path)?;
        let within = path.strip_prefix(&root).ok()?;
        let is_hit = |name: &&String| {
            Path::new(name).starts_with(within) && root.join(name).symlink_metadata().is_ok()
        };
        let start = within.to_str()?.replace(MAIN_SEPARATOR, "/");
        let later = self.changes(&root).range(start.clone()..);
        let alike = later.take_while(|name| name.starts_with(&start));
        let files = alike.filter(is_hit).cloned().collect();
        Some((root, files))
    }

    /// The checkouts that would go with a [`real`] folder: itself, and the home's worktrees in it.
    pub fn checkouts_in(&self, folder: &Path) -> BTreeSet<PathBuf> {
        if !is_folder(folder) && !folder.ends_with(".git") {
            return BTreeSet::new();
        }
        let home = checkout::root_of(self.home);
        let mut roots = leasehold_git::worktrees(home);
        roots.extend(self.root_around(folder));
        roots.retain(|root| root.join(".git").starts_with(folder));
        BTreeSet::from_iter(roots)
    }

    pub fn removal_of(&mut self, root: &Path) -> Harm {
        Harm::new(root, Deed::RemoveCheckout, self.changes(root).clone())
    }

    /// The checkout as it would be after these commands.
    pub fn rehearsal(&mut self, root: &Path, earlier: &[Command]) -> Option<&Rehearsal> {
        if !self.rehearsals.contains_key(root) {
            let started = (Rehearsal::start(root)?, 0);
            self.rehearsals.insert(root.to_owned(), started);
        }
        let (rehearsal, played) = self.rehearsals.get_mut(root)?;
        for call in earlier[*played..].iter().filter_map(GitCall::of) {
            if let Some(directory) = &call.directory
                && root_of(directory).as_deref() == Some(root)
            {
                rehearsal.git(&call, directory);
            }
        }
        *played = earlier.len();
        Some(rehearsal)
    }
}

/// The path with no symlink in its folders, if there is such a file. It may itself be a symlink.
pub(super) fn real(path: &Path) -> Option<PathBuf> {
    if path.symlink_metadata().ok()?.is_symlink() {
        let folder = dunce::canonicalize(path.parent()?).ok()?;
        return Some(folder.join(path.file_name()?));
    }
    dunce::canonicalize(path).ok()
}

/// A symlink to a folder is none.
pub(super) fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|meta| meta.is_dir())
}
