//! One batch, inside its transaction: every engine step is written as soon as it is taken.

use leasehold_api::limits;
use leasehold_api::wire::{ClientFrame, FLEET, ServerFrame};
use leasehold_core::{Command, EventKind, Reply, Step, Timestamp};

use crate::fleet::News;
use crate::project::State;
use crate::sql::Sql;
use crate::store::pending::Pending;
use crate::tools::View;
use crate::{Host, Input, Line, Output, Result, store};

pub(crate) struct Turn<'a> {
    pub project: &'a str,
    pub host: &'a dyn Host,
    /// `pending`, as plain SQL.
    pub sql: &'a dyn Sql,
    pub pending: &'a Pending<'a>,
    pub now: Timestamp,
    pub state: &'a mut State,
    output: Output,
}

/// The key under which a call will most likely be recorded. A wrong guess only costs a look-up.
fn request_key(input: &Input) -> Option<String> {
    let Input::Frame {
        line,
        frame: ClientFrame::Call(call),
    } = input
    else {
        return None;
    };
    let text = |field| {
        call.args
            .get(field)?
            .as_str()
            .filter(|text| text.len() <= limits::REQUEST_ID_BYTES)
    };
    Some(store::requests::key(
        &store::agents::id(text("agent")?, &line.key.id),
        text("request_id")?,
    ))
}

impl<'a> Turn<'a> {
    pub fn new(
        project: &'a str,
        host: &'a dyn Host,
        pending: &'a Pending<'a>,
        now: Timestamp,
        state: &'a mut State,
    ) -> Self {
        Self {
            project,
            host,
            sql: pending,
            pending,
            now,
            state,
            output: Output::default(),
        }
    }

    pub fn run(mut self, inputs: Vec<Input>) -> Result<Output> {
        self.state.requests.expect(
            self.sql,
            self.now,
            inputs.iter().filter_map(request_key).collect(),
        )?;
        // Waits that end now are recorded before any resent call looks for its outcome.
        if self.state.freeze.is_none() {
            self.step(Command::Tick)?;
            self.advance()?;
            self.settle_board()?;
        }
        for input in inputs {
            match input {
                input
                    if self.state.freeze.is_some()
                        && !matches!(
                            input,
                            Input::Frame {
                                frame: ClientFrame::Backup { .. },
                                ..
                            }
                        ) =>
                {
                    self.refuse_frozen(input)
                }
                Input::Open { line, watch_after } => self.open(&line, watch_after)?,
                Input::Close { line } => self.close(&line)?,
                Input::Alarm => {}
                Input::Frame { line, frame } => self.take(&line, frame)?,
            }
            self.advance()?;
            self.settle_board()?;
        }
        self.announce_tools();
        if self.state.board.save(self.sql)? && self.host.is_watched() {
            self.output.events.push(ServerFrame::BoardChanged {});
        }
        let State {
            engine,
            fleet,
            board,
            waits,
            ..
        } = &*self.state;
        let wake_at = [
            engine.wake_at(),
            fleet.wake_at(),
            board.wake_at(),
            waits.wake_at(),
        ]
        .into_iter()
        .flatten()
        .min();
        let wake_at = wake_at.filter(|_| self.state.freeze.is_none());
        Ok(Output {
            wake_at,
            ..self.output
        })
    }

    fn take(&mut self, line: &Line, frame: ClientFrame) -> Result<()> {
        match frame {
            ClientFrame::Call(call) => return self.call(line, call),
            ClientFrame::Backup { id, step } => return self.backup(line, id, step),
            ClientFrame::Protect { id, request } => return self.protect(line, id, request),
            ClientFrame::Relay(message) => return self.hear_relay(line, message),
            ClientFrame::Cancel { agent, request_id } => self.cancel(line, &agent, &request_id)?,
            ClientFrame::Here {} => self.attend(line)?,
            ClientFrame::Bye { acks } => self.bye(line, &acks)?,
        }
        self.send(&line.id, ServerFrame::Done {});
        Ok(())
    }

    fn refuse_frozen(&mut self, input: Input) {
        let (Input::Frame { line, frame }, Some(freeze)) = (input, self.state.freeze) else {
            return;
        };
        let refusal = |id| ServerFrame::Result {
            id,
            result: freeze.refusal(),
            mark: None,
        };
        self.send(&line.id, frame.id().map_or(ServerFrame::Done {}, refusal));
    }

    pub fn is_fleet(&self) -> bool {
        self.project == FLEET
    }

    pub fn step(&mut self, command: Command) -> Result<Reply> {
        let step = self.state.engine.step(self.now, command);
        self.write(step)
    }

    pub fn write(&mut self, step: Step) -> Result<Reply> {
        for change in &step.changes {
            store::live::write(self.pending, change)?;
        }
        let last_fence = self.state.engine.totals().last_fence;
        for event in &step.events {
            let entry = self.state.history.append(self.pending, event, last_fence)?;
            self.state
                .lapses
                .record(self.sql, self.now, entry.seq, event)?;
            self.note_unreported(event)?;
            if self.is_fleet()
                && matches!(event.kind, EventKind::Expired | EventKind::Broken { .. })
            {
                self.state
                    .fleet
                    .news
                    .push_back(News::Lapsed(event.resources.clone()));
            }
            if !self.is_fleet() {
                self.note_for_board(entry.seq, event)?;
            }
            if self.host.is_watched() {
                self.output
                    .events
                    .push(ServerFrame::Event(self.view().entry(&entry)));
            }
        }
        for (waiter, reply) in step.answers {
            self.answer(&waiter, reply)?;
        }
        Ok(step.reply)
    }

    pub fn send(&mut self, line: &str, frame: ServerFrame) {
        self.output.frames.push((line.to_owned(), frame));
    }

    pub fn view(&self) -> View<'_> {
        View {
            now: self.now,
            state: self.state,
        }
    }
}
