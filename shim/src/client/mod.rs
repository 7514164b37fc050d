//! Makes a tool call on behalf of a local agent: its name, its checkout, its request key.

mod copies;
mod direct;
mod reports;
mod tasks;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;

use leasehold_api::args::Args;
use leasehold_api::catalogue::{self, BoardTool, Effect, Set, ToolId};
use leasehold_api::devices::request::{DeviceAction, DeviceRequest};
use leasehold_api::devices::{self, Failure, results};
use leasehold_api::protection::Names;
use leasehold_api::request::{Action, Immediate, Request};
use leasehold_api::wire::{Call, ClientFrame, FLEET};
use leasehold_api::{Object, Outcome, Status};
use leasehold_core::Selection;
use leasehold_runtime::{random_hex, request_id};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::direct::Direct;
use crate::checkout::{Checkout, Checkouts};
use crate::conversation::Speaker;
use crate::copies::Ledger;
use crate::link::{Link, MAY_HAVE_RUN};
use crate::server::{Server, unavailable};
use crate::settings::Settings;

/// How long an exit waits for the server.
const FAREWELL_LIMIT: Duration = Duration::from_secs(3);

/// Who a client's calls come from, when they name no agent.
pub enum Name {
    /// Its leases outlast the client, so that it can resume.
    Lasting(String),
    /// Nobody could resume it, so a clean exit releases its leases.
    MadeUp(String),
}

impl Name {
    fn as_str(&self) -> &str {
        let (Self::Lasting(name) | Self::MadeUp(name)) = self;
        name
    }
}

/// Who makes a call, and their means to follow it and cancel it.
#[derive(Clone, Default)]
pub struct Control {
    pub cancel: CancellationToken,
    /// Fires when the call is sent, if it is one that may wait.
    pub may_wait: CancellationToken,
    /// The position in the queue, once the server has told it.
    pub position: watch::Sender<Option<usize>>,
    pub speaker: Option<Speaker>,
    /// Set by an edit hook: the names under which its conversation has called tools.
    pub hook: Option<Names>,
}

pub struct Client {
    settings: Settings,
    pub checkouts: Checkouts,
    name: Name,
    /// `None` for a client that makes one call and exits.
    session: Option<String>,
    direct: Direct,
    install_limit: Duration,
    projects: Mutex<HashMap<ProjectId, Arc<Project>>>,
    /// The speakers and agent names that are known to go together.
    linked: Mutex<HashSet<(String, String)>>,
}

/// The server that a checkout names, and the project.
type ProjectId = (Option<String>, String);

struct Project {
    link: Arc<Link>,
    state: Mutex<ProjectState>,
    ledger: Ledger,
    /// `None` until something is watched.
    next_sweep: watch::Sender<Option<SystemTime>>,
}

#[derive(Default)]
struct ProjectState {
    /// For each agent, the `lost` reports that it has been shown but has not acknowledged.
    marks: HashMap<String, u64>,
    /// The agents of this client's own naming that have claimed.
    claimers: BTreeSet<String>,
}

impl Client {
    /// A client for one call. Its leases are bound to no connection.
    pub fn brief(settings: Settings, name: String) -> Self {
        Self {
            session: None,
            ..Self::connected(settings, Name::Lasting(name))
        }
    }

    pub fn connected(settings: Settings, name: Name) -> Self {
        Self {
            checkouts: Checkouts::new(&settings),
            settings,
            name,
            session: Some(random_hex(12)),
            direct: Direct::new(),
            install_limit: Duration::MAX,
            projects: Mutex::default(),
            linked: Mutex::default(),
        }
    }

    /// Answers `unavailable` if workerd takes longer than this to install. The install goes on.
    pub fn with_install_limit(self, install_limit: Duration) -> Self {
        Self {
            install_limit,
            ..self
        }
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Outcome {
        let Value::Object(arguments) = arguments else {
            unreachable!("arguments are written as an object")
        };
        self.call_with(tool, arguments, &Control::default()).await
    }

    pub async fn call_with(&self, tool: &str, arguments: Object, control: &Control) -> Outcome {
        let tool = match catalogue::find(tool) {
            Ok(tool) => tool,
            Err(unknown) => return unknown.into(),
        };
        let outcome = self
            .try_call(tool, arguments, control)
            .await
            .unwrap_or_else(|failure| failure);
        if tool.set == Set::Devices {
            results::completed(outcome)
        } else {
            outcome
        }
    }

    /// A read that is nobody's activity, and takes nobody's reports. It never starts a local server.
    pub async fn call_anonymously(&self, tool: &str, arguments: Value) -> Outcome {
        let call = Call {
            id: 0,
            tool: tool.to_owned(),
            args: arguments.as_object().cloned().unwrap_or_default(),
            ..Call::default()
        };
        match self.fleet() {
            Ok(fleet) if fleet.link.is_up().await => {
                fleet
                    .link
                    .call(call, Duration::ZERO, &watch::Sender::new(None))
                    .await
                    .0
            }
            _ => unavailable("the server is not running"),
        }
    }

    /// Stays connected to the fleet, and fires whenever its devices may have changed.
    pub fn watch_fleet(&self) -> Option<watch::Receiver<()>> {
        let link = &self.fleet().ok()?.link;
        let changes = link.changes();
        link.keep();
        Some(changes)
    }

    /// The working directory's checkout and project.
    fn here(&self) -> Result<(Arc<Checkout>, Arc<Project>), Outcome> {
        let checkout = self.checkouts.select(None)?;
        let project = self.project(checkout.server.as_deref(), &checkout.project)?;
        Ok((checkout, project))
    }

    fn fleet(&self) -> Result<Arc<Project>, Outcome> {
        self.project(self.checkouts.select(None)?.server.as_deref(), FLEET)
    }

    /// Its rare branches are boxed, or each call would move their large futures about.
    async fn try_call(
        &self,
        tool: &'static catalogue::Tool,
        arguments: Object,
        control: &Control,
    ) -> Result<Outcome, Outcome> {
        let mut args = Args::read(tool, arguments)?;
        let checkout = self.checkouts.select(args.text("project"))?;
        // A subagent in a worktree of its own shares the shim, and may say so only by its paths.
        let first = args
            .list("paths")
            .or_else(|| args.list("files"))
            .and_then(|mut paths| paths.next());
        let copy = first.map_or_else(
            || checkout.clone(),
            |path| self.checkouts.holding(&checkout, path),
        );
        if let Some(root) = &checkout.root {
            // What the disk cannot place may still be the root in another case or spelling.
            let root = root.to_string_lossy();
            args.map_paths(tool, |typed| {
                let resolved = self
                    .checkouts
                    .resolve(&checkout, typed)
                    .or_else(|| leasehold_api::paths::relative_to(&root, typed))?;
                // A refusal quotes the path as it was typed.
                Some(resolved).filter(|path| leasehold_core::Resource::path(path).is_ok())
            });
            args.remove("project");
        }
        if tool.id == ToolId::Board(BoardTool::TaskUpdate) {
            tasks::name_the_work(&mut args, &checkout);
        }
        let is_pull = tool.id == ToolId::Board(BoardTool::TaskPull);
        let pull_claims = is_pull && args.flag("claim") == Some(true);
        let is_unnamed = args.text("agent").is_none();
        if is_unnamed {
            let speaker = control.speaker.as_ref().filter(|_| self.session.is_some());
            args.set(
                "agent",
                speaker.map_or_else(
                    || self.name.as_str().to_owned(),
                    |one| one.caller_name(self.name.as_str()),
                ),
            );
        }
        let has_own_key = args.text("request_id").is_some();
        if tool.takes_key() && !has_own_key {
            args.set("request_id", request_id());
        }
        // The server would refuse the same, but this needs no server.
        let Request {
            agent, key, action, ..
        } = Request::from_args(tool, &args)?;
        let agent = agent.unwrap_or_default();
        self.link_name(&agent, control);

        // Only the server remembers request keys, so a call that brings its own goes there.
        if let Action::Device(DeviceRequest {
            action: DeviceAction::Work { device, work },
            ..
        }) = &action
            && !has_own_key
            && let Some(outcome) = Box::pin(self.direct.call(&agent, device, work)).await
        {
            return Ok(outcome);
        }
        let project = self.project(
            checkout.server.as_deref(),
            if tool.set == Set::Devices {
                FLEET
            } else {
                &checkout.project
            },
        )?;
        let installing = |_| {
            unavailable(
                "workerd is still being installed, which happens once; try again in a minute",
            )
        };
        let prepared = control
            .cancel
            .run_until_cancelled(timeout(self.install_limit, project.link.prepare()))
            .await;
        prepared
            .ok_or_else(|| {
                Outcome::failure(
                    Status::Cancelled,
                    "The call was cancelled before it was sent.",
                )
            })?
            .map_err(installing)??;
        let typed_device = args.text("device").map(|device| device.trim().to_owned());
        let origin = (matches!(action, Action::Claim(_)) || pull_claims)
            .then(|| Box::new(copies::origin_of(&copy, control)));
        let call = Call {
            tool: tool.name.to_owned(),
            args: args.into_fields(),
            origin,
            ..Call::default()
        };
        let (wait_ms, work_secs) = match &action {
            Action::Claim(claim) => (claim.wait_ms, 0),
            Action::Device(request) => (request.wait_ms, devices::limits::JOB_SECS),
            Action::Board(request) => (request.wait_ms, 0),
            Action::Immediate(_) => (0, 0),
        };
        if pull_claims
            || matches!(action, Action::Claim(_) | Action::Device(_))
                && tool.effect == Effect::Write
        {
            locked(&project.state)
                .claimers
                .extend((is_unnamed && tool.set != Set::Devices).then(|| agent.clone()));
            project.link.keep();
        }
        if wait_ms > 0 {
            control.may_wait.cancel();
        }
        let ending = match &action {
            Action::Immediate(Immediate::Release(Selection::All)) => {
                self.before_release(&project, &agent, None, control).await
            }
            Action::Immediate(Immediate::Release(
                Selection::Exactly(paths) | Selection::AnyOf(paths),
            )) => {
                self.before_release(&project, &agent, Some(paths), control)
                    .await
            }
            // The call does not say which paths go, so the sweep ends their entries.
            Action::Immediate(Immediate::Transfer { .. }) => {
                self.before_release(&project, &agent, None, control).await;
                Vec::new()
            }
            _ => Vec::new(),
        };
        let answer = self.send(
            &project,
            &agent,
            call,
            Duration::from_millis(wait_ms + work_secs * 1_000),
            control,
        );
        let mut outcome = until_cancelled(
            answer,
            &project.link,
            key.map(|key| ClientFrame::Cancel {
                agent: agent.clone(),
                request_id: key.id,
            }),
            control,
        )
        .await;
        if outcome.status() == Status::Ok {
            ending.iter().for_each(|entry| Ledger::end(entry));
            if let Action::Claim(request) = &action {
                let claim = (&request.claim.resources[..], request.claim.mode);
                outcome = self
                    .after_grant(&project, &copy, &agent, claim, control, outcome)
                    .await;
            } else if is_pull {
                outcome =
                    Box::pin(self.after_pull(&project, &copy, &agent, control, outcome)).await;
            }
        }
        let Action::Device(request) = action else {
            let apart = format!(
                "`project` is no folder here, so this call was in a project of its own, {}. Leave it out to use the working directory.",
                checkout.project
            );
            let is_apart = checkout.root.is_none()
                && self.settings.project.is_none()
                && outcome.get("note").is_null();
            return Ok(outcome.with_some("note", is_apart.then_some(apart)));
        };
        self.direct
            .learn(&agent, typed_device.as_deref(), &mut outcome);
        if outcome.get(MAY_HAVE_RUN) == true
            && matches!(&request.action, DeviceAction::Work { work, .. } if !devices::is_read(work.action()))
        {
            outcome = results::of_failure(Failure::new(
                devices::code::UNKNOWN_OUTCOME,
                "the server did not answer",
            ));
        }
        Ok(outcome)
    }

    fn project(&self, named_server: Option<&str>, name: &str) -> Result<Arc<Project>, Outcome> {
        let mut projects = locked(&self.projects);
        let id = (
            named_server
                .filter(|_| self.settings.url.is_none())
                .map(str::to_owned),
            name.to_owned(),
        );
        if let Some(project) = projects.get(&id) {
            return Ok(project.clone());
        }
        let link = Link::new(
            Server::choose(&self.settings, named_server)?,
            name.to_owned(),
            self.session.clone(),
            &self.settings,
        );
        let settings = [&id.0, &self.settings.url, &self.settings.key]
            .map(|text| text.as_deref().unwrap_or_default());
        let ledger = Ledger::new(&self.settings.home, &[&settings[..], &[name]].concat());
        Ok(projects
            .entry(id)
            .or_insert(Arc::new(Project {
                link: Arc::new(link),
                state: Mutex::default(),
                ledger,
                next_sweep: watch::Sender::new(None),
            }))
            .clone())
    }

    async fn send(
        &self,
        project: &Project,
        agent: &str,
        call: Call,
        wait: Duration,
        control: &Control,
    ) -> Outcome {
        let ack = self.session.as_ref().map(|_| {
            locked(&project.state)
                .marks
                .get(agent)
                .copied()
                .unwrap_or(0)
        });
        let (outcome, mark) = project
            .link
            .call(Call { ack, ..call }, wait, &control.position)
            .await;
        let marks = &mut locked(&project.state).marks;
        match mark {
            // The result of a cancelled call is never shown, so its reports must come again.
            Some(mark) if !control.cancel.is_cancelled() => {
                drop(marks.insert(agent.to_owned(), mark))
            }
            None if !outcome.status().is_error() && marks.get(agent).copied() == ack => {
                drop(marks.remove(agent))
            }
            _ => {}
        }
        outcome
    }

    /// A release that no caller has asked for. Nobody reads its result, so it acknowledges nothing new.
    async fn release(&self, project: &Project, agent: &str, what: Value) -> Outcome {
        let mut args = what.as_object().cloned().unwrap_or_default();
        args.extend([
            ("agent".to_owned(), json!(agent)),
            ("request_id".to_owned(), json!(request_id())),
        ]);
        let release = Call {
            tool: "release".to_owned(),
            args,
            ack: Some(0),
            ..Call::default()
        };
        project
            .link
            .call(release, Duration::ZERO, &watch::Sender::new(None))
            .await
            .0
    }

    /// Says goodbye to each project. What cannot be released in time lapses.
    pub async fn close(&self) {
        let projects: Vec<Arc<Project>> = locked(&self.projects).values().cloned().collect();
        let leave = async |project: &Arc<Project>| {
            let claimers = std::mem::take(&mut locked(&project.state).claimers);
            if matches!(self.name, Name::MadeUp(_))
                && !claimers.is_empty()
                && project.link.is_up().await
            {
                for agent in claimers {
                    let ending = self
                        .before_release(project, &agent, None, &Control::default())
                        .await;
                    if self.release(project, &agent, json!({})).await.status() == Status::Ok {
                        ending.iter().for_each(|entry| Ledger::end(entry));
                    }
                }
            }
            let acks = locked(&project.state).marks.drain().collect();
            project.link.close(acks).await;
        };
        let _ = timeout(FAREWELL_LIMIT, join_all(projects.iter().map(leave))).await;
    }
}

/// The answer; or, after a cancel, whatever the server says came of the call. A grant that crosses
/// the cancel stands: giving it back could take what a later call has been told that it holds.
async fn until_cancelled(
    answer: impl Future<Output = Outcome>,
    link: &Link,
    cancel: Option<ClientFrame>,
    control: &Control,
) -> Outcome {
    let mut answer = pin!(answer);
    if let Some(outcome) = control.cancel.run_until_cancelled(&mut answer).await {
        return outcome;
    }
    let Some(cancel) = cancel else {
        return Outcome::failure(Status::Cancelled, "The call was cancelled.");
    };
    let ((), late) = tokio::join!(
        Box::pin(link.notify(&cancel)),
        timeout(FAREWELL_LIMIT, answer)
    );
    late.unwrap_or_else(|_| {
        Outcome::failure(
            Status::Cancelled,
            "The server did not confirm the cancel, so the call may still take effect.",
        )
    })
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
