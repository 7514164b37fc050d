//! Ends whole leases, and reports them at a pace that the host can keep.

use std::collections::BTreeSet;

use super::Engine;
use super::holdings::End;
use super::pace::Reports;
use crate::{Event, EventKind, Lease, LeaseId, Party, Resource, Text, limits};

/// How many of its own lapses an agent is told of ahead of their turn: a list, and one more.
const TOLD_EARLY: usize = limits::CONFLICTS_LISTED + 1;

impl Engine {
    /// All of them stop counting now. Those that `reports` has no room for are reported later.
    pub(super) fn end_leases(&mut self, ended: Vec<(LeaseId, End)>, reports: &mut Reports) {
        let mut ended = ended.into_iter();
        while self.may_report(*reports)
            && let Some((id, end)) = ended.next()
        {
            if let Some((lease, holder)) = self.holdings.remove(id) {
                reports.count(&lease);
                self.disturb(&lease.resources);
                self.report(&lease, &holder, end);
            }
        }
        self.unsettled |= ended.len() > 0;
        self.holdings.set_aside(self.now, ended.collect());
    }

    fn report(&mut self, lease: &Lease, holder: &Party, end: End) {
        let (at, kind) = match end {
            End::Expired(at) => (at, EventKind::Expired),
            End::Released(at) => (at, EventKind::Released),
        };
        let resources = lease.resources.to_vec();
        self.events
            .push(Event::of_lease(at, kind, holder, lease, resources));
    }

    /// Reports these leases of the backlog, as far as there is room.
    fn report_late(
        &mut self,
        ids: impl IntoIterator<Item = LeaseId>,
        mut reports: Reports,
    ) -> Reports {
        for id in ids {
            if !self.may_report(reports) {
                break;
            }
            if let Some((lease, holder, end)) = self.holdings.take_unreported(id) {
                reports.count(&lease);
                self.report(&lease, &holder, end);
            }
        }
        reports
    }

    pub(super) fn report_backlog(&mut self) {
        while self.may_report(self.pace.reports) {
            let oldest = self.holdings.unreported().next().map(|lease| lease.id);
            if oldest.is_none() {
                return;
            }
            self.pace.reports = self.report_late(oldest, self.pace.reports);
        }
    }

    /// Puts the end of a resource's last lease before its next grant, where the host looks for it.
    pub(super) fn report_backlog_on(&mut self, resources: &[Resource]) {
        let reports = self.pace.early_reports;
        if self.holdings.unreported().next().is_none() || !self.may_report(reports) {
            return;
        }
        let work = self.allowance(self.pace.settling);
        let ids: BTreeSet<LeaseId> = resources
            .iter()
            .flat_map(|resource| self.holdings.unreported_on(resource, &work))
            .take(limits::RESOURCES_PER_CLAIM)
            .collect();
        self.pace.settling += work.spent();
        self.work += work.spent();
        self.pace.early_reports = self.report_late(ids, reports);
    }

    pub(super) fn report_lapses_of(&mut self, agent: &Text) {
        let lapsed = self.holdings.states_of(agent);
        let lapsed = lapsed.flat_map(|state| state.lapsed.iter().take(TOLD_EARLY));
        let ids: Vec<LeaseId> = lapsed.copied().take(limits::REPORTED_AT_ONCE).collect();
        self.report_late(ids, Reports::default());
    }
}
