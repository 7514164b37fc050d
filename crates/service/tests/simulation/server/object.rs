//! A Durable Object: what outlasts its memory, and the events that it is in the middle of.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};

use leasehold_api::wire::ServerFrame;
use leasehold_service::Line;
use leasehold_service::admission::http::Response;
use leasehold_service::admission::{Budget, Runtime};
use leasehold_service::sql::Sql;

use super::cloud::Cloud;
use super::driver::Driver;
use crate::storage::Storage;

/// What an object has done, as seen from outside. Lines go by their ids.
#[derive(Debug)]
pub enum Happening {
    Accepted(String),
    /// The request, or the socket, was turned away at the entrance.
    Refused(String, Response),
    /// A frame, with its id if it has one, has joined the open batch.
    Batched(String, Option<u64>),
    Sent(Sent),
    HungUp(String),
    Flushed(Flush),
}

#[derive(Debug)]
pub struct Sent {
    pub line: String,
    pub frame: ServerFrame,
    /// The object still had the line.
    pub is_open: bool,
}

#[derive(Debug)]
pub struct Flush {
    /// Those that were open as it began.
    pub lines: Vec<Line>,
    /// A transaction was kept, even if the object was told that it failed.
    pub is_written: bool,
    pub failure: Option<String>,
}

#[derive(Default)]
pub struct Machine {
    pub name: String,
    pub storage: Storage,
    pub alarm: Cell<Option<u64>>,
    pub lines: RefCell<Vec<Line>>,
    /// The sockets that the next flush will find silent.
    pub silent: RefCell<Vec<Line>>,
    watchers: RefCell<BTreeSet<String>>,
    pub happenings: RefCell<Vec<Happening>>,
}

impl Machine {
    pub fn note(&self, happening: Happening) {
        self.happenings.borrow_mut().push(happening);
    }

    pub fn add_line(&self, line: &Line, is_watcher: bool) {
        self.lines.borrow_mut().push(line.clone());
        if is_watcher {
            self.watchers.borrow_mut().insert(line.id.clone());
        }
    }

    pub fn has_line(&self, id: &str) -> bool {
        self.lines.borrow().iter().any(|line| line.id == id)
    }

    /// Returns whether the line was open.
    pub fn remove_line(&self, id: &str) -> bool {
        let was_open = self.has_line(id);
        self.lines.borrow_mut().retain(|line| line.id != id);
        self.watchers.borrow_mut().remove(id);
        was_open
    }
}

impl Runtime for Machine {
    fn storage(&self) -> &dyn Sql {
        &self.storage
    }

    fn set_alarm(&self, at: u64) -> leasehold_service::Result<()> {
        self.alarm.set(Some(at));
        Ok(())
    }

    fn lines(&self) -> Vec<Line> {
        self.lines.borrow().clone()
    }

    fn is_watched(&self) -> bool {
        !self.watchers.borrow().is_empty()
    }

    fn send(&self, line_id: &str, frame: ServerFrame) {
        self.note(Happening::Sent(Sent {
            line: line_id.to_owned(),
            frame,
            is_open: self.has_line(line_id),
        }));
        // Its first frame ends an HTTP request.
        let mut lines = self.lines.borrow_mut();
        lines.retain(|line| line.socket || line.id != line_id);
    }

    fn send_to_watchers(&self, frame: &ServerFrame) {
        for line_id in self.watchers.borrow().iter() {
            self.send(line_id, frame.clone());
        }
    }

    fn hang_up(&self, line_id: &str) {
        self.remove_line(line_id);
        self.note(Happening::HungUp(line_id.to_owned()));
    }
}

pub struct Object {
    pub machine: Rc<Machine>,
    cloud: Rc<Cloud>,
    budget: Budget,
    /// `None` while it hibernates.
    driver: Option<Rc<Driver>>,
    events: Vec<Pin<Box<dyn Future<Output = ()>>>>,
}

impl Object {
    pub fn new(name: String, cloud: Rc<Cloud>, budget: Budget) -> Self {
        Self {
            machine: Rc::new(Machine {
                name,
                ..Machine::default()
            }),
            cloud,
            budget,
            driver: None,
            events: Vec::new(),
        }
    }

    /// Wakes the object for an event, which has yet to be run. Returns its number.
    pub fn begin(&mut self, event: impl AsyncFnOnce(&Driver) + 'static) -> usize {
        let wake = || {
            Driver::new(
                self.machine.clone(),
                self.cloud.clone(),
                self.budget.clone(),
            )
        };
        let driver = self.driver.get_or_insert_with(|| Rc::new(wake())).clone();
        self.events
            .push(Box::pin(async move { event(&driver).await }));
        self.events.len() - 1
    }

    pub fn events(&self) -> usize {
        self.events.len()
    }

    /// Runs an event up to its next pause.
    pub fn resume(&mut self, event: usize) {
        let mut context = Context::from_waker(Waker::noop());
        if self.events[event].as_mut().poll(&mut context).is_ready() {
            drop(self.events.remove(event));
        }
        if self
            .driver
            .as_ref()
            .is_some_and(|driver| driver.must_report.take())
        {
            self.begin(async |driver| driver.report_usage().await);
        }
    }

    /// Returns whether it was awake, and had no event or HTTP request to keep it so.
    pub fn hibernate(&mut self) -> bool {
        let has_only_sockets = self.machine.lines.borrow().iter().all(|line| line.socket);
        self.events.is_empty() && has_only_sockets && self.driver.take().is_some()
    }

    pub fn crash(&mut self) {
        self.events.clear();
        self.driver = None;
        self.machine.lines.take();
        self.machine.watchers.take();
    }
}
