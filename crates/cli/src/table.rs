//! Rows of text, aligned in columns.

use unicode_width::UnicodeWidthStr;

use crate::terminal;

/// A longer cell runs over, so that one long row does not push all the others aside.
const COLUMN_MAX: usize = 48;

/// The rows under a header, or `None` if there are no rows.
pub fn with_header<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Option<String> {
    let mut lines = vec![header.map(str::to_owned)];
    lines.extend(rows);
    if lines.len() == 1 {
        return None;
    }
    let table = align(lines);
    let (header, rows) = table.split_once('\n')?;
    Some(format!(
        "{}\n{rows}",
        terminal::paint(terminal::HEADING, header)
    ))
}

/// The rows under a header, or a sentence that says that there are no `things`.
pub fn listing<const N: usize>(
    things: &str,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    with_header(header, rows).unwrap_or_else(|| format!("No {things}."))
}

/// A cell for text that may be absent.
pub fn optional(text: Option<&str>) -> String {
    leasehold_api::text::printable(text.unwrap_or_default())
}

pub fn align<const N: usize>(rows: Vec<[String; N]>) -> String {
    let rows = Vec::from_iter(rows.into_iter().map(|row| row.map(terminal::cell)));
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].width())
            .filter(|width| *width <= COLUMN_MAX)
            .max()
            .unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let padded = row.iter().zip(widths).map(|(cell, width)| {
            cell.clone() + &" ".repeat(width.saturating_sub(cell.width()) + 2)
        });
        padded.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
