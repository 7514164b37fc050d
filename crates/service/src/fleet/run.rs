//! Moves one job from stage to stage, and ends it.

use leasehold_api::Outcome;
use leasehold_api::devices::uplink::{Ask, ToRelay};
use leasehold_api::devices::{Failure, Tickets, code, limits, results};
use leasehold_core::WaiterId;
use serde::Serialize;

use super::Fleet;
use super::jobs::Jobs;
use super::records::{Asked, Goal, Job, Stage};
use super::view::View;
use crate::Result;
use crate::kernel::{Answer, Route, Turn};

/// A job that is being worked on. Meanwhile it is not among the fleet's jobs.
pub(super) struct JobRun<'r, 't> {
    pub fleet: &'r mut Fleet,
    pub turn: &'r mut Turn<'t>,
    pub job: Job,
}

/// What working on a job came to.
pub(super) enum Progress {
    Unchanged,
    Changed,
    Done(Done),
    /// Its caller is gone, so it ends with no outcome.
    Dropped,
    /// The same, but its places in the queue stay, for a new job to resume.
    Detached,
}

pub(super) struct Done {
    pub outcome: Outcome,
    /// A screenshot. It is sent with the outcome, but never stored.
    pub image: Option<String>,
    /// The devices that a success is about. The caller may be given tickets for them.
    pub devices: Vec<String>,
}

impl From<Outcome> for Progress {
    fn from(outcome: Outcome) -> Self {
        Self::Done(Done {
            outcome,
            image: None,
            devices: Vec::new(),
        })
    }
}

impl From<Failure> for Progress {
    fn from(failure: Failure) -> Self {
        Outcome::from(failure).into()
    }
}

impl Fleet {
    /// Lets `act` work on the job, and then stores or ends it. Returns whether it moved.
    pub(super) fn with_job(
        &mut self,
        turn: &mut Turn<'_>,
        id: u64,
        act: impl FnOnce(&mut JobRun<'_, '_>) -> Result<Progress>,
    ) -> Result<bool> {
        let Some(job) = self.jobs.take(id) else {
            return Ok(false);
        };
        let mut run = JobRun {
            fleet: self,
            turn,
            job,
        };
        match act(&mut run)? {
            Progress::Unchanged => {
                run.fleet.jobs.insert(run.job);
                return Ok(false);
            }
            Progress::Changed => run.fleet.jobs.insert_and_store(run.turn.sql, run.job)?,
            Progress::Done(done) => run.finish(done)?,
            Progress::Dropped => run.discard()?,
            Progress::Detached => Jobs::delete_row(run.turn.sql, id)?,
        }
        Ok(true)
    }
}

impl JobRun<'_, '_> {
    pub fn view(&self) -> View<'_> {
        self.fleet.view(self.turn)
    }

    /// Whether the present stage has had its time.
    pub fn is_overdue(&self) -> bool {
        self.turn.now >= self.job.deadline
    }

    /// Whether any of the call's `wait_secs` is left.
    pub fn can_wait(&self) -> bool {
        self.job.route.until > self.turn.now
    }

    /// Takes the job's next step, if it has one to take.
    pub fn advance(&mut self) -> Result<Progress> {
        let mut silent_relays = Vec::new();
        if self.is_overdue() {
            let unanswered = self.job.asks.iter().filter(|ask| ask.answer.is_none());
            silent_relays.extend(unanswered.map(|ask| ask.relay.clone()));
        }
        let progress = self.next_stage()?;
        for relay in silent_relays {
            self.fleet.doubt_relay(self.turn, &relay)?;
        }
        Ok(progress)
    }

    fn next_stage(&mut self) -> Result<Progress> {
        let has_heard_all = self.is_overdue() || self.job.is_answered();
        match self.job.stage.clone() {
            Stage::Ready => match self.job.goal.clone() {
                Goal::Occupy {
                    wanted,
                    ttl_secs,
                    fence,
                } => self.occupy(&wanted, ttl_secs, fence),
                Goal::Work(work) => self.start_work(work),
                Goal::Release(device) => self.start_release(device.as_deref()),
                Goal::Refresh => Ok(self.start_refresh()),
                Goal::Break(input) => self.start_break(input),
                Goal::Clear(device) => Ok(self.start_clear(device)),
            },
            // A queued job is overdue only if a restart has made its wait a kept place.
            Stage::Pausing | Stage::Queued if self.is_overdue() => Ok(self.restart()),
            Stage::Reserving(reservation) if has_heard_all => self.end_reserving(&reservation),
            Stage::Working if has_heard_all => match self.job.goal.clone() {
                Goal::Work(work) => self.end_work(work),
                Goal::Clear(device) => Ok(self.end_clear(device)),
                _ => self.end_refresh(),
            },
            Stage::Lost => {
                let problem = "the server could not read back what it had stored of the call";
                Ok(Failure::new(code::UNKNOWN_OUTCOME, problem).into())
            }
            Stage::Releasing(ending) => Ok(self.end_release(&ending)),
            _ => Ok(Progress::Unchanged),
        }
    }

    /// Begins a stage that gives up after `secs`.
    pub fn enter(&mut self, stage: Stage, secs: u64) -> Progress {
        self.job.stage = stage;
        self.job.deadline = self.turn.now + secs * 1_000;
        Progress::Changed
    }

    pub fn restart(&mut self) -> Progress {
        self.job.asks.clear();
        self.enter(Stage::Ready, limits::ASK_SECS)
    }

    /// Sends an ask to a connected relay. The job is stored in the same commit.
    pub fn ask(&mut self, relay: &str, what: Ask) {
        let id = self.fleet.jobs.next_id(self.turn.now);
        let directory = &self.fleet.directory;
        let boot = directory.connected(relay).map(|relay| relay.boot.clone());
        let message = ToRelay::Ask {
            ask: id,
            what: what.clone(),
        };
        directory.tell(self.turn, relay, message);
        self.job.asks.push(Asked {
            id,
            relay: relay.to_owned(),
            boot: boot.unwrap_or_default(),
            what,
            answer: None,
        });
    }

    /// The job's places in the engine's queue.
    pub fn waiters(&self) -> Result<Vec<WaiterId>> {
        let mut own = Vec::new();
        for waiter in self.turn.engine().waiters_of(&self.job.party.agent) {
            if Route::of(waiter)?.job == Some(self.job.id) {
                own.push(waiter.id);
            }
        }
        Ok(own)
    }

    pub fn leave_queue(&mut self) -> Result<()> {
        let waiters = self.waiters()?;
        self.turn.drop_waiters(&waiters)
    }

    fn discard(&mut self) -> Result<()> {
        self.leave_queue()?;
        Jobs::delete_row(self.turn.sql, self.job.id)
    }

    fn finish(mut self, done: Done) -> Result<()> {
        #[derive(Serialize)]
        struct Image {
            image: String,
        }

        self.discard()?;
        let outcome = results::completed(done.outcome);
        let notes = &self.job.notes;
        let note = (!notes.is_empty()).then(|| notes.join(" "));
        let note_on_repeat = if done.image.is_some() {
            Some("Images are never stored, so this repeat has none; take another.".to_owned())
        } else {
            note.clone()
        };
        let repeat = outcome.clone().and_note(note_on_repeat);
        self.turn
            .record(&self.job.route, &self.job.party.agent, &repeat)?;

        let outcome = outcome
            .and_note(note)
            .and(&done.image.map(|image| Image { image }))
            .and(&self.tickets(&done.devices));
        let party = self.job.named.then_some(self.job.party);
        self.turn
            .answer(Answer::new(self.job.route, party, outcome));
        Ok(())
    }

    /// Only Leasehold's own client acknowledges results, and only it keeps tickets from its model.
    fn tickets(&self, devices: &[String]) -> Tickets {
        if !self.job.route.acks {
            return Tickets::default();
        }
        let ticket = |device: &String| {
            let hold = self.view().own_live_hold(&self.job.party, device)?;
            hold.ticket.clone()
        };
        Tickets {
            tickets: devices.iter().filter_map(ticket).collect(),
        }
    }
}
