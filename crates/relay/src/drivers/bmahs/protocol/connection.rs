//! A kept connection to a device, with one request on it at a time.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::json::{self, Unreadable};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::wire::{self, Form, Reply};

const CONNECT: Duration = Duration::from_secs(2);
const HELLO: Duration = Duration::from_secs(3);
const LINE_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 4096;
/// Events that may come before one reply.
const EVENTS_MAX: usize = 10_000;

/// What went wrong. It never quotes the device, whose text could contain a token.
pub type Problem = String;

/// A request that has been sent.
pub struct Request {
    pub action: String,
    pub sent: Instant,
}

pub struct Connection {
    stream: TcpStream,
    pub address: SocketAddr,
    form: Form,
    buffer: Vec<u8>,
    /// How much of the buffer is known to hold no end of line.
    scanned: usize,
    /// The line in the buffer began before the request, so it is not the reply.
    is_stale: bool,
    last_id: u64,
    pub unanswered: Option<Request>,
}

impl Connection {
    /// Connects, and reads the hello. Nothing is sent.
    pub async fn open(address: SocketAddr) -> Result<(Self, Object), Problem> {
        let connected = timeout(CONNECT, TcpStream::connect(address))
            .await
            .map_err(|_| "it cannot be reached")?;
        let stream =
            connected.map_err(|error| format!("it cannot be reached: {}", error.kind()))?;
        let _ = stream.set_nodelay(true);
        let mut connection = Self {
            stream,
            address,
            form: Form::Flat,
            buffer: Vec::new(),
            scanned: 0,
            is_stale: false,
            last_id: 0,
            unanswered: None,
        };
        let first = timeout(HELLO, connection.read_object())
            .await
            .map_err(|_| "it sent no hello")??;
        let (form, hello) = wire::hello(first).ok_or("its first line is not a hello")?;
        connection.form = form;
        Ok((connection, hello))
    }

    /// Discards what came unasked, and says whether a request can be sent.
    pub fn is_usable(&mut self) -> bool {
        let mut chunk = [0; READ_BYTES];
        for _ in 0..LINE_BYTES / READ_BYTES {
            while self.take_line().is_some() {}
            if self.unanswered.is_some() || self.buffer.len() > LINE_BYTES {
                break;
            }
            match crate::network::read_now(&self.stream, &mut chunk) {
                Ok(count @ 1..) => self.buffer.extend_from_slice(&chunk[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.is_stale = !self.buffer.trim_ascii().is_empty();
                    return true;
                }
                _ => break,
            }
        }
        false
    }

    /// If this fails or is cancelled, the request stays unanswered and the connection is unusable.
    pub async fn call(&mut self, action: &str, params: Object) -> Result<Reply, Problem> {
        self.last_id += 1;
        self.unanswered = Some(Request {
            action: action.to_owned(),
            sent: Instant::now(),
        });
        let request = self.form.request(self.last_id, action, params);
        self.stream.write_all(&request).await.map_err(broken)?;
        self.reply().await
    }

    /// Waits for the reply to the unanswered request.
    pub async fn reply(&mut self) -> Result<Reply, Problem> {
        for _ in 0..EVENTS_MAX {
            let line = self.read_object().await?;
            let action = self
                .unanswered
                .as_ref()
                .map_or("", |request| &request.action);
            if !std::mem::take(&mut self.is_stale)
                && let Some(reply) = self.form.reply(self.last_id, action, line)
            {
                self.unanswered = None;
                return Ok(reply);
            }
            tokio::task::yield_now().await;
        }
        Err("it sent a flood of lines and no reply".to_owned())
    }

    async fn read_object(&mut self) -> Result<Object, Problem> {
        loop {
            match self.take_line() {
                Some(line) if line.trim_ascii().is_empty() => tokio::task::yield_now().await,
                Some(line) => {
                    return json::read(&line, json::DEVICE).map_err(|cause| match cause {
                        Unreadable::Malformed(_) => {
                            "it sent a line that is not a JSON object".into()
                        }
                        _ => format!("it sent a line with {cause}"),
                    });
                }
                None if self.buffer.len() > LINE_BYTES => {
                    return Err("it sent a line of over 1 MiB".to_owned());
                }
                None => {
                    self.buffer.reserve(READ_BYTES);
                    let room = (LINE_BYTES + 1 - self.buffer.len()) as u64;
                    let mut limited = (&mut self.stream).take(room);
                    let count = limited.read_buf(&mut self.buffer).await.map_err(broken)?;
                    if count == 0 {
                        return Err("it closed the connection".to_owned());
                    }
                }
            }
        }
    }

    fn take_line(&mut self) -> Option<Vec<u8>> {
        let Some(offset) = self.buffer[self.scanned..]
            .iter()
            .position(|byte| *byte == b'\n')
        else {
            self.scanned = self.buffer.len();
            return None;
        };
        // The line takes the allocation with it, so one long line leaves no large buffer behind.
        let rest = self
            .buffer
            .split_off(std::mem::take(&mut self.scanned) + offset + 1);
        Some(std::mem::replace(&mut self.buffer, rest))
    }
}

fn broken(error: std::io::Error) -> Problem {
    format!("the connection broke: {}", error.kind())
}
