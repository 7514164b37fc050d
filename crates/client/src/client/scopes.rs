//! Carries a call beyond its project, to the scopes of the machine and the tenant.
//!
//! Most agents never use those. So a claim there leaves a mark in the home folder, and only an
//! agent with a mark pays for the further calls.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::arguments::to_object;
use leasehold_api::catalogue::CommonArgs;
use leasehold_api::leases::{ClaimCheck, ClaimsList, LeasePage, News, ReleaseArgs};
use leasehold_api::scopes::{self, Reach, Scope, TENANT_PROJECT};
use leasehold_api::wire::Call;
use leasehold_api::{Object, Outcome, Status, Tool, limits};

use super::plan::Plan;
use super::tracking::Caller;
use super::{Client, Control, Project};
use crate::checkout::{self, Checkout};
use crate::digest;

pub(crate) const FOLDER: &str = "scopes";
/// A claim that left a younger mark may still be waiting.
const MARK_KEPT: Duration = Duration::from_secs(limits::WAIT_SECS + 60);

/// An agent's place in the wider scopes of one server.
#[derive(Clone, Copy)]
pub(super) struct Wider<'a> {
    pub client: &'a Client,
    pub checkout: &'a Checkout,
    pub agent: &'a str,
    pub control: &'a Control,
}

/// The name of the project that keeps this scope's leases.
pub(super) fn project_name(checkout: &Checkout, scope: Scope) -> String {
    match scope {
        Scope::Project => checkout.project.clone(),
        Scope::Machine => scopes::machine_project(&checkout::id_of_machine()),
        Scope::Tenant => TENANT_PROJECT.to_owned(),
    }
}

impl Wider<'_> {
    fn mark(self, scope: Scope) -> PathBuf {
        let server = (self.client.settings.url.as_ref()).or(self.checkout.server.as_ref());
        let name = digest::of(&[server.map_or("", String::as_str), self.agent, scope.name()]);
        self.client.home().join(FOLDER).join(name)
    }

    /// Without its mark, a lease is still found by a call that names its scope, and still expires.
    pub fn note_claim(self, scope: Scope) {
        let folder = self.client.home().join(FOLDER);
        let _ = fs::create_dir_all(folder).and_then(|()| fs::write(self.mark(scope), scope.name()));
    }

    fn used(self) -> Vec<Scope> {
        if !self.client.home().join(FOLDER).exists() {
            return Vec::new();
        }
        let all = Scope::WIDER.into_iter();
        all.filter(|scope| self.mark(*scope).exists()).collect()
    }

    fn note_nothing_held(self, scope: Scope) {
        let mark = self.mark(scope);
        let written = mark.metadata().and_then(|file| file.modified());
        if written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > MARK_KEPT)) {
            let _ = fs::remove_file(mark);
        }
    }

    fn project(self, scope: Scope) -> Result<Arc<Project>, Outcome> {
        let is_conversation = self.control.own_name.as_deref() == Some(self.agent);
        (self.client).project_in(self.checkout, scope, is_conversation)
    }

    async fn call(self, scope: Scope, tool: &str, mut args: Object) -> Outcome {
        let project = match self.project(scope) {
            Ok(project) => project,
            Err(failure) => return failure,
        };
        args.extend(to_object(&CommonArgs {
            agent: Some(self.agent.to_owned()),
            ..CommonArgs::quietly_in(scope)
        }));
        let call = Call {
            tool: tool.to_owned(),
            args,
            ..Call::default()
        };
        let caller = Caller {
            client: self.client,
            project: &project,
            agent: self.agent,
            control: self.control,
        };
        project.link.note_call(self.agent, Duration::ZERO);
        project.call(caller, call, Duration::ZERO).await
    }

    /// Completes the project's result with those of the other scopes. `args` are the call's, unless
    /// it has no use for them there.
    pub async fn spread(self, plan: &Plan, args: Option<Object>, mut outcome: Outcome) -> Outcome {
        let Some(args) = args else {
            return self.tend(outcome).await;
        };
        let request = &plan.request;
        let scopes = match Reach::of(request) {
            Reach::Own => self.used(),
            Reach::All => Scope::WIDER.to_vec(),
            _ if outcome.status() == Status::NotFound => Scope::WIDER.to_vec(),
            _ => return self.tend(outcome).await,
        };
        let seeks_one = outcome.status() == Status::NotFound && Reach::of(request) != Reach::Own;
        for scope in scopes {
            if self.may_have_lease(scope, plan, &args).await {
                let more = self.call(scope, request.tool.name, args.clone()).await;
                if seeks_one && !matches!(more.status(), Status::NotFound | Status::Invalid) {
                    return scopes::with_news(more, outcome.part());
                }
                outcome = scopes::merge(request, scope, outcome, &more);
            }
        }
        outcome
    }

    /// A write would bring an unused scope into being, so one by id looks first.
    async fn may_have_lease(self, scope: Scope, plan: &Plan, args: &Object) -> bool {
        let id = args.get_key_value("claim_id");
        let Some((name, id)) = id.filter(|_| !plan.request.tool.is::<ClaimCheck>()) else {
            return true;
        };
        let args = Object::from_iter([(name.clone(), id.clone())]);
        self.call(scope, ClaimCheck::NAME, args).await.is_ok()
    }

    /// Counts as the agent's activity wherever it has claimed, and adds the news from there.
    async fn tend(self, mut outcome: Outcome) -> Outcome {
        for scope in self.used() {
            let listing = self.call(scope, ClaimsList::NAME, Object::new()).await;
            if listing.reply::<LeasePage>().is_ok_and(|own| own.total == 0) {
                self.note_nothing_held(scope);
            }
            outcome = scopes::with_news(outcome, listing.part::<News>());
        }
        outcome
    }

    pub fn is_in_use(self) -> bool {
        !self.used().is_empty()
    }
}

impl Client {
    fn wider<'a>(&'a self, checkout: &'a Checkout, control: &'a Control) -> Wider<'a> {
        Wider {
            client: self,
            checkout,
            agent: self.name(),
            control,
        }
    }

    /// Tells the wider scopes of this client's activity, for a hook that makes no tool call.
    /// Returns their news.
    pub async fn tend_scopes(&self, control: &Control) -> Option<Outcome> {
        if !self.home().join(FOLDER).exists() {
            return None;
        }
        let (checkout, project) = self.here().ok()?;
        let wider = self.wider(&checkout, control);
        if !wider.is_in_use() || !project.is_up().await {
            return None;
        }
        Some(wider.tend(Outcome::ok()).await)
    }

    /// Releases all that this client's agent holds in the wider scopes.
    pub async fn release_scopes(&self, checkout: &Checkout) {
        let control = Control::default();
        let wider = self.wider(checkout, &control);
        for project in wider.used().into_iter().flat_map(|it| wider.project(it)) {
            project.release(self.name(), &ReleaseArgs::default()).await;
        }
    }
}
