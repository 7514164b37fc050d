//! Restores the board from the rows of a backup.

use leasehold_api::board::{Contract, Decision, MemoryNote, Notice};
use leasehold_sql::Result;

use crate::escalations::Escalation;
use crate::mail::Envelope;
use crate::readers::Reader;
use crate::statuses::AgentStatus;
use crate::store::{Columns, Kind, Record};
use crate::tasks::StoredTask;
use crate::{Board, BoardState};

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

fn read_columns(kind: Kind, body: &str) -> Option<Columns> {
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
