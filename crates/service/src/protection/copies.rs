//! Records what each working copy has changed, and tells the next holder. Only a client, with its
//! copy's history, can say whether that copy lacks a change.

use leasehold_api::Invalid;
use leasehold_api::protection::{Change, Dismissed, Origin, OthersChanges, Recorded, Reported};
use leasehold_core::{Event, EventKind, Mode, Party, Resource, Work};

use super::changes::LISTED;
use super::{Protection, read_paths};
use crate::Result;
use crate::kernel::{Failure, Turn};
use crate::leases::LOOKED_AT;

/// How many paths of one lapsed lease are recorded. Its copy's own report has no such limit.
const LAPSED_PATHS: usize = 50;

impl Protection {
    /// With `lapsed`, only the paths are known.
    pub(super) fn record(
        &mut self,
        turn: &Turn<'_>,
        by: &Party,
        changes: Vec<Change>,
        lapsed: bool,
    ) -> Result<(), Failure> {
        let files = read_paths(changes.iter().map(|change| &change.path))?;
        if !changes.iter().all(Change::is_well_formed) {
            let problem = "must name git objects by their whole ids";
            return Err(Invalid::new("changes", problem).into());
        }
        for (file, change) in files.iter().zip(changes) {
            let record = Recorded {
                change,
                changed_by: turn.name(&by.agent),
                lapsed,
            };
            self.changes.put(turn.sql, turn.now, file, &record)?;
        }
        Ok(())
    }

    /// Each entry of `watched` has a checkout and a path.
    pub(super) fn report(
        &mut self,
        turn: &Turn<'_>,
        by: &Party,
        changes: Vec<Change>,
        watched: &[(String, String)],
    ) -> Result<Reported, Failure> {
        let paths = read_paths(watched.iter().map(|(_, path)| path))?;
        self.record(turn, by, changes, false)?;
        let mut left_ms = Vec::new();
        for ((checkout, _), path) in watched.iter().zip(paths) {
            let left = turn
                .engine()
                .holding(&path)
                .take(LOOKED_AT)
                .filter(|held| held.holder.agent == by.agent)
                .map(|held| held.expires_at.saturating_sub(turn.now))
                .max();
            if let (None, Some(file)) = (left, path.without_anchor()) {
                self.changes.settle(turn.sql, checkout, &file)?;
            }
            left_ms.push(left);
        }
        Ok(Reported { left_ms })
    }

    /// A lease that ends against its holder's will may leave changes that nobody has reported.
    pub(super) fn note_unreported(&mut self, turn: &Turn<'_>, event: &Event) -> Result<()> {
        let is_lapse = matches!(event.kind, EventKind::Expired | EventKind::Broken { .. });
        if !is_lapse || event.mode == Mode::Shared {
            return Ok(());
        }
        let origin = Origin::of_stored(&event.origin);
        if origin.branch.is_empty() {
            return Ok(());
        }
        let files = event.resources.iter().filter_map(Resource::without_anchor);
        for file in files.take(LAPSED_PATHS) {
            let record = Recorded {
                change: Change {
                    path: file.to_typed(),
                    checkout: origin.checkout.clone(),
                    branch: origin.branch.clone(),
                    ..Change::default()
                },
                changed_by: turn.name(&event.party.agent),
                lapsed: true,
            };
            self.changes.put(turn.sql, turn.now, &file, &record)?;
        }
        Ok(())
    }

    pub(super) fn others_changes(
        &self,
        turn: &Turn<'_>,
        origin: &Origin,
        resources: &[Resource],
    ) -> Result<OthersChanges> {
        if origin.branch.is_empty() {
            return Ok(OthersChanges::default());
        }
        let mut changes =
            self.changes
                .find(turn.sql, turn.now, origin, &files(resources), &turn.work)?;
        let stale_truncated = changes.len() > LISTED;
        changes.truncate(LISTED);
        Ok(OthersChanges {
            changes,
            stale_truncated,
        })
    }

    pub(super) fn dismiss(&mut self, turn: &Turn<'_>, paths: &[Resource]) -> Result<Dismissed> {
        let anywhere = Origin::default();
        let found = self.changes.find(
            turn.sql,
            turn.now,
            &anywhere,
            &files(paths),
            &Work::unlimited(),
        )?;
        for record in &found {
            self.changes.remove(turn.sql, record)?;
        }
        Ok(Dismissed {
            count: found.len(),
            truncated: found.len() > LISTED,
        })
    }
}

fn files(resources: &[Resource]) -> Vec<Resource> {
    resources
        .iter()
        .filter_map(Resource::without_anchor)
        .collect()
}
