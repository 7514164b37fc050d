//! Runs one batch on the project and on the model, as the host does, with or without a fault.

use std::mem::take;

use leasehold_api::wire::ServerFrame;
use leasehold_service::{Error, Output, Project};

use crate::project::Case;
use crate::project::calls::Arrival;
use crate::project::compare::Observed;
use crate::project::model::{Choices, Model};
use crate::project::universe::Agent;
use crate::project::world::{PROJECT, World};
use crate::storage::{Disk, INJECTED};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    LostReplies,
    CrashBeforeCommit,
    CrashAfterCommit,
    FailedWrite,
    FailedOnceWritten,
}

impl Fault {
    pub const ALL: [Self; 5] = [
        Self::LostReplies,
        Self::CrashBeforeCommit,
        Self::CrashAfterCommit,
        Self::FailedWrite,
        Self::FailedOnceWritten,
    ];

    fn case(self) -> Case {
        match self {
            Self::LostReplies => Case::LostReply,
            Self::CrashBeforeCommit => Case::CrashBeforeCommit,
            Self::CrashAfterCommit => Case::CrashAfterCommit,
            Self::FailedWrite => Case::FailedWrite,
            Self::FailedOnceWritten => Case::FailedOnceWritten,
        }
    }
}

impl World<'_> {
    pub fn run_batch(&mut self, fault: Option<Fault>) {
        let arrivals = take(&mut self.inbox);
        if self.trace {
            println!("step {} at {}, fault {fault:?}", self.step, self.now);
            arrivals
                .iter()
                .for_each(|arrival| println!("  > {arrival:?}"));
        }
        let mut project = std::mem::replace(&mut self.project, Project::new(PROJECT));
        match fault {
            Some(Fault::CrashBeforeCommit | Fault::FailedWrite) => {
                let statements = self.random.below(24);
                self.fail(&mut project, Disk::FailsAfter(statements), &arrivals);
            }
            Some(Fault::FailedOnceWritten) => {
                // The failure hides the batch's answers, so a twin shows first what they would be.
                self.host.storage.disk.set(Disk::Rehearsal);
                let lines = self.host.lines.clone();
                self.commit(&mut Project::new(PROJECT), &arrivals, false);
                self.host.lines = lines;
                project.unload();
                self.fail(&mut project, Disk::FailsOnceWritten, &arrivals);
            }
            _ => self.commit(&mut project, &arrivals, fault.is_none()),
        }
        self.project = project;
        let Some(fault) = fault else { return };
        self.coverage.count(fault.case());
        match fault {
            Fault::LostReplies => {}
            // Every line is sent `Retry`, which ends an HTTP request.
            Fault::FailedWrite | Fault::FailedOnceWritten => {
                self.host.lines.retain(|line| line.socket)
            }
            Fault::CrashBeforeCommit | Fault::CrashAfterCommit => {
                self.project = Project::new(PROJECT);
                self.host.lines.clear();
            }
        }
        if fault != Fault::LostReplies {
            self.retry_unanswered();
        }
    }

    fn handle(
        &self,
        project: &mut Project,
        arrivals: &[Arrival],
    ) -> leasehold_service::Result<Output> {
        project.handle(
            &self.host,
            self.now,
            arrivals.iter().map(Arrival::input).collect(),
        )
    }

    fn fail(&self, project: &mut Project, disk: Disk, arrivals: &[Arrival]) {
        self.host.storage.disk.set(disk);
        let result = self.handle(project, arrivals);
        assert!(
            matches!(&result, Err(Error::Sql(cause)) if cause == INJECTED),
            "durable: a failed write gave {result:?}"
        );
    }

    fn commit(&mut self, project: &mut Project, arrivals: &[Arrival], is_heard: bool) {
        let reloaded = project.engine().is_none();
        let output = self.handle(project, arrivals).unwrap();
        if self.trace {
            let frames = output
                .frames
                .iter()
                .map(|(_, frame)| frame)
                .chain(&output.events);
            frames.for_each(|frame| println!("  < {}", serde_json::to_string(frame).unwrap()));
        }
        let observed = Observed::new(&output, project.engine().unwrap());
        self.model = self.matching_model(&observed, reloaded, arrivals);
        let effects = take(&mut self.model.effects);
        let calls: Vec<_> = effects
            .answers
            .into_iter()
            .map(|answer| answer.call)
            .collect();
        self.promises
            .check_commit(self.now, &observed, &calls, &effects.lapsed);
        self.set_alarm(output.wake_at);

        let mut replies = Vec::from_iter(observed.replies.iter().zip(&calls));
        replies.sort_by_key(|(reply, _)| reply.order);
        for (reply, call) in replies {
            if let Some((result, mark)) = &reply.result {
                self.receive(call, result, *mark, is_heard);
            }
        }
        let ends_request = |frame: &ServerFrame| {
            matches!(frame, ServerFrame::Result { .. } | ServerFrame::Done {})
        };
        let is_answered = |id: &String| {
            output
                .frames
                .iter()
                .any(|(line, frame)| line == id && ends_request(frame))
        };
        self.host
            .lines
            .retain(|line| line.socket || !is_answered(&line.id));

        let group = (arrivals.len() > 1).then_some(Case::GroupCommit);
        effects
            .cases
            .into_iter()
            .chain(group)
            .chain([Case::Commit])
            .for_each(|case| self.coverage.count(case));
    }

    /// The model after the batch, under whichever of its choices agree with the project.
    fn matching_model(
        &self,
        observed: &Observed<'_>,
        reloaded: bool,
        arrivals: &[Arrival],
    ) -> Model {
        // The engine counts a wait as activity only when it must. And while the clock is behind,
        // a lease may gain the later times of its holder's other leases.
        let is_waiting = |agent| {
            self.model
                .queue
                .iter()
                .any(|waiter| waiter.party.agent == agent && !waiter.kept)
        };
        let leeway = |agent: Agent| {
            if self.now < self.latest || is_waiting(agent) {
                self.latest
            } else {
                0
            }
        };
        let (mut choices, mut differences) = (Some(Choices::default()), Vec::new());
        while let Some(next) = choices {
            let mut model = self.model.clone();
            model.choices = next;
            model.handle(self.now, &self.host.lines, reloaded, arrivals);
            match observed.check(&mut model, leeway) {
                Ok(()) => return model,
                Err(difference) => differences.push(difference),
            }
            choices = model.choices.next();
        }
        differences.dedup();
        let batch = String::from_iter(arrivals.iter().map(|arrival| format!("  {arrival:?}\n")));
        let differences = differences.join("\nor, with other choices, ");
        panic!(
            "{differences}\nbefore:\n{}batch at {}:\n{batch}",
            self.model, self.now
        );
    }

    fn set_alarm(&mut self, wake_at: Option<u64>) {
        if let Some(deadline) = self.model.next_deadline() {
            assert!(
                wake_at.is_some_and(|at| at <= deadline),
                "the alarm at {wake_at:?} misses {deadline}"
            );
        }
        assert!(
            wake_at.is_none_or(|at| at > self.now),
            "the alarm would ring for ever"
        );
        self.alarm = wake_at;
    }
}
