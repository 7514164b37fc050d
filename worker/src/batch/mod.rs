//! Group commit: inputs that arrive together are stepped and written together.
//!
//! The first input awaits a zero-length timer, and those that arrive meanwhile join it. From
//! taking the batch to its last reply there is no await, and no `RefCell` is ever borrowed across one. The
//! runtime holds the replies back until the commit is durable.

mod admission;
mod projects;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use leasehold_api::key::Identity;
use leasehold_api::wire::{FLEET, ServerFrame};
use leasehold_api::{Outcome, Status, limits};
use leasehold_service::gate::Gate;
use leasehold_service::sql::{Blank, Sql};
use leasehold_service::{Host, Input, Line, Project};
use serde_json::json;
use worker::{Date, Delay, Env, State};

use crate::lines::Lines;
use crate::storage::ObjectStorage;
use crate::{budget, log};

/// A batch that has grown to either size is committed at once.
const INPUTS_MAX: usize = 256;
const BYTES_MAX: usize = limits::REQUEST_BYTES / 2;
/// When to try again after a failed write, in case no call comes.
const RETRY_MS: u64 = 5_000;

pub struct Batcher {
    pub state: State,
    pub lines: RefCell<Lines>,
    env: Env,
    tenant: String,
    name: String,
    gate: RefCell<Gate>,
    storage: ObjectStorage,
    project: Rc<RefCell<Project>>,
    inputs: RefCell<Vec<Input>>,
    /// For the batch's `list_projects` calls, by key.
    projects: RefCell<Vec<(Identity, Outcome)>>,
    bytes: Cell<usize>,
    /// When the stored alarm fires: `u64::MAX` for none, and `None` before it has been read.
    alarm_at: Cell<Option<u64>>,
    /// Its whole name, with the tenant.
    object: Rc<str>,
}

impl Batcher {
    pub fn new(state: State, env: Env) -> Self {
        let name = state.id().name().unwrap_or_default();
        let (tenant, project) = name.split_once('/').unwrap_or_default();
        let storage = ObjectStorage::new(&state);
        budget::forget(&name);
        Self {
            env,
            tenant: tenant.to_owned(),
            name: project.to_owned(),
            gate: RefCell::new(Gate::new(project == FLEET || storage.has_data())),
            lines: RefCell::new(Lines::restore(state.get_websockets())),
            storage,
            project: Rc::new(RefCell::new(Project::new(project))),
            inputs: RefCell::default(),
            projects: RefCell::default(),
            bytes: Cell::new(0),
            alarm_at: Cell::new(None),
            object: name.as_str().into(),
            state,
        }
    }

    /// `bytes` is the size of the text that the input was read from.
    pub async fn submit(&self, input: Input, bytes: usize) {
        if matches!(input, Input::Alarm) {
            self.alarm_at.set(Some(u64::MAX));
        }
        self.fetch_projects(&input).await;
        self.inputs.borrow_mut().push(input);
        self.bytes.set(self.bytes.get() + bytes);
        let count = self.inputs.borrow().len();
        if count < INPUTS_MAX && self.bytes.get() < BYTES_MAX {
            if count > 1 {
                return;
            }
            Delay::from(Duration::ZERO).await;
        }
        self.flush().await;
    }

    /// Adds an input to a batch that waits for its timer, if there is one and nothing needs awaiting.
    pub fn join(&self, bytes: usize, input: impl FnOnce() -> Option<Input>) -> bool {
        let has_room = (1..INPUTS_MAX - 1).contains(&self.inputs.borrow().len())
            && self.bytes.get() + bytes < BYTES_MAX;
        let Some(input) = has_room
            .then(input)
            .flatten()
            .filter(|input| projects::asker(input).is_none())
        else {
            return false;
        };
        self.inputs.borrow_mut().push(input);
        self.bytes.set(self.bytes.get() + bytes);
        true
    }

    async fn flush(&self) {
        if self.alarm_at.get().is_none() {
            // Setting an alarm is a billed write, and reading it is not.
            let stored = self
                .state
                .storage()
                .get_alarm()
                .await
                .ok()
                .flatten()
                .and_then(|at| u64::try_from(at).ok());
            self.alarm_at
                .set(self.alarm_at.get().or(stored).or(Some(u64::MAX)));
        }
        match self.consult().await {
            Ok(()) => self.commit(),
            Err(error) => {
                // The lost inputs may have closed lines, which a reload makes up for.
                self.inputs.take();
                self.project.borrow_mut().unload();
                self.fail(&format!("the tenant could not be reached: {error}"), true);
            }
        }
    }

    pub fn is_fleet(&self) -> bool {
        self.name == FLEET
    }

    pub fn has_data(&self) -> bool {
        self.storage.has_data()
    }

    /// Deletes all that the object stores, and hangs up on everyone.
    pub async fn erase(&self) -> worker::Result<()> {
        // The last calls are still billed. A tenant that cannot be reached must not stop a deletion.
        let _ = self.ask_tenant(None).await;
        let gone = Outcome::failure(Status::Unavailable, "The project has been deleted.");
        for line in self.lines() {
            self.lines.borrow_mut().refuse(&line.id, gone.clone());
        }
        self.inputs.take();
        self.gate.replace(Gate::new(self.is_fleet()));
        self.project.borrow_mut().unload();
        self.alarm_at.set(None);
        self.state.storage().delete_all().await
    }

    fn commit(&self) {
        let now = Date::now().as_millis();
        let mut inputs = self.inputs.take();
        self.bytes.set(0);
        inputs.retain(|input| self.passes(now, input));
        if let Some(at) = self.gate.borrow().report_at() {
            self.wake_by(now, at);
        }
        if inputs.is_empty() {
            self.projects.take();
            return;
        }
        let handled = self.project.borrow_mut().handle(self, now, inputs);
        self.projects.take();
        let exists = self.gate.borrow().exists();
        if !exists {
            // Memory equals storage, and nothing was stored.
            self.project.borrow_mut().unload();
        }
        budget::charge(&self.object, &self.project);
        let mut lines = self.lines.borrow_mut();
        match handled {
            Ok(output) => {
                if let Some(at) = output.wake_at.filter(|_| exists) {
                    self.wake_by(now, at);
                }
                for (line, frame) in output.frames {
                    lines.send(&line, frame);
                }
                output
                    .events
                    .iter()
                    .for_each(|event| lines.send_to_watchers(event));
            }
            Err(error) => {
                drop(lines);
                self.fail(
                    &error.to_string(),
                    matches!(error, leasehold_service::Error::Sql(_)),
                );
            }
        }
    }

    /// Asks every caller to send its calls again.
    fn fail(&self, cause: &str, may_pass: bool) {
        log::error(
            "batch_failed",
            json!({"tenant": self.tenant, "project": self.name, "error": cause}),
        );
        let now = Date::now().as_millis();
        if may_pass {
            self.wake_by(now, now + RETRY_MS);
        }
        self.lines.borrow_mut().send_to_all(&ServerFrame::Retry {
            message: cause.to_owned(),
        });
    }

    /// Only ever moves the alarm earlier: one that fires early costs less than a write a call.
    fn wake_by(&self, now: u64, at: u64) {
        // An alarm in the past may have run out of retries.
        if self.alarm_at.get().is_none_or(|set| at < set || set < now) {
            self.alarm_at
                .set(Some(if self.storage.set_alarm(at).is_ok() {
                    at
                } else {
                    u64::MAX
                }));
        }
    }
}

impl Host for Batcher {
    fn sql(&self) -> &dyn Sql {
        if self.gate.borrow().exists() {
            &self.storage
        } else {
            &Blank
        }
    }

    fn lines(&self) -> Vec<Line> {
        self.lines.borrow().open()
    }

    fn projects(&self, key: &Identity) -> Option<Outcome> {
        self.projects
            .borrow()
            .iter()
            .rfind(|(asker, _)| asker == key)
            .map(|(_, listing)| listing.clone())
    }

    fn is_watched(&self) -> bool {
        self.lines.borrow().is_watched()
    }
}
