//! Sends an agent's device calls straight to the relay, while it has a ticket for the device.

use std::collections::HashMap;
use std::sync::Mutex;

use leasehold_api::Outcome;
use leasehold_api::devices::{Ticket, Tickets, Work, code, results};
use leasehold_relay::direct;
use serde::Deserialize;

use super::locked;

/// Tickets pile up when their leases end unnoticed. Beyond this many, all are forgotten.
const TICKETS_MAX: usize = 4_096;

/// An agent, and a device's id or a name that the server has taken to mean it.
type Holder = (String, String);

/// The devices that a result is about. Which of these fields it has depends on the tool.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Subject {
    device: Option<String>,
    released: Vec<String>,
}

pub(super) struct Direct {
    pub client: direct::Client,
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
        let holder = (agent.to_owned(), device.to_lowercase());
        let ticket = locked(&self.tickets).get(&holder)?.clone();
        match self.client.call(&ticket, work.clone()).await {
            Ok(Err(failure)) if failure.code == code::STALE_FENCE && !failure.from_device => {
                locked(&self.tickets).remove(&holder);
            }
            Ok(answer) => {
                return Some(results::of_direct_answer(
                    &ticket.device,
                    work.name(),
                    answer,
                ));
            }
            // The ticket stays, for a relay that is only restarting.
            Err(_) => {}
        }
        None
    }

    /// Takes the tickets out of a result, before anyone sees it. `typed` is the device as it was
    /// named.
    pub fn take_tickets(
        &self,
        agent: &str,
        typed: Option<&str>,
        outcome: &mut Outcome,
    ) -> Vec<Ticket> {
        let given = Tickets::take_from(outcome);
        let subject: Subject = outcome.part().unwrap_or_default();
        let mut tickets = locked(&self.tickets);
        if tickets.len() > TICKETS_MAX {
            tickets.clear();
        }
        let device = subject.device.as_ref();
        let is_over = |ticket: &Ticket| {
            let is_unleased = outcome.is_ok() && device == Some(&ticket.device) && given.is_empty();
            is_unleased || subject.released.contains(&ticket.device)
        };
        tickets.retain(|(holder, _), ticket| holder != agent || !is_over(ticket));
        for ticket in &given {
            let holder = |name: &str| (agent.to_owned(), name.to_lowercase());
            tickets.insert(holder(&ticket.device), ticket.clone());
            // A call for several devices does not say which of them `typed` meant.
            if let Some(typed) = typed
                && device == Some(&ticket.device)
            {
                tickets.insert(holder(typed), ticket.clone());
            }
        }
        given
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The names that have a ticket after this result.
    fn learn(direct: &Direct, typed: &str, result: Value) -> Vec<String> {
        direct.take_tickets(
            "a",
            Some(typed),
            &mut Outcome::from(result.as_object().unwrap().clone()),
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
        let direct = Direct::new();
        let tickets = json!([{"addresses": [], "device": "fan", "fence": 1, "secret": "s"}]);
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
