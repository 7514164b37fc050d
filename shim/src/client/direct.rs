//! Sends an agent's device calls straight to the relay, while it has a ticket for the device.

use std::collections::HashMap;
use std::sync::Mutex;

use leasehold_api::devices::{Ticket, Work, code, results};
use leasehold_api::{Outcome, Status};
use leasehold_relay::direct;

use super::locked;

/// Tickets of leases that ended unnoticed pile up until then.
const TICKETS_MAX: usize = 4_096;

/// An agent, and a device's id or a name that the server has taken to mean it.
type Holder = (String, String);

pub struct Direct {
    client: direct::Client,
    tickets: Mutex<HashMap<Holder, Ticket>>,
}

impl Direct {
    pub fn new() -> Self {
        Self {
            client: direct::Client::new(),
            tickets: Mutex::default(),
        }
    }

    /// `None` if the work was certainly not run, and should go through the server.
    pub async fn call(&self, agent: &str, device: &str, work: &Work) -> Option<Outcome> {
        let key = (agent.to_owned(), device.to_lowercase());
        let ticket = locked(&self.tickets).get(&key)?.clone();
        match self.client.call(&ticket, work.clone()).await {
            Ok(Err(failure)) if failure.code == code::STALE_FENCE && !failure.from_device => {
                drop(locked(&self.tickets).remove(&key))
            }
            Ok(answer) => {
                return Some(
                    results::of_answer(&ticket.device, work.name(), answer).with("via", "direct"),
                );
            }
            // The ticket stays, for a relay that is only restarting.
            Err(_) => {}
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
        let device = outcome.get("device").as_str();
        let is_over = |ticket: &Ticket| {
            let is_unleased = outcome.status() == Status::Ok
                && device == Some(&ticket.device)
                && given.is_empty();
            is_unleased
                || outcome
                    .get("released")
                    .as_array()
                    .is_some_and(|all| all.contains(&ticket.device.as_str().into()))
        };
        tickets.retain(|(holder, _), ticket| holder != agent || !is_over(ticket));
        for ticket in &given {
            // A call for several devices does not say which of them `typed` meant.
            for name in [ticket.device.as_str()]
                .into_iter()
                .chain(typed.filter(|_| device == Some(&ticket.device)))
            {
                tickets.insert((agent.to_owned(), name.to_lowercase()), ticket.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The names that have a ticket after this result.
    fn learn(direct: &Direct, typed: &str, result: Value) -> Vec<String> {
        direct.learn(
            "a",
            Some(typed),
            &mut Outcome(result.as_object().unwrap().clone()),
        );
        let mut names: Vec<String> = locked(&direct.tickets)
            .keys()
            .map(|(_, name)| name.clone())
            .collect();
        names.sort();
        names
    }

    #[test]
    fn a_name_leads_only_to_its_own_devices_ticket_and_only_while_it_is_leased() {
        let (direct, tickets) = (
            Direct::new(),
            json!([{"addresses": [], "device": "fan", "fence": 1, "secret": "s"}]),
        );
        assert_eq!(
            learn(
                &direct,
                "lamp",
                json!({"status": "ok", "occupied": ["lamp", "fan"], "tickets": tickets})
            ),
            ["fan"]
        );
        assert_eq!(
            learn(
                &direct,
                "Attic",
                json!({"status": "ok", "device": "fan", "tickets": tickets})
            ),
            ["attic", "fan"]
        );
        assert_eq!(
            learn(
                &direct,
                "fan",
                json!({"status": "unavailable", "device": "fan"})
            )
            .len(),
            2
        );
        assert_eq!(
            learn(&direct, "fan", json!({"status": "ok", "device": "fan"})).len(),
            0
        );
    }
}
