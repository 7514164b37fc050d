//! Where a git repository is, and where it came from.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use leasehold_api::Outcome;

use crate::server::unavailable;

/// A checkout's own git folder, if `root` is one.
pub fn own_directory(root: &Path) -> Option<PathBuf> {
    let marker = root.join(".git");
    if marker.is_dir() {
        return Some(marker);
    }
    Some(
        root.join(
            fs::read_to_string(marker)
                .ok()?
                .trim()
                .strip_prefix("gitdir:")?
                .trim(),
        ),
    )
}

/// The folder that all of a repository's worktrees share, if `root` is a checkout.
pub fn common_directory(root: &Path) -> Option<PathBuf> {
    let common = shared_with(&own_directory(root)?);
    Some(dunce::canonicalize(&common).unwrap_or(common))
}

/// [`common_directory`], from a checkout's own folder and with any links left in.
pub fn shared_with(own: &Path) -> PathBuf {
    fs::read_to_string(own.join("commondir"))
        .map_or_else(|_| own.to_owned(), |relative| own.join(relative.trim()))
}

/// The main checkout of a repository, or the repository itself if it is bare.
pub fn top_folder(repository: &Path) -> &Path {
    repository
        .parent()
        .filter(|_| repository.ends_with(".git"))
        .unwrap_or(repository)
}

/// The URL of `origin`. Without git there is no answer, rather than a wrong project.
pub fn origin(repository: &Path) -> Result<Option<String>, Outcome> {
    let config = repository.join("config");
    if !config.exists() {
        return Ok(None);
    }
    let url = git(Command::new("git")
        .args(["config", "--includes", "--file"])
        .arg(config)
        .args(["--get", "remote.origin.url"]))?;
    // `gh:owner/name` is a user's abbreviation. A full URL is left alone, since its rewrite may
    // be a mirror that only this machine uses.
    let is_abbreviated = url
        .as_ref()
        .and_then(|url| url.split_once(':'))
        .is_some_and(|(host, rest)| !host.contains('.') && !rest.starts_with("//"));
    if is_abbreviated {
        return Ok(git(Command::new("git")
            .arg("--git-dir")
            .arg(repository)
            .args(["remote", "get-url", "origin"]))?
        .or(url));
    }
    Ok(url)
}

fn git(command: &mut Command) -> Result<Option<String>, Outcome> {
    let failed = |cause: &str| {
        unavailable(format!(
            "git is needed to tell which project this is ({cause}); mend that, or set LEASEHOLD_PROJECT"
        ))
    };
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|error| failed(&error.to_string()))?;
    match output.status.code() {
        // 1 means that the setting is missing.
        Some(0 | 1) => Ok(
            Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
                .filter(|line| !line.is_empty()),
        ),
        _ => Err(failed(
            String::from_utf8_lossy(&output.stderr)
                .lines()
                .next()
                .unwrap_or("it failed"),
        )),
    }
}
