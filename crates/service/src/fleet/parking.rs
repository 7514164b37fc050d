//! How a call becomes a job, and what becomes of the job when its caller returns or leaves.

use leasehold_api::devices::{Failure, code, limits};
use leasehold_api::{Outcome, Status, Tool};
use leasehold_core::Party;

use super::Fleet;
use super::handlers::{Plan, Planned};
use super::records::{Goal, Job, Stage};
use super::run::{JobRun, Progress};
use super::view::View;
use crate::Result;
use crate::kernel::{self, Call, Caller, Ending, Route, Turn};

impl Fleet {
    /// Takes a call to the tool `T`, and answers or parks it.
    pub(super) fn take<T: Tool>(
        &mut self,
        turn: &mut Turn<'_>,
        call: Call,
        handler: fn(View<'_>, &Party, T::Input) -> Planned,
    ) -> Result<()> {
        let (caller, input) = call.open::<T>()?;
        if let Some(id) = caller.resumes {
            self.with_job(turn, id, |run| Ok(run.resume(caller)))?;
            return Ok(());
        }
        let outcome = match handler(self.view(turn), &caller.party, input) {
            Ok(Plan::Job(goal)) if self.jobs.len() < limits::JOBS => {
                return self.park(turn, caller, goal);
            }
            Ok(Plan::Job(_)) => {
                let count = limits::JOBS;
                let problem = format!("The fleet has {count} calls under way; try again later");
                Failure::new(code::BUSY, problem).into()
            }
            Ok(Plan::Answer(outcome)) | Err(kernel::Failure::Refused(outcome)) => outcome,
            Err(kernel::Failure::Storage(error)) => return Err(error),
        };
        turn.answer(caller.answer(outcome));
        Ok(())
    }

    fn park(&mut self, turn: &mut Turn<'_>, caller: Caller, goal: Goal) -> Result<()> {
        let id = self.jobs.next_id(turn.now);
        let notes = Vec::from_iter(caller.route.options.note.clone());
        self.jobs.insert(Job {
            id,
            party: caller.party,
            named: caller.is_named,
            route: route_of_job(id, caller.route),
            goal,
            stage: Stage::Ready,
            deadline: turn.now + limits::ASK_SECS * 1_000,
            asks: Vec::new(),
            tried: Vec::new(),
            restarts: 0,
            notes,
            key_name: caller.key.name,
        });
        // A new job must be stored even if it cannot take its first step yet.
        self.with_job(turn, id, |run| match run.advance()? {
            Progress::Unchanged => Ok(Progress::Changed),
            progress => Ok(progress),
        })?;
        Ok(())
    }
}

/// A job keeps its own notes, so its route has no options.
fn route_of_job(id: u64, route: Route) -> Route {
    Route {
        job: Some(id),
        options: kernel::ResultOptions::default(),
        ..route
    }
}

impl JobRun<'_, '_> {
    /// A call that is sent again takes over its job. Nothing is asked of a device a second time.
    fn resume(&mut self, caller: Caller) -> Progress {
        self.job.route = route_of_job(self.job.id, caller.route);
        if !self.job.is_waiting() {
            return Progress::Changed;
        }
        self.job.party = caller.party;
        // Claiming again resumes its places in the queue, with the new route.
        self.restart()
    }

    /// A command that has been sent cannot be called back, so such a job always runs on.
    pub(super) fn unpark(&mut self, ending: Ending) -> Result<Progress> {
        match ending {
            Ending::Cancelled => self.cancel(),
            Ending::Abandoned if self.job.is_waiting() => Ok(Progress::Dropped),
            Ending::Cut if self.job.is_waiting() => Ok(Progress::Detached),
            Ending::Abandoned | Ending::Cut | Ending::Restarted => Ok(Progress::Unchanged),
        }
    }

    fn cancel(&mut self) -> Result<Progress> {
        if let Stage::Reserving(reservation) = &self.job.stage {
            let Fleet {
                holds, directory, ..
            } = self.fleet;
            holds.undo(self.turn, directory, reservation)?;
        } else if !self.job.is_waiting() {
            return Ok(Progress::Unchanged);
        }
        let message = "The call was cancelled, and nothing was occupied or run.";
        Ok(Outcome::failure(Status::Cancelled, message).into())
    }
}
