//! What all of a relay's tasks share: its devices, rules and store.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use leasehold_api::devices::uplink::{EndCause, FromRelay};
use leasehold_api::devices::{Device, Failure, code, limits};
use leasehold_api::outcome::quoted;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::Rules;
use crate::discovery::Sighting;
use crate::lock;
use crate::store::Store;
use crate::unit::Unit;

pub struct Hub {
    pub rules: Rules,
    pub store: Store,
    /// The name under which the relay holds devices.
    pub agent: String,
    pub listening: Option<SocketAddr>,
    /// Changes when discovery should look again.
    pub looks: watch::Sender<()>,
    /// Signalled when `changed` gains an id.
    pub news: Notify,
    /// Locked before any unit's state, never after.
    units: Mutex<HashMap<String, Arc<Unit>>>,
    /// The devices that the fleet has not been told about as they now are.
    changed: Mutex<BTreeSet<String>>,
    endings: mpsc::UnboundedSender<FromRelay>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Hub {
    pub fn new(
        rules: Rules,
        store: Store,
        listening: Option<SocketAddr>,
        endings: mpsc::UnboundedSender<FromRelay>,
    ) -> Self {
        Self {
            agent: format!("leasehold-{}", store.id()),
            rules,
            store,
            listening,
            looks: watch::Sender::new(()),
            news: Notify::new(),
            units: Mutex::default(),
            changed: Mutex::default(),
            endings,
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    /// Runs a task until the relay stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if !self.stop.is_cancelled() {
            self.tasks
                .spawn(self.stop.clone().run_until_cancelled_owned(Box::pin(task)));
        }
    }

    pub fn stop(&self) {
        self.stop.cancel();
        self.tasks.close();
        // Units point back at the hub.
        lock(&self.units).clear();
    }

    pub async fn stopped(&self) {
        self.tasks.wait().await;
    }

    pub fn unit(&self, id: &str) -> Result<Arc<Unit>, Failure> {
        let unseen = || {
            Failure::new(
                code::OFFLINE,
                format!("the relay does not see {}", quoted(id)),
            )
        };
        lock(&self.units).get(id).cloned().ok_or_else(unseen)
    }

    pub fn units(&self) -> Vec<Arc<Unit>> {
        lock(&self.units).values().cloned().collect()
    }

    /// Takes up the leases and tokens of the last run.
    pub fn restore(self: &Arc<Self>) {
        for (id, record) in self.store.records() {
            if record.lease.is_some() || record.token.is_some() {
                let unit = Unit::new(self, &id);
                unit.restore(record);
                lock(&self.units).insert(id, unit.clone());
                self.spawn(unit.run());
            }
        }
    }

    /// Notes where a device is. There is no unit for it if the relay is full or has stopped.
    pub fn sight(self: &Arc<Self>, sighting: &Sighting) -> Option<Arc<Unit>> {
        let mut units = lock(&self.units);
        if let Some(unit) = units.get(&sighting.id) {
            unit.sighted(sighting);
            return Some(unit.clone());
        }
        // Announcements cannot crowd out the operator's own list.
        if self.stop.is_cancelled()
            || (units.len() >= limits::DEVICES && sighting.source.is_announced())
        {
            return None;
        }
        let unit = Unit::new(self, &sighting.id);
        unit.sighted(sighting);
        units.insert(sighting.id.clone(), unit.clone());
        self.spawn(unit.clone().run());
        Some(unit)
    }

    /// Forgets a device, unless it has been seen again meanwhile.
    pub fn forget(&self, unit: &Unit) -> bool {
        let mut units = lock(&self.units);
        if !unit.is_gone() {
            return false;
        }
        units.remove(&unit.id);
        if unit.device().is_some() {
            tracing::info!("{} has gone", unit.id);
            self.mark_changed(&unit.id);
        }
        true
    }

    pub fn mark_changed(&self, id: &str) {
        lock(&self.changed).insert(id.to_owned());
        self.news.notify_one();
    }

    pub fn has_changes(&self) -> bool {
        !lock(&self.changed).is_empty()
    }

    pub fn next_change(&self) -> Option<String> {
        lock(&self.changed).pop_first()
    }

    pub fn report_end(&self, device: &str, fence: u64, cause: EndCause) {
        let _ = self.endings.send(FromRelay::Ended {
            device: device.to_owned(),
            fence,
            cause,
        });
    }

    /// Ends this fence and all below it, whether or not they ever began.
    pub async fn end(&self, device: &str, fence: u64) {
        if Device::is_valid_id(device) {
            self.store.raise(device, fence);
        }
        let mut ended = None;
        if let Ok(unit) = self.unit(device) {
            ended = unit.revoke(fence, EndCause::Released);
            unit.settle().await;
        }
        if ended != Some(fence) {
            let _ = self.store.save().await;
            self.report_end(device, fence, EndCause::Released);
        }
    }

    pub async fn probe_all(&self) {
        join_all(self.units().iter().map(|unit| unit.probe())).await;
    }

    /// Asks the network for devices, and each known device for its hello.
    pub async fn refresh(&self) {
        /// Devices answer a query within a second, and then their hellos must be read.
        const LISTEN: Duration = Duration::from_millis(1_500);
        const LIMIT: Duration = Duration::from_secs(3);
        let others_look = self.looks.send(()).is_ok();
        let look = async {
            self.units().iter().for_each(|unit| unit.doubt_profile());
            tokio::join!(
                self.probe_all(),
                tokio::time::sleep(if others_look { LISTEN } else { Duration::ZERO })
            );
        };
        let _ = tokio::time::timeout(LIMIT, look).await;
    }
}
