//! Filters and pages. Filters meet as sets of numbers, and only a page's records are read.

use leasehold_api::board::Paging;
use leasehold_api::board::limits::RECORDS;
use leasehold_api::limits::LIST_BYTES;
use leasehold_api::lists::{Cursor, Page, json_bytes};
use leasehold_core::{Resource, Timestamp};
use leasehold_sql::Result;
use serde::Serialize;

use super::{Kind, Numbers, Record, serial};
use crate::Board;

/// The most that one scan reads.
const SCAN_RECORDS: usize = 1_000;
const SCAN_BYTES: usize = 1 << 20;

/// A record must pass every part.
#[derive(Default)]
pub(crate) struct Filter {
    pub labels: Vec<String>,
    pub paths: Option<Vec<Resource>>,
    pub since: Option<Timestamp>,
    pub among: Option<Numbers>,
}

/// The newest records that pass a filter.
pub(crate) struct Listing {
    /// Newest first.
    pub numbers: Vec<u64>,
    /// How many pass, from the cursor on.
    pub total: usize,
}

impl Filter {
    pub fn on(path: Option<Resource>) -> Self {
        Self {
            paths: path.map(|path| vec![path]),
            ..Self::default()
        }
    }
}

impl Board<'_> {
    /// The records that pass a filter, or `None` if it lets everything pass.
    pub(crate) fn passing(
        &self,
        kind: Kind,
        filter: Filter,
        before: Option<Cursor>,
    ) -> Result<Option<Numbers>> {
        let mut sets: Vec<Numbers> = filter.among.into_iter().collect();
        for label in filter.labels {
            sets.push(self.labelled(kind, &[label])?);
        }
        if let Some(paths) = filter.paths {
            let window = |other| if other == kind { 2 * RECORDS } else { 0 };
            sets.push(self.overlapping(&paths, &window)?);
        }
        let until = match before {
            Some(Cursor::Time(at)) => Some(at),
            _ => None,
        };
        if filter.since.is_some() || until.is_some() {
            sets.push(self.between(kind, filter.since.unwrap_or(0), until)?);
        }
        Ok(sets.into_iter().reduce(|left, right| &left & &right))
    }

    pub(crate) fn between(
        &self,
        kind: Kind,
        since: Timestamp,
        until: Option<Timestamp>,
    ) -> Result<Numbers> {
        let [first, last] = kind.range();
        self.numbers(
            "SELECT group_concat(number) FROM records
                WHERE number BETWEEN ? AND ? AND at >= ? AND at < ?",
            &[first, last, since.into(), until.unwrap_or(1 << 52).into()],
        )
    }

    pub(crate) fn select(&self, kind: Kind, filter: Filter, page: Page) -> Result<Listing> {
        let cursor = match page.before {
            Some(Cursor::Row(serial)) => Some(serial),
            _ => None,
        };
        let start = kind.number(0);
        let end = kind.number(cursor.unwrap_or(u64::MAX));
        if let Some(passing) = self.passing(kind, filter, page.before)? {
            let older = || passing.range(..end).rev().copied();
            return Ok(Listing {
                numbers: older().take(page.limit).collect(),
                total: older().count(),
            });
        }
        let numbers = self.numbers(
            "SELECT group_concat(number) FROM
                (SELECT number FROM records WHERE number > ? AND number < ?
                    ORDER BY number DESC LIMIT ?)",
            &[start.into(), end.into(), (page.limit as u64).into()],
        )?;
        let total = match cursor {
            None => self.state.totals_of(kind).count,
            Some(_) => {
                let statement = "SELECT count(*) FROM records WHERE number > ? AND number < ?";
                self.sql
                    .query(statement, &[start.into(), end.into()])?
                    .first()
                    .map_or(Ok(0), |row| row.number(0))?
            }
        };
        Ok(Listing {
            numbers: numbers.into_iter().rev().collect(),
            total: total as usize,
        })
    }

    /// The first of these records, as many as fit a list.
    pub(crate) fn rows<T: Record, Row: Serialize>(
        &self,
        numbers: &[u64],
        to_row: impl Fn(T) -> Row,
    ) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        let mut bytes = 0;
        for number in numbers {
            let row = to_row(self.get(*number)?.record);
            bytes += json_bytes(&row) + 1;
            if bytes > LIST_BYTES && !rows.is_empty() {
                break;
            }
            rows.push(row);
        }
        Ok(rows)
    }

    /// Describes a page that shows the first `count` records of `listing`.
    pub(crate) fn paging(&self, listing: &Listing, count: usize) -> Result<Paging> {
        let next_before = match listing.numbers.iter().take(count).next_back() {
            Some(last) if count < listing.total => Some(self.cursor_after(*last)?),
            _ => None,
        };
        Ok(Paging {
            count,
            total: listing.total,
            truncated: next_before.is_some(),
            next_before,
        })
    }

    fn cursor_after(&self, number: u64) -> Result<String> {
        let rows = self
            .sql
            .query("SELECT at FROM records WHERE number = ?", &[number.into()])?;
        let at = rows.first().map_or(Ok(0), |row| row.number(0))?;
        Ok(Cursor::after_row(at, serial(number)))
    }

    /// Like [`Self::list`], for a test that no index serves. The page ends when enough has been read.
    pub(crate) fn scan<T: Record, Row: Serialize>(
        &self,
        filter: Filter,
        page: Page,
        to_row: impl Fn(T) -> Row,
        is_wanted: impl Fn(&Row) -> bool,
    ) -> Result<(Paging, Vec<Row>)> {
        let limit = SCAN_RECORDS;
        let listing = self.select(T::KIND, filter, Page { limit, ..page })?;
        let (mut rows, mut read) = (Vec::new(), 0);
        let (mut read_bytes, mut listed_bytes) = (0, 0);
        for number in &listing.numbers {
            let row = to_row(self.get(*number)?.record);
            let bytes = json_bytes(&row) + 1;
            if is_wanted(&row) {
                listed_bytes += bytes;
                if listed_bytes > LIST_BYTES && !rows.is_empty() {
                    break;
                }
                rows.push(row);
            }
            read += 1;
            read_bytes += bytes;
            if rows.len() == page.limit || read_bytes > SCAN_BYTES {
                break;
            }
        }
        let paging = Paging {
            count: rows.len(),
            total: rows.len(),
            ..self.paging(&listing, read)?
        };
        Ok((paging, rows))
    }

    /// One page of the records that pass a filter.
    pub(crate) fn list<T: Record, Row: Serialize>(
        &self,
        filter: Filter,
        page: Page,
        to_row: impl Fn(T) -> Row,
    ) -> Result<(Paging, Vec<Row>)> {
        let listing = self.select(T::KIND, filter, page)?;
        let rows = self.rows(&listing.numbers, to_row)?;
        Ok((self.paging(&listing, rows.len())?, rows))
    }
}
