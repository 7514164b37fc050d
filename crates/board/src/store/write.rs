//! Stores and removes records, and keeps each kind within its limits.

use leasehold_api::board::limits::{KIND_BYTES, RECORD_BYTES, RECORDS};
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_sql::{Param, Result};

use super::{CLOSED, Columns, Kind, Record, serial, words};
use crate::Board;
use crate::board::Attempt;
use crate::fields::id_from;

/// One write removes at most this many records, so a kind can be over its limit for a while.
const PRUNED_AT_ONCE: usize = 8;

impl Board<'_> {
    /// An id for the next record of this kind.
    pub(crate) fn next_id(&self, kind: Kind) -> String {
        id_from(&format!(
            "{} {}",
            kind.number(self.state.totals_of(kind).last + 1),
            self.now
        ))
    }

    /// Refuses a record that is too large, or that its kind has no room for.
    pub(crate) fn prepare<T: Record>(&self, record: &T, replaced: Option<u64>) -> Attempt<Columns> {
        let columns = Columns::of(record)?;
        self.check_room(&columns, replaced)?;
        Ok(columns)
    }

    fn check_room(&self, columns: &Columns, replaced: Option<u64>) -> Attempt<()> {
        let kind = columns.kind;
        let size = columns.body.len();
        if size > RECORD_BYTES || !columns.fits_a_row() {
            let problem = format!(
                "make a {} of more than {RECORD_BYTES} bytes; shorten it",
                kind.noun()
            );
            return Err(Invalid::new("arguments", problem).into());
        }
        let totals = self.state.totals_of(kind);
        let has_room = totals.bytes + size as u64 <= KIND_BYTES
            && (replaced.is_some() || totals.count < RECORDS);
        if has_room
            || kind.kept_ms().is_some()
            || self.size_of(replaced)? >= size as u64
            || self.oldest_closed(kind)?.is_some()
        {
            return Ok(());
        }
        let message = format!(
            "Nothing was stored: the board is at its limit of {RECORDS} {}s or {} MiB of \
             them. Finish or delete some, or start a new project.",
            kind.noun(),
            KIND_BYTES >> 20
        );
        Err(Outcome::failure(Status::Unavailable, message).into())
    }

    fn size_of(&self, number: Option<u64>) -> Result<u64> {
        let rows = self.sql.query(
            "SELECT size FROM records WHERE number = ?",
            &[number.unwrap_or(0).into()],
        )?;
        rows.first().map_or(Ok(0), |row| row.number(0))
    }

    /// Stores a record as the newest of its kind, and returns its number.
    pub(crate) fn put(&mut self, columns: Columns, replaced: Option<u64>) -> Result<u64> {
        if let Some(replaced) = replaced {
            self.remove(replaced)?;
        }
        let kind = columns.kind;
        let number = kind.number(self.state.totals_of(kind).last + 1);
        self.put_at(number, columns)?;
        self.prune(kind, number)?;
        Ok(number)
    }

    pub(crate) fn put_at(&mut self, number: u64, columns: Columns) -> Result<()> {
        let size = columns.body.len() as u64;
        let keys = Param::Text(&columns.keys);
        self.sql.execute(
            "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)",
            &[
                number.into(),
                columns.at.into(),
                size.into(),
                Param::Text(&columns.digest),
                Param::Text(&columns.paths),
                keys,
                Param::Text(&columns.body),
            ],
        )?;
        self.sql.execute(
            "INSERT INTO keys SELECT value, ? FROM json_each(?)",
            &[number.into(), keys],
        )?;
        if let Some(texts) = &columns.words {
            words::insert(self.sql, number, texts)?;
        }
        let totals = self.state.totals_of_mut(columns.kind);
        totals.count += 1;
        totals.bytes += size;
        totals.last = totals.last.max(serial(number));
        Ok(())
    }

    pub(crate) fn remove(&mut self, number: u64) -> Result<()> {
        let gone = self.sql.query(
            "DELETE FROM records WHERE number = ? RETURNING size, keys",
            &[number.into()],
        )?;
        let (Some(row), Some(kind)) = (gone.first(), Kind::of(number)) else {
            return Ok(());
        };
        self.sql.execute(
            "DELETE FROM keys WHERE number = ? AND key IN (SELECT value FROM json_each(?))",
            &[number.into(), row.text(1)?.into()],
        )?;
        if matches!(kind, Kind::Note | Kind::Decision) {
            words::remove(self.sql, number)?;
        }
        let totals = self.state.totals_of_mut(kind);
        totals.count = totals.count.saturating_sub(1);
        totals.bytes = totals.bytes.saturating_sub(row.number(0)?);
        Ok(())
    }

    fn prune(&mut self, kind: Kind, newest: u64) -> Result<()> {
        for _ in 0..PRUNED_AT_ONCE {
            match self.next_to_prune(kind)? {
                Some(number) if number != newest => self.remove(number)?,
                _ => break,
            }
        }
        Ok(())
    }

    fn next_to_prune(&self, kind: Kind) -> Result<Option<u64>> {
        let totals = self.state.totals_of(kind);
        let is_over_limit = totals.count > RECORDS || totals.bytes > KIND_BYTES;
        let Some(kept_ms) = kind.kept_ms() else {
            return if is_over_limit {
                self.oldest_closed(kind)
            } else {
                Ok(None)
            };
        };
        let rows = self.sql.query(
            "SELECT number, at FROM records WHERE number BETWEEN ? AND ? ORDER BY number LIMIT 1",
            &kind.range(),
        )?;
        let Some(oldest) = rows.first() else {
            return Ok(None);
        };
        if is_over_limit || oldest.number(1)?.saturating_add(kept_ms) < self.now {
            return Ok(Some(oldest.number(0)?));
        }
        Ok(None)
    }

    fn oldest_closed(&self, kind: Kind) -> Result<Option<u64>> {
        Ok(self.oldest(CLOSED, kind, 0, 1)?.first().copied())
    }
}
