//! What only a person at a terminal gets: colour, relative times and progress. Piped output has none.

use std::io::IsTerminal;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use leasehold_api::time;

pub const HEADING: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// It is drawn on stderr, and only if that is a terminal.
static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::new_spinner);

pub fn is_watched() -> bool {
    std::io::stdout().is_terminal()
}

/// It honours `NO_COLOR` and `CLICOLOR_FORCE`. Print the result through `anstream`.
pub fn paint(style: Style, text: &str) -> String {
    match AutoStream::choice(&std::io::stdout()) {
        ColorChoice::Never => text.to_owned(),
        _ => format!("{style}{text}{style:#}"),
    }
}

/// A table's cell, which for a person is `3m ago` or `in 2h` if it is a time.
pub fn cell(text: String) -> String {
    if !text.ends_with('Z') || !is_watched() {
        return text;
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    time::parse(&text).map_or(text, |at| relative(at, now.as_millis() as u64))
}

fn relative(at: u64, now: u64) -> String {
    let span = match at.abs_diff(now) / 1_000 {
        0 => return "now".to_owned(),
        secs @ 172_800.. => format!("{} days", secs / 86_400),
        secs => time::span(secs),
    };
    if at > now {
        format!("in {span}")
    } else {
        format!("{span} ago")
    }
}

/// For a person, `until TIME (in 10m)` is `for 10m`.
pub fn prose(text: &str) -> String {
    if !is_watched() {
        return text.to_owned();
    }
    let shortened = |after: &str| {
        let (at, rest) = after.split_once(" (in ")?;
        let (span, rest) = time::parse(at).and(rest.split_once(')'))?;
        Some(format!("for {span}{rest}"))
    };
    let mut parts = text.split("until ");
    let mut prose = parts.next().unwrap_or_default().to_owned();
    prose.extend(parts.map(|after| shortened(after).unwrap_or_else(|| format!("until {after}"))));
    prose
}

/// Shows what is being done, and for how long, until the command prints its result.
pub fn begin_progress(doing: &'static str) {
    if let Ok(style) = ProgressStyle::with_template("{spinner} {prefix}… {elapsed} {msg}") {
        PROGRESS.set_style(style);
    }
    PROGRESS.set_prefix(doing);
    PROGRESS.enable_steady_tick(Duration::from_millis(150));
}

pub fn count_rows(rows: usize) {
    if !PROGRESS.prefix().is_empty() {
        PROGRESS.inc(rows as u64);
        PROGRESS.set_message(format!("{} rows", PROGRESS.position()));
    }
}

pub fn end_progress() {
    if !PROGRESS.prefix().is_empty() && !PROGRESS.is_finished() {
        PROGRESS.finish_and_clear();
    }
}

#[cfg(test)]
mod tests {
    use super::relative;

    #[test]
    fn a_time_is_told_from_now() {
        let now = 1_000_000_000;
        assert_eq!(relative(now - 400, now), "now");
        assert_eq!(relative(now - 180_000, now), "3m ago");
        assert_eq!(relative(now + 7_200_000, now), "in 2h");
        assert_eq!(relative(now - 9 * 86_400_000, now), "9 days ago");
    }
}
