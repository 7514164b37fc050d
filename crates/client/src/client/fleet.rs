//! Follows a tenant's devices. All of its shims share one fleet, and most tenants have no device,
//! so a shim connects only once there is a sign of one.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::arguments::to_object;
use leasehold_api::devices::{BmahsDevices, DevicePage, DevicesArgs};
use leasehold_api::wire::{Call, FLEET};
use leasehold_api::{Outcome, Status, Tool};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{Client, Project};
use crate::link::{Link, jittered};
use crate::server::{Server, unavailable};

/// How often a fleet with no devices is asked again.
const ASK_EVERY: Duration = Duration::from_secs(60 * 60);
/// Over HTTP nothing announces a change, so the devices are listed this often.
const LIST_EVERY: Duration = Duration::from_secs(10 * 60);
/// For what costs no request.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Tells the shims on this machine that devices are about to appear.
pub fn announce_relay(home: &Path) {
    // Without it, they find the devices when they next ask.
    let _ = leasehold_runtime::create_private_dir(home)
        .and_then(|()| leasehold_runtime::write_private(&announcement(home), ""));
}

fn announcement(home: &Path) -> PathBuf {
    home.join("relay.started")
}

pub struct FleetWatch {
    fleet: Arc<Project>,
    changes: watch::Receiver<()>,
}

impl FleetWatch {
    /// Lists as no agent, so it counts as nobody's activity and takes nobody's reports. It never
    /// starts a local server.
    pub async fn list(&self, args: &DevicesArgs) -> Outcome {
        list(&self.fleet, args).await
    }

    /// Returns when the devices may have changed.
    pub async fn changed(&mut self) {
        while timeout(jittered(LIST_EVERY), self.changes.changed())
            .await
            .is_err()
        {
            if !self.fleet.link.has_socket().await {
                return;
            }
        }
    }
}

impl Client {
    /// Waits until the tenant seems to have devices, and stays connected to its fleet from then on.
    pub async fn watch_fleet(&self) -> Option<FleetWatch> {
        let named = self.checkouts.select(None).ok()?.server.clone();
        let server = Server::choose(&self.settings, named.as_deref()).ok()?;
        tokio::select! {
            () = self.uses_devices.cancelled() => {}
            () = self.await_relay() => {}
            () = self.await_devices(server) => {}
        }
        let fleet = self.project(named.as_deref(), FLEET).ok()?;
        let changes = fleet.link.changes();
        fleet.link.stay_connected();
        Some(FleetWatch { fleet, changes })
    }

    async fn await_relay(&self) {
        let file = announcement(self.home());
        let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
        while age().is_none_or(|age| age > ASK_EVERY) {
            sleep(LOOK_EVERY).await;
        }
    }

    /// Asks with single requests, which leave no socket open and no session stored.
    async fn await_devices(&self, server: Server) {
        let settings = self.settings.clone().for_one_call();
        let mut retry = LOOK_EVERY;
        loop {
            let link = Link::new(server.clone(), FLEET.to_owned(), None, &settings);
            let fleet = Project::new(link, String::new(), false);
            if matches!(server, Server::Local { .. }) && !fleet.is_up().await {
                sleep(LOOK_EVERY).await;
                continue;
            }
            let listing = list(&fleet, &DevicesArgs::default()).await;
            drop(fleet);
            let pause = match listing.reply::<DevicePage>() {
                Ok(page) if page.total > 0 || !page.relays.is_empty() => return,
                Err(failure) if failure.status() == Status::Unavailable => {
                    retry = (retry * 2).min(LIST_EVERY);
                    retry
                }
                _ => ASK_EVERY,
            };
            sleep(jittered(pause)).await;
        }
    }
}

async fn list(fleet: &Project, args: &DevicesArgs) -> Outcome {
    if !fleet.is_up().await {
        return unavailable("the server is not running");
    }
    let call = Call {
        tool: BmahsDevices::NAME.to_owned(),
        args: to_object(args),
        ..Call::default()
    };
    fleet.call_unattended(call).await
}
