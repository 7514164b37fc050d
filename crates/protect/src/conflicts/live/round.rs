//! One look at a checkout and at the others, under the lock on its notes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Instant;

use leasehold_api::conflicts::BranchState;
use leasehold_api::{Outcome, Status};
use leasehold_client::server::unavailable;
use leasehold_git::Repository;

use super::base::Base;
use super::notes::{Notes, NotesFile};
use super::peers::Peer;
use super::site::Site;
use super::{Moment, is_mid_merge};
use crate::conflicts::{Cache, summarise};

pub const NOTES: &str = "notes";

pub struct Round {
    pub site: Site,
    pub moment: Moment,
    pub deadline: Instant,
    pub base: Base,
    /// The caller chose the base branch, so others are not told of what comes of it.
    is_base_given: bool,
    pub own: Peer,
    pub peers: BTreeMap<String, Peer>,
    pub notes: Notes,
    file: NotesFile,
    /// The peers with which this checkout has conflicts that the last round did not find.
    pub newly_met: BTreeSet<String>,
    /// Those with which a conflict has ended.
    pub parted: BTreeSet<String>,
    /// Something was left out, for a limit or for lack of time.
    pub is_cut: bool,
    pub is_offline: bool,
    /// Why the server has not kept this checkout's state.
    pub refused: Option<String>,
}

impl Round {
    pub fn begin(
        site: Site,
        moment: Moment,
        given_base: Option<&str>,
        deadline: Instant,
    ) -> Result<Self, Outcome> {
        let repository = &site.repository;
        let no_commit = || Outcome::failure(Status::Invalid, "There is no commit here yet.");
        let base = match given_base {
            Some(name) => Base::named(repository, name)?,
            None => Base::usual(repository).ok_or_else(no_commit)?,
        };
        let failed = |cause| unavailable(format!("this checkout cannot be compared ({cause})"));
        let (file, mut notes) =
            NotesFile::open(site.file(site.root(), NOTES), deadline).map_err(failed)?;
        let state = state_of(repository, &base, &site.who, &site, &mut notes.cache);
        let mut own = Peer::new(&site.id, Some(site.root()), state.map_err(failed)?);
        own.speaker = site.speaker.clone();
        Ok(Self {
            is_base_given: given_base.is_some(),
            site,
            moment,
            deadline,
            base,
            own,
            peers: BTreeMap::new(),
            notes,
            file,
            newly_met: BTreeSet::new(),
            parted: BTreeSet::new(),
            is_cut: false,
            is_offline: false,
            refused: None,
        })
    }

    /// Reports this checkout's work, and compares it with the others'.
    pub fn run(&mut self) {
        if self.is_reported() {
            self.publish();
        }
        self.find_local_peers();
        self.find_left_branches();
        self.fetch();
        self.send_left_branches();
        // What cannot be kept up to date may be false by now.
        if !self.is_offline && !self.site.is_visited {
            self.find_remote_peers();
        }
        // An agent that moves between checkouts or branches is still on its own.
        let is_another = |peer: &Peer| match &peer.speaker {
            None => !peer.is_left() || peer.root.is_none(),
            speaker => *speaker != self.own.speaker,
        };
        self.notes.has_company |= self.peers.values().any(is_another);
        if self.moment == Moment::Asked {
            self.find_silent_worktrees();
            self.find_plain_branches();
        }
        self.drop_doubles();
        self.compare_with_all();
        if self.confirm_newly_met() | self.confirm_left_branches() {
            self.compare_with_all();
        }
        self.forget_landed_branches();
        self.send_findings();
    }

    pub fn is_reported(&self) -> bool {
        // A CI job's checkout would stay live for days, as the double of a real branch.
        let is_passing = self.site.speaker.is_none() && self.own.state().branch == "HEAD";
        self.site.is_tracked
            && !self.is_base_given
            && !is_passing
            && !is_mid_merge(self.site.root())
    }

    /// This checkout and its peers, but not the base branch.
    pub fn sides(&self) -> impl Iterator<Item = &Peer> {
        [&self.own].into_iter().chain(self.peers.values())
    }
}

impl Drop for Round {
    /// Notes that are not saved cost the next round its time, and no more.
    fn drop(&mut self) {
        let _ = self.file.save(&self.notes);
    }
}

/// The state of a checkout on this disk. What does not come from its files is taken from `who`.
pub fn state_of(
    repository: &Repository,
    base: &Base,
    who: &BranchState,
    site: &Site,
    cache: &mut Cache,
) -> io::Result<BranchState> {
    let head = repository.head();
    let mut summary = summarise(&repository.root, &base.tip, cache)?;
    site.leave_out_ignored(&mut summary);
    Ok(BranchState {
        branch: head.branch,
        base_branch: base.name.clone(),
        head: head.commit.unwrap_or_default(),
        summary,
        ..who.clone()
    })
}
