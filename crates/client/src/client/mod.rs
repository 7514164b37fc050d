//! Makes a tool call on behalf of a local agent: its name, its checkout, its request id.

mod call;
mod direct;
pub mod fleet;
mod plan;
mod project;
mod scopes;
mod streams;
mod tasks;
pub mod tracking;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use leasehold_api::arguments::to_object;
use leasehold_api::catalogue::{self, CommonArgs};
use leasehold_api::devices::results;
use leasehold_api::leases::{ReleaseArgs, Renew};
use leasehold_api::protection::{self, Names, Origin};
use leasehold_api::scopes::Scope;
use leasehold_api::{Empty, Object, Outcome, Tool};
use leasehold_runtime::random_hex;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::direct::Direct;
pub use self::project::Project;
pub(crate) use self::scopes::FOLDER as SCOPES_FOLDER;
use self::streams::Streams;
use self::tracking::{Caller, CopyTracker};
use crate::checkout::{Checkout, Checkouts};
use crate::digest;
use crate::identity::Speaker;
use crate::link::Link;
use crate::server::Server;
use crate::settings::Settings;

/// How long an exit waits for the server.
const FAREWELL_LIMIT: Duration = Duration::from_secs(3);

/// Who a client's calls come from, when they name no agent.
pub enum AgentName {
    /// Its leases outlast the client, so that it can resume.
    Lasting(String),
    /// Nobody could resume it, so a clean exit releases its leases.
    MadeUp(String),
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
    /// The speaker's name, for a call that gives none. It belongs to no connection.
    pub own_name: Option<String>,
    /// Where the caller works now, if it may have moved since the client started.
    pub directory: Option<PathBuf>,
    /// Set by an edit hook: the names under which its conversation has called tools.
    pub hook: Option<Names>,
    /// Set by an edit hook: see [`Origin::confined`].
    pub confined: bool,
}

impl Control {
    /// Where a claim that is made in this checkout comes from.
    pub fn origin(&self, checkout: &Checkout) -> Origin {
        let speaker = self.speaker.clone().unwrap_or_default();
        let branch = checkout.tracked().map(|repository| repository.branch());
        Origin {
            checkout: checkout.id.clone(),
            branch: branch.unwrap_or_default(),
            conversation: speaker.conversation,
            subagent: speaker.subagent,
            hook: self.hook.clone(),
            machine: protection::label(&gethostname::gethostname().to_string_lossy()),
            editor: protection::label(&speaker.editor),
            news: self.hook.is_some(),
            confined: self.confined,
        }
    }
}

pub struct Client {
    settings: Settings,
    pub checkouts: Checkouts,
    name: AgentName,
    /// `None` for a client that makes one call and exits.
    session: Option<String>,
    direct: Direct,
    /// `None` for a client that would exit before anything could connect to an address.
    streams: Option<Streams>,
    /// Fires at the first call of a device tool.
    uses_devices: CancellationToken,
    tracker: Box<dyn CopyTracker>,
    install_limit: Duration,
    projects: Mutex<HashMap<ProjectId, Arc<Project>>>,
    /// The pairs of speaker and agent name that are already on disk.
    recorded_names: Mutex<HashSet<(String, String)>>,
}

/// The server that a checkout names, the project, and the session that its leases are bound to.
type ProjectId = (Option<String>, String, Option<String>);

impl Client {
    /// A client for one call. Its leases are bound to no connection.
    pub fn brief(settings: Settings, name: String, tracker: Box<dyn CopyTracker>) -> Self {
        Self {
            session: None,
            streams: None,
            ..Self::connected(settings, AgentName::Lasting(name), tracker)
        }
    }

    /// A client that stays connected, so that nobody else can act on its leases.
    pub fn connected(settings: Settings, name: AgentName, tracker: Box<dyn CopyTracker>) -> Self {
        Self {
            checkouts: Checkouts::new(&settings),
            settings,
            name,
            session: Some(random_hex(12)),
            direct: Direct::new(),
            streams: Some(Streams::default()),
            uses_devices: CancellationToken::new(),
            tracker,
            install_limit: Duration::MAX,
            projects: Mutex::default(),
            recorded_names: Mutex::default(),
        }
    }

    /// The agent of calls that name none.
    pub fn name(&self) -> &str {
        let (AgentName::Lasting(name) | AgentName::MadeUp(name)) = &self.name;
        name
    }

    pub fn home(&self) -> &Path {
        &self.settings.home
    }

    pub fn is_connected(&self) -> bool {
        self.session.is_some()
    }

    /// Gives a brief client addresses for the resources that it occupies, for as long as it lives.
    pub fn with_streams(self) -> Self {
        Self {
            streams: Some(Streams::default()),
            ..self
        }
    }

    /// Waits for what has been sent to resources to arrive. Returns how many connections outlast `limit`.
    pub async fn drain_streams(&self, limit: Duration) -> usize {
        match &self.streams {
            Some(streams) => streams.drain(limit).await,
            None => 0,
        }
    }

    /// Answers `unavailable` if workerd takes longer than this to install. The install goes on.
    pub fn with_install_limit(self, install_limit: Duration) -> Self {
        Self {
            install_limit,
            ..self
        }
    }

    /// Calls a tool as this client's own agent.
    pub async fn call<T: Tool>(&self, args: &T::Args) -> Outcome {
        self.call_as::<T>(args, &CommonArgs::default(), &Control::default())
            .await
    }

    pub async fn call_as<T: Tool>(
        &self,
        args: &T::Args,
        common: &CommonArgs,
        control: &Control,
    ) -> Outcome {
        let mut arguments = to_object(args);
        arguments.extend(to_object(common));
        self.call_with(T::NAME, arguments, control).await
    }

    /// Calls a tool with arguments as a model or a user wrote them.
    pub async fn call_with(&self, tool: &str, arguments: Object, control: &Control) -> Outcome {
        let tool = match catalogue::find(tool) {
            Ok(tool) => tool,
            Err(unknown) => return unknown.into(),
        };
        let outcome = self
            .try_call(tool, arguments, control)
            .await
            .unwrap_or_else(|failure| failure);
        if tool.is_for_fleet {
            results::completed(outcome)
        } else {
            outcome
        }
    }

    /// Sends a protection request about the working directory's project.
    pub async fn protect(&self, request: protection::Request) -> Outcome {
        match self.here() {
            Ok((_, project)) => project.protect(request).await,
            Err(failure) => failure,
        }
    }

    /// The working directory's checkout and project.
    pub fn here(&self) -> Result<(Arc<Checkout>, Arc<Project>), Outcome> {
        let checkout = self.checkouts.select(None)?;
        let project = self.project_of(&checkout)?;
        Ok((checkout, project))
    }

    pub fn project_of(&self, checkout: &Checkout) -> Result<Arc<Project>, Outcome> {
        self.project(checkout.server.as_deref(), &checkout.project)
    }

    /// A lease that is bound to this shim would shut out a conversation's hook and shell.
    fn project_in(
        &self,
        checkout: &Checkout,
        scope: Scope,
        is_conversation: bool,
    ) -> Result<Arc<Project>, Outcome> {
        let session = self.session.clone().filter(|_| !is_conversation);
        let name = scopes::project_name(checkout, scope);
        self.connection(checkout.server.as_deref(), &name, session)
    }

    /// The working directory's project in this scope, unless its server would have to be started.
    async fn running_project(&self, scope: Scope) -> Option<Arc<Project>> {
        let checkout = self.checkouts.select(None).ok()?;
        let project = self.project_in(&checkout, scope, false).ok()?;
        project.is_up().await.then_some(project)
    }

    /// Releases a lock that a hook has taken. If that fails, it is left to expire.
    pub async fn release_lock(&self, scope: Scope, lock: &str) {
        let selection = ReleaseArgs {
            locks: Some(vec![lock.to_owned()]),
            paths: None,
        };
        if let Some(project) = self.running_project(scope).await {
            project.release(self.name(), &selection).await;
        }
    }

    /// Renews the agent's leases in one scope, and leaves its news for a call that it makes itself.
    pub async fn renew_unattended(&self, scope: Scope) {
        if let Some(project) = self.running_project(scope).await {
            project.call_for::<Renew>(self.name(), &Empty {}).await;
        }
    }

    /// The connection to a project, on the server that its checkout names.
    fn project(&self, named_server: Option<&str>, name: &str) -> Result<Arc<Project>, Outcome> {
        self.connection(named_server, name, self.session.clone())
    }

    fn connection(
        &self,
        named_server: Option<&str>,
        name: &str,
        session: Option<String>,
    ) -> Result<Arc<Project>, Outcome> {
        // LEASEHOLD_URL overrides the checkout's server.
        let server = if self.settings.url.is_none() {
            named_server
        } else {
            None
        };
        let id = (server.map(str::to_owned), name.to_owned(), session.clone());
        let mut projects = locked(&self.projects);
        if let Some(project) = projects.get(&id) {
            return Ok(project.clone());
        }
        let is_bound = session.is_some();
        let link = Link::new(
            Server::choose(&self.settings, named_server)?,
            name.to_owned(),
            session,
            &self.settings,
        );
        let digest = digest::of(&[
            server.unwrap_or_default(),
            self.settings.url.as_deref().unwrap_or_default(),
            self.settings.key.as_deref().unwrap_or_default(),
            name,
        ]);
        let project = Arc::new(Project::new(link, digest, is_bound));
        projects.insert(id, project.clone());
        Ok(project)
    }

    /// Says goodbye to each project. A lease that cannot be released in time is left to expire.
    pub async fn close(&self) {
        let projects: Vec<Arc<Project>> = locked(&self.projects).values().cloned().collect();
        let farewells = projects.iter().map(|project| self.leave(project));
        let _ = timeout(FAREWELL_LIMIT, join_all(farewells)).await;
    }

    async fn leave(&self, project: &Arc<Project>) {
        let claimers = project.take_claimers();
        if !claimers.is_empty() && project.is_up().await {
            for (agent, speaker) in claimers {
                self.release_all(project, &agent, speaker).await;
            }
        }
        project.close().await;
    }

    /// Reports the changes under all of an agent's leases, and releases them.
    pub async fn release_all(&self, project: &Arc<Project>, agent: &str, speaker: Option<Speaker>) {
        let control = Control {
            speaker,
            ..Control::default()
        };
        let caller = Caller {
            client: self,
            project,
            agent,
            control: &control,
        };
        let on_released = self.tracker.before_release(caller, None).await;
        let everything = ReleaseArgs::default();
        if project.release(agent, &everything).await.is_ok() {
            on_released();
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
