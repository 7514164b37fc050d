//! A project: its state in memory, and the one transaction around each batch of inputs.

use std::cell::RefCell;

use leasehold_api::wire::{ClientFrame, ServerFrame};
use leasehold_core::{Command, Engine, Timestamp, Work};

use crate::backup::{Backups, Rescue, repair};
use crate::features::AllFeatures;
use crate::kernel::{Host, Input, Kernel, Output, Turn, calls, connections, delivery};
use crate::sql::Sql;
use crate::store::journal::Journal;
use crate::store::writes::Writes;
use crate::{Error, Result, store};

/// A repair reads the whole project.
const REPAIR_PAUSE_MS: u64 = 60_000;

#[derive(Debug)]
pub struct Project {
    name: String,
    /// It always equals what is committed, or else it is `None`.
    state: Option<State>,
    /// A repair has found nothing, so no other is tried before this time.
    no_repair_until: Timestamp,
    /// A lease cannot be read, so the project is not read again before this time.
    stopped_until: Timestamp,
}

#[derive(Debug)]
struct State {
    journal: RefCell<Journal>,
    kernel: Kernel,
    features: AllFeatures,
    backups: Backups,
    /// The stored calls and sessions have not been squared with the open lines yet.
    is_just_loaded: bool,
}

impl Project {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            state: None,
            no_repair_until: 0,
            stopped_until: 0,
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
        inputs: Vec<Input>,
    ) -> Result<Output> {
        let rescue = Rescue::of(&self.name, &inputs);
        if rescue.has_reset() {
            *self = Self::new(&self.name);
            return rescue.serve(host, now, "an admin has ended every lease here");
        }
        match self.commit_or_repair(host, now, inputs) {
            Err(error) if !rescue.is_empty() => rescue.serve(host, now, &error.to_string()),
            handled => handled,
        }
    }

    fn commit_or_repair(
        &mut self,
        host: &dyn Host,
        now: Timestamp,
        mut inputs: Vec<Input>,
    ) -> Result<Output> {
        if now < self.stopped_until {
            return Err(Error::UnreadableLease);
        }
        let handled = match self.commit(host, now, &mut inputs) {
            Err(error) if repair::is_damage(&error) => self.repair(host, now, inputs, error),
            handled => handled,
        };
        if matches!(handled, Err(Error::UnreadableLease)) {
            self.stopped_until = now + REPAIR_PAUSE_MS;
        }
        handled
    }

    /// Sets aside what cannot be read, and handles the inputs if the failed batch has left them.
    fn repair(
        &mut self,
        host: &dyn Host,
        now: Timestamp,
        mut inputs: Vec<Input>,
        error: Error,
    ) -> Result<Output> {
        if now < self.no_repair_until {
            return Err(error);
        }
        let sql = host.sql();
        let mut is_found = false;
        sql.transaction(&mut || {
            store::migrate(sql)?;
            is_found = store::salvage::journal(sql, now)?;
            repair::check_leases(sql)?;
            is_found |= repair::run(sql, now)?;
            Ok(())
        })?;
        if !is_found {
            self.no_repair_until = now + REPAIR_PAUSE_MS;
        }
        if inputs.is_empty() {
            return Err(error);
        }
        let mut output = self.commit(host, now, &mut inputs)?;
        // A row that has gone may have been a socket's wait, or a relay's list of devices.
        for line in host.lines().into_iter().filter(|line| line.socket) {
            let message = error.to_string();
            output
                .frames
                .push((line.id, ServerFrame::Retry { message }));
        }
        Ok(output)
    }

    /// Takes the inputs only once the state has loaded.
    fn commit(
        &mut self,
        host: &dyn Host,
        now: Timestamp,
        inputs: &mut Vec<Input>,
    ) -> Result<Output> {
        let mut done = None;
        host.sql().transaction(&mut || {
            let mut state = match self.state.take() {
                Some(state) => state,
                None => State::load(host, now)?,
            };
            let output = state.run(&self.name, host, now, std::mem::take(inputs))?;
            done = Some((state, output));
            Ok(())
        })?;
        let (state, output) =
            done.ok_or_else(|| Error::Sql("the transaction did not run".to_owned()))?;
        self.state = Some(state);
        Ok(output)
    }

    /// Moves what the journal has into the tables, for whoever reads those without this crate.
    pub fn checkpoint(&mut self, sql: &dyn Sql, now: Timestamp) -> Result<()> {
        let state = self.state.take();
        sql.transaction(&mut || {
            store::migrate(sql)?;
            let journal = RefCell::new(Journal::load(sql)?);
            let writes = Writes::new(sql, &journal, now);
            writes.checkpoint()?;
            writes.flush()?;
            state.iter().for_each(|state| state.journal.swap(&journal));
            Ok(())
        })?;
        self.state = state;
        Ok(())
    }

    /// Frees the memory. The next batch reloads from storage.
    pub fn unload(&mut self) {
        self.state = None;
    }

    /// The engine, if it is loaded.
    pub fn engine(&self) -> Option<&Engine> {
        self.state.as_ref().map(|state| state.kernel.engine())
    }

    /// An estimate of the bytes that [`Project::unload`] would free.
    pub fn weight(&self) -> usize {
        let weight = |state: &State| {
            state.journal.borrow().weight() + state.kernel.weight() + state.features.weight()
        };
        self.state.as_ref().map_or(0, weight)
    }
}

impl State {
    fn load(host: &dyn Host, now: Timestamp) -> Result<Self> {
        let sql = host.sql();
        store::migrate(sql)?;
        let journal = RefCell::new(Journal::load(sql)?);
        let kernel = Kernel::load(&Writes::new(sql, &journal, now), now, host)?;
        Ok(Self {
            features: AllFeatures::load(sql, now, kernel.last_seq())?,
            journal,
            kernel,
            backups: Backups::load(sql)?,
            is_just_loaded: true,
        })
    }

    fn run(
        &mut self,
        name: &str,
        host: &dyn Host,
        now: Timestamp,
        inputs: Vec<Input>,
    ) -> Result<Output> {
        let Self {
            journal,
            kernel,
            features,
            backups,
            is_just_loaded,
        } = self;
        let writes = Writes::new(host.sql(), journal, now);
        let mut turn = Turn::new(name, host, &writes, now, kernel);
        if std::mem::take(is_just_loaded) && !backups.is_frozen() {
            connections::recover(&mut turn, &mut features.list())?;
        }
        calls::expect(&mut turn, &inputs)?;
        // Waits that end now are recorded before any call that is sent again looks for its outcome.
        if !backups.is_frozen() {
            connections::set_aside(&mut turn, &mut features.list(), &inputs)?;
            turn.step(Command::Tick)?;
            delivery::settle(&mut turn, &mut features.list())?;
        }
        for input in inputs {
            turn.work = Work::default();
            match (input, backups.refusal()) {
                (
                    Input::Frame {
                        line,
                        frame: ClientFrame::Backup { id, step },
                    },
                    _,
                ) => {
                    let result = backups.serve(&mut turn, features, &line.key, step)?;
                    turn.send_result(&line.id, id, result);
                }
                (input, None) => features.take(&mut turn, input)?,
                (
                    Input::Frame { line, frame } | Input::Restricted { line, frame, .. },
                    Some(refusal),
                ) => match frame.id() {
                    Some(id) => turn.send_result(&line.id, id, refusal),
                    None => turn.send(&line.id, ServerFrame::Done {}),
                },
                (_, Some(_)) => {}
            }
            if !backups.is_frozen() {
                delivery::settle(&mut turn, &mut features.list())?;
            }
        }
        let mut deadlines = Vec::from_iter(turn.engine().wake_at());
        for feature in features.list() {
            feature.end_batch(&mut turn)?;
            deadlines.extend(feature.wake_at());
        }
        let mut output = turn.into_output();
        // No time passes for a frozen project.
        if !backups.is_frozen() {
            output.wake_at = deadlines.into_iter().min();
        }
        writes.flush()?;
        Ok(output)
    }
}
