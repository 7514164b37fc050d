//! One stream between a holder's program and a resource, over a sealed connection.
//!
//! Each direction has one buffer, so a slow reader slows its writer. Each ends on its own, and a
//! connection that closes without those ends has been cut.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use crate::enforcer::Enforcer;
use crate::processes::{self, GRACE};
use crate::sealed::{Half, Kind, RECORD_BYTES, Sealed, Transport};

/// How long a relay waits for the holder's first record, which shows that it is no replay.
const CONFIRMATION_WAIT: Duration = Duration::from_secs(10);

/// The resource's end of a stream.
pub struct Endpoint {
    pub reader: Box<dyn AsyncRead + Send + Unpin>,
    pub writer: Box<dyn AsyncWrite + Send + Unpin>,
    /// It is killed if the stream is cut.
    pub process: Option<Child>,
}

/// A holder's local connection. Unless its stream ends well, dropping it resets it, so that its
/// program sees an error and not an end.
pub struct Local(TcpStream);

impl Local {
    pub fn new(connection: TcpStream) -> Self {
        let _ = connection.set_nodelay(true);
        let _ = SockRef::from(&connection).set_linger(Some(Duration::ZERO));
        Self(connection)
    }

    pub fn connection(&self) -> &TcpStream {
        &self.0
    }

    /// Fails if the relay cannot open the stream. One that is cut later is no error here.
    pub async fn carry(mut self, mut relay: Sealed<impl Transport>) -> io::Result<()> {
        relay.send(&[]).await?;
        relay.receive(0).await?;
        let (reader, writer) = self.0.split();
        if pump(&mut relay, reader, &mut Some(writer)).await.is_ok() {
            SockRef::from(&self.0).set_linger(None)?;
            drop(self);
            // The relay closes once it has passed everything on. Only then is a release safe.
            let _ = timeout(CONFIRMATION_WAIT, relay.receive(0)).await;
        }
        Ok(())
    }
}

/// The relay's side: connects the holder to the resource, until the lease under `fence` ends.
pub(crate) async fn serve(
    mut holder: Sealed<impl Transport>,
    enforcer: Arc<Enforcer>,
    fence: u64,
) -> io::Result<()> {
    timeout(CONFIRMATION_WAIT, holder.receive(0)).await??;
    let opened = match enforcer.open_stream(fence).await {
        Ok(opened) => opened,
        Err(failure) => return holder.fail(&failure.error).await,
    };
    let Endpoint {
        reader,
        writer,
        process,
    } = opened.endpoint;
    let mut writer = Some(writer);
    let carried = opened.lease_ended.run_until_cancelled(async {
        holder.send(&[]).await?;
        pump(&mut holder, reader, &mut writer).await
    });
    let carried = carried.await;
    // Its input closes only after this, so that no part of it takes half an input for the whole.
    match (process, &carried) {
        (Some(process), Some(Err(_))) => processes::kill_with_offspring(&process),
        (Some(mut process), Some(Ok(()))) => drop(timeout(GRACE, process.wait()).await),
        // The lease has ended, and the process's group is being ended.
        (Some(_), None) => {
            drop(holder);
            sleep(2 * GRACE).await;
        }
        (None, _) => {}
    }
    carried.unwrap_or(Ok(()))
}

/// `writer` is dropped at its direction's end, since a pipe has no other way to say so.
async fn pump(
    peer: &mut Sealed<impl Transport>,
    reader: impl AsyncRead + Unpin,
    writer: &mut Option<impl AsyncWrite + Unpin>,
) -> io::Result<()> {
    let (mut from_peer, to_peer) = peer.halves();
    let mut sending = pin!(send_all(reader, to_peer));
    let mut has_sent = false;
    let mut is_heard = true;
    // After the local end has stopped reading, the rest is dropped until it has had its say too.
    while is_heard || !has_sent {
        let mut receiving = pin!(receive_one(&mut from_peer, writer));
        let received = loop {
            tokio::select! {
                sent = &mut sending, if !has_sent => {
                    sent?;
                    has_sent = true;
                    if !is_heard {
                        return Ok(());
                    }
                }
                received = &mut receiving => break received?,
            }
        };
        match received {
            Received::Passed => {}
            Received::Dropped => is_heard = false,
            Received::End if has_sent => break,
            Received::End => return sending.await,
        }
    }
    Ok(())
}

enum Received {
    Passed,
    Dropped,
    End,
}

async fn receive_one(
    peer: &mut Half<'_, impl AsyncRead + Unpin>,
    writer: &mut Option<impl AsyncWrite + Unpin>,
) -> io::Result<Received> {
    let (is_end, bytes) = peer.read().await?;
    if is_end {
        if let Some(mut writer) = writer.take() {
            let _ = writer.shutdown().await;
        }
        return Ok(Received::End);
    }
    if let Some(open) = writer
        && open.write_all(bytes).await.is_ok()
    {
        return Ok(Received::Passed);
    }
    *writer = None;
    Ok(Received::Dropped)
}

/// Fails only if the local end does. A peer that has gone is noticed in the other direction, once
/// all that it sent has been passed on.
async fn send_all(
    mut reader: impl AsyncRead + Unpin,
    mut peer: Half<'_, impl AsyncWrite + Unpin>,
) -> io::Result<()> {
    let mut buffer = vec![0; RECORD_BYTES];
    loop {
        let length = reader.read(&mut buffer).await?;
        let kind = if length == 0 { Kind::End } else { Kind::More };
        if peer.write(kind, &buffer[..length]).await.is_err() || length == 0 {
            return Ok(());
        }
    }
}
