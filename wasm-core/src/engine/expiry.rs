//! Ends whatever is overdue.

use super::Engine;
use crate::{Event, EventKind, LeaseId, Party, Timestamp};

impl Engine {
    /// No deadline falls before this.
    pub fn wake_at(&self) -> Option<Timestamp> {
        let leases = self.holdings.next_timer().map(|(at, _)| at);
        let waiters = self.queue.next_timer().map(|(at, _)| at);
        let sessions = self.sessions.next_timer().map(|(at, _)| at);
        [leases, waiters, sessions].into_iter().flatten().min()
    }

    pub(super) fn expire(&mut self) {
        let now = self.now;
        while let Some((_, session)) = self.sessions.next_timer().filter(|(at, _)| *at <= now) {
            self.sessions.remove(&session);
            self.note_presence(&session);
        }
        self.review_leases();
        // Grants come before time-outs: after a late alarm, the call is still there to take one.
        self.settle();
        while let Some((_, waiter)) = self.queue.next_timer().filter(|(at, _)| *at <= now) {
            self.run_out(waiter);
            self.settle();
        }
    }

    pub(super) fn review_leases(&mut self) {
        while let Some((_, lease)) = self.holdings.next_timer().filter(|(at, _)| *at <= self.now) {
            self.review(lease);
        }
    }

    /// Ends a lease whose timer is due, unless activity has moved its deadline.
    fn review(&mut self, id: LeaseId) {
        if let Some((holder, _)) = self.overdue(id) {
            self.count_waiting_as_activity(&holder);
        }
        let Some((_, deadline)) = self.overdue(id) else {
            return self.holdings.reschedule(id, self.now);
        };
        if let Some((lease, holder)) = self.holdings.remove(id) {
            self.disturb(&lease.resources);
            self.events.push(Event::of_lease(
                deadline,
                EventKind::Expired,
                &holder,
                &lease,
                lease.resources.clone(),
            ));
        }
    }

    fn overdue(&self, id: LeaseId) -> Option<(Party, Timestamp)> {
        let (lease, state) = self.holdings.get(id)?;
        let deadline = state.deadline(lease);
        (deadline <= self.now).then(|| (state.seat.holder.clone(), deadline))
    }

    fn count_waiting_as_activity(&mut self, holder: &Party) {
        let waits = self
            .queue
            .of_agent(&holder.agent)
            .filter(|waiter| !waiter.kept && self.acts_for(&waiter.party, holder));
        if let Some((until, party)) = waits
            .map(|waiter| (waiter.until, waiter.party.clone()))
            .max()
        {
            self.touch(&party, until.min(self.now));
        }
    }
}
