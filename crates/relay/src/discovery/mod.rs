//! Finds devices: on the static list, by UDP multicast, and by mDNS.

pub mod datagram;
pub mod listed;
mod mdns;
pub mod multicast;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::devices::Outsider;

use crate::hub::Hub;
use datagram::Heard;

/// In order of priority.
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
    /// How long it counts in silence. None is for ever.
    pub life: Option<Duration>,
    pub holder: Option<Outsider>,
}

/// A way that cannot start is logged and left out, since a machine may have no v6 or no multicast at all.
pub fn start(hub: &Arc<Hub>) {
    multicast::start(hub);
    if let Err(error) = mdns::start(hub) {
        tracing::warn!("no discovery by mDNS: {error}");
    }
}

pub fn hear(hub: &Arc<Hub>, datagram: &[u8], sender: SocketAddr) {
    match datagram::read(datagram, sender, &hub.rules.networks) {
        Some(Heard::Announce(sighting)) => drop(hub.sight(&sighting)),
        Some(Heard::Goodbye(id)) => hub
            .unit(&id)
            .iter()
            .for_each(|unit| unit.goodbye(sender.ip().to_canonical())),
        Some(Heard::Query { .. }) | None => {}
    }
}
