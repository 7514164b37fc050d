//! Compares this checkout with each other side, and again only when a file that they share changes.

use std::time::Instant;

use leasehold_api::conflicts::{BranchState, FileChange};
use serde::{Deserialize, Serialize};

use super::Moment;
use super::notes::digest_of;
use super::peers::Peer;
use super::round::Round;
use crate::conflicts::{Kind, Meeting, exact, predict, summarise_base};

/// How this checkout and one other side merge.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Compared {
    /// A digest of all of both sides' work.
    work: String,
    /// A digest of the prediction, and of this side's files in it.
    predicted: String,
    /// Git has been asked, as far as this disk allows.
    is_checked: bool,
    meetings: Vec<Meeting>,
}

impl Compared {
    fn conflicts(&self) -> impl Iterator<Item = (&String, &Vec<u32>, &FileChange)> {
        let conflicts = self.meetings.iter().filter(|it| it.kind != Kind::Clean);
        conflicts.map(|it| (&it.path, &it.places, &it.theirs))
    }
}

impl Round {
    /// Each file that this checkout shares with another side, the base branch first.
    pub fn meetings(&self) -> impl Iterator<Item = (&Peer, &Meeting)> {
        self.others().flat_map(|peer| {
            let compared = self.notes.compared.get(peer.id()).into_iter();
            (compared.flat_map(|it| &it.meetings)).map(move |meeting| (peer, meeting))
        })
    }

    fn others(&self) -> impl Iterator<Item = &Peer> {
        self.notes.base.iter().chain(self.peers.values())
    }

    pub fn compare_with_all(&mut self) {
        self.find_base();
        self.forget_landed();
        let mut earlier = std::mem::take(&mut self.notes.compared);
        let (mut compared, mut is_cut) = (Vec::new(), false);
        let (mut newly_met, mut parted) = (Vec::new(), Vec::new());
        for peer in self.others() {
            let old = earlier.remove(peer.id()).unwrap_or_default();
            let Some(new) = self.compare_with(peer, &old) else {
                is_cut = true;
                continue;
            };
            if (new.conflicts()).any(|it| !old.conflicts().any(|was| was == it)) {
                newly_met.push(peer.id().to_owned());
            } else if new.conflicts().count() < old.conflicts().count() {
                parted.push(peer.id().to_owned());
            }
            compared.push((peer.id().to_owned(), new));
        }
        self.notes.compared.extend(compared);
        self.newly_met.extend(newly_met);
        self.parted.extend(parted);
        self.is_cut |= is_cut;
    }

    /// `None` if there is no time for it.
    fn compare_with(&self, peer: &Peer, old: &Compared) -> Option<Compared> {
        // Landed changes have been taken out of the summaries since their versions were made.
        let work = digest_of(&[&self.own, peer].map(|it| (&it.report.version, it.files().len())));
        // After a change, git is asked only about what looks like a conflict, so that the hook's
        // cost does not grow with the checkouts. At a turn's start and end it is asked about all.
        let is_thorough = self.moment != Moment::Changed;
        let will_do = self.moment != Moment::Asked && (old.is_checked || !is_thorough);
        if old.work == work && will_do {
            return Some(old.clone());
        }
        if Instant::now() > self.deadline {
            return None;
        }
        let (own, other) = (&self.own.state().summary, &peer.state().summary);
        let mut meetings = predict(self.site.root(), own, other);
        let files = Vec::from_iter(meetings.iter().map(|it| self.own.file(&it.path)));
        let predicted = digest_of(&(&meetings, files, &own.base, &other.base));
        if old.predicted == predicted && will_do {
            return Some(Compared {
                work,
                ..old.clone()
            });
        }
        let is_checked = is_thorough || meetings.iter().any(|it| it.kind != Kind::Clean);
        if is_checked && !meetings.is_empty() {
            meetings = self.merge(&self.own, peer);
        }
        Some(Compared {
            work,
            predicted,
            is_checked,
            meetings,
        })
    }

    /// Git's own answer where this disk has both sides, and else the prediction.
    pub fn merge(&self, first: &Peer, second: &Peer) -> Vec<Meeting> {
        let root = first.root.as_deref().unwrap_or(self.site.root());
        let (own, other) = (&first.state().summary, &second.state().summary);
        exact(root, own, other, second.root.as_deref())
    }

    /// Reads what the base branch has gained, unless the notes have that.
    fn find_base(&mut self) {
        let own = &self.own.state().summary;
        let names = Vec::from_iter(own.files.iter().map(|file| (&file.path, &file.from)));
        let key = digest_of(&(&self.base, &own.base, names));
        if (self.notes.base.as_ref()).is_none_or(|base| base.report.version != key) {
            self.notes.base = self.base_for(&self.own).map(|mut base| {
                base.report.version = key;
                base
            });
        }
        self.is_cut |= self.notes.base.is_none();
    }

    /// The base branch, as the other side for `side`. `None` if this repository lacks its history.
    pub fn base_for(&self, side: &Peer) -> Option<Peer> {
        let mut base = Peer::new("", None, BranchState::default());
        let (state, work) = (&mut base.report.state, &side.state().summary);
        state.branch = self.base.name.clone();
        // It is never sent, so it is not cut to the limits.
        if work.base != self.base.tip {
            state.summary = summarise_base(self.site.root(), &self.base.tip, work).ok()?;
        }
        Some(base)
    }
}
