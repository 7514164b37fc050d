//! One batch, inside its transaction. Every engine step is written as soon as it is taken.

use std::collections::VecDeque;
use std::sync::Arc;

use leasehold_api::Outcome;
use leasehold_api::scopes::Scope;
use leasehold_api::wire::{FLEET, ServerFrame};
use leasehold_core::{
    Command, Engine, Event, LeaseId, Reply, Step, Timestamp, Waiter, WaiterId, Work,
};

use super::{Answer, Host, Output, Route};
use crate::Result;
use crate::sql::Sql;
use crate::store::agents::Agents;
use crate::store::history::History;
use crate::store::live;
use crate::store::requests::{self, Record, Requests};
use crate::store::writes::Writes;

/// The kernel's state in memory.
#[derive(Debug)]
pub(crate) struct Kernel {
    pub(super) engine: Engine,
    pub(super) history: History,
    pub(super) requests: Requests,
    pub(super) agents: Agents,
    loaded_at: Timestamp,
}

impl Kernel {
    pub fn load(sql: &Writes<'_>, now: Timestamp, host: &dyn Host) -> Result<Self> {
        let (history, last_fence) = History::load(sql)?;
        let stored = live::load(sql, last_fence, &|bytes| host.make_room(bytes))?;
        let engine = Engine::restore(stored).bounded();
        Ok(Self {
            agents: Agents::load(sql, &engine)?,
            engine,
            history,
            requests: Requests::default(),
            loaded_at: now,
        })
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The number of the newest entry in the history.
    pub fn last_seq(&self) -> u64 {
        self.history.last_seq
    }

    pub fn weight(&self) -> usize {
        4_096 + self.engine.weight()
    }
}

/// Something that has happened, of which the features have not been told yet.
pub(super) enum Queued {
    Event { seq: u64, event: Event },
    WaitEnded(Arc<Waiter>, Reply),
    ClaimBlocked(Arc<Waiter>),
    Answer(Box<Answer>),
}

pub(crate) struct Turn<'a> {
    pub project: &'a str,
    pub host: &'a dyn Host,
    pub sql: &'a dyn Sql,
    pub now: Timestamp,
    /// The same storage as `sql`, for the modules of the tables that have a journal.
    pub writes: &'a Writes<'a>,
    pub(super) kernel: &'a mut Kernel,
    pub(super) queue: VecDeque<Queued>,
    output: Output,
    /// What the features may still spend on searches for the input under way.
    pub work: Work,
}

impl<'a> Turn<'a> {
    pub fn new(
        project: &'a str,
        host: &'a dyn Host,
        writes: &'a Writes<'a>,
        now: Timestamp,
        kernel: &'a mut Kernel,
    ) -> Self {
        Self {
            project,
            host,
            sql: writes,
            now,
            writes,
            kernel,
            queue: VecDeque::new(),
            output: Output::default(),
            work: Work::default(),
        }
    }

    pub fn is_fleet(&self) -> bool {
        self.project == FLEET
    }

    pub fn scope(&self) -> Scope {
        Scope::of_project(self.project)
    }

    /// Whether it belongs to all of a tenant's projects, as the fleet and the wider scopes do.
    pub fn is_shared(&self) -> bool {
        self.is_fleet() || self.scope() != Scope::Project
    }

    pub fn engine(&self) -> &Engine {
        &self.kernel.engine
    }

    pub fn agents(&self) -> &Agents {
        &self.kernel.agents
    }

    /// An agent's name as results show it.
    pub fn name(&self, agent: &str) -> String {
        self.kernel.agents.show(agent).to_owned()
    }

    pub fn last_seq(&self) -> u64 {
        self.kernel.last_seq()
    }

    pub fn loaded_at(&self) -> Timestamp {
        self.kernel.loaded_at
    }

    /// Reads the kernel's state again, after its tables have been replaced.
    pub fn reload(&mut self) -> Result<()> {
        self.kernel.engine = Engine::default();
        *self.kernel = Kernel::load(self.writes, self.now, self.host)?;
        Ok(())
    }

    pub fn step(&mut self, command: Command) -> Result<Reply> {
        self.step_and_reword(command, |_| {})
    }

    /// Takes a step whose events mean something else to the caller than they do to the engine.
    pub fn step_and_reword(
        &mut self,
        command: Command,
        reword: impl FnMut(&mut Event),
    ) -> Result<Reply> {
        let mut step = self.kernel.engine.step(self.now, command);
        step.events.iter_mut().for_each(reword);
        self.write(step)
    }

    /// Turns these waits into kept places, which cannot be granted until their calls come again.
    pub fn suspend_waiters(&mut self, waiters: &[WaiterId]) -> Result<()> {
        let step = self.kernel.engine.recover(self.now, waiters);
        self.write(step)?;
        Ok(())
    }

    /// Like [`Self::suspend_waiters`], for only as long as a client needs to connect again.
    pub fn interrupt_waiters(&mut self, waiters: &[WaiterId]) -> Result<()> {
        let until = self.now + leasehold_api::limits::RECONNECT_GRACE_MS;
        let step = self.kernel.engine.interrupt(self.now, waiters, until);
        self.write(step)?;
        Ok(())
    }

    /// Takes these waits out of the queue, and gives their calls no outcome.
    pub fn drop_waiters(&mut self, waiters: &[WaiterId]) -> Result<()> {
        // Once they are suspended, none of them can be granted when the one before it leaves.
        self.suspend_waiters(waiters)?;
        for &waiter in waiters {
            self.step(Command::Cancel { waiter })?;
        }
        Ok(())
    }

    fn write(&mut self, step: Step) -> Result<Reply> {
        for change in &step.changes {
            live::write(self.writes, change)?;
        }
        let last_fence = self.kernel.engine.totals().last_fence;
        for event in step.events {
            let Kernel {
                agents, history, ..
            } = &mut *self.kernel;
            // An agent that is handed a lease, or whose call was parked, may not have called since the load.
            agents.load_key_name(self.sql, &event.party.agent)?;
            let who = agents.who(&event.party.agent, &event.origin);
            let entry = history.append(self.writes, &event, who, last_fence)?;
            if self.host.is_watched() {
                let row = Box::new(entry.row(&self.kernel.agents));
                self.output.events.push(ServerFrame::Event(row));
            }
            let seq = entry.seq;
            self.queue.push_back(Queued::Event { seq, event });
        }
        for (waiter, reply) in step.answers {
            self.queue.push_back(Queued::WaitEnded(waiter, reply));
        }
        Ok(step.reply)
    }

    /// Keeps the outcome under the call's request key, if it has one.
    pub fn record(&mut self, route: &Route, agent: &str, outcome: &Outcome) -> Result<()> {
        self.record_grant(route, agent, outcome, &[])
    }

    pub(super) fn record_grant(
        &mut self,
        route: &Route,
        agent: &str,
        outcome: &Outcome,
        leases: &[LeaseId],
    ) -> Result<()> {
        let Some((id, fingerprint)) = &route.request_key else {
            return Ok(());
        };
        let record = Record::json(Some(fingerprint), outcome, leases)?;
        requests::insert(self.writes, self.now, agent, id, &record)
    }

    /// Queues a call's result for delivery.
    pub fn answer(&mut self, answer: Answer) {
        self.queue.push_back(Queued::Answer(Box::new(answer)));
    }

    /// Has the features told that this claim stays in the queue.
    pub fn report_blocked(&mut self, waiter: Arc<Waiter>) {
        self.queue.push_back(Queued::ClaimBlocked(waiter));
    }

    /// Whether something has happened that the features have not been told yet.
    pub fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Tells a parked call its place in the queue. Only a socket can be told.
    pub fn tell_position(&mut self, route: &Route, position: usize) {
        if route.socket {
            let id = route.id;
            self.send(&route.line, ServerFrame::Queued { id, position });
        }
    }

    /// Answers a frame that is no tool call, and so carries no news.
    pub fn send_result(&mut self, line: &str, id: u64, result: Outcome) {
        let mark = None;
        self.send(line, ServerFrame::Result { id, result, mark });
    }

    pub fn send(&mut self, line: &str, frame: ServerFrame) {
        self.output.frames.push((line.to_owned(), frame));
    }

    pub fn send_to_watchers(&mut self, frame: ServerFrame) {
        if self.host.is_watched() {
            self.output.events.push(frame);
        }
    }

    pub fn into_output(self) -> Output {
        self.output
    }
}
