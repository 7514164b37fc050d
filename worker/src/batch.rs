//! Group commit: inputs that arrive together are stepped and written together.
//!
//! The first input awaits a zero-length timer, and those that arrive meanwhile join it. From
//! then to the last reply there is no await, and no `RefCell` is ever borrowed across one. The
//! runtime holds the replies back until the commit is durable.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use leasehold_protocol::limits;
use leasehold_protocol::wire::ServerFrame;
use leasehold_service::sql::Sql;
use leasehold_service::{Host, Input, Line, Project};
use serde_json::json;
use worker::{Date, Delay, State};

use crate::budget;
use crate::lines::Lines;
use crate::storage::ObjectStorage;

/// A batch that has grown to either size is committed at once.
const INPUTS_MAX: usize = 256;
const BYTES_MAX: usize = limits::REQUEST_BYTES / 2;
/// When to try again after a failed write, in case no call comes.
const RETRY_MS: u64 = 5_000;

pub struct Batcher {
    pub state: State,
    pub lines: RefCell<Lines>,
    storage: ObjectStorage,
    project: Rc<RefCell<Project>>,
    inputs: RefCell<Vec<Input>>,
    bytes: Cell<usize>,
    /// When the stored alarm fires: `u64::MAX` for none, and `None` before it has been read.
    alarm_at: Cell<Option<u64>>,
    budget_turn: Cell<u64>,
}

impl Batcher {
    pub fn new(state: State) -> Self {
        let name = state.id().name().unwrap_or_default();
        let project = name.split_once('/').map_or("(unnamed)", |(_tenant, project)| project);
        Self {
            lines: RefCell::new(Lines::restore(state.get_websockets())),
            storage: ObjectStorage::new(&state),
            project: Rc::new(RefCell::new(Project::new(project))),
            inputs: RefCell::default(),
            bytes: Cell::new(0),
            alarm_at: Cell::new(None),
            budget_turn: Cell::new(0),
            state,
        }
    }

    /// `bytes` is the size of the text that the input was read from.
    pub async fn submit(&self, input: Input, bytes: usize) {
        if matches!(input, Input::Alarm) {
            self.alarm_at.set(Some(u64::MAX));
        }
        self.inputs.borrow_mut().push(input);
        self.bytes.set(self.bytes.get() + bytes);
        let count = self.inputs.borrow().len();
        if count < INPUTS_MAX && self.bytes.get() < BYTES_MAX {
            if count > 1 {
                return;
            }
            Delay::from(Duration::ZERO).await;
        }
        if self.alarm_at.get().is_none() {
            // Setting an alarm is a billed write, and reading it is not.
            let stored = self.state.storage().get_alarm().await.ok().flatten().and_then(|at| u64::try_from(at).ok());
            self.alarm_at.set(self.alarm_at.get().or(stored).or(Some(u64::MAX)));
        }
        self.commit();
    }

    fn commit(&self) {
        let inputs = self.inputs.take();
        self.bytes.set(0);
        if inputs.is_empty() {
            return;
        }
        let now = Date::now().as_millis();
        let handled = self.project.borrow_mut().handle(self, now, inputs);
        self.budget_turn.set(budget::charge(&self.project, self.budget_turn.get()));
        let mut lines = self.lines.borrow_mut();
        match handled {
            Ok(output) => {
                if let Some(at) = output.wake_at {
                    self.wake_by(now, at);
                }
                for (line, frame) in output.frames {
                    lines.send(&line, frame);
                }
                output.events.iter().for_each(|event| lines.send_to_watchers(event));
            }
            Err(error) => {
                worker::console_error!("{}", json!({"event": "batch_failed", "error": error.to_string()}));
                if matches!(error, leasehold_service::Error::Sql(_)) {
                    self.wake_by(now, now + RETRY_MS);
                }
                lines.send_to_all(&ServerFrame::Retry { message: error.to_string() });
            }
        }
    }

    /// Only ever moves the alarm earlier: one that fires early costs less than a write a call.
    fn wake_by(&self, now: u64, at: u64) {
        // An alarm in the past may have run out of retries.
        if self.alarm_at.get().is_none_or(|set| at < set || set < now) {
            self.alarm_at.set(Some(if self.storage.set_alarm(at).is_ok() { at } else { u64::MAX }));
        }
    }
}

impl Host for Batcher {
    fn sql(&self) -> &dyn Sql {
        &self.storage
    }

    fn lines(&self) -> Vec<Line> {
        self.lines.borrow().open()
    }

    fn is_watched(&self) -> bool {
        self.lines.borrow().is_watched()
    }
}
