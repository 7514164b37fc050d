//! Makes a tool call on behalf of a local agent: its name, its checkout, its request key.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use leasehold_core::ResourceKind;
use leasehold_protocol::args::Args;
use leasehold_protocol::catalogue::{self, Effect};
use leasehold_protocol::request::{Action, ClaimRequest, Request};
use leasehold_protocol::wire::{Call, ClientFrame};
use leasehold_protocol::{Object, Outcome, Status};
use leasehold_runtime::random_hex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::checkout::Checkouts;
use crate::link::{Link, PATIENCE};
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

/// Lets a caller follow a call, and cancel it.
#[derive(Clone, Default)]
pub struct Control {
    pub cancel: CancellationToken,
    /// Fires when the call is sent, if it is one that may wait.
    pub may_wait: CancellationToken,
    /// The position in the queue, once the server has told it.
    pub position: watch::Sender<Option<usize>>,
}

pub struct Client {
    settings: Settings,
    pub checkouts: Checkouts,
    name: Name,
    /// `None` for a client that makes one call and exits.
    session: Option<String>,
    install_limit: Duration,
    projects: Mutex<HashMap<(Option<String>, String), Arc<Project>>>,
}

struct Project {
    link: Arc<Link>,
    state: Mutex<ProjectState>,
}

#[derive(Default)]
struct ProjectState {
    /// For each agent, the `lost` reports that it has been shown but has not acknowledged.
    marks: HashMap<String, u64>,
    has_claimed: bool,
}

impl Client {
    /// A client for one call. Its leases are bound to no connection.
    pub fn brief(settings: Settings, name: String) -> Self {
        Self { session: None, ..Self::connected(settings, Name::Lasting(name)) }
    }

    pub fn connected(settings: Settings, name: Name) -> Self {
        Self {
            checkouts: Checkouts::new(&settings),
            settings,
            name,
            session: Some(random_hex(12)),
            install_limit: Duration::MAX,
            projects: Mutex::default(),
        }
    }

    /// Answers `unavailable` if workerd takes longer than this to install. The install goes on.
    pub fn with_install_limit(self, install_limit: Duration) -> Self {
        Self { install_limit, ..self }
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Outcome {
        let Value::Object(arguments) = arguments else { unreachable!("arguments are written as an object") };
        self.call_with(tool, arguments, &Control::default()).await
    }

    pub async fn call_with(&self, tool: &str, arguments: Object, control: &Control) -> Outcome {
        self.try_call(tool, arguments, control).await.unwrap_or_else(|failure| failure)
    }

    async fn try_call(&self, tool: &str, arguments: Object, control: &Control) -> Result<Outcome, Outcome> {
        let tool = catalogue::find(tool)?;
        let mut args = Args::read(tool, arguments)?;
        let checkout = self.checkouts.select(args.text("project"))?;
        if let Some(root) = &checkout.root {
            // What the disk cannot place may still be the root in another case or spelling.
            let root = root.to_string_lossy();
            args.map_paths(tool, |typed| {
                let resolved = self
                    .checkouts
                    .resolve(&checkout, typed)
                    .or_else(|| leasehold_protocol::paths::relative_to(&root, typed))?;
                // A refusal quotes the path as it was typed.
                Some(resolved).filter(|path| leasehold_core::Resource::path(path).is_ok())
            });
            args.remove("project");
        }
        let (Name::Lasting(name) | Name::MadeUp(name)) = &self.name;
        if args.text("agent").is_none() {
            args.set("agent", name.as_str());
        }
        if tool.effect != Effect::Read && args.text("request_id").is_none() {
            args.set("request_id", random_hex(12));
        }
        // The server would refuse the same, but this needs no server.
        let Request { agent, key, action, .. } = Request::from_args(tool, &args)?;
        let agent = agent.unwrap_or_default();

        let project = self.project(checkout.server.as_deref(), &checkout.project)?;
        let installing = |_| unavailable("workerd is still being installed, which happens once; try again in a minute");
        let prepared = control.cancel.run_until_cancelled(timeout(self.install_limit, project.link.prepare())).await;
        prepared.ok_or_else(cancelled)?.map_err(installing)??;
        let call = Call { id: 0, tool: tool.name.to_owned(), args: args.into_fields(), ack: None };
        Ok(match (action, key) {
            (Action::Claim(claim), Some(key)) => self.claim(&project, &agent, call, &claim, key.id, control).await,
            _ => self.send(&project, &agent, call, Duration::ZERO, control).await,
        })
    }

    fn project(&self, named_server: Option<&str>, name: &str) -> Result<Arc<Project>, Outcome> {
        let mut projects = locked(&self.projects);
        let id = (named_server.filter(|_| self.settings.url.is_none()).map(str::to_owned), name.to_owned());
        if let Some(project) = projects.get(&id) {
            return Ok(project.clone());
        }
        let link = Link::new(
            Server::choose(&self.settings, named_server)?,
            name.to_owned(),
            self.session.clone(),
            self.settings.transport,
        );
        Ok(projects.entry(id).or_insert(Arc::new(Project { link: Arc::new(link), state: Mutex::default() })).clone())
    }

    async fn send(&self, project: &Project, agent: &str, call: Call, wait: Duration, control: &Control) -> Outcome {
        let ack = self.session.as_ref().map(|_| locked(&project.state).marks.get(agent).copied().unwrap_or(0));
        let (outcome, mark) = project.link.call(Call { ack, ..call }, wait, &control.position).await;
        let marks = &mut locked(&project.state).marks;
        match mark {
            // The result of a cancelled call is never shown, so its reports must come again.
            Some(mark) if !control.cancel.is_cancelled() => drop(marks.insert(agent.to_owned(), mark)),
            None if !outcome.status().is_error() && marks.get(agent).copied() == ack => drop(marks.remove(agent)),
            _ => {}
        }
        outcome
    }

    async fn claim(
        &self,
        project: &Project,
        agent: &str,
        call: Call,
        claim: &ClaimRequest,
        request_id: String,
        control: &Control,
    ) -> Outcome {
        locked(&project.state).has_claimed = true;
        project.link.keep();
        if claim.wait_ms > 0 {
            control.may_wait.cancel();
        }
        let mut answer = pin!(self.send(project, agent, call, Duration::from_millis(claim.wait_ms), control));
        if let Some(outcome) = control.cancel.run_until_cancelled(&mut answer).await {
            return outcome;
        }
        let cancel = ClientFrame::Cancel { agent: agent.to_owned(), request_id };
        let ((), late) = tokio::join!(project.link.notify(&cancel), timeout(PATIENCE, answer));
        // The grant crossed the cancel. Nobody will hear of it, so it is given back.
        if let Some(grant) = late.ok().filter(|outcome| outcome.status() == Status::Ok) {
            let named = |lock: bool, renewed: &str| -> Vec<&str> {
                let renewed = grant.get(renewed).as_array().map_or(&[][..], Vec::as_slice);
                let resources =
                    claim.claim.resources.iter().filter(|resource| (resource.kind() == ResourceKind::Lock) == lock);
                resources
                    .map(|resource| resource.as_str())
                    .filter(|name| !renewed.iter().any(|other| other == name))
                    .collect()
            };
            self.release(
                project,
                agent,
                json!({"paths": named(false, "renewed_paths"), "locks": named(true, "renewed_locks")}),
                control,
            )
            .await;
        }
        cancelled()
    }

    async fn release(&self, project: &Project, agent: &str, what: Value, control: &Control) {
        let mut args = what.as_object().cloned().unwrap_or_default();
        args.extend([("agent".to_owned(), agent.into()), ("request_id".to_owned(), random_hex(12).into())]);
        self.send(project, agent, Call { id: 0, tool: "release".to_owned(), args, ack: None }, Duration::ZERO, control)
            .await;
    }

    /// Says goodbye to each project. What cannot be released in time lapses.
    pub async fn close(&self) {
        let projects: Vec<Arc<Project>> = locked(&self.projects).values().cloned().collect();
        let leave = async |project: &Arc<Project>| {
            let has_claimed = locked(&project.state).has_claimed;
            if let Name::MadeUp(name) = &self.name
                && has_claimed
                && project.link.is_up().await
            {
                self.release(project, name, json!({}), &Control::default()).await;
            }
            let acks = locked(&project.state).marks.drain().collect();
            project.link.close(acks).await;
        };
        let _ = timeout(FAREWELL_LIMIT, join_all(projects.iter().map(leave))).await;
    }
}

fn cancelled() -> Outcome {
    Outcome::failure(Status::Cancelled, "The call was cancelled, and nothing was claimed.")
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
