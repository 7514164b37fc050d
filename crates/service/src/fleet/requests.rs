//! Callers' side of a fleet: calls become jobs, and jobs follow their callers.

use leasehold_api::devices::arguments::prepare;
use leasehold_api::devices::request::{DeviceAction, DeviceRequest, Wanted};
use leasehold_api::devices::{Failure, Work, code, limits, results};
use leasehold_api::{Invalid, Object, Outcome, Status};
use leasehold_core::{Party, Text};

use super::directory::Directory;
use super::jobs::Progress;
use super::records::{Goal, Job, Stage};
use crate::Result;
use crate::calls::Route;
use crate::turn::Turn;

/// A job to start, or the answer if none is needed.
type Plan = std::result::Result<Goal, Outcome>;

impl Turn<'_> {
    pub fn device_call(
        &mut self,
        party: &Party,
        named: bool,
        request: DeviceRequest,
        mut route: Route,
    ) -> Result<()> {
        if let Some(id) = route
            .key
            .as_ref()
            .and_then(|(request_id, _)| self.job_of(&party.agent, request_id))
        {
            return self
                .with_job(id, |turn, job| turn.reattach(job, party, route))
                .map(drop);
        }
        let goal = match self.plan(party, request.action)? {
            Ok(_) if self.state.fleet.jobs.len() >= limits::JOBS => {
                Err(results::of_failure(Failure::new(
                    code::BUSY,
                    format!(
                        "The fleet has {} calls under way; try again later",
                        limits::JOBS
                    ),
                )))
            }
            plan => plan,
        };
        let goal = match goal {
            Ok(goal) => goal,
            Err(outcome) => return self.deliver(&route, named.then_some(party), outcome),
        };
        let id = self.next_id();
        (route.job, route.until) = (Some(id), self.now + request.wait_ms);
        let (stage, deadline, notes) = (
            Stage::Ready,
            self.now + limits::ASK_SECS * 1_000,
            request.note.into_iter().collect(),
        );
        let job = Job {
            id,
            party: party.clone(),
            named,
            route,
            goal,
            stage,
            deadline,
            asks: Vec::new(),
            tried: Vec::new(),
            restarts: 0,
            notes,
        };
        self.state.fleet.jobs.insert(id, job);
        let first_step = |turn: &mut Self, job: &mut Job| match turn.progress(job)? {
            Progress::Unchanged => Ok(Progress::Changed),
            progress => Ok(progress),
        };
        self.with_job(id, first_step).map(drop)
    }

    fn plan(&self, party: &Party, action: DeviceAction) -> Result<Plan> {
        let directory = &self.state.fleet.directory;
        let resolve = |typed: &str| directory.resolve(typed).map_err(results::of_failure);
        let describe = Work::Invoke {
            action: "describe".to_owned(),
            args: Object::new(),
        };
        let (typed, work) = match action {
            DeviceAction::List { kind, after } => {
                return self
                    .list_devices(party, kind.as_deref(), after.as_deref())
                    .map(Err);
            }
            DeviceAction::TypedTools => return self.typed_tools().map(Err),
            DeviceAction::Refresh => return Ok(Ok(Goal::Refresh)),
            DeviceAction::Release(device) => {
                // A device that has left the directory can still be held.
                let held =
                    |typed: &str| self.view().hold(typed).map(|hold| Ok(hold.device.clone()));
                return Ok(device
                    .map(|typed| held(&typed).unwrap_or_else(|| resolve(&typed)))
                    .transpose()
                    .map(Goal::Release));
            }
            DeviceAction::Occupy {
                wanted: Wanted::Devices(typed),
                ttl_secs,
            } => {
                let devices = typed
                    .iter()
                    .map(|typed| resolve(typed))
                    .collect::<std::result::Result<_, _>>();
                return Ok(devices.map(|devices| Goal::Occupy {
                    wanted: Wanted::Devices(devices),
                    ttl_secs,
                }));
            }
            DeviceAction::Occupy { wanted, ttl_secs } => {
                return Ok(Ok(Goal::Occupy { wanted, ttl_secs }));
            }
            DeviceAction::Describe(Some(typed)) => (typed, describe),
            DeviceAction::Describe(None) => {
                match (directory.keys().next(), directory.keys().nth(1)) {
                    (Some(only), None) => (only.clone(), describe),
                    _ => {
                        return Ok(Err(self
                            .list_devices(party, None, None)?
                            .with("note", "Give `device` to have one described.")));
                    }
                }
            }
            DeviceAction::Work { device, work } => (device, work),
        };
        let device = match resolve(&typed) {
            Ok(device) => device,
            Err(outcome) => return Ok(Err(outcome)),
        };
        let whole = self
            .view()
            .sighting(&device)
            .map(|sighting| Directory::whole(self.sql, sighting))
            .transpose()?
            .unwrap_or_default();
        // Checked here as well as at the relay, so that a typo takes no lease.
        Ok(prepare(&whole, work)
            .map(|(work, coerced)| Goal::Work {
                timeout_secs: whole.timeout_secs(work.action()),
                device,
                work,
                coerced,
            })
            .map_err(results::of_failure))
    }

    fn job_of(&self, agent: &Text, request_id: &str) -> Option<u64> {
        let is_it = |job: &&Job| {
            job.party.agent == *agent
                && job
                    .route
                    .key
                    .as_ref()
                    .is_some_and(|(id, _)| id == request_id)
        };
        self.state.fleet.jobs.values().find(is_it).map(|job| job.id)
    }

    /// A call that is sent again takes over its job. Nothing is asked of a device again.
    fn reattach(&mut self, job: &mut Job, party: &Party, route: Route) -> Result<Progress> {
        if route.key != job.route.key {
            let changed = Invalid::new(
                "request_id",
                "was used for a call with other arguments; give each call its own",
            );
            return self
                .deliver(&route, None, results::completed(changed.into()))
                .map(|()| Progress::Unchanged);
        }
        self.supersede(&job.route, &route)?;
        job.route = Route {
            job: Some(job.id),
            until: job.route.until,
            ..route
        };
        if job.is_waiting() {
            job.party = party.clone();
            // Claiming again resumes its places, with the new route.
            self.restart(job);
        }
        Ok(Progress::Changed)
    }

    /// A command that has been sent cannot be called back, so that job runs on.
    pub fn cancel_job(&mut self, agent: &Text, request_id: &str) -> Result<bool> {
        let Some(id) = self.job_of(agent, request_id) else {
            return Ok(false);
        };
        self.with_job(id, Self::abandon).map(|_| true)
    }

    fn abandon(&mut self, job: &mut Job) -> Result<Progress> {
        match &job.stage {
            Stage::Reserving { devices, fresh, .. } => self.undo(devices, fresh)?,
            _ if job.is_waiting() => {}
            _ => return Ok(Progress::Unchanged),
        }
        Ok(Progress::Done(Outcome::failure(
            Status::Cancelled,
            "The call was cancelled, and nothing was occupied or run.",
        )))
    }

    /// The line's waiting jobs get no outcome, so a client that comes back can send them again.
    pub fn drop_jobs(&mut self, line: &str) -> Result<()> {
        for id in self.jobs_where(|job| job.route.line == line && job.is_waiting()) {
            if let Some(job) = self.state.fleet.jobs.remove(&id) {
                self.discard(&job)?;
            }
        }
        Ok(())
    }

    /// A client that exits cleanly gives up its devices, whatever its agents are called.
    pub fn release_session(&mut self, session: &Text) -> Result<()> {
        for id in self.jobs_where(|job| job.party.session.as_ref() == Some(session)) {
            self.with_job(id, Self::abandon)?;
        }
        let view = self.view();
        let is_its = |device: &&String| {
            view.holder(device)
                .is_some_and(|holder| holder.session.as_ref() == Some(session))
        };
        let devices: Vec<String> = view
            .state
            .fleet
            .holds
            .keys()
            .filter(is_its)
            .cloned()
            .collect();
        devices.iter().try_for_each(|device| self.end_hold(device))
    }

    pub(super) fn jobs_where(&self, matches: impl Fn(&Job) -> bool) -> Vec<u64> {
        self.state
            .fleet
            .jobs
            .values()
            .filter(|job| matches(job))
            .map(|job| job.id)
            .collect()
    }
}
