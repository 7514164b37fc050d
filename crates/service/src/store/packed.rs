//! Many records in one row, a line each. Cloudflare bills by the row, whatever its size.

use std::fmt::{Display, Write};

use leasehold_core::Timestamp;
use serde::de::Error as _;

use crate::{Error, Result};

/// One line: a key, a time and a JSON body, with tabs between them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packed<'a> {
    /// It has no tab and no line break.
    pub key: &'a str,
    pub at: Timestamp,
    pub body: &'a str,
    /// All of it, with its line break.
    pub line: &'a str,
}

impl<'a> Packed<'a> {
    pub fn read(line: &'a str) -> Result<Self> {
        let parts = || {
            let (key, rest) = line.strip_suffix('\n')?.split_once('\t')?;
            let (at, body) = rest.split_once('\t')?;
            let at = at.parse().ok()?;
            Some(Self {
                key,
                at,
                body,
                line,
            })
        };
        parts().ok_or_else(damaged)
    }

    /// The key of a record that is numbered.
    pub fn number(&self) -> Result<u64> {
        self.key.parse().map_err(|_| damaged())
    }
}

pub(super) fn read_all(text: &str) -> impl DoubleEndedIterator<Item = Result<Packed<'_>>> {
    text.split_inclusive('\n').map(Packed::read)
}

pub(super) fn push(text: &mut String, key: impl Display, at: Timestamp, body: &str) {
    // Writing to a string cannot fail.
    let _ = write!(text, "{key}\t{at}\t");
    // JSON that is passed on as it came may have line breaks, but only between its values.
    if body.contains('\n') {
        text.push_str(&body.replace('\n', " "));
    } else {
        text.push_str(body);
    }
    text.push('\n');
}

/// Splits off the first records that come to `bytes`, and at least one.
pub(super) fn take_page<'r, 'a>(records: &mut &'r [Packed<'a>], bytes: usize) -> &'r [Packed<'a>] {
    let mut taken = 0;
    let has_room = |record: &&Packed<'_>| {
        let earlier = taken;
        taken += record.line.len();
        earlier < bytes
    };
    let count = records.iter().take_while(has_room).count();
    records.split_off(..count).unwrap_or_default()
}

pub(super) fn join(records: &[Packed<'_>]) -> String {
    records.iter().map(|record| record.line).collect()
}

pub(super) fn damaged() -> Error {
    serde_json::Error::custom("a line of a packed row is damaged").into()
}
