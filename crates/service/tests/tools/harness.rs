//! A project, its host and a clock that moves only when told to.

use leasehold_api::key::{Identity, Role};
use leasehold_api::wire::{Call, ClientFrame, ServerFrame};
use leasehold_api::{Outcome, catalogue, text};
use leasehold_service::sql::Sql;
use leasehold_service::{Host, Input, Line, Output, Project};
use leasehold_sql::Sqlite;
use serde_json::{Value, json};

/// 2027-01-15T08:00:00Z.
pub const START: u64 = 1_800_000_000_000;

pub struct TestHost {
    pub sqlite: Sqlite,
    pub lines: Vec<Line>,
}

impl Host for TestHost {
    fn sql(&self) -> &dyn Sql {
        &self.sqlite
    }

    fn lines(&self) -> Vec<Line> {
        self.lines.clone()
    }

    fn is_watched(&self) -> bool {
        false
    }
}

pub struct Server {
    pub host: TestHost,
    name: &'static str,
    pub project: Project,
    pub now: u64,
    pub wake_at: Option<u64>,
    /// Every frame sent so far.
    pub frames: Vec<(String, ServerFrame)>,
    last_id: u64,
}

/// The key `root` is an admin's. A key's id differs from its name, and no result may show it.
pub fn key(name: &str) -> Identity {
    let role = match name {
        "root" => Role::Admin,
        "relay" => Role::Relay,
        _ => Role::Agent,
    };
    Identity {
        id: format!("id-of-{name}"),
        ..Identity::named(name, role)
    }
}

impl Server {
    pub fn new() -> Self {
        Self::named("shop")
    }

    pub fn named(name: &'static str) -> Self {
        let host = TestHost {
            sqlite: Sqlite::new(),
            lines: Vec::new(),
        };
        Self {
            host,
            name,
            project: Project::new(name),
            now: START,
            wake_at: None,
            frames: Vec::new(),
            last_id: 0,
        }
    }

    pub fn handle(&mut self, input: Input) {
        let Output {
            frames, wake_at, ..
        } = self
            .project
            .handle(&self.host, self.now, vec![input])
            .unwrap();
        let is_last = |frame: &ServerFrame| !matches!(frame, ServerFrame::Queued { .. });
        self.host.lines.retain(|line| {
            line.socket
                || !frames
                    .iter()
                    .any(|(to, frame)| *to == line.id && is_last(frame))
        });
        self.frames.extend(frames);
        self.wake_at = wake_at;
    }

    /// Lets time pass, with each alarm on time.
    pub fn sleep(&mut self, secs: u64) {
        let end = self.now + secs * 1_000;
        while let Some(at) = self.wake_at.filter(|at| *at <= end) {
            self.now = at;
            self.handle(Input::Alarm);
        }
        self.now = end;
    }

    pub fn restart(&mut self) {
        self.project = Project::new(self.name);
        self.host.lines.clear();
    }

    pub fn line(&mut self, key_name: &str, session: Option<&str>, socket: bool) -> Line {
        self.last_id += 1;
        let line = Line {
            id: self.last_id.to_string(),
            key: key(key_name),
            session: session.map(str::to_owned),
            socket,
        };
        self.host.lines.push(line.clone());
        line
    }

    pub fn connect(&mut self, session: &str) -> Line {
        let line = self.line("team", Some(session), true);
        self.handle(Input::Open {
            line: line.clone(),
            watch_after: None,
        });
        line
    }

    pub fn close(&mut self, line: &Line) {
        self.host.lines.retain(|open| open != line);
        self.handle(Input::Close { line: line.clone() });
    }

    pub fn cut(&mut self, line: &Line) {
        self.host.lines.retain(|open| open != line);
        self.handle(Input::Cut { line: line.clone() });
    }

    pub fn frame(&mut self, line: &Line, frame: ClientFrame) {
        self.handle(Input::Frame {
            line: line.clone(),
            frame,
        });
    }

    /// Sends a call, and returns its id.
    pub fn send(&mut self, line: &Line, tool: &str, args: Value, ack: Option<u64>) -> u64 {
        self.last_id += 1;
        let (id, args) = (self.last_id, serde_json::from_value(args).unwrap());
        self.frame(
            line,
            ClientFrame::Call(Call {
                id,
                tool: tool.to_owned(),
                args,
                ack,
                origin: None,
            }),
        );
        id
    }

    /// A call's result and mark, if it has been answered.
    pub fn answer(&self, call: u64) -> Option<(Value, Option<u64>)> {
        self.frames.iter().rev().find_map(|(_, frame)| match frame {
            ServerFrame::Result { id, result, mark } if *id == call => {
                Some((result.clone().into(), *mark))
            }
            _ => None,
        })
    }

    pub fn result(&self, call: u64) -> Value {
        self.answer(call).expect("the call still waits").0
    }

    pub fn call_on(&mut self, line: &Line, tool: &str, args: Value) -> Value {
        let call = self.send(line, tool, args, None);
        self.result(call)
    }

    /// Over plain HTTP.
    pub fn call_with(&mut self, key_name: &str, tool: &str, args: Value) -> Value {
        let line = self.line(key_name, None, false);
        self.call_on(&line, tool, args)
    }

    pub fn call(&mut self, tool: &str, args: Value) -> Value {
        self.call_with("team", tool, args)
    }

    /// A claim that must be granted.
    #[track_caller]
    pub fn hold(&mut self, agent: &str, paths: impl Into<Value>, ttl_secs: u64) -> Value {
        let grant = self.call(
            "claim",
            json!({"agent": agent, "paths": paths.into(), "ttl_secs": ttl_secs}),
        );
        assert_eq!(grant["status"], "ok", "{grant}");
        grant
    }

    /// Starts a claim that may wait.
    pub fn wait(&mut self, args: Value) -> u64 {
        let line = self.line("team", None, false);
        self.send(&line, "claim", args, None)
    }

    pub fn rows_changed(&self) -> u64 {
        self.host.sqlite.0.total_changes()
    }

    /// Call it before reading or changing a table that has a journal.
    pub fn checkpoint(&mut self) {
        self.project
            .checkpoint(&self.host.sqlite, self.now)
            .unwrap();
    }

    pub fn rows_in(&self, table: &str) -> u64 {
        self.host
            .sqlite
            .0
            .query_row(&format!("SELECT count(*) FROM {table}"), [], |row| {
                row.get(0)
            })
            .unwrap()
    }
}

pub fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count)
        .map(|number| format!("{prefix}{number}.rs"))
        .collect()
}

/// One field of each row.
pub fn column(rows: &Value, field: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[field].clone())
        .collect()
}

pub fn prose(tool: &str, result: &Value) -> String {
    text::render(
        catalogue::find(tool).ok(),
        &Outcome::from(result.as_object().unwrap().clone()),
    )
}

/// Objects match by subset, and lists item by item. Null stands for a field that is left out.
#[track_caller]
pub fn assert_has(result: &Value, expected: Value) {
    fn matches(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (Value::Object(_), Value::Object(fields)) => fields
                .iter()
                .all(|(name, value)| matches(&actual[name], value)),
            (Value::Array(got), Value::Array(wanted)) => {
                got.len() == wanted.len()
                    && got
                        .iter()
                        .zip(wanted)
                        .all(|(got, wanted)| matches(got, wanted))
            }
            _ => actual == expected,
        }
    }
    assert!(
        matches(result, &expected),
        "expected {expected:#}\nin {result:#}"
    );
}
