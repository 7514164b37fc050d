//! Sends an agent's device calls straight to the relay, while it has a ticket for the device.

use std::collections::HashMap;
use std::sync::Mutex;

use leasehold_protocol::Outcome;
use leasehold_protocol::devices::{Ticket, Work, code, results};
use leasehold_relay::direct;

use super::locked;

/// Tickets of leases that ended unnoticed pile up until then.
const TICKETS_MAX: usize = 4_096;

/// An agent, and a device's id or a name that the server has taken to mean it.
type Holder = (String, String);
/// A lease's fence and its ticket. The ticket is `None` if the relay could not be reached, so that
/// later calls do not wait for it again.
type Known = (u64, Option<Ticket>);

pub struct Direct {
    client: direct::Client,
    tickets: Mutex<HashMap<Holder, Known>>,
}

impl Direct {
    pub fn new() -> Self {
        Self { client: direct::Client::new(), tickets: Mutex::default() }
    }

    /// `None` if the work was certainly not run, and should go through the server.
    pub async fn call(&self, agent: &str, device: &str, work: &Work) -> Option<Outcome> {
        let key = (agent.to_owned(), device.to_lowercase());
        let ticket = locked(&self.tickets).get(&key)?.1.clone()?;
        match self.client.call(&ticket, work.clone()).await {
            Ok(Err(failure)) if failure.code == code::STALE_FENCE && !failure.from_device => {
                drop(locked(&self.tickets).remove(&key))
            }
            Ok(answer) => return Some(results::of_answer(&ticket.device, work.name(), answer).with("via", "direct")),
            Err(_) => drop(locked(&self.tickets).insert(key, (ticket.fence, None))),
        }
        None
    }

    /// Takes the tickets out of a result, before anyone sees it. `typed` is the device as it was named.
    pub fn learn(&self, agent: &str, typed: Option<&str>, outcome: &mut Outcome) {
        let given: Vec<Ticket> = outcome
            .0
            .shift_remove(results::TICKETS)
            .and_then(|tickets| serde_json::from_value(tickets).ok())
            .unwrap_or_default();
        let mut tickets = locked(&self.tickets);
        if tickets.len() > TICKETS_MAX {
            tickets.clear();
        }
        if let Some(released) = outcome.get("released").as_array() {
            tickets.retain(|(holder, _), (_, ticket)| {
                holder != agent
                    || ticket.as_ref().is_some_and(|ticket| !released.contains(&ticket.device.as_str().into()))
            });
        }
        for ticket in &given {
            for name in [ticket.device.as_str()].into_iter().chain(typed.filter(|_| given.len() == 1)) {
                let key = (agent.to_owned(), name.to_lowercase());
                // Occupying again is a good moment to try an unreachable relay again.
                if outcome.get("action") == "occupy"
                    || tickets.get(&key).is_none_or(|(fence, _)| *fence != ticket.fence)
                {
                    tickets.insert(key, (ticket.fence, Some(ticket.clone())));
                }
            }
        }
    }
}
