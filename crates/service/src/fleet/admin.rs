//! What an admin does: breaking leases, and ending a quarantine.

use leasehold_api::devices::uplink::Ask;
use leasehold_api::devices::{Cleared, Condition, DeviceBreakInput, Failure, code, limits};
use leasehold_api::{Outcome, names};
use leasehold_core::Text;

use super::records::{Hold, HoldState, Stage};
use super::run::{JobRun, Progress};
use super::{Fleet, view};
use crate::Result;
use crate::kernel::Turn;

impl Fleet {
    /// Has the relays end every lease of these access keys. Returns how many there were.
    pub fn evict(
        &mut self,
        turn: &mut Turn<'_>,
        keys: &[String],
        by: &Text,
        why: &str,
    ) -> Result<u64> {
        let is_theirs = |hold: &&Hold| {
            let holder = view::holder(turn, &hold.device);
            hold.state != HoldState::Ending
                && holder.is_some_and(|it| names::is_under(&it.agent, keys))
        };
        let theirs = Vec::from_iter(self.holds.iter().filter(is_theirs).cloned());
        for hold in &theirs {
            self.break_hold(turn, hold.clone(), (by.clone(), why.to_owned()))?;
        }
        Ok(theirs.len() as u64)
    }

    fn break_hold(
        &mut self,
        turn: &mut Turn<'_>,
        hold: Hold,
        by_and_why: (Text, String),
    ) -> Result<()> {
        let (device, broken) = (hold.device.clone(), Some(by_and_why));
        self.holds.put(turn.sql, Hold { broken, ..hold })?;
        self.holds.end(turn, &self.directory, &device)
    }
}

impl JobRun<'_, '_> {
    /// It ends as a release does: once the relay has confirmed.
    pub(super) fn start_break(&mut self, input: DeviceBreakInput) -> Result<Progress> {
        let device = &input.device;
        let Some(hold) = self.view().hold(device).cloned() else {
            let problem = format!("Nobody has a lease on {device}");
            return Ok(Failure::new(code::NO_TOKEN, problem).into());
        };
        if input.fence.is_some_and(|fence| fence != hold.fence) {
            let problem = format!("{device} has changed hands since, so nothing was broken");
            return Ok(Failure::new(code::STALE_FENCE, problem).into());
        }
        let ending = vec![(hold.device.clone(), hold.fence)];
        let by_and_why = (self.job.party.agent.clone(), input.reason);
        self.fleet.break_hold(self.turn, hold, by_and_why)?;
        Ok(self.enter(Stage::Releasing(ending), limits::ASK_SECS))
    }

    pub(super) fn start_clear(&mut self, device: String) -> Progress {
        let view = self.view();
        let seen = view.sighting(&device);
        let Some(seen) = seen.filter(|seen| seen.device.condition == Condition::Quarantined) else {
            return Failure::new(code::NO_TOKEN, format!("{device} is not in quarantine")).into();
        };
        let Some(relay) = view.directory.connected(seen.relay).map(|it| it.id.clone()) else {
            return unreachable(&device).into();
        };
        self.ask(&relay, Ask::Clear { device });
        self.enter(Stage::Working, limits::ASK_SECS)
    }

    pub(super) fn end_clear(&mut self, device: String) -> Progress {
        match self.job.asks.pop().and_then(|ask| ask.answer) {
            Some(Ok(_)) => Outcome::of(&Cleared { ok: true, device }).into(),
            Some(Err(failure)) => failure.into(),
            None => unreachable(&device).into(),
        }
    }
}

fn unreachable(device: &str) -> Failure {
    let problem = format!("The relay of {device} does not answer; try again later");
    Failure::new(code::OFFLINE, problem)
}
