//! Who may be granted, who must wait, and who waits for whom.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Lease, Model, Verdict, Waiter};
use crate::limits::{KEPT_PLACE_MS, LISTED};
use crate::names::{Resource, Resources, any_overlap, are_apart, clash};
use crate::project::Case;
use crate::project::calls::{Call, Claim};
use crate::project::universe::{Agent, Party};

impl Model {
    pub(super) fn places(&self, matches: impl Fn(&Waiter) -> bool) -> Vec<u64> {
        self.queue
            .iter()
            .filter(|waiter| matches(waiter))
            .map(|waiter| waiter.place)
            .collect()
    }

    fn waiter(&self, place: u64) -> Option<Waiter> {
        self.queue
            .iter()
            .find(|waiter| waiter.place == place)
            .cloned()
    }

    /// Others' leases that these resources cannot be held beside.
    pub(super) fn rivals<'a>(
        &'a self,
        party: &'a Party,
        wanted: &'a Resources,
        shared: bool,
        zone: Option<&'static str>,
    ) -> impl Iterator<Item = &'a Lease> {
        self.leases.iter().filter(move |lease| {
            !(shared && lease.shared)
                && wanted.iter().any(|one| {
                    let mut held = lease.resources.iter();
                    held.any(|held| clash((*one, zone), (*held, lease.zone)))
                })
                && !self.owns(party, &lease.holder)
        })
    }

    fn in_the_way(&self, of: &Waiter, wanted: &Resources) -> Vec<&Lease> {
        let rivals = self.rivals(&of.party, wanted, of.claim.shared, of.claim.zone());
        let ids = Vec::from_iter(rivals.map(|lease| lease.id));
        ids.into_iter().filter_map(|id| self.lease(id)).collect()
    }

    fn earlier(&self, than: &Waiter, wanted: &Resources) -> Vec<&Waiter> {
        let is_earlier = |other: &&Waiter| {
            other.place < than.place
                && !(other.claim.shared && than.claim.shared)
                && !are_apart(other.claim.zone(), than.claim.zone())
                && any_overlap(&other.claim.wanted(), wanted)
                && !self.owns(&than.party, &other.party)
        };
        self.queue.iter().filter(is_earlier).collect()
    }

    /// Whether `target` is among all that these parties wait for, directly or not. The order of
    /// the queue counts only among the places before `place`.
    fn leads_to<'a>(&'a self, mut from: Vec<&'a Party>, target: &Party, place: u64) -> bool {
        let mut reached: Vec<&Party> = Vec::new();
        while let Some(party) = from.pop() {
            for wait in self
                .queue
                .iter()
                .filter(|wait| self.owns(&wait.party, party))
            {
                let wanted = wait.claim.wanted();
                let holders = self
                    .in_the_way(wait, &wanted)
                    .into_iter()
                    .map(|lease| &lease.holder);
                for next in holders.chain(
                    self.earlier(wait, &wanted)
                        .into_iter()
                        .filter(|_| wait.place < place)
                        .map(|waiter| &waiter.party),
                ) {
                    if !reached.contains(&next) {
                        reached.push(next);
                        from.push(next);
                    }
                }
            }
        }
        reached.iter().any(|party| self.owns(target, party))
    }

    /// The passing rule: every earlier waiter comes first, but for one that waits for the claimant.
    pub(super) fn ahead_for(&self, of: &Waiter, wanted: &Resources) -> Vec<&Waiter> {
        let mut earlier = self.earlier(of, wanted);
        earlier.retain(|other| !self.leads_to(vec![&other.party], &of.party, of.place));
        earlier
    }

    fn ahead(&self, of: &Waiter) -> usize {
        self.ahead_for(of, &of.claim.wanted()).len()
    }

    fn is_grantable(&self, waiter: &Waiter) -> bool {
        let own = &waiter.claim.resources;
        self.in_the_way(waiter, own).is_empty()
            && self.ahead_for(waiter, own).is_empty()
            && self.choose(waiter).is_some()
    }

    /// Whether the holders of what it wants lead back to it, be there a way out or not.
    fn is_in_cycle(&self, waiter: &Waiter) -> bool {
        let rivals = self.in_the_way(waiter, &self.needed(waiter, &[]));
        self.leads_to(
            rivals.iter().map(|lease| &lease.holder).collect(),
            &waiter.party,
            0,
        )
    }

    pub(super) fn conflicts(
        wanted: &Resources,
        zone: Option<&str>,
        rivals: &[&Lease],
    ) -> Option<BTreeSet<(Resource, u64)>> {
        let mut rows = Vec::new();
        for lease in rivals {
            for held in &lease.resources {
                rows.extend(
                    wanted
                        .iter()
                        .filter(|wanted| clash((**wanted, zone), (*held, lease.zone)))
                        .map(|wanted| (wanted.whole(), lease.id)),
                );
            }
        }
        (rows.len() <= LISTED).then(|| rows.into_iter().collect())
    }

    fn refusal(&mut self, waiter: &Waiter, deadlock: bool, kept: bool) -> Verdict {
        let needed = self.needed(waiter, &[]);
        let (rivals, ahead) = (self.in_the_way(waiter, &needed), self.ahead(waiter));
        let has_pool = waiter.claim.pool.is_some();
        let conflicts =
            Self::conflicts(&needed, waiter.claim.zone(), &rivals).filter(|_| ahead <= LISTED);
        self.saw(match rivals.first() {
            _ if deadlock && has_pool => Case::PoolDeadlock,
            _ if deadlock => Case::Deadlock,
            _ if kept => Case::PlaceKept,
            Some(rival) if rival.holder.agent == waiter.party.agent => Case::RivalUnderOneName,
            Some(rival) if are_apart(rival.zone, waiter.claim.zone()) => Case::ConflictAcrossZones,
            Some(rival) if rival.zone.is_some() && rival.zone == waiter.claim.zone() => {
                Case::ConflictInZone
            }
            Some(rival) if rival.zone.is_some() => Case::ConflictWithZone,
            Some(_) => Case::Conflict,
            None if has_pool => Case::MemberSetAside,
            None => Case::HeldBackByQueue,
        });
        Verdict::Refused {
            conflicts,
            ahead: ahead.min(LISTED),
            deadlock,
            position: kept.then_some(ahead + 1),
        }
    }

    /// `earlier` is the place of another copy of this call.
    pub(super) fn claim(&mut self, call: &Rc<Call>, claim: &Claim, earlier: Option<Waiter>) {
        let party = call.party();
        let members = self.preferred(party.agent, claim);
        self.take_over(&party);
        if earlier.as_ref().is_none_or(|copy| copy.kept) {
            self.serve_queue();
        }
        let call_until = (self.now + claim.wait_secs * 1_000)
            .min(earlier.as_ref().map_or(u64::MAX, |copy| copy.call_until));
        let is_kept_for_it = |other: &&Waiter| {
            other.kept
                && self.owns(&party, &other.party)
                && (other.claim.shared, &other.claim.resources) == (claim.shared, &claim.resources)
                && (other.claim.count(), other.claim.wanted()) == (claim.count(), claim.wanted())
        };
        let resumed = earlier
            .and_then(|copy| self.waiter(copy.place))
            .or_else(|| self.queue.iter().find(is_kept_for_it).cloned());
        if let Some(resumed) = &resumed {
            self.saw(if resumed.kept {
                Case::PlaceResumed
            } else {
                Case::WaitSentAgain
            });
        }
        self.last_place += 1;
        let place = resumed
            .as_ref()
            .map_or(self.last_place, |resumed| resumed.place);
        let until = resumed
            .filter(|resumed| !resumed.kept)
            .map_or(call_until.max(self.now), |running| running.until);
        let waiter = Waiter {
            place,
            call: call.clone(),
            party,
            claim: claim.clone(),
            members,
            until,
            call_until,
            kept: false,
        };

        let will_wait = call_until > self.now || claim.keep_place;
        if self.is_grantable(&waiter) {
            self.admit(&waiter);
        } else if !will_wait || self.is_deadlocked(&waiter) {
            let refusal = self.refusal(&waiter, will_wait, false);
            self.leave_queue(place);
            self.conclude(call, refusal);
        } else {
            if self.is_in_cycle(&waiter) {
                self.saw(Case::CycleWithWayOut);
            }
            self.leave_queue(place);
            self.queue.insert(
                self.queue.partition_point(|other| other.place < place),
                waiter.clone(),
            );
            if until <= self.now {
                self.run_out(&waiter);
            } else if call.line.socket {
                self.tell(
                    call,
                    Verdict::Queued {
                        position: self.ahead(&waiter) + 1,
                    },
                );
            }
        }
    }

    fn admit(&mut self, waiter: &Waiter) {
        let chosen = self.choose(waiter).unwrap();
        match chosen.first() {
            Some(Resource::Slot(_)) => self.saw(Case::SlotGranted),
            Some(_) => self.saw(Case::MemberGranted),
            None => {}
        }
        if !self.earlier(waiter, &waiter.claim.resources).is_empty() {
            self.saw(Case::Passed);
        }
        let Claim {
            resources, shared, ..
        } = &waiter.claim;
        if self
            .rivals(&waiter.party, resources, *shared, None)
            .next()
            .is_some()
        {
            self.saw(Case::GrantBesideZone);
        }
        self.leave_queue(waiter.place);
        self.take_over(&waiter.party);
        self.remember(waiter.party.agent, &chosen);
        let mut met = waiter.claim.clone();
        met.resources.extend(chosen);
        let (grant, leases) = self.grant(&waiter.party, &met);
        self.conclude_grant(&waiter.call, grant, leases, met.resources);
    }

    /// Goes through the queue in order, until a pass grants nothing.
    fn serve_queue(&mut self) {
        let mut granted = true;
        while std::mem::take(&mut granted) {
            for place in self.places(|waiter| !waiter.kept) {
                if let Some(waiter) = self
                    .waiter(place)
                    .filter(|waiter| self.is_grantable(waiter))
                {
                    self.admit(&waiter);
                    self.saw(Case::GrantAfterWait);
                    granted = true;
                }
            }
        }
    }

    /// Follows every change: no waiter is left that could be granted, or that is in a cycle.
    pub(super) fn settle(&mut self) {
        let mut waiting = usize::MAX;
        while waiting > self.queue.len() {
            self.serve_queue();
            waiting = self.queue.len();
            self.refuse_deadlocked(None);
        }
    }

    /// The newest wait in a cycle gives way, or the newest of the agent that closed it by gaining a lease.
    pub(super) fn refuse_deadlocked(&mut self, agent: Option<Agent>) {
        for place in self
            .places(|waiter| agent.is_none_or(|agent| waiter.party.agent == agent))
            .into_iter()
            .rev()
        {
            if let Some(waiter) = self
                .waiter(place)
                .filter(|waiter| self.is_deadlocked(waiter))
            {
                let refusal = self.refusal(&waiter, true, false);
                self.dismiss(place, refusal);
            }
        }
    }

    /// After a late alarm, a wait is granted rather than timed out if it can be.
    pub(super) fn end_overdue_waits(&mut self) {
        loop {
            self.serve_queue();
            let overdue = self.queue.iter().filter(|waiter| waiter.until <= self.now);
            let Some(waiter) = overdue.min_by_key(|waiter| waiter.until).cloned() else {
                return self.settle();
            };
            self.run_out(&waiter);
        }
    }

    fn run_out(&mut self, waiter: &Waiter) {
        if waiter.kept {
            return self.leave_queue(waiter.place);
        }
        self.saw(Case::WaitRanOut);
        let refusal = self.refusal(waiter, false, waiter.claim.keep_place);
        if waiter.claim.keep_place {
            self.keep(waiter.place);
            self.conclude(&waiter.call, refusal);
        } else {
            self.dismiss(waiter.place, refusal);
        }
    }

    pub(super) fn keep(&mut self, place: u64) {
        let Some(waiter) = self
            .queue
            .iter_mut()
            .find(|waiter| waiter.place == place && !waiter.kept)
        else {
            return;
        };
        let (party, waited_until) = (waiter.party.clone(), waiter.until.min(self.now));
        (waiter.kept, waiter.until) = (true, self.now + KEPT_PLACE_MS);
        self.touch(&party, waited_until);
    }

    /// Ends a place, and answers its call if one is waiting.
    pub(super) fn dismiss(&mut self, place: u64, verdict: Verdict) {
        if let Some(waiter) = self.waiter(place).filter(|waiter| !waiter.kept) {
            self.touch(&waiter.party, waiter.until.min(self.now));
            self.conclude(&waiter.call, verdict);
        }
        self.leave_queue(place);
    }

    pub(super) fn leave_queue(&mut self, place: u64) {
        self.queue.retain(|waiter| waiter.place != place);
    }
}
