//! Forgets the changes that are in the base branch already, by merge, rebase or squash.

use std::collections::{BTreeMap, BTreeSet};

use leasehold_api::conflicts::FileChange;
use leasehold_api::protection::Change;
use serde::{Deserialize, Serialize};

use super::Moment;
use super::peers::Peer;
use super::round::Round;
use crate::copies::landed::landings;

/// Whether each change, by its stamp, is in the commit `tip`.
#[derive(Default, Serialize, Deserialize)]
pub struct Landed {
    tip: String,
    changes: BTreeMap<String, bool>,
}

/// Past this many answers, they are all found out afresh.
const ANSWERS_KEPT: usize = 5_000;

impl Round {
    /// Takes the landed changes out of every side. A hook asks only about a file that two sides share.
    pub fn forget_landed(&mut self) {
        let mut sides = BTreeMap::<&str, usize>::new();
        for file in self.sides().chain(&self.notes.base).flat_map(Peer::files) {
            for name in [&file.path].into_iter().chain(&file.from) {
                *sides.entry(name).or_default() += 1;
            }
        }
        let is_shared = |file: &&FileChange| {
            let mut names = [&file.path].into_iter().chain(&file.from);
            self.moment == Moment::Asked || names.any(|name| sides[name.as_str()] > 1)
        };
        let tip = &self.base.tip;
        let behind = self.sides().filter(|it| it.state().summary.base != *tip);
        let files = behind.flat_map(|side| {
            // Nothing else ends a branch that was left, if it is not deleted.
            let is_due = side.is_left() && self.moment != Moment::Changed;
            (side.files().iter()).filter(move |file| is_due || is_shared(file))
        });
        let mut asked: BTreeMap<String, Change> =
            files.map(|it| (it.stamp(), change(it))).collect();

        let landed = &mut self.notes.landed;
        if landed.tip != *tip || landed.changes.len() > ANSWERS_KEPT {
            landed.tip = tip.clone();
            landed.changes.clear();
        }
        let stamps: BTreeSet<String> = asked.keys().cloned().collect();
        asked.retain(|stamp, _| !landed.changes.contains_key(stamp));
        if !asked.is_empty()
            && let Ok(found) = landings(&self.site.repository, &Vec::from_iter(asked.values()), tip)
        {
            let answers = found.iter().map(Option::is_some);
            landed.changes.extend(asked.into_keys().zip(answers));
        }

        if !stamps
            .iter()
            .any(|it| landed.changes.get(it) == Some(&true))
        {
            return;
        }
        for side in self.peers.values_mut().chain([&mut self.own]) {
            let summary = &mut side.report.state.summary;
            if summary.base != *tip {
                let is_open = |file: &FileChange| landed.changes.get(&file.stamp()) != Some(&true);
                summary.files.retain(is_open);
            }
        }
    }
}

fn change(file: &FileChange) -> Change {
    Change {
        path: file.path.clone(),
        checkout: String::new(),
        branch: String::new(),
        // Under its new name, a renamed file had no past.
        base: file.old.clone().filter(|_| file.from.is_none()),
        blob: file.new.clone(),
        commit: None,
        pushed: false,
        delta: None,
    }
}
