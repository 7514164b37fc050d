//! The board, through the service's calls.

mod backup;
mod cost;
mod lead;
mod mail;
mod records;
mod tasks;

use serde_json::{Value, json};

pub use crate::harness::*;

impl Server {
    /// A call by this agent.
    pub fn by(&mut self, agent: &str, tool: &str, mut args: Value) -> Value {
        args["agent"] = agent.into();
        self.call(tool, args)
    }

    /// One that must succeed.
    #[track_caller]
    pub fn ok(&mut self, agent: &str, tool: &str, args: Value) -> Value {
        let result = self.by(agent, tool, args);
        assert_eq!(result["status"], "ok", "{result}");
        result
    }

    /// Starts one that may wait.
    pub fn begin(&mut self, agent: &str, tool: &str, mut args: Value) -> u64 {
        args["agent"] = agent.into();
        let line = self.line("team", None, false);
        self.send(&line, tool, args, None)
    }

    /// The texts that come with this agent's next call. That also makes its name known.
    pub fn inbox(&mut self, agent: &str) -> Vec<String> {
        texts(&self.by(agent, "status", json!({}))["inbox"])
    }

    pub fn tell(&mut self, from: &str, to: &str, text: &str) -> Value {
        self.ok(
            from,
            "message_send",
            json!({"to": to, "text": text, "force": true}),
        )["message"]
            .clone()
    }

    /// Returns its id.
    pub fn task(&mut self, args: Value) -> Value {
        self.ok("planner", "task_create", args)["task"]["id"].clone()
    }

    pub fn queue(&mut self) -> Value {
        self.call("escalation_list", json!({}))["items"].clone()
    }
}

pub fn texts(rows: &Value) -> Vec<String> {
    rows.as_array()
        .into_iter()
        .flatten()
        .map(|row| row["text"].as_str().unwrap().to_owned())
        .collect()
}
