//! Every record is a row of `records`, found through rows of `keys`.
//!
//! A record's number is its kind and then a serial, so one range holds one kind in order. A record
//! that changes gets a new number. That makes "the newest few with this key" one short read of an
//! index, whatever the key stands for: an id, a tag, a recipient or a path.

mod find;
mod list;
mod scopes;
pub(crate) mod words;
mod write;

use leasehold_api::board::limits::{MESSAGE_DAYS, RECORD_BYTES};
use leasehold_api::board::{
    ContractDigest, DecisionDigest, InboxRow, NoteDigest, NoticeDigest, TaskDigest,
};
use leasehold_core::Timestamp;
use leasehold_sql::{Param, Result};
pub(crate) use list::Filter;
pub(crate) use scopes::{KINDS_WITH_PATHS, Numbers, of_kind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fields::resources;

/// Part of the project's storage format 1. SQLite keeps this text, so it is not even rewrapped.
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

/// How many numbers each kind has.
const SPAN: u64 = 1 << 32;
pub(crate) const DAY_MS: u64 = 24 * 60 * 60 * 1_000;
/// Labels a record that may go when its kind needs room.
pub(crate) const CLOSED: &str = "closed";

/// Both the names and the numbers are stored.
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
    pub const ALL: [Self; 8] = {
        use Kind::*;
        [
            Notice, Contract, Decision, Note, Task, Message, Status, Escalation,
        ]
    };

    pub fn of(number: u64) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|kind| *kind as u64 == number / SPAN)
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

    /// Some kinds lose their oldest records by themselves, to make room or at this age.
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

/// A key that is not a path. Control characters become spaces, because they would not survive
/// SQLite's JSON.
pub(crate) fn label(name: &str, value: &str) -> String {
    let plain = value
        .chars()
        .take(256)
        .map(|c| if c.is_control() { ' ' } else { c });
    name.chars().chain([':']).chain(plain).collect()
}

/// How a record is found.
#[derive(Default)]
pub(crate) struct Indexing<'a> {
    pub id: &'a str,
    pub at: Timestamp,
    pub labels: Vec<String>,
    pub paths: &'a [String],
    pub digest: Option<Digest>,
    /// Its title, tags and body, if it can be searched.
    pub words: Option<[String; 3]>,
}

/// A record's row in a brief, an inbox or a search.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Digest {
    Notice(NoticeDigest),
    Contract(ContractDigest),
    Decision(DecisionDigest),
    Note(NoteDigest),
    Task(TaskDigest),
    Message(InboxRow),
}

pub(crate) trait Record: Serialize + DeserializeOwned {
    const KIND: Kind;
    fn indexing(&self) -> Indexing<'_>;
}

pub(crate) struct Stored<T> {
    pub number: u64,
    pub record: T,
}

/// A record as its row of `records`, ready to be stored.
pub(crate) struct Columns {
    kind: Kind,
    pub id_key: String,
    at: Timestamp,
    pub digest: String,
    pub paths: String,
    pub keys: String,
    body: String,
    words: Option<[String; 3]>,
}

impl Columns {
    pub fn of<T: Record>(record: &T) -> Result<Self> {
        Self::new(T::KIND, record.indexing(), serde_json::to_string(record)?)
    }

    fn new(kind: Kind, indexing: Indexing<'_>, body: String) -> Result<Self> {
        let paths = resources(indexing.paths);
        let id_key = find::id_key(kind, indexing.id);
        let mut keys = scopes::filed_under(&paths);
        keys.extend(indexing.labels);
        keys.insert(id_key.clone());
        Ok(Self {
            kind,
            id_key,
            at: indexing.at,
            digest: serde_json::to_string(&indexing.digest)?,
            paths: serde_json::to_string(&paths)?,
            keys: serde_json::to_string(&keys)?,
            body,
            words: indexing.words,
        })
    }

    /// Whether it fits a row of the database, with room to spare.
    pub fn fits_a_row(&self) -> bool {
        self.body.len() + self.keys.len() + self.paths.len() + self.digest.len() <= 4 * RECORD_BYTES
    }
}
