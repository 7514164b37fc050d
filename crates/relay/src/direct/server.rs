//! The relay's side of the direct path.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::devices::{Failure, code, limits};
use leasehold_api::json;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::channel::Channel;
use super::signed::{self, Signed};
use crate::enforcer::Enforcer;
use crate::hub::Hub;
use crate::sealed::{self, Purpose, Sealed, Transport, refused};
use crate::stream;

const CONNECTIONS: usize = 1024;
/// How many connections may be waiting to prove their ticket.
const STRANGERS: usize = 128;
const HANDSHAKE: Duration = Duration::from_secs(2);
const TUNNEL_HANDSHAKE: Duration = Duration::from_secs(15);
const IDLE: Duration = Duration::from_secs(120);
const SEND: Duration = Duration::from_secs(60);
/// While a command runs, an empty frame this often shows that the relay is alive.
const HEARTBEAT: Duration = Duration::from_secs(2);
pub const REQUEST_BYTES: usize = 8 * limits::PAYLOAD_BYTES;

pub async fn serve(hub: Arc<Hub>, listener: TcpListener) {
    let connections = Arc::new(Semaphore::new(CONNECTIONS));
    let strangers = Arc::new(Semaphore::new(STRANGERS));
    while let Ok(stranger) = strangers.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Ok(place) = connections.clone().try_acquire_owned() else {
            continue;
        };
        let shared = hub.clone();
        hub.spawn(async move {
            if let Err(error) = converse(&shared, stream, stranger).await {
                tracing::debug!("a direct connection ended: {error}");
            }
            drop(place);
        });
    }
}

/// A live lease: its device's enforcer, and its fence.
type Leased = (Arc<Enforcer>, u64);

fn lease(hub: &Hub, device: &str, fence: u64) -> Option<(String, Leased)> {
    let enforcer = hub.enforcer(device).ok()?;
    Some((enforcer.slot.secret(fence)?, (enforcer, fence)))
}

/// A holder that has come through the Worker can only want a stream.
pub async fn serve_tunnel(hub: &Hub, mut tunnel: impl Transport) -> io::Result<()> {
    let accept = async {
        if tunnel.read_u32().await?.to_be_bytes() != sealed::MAGIC {
            return Err(refused("not the protocol of a stream"));
        }
        Sealed::accept(tunnel, |device, fence| lease(hub, device, fence)).await
    };
    let (holder, _, (enforcer, fence)) = timeout(TUNNEL_HANDSHAKE, accept).await??;
    stream::serve(holder, enforcer, fence).await
}

enum Visitor {
    Calls(Channel),
    Stream(Box<Sealed<TcpStream>>),
}

async fn accept(hub: &Hub, mut stream: TcpStream) -> io::Result<(Visitor, Leased)> {
    stream.set_nodelay(true)?;
    let lease = |device: &str, fence| lease(hub, device, fence);
    match stream.read_u32().await?.to_be_bytes() {
        sealed::MAGIC => Ok(match Sealed::accept(stream, lease).await? {
            (holder, Purpose::Stream, leased) => (Visitor::Stream(Box::new(holder)), leased),
            (holder, Purpose::Calls, leased) => {
                (Visitor::Calls(Channel::Sealed(Box::new(holder))), leased)
            }
        }),
        signed::MAGIC => {
            // A resource's calls never cross the network in the clear.
            let lease =
                |device: &str, fence| lease(device, fence).filter(|(_, (it, _))| !it.has_stream());
            let (holder, leased) = Signed::accept(stream, lease).await?;
            Ok((Visitor::Calls(Channel::Signed(Box::new(holder))), leased))
        }
        _ => Err(refused("not the direct protocol")),
    }
}

async fn converse(hub: &Hub, stream: TcpStream, stranger: OwnedSemaphorePermit) -> io::Result<()> {
    let (visitor, (enforcer, fence)) = timeout(HANDSHAKE, accept(hub, stream)).await??;
    drop(stranger);
    let mut channel = match visitor {
        Visitor::Calls(channel) => channel,
        Visitor::Stream(holder) => return stream::serve(*holder, enforcer, fence).await,
    };
    loop {
        let request = timeout(IDLE, channel.receive(REQUEST_BYTES)).await??;
        if request.is_empty() {
            timeout(SEND, channel.send(&[])).await??;
            continue;
        }
        let mut answer = pin!(async {
            let work = json::read(&request, json::CALL)
                .map_err(|_| Failure::new(code::BAD_ARG, "the relay cannot read this call"))?;
            enforcer.work(Some(fence), work, super::IMAGE_BYTES).await
        });
        // The command runs to its end even if the caller has left.
        let mut sent = Ok(());
        let answer = loop {
            match timeout(HEARTBEAT, &mut answer).await {
                Ok(answer) => break answer,
                Err(_) if sent.is_ok() => {
                    sent = timeout(HEARTBEAT, channel.send(&[]))
                        .await
                        .unwrap_or_else(|late| Err(late.into()));
                }
                Err(_) => {}
            }
        };
        sent?;
        timeout(SEND, channel.send(&serde_json::to_vec(&answer)?)).await??;
    }
}
