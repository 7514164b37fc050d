//! One object, driven as the Worker drives it, with a tenant whose verdicts the test chooses.

use std::cell::{Cell, RefCell};

use leasehold_api::key::{Identity, Role};
use leasehold_api::wire::ServerFrame;
use leasehold_service::admission::{
    Batcher, Budget, Check, Failure, Next, Rate, Report, Runtime, Verdict,
};
use leasehold_service::sql::{Param, Row, Sql};
use leasehold_service::{Error, Input, Line, Result};
use leasehold_sql::Sqlite;
use serde_json::{Value, json};

use crate::START;

pub struct TestRuntime {
    sqlite: Sqlite,
    pub is_storage_broken: Cell<bool>,
    pub transactions: Cell<usize>,
    /// Every time that the alarm was set to.
    pub alarms: RefCell<Vec<u64>>,
    lines: RefCell<Vec<Line>>,
    sent: RefCell<Vec<(String, ServerFrame)>>,
}

impl Sql for TestRuntime {
    fn query(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        if self.is_storage_broken.get() {
            return Err(Error::Sql("the disk is full".into()));
        }
        self.sqlite.query(statement, params)
    }

    fn transaction(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.transactions.set(self.transactions.get() + 1);
        self.sqlite.transaction(body)
    }
}

impl Runtime for TestRuntime {
    fn storage(&self) -> &dyn Sql {
        self
    }

    fn set_alarm(&self, at: u64) -> Result<()> {
        self.alarms.borrow_mut().push(at);
        Ok(())
    }

    fn lines(&self) -> Vec<Line> {
        self.lines.borrow().clone()
    }

    fn is_watched(&self) -> bool {
        false
    }

    fn send(&self, line_id: &str, frame: ServerFrame) {
        if self.lines.borrow().iter().any(|line| line.id == line_id) {
            self.sent.borrow_mut().push((line_id.to_owned(), frame));
        }
    }

    fn send_to_watchers(&self, frame: &ServerFrame) {
        panic!("nobody watches, yet {frame:?} was sent");
    }

    fn hang_up(&self, line_id: &str) {
        self.lines.borrow_mut().retain(|line| line.id != line_id);
    }
}

pub struct Object {
    pub batcher: Batcher,
    pub runtime: TestRuntime,
    pub now: u64,
    /// Every report that reached the tenant.
    pub reports: Vec<Report>,
    pub revoked: Option<&'static str>,
    pub is_tenant_down: bool,
    /// The tenant checks keys, but fails every report that has counts.
    pub is_billing_down: bool,
    pub rate: Option<Rate>,
}

impl Object {
    pub fn new() -> Self {
        Self::named("default/shop", &Budget::default())
    }

    pub fn named(name: &str, budget: &Budget) -> Self {
        let runtime = TestRuntime {
            sqlite: Sqlite::new(),
            is_storage_broken: Cell::new(false),
            transactions: Cell::new(0),
            alarms: RefCell::default(),
            lines: RefCell::default(),
            sent: RefCell::default(),
        };
        Self {
            batcher: Batcher::new(name, &runtime, budget.clone()),
            runtime,
            now: START,
            reports: Vec::new(),
            revoked: None,
            is_tenant_down: false,
            is_billing_down: false,
            rate: None,
        }
    }

    /// Opens a socket. The line, its key and its agent are all called `name`.
    pub fn connect(&mut self, name: &str) -> Line {
        self.connect_as(name, Role::Agent)
    }

    pub fn connect_as(&mut self, name: &str, role: Role) -> Line {
        let line = Line {
            id: name.to_owned(),
            key: Identity::named(name, role),
            session: None,
            socket: true,
        };
        assert!(self.consult_tenant(Check::Newcomer(&line.key)));
        assert_eq!(self.batcher.admit(self.now, &line.key), None);
        self.runtime.lines.borrow_mut().push(line.clone());
        line
    }

    pub fn push(&mut self, line: &Line, tool: &str, mut args: Value) -> Next {
        args["agent"] = json!(line.id);
        self.push_frame(line, &call_frame(tool, &args))
    }

    pub fn push_frame(&mut self, line: &Line, text: &str) -> Next {
        let input = Input::Frame {
            line: line.clone(),
            frame: serde_json::from_str(text).unwrap(),
        };
        self.batcher.push(input, text.len())
    }

    pub fn flush(&mut self) -> std::result::Result<(), Failure> {
        if self.batcher.needs_stored_alarm() {
            let stored = self.runtime.alarms.borrow().last().copied();
            self.batcher.handle_stored_alarm(stored);
        }
        for check in Check::BEFORE_COMMIT {
            if !self.consult_tenant(check) {
                return Err(self.batcher.abandon(&self.runtime, self.now, "it is down"));
            }
        }
        let committed = self.batcher.commit(&self.runtime, self.now);
        self.consult_tenant(Check::Usage);
        committed
    }

    pub fn fire_alarm(&mut self) {
        assert_eq!(self.batcher.push(Input::Alarm, 0), Next::YieldThenFlush);
        self.flush().unwrap();
    }

    /// Makes a call in a batch of its own, and returns its result.
    pub fn call(&mut self, line: &Line, tool: &str, args: Value) -> Value {
        assert_eq!(self.push(line, tool, args), Next::YieldThenFlush);
        self.flush().unwrap();
        self.last_frame(line)["result"]["result"].take()
    }

    /// Sends a frame in a batch of its own, and returns what its line is sent.
    pub fn exchange(&mut self, line: &Line, frame: Value) -> Value {
        let before = self.runtime.sent.borrow().len();
        assert_eq!(
            self.push_frame(line, &frame.to_string()),
            Next::YieldThenFlush
        );
        self.flush().unwrap();
        let sent = self.runtime.sent.borrow();
        let own = sent[before..].iter().filter(|(to, _)| *to == line.id);
        own.map(|(_, frame)| json!(frame)).collect()
    }

    /// Rows that SQL has changed, and alarms that were set.
    pub fn billed_rows(&self) -> u64 {
        self.runtime.sqlite.0.total_changes() + self.runtime.alarms.borrow().len() as u64
    }

    /// The calls that the tenant has been told of: served, and refused.
    pub fn usage(&self) -> (u64, u64) {
        let sum = |count: fn(&Report) -> u64| self.reports.iter().map(count).sum();
        (sum(|report| report.calls), sum(|report| report.refused))
    }

    pub fn last_frame(&self, line: &Line) -> Value {
        let sent = self.runtime.sent.borrow();
        let last = sent.iter().rfind(|(to, _)| *to == line.id);
        json!(last.map(|(_, frame)| frame))
    }

    /// Returns false if the tenant had to be asked and was down.
    pub fn consult_tenant(&mut self, check: Check<'_>) -> bool {
        let Some(question) = self.batcher.question(&self.runtime, self.now, check) else {
            return true;
        };
        if self.is_tenant_down || (self.is_billing_down && question.report.has_counts()) {
            self.batcher
                .handle_no_verdict(&self.runtime, self.now, question);
            return false;
        }
        let mut live = question.report.keys.clone();
        live.retain(|key| self.revoked != Some(&key.id));
        self.reports.push(question.report.clone());
        let verdict = Verdict {
            live,
            rate: self.rate,
            ..Verdict::default()
        };
        self.batcher
            .handle_verdict(&self.runtime, question, verdict);
        true
    }
}

pub fn call_frame(tool: &str, args: &Value) -> String {
    json!({"call": {"id": 1, "tool": tool, "args": args}}).to_string()
}
