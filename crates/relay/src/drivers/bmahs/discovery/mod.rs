//! Finds devices: on the static list, by UDP multicast, and by mDNS.

pub mod datagram;
pub mod listed;
mod mdns;
pub mod multicast;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::devices::Outsider;

use super::Bmahs;
use super::device::BmahsDevice;
use crate::driver::{Hub, NotAdded};
use datagram::Heard;

/// How a device was found. An earlier source is trusted over a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Static,
    Multicast,
    Bonjour,
    /// Where a held device was when the relay last ran, or when it said goodbye.
    Stored,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Static | Self::Stored => "static",
            Self::Multicast => "multicast",
            Self::Bonjour => "bonjour",
        }
    }

    pub fn is_announced(self) -> bool {
        matches!(self, Self::Multicast | Self::Bonjour)
    }
}

#[derive(Debug, PartialEq)]
pub struct Sighting {
    pub id: String,
    pub address: SocketAddr,
    pub source: Source,
    /// How long it lasts without a sign of life. `None` is for ever.
    pub life: Option<Duration>,
    pub holder: Option<Outsider>,
}

/// What the tasks that find devices share.
#[derive(Clone)]
pub struct Discovery {
    driver: Arc<Bmahs>,
    hub: Arc<Hub>,
}

impl Discovery {
    pub fn new(driver: &Arc<Bmahs>, hub: &Arc<Hub>) -> Self {
        Self {
            driver: driver.clone(),
            hub: hub.clone(),
        }
    }

    /// Starts multicast and mDNS. One that cannot start is only logged, since a machine may have no
    /// IPv6, or no multicast at all.
    pub fn listen(&self) {
        multicast::start(self);
        if let Err(error) = mdns::start(self) {
            tracing::warn!("no discovery by mDNS: {error}");
        }
    }

    pub fn hear(&self, datagram: &[u8], sender: SocketAddr) {
        match datagram::read(datagram, sender, &self.driver.networks) {
            Some(Heard::Announce(sighting)) => {
                // A device that cannot be added now will announce itself again.
                let _ = self.sight(&sighting);
            }
            Some(Heard::Goodbye(id)) => {
                if let Some(device) = self.driver.device(&id) {
                    device.goodbye(sender.ip().to_canonical());
                }
            }
            Some(Heard::Query { .. }) | None => {}
        }
    }

    fn sight(&self, sighting: &Sighting) -> Result<Arc<BmahsDevice>, NotAdded> {
        self.driver.sight(&self.hub, sighting)
    }
}
