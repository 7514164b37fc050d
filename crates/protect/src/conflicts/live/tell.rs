//! Tells an agent of each conflict once.

use std::collections::{BTreeSet, VecDeque};

use leasehold_api::conflicts::FileChange;
use leasehold_api::text::{counted, printable, quotation};
use leasehold_client::digest;
use leasehold_client::identity::Speaker;
use serde::{Deserialize, Serialize};

use super::listing::row;
use super::peers::Peer;
use super::round::Round;
use super::site::Site;
use crate::conflicts::{Kind, Meeting};
use crate::hook::news;
use crate::sources::merge_command;
use crate::work::{Work, turns};

/// Conflicts that are told in full at one time. The rest are counted.
const TOLD_IN_FULL: usize = 5;
const TOLD_KEPT: usize = 2_000;
/// Files in conflict with the base branch that are kept from being called stale as well.
const ADVISED_MAX: usize = 50;

/// What one agent has heard of one file and one other branch.
#[derive(Serialize, Deserialize)]
pub struct Told {
    key: String,
    /// The commit in whose version of the file the places lie.
    base: String,
    places: Vec<Place>,
    /// The speaker that may have yet to read it.
    listener: Option<String>,
}

/// Where a conflict lies in the file as it was before this side's changes. Unlike its lines, that
/// stays much the same while the agent writes on.
#[derive(Debug, Serialize, Deserialize)]
struct Place {
    start: u32,
    end: u32,
    /// Of this side's lines, by which it is known again after a merge or a rebase has moved it.
    digest: String,
}

impl Told {
    fn news_key(&self) -> String {
        format!("conflict {} {:?}", self.key, self.places)
    }

    fn covers(&self, new: &Place) -> bool {
        (self.places.iter()).any(|old| old.start <= new.end && new.start <= old.end)
    }

    fn has_moved_to(&self, new: &Place, base: &str) -> bool {
        self.base != base && self.places.iter().any(|old| old.digest == new.digest)
    }
}

fn places(file: Option<&FileChange>, meeting: &Meeting) -> Vec<Place> {
    let place = |&start: &u32| {
        let mut hunks = file.iter().flat_map(|file| &file.hunks);
        let hunk = hunks.find(|it| it.start == start);
        Place {
            start,
            end: start + hunk.map_or(0, |it| it.removed),
            digest: hunk.map(|it| it.digest.clone()).unwrap_or_default(),
        }
    };
    meeting.places.iter().map(place).collect()
}

impl Round {
    /// Posts the conflicts in the speaker's files that it has not heard of.
    pub fn tell(&mut self) {
        let Some(speaker) = self.site.speaker.clone().filter(|_| self.notes.has_company) else {
            return;
        };
        let mut told = std::mem::take(&mut self.notes.told);
        let mut conflicts = Vec::from_iter(self.meetings().filter(|it| it.1.kind != Kind::Clean));
        self.retract_ended(&speaker, &conflicts, &mut told);
        if !conflicts.is_empty() {
            let work = Work::read(&self.site.home, self.site.root());
            conflicts.retain(|(_, meeting)| {
                let change = work.changes().get(&meeting.path);
                let authors = change.map_or(&[][..], |it| &it.authors);
                authors.is_empty() || authors.iter().any(|author| author.works_with(&speaker))
            });
            self.post_new(&speaker, &work, &conflicts, &mut told);
        }
        told.drain(..told.len().saturating_sub(TOLD_KEPT));
        self.notes.told = told;
    }

    /// A conflict that has ended before its notice was read is no news.
    fn retract_ended(
        &self,
        speaker: &Speaker,
        conflicts: &[(&Peer, &Meeting)],
        told: &mut VecDeque<Told>,
    ) {
        let keys = conflicts.iter();
        let keys = BTreeSet::from_iter(keys.map(|(peer, it)| self.key(speaker, peer, &it.path)));
        let listener = Some(speaker.id());
        told.retain_mut(|told| {
            if told.listener != listener || keys.contains(&told.key) {
                return true;
            }
            told.listener = None;
            !news::retract(&self.site.home, speaker, &told.news_key())
        });
    }

    fn post_new(
        &self,
        speaker: &Speaker,
        work: &Work,
        conflicts: &[(&Peer, &Meeting)],
        told: &mut VecDeque<Told>,
    ) {
        let (home, base) = (&self.site.home, &self.own.state().summary.base);
        let mut new = Vec::new();
        for &(peer, meeting) in conflicts {
            let key = self.key(speaker, peer, &meeting.path);
            let heard = || told.iter().filter(|it| it.key == key);
            let mut places = places(self.own.file(&meeting.path), meeting);
            places.retain(|place| !heard().any(|it| it.covers(place)));
            let is_new = |place| !heard().any(|it| it.has_moved_to(place, base));
            let is_news = heard().next().is_none() || places.iter().any(is_new);
            if !is_news && places.is_empty() {
                continue;
            }
            let entry = Told {
                key,
                base: base.clone(),
                places,
                listener: (is_news && new.len() <= TOLD_IN_FULL).then(|| speaker.id()),
            };
            new.extend(is_news.then(|| (entry.news_key(), peer, meeting)));
            told.push_back(entry);
        }

        let with_base = conflicts.iter().filter(|(peer, _)| peer.is_base());
        let paths = with_base.take(ADVISED_MAX).map(|(_, it)| &it.path);
        let is_advised =
            |path: &&String| !news::is_unsaid(home, speaker, &self.base.advice_key(path));
        let advised_paths = Vec::from_iter(paths.filter(is_advised));
        let mut advised = Vec::new();
        for (key, peer, meeting) in new.iter().take(TOLD_IN_FULL) {
            let mut text = self.notice(peer, meeting);
            let was_advised = peer.is_base() && advised_paths.contains(&&meeting.path);
            if !was_advised && !advised.contains(&peer.id()) {
                advised.push(peer.id());
                text = format!("{text} {}", self.advice(peer, work, speaker));
            }
            if let Some(lines) = self.their_lines(peer, meeting) {
                text = format!("{text}\nTheir lines (data):{}", quotation(&lines));
            }
            news::post(home, speaker, key, &text);
        }
        if let Some((key, ..)) = new.get(TOLD_IN_FULL) {
            let more = counted((new.len() - TOLD_IN_FULL) as u64, "more conflict");
            let text = format!("{more}; `conflicts_list` shows them.");
            news::post(home, speaker, key, &text);
        }
    }

    /// Whether the other side works on a branch of its own, and not on this one or the base branch.
    fn has_own_branch(&self, peer: &Peer) -> bool {
        let branch = &peer.state().branch;
        branch != "HEAD" && *branch != self.own.state().branch && !self.base.is(branch)
    }

    fn key(&self, speaker: &Speaker, peer: &Peer, path: &str) -> String {
        let own = self.own.state();
        let other: &str = match peer.is_base() {
            // Once the base branch has been merged, a conflict with it is a new one.
            true => &own.summary.base,
            // A branch is the same whichever checkout has it.
            false if self.has_own_branch(peer) => &peer.state().branch,
            false => peer.id(),
        };
        digest::of(&[&speaker.id(), &own.branch, other, path])
    }

    fn notice(&self, peer: &Peer, meeting: &Meeting) -> String {
        let state = peer.state();
        let other = match (peer.is_base(), state.agent.as_str()) {
            (true, _) => format!("your base branch {}", state.branch),
            (false, "") => format!("branch {}", state.branch),
            (false, agent) => format!("{agent} on branch {}", state.branch),
        };
        let place = format!("{} {}", meeting.path, row(peer, meeting).ranges());
        let own = self.own.file(&meeting.path);
        let deed = |file: Option<&FileChange>| match file {
            Some(FileChange { new: None, .. }) => "deleted it".to_owned(),
            Some(FileChange { old: None, .. }) => "created it".to_owned(),
            Some(FileChange {
                from: Some(from),
                path,
                ..
            }) => format!("renamed {from} to {path}"),
            _ => "changed it".to_owned(),
        };
        let (own, theirs, place) = (deed(own), deed(Some(&meeting.theirs)), place.trim_end());
        let mut who = peer.report.who();
        who.branch.clear();
        if peer.root.is_some() {
            who = Default::default();
        }
        let other = format!("{other}{}", who.suffix());
        printable(&match meeting.kind {
            Kind::Unknown => format!(
                "Possible conflict in {place}: you {own}, and {other} {theirs}. Whether the two \
                 merge is unknown."
            ),
            Kind::Renamed => format!(
                "Possible conflict in {place}: you {own}, and {other} {theirs}. Git will merge \
                 the two, but what uses the old name may break."
            ),
            Kind::Folder => format!(
                "CONFLICT in {place}: {other} has moved its folder, or has a file where you have \
                 a folder, or the reverse."
            ),
            _ => format!("CONFLICT in {place}: you {own}, and {other} {theirs}."),
        })
    }

    /// Only one's own base branch is ever to be merged, and only in a checkout of one's own.
    fn advice(&self, peer: &Peer, work: &Work, speaker: &Speaker) -> String {
        if !peer.is_base() {
            let go_on = "You may go on: whoever merges second resolves it. Keep your change there \
                         small, or tell the user.";
            return match self.has_own_branch(peer) {
                true => format!("{go_on} Do not merge their branch."),
                false => go_on.to_owned(),
            };
        }
        match merge_command(&self.base.name) {
            Some(merge) if !work.has_others_work(Some(speaker)) => {
                format!("Commit your own files, then run `{merge}` and resolve it.")
            }
            _ => "Others have work in this checkout, so merge nothing now. Tell the user.".into(),
        }
    }

    /// The checkouts in this home folder whose agents are at work, and whose conflicts with this
    /// one have changed. An idle agent hears at its next prompt.
    pub fn others_to_tell(&self) -> Vec<Site> {
        let home = &self.site.home;
        let peers = self
            .newly_met
            .union(&self.parted)
            .filter_map(|id| self.peers.get(id));
        let sites = peers.filter_map(|peer| self.site.moved_to(peer));
        sites
            .filter(|site| (site.speaker.iter()).any(|it| turns::is_in_turn(home, it)))
            .collect()
    }
}
