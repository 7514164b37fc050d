//! Tells an agent of each conflict once.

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
use crate::work::{Work, turns};

/// Conflicts that are told in full at one time. The rest are counted.
const TOLD_IN_FULL: usize = 5;
const TOLD_KEPT: usize = 2_000;

/// What one agent has heard of one file and one other branch.
#[derive(Serialize, Deserialize)]
pub struct Told {
    key: String,
    spans: Vec<(u32, u32)>,
}

/// Where a conflict lies in the file as it was before this side's changes. Unlike its lines, that
/// stays much the same while the agent writes on.
fn spans(file: Option<&FileChange>, meeting: &Meeting) -> Vec<(u32, u32)> {
    let span = |&start: &u32| {
        let mut hunks = file.iter().flat_map(|file| &file.hunks);
        let removed = hunks
            .find(|it| it.start == start)
            .map_or(0, |it| it.removed);
        (start, start + removed)
    };
    meeting.places.iter().map(span).collect()
}

impl Round {
    /// Posts the conflicts in the speaker's files that it has not heard of.
    pub fn tell(&mut self) {
        let is_conflict = |(_, meeting): &(&Peer, &Meeting)| meeting.kind != Kind::Clean;
        let speaker = self.site.speaker.clone().filter(|_| self.notes.has_company);
        let Some(speaker) = speaker.filter(|_| self.meetings().any(|it| is_conflict(&it))) else {
            return;
        };
        let work = Work::read(&self.site.home, self.site.root());
        let is_for_speaker = |path: &str| {
            let authors = work.changes().get(path).map_or(&[][..], |it| &it.authors);
            authors.is_empty() || authors.iter().any(|author| author.works_with(&speaker))
        };
        let mut told = std::mem::take(&mut self.notes.told);
        let mut new = Vec::new();
        for (peer, meeting) in self.meetings().filter(is_conflict) {
            if !is_for_speaker(&meeting.path) {
                continue;
            }
            let key = self.key(&speaker, peer, &meeting.path);
            let mut spans = spans(self.own.file(&meeting.path), meeting);
            let heard = || told.iter().filter(|it| it.key == key);
            spans.retain(|new| {
                let mut old = heard().flat_map(|it| &it.spans);
                !old.any(|old| old.0 <= new.1 && new.0 <= old.1)
            });
            if !spans.is_empty() || heard().next().is_none() {
                new.push((format!("conflict {key} {spans:?}"), peer, meeting));
                told.push_back(Told { key, spans });
            }
        }

        let post = |key: &str, text: &str| news::post(&self.site.home, &speaker, key, text);
        let mut advised = Vec::new();
        for (key, peer, meeting) in new.iter().take(TOLD_IN_FULL) {
            let mut text = self.notice(peer, meeting);
            if !advised.contains(&peer.id()) {
                advised.push(peer.id());
                text = format!("{text} {}", self.advice(peer, &work, &speaker));
            }
            if let Some(lines) = self.their_lines(peer, meeting) {
                text = format!("{text}\nTheir lines (data):{}", quotation(&lines));
            }
            post(key, &text);
        }
        if let Some((key, ..)) = new.get(TOLD_IN_FULL) {
            let more = counted((new.len() - TOLD_IN_FULL) as u64, "more conflict");
            post(key, &format!("{more}; `conflicts_list` shows them."));
        }
        told.drain(..told.len().saturating_sub(TOLD_KEPT));
        self.notes.told = told;
    }

    fn key(&self, speaker: &Speaker, peer: &Peer, path: &str) -> String {
        let own = self.own.state();
        // Once the base branch has been merged, a conflict with it is a new one.
        let other = match peer.is_base() {
            true => &own.summary.base,
            false => &peer.state().branch,
        };
        digest::of(&[&speaker.id(), &own.branch, peer.id(), other, path])
    }

    fn notice(&self, peer: &Peer, meeting: &Meeting) -> String {
        let state = peer.state();
        let other = match (peer.is_base(), state.agent.as_str()) {
            (true, _) => format!("your base branch {}", state.branch),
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
            return "You may go on: whoever merges second resolves it. Keep your change there small, \
                    or tell the user. Do not merge their branch."
                .to_owned();
        }
        let mut changes = work.changes().values();
        let has_company = changes.any(|change| !change.is_only_by(speaker))
            || (work.speakers_in_turn().iter()).any(|other| !other.works_with(speaker));
        match shlex::try_quote(&self.base.name) {
            Ok(base) if !has_company => {
                format!("Commit your own files, then run `git merge {base}` and resolve it.")
            }
            _ => "Others have work in this checkout, so merge nothing now. Tell the user.".into(),
        }
    }

    /// The checkouts in this home folder whose agents are at work, and whose conflicts with this
    /// one have changed. An idle agent hears at its next prompt.
    pub fn others_to_tell(&self) -> Vec<Site> {
        let home = &self.site.home;
        let peers = self.newly_met.iter().filter_map(|id| self.peers.get(id));
        let sites = peers.filter_map(|peer| self.site.moved_to(peer));
        sites
            .filter(|site| (site.speaker.iter()).any(|it| turns::is_in_turn(home, it)))
            .collect()
    }
}
