//! All that one run holds: a claim, devices, or both.

use std::time::{Duration, Instant, SystemTime};

use leasehold_api::{Outcome, Status};
use leasehold_runtime::Local;
use tokio::time::sleep;

use super::claims::Claims;
use super::devices::Devices;
use crate::wait::Wait;

/// How soon the end of a sleep is noticed.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// How often a claim is renewed while its run waits for devices. Its length is at least 10 s then.
const RENEW_EVERY: Duration = Duration::from_secs(3);

/// The environment variables that tell the command of its lease.
pub type Variables = Vec<(String, String)>;

pub struct Holder {
    pub claims: Option<Claims>,
    pub devices: Option<Devices>,
    pub local: Local,
}

/// A lease that has been granted, and confirmed by a first renewal.
pub struct Lease<'a> {
    holder: &'a Holder,
    pub ttl: Duration,
    pub first_renewal: Sent,
    pub variables: Variables,
}

impl Holder {
    pub async fn acquire(&mut self, wait: &Wait) -> Result<Lease<'_>, Outcome> {
        loop {
            let variables = self.take(wait).await?;
            // The claim may have been sent long ago, so a renewal starts the count.
            let first_renewal = Sent::now();
            match self.renew().await {
                // It was granted while this process slept, and has run out since.
                Err(ended)
                    if ended.status() == Status::NotFound
                        && !self.claims.as_ref().is_some_and(Claims::has_borrowed)
                        && wait.has_time_left() =>
                {
                    self.free_devices().await;
                }
                ttl => {
                    return Ok(Lease {
                        holder: self,
                        ttl: ttl?,
                        first_renewal,
                        variables,
                    });
                }
            }
        }
    }

    /// Every run takes its claim before its devices, so that two runs cannot deadlock over them.
    async fn take(&mut self, wait: &Wait) -> Result<Variables, Outcome> {
        let of_claims = match &mut self.claims {
            Some(claims) => claims.take(wait).await?,
            None => Variables::new(),
        };
        let Some(devices) = &mut self.devices else {
            return Ok(of_claims);
        };
        let keep_claims = async {
            loop {
                sleep(RENEW_EVERY).await;
                if let Some(claims) = &self.claims {
                    let _ = claims.renew().await;
                }
            }
        };
        let of_devices = tokio::select! {
            taken = devices.take(wait) => taken?,
            never = keep_claims => never,
        };
        // The later value of a variable counts.
        Ok([of_devices, of_claims].concat())
    }

    /// Returns how long all of it now lasts.
    async fn renew(&self) -> Result<Duration, Outcome> {
        let mut least = Duration::MAX;
        if let Some(claims) = &self.claims {
            least = claims.renew().await?;
        }
        if let Some(devices) = &self.devices {
            least = least.min(devices.renew().await?);
        }
        Ok(least)
    }

    async fn free_devices(&mut self) {
        if let Some(devices) = &mut self.devices {
            devices.release().await;
        }
    }

    pub async fn close(mut self) {
        self.free_devices().await;
        if let Some(claims) = self.claims {
            claims.close().await;
        }
    }
}

impl Lease<'_> {
    pub async fn renew(&self) -> Result<Duration, Outcome> {
        self.holder.renew().await
    }

    /// Whether a resource's lease can be renewed no further.
    pub fn is_at_cap(&self) -> bool {
        self.holder.devices.as_ref().is_some_and(Devices::is_at_cap)
    }

    /// The process of the local server, which must outlive a command that started it.
    pub fn server_pid(&self) -> Option<u32> {
        self.holder.local.last_pid()
    }
}

/// When a confirmed renewal was sent. The server counted from a later moment, so the lease lasts
/// at least its length from here.
#[derive(Clone, Copy)]
pub struct Sent(Instant, SystemTime, Duration);

impl Sent {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now(), Duration::ZERO)
    }

    /// A renewal that gave less than the full length counts as having been sent that much sooner.
    pub fn sooner_by(self, span: Duration) -> Self {
        Self(self.0, self.1, span)
    }

    /// One clock stands still while the machine sleeps, and the other can be set back.
    pub fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default()) + self.2
    }

    /// Returns once `span` has elapsed, also if the machine sleeps meanwhile.
    pub async fn until(self, span: Duration) {
        while self.elapsed() < span {
            sleep(span.saturating_sub(self.elapsed()).min(LOOK_EVERY)).await;
        }
    }
}
