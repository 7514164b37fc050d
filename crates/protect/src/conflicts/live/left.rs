//! Pushed branches that their checkouts have left, as while a pull request waits for its review.
//!
//! Each is kept in the home folder and on the server as if it had a checkout of its own. Its id is
//! also its `repository`, so that nobody takes it for a worktree that was removed.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use leasehold_api::conflicts::{BranchState, Exchange, limits};
use leasehold_client::digest;
use leasehold_git::Repository;

use super::Moment;
use super::base::Base;
use super::notes;
use super::peers::{Peer, age};
use super::round::Round;
use crate::conflicts::summarise_commit;
use crate::sources::REMOTE;

const LEFT: &str = "left";
/// An empty file beside a state that the server has yet to get.
const UNSENT: &str = "unsent";

fn pushed_tip(repository: &Repository, branch: &str) -> Option<String> {
    repository.object_id(&format!("refs/remotes/{REMOTE}/{branch}"))
}

impl Round {
    fn left_file(&self, id: &str, extension: &str) -> PathBuf {
        self.site.folder.join(id).with_extension(extension)
    }

    /// `last` is a checkout's last state on the branch that it has left.
    pub fn keep_left_branch(&self, last: &Peer) {
        let id = digest::of(&[last.id(), &last.state().branch]);
        if let Some(root) = &last.root {
            self.read_branch(&id, root, last.state());
        }
    }

    /// Stores the branch as it was last pushed or fetched. `None` if that has no work to merge.
    fn read_branch(&self, id: &str, root: &Path, last: &BranchState) -> Option<Peer> {
        let repository = Repository::open(root)?;
        let head = pushed_tip(&repository, &last.branch).filter(|_| last.branch != "HEAD")?;
        let base = Base::usual(&repository).filter(|base| !base.is(&last.branch))?;
        let mut summary = summarise_commit(root, &base.tip, &head).ok()?;
        self.site.leave_out_ignored(&mut summary);
        if summary.files.is_empty() {
            return None;
        }
        let state = BranchState {
            repository: id.to_owned(),
            head,
            summary,
            ..last.clone()
        };
        let peer = Peer::new(id, Some(root), state);
        notes::replace(&self.left_file(id, LEFT), &serde_json::to_vec(&peer).ok()?).ok()?;
        fs::write(self.left_file(id, UNSENT), "").ok()?;
        Some(peer)
    }

    pub fn find_left_branches(&mut self) {
        for (file, peer) in self.stored(LEFT) {
            let id = peer.id().to_owned();
            let is_live = age(&file) < Duration::from_millis(limits::LIVE_MS);
            match is_live.then(|| self.as_pushed(peer)).flatten() {
                Some(peer) => drop(self.peers.insert(id, peer)),
                None => self.forget_left_branch(id),
            }
        }
    }

    /// `None` if the branch or its checkout is gone, or the checkout is back on it. An edit's hook
    /// runs no git for it.
    fn as_pushed(&self, peer: Peer) -> Option<Peer> {
        let repository = Repository::open(peer.root.as_ref()?)?;
        if self.moment == Moment::Changed || Instant::now() > self.deadline {
            return Some(peer);
        }
        if repository.branch() == peer.state().branch {
            return None;
        }
        if pushed_tip(&repository, &peer.state().branch)? == peer.state().head {
            return Some(peer);
        }
        self.read_branch(peer.id(), &repository.root, peer.state())
    }

    /// Looks again at those that have a new conflict. Returns whether one has gone or changed.
    pub fn confirm_left_branches(&mut self) -> bool {
        let peers = self.newly_met.iter().filter_map(|id| self.peers.get(id));
        let moved = Vec::from_iter(peers.filter(|it| it.is_left()).filter_map(|peer| {
            let repository = Repository::open(peer.root.as_ref()?)?;
            let tip = pushed_tip(&repository, &peer.state().branch);
            (tip.as_ref() != Some(&peer.state().head)).then(|| (peer.clone(), repository.root))
        }));
        for (peer, root) in &moved {
            match self.read_branch(peer.id(), root, peer.state()) {
                Some(fresh) => drop(self.peers.insert(peer.id().to_owned(), fresh)),
                None => self.forget_left_branch(peer.id().to_owned()),
            }
        }
        !moved.is_empty()
    }

    pub fn send_left_branches(&self) {
        if self.is_offline || self.site.is_visited || !self.is_reported() {
            return;
        }
        for peer in self.peers.values().filter(|peer| peer.is_left()) {
            let unsent = self.left_file(peer.id(), UNSENT);
            let request = || Exchange {
                checkout: peer.id().to_owned(),
                state: Some(peer.state().clone()),
                known: self.notes.known.clone(),
                ..Exchange::default()
            };
            if unsent.exists() && Instant::now() < self.deadline && self.ask(request()).is_some() {
                let _ = fs::remove_file(unsent);
            }
        }
    }

    /// Forgets those of this home folder that the base branch has all of.
    pub fn forget_landed_branches(&mut self) {
        let has_landed = |it: &&Peer| it.is_left() && it.root.is_some() && it.files().is_empty();
        let landed = self.peers.values().filter(has_landed);
        let ids = Vec::from_iter(landed.map(|peer| peer.id().to_owned()));
        if self.is_reported() {
            for id in ids {
                self.forget_left_branch(id);
            }
        }
    }

    fn forget_left_branch(&mut self, id: String) {
        for extension in [LEFT, UNSENT] {
            let _ = fs::remove_file(self.left_file(&id, extension));
        }
        self.peers.remove(&id);
        self.notes.gone.insert(id);
    }
}
