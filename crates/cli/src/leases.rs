//! The commands on leases, each as the call of a tool.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use leasehold_api::catalogue::CommonArgs;
use leasehold_api::leases::{
    Claim, ClaimArgs, ClaimBreak, ClaimBreakArgs, ClaimCheck, ClaimCheckArgs, ClaimTransfer,
    ClaimTransferArgs, ClaimsList, ClaimsListArgs, ClaimsLog, ClaimsLogArgs, LeaseMode, Release,
    ReleaseArgs, Renew,
};
use leasehold_api::scopes::Scope;
use leasehold_api::{Empty, Outcome, Tool};
use leasehold_client::checkout::{self, Pools};
use leasehold_client::settings::Settings;
use leasehold_client::{AgentName, Client};
use leasehold_protect::tracker;

use crate::arguments::{Filter, Within, integer};
use crate::call::{ToolCall, own_name};
use crate::output::Output;
use crate::wait::{ACROSS_SCOPES_SECS, Wait};
use crate::{duration, signals};

#[derive(Args)]
pub struct ClaimOptions {
    /// `src/a.rs`, `src`, `src/a.rs#Type::method` or `'**/*.sql'`
    #[arg(required_unless_present_any = ["locks", "any_of", "pools"])]
    paths: Vec<String>,
    #[command(flatten)]
    terms: Terms,
    /// Queue until granted, or for at most TIME with --wait=TIME
    #[arg(long, value_name = "TIME", value_parser = duration::seconds, num_args = 0..=1, require_equals = true)]
    wait: Option<Option<u64>>,
}

#[derive(Args)]
pub struct Terms {
    /// A named lock
    #[arg(long = "lock", value_name = "NAME")]
    pub locks: Vec<String>,
    /// Shown to those whom you block
    #[arg(long, short = 'm')]
    pub reason: Option<String>,
    /// How long the lease lasts, such as 90s or 2h [default: 10m; for `run`, 1m]
    #[arg(long, value_name = "TIME", value_parser = duration::lease_length)]
    pub ttl: Option<u64>,
    /// Admit other shared holders
    #[arg(long)]
    pub shared: bool,
    /// Any one of these locks that is free
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub any_of: Vec<String>,
    /// A member or a slot of a pool in .leasehold.toml
    #[arg(long = "pool", value_name = "NAME", value_delimiter = ',')]
    pub pools: Vec<String>,
    /// Let this many hold each --lock at once
    #[arg(long, value_name = "N")]
    pub slots: Option<u64>,
    /// How many members, or else slots, to take [default: 1]
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    #[command(flatten)]
    pub within: Within,
}

impl Terms {
    /// The scope of the claim, which a pool may set.
    pub fn scope(&self, pools: &Pools) -> Scope {
        let of_pool = self.pools.iter().find_map(|name| pools.get(name));
        let scope = self.within.scope.or(of_pool.map(|pool| pool.scope));
        scope.unwrap_or_default()
    }

    pub fn into_claim(self, paths: Vec<String>) -> ClaimArgs {
        ClaimArgs {
            paths: Some(paths),
            locks: Some(self.locks),
            reason: self.reason,
            ttl_secs: self.ttl.map(integer),
            mode: self.shared.then_some(LeaseMode::Shared),
            brief: Some(false),
            any_of: Some(self.any_of).filter(|members| !members.is_empty()),
            pool: Some(self.pools.join(",")).filter(|names| !names.is_empty()),
            slots: self.slots.map(integer),
            count: self.count.map(integer),
            ..ClaimArgs::default()
        }
    }
}

pub async fn claim(
    settings: Settings,
    options: ClaimOptions,
    output: Output,
) -> Result<i32, Outcome> {
    let ClaimOptions {
        mut paths,
        terms,
        wait,
    } = options;
    let common = CommonArgs::from(terms.within);
    let Some(limit) = wait else {
        let call = ToolCall::of::<Claim>(&terms.into_claim(paths)).and(&common);
        return call.run(settings, output).await;
    };
    let limit = limit.or_else(|| take_seconds(&mut paths, &settings.directory));
    let scope = terms.scope(&checkout::policy_at(&settings.directory).pools);
    let limit = limit.or((scope != Scope::Project).then_some(ACROSS_SCOPES_SECS));
    let name = AgentName::Lasting(own_name(&settings)?);
    let client = Client::connected(settings, name, tracker());
    let wait = Wait::start(limit.map(Duration::from_secs), signals::interrupted());
    let outcome = wait.claim(&client, terms.into_claim(paths), &common).await;
    client.close().await;
    output.result(Claim::NAME, &outcome)
}

/// `--wait 30` is parsed as a path, but it means 30 seconds unless there is such a file.
fn take_seconds(paths: &mut Vec<String>, directory: &Path) -> Option<u64> {
    // `3d` could be a new folder, so a unit counts only right after the flag.
    let after_flag = std::env::args_os()
        .skip_while(|word| word != "--wait")
        .nth(1);
    let is_seconds = |path: &String| {
        let is_after_flag = after_flag.as_deref().is_some_and(|word| *word == **path);
        let is_time =
            path.parse::<u64>().is_ok() || is_after_flag && duration::seconds(path).is_ok();
        is_time && !directory.join(path).exists()
    };
    let index = paths.iter().position(is_seconds)?;
    duration::seconds(&paths.remove(index)).ok()
}

pub fn release(paths: Vec<String>, locks: Vec<String>, within: Within) -> ToolCall {
    let common = CommonArgs::from(within);
    // Only a call with neither list releases everything.
    if paths.is_empty() && locks.is_empty() {
        return ToolCall::of::<Release>(&ReleaseArgs::default()).and(&common);
    }
    ToolCall::of::<Release>(&ReleaseArgs {
        paths: Some(paths),
        locks: Some(locks),
    })
    .and(&common)
}

pub fn renew() -> ToolCall {
    ToolCall::of::<Renew>(&Empty {})
}

pub fn list(only_mine: bool, filter: Filter) -> ToolCall {
    ToolCall::of::<ClaimsList>(&ClaimsListArgs {
        path: filter.path,
        all: Some(!only_mine),
        query: None,
        page: filter.page.into(),
    })
    .and(&CommonArgs::from(filter.within))
}

pub fn log(owner: Option<String>, filter: Filter) -> ToolCall {
    ToolCall::of::<ClaimsLog>(&ClaimsLogArgs {
        path: filter.path,
        owner,
        page: filter.page.into(),
    })
    .and(&CommonArgs::from(filter.within))
}

pub fn check(claim_id: String, fence: Option<u64>) -> ToolCall {
    let fence = fence.map(integer);
    ToolCall::of::<ClaimCheck>(&ClaimCheckArgs { claim_id, fence })
}

pub fn transfer(claim_id: String, to: String) -> ToolCall {
    ToolCall::of::<ClaimTransfer>(&ClaimTransferArgs { claim_id, to })
}

/// `leasehold break`.
pub fn end(claim_id: String, reason: String, fence: Option<u64>) -> ToolCall {
    let fence = fence.map(integer);
    ToolCall::of::<ClaimBreak>(&ClaimBreakArgs {
        claim_id,
        reason,
        fence,
    })
}
