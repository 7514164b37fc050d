//! The part of a claim that any of several locks can meet: members of a pool, or slots of a lock.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::engine::distinct;
use crate::{Claim, Mode, Rejection, Resource, ResourceKind, limits};

/// Any `count` of these locks. Those that come first are preferred.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub members: Vec<Resource>,
    pub count: usize,
}

impl Choice {
    pub fn is_of_slots(&self) -> bool {
        (self.members.first()).is_some_and(|member| member.slot_number().is_some())
    }

    pub(crate) fn has(&self, member: &Resource) -> bool {
        self.members.iter().any(|own| own.key() == member.key())
    }
}

impl Claim {
    /// Adds a choice among `any_of`, and with `slots` turns each of the claim's locks into a choice
    /// among its slots. `count` is for `any_of` if there is one, and else for the slots.
    pub fn with_pools(
        mut self,
        any_of: Vec<Resource>,
        count: Option<usize>,
        slots: Option<usize>,
    ) -> Result<Self, Rejection> {
        let mut count = count;
        if !any_of.is_empty() {
            self.choices.push(Choice {
                members: distinct(any_of),
                count: count.take().unwrap_or(1),
            });
        }
        match slots {
            Some(slots) => self.divide_locks(slots, count.unwrap_or(1))?,
            None if count.is_some() => return Err(Rejection::Count),
            None => {}
        }
        self.check_choices()?;
        Ok(self)
    }

    fn divide_locks(&mut self, slots: usize, count: usize) -> Result<(), Rejection> {
        let is_lock = |one: &Resource| one.kind() == ResourceKind::Lock && !one.is_lead();
        let all = distinct(std::mem::take(&mut self.resources));
        let (locks, others): (Vec<_>, Vec<_>) = all.into_iter().partition(is_lock);
        if locks.is_empty() || !(1..=limits::MEMBERS).contains(&slots) {
            return Err(Rejection::Slots);
        }
        if locks.len() * slots > limits::RESOURCES_PER_CLAIM {
            return Err(Rejection::TooManyResources);
        }
        self.resources = others;
        self.choices.extend(locks.iter().map(|lock| Choice {
            members: (1..=slots).map(|number| lock.slot(number)).collect(),
            count,
        }));
        Ok(())
    }

    /// All that it could be granted: its resources, and every member of its choices.
    pub fn wanted(&self) -> impl Iterator<Item = &Resource> + Clone {
        let members = self.choices.iter().flat_map(|choice| &choice.members);
        self.resources.iter().chain(members)
    }

    /// No lock is wanted in two ways, so each choice can be met on its own.
    pub(crate) fn check_choices(&self) -> Result<(), Rejection> {
        if self.choices.is_empty() {
            return Ok(());
        }
        if self.mode != Mode::Exclusive || !self.zone.is_empty() {
            return Err(Rejection::SharedPool);
        }
        let mut taken = BTreeSet::from_iter(self.resources.iter().map(Resource::whole_key));
        for Choice { members, count } in &self.choices {
            let is_lock = |member: &Resource| member.kind() == ResourceKind::Lock;
            if members.len() > limits::MEMBERS || !members.iter().all(is_lock) {
                return Err(Rejection::Members);
            }
            if !(1..=members.len()).contains(count) {
                return Err(Rejection::Count);
            }
            let own = BTreeSet::from_iter(members.iter().map(Resource::whole_key));
            if !own.into_iter().all(|key| taken.insert(key)) {
                return Err(Rejection::WantedTwice);
            }
        }
        Ok(())
    }
}
