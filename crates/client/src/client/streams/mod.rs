//! The loopback addresses at which a holder's programs reach the resources that it has leased.

mod forwarder;
mod local_user;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use leasehold_api::Outcome;
use leasehold_api::devices::{Addresses, DevicesReleased, Occupied, Ticket};
use leasehold_api::outcome::Note;
use leasehold_api::text::printable;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use self::forwarder::{Forwarder, Times};
use super::locked;
use super::tracking::Caller;

/// Warnings that wait for one agent's next result.
const WARNINGS_MAX: usize = 8;

/// An agent and a device.
type Holding = (String, String);

#[derive(Default)]
pub(super) struct Streams {
    open: Mutex<HashMap<Holding, Listening>>,
    /// By agent.
    warnings: Arc<Mutex<HashMap<String, Vec<String>>>>,
    connections: TaskTracker,
}

/// Dropping it closes the address.
struct Listening {
    fence: u64,
    address: SocketAddr,
    times: watch::Sender<Times>,
}

impl Streams {
    /// Opens and closes addresses as a device tool's result calls for, and adds them to it.
    pub async fn follow(
        &self,
        caller: Caller<'_>,
        tickets: &[Ticket],
        outcome: Outcome,
    ) -> Outcome {
        let holding = |device: &String| (caller.agent.to_owned(), device.clone());
        locked(&self.open).retain(|_, listening| !listening.times.is_closed());
        if let Ok(reply) = outcome.reply::<DevicesReleased>() {
            let released = Vec::from_iter(reply.released.iter().map(holding));
            locked(&self.open).retain(|holding, _| !released.contains(holding));
        }
        let Ok(occupied) = outcome.reply::<Occupied>() else {
            return outcome;
        };
        let mut addresses = BTreeMap::new();
        for ticket in tickets.iter().filter(|ticket| ticket.has_stream) {
            match self.listen(caller, ticket, Times::of(&occupied)).await {
                Ok(address) => addresses.insert(ticket.device.clone(), address.to_string()),
                Err(error) => {
                    let note = format!("No local port could be opened for it: {error}.");
                    return outcome.replace(&Note { note: Some(note) });
                }
            };
        }
        let first = occupied.occupied.iter().find_map(|it| addresses.get(it));
        outcome.replace(&Addresses {
            address: first.cloned(),
            addresses,
        })
    }

    /// Returns how many connections are still open after `limit`.
    pub async fn drain(&self, limit: Duration) -> usize {
        if locked(&self.open).is_empty() {
            return 0;
        }
        // A connection that has just been made may not have been accepted yet.
        sleep(Duration::from_millis(20)).await;
        self.connections.close();
        let _ = timeout(limit, self.connections.wait()).await;
        self.connections.len()
    }

    async fn listen(
        &self,
        caller: Caller<'_>,
        ticket: &Ticket,
        times: Times,
    ) -> io::Result<SocketAddr> {
        let holding = (caller.agent.to_owned(), ticket.device.clone());
        if let Some(known) = locked(&self.open).get(&holding)
            && known.fence == ticket.fence
        {
            known.times.send_replace(times);
            return Ok(known.address);
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let (times, updates) = watch::channel(times);
        let forwarder = Forwarder {
            fleet: caller.project.clone(),
            direct: caller.client.direct.client.clone(),
            agent: caller.agent.to_owned(),
            ticket: ticket.clone(),
            warn: self.warner(caller),
            connections: self.connections.clone(),
        };
        tokio::spawn(Arc::new(forwarder).serve(listener, updates));
        let fence = ticket.fence;
        locked(&self.open).insert(
            holding,
            Listening {
                fence,
                address,
                times,
            },
        );
        Ok(address)
    }

    /// A person reads stderr. A model hears from its next hook, or else in its next result.
    fn warner(&self, caller: Caller<'_>) -> Box<dyn Fn(&str) + Send + Sync> {
        let is_for_model = caller.client.is_connected();
        let (home, tell) = (
            caller.client.home().to_owned(),
            caller.client.tracker.warner(),
        );
        let (speaker, agent) = (caller.control.speaker.clone(), caller.agent.to_owned());
        let warnings = self.warnings.clone();
        Box::new(move |warning| {
            let warning = printable(warning);
            eprintln!("leasehold: {warning}");
            match &speaker {
                _ if !is_for_model => {}
                Some(speaker) => tell(&home, speaker, &warning),
                None => {
                    let mut warnings = locked(&warnings);
                    let waiting = warnings.entry(agent.clone()).or_default();
                    if waiting.len() < WARNINGS_MAX && !waiting.contains(&warning) {
                        waiting.push(warning);
                    }
                }
            }
        })
    }

    pub fn add_warnings(&self, agent: &str, outcome: Outcome) -> Outcome {
        let Some(mut notes) = locked(&self.warnings).remove(agent) else {
            return outcome;
        };
        notes.extend(outcome.part::<Note>().and_then(|it| it.note));
        let note = Some(notes.join(" "));
        outcome.replace(&Note { note })
    }
}
