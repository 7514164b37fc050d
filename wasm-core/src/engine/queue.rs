//! The table of waiters, with its indexes. The rules of waiting are in `waiting` and `blocking`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::blocking::Blocker;
use super::usage::Usage;
use crate::{Change, Claim, Index, Resource, Text, Timestamp, Waiter, WaiterId, Work, limits};

/// Steps of finding a waiter by its id, and asking whose it is.
pub(super) const LOOK_UP_STEPS: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Queue {
    waiters: BTreeMap<WaiterId, Arc<Waiter>>,
    wanted: Index,
    by_agent: BTreeSet<(Text, WaiterId)>,
    timers: BTreeSet<(Timestamp, WaiterId)>,
    /// What held each waiter back when it was last looked at.
    blockers: BTreeMap<WaiterId, Blocker>,
    usage: Usage,
    last_id: WaiterId,
    dirty: BTreeSet<WaiterId>,
}

impl Queue {
    pub fn restore(waiters: Vec<Arc<Waiter>>) -> Self {
        let mut queue = Self::default();
        for waiter in waiters {
            queue.put(waiter);
        }
        queue.dirty.clear();
        queue
    }

    pub fn get(&self, id: WaiterId) -> Option<&Arc<Waiter>> {
        self.waiters.get(&id)
    }

    /// In order of arrival.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Waiter>> {
        self.waiters.values()
    }

    /// The first waiter with at least this id whose call is there.
    pub fn next_waiting(&self, from: WaiterId) -> Option<&Arc<Waiter>> {
        let later = self.waiters.range(from..);
        later.map(|(_, waiter)| waiter).find(|waiter| !waiter.kept)
    }

    pub fn blocker(&self, id: WaiterId) -> Option<&Blocker> {
        self.blockers.get(&id)
    }

    pub fn set_blocker(&mut self, id: WaiterId, blocker: Blocker) {
        self.blockers.insert(id, blocker);
    }

    pub fn of_agent(&self, agent: &Text) -> impl Iterator<Item = &Arc<Waiter>> + use<'_> {
        self.by_agent
            .range((agent.clone(), 0)..=(agent.clone(), WaiterId::MAX))
            .filter_map(|(_, id)| self.get(*id))
    }

    /// A waiter comes once for each of its resources that overlaps.
    pub fn overlapping<'a>(
        &'a self,
        resource: &'a Resource,
        work: &'a Work,
    ) -> impl Iterator<Item = &'a Arc<Waiter>> {
        self.wanted
            .overlapping(resource, work)
            .take_while(|_| work.spend(LOOK_UP_STEPS))
            .filter_map(|(_, id)| self.get(id))
    }

    /// The id of a claim that arrives now. It rises as a fence does, so that a late cancel cannot
    /// hit a later waiter, even after a restart with an empty queue.
    pub fn next_id(&self, now: Timestamp) -> WaiterId {
        self.last_id
            .saturating_add(1)
            .max(now.saturating_mul(1_000))
    }

    pub fn last_id(&self) -> WaiterId {
        self.last_id
    }

    pub fn skip_ids(&mut self, last: WaiterId) {
        self.last_id = self.last_id.max(last);
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub fn has_room_for(&self, claim: &Claim) -> bool {
        let usage = self.usage + Usage::of_claim(claim);
        self.waiters.len() < limits::WAITERS
            && usage.resources <= limits::QUEUED_RESOURCES
            && usage.patterns <= limits::LIVE_PATTERNS
            && usage.bytes <= limits::QUEUED_BYTES
    }

    pub fn put(&mut self, waiter: Arc<Waiter>) {
        self.remove(waiter.id);
        self.skip_ids(waiter.id);
        for resource in waiter.claim.wanted() {
            self.wanted.insert(resource, waiter.id);
        }
        self.by_agent
            .insert((waiter.party.agent.clone(), waiter.id));
        self.timers.insert((waiter.until, waiter.id));
        self.usage = self.usage + Usage::of_claim(&waiter.claim);
        self.dirty.insert(waiter.id);
        self.waiters.insert(waiter.id, waiter);
    }

    pub fn remove(&mut self, id: WaiterId) -> Option<Arc<Waiter>> {
        let waiter = self.waiters.remove(&id)?;
        for resource in waiter.claim.wanted() {
            self.wanted.remove(resource, id);
        }
        self.by_agent.remove(&(waiter.party.agent.clone(), id));
        self.timers.remove(&(waiter.until, id));
        self.blockers.remove(&id);
        self.usage = self.usage - Usage::of_claim(&waiter.claim);
        self.dirty.insert(id);
        Some(waiter)
    }

    pub fn next_timer(&self) -> Option<(Timestamp, WaiterId)> {
        self.timers.first().copied()
    }

    pub fn drain_changes(&mut self, changes: &mut Vec<Change>) {
        for id in std::mem::take(&mut self.dirty) {
            changes.push(
                self.get(id)
                    .cloned()
                    .map_or(Change::DeleteWaiter(id), Change::PutWaiter),
            );
        }
    }
}
