//! Group commit: inputs that arrive together are stepped and written together.
//!
//! The host hands each input to [`Batcher::push`], which says when to flush. To flush, the host
//!
//! 1. reads the stored alarm, if [`Batcher::needs_stored_alarm`];
//! 2. for each of [`Check::BEFORE_COMMIT`], asks the tenant any [`Batcher::question`];
//! 3. calls [`Batcher::commit`], or [`Batcher::abandon`] if the tenant could not be reached;
//! 4. if [`Batcher::is_report_due`], asks the question of [`Check::Usage`], which no caller waits for.
//!
//! Other inputs may arrive during any step but the third. That one decides and replies without a
//! pause, and the runtime holds its replies back until the commit is durable.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use leasehold_api::board::ListProjects;
use leasehold_api::key::Identity;
use leasehold_api::wire::{ClientFrame, FLEET, ServerFrame};
use leasehold_api::{Outcome, Status, Tool, limits};
use leasehold_core::Timestamp;

use super::alarm::Alarm;
use super::budget::Budget;
use super::gate::{Gate, Ruling};
use super::verdict::{Report, Verdict};
use crate::sql::{Blank, Sql};
use crate::{Error, Host, Input, Line, Output, Project};

/// A batch that has grown to either size is committed at once.
const INPUTS_MAX: usize = 256;
const BYTES_MAX: usize = limits::REQUEST_BYTES / 2;
/// After a failure that may pass, the object wakes this much later in case no call comes.
const RETRY_MS: u64 = 5_000;

/// An object's storage and connections. No method may wait, or call back into the [`Batcher`].
pub trait Runtime {
    fn storage(&self) -> &dyn Sql;
    fn set_alarm(&self, at: Timestamp) -> crate::Result<()>;
    /// Every open socket and unanswered HTTP request.
    fn lines(&self) -> Vec<Line>;
    fn is_watched(&self) -> bool;
    /// A line that has closed meanwhile gets nothing, and its client sends the call again.
    fn send(&self, line_id: &str, frame: ServerFrame);
    fn send_to_watchers(&self, frame: &ServerFrame);
    /// Closes a line from this side.
    fn hang_up(&self, line_id: &str);
}

/// What the host does after [`Batcher::push`].
#[must_use]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// The input opened a batch. Wait for a zero-length timer, so that others can join, and flush.
    YieldThenFlush,
    /// The input joined a batch that another event will flush.
    Nothing,
    /// The batch is full.
    Flush,
}

/// A reason to ask the tenant.
#[derive(Clone, Copy, Debug)]
pub enum Check<'a> {
    /// A line is about to open, and its key may not have been checked lately.
    Newcomer(&'a Identity),
    /// The verdict on the key of an open line, or of a frame in the batch, may be stale.
    Keys,
    /// The batch may hold the project's first write.
    Room,
    /// A batch is done, and the calls that have been counted may be due for a report.
    Usage,
    /// The object is about to be erased, and its last calls are still billed.
    LastReport,
}

impl Check<'_> {
    /// Room comes last, because a first write may join the batch while the keys are checked.
    pub const BEFORE_COMMIT: [Self; 2] = [Self::Keys, Self::Room];
}

/// A report on its way to the tenant. It must go back to [`Batcher::handle_verdict`] or
/// [`Batcher::handle_no_verdict`], or its calls are never billed.
#[must_use]
#[derive(Debug)]
pub struct Question {
    pub report: Report,
    asked_at: Timestamp,
}

/// A batch was lost, and its callers have been asked to send its calls again.
#[derive(Debug)]
pub struct Failure {
    pub cause: String,
}

/// The name of a project's Durable Object. It addresses stored data, so its form cannot change.
pub fn object_name(tenant: &str, project: &str) -> String {
    format!("{tenant}/{project}")
}

#[derive(Debug)]
pub struct Batcher {
    object_name: Rc<str>,
    tenant: String,
    project_name: String,
    /// It is shared with the budget, which unloads it to make room for others.
    project: Rc<RefCell<Project>>,
    budget: Budget,
    gate: Gate,
    alarm: Alarm,
    inputs: Vec<Input>,
    /// The size of the text that the inputs were read from.
    bytes: usize,
    /// The tenant's answers to this batch's `list_projects` calls.
    project_lists: Vec<(Identity, Outcome)>,
}

impl Batcher {
    pub fn new(object_name: &str, storage: &dyn Sql, budget: Budget) -> Self {
        let (tenant, project) = object_name.split_once('/').unwrap_or_default();
        budget.unload(object_name);
        Self {
            object_name: object_name.into(),
            tenant: tenant.to_owned(),
            project_name: project.to_owned(),
            project: Rc::new(RefCell::new(Project::new(project))),
            budget,
            gate: Gate::new(project == FLEET || has_data(storage)),
            alarm: Alarm::Unknown,
            inputs: Vec::new(),
            bytes: 0,
            project_lists: Vec::new(),
        }
    }

    pub fn tenant(&self) -> &str {
        &self.tenant
    }

    pub fn project_name(&self) -> &str {
        &self.project_name
    }

    pub fn is_fleet(&self) -> bool {
        self.project_name == FLEET
    }

    /// Returns why a new line is refused, if it is. Ask [`Check::Newcomer`] first.
    pub fn admit(&mut self, now: Timestamp, caller: &Identity) -> Option<Outcome> {
        self.gate.admit(now, caller)
    }

    /// Whose list of projects this input needs. A batch cannot wait for the tenant, so the host
    /// fetches the list before it pushes the input. Without one, the call is `unavailable`.
    pub fn needs_project_list(input: &Input) -> Option<&Identity> {
        match input {
            Input::Frame {
                line,
                frame: ClientFrame::Call(call),
            } if call.tool == ListProjects::NAME => Some(&line.key),
            _ => None,
        }
    }

    pub fn handle_project_list(&mut self, caller: Identity, list: Outcome) {
        self.project_lists.push((caller, list));
    }

    /// Adds an input, which was read from `bytes` of text.
    pub fn push(&mut self, input: Input, bytes: usize) -> Next {
        if matches!(input, Input::Alarm) {
            self.alarm = Alarm::Unset;
        }
        self.inputs.push(input);
        self.bytes += bytes;
        if self.inputs.len() >= INPUTS_MAX || self.bytes >= BYTES_MAX {
            Next::Flush
        } else if self.inputs.len() == 1 {
            Next::YieldThenFlush
        } else {
            Next::Nothing
        }
    }

    /// Adds a socket's message, if that leaves the host nothing to wait for but the timer of a new
    /// batch. After `None`, the message must be read and pushed in the ordinary way.
    pub fn try_push(&mut self, line: Line, message: &str) -> Option<Next> {
        let would_fill =
            self.inputs.len() + 1 >= INPUTS_MAX || self.bytes + message.len() >= BYTES_MAX;
        if would_fill {
            return None;
        }
        let Ok(frame) = ClientFrame::read(message.as_bytes()) else {
            return None;
        };
        let input = Input::Frame { line, frame };
        if Self::needs_project_list(&input).is_some() {
            return None;
        }
        Some(self.push(input, message.len()))
    }

    /// The lines whose frames wait to be committed.
    pub fn senders(&self) -> impl Iterator<Item = &Line> {
        self.inputs.iter().filter_map(|input| match input {
            Input::Frame { line, .. } => Some(line),
            _ => None,
        })
    }

    /// Puts sockets that the host has found silent at the head of the batch that it is about to commit.
    pub fn cut(&mut self, silent: Vec<Line>) {
        let cuts = silent.into_iter().map(|line| Input::Cut { line });
        self.inputs.splice(..0, cuts);
    }

    /// Whether a line that has closed must be pushed as an [`Input::Close`]. If the object itself
    /// hung up because it was erased, that input would bring its tables back.
    pub fn needs_close(runtime: &dyn Runtime, was_open: bool) -> bool {
        was_open || has_data(runtime.storage())
    }

    pub fn needs_stored_alarm(&self) -> bool {
        self.alarm == Alarm::Unknown
    }

    pub fn handle_stored_alarm(&mut self, stored: Option<Timestamp>) {
        // Another batch may have set the alarm while this one was reading it.
        if self.alarm == Alarm::Unknown {
            self.alarm = stored.map_or(Alarm::Unset, Alarm::At);
        }
    }

    pub fn is_report_due(&self, now: Timestamp) -> bool {
        self.gate.report_at().is_some_and(|at| at <= now)
    }

    /// Whether the host can commit at once, with nothing to read or to ask first.
    pub fn is_ready(&self, now: Timestamp) -> bool {
        let must_ask = |check| self.must_ask(now, check);
        !self.needs_stored_alarm() && !Check::BEFORE_COMMIT.into_iter().any(must_ask)
    }

    fn must_ask(&self, now: Timestamp, check: Check<'_>) -> bool {
        match check {
            Check::Newcomer(caller) => self.gate.is_stale(now, caller),
            Check::Keys => self.gate.is_due(now) || self.has_stale_key(now),
            Check::Room => self.needs_room(now),
            Check::Usage => self.is_report_due(now),
            Check::LastReport => true,
        }
    }

    /// What to ask the tenant for this reason, if anything.
    pub fn question(
        &mut self,
        runtime: &dyn Runtime,
        now: Timestamp,
        check: Check<'_>,
    ) -> Option<Question> {
        if !self.must_ask(now, check) {
            return None;
        }
        let lines = runtime.lines();
        let mut callers: Vec<&Identity> = lines.iter().map(|line| &line.key).collect();
        if let Check::Newcomer(caller) = check {
            callers.push(caller);
        }
        // What a call waits for is never billed with it, so a failure to bill cannot fail a call.
        let is_billing = matches!(check, Check::Usage | Check::LastReport);
        let needs_room = !is_billing && self.needs_room(now);
        let mut report = self
            .gate
            .report(&self.project_name, needs_room, callers.into_iter());
        if is_billing {
            self.gate.add_counts(&mut report);
        }
        if report.keys.is_empty() && !report.has_counts() {
            return None;
        }
        Some(Question {
            report,
            asked_at: now,
        })
    }

    /// Takes in the tenant's answer, and hangs up on every line whose key is no longer live.
    pub fn handle_verdict(&mut self, runtime: &dyn Runtime, question: Question, verdict: Verdict) {
        let Question { report, asked_at } = question;
        self.gate.learn(asked_at, report, verdict);
        for line in runtime.lines() {
            if let Some(refusal) = self.gate.admit(asked_at, &line.key) {
                turn_away(runtime, &line, refusal);
                self.inputs.insert(0, Input::Close { line });
                // A batch first ends what is overdue, which could grant this line's wait. A
                // reload sets the waits of closed lines aside before that happens.
                self.unload();
            }
        }
    }

    pub fn handle_no_verdict(&mut self, runtime: &dyn Runtime, now: Timestamp, question: Question) {
        self.gate.take_back(now, &question.report);
        self.wake_for_report(runtime, now);
    }

    /// Whether a closed line waits to be committed. No timer runs for one that the verdict on a
    /// [`Check::Newcomer`] or a [`Check::Usage`] has closed, so the host must then flush.
    pub fn has_closed_lines(&self) -> bool {
        self.inputs
            .iter()
            .any(|input| matches!(input, Input::Close { .. }))
    }

    /// Answers what the gate refuses, runs the rest in one transaction, and sends the replies.
    pub fn commit(&mut self, runtime: &dyn Runtime, now: Timestamp) -> Result<(), Failure> {
        let inputs = self.take_inputs().into_iter();
        let project_lists = std::mem::take(&mut self.project_lists);
        let inputs = Vec::from_iter(inputs.filter_map(|input| self.screen(runtime, now, input)));
        self.wake_for_report(runtime, now);
        if inputs.is_empty() {
            return Ok(());
        }
        let host = BatchHost {
            runtime,
            exists: self.gate.exists(),
            project_lists,
            make_room: &|bytes| self.budget.make_room(&self.object_name, bytes),
        };
        let handled = self.project.borrow_mut().handle(&host, now, inputs);
        if !host.exists {
            // Memory must equal storage, and nothing was stored.
            self.unload();
        }
        self.budget.charge(&self.object_name, &self.project);
        match handled {
            Ok(output) => {
                self.deliver(runtime, now, output);
                Ok(())
            }
            Err(error) => {
                // Storage may recover by itself. An unreadable record will not.
                if matches!(error, Error::Sql(_)) {
                    self.wake_by(runtime, now, now + RETRY_MS);
                }
                let lines = runtime.lines().into_iter().map(|line| line.id);
                Err(ask_to_resend(runtime, lines, error.to_string()))
            }
        }
    }

    /// Drops the batch, because the tenant could not be asked about its keys. Only the lines that
    /// had a frame in it must send again, so other calls go on waiting.
    pub fn abandon(&mut self, runtime: &dyn Runtime, now: Timestamp, error: &str) -> Failure {
        let senders = self
            .take_inputs()
            .into_iter()
            .filter_map(|input| match input {
                Input::Frame { line, .. } => Some(line.id),
                _ => None,
            });
        let senders = BTreeSet::from_iter(senders);
        // The dropped inputs may have closed lines, which a reload makes up for.
        self.unload();
        self.wake_by(runtime, now, now + RETRY_MS);
        let cause = format!("the tenant could not be reached: {error}");
        ask_to_resend(runtime, senders, cause)
    }

    /// Hangs up on everyone and forgets everything. The host then deletes the storage.
    pub fn erase(&mut self, runtime: &dyn Runtime) {
        for line in runtime.lines() {
            let gone = Outcome::failure(Status::Unavailable, "The project has been deleted.");
            turn_away(runtime, &line, gone);
        }
        self.take_inputs();
        self.gate = Gate::new(self.is_fleet());
        self.alarm = Alarm::Unknown;
        self.project.replace(Project::new(&self.project_name));
    }

    fn take_inputs(&mut self) -> Vec<Input> {
        self.bytes = 0;
        std::mem::take(&mut self.inputs)
    }

    fn unload(&self) {
        self.project.borrow_mut().unload();
    }

    fn frames(&self) -> impl Iterator<Item = (&Identity, &ClientFrame)> {
        self.inputs.iter().filter_map(|input| match input {
            Input::Frame { line, frame } => Some((&line.key, frame)),
            _ => None,
        })
    }

    fn has_stale_key(&self, now: Timestamp) -> bool {
        self.frames()
            .any(|(caller, _)| self.gate.is_stale(now, caller))
    }

    fn needs_room(&self, now: Timestamp) -> bool {
        self.frames()
            .any(|(caller, frame)| self.gate.needs_room(now, caller, frame))
    }

    /// The input as it goes on to the project. One that does not is answered here.
    fn screen(&mut self, runtime: &dyn Runtime, now: Timestamp, input: Input) -> Option<Input> {
        let Input::Frame { line, frame } = input else {
            return Some(input);
        };
        let refusal = match self.gate.check(now, &line.key, &frame) {
            None => return Some(Input::Frame { line, frame }),
            Some(Ruling::Restricted(refusal)) => {
                return Some(Input::Restricted {
                    line,
                    frame,
                    refusal,
                });
            }
            Some(Ruling::Refused(refusal)) => refusal,
        };
        let answer = match frame {
            // A socket's client counts its cancels, and expects a `Done` for each.
            ClientFrame::Cancel { .. } if line.socket => ServerFrame::Done {},
            _ => result_frame(frame.id().unwrap_or(0), refusal),
        };
        runtime.send(&line.id, answer);
        None
    }

    fn deliver(&mut self, runtime: &dyn Runtime, now: Timestamp, output: Output) {
        if self.gate.exists()
            && let Some(at) = output.wake_at
        {
            self.wake_by(runtime, now, at);
        }
        for (line_id, frame) in output.frames {
            runtime.send(&line_id, frame);
        }
        for event in &output.events {
            runtime.send_to_watchers(event);
        }
    }

    /// A report that is due now needs no alarm, since the host sends it next.
    fn wake_for_report(&mut self, runtime: &dyn Runtime, now: Timestamp) {
        if let Some(at) = self.gate.report_at().filter(|at| *at > now) {
            self.wake_by(runtime, now, at);
        }
    }

    fn wake_by(&mut self, runtime: &dyn Runtime, now: Timestamp, deadline: Timestamp) {
        if self.alarm.must_move(now, deadline) {
            self.alarm = match runtime.set_alarm(deadline) {
                Ok(()) => Alarm::At(deadline),
                // The next batch tries again.
                Err(_) => Alarm::Unset,
            };
        }
    }
}

/// What the project sees of the runtime during one batch.
struct BatchHost<'a> {
    runtime: &'a dyn Runtime,
    exists: bool,
    project_lists: Vec<(Identity, Outcome)>,
    make_room: &'a dyn Fn(usize),
}

impl Host for BatchHost<'_> {
    fn make_room(&self, bytes: usize) {
        (self.make_room)(bytes);
    }

    fn sql(&self) -> &dyn Sql {
        if self.exists {
            self.runtime.storage()
        } else {
            &Blank
        }
    }

    fn lines(&self) -> Vec<Line> {
        self.runtime.lines()
    }

    fn is_watched(&self) -> bool {
        self.runtime.is_watched()
    }

    fn is_blank(&self) -> bool {
        !self.exists
    }

    fn projects(&self, caller: &Identity) -> Option<Outcome> {
        let mut lists = self.project_lists.iter();
        let (_, list) = lists.rfind(|(asker, _)| asker == caller)?;
        Some(list.clone())
    }
}

/// A failure counts as yes, because a project must never be taken for an empty one.
fn has_data(storage: &dyn Sql) -> bool {
    match storage.query("SELECT name FROM sqlite_master WHERE name = 'format'", &[]) {
        Ok(tables) => !tables.is_empty(),
        Err(_) => true,
    }
}

/// An HTTP request gets the refusal. A socket's client learns the reason when it connects again.
fn turn_away(runtime: &dyn Runtime, line: &Line, refusal: Outcome) {
    if line.socket {
        runtime.hang_up(&line.id);
    } else {
        runtime.send(&line.id, result_frame(0, refusal));
    }
}

fn ask_to_resend(
    runtime: &dyn Runtime,
    lines: impl IntoIterator<Item = String>,
    cause: String,
) -> Failure {
    for line in lines {
        let message = cause.clone();
        runtime.send(&line, ServerFrame::Retry { message });
    }
    Failure { cause }
}

fn result_frame(id: u64, result: Outcome) -> ServerFrame {
    ServerFrame::Result {
        id,
        result,
        mark: None,
    }
}
