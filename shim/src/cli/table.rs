//! Listings as aligned tables.

use leasehold_api::text::{self, Row};
use leasehold_api::time::span;
use leasehold_api::{Outcome, board, devices};
use unicode_width::UnicodeWidthStr;

/// A longer cell runs over, so that one long row does not push all the others aside.
const COLUMN_MAX: usize = 48;

pub fn claims(outcome: &Outcome) -> String {
    let rows = Row::from(outcome).rows("claims").map(|row| {
        [
            row.text("owner"),
            wanted(row),
            span(row.number("expires_in_secs")),
            row.text("id"),
            row.text("reason"),
        ]
    });
    let leases = table(["OWNER", "HOLDS", "ENDS IN", "ID", "REASON"], rows)
        .unwrap_or_else(|| "No leases.".to_owned());
    sections(outcome, [Some(leases), waiters(outcome)])
}

pub fn log(outcome: &Outcome) -> String {
    let rows = Row::from(outcome)
        .rows("entries")
        .map(|row| [row.text("at"), text::entry(row)]);
    sections(
        outcome,
        [Some(
            table(["TIME", "EVENT"], rows).unwrap_or_else(|| "No history.".to_owned()),
        )],
    )
}

pub fn status(outcome: &Outcome) -> String {
    let result = Row::from(outcome);
    let fields = [
        ("project", "project"),
        ("version", "version"),
        ("leases", "claims"),
        ("paths", "paths"),
        ("agents", "agents_active"),
        ("waiting", "waiting"),
    ];
    let agents = result.rows("agents").map(|row| {
        [
            row.text("agent"),
            row.text("paths_count"),
            row.text("expires_at"),
        ]
    });
    let counts = align(
        fields
            .map(|(label, field)| [label.to_owned(), result.text(field)])
            .into(),
    );
    sections(
        outcome,
        [
            Some(counts),
            board::text::summary(result),
            table(["AGENT", "PATHS", "LAST LEASE ENDS"], agents),
            waiters(outcome),
        ],
    )
}

pub fn tasks(outcome: &Outcome) -> String {
    let rows = Row::from(outcome).rows("tasks").map(|row| {
        let id = row.text("id").chars().take(8).collect();
        [
            id,
            row.text("status"),
            row.text("priority"),
            row.text("owner") + &row.text("by"),
            row.text("title"),
        ]
    });
    let tasks = table(["ID", "STATUS", "PRIORITY", "AGENT", "TITLE"], rows);
    sections(
        outcome,
        [Some(tasks.unwrap_or_else(|| "No tasks.".to_owned()))],
    )
}

pub fn devices(outcome: &Outcome) -> String {
    let rows = Row::from(outcome).rows("devices").map(|row| {
        [
            row.text("id"),
            row.text("type"),
            row.text("name"),
            devices::text::state(row),
        ]
    });
    sections(
        outcome,
        [Some(
            table(["DEVICE", "TYPE", "NAME", "STATE"], rows)
                .unwrap_or_else(|| "No devices.".to_owned()),
        )],
    )
}

/// These fields of each row in a list.
pub fn of_fields<const N: usize>(result: Row<'_>, list: &str, fields: [&str; N]) -> String {
    let header = fields.map(str::to_uppercase);
    let rows = result
        .rows(list)
        .map(|row| fields.map(|field| row.text(field)));
    table(header.each_ref().map(String::as_str), rows).unwrap_or_else(|| format!("No {list}."))
}

fn waiters(outcome: &Outcome) -> Option<String> {
    let rows = Row::from(outcome).rows("waiters").map(|row| {
        let kept = if row.has("kept") { " (kept)" } else { "" };
        [
            row.text("agent"),
            wanted(row),
            span(row.number("waited_secs")),
            row.text("position") + kept,
            row.text("reason"),
        ]
    });
    table(["WAITER", "WANTS", "WAITED", "POSITION", "REASON"], rows)
}

fn wanted(row: Row<'_>) -> String {
    row.resources() + if row.has("mode") { " (shared)" } else { "" }
}

/// The parts that are not empty, then whatever else the result has to say.
fn sections<const N: usize>(outcome: &Outcome, parts: [Option<String>; N]) -> String {
    let mut rest = outcome.clone();
    rest.0.remove("waiters");
    let mut notes = text::details(&rest);
    let result = Row::from(outcome);
    notes.extend(
        result
            .has("next_before")
            .then(|| format!("More follow: add --before '{}'", result.text("next_before"))),
    );
    let notes = Some(notes.join("\n")).filter(|notes| !notes.is_empty());
    parts
        .into_iter()
        .chain([notes])
        .flatten()
        .collect::<Vec<_>>()
        .join("\n\n")
}

/// `None` if there are no rows.
fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Option<String> {
    let rows: Vec<_> = std::iter::once(header.map(str::to_owned))
        .chain(rows)
        .collect();
    (rows.len() > 1).then(|| align(rows))
}

pub fn align<const N: usize>(rows: Vec<[String; N]>) -> String {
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
