//! Notices an agent that keeps being refused the same paths, and escalates that.
//!
//! The counts are in memory, so a refusal writes nothing for them. The first one after a
//! hibernation takes them up again from the end of the history.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use leasehold_core::{Event, EventKind, Party, Resource, Text, Timestamp};

use crate::Result;
use crate::store::history;
use crate::turn::Turn;

const REFUSALS: u32 = 3;
const WITHIN_MS: u64 = 360_000;
/// A place that has been kept this long counts as that many refusals.
const KEPT_MS: u64 = 120_000;
const HISTORY_READ: usize = 100;
const COUNTED_MAX: usize = 2_048;

#[derive(Debug)]
pub(crate) struct Refusals {
    /// By agent and set of paths: the first one's time, and how many there have been.
    counts: BTreeMap<(Text, u64), (Timestamp, u32)>,
    is_behind_history: bool,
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
        let (since, count) = self.counts.entry(key(agent, resources)).or_insert((at, 0));
        if *since + WITHIN_MS < at {
            (*since, *count) = (at, 0);
        }
        let before = std::mem::replace(count, count.saturating_add(refusals));
        before < REFUSALS && *count >= REFUSALS
    }

    /// One that has reached the limit stays, so that a busy path is not escalated over and over.
    fn forget(&mut self, agent: &Text, resources: &[Resource]) {
        if !self.counts.is_empty() {
            let key = key(agent, resources);
            self.counts
                .get(&key)
                .is_some_and(|(_, count)| *count < REFUSALS)
                .then(|| self.counts.remove(&key));
        }
    }
}

impl Turn<'_> {
    /// Tells the board what an event means for it. `seq` is the event's number in the history.
    pub fn note_for_board(&mut self, seq: u64, event: &Event) -> Result<()> {
        let (agent, resources) = (&event.party.agent, &event.resources);
        match event.kind {
            EventKind::Granted { .. } => {
                self.state.refusals.forget(agent, resources);
                return self.clerk(|clerk| clerk.note_grant(agent, resources));
            }
            EventKind::Refused | EventKind::Left { .. } => {
                return self.count_refusals(seq, agent, resources, 1);
            }
            EventKind::Queued => {}
            _ => self.state.waits.leases_ended = true,
        }
        Ok(())
    }

    /// A claim that keeps its place is refused again and again with no event.
    pub fn note_kept_place(&mut self, party: &Party) -> Result<()> {
        let mut places = self.state.engine.waiters_of(&party.agent);
        let Some(waiter) = places
            .find(|waiter| waiter.kept && waiter.since + KEPT_MS <= self.now)
            .cloned()
        else {
            return Ok(());
        };
        drop(places);
        self.count_refusals(u64::MAX, &party.agent, &waiter.claim.resources, REFUSALS)
    }

    fn count_refusals(
        &mut self,
        seq: u64,
        agent: &Text,
        resources: &[Resource],
        refusals: u32,
    ) -> Result<()> {
        if std::mem::take(&mut self.state.refusals.is_behind_history) {
            for entry in history::newest(self.sql, seq, HISTORY_READ, |_| true)?
                .iter()
                .rev()
            {
                match &*entry.event {
                    "refused" | "left" => drop(self.state.refusals.add(
                        entry.at,
                        &entry.agent,
                        &entry.resources,
                        1,
                    )),
                    "granted" => self.state.refusals.forget(&entry.agent, &entry.resources),
                    _ => {}
                }
            }
        }
        if !self
            .state
            .refusals
            .add(self.now, agent, resources, refusals)
        {
            return Ok(());
        }
        self.clerk(|clerk| {
            let mut holders = resources
                .iter()
                .flat_map(|path| clerk.team.holders(path))
                .map(|(_, holder)| holder);
            let holder = holders.find(|holder| holder != agent);
            clerk.escalate_refusals(agent, resources, holder.as_deref())
        })
    }
}
