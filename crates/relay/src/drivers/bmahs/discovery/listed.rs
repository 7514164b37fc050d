//! The operator's static list. An entry gives an address, and the hello there names the device.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::devices::Device;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{Discovery, Sighting, Source};
use crate::drivers::bmahs::device::BmahsDevice;
use crate::drivers::bmahs::protocol::connection::{Connection, Problem};
use crate::drivers::bmahs::protocol::word;
use crate::network;

const RETRY_MIN: Duration = Duration::from_millis(250);
const RETRY_MAX: Duration = Duration::from_secs(5);

/// Turns `tcp://` URIs into sorted `HOST:PORT` entries, without repeats.
pub fn parse(uris: &[String]) -> Result<Vec<String>, String> {
    let mut entries = Vec::new();
    for uri in uris {
        let Some(entry) = network::authority(uri).filter(|entry| is_host_and_port(entry)) else {
            return Err(format!(
                "{uri:?} is not a device address; write it as tcp://HOST:PORT"
            ));
        };
        entries.push(entry.to_owned());
    }
    entries.sort();
    entries.dedup();
    Ok(entries)
}

fn is_host_and_port(authority: &str) -> bool {
    let Some((host, port)) = authority.rsplit_once(':') else {
        return false;
    };
    let is_name = !host.is_empty()
        && host
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    port.parse::<u16>().is_ok_and(|port| port != 0)
        && (is_name || authority.parse::<SocketAddr>().is_ok())
}

/// Follows each entry in a task. The future that it returns is ready once all have been tried.
pub fn start(discovery: &Discovery, entries: &[String]) -> impl Future<Output = ()> + use<> {
    // Nothing is sent on this channel. It closes when every task has dropped its sender.
    let (untried, mut all_tried) = mpsc::channel::<()>(1);
    for entry in entries {
        let task = follow(discovery.clone(), entry.clone(), untried.clone());
        discovery.hub.spawn(task);
    }
    async move {
        all_tried.recv().await;
    }
}

async fn follow(discovery: Discovery, entry: String, untried: mpsc::Sender<()>) {
    let mut searches = discovery.driver.searches.subscribe();
    let mut untried = Some(untried);
    let mut retry = RETRY_MIN;
    let mut last_problem = None;
    loop {
        let found = Box::pin(find(&discovery, &entry)).await;
        drop(untried.take());
        match found {
            Ok((device, address)) => {
                retry = RETRY_MAX;
                last_problem = None;
                // The device's own task looks after it until it stops answering there.
                while device.is_online_at(address) {
                    retry = RETRY_MIN;
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
            Err(problem) => {
                if last_problem.as_ref() != Some(&problem) {
                    tracing::warn!("no device at tcp://{entry}: {problem}");
                }
                retry = RETRY_MAX.min(retry * 2);
                last_problem = Some(problem);
            }
        }
        let _ = timeout(retry, searches.changed()).await;
    }
}

async fn find(
    discovery: &Discovery,
    entry: &str,
) -> Result<(Arc<BmahsDevice>, SocketAddr), Problem> {
    let mut problem = "its name has no address".to_owned();
    for address in tokio::net::lookup_host(entry)
        .await
        .map_err(|_| problem.clone())?
    {
        match Connection::open(address).await {
            Ok((connection, hello)) if Device::is_valid_id(word(&hello, "id")) => {
                let id = word(&hello, "id").to_owned();
                let sighting = Sighting {
                    id,
                    address,
                    source: Source::Static,
                    life: None,
                    holder: None,
                };
                let device = discovery
                    .sight(&sighting)
                    .map_err(|refusal| refusal.to_string())?;
                device.adopt(connection, hello).await;
                return Ok((device, address));
            }
            Ok(_) => problem = "its id is not 1 to 63 letters, digits and hyphens".to_owned(),
            Err(found) => problem = found,
        }
    }
    Err(problem)
}
