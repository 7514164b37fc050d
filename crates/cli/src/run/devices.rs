//! Takes, renews and gives up a run's lease on devices and resources.

use std::cell::Cell;
use std::time::Duration;

use leasehold_api::devices::{BmahsOccupy, BmahsRelease, Occupied, OccupyArgs, ReleaseDeviceArgs};
use leasehold_api::text::counted;
use leasehold_api::{Outcome, Status};
use leasehold_client::Client;
use leasehold_client::settings::Settings;
use leasehold_protect::tracker;
use tokio::time::timeout;

use super::lease::Variables;
use crate::arguments::integer;
use crate::wait::Wait;

/// How long a run that has ended waits for its devices to be freed.
const RELEASE_LIMIT: Duration = Duration::from_secs(10);
/// How long it first waits for the bytes that its command has written to arrive.
const DRAIN_LIMIT: Duration = Duration::from_secs(15);

pub struct Devices {
    /// Its lease is bound to no connection, so the command can use the same name.
    client: Client,
    args: OccupyArgs,
    grant: Option<Occupied>,
    is_at_cap: Cell<bool>,
}

impl Devices {
    pub fn new(settings: &Settings, name: String, args: OccupyArgs) -> Self {
        Self {
            client: Client::brief(settings.clone(), name, tracker()).with_streams(),
            args,
            grant: None,
            is_at_cap: Cell::new(false),
        }
    }

    pub async fn take(&mut self, wait: &Wait) -> Result<Variables, Outcome> {
        let grant: Occupied = wait.occupy(&self.client, self.args.clone()).await.reply()?;
        let mut grant = self.grant.insert(grant).clone();
        // A result that had to be sent again comes without addresses.
        if grant.cap_in_secs.is_some() && grant.addresses.address.is_none() {
            grant = self.extend().await?;
        }
        let mut variables = vec![
            ("AGENT".to_owned(), self.client.name().to_owned()),
            ("DEVICE".to_owned(), grant.occupied.join(",")),
            ("FENCE".to_owned(), grant.fence.to_string()),
            ("DEVICE_FENCE".to_owned(), grant.fence.to_string()),
        ];
        if let Some(address) = &grant.addresses.address {
            let (host, port) = address.rsplit_once(':').unwrap_or_default();
            let parts = [
                ("ADDRESS", address.as_str()),
                ("HOST", host),
                ("PORT", port),
            ];
            variables.extend(parts.map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
        for (device, address) in grant.addresses.addresses {
            let device = device.to_ascii_uppercase().replace('-', "_");
            variables.push((format!("ADDRESS_{device}"), address));
        }
        let named = |(name, value)| (format!("LEASEHOLD_{name}"), value);
        Ok(variables.into_iter().map(named).collect())
    }

    async fn extend(&self) -> Result<Occupied, Outcome> {
        let ended = || Outcome::failure(Status::NotFound, "The lease had ended.");
        let grant = self.grant.as_ref().ok_or_else(ended)?;
        let args = OccupyArgs {
            devices: Some(grant.occupied.clone()),
            ttl: self.args.ttl,
            // A server that has no resources may be too old for this argument.
            fence: grant.cap_in_secs.map(|_| integer(grant.fence)),
            ..OccupyArgs::default()
        };
        let occupied: Occupied = self.client.call::<BmahsOccupy>(&args).await.reply()?;
        // Occupying a device that was lost meanwhile succeeds, but under another fence.
        if occupied.fence != grant.fence {
            return Err(ended());
        }
        Ok(occupied)
    }

    /// Returns how long the lease now lasts.
    pub async fn renew(&self) -> Result<Duration, Outcome> {
        let occupied = self.extend().await?;
        let secs = occupied.deadline.expiry.expires_in_secs;
        self.is_at_cap
            .set(occupied.cap_in_secs.is_some_and(|cap| cap <= secs));
        Ok(Duration::from_secs(secs))
    }

    pub fn is_at_cap(&self) -> bool {
        self.is_at_cap.get()
    }

    pub async fn release(&mut self) {
        if self.grant.take().is_some() {
            if let open @ 1.. = self.client.drain_streams(DRAIN_LIMIT).await {
                let open = counted(open as u64, "open connection");
                eprintln!(
                    "leasehold: the command has ended, so this cuts {open}; the last bytes may be lost"
                );
            }
            let all = ReleaseDeviceArgs::default();
            let _ = timeout(RELEASE_LIMIT, self.client.call::<BmahsRelease>(&all)).await;
        }
    }
}
