//! Gives a path the one name that its file has in the repository, as only the disk can tell.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use leasehold_api::paths;
use leasehold_core::{Resource, has_extension, is_absolute, limits};
use leasehold_git::common_directory;

use super::{Checkout, Checkouts};

/// Links followed in one path, as in Linux.
const LINKS_MAX: usize = 40;

/// Expands `~` and `file:` URLs.
pub fn expand(typed: &str) -> PathBuf {
    let plain = paths::plain_absolute(typed);
    if let Some(rest) = plain.strip_prefix('~')
        && is_absolute(&plain)
        && let Some(home) = dirs::home_dir()
    {
        return home.join(rest.trim_start_matches(['/', '\\']));
    }
    PathBuf::from(&plain)
}

impl Checkouts {
    /// `typed` relative to the root, through any symlink, with a slash after a directory. `None`
    /// leaves it as typed, to be refused if it is outside the project.
    pub fn resolve(&self, checkout: &Checkout, typed: &str) -> Option<String> {
        let root = checkout.root.as_deref()?;
        let typed = typed
            .trim_start_matches('\u{feff}')
            .trim()
            .replace('\\', "/");
        if typed.is_empty() || typed.len() > limits::PATH_BYTES + root.as_os_str().len() {
            return None;
        }
        // The root's own name may hold a `#` or a `:`, which must not be read as an anchor or a
        // line.
        let within = typed
            .strip_prefix(&root.to_string_lossy().replace('\\', "/"))
            .filter(|rest| rest.starts_with('/'));
        let is_rooted = within.is_some();
        let typed = within.map_or_else(|| typed.clone(), |rest| format!(".{rest}"));
        let start = if self.paths_from_directory && !is_rooted {
            &self.directory
        } else {
            root
        };
        let typed = plain_reading(start, &typed);
        let (file, anchor) = Resource::split_typed(&typed);
        let given = expand(file);
        if is_absolute(file) && !given.has_root() {
            return None;
        }
        let written = without_dots(&start.join(given));
        let real = through_links(root, &written);
        // A link that leads out of the project still has its own name in it.
        let relative = self
            .inside(checkout, &real)
            .or_else(|| self.inside(checkout, &written))?;
        let slash = if anchor.is_none() && (file.ends_with('/') || real.is_dir()) {
            "/"
        } else {
            ""
        };
        Some(format!(
            "./{relative}{slash}{}",
            anchor
                .map(|symbol| format!("#{symbol}"))
                .unwrap_or_default()
        ))
    }

    /// The checkout that an absolute path lies in: `checkout`, or another of the same project.
    pub fn holding(&self, checkout: &Arc<Checkout>, typed: &str) -> Arc<Checkout> {
        let path = Some(expand(typed.trim())).filter(|path| path.has_root());
        let real = path
            .zip(checkout.root.as_deref())
            .map(|(path, root)| through_links(root, &path));
        let root = real.and_then(|real| Some(self.root_of(checkout, &real)?.to_owned()));
        let other = root
            .filter(|root| Some(root) != checkout.root.as_ref())
            .and_then(|root| self.containing(&root).ok());
        other.unwrap_or_else(|| checkout.clone())
    }

    fn inside(&self, checkout: &Checkout, path: &Path) -> Option<String> {
        let parts: Option<Vec<&str>> = path
            .strip_prefix(self.root_of(checkout, path)?)
            .ok()?
            .iter()
            .map(|part| part.to_str())
            .collect();
        Some(parts?.join("/"))
    }

    /// The nearest checkout of the same project: a worktree may lie beside the root or inside it.
    fn root_of<'a>(&self, checkout: &'a Checkout, path: &'a Path) -> Option<&'a Path> {
        let root = checkout.root.as_deref()?;
        let is_twin = |folder: &&Path| {
            let same_project =
                |other: &Checkout| other.project == checkout.project && self.project.is_none();
            let same_repository = || common_directory(folder) == common_directory(root);
            folder.join(".git").exists()
                && (same_repository()
                    || self
                        .containing(folder)
                        .is_ok_and(|other| same_project(&other)))
        };
        Some(
            path.ancestors()
                .take_while(|folder| *folder != root)
                .find(is_twin)
                .unwrap_or(root),
        )
    }
}

/// What a path means when it is written as prose or code has it: in quotes, after an `@`, or with
/// `::Symbol` for an anchor. A file that really has the odd name keeps it.
fn plain_reading(start: &Path, typed: &str) -> String {
    let exists = |path: &str| start.join(path).symlink_metadata().is_ok();
    if !typed.contains(['"', '\'', '`', '@', ':', '#']) || exists(typed) {
        return typed.to_owned();
    }
    let unquoted = ['"', '\'', '`']
        .iter()
        .find_map(|quote| typed.strip_prefix(*quote)?.strip_suffix(*quote))
        .unwrap_or(typed);
    let bare = unquoted
        .strip_prefix('@')
        .filter(|rest| exists(rest))
        .unwrap_or(unquoted);
    let is_file = |path: &str| has_extension(path.rsplit('/').next().unwrap_or(path));
    match bare.split_once("::") {
        Some((file, symbol)) if is_file(file) && !file.contains('#') => format!("{file}#{symbol}"),
        _ => bare
            .strip_suffix('#')
            .filter(|file| is_file(file) && exists(file))
            .unwrap_or(bare)
            .to_owned(),
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => {
                plain.pop();
            }
            Component::CurDir => {}
            other => plain.push(other),
        }
    }
    plain
}

/// Follows every link in a path, also when its end does not exist yet. All else keeps the case
/// typed. `root` is known to have no link in it.
fn through_links(root: &Path, path: &Path) -> PathBuf {
    let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut real, beyond) = path
        .strip_prefix(root)
        .map_or((PathBuf::new(), path), |within| (root.to_owned(), within));
    let mut rest = parts(beyond);
    let mut links = 0;
    let mut exists = true;
    while let Some(part) = rest.pop() {
        if part == ".." {
            real.pop();
            continue;
        }
        real.push(part);
        // Nothing lies below a part that is missing, so the disk need not be asked again.
        if !exists {
            continue;
        }
        let Ok(meta) = real.symlink_metadata() else {
            exists = false;
            continue;
        };
        if meta.is_symlink()
            && links < LINKS_MAX
            && let Ok(target) = real.read_link()
        {
            links += 1;
            real.pop();
            rest.extend(parts(dunce::simplified(&target)));
        }
    }
    without_dots(&real)
}
