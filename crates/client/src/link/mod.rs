//! A connection to one project on one server, that reconnects and resends.

mod http;
mod network;
mod patience;
mod presence;
pub mod socket;
mod suspects;
pub mod tunnel;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use leasehold_api::devices::StreamRequest;
use leasehold_api::outcome::Cause;
use leasehold_api::wire::{Call, ClientFrame, ServerFrame};
use leasehold_api::{Empty, Outcome, Status, arguments, limits, protection};
use leasehold_runtime::Stamp;
use tokio::io::DuplexStream;
use tokio::sync::{Mutex, OnceCell, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub use self::http::Http;
use self::patience::Stopwatch;
pub use self::patience::{PATIENCE, Patience, jittered};
use self::presence::Holders;
use self::socket::Socket;
use crate::sandbox;
use crate::server::{Server, unavailable};
use crate::settings::{Settings, Transport};

const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const NO_ANSWER: &str = "it did not answer";
/// After a fallback to HTTP, a socket is tried again this much later.
const FALLBACK_SPAN: Duration = Duration::from_secs(300);

pub enum Fault {
    /// Worth another try.
    Passing(String),
    Final(Outcome),
}

impl Fault {
    pub fn into_outcome(self) -> Outcome {
        match self {
            Self::Passing(cause) => {
                unavailable(format!("the server could not be reached ({cause})"))
            }
            Self::Final(outcome) => outcome,
        }
    }

    /// Reads a refusal that came as an HTTP status.
    fn of_response(code: u16, body: &[u8]) -> Self {
        match serde_json::from_slice::<Outcome>(body)
            .ok()
            .filter(|outcome| !outcome.message().is_empty())
        {
            _ if code == 407 => Self::Final(unavailable(
                "the proxy asks for a password; put it in the proxy's URL, as in \
                 HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT",
            )),
            _ if code == 401 => Self::Final(Outcome::failure(
                Status::Denied,
                "The server refused the key: it is wrong, revoked or expired. Check \
                 LEASEHOLD_KEY, run `leasehold login` again, or ask for a new invitation.",
            )),
            Some(outcome)
                if matches!(outcome.status(), Status::Denied | Status::Invalid) && code != 426 =>
            {
                Self::Final(outcome)
            }
            Some(outcome) if code == 429 => Self::Final(outcome),
            Some(outcome) if code == 404 => Self::Final(unavailable(format!(
                "the server said: {}",
                outcome.message()
            ))),
            Some(outcome) => Self::Passing(outcome.message().trim_end_matches('.').to_owned()),
            None => Self::Passing(format!("it answered HTTP {code}")),
        }
    }
}

/// Part of what release 0.1 answers to a frame that it does not know.
const UNREAD_FRAME: &str = "is not one that Leasehold";

#[derive(Clone)]
enum Connection {
    Socket(Arc<Socket>),
    Http(Arc<Http>, Instant),
}

pub struct Link {
    server: Server,
    project: String,
    session: Option<String>,
    transport: Transport,
    patience: Patience,
    connection: Mutex<Option<(Connection, Option<Stamp>)>>,
    prepared: OnceCell<()>,
    last_id: AtomicU64,
    stays_connected: AtomicBool,
    holders: watch::Sender<Holders>,
    closed: CancellationToken,
    /// Fires when a fleet's devices may have changed.
    changes: watch::Sender<()>,
}

impl Link {
    pub fn new(
        server: Server,
        project: String,
        session: Option<String>,
        settings: &Settings,
    ) -> Self {
        Self {
            server,
            project,
            session,
            transport: settings.transport,
            patience: settings.patience.clone(),
            connection: Mutex::default(),
            prepared: OnceCell::new(),
            last_id: AtomicU64::new(0),
            stays_connected: AtomicBool::new(false),
            holders: watch::Sender::default(),
            closed: CancellationToken::new(),
            changes: watch::Sender::new(()),
        }
    }

    /// Does the one slow thing that a first call may need, so that it does not count against
    /// [`PATIENCE`].
    pub async fn prepare(&self) -> Result<(), Outcome> {
        self.prepared
            .get_or_try_init(|| Box::pin(self.server.prepare()))
            .await?;
        Ok(())
    }

    /// Sends a call until it is answered, and returns the result with its mark. The call's
    /// request id makes every copy after the first harmless.
    pub async fn call(
        &self,
        call: Call,
        wait: Duration,
        position: &watch::Sender<Option<usize>>,
    ) -> (Outcome, Option<u64>) {
        self.ask(|id| ClientFrame::Call(Call { id, ..call }), wait, position)
            .await
    }

    pub async fn protect(&self, request: protection::Request) -> Outcome {
        let request = Box::new(request);
        self.ask(
            |id| ClientFrame::Protect { id, request },
            Duration::ZERO,
            &watch::Sender::new(None),
        )
        .await
        .0
    }

    /// Has the fleet send a resource's relay to a tunnel, and opens this end of it.
    pub async fn tunnel(&self, request: StreamRequest) -> Result<DuplexStream, Outcome> {
        let name = request.tunnel.clone();
        let frame = |id| ClientFrame::Stream { id, request };
        let (answer, _) = self
            .ask(frame, Duration::ZERO, &watch::Sender::new(None))
            .await;
        answer.reply::<Empty>()?;
        let address = self.server.address().await?;
        tunnel::open(&address, &name)
            .await
            .map_err(Fault::into_outcome)
    }

    async fn ask(
        &self,
        frame: impl FnOnce(u64) -> ClientFrame,
        wait: Duration,
        position: &watch::Sender<Option<usize>>,
    ) -> (Outcome, Option<u64>) {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let frame = frame(id);
        let is_new = is_exchange(&frame);
        let frame = encode(&frame);
        if frame.len() > limits::FRAME_BYTES {
            return (arguments::too_large().into(), None);
        }
        let attempt = self.patience.begin(self.server.name());
        let is_hasty = self.patience.is_shared();
        let mut watch = Stopwatch::start();
        let mut answer_by = wait + PATIENCE;
        let mut reach_by = attempt.left;
        let mut pause = Duration::from_millis(20);
        let mut sent = false;
        let mut cause = NO_ANSWER.to_owned();
        while let Some(connected) = watch.until(reach_by, self.connect()).await {
            let fault = match connected {
                Err(fault) => fault,
                Ok(connection) => {
                    let started = watch.elapsed();
                    // Over HTTP a slow answer shows signs of life, and silence has its own limit.
                    if is_hasty && matches!(connection, Connection::Socket(_)) {
                        answer_by = answer_by.min(started + wait + attempt.left);
                    }
                    sent = true;
                    let exchange = connection.exchange(id, &frame, is_new, position, attempt.left);
                    let Some(answer) = watch.until(answer_by, exchange).await else {
                        // Cutting it takes the call out of the queue.
                        connection.abandon();
                        cause = NO_ANSWER.to_owned();
                        break;
                    };
                    if !is_hasty && watch.elapsed() > started + CONNECT_LIMIT {
                        // The call was waiting in the queue, so the server was there until now.
                        reach_by = answer_by.min(watch.elapsed() + PATIENCE);
                    }
                    match answer {
                        Ok(ServerFrame::Result { result, mark, .. }) => {
                            attempt.answered();
                            return (result, mark);
                        }
                        Ok(ServerFrame::Retry { message }) => Fault::Passing(message),
                        Ok(ServerFrame::Error { message }) => Fault::Final(unavailable(message)),
                        Ok(_) => Fault::Passing("its answer was not a result".to_owned()),
                        Err(fault) => {
                            self.forget_http().await;
                            fault
                        }
                    }
                }
            };
            match fault {
                Fault::Final(outcome) if is_new && outcome.message().contains(UNREAD_FRAME) => {
                    return (too_old_for_branches(), None);
                }
                Fault::Final(outcome) => return (outcome, None),
                Fault::Passing(passing) => cause = passing,
            }
            let rest = jittered(pause);
            if watch.elapsed() + rest >= reach_by {
                break;
            }
            sleep(rest).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
        let next = if sent {
            "The call may still have taken effect: assume that you hold nothing new, and try again"
        } else {
            "Nothing was changed; try again before you edit"
        };
        let failure = self
            .server
            .storage_failure(&self.project)
            .unwrap_or_else(|| {
                let server = self.describe();
                unavailable(format!(
                    "{server} could not serve the call ({cause}). {next}"
                ))
            });
        let doubt = Cause {
            may_have_run: sent,
            ..Cause::default()
        };
        (failure.and(&doubt), None)
    }

    /// Sends a frame that is no call, once, if the server is there.
    pub async fn notify(&self, frame: &ClientFrame) {
        let send = async {
            match self.connect_if_running().await? {
                Connection::Socket(socket) => socket.notify(encode(frame)).await,
                Connection::Http(http, _) => {
                    http.post(&encode(frame)).await.ok()?;
                    Some(())
                }
            }
        };
        self.briefly(send).await;
    }

    /// Gives up on `work` as on a connection. Its time counts against the patience.
    async fn briefly<T>(&self, work: impl Future<Output = Option<T>>) -> Option<T> {
        let attempt = self.patience.begin(self.server.name());
        let limit = attempt.left.min(CONNECT_LIMIT);
        Stopwatch::start().until(limit, work).await?
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Whether a socket is open, on which the server announces changes.
    pub async fn has_socket(&self) -> bool {
        let current = self.connection.lock().await;
        matches!(&*current, Some((Connection::Socket(socket), _)) if socket.is_open())
    }

    /// Lets [`Self::changes`] fire, unless the server sees to that itself.
    pub async fn suspect_changes(&self) {
        if !self.has_socket().await {
            self.changes.send_replace(());
        }
    }

    /// Whether the server can be reached without starting it.
    pub async fn is_up(&self) -> bool {
        self.briefly(self.connect_if_running()).await.is_some()
    }

    pub async fn close(&self, acks: Vec<(String, u64)>) {
        self.closed.cancel();
        if self.session.is_some() {
            self.notify(&ClientFrame::Bye { acks }).await;
        }
    }

    fn describe(&self) -> String {
        match &self.server {
            Server::Local { local, .. } => format!(
                "the local server, which logs to {},",
                local.log_file().display()
            ),
            Server::Remote(address) => address.url.clone(),
        }
    }

    async fn connect(&self) -> Result<Connection, Fault> {
        self.connect_to(async { Box::pin(self.server.address()).await.map_err(Fault::Final) })
            .await
    }

    async fn connect_if_running(&self) -> Option<Connection> {
        let stopped = || Fault::Passing("the local server is stopped".to_owned());
        self.connect_to(async { self.server.running_address().await.ok_or_else(stopped) })
            .await
            .ok()
    }

    async fn connect_to(
        &self,
        address: impl Future<Output = Result<crate::server::Address, Fault>>,
    ) -> Result<Connection, Fault> {
        let mut current = self.connection.lock().await;
        let is_usable = |connection: &Connection| match connection {
            Connection::Socket(socket) => socket.is_open(),
            Connection::Http(_, since) => {
                self.transport == Transport::Http || since.elapsed() < FALLBACK_SPAN
            }
        };
        if let Some((connection, stamp)) = &*current
            && is_usable(connection)
            && *stamp == self.server.stamp()
        {
            return Ok(connection.clone());
        }
        let connection = Box::pin(async { self.open(address.await?).await }).await?;
        *current = Some((connection.clone(), self.server.stamp()));
        Ok(connection)
    }

    async fn open(&self, address: crate::server::Address) -> Result<Connection, Fault> {
        let session = self.session.as_deref();
        let socket = async || {
            Socket::open(&address, &self.project, session, self.changes.clone())
                .await
                .map(|socket| Connection::Socket(Arc::new(socket)))
        };
        let http = || Http::new(&address, &self.project, session).map(Arc::new);
        if address.socket_file.is_some() || sandbox::declared().is_some() {
            let http = http()?;
            if let Err(Fault::Passing(cause)) = http.check_health().await {
                // A sandbox does not relent, so there is no use in trying again.
                let cause = format!("the server cannot be reached ({cause})");
                return Err(Fault::Final(sandbox::refusal(cause)));
            }
            if address.socket_file.is_some() {
                return Ok(Connection::Http(http, Instant::now()));
            }
        }
        Ok(match self.transport {
            Transport::Http => Connection::Http(http()?, Instant::now()),
            Transport::Socket => socket().await?,
            Transport::Auto => match socket().await {
                Err(Fault::Passing(_)) => {
                    let http = http()?;
                    http.check_health().await?;
                    // The server may only have come back just now, so the socket gets a second try.
                    socket()
                        .await
                        .unwrap_or(Connection::Http(http, Instant::now()))
                }
                other => other?,
            },
        })
    }

    /// The next call looks for the server again; a local one may need starting.
    async fn forget_http(&self) {
        self.connection
            .lock()
            .await
            .take_if(|(connection, _)| matches!(connection, Connection::Http(..)));
    }
}

impl Connection {
    async fn exchange(
        &self,
        id: u64,
        frame: &str,
        is_new: bool,
        position: &watch::Sender<Option<usize>>,
        silence: Duration,
    ) -> Result<ServerFrame, Fault> {
        match self {
            Self::Socket(socket) => socket.exchange(id, frame, is_new, position).await,
            Self::Http(http, _) => Box::pin(http.post_within(frame, silence)).await,
        }
    }

    fn abandon(&self) {
        if let Self::Socket(socket) = self {
            socket.abandon();
        }
    }
}

/// Whether it is an exchange between checkouts, which release 0.1 cannot read.
fn is_exchange(frame: &ClientFrame) -> bool {
    matches!(frame, ClientFrame::Protect { request, .. }
        if matches!(**request, protection::Request::Branch(_)))
}

fn too_old_for_branches() -> Outcome {
    Outcome::failure(
        Status::Unavailable,
        "The server is too old to pass branches on, so those of other machines are not compared. \
         Upgrade it.",
    )
}

pub fn encode(frame: &ClientFrame) -> String {
    serde_json::to_string(frame).expect("a frame is plain JSON")
}
