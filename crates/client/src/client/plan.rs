//! Completes a call's arguments: which agent makes it, and in which checkout.

use std::sync::Arc;
use std::time::Duration;

use leasehold_api::arguments::Arguments;
use leasehold_api::board::{PullInput, TaskUpdate};
use leasehold_api::catalogue::ToolInfo;
use leasehold_api::leases::{Claim, ClaimInput};
use leasehold_api::protection::HOOK_SUFFIX;
use leasehold_api::request::Request;
use leasehold_api::scopes::Scope;
use leasehold_api::{Effect, Outcome, devices, limits, paths};
use leasehold_core::Resource;
use leasehold_runtime::request_id;

use super::{AgentName, Client, Control, Project, locked, tasks};
use crate::checkout::Checkout;

/// What a client knows of a call once it has checked the arguments.
pub(super) struct Plan {
    pub request: Request,
    /// The checkout that selects the project.
    pub checkout: Arc<Checkout>,
    /// The checkout that holds the call's paths, which may be another worktree.
    pub copy: Arc<Checkout>,
    /// The device, as the caller wrote it.
    pub typed_device: Option<String>,
    pub caller_gave_agent: bool,
    /// The agent is the caller's conversation, whose hooks and shell act under the same name.
    pub is_conversation: bool,
    pub caller_gave_request_id: bool,
}

impl Plan {
    /// Every call has one, because the client fills it in.
    pub fn agent(&self) -> &str {
        self.request.agent.as_deref().unwrap_or_default()
    }

    pub fn is_for_devices(&self) -> bool {
        self.request.tool.is_for_fleet
    }

    pub fn scope(&self) -> Scope {
        self.request.scope.unwrap_or_default()
    }

    /// Whether it is a claim, or a pull that also claims its task's paths.
    pub fn claims_paths(&self) -> bool {
        let pull = self.request.input::<PullInput>();
        self.request.input::<ClaimInput>().is_some() || pull.is_some_and(|pull| pull.claim)
    }

    pub fn takes_lease(&self) -> bool {
        let is_device_write = self.is_for_devices() && self.request.tool.effect == Effect::Write;
        self.claims_paths() || is_device_write
    }

    /// How long the call may wait in a queue.
    pub fn wait(&self) -> Duration {
        Duration::from_millis(self.request.wait.ms)
    }

    /// How long the server may take to answer, beyond the usual.
    pub fn time_allowed(&self) -> Duration {
        if self.is_for_devices() {
            self.wait() + Duration::from_secs(devices::limits::JOB_SECS)
        } else {
            self.wait()
        }
    }
}

impl Client {
    /// Adds what the caller left out to `args`, and checks them.
    pub(super) fn plan(
        &self,
        tool: &'static ToolInfo,
        args: &mut Arguments,
        control: &Control,
    ) -> Result<Plan, Outcome> {
        let checkout = self.checkout_of(tool, args.text("project"), control)?;
        // A subagent in a worktree of its own shares the shim, and may say so only by its paths.
        let first_path = args
            .list("paths")
            .or_else(|| args.list("files"))
            .and_then(|mut paths| paths.next());
        let copy = match first_path {
            Some(path) => self.checkouts.holding(&checkout, path),
            None => checkout.clone(),
        };
        self.resolve_paths(tool, args, &checkout);
        if tool.is::<TaskUpdate>() {
            tasks::add_branch_and_commit(args, &checkout);
        }
        if tool.is::<Claim>() {
            checkout.policy.pools.expand(args)?;
            checkout.policy.check_scope(args)?;
        }
        // The project's own scope goes without saying, and a server from before scopes refuses it.
        let is_project_named = args.text("scope") == Some(Scope::Project.name());
        if is_project_named {
            args.remove("scope");
        }
        let caller_gave_agent = args.text("agent").is_some();
        if !caller_gave_agent {
            args.set("agent", control.own_name.as_deref().unwrap_or(self.name()));
        }
        let is_conversation = args.text("agent").map(str::trim) == control.own_name.as_deref();
        let caller_gave_request_id = args.text("request_id").is_some();
        if tool.takes_request_key && !caller_gave_request_id {
            args.set("request_id", request_id());
        }
        // The server would refuse the same arguments, but this needs no server.
        let mut request = Request::from_arguments(tool, args)?;
        request.scope = request.scope.or(is_project_named.then_some(Scope::Project));
        request.scope.unwrap_or_default().check(&request)?;
        Ok(Plan {
            request,
            checkout,
            copy,
            typed_device: args.text("device").map(|device| device.trim().to_owned()),
            caller_gave_agent,
            is_conversation,
            caller_gave_request_id,
        })
    }

    /// Rewrites each path relative to the checkout's root.
    fn resolve_paths(&self, tool: &ToolInfo, args: &mut Arguments, checkout: &Checkout) {
        let Some(root) = &checkout.root else {
            return;
        };
        let root = root.to_string_lossy();
        args.map_paths(tool, |typed| {
            // A path that the disk cannot place may still spell the root in another case.
            self.checkouts
                .resolve(checkout, typed)
                .or_else(|| paths::relative_to(&root, typed))
                // An invalid path stays as it was typed, for the refusal to quote.
                .filter(|path| Resource::path(path).is_ok())
        });
        args.remove("project");
    }

    /// The checkout that `project` names, else the one that the caller works in.
    fn checkout_of(
        &self,
        tool: &ToolInfo,
        project: Option<&str>,
        control: &Control,
    ) -> Result<Arc<Checkout>, Outcome> {
        // Devices belong to no project, so they can be used from anywhere.
        let needs_workspace = project.is_none() && !tool.is_for_fleet;
        match &control.directory {
            Some(directory) if project.is_none() => self.checkouts.following(directory),
            _ if needs_workspace && self.settings.needs_workspace => self.checkouts.workspace(),
            _ => self.checkouts.select(project),
        }
    }

    /// Remembers what to release when the conversation ends, or this client exits.
    pub(super) fn record_claimer(&self, plan: &Plan, project: &Project, control: &Control) {
        if let (Some(speaker), Some(root)) = (&control.speaker, &plan.checkout.root) {
            speaker.record_visit(self.home(), root);
            if control.hook.is_none() && plan.agent() == speaker.name(self.home()) {
                speaker.record_name(self.home(), plan.agent());
            }
        }
        let is_made_up = matches!(self.name, AgentName::MadeUp(_)) && !plan.caller_gave_agent;
        if plan.is_conversation || is_made_up {
            project.add_claimer(plan.agent(), control.speaker.clone());
        }
    }

    /// The name under which a hook claims, if that is not its agent's. See [`HOOK_SUFFIX`].
    pub(super) fn hook_alias(&self, agent: &str, control: &Control) -> Option<String> {
        let speaker = control
            .speaker
            .as_ref()
            .filter(|_| control.hook.is_some())?;
        let alias = format!("{agent}{HOOK_SUFFIX}");
        let fits = alias.chars().count() <= limits::AGENT_CHARS;
        (fits && speaker.has_called_as(self.home(), agent)).then_some(alias)
    }

    /// Records a name under which a conversation calls tools, so that its hook knows its leases.
    pub(super) fn record_name(&self, agent: &str, control: &Control) {
        if let Some(speaker) = &control.speaker
            && self.is_connected()
            && locked(&self.recorded_names).insert((speaker.id(), agent.to_owned()))
        {
            speaker.record_name(self.home(), agent);
        }
    }
}
