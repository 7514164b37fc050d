//! The newest writes to the busy tables: one row a batch, in a ring that is never pruned.
//!
//! A checkpoint moves them into their tables, and the ring then starts its next lap at slot 0.
//! Rows of any other lap are dead. Memory has the whole lap, so readers lay it over the tables.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use leasehold_core::Timestamp;

use super::packed::{self, Packed};
use crate::Result;
use crate::sql::{Param, Sql};

/// A lap ends at either size. Longer ones would save few rows, and slow down every waking.
const SLOTS: u64 = 64;
const BYTES_MAX: usize = 128 * 1024;

/// The letter that starts a line, and says which table it is for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    /// For these two, an empty body deletes the row.
    Lease = b'L' as isize,
    Seat = b'S' as isize,
    History = b'H' as isize,
    Request = b'R' as isize,
}

impl Kind {
    pub(super) const ALL: [Self; 4] = [Self::Lease, Self::Seat, Self::History, Self::Request];

    pub(super) fn letter(self) -> char {
        char::from(self as u8)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Journal {
    lap: u64,
    next_slot: u64,
    text: String,
    /// How much of the text is in the ring.
    written: usize,
    /// The lap has changed, and slot 0 does not say so yet.
    is_new_lap: bool,
    /// Where each key's latest line is in the text.
    leases: BTreeMap<u64, Range<usize>>,
    seats: BTreeMap<u64, Range<usize>>,
    history: BTreeMap<u64, Range<usize>>,
    requests: BTreeMap<String, Range<usize>>,
}

impl Journal {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let statement = "SELECT slot, lap, body FROM journal
            WHERE lap = (SELECT lap FROM journal WHERE slot = 0) ORDER BY slot";
        let mut journal = Self::default();
        for row in sql.query(statement, &[])? {
            if row.number(0)? != journal.next_slot {
                return Err(packed::damaged());
            }
            journal.next_slot += 1;
            journal.lap = row.number(1)?;
            for line in row.text(2)?.split_inclusive('\n') {
                let is_named = |kind: &Kind| line.starts_with(kind.letter());
                let kind = Kind::ALL.into_iter().find(is_named);
                let start = journal.text.len() + 1;
                journal.text.push_str(line);
                journal.index(kind.ok_or_else(packed::damaged)?, start)?;
            }
        }
        journal.written = journal.text.len();
        Ok(journal)
    }

    pub(super) fn add(
        &mut self,
        kind: Kind,
        key: impl Display,
        at: Timestamp,
        body: &str,
    ) -> Result<()> {
        self.text.push(kind.letter());
        let start = self.text.len();
        packed::push(&mut self.text, key, at, body);
        self.index(kind, start)
    }

    /// Notes the last line of the text, which starts there.
    fn index(&mut self, kind: Kind, start: usize) -> Result<()> {
        let range = start..self.text.len();
        let record = Packed::read(self.text.get(start..).unwrap_or_default())?;
        match kind {
            Kind::Lease => self.leases.insert(record.number()?, range),
            Kind::Seat => self.seats.insert(record.number()?, range),
            Kind::History => self.history.insert(record.number()?, range),
            Kind::Request => self.requests.insert(record.key.to_owned(), range),
        };
        Ok(())
    }

    /// The latest record for each key, in the order of the keys.
    pub(super) fn records(&self, kind: Kind) -> Result<Vec<Packed<'_>>> {
        let read = |range| self.record(range);
        match kind {
            Kind::Lease => self.leases.values().map(read).collect(),
            Kind::Seat => self.seats.values().map(read).collect(),
            Kind::History => self.history.values().map(read).collect(),
            Kind::Request => self.requests.values().map(read).collect(),
        }
    }

    pub(super) fn request(&self, key: &str) -> Result<Option<Packed<'_>>> {
        let range = self.requests.get(key);
        range.map(|range| self.record(range)).transpose()
    }

    fn record(&self, range: &Range<usize>) -> Result<Packed<'_>> {
        Packed::read(self.text.get(range.clone()).unwrap_or_default())
    }

    /// It changes with each checkpoint.
    pub(super) fn lap(&self) -> u64 {
        self.lap
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Whether there is no room for what has not been written yet.
    pub(super) fn is_full(&self) -> bool {
        self.text.len() > BYTES_MAX || (self.next_slot >= SLOTS && self.text.len() > self.written)
    }

    /// Forgets every record, once the tables have them.
    pub(super) fn start_lap(&mut self) {
        *self = Self {
            lap: self.lap + 1,
            is_new_lap: true,
            ..Self::default()
        };
    }

    /// Writes the batch's row, if it has anything to say.
    pub(super) fn write(&mut self, sql: &dyn Sql) -> Result<()> {
        let news = self.text.get(self.written..).unwrap_or_default();
        if !std::mem::take(&mut self.is_new_lap) && news.is_empty() {
            return Ok(());
        }
        sql.execute(
            "INSERT OR REPLACE INTO journal VALUES (?, ?, ?)",
            &[self.next_slot.into(), self.lap.into(), Param::Text(news)],
        )?;
        self.next_slot += 1;
        self.written = self.text.len();
        Ok(())
    }

    pub fn weight(&self) -> usize {
        self.text.capacity() + 150 * self.requests.len()
    }
}
