//! The on-premises relay: it enforces the leases on devices, and runs commands on them.
//!
//! It opens no connection to the Worker itself. Its caller carries the frames of an [`Uplink`].
//! It reaches devices only through the traits in [`driver`].

mod config;
pub mod direct;
pub mod driver;
mod drivers;
mod enforcer;
mod hub;
mod network;
mod payload;
mod processes;
pub mod sealed;
mod store;
pub mod stream;
mod uplink;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::net::TcpListener;
use tokio::sync::mpsc;

pub use config::Config;
use driver::Driver;
use drivers::Drivers;
pub use drivers::bmahs::simulate;
pub use drivers::resources::{Resource, read as read_resources};
use hub::Hub;
pub use uplink::Uplink;

/// What reads a device's bytes, for the fuzzers.
#[doc(hidden)]
pub mod parsers {
    pub use crate::drivers::bmahs::discovery::datagram;
    pub use crate::drivers::bmahs::protocol::{profile, text, wire};
    pub use crate::network::Networks;
    pub use crate::payload::bounded;
}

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
    drivers: Drivers,
    connections: mpsc::Sender<uplink::NewConnection>,
}

impl Relay {
    pub async fn start(config: Config) -> Result<Self, Error> {
        Self::start_with(config, Vec::new()).await
    }

    /// Starts a relay that has these drivers as well as its own.
    pub async fn start_with(config: Config, extra: Vec<Arc<dyn Driver>>) -> Result<Self, Error> {
        let rules = config.rules()?;
        let drivers = Drivers::new(&config)?;
        let store = store::Store::open(&config.state_file)?;
        let mut listener = None;
        if let Some(address) = config.listen {
            let bound = listen(address).await;
            listener = Some(bound.map_err(|problem| Error::Listen { address, problem })?);
        }
        let (endings, ended) = mpsc::unbounded_channel();
        let hub = Hub::new(hub::Parts {
            rules,
            store,
            listening: listener.as_ref().map(|(_, address)| *address),
            drivers: [extra, drivers.all()].concat(),
            endings,
        });
        let (connections, new_connections) = mpsc::channel(1);
        // This is made first so that, if the caller gives up on the start, its drop ends the tasks.
        let relay = Self {
            hub: hub.clone(),
            drivers,
            connections,
        };

        hub.restore();
        hub.spawn(uplink::run(hub.clone(), new_connections, ended));
        if let Some((listener, _)) = listener {
            hub.spawn(direct::serve(hub.clone(), listener));
        }
        hub.start_drivers().await;
        Ok(relay)
    }

    /// The id stays the same across restarts with one state file.
    pub fn id(&self) -> &str {
        self.hub.relay_id()
    }

    pub fn has_resources(&self) -> bool {
        !self.drivers.resources.0.is_empty()
    }

    /// Where the direct path listens.
    pub fn listening(&self) -> Option<SocketAddr> {
        self.hub.listening
    }

    /// Begins a new connection to the Worker. Nothing more is read from the one before.
    pub async fn connect(&self) -> Uplink {
        uplink::connect(&self.connections).await
    }

    /// Serves a holder that has come through the Worker, once `tunnel` has opened.
    pub fn serve_tunnel<T: sealed::Transport + 'static>(
        &self,
        tunnel: impl Future<Output = Option<T>> + Send + 'static,
    ) {
        let hub = self.hub.clone();
        self.hub.spawn(async move {
            if let Some(tunnel) = tunnel.await
                && let Err(error) = direct::serve_tunnel(&hub, tunnel).await
            {
                tracing::debug!("a tunnel ended: {error}");
            }
        });
    }

    /// Takes a BMAHS discovery datagram as if multicast had brought it from `sender`.
    pub fn hear(&self, datagram: &[u8], sender: SocketAddr) {
        self.drivers.bmahs.hear(&self.hub, datagram, sender);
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

/// Ignores poisoning, because one task's panic must not stop the others from ending their leases.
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
