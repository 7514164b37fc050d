//! Reads records by number, id or label.

use leasehold_api::text::quoted;
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_sql::{Error, Param, Result, Row};
use serde::de::DeserializeOwned;

use super::{Kind, Numbers, Record, Stored, label};
use crate::Board;
use crate::board::Attempt;

pub(super) fn id_key(kind: Kind, id: &str) -> String {
    label(kind.noun(), &id.replace('-', "").to_ascii_lowercase())
}

/// Reads a cell that lists numbers. One text crosses from SQLite faster than many rows do.
pub(super) fn listed(row: &Row, column: usize) -> impl Iterator<Item = u64> {
    row.text(column)
        .unwrap_or_default()
        .split(',')
        .filter_map(|number| number.parse().ok())
}

pub(super) fn json_list(numbers: impl IntoIterator<Item = u64>) -> String {
    let numbers: Vec<String> = numbers
        .into_iter()
        .map(|number| number.to_string())
        .collect();
    format!("[{}]", numbers.join(","))
}

impl Board<'_> {
    pub(crate) fn get<T: Record>(&self, number: u64) -> Result<Stored<T>> {
        let rows = self.sql.query(
            "SELECT body FROM records WHERE number = ?",
            &[number.into()],
        )?;
        let row = rows
            .first()
            .ok_or_else(|| Error::Sql(format!("record {number} is missing")))?;
        Ok(Stored {
            number,
            record: row.json(0)?,
        })
    }

    /// The digests of these records, in the order given.
    pub(crate) fn digests<T: DeserializeOwned>(&self, numbers: &[u64]) -> Result<Vec<T>> {
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        let rows = self.sql.query(
            "SELECT '[' || coalesce(group_concat(digest), '') || ']' FROM
                (SELECT digest FROM json_each(?) CROSS JOIN records ON number = value)",
            &[Param::Text(&json_list(numbers.iter().copied()))],
        )?;
        rows.first().map_or(Ok(Vec::new()), |row| row.json(0))
    }

    /// The records of this kind with any of these labels.
    pub(crate) fn labelled(&self, kind: Kind, labels: &[String]) -> Result<Numbers> {
        let [first, last] = kind.range();
        self.numbers(
            "SELECT group_concat(number) FROM keys WHERE key IN (SELECT value FROM json_each(?))
                AND number BETWEEN ? AND ?",
            &[Param::Text(&serde_json::to_string(labels)?), first, last],
        )
    }

    /// The first few with this label, after this serial.
    pub(crate) fn oldest(
        &self,
        label: &str,
        kind: Kind,
        after: u64,
        limit: usize,
    ) -> Result<Numbers> {
        let [_, last] = kind.range();
        self.numbers(
            "SELECT group_concat(number) FROM
                (SELECT number FROM keys WHERE key = ? AND number > ? AND number <= ?
                    ORDER BY number LIMIT ?)",
            &[
                label.into(),
                kind.number(after).into(),
                last,
                (limit as u64).into(),
            ],
        )
    }

    /// Runs a statement whose one cell lists numbers.
    pub(crate) fn numbers(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Numbers> {
        Ok(self
            .sql
            .query(statement, params)?
            .iter()
            .flat_map(|row| listed(row, 0))
            .collect())
    }

    /// The newest record with this label.
    pub(crate) fn by_label<T: Record>(&self, label: String) -> Result<Option<Stored<T>>> {
        self.labelled(T::KIND, &[label])?
            .last()
            .map(|number| self.get(*number))
            .transpose()
    }

    pub(crate) fn by_id<T: Record>(&self, id: &str) -> Result<Option<Stored<T>>> {
        self.by_label(id_key(T::KIND, id))
    }

    /// The one record whose id starts as `typed` does, in any case and with or without hyphens.
    pub(crate) fn by_prefix<T: Record>(&self, field: &str, typed: &str) -> Attempt<Stored<T>> {
        Ok(self.get(self.number_by_prefix(T::KIND, field, typed)?)?)
    }

    fn number_by_prefix(&self, kind: Kind, field: &str, typed: &str) -> Attempt<u64> {
        let start = id_key(kind, typed.trim());
        let found = self.numbers(
            "SELECT group_concat(number) FROM
                (SELECT number FROM keys WHERE key >= ? AND key < ? LIMIT 2)",
            &[
                Param::Text(&start),
                Param::Text(&format!("{start}{}", char::MAX)),
            ],
        )?;
        match (found.first(), found.len()) {
            (Some(number), 1) if !start.ends_with(':') => Ok(*number),
            (_, 2) => {
                let problem = format!(
                    "{} starts the id of more than one {}; give more of it",
                    quoted(typed),
                    kind.noun()
                );
                Err(Invalid::new(field, problem).into())
            }
            _ => Err(kind.missing(typed).into()),
        }
    }
}

impl Kind {
    pub fn missing(self, typed: &str) -> Outcome {
        let lister = match self {
            Self::Note => "memory_search".to_owned(),
            _ => format!("{}_list", self.noun()),
        };
        Outcome::failure(
            Status::NotFound,
            format!(
                "There is no {} {}. `{lister}` shows them.",
                self.noun(),
                quoted(typed)
            ),
        )
    }
}
