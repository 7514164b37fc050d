//! The answer of `leasehold conflicts`, and of `conflicts_list` in a checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use leasehold_api::conflicts::{
    BranchConflict, BranchSide, ConflictList, ConflictsList, ConflictsListArgs,
};
use leasehold_api::lists::cut;
use leasehold_api::outcome::is_default;
use leasehold_api::text::{name_list, printable, section};
use leasehold_api::{Outcome, Status, Tool};
use leasehold_client::checkout::Checkout;
use leasehold_client::server::unavailable;
use leasehold_client::{Client, Control};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::Moment;
use super::order::{Merge, merge_order};
use super::peers::Peer;
use super::round::Round;
use super::site::Site;
use crate::conflicts::{Kind, Meeting, their_lines};

/// Below the 60 s after which many clients cut a call.
const LIMIT: Duration = Duration::from_secs(40);

#[derive(Serialize, Deserialize)]
pub struct Listing {
    #[serde(flatten)]
    pub list: ConflictList,
    /// The base branch that was used.
    pub base: String,
    /// Conflicts that this checkout has no part in.
    pub between_others: Vec<BranchConflict>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub between_others_more: usize,
    pub merge_order: Vec<Merge>,
}

/// Reports on the checkout, and lists its conflicts. `None` outside git.
pub async fn list(
    client: &Client,
    checkout: &Checkout,
    control: &Control,
    agent: &str,
    args: &ConflictsListArgs,
) -> Option<Outcome> {
    let (site, args) = (Site::of(client, checkout, control, agent)?, args.clone());
    let work = spawn_blocking(move || {
        let deadline = Instant::now() + LIMIT;
        let mut round = Round::begin(site, Moment::Asked, args.base.as_deref(), deadline)?;
        round.check_history()?;
        round.run();
        Ok(Outcome::of(&round.listing(args.diff == Some(true))))
    });
    Some(match control.cancel.run_until_cancelled(work).await {
        Some(Ok(Ok(outcome) | Err(outcome))) => outcome,
        Some(Err(cause)) => unavailable(cause),
        None => Outcome::failure(Status::Cancelled, "The call was cancelled."),
    })
}

pub(super) fn row(other: &Peer, meeting: &Meeting) -> BranchConflict {
    BranchConflict {
        path: meeting.path.clone(),
        kind: meeting.kind.name().to_owned(),
        agent: other.state().agent.clone(),
        branch: other.state().branch.clone(),
        lines: meeting.lines.clone(),
        checkout: checkout_of(other),
        side: None,
        diff: None,
    }
}

fn checkout_of(peer: &Peer) -> String {
    match peer.is_commit {
        true => String::new(),
        false => peer.id().to_owned(),
    }
}

/// A file that two sides share. The lines are those of the first.
struct Pair<'a>(&'a Peer, &'a Peer, Meeting);

impl Round {
    pub fn their_lines(&self, other: &Peer, meeting: &Meeting) -> Option<String> {
        their_lines(self.site.root(), meeting, other.root.as_deref())
    }

    fn listing(&self, with_diff: bool) -> Listing {
        let own = self.meetings();
        let own = own.map(|(peer, meeting)| Pair(&self.own, peer, meeting.clone()));
        let (overlaps, mut conflicts): (Vec<_>, Vec<_>) =
            own.partition(|it| it.2.kind == Kind::Clean);
        let in_time = self
            .peers
            .values()
            .take_while(|_| Instant::now() < self.deadline);
        let bases = in_time.filter_map(|peer| Some((peer.id(), self.base_for(peer)?)));
        let bases = BTreeMap::from_iter(bases);
        let (mut others, is_whole) = self.between_others(&bases);
        let merge_order = self.merge_order(conflicts.iter().chain(&others));
        // From a checkout with no work of its own, the question is about everyone's.
        if self.own.files().is_empty() {
            conflicts.append(&mut others);
        }
        let rows = |pairs: &[Pair<'_>], with_diff: bool| {
            let rows = pairs.iter().map(|Pair(first, second, meeting)| {
                let side = BranchSide {
                    checkout: checkout_of(first),
                    agent: first.state().agent.clone(),
                    branch: first.state().branch.clone(),
                };
                let diff = with_diff.then(|| self.their_lines(second, meeting));
                BranchConflict {
                    side: (first.id() != self.own.id()).then_some(side),
                    diff: diff.flatten(),
                    ..row(second, meeting)
                }
            });
            cut(pairs.len(), rows)
        };
        let (conflicts, others) = (rows(&conflicts, with_diff), rows(&others, with_diff));
        let overlaps = rows(&overlaps, false);
        let is_cut = self.sides().any(|side| side.state().summary.is_cut);
        Listing {
            list: ConflictList {
                conflicts: conflicts.rows,
                conflicts_more: conflicts.more,
                overlaps: overlaps.rows,
                overlaps_more: overlaps.more,
                truncated: self.is_cut || is_cut || !is_whole,
                note: self.note(),
                ..ConflictList::default()
            },
            base: self.base.name.clone(),
            between_others: others.rows,
            between_others_more: others.more,
            merge_order,
        }
    }

    /// The conflicts of the other sides with each other and with the base branch, and whether there
    /// was time to find them all.
    fn between_others<'a>(&'a self, bases: &'a BTreeMap<&str, Peer>) -> (Vec<Pair<'a>>, bool) {
        let mut peers: Vec<&Peer> = self.peers.values().collect();
        peers.sort_by_key(|peer| &peer.state().branch);
        let mut pairs = Vec::new();
        for (at, first) in peers.iter().enumerate() {
            let base = bases.get(first.id());
            for second in base.into_iter().chain(peers[at + 1..].iter().copied()) {
                if Instant::now() > self.deadline {
                    return (pairs, false);
                }
                let meetings = self.merge(first, second).into_iter();
                let conflicts = meetings.filter(|meeting| meeting.kind != Kind::Clean);
                pairs.extend(conflicts.map(|meeting| Pair(first, second, meeting)));
            }
        }
        (pairs, true)
    }

    fn merge_order<'a>(&self, conflicts: impl Iterator<Item = &'a Pair<'a>>) -> Vec<Merge> {
        let sides: Vec<&Peer> = self.sides().filter(|it| !it.files().is_empty()).collect();
        // Checkouts of one branch are merged as one.
        let branches = sides.iter().map(|side| side.state().branch.as_str());
        let branches = Vec::from_iter(BTreeSet::from_iter(branches));
        let index = |peer: &Peer| {
            let at = branches.iter().position(|it| *it == peer.state().branch);
            at.filter(|_| !peer.is_base())
        };
        let pairs: BTreeSet<_> = conflicts
            .filter_map(|it| index(it.0).zip(index(it.1)))
            .filter(|(first, second)| first != second)
            .collect();
        let mut stacks = BTreeSet::new();
        for (upper, lower) in sides.iter().flat_map(|a| sides.iter().map(move |b| (a, b))) {
            let earlier = upper.state().summary.commits.get(1..).unwrap_or_default();
            if (lower.state().summary.commits.first()).is_some_and(|tip| earlier.contains(tip)) {
                stacks.extend(index(upper).zip(index(lower)).filter(|it| it.0 != it.1));
            }
        }
        merge_order(&branches, &pairs, |upper, lower| {
            stacks.contains(&(upper, lower))
        })
    }

    fn note(&self) -> Option<String> {
        let offline = "No server answered, so only what is on this machine was compared.";
        let shallow = "This clone is shallow, so it may lack branches and their history.";
        let server = match &self.refused {
            Some(cause) => Some(format!("Others were not told of this checkout: {cause}")),
            None => self.is_offline.then(|| offline.to_owned()),
        };
        let shallow = (self.site.repository.is_shallow()).then(|| shallow.to_owned());
        let notes = Vec::from_iter(server.into_iter().chain(shallow));
        (!notes.is_empty()).then(|| notes.join(" "))
    }

    /// A clean answer would be false, and would let a CI job pass.
    fn check_history(&self) -> Result<(), Outcome> {
        let (repository, head) = (&self.site.repository, &self.own.state().head);
        let question = ["merge-base", &self.base.tip, head];
        if !repository.is_shallow() || head.is_empty() || repository.run(&question, "").is_ok() {
            return Ok(());
        }
        let message = format!(
            "This clone is too shallow to show where it left {}. Run `git fetch --unshallow`.",
            printable(&self.base.name)
        );
        Err(Outcome::failure(Status::Invalid, message))
    }
}

impl Listing {
    pub fn text(&self) -> String {
        let mut lines = ConflictsList::text(&self.list);
        if let Some(first) = lines.first_mut() {
            let counts = first.trim_start_matches("ok: ");
            *first = format!("{counts} The base branch is {}.", printable(&self.base));
        }
        if !self.between_others.is_empty() {
            lines.push("Between other branches:".to_owned());
            let (rows, more) = (&self.between_others, self.between_others_more);
            lines.extend(section("between_others", rows, more, BranchConflict::text));
        }
        if self.merge_order.len() > 1 {
            lines.push("Merge order:".to_owned());
            for (Merge { branch, meets }, number) in self.merge_order.iter().zip(1..) {
                let meets = match meets.is_empty() {
                    true => String::new(),
                    false => format!(", which conflicts with {}", name_list(meets, 0)),
                };
                lines.push(format!("{number}. {}{meets}", printable(branch)));
            }
        }
        lines.extend(self.list.note.as_deref().map(printable));
        lines.join("\n")
    }
}
