//! A list of paths in the settings, written like the lines of a `.gitignore`.

use std::fmt;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use leasehold_api::text::quoted;
use leasehold_core::{fold, limits};
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// Every hook compiles every pattern.
const PATTERNS_MAX: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct PathList(Vec<Pattern>);

#[derive(Clone, Debug)]
struct Pattern {
    glob: GlobMatcher,
    /// It starts with `!`.
    is_exception: bool,
}

impl PathList {
    /// Whether the list has this file, which is named from the checkout's root with `/`.
    pub fn contains(&self, path: &str) -> bool {
        self.verdict(path) == Some(true)
    }

    /// What the last pattern that matches the file, or a folder above it, says of it.
    pub fn verdict(&self, path: &str) -> Option<bool> {
        let path = fold(path);
        let names = || Path::new(&path).ancestors();
        let matches = |pattern: &&Pattern| names().any(|name| pattern.glob.is_match(name));
        let last = self.0.iter().rfind(matches)?;
        Some(!last.is_exception)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Pattern {
    fn read(typed: &str) -> Result<Self, String> {
        let faulty = |problem: &str| format!("the pattern {} {problem}", quoted(typed));
        let text = fold(typed.trim()).replace('\\', "/");
        let is_exception = text.starts_with('!');
        let text = text.trim_start_matches('!').trim_end_matches('/');
        let is_anchored = text.contains('/');
        let text = text.trim_start_matches("./").trim_start_matches('/');
        if text.is_empty() || text == "." {
            return Err(faulty("names nothing; write `**` for every file"));
        }
        if text.len() > limits::SHORT_NAME_BYTES {
            let most = limits::SHORT_NAME_BYTES;
            return Err(faulty(&format!(
                "is over {most} bytes; shorten it with `*`"
            )));
        }
        if leasehold_core::is_absolute(text) || text.split('/').any(|part| part == "..") {
            return Err(faulty(
                "is outside the project; write it from the repository's root",
            ));
        }
        let start = if is_anchored { "" } else { "**/" };
        let glob = GlobBuilder::new(&format!("{start}{text}"))
            .literal_separator(true)
            .build()
            .map_err(|error| {
                faulty(&format!(
                    "is faulty: {}; mend that, or put a bracket of the name in brackets, as `[[]`",
                    error.kind()
                ))
            })?;
        Ok(Self {
            glob: glob.compile_matcher(),
            is_exception,
        })
    }
}

/// Reads one pattern or a list of them. An error that a visitor raises has the line of the entry.
struct Patterns;

impl<'de> Visitor<'de> for Patterns {
    type Value = PathList;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"paths in quotes, such as ["docs", "*.lock"]"#)
    }

    fn visit_str<E: Error>(self, typed: &str) -> Result<PathList, E> {
        Ok(PathList(vec![Pattern::read(typed).map_err(E::custom)?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<PathList, A::Error> {
        let mut patterns = Vec::new();
        while let Some(PathList(entry)) = entries.next_element()? {
            patterns.extend(entry);
            if patterns.len() > PATTERNS_MAX {
                return Err(A::Error::custom(format!(
                    "a list takes at most {PATTERNS_MAX} patterns; name folders, or use `*`"
                )));
            }
        }
        Ok(PathList(patterns))
    }
}

impl<'de> Deserialize<'de> for PathList {
    fn deserialize<D: Deserializer<'de>>(given: D) -> Result<Self, D::Error> {
        given.deserialize_any(Patterns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_a_gitignore() {
        let typed = r#"["*.LOCK", "docs/", "!docs/api", "/top.md", ".\\gen\\*.rs", "a/**/z"]"#;
        let list: PathList = serde_json::from_str(typed).unwrap();
        for listed in ["Cargo.lock", "x/y.lock", "x/docs/a", "top.md", "gen/a.rs"] {
            assert!(list.contains(listed), "{listed}");
        }
        assert!(list.contains("a/b/c/z/file"));
        for other in ["lock", "x/top.md", "gen/x/a.rs", "x/gen/a.rs", "docs.md"] {
            assert_eq!(list.verdict(other), None, "{other}");
        }
        assert_eq!(list.verdict("docs/api/a.md"), Some(false));
    }
}
