//! Begins and ends leases, in an order that never lets two holders use a device at once.

use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::devices::uplink::{EndCause, Standing};
use leasehold_api::devices::{Answer, Failure, Success, Ticket, code, limits};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::Enforcer;
use super::slot::Synced;
use crate::{network, payload};

/// How long the end of a lease waits for the device. An unfinished release is tried again later.
const RELEASE_WAIT: Duration = Duration::from_secs(4);
/// This is under the fleet's limit, to leave time to store the lease and send the answer.
const OCCUPY_WAIT: Duration = Duration::from_secs(limits::ASK_SECS - 2);

impl Enforcer {
    /// Ends the lease if the fleet does not list it, and sets the deadline of a restored one.
    pub(crate) fn sync(&self, standing: &[Standing]) {
        match self.slot.sync(standing) {
            Synced::Unchanged => return,
            Synced::Confirmed => self.driver.on_lease_confirmed(),
            Synced::Ended => {}
        }
        self.slot.store_soon(&*self.driver);
        self.slot.changed.notify_one();
    }

    /// Starts a lease, or extends the live one. It is on disk before this returns.
    pub(crate) async fn occupy(&self, fence: u64, ttl_ms: u64) -> Answer {
        let slot = &self.slot;
        let deadline = slot.deadline_in(ttl_ms);
        self.check_fence(fence)?;
        slot.hub().store.raise_fence(self.id(), fence - 1);
        slot.revoke(fence - 1, EndCause::Released);

        let limit = Instant::now() + OCCUPY_WAIT;
        let late = || slot.offline("it did not agree to the lease in time");
        let _control = timeout_at(limit, slot.control())
            .await
            .map_err(|_| late())?;
        let begun = timeout_at(limit, self.acquire_and_begin(fence, deadline))
            .await
            .unwrap_or_else(|_| Err(late()));
        // A failed attempt is stored too, because it raised the fence and may have left a token.
        let stored = slot.store_now(&*self.driver).await;
        let (fields, secret) = begun?;
        if let Err(error) = stored {
            slot.revoke(fence, EndCause::Released);
            return Err(Failure::new(
                "internal-error",
                format!("the relay cannot store the lease: {}", error.kind()),
            ));
        }
        Ok(Success {
            fields: payload::bounded(fields),
            image: None,
            ticket: self.ticket(fence, secret),
        })
    }

    /// Only the live fence, or one higher than any before it, may occupy the device.
    fn check_fence(&self, fence: u64) -> Result<(), Failure> {
        let is_live = self.slot.live().is_some_and(|lease| lease.fence == fence);
        if is_live || fence > self.slot.hub().store.fence(self.id()) {
            Ok(())
        } else {
            Err(self.slot.stale(fence))
        }
    }

    /// Returns the driver's reply and the lease's secret. The caller holds the control lock.
    async fn acquire_and_begin(
        &self,
        fence: u64,
        deadline: Instant,
    ) -> Result<(Object, String), Failure> {
        self.check_fence(fence)?;
        // A lease with a lower fence may have begun while this one waited for the lock.
        self.slot.revoke(fence - 1, EndCause::Released);
        self.settle_under_control().await?;
        let acquired = self.driver.clone().acquire(deadline).await;
        if matches!(&acquired, Err(failure) if failure.code == code::OCCUPIED) {
            self.slot.revoke(fence, EndCause::Vanished);
        }
        let fields = acquired?;
        let Some(secret) = self.slot.begin(fence, deadline) else {
            self.driver.on_lease_abandoned();
            return Err(self.slot.stale(fence));
        };
        Ok((fields, secret))
    }

    fn ticket(&self, fence: u64, secret: String) -> Option<Ticket> {
        let addresses = match self.slot.hub().listening {
            Some(listening) => network::reachable(listening),
            // A stream through the Worker needs the secret too.
            None if self.has_stream() => Vec::new(),
            None => return None,
        };
        Some(Ticket {
            encrypts: true,
            has_stream: self.has_stream(),
            addresses: addresses.iter().map(ToString::to_string).collect(),
            device: self.id().to_owned(),
            fence,
            secret,
        })
    }

    pub(super) async fn enforce_deadlines(&self) {
        loop {
            if let Some(lease) = self.slot.live() {
                tokio::select! {
                    () = sleep_until(lease.deadline) => {}
                    () = self.slot.changed.notified() => {}
                }
            } else if self.slot.has_ended() {
                self.settle().await;
            } else {
                self.slot.changed.notified().await;
            }
        }
    }

    /// Unless a lease is live: releases the device, stores that, and tells the fleet of a lease
    /// that has ended.
    pub async fn settle(&self) {
        let _control = self.slot.control().await;
        if let Err(failure) = self.settle_under_control().await {
            tracing::debug!("{} is not yet released: {}", self.id(), failure.code);
        }
    }

    async fn settle_under_control(&self) -> Result<(), Failure> {
        let slot = &self.slot;
        if slot.live().is_some() {
            return Ok(());
        }
        let ended = slot.expire();
        let is_held = self.driver.is_held();
        let mut released = Ok(());
        if is_held {
            released = timeout(RELEASE_WAIT, self.driver.clone().release())
                .await
                .unwrap_or_else(|_| Err(slot.offline("it does not answer")));
        }
        if is_held || ended.is_some() {
            // This is stored before the fleet is told. Otherwise a restart could revive a lease on
            // a device that the fleet has given to someone else.
            let _ = slot.store_now(&*self.driver).await;
        }
        if let Some((fence, cause)) = ended {
            let id = self.id();
            tracing::info!("the lease on {id} under fence {fence} has ended: {cause:?}");
            slot.clear();
            slot.hub().report_end(id, fence, cause);
        }
        released
    }
}
