//! The lease on one device: its fence, its deadline on the monotonic clock, and its stored copy.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use leasehold_api::devices::uplink::{EndCause, Standing};
use leasehold_api::devices::{Failure, code};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::driver::DeviceDriver;
use crate::hub::Hub;
use crate::lock;
use crate::store::StoredLease;

/// Has at most one lease. The enforcer and the device's driver share it.
///
/// A driver may read it or revoke its lease while holding a lock of its own, because the slot never
/// calls a driver while the lease is locked.
pub struct LeaseSlot {
    id: String,
    hub: Arc<Hub>,
    lease: Mutex<Option<Lease>>,
    pub(super) changed: Notify,
    control: tokio::sync::Mutex<()>,
    /// Keeps an older copy of the lease from overwriting a newer one in the store.
    recording: Mutex<()>,
}

/// A lease that has not ended.
#[derive(Clone, Copy, Debug)]
pub struct LiveLease {
    pub fence: u64,
    pub deadline: Instant,
    /// It comes from the state file, and the fleet has not yet confirmed it.
    pub is_restored: bool,
}

struct Lease {
    fence: u64,
    deadline: Instant,
    /// The holder proves this on the direct path.
    secret: String,
    is_restored: bool,
    /// An ended lease stays in the slot until the driver has been asked to release the device.
    end_cause: Option<EndCause>,
    /// Interrupts the lease's commands when it ends.
    ended: CancellationToken,
}

/// What the fleet's list of standing leases did to this one.
pub(super) enum Synced {
    Unchanged,
    Confirmed,
    Ended,
}

impl Lease {
    fn new(fence: u64, deadline: Instant, secret: String) -> Self {
        Self {
            fence,
            deadline,
            secret,
            is_restored: false,
            end_cause: None,
            ended: CancellationToken::new(),
        }
    }

    fn is_live(&self) -> bool {
        self.end_cause.is_none() && Instant::now() < self.deadline
    }

    /// Returns the cause that counts, which is the first one given.
    fn end(&mut self, cause: EndCause) -> EndCause {
        self.ended.cancel();
        *self.end_cause.get_or_insert(cause)
    }
}

impl LeaseSlot {
    pub(crate) fn new(hub: &Arc<Hub>, id: &str) -> Arc<Self> {
        Arc::new(Self {
            id: id.to_owned(),
            hub: hub.clone(),
            lease: Mutex::default(),
            changed: Notify::new(),
            control: tokio::sync::Mutex::default(),
            recording: Mutex::default(),
        })
    }

    /// The device's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn hub(&self) -> &Arc<Hub> {
        &self.hub
    }

    pub fn live(&self) -> Option<LiveLease> {
        self.read_live(|lease| LiveLease {
            fence: lease.fence,
            deadline: lease.deadline,
            is_restored: lease.is_restored,
        })
    }

    /// The fence of the lease, live or not, until the fleet has been told of its end.
    pub fn fence(&self) -> Option<u64> {
        lock(&self.lease).as_ref().map(|lease| lease.fence)
    }

    /// Stops all work under `fence` or below, at once. Returns the fence of the lease that ends.
    pub fn revoke(&self, fence: u64, cause: EndCause) -> Option<u64> {
        let mut lease = lock(&self.lease);
        let lease = lease.as_mut().filter(|lease| lease.fence <= fence)?;
        lease.end(cause);
        self.changed.notify_one();
        Some(lease.fence)
    }

    /// The lock under which the device is acquired and released. No lease begins while it is held.
    /// A driver takes it to do either on its own initiative.
    pub async fn control(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.control.lock().await
    }

    /// Stores the lease and [`DeviceDriver::saved`] in the background, so that no command waits
    /// for the disk.
    pub fn store_soon(&self, driver: &dyn DeviceDriver) {
        if self.record(driver) {
            let hub = self.hub.clone();
            self.hub.spawn(async move {
                // The store logs its own failures.
                let _ = hub.store.save().await;
            });
        }
    }

    pub fn offline(&self, problem: &str) -> Failure {
        Failure::new(code::OFFLINE, format!("{} is offline: {problem}", self.id))
    }

    pub(super) fn stale(&self, fence: u64) -> Failure {
        Failure::new(
            code::STALE_FENCE,
            format!("there is no live lease on {} under fence {fence}", self.id),
        )
    }

    /// The direct path's secret, while the lease under `fence` is live.
    pub(crate) fn secret(&self, fence: u64) -> Option<String> {
        self.read_under(fence, |lease| lease.secret.clone())
    }

    /// A signal that fires when the live lease under `fence` ends.
    pub(super) fn end_signal(&self, fence: u64) -> Option<CancellationToken> {
        self.read_under(fence, |lease| lease.ended.clone())
    }

    fn read_live<T>(&self, read: impl FnOnce(&Lease) -> T) -> Option<T> {
        let lease = lock(&self.lease);
        lease.as_ref().filter(|lease| lease.is_live()).map(read)
    }

    fn read_under<T>(&self, fence: u64, read: impl FnOnce(&Lease) -> T) -> Option<T> {
        let lease = lock(&self.lease);
        let is_wanted = |lease: &&Lease| lease.is_live() && lease.fence == fence;
        lease.as_ref().filter(is_wanted).map(read)
    }

    /// The instant `ms` from now, or the operator's cap if that is sooner.
    pub(super) fn deadline_in(&self, ms: u64) -> Instant {
        Instant::now() + Duration::from_millis(ms.min(self.hub.rules().max_lease_secs * 1000))
    }

    pub(crate) fn restore(&self, stored: StoredLease) {
        let deadline = self.deadline_in(stored.left_ms());
        *lock(&self.lease) = Some(Lease {
            is_restored: true,
            ..Lease::new(stored.fence, deadline, stored.secret)
        });
    }

    pub(super) fn sync(&self, all_standing: &[Standing]) -> Synced {
        let mut lease = lock(&self.lease);
        let Some(lease) = lease.as_mut() else {
            return Synced::Unchanged;
        };
        let is_this = |other: &&Standing| other.device == self.id && other.fence == lease.fence;
        let Some(standing) = all_standing.iter().find(is_this) else {
            lease.end(EndCause::Released);
            return Synced::Ended;
        };
        if !lease.is_restored || !lease.is_live() {
            return Synced::Unchanged;
        }
        lease.deadline = self.deadline_in(standing.remaining_ms);
        lease.is_restored = false;
        Synced::Confirmed
    }

    /// Starts or extends the lease, and returns its secret. Returns `None` if the fence was ended
    /// while the driver was acquiring the device.
    pub(super) fn begin(&self, fence: u64, deadline: Instant) -> Option<String> {
        let mut current = lock(&self.lease);
        self.changed.notify_one();
        if let Some(lease) = current.as_mut() {
            if lease.fence != fence || !lease.is_live() {
                return None;
            }
            lease.deadline = deadline;
            lease.is_restored = false;
            return Some(lease.secret.clone());
        }
        if !self.hub.store.raise_fence(&self.id, fence) {
            return None;
        }
        tracing::info!("{} is leased under fence {fence}", self.id);
        let secret = crate::random_hex::<32>();
        *current = Some(Lease::new(fence, deadline, secret.clone()));
        Some(secret)
    }

    /// Ends the lease as expired, unless it has ended already. Returns its fence and the cause.
    pub(super) fn expire(&self) -> Option<(u64, EndCause)> {
        let mut lease = lock(&self.lease);
        let lease = lease.as_mut()?;
        Some((lease.fence, lease.end(EndCause::Expired)))
    }

    /// Ends the lease if its deadline has passed, and says whether an ended lease is in the slot.
    pub(super) fn has_ended(&self) -> bool {
        match lock(&self.lease).as_mut() {
            Some(lease) if !lease.is_live() => {
                lease.end(EndCause::Expired);
                true
            }
            _ => false,
        }
    }

    pub(super) fn clear(&self) {
        *lock(&self.lease) = None;
    }

    pub(super) async fn store_now(&self, driver: &dyn DeviceDriver) -> std::io::Result<()> {
        self.record(driver);
        self.hub.store.save().await
    }

    /// Updates the store in memory, and says whether anything changed.
    fn record(&self, driver: &dyn DeviceDriver) -> bool {
        let _recording = lock(&self.recording);
        let saved = driver.saved();
        let lease = self.read_live(|lease| {
            let left = lease.deadline.saturating_duration_since(Instant::now());
            StoredLease::new(lease.fence, left, lease.secret.clone())
        });
        self.hub.store.update(&self.id, |record| {
            record.lease = lease;
            record.token = saved.token;
            record.needs_reset = saved.needs_reset;
            record.address = if record.is_in_use() {
                saved.address.or(record.address)
            } else {
                None
            };
        })
    }
}
