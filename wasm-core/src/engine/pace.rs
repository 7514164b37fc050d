//! How much a bounded engine does at one moment that no command asked for.
//!
//! What does not fit is left for the next tick, and [`super::Engine::wake_at`] asks for one.

use crate::{Lease, Work, limits};

/// What an answer to a wait costs its host, and each resource in it, in steps of [`Work`].
const ANSWER_STEPS: u64 = limits::WORK / limits::ANSWERED_AT_ONCE;
const RESOURCE_STEPS: u64 = limits::WORK / 4_000;
/// What reporting a lease costs its host, beside 1 for each resource.
const REPORT_COST: usize = 4;

/// What has been spent at this moment on each kind of work.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace {
    pub settling: u64,
    pub timing_out: u64,
    pub seeking_cycles: u64,
    pub reports: Reports,
    /// Reports that go before a grant of the same resources.
    pub early_reports: Reports,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reports(usize);

impl Reports {
    pub fn has_room(self) -> bool {
        self.0 < limits::REPORTED_AT_ONCE * (REPORT_COST + 1)
    }

    pub fn count(&mut self, lease: &Lease) {
        self.0 += REPORT_COST + lease.resources.len();
    }
}

pub(super) fn answer_steps(resources: usize) -> u64 {
    ANSWER_STEPS + RESOURCE_STEPS * resources.saturating_sub(1) as u64
}

impl super::Engine {
    /// What is left of one call's work after `spent`.
    pub(super) fn allowance(&self, spent: u64) -> Work {
        if self.is_bounded {
            Work::of(limits::WORK.saturating_sub(spent))
        } else {
            Work::unlimited()
        }
    }

    pub(super) fn has_work_after(&self, spent: u64) -> bool {
        !self.is_bounded || spent < limits::WORK
    }

    pub(super) fn may_report(&self, reports: Reports) -> bool {
        !self.is_bounded || reports.has_room()
    }
}
