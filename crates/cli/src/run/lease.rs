//! Takes, renews and gives up the lease of a run, on paths and locks or on devices.

use std::time::{Duration, Instant, SystemTime};

use leasehold_api::devices::{BmahsOccupy, BmahsRelease, Occupied, OccupyArgs, ReleaseDeviceArgs};
use leasehold_api::leases::{ClaimArgs, Granted, Renew, Renewed};
use leasehold_api::{Empty, Outcome, Status};
use leasehold_client::server::unavailable;
use leasehold_client::settings::Settings;
use leasehold_client::{AgentName, Client};
use leasehold_protect::tracker;
use leasehold_runtime::Local;
use tokio::time::timeout;

use crate::call::{quietly, without_inbox};
use crate::wait::Wait;

/// How long a run that has ended waits for its devices to be freed.
const RELEASE_LIMIT: Duration = Duration::from_secs(10);

pub enum Wanted {
    Claim(ClaimArgs),
    Devices(OccupyArgs),
}

/// The agent that holds the lease for one run.
pub struct Holder {
    client: Client,
    local: Local,
    wanted: Wanted,
    has_devices: bool,
}

/// A lease that has been granted, and confirmed by a first renewal.
pub struct Lease<'a> {
    holder: &'a Holder,
    fence: u64,
    pub ttl: Duration,
    pub first_renewal: Sent,
    /// The environment variables that tell the command of its lease.
    pub variables: [(&'static str, String); 2],
}

impl Holder {
    pub fn new(settings: Settings, name: String, wanted: Wanted) -> Self {
        let local = settings.local.clone();
        let client = match wanted {
            Wanted::Claim(_) => Client::connected(settings, AgentName::MadeUp(name), tracker()),
            // This lease is bound to no connection, so the command can use the same name.
            Wanted::Devices(_) => Client::brief(settings, name, tracker()),
        };
        Self {
            client,
            local,
            wanted,
            has_devices: false,
        }
    }

    pub async fn acquire(&mut self, wait: &Wait) -> Result<Lease<'_>, Outcome> {
        let (fence, variable) = match &self.wanted {
            Wanted::Claim(args) => {
                let outcome = wait
                    .claim(&self.client, args.clone(), &without_inbox())
                    .await;
                let grant: Granted = outcome.reply()?;
                let id = grant
                    .claim_id
                    .ok_or_else(|| unavailable("the grant names no lease"))?;
                (grant.fence, ("LEASEHOLD_CLAIM_ID", id))
            }
            Wanted::Devices(args) => {
                let outcome = wait.occupy(&self.client, args.clone()).await;
                self.has_devices = outcome.is_ok();
                let grant: Occupied = outcome.reply()?;
                (
                    grant.fence,
                    ("LEASEHOLD_AGENT", self.client.name().to_owned()),
                )
            }
        };
        // The claim may have been sent long ago, so a renewal starts the count.
        let first_renewal = Sent::now();
        let ttl = self.renew(fence).await?;
        Ok(Lease {
            holder: self,
            fence,
            ttl,
            first_renewal,
            variables: [variable, ("LEASEHOLD_FENCE", fence.to_string())],
        })
    }

    /// Returns how long the lease now lasts.
    async fn renew(&self, fence: u64) -> Result<Duration, Outcome> {
        let expiry = match &self.wanted {
            Wanted::Claim(_) => {
                let outcome = quietly::<Renew>(&self.client, &Empty {}).await;
                outcome.reply::<Renewed>()?.expiry
            }
            Wanted::Devices(args) => {
                let occupied: Occupied = self.client.call::<BmahsOccupy>(args).await.reply()?;
                // Occupying a device that was lost meanwhile succeeds, but under another fence.
                if occupied.fence != fence {
                    return Err(Outcome::failure(Status::NotFound, "The lease had ended."));
                }
                occupied.deadline.expiry
            }
        };
        Ok(Duration::from_secs(expiry.expires_in_secs))
    }

    /// Gives up the lease. One on paths or locks ends with the client's connection.
    pub async fn close(self) {
        if self.has_devices {
            let all = ReleaseDeviceArgs::default();
            let _ = timeout(RELEASE_LIMIT, self.client.call::<BmahsRelease>(&all)).await;
        }
        self.client.close().await;
    }
}

impl Lease<'_> {
    pub async fn renew(&self) -> Result<Duration, Outcome> {
        self.holder.renew(self.fence).await
    }

    /// The process of the local server, which must outlive a command that started it.
    pub fn server_pid(&self) -> Option<u32> {
        self.holder.local.last_pid()
    }
}

/// When a confirmed renewal was sent. The server counted from a later moment, so the lease lasts
/// at least its length from here.
#[derive(Clone, Copy)]
pub struct Sent(Instant, SystemTime);

impl Sent {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    /// One clock stands still while the machine sleeps, and the other can be set back.
    pub fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}
