//! `task_create`, `task_pull`, `task_update` and `task_list`.

use leasehold_core::limits::{PATTERNS_PER_CLAIM, RESOURCES_PER_CLAIM};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::prose::page_lines;
use super::{BusyPath, Dependency, LeadOnly, Paging, Task, TaskStatus, Time, inputs, limits};
use crate::Invalid;
use crate::leases::{Blocked, Granted};
use crate::lists::{Page, PageArgs, Query};
use crate::outcome::is_default;
use crate::params::Kind;
use crate::paths::Root;
use crate::tool::{Effect, Empty, Set, Tool};

pub struct TaskCreate;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TaskCreateArgs {
    /// One line.
    pub title: String,
    /// What to do, and how to tell that it is done.
    pub description: Option<String>,
    /// Higher is pulled first. Default 0.
    pub priority: Option<i64>,
    /// Ids of tasks that must be finished first.
    #[schemars(extend("kind" = Kind::Names))]
    pub depends_on: Option<Vec<String>>,
    /// What it will change.
    #[schemars(extend("kind" = Kind::Paths))]
    pub paths: Option<Vec<String>>,
}

/// `None` is the default for a new task, and no change for an old one.
#[derive(Debug, Default, PartialEq)]
pub struct TaskFields {
    pub title: Option<String>,
    pub description: Option<String>,
    pub priority: Option<i32>,
    pub depends_on: Option<Vec<String>>,
    pub paths: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskReply {
    pub task: Task,
}

impl Tool for TaskCreate {
    const NAME: &str = "task_create";
    const TITLE: &str = "Create a task";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Put a piece of work on the board, for an agent to take with \
        `task_pull`. While there is a lead, only the lead may. Returns the `task`.";
    const MAIN_FIELDS: &[&str] = &["task"];

    type Args = TaskCreateArgs;
    type Input = TaskFields;
    type Reply = TaskReply;
    type Refusal = LeadOnly;

    fn check(args: TaskCreateArgs, root: Root<'_>) -> Result<TaskFields, Invalid> {
        let priority = args.priority.map(i32::try_from).transpose();
        Ok(TaskFields {
            title: inputs::optional_name("title", Some(args.title))?,
            description: inputs::optional_text(
                "description",
                args.description,
                limits::TEXT_BYTES,
            )?,
            priority: priority
                .map_err(|_| Invalid::new("priority", "must fit 32 bits; use a small number"))?,
            depends_on: inputs::list(
                "depends_on",
                args.depends_on,
                limits::LINKS,
                limits::TITLE_CHARS,
            )?,
            paths: claimable_paths(root, args.paths)?,
        })
    }

    fn text(reply: &TaskReply) -> Vec<String> {
        vec![format!("ok: created {}", reply.task.describe())]
    }
}

/// A task's paths must fit one claim, or no pull could lease them.
fn claimable_paths(
    root: Root<'_>,
    given: Option<Vec<String>>,
) -> Result<Option<Vec<String>>, Invalid> {
    let Some(paths) = inputs::paths(root, "paths", given)? else {
        return Ok(None);
    };
    let patterns = paths.iter().filter(|path| path.contains('*')).count();
    if patterns > PATTERNS_PER_CLAIM || paths.len() > RESOURCES_PER_CLAIM {
        let problem = format!(
            "takes at most {RESOURCES_PER_CLAIM} paths, of which {PATTERNS_PER_CLAIM} patterns; \
             name their directories"
        );
        return Err(Invalid::new("paths", problem));
    }
    Ok(Some(paths))
}

fn orphan_ms(orphan_secs: Option<i64>) -> Result<Option<u64>, Invalid> {
    let secs = inputs::number("orphan_secs", orphan_secs, limits::ORPHAN_SECS)?;
    Ok(secs.map(|secs| secs * 1_000))
}

pub struct TaskPull;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TaskPullArgs {
    /// Wait this long for a task with free paths. 0-120, default 0.
    pub wait_secs: Option<i64>,
    /// Also lease its paths, in the same step.
    pub claim: Option<bool>,
    /// A task that you start returns to `todo` once you are silent this long. Default 1800; 0 is
    /// never.
    #[schemars(extend("unlisted" = true))]
    pub orphan_secs: Option<i64>,
}

/// It is stored while the call waits.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PullInput {
    pub claim: bool,
    pub orphan_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pulled {
    /// The lease on the task's paths, if `claim` asked for one.
    #[serde(flatten)]
    pub lease: Option<Granted>,
    #[serde(flatten)]
    pub started: StartedTask,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StartedTask {
    pub task: Task,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting_on: Vec<BusyPath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_on_more: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub builds_on: Vec<Dependency>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub builds_on_more: usize,
}

impl Tool for TaskPull {
    const NAME: &str = "task_pull";
    const TITLE: &str = "Take the next task";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Take the most urgent ready task, preferring one whose paths are \
        free. Finish it with `task_update`. Returns the `task`, with `waiting_on` if others are on \
        its paths; or `none`.";
    const MAIN_FIELDS: &[&str] = &["task", "waiting_on"];

    type Args = TaskPullArgs;
    type Input = PullInput;
    type Reply = Pulled;
    type Refusal = Blocked;

    fn check(args: TaskPullArgs, _: Root<'_>) -> Result<PullInput, Invalid> {
        Ok(PullInput {
            claim: args.claim.unwrap_or(false),
            orphan_ms: orphan_ms(args.orphan_secs)?.unwrap_or(limits::ORPHAN_SECS_DEFAULT * 1_000),
        })
    }

    fn text(Pulled { started, lease }: &Pulled) -> Vec<String> {
        let mut lines = vec![format!("ok: you now have {}", started.task.describe())];
        lines.extend(lease.iter().map(|lease| format!("You have {lease}")));
        lines.extend(started.waiting_on.iter().map(BusyPath::line));
        lines.extend(started.builds_on.iter().map(Dependency::line));
        lines
    }
}

pub struct TaskUpdate;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TaskUpdateArgs {
    /// Its id, or the start of it.
    #[schemars(extend("kind" = Kind::Name))]
    pub task_id: String,
    /// `todo` hands it back.
    pub status: Option<TaskStatus>,
    /// What happened, or what blocks it.
    pub note: Option<String>,
    /// Override its owner or its dependencies. Recorded.
    pub force: Option<bool>,
    /// A new title.
    pub title: Option<String>,
    /// A new priority.
    pub priority: Option<i64>,
    /// A new description.
    #[schemars(extend("unlisted" = true))]
    pub description: Option<String>,
    /// Replaces its dependencies.
    #[schemars(extend("kind" = Kind::Names, "unlisted" = true))]
    pub depends_on: Option<Vec<String>>,
    /// Replaces its paths.
    #[schemars(extend("kind" = Kind::Paths, "unlisted" = true))]
    pub paths: Option<Vec<String>>,
    /// With `done`: the branch that has the work. The shim fills it in.
    #[schemars(extend("unlisted" = true))]
    pub branch: Option<String>,
    /// With `done`: the commit that has the work. The shim fills it in.
    #[schemars(extend("unlisted" = true))]
    pub commit: Option<String>,
    /// A task that you start returns to `todo` once you are silent this long. Default 1800; 0 is
    /// never.
    #[schemars(extend("unlisted" = true))]
    pub orphan_secs: Option<i64>,
}

#[derive(Debug)]
pub struct TaskChange {
    pub id: String,
    pub status: Option<TaskStatus>,
    pub note: Option<String>,
    pub force: bool,
    pub fields: TaskFields,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub orphan_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum TaskRefusal {
    LeadOnly(LeadOnly),
    /// The task is another agent's.
    Owned {
        owner: String,
        since: Time,
    },
    /// The task depends on others that are not finished.
    NotReady {
        unfinished: Vec<String>,
    },
}

impl Tool for TaskUpdate {
    const NAME: &str = "task_update";
    const TITLE: &str = "Update a task";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Change a task's status, add a note or edit it. `blocked` with a \
        note tells the lead or a person. Ids are in `task_list`. Returns the `task`, or `conflict` \
        if it is another agent's or not ready.";
    const MAIN_FIELDS: &[&str] = &["task"];

    type Args = TaskUpdateArgs;
    type Input = TaskChange;
    type Reply = TaskReply;
    type Refusal = TaskRefusal;

    fn check(args: TaskUpdateArgs, root: Root<'_>) -> Result<TaskChange, Invalid> {
        let fields = TaskCreateArgs {
            title: args.title.unwrap_or_default(),
            description: args.description,
            priority: args.priority,
            depends_on: args.depends_on,
            paths: args.paths,
        };
        let change = TaskChange {
            id: inputs::name("task_id", args.task_id)?,
            status: args.status,
            note: inputs::optional_text("note", args.note, limits::REMARK_BYTES)?,
            force: args.force.unwrap_or(false),
            fields: TaskCreate::check(fields, root)?,
            branch: inputs::optional_name("branch", args.branch)?,
            commit: inputs::optional_name("commit", args.commit)?,
            orphan_ms: orphan_ms(args.orphan_secs)?,
        };
        if change.status.is_none() && change.note.is_none() && !change.is_edit() {
            let problem = "is missing; give it, a `note` or a field to change";
            return Err(Invalid::new("status", problem));
        }
        Ok(change)
    }

    fn text(reply: &TaskReply) -> Vec<String> {
        vec![format!("ok: {}", reply.task.describe())]
    }
}

impl TaskChange {
    /// Whether it changes what the task is, and not only how it stands.
    pub fn is_edit(&self) -> bool {
        self.fields != TaskFields::default()
    }
}

pub struct TaskList;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TaskListArgs {
    /// Only this status.
    pub status: Option<TaskStatus>,
    /// Only those that this agent has or finished.
    pub owner: Option<String>,
    /// Only those with this text: in the title, description, paths, owner or id. A long search ends its page early, so follow `next_before`; `total` counts the page.
    #[schemars(extend("unlisted" = true))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    #[serde(flatten)]
    pub page: PageArgs,
}

#[derive(Debug)]
pub struct TaskFilter {
    pub query: Option<Query>,
    pub status: Option<TaskStatus>,
    pub owner: Option<String>,
    pub page: Page,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskPage {
    #[serde(flatten)]
    pub paging: Paging,
    pub tasks: Vec<Task>,
}

impl Tool for TaskList {
    const NAME: &str = "task_list";
    const TITLE: &str = "List tasks";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "See the tasks; to take one, use `task_pull`. Returns `tasks`, the \
        last changed first.";
    const MAIN_FIELDS: &[&str] = &["tasks", "total"];

    type Args = TaskListArgs;
    type Input = TaskFilter;
    type Reply = TaskPage;
    type Refusal = Empty;

    fn check(args: TaskListArgs, _: Root<'_>) -> Result<TaskFilter, Invalid> {
        Ok(TaskFilter {
            query: Query::check(args.query)?,
            status: args.status,
            owner: inputs::optional_name("owner", args.owner)?,
            page: args.page.check()?,
        })
    }

    fn text(page: &TaskPage) -> Vec<String> {
        page_lines(&page.paging, "task", &page.tasks, Task::describe)
    }
}
