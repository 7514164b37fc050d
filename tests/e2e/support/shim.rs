//! A minimal MCP client for a `leasehold mcp` process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use super::{PATIENCE, Value, eventually, json};

pub struct Shim {
    pub process: Child,
    stdin: Option<ChildStdin>,
    incoming: Receiver<Value>,
    /// Messages that were read while waiting for another.
    pub unread: Vec<Value>,
    last_id: u64,
}

impl Shim {
    pub fn spawn(command: &mut Command) -> Self {
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, incoming) = mpsc::channel();
        let lines = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .map_while(Result::ok);
        thread::spawn(move || {
            lines
                .map(|line| serde_json::from_str(&line).expect("stdout holds only JSON"))
                .try_for_each(|message| sender.send(message))
        });
        Self {
            stdin: process.stdin.take(),
            process,
            incoming,
            unread: Vec::new(),
            last_id: 0,
        }
    }

    pub fn start(command: &mut Command) -> Self {
        let mut shim = Self::spawn(command);
        shim.initialize();
        shim
    }

    pub fn initialize(&mut self) -> Value {
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let reply = self.request("initialize", hello);
        self.notify("notifications/initialized", json!({}));
        reply["result"].clone()
    }

    pub fn write(&mut self, message: &impl std::fmt::Display) {
        self.stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{message}\n").as_bytes())
            .unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(
            &json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.last_id
    }

    #[track_caller]
    pub fn next_where(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.unread.iter().position(&wanted) {
                return self.unread.remove(at);
            }
            self.unread.push(
                self.incoming
                    .recv_timeout(PATIENCE)
                    .expect("the shim answers"),
            );
        }
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.next_where(|message| message["id"] == id)
    }

    /// Starts a call, for [`Shim::finish`].
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The structured result.
    #[track_caller]
    pub fn finish(&mut self, id: u64) -> Value {
        let reply = self.next_where(|message| message["id"] == id);
        reply["result"]
            .get("structuredContent")
            .unwrap_or_else(|| panic!("no result: {reply}"))
            .clone()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.finish(id)
    }

    #[track_caller]
    pub fn claim(&mut self, agent: &str, path: &str) -> Value {
        self.call(
            "claim",
            json!({"agent": agent, "paths": [path], "reason": "edit"}),
        )
    }

    pub fn begin_wait(&mut self, agent: &str, path: &str) -> u64 {
        self.begin(
            "claim",
            json!({"agent": agent, "paths": [path], "wait_secs": 80}),
        )
    }

    #[track_caller]
    pub fn release(&mut self, agent: &str) -> Value {
        self.call("release", json!({"agent": agent}))
    }

    pub fn cancel(&mut self, id: u64) {
        self.notify("notifications/cancelled", json!({"requestId": id}));
    }

    /// Closes stdin, and returns the exit code.
    pub fn close(&mut self) -> Option<i32> {
        self.stdin = None;
        eventually("the shim exits", || {
            self.process.try_wait().unwrap().is_some()
        });
        self.process.wait().unwrap().code()
    }
}

/// `kill -9`.
impl Drop for Shim {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
