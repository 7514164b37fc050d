//! Every record is a row of `records`, found through rows of `keys`.
//!
//! A record's number is its kind and then a serial, so one range holds one kind in order. A record
//! that changes gets a new number. That makes "the newest few with this key" one short read of an
//! index, whatever the key stands for: an id, a tag, a recipient or a path.

mod find;
mod list;
mod scopes;
pub(crate) mod words;

use leasehold_api::board::limits::{KIND_BYTES, MESSAGE_DAYS, RECORD_BYTES, RECORDS};
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_core::Timestamp;
use leasehold_sql::{Param, Result};
pub(crate) use list::Filter;
pub(crate) use scopes::{Numbers, of_kind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Clerk;
use crate::clerk::Attempt;
use crate::fields::{id_from, resources};

/// Part of the project's storage format 1.
pub const SCHEMA: &[&str] = &[
    "CREATE TABLE board (id INTEGER PRIMARY KEY CHECK (id = 1), body TEXT NOT NULL) STRICT",
    "CREATE TABLE records (number INTEGER PRIMARY KEY, at INTEGER NOT NULL, size INTEGER NOT NULL,
        digest TEXT NOT NULL, paths TEXT NOT NULL, keys TEXT NOT NULL, body TEXT NOT NULL) STRICT",
    "CREATE TABLE keys (key TEXT, number INTEGER, PRIMARY KEY (key, number)) STRICT, WITHOUT ROWID",
    "CREATE VIRTUAL TABLE words USING fts5 (title, tags, body, content = '', contentless_delete = 1,
        tokenize = 'trigram case_sensitive 1')",
    "CREATE TABLE open_tasks (id TEXT PRIMARY KEY, number INTEGER NOT NULL, rank TEXT NOT NULL, needs TEXT NOT NULL,
        owner TEXT NOT NULL, orphan_ms INTEGER NOT NULL, active_until INTEGER NOT NULL) STRICT, WITHOUT ROWID",
    "CREATE INDEX open_tasks_ranked ON open_tasks (rank) WHERE rank > ''",
    "CREATE INDEX open_tasks_owned ON open_tasks (owner) WHERE owner > ''",
    "CREATE TABLE readers (agent TEXT PRIMARY KEY, at INTEGER NOT NULL, body TEXT NOT NULL) STRICT, WITHOUT ROWID",
];

/// Numbers for each kind.
const SPAN: u64 = 1 << 32;
pub(crate) const DAY_MS: u64 = 24 * 60 * 60 * 1_000;
/// Labels a record that may go when its kind needs room.
pub(crate) const CLOSED: &str = "closed";
/// Records that one write removes. A kind can be over its limit for a while.
const PRUNED_AT_ONCE: usize = 8;

/// The values are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Notice = 1,
    Contract = 2,
    Decision = 3,
    Note = 4,
    Task = 5,
    Message = 6,
    Status = 7,
    Escalation = 8,
}

impl Kind {
    pub fn of(number: u64) -> Option<Self> {
        use Kind::*;
        let all = [
            Notice, Contract, Decision, Note, Task, Message, Status, Escalation,
        ];
        all.into_iter().find(|kind| *kind as u64 == number / SPAN)
    }

    pub fn number(self, serial: u64) -> u64 {
        self as u64 * SPAN + serial.min(SPAN - 1)
    }

    /// The first and last number.
    pub fn range(self) -> [Param<'static>; 2] {
        [self.number(0).into(), self.number(SPAN).into()]
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Notice => "notice",
            Self::Contract => "contract",
            Self::Decision => "decision",
            Self::Note => "note",
            Self::Task => "task",
            Self::Message => "message",
            Self::Status => "status",
            Self::Escalation => "escalation",
        }
    }

    /// For kinds whose oldest records go by themselves: to make room, or at this age.
    fn kept_ms(self) -> Option<u64> {
        match self {
            Self::Notice => Some(u64::MAX),
            Self::Message | Self::Status => Some(MESSAGE_DAYS * DAY_MS),
            _ => None,
        }
    }
}

pub(crate) fn serial(number: u64) -> u64 {
    number % SPAN
}

/// A key that is no path. Control characters would not survive SQLite's JSON.
pub(crate) fn label(name: &str, value: &str) -> String {
    let plain = value
        .chars()
        .take(256)
        .map(|c| if c.is_control() { ' ' } else { c });
    name.chars().chain([':']).chain(plain).collect()
}

/// How a record is found.
#[derive(Default)]
pub(crate) struct Entry<'a> {
    pub id: &'a str,
    pub at: Timestamp,
    pub labels: Vec<String>,
    pub paths: &'a [String],
    /// Its row in a brief, an inbox or a search.
    pub digest: Value,
    /// Its title, tags and body, if it can be searched.
    pub words: Option<[String; 3]>,
}

pub(crate) trait Record: Serialize + DeserializeOwned {
    const KIND: Kind;
    fn entry(&self) -> Entry<'_>;
}

pub(crate) struct Stored<T> {
    pub number: u64,
    pub record: T,
}

/// A record as its columns.
pub(crate) struct Draft {
    kind: Kind,
    pub id_key: String,
    at: Timestamp,
    digest: String,
    paths: String,
    keys: String,
    body: String,
    words: Option<[String; 3]>,
}

impl Draft {
    pub fn of<T: Record>(record: &T) -> Result<Self> {
        Self::new(T::KIND, record.entry(), serde_json::to_string(record)?)
    }

    fn new(kind: Kind, entry: Entry<'_>, body: String) -> Result<Self> {
        let paths = resources(entry.paths);
        let mut keys = scopes::filed_under(&paths);
        let id_key = find::id_key(kind, entry.id);
        keys.extend(entry.labels.into_iter().chain([id_key.clone()]));
        let (paths, keys) = (
            serde_json::to_string(&paths)?,
            serde_json::to_string(&keys)?,
        );
        Ok(Self {
            kind,
            id_key,
            at: entry.at,
            digest: entry.digest.to_string(),
            paths,
            keys,
            body,
            words: entry.words,
        })
    }

    /// Whether it fits a row of the database, with room to spare.
    pub fn fits_a_row(&self) -> bool {
        self.body.len() + self.keys.len() + self.paths.len() + self.digest.len() <= 4 * RECORD_BYTES
    }
}

impl Clerk<'_> {
    /// An id for the next record of this kind.
    pub(crate) fn next_id(&self, kind: Kind) -> String {
        id_from(&format!(
            "{} {}",
            kind.number(self.board.tally(kind).last + 1),
            self.now
        ))
    }

    /// Refuses a record that is too large, or that its kind has no room for.
    pub(crate) fn admit<T: Record>(&self, record: &T, replaced: Option<u64>) -> Attempt<Draft> {
        let draft = Draft::of(record)?;
        self.check_room(&draft, replaced)?;
        Ok(draft)
    }

    fn check_room(&self, draft: &Draft, replaced: Option<u64>) -> Attempt<()> {
        let (kind, size) = (draft.kind, draft.body.len());
        if size > RECORD_BYTES || !draft.fits_a_row() {
            let problem = format!(
                "make a {} of more than {RECORD_BYTES} bytes; shorten it",
                kind.noun()
            );
            return Err(Invalid::new("arguments", problem).into());
        }
        let tally = self.board.tally(kind);
        let has_room = tally.bytes + size as u64 <= KIND_BYTES
            && (replaced.is_some() || tally.count < RECORDS);
        let is_no_larger = || Ok(self.size_of(replaced)? >= size as u64) as Result<bool>;
        if has_room
            || kind.kept_ms().is_some()
            || is_no_larger()?
            || self.oldest_closed(kind)?.is_some()
        {
            return Ok(());
        }
        let message = format!(
            "Nothing was stored: the board is at its limit of {RECORDS} {}s or {} MiB of them. Finish or delete some, or start a new project.",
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
    pub(crate) fn put(&mut self, draft: Draft, replaced: Option<u64>) -> Result<u64> {
        replaced.map_or(Ok(()), |number| self.remove(number))?;
        let kind = draft.kind;
        let number = kind.number(self.board.tally(kind).last + 1);
        self.put_at(number, draft)?;
        self.prune(kind, number)?;
        Ok(number)
    }

    pub(crate) fn put_at(&mut self, number: u64, draft: Draft) -> Result<()> {
        let Draft {
            kind,
            at,
            digest,
            paths,
            keys,
            body,
            words,
            ..
        } = draft;
        let size = body.len() as u64;
        let [digest, paths, keys, body] =
            [&digest, &paths, &keys, &body].map(|text| Param::Text(text));
        self.sql.execute(
            "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)",
            &[
                number.into(),
                at.into(),
                size.into(),
                digest,
                paths,
                keys,
                body,
            ],
        )?;
        self.sql.execute(
            "INSERT INTO keys SELECT value, ? FROM json_each(?)",
            &[number.into(), keys],
        )?;
        words.map_or(Ok(()), |texts| words::insert(self.sql, number, &texts))?;
        let tally = self.board.tally_mut(kind);
        (tally.count, tally.bytes, tally.last) = (
            tally.count + 1,
            tally.bytes + size,
            tally.last.max(serial(number)),
        );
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
        let tally = self.board.tally_mut(kind);
        (tally.count, tally.bytes) = (
            tally.count.saturating_sub(1),
            tally.bytes.saturating_sub(row.number(0)?),
        );
        Ok(())
    }

    fn prune(&mut self, kind: Kind, newest: u64) -> Result<()> {
        for _ in 0..PRUNED_AT_ONCE {
            let tally = self.board.tally(kind);
            let is_over = tally.count > RECORDS || tally.bytes > KIND_BYTES;
            let oldest = match kind.kept_ms() {
                Some(kept_ms) => {
                    let statement = "SELECT number, at FROM records WHERE number BETWEEN ? AND ? ORDER BY number LIMIT 1";
                    let rows = self.sql.query(statement, &kind.range())?;
                    let is_due = |at: u64| is_over || at.saturating_add(kept_ms) < self.now;
                    rows.first()
                        .filter(|row| row.number(1).is_ok_and(is_due))
                        .map(|row| row.number(0))
                        .transpose()?
                }
                None if is_over => self.oldest_closed(kind)?,
                None => None,
            };
            let Some(number) = oldest.filter(|number| *number != newest) else {
                break;
            };
            self.remove(number)?;
        }
        Ok(())
    }

    fn oldest_closed(&self, kind: Kind) -> Result<Option<u64>> {
        Ok(self.oldest(CLOSED, kind, 0, 1)?.first().copied())
    }
}
