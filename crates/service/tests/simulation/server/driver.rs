//! An object that is awake. This is the Worker's glue (`worker/src/object.rs` and `batch.rs`) again,
//! with a pause wherever that awaits.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use leasehold_api::Outcome;
use leasehold_api::key::Identity;
use leasehold_service::admission::entrance::{self, Purpose, SocketRequest};
use leasehold_service::admission::http::Response;
use leasehold_service::admission::{Batcher, Budget, Check, Next};
use leasehold_service::front::{self, Unreachable};
use leasehold_service::{Input, Line};

use super::Case;
use super::cloud::{Cloud, pause};
use super::object::{Flush, Happening, Machine};

pub struct Driver {
    machine: Rc<Machine>,
    cloud: Rc<Cloud>,
    batcher: RefCell<Batcher>,
    /// A flush has left a report to be sent, as an event of its own.
    pub must_report: Cell<bool>,
}

impl Driver {
    pub fn new(machine: Rc<Machine>, cloud: Rc<Cloud>, budget: Budget) -> Self {
        Self {
            batcher: RefCell::new(Batcher::new(&machine.name, &machine.storage, budget)),
            machine,
            cloud,
            must_report: Cell::new(false),
        }
    }

    pub async fn fetch(&self, line: Line, purpose: Purpose, body: String) {
        let refuse = |response| {
            self.machine
                .note(Happening::Refused(line.id.clone(), response))
        };
        match self.admit(&line.key).await {
            Ok(None) => {}
            Ok(Some(refusal)) => return refuse(Response::of(&refusal)),
            Err(_) => return refuse(front::unavailable()),
        }
        let read = match purpose {
            Purpose::Socket { watch_after, .. } => {
                let request = SocketRequest {
                    role: line.key.role,
                    is_watcher: watch_after.is_some(),
                    is_to_fleet: self.batcher.borrow().is_fleet(),
                    open_sockets: self.machine.lines.borrow().len(),
                };
                if let Some(refusal) = request.refusal() {
                    return refuse(refusal);
                }
                self.machine.add_line(&line, watch_after.is_some());
                self.machine.note(Happening::Accepted(line.id.clone()));
                return self.submit(Input::Open { line, watch_after }, 0).await;
            }
            Purpose::Tool { name, request_id } => {
                entrance::read_tool_call(name, request_id, body.as_bytes())
            }
            Purpose::Frame => entrance::read_frame(body.as_bytes()),
        };
        self.machine.add_line(&line, false);
        let frame = read.unwrap();
        self.machine
            .note(Happening::Batched(line.id.clone(), frame.id()));
        self.submit(Input::Frame { line, frame }, body.len()).await;
    }

    pub async fn message(&self, line: Line, text: String) {
        let frame = entrance::read_message(line.key.role, text.as_bytes()).unwrap();
        self.machine
            .note(Happening::Batched(line.id.clone(), frame.id()));
        let joined = self.batcher.borrow_mut().try_push(line.clone(), &text);
        match joined {
            None => self.submit(Input::Frame { line, frame }, text.len()).await,
            Some(Next::Nothing) => self.cloud.cases.borrow_mut().push(Case::JoinedBatch),
            Some(_) => {
                pause().await;
                if self.batcher.borrow().is_ready(self.now()) {
                    self.finish(Ok(()));
                } else {
                    self.flush().await;
                }
            }
        }
    }

    pub async fn close(&self, line: Line, is_clean: bool) {
        let was_open = self.machine.remove_line(&line.id);
        if Batcher::needs_close(&*self.machine, was_open) {
            let input = if is_clean || !line.socket {
                Input::Close { line }
            } else {
                Input::Cut { line }
            };
            self.submit(input, 0).await;
        }
    }

    pub async fn alarm(&self) {
        self.submit(Input::Alarm, 0).await;
    }

    pub async fn report_usage(&self) {
        let asked = self.consult_tenant(Check::Usage).await;
        if asked.is_ok_and(|asked| asked) && self.batcher.borrow().has_closed_lines() {
            self.flush().await;
        }
    }

    fn now(&self) -> u64 {
        self.cloud.now.get()
    }

    async fn admit(&self, caller: &Identity) -> Result<Option<Outcome>, Unreachable> {
        let asked = self.consult_tenant(Check::Newcomer(caller)).await?;
        if asked && self.batcher.borrow().has_closed_lines() {
            self.flush().await;
        }
        Ok(self.batcher.borrow_mut().admit(self.now(), caller))
    }

    async fn submit(&self, input: Input, bytes: usize) {
        let next = self.batcher.borrow_mut().push(input, bytes);
        match next {
            Next::Nothing => {}
            Next::Flush => self.flush().await,
            Next::YieldThenFlush => {
                pause().await;
                self.flush().await;
            }
        }
    }

    async fn flush(&self) {
        let prepared = self.prepare().await;
        self.finish(prepared);
    }

    fn finish(&self, prepared: Result<(), Unreachable>) {
        let machine = &*self.machine;
        let mut batcher = self.batcher.borrow_mut();
        let mut silent = machine.silent.take();
        silent.retain(|line| {
            batcher.senders().all(|sender| sender != line) && machine.remove_line(&line.id)
        });
        if !silent.is_empty() {
            self.cloud.cases.borrow_mut().push(Case::SilentSocket);
        }
        batcher.cut(silent);
        let (lines, commits) = (
            machine.lines.borrow().clone(),
            machine.storage.commits.get(),
        );
        let committed = match prepared {
            Ok(()) => batcher.commit(machine, self.now()),
            Err(Unreachable(error)) => Err(batcher.abandon(machine, self.now(), &error)),
        };
        machine.note(Happening::Flushed(Flush {
            lines,
            is_written: machine.storage.commits.get() > commits,
            failure: committed.err().map(|failure| failure.cause),
        }));
        self.must_report.set(batcher.is_report_due(self.now()));
    }

    async fn prepare(&self) -> Result<(), Unreachable> {
        if self.batcher.borrow().needs_stored_alarm() {
            let stored = self.machine.alarm.get();
            self.batcher.borrow_mut().handle_stored_alarm(stored);
        }
        for check in Check::BEFORE_COMMIT {
            self.consult_tenant(check).await?;
        }
        Ok(())
    }

    async fn consult_tenant(&self, check: Check<'_>) -> Result<bool, Unreachable> {
        let machine = &*self.machine;
        let Some(question) = self
            .batcher
            .borrow_mut()
            .question(machine, self.now(), check)
        else {
            return Ok(false);
        };
        let tenant = self.batcher.borrow().tenant().to_owned();
        let answer = front::ask_verdict(&*self.cloud, &tenant, question.report.clone()).await;
        let mut batcher = self.batcher.borrow_mut();
        match answer {
            Ok(verdict) => {
                batcher.handle_verdict(machine, question, verdict);
                Ok(true)
            }
            Err(error) => {
                batcher.handle_no_verdict(machine, self.now(), question);
                Err(error)
            }
        }
    }
}
