//! `conflicts_list`, from the findings that checkouts have reported. The server compares nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use leasehold_api::conflicts::{
    BranchConflict, BranchSide, CLEAN, ConflictList, Finding, HotFile, UNKNOWN, limits,
};
use leasehold_api::lists::{self, Cut};

use super::store::{self, Checkout, Checkouts};
use crate::Result;
use crate::sql::Sql;

/// Two checkouts' ids, in order. An empty one stands for the other's base branch.
type Pair<'a> = [&'a str; 2];

/// What is left of a finding that still holds, once its path is a key.
struct Held<'a> {
    finder: &'a Checkout,
    other: Option<&'a Checkout>,
    kind: String,
    lines: Vec<(u32, u32)>,
}

/// By pair, and then by path.
type Meetings<'a> = BTreeMap<Pair<'a>, BTreeMap<String, Held<'a>>>;

pub(super) fn list(sql: &dyn Sql, checkouts: &Checkouts) -> Result<ConflictList> {
    let live = checkouts.live();
    let mut newest_first: Vec<&Checkout> = live.values().collect();
    newest_first.sort_by_key(|checkout| Reverse(checkout.reported_at));
    let mut stamps = BTreeMap::new();
    for id in live.keys() {
        stamps.insert(id.as_str(), store::stamps(sql, id)?);
    }
    let holds = |id: &str, stamp: &str| stamps.get(id).is_some_and(|stamps| stamps.hold(stamp));

    let mut meetings = Meetings::new();
    let mut truncated = live.values().any(|checkout| checkout.row.truncated);
    for &finder in newest_first.iter().filter(|it| it.findings.is_some()) {
        let id = finder.row.checkout.as_str();
        let findings = store::findings(sql, id)?;
        truncated |= findings.is_cut;
        for row in findings.rows {
            let other_holds = row.other.is_empty() || holds(&row.other, &row.other_stamp);
            if row.other != id && holds(id, &row.stamp) && other_holds {
                add(&mut meetings, finder, live.get(&row.other), row);
            }
        }
    }
    let conflicts = rows(&meetings, |kind| kind != CLEAN);
    let overlaps = rows(&meetings, |kind| kind == CLEAN);
    Ok(ConflictList {
        conflicts: conflicts.rows,
        conflicts_more: conflicts.more,
        overlaps: overlaps.rows,
        overlaps_more: overlaps.more,
        branches: newest_first.iter().map(|it| it.row.clone()).collect(),
        hot_files: hot_files(&meetings),
        truncated,
        note: None,
    })
}

/// Both sides may have found a file. The first finding stands, unless a later one weighs more.
fn add<'a>(
    meetings: &mut Meetings<'a>,
    finder: &'a Checkout,
    other: Option<&'a Checkout>,
    finding: Finding,
) {
    let mut pair = [Some(finder), other].map(|side| side.map_or("", |it| &it.row.checkout));
    pair.sort_unstable();
    let held = Held {
        finder,
        other,
        kind: finding.kind,
        lines: finding.lines,
    };
    match meetings.entry(pair).or_default().entry(finding.path) {
        Entry::Vacant(place) => {
            place.insert(held);
        }
        Entry::Occupied(mut first) if weight(&held.kind) > weight(&first.get().kind) => {
            first.insert(held);
        }
        Entry::Occupied(_) => {}
    }
}

/// A side that could decide knows more than one that could not, and a conflict is never hidden.
fn weight(kind: &str) -> u8 {
    match kind {
        UNKNOWN => 0,
        CLEAN => 1,
        _ => 2,
    }
}

/// Pairs take turns at the room, so that one with many files hides no other.
fn rows(meetings: &Meetings<'_>, is_wanted: impl Fn(&str) -> bool) -> Cut<BranchConflict> {
    let mut wanted: Vec<_> = (meetings.values())
        .flat_map(|files| (files.iter().filter(|(_, it)| is_wanted(&it.kind))).enumerate())
        .collect();
    wanted.sort_by_key(|(place_in_pair, _)| *place_in_pair);
    let rows = wanted.iter().map(|(_, (path, held))| held.row(path));
    let mut cut = lists::cut(wanted.len(), rows);
    cut.rows.sort_by(|a, b| a.path.cmp(&b.path));
    cut
}

fn hot_files(meetings: &Meetings<'_>) -> Vec<HotFile> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for (path, held) in meetings.values().flatten() {
        if !matches!(held.kind.as_str(), CLEAN | UNKNOWN) {
            *counts.entry(path).or_default() += 1;
        }
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, pairs)| Reverse(*pairs));
    let file = |(path, pairs): (&str, usize)| HotFile {
        path: path.to_owned(),
        pairs,
    };
    let hottest = counts.into_iter().take(limits::HOT_FILES);
    hottest.map(file).collect()
}

impl Held<'_> {
    fn row(&self, path: &str) -> BranchConflict {
        let other = self.other.map(side).unwrap_or_else(|| BranchSide {
            branch: self.finder.base_branch.clone(),
            ..BranchSide::default()
        });
        BranchConflict {
            path: path.to_owned(),
            kind: self.kind.clone(),
            agent: other.agent,
            branch: other.branch,
            lines: self.lines.clone(),
            checkout: other.checkout,
            side: Some(side(self.finder)),
            diff: None,
        }
    }
}

fn side(Checkout { row, .. }: &Checkout) -> BranchSide {
    BranchSide {
        checkout: row.checkout.clone(),
        agent: row.agent.clone(),
        branch: row.who.branch.clone(),
    }
}
