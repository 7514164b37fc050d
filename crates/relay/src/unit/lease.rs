//! The fleet's lease on a device: its fence, and its deadline on the monotonic clock.

use std::sync::Arc;
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::devices::uplink::{EndCause, Standing};
use leasehold_api::devices::{Answer, Failure, Success, Ticket, code, limits};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{State, Unit};
use crate::bmahs::text;
use crate::discovery::Source;
use crate::store::{Record, StoredLease};

/// How long an ending waits for the device. What is left undone is tried again later.
const RELEASE_WAIT: Duration = Duration::from_secs(4);
/// Leaves time to store the lease and send the answer.
const OCCUPY_WAIT: Duration = Duration::from_secs(limits::ASK_SECS - 2);

pub struct Lease {
    pub fence: u64,
    pub deadline: Instant,
    secret: String,
    /// It is from the state file, and the fleet has not yet said how long it stands.
    pub is_restored: bool,
    /// Set once it is over. It stays until the device has been freed and the fleet told.
    ending: Option<EndCause>,
    /// Interrupts its commands.
    pub over: CancellationToken,
}

impl Lease {
    fn new(fence: u64, deadline: Instant, secret: String) -> Self {
        Self {
            fence,
            deadline,
            secret,
            is_restored: false,
            ending: None,
            over: CancellationToken::new(),
        }
    }

    fn is_live(&self) -> bool {
        self.ending.is_none() && Instant::now() < self.deadline
    }

    fn end(&mut self, cause: EndCause) {
        self.ending.get_or_insert(cause);
        self.over.cancel();
    }
}

impl State {
    pub(super) fn live_lease(&self) -> Option<&Lease> {
        self.lease.as_ref().filter(|lease| lease.is_live())
    }

    pub(super) fn lease_under(&self, fence: u64) -> Option<&Lease> {
        self.live_lease().filter(|lease| lease.fence == fence)
    }
}

impl Unit {
    /// The fence of a lease whose end the fleet has not been told.
    pub fn fence(&self) -> Option<u64> {
        self.state().lease.as_ref().map(|lease| lease.fence)
    }

    /// The direct path's secret, while the lease is live.
    pub fn secret(&self, fence: u64) -> Option<String> {
        self.state()
            .lease_under(fence)
            .map(|lease| lease.secret.clone())
    }

    fn deadline_in(&self, ms: u64) -> Instant {
        Instant::now() + Duration::from_millis(ms.min(self.hub.rules.max_lease_secs * 1000))
    }

    pub fn restore(&self, record: Record) {
        let mut state = self.state();
        state.lease = record.lease.map(|stored| Lease {
            is_restored: true,
            ..Lease::new(
                stored.fence,
                self.deadline_in(stored.left_ms()),
                stored.secret,
            )
        });
        state.keep_token(record.token.as_deref().unwrap_or_default());
        state.has_unknown_streams = true;
        if let Some(address) = record.address {
            // By then the device has dropped any token by itself.
            state.addresses.hear(
                address,
                Source::Stored,
                Some(Duration::from_secs(limits::MAX_LEASE_SECS)),
            );
        }
    }

    /// Applies the fleet's word on which of this device's leases stand.
    pub fn sync<'a>(self: &Arc<Self>, mut standing: impl Iterator<Item = &'a Standing>) {
        {
            let state = &mut *self.state();
            let Some(lease) = &mut state.lease else {
                return;
            };
            match standing.find(|standing| standing.fence == lease.fence) {
                None => lease.end(EndCause::Released),
                Some(standing) if lease.is_restored && lease.is_live() => {
                    (lease.deadline, lease.is_restored) =
                        (self.deadline_in(standing.remaining_ms), false);
                    if let Some(hold) = &mut state.hold {
                        hold.renew_at = Some(Instant::now());
                    }
                }
                Some(_) => return,
            }
        }
        self.store_soon();
        self.lease_changed.notify_one();
    }

    /// Stops all work under `fence` or below, at once. Returns the fence of the lease that this ends.
    pub fn revoke(&self, fence: u64, cause: EndCause) -> Option<u64> {
        let mut state = self.state();
        let lease = state.lease.as_mut().filter(|lease| lease.fence <= fence)?;
        lease.end(cause);
        self.lease_changed.notify_one();
        Some(lease.fence)
    }

    pub async fn occupy(self: &Arc<Self>, fence: u64, ttl_ms: u64) -> Answer {
        let deadline = self.deadline_in(ttl_ms);
        self.admit(fence)?;
        self.hub.store.raise(&self.id, fence - 1);
        self.revoke(fence - 1, EndCause::Released);

        let limit = Instant::now() + OCCUPY_WAIT;
        let late = || self.offline("it did not agree to the lease in time");
        let _control = timeout_at(limit, self.control.lock())
            .await
            .map_err(|_| late())?;
        let agreed = timeout_at(limit, self.seek_agreement(fence, deadline))
            .await
            .unwrap_or_else(|_| Err(late()));
        let begun = agreed.and_then(|fields| Ok((fields, self.begin(fence, deadline)?)));
        let saved = self.store_now().await;
        let (fields, secret) = begun?;
        if let Err(error) = saved {
            self.revoke(fence, EndCause::Released);
            return Err(Failure::new(
                "internal-error",
                format!("the relay cannot store the lease: {}", error.kind()),
            ));
        }
        let ticket = self.hub.listening.map(|bound| Ticket {
            addresses: crate::network::reachable(bound)
                .iter()
                .map(ToString::to_string)
                .collect(),
            device: self.id.clone(),
            fence,
            secret,
        });
        Ok(Success {
            fields: text::payload(fields),
            image: None,
            ticket,
        })
    }

    /// Only the live fence, or one higher than any before, may occupy.
    fn admit(&self, fence: u64) -> Result<(), Failure> {
        let is_live = self.state().lease_under(fence).is_some();
        if is_live || fence > self.hub.store.fence(&self.id) {
            Ok(())
        } else {
            Err(self.stale(fence))
        }
    }

    async fn seek_agreement(
        self: &Arc<Self>,
        fence: u64,
        deadline: Instant,
    ) -> Result<Object, Failure> {
        self.admit(fence)?;
        // A lower fence may have begun while this one waited.
        self.revoke(fence - 1, EndCause::Released);
        self.settle_in_turn().await?;
        let mut line = self.line_now().await;
        line.open().await?;
        if !self.state().is_exclusive() {
            return Ok(Object::new());
        }
        let taken = self.take_hold(&mut line, deadline).await;
        if taken
            .as_ref()
            .is_err_and(|failure| failure.code == code::OCCUPIED)
        {
            self.revoke(fence, EndCause::Vanished);
        }
        taken
    }

    /// Starts or extends the lease, unless it was ended while the device was being asked.
    fn begin(&self, fence: u64, deadline: Instant) -> Result<String, Failure> {
        let mut state = self.state();
        self.lease_changed.notify_one();
        match &mut state.lease {
            Some(lease) if lease.fence == fence && lease.is_live() => {
                (lease.deadline, lease.is_restored) = (deadline, false);
                Ok(lease.secret.clone())
            }
            None if self.hub.store.raise(&self.id, fence) => {
                tracing::info!("{} is leased under fence {fence}", self.id);
                Ok(state
                    .lease
                    .insert(Lease::new(fence, deadline, crate::random_hex::<32>()))
                    .secret
                    .clone())
            }
            _ => {
                state.next_probe = None;
                Err(self.stale(fence))
            }
        }
    }

    pub(super) async fn enforce_deadlines(self: &Arc<Self>) {
        loop {
            let lease = self
                .state()
                .lease
                .as_ref()
                .map(|lease| (lease.is_live(), lease.fence, lease.deadline));
            match lease {
                None => self.lease_changed.notified().await,
                Some((true, _, deadline)) => tokio::select! {
                    () = sleep_until(deadline) => {}
                    () = self.lease_changed.notified() => {}
                },
                Some((false, fence, _)) => {
                    self.revoke(fence, EndCause::Expired);
                    self.settle().await;
                }
            }
        }
    }

    /// Frees the device of a lease that is over, and then tells the fleet.
    pub async fn settle(self: &Arc<Self>) {
        let _control = self.control.lock().await;
        if let Err(failure) = self.settle_in_turn().await {
            tracing::debug!("{} is not yet released: {}", self.id, failure.code);
        }
    }

    async fn settle_in_turn(self: &Arc<Self>) -> Result<(), Failure> {
        let (ended, owes_release) = {
            let mut state = self.state();
            if state.live_lease().is_some() {
                return Ok(());
            }
            let ended = state.lease.as_mut().map(|lease| {
                lease.end(EndCause::Expired);
                (lease.fence, lease.ending.unwrap_or(EndCause::Expired))
            });
            (ended, state.owes_release())
        };
        let mut released = Ok(());
        if owes_release {
            let release = async { self.release_hold(&mut self.line_now().await).await };
            released = timeout(RELEASE_WAIT, release)
                .await
                .unwrap_or_else(|_| Err(self.offline("it does not answer")));
        }
        if owes_release || ended.is_some() {
            // On disk first, or a restart could revive a lease that the fleet has given to another.
            let _ = self.store_now().await;
        }
        if let Some((fence, cause)) = ended {
            tracing::info!(
                "the lease on {} under fence {fence} has ended: {cause:?}",
                self.id
            );
            self.state().lease = None;
            self.hub.report_end(&self.id, fence, cause);
        }
        released
    }

    fn record(&self) -> bool {
        let state = self.state();
        self.hub.store.update(&self.id, |record| {
            record.lease = state.live_lease().map(|lease| {
                StoredLease::new(
                    lease.fence,
                    lease.deadline.saturating_duration_since(Instant::now()),
                    lease.secret.clone(),
                )
            });
            record.token = state.token();
            record.address = state
                .addresses
                .current()
                .or(record.address)
                .filter(|_| record.lease.is_some() || record.token.is_some());
        })
    }

    async fn store_now(&self) -> std::io::Result<()> {
        self.record();
        self.hub.store.save().await
    }

    /// Stores in the background, so that no command waits for the disk.
    pub(super) fn store_soon(&self) {
        if self.record() {
            let hub = self.hub.clone();
            self.hub.spawn(async move { drop(hub.store.save().await) });
        }
    }
}
