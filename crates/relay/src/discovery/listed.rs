//! The operator's static list. An entry names a place; its hello says which device is there.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::devices::Device;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{Sighting, Source};
use crate::bmahs::connection::{Connection, Problem};
use crate::bmahs::word;
use crate::hub::Hub;
use crate::unit::Unit;

const RETRY_MIN: Duration = Duration::from_millis(250);
const RETRY_MAX: Duration = Duration::from_secs(5);

/// What it returns is ready once each entry has been tried.
pub fn start(hub: &Arc<Hub>, entries: Vec<String>) -> impl Future<Output = ()> + use<> {
    let (untried, mut all_tried) = mpsc::channel::<()>(1);
    for entry in entries {
        hub.spawn(follow(hub.clone(), entry, untried.clone()));
    }
    async move { all_tried.recv().await.unwrap_or_default() }
}

async fn follow(hub: Arc<Hub>, entry: String, untried: mpsc::Sender<()>) {
    let mut looks = hub.looks.subscribe();
    let (mut untried, mut retry, mut last_problem) = (Some(untried), RETRY_MIN, None);
    loop {
        let found = Box::pin(find(&hub, &entry)).await;
        untried.take();
        match found {
            Ok((unit, address)) => {
                (retry, last_problem) = (RETRY_MAX, None);
                // The device's own task looks after it until it stops answering there.
                while unit.is_online_at(address) {
                    retry = RETRY_MIN;
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
            Err(problem) => {
                if last_problem.as_ref() != Some(&problem) {
                    tracing::warn!("no device at tcp://{entry}: {problem}");
                }
                (retry, last_problem) = (RETRY_MAX.min(retry * 2), Some(problem));
            }
        }
        let _ = timeout(retry, looks.changed()).await;
    }
}

async fn find(hub: &Arc<Hub>, entry: &str) -> Result<(Arc<Unit>, SocketAddr), Problem> {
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
                let unit = hub.sight(&sighting).ok_or("the relay has stopped")?;
                unit.adopt(connection, hello).await;
                return Ok((unit, address));
            }
            Ok(_) => problem = "its id is not 1 to 63 letters, digits and hyphens".to_owned(),
            Err(found) => problem = found,
        }
    }
    Err(problem)
}
