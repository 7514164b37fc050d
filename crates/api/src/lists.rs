//! Lists in results: how they are cut to size, and how they are paged.

use std::io;

use leasehold_core::Timestamp;
use serde::{Deserialize, Serialize};

use crate::names::SHORT_ID_CHARS;
use crate::text::quoted;
use crate::{Invalid, limits, time};

/// The first rows of a list. A result gives `more` as `<list>_more`, and leaves it out when it is 0.
#[derive(Debug)]
pub struct Cut<T> {
    pub rows: Vec<T>,
    pub more: usize,
}

/// As many of `total` rows as fit in [`limits::LIST_BYTES`]. The first one always does.
pub fn cut<T: Serialize>(total: usize, rows: impl IntoIterator<Item = T>) -> Cut<T> {
    let mut rows = rows.into_iter().peekable();
    let mut kept = Vec::new();
    let mut bytes = 0;
    while let Some(row) = rows.next() {
        // A list of one, which is the usual case, need not be measured.
        if !kept.is_empty() || rows.peek().is_some() {
            bytes += json_bytes(&row) + 1;
        }
        if !kept.is_empty() && bytes > limits::LIST_BYTES {
            break;
        }
        kept.push(row);
    }
    Cut {
        more: total.saturating_sub(kept.len()),
        rows: kept,
    }
}

/// Cuts a list that the caller did not ask for, which is kept short.
pub fn cut_aside<T: Serialize>(total: usize, rows: impl IntoIterator<Item = T>) -> Cut<T> {
    cut(total, rows.into_iter().take(limits::ASIDE_ROWS.min(total)))
}

/// The size of a value as JSON.
pub fn json_bytes(value: &impl Serialize) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    // A value that cannot be written fails later, when its result is.
    let _ = serde_json::to_writer(&mut counter, value);
    counter.0
}

/// A page of a list that runs from the newest row to the oldest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Page {
    pub limit: usize,
    pub before: Option<Cursor>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cursor {
    Time(Timestamp),
    /// The number of the last row shown.
    Row(u64),
}

/// The arguments that choose a page. An argument type takes them in with `#[serde(flatten)]`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PageArgs {
    /// Rows a page, 1-200. Default 20.
    pub limit: Option<i64>,
    /// `next_before` of the last page, or a time.
    pub before: Option<String>,
}

impl PageArgs {
    pub fn check(&self) -> Result<Page, Invalid> {
        let limit = self.limit.unwrap_or(limits::PAGE_DEFAULT as i64);
        Ok(Page {
            limit: limit.clamp(1, limits::PAGE_ROWS as i64) as usize,
            before: self.before.as_deref().map(Cursor::parse).transpose()?,
        })
    }
}

impl Cursor {
    /// `next_before` for the page after the row with this time and number.
    pub fn after_row(at: Timestamp, number: u64) -> String {
        format!("{}|{number}", time::format(at))
    }

    fn parse(typed: &str) -> Result<Self, Invalid> {
        let cursor = match typed.trim().split_once('|') {
            Some((_, row)) => row.parse().ok().map(Self::Row),
            None => time::parse(typed.trim()).map(Self::Time),
        };
        cursor.ok_or_else(|| {
            let problem = "is neither a `next_before` nor a time such as 2026-01-31T12:00:00Z";
            Invalid::new("before", format!("{} {problem}", quoted(typed)))
        })
    }
}

/// Text to look for, in any case.
#[derive(Clone, Debug)]
pub struct Query(String);

impl Query {
    /// A blank one is none.
    pub fn check(typed: Option<String>) -> Result<Option<Self>, Invalid> {
        let text = typed.as_deref().unwrap_or_default().trim();
        if text.chars().count() > limits::QUERY_CHARS {
            let problem = format!(
                "is over {} characters; give a part of it",
                limits::QUERY_CHARS
            );
            return Err(Invalid::new("query", problem));
        }
        Ok((!text.is_empty()).then(|| Self(text.to_lowercase())))
    }

    pub fn is_in(&self, text: &str) -> bool {
        text.to_lowercase().contains(&self.0)
    }

    /// Whether it is an id's start, and long enough to be meant as one.
    pub fn starts(&self, id: impl FnOnce() -> String) -> bool {
        self.0.len() >= SHORT_ID_CHARS && id().starts_with(&self.0)
    }
}
