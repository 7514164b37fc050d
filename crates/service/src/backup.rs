//! Export and import of a project, a page of rows at a time.
//!
//! A frozen project answers nothing else and lets no time pass, so its pages fit together.

use leasehold_api::key::Role;
use leasehold_api::wire::{Backup, BackupRow, ServerFrame};
use leasehold_api::{Invalid, Outcome, Status, limits};
use leasehold_board::Board;
use leasehold_core::{Command, Engine, Lease, Seat};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::project::State;
use crate::sql::{Cell, Param, Sql};
use crate::store::{self, history, lapses, requests};
use crate::turn::Turn;
use crate::{FORMAT, Line, Result};

struct Table {
    name: &'static str,
    /// Only a move carries it. A backup that brought leases back would revive ones that have ended.
    live: bool,
    /// `n` for a number and `t` for text, a letter a column.
    columns: &'static str,
    /// Takes the primary key of the last row sent, as a JSON array.
    select: &'static str,
    insert: &'static str,
    /// The columns of the primary key, which come first.
    key_columns: usize,
    /// Whether the last column can be read back.
    is_sound: fn(&str) -> bool,
}

fn parses<T: DeserializeOwned>(body: &str) -> bool {
    serde_json::from_str::<T>(body).is_ok()
}

/// The board checks and stores these rows itself, as it builds its indexes from them.
const RECORDS: &str = "records";

const TABLES: &[Table] = &[
    Table {
        name: "history",
        live: false,
        columns: "nnt",
        select: "SELECT * FROM history WHERE seq > coalesce(?1 ->> 0, -1) ORDER BY seq LIMIT 200",
        insert: "INSERT OR REPLACE INTO history VALUES (?, ?, ?)",
        key_columns: 1,
        is_sound: parses::<history::Entry>,
    },
    Table {
        name: "agents",
        live: false,
        columns: "tttnn",
        select: "SELECT * FROM agents WHERE (name, key) > (coalesce(?1 ->> 0, ''), coalesce(?1 ->> 1, '')) ORDER BY name, key LIMIT 200",
        insert: "INSERT OR REPLACE INTO agents VALUES (?, ?, ?, ?, ?)",
        key_columns: 2,
        is_sound: |_| true,
    },
    Table {
        name: "changes",
        live: false,
        columns: "ttttnt",
        select: "SELECT * FROM changes WHERE (key, checkout, branch, state) > (coalesce(?1 ->> 0, ''), ?1 ->> 1, ?1 ->> 2, ?1 ->> 3)
            ORDER BY key, checkout, branch, state LIMIT 200",
        insert: "INSERT OR REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?)",
        key_columns: 4,
        is_sound: parses::<leasehold_api::protection::Recorded>,
    },
    // Before the records, so that in a project at work nobody has read more than the backup holds.
    Table {
        name: "readers",
        live: false,
        columns: "tnt",
        select: "SELECT * FROM readers WHERE agent > coalesce(?1 ->> 0, '') ORDER BY agent LIMIT 200",
        insert: "INSERT OR REPLACE INTO readers VALUES (?, ?, ?)",
        key_columns: 1,
        is_sound: Board::is_reader,
    },
    Table {
        name: RECORDS,
        live: false,
        columns: "nt",
        select: "SELECT number, body FROM records WHERE number IN (SELECT number FROM
            (SELECT number, sum(size) OVER (ORDER BY number) - size AS earlier FROM
                (SELECT number, size FROM records WHERE number > coalesce(?1 ->> 0, -1) ORDER BY number LIMIT 200))
            WHERE earlier < 500000) ORDER BY number",
        insert: "",
        key_columns: 1,
        is_sound: |_| true,
    },
    Table {
        name: "leases",
        live: true,
        columns: "nt",
        select: "SELECT * FROM leases WHERE id > coalesce(?1 ->> 0, -1) ORDER BY id LIMIT 200",
        insert: "INSERT OR REPLACE INTO leases VALUES (?, ?)",
        key_columns: 1,
        is_sound: parses::<Lease>,
    },
    Table {
        name: "seats",
        live: true,
        columns: "nt",
        select: "SELECT * FROM seats WHERE id > coalesce(?1 ->> 0, -1) ORDER BY id LIMIT 200",
        insert: "INSERT OR REPLACE INTO seats VALUES (?, ?)",
        key_columns: 1,
        is_sound: parses::<Seat>,
    },
    Table {
        name: "lapses",
        live: true,
        columns: "nnttnnt",
        select: "SELECT * FROM lapses WHERE mark > coalesce(?1 ->> 0, -1) ORDER BY mark LIMIT 20",
        insert: "INSERT OR REPLACE INTO lapses VALUES (?, ?, ?, ?, ?, ?, ?)",
        key_columns: 1,
        is_sound: parses::<lapses::Lapse>,
    },
    Table {
        name: "requests",
        live: true,
        columns: "ntnt",
        select: "SELECT * FROM requests WHERE (period, key) > (coalesce(?1 ->> 0, -1), coalesce(?1 ->> 1, ''))
            ORDER BY period, key LIMIT 100",
        insert: "INSERT OR REPLACE INTO requests VALUES (?, ?, ?, ?)",
        key_columns: 2,
        is_sound: parses::<requests::Record>,
    },
];

/// Why a project answers no calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freeze {
    Moved,
    Importing,
}

impl Freeze {
    pub fn load(sql: &dyn Sql) -> Result<Option<Self>> {
        let stored = sql
            .query("SELECT importing FROM freeze", &[])?
            .first()
            .map(|row| row.number(0))
            .transpose()?;
        Ok(stored.map(|importing| {
            if importing == 0 {
                Self::Moved
            } else {
                Self::Importing
            }
        }))
    }

    pub fn refusal(self) -> Outcome {
        let message = match self {
            Self::Moved => {
                "This project is frozen, because it is moving to another server. Ask its admin for the new URL; `leasehold export --thaw` undoes this."
            }
            Self::Importing => {
                "This project is being imported. Try again later; if the import has failed, its admin runs it again."
            }
        };
        Outcome::failure(Status::Unavailable, message)
    }
}

impl Turn<'_> {
    pub fn backup(&mut self, line: &Line, id: u64, step: Backup) -> Result<()> {
        let frozen = self.state.freeze;
        let result = match step {
            _ if line.key.role != Role::Admin || self.is_fleet() => Outcome::failure(
                Status::Denied,
                "Export and import need an admin key, and a project.",
            ),
            Backup::Export { .. } | Backup::Freeze {} | Backup::Thaw {}
                if frozen == Some(Freeze::Importing) =>
            {
                Freeze::Importing.refusal()
            }
            Backup::Freeze {} => self.freeze()?,
            Backup::Thaw {} => {
                let thawed = self.set_freeze(None)?;
                // Lines have come and gone unnoticed.
                self.recover()?;
                thawed
            }
            Backup::Export { live, after } => self.export(live && frozen.is_some(), after)?,
            Backup::Begin { format } => self.begin_import(format)?,
            Backup::Rows(_) | Backup::Finish {} if frozen != Some(Freeze::Importing) => {
                Outcome::failure(Status::Conflict, "No import is under way.")
            }
            Backup::Rows(rows) => self.import(&rows)?,
            Backup::Finish {} => self.finish_import()?,
            Backup::Adopt(records) => {
                frozen.map_or_else(|| self.adopt(&records), |freeze| Ok(freeze.refusal()))?
            }
        };
        self.send(
            &line.id,
            ServerFrame::Result {
                id,
                result,
                mark: None,
            },
        );
        Ok(())
    }

    fn set_freeze(&mut self, freeze: Option<Freeze>) -> Result<Outcome> {
        self.sql.execute("DELETE FROM freeze", &[])?;
        if let Some(freeze) = freeze {
            self.sql.execute(
                "INSERT INTO freeze VALUES (?)",
                &[u64::from(freeze == Freeze::Importing).into()],
            )?;
        }
        self.state.freeze = freeze;
        Ok(Outcome::ok())
    }

    /// Waits are cancelled, newest first so that none is granted on the way.
    fn freeze(&mut self) -> Result<Outcome> {
        let waiters: Vec<_> = self
            .state
            .engine
            .waiters()
            .map(|waiter| waiter.id)
            .collect();
        for waiter in waiters.into_iter().rev() {
            self.step(Command::Cancel { waiter })?;
        }
        self.cancel_waits(|_| true)?;
        self.set_freeze(Some(Freeze::Moved))
    }

    /// The rows after `after`. An empty page is the end.
    fn export(&self, live: bool, after: Option<BackupRow>) -> Result<Outcome> {
        let tables = TABLES.iter().filter(|table| live || !table.live);
        let mut rows = Vec::new();
        for table in
            tables.skip_while(|table| after.as_ref().is_some_and(|(name, _)| name != table.name))
        {
            let last = after
                .as_ref()
                .filter(|(name, _)| name == table.name)
                .map(|(_, cells)| cells.iter().take(table.key_columns).collect::<Vec<_>>());
            let mut bytes = 0;
            for row in self.sql.query(
                table.select,
                &[Param::Text(&json!(last.unwrap_or_default()).to_string())],
            )? {
                let cell = |cell: Cell| match cell {
                    Cell::Null => Value::Null,
                    Cell::Number(number) => number.into(),
                    Cell::Text(text) => text.into(),
                };
                let cells = Value::from_iter(row.0.into_iter().map(cell));
                bytes += leasehold_api::outcome::size_of_json(&cells);
                rows.push(json!([table.name, cells]));
                if bytes > limits::REQUEST_BYTES {
                    break;
                }
            }
            if !rows.is_empty() {
                break;
            }
        }
        Ok(Outcome::ok().with("format", FORMAT).with("rows", rows))
    }

    /// Only into a project with no history, or over an import that did not finish.
    fn begin_import(&mut self, format: u64) -> Result<Outcome> {
        if format != FORMAT {
            return Ok(Invalid::new(
                "format",
                format!("is {format}, and this server reads {FORMAT}; upgrade it"),
            )
            .into());
        }
        if self.state.freeze != Some(Freeze::Importing)
            && (self.state.history.last_seq > 0 || !self.state.board.is_empty())
        {
            return Ok(Outcome::failure(
                Status::Conflict,
                "This project has data already. Import into another, or delete it first with `leasehold admin project delete`.",
            ));
        }
        for statement in [
            "DELETE FROM history",
            "DELETE FROM changes",
            "DELETE FROM leases",
            "DELETE FROM seats",
            "DELETE FROM lapses",
            "DELETE FROM requests",
        ] {
            self.sql.execute(statement, &[])?;
        }
        self.cancel_waits(|_| true)?;
        self.clerk(|clerk| clerk.clear())?;
        self.set_freeze(Some(Freeze::Importing))
    }

    fn import(&mut self, rows: &[BackupRow]) -> Result<Outcome> {
        for (name, cells) in rows {
            let table = TABLES
                .iter()
                .find(|table| table.name == name && table.columns.len() == cells.len());
            let table = table.filter(|table| {
                cells
                    .last()
                    .and_then(Value::as_str)
                    .is_none_or(table.is_sound)
            });
            let params = table.and_then(|table| {
                table
                    .columns
                    .chars()
                    .zip(cells)
                    .map(param)
                    .collect::<Option<Vec<_>>>()
            });
            let is_stored = match (table, params.as_deref()) {
                (
                    Some(Table { name: RECORDS, .. }),
                    Some(&[Param::Number(number), Param::Text(body)]),
                ) => self.clerk(|clerk| clerk.restore(number, body))?,
                (Some(table), Some(params)) => {
                    self.sql.execute(table.insert, params).map(|()| true)?
                }
                _ => false,
            };
            if !is_stored {
                return Ok(Invalid::new(
                    "rows",
                    "hold one that no export wrote; the file is damaged",
                )
                .into());
            }
        }
        Ok(Outcome::ok())
    }

    fn adopt(&mut self, records: &[(String, Value)]) -> Result<Outcome> {
        let results: Result<Vec<_>> = self.clerk(|clerk| {
            records
                .iter()
                .map(|(kind, record)| clerk.adopt(kind, record))
                .collect()
        });
        Ok(Outcome::ok().with("results", results?))
    }

    fn finish_import(&mut self) -> Result<Outcome> {
        let (_, last_fence) = history::History::load(self.sql)?;
        if let Err(error) = Engine::try_restore(store::live::load(self.sql, last_fence)?) {
            return Ok(Invalid::new(
                "rows",
                format!("do not make a project ({error}); the file is damaged"),
            )
            .into());
        }
        self.set_freeze(None)?;
        self.state.board.save(self.sql)?;
        *self.state = State::load(self.sql, self.now)?;
        self.recover()?;
        Ok(Outcome::ok()
            .with("leases", self.state.engine.totals().leases)
            .with("seq", self.state.history.last_seq))
    }
}

fn param((kind, cell): (char, &Value)) -> Option<Param<'_>> {
    match kind {
        'n' => cell
            .as_u64()
            .filter(|number| *number < store::NO_BOUND / 2)
            .map(Param::Number),
        _ => cell.as_str().map(Param::Text),
    }
}
