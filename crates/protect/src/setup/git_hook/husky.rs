//! Husky 9 keeps git's hooks in an ignored folder, so a new worktree runs none until husky is
//! installed there. A line in `post-checkout`, which git runs for each new worktree, fills the gap.

use std::path::Path;

use super::script::{GuardLine, MARK};
use super::{Action, Files, read};

const HOOK: &str = "post-checkout";
/// Makes hooks of Leasehold's lines alone, since the user's own may need packages that the worktree
/// lacks. Husky overwrites them when it is installed.
const LINE: &str = r##"(hooks=$(git rev-parse --git-path hooks) && [ ! -e "$hooks" ] && mkdir -p "$hooks" && echo '*' >"$hooks/.gitignore" && for hook in pre-commit post-checkout; do { echo '#!/bin/sh'; grep 'added by .leasehold init' "$(dirname "$0")/$hook"; } >"$hooks/$hook"; chmod +x "$hooks/$hook"; done) || true"##;

/// `script` is husky's `pre-commit`.
pub fn add(script: &Path, files: &Files) -> Result<Action, String> {
    let path = script.with_file_name(HOOK);
    let present = read(&path)?.unwrap_or_default();
    let wired = GuardLine::new(None, false).insert_text(&present, &format!("{LINE} {MARK}"));
    if wired == present {
        return Ok(Action::Unchanged);
    }
    files.write(&path, &wired)
}

pub fn remove(script: &Path, files: &Files) -> Result<Action, String> {
    let path = script.with_file_name(HOOK);
    let present = read(&path)?.unwrap_or_default();
    match GuardLine::new(None, false).strip(&present) {
        rest if rest == present => Ok(Action::Unchanged),
        rest if rest.is_empty() => files.delete(&path),
        rest => files.write(&path, &rest),
    }
}
