//! What can still keep an editor from running hooks whose settings are right.

use std::path::Path;

use leasehold_git::Git;

use super::inspect::{Check, has_user_hooks};
use crate::editors::Editor;

const OR_USER: &str = "or run `leasehold init --user`";

/// The steps that are left for settings in the checkout at `root`. Each is named by one check.
pub fn remaining_steps(editors: &[Editor], root: &Path) -> Vec<Check> {
    let mut checks = Vec::new();
    let alone: Vec<Editor> = editors
        .iter()
        .copied()
        .filter(|editor| !has_user_hooks(*editor))
        .collect();
    for editor in alone
        .iter()
        .filter(|editor| editor.hooks.needs_start_at_root)
    {
        let detail = format!(
            "{} loads no hooks when it starts in a subfolder; start it at the root, {OR_USER}",
            editor.title
        );
        checks.push(Check::ok(&format!("{editor} subfolders"), detail));
    }
    let mut paths: Vec<&str> = alone
        .iter()
        .flat_map(|editor| editor.files)
        .map(|file| file.path)
        .collect();
    paths.sort_unstable();
    paths.dedup();
    let git = |arguments: &[&str]| Git::in_checkout(root).args(arguments).run();
    let (ignored, shared): (Vec<&str>, Vec<&str>) = paths
        .into_iter()
        .partition(|path| git(&["check-ignore", path]).is_ok_and(|said| !said.is_empty()));
    if !ignored.is_empty() {
        let detail = format!(
            "git ignores {}, so new worktrees and clones are not set up",
            ignored.join(", ")
        );
        checks.push(Check::warning(
            "ignored",
            detail,
            format!("add them with `git add -f`, {OR_USER}"),
        ));
    }
    let default_branch = ["origin/HEAD", "origin/main", "origin/master"]
        .into_iter()
        .find(|name| git(&["rev-parse", "--verify", name]).is_ok());
    if let Some(branch) = default_branch {
        let is_pushed =
            |path: &&str| git(&["grep", "-qi", "leasehold", branch, "--", path]).is_ok();
        let unpushed: Vec<&str> = shared.into_iter().filter(|path| !is_pushed(path)).collect();
        if !unpushed.is_empty() {
            let detail = format!(
                "{branch} lacks Leasehold's {}, so a worktree that starts from it is not set up",
                unpushed.join(", ")
            );
            checks.push(Check::warning(
                "unpushed",
                detail,
                format!("commit and push them, {OR_USER}"),
            ));
        }
    }
    checks
}
