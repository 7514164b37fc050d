//! Moves jobs on, and ends them.

use leasehold_api::devices::uplink::{Ask, ToRelay};
use leasehold_api::devices::{Failure, Ticket, limits, results};
use leasehold_api::wire::ServerFrame;
use leasehold_api::{Outcome, Status};
use leasehold_core::WaiterId;

use super::News;
use super::records::{Asked, Goal, Job, Stage};
use crate::Result;
use crate::calls::Route;
use crate::sql::Param;
use crate::turn::Turn;

/// What looking at a job came to.
pub(super) enum Progress {
    Unchanged,
    Changed,
    Done(Outcome),
}

impl From<Failure> for Progress {
    fn from(failure: Failure) -> Self {
        Self::Done(results::of_failure(failure))
    }
}

impl Turn<'_> {
    /// Runs until no job can go further. Jobs go in order of arrival.
    pub fn advance(&mut self) -> Result<()> {
        loop {
            self.hear_engine()?;
            let mut moved = false;
            for id in self.state.fleet.jobs.keys().copied().collect::<Vec<_>>() {
                moved |= self.with_job(id, Self::progress)?;
                self.hear_engine()?;
            }
            if !moved {
                return self.cut_overruns();
            }
        }
    }

    fn hear_engine(&mut self) -> Result<()> {
        while let Some(news) = self.state.fleet.news.pop_front() {
            match news {
                News::Lapsed(resources) => self.holds_lapsed(&resources)?,
                News::Answered { job, party, reply } => {
                    if self
                        .state
                        .fleet
                        .jobs
                        .get(&job)
                        .is_some_and(|job| job.stage == Stage::Queued)
                    {
                        self.with_job(job, |turn, job| turn.wait_ended(job, reply))?;
                    } else {
                        // A job that waits for a pool can be granted two devices in one step.
                        self.give_back(&party, reply)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Lets `act` work on the job, then stores or finishes it. Returns whether it moved.
    pub(super) fn with_job(
        &mut self,
        id: u64,
        act: impl FnOnce(&mut Self, &mut Job) -> Result<Progress>,
    ) -> Result<bool> {
        let Some(mut job) = self.state.fleet.jobs.remove(&id) else {
            return Ok(false);
        };
        let progress = act(self, &mut job)?;
        let moved = !matches!(progress, Progress::Unchanged);
        match progress {
            Progress::Done(outcome) => self.finish(&job, outcome)?,
            Progress::Changed | Progress::Unchanged => {
                if moved {
                    self.store_job(&job)?;
                }
                self.state.fleet.jobs.insert(id, job);
            }
        }
        Ok(moved)
    }

    fn store_job(&mut self, job: &Job) -> Result<()> {
        self.store_id_ceiling()?;
        self.sql.execute(
            "INSERT OR REPLACE INTO jobs VALUES (?, ?)",
            &[job.id.into(), Param::Text(&serde_json::to_string(job)?)],
        )
    }

    pub(super) fn progress(&mut self, job: &mut Job) -> Result<Progress> {
        let overdue = self.now >= job.deadline;
        let unanswered = job
            .asks
            .iter()
            .filter(|ask| overdue && ask.answer.is_none());
        let silent: Vec<String> = unanswered.map(|ask| ask.relay.clone()).collect();
        let progress = self.next_stage(job, overdue)?;
        silent
            .iter()
            .try_for_each(|relay| self.doubt_relay(relay))?;
        Ok(progress)
    }

    fn next_stage(&mut self, job: &mut Job, overdue: bool) -> Result<Progress> {
        match job.stage.clone() {
            Stage::Ready => match job.goal.clone() {
                Goal::Occupy { wanted, ttl_secs } => self.occupy(job, &wanted, ttl_secs),
                Goal::Work {
                    device,
                    work,
                    timeout_secs,
                    ..
                } => self.start_work(job, &device, work, timeout_secs),
                Goal::Release(device) => self.start_release(job, device.as_deref()),
                Goal::Refresh => Ok(self.start_refresh(job)),
            },
            // A queued job is overdue only if a restart has made its wait a kept place.
            Stage::Pausing | Stage::Queued if overdue => Ok(self.restart(job)),
            Stage::Reserving {
                devices,
                fresh,
                since,
            } if overdue || job.is_answered() => self.reserved(job, &devices, &fresh, since),
            Stage::Working if overdue || job.is_answered() => self.worked(job),
            Stage::Releasing(ending) => Ok(self.released(job, &ending)),
            _ => Ok(Progress::Unchanged),
        }
    }

    pub(super) fn enter(&self, job: &mut Job, stage: Stage, secs: u64) -> Progress {
        job.stage = stage;
        job.deadline = self.now + secs * 1_000;
        Progress::Changed
    }

    pub(super) fn restart(&self, job: &mut Job) -> Progress {
        job.asks.clear();
        self.enter(job, Stage::Ready, limits::ASK_SECS)
    }

    /// Sends an ask to a connected relay. The job is stored in the same commit.
    pub(super) fn ask(&mut self, job: &mut Job, relay: &str, what: Ask) {
        let id = self.next_id();
        let boot = self
            .state
            .fleet
            .directory
            .connected(relay)
            .map(|relay| relay.boot.clone())
            .unwrap_or_default();
        self.tell_relay(
            relay,
            ToRelay::Ask {
                ask: id,
                what: what.clone(),
            },
        );
        job.asks.push(Asked {
            id,
            relay: relay.to_owned(),
            boot,
            what,
            answer: None,
        });
    }

    pub(super) fn tell_relay(&mut self, relay: &str, message: ToRelay) {
        if let Some(line) = self
            .state
            .fleet
            .directory
            .connected(relay)
            .and_then(|relay| relay.line.clone())
        {
            self.send(&line, ServerFrame::Relay(message));
        }
    }

    /// Takes the job's claims out of the queue.
    pub(super) fn leave_queue(&mut self, job: &Job) -> Result<()> {
        let is_own = |waiter: &&std::sync::Arc<leasehold_core::Waiter>| {
            Route::of(waiter).is_ok_and(|route| route.job == Some(job.id))
        };
        let waits: Vec<WaiterId> = self
            .state
            .engine
            .waiters_of(&job.party.agent)
            .filter(is_own)
            .map(|waiter| waiter.id)
            .collect();
        self.drop_waiters(&waits)
    }

    /// Drops a job whose caller is gone, with no outcome.
    pub(super) fn discard(&mut self, job: &Job) -> Result<()> {
        self.leave_queue(job)?;
        self.sql
            .execute("DELETE FROM jobs WHERE id = ?", &[job.id.into()])
    }

    fn finish(&mut self, job: &Job, outcome: Outcome) -> Result<()> {
        self.discard(job)?;
        let notes = Some(job.notes.join(" ")).filter(|notes| !notes.is_empty());
        let mut outcome = results::completed(outcome).with_some("note", notes);
        let image = outcome.0.shift_remove(results::IMAGE);
        let kept = outcome.clone().with_some(
            "note",
            image
                .as_ref()
                .map(|_| "Images are never stored, so this repeat has none; take another."),
        );
        self.record(&job.route, &job.party.agent, kept, Vec::new())?;
        let tickets = self.tickets(job, &outcome);
        let outcome = outcome
            .with_some(results::IMAGE, image)
            .with_some(results::TICKETS, tickets);
        self.deliver(&job.route, job.named.then_some(&job.party), outcome)
    }

    /// Only a shim is given tickets, and it keeps them from its model.
    fn tickets(&self, job: &Job, outcome: &Outcome) -> Option<serde_json::Value> {
        let devices = outcome.get("occupied").as_array().map_or_else(
            || std::slice::from_ref(outcome.get("device")),
            Vec::as_slice,
        );
        let holds = devices
            .iter()
            .filter_map(|device| self.view().own_hold(&job.party, device.as_str()?));
        let tickets: Vec<&Ticket> = holds
            .filter(|hold| hold.is_live(self.now))
            .filter_map(|hold| hold.ticket.as_ref())
            .collect();
        (job.route.acks && outcome.status() == Status::Ok && !tickets.is_empty())
            .then(|| serde_json::json!(tickets))
    }
}
