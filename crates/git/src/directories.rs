//! Where a git repository is, and where it came from.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Failure, Git};

/// A checkout's own git folder, if `root` is a checkout.
pub fn own_directory(root: &Path) -> Option<PathBuf> {
    let marker = root.join(".git");
    if marker.is_dir() {
        return Some(marker);
    }
    let link = fs::read_to_string(marker).ok()?;
    Some(root.join(link.trim().strip_prefix("gitdir:")?.trim()))
}

/// The folder that all of a repository's worktrees share, if `root` is a checkout.
pub fn common_directory(root: &Path) -> Option<PathBuf> {
    let common = shared_with(&own_directory(root)?);
    Some(dunce::canonicalize(&common).unwrap_or(common))
}

/// Like [`common_directory`], but starts at a checkout's own git folder and follows no symlink.
pub(crate) fn shared_with(own: &Path) -> PathBuf {
    match fs::read_to_string(own.join("commondir")) {
        Ok(relative) => own.join(relative.trim()),
        Err(_) => own.to_owned(),
    }
}

/// The main checkout of a repository, or the repository itself if it is bare.
pub fn top_folder(repository: &Path) -> &Path {
    match repository.parent() {
        Some(checkout) if repository.ends_with(".git") => checkout,
        _ => repository,
    }
}

/// The root of each checkout of the repository that `root` is a checkout of, with no symlink in it.
pub fn worktrees(root: &Path) -> Vec<PathBuf> {
    let Some(common) = common_directory(root) else {
        return Vec::new();
    };
    let entries = fs::read_dir(common.join("worktrees")).into_iter().flatten();
    let linked = entries.flatten().filter_map(|entry| {
        let marker = fs::read_to_string(entry.path().join("gitdir")).ok()?;
        dunce::canonicalize(entry.path().join(marker.trim()).parent()?).ok()
    });
    let mut roots: Vec<_> = linked.collect();
    if common.ends_with(".git") {
        roots.push(top_folder(&common).to_owned());
    }
    roots
}

/// The URL of the remote `origin`, if there is one.
pub fn origin_url(repository: &Path) -> Result<Option<String>, Failure> {
    let config = repository.join("config");
    if !config.exists() {
        return Ok(None);
    }
    let lookup = Git::inheriting()
        .args(&["config", "--includes", "--file"])
        .arg(config)
        .args(&["--get", "remote.origin.url"]);
    let Some(url) = setting(lookup)? else {
        return Ok(None);
    };
    // `gh:owner/name` is a user's abbreviation. A full URL is left alone, since its rewrite may
    // be a mirror that only this machine uses.
    let is_abbreviated = url
        .split_once(':')
        .is_some_and(|(host, rest)| !host.contains('.') && !rest.starts_with("//"));
    if !is_abbreviated {
        return Ok(Some(url));
    }
    let expansion = Git::inheriting()
        .arg("--git-dir")
        .arg(repository)
        .args(&["remote", "get-url", "origin"]);
    Ok(setting(expansion)?.or(Some(url)))
}

fn setting(lookup: Git) -> Result<Option<String>, Failure> {
    match lookup.run() {
        Ok(value) if value.trim().is_empty() => Ok(None),
        Ok(value) => Ok(Some(value.trim().to_owned())),
        // Git exits with 1 when the setting is missing.
        Err(Failure::Exited { code: Some(1), .. }) => Ok(None),
        Err(failure) => Err(failure),
    }
}
