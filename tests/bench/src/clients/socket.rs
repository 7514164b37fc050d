//! Leasehold's WebSocket, with a session and a request key on each call, as the shim has.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use futures_util::{SinkExt, StreamExt};
use leasehold_runtime::{random_hex, request_id_at};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::{Client, succeeded};

/// Calls in flight while filling a project.
const PIPELINED: usize = 200;

pub struct Socket {
    stream: WebSocketStream<MaybeTlsStream<TcpStream>>,
    agent: String,
    last_id: u64,
    /// Keeps the times in its request ids level with a server whose clock has been moved.
    pub clock_ahead: Duration,
}

impl Socket {
    pub async fn open(url: &str, key: &str, agent: &str) -> Result<Self> {
        let session = random_hex(12);
        let request = ClientRequestBuilder::new(url.replacen("http", "ws", 1).parse()?)
            .with_header("authorization", format!("Bearer {key}"))
            .with_header("leasehold-session", &session);
        let (stream, _) = tokio_tungstenite::connect_async_with_config(
            request,
            Some(WebSocketConfig::default().read_buffer_size(4 * 1024)),
            true,
        )
        .await?;
        Ok(Self {
            stream,
            agent: agent.to_owned(),
            last_id: 0,
            clock_ahead: Duration::ZERO,
        })
    }

    pub async fn send(&mut self, tool: &str, mut args: Value) -> Result<()> {
        self.last_id += 1;
        if args["agent"].is_null() {
            args["agent"] = self.agent.as_str().into();
        }
        args["request_id"] = request_id_at(SystemTime::now() + self.clock_ahead).into();
        let frame = json!({"call": {"id": self.last_id, "tool": tool, "args": args, "ack": 0}});
        Ok(self.stream.send(Message::text(frame.to_string())).await?)
    }

    /// Sends a request of a hook or of the guard.
    pub async fn send_protect(&mut self, request: Value) -> Result<()> {
        self.last_id += 1;
        let frame = json!({"protect": {"id": self.last_id, "request": request}});
        Ok(self.stream.send(Message::text(frame.to_string())).await?)
    }

    pub async fn frame(&mut self) -> Result<Value> {
        Ok(serde_json::from_slice(
            &self
                .stream
                .next()
                .await
                .context("the socket closed")??
                .into_data(),
        )?)
    }

    /// The next result, whatever its status.
    pub async fn answer(&mut self) -> Result<Value> {
        loop {
            let mut frame = self.frame().await?;
            if frame.get("queued").is_none() {
                return Ok(frame
                    .pointer_mut("/result/result")
                    .map(Value::take)
                    .unwrap_or(frame));
            }
        }
    }

    pub async fn result(&mut self) -> Result<Value> {
        succeeded(self.answer().await?)
    }

    pub async fn call(&mut self, tool: &str, args: Value) -> Result<Value> {
        self.send(tool, args).await?;
        self.result().await
    }

    pub async fn call_many(
        &mut self,
        tool: &str,
        count: usize,
        args: impl Fn(usize) -> Value,
    ) -> Result<()> {
        for first in (0..count).step_by(PIPELINED) {
            let numbers = first..count.min(first + PIPELINED);
            for number in numbers.clone() {
                self.send(tool, args(number)).await?;
            }
            for _ in numbers {
                self.result().await?;
            }
        }
        Ok(())
    }

    /// Takes a lease of its own on each of `count` paths, under these agents in turn.
    pub async fn hold(&mut self, count: usize, agents: &[String]) -> Result<()> {
        let lease = |number: usize| json!({"agent": agents[number % agents.len()], "paths": [crate::load::held_path(number)], "reason": "edit", "ttl_secs": 3_600});
        self.call_many("claim", count, lease).await
    }
}

impl Client for Socket {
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
