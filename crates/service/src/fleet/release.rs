//! The job that gives devices up.

use leasehold_api::Outcome;
use leasehold_api::devices::{DevicesReleased, Failure, code, limits};
use leasehold_api::lists::cut;

use super::records::{Hold, HoldState, Stage};
use super::run::{JobRun, Progress};
use crate::{Result, leases};

impl JobRun<'_, '_> {
    /// With no device named, it releases all of the party's.
    pub(super) fn start_release(&mut self, named: Option<&str>) -> Result<Progress> {
        let view = self.view();
        let mut own: Vec<&Hold> = match named {
            Some(device) => Vec::from_iter(view.hold(device)),
            None => view.holds.iter().collect(),
        };
        own.retain(|hold| view.own_hold(&self.job.party, &hold.device).is_some());
        if own.iter().any(|hold| hold.state == HoldState::Reserved) && !self.is_overdue() {
            return Ok(Progress::Unchanged);
        }
        if let Some(device) = named
            && own.is_empty()
            && !view.is_last_wins(device)
            && !self.has_just_lost(device)?
        {
            let problem = format!("You do not hold {device}, so nothing was released");
            return Ok(Failure::new(code::NO_TOKEN, problem).into());
        }
        let ending = own.iter().map(|hold| (hold.device.clone(), hold.fence));
        let ending: Vec<(String, u64)> = ending.collect();
        for (device, _) in &ending {
            let fleet = &mut *self.fleet;
            fleet.holds.end(self.turn, &fleet.directory, device)?;
        }
        Ok(self.enter(Stage::Releasing(ending), limits::ASK_SECS))
    }

    /// Whether the party has lost the device and has not been told. Releasing it is then no
    /// mistake, and the result reports the loss.
    fn has_just_lost(&self, device: &str) -> Result<bool> {
        let lapses = leases::untold_lapses(self.turn, &self.job.party)?;
        let mut locks = lapses.iter().flat_map(|lapse| &lapse.resources);
        Ok(locks.any(|lock| lock.as_str().eq_ignore_ascii_case(device)))
    }

    /// Answers once the relays have confirmed, so that the caller's next step finds the devices
    /// free.
    pub(super) fn end_release(&mut self, ending: &[(String, u64)]) -> Progress {
        let view = self.view();
        let unconfirmed: Vec<&String> = ending
            .iter()
            .filter(|(device, fence)| view.hold(device).is_some_and(|hold| hold.fence == *fence))
            .map(|(device, _)| device)
            .collect();
        if !self.is_overdue() && unconfirmed.iter().any(|device| view.is_in_flux(device)) {
            return Progress::Unchanged;
        }
        if !unconfirmed.is_empty() {
            let note = "Its relay has not confirmed this, so others get the device only once it \
                does, or after the deadline.";
            self.job.notes.push(note.to_owned());
        }
        let devices = ending.iter().map(|(device, _)| device.clone());
        let released = cut(ending.len(), devices);
        let reply = DevicesReleased {
            ok: true,
            action: "release".to_owned(),
            released: released.rows,
            released_more: released.more,
        };
        Outcome::of(&reply).into()
    }
}
