//! The jobs of an admin: breaking a lease, and ending a quarantine.

use leasehold_api::Outcome;
use leasehold_api::devices::uplink::Ask;
use leasehold_api::devices::{Cleared, Condition, DeviceBreakInput, Failure, code, limits};

use super::records::{Hold, Stage};
use super::run::{JobRun, Progress};
use crate::Result;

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
        let fleet = &mut *self.fleet;
        let broken = Some((self.job.party.agent.clone(), input.reason));
        fleet.holds.put(self.turn.sql, Hold { broken, ..hold })?;
        fleet.holds.end(self.turn, &fleet.directory, device)?;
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
