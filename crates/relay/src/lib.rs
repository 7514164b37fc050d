//! The on-premises relay: it finds BMAHS devices, enforces their leases, and runs commands on them.
//!
//! It opens no connection to the Worker itself. Its caller carries the frames of an [`Uplink`].

mod bmahs;
mod config;
pub mod direct;
mod discovery;
mod hub;
mod network;
pub mod simulate;
mod store;
mod unit;
mod uplink;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::mpsc;

pub use config::Config;
use hub::Hub;
pub use uplink::Uplink;

/// How long a start waits for devices whose addresses it knows, so that the first `Hello` has them.
const FIRST_LOOK: Duration = Duration::from_secs(2);

/// Why a relay cannot start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Config(String),
    #[error("another relay is running with the state file {}", .0.display())]
    InUse(PathBuf),
    #[error("cannot use the state file {}: {problem}", path.display())]
    State { path: PathBuf, problem: String },
    #[error("cannot listen on {address}: {problem}")]
    Listen {
        address: SocketAddr,
        problem: std::io::Error,
    },
}

/// A running relay. Dropping it stops its tasks.
pub struct Relay {
    hub: Arc<Hub>,
    links: mpsc::Sender<uplink::Connect>,
    listening: Option<SocketAddr>,
}

impl Relay {
    pub async fn start(config: Config) -> Result<Self, Error> {
        let rules = config.rules()?;
        let listed = config.listed()?;
        let store = store::Store::open(&config.state_file)?;
        let (listener, listening) = match config.listen {
            Some(address) => Some(
                listen(address)
                    .await
                    .map_err(|problem| Error::Listen { address, problem })?,
            ),
            None => None,
        }
        .unzip();
        let (endings, ended) = mpsc::unbounded_channel();
        let hub = Arc::new(Hub::new(rules, store, listening, endings));
        let (links, connects) = mpsc::channel(1);
        let relay = Self {
            hub: hub.clone(),
            links,
            listening,
        };

        hub.restore();
        hub.spawn(uplink::run(hub.clone(), connects, ended));
        if let Some(listener) = listener {
            hub.spawn(direct::serve(hub.clone(), listener));
        }
        if config.discovery {
            discovery::start(&hub);
        }
        let tried = discovery::listed::start(&hub, listed);
        let _ =
            tokio::time::timeout(FIRST_LOOK, async { tokio::join!(tried, hub.probe_all()) }).await;
        Ok(relay)
    }

    /// The same after each restart with one state file.
    pub fn id(&self) -> &str {
        self.hub.store.id()
    }

    /// Where the direct path listens.
    pub fn listening(&self) -> Option<SocketAddr> {
        self.listening
    }

    /// Begins a new connection to the Worker. Nothing more is read from the one before.
    pub async fn connect(&self) -> Uplink {
        uplink::connect(&self.links).await
    }

    /// Takes a discovery datagram as if multicast had brought it from `sender`.
    pub fn hear(&self, datagram: &[u8], sender: SocketAddr) {
        discovery::hear(&self.hub, datagram, sender);
    }

    /// Stops all tasks and frees the state file. Leases stay in it, and their devices stay held.
    pub async fn shutdown(&self) {
        self.hub.stop();
        self.hub.stopped().await;
        self.hub.store.close().await;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.hub.stop();
    }
}

async fn listen(address: SocketAddr) -> std::io::Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind(address).await?;
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}

/// One task's panic must not stop the others from ending their leases.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system has no source of randomness");
    bytes
}

fn random_hex<const BYTES: usize>() -> String {
    leasehold_api::key::hex(&random::<BYTES>())
}
