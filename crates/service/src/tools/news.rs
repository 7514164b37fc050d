//! What rides along on any result: `lost`, `expiring` and `waiting_for_you`.

use leasehold_api::{Outcome, names, time};
use leasehold_core::Party;
use serde_json::Value;

use super::View;
use super::rows::{Fields, is_lock, row};
use crate::store::lapses::{Lapse, Untold};

impl View<'_> {
    pub fn with_news(self, outcome: Outcome, party: &Party, untold: &Untold) -> Outcome {
        let engine = &self.state.engine;
        let expiring = engine.ageing(party).map(|held| {
            row()
                .with("claim_id", names::claim_id(held.lease.id))
                .with_some_resources(&held.lease.resources)
                .with_expiry(self.now, held.expires_at)
        });
        let waiting = engine.waiting_for(party);
        self.with_lost(outcome, untold)
            .with_aside("expiring", engine.ageing_count(party), expiring)
            .with_aside(
                "waiting_for_you",
                waiting.len(),
                waiting.iter().map(|waiter| self.waiter(waiter)),
            )
    }

    /// A replayed grant may have rows in `lost` already. A recorded lapse says more than they do.
    fn with_lost(self, outcome: Outcome, untold: &Untold) -> Outcome {
        if untold.size == 0 {
            return outcome;
        }
        let is_recorded = |row: &&Value| {
            untold
                .lapses
                .iter()
                .flat_map(|lapse| &lapse.resources)
                .any(|resource| {
                    row.get("path")
                        .is_some_and(|path| path == resource.as_str())
                        && row.get("lock").is_some() == is_lock(resource)
                })
        };
        let replayed: Vec<Value> = outcome
            .get("lost")
            .as_array()
            .into_iter()
            .flatten()
            .filter(|row| !is_recorded(row))
            .cloned()
            .collect();
        let total =
            untold.size + replayed.len() + outcome.get("lost_more").as_u64().unwrap_or(0) as usize;
        outcome.with_aside(
            "lost",
            total,
            untold
                .lapses
                .iter()
                .flat_map(|lapse| self.lost_rows(lapse))
                .chain(replayed),
        )
    }

    fn lost_rows(self, lapse: &Lapse) -> impl Iterator<Item = Value> {
        lapse.resources.iter().map(move |resource| {
            let lost = row()
                .with("id", lapse.seq)
                .with_resource(resource)
                .with("owner", self.name(&lapse.agent))
                .with("at", time::format(lapse.at));
            match &lapse.broken {
                Some((by, why)) => lost
                    .with("cause", "broken")
                    .with("by", self.name(by))
                    .with("reason", &**why),
                None => lost.with("cause", "expired"),
            }
            .into()
        })
    }
}
