//! Browses `_bmahs._tcp` by mDNS.

use std::collections::HashMap;
use std::net::{SocketAddr, SocketAddrV6};
use std::time::Duration;

use leasehold_api::devices::{Device, limits};
use mdns_sd::{ResolvedService, ScopedIp, ServiceDaemon, ServiceEvent};

use super::{Discovery, Sighting, Source};
use crate::network::Networks;

const SERVICE: &str = "_bmahs._tcp.local.";
/// A record is reported once, not at each heartbeat, so it lasts as long as any sighting may.
const LIFE: Duration = Duration::from_secs(1800);
const ADDRESSES_MAX: usize = 3;

/// Stops the daemon's thread when the relay stops.
struct Daemon(ServiceDaemon);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.shutdown();
    }
}

pub fn start(discovery: &Discovery) -> mdns_sd::Result<()> {
    let daemon = Daemon(ServiceDaemon::new()?);
    discovery.hub.spawn(browse(discovery.clone(), daemon));
    Ok(())
}

async fn browse(discovery: Discovery, daemon: Daemon) {
    let mut searches = discovery.driver.searches.subscribe();
    // A removal names only the instance, so this maps each instance to its device's id.
    let mut ids: HashMap<String, String> = HashMap::new();
    while let Ok(events) = daemon.0.browse(SERVICE) {
        loop {
            let event = tokio::select! {
                event = events.recv_async() => event,
                _ = searches.changed() => break,
            };
            match event {
                Ok(ServiceEvent::ServiceResolved(service)) => {
                    for sighting in sightings(&discovery.driver.networks, &service) {
                        if discovery.sight(&sighting).is_ok() && ids.len() < limits::DEVICES {
                            ids.insert(service.fullname.clone(), sighting.id);
                        }
                    }
                }
                Ok(ServiceEvent::ServiceRemoved(_, instance)) => {
                    // A renamed device has a new instance with the same id, and has not left.
                    if let Some(id) = ids.remove(&instance)
                        && ids.values().all(|other| *other != id)
                        && let Some(device) = discovery.driver.device(&id)
                    {
                        device.withdrawn();
                    }
                }
                Ok(_) => {}
                Err(_) => return tracing::warn!("discovery by mDNS has stopped"),
            }
        }
        let _ = daemon.0.stop_browse(SERVICE);
    }
}

fn sightings(networks: &Networks, service: &ResolvedService) -> Vec<Sighting> {
    let text = |name| {
        service
            .txt_properties
            .get_property_val_str(name)
            .unwrap_or_default()
    };
    let (id, protocol) = (text("id"), text("protocol"));
    if !Device::is_valid_id(id)
        || !(protocol.is_empty() || protocol.starts_with("bmahs/1"))
        || service.port == 0
    {
        return Vec::new();
    }
    let with_port = |ip: &ScopedIp| match ip {
        ScopedIp::V6(v6) if v6.addr().is_unicast_link_local() => {
            SocketAddrV6::new(*v6.addr(), service.port, 0, v6.scope_id().index).into()
        }
        other => SocketAddr::new(other.to_ip_addr(), service.port),
    };
    let mut addresses: Vec<SocketAddr> = service.addresses.iter().map(with_port).collect();
    addresses.retain(|address| networks.permits(address.ip()));
    addresses.sort();
    let sighting = |address| Sighting {
        id: id.to_owned(),
        address,
        source: Source::Bonjour,
        life: Some(LIFE),
        holder: None,
    };
    // The last one heard is dialled first, and that should be v4.
    addresses
        .into_iter()
        .take(ADDRESSES_MAX)
        .rev()
        .map(sighting)
        .collect()
}
