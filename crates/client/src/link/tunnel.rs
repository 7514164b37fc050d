//! One end of a stream through the Worker. `worker/tunnels.js` describes the messages.

use std::time::Duration;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use leasehold_api::wire::{TUNNEL_HEADER, TUNNEL_PATH};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::Message;

use super::Fault;
use super::socket::{self, WebSocket};
use crate::server::Address;

const MESSAGE_BYTES: usize = 128 * 1024;
/// What the Worker charges a message beyond its bytes.
const MESSAGE_COST: usize = 256;
/// Proxies close a connection that is idle for long.
const PING_EVERY: Duration = Duration::from_secs(15);
const SILENCE_MAX: Duration = Duration::from_secs(60);

type Sink = Mutex<SplitSink<WebSocket, Message>>;

/// What is written to the result comes out at the other end that opens the tunnel of this name.
pub async fn open(address: &Address, name: &str) -> Result<DuplexStream, Fault> {
    let header = Some((TUNNEL_HEADER, name));
    let socket = socket::connect(address, TUNNEL_PATH, header, MESSAGE_BYTES).await?;
    let (near, far) = tokio::io::duplex(2 * MESSAGE_BYTES);
    tokio::spawn(bridge(socket, far));
    Ok(near)
}

async fn bridge(socket: WebSocket, local: DuplexStream) {
    let (sink, messages) = socket.split();
    let (reader, writer) = tokio::io::split(local);
    let (sink, credit) = (Mutex::new(sink), Semaphore::new(0));
    // The Worker's window bounds this. A slow local reader thus never holds up credit or pongs.
    let (arrived, to_deliver) = mpsc::unbounded_channel();
    let receive = async {
        tokio::join!(
            listen(messages, &credit, arrived),
            deliver(to_deliver, writer, &sink)
        )
    };
    let send = async {
        tokio::select! {
            _ = send(reader, &credit, &sink) => {}
            _ = ping(&sink) => {}
        }
        // Closing the connection with bytes unread could lose what has been sent.
        let _ = sink.lock().await.close().await;
        std::future::pending::<()>().await;
    };
    tokio::select! {
        _ = receive => {}
        () = send => {}
    }
}

async fn listen(
    mut messages: SplitStream<WebSocket>,
    credit: &Semaphore,
    arrived: mpsc::UnboundedSender<Message>,
) -> Option<()> {
    loop {
        let message = timeout(SILENCE_MAX, messages.next()).await.ok()??.ok()?;
        match &message {
            Message::Text(text) if text.starts_with('+') => {
                credit.add_permits(text.parse::<u32>().ok()? as usize);
            }
            Message::Text(_) | Message::Binary(_) => drop(arrived.send(message)),
            _ => {}
        }
    }
}

async fn deliver(
    mut arrived: mpsc::UnboundedReceiver<Message>,
    mut local: WriteHalf<DuplexStream>,
    sink: &Sink,
) -> Option<()> {
    while let Some(message) = arrived.recv().await {
        match message {
            Message::Text(text) => {
                let mark = Message::text(text.strip_prefix('?')?);
                // After the socket has closed, what has arrived is still delivered.
                let _ = sink.lock().await.send(mark).await;
            }
            bytes => local.write_all(&bytes.into_data()).await.ok()?,
        }
    }
    None
}

async fn send(mut local: ReadHalf<DuplexStream>, credit: &Semaphore, sink: &Sink) -> Option<()> {
    let mut buffer = vec![0; MESSAGE_BYTES];
    loop {
        let length = local.read(&mut buffer).await.ok().filter(|it| *it > 0)?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            credit
                .acquire_many(MESSAGE_COST as u32 + 1)
                .await
                .ok()?
                .forget();
            let (part, later) = rest.split_at(1 + credit.forget_permits(rest.len() - 1));
            let message = Message::binary(part.to_vec());
            sink.lock().await.send(message).await.ok()?;
            rest = later;
        }
    }
}

async fn ping(sink: &Sink) -> Option<()> {
    loop {
        sleep(PING_EVERY).await;
        let ping = Message::Ping(Default::default());
        sink.lock().await.send(ping).await.ok()?;
    }
}
