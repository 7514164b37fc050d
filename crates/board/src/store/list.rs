//! Filters and pages. Filters meet as sets of numbers, and only a page's records are read.

use leasehold_api::Outcome;
use leasehold_api::board::limits::RECORDS;
use leasehold_api::limits::LIST_BYTES;
use leasehold_api::outcome::size_of_json;
use leasehold_api::request::{Cursor, Page};
use leasehold_core::{Resource, Timestamp};
use leasehold_sql::Result;
use serde_json::Value;

use super::{Kind, Numbers, Record, serial};
use crate::Clerk;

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

impl Clerk<'_> {
    /// `None` if the filter lets everything pass.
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
            sets.push(
                self.overlapping(&paths, &|other| if other == kind { 2 * RECORDS } else { 0 })?,
            );
        }
        let until = if let Some(Cursor::Time(at)) = before {
            Some(at)
        } else {
            None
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
            "SELECT group_concat(number) FROM records WHERE number BETWEEN ? AND ? AND at >= ? AND at < ?",
            &[first, last, since.into(), until.unwrap_or(1 << 52).into()],
        )
    }

    pub(crate) fn select(&self, kind: Kind, filter: Filter, page: Page) -> Result<Listing> {
        let cursor = if let Some(Cursor::Row(serial)) = page.before {
            Some(serial)
        } else {
            None
        };
        let (start, end) = (kind.number(0), kind.number(cursor.unwrap_or(u64::MAX)));
        if let Some(passing) = self.passing(kind, filter, page.before)? {
            let older = || passing.range(..end).rev().copied();
            return Ok(Listing {
                numbers: older().take(page.limit).collect(),
                total: older().count(),
            });
        }
        let numbers = self.numbers(
            "SELECT group_concat(number) FROM
                (SELECT number FROM records WHERE number > ? AND number < ? ORDER BY number DESC LIMIT ?)",
            &[start.into(), end.into(), (page.limit as u64).into()],
        )?;
        let total = match cursor {
            None => self.board.tally(kind).count,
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
    pub(crate) fn rows<T: Record>(
        &self,
        numbers: &[u64],
        show: impl Fn(T) -> Value,
    ) -> Result<Vec<Value>> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for number in numbers {
            let row = show(self.get(*number)?.record);
            bytes += size_of_json(&row);
            if bytes > LIST_BYTES && !rows.is_empty() {
                break;
            }
            rows.push(row);
        }
        Ok(rows)
    }

    /// A page whose `rows` are the first records of `listing`.
    pub(crate) fn page(&self, field: &str, listing: &Listing, rows: Vec<Value>) -> Result<Outcome> {
        let last = listing
            .numbers
            .iter()
            .take(rows.len())
            .next_back()
            .filter(|_| rows.len() < listing.total);
        let cursor = |number: &u64| -> Result<String> {
            let rows = self.sql.query(
                "SELECT at FROM records WHERE number = ?",
                &[(*number).into()],
            )?;
            Ok(Cursor::after_row(
                rows.first().map_or(Ok(0), |row| row.number(0))?,
                serial(*number),
            ))
        };
        Ok(Outcome::ok()
            .with("count", rows.len())
            .with("total", listing.total)
            .with("truncated", last.is_some())
            .with_some("next_before", last.map(cursor).transpose()?)
            .with(field, rows))
    }

    pub(crate) fn list<T: Record>(
        &self,
        field: &str,
        filter: Filter,
        page: Page,
        show: impl Fn(T) -> Value,
    ) -> Result<Outcome> {
        let listing = self.select(T::KIND, filter, page)?;
        self.page(field, &listing, self.rows(&listing.numbers, show)?)
    }
}
