//! What a driver must do, and what the relay does for it.
//!
//! The relay decides who may use a device and until when. A driver finds devices and talks to them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub use futures_util::future::BoxFuture;
use leasehold_api::Object;
use leasehold_api::devices::{Answer, Condition, Device, Failure, Outsider, Work, code};
use tokio::time::{Instant, sleep};

pub use crate::config::Rules;
pub use crate::enforcer::{Command, Enforcer, LeaseSlot, LiveLease};
pub use crate::hub::{Hub, NotAdded};
pub use crate::stream::Endpoint;

const RELEASE_RETRY: Duration = Duration::from_secs(1);

/// One kind of device. It finds the devices of its kind, and adds them to the [`Hub`].
pub trait Driver: Send + Sync {
    /// Takes back a device that was leased or held when the relay last ran, if it is of this kind.
    /// It is called before [`Self::start`], and the first driver that takes a device keeps it.
    fn restore(
        self: Arc<Self>,
        slot: &Arc<LeaseSlot>,
        saved: &Saved,
    ) -> Option<Arc<dyn DeviceDriver>>;

    /// Starts finding devices. The relay waits briefly for the future, so that its first report
    /// lists them, and then drops it. Work that must go on belongs in [`Hub::spawn`].
    fn start(self: Arc<Self>, hub: &Arc<Hub>) -> BoxFuture<'static, ()>;

    /// Looks for devices again, because a user asked. The future is dropped after a few seconds.
    fn refresh(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }
}

/// A driver's side of one device.
///
/// The relay never runs two of `acquire` and `release` at once, nor two commands, but a lease can
/// begin or end during a command. It drops any of these futures that takes too long.
pub trait DeviceDriver: Send + Sync {
    /// What the device is and which operations it offers. While this fails, the device is not
    /// listed and its commands get the failure. Call [`Hub::mark_changed`] when it changes.
    fn description(&self) -> Result<Arc<Device>, Failure>;

    /// Call [`Hub::mark_changed`] when it changes.
    fn status(&self) -> Status;

    /// Makes the device ready for a lease that lasts until `deadline`, or for its extension.
    /// A failure refuses the lease. The code `occupied` also ends a lease that was being extended.
    fn acquire(self: Arc<Self>, deadline: Instant) -> BoxFuture<'static, Result<Object, Failure>>;

    /// Whether there is anything for `release` to undo.
    fn is_held(&self) -> bool;

    /// Undoes `acquire`, and closes whatever the lease opened. No lease begins until it succeeds.
    fn release(self: Arc<Self>) -> BoxFuture<'static, Result<(), Failure>>;

    /// Runs work that matches the description. Call [`Command::start`] just before sending it.
    fn run<'a>(self: Arc<Self>, work: Work, command: &'a mut Command) -> BoxFuture<'a, Answer>;

    /// Connects the holder of the live lease to a resource. The relay closes that when the lease ends.
    fn open_stream(self: Arc<Self>) -> BoxFuture<'static, Result<Endpoint, Failure>> {
        Box::pin(async { Err(Failure::new(code::BAD_ARG, "it has no stream")) })
    }

    /// An admin has ended its quarantine.
    fn clear(&self) {}

    /// What to keep in the state file for [`Driver::restore`].
    fn saved(&self) -> Saved {
        Saved::default()
    }

    /// Looks after the device for as long as the relay has it. It must call [`Enforcer::settle`]
    /// now and then, which tries a failed release again. It may return only after
    /// [`Hub::remove_device`], since deadlines are not enforced from then on.
    fn watch(self: Arc<Self>, enforcer: Arc<Enforcer>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            loop {
                sleep(RELEASE_RETRY).await;
                enforcer.settle().await;
            }
        })
    }

    /// The fleet has confirmed a restored lease, whose deadline may now be later.
    fn on_lease_confirmed(&self) {}

    /// The lease was ended during `acquire`, so the device may be held for nobody.
    fn on_lease_abandoned(&self) {}
}

/// The fields of a [`Device`] that change while its description does not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub online: bool,
    /// How the device was found.
    pub source: &'static str,
    pub id_conflict: bool,
    pub outsider: Option<Outsider>,
    pub condition: Condition,
    pub quarantine: String,
}

/// What a driver needs in order to release a device after the relay restarts.
#[derive(Clone, Default)]
pub struct Saved {
    /// A secret that shows that the relay holds the device. While one is stored, the device is
    /// restored even if it has no lease.
    pub token: Option<String>,
    pub address: Option<SocketAddr>,
    /// A resource has been used since its last reset. It is restored even if it has no lease.
    pub needs_reset: bool,
}
