//! Enforces the leases on one device, whatever its driver.
//!
//! Commands run one at a time, in the order of arrival. Acquiring and releasing take turns under a
//! separate lock, so that a slow command cannot delay a deadline.

mod command;
mod lease;
mod slot;
mod streams;

use std::sync::Arc;

use leasehold_api::devices::{Device, limits};
use tokio::sync::{Mutex, Semaphore};

use crate::driver::DeviceDriver;
pub use command::Command;
pub use slot::{LeaseSlot, LiveLease};

/// How many commands may be running or waiting for one device.
const COMMANDS_MAX: usize = 64;

pub struct Enforcer {
    pub(crate) slot: Arc<LeaseSlot>,
    driver: Arc<dyn DeviceDriver>,
    queue_places: Semaphore,
    stream_places: Semaphore,
    /// The running command holds this. Tokio's mutex is fair, which keeps commands in order.
    running: Mutex<()>,
}

impl Enforcer {
    pub(crate) fn new(slot: Arc<LeaseSlot>, driver: Arc<dyn DeviceDriver>) -> Arc<Self> {
        Arc::new(Self {
            slot,
            driver,
            queue_places: Semaphore::new(COMMANDS_MAX),
            stream_places: Semaphore::new(limits::STREAMS),
            running: Mutex::default(),
        })
    }

    /// The device's task. It ends when the driver removes the device.
    pub(crate) async fn run(self: Arc<Self>) {
        tokio::select! {
            () = self.enforce_deadlines() => {}
            () = self.driver.clone().watch(self.clone()) => {}
        }
    }

    pub(crate) fn id(&self) -> &str {
        self.slot.id()
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.driver.description().is_ok()
    }

    /// The device as the fleet is told of it.
    pub(crate) fn device(&self) -> Option<Device> {
        let description = self.driver.description().ok()?;
        let status = self.driver.status();
        Some(Device {
            online: status.online,
            source: status.source.to_owned(),
            id_conflict: status.id_conflict,
            outsider: status.outsider,
            condition: status.condition,
            quarantine: status.quarantine,
            ..Device::clone(&description)
        })
    }
}
