//! The path of one call: complete its arguments, send it, and finish its result.
//!
//! Rare branches are boxed, because each call would otherwise carry their large futures.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::arguments::Arguments;
use leasehold_api::board::{PullInput, TaskPull, TaskUpdate};
use leasehold_api::catalogue::ToolInfo;
use leasehold_api::devices::{self, Failure, WorkInput};
use leasehold_api::leases::{ClaimInput, ClaimTransfer};
use leasehold_api::outcome::Note;
use leasehold_api::request::Request;
use leasehold_api::wire::{Call, ClientFrame, FLEET};
use leasehold_api::{Effect, Object, Outcome, Set, Status, paths};
use leasehold_core::{Resource, Selection};
use leasehold_runtime::request_id;
use tokio::time::timeout;

use super::tracking::{Caller, Grant, OnReleased};
use super::{AgentName, Client, Control, FAREWELL_LIMIT, Project, locked, tasks};
use crate::checkout::Checkout;
use crate::server::unavailable;

/// What a client knows of a call once it has checked the arguments.
struct Plan {
    request: Request,
    /// The checkout that selects the project.
    checkout: Arc<Checkout>,
    /// The checkout that holds the call's paths, which may be another worktree.
    copy: Arc<Checkout>,
    /// The device, as the caller wrote it.
    typed_device: Option<String>,
    caller_gave_agent: bool,
    /// The agent is the caller's conversation, whose hooks and shell act under the same name.
    is_conversation: bool,
    caller_gave_request_id: bool,
}

impl Plan {
    /// Every call has one, because the client fills it in.
    fn agent(&self) -> &str {
        self.request.agent.as_deref().unwrap_or_default()
    }

    fn is_for_devices(&self) -> bool {
        self.request.tool.set == Set::Devices
    }

    /// Whether it is a claim, or a pull that also claims its task's paths.
    fn claims_paths(&self) -> bool {
        let pull = self.request.input::<PullInput>();
        self.request.input::<ClaimInput>().is_some() || pull.is_some_and(|pull| pull.claim)
    }

    fn takes_lease(&self) -> bool {
        let is_device_write = self.is_for_devices() && self.request.tool.effect == Effect::Write;
        self.claims_paths() || is_device_write
    }

    /// How long the call may wait in a queue.
    fn wait(&self) -> Duration {
        Duration::from_millis(self.request.wait.ms)
    }

    /// How long the server may take to answer, beyond the usual.
    fn time_allowed(&self) -> Duration {
        if self.is_for_devices() {
            self.wait() + Duration::from_secs(devices::limits::JOB_SECS)
        } else {
            self.wait()
        }
    }
}

impl Client {
    pub(super) async fn try_call(
        &self,
        tool: &'static ToolInfo,
        arguments: Object,
        control: &Control,
    ) -> Result<Outcome, Outcome> {
        let mut args = Arguments::read(tool, arguments)?;
        let plan = self.plan(tool, &mut args, control)?;
        if !plan.is_conversation {
            self.record_name(plan.agent(), control);
        }

        // Only the server remembers request ids, so a call that brings its own goes there.
        if let Some(WorkInput { device, work }) = WorkInput::of(&plan.request)
            && !plan.caller_gave_request_id
            && let Some(outcome) = Box::pin(self.direct.call(plan.agent(), device, work)).await
        {
            return Ok(outcome);
        }
        let project = self.prepared_project(&plan, control).await?;
        let caller = Caller {
            client: self,
            project: &project,
            agent: plan.agent(),
            control,
        };
        let mut call = Call {
            tool: tool.name.to_owned(),
            args: args.into_fields(),
            ..Call::default()
        };
        if plan.claims_paths() {
            call.origin = Some(Box::new(control.origin(&plan.copy)));
        }
        if plan.takes_lease() {
            if !plan.is_for_devices() {
                self.record_claimer(&plan, &project, control);
            }
            project.link.stay_connected();
        }
        if !plan.wait().is_zero() {
            control.may_wait.cancel();
        }

        let on_released = self.track_release(caller, &plan.request).await;
        let mut outcome = send(caller, &plan, call).await;
        if outcome.is_ok() {
            if let Some(on_released) = on_released {
                on_released();
            }
            outcome = self.track_grant(caller, &plan, outcome).await;
        }
        if plan.is_for_devices() {
            Ok(self.finish_device_call(&plan, outcome))
        } else {
            Ok(self.note_unknown_folder(&plan.checkout, outcome))
        }
    }

    /// Adds what the caller left out to `args`, and checks them.
    fn plan(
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
        let request = Request::from_arguments(tool, args)?;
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
        let needs_workspace = project.is_none() && tool.set != Set::Devices;
        match &control.directory {
            Some(directory) if project.is_none() => self.checkouts.following(directory),
            _ if needs_workspace && self.settings.needs_workspace => self.checkouts.workspace(),
            _ => self.checkouts.select(project),
        }
    }

    /// Remembers what to release when the conversation ends, or this client exits.
    fn record_claimer(&self, plan: &Plan, project: &Project, control: &Control) {
        if let (Some(speaker), Some(root)) = (&control.speaker, &plan.checkout.root) {
            speaker.record_visit(self.home(), root);
        }
        let is_made_up = matches!(self.name, AgentName::MadeUp(_)) && !plan.caller_gave_agent;
        if plan.is_conversation || is_made_up {
            project.add_claimer(plan.agent(), control.speaker.clone());
        }
    }

    /// Records a name under which a conversation calls tools, so that its hook knows its leases.
    fn record_name(&self, agent: &str, control: &Control) {
        if let Some(speaker) = &control.speaker
            && self.is_connected()
            && locked(&self.recorded_names).insert((speaker.id(), agent.to_owned()))
        {
            speaker.record_name(self.home(), agent);
        }
    }

    /// The call's project, once workerd is installed if its server needs that.
    async fn prepared_project(
        &self,
        plan: &Plan,
        control: &Control,
    ) -> Result<Arc<Project>, Outcome> {
        let server = plan.checkout.server.as_deref();
        let project = if plan.is_for_devices() {
            self.project(server, FLEET)?
        } else if plan.is_conversation {
            // A lease that is bound to this shim would shut out the conversation's hook and shell.
            self.connection(server, &plan.checkout.project, None)?
        } else {
            self.project(server, &plan.checkout.project)?
        };
        let preparation = timeout(self.install_limit, project.link.prepare());
        match control.cancel.run_until_cancelled(preparation).await {
            Some(Ok(Ok(()))) => Ok(project),
            Some(Ok(Err(failure))) => Err(failure),
            Some(Err(_elapsed)) => Err(unavailable(
                "workerd is still being installed, which happens once; try again in a minute",
            )),
            None => Err(Outcome::failure(
                Status::Cancelled,
                "The call was cancelled before it was sent.",
            )),
        }
    }

    async fn track_release(&self, caller: Caller<'_>, request: &Request) -> Option<OnReleased> {
        if request.tool.is::<ClaimTransfer>() {
            // A transfer does not say which paths go. So all changes are reported, and the
            // tracker finds out later which leases have ended.
            let _unused = self.tracker.before_release(caller, None).await;
            return None;
        }
        let resources = match request.input::<Selection>()? {
            Selection::All => None,
            Selection::Exactly(named) | Selection::AnyOf(named) => Some(&named[..]),
        };
        Some(self.tracker.before_release(caller, resources).await)
    }

    async fn track_grant(&self, caller: Caller<'_>, plan: &Plan, outcome: Outcome) -> Outcome {
        if let Some(ClaimInput { claim, .. }) = plan.request.input() {
            let grant = Grant {
                checkout: &plan.copy,
                resources: &claim.resources,
                mode: claim.mode,
                outcome,
            };
            self.tracker.after_grant(caller, grant).await
        } else if plan.request.tool.is::<TaskPull>() {
            let checked = Box::pin(self.after_pull(caller, &plan.copy, outcome)).await;
            checked.unwrap_or_else(|unreadable| unreadable)
        } else {
            outcome
        }
    }

    fn finish_device_call(&self, plan: &Plan, mut outcome: Outcome) -> Outcome {
        self.direct
            .take_tickets(plan.agent(), plan.typed_device.as_deref(), &mut outcome);
        let changes_device = WorkInput::of(&plan.request)
            .is_some_and(|input| !devices::is_read(input.work.action()));
        if changes_device && outcome.cause().may_have_run {
            return Failure::new(devices::code::UNKNOWN_OUTCOME, "the server did not answer")
                .into();
        }
        outcome
    }

    /// Warns when `project` named no folder, since the call then met nobody from this checkout.
    fn note_unknown_folder(&self, checkout: &Checkout, outcome: Outcome) -> Outcome {
        if checkout.root.is_some()
            || self.settings.project.is_some()
            || matches!(outcome.part(), Some(Note { note: Some(_) }))
        {
            return outcome;
        }
        let note = format!(
            "`project` is no folder here, so this call was in a project of its own, {}. Leave it \
             out to use the working directory.",
            checkout.project
        );
        outcome.replace(&Note { note: Some(note) })
    }
}

/// Returns the server's answer. After a cancel, that says what became of the call.
///
/// A lease that is granted just before the cancel arrives stays held. Releasing it here could take
/// away what a later call has been told that it holds.
async fn send(caller: Caller<'_>, plan: &Plan, call: Call) -> Outcome {
    let Caller {
        project, control, ..
    } = caller;
    let mut answer = pin!(project.call(caller, call, plan.time_allowed()));
    if let Some(outcome) = control.cancel.run_until_cancelled(&mut answer).await {
        return outcome;
    }
    let Some(key) = &plan.request.key else {
        return Outcome::failure(Status::Cancelled, "The call was cancelled.");
    };
    let cancel = ClientFrame::Cancel {
        agent: plan.agent().to_owned(),
        request_id: key.id.clone(),
    };
    let ((), late_answer) = tokio::join!(
        Box::pin(project.link.notify(&cancel)),
        timeout(FAREWELL_LIMIT, answer)
    );
    late_answer.unwrap_or_else(|_| {
        Outcome::failure(
            Status::Cancelled,
            "The server did not confirm the cancel, so the call may still take effect.",
        )
    })
}
