//! What an occupy is answered with.

use leasehold_api::devices::results;
use leasehold_api::{Outcome, time};
use leasehold_core::{Party, Refusal};

use super::key;
use super::records::Hold;
use crate::tools::View;

impl View<'_> {
    pub(super) fn occupancy(self, party: &Party, devices: &[String]) -> Outcome {
        let holds = || devices.iter().filter_map(|device| self.hold(device));
        let outcome = results::success()
            .with("action", "occupy")
            .with_some(
                "device",
                devices.first().filter(|_| devices.len() == 1).cloned(),
            )
            .with("occupied", devices)
            .with("holder", self.name(&party.agent))
            .with("busy", true);
        self.with_deadline(outcome, holds().min_by_key(|hold| hold.until))
            .with_some("fence", holds().map(|hold| hold.fence).max())
    }

    pub(super) fn with_deadline(self, outcome: Outcome, hold: Option<&Hold>) -> Outcome {
        let Some(hold) = hold else { return outcome };
        outcome
            .with("until", hold.until / 1_000)
            .with("expires_at", time::format(hold.until))
            .with("expires_in_secs", time::secs_between(self.now, hold.until))
    }

    pub(super) fn occupied(self, mut refusal: Refusal) -> Outcome {
        for conflict in &mut refusal.conflicts {
            // Past its deadline, a lease that its relay has not ended blocks for the margin too.
            let hold = self
                .state
                .fleet
                .holds
                .get(&key(conflict.held.as_str()))
                .filter(|hold| hold.is_live(self.now));
            conflict.expires_at = hold.map_or(conflict.expires_at, |hold| hold.until);
        }
        let first = refusal.conflicts.first();
        let holder = first.map(|conflict| self.name(&conflict.holder.agent));
        let message = match (holder, refusal.deadlock.is_empty()) {
            (_, false) => "Nothing was occupied: waiting would be a deadlock. Release your devices, then occupy all that you need in one call.".to_owned(),
            (Some(holder), _) => format!("Nothing was occupied: {holder} holds it. Use another device, or give `wait_secs` to queue."),
            (None, _) => "Nothing was occupied: an earlier waiter comes first. Give `wait_secs` to queue.".to_owned(),
        };
        self.refusal(message, &refusal)
            .with_some("device", first.map(|conflict| conflict.held.as_str()))
            .with_some("holder", holder)
            .with_some("until", first.map(|conflict| conflict.expires_at / 1_000))
    }
}
