//! Changes that are off the disk just as their leases end, as while pre-commit has stashed them.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use leasehold_api::protection::Change;
use leasehold_git::Repository;

use super::CHANGES_MAX;
use super::ledger::{Ledger, LocalChange, Watch};
use super::observe::{Observed, as_resource};
use crate::work::Work;

/// How long a change that has left the disk is expected back.
pub const AWAY: Duration = Duration::from_secs(5 * 60);

/// The watched changes that someone else has just taken away, and that were never reported.
pub fn set_aside(
    home: &Path,
    repository: &Repository,
    ledger: &Ledger,
    entries: &[(PathBuf, Watch)],
) -> Vec<Observed> {
    if entries.is_empty() {
        return Vec::new();
    }
    let work = Work::read(home, &repository.root);
    let away = work.set_aside(AWAY);
    if away.is_empty() {
        return Vec::new();
    }
    let head = repository.head();
    let observed = |(path, blob): (&str, Option<&str>)| {
        let resource = as_resource(path)?;
        let mut watches = entries.iter().map(|(_, watch)| watch);
        let watch = watches.find(|it| it.root == repository.root && it.covers(&resource))?;
        let change = Change {
            path: format!("./{path}"),
            checkout: watch.checkout.clone(),
            branch: head.branch.clone(),
            base: repository.object_id(&format!("HEAD:{path}")),
            blob: blob.map(str::to_owned),
            ..Change::default()
        };
        if change.is_undone() || ledger.find(&change).is_some() {
            return None;
        }
        let local = LocalChange {
            watch: Watch {
                resource,
                commit: head.commit.clone(),
                ..watch.clone()
            },
            change,
            away_until: Some(SystemTime::now() + AWAY),
            read_at: None,
            is_on_base: false,
        };
        Some(Observed {
            local,
            is_final: false,
        })
    };
    away.into_iter()
        .filter_map(observed)
        .take(CHANGES_MAX)
        .collect()
}
