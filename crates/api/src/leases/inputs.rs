//! Checks the arguments that several lease tools share.

use leasehold_core::{NameError, Resource, limits};

use crate::Invalid;
use crate::paths::Root;
use crate::text::quoted;

pub(super) fn paths_and_locks(
    root: Root<'_>,
    paths: Option<Vec<String>>,
    locks: Option<Vec<String>>,
) -> Result<Vec<Resource>, Invalid> {
    let paths = paths
        .iter()
        .flatten()
        .map(|typed| root.read("paths", typed));
    let mut all = paths.collect::<Result<Vec<_>, _>>()?;
    all.extend(self::locks("locks", locks)?);
    Ok(all)
}

pub(super) fn locks(field: &str, names: Option<Vec<String>>) -> Result<Vec<Resource>, Invalid> {
    let lock = |typed: &String| {
        Resource::lock(typed).map_err(|error| match error {
            NameError::Blank => Invalid::new(field, "has a blank entry; give the lock a name"),
            error => Invalid::new(field, format!("{} {error}", quoted(typed))),
        })
    };
    names.iter().flatten().map(lock).collect()
}

/// Blank entries are skipped, as Bridge does.
pub(super) fn files(root: Root<'_>, files: &[String]) -> Result<Vec<Resource>, Invalid> {
    let named = files.iter().filter(|typed| !typed.trim().is_empty());
    let files = named.map(|typed| root.read("files", typed));
    let files = files.collect::<Result<Vec<_>, _>>()?;
    if files.is_empty() {
        let problem = "names no file; give at least one path";
        return Err(Invalid::new("files", problem));
    }
    Ok(files)
}

/// A blank reason is no reason.
pub(super) fn reason(field: &str, typed: Option<String>) -> Result<String, Invalid> {
    let text = typed.filter(|text| !text.trim().is_empty());
    let text = text.unwrap_or_default();
    if text.len() > limits::REASON_BYTES {
        let problem = format!("is longer than {} bytes; shorten it", limits::REASON_BYTES);
        return Err(Invalid::new(field, problem));
    }
    Ok(text)
}

pub(super) fn at_least_zero(number: i64) -> u64 {
    u64::try_from(number).unwrap_or(0)
}
