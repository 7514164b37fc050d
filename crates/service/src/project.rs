//! A project: its state in memory, and the transaction around each batch of inputs.

use leasehold_api::Outcome;
use leasehold_api::key::Identity;
use leasehold_api::wire::{ClientFrame, ServerFrame};
use leasehold_board::Board;
use leasehold_core::{Engine, Text, Timestamp};
use serde::{Deserialize, Serialize};

use crate::backup::Freeze;
use crate::board::{Refusals, Waits};
use crate::fleet::Fleet;
use crate::sql::Sql;
use crate::store::agents::Agents;
use crate::store::changes::Changes;
use crate::store::history::History;
use crate::store::lapses::Lapses;
use crate::store::pending::Pending;
use crate::store::requests::Requests;
use crate::turn::Turn;
use crate::{Result, store};

/// A way back to a caller: a socket, or one HTTP request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    /// Never used twice, also across restarts.
    pub id: String,
    pub key: Identity,
    /// The long-lived client that it belongs to.
    pub session: Option<String>,
    pub socket: bool,
}

impl Line {
    /// The session as the engine knows it. The key is part of it, so no other key can end it.
    pub(crate) fn session_id(&self) -> Option<Text> {
        self.session
            .as_ref()
            .map(|session| format!("{}/{session}", self.key.id).into())
    }
}

#[derive(Clone, Debug)]
pub enum Input {
    /// A socket opened. A watcher may ask for the entries after one that it has seen.
    Open {
        line: Line,
        watch_after: Option<u64>,
    },
    Frame {
        line: Line,
        frame: ClientFrame,
    },
    /// A socket closed, or an HTTP request was abandoned.
    Close {
        line: Line,
    },
    Alarm,
}

/// What to do once a batch is committed.
#[derive(Debug, Default)]
pub struct Output {
    /// Frames by line id, in order.
    pub frames: Vec<(String, ServerFrame)>,
    /// Frames for every watching socket.
    pub events: Vec<ServerFrame>,
    pub wake_at: Option<Timestamp>,
}

pub trait Host {
    fn sql(&self) -> &dyn Sql;
    /// Every open socket and unanswered HTTP request.
    fn lines(&self) -> Vec<Line>;
    fn is_watched(&self) -> bool;
    /// The tenant's list of this key's projects. The host fetches it before it hands over a `list_projects`.
    fn projects(&self, _key: &Identity) -> Option<Outcome> {
        None
    }
}

#[derive(Debug)]
pub struct Project {
    name: String,
    /// Always equal to what is committed, or else `None`.
    state: Option<State>,
}

#[derive(Debug)]
pub(crate) struct State {
    pub engine: Engine,
    pub history: History,
    pub requests: Requests,
    pub lapses: Lapses,
    pub agents: Agents,
    pub changes: Changes,
    pub board: Board,
    pub waits: Waits,
    pub refusals: Refusals,
    /// Empty, except in a tenant's fleet.
    pub fleet: Fleet,
    pub freeze: Option<Freeze>,
    pub loaded_at: Timestamp,
}

impl Project {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            state: None,
        }
    }

    /// Handles the inputs in order, in one transaction.
    ///
    /// After an error nothing may be sent but [`ServerFrame::Retry`], to every line. The next
    /// batch reloads from storage.
    pub fn handle(
        &mut self,
        host: &dyn Host,
        now: Timestamp,
        mut inputs: Vec<Input>,
    ) -> Result<Output> {
        let mut done = None;
        host.sql().transaction(&mut || {
            let loaded = self.state.is_none();
            let mut state = self
                .state
                .take()
                .map_or_else(|| State::load(host.sql(), now), Ok)?;
            let pending = Pending::new(host.sql());
            let mut turn = Turn::new(&self.name, host, &pending, now, &mut state);
            if loaded && turn.state.freeze.is_none() {
                turn.recover()?;
            }
            let output = turn.run(std::mem::take(&mut inputs))?;
            pending.flush()?;
            done = Some((state, output));
            Ok(())
        })?;
        let (state, output) =
            done.ok_or_else(|| crate::Error::Sql("the transaction did not run".to_owned()))?;
        self.state = Some(state);
        Ok(output)
    }

    /// Frees the memory. The next batch reloads from storage.
    pub fn unload(&mut self) {
        self.state = None;
    }

    /// The engine, if it is loaded.
    pub fn engine(&self) -> Option<&Engine> {
        self.state.as_ref().map(|state| &state.engine)
    }

    /// An estimate of the bytes that [`Project::unload`] would free.
    pub fn weight(&self) -> usize {
        self.state.as_ref().map_or(0, |state| {
            let totals = state.engine.totals();
            let records = 250 * (totals.leases + totals.resources)
                + 1_500 * (totals.waiters + state.engine.holders());
            let board = state.board.weight() + state.waits.weight();
            4_096
                + board
                + records
                + 2 * totals.bytes
                + state.lapses.weight()
                + state.fleet.weight()
        })
    }
}

impl State {
    pub fn load(sql: &dyn Sql, now: Timestamp) -> Result<Self> {
        store::migrate(sql)?;
        let (history, last_fence) = History::load(sql)?;
        Ok(Self {
            engine: Engine::restore(store::live::load(sql, last_fence)?),
            refusals: Refusals::new(history.last_seq > 0),
            history,
            requests: Requests::default(),
            lapses: Lapses::load(sql, now)?,
            agents: Agents::load(sql)?,
            changes: Changes::load(sql)?,
            board: Board::load(sql)?,
            waits: Waits::load(sql)?,
            fleet: Fleet::load(sql)?,
            freeze: Freeze::load(sql)?,
            loaded_at: now,
        })
    }
}
