//! Takes, renews and gives up the lease of a run, on paths and locks or on devices.

use std::time::{Duration, Instant, SystemTime};

use leasehold_api::devices::{BmahsOccupy, BmahsRelease, Occupied, OccupyArgs, ReleaseDeviceArgs};
use leasehold_api::leases::{Claim, ClaimArgs, Granted, News, Renew, Renewed};
use leasehold_api::{Empty, Outcome, Status, text};
use leasehold_client::server::unavailable;
use leasehold_client::settings::{self, Settings};
use leasehold_client::{AgentName, Client};
use leasehold_protect::tracker;
use leasehold_runtime::Local;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::borrow::{self, Outer};
use crate::call::{control, quietly, without_inbox};
use crate::wait::Wait;

/// How long a run that has ended waits for its devices to be freed.
const RELEASE_LIMIT: Duration = Duration::from_secs(10);

/// How soon the end of a sleep is noticed.
const LOOK_EVERY: Duration = Duration::from_millis(100);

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
    /// Acts as whoever started the run.
    caller: Client,
    borrowed: Vec<Outer>,
}

/// A lease that has been granted, and confirmed by a first renewal.
pub struct Lease<'a> {
    holder: &'a Holder,
    fence: u64,
    pub ttl: Duration,
    pub first_renewal: Sent,
    /// The environment variables that tell the command of its lease.
    pub variables: Vec<(&'static str, String)>,
}

impl Holder {
    pub fn new(settings: Settings, name: String, caller: String, wanted: Wanted) -> Self {
        let local = settings.local.clone();
        let caller = Client::brief(settings.clone(), caller, tracker());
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
            caller,
            borrowed: Vec::new(),
        }
    }

    pub async fn acquire(&mut self, wait: &Wait) -> Result<Lease<'_>, Outcome> {
        loop {
            let (fence, variables) = self.take(wait).await?;
            // The claim may have been sent long ago, so a renewal starts the count.
            let first_renewal = Sent::now();
            match self.renew(fence).await {
                // It was granted while this process slept, and has run out since.
                Err(ended)
                    if ended.status() == Status::NotFound
                        && self.borrowed.is_empty()
                        && wait.has_time_left() => {}
                ttl => {
                    return Ok(Lease {
                        holder: self,
                        fence,
                        ttl: ttl?,
                        first_renewal,
                        variables,
                    });
                }
            }
        }
    }

    /// Returns the fence that the command works under, and all its variables.
    async fn take(&mut self, wait: &Wait) -> Result<(u64, Vec<(&'static str, String)>), Outcome> {
        let (fence, mut variables) = match &self.wanted {
            Wanted::Claim(args) => self.claim(args.clone(), wait).await?,
            Wanted::Devices(args) => {
                let outcome = wait.occupy(&self.client, args.clone()).await;
                self.has_devices = outcome.is_ok();
                let grant: Occupied = outcome.reply()?;
                let agent = ("LEASEHOLD_AGENT", self.client.name().to_owned());
                (grant.fence, vec![agent])
            }
        };
        variables.push(("LEASEHOLD_FENCE", fence.to_string()));
        Ok((fence, variables))
    }

    /// Returns the fence that the command works under, and its other variables.
    async fn claim(
        &mut self,
        mut args: ClaimArgs,
        wait: &Wait,
    ) -> Result<(u64, Vec<(&'static str, String)>), Outcome> {
        let mut ids = settings::leases_of_run();
        for id in &ids {
            self.borrow(id, true, &mut args).await?;
        }
        let common = without_inbox();
        let outcome = loop {
            let control = control(CancellationToken::new());
            let outcome = self.client.call_as::<Claim>(&args, &common, &control).await;
            if outcome.status() != Status::Conflict {
                break outcome;
            }
            let own = borrow::own_leases(&outcome, self.caller.name());
            let Some(id) = own.into_iter().find(|id| !ids.contains(id)) else {
                break wait.claim(&self.client, args.clone(), &common).await;
            };
            self.borrow(&id, false, &mut args).await?;
            ids.push(id);
        };
        let grant: Granted = outcome.reply()?;
        let id = grant
            .claim_id
            .ok_or_else(|| unavailable("the grant names no lease"))?;
        ids.push(id.clone());
        // A higher fence of its own would shut the lender out of whatever checks fences.
        let has_only_borrowed = args.paths.iter().chain(&args.locks).flatten().count() == 1;
        let (id, fence) = match self.borrowed.first() {
            Some(Outer { lease, .. }) if has_only_borrowed => {
                (lease.claim_id.clone(), lease.lease.fence)
            }
            _ => (id, grant.fence),
        };
        let variables = vec![
            ("LEASEHOLD_CLAIM_ID", id),
            (settings::RUN_VARIABLE, ids.join(" ")),
        ];
        Ok((fence, variables))
    }

    async fn borrow(
        &mut self,
        id: &str,
        is_of_run: bool,
        args: &mut ClaimArgs,
    ) -> Result<(), Outcome> {
        if let Some(outer) = Outer::find(&self.client, id, is_of_run).await
            && outer.lend(&self.client, args)?
        {
            self.borrowed.push(outer);
        }
        Ok(())
    }

    /// Returns the least time that a borrowed claim has left. An enclosing run's lease sets no
    /// limit, since that run stops this one in time.
    async fn renew_borrowed(&self) -> Result<Duration, Outcome> {
        if self.borrowed.iter().any(|outer| !outer.is_of_run) {
            // The caller is waiting for this command, so it cannot renew its claim itself.
            let renewal = quietly::<Renew>(&self.caller, &Empty {}).await;
            if renewal
                .part::<News>()
                .is_some_and(|news| !news.lost.is_empty())
            {
                eprintln!("{}", text::details(&renewal).join("\n"));
            }
        }
        let mut least = Duration::MAX;
        for outer in &self.borrowed {
            let left_secs = outer
                .check(&self.client)
                .await?
                .lease
                .expiry
                .expires_in_secs;
            if !outer.is_of_run {
                least = least.min(Duration::from_secs(left_secs));
            }
        }
        Ok(least)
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
        Ok(Duration::from_secs(expiry.expires_in_secs).min(self.renew_borrowed().await?))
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
