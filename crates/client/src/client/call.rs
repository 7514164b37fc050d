//! The path of one call: complete its arguments, send it, and finish its result.
//!
//! Rare branches are boxed, because each call would otherwise carry their large futures.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::arguments::Arguments;
use leasehold_api::board::TaskPull;
use leasehold_api::catalogue::ToolInfo;
use leasehold_api::devices::{self, BmahsDevices, BmahsRefresh, Failure, WorkInput};
use leasehold_api::leases::{ClaimInput, ClaimTransfer, Expiry};
use leasehold_api::outcome::Note;
use leasehold_api::request::Request;
use leasehold_api::scopes::{Reach, Scope};
use leasehold_api::wire::{Call, ClientFrame, FLEET};
use leasehold_api::{Object, Outcome, Status};
use leasehold_core::Selection;
use tokio::time::timeout;

use super::plan::Plan;
use super::scopes::Wider;
use super::tracking::{Caller, Grant, OnReleased};
use super::{Client, Control, FAREWELL_LIMIT, Project};
use crate::checkout::Checkout;
use crate::server::unavailable;

impl Client {
    pub(super) async fn try_call(
        &self,
        tool: &'static ToolInfo,
        arguments: Object,
        control: &Control,
    ) -> Result<Outcome, Outcome> {
        let mut args = Arguments::read(tool, arguments)?;
        let plan = self.plan(tool, &mut args, control)?;
        let outcome = self.follow_plan(&plan, args, control).await?;
        Ok(match &self.streams {
            Some(streams) => streams.add_warnings(plan.agent(), outcome),
            None => outcome,
        })
    }

    async fn follow_plan(
        &self,
        plan: &Plan,
        args: Arguments,
        control: &Control,
    ) -> Result<Outcome, Outcome> {
        let tool = plan.request.tool;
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
        if let Some(args) = plan.request.input() {
            let (checkout, agent) = (&plan.checkout, plan.agent());
            let listing = (self.tracker).list_conflicts(self, checkout, control, agent, args);
            if let Some(outcome) = listing.await {
                return Ok(outcome);
            }
        }
        let project = self.prepared_project(plan, control).await?;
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
        let wider = Wider {
            client: self,
            checkout: &plan.checkout,
            agent: plan.agent(),
            control,
        };
        let is_by_id = plan.request.scope.is_none() && call.args.contains_key("claim_id");
        let spreads = is_by_id || Reach::of(&plan.request) != Reach::Project;
        let wider_args = spreads.then(|| call.args.clone());
        if plan.claims_paths() && plan.scope() != Scope::Project {
            wider.note_claim(plan.scope());
        }
        if plan.claims_paths() {
            call.origin = Some(Box::new(control.origin(&plan.copy)));
        }
        if let Some(name) = self.hook_alias(plan.agent(), control) {
            call.args.insert("agent".to_owned(), name.into());
        }
        if plan.takes_lease() {
            if !plan.is_for_devices() {
                self.record_claimer(plan, &project, control);
            }
            project.link.note_lease(plan.agent(), None);
        }
        project.link.note_call(plan.agent(), plan.wait());
        if plan.is_for_devices() {
            self.uses_devices.cancel();
        }
        if !plan.wait().is_zero() {
            control.may_wait.cancel();
        }

        if plan.scope() != Scope::Project {
            let outcome = send(caller, plan, call).await;
            if outcome.is_ok() {
                note_holding(&project, plan, &outcome);
            }
            return Ok(outcome);
        }

        let on_released = self.track_release(caller, &plan.request).await;
        let mut outcome = send(caller, plan, call).await;
        if outcome.is_ok() {
            note_holding(&project, plan, &outcome);
            if let Some(on_released) = on_released {
                on_released();
            }
            outcome = self.track_grant(caller, plan, outcome).await;
        }
        if tool.is::<BmahsDevices>() || tool.is::<BmahsRefresh>() {
            project.link.suspect_changes().await;
        }
        if plan.is_for_devices() {
            return Ok(Box::pin(self.finish_device_call(caller, plan, outcome)).await);
        }
        let is_answered = !outcome.status().is_error() && outcome.status() != Status::Cancelled;
        let is_in_project = Scope::of_project(&plan.checkout.project) == Scope::Project;
        if is_answered && is_in_project && (spreads || wider.is_in_use()) {
            outcome = Box::pin(wider.spread(plan, wider_args, outcome)).await;
        }
        Ok(self.note_unknown_folder(&plan.checkout, outcome))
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
        } else {
            self.project_in(&plan.checkout, plan.scope(), plan.is_conversation)?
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

    async fn finish_device_call(
        &self,
        caller: Caller<'_>,
        plan: &Plan,
        mut outcome: Outcome,
    ) -> Outcome {
        let typed = plan.typed_device.as_deref();
        let tickets = self.direct.take_tickets(plan.agent(), typed, &mut outcome);
        if let Some(streams) = &self.streams {
            outcome = streams.follow(caller, &tickets, outcome).await;
        }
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

/// Tells the link for how long a call that has succeeded needs it to stay connected.
fn note_holding(project: &Project, plan: &Plan, outcome: &Outcome) {
    if !project.is_bound {
        return;
    }
    if plan.takes_lease() {
        let expiry = outcome.part::<Expiry>();
        let length = expiry.map(|expiry| Duration::from_secs(expiry.expires_in_secs));
        project.link.note_lease(plan.agent(), length);
    } else if matches!(plan.request.input(), Some(Selection::All)) {
        project.link.note_release_of_all(plan.agent());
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
