//! Gives the board's records to a backup, and restores the board from them.

use leasehold_api::board::{Contract, Decision, MemoryNote, Notice};
use leasehold_sql::{Param, Result, Sql};

use crate::escalations::Escalation;
use crate::mail::Envelope;
use crate::readers::Reader;
use crate::statuses::AgentStatus;
use crate::store::{Columns, Kind, Record, label};
use crate::tasks::StoredTask;
use crate::{Board, BoardState};

const PAGE_ROWS: u64 = 200;
/// A page of records ends with the one that takes it past this size.
const PAGE_BYTES: usize = 500_000;

#[derive(Default)]
pub struct RecordsPage {
    /// Each record's number and body. There are none at the end.
    pub records: Vec<(u64, String)>,
    /// The key that the next page follows.
    pub next: String,
}

/// The records whose ids' keys follow this one.
pub fn records_by_id(sql: &dyn Sql, after: &str) -> Result<RecordsPage> {
    let mut kinds = Kind::ALL.map(|kind| (label(kind.noun(), ""), kind));
    kinds.sort();
    for (start, kind) in kinds {
        let end = format!("{};", kind.noun());
        let [first, last] = kind.range();
        let rows = sql.query(
            "SELECT key, number, body FROM
                (SELECT key, number, sum(size) OVER (ORDER BY key) - size AS earlier FROM
                    (SELECT key, number, size FROM keys CROSS JOIN records USING (number)
                        WHERE key > ? AND key < ? AND keys.number BETWEEN ? AND ? ORDER BY key LIMIT ?))
                CROSS JOIN records USING (number) WHERE earlier < ? ORDER BY key",
            &[
                after.max(&start).into(),
                Param::Text(&end),
                first,
                last,
                PAGE_ROWS.into(),
                (PAGE_BYTES as u64).into(),
            ],
        )?;
        let Some(last) = rows.last() else { continue };
        let mut records = Vec::new();
        for row in &rows {
            records.push((row.number(1)?, row.text(2)?.to_owned()));
        }
        let bytes: usize = records.iter().map(|(_, body)| body.len()).sum();
        // A page with room to spare ends its kind, so that new records are not chased.
        let is_full = records.len() as u64 == PAGE_ROWS || bytes >= PAGE_BYTES;
        let next = if is_full {
            last.text(0)?.to_owned()
        } else {
            end
        };
        return Ok(RecordsPage { records, next });
    }
    Ok(RecordsPage::default())
}

/// Whether a row of `records` can be read back.
pub fn is_record(number: u64, body: &str) -> bool {
    Kind::of(number).is_some_and(|kind| read_columns(kind, body).is_some())
}

/// Whether a row of `readers` in a backup can be read back.
pub fn is_reader(body: &str) -> bool {
    serde_json::from_str::<Reader>(body).is_ok()
}

impl Board<'_> {
    /// Empties the board, before a backup is restored.
    pub fn clear(&mut self) -> Result<()> {
        for statement in [
            "DELETE FROM board",
            "DELETE FROM records",
            "DELETE FROM keys",
            "DELETE FROM open_tasks",
            "DELETE FROM readers",
            "INSERT INTO words (words) VALUES ('delete-all')",
        ] {
            self.sql.execute(statement, &[])?;
        }
        *self.state = BoardState::default();
        Ok(())
    }

    /// Puts back one row of `records`, and builds its keys anew. Returns whether it could be read.
    pub fn restore(&mut self, number: u64, body: &str) -> Result<bool> {
        let Some(kind) = Kind::of(number) else {
            return Ok(false);
        };
        let Some(columns) = read_columns(kind, body).filter(Columns::fits_a_row) else {
            return Ok(false);
        };
        // A record that changed during the export is in it twice, the newer one last.
        for earlier in self.labelled(kind, std::slice::from_ref(&columns.id_key))? {
            self.remove(earlier)?;
        }
        self.remove(number)?;
        self.put_at(number, columns)?;
        match kind {
            Kind::Task => self.index_task(&serde_json::from_str(body)?, number)?,
            Kind::Escalation => self.expect_stuck_agents(),
            _ => {}
        }
        Ok(true)
    }
}

pub(crate) fn read_columns(kind: Kind, body: &str) -> Option<Columns> {
    fn read<T: Record>(body: &str) -> Option<Columns> {
        Columns::of(&serde_json::from_str::<T>(body).ok()?).ok()
    }
    match kind {
        Kind::Notice => read::<Notice>(body),
        Kind::Contract => read::<Contract>(body),
        Kind::Decision => read::<Decision>(body),
        Kind::Note => read::<MemoryNote>(body),
        Kind::Task => read::<StoredTask>(body),
        Kind::Message => read::<Envelope>(body),
        Kind::Status => read::<AgentStatus>(body),
        Kind::Escalation => read::<Escalation>(body),
    }
}
