//! The shim's side of the direct path.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use leasehold_api::devices::{Answer, Device, Failure, Ticket, Work, code, limits};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::channel::Channel;
use super::server::REQUEST_BYTES;
use crate::sealed::{Purpose, Sealed};
use crate::{lock, network};

const CONNECT_WAIT: Duration = Duration::from_millis(500);
/// Each address has this head start on the next, unless it fails sooner.
const STAGGER: Duration = Duration::from_millis(40);
const ADDRESSES_MAX: usize = 8;
/// How long addresses that timed out are not dialled, so that a distant shim does not wait for
/// them on every call.
const AVOID_FOR: Duration = Duration::from_secs(30);
/// A connection that has been idle for longer must answer a ping before it is given a command.
const TRUSTED_IDLE: Duration = Duration::from_secs(1);
const KEEP_IDLE: Duration = Duration::from_secs(100);
const KEPT_MAX: usize = 64;
/// This allows for many missed heartbeats, and for the largest image to arrive.
const SILENCE_MAX: Duration = Duration::from_secs(30);
const ANSWER_BYTES: usize = super::IMAGE_BYTES / 3 * 4 + 2 * limits::PAYLOAD_BYTES;

/// The command was certainly not run, so it may be sent another way.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the call was not sent to the relay: {0}")]
pub struct NotSent(pub String);

/// Clones share their connections.
#[derive(Clone, Default)]
pub struct Client(Arc<Mutex<Pool>>);

#[derive(Default)]
struct Pool {
    idle: Vec<Idle>,
    unreachable: Vec<(Vec<String>, Instant)>,
}

struct Idle {
    ticket: Ticket,
    channel: Channel,
    since: Instant,
}

impl Client {
    pub fn new() -> Self {
        Self::default()
    }

    /// Concurrent calls each get a connection of their own.
    pub async fn call(&self, ticket: &Ticket, work: Work) -> Result<Answer, NotSent> {
        let request = serde_json::to_vec(&work)
            .ok()
            .filter(|request| request.len() <= REQUEST_BYTES);
        let request = request.ok_or_else(|| NotSent("it is too large".to_owned()))?;
        let mut channel = self.channel(ticket).await?;
        match exchange(&mut channel, &request).await {
            Ok(answer) => {
                let mut pool = lock(&self.0);
                if pool.idle.len() >= KEPT_MAX {
                    pool.idle.remove(0);
                }
                pool.idle.push(Idle {
                    ticket: ticket.clone(),
                    channel,
                    since: Instant::now(),
                });
                Ok(answer)
            }
            Err(error) => Ok(Err(Failure::new(
                code::UNKNOWN_OUTCOME,
                format!("the relay gave no answer: {}", error.kind()),
            ))),
        }
    }

    async fn channel(&self, ticket: &Ticket) -> Result<Channel, NotSent> {
        let idle = lock(&self.0).take_idle(ticket);
        if idle.is_none() {
            self.check_reach(ticket)?;
        }
        let connect = async {
            if let Some(mut idle) = idle
                && idle.is_usable().await
            {
                return Ok(idle.channel);
            }
            dial(ticket, |stream| Channel::open(stream, ticket)).await
        };
        self.in_time(ticket, connect).await
    }

    /// A connection for one stream to the ticket's resource.
    pub async fn stream(&self, ticket: &Ticket) -> Result<Sealed<TcpStream>, NotSent> {
        self.check_reach(ticket)?;
        let open = |stream| Sealed::open(stream, ticket, Purpose::Stream);
        self.in_time(ticket, dial(ticket, open)).await
    }

    fn check_reach(&self, ticket: &Ticket) -> Result<(), NotSent> {
        if lock(&self.0).is_unreachable(ticket) {
            return Err(NotSent("it was out of reach a moment ago".to_owned()));
        }
        Ok(())
    }

    async fn in_time<T>(
        &self,
        ticket: &Ticket,
        connect: impl Future<Output = Result<T, NotSent>>,
    ) -> Result<T, NotSent> {
        timeout(CONNECT_WAIT, connect).await.unwrap_or_else(|_| {
            let entry = (ticket.addresses.clone(), Instant::now());
            lock(&self.0).unreachable.push(entry);
            Err(NotSent("it is out of reach".to_owned()))
        })
    }
}

impl Pool {
    /// Takes the newest idle connection for this ticket.
    fn take_idle(&mut self, ticket: &Ticket) -> Option<Idle> {
        self.idle.retain(|idle| idle.since.elapsed() < KEEP_IDLE);
        let index = self.idle.iter().rposition(|idle| idle.ticket == *ticket)?;
        Some(self.idle.remove(index))
    }

    fn is_unreachable(&mut self, ticket: &Ticket) -> bool {
        self.unreachable
            .retain(|(_, since)| since.elapsed() < AVOID_FOR);
        self.unreachable
            .iter()
            .any(|(addresses, _)| *addresses == ticket.addresses)
    }
}

impl Idle {
    async fn is_usable(&mut self) -> bool {
        if !self.channel.is_quiet() {
            return false;
        }
        if self.since.elapsed() < TRUSTED_IDLE {
            return true;
        }
        let pinged = timeout(CONNECT_WAIT / 2, ping(&mut self.channel)).await;
        matches!(pinged, Ok(Ok(())))
    }
}

/// The addresses that may be dialled. Names are not looked up.
fn dialable(ticket: &Ticket) -> Vec<SocketAddr> {
    let literal = ticket
        .addresses
        .iter()
        .filter_map(|address| address.parse::<SocketAddr>().ok());
    literal
        .filter(|address| address.ip().is_loopback() || network::is_private(address.ip()))
        .take(ADDRESSES_MAX)
        .collect()
}

async fn dial<T, Opening>(
    ticket: &Ticket,
    open: impl Fn(TcpStream) -> Opening,
) -> Result<T, NotSent>
where
    Opening: Future<Output = io::Result<T>>,
{
    let addresses = dialable(ticket);
    if addresses.is_empty() || !Device::is_valid_id(&ticket.device) {
        return Err(NotSent(
            "the ticket names no device at a loopback or private address".to_owned(),
        ));
    }
    let open = &open;
    let attempt = |address| async move {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        open(stream).await
    };
    let mut untried = addresses.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut problem = io::ErrorKind::TimedOut;
    loop {
        attempts.extend(untried.next().map(attempt));
        match timeout(STAGGER, attempts.next()).await {
            Ok(Some(Ok(channel))) => return Ok(channel),
            Ok(Some(Err(error))) => problem = error.kind(),
            Ok(None) => return Err(NotSent(format!("no relay took the ticket: {problem}"))),
            Err(_) => {}
        }
    }
}

async fn ping(channel: &mut Channel) -> io::Result<()> {
    channel.send(&[]).await?;
    channel.receive(0).await?;
    Ok(())
}

async fn exchange(channel: &mut Channel, request: &[u8]) -> io::Result<Answer> {
    timeout(SILENCE_MAX, channel.send(request)).await??;
    loop {
        let frame = timeout(SILENCE_MAX, channel.receive(ANSWER_BYTES)).await??;
        if !frame.is_empty() {
            return Ok(serde_json::from_slice(&frame)?);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_private_addresses_are_dialled() {
        let addresses = [
            "203.0.113.7:1",
            "10.0.0.2:1",
            "169.254.169.254:80",
            "relay.example:1",
            "[::1]:1",
        ];
        let ticket = Ticket {
            addresses: addresses.map(String::from).into(),
            device: "a".into(),
            fence: 1,
            secret: "s".into(),
            encrypts: true,
            has_stream: false,
        };
        assert_eq!(
            dialable(&ticket),
            ["10.0.0.2:1".parse().unwrap(), "[::1]:1".parse().unwrap()]
        );
    }
}
