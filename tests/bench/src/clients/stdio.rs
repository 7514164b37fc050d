//! MCP over a shim's stdin and stdout. Leasehold's and Tirith's take the very same calls.

use std::process::Stdio as Pipe;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::{Client, succeeded};

pub struct Stdio {
    process: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    agent: String,
    last_id: u64,
}

impl Stdio {
    pub async fn start(command: std::process::Command, agent: &str) -> Result<Self> {
        let mut command = Command::from(command);
        let mut process = command
            .stdin(Pipe::piped())
            .stdout(Pipe::piped())
            .stderr(Pipe::null())
            .kill_on_drop(true)
            .spawn()?;
        let (input, output) = process
            .stdin
            .take()
            .zip(process.stdout.take())
            .context("the shim has no pipes")?;
        let mut shim = Self {
            process,
            input,
            output: BufReader::new(output).lines(),
            agent: agent.to_owned(),
            last_id: 0,
        };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}});
        shim.request("initialize", hello).await?;
        shim.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
            .await?;
        Ok(shim)
    }

    pub fn pid(&self) -> u32 {
        self.process.id().unwrap_or(0)
    }

    async fn write(&mut self, message: Value) -> Result<()> {
        Ok(self
            .input
            .write_all(format!("{message}\n").as_bytes())
            .await?)
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        self.write(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        )
        .await?;
        loop {
            let mut message: Value =
                serde_json::from_str(&self.output.next_line().await?.context("the shim exited")?)?;
            if message["id"] == self.last_id {
                return message
                    .get_mut("result")
                    .map(Value::take)
                    .with_context(|| format!("{method} failed: {message}"));
            }
        }
    }

    pub async fn call(&mut self, tool: &str, mut arguments: Value) -> Result<Value> {
        arguments["agent"] = self.agent.as_str().into();
        succeeded(
            self.request("tools/call", json!({"name": tool, "arguments": arguments}))
                .await?["structuredContent"]
                .take(),
        )
    }
}

impl Client for Stdio {
    async fn claim(&mut self, path: &str) -> Result<()> {
        self.call("claim", json!({"paths": [path], "reason": "edit"}))
            .await
            .map(drop)
    }

    async fn release(&mut self, path: &str) -> Result<()> {
        self.call("release", json!({"paths": [path]}))
            .await
            .map(drop)
    }
}
