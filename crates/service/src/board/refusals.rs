//! Notices an agent that keeps being refused the same paths, and escalates that.
//!
//! The counts are in memory, so a refusal writes nothing for them. The first one after a
//! hibernation takes them up again from the end of the history.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use leasehold_board::Team;
use leasehold_core::{Event, Resource, Text, Timestamp, Waiter};

use super::BoardFeature;
use crate::Result;
use crate::kernel::Turn;
use crate::store::history;

/// This many refusals within [`WITHIN_MS`] are escalated.
const REFUSALS: u32 = 3;
const WITHIN_MS: u64 = 360_000;
/// A place in the queue that has been kept this long is escalated too.
const KEPT_MS: u64 = 120_000;
/// How many entries of the history the counts are taken up from.
const HISTORY_READ: usize = 100;
const COUNTED_MAX: usize = 2_048;

#[derive(Debug)]
pub(super) struct Refusals {
    /// The key is an agent and the hash of a set of paths.
    counts: BTreeMap<(Text, u64), Count>,
    is_behind_history: bool,
}

#[derive(Debug)]
struct Count {
    since: Timestamp,
    refusals: u32,
}

fn key(agent: &Text, resources: &[Resource]) -> (Text, u64) {
    let hash = |resource: &Resource| {
        let mut hasher = DefaultHasher::new();
        resource.key().hash(&mut hasher);
        hasher.finish()
    };
    (
        agent.clone(),
        resources.iter().map(hash).fold(0, u64::wrapping_add),
    )
}

impl Refusals {
    pub fn new(has_history: bool) -> Self {
        Self {
            counts: BTreeMap::new(),
            is_behind_history: has_history,
        }
    }

    /// Returns whether this takes the count to its limit, which happens once in a period.
    fn add(&mut self, at: Timestamp, agent: &Text, resources: &[Resource], refusals: u32) -> bool {
        if self.counts.len() >= COUNTED_MAX {
            self.counts.clear();
        }
        let fresh = || Count {
            since: at,
            refusals: 0,
        };
        let count = self
            .counts
            .entry(key(agent, resources))
            .or_insert_with(fresh);
        if count.since + WITHIN_MS < at {
            *count = fresh();
        }
        let before = count.refusals;
        count.refusals = before.saturating_add(refusals);
        before < REFUSALS && count.refusals >= REFUSALS
    }

    /// Drops a count, because the paths were granted. One that has reached the limit stays, so
    /// that a busy path is not escalated over and over.
    pub fn forget(&mut self, agent: &Text, resources: &[Resource]) {
        if self.counts.is_empty() {
            return;
        }
        let key = key(agent, resources);
        if self
            .counts
            .get(&key)
            .is_some_and(|count| count.refusals < REFUSALS)
        {
            self.counts.remove(&key);
        }
    }

    /// Takes up the counts from the entries before `seq`, the first time that they are needed.
    fn catch_up(&mut self, turn: &Turn<'_>, seq: u64) -> Result<()> {
        if !std::mem::take(&mut self.is_behind_history) {
            return Ok(());
        }
        let entries = history::newest(turn.writes, seq, HISTORY_READ, |_| true)?;
        for entry in entries.iter().rev() {
            match &*entry.event {
                "refused" | "left" => {
                    self.add(entry.at, &entry.agent, &entry.resources, 1);
                }
                "granted" => self.forget(&entry.agent, &entry.resources),
                _ => {}
            }
        }
        Ok(())
    }
}

impl BoardFeature {
    /// `seq` is the event's number in the history.
    pub(super) fn count_refusal(&mut self, turn: &Turn<'_>, seq: u64, event: &Event) -> Result<()> {
        self.refusals.catch_up(turn, seq)?;
        self.count(turn, &event.party.agent, &event.resources, 1)
    }

    /// A claim that keeps its place is refused again and again with no event, so its age counts.
    pub(super) fn count_kept_place(&mut self, turn: &Turn<'_>, place: &Waiter) -> Result<()> {
        if turn.now < place.since + KEPT_MS {
            return Ok(());
        }
        self.refusals.catch_up(turn, u64::MAX)?;
        let wanted = Vec::from_iter(place.claim.wanted().cloned());
        self.count(turn, &place.party.agent, &wanted, REFUSALS)
    }

    fn count(
        &mut self,
        turn: &Turn<'_>,
        agent: &Text,
        resources: &[Resource],
        refusals: u32,
    ) -> Result<()> {
        let has_reached_limit = self.refusals.add(turn.now, agent, resources, refusals);
        if !has_reached_limit {
            return Ok(());
        }
        let leases = resources.iter().flat_map(|path| turn.holders(path));
        let holder = leases
            .map(|(_, holder)| holder)
            .find(|holder| holder != agent);
        self.board(turn)
            .escalate_refusals(agent, resources, holder.as_deref())
    }
}
