//! The other live checkouts. Those of one home folder leave their states there, and need no server.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use leasehold_api::conflicts::{BranchState, FileChange, OtherCheckout, limits};
use leasehold_client::checkout;
use leasehold_client::identity::Speaker;
use leasehold_git::Repository;
use serde::{Deserialize, Serialize};

use super::base::Base;
use super::notes::{self, Notes, digest_of};
use super::round::{NOTES, Round, state_of};
use super::{Moment, is_mid_merge};

const STATE: &str = "state";
/// A state that has not changed is reported again after this long, to stay live.
pub const REPEAT_AFTER: Duration = Duration::from_secs(60 * 60);

/// One side of a comparison: a checkout, a branch that none has, or the base branch.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub report: OtherCheckout,
    /// `None` if it is not known to be on this disk.
    pub root: Option<PathBuf>,
    /// It is a commit of this repository, with no checkout.
    pub is_commit: bool,
    /// Who worked in it last, if that was through this home folder.
    pub speaker: Option<Speaker>,
}

impl Peer {
    pub fn new(id: &str, root: Option<&Path>, mut state: BranchState) -> Self {
        state.fit();
        Self {
            report: OtherCheckout {
                checkout: id.to_owned(),
                version: digest_of(&state),
                key_name: String::new(),
                state,
            },
            root: root.map(Path::to_owned),
            is_commit: root.is_none(),
            speaker: None,
        }
    }

    pub fn id(&self) -> &str {
        &self.report.checkout
    }

    pub fn is_base(&self) -> bool {
        self.id().is_empty()
    }

    /// Whether it is a pushed branch that its checkout has left.
    pub fn is_left(&self) -> bool {
        !self.is_base() && self.state().repository == self.id()
    }

    pub fn state(&self) -> &BranchState {
        &self.report.state
    }

    pub fn files(&self) -> &[FileChange] {
        &self.state().summary.files
    }

    /// Its change to the file that has this name, or had it.
    pub fn file(&self, path: &str) -> Option<&FileChange> {
        let files = self.files();
        let at = files.binary_search_by(|file| file.path.as_str().cmp(path));
        let renamed = || files.iter().find(|it| it.from.as_deref() == Some(path));
        at.ok().map(|at| &files[at]).or_else(renamed)
    }
}

pub fn age(file: &Path) -> Duration {
    let changed = file.metadata().and_then(|meta| meta.modified());
    changed.map_or(Duration::MAX, |at| at.elapsed().unwrap_or_default())
}

impl Round {
    /// Leaves this checkout's state for the others of this home folder.
    pub fn publish(&mut self) {
        let file = self.site.file(self.site.root(), STATE);
        let old = notes::read::<Peer>(&file);
        if let Some(old) = &old
            && old.id() == self.own.id()
            && old.state().branch != self.own.state().branch
        {
            self.keep_left_branch(old);
        }
        match &old {
            Some(old) if old.id() != self.own.id() => {
                self.notes.gone.insert(old.id().to_owned());
            }
            Some(old) if self.own.speaker.is_none() && old.speaker.is_some() => {
                let state = BranchState {
                    agent: old.state().agent.clone(),
                    editor: old.state().editor.clone(),
                    ..self.own.state().clone()
                };
                self.own = Peer::new(old.id(), Some(self.site.root()), state);
                self.own.speaker = old.speaker.clone();
            }
            _ => {}
        }
        if old.as_ref() != Some(&self.own) || age(&file) > REPEAT_AFTER {
            self.leave(&self.own);
        }
    }

    /// The states in the home folder's files of one kind.
    pub fn stored(&self, extension: &str) -> Vec<(PathBuf, Peer)> {
        let entries = fs::read_dir(&self.site.folder).into_iter().flatten();
        let files = entries.flatten().map(|entry| entry.path());
        let files = files.filter(|file| file.extension().is_some_and(|end| end == extension));
        Vec::from_iter(files.filter_map(|file| notes::read(&file).map(|peer| (file, peer))))
    }

    /// Reads the states in the home folder, and forgets the checkouts that have left the disk.
    pub fn find_local_peers(&mut self) {
        for (file, peer) in self.stored(STATE) {
            let Some(root) = peer.root.clone().filter(|_| peer.id() != self.own.id()) else {
                continue;
            };
            let Some(repository) = Repository::open(&root) else {
                self.notes.gone.insert(peer.id().to_owned());
                for end in [STATE, NOTES, "lock"] {
                    let _ = fs::remove_file(file.with_extension(end));
                }
                continue;
            };
            if age(&file) < Duration::from_millis(limits::LIVE_MS) {
                let peer = self.brought_up_to_date(peer, &repository);
                self.peers.insert(peer.id().to_owned(), peer);
            }
        }
    }

    /// A person may have committed there, or left the branch, with no hook to see it.
    fn brought_up_to_date(&mut self, peer: Peer, repository: &Repository) -> Peer {
        let (head, state) = (repository.head(), peer.state());
        let has_moved =
            head.branch != state.branch || head.commit.unwrap_or_default() != state.head;
        if !has_moved && self.moment != Moment::Asked {
            return peer;
        }
        let Some(fresh) = self.look_again(&peer) else {
            return peer;
        };
        if fresh.state().branch != state.branch {
            self.notes.gone.insert(peer.id().to_owned());
            self.keep_left_branch(&peer);
        }
        if has_moved && self.is_reported() {
            self.leave(&fresh);
        }
        fresh
    }

    /// Looks again at each checkout on this disk that has a new conflict with this one, since a
    /// person may have changed it. Returns whether one has changed.
    pub fn confirm_newly_met(&mut self) -> bool {
        if self.moment == Moment::Asked {
            return false;
        }
        let peers = self.newly_met.iter().filter_map(|id| self.peers.get(id));
        let peers = peers.filter(|peer| !peer.is_left());
        let changed = Vec::from_iter(peers.filter_map(|peer| {
            (self.look_again(peer)).filter(|fresh| fresh.report.version != peer.report.version)
        }));
        let has_changed = !changed.is_empty();
        for fresh in changed {
            if !self.notes.remote.contains_key(fresh.id()) {
                self.leave(&fresh);
            }
            self.peers.insert(fresh.id().to_owned(), fresh);
        }
        has_changed
    }

    fn leave(&self, peer: &Peer) {
        if let (Some(root), Ok(bytes)) = (&peer.root, serde_json::to_vec(peer)) {
            let _ = notes::replace(&self.site.file(root, STATE), &bytes);
        }
    }

    /// A checkout on this disk, as it is now.
    fn look_again(&self, peer: &Peer) -> Option<Peer> {
        let root = peer.root.as_ref()?;
        if is_mid_merge(root) || Instant::now() > self.deadline {
            return None;
        }
        let repository = Repository::open(root)?;
        let is_worktree = peer.state().repository == self.own.state().repository;
        let base = match is_worktree {
            true => self.base.clone(),
            false => Base::usual(&repository)?,
        };
        let mut cache = (notes::read::<Notes>(&self.site.file(root, NOTES)))
            .unwrap_or_default()
            .cache;
        let state = state_of(&repository, &base, peer.state(), &self.site, &mut cache).ok()?;
        let mut fresh = Peer::new(peer.id(), Some(root), state);
        fresh.speaker = peer.speaker.clone();
        fresh.report.key_name = peer.report.key_name.clone();
        Some(fresh)
    }

    /// This repository's worktrees, by their ids.
    fn worktrees(&self) -> BTreeMap<String, PathBuf> {
        let roots = leasehold_git::worktrees(self.site.root()).into_iter();
        let roots = roots.filter(|root| root.join(".git").exists());
        roots
            .map(|root| (checkout::id_of(&root, &self.site.home), root))
            .collect()
    }

    /// Takes in what the server has sent. A worktree of this repository may be among it, if it has
    /// another home folder.
    pub fn find_remote_peers(&mut self) {
        let mut worktrees = None;
        for (id, report) in &self.notes.remote {
            let mut root = None;
            if report.state.repository == self.own.state().repository {
                root = (worktrees.get_or_insert_with(|| self.worktrees()).get(id)).cloned();
                if root.is_none() {
                    self.notes.gone.insert(id.clone());
                    continue;
                }
            }
            self.peers.entry(id.clone()).or_insert_with(|| Peer {
                report: report.clone(),
                root,
                is_commit: false,
                speaker: None,
            });
        }
    }

    /// A branch counts once, though a reviewer has it too, or someone has taken it up again.
    pub fn drop_doubles(&mut self) {
        let mut peers = Vec::from_iter(std::mem::take(&mut self.peers).into_values());
        peers.sort_by_key(|peer| (peer.is_left(), peer.root.is_none()));
        for peer in peers {
            let is_double = |side: &Peer| {
                side.state().branch == peer.state().branch
                    && (peer.is_left() || side.files() == peer.files())
            };
            if !self.sides().any(is_double) {
                self.peers.insert(peer.id().to_owned(), peer);
            }
        }
    }

    /// Adds the worktrees that no hook has reported.
    pub fn find_silent_worktrees(&mut self) {
        let unreported = BranchState {
            repository: self.own.state().repository.clone(),
            ..BranchState::default()
        };
        for (id, root) in self.worktrees() {
            if id == self.own.id() || self.peers.contains_key(&id) {
                continue;
            }
            match self.look_again(&Peer::new(&id, Some(&root), unreported.clone())) {
                Some(peer) => drop(self.peers.insert(id, peer)),
                None => self.is_cut = true,
            }
        }
    }
}
