//! Which members of a pool a claim gets, and when too few can ever come free.

use super::{Lease, Model, Waiter};
use crate::names::{Resource, Resources};
use crate::project::calls::Claim;
use crate::project::universe::{Agent, Party};

impl Model {
    /// The claim's members, those first that the agent last had.
    pub(super) fn preferred(&self, agent: Agent, claim: &Claim) -> Vec<Resource> {
        let had = self.last_had.get(&agent).cloned().unwrap_or_default();
        let mut members = claim.members().to_vec();
        members.sort_by_key(|one| had.iter().position(|it| it == one).unwrap_or(usize::MAX));
        members
    }

    pub(super) fn remember(&mut self, agent: Agent, chosen: &[Resource]) {
        let had = self.last_had.entry(agent).or_default();
        had.retain(|member| !chosen.contains(member));
        had.splice(0..0, chosen.iter().copied());
    }

    fn free(&self, of: &Waiter, gone: &[&Party]) -> Vec<Resource> {
        let is_free = |member: &Resource| {
            let member = Resources::from([*member]);
            let mut rivals = self.rivals(&of.party, &member, false, None);
            rivals.all(|lease| gone.contains(&&lease.holder))
        };
        of.members.iter().copied().filter(is_free).collect()
    }

    /// What others must give up, beyond those that are `gone`: the claim's own resources, and the
    /// members of its pool if too few are free.
    pub(super) fn needed(&self, of: &Waiter, gone: &[&Party]) -> Resources {
        if self.free(of, gone).len() < of.claim.count() {
            of.claim.wanted()
        } else {
            of.claim.resources.clone()
        }
    }

    /// The members that it gets, after each waiter ahead of it has had its number set aside.
    pub(super) fn choose(&self, of: &Waiter) -> Option<Vec<Resource>> {
        let is_own = |member: &Resource| {
            let has = |lease: &Lease| !lease.shared && lease.resources.contains(member);
            (self.leases.iter()).any(|lease| has(lease) && self.owns(&of.party, &lease.holder))
        };
        let (mut usable, mut others): (Vec<_>, Vec<_>) =
            self.free(of, &[]).into_iter().partition(is_own);
        others.reverse();
        for waiter in self.ahead_for(of, &of.members.iter().copied().collect()) {
            let mut needs = waiter.claim.count();
            others.retain(|member| match waiter.members.contains(member) {
                true if needs == 0 => true,
                true => {
                    needs -= 1;
                    false
                }
                false => !waiter.claim.wanted().iter().any(|it| it.overlaps(*member)),
            });
        }
        usable.extend(others.into_iter().rev());
        usable.get(..of.claim.count()).map(<[_]>::to_vec)
    }

    fn awaited(&self, wait: &Waiter, gone: &[&Party]) -> Vec<Party> {
        let (needed, claim) = (self.needed(wait, gone), &wait.claim);
        let rivals = self.rivals(&wait.party, &needed, claim.shared, claim.zone());
        let holders = rivals.map(|lease| lease.holder.clone());
        holders.filter(|holder| !gone.contains(&holder)).collect()
    }

    /// Lets everyone finish and leave who can while the waiter's party stays. It is a deadlock if
    /// those that it still waits for then lead back to that party.
    pub(super) fn is_deadlocked(&self, waiter: &Waiter) -> bool {
        let waits_of = |party: &Party| {
            Vec::from_iter(self.queue.iter().filter(|it| self.owns(&it.party, party)))
        };
        let mut gone: Vec<&Party> = Vec::new();
        while let Some(holder) = self.leases.iter().map(|it| &it.holder).find(|holder| {
            !gone.contains(holder)
                && !self.owns(&waiter.party, holder)
                && (waits_of(holder).iter()).all(|wait| self.awaited(wait, &gone).is_empty())
        }) {
            gone.push(holder);
        }
        let (mut reached, mut next) = (Vec::new(), self.awaited(waiter, &gone));
        while let Some(party) = next.pop() {
            if !reached.contains(&party) {
                next.extend(
                    waits_of(&party)
                        .iter()
                        .flat_map(|it| self.awaited(it, &gone)),
                );
                reached.push(party);
            }
        }
        reached.iter().any(|party| self.owns(&waiter.party, party))
    }
}
