//! The pieces that the board's results are written with.

use super::Paging;
pub(super) use crate::text::quotation;
use crate::text::{counted, more_follow, name_list, printable, section};

/// The label and the value, or nothing if there is no value.
pub(super) fn labelled(label: &str, value: Option<&str>) -> String {
    match value {
        None | Some("") => String::new(),
        Some(value) => format!("{label} {}", printable(value)),
    }
}

/// The label and the names, or nothing if there are none.
pub(super) fn labelled_list(label: &str, names: &[String]) -> String {
    labelled(label, Some(&name_list(names, 0)))
}

/// A bullet for each row of the list in `field`, and one more line if the list was cut.
pub(super) fn bullets<T>(
    field: &str,
    rows: &[T],
    more: usize,
    describe: impl Fn(&T) -> String,
) -> Vec<String> {
    section(field, rows, more, |row| format!("- {}", describe(row)))
}

/// The first line of a list.
pub(super) fn heading(shown: usize, total: Option<usize>, noun: &str) -> String {
    match total {
        Some(total) => format!("ok: {shown} of {}.", counted(total.max(shown) as u64, noun)),
        None => format!("ok: {}.", counted(shown as u64, noun)),
    }
}

pub(super) fn page_lines<T>(
    paging: &Paging,
    noun: &str,
    rows: &[T],
    describe: impl Fn(&T) -> String,
) -> Vec<String> {
    let mut lines = vec![heading(rows.len(), Some(paging.total), noun)];
    lines.extend(rows.iter().map(|row| format!("- {}", describe(row))));
    lines.extend(more_follow(paging.next_before.as_deref()));
    lines
}
