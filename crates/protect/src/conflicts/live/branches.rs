//! Branches that no checkout has: local ones, and those fetched from `origin`. Only a listing looks
//! at them, since nobody is writing there.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use leasehold_api::conflicts::BranchState;
use leasehold_git::Head;

use super::peers::Peer;
use super::round::Round;
use crate::conflicts::summarise_commit;

/// A branch whose last commit is older than this is taken as abandoned.
const ACTIVE: Duration = Duration::from_secs(14 * 24 * 60 * 60);
const BRANCHES_MAX: usize = 50;

impl Round {
    /// Adds those that are not merged, the latest first.
    pub fn find_plain_branches(&mut self) {
        let unmerged = format!("--no-merged={}", self.base.tip);
        let arguments = [
            "for-each-ref",
            "--sort=-committerdate",
            "--format=%(committerdate:unix) %(objectname) %(refname:short) %(symref)",
            &unmerged,
            // What this checkout has already is its own work.
            "--no-merged=HEAD",
            "refs/heads",
            "refs/remotes/origin",
        ];
        let Ok(listing) = self.site.repository.run(&arguments, "") else {
            self.is_cut |= !self.own.state().head.is_empty();
            return;
        };
        let short = |name: &str| name.strip_prefix("origin/").unwrap_or(name).to_owned();
        let mut seen: BTreeSet<String> = self.sides().map(|it| short(&it.state().branch)).collect();
        seen.insert(short(&self.base.name));
        let oldest = SystemTime::now() - ACTIVE;
        let mut room = 0..BRANCHES_MAX;
        for line in listing.lines() {
            let [time, commit, name, ""] = line.split(' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            let time = UNIX_EPOCH + Duration::from_secs(time.parse().unwrap_or_default());
            let name = Head::new(name, None).branch;
            if time < oldest || !seen.insert(short(&name)) {
                continue;
            }
            if room.next().is_none() || Instant::now() > self.deadline {
                self.is_cut = true;
                return;
            }
            let Ok(mut summary) = summarise_commit(self.site.root(), &self.base.tip, commit) else {
                self.is_cut = true;
                continue;
            };
            // One with no history in common, such as `gh-pages`, is never merged.
            if summary.base == commit {
                continue;
            }
            self.site.leave_out_ignored(&mut summary);
            let id = format!("branch {name}");
            let state = BranchState {
                branch: name,
                summary,
                ..BranchState::default()
            };
            self.peers.insert(id.clone(), Peer::new(&id, None, state));
        }
    }
}
