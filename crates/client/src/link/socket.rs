//! Frames over one WebSocket, with many calls in flight.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use leasehold_api::wire::{Endpoint, PING, SESSION_HEADER, ServerFrame};
use reqwest::Upgraded;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, timeout, timeout_at};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_util::sync::CancellationToken;

use super::network::{self, failed};
use super::suspects::Suspects;
use super::{CONNECT_LIMIT, Fault};
use crate::server::Address;

const BEAT: Duration = Duration::from_secs(2);
/// Beats with nothing heard, or nothing sent, before a ping when no call is in flight. The runtime
/// answers it for free, and the server cuts a socket that stays silent for much longer.
const IDLE_BEATS: u32 = 15;
/// Silent beats after a ping before the socket counts as dead.
const DEAD_BEATS: u32 = 3;
/// The slowest uplink that is waited for. A ping cannot overtake a large frame, such as a relay's
/// image.
const BYTES_PER_SEC: u64 = 64 * 1024;

pub(super) type WebSocket = WebSocketStream<Upgraded>;

/// The handshake is a request like any other, so it takes the same proxy and certificates.
pub(super) async fn connect(
    address: &Address,
    path: &str,
    header: Option<(&str, &str)>,
    buffer_bytes: usize,
) -> Result<WebSocket, Fault> {
    let challenge = generate_key();
    let mut request = network::client(address)?
        .get(format!("{}{path}", address.url))
        .bearer_auth(&address.key)
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", &challenge);
    if let Some((name, value)) = header {
        request = request.header(name, value);
    }
    let handshake = async {
        let response = request.send().await.map_err(failed)?;
        let (code, accept) = (
            response.status().as_u16(),
            derive_accept_key(challenge.as_bytes()),
        );
        if response
            .headers()
            .get("sec-websocket-accept")
            .is_none_or(|it| *it != accept)
        {
            return Err(Fault::of_response(
                code,
                &response.bytes().await.unwrap_or_default(),
            ));
        }
        response.upgrade().await.map_err(failed)
    };
    let timed_out = |_| Fault::Passing("connecting timed out".to_owned());
    let stream = timeout(CONNECT_LIMIT, handshake)
        .await
        .map_err(timed_out)??;
    let config = WebSocketConfig::default().read_buffer_size(buffer_bytes);
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await)
}

/// A socket that notices a silent peer.
pub struct Stream {
    socket: WebSocket,
    beat: tokio::time::Interval,
    silent_beats: u32,
    /// Beats since anything was sent.
    quiet_beats: u32,
    pinged_at: Option<u32>,
    /// Until then, silence may only mean that a frame is still on its way out.
    sending_until: Instant,
}

impl Stream {
    pub async fn open(
        address: &Address,
        project: &str,
        header: Option<(&str, &str)>,
    ) -> Result<Self, Fault> {
        // The whole buffer is zeroed for each read, and the default is 128 KiB.
        let socket = connect(address, &Endpoint::Socket.path(project), header, 4 * 1024).await?;
        let mut beat = interval(BEAT);
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        beat.reset();
        Ok(Self {
            socket,
            beat,
            silent_beats: 0,
            quiet_beats: 0,
            pinged_at: None,
            sending_until: Instant::now(),
        })
    }

    /// The next frame, or `None` once the socket is closed or dead. Safe to cancel.
    pub async fn next(&mut self, expecting: bool) -> Option<ServerFrame> {
        loop {
            tokio::select! {
                message = self.socket.next() => {
                    self.silent_beats = 0;
                    self.pinged_at = None;
                    if let Some(frame) = ServerFrame::read(&message?.ok()?.into_data()) {
                        return Some(frame);
                    }
                }
                _ = self.beat.tick() => {
                    self.silent_beats += 1;
                    self.quiet_beats += 1;
                    match self.pinged_at {
                        Some(beat) if self.is_ping_overdue(beat) => return None,
                        None if expecting || self.silent_beats.max(self.quiet_beats) >= IDLE_BEATS => {
                            self.pinged_at = Some(self.silent_beats);
                            self.send(PING.to_owned()).await?;
                        }
                        _ => {}
                    }
                }
            }
        }
    }

    fn is_ping_overdue(&self, pinged_at: u32) -> bool {
        self.silent_beats >= pinged_at + DEAD_BEATS && Instant::now() >= self.sending_until
    }

    pub async fn send(&mut self, text: String) -> Option<()> {
        self.quiet_beats = 0;
        let transit = Duration::from_secs(text.len() as u64 / BYTES_PER_SEC);
        self.sending_until = self.sending_until.max(Instant::now() + transit);
        timeout_at(
            self.sending_until + BEAT * DEAD_BEATS,
            self.socket.send(Message::text(text)),
        )
        .await
        .ok()?
        .ok()
    }
}

enum Outgoing {
    Call {
        id: u64,
        answers: mpsc::UnboundedSender<ServerFrame>,
        /// An older server may be unable to read it.
        is_new: bool,
    },
    /// The server takes such frames in order.
    Notice(oneshot::Sender<()>),
}

pub struct Socket {
    outgoing: mpsc::UnboundedSender<(String, Outgoing)>,
    abandoned: CancellationToken,
}

impl Socket {
    pub async fn open(
        address: &Address,
        project: &str,
        session: Option<&str>,
        changes: watch::Sender<()>,
    ) -> Result<Self, Fault> {
        let header = session.map(|session| (SESSION_HEADER, session));
        let mut stream = Stream::open(address, project, header).await?;
        if session.is_some() {
            // From its first ping on, the server takes this client's silence for its death.
            stream.send(PING.to_owned()).await;
        }
        let (outgoing, queue) = mpsc::unbounded_channel();
        let abandoned = CancellationToken::new();
        tokio::spawn(
            abandoned
                .clone()
                .run_until_cancelled_owned(pump(stream, queue, changes)),
        );
        Ok(Self {
            outgoing,
            abandoned,
        })
    }

    pub fn is_open(&self) -> bool {
        !self.outgoing.is_closed() && !self.abandoned.is_cancelled()
    }

    pub async fn closed(&self) {
        self.outgoing.closed().await;
    }

    pub fn abandon(&self) {
        self.abandoned.cancel();
    }

    pub async fn exchange(
        &self,
        id: u64,
        frame: &str,
        is_new: bool,
        position: &watch::Sender<Option<usize>>,
    ) -> Result<ServerFrame, Fault> {
        let (answers, mut received) = mpsc::unbounded_channel();
        let _ = self.outgoing.send((
            frame.to_owned(),
            Outgoing::Call {
                id,
                answers,
                is_new,
            },
        ));
        loop {
            match received.recv().await {
                Some(ServerFrame::Queued {
                    position: place, ..
                }) => {
                    position.send_replace(Some(place));
                }
                Some(frame) => return Ok(frame),
                None => return Err(Fault::Passing("the connection was lost".to_owned())),
            }
        }
    }

    /// Returns once the server has taken the frame.
    pub async fn notify(&self, frame: String) -> Option<()> {
        let (taken, confirmation) = oneshot::channel();
        self.outgoing.send((frame, Outgoing::Notice(taken))).ok()?;
        confirmation.await.ok()
    }
}

/// Moves frames both ways until either side ends. Dropping its senders fails the calls in flight.
async fn pump(
    mut stream: Stream,
    mut queue: mpsc::UnboundedReceiver<(String, Outgoing)>,
    changes: watch::Sender<()>,
) -> Option<()> {
    let mut calls: HashMap<u64, mpsc::UnboundedSender<ServerFrame>> = HashMap::new();
    let mut new_calls = Vec::new();
    let mut suspects = Suspects::default();
    let mut notices = VecDeque::new();
    loop {
        tokio::select! {
                    outgoing = queue.recv() => {
                        let (text, purpose) = outgoing?;
                        match purpose {
                            Outgoing::Call { id, answers, is_new } => {
                                new_calls.retain(|id| calls.contains_key(id));
                                new_calls.extend(is_new.then_some(id));
                                suspects.sent(id);
                                calls.insert(id, answers);
                            }
                            Outgoing::Notice(taken) => notices.push_back(taken),
                        }
                        stream.send(text).await?;
                    }
                    frame = stream.next(!calls.is_empty()) => {
                        let frame = frame?;
                        // A call that an older server may not know needs no search.
                        if matches!(frame, ServerFrame::Error { .. })
                            && let Some((id, answers)) = new_calls.iter().find_map(|id| calls.remove_entry(id))
                        {
                            suspects.clear(id);
                            let _ = answers.send(frame);
                            continue;
                        }
                        for (id, error) in suspects.hear(&frame) {
                            if let Some(answers) = calls.remove(&id) {
                                let _ = answers.send(error);
                            }
                        }
                        let recipients: Vec<_> = match &frame {
                            ServerFrame::Result { id, .. } => calls.remove(id).into_iter().collect(),
                            ServerFrame::Queued { id, .. } => calls.get(id).cloned().into_iter().collect(),
                            ServerFrame::Retry { .. } => {
                                notices.clear();
                                calls.drain().map(|(_, answers)| answers).collect()
                            }
                            ServerFrame::Done {} => {
                                notices.pop_front().map(|taken| taken.send(()));
                                continue;
                            }
                            ServerFrame::DevicesChanged {} => {
                                changes.send_replace(());
                                continue;
                            }
                            ServerFrame::Error { .. }
                            | ServerFrame::Event(_)
                            | ServerFrame::LeasesChanged {}
        | ServerFrame::BoardChanged {}
                            | ServerFrame::BranchesChanged {}
                            | ServerFrame::Relay(_) => continue,
                        };
                        let copies = std::iter::repeat_n(frame, recipients.len());
                        for (answers, frame) in recipients.iter().zip(copies) {
                            let _ = answers.send(frame);
                        }
                    }
                }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpStream;

    use super::*;

    /// Both ends of a socket on loopback.
    async fn connected() -> (Stream, WebSocketStream<TcpStream>) {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = Address {
            url: format!("http://{}", listener.local_addr().unwrap()),
            key: "k".to_owned(),
            loopback: true,
            socket_file: None,
        };
        let accept =
            async { tokio_tungstenite::accept_async(listener.accept().await.unwrap().0).await };
        let (stream, peer) = tokio::join!(Stream::open(&address, "p", None), accept);
        let Ok(stream) = stream else {
            panic!("no connection")
        };
        (stream, peer.unwrap())
    }

    #[tokio::test]
    async fn a_frame_that_an_older_server_cannot_read_fails_no_other_call() {
        let (stream, mut peer) = connected().await;
        let (outgoing, queue) = mpsc::unbounded_channel();
        tokio::spawn(pump(stream, queue, watch::Sender::new(())));
        let socket = Socket {
            outgoing,
            abandoned: CancellationToken::new(),
        };
        let position = watch::Sender::new(None);
        let older_server = async {
            for _ in 0..2 {
                peer.next().await;
            }
            for frame in [
                r#"{"error": {"message": "unreadable"}}"#,
                r#"{"result": {"id": 1, "result": {"status": "ok"}}}"#,
            ] {
                peer.send(Message::text(frame)).await.unwrap();
            }
        };
        let (claim, exchange, ()) = tokio::join!(
            socket.exchange(1, "claim", false, &position),
            socket.exchange(2, "branch", true, &position),
            older_server
        );
        assert!(matches!(claim, Ok(ServerFrame::Result { id: 1, .. })));
        assert!(matches!(exchange, Ok(ServerFrame::Error { .. })));
    }

    #[tokio::test]
    async fn a_silent_peer_is_given_time_to_receive_a_large_frame() {
        let (mut stream, _peer) = connected().await;
        tokio::time::pause();
        let started = Instant::now();
        if stream
            .send("x".repeat(30 * BYTES_PER_SEC as usize))
            .await
            .is_some()
        {
            assert!(stream.next(true).await.is_none());
        }
        assert!(
            (30..=40).contains(&started.elapsed().as_secs()),
            "{:?}",
            started.elapsed()
        );
    }
}
