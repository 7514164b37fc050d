//! The file that Gemini CLI will really edit. Its hook gets the path as the model wrote it, and
//! its tools correct that afterwards.

use std::path::{Path, PathBuf};

use leasehold_git::Git;

pub fn correct(directory: &Path, tool: &str, path: &str) -> Vec<String> {
    let path = path.replace('\0', "");
    let path = without_mention(directory, &path);
    let is_searched = tool == "replace" && Path::new(path).is_relative();
    let mut paths = Vec::new();
    if is_searched && !directory.join(path).exists() {
        paths = with_ending(directory, path);
    }
    // Gemini searches only the first 50 folders, so any one of several matches may be its choice.
    if paths.is_empty() {
        paths.push(path.to_owned());
    }
    paths
}

/// Drops the `@` of a mention, unless a file or folder really starts with it.
fn without_mention<'a>(directory: &Path, path: &'a str) -> &'a str {
    let Some(rest) = path.strip_prefix('@') else {
        return path;
    };
    let first = path.split(['/', '\\']).next().unwrap_or(path);
    let rest = rest.trim_start_matches(['/', '\\']);
    if rest.is_empty() || directory.join(first).exists() {
        path
    } else {
        rest
    }
}

/// The files that git does not ignore, with this file's name and a path that ends in this one.
fn with_ending(directory: &Path, path: &str) -> Vec<String> {
    let ending = path.replace('\\', "/");
    let name = PathBuf::from(&ending);
    let listed = Git::in_checkout(directory)
        .args(&[
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ])
        .run()
        .unwrap_or_default();
    listed
        .split('\0')
        .filter(|file| file.ends_with(&ending) && Path::new(file).file_name() == name.file_name())
        .map(str::to_owned)
        .collect()
}
