//! What all of a relay's tasks share: its drivers, devices, rules and store.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use leasehold_api::devices::uplink::{EndCause, FromRelay};
use leasehold_api::devices::{Device, Failure, code};
use leasehold_api::text::quoted;
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::Rules;
use crate::driver::{DeviceDriver, Driver, Saved};
use crate::enforcer::{Enforcer, LeaseSlot};
use crate::lock;
use crate::store::Store;

/// How long a start waits for the drivers, so that the first `Hello` lists the known devices.
const START_WAIT: Duration = Duration::from_secs(2);
const REFRESH_WAIT: Duration = Duration::from_secs(3);

pub struct Hub {
    rules: Rules,
    pub(crate) store: Store,
    /// The address of the direct path.
    pub(crate) listening: Option<SocketAddr>,
    drivers: Vec<Arc<dyn Driver>>,
    /// Lock this before a device's own state, never after it.
    enforcers: Mutex<HashMap<String, Arc<Enforcer>>>,
    /// The devices that have changed since the fleet was last told about them.
    changed: Mutex<BTreeSet<String>>,
    /// Signalled when `changed` gains an id.
    pub(crate) change_signal: Notify,
    endings: mpsc::UnboundedSender<FromRelay>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

/// What a hub is made from.
pub(crate) struct Parts {
    pub rules: Rules,
    pub store: Store,
    pub listening: Option<SocketAddr>,
    pub drivers: Vec<Arc<dyn Driver>>,
    /// Takes an `Ended` frame for each lease that ends.
    pub endings: mpsc::UnboundedSender<FromRelay>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotAdded {
    #[error("the relay has stopped")]
    Stopped,
    #[error("another device has its id")]
    IdTaken,
    #[error("the relay has too many devices")]
    Full,
}

impl Hub {
    pub(crate) fn new(parts: Parts) -> Arc<Self> {
        Arc::new(Self {
            rules: parts.rules,
            store: parts.store,
            listening: parts.listening,
            drivers: parts.drivers,
            enforcers: Mutex::default(),
            changed: Mutex::default(),
            change_signal: Notify::new(),
            endings: parts.endings,
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    pub fn relay_id(&self) -> &str {
        self.store.id()
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Runs a task until the relay stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if !self.stop.is_cancelled() {
            self.tasks
                .spawn(self.stop.clone().run_until_cancelled_owned(Box::pin(task)));
        }
    }

    /// Starts enforcing leases on the device that `build` makes. `build` must not add, remove or
    /// count devices.
    pub fn add_device<D: DeviceDriver + 'static>(
        self: &Arc<Self>,
        id: &str,
        build: impl FnOnce(&Arc<LeaseSlot>) -> Arc<D>,
    ) -> Result<Arc<D>, NotAdded> {
        let mut enforcers = lock(&self.enforcers);
        if self.stop.is_cancelled() {
            return Err(NotAdded::Stopped);
        }
        if enforcers.contains_key(id) {
            return Err(NotAdded::IdTaken);
        }
        let slot = LeaseSlot::new(self, id);
        let device = build(&slot);
        enforcers.insert(id.to_owned(), self.enforce(slot, device.clone()));
        Ok(device)
    }

    /// Forgets a device that has no lease. Its fence stays in the store.
    pub fn remove_device(&self, id: &str) {
        let removed = lock(&self.enforcers).remove(id);
        if removed.is_some_and(|enforcer| enforcer.is_listed()) {
            tracing::info!("{id} has gone");
            self.mark_changed(id);
        }
    }

    pub fn device_count(&self) -> usize {
        lock(&self.enforcers).len()
    }

    /// Has the device's description and status sent to the fleet again.
    pub fn mark_changed(&self, id: &str) {
        lock(&self.changed).insert(id.to_owned());
        self.change_signal.notify_one();
    }

    /// Starts a device's task.
    fn enforce(&self, slot: Arc<LeaseSlot>, device: Arc<dyn DeviceDriver>) -> Arc<Enforcer> {
        let enforcer = Enforcer::new(slot, device);
        if enforcer.is_listed() {
            self.mark_changed(enforcer.id());
        }
        self.spawn(enforcer.clone().run());
        enforcer
    }

    /// Hands each device that was in use when the relay last ran back to its driver.
    pub(crate) fn restore(self: &Arc<Self>) {
        for (id, record) in self.store.records() {
            if !record.is_in_use() {
                continue;
            }
            let slot = LeaseSlot::new(self, &id);
            if let Some(lease) = record.lease {
                slot.restore(lease);
            }
            let saved = Saved {
                token: record.token,
                address: record.address,
                needs_reset: record.needs_reset,
            };
            let mut drivers = self.drivers.iter().cloned();
            if let Some(device) = drivers.find_map(|driver| driver.restore(&slot, &saved)) {
                lock(&self.enforcers).insert(id, self.enforce(slot, device));
            }
        }
    }

    pub(crate) async fn start_drivers(self: &Arc<Self>) {
        let started = self.drivers.iter().map(|driver| driver.clone().start(self));
        let _ = timeout(START_WAIT, join_all(started)).await;
    }

    pub(crate) async fn refresh(&self) {
        let refreshed = self.drivers.iter().map(|driver| driver.clone().refresh());
        let _ = timeout(REFRESH_WAIT, join_all(refreshed)).await;
    }

    pub(crate) fn stop(&self) {
        self.stop.cancel();
        self.tasks.close();
        // Each enforcer refers back to the hub, so neither would ever be freed.
        lock(&self.enforcers).clear();
    }

    pub(crate) async fn stopped(&self) {
        self.tasks.wait().await;
    }

    pub(crate) fn enforcer(&self, id: &str) -> Result<Arc<Enforcer>, Failure> {
        lock(&self.enforcers).get(id).cloned().ok_or_else(|| {
            let unseen = format!("the relay does not see {}", quoted(id));
            Failure::new(code::OFFLINE, unseen)
        })
    }

    pub(crate) fn enforcers(&self) -> Vec<Arc<Enforcer>> {
        lock(&self.enforcers).values().cloned().collect()
    }

    pub(crate) fn has_changes(&self) -> bool {
        !lock(&self.changed).is_empty()
    }

    pub(crate) fn next_change(&self) -> Option<String> {
        lock(&self.changed).pop_first()
    }

    pub(crate) fn forget_changes(&self) {
        lock(&self.changed).clear();
    }

    pub(crate) fn report_end(&self, device: &str, fence: u64, cause: EndCause) {
        let _ = self.endings.send(FromRelay::Ended {
            device: device.to_owned(),
            fence,
            cause,
        });
    }

    /// Ends this fence and all below it, whether or not their leases ever began.
    pub(crate) async fn end(&self, device: &str, fence: u64) {
        if Device::is_valid_id(device) {
            self.store.raise_fence(device, fence);
        }
        let mut ended = None;
        if let Ok(enforcer) = self.enforcer(device) {
            ended = enforcer.slot.revoke(fence, EndCause::Released);
            enforcer.settle().await;
        }
        // The enforcer reports the end of a lease that it had. Any other fence is reported here.
        if ended != Some(fence) {
            let _ = self.store.save().await;
            self.report_end(device, fence, EndCause::Released);
        }
    }
}
