//! The jobs that take no new lease of their own: commands, releases and refreshes.

use leasehold_api::devices::request::Wanted;
use leasehold_api::devices::uplink::Ask;
use leasehold_api::devices::{Failure, Occupancy, Work, code, is_read, limits, results};

use super::jobs::Progress;
use super::key;
use super::occupy::offline;
use super::records::{Goal, HoldState, Job, Stage};
use crate::Result;
use crate::turn::Turn;

impl Turn<'_> {
    pub(super) fn start_work(
        &mut self,
        job: &mut Job,
        device: &str,
        work: Work,
        secs: u64,
    ) -> Result<Progress> {
        let view = self.view();
        let waits = !is_read(work.action()) && view.would_queue(job, device);
        let Some(sighting) = view
            .sighting(device)
            .filter(|sighting| sighting.online || waits)
        else {
            return Ok(offline(device).into());
        };
        let fence = view
            .own_hold(&job.party, device)
            .filter(|hold| hold.is_live(self.now))
            .map(|hold| hold.fence);
        let is_open =
            sighting.device.occupancy == Occupancy::LastWins && view.hold(device).is_none();
        if fence.is_none() && !is_open && !is_read(work.action()) {
            // A last-wins device is open again as soon as its lease has ended.
            if sighting.device.occupancy == Occupancy::LastWins
                && view.is_in_flux(device)
                && self.now < job.deadline
            {
                return Ok(Progress::Unchanged);
            }
            return self.occupy(
                job,
                &Wanted::Devices(vec![device.to_owned()]),
                limits::TTL_SECS_DEFAULT,
            );
        }
        let relay = sighting.relay.to_owned();
        self.ask(
            job,
            &relay,
            Ask::Work {
                device: device.to_owned(),
                fence,
                work,
            },
        );
        Ok(self.enter(job, Stage::Working, secs + limits::ASK_SECS))
    }

    /// The relays have answered, or the time is up.
    pub(super) fn worked(&mut self, job: &mut Job) -> Result<Progress> {
        let Goal::Work {
            device,
            work,
            coerced,
            ..
        } = job.goal.clone()
        else {
            let answered = job
                .asks
                .iter()
                .filter(|ask| matches!(ask.answer, Some(Ok(_))))
                .count();
            let listing = self.list_devices(&job.party, None, None)?;
            return Ok(Progress::Done(
                listing
                    .with("refreshed", answered)
                    .with("refresh_failures", job.asks.len() - answered),
            ));
        };
        let silent = || {
            if is_read(work.action()) {
                offline(&device)
            } else {
                Failure::new(code::UNKNOWN_OUTCOME, "its relay did not answer")
            }
        };
        let answer = match job
            .asks
            .pop()
            .and_then(|ask| ask.answer)
            .unwrap_or_else(|| Err(silent()))
        {
            Err(failure) if failure.code == code::STALE_FENCE && !failure.from_device => {
                return self.start_over(job, &device, failure);
            }
            answer => answer,
        };
        let view = self.view();
        let hold = view
            .own_hold(&job.party, &device)
            .filter(|hold| answer.is_ok() && hold.is_live(self.now));
        let outcome = results::of_answer(&device, work.name(), answer).with_some(
            "coerced",
            Some(coerced).filter(|coerced| !coerced.is_empty()),
        );
        Ok(Progress::Done(view.with_deadline(outcome, hold)))
    }

    pub(super) fn start_refresh(&mut self, job: &mut Job) -> Progress {
        let relays = self
            .state
            .fleet
            .directory
            .relays()
            .filter(|relay| relay.line.is_some());
        for relay in relays.map(|relay| relay.id.clone()).collect::<Vec<_>>() {
            self.ask(job, &relay, Ask::Refresh);
        }
        self.enter(job, Stage::Working, limits::ASK_SECS)
    }

    pub(super) fn start_release(
        &mut self,
        job: &mut Job,
        device: Option<&str>,
    ) -> Result<Progress> {
        let view = self.view();
        let named = view
            .state
            .fleet
            .holds
            .values()
            .filter(|hold| device.is_none_or(|device| key(device) == key(&hold.device)));
        let own: Vec<_> = named
            .filter(|hold| view.own_hold(&job.party, &hold.device).is_some())
            .collect();
        if own.iter().any(|hold| hold.state == HoldState::Reserved) && self.now < job.deadline {
            return Ok(Progress::Unchanged);
        }
        let ending: Vec<(String, u64)> = own
            .iter()
            .map(|hold| (hold.device.clone(), hold.fence))
            .collect();
        if let Some(device) = device.filter(|_| ending.is_empty()) {
            let needs_none = view
                .sighting(device)
                .is_some_and(|sighting| sighting.device.occupancy == Occupancy::LastWins);
            let untold =
                self.state
                    .lapses
                    .untold(self.sql, self.now, &self.state.engine, &job.party)?;
            let has_lapsed = untold
                .lapses
                .iter()
                .flat_map(|lapse| &lapse.resources)
                .any(|lock| key(lock.as_str()) == key(device));
            if !needs_none && !has_lapsed {
                return Ok(Failure::new(
                    code::NO_TOKEN,
                    format!("You do not hold {device}, so nothing was released"),
                )
                .into());
            }
        }
        ending
            .iter()
            .try_for_each(|(device, _)| self.end_hold(device))?;
        Ok(self.enter(job, Stage::Releasing(ending), limits::ASK_SECS))
    }

    /// Answers once the relays have confirmed, so that the caller's next step finds the devices free.
    pub(super) fn released(&self, job: &mut Job, ending: &[(String, u64)]) -> Progress {
        let view = self.view();
        let unconfirmed = || {
            ending.iter().filter(|(device, fence)| {
                view.hold(device).is_some_and(|hold| hold.fence == *fence)
            })
        };
        if self.now < job.deadline && unconfirmed().any(|(device, _)| view.is_in_flux(device)) {
            return Progress::Unchanged;
        }
        if unconfirmed().next().is_some() {
            job.notes.push(
                "Its relay has not confirmed this, so others get the device only once it does, or after the deadline."
                    .to_owned(),
            );
        }
        let released: Vec<&str> = ending.iter().map(|(device, _)| device.as_str()).collect();
        Progress::Done(results::success().with("action", "release").with_list(
            "released",
            released.len(),
            released,
        ))
    }
}
