//! Checks the board's arguments against its limits. Users' text passes through unaltered.

use std::collections::BTreeSet;

use leasehold_core::Timestamp;

use super::limits;
use crate::params::Kind;
use crate::paths::Root;
use crate::text::quoted;
use crate::{Invalid, time};

type Checked<T> = Result<T, Invalid>;

/// The kind of an argument that takes one of these words. Such a word stays text in a record,
/// because an imported record may have any other.
pub(super) fn one_of(words: &[&str]) -> Kind {
    Kind::Choice(words.iter().map(|word| (*word).to_owned()).collect())
}

pub(super) fn text(field: &str, given: String, bytes_max: usize) -> Checked<String> {
    if given.len() > bytes_max {
        return Err(too_long(field, bytes_max));
    }
    Ok(given)
}

pub(super) fn optional_text(
    field: &str,
    given: Option<String>,
    bytes_max: usize,
) -> Checked<Option<String>> {
    given.map(|given| text(field, given, bytes_max)).transpose()
}

pub(super) fn too_long(field: &str, bytes_max: usize) -> Invalid {
    let fix = "shorten it, or put it in a file and name that";
    Invalid::new(field, format!("is longer than {bytes_max} bytes; {fix}"))
}

/// A title, a name or an id, which is short and is trimmed. A blank one counts as left out.
pub(super) fn optional_name(field: &str, given: Option<String>) -> Checked<Option<String>> {
    let name = given.as_deref().unwrap_or_default().trim();
    if name.is_empty() {
        return Ok(None);
    }
    let limit = limits::TITLE_CHARS;
    if name.chars().nth(limit).is_some() {
        let problem = format!("is longer than {limit} characters; shorten it");
        return Err(Invalid::new(field, problem));
    }
    Ok(Some(name.to_owned()))
}

pub(super) fn name(field: &str, given: String) -> Checked<String> {
    optional_name(field, Some(given))?.ok_or_else(|| Invalid::new(field, "is blank; give one"))
}

pub(super) fn number(field: &str, given: Option<i64>, max: u64) -> Checked<Option<u64>> {
    match given.map(u64::try_from) {
        None => Ok(None),
        Some(Ok(number)) if number <= max => Ok(Some(number)),
        Some(_) => Err(Invalid::new(field, format!("must be from 0 to {max}"))),
    }
}

pub(super) fn time(field: &str, given: Option<String>) -> Checked<Option<Timestamp>> {
    let Some(typed) = given else {
        return Ok(None);
    };
    let Some(at) = time::parse(typed.trim()) else {
        let problem = "is not a time such as 2026-01-31T12:00:00Z";
        return Err(Invalid::new(field, format!("{} {problem}", quoted(&typed))));
    };
    Ok(Some(at))
}

/// Skips blank entries. A list of nothing else counts as left out, but `[]` does not.
fn without_blanks(given: Option<Vec<String>>) -> Option<Vec<String>> {
    let mut entries = given?;
    let had_entries = !entries.is_empty();
    entries.retain(|entry| !entry.trim().is_empty());
    if had_entries && entries.is_empty() {
        return None;
    }
    Some(entries)
}

pub(super) fn list(
    field: &str,
    given: Option<Vec<String>>,
    entries_max: usize,
    bytes_max: usize,
) -> Checked<Option<Vec<String>>> {
    let Some(entries) = without_blanks(given) else {
        return Ok(None);
    };
    if entries.len() > entries_max || entries.iter().any(|entry| entry.len() > bytes_max) {
        let problem = format!("takes at most {entries_max} entries of {bytes_max} bytes");
        return Err(Invalid::new(field, problem));
    }
    Ok(Some(entries))
}

/// Each path once, relative to the repository's root.
pub(super) fn paths(
    root: Root<'_>,
    field: &str,
    given: Option<Vec<String>>,
) -> Checked<Option<Vec<String>>> {
    let Some(entries) = without_blanks(given) else {
        return Ok(None);
    };
    let mut seen = BTreeSet::new();
    let mut paths = Vec::new();
    let mut bytes = 0;
    for typed in &entries {
        let path = root.read(field, typed)?;
        if seen.insert(path.key().to_owned()) {
            bytes += path.as_str().len();
            paths.push(path.to_string());
        }
    }
    let limit = limits::PATHS_BYTES;
    if bytes > limit {
        let problem = format!("has more than {limit} bytes of paths; name their directories");
        return Err(Invalid::new(field, problem));
    }
    Ok(Some(paths))
}
