//! Records what each working copy has changed, and tells the next holder. Only a shim, with its
//! copy's history, can say whether that copy lacks a change.

use leasehold_api::Outcome;
use leasehold_api::protection::{CHANGES, Change, Origin, Recorded};
use leasehold_core::{Event, EventKind, Mode, Party, Resource};
use serde_json::json;

use super::LOOKED_AT;
use crate::Result;
use crate::store::changes::LISTED;
use crate::turn::Turn;

/// Paths of one lapsed lease that are recorded. Its copy's own report has no such limit.
const LAPSED_PATHS: usize = 50;

impl Turn<'_> {
    pub(super) fn report(
        &mut self,
        by: &Party,
        changes: impl Iterator<Item = (Resource, Change)>,
        watched: impl Iterator<Item = (String, Resource)>,
    ) -> Result<Outcome> {
        let changed_by = self.view().name(&by.agent).to_owned();
        for (file, change) in changes {
            let record = Recorded {
                change,
                changed_by: changed_by.clone(),
                lapsed: false,
            };
            self.state.changes.put(self.sql, self.now, &file, &record)?;
        }
        let mut left_ms = Vec::new();
        for (checkout, path) in watched {
            let leases = self.state.engine.overlapping(&path).take(LOOKED_AT);
            let own = leases
                .filter(|(held, lease)| held.key() == path.key() && lease.holder.agent == by.agent);
            let left = own
                .map(|(_, lease)| lease.expires_at.saturating_sub(self.now))
                .max();
            if let (None, Some(file)) = (left, path.without_anchor()) {
                self.state.changes.settle(self.sql, &checkout, &file)?;
            }
            left_ms.push(left);
        }
        Ok(Outcome::ok().with("left_ms", left_ms))
    }

    /// A lease that ends against its holder's will may leave changes that nobody has reported.
    pub fn note_unreported(&mut self, event: &Event) -> Result<()> {
        if !matches!(event.kind, EventKind::Expired | EventKind::Broken { .. })
            || event.mode == Mode::Shared
        {
            return Ok(());
        }
        let Origin {
            checkout, branch, ..
        } = Origin::of_stored(&event.origin);
        let files = event
            .resources
            .iter()
            .filter_map(Resource::without_anchor)
            .filter(|_| !branch.is_empty());
        for file in files.take(LAPSED_PATHS) {
            let (path, checkout, branch) = (file.to_typed(), checkout.clone(), branch.clone());
            let record = Recorded {
                change: Change {
                    path,
                    checkout,
                    branch,
                    ..Change::default()
                },
                changed_by: self.view().name(&event.party.agent).to_owned(),
                lapsed: true,
            };
            self.state.changes.put(self.sql, self.now, &file, &record)?;
        }
        Ok(())
    }

    pub fn with_changes<'r>(
        &self,
        outcome: Outcome,
        origin: &Origin,
        resources: impl IntoIterator<Item = &'r Resource>,
    ) -> Result<Outcome> {
        if origin.branch.is_empty() {
            return Ok(outcome);
        }
        let files: Vec<Resource> = resources
            .into_iter()
            .filter_map(Resource::without_anchor)
            .collect();
        let mut found = self
            .state
            .changes
            .find(self.sql, self.now, origin, &files)?;
        let is_cut = found.len() > LISTED;
        found.truncate(LISTED);
        Ok(outcome
            .with_some(CHANGES, (!found.is_empty()).then(|| json!(found)))
            .with_some("stale_truncated", is_cut.then_some(true)))
    }

    pub(super) fn dismiss(&mut self, paths: &[Resource]) -> Result<Outcome> {
        let files: Vec<Resource> = paths.iter().filter_map(Resource::without_anchor).collect();
        let found = self
            .state
            .changes
            .find(self.sql, self.now, &Origin::default(), &files)?;
        found
            .iter()
            .try_for_each(|record| self.state.changes.remove(self.sql, record))?;
        Ok(Outcome::ok()
            .with("count", found.len())
            .with("truncated", found.len() > LISTED))
    }
}
