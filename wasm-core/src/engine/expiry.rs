//! Ends whatever is overdue.

use std::collections::BTreeSet;

use super::Engine;
use super::holdings::End;
use crate::{LeaseId, Party, SeatId, Timestamp};

impl Engine {
    /// No deadline falls before this. It is the time of the last step if that left work to do.
    pub fn wake_at(&self) -> Option<Timestamp> {
        let is_behind = self.settling_from.is_some() || self.holdings.unreported().next().is_some();
        let waiters = self.queue.next_timer().map(|(at, _)| at.max(self.now));
        let sessions = self.sessions.next_timer().map(|(at, _)| at);
        let behind = is_behind.then_some(self.now);
        let times = [self.holdings.next_timer(), waiters, sessions, behind];
        times.into_iter().flatten().min()
    }

    pub(super) fn expire(&mut self) {
        let now = self.now;
        let mut gone = BTreeSet::new();
        while let Some((_, session)) = self.sessions.next_timer().filter(|(at, _)| *at <= now) {
            self.sessions.remove(&session);
            gone.insert(session);
        }
        if !gone.is_empty() {
            self.note_presence(|session| gone.contains(session));
        }
        self.review_leases();
        self.report_backlog();
        // Grants come before time-outs: after a late alarm, the call is still there to take one.
        self.settle();
        while self.has_work_after(self.pace.timing_out)
            && let Some((_, waiter)) = self.queue.next_timer().filter(|(at, _)| *at <= now)
        {
            let before = self.work;
            let for_host = self.run_out(waiter);
            self.pace.timing_out += for_host + self.work - before;
            self.settle();
        }
    }

    /// Ends each lease whose timer is due, unless activity has moved its deadline.
    pub(super) fn review_leases(&mut self) {
        let (mut ended, mut checked) = (Vec::new(), BTreeSet::new());
        for id in self.holdings.due(self.now) {
            let mut overdue = self.overdue(id);
            if let Some((seat, _)) = overdue
                && checked.insert(seat)
                && let Some(state) = self.holdings.seat(seat)
            {
                let holder = state.seat.holder.clone();
                self.count_waiting_as_activity(&holder);
                overdue = self.overdue(id);
            }
            match overdue {
                Some((_, deadline)) => ended.push((id, End::Expired(deadline))),
                None => self.holdings.reschedule(id, self.now),
            }
        }
        let mut reports = self.pace.reports;
        self.end_leases(ended, &mut reports);
        self.pace.reports = reports;
    }

    fn overdue(&self, id: LeaseId) -> Option<(SeatId, Timestamp)> {
        let (lease, state) = self.holdings.get(id)?;
        let deadline = state.deadline(lease);
        (deadline <= self.now).then_some((lease.seat, deadline))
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
