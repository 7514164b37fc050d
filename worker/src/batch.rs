//! Performs the waits that the service's [`Batcher`] asks for: a timer, the alarm and the tenant.
//!
//! Other events run during each wait, so no `RefCell` is ever borrowed across an await.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use leasehold_api::Outcome;
use leasehold_api::key::Identity;
use leasehold_api::wire::ServerFrame;
use leasehold_service::admission::{Batcher, Budget, Check, Next, Runtime};
use leasehold_service::front::{self, Unreachable};
use leasehold_service::sql::Sql;
use leasehold_service::{Input, Line};
use worker::{Delay, Env, State};

use crate::bindings::now;
use crate::lines::Lines;
use crate::log;
use crate::objects::DurableObjects;
use crate::storage::ObjectStorage;

thread_local! {
    static BUDGET: Budget = Budget::default();
}

pub struct Driver {
    pub state: State,
    pub lines: RefCell<Lines>,
    pub batcher: RefCell<Batcher>,
    env: Env,
    storage: ObjectStorage,
}

impl Driver {
    pub fn new(state: State, env: Env) -> Self {
        let name = state.id().name().unwrap_or_default();
        let storage = ObjectStorage::new(&state);
        let batcher = Batcher::new(&name, &storage, BUDGET.with(Budget::clone));
        Self {
            lines: RefCell::new(Lines::restore(state.get_websockets())),
            batcher: RefCell::new(batcher),
            state,
            env,
            storage,
        }
    }

    /// Returns why a new line is refused, if it is.
    pub async fn admit(self: &Rc<Self>, caller: &Identity) -> Result<Option<Outcome>, Unreachable> {
        let asked = self.consult_tenant(Check::Newcomer(caller)).await?;
        if asked && self.batcher.borrow().has_closed_lines() {
            self.flush().await;
        }
        Ok(self.batcher.borrow_mut().admit(now(), caller))
    }

    /// `bytes` is the size of the text that the input was read from.
    pub async fn submit(self: &Rc<Self>, input: Input, bytes: usize) {
        if let Some(caller) = Batcher::needs_project_list(&input)
            && let Ok(list) = front::ask_project_list(&self.objects(), caller).await
        {
            let mut batcher = self.batcher.borrow_mut();
            batcher.handle_project_list(caller.clone(), list);
        }
        let next = self.batcher.borrow_mut().push(input, bytes);
        match next {
            Next::Nothing => {}
            Next::Flush => self.flush().await,
            Next::YieldThenFlush => {
                Delay::from(Duration::ZERO).await;
                self.flush().await;
            }
        }
    }

    /// Deletes all that the object stores, and hangs up on everyone.
    pub async fn erase(&self) -> worker::Result<()> {
        // A tenant that cannot be reached must not stop a deletion.
        let _ = self.consult_tenant(Check::LastReport).await;
        self.batcher.borrow_mut().erase(self);
        let deleted = self.state.storage().delete_all().await;
        if deleted.is_err() {
            // The data is still there, and must not be served as an empty project.
            let name = self.state.id().name().unwrap_or_default();
            let batcher = Batcher::new(&name, &self.storage, BUDGET.with(Budget::clone));
            self.batcher.replace(batcher);
        }
        deleted
    }

    pub async fn flush(self: &Rc<Self>) {
        let prepared = self.prepare().await;
        self.finish(prepared, now());
    }

    /// Flushes, unless there is something to wait for first.
    pub fn try_flush(self: &Rc<Self>) -> bool {
        let now = now();
        let is_ready = self.batcher.borrow().is_ready(now);
        if is_ready {
            self.finish(Ok(()), now);
        }
        is_ready
    }

    fn finish(self: &Rc<Self>, prepared: Result<(), Unreachable>, now: u64) {
        let mut batcher = self.batcher.borrow_mut();
        let silent = (self.lines.borrow_mut()).cut_silent(&self.state, now, batcher.senders());
        batcher.cut(silent);
        let committed = match prepared {
            Ok(()) => batcher.commit(self.as_ref(), now),
            Err(Unreachable(error)) => Err(batcher.abandon(self.as_ref(), now, &error)),
        };
        if let Err(failure) = committed {
            log::batch_failed(batcher.tenant(), batcher.project_name(), &failure.cause);
        }
        if batcher.is_report_due(now) {
            self.report_usage();
        }
    }

    /// The report is a task of its own, because a request's answer waits for its flush.
    fn report_usage(self: &Rc<Self>) {
        let driver = Rc::clone(self);
        self.state.wait_until(async move {
            match driver.consult_tenant(Check::Usage).await {
                Ok(true) if driver.batcher.borrow().has_closed_lines() => driver.flush().await,
                Ok(_) => {}
                Err(Unreachable(cause)) => {
                    log::tenant_failed(driver.batcher.borrow().tenant(), &cause);
                }
            }
        });
    }

    /// Does all the waiting that must come before a commit.
    async fn prepare(&self) -> Result<(), Unreachable> {
        if self.batcher.borrow().needs_stored_alarm() {
            let stored = self.state.storage().get_alarm().await.unwrap_or_default();
            let stored = stored.and_then(|at| u64::try_from(at).ok());
            self.batcher.borrow_mut().handle_stored_alarm(stored);
        }
        for check in Check::BEFORE_COMMIT {
            self.consult_tenant(check).await?;
        }
        Ok(())
    }

    /// Returns whether there was anything to ask.
    async fn consult_tenant(&self, check: Check<'_>) -> Result<bool, Unreachable> {
        let Some(question) = self.batcher.borrow_mut().question(self, now(), check) else {
            return Ok(false);
        };
        let tenant = self.batcher.borrow().tenant().to_owned();
        let answer = front::ask_verdict(&self.objects(), &tenant, question.report.clone()).await;
        let mut batcher = self.batcher.borrow_mut();
        match answer {
            Ok(verdict) => {
                batcher.handle_verdict(self, question, verdict);
                Ok(true)
            }
            Err(error) => {
                batcher.handle_no_verdict(self, now(), question);
                Err(error)
            }
        }
    }

    fn objects(&self) -> DurableObjects<'_> {
        DurableObjects::new(&self.env)
    }
}

impl Runtime for Driver {
    fn storage(&self) -> &dyn Sql {
        &self.storage
    }

    fn set_alarm(&self, at: u64) -> leasehold_service::Result<()> {
        self.storage.set_alarm(at)
    }

    fn lines(&self) -> Vec<Line> {
        self.lines.borrow().open()
    }

    fn is_watched(&self) -> bool {
        self.lines.borrow().is_watched()
    }

    fn send(&self, line_id: &str, frame: ServerFrame) {
        self.lines.borrow_mut().send(line_id, frame);
    }

    fn send_to_watchers(&self, frame: &ServerFrame) {
        self.lines.borrow().send_to_watchers(frame);
    }

    fn hang_up(&self, line_id: &str) {
        self.lines.borrow_mut().hang_up(line_id);
    }
}
