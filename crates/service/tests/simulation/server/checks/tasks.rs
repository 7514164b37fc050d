//! Tasks: each is made once, has one owner at a time, is pulled in order, and returns neither early
//! nor never from a silent owner.

use std::collections::{BTreeMap, BTreeSet};

use super::{Commit, Told};
use crate::coverage::Coverage;
use crate::limits::ORPHAN_SLACK;
use crate::names::any_overlap;
use crate::outcome::instant;
use crate::server::Case;
use crate::server::requests::{Action, Agent, Request};
use crate::server::stored::Task;

#[derive(Default)]
pub struct Tasks {
    /// When each agent was certainly last active.
    pub called_at: BTreeMap<Agent, u64>,
    /// When each may last have been.
    active_at: BTreeMap<Agent, u64>,
    /// Who has each task that is in progress, and since when, where that is known.
    owners: BTreeMap<String, (Agent, u64)>,
}

fn is_ready(task: &Task, tasks: &[Task]) -> bool {
    let is_done = |id: &String| {
        tasks
            .iter()
            .any(|task| task.id == *id && task.status == "done")
    };
    task.status == "todo" && task.depends_on.iter().all(is_done)
}

fn is_about_tasks(request: &Request) -> bool {
    matches!(
        request.action,
        Action::CreateTask { .. } | Action::Pull { .. } | Action::SetTask { .. }
    )
}

impl Tasks {
    pub(super) fn check(
        &mut self,
        commit: &Commit<'_>,
        orphan_ms: u64,
        coverage: &mut Coverage<Case>,
    ) {
        check_creation(commit);
        check_waits(commit);
        let is_decided = |request: &Request| {
            commit
                .decided()
                .any(|(decided, _)| decided.number == request.number)
        };
        let is_in_doubt = |request: &Request| is_about_tasks(request) && !is_decided(request);
        if commit.causes().any(is_in_doubt) {
            self.owners.clear();
        } else {
            self.replay(commit, orphan_ms, coverage);
        }

        for told in commit.told.iter().filter(|told| told.is_first) {
            let called_at = self
                .called_at
                .entry(commit.requests[told.request].agent.clone())
                .or_default();
            // The replay of a commit that went unseen need not count as activity.
            if told.is_decided {
                *called_at = told.called_at.max(*called_at);
            }
        }
        for request in &commit.present {
            self.active_at.insert(request.agent.clone(), commit.now);
        }
        for (id, (owner, _)) in &self.owners {
            let latest = self.active_at[owner] + orphan_ms + orphan_ms / ORPHAN_SLACK;
            assert!(
                commit.now < latest,
                "finite: {id} is still with the silent {owner:?}"
            );
        }
    }

    /// Applies the results in their order to the tasks as they were, which must give them as they are.
    fn replay(&mut self, commit: &Commit<'_>, orphan_ms: u64, coverage: &mut Coverage<Case>) {
        let mut tasks = commit.before.tasks.clone();
        for task in &mut tasks {
            let is_returned = commit.after.messages.iter().any(|message| {
                let text = message["text"].as_str().unwrap();
                let is_new = !commit.before.messages.contains(message);
                is_new
                    && text.contains("went back to todo")
                    && text.contains(&format!(":{}\"", task.request))
                    && instant(&message["at"]) == commit.now
            });
            if !is_returned {
                continue;
            }
            if let Some((owner, since)) = self.owners.remove(&task.id) {
                let due = self.called_at[&owner].max(since) + orphan_ms;
                assert!(
                    due <= commit.now,
                    "never early: {task:?} was taken before {due}"
                );
            }
            (task.status, task.owner) = ("todo".to_owned(), None);
            coverage.count(Case::TaskOrphaned);
        }
        for (request, told) in commit.decided() {
            self.apply(commit.now, &mut tasks, request, told, coverage);
        }
        let state = |tasks: &[Task]| {
            BTreeSet::from_iter(
                tasks
                    .iter()
                    .map(|task| (task.id.clone(), task.status.clone(), task.owner.clone())),
            )
        };
        assert_eq!(
            state(&commit.after.tasks),
            state(&tasks),
            "durable: the tasks are not as told"
        );
    }

    fn apply(
        &mut self,
        now: u64,
        tasks: &mut Vec<Task>,
        request: &Request,
        told: &Told,
        coverage: &mut Coverage<Case>,
    ) {
        // A task with no paths has nothing in its way, so no lower one may be preferred to it.
        let free = tasks
            .iter()
            .filter(|task| task.paths.is_empty() && is_ready(task, tasks));
        let best = free.map(|task| task.priority).max();
        if !told.result.is_ok() {
            match (&request.action, told.result.get("status").as_str().unwrap()) {
                (Action::Pull { .. }, "none") => {
                    assert_eq!(best, None, "{request:?} missed a task")
                }
                (Action::Pull { .. }, "conflict") => coverage.count(Case::TaskRefusedForLease),
                (Action::SetTask { .. }, "conflict") => coverage.count(Case::TaskOfAnother),
                _ => {}
            }
            return;
        }
        if !is_about_tasks(request) {
            return;
        }
        let task = Task::of_row(told.result.get("task"));
        let Some(at) = tasks.iter().position(|known| known.id == task.id) else {
            assert_eq!(task.request, request.number, "{task:?} was never made");
            return tasks.push(task);
        };
        let owner = self.owners.remove(&task.id);
        match &request.action {
            Action::Pull { claim, .. } => {
                assert!(
                    is_ready(&tasks[at], tasks),
                    "exclusive: {request:?} took {:?}",
                    tasks[at]
                );
                assert!(
                    Some(task.priority) >= best,
                    "{request:?} passed a more urgent task"
                );
                let is_own = |owner: &String| request.agent.is_shown_as(owner);
                assert!(
                    task.owner.as_ref().is_some_and(is_own),
                    "{task:?} is not {request:?}'s"
                );
                let has_lease = told.result.0.contains_key("new_paths");
                assert_eq!(
                    has_lease,
                    *claim && !task.paths.is_empty(),
                    "all or nothing: {request:?}"
                );
                self.owners
                    .insert(task.id.clone(), (request.agent.clone(), now));
                coverage.count(if told.has_waited {
                    Case::TaskPulledAfterWait
                } else {
                    Case::TaskPulled
                });
                if has_lease {
                    coverage.count(Case::TaskWithLease);
                }
                if !task.depends_on.is_empty() {
                    coverage.count(Case::TaskAfterDependency);
                }
            }
            Action::SetTask { id, status } => {
                assert!(
                    task.id == *id && task.status == *status,
                    "{request:?} gave {task:?}"
                );
                assert!(
                    owner.is_none_or(|(owner, _)| owner == request.agent),
                    "exclusive: {request:?} changed {:?}",
                    tasks[at]
                );
                if *status == "done" {
                    coverage.count(Case::TaskDone);
                }
            }
            _ => panic!("once: {request:?} gave the older {task:?}"),
        }
        tasks[at] = task;
    }
}

fn check_creation(commit: &Commit<'_>) {
    let (before, after) = (&commit.before.tasks, &commit.after.tasks);
    for task in before {
        assert!(
            after.iter().any(|kept| kept.id == task.id),
            "durable: {task:?} is gone"
        );
    }
    for task in after
        .iter()
        .filter(|task| before.iter().all(|old| old.id != task.id))
    {
        let twins = after.iter().filter(|other| other.request == task.request);
        assert!(
            twins.count() == 1
                && commit
                    .causes()
                    .any(|request| request.number == task.request),
            "once: nothing explains {task:?}"
        );
    }
}

/// No pull waits while a task is there for it.
fn check_waits(commit: &Commit<'_>) {
    let (tasks, leases) = (&commit.after.tasks, &commit.after.leases);
    for request in commit
        .waiting
        .iter()
        .filter(|request| is_about_tasks(request))
    {
        for task in tasks.iter().filter(|task| is_ready(task, tasks)) {
            let mut others = leases.iter().filter(|lease| lease.owner != request.agent);
            assert!(
                others.any(|lease| any_overlap(&lease.resources, &task.paths)),
                "served: {request:?} waits beside {task:?}"
            );
        }
    }
}
