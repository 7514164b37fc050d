//! The jobs that ask a relay to do something: work on a device, or a search for devices.

use leasehold_api::Outcome;
use leasehold_api::devices::results::Attempt;
use leasehold_api::devices::uplink::Ask;
use leasehold_api::devices::{
    Deadline, DeviceFilter, Failure, Refreshed, Worked, code, is_read, limits,
};

use super::listing;
use super::records::{DeviceWork, Stage};
use super::run::{Done, JobRun, Progress};
use crate::Result;

impl JobRun<'_, '_> {
    /// Sends the work to the device's relay, after taking a lease if it needs one.
    pub(super) fn start_work(&mut self, goal: DeviceWork) -> Result<Progress> {
        let DeviceWork { device, work, .. } = goal;
        let view = self.view();
        let only_reads = is_read(work.action());
        let would_queue = !only_reads && self.would_queue(&device);
        let relay = match view.sighting(&device) {
            Some(seen) if seen.online || would_queue => seen.relay.to_owned(),
            _ => return Ok(self.view().offline(&device).into()),
        };
        let hold = view.own_live_hold(&self.job.party, &device);
        let is_last_wins = view.is_last_wins(&device);
        let is_open = is_last_wins && view.hold(&device).is_none();
        if hold.is_none() && !is_open && !only_reads {
            // A last-wins device is open again as soon as its lease has ended.
            if is_last_wins && view.is_in_flux(&device) && !self.is_overdue() {
                return Ok(Progress::Unchanged);
            }
            return self.occupy_all(&[device], limits::TTL_SECS_DEFAULT);
        }
        let ask = Ask::Work {
            fence: hold.map(|hold| hold.fence),
            device,
            work,
        };
        self.ask(&relay, ask);
        Ok(self.enter(Stage::Working, goal.timeout_secs + limits::ASK_SECS))
    }

    /// The relay has answered, or the time is up.
    pub(super) fn end_work(&mut self, goal: DeviceWork) -> Result<Progress> {
        let failure = match self.job.asks.pop().and_then(|ask| ask.answer) {
            Some(Ok(success)) => {
                let reply = Worked::new(&goal.device, goal.work.name(), success);
                return Ok(self.succeed(reply, goal));
            }
            Some(Err(failure)) => failure,
            None if is_read(goal.work.action()) => self.view().offline(&goal.device),
            None => Failure::new(code::UNKNOWN_OUTCOME, "its relay did not answer"),
        };
        if failure.code == code::STALE_FENCE && !failure.from_device {
            return self.start_over(&goal.device, failure);
        }
        let attempt = Attempt {
            device: Some(goal.device),
            action: Some(goal.work.name().to_owned()),
            coerced: goal.coerced,
        };
        Ok(attempt.failed(failure).into())
    }

    fn succeed(&self, mut reply: Worked, goal: DeviceWork) -> Progress {
        let hold = self.view().own_live_hold(&self.job.party, &goal.device);
        reply.deadline = hold.map(|hold| Deadline::new(self.turn.now, hold.until));
        reply.coerced = goal.coerced;
        let image = reply.image.take();
        Progress::Done(Done {
            outcome: Outcome::of(&reply),
            image,
            devices: vec![goal.device],
        })
    }

    pub(super) fn start_refresh(&mut self) -> Progress {
        let relays = self.fleet.directory.relays();
        let connected = relays.filter(|relay| relay.is_connected());
        let ids: Vec<String> = connected.map(|relay| relay.id.clone()).collect();
        for relay in ids {
            self.ask(&relay, Ask::Refresh);
        }
        self.enter(Stage::Working, limits::ASK_SECS)
    }

    /// The relays have answered, or the time is up.
    pub(super) fn end_refresh(&self) -> Result<Progress> {
        let asks = &self.job.asks;
        let succeeded = asks.iter().filter(|ask| matches!(ask.answer, Some(Ok(_))));
        let refreshed = succeeded.count();
        let reply = Refreshed {
            page: listing::page(self.view(), &self.job.party, &DeviceFilter::default())?,
            refreshed,
            refresh_failures: asks.len() - refreshed,
        };
        Ok(Outcome::of(&reply).into())
    }
}
