//! Path arguments: lists that arrive as text, and absolute paths. Nothing here looks at a disk.

use leasehold_core::{Resource, fold, has_extension, is_absolute};
use percent_encoding::percent_decode_str;

use crate::Invalid;
use crate::text::quoted;

/// The checkout's root, if the call names one in `project`. Absolute paths are read against it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Root<'a>(pub Option<&'a str>);

impl Root<'_> {
    /// Reads a path that was given in the argument `field`.
    pub fn read(self, field: &str, typed: &str) -> Result<Resource, Invalid> {
        let relative = self.0.and_then(|root| relative_to(root, typed));
        Resource::path(relative.as_deref().unwrap_or(typed))
            .map_err(|error| Invalid::new(field, format!("{} {error}", quoted(typed))))
    }

    pub fn read_optional(
        self,
        field: &str,
        typed: Option<&str>,
    ) -> Result<Option<Resource>, Invalid> {
        typed.map(|typed| self.read(field, typed)).transpose()
    }
}

/// Splits `a.rs,b.rs`, when every part is plainly a file or a directory. Any other comma is part
/// of a name.
pub fn split_commas(entry: &str) -> Vec<&str> {
    let parts: Vec<&str> = entry.split(',').map(str::trim).collect();
    let is_whole = |part: &&str| {
        let (path, _) = Resource::split_typed(part);
        let balanced = ["{}", "()", "<>", "[]"].iter().all(|pair| {
            let mut counts = pair.chars().map(|bracket| part.matches(bracket).count());
            counts.next() == counts.next()
        });
        let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
        balanced && (has_extension(name) || (name.is_empty() && !path.is_empty()))
    };
    if parts.len() > 1 && parts.iter().all(is_whole) {
        parts
    } else {
        vec![entry]
    }
}

/// Turns a `file:` URL or a Windows verbatim path into a plain absolute path.
pub fn plain_absolute(path: &str) -> String {
    if let Some(share) = path.strip_prefix(r"\\?\UNC\") {
        return format!(r"\\{share}");
    }
    let Some(url) = path.strip_prefix("file://") else {
        return path.strip_prefix(r"\\?\").unwrap_or(path).to_owned();
    };
    let url = url
        .strip_prefix("localhost")
        .filter(|rest| rest.starts_with('/'))
        .unwrap_or(url);
    let decoded = percent_decode_str(url).decode_utf8_lossy();
    // `file:///D:/repo` is `D:/repo`, and `file://host/share` is `//host/share`.
    match decoded
        .strip_prefix('/')
        .filter(|rest| rest.as_bytes().get(1) == Some(&b':') && is_absolute(rest))
    {
        Some(drive) => drive.to_owned(),
        None if is_absolute(&decoded) => decoded.into_owned(),
        None => format!("//{decoded}"),
    }
}

/// `path` relative to `root`, if it is an absolute path inside it. Case and separators may differ.
pub fn relative_to(root: &str, path: &str) -> Option<String> {
    let (root, path) = (plain_absolute(root.trim()), plain_absolute(path.trim()));
    if !is_absolute(&root) || !is_absolute(&path) {
        return None;
    }
    // An anchor is looked for only once the root is off, since a root may have `#` in its name.
    let mut inside = segments(&path).into_iter();
    for expected in segments(&root) {
        inside
            .next()
            .filter(|segment| fold(segment) == fold(expected))?;
    }
    let slash = if matches!(path.rsplit(['/', '\\']).next(), Some("" | "." | "..")) {
        "/"
    } else {
        ""
    };
    Some(format!("./{}{slash}", inside.collect::<Vec<_>>().join("/")))
}

/// The segments of an absolute path, with `.` and `..` applied.
fn segments(path: &str) -> Vec<&str> {
    let mut segments = Vec::new();
    for segment in path.split(['/', '\\']) {
        match segment {
            "" | "." => {}
            ".." => {
                segments.pop();
            }
            name => segments.push(name),
        }
    }
    segments
}
