//! Which members of its pools a claim may have.

use std::collections::BTreeMap;

use super::Engine;
use super::blocking::Request;
use super::dependants::Dependants;
use super::queue::LOOK_UP_STEPS;
use crate::{Choice, Claim, Mode, Party, Resource, Work};

impl Engine {
    /// The members for each choice in turn, or `None` if one of them cannot be met now. What the
    /// party holds already counts first, so that claiming again renews it.
    pub(super) fn choose(&self, request: Request<'_>) -> Option<Vec<Resource>> {
        let mut chosen = Vec::new();
        for choice in &request.claim.choices {
            let seats = self.own_seats(request.party);
            let is_own = |member: &&Resource| {
                let held = self.held_exactly(&seats, member);
                held.iter().any(|(_, lease)| lease.mode == Mode::Exclusive)
            };
            let free = self.free_members(request, choice, &|_| true);
            let (mut usable, others): (Vec<_>, Vec<_>) = free.into_iter().partition(is_own);
            if usable.len() < choice.count && usable.len() + others.len() >= choice.count {
                usable.extend(self.left_by_waiters(request, others));
            }
            chosen.extend(usable.get(..choice.count)?.iter().copied().cloned());
        }
        Some(chosen)
    }

    /// The members that no rival holds. Only the rivals that `stays` is true of count.
    fn free_members<'a>(
        &'a self,
        request: Request<'a>,
        choice: &'a Choice,
        stays: &dyn Fn(&Party) -> bool,
    ) -> Vec<&'a Resource> {
        let is_free = |member: &&Resource| {
            let mut leases = self.overlapping(member, request.work);
            !leases
                .any(|(_, held)| !self.acts_for(request.party, held.holder) && stays(held.holder))
        };
        choice.members.iter().filter(is_free).collect()
    }

    /// The choices that too few members are free for, even if all holders let go but those that
    /// `stays` is true of.
    pub(super) fn short_choices<'a>(
        &'a self,
        request: Request<'a>,
        stays: &dyn Fn(&Party) -> bool,
    ) -> Vec<&'a Choice> {
        let choices = request.claim.choices.iter();
        choices
            .filter(|choice| self.free_members(request, choice, stays).len() < choice.count)
            .collect()
    }

    /// Each earlier waiter has as many of the free members set aside as it needs, and no more. So a
    /// large request is not starved, and one that waits for a file does not stop a whole pool.
    fn left_by_waiters<'a>(
        &'a self,
        request: Request<'a>,
        mut free: Vec<&'a Resource>,
    ) -> Vec<&'a Resource> {
        let rivals = self.earlier_rivals(request, free.iter().copied());
        let rivals = BTreeMap::from_iter(rivals.map(|waiter| (waiter.id, waiter)));
        let mut dependants = Dependants::of(self, request);
        // The members that this claim likes least are set aside first.
        free.reverse();
        for waiter in rivals.into_values() {
            if !free.is_empty() && !dependants.include(&waiter.party) {
                set_aside(&mut free, &waiter.claim, request.work);
            }
        }
        free.reverse();
        free
    }
}

fn set_aside(free: &mut Vec<&Resource>, claim: &Claim, work: &Work) {
    let steps = LOOK_UP_STEPS + 4 * claim.wanted().count();
    let mut needs = Vec::from_iter(claim.choices.iter().map(|choice| (choice, choice.count)));
    free.retain(|member| {
        if !work.spend(steps) {
            return true;
        }
        match needs.iter_mut().find(|(choice, _)| choice.has(member)) {
            Some((_, 0)) => true,
            Some((_, needed)) => {
                *needed -= 1;
                false
            }
            None => !claim.wanted().any(|one| one.overlaps_within(member, work)),
        }
    });
}
