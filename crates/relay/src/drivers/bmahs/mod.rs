//! The driver for BMAHS devices.

mod device;
pub(crate) mod discovery;
pub(crate) mod protocol;
pub mod simulate;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use leasehold_api::devices::limits;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::driver::{BoxFuture, DeviceDriver, Driver, Hub, LeaseSlot, NotAdded, Saved};
use crate::network::Networks;
use crate::{Config, Error, lock};
use device::BmahsDevice;
use discovery::{Discovery, Sighting};

/// Devices answer a query within a second, and then their hellos must be read.
const QUERY_WAIT: Duration = Duration::from_millis(1_500);

pub struct Bmahs {
    /// The static list, each entry as `HOST:PORT`.
    listed: Vec<String>,
    hears_announcements: bool,
    networks: Networks,
    /// Changes when discovery should search again.
    searches: watch::Sender<()>,
    /// The hub owns the devices. Lock this before the hub's list or a device's state.
    devices: Mutex<HashMap<String, Weak<BmahsDevice>>>,
}

/// The name under which the relay holds devices.
fn agent_name(hub: &Hub) -> String {
    format!("leasehold-{}", hub.relay_id())
}

impl Bmahs {
    pub fn new(config: &Config) -> Result<Self, Error> {
        Ok(Self {
            networks: Networks::parse(&config.networks).map_err(Error::Config)?,
            listed: discovery::listed::parse(&config.devices).map_err(Error::Config)?,
            hears_announcements: config.discovery,
            searches: watch::Sender::new(()),
            devices: Mutex::default(),
        })
    }

    /// Takes a discovery datagram as if multicast had brought it from `sender`.
    pub fn hear(self: &Arc<Self>, hub: &Arc<Hub>, datagram: &[u8], sender: SocketAddr) {
        Discovery::new(self, hub).hear(datagram, sender);
    }

    fn device(&self, id: &str) -> Option<Arc<BmahsDevice>> {
        lock(&self.devices).get(id)?.upgrade()
    }

    fn devices(&self) -> Vec<Arc<BmahsDevice>> {
        let devices = lock(&self.devices);
        devices.values().filter_map(Weak::upgrade).collect()
    }

    /// Notes where a device is, and adds it to the hub if it is new.
    fn sight(
        self: &Arc<Self>,
        hub: &Arc<Hub>,
        sighting: &Sighting,
    ) -> Result<Arc<BmahsDevice>, NotAdded> {
        let mut devices = lock(&self.devices);
        if let Some(device) = devices.get(&sighting.id).and_then(Weak::upgrade) {
            device.sighted(sighting);
            return Ok(device);
        }
        // The limit spares the operator's own list, so that announcements cannot crowd it out.
        if sighting.source.is_announced() && hub.device_count() >= limits::DEVICES {
            return Err(NotAdded::Full);
        }
        let device = hub.add_device(&sighting.id, |slot| {
            let device = BmahsDevice::new(self, slot);
            device.sighted(sighting);
            device
        })?;
        devices.insert(sighting.id.clone(), Arc::downgrade(&device));
        Ok(device)
    }

    /// Forgets a device unless it has been seen again meanwhile, and says whether it did.
    fn forget(&self, hub: &Hub, device: &BmahsDevice) -> bool {
        let mut devices = lock(&self.devices);
        if !device.is_gone() {
            return false;
        }
        devices.remove(device.id());
        hub.remove_device(device.id());
        true
    }

    async fn probe_all(&self) {
        join_all(self.devices().iter().map(BmahsDevice::probe)).await;
    }
}

impl Driver for Bmahs {
    fn restore(
        self: Arc<Self>,
        slot: &Arc<LeaseSlot>,
        saved: &Saved,
    ) -> Option<Arc<dyn DeviceDriver>> {
        // It is a resource that has left the relay's file. Should it return, it is reset then.
        if saved.needs_reset {
            return None;
        }
        let device = BmahsDevice::new(&self, slot);
        device.restore(saved);
        lock(&self.devices).insert(slot.id().to_owned(), Arc::downgrade(&device));
        Some(device)
    }

    fn start(self: Arc<Self>, hub: &Arc<Hub>) -> BoxFuture<'static, ()> {
        let discovery = Discovery::new(&self, hub);
        if self.hears_announcements {
            discovery.listen();
        }
        let all_tried = discovery::listed::start(&discovery, &self.listed);
        Box::pin(async move {
            tokio::join!(all_tried, self.probe_all());
        })
    }

    /// Asks the network for devices, and each known device for its hello.
    fn refresh(self: Arc<Self>) -> BoxFuture<'static, ()> {
        let is_searching = self.searches.send(()).is_ok();
        for device in self.devices() {
            device.doubt_profile();
        }
        let answers = async move {
            if is_searching {
                sleep(QUERY_WAIT).await;
            }
        };
        Box::pin(async move {
            tokio::join!(self.probe_all(), answers);
        })
    }
}
