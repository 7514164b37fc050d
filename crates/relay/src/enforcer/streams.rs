//! Opens streams to a resource, only while their lease is live.

use leasehold_api::devices::{Failure, code, limits};
use tokio::sync::SemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::Enforcer;
use crate::stream::Endpoint;

pub struct Opened<'a> {
    pub endpoint: Endpoint,
    pub lease_ended: CancellationToken,
    _place: SemaphorePermit<'a>,
}

impl Enforcer {
    pub(crate) async fn open_stream(&self, fence: u64) -> Result<Opened<'_>, Failure> {
        let stale = || self.slot.stale(fence);
        let lease_ended = self.slot.end_signal(fence).ok_or_else(stale)?;
        let _place = self.stream_places.try_acquire().map_err(|_| {
            let full = format!("{} has {} streams open", self.id(), limits::STREAMS);
            Failure::new(code::BUSY, full)
        })?;
        let opening = lease_ended.run_until_cancelled(self.driver.clone().open_stream());
        Ok(Opened {
            endpoint: opening.await.ok_or_else(stale)??,
            lease_ended,
            _place,
        })
    }

    /// Ends a quarantine.
    pub(crate) fn clear(&self) {
        self.driver.clear();
    }

    pub(crate) fn has_stream(&self) -> bool {
        self.driver.description().is_ok_and(|it| it.has_stream)
    }
}
