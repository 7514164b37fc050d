//! The commands on leases, each as the call of a tool.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use leasehold_api::catalogue::CommonArgs;
use leasehold_api::leases::{
    Claim, ClaimArgs, ClaimBreak, ClaimBreakArgs, ClaimCheck, ClaimCheckArgs, ClaimTransfer,
    ClaimTransferArgs, ClaimsList, ClaimsListArgs, ClaimsLog, ClaimsLogArgs, LeaseMode,
    ProjectStatus, Release, ReleaseArgs, Renew, StatusArgs,
};
use leasehold_api::{Empty, Outcome, Tool};
use leasehold_client::settings::Settings;
use leasehold_client::{AgentName, Client};
use leasehold_protect::tracker;

use crate::arguments::{Filter, integer};
use crate::call::{ToolCall, own_name};
use crate::output::Output;
use crate::signals;
use crate::wait::Wait;

#[derive(Args)]
pub struct ClaimOptions {
    /// `src/a.rs`, `src`, `src/a.rs#Type::method` or `'**/*.sql'`
    #[arg(required_unless_present = "locks")]
    paths: Vec<String>,
    #[command(flatten)]
    terms: Terms,
    /// Queue until granted, or for at most SECS with --wait=SECS
    #[arg(long, value_name = "SECS", num_args = 0..=1, require_equals = true)]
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
    /// Lease length in seconds [default: 600; for `run`, 60]
    #[arg(long, value_name = "SECS", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub ttl: Option<u64>,
    /// Admit other shared holders
    #[arg(long)]
    pub shared: bool,
}

impl Terms {
    pub fn into_claim(self, paths: Vec<String>) -> ClaimArgs {
        ClaimArgs {
            paths: Some(paths),
            locks: Some(self.locks),
            reason: self.reason,
            ttl_secs: self.ttl.map(integer),
            mode: self.shared.then_some(LeaseMode::Shared),
            brief: Some(false),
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
    let Some(limit) = wait else {
        let call = ToolCall::of::<Claim>(&terms.into_claim(paths));
        return call.run(settings, output).await;
    };
    let limit = limit.or_else(|| take_seconds(&mut paths, &settings.directory));
    let name = AgentName::Lasting(own_name(&settings)?);
    let client = Client::connected(settings, name, tracker());
    let wait = Wait::start(limit.map(Duration::from_secs), signals::interrupted());
    let outcome = wait
        .claim(&client, terms.into_claim(paths), &CommonArgs::default())
        .await;
    client.close().await;
    output.result(Claim::NAME, &outcome)
}

/// `--wait 30` is parsed as a path, but it means 30 seconds unless there is such a file.
fn take_seconds(paths: &mut Vec<String>, directory: &Path) -> Option<u64> {
    let is_seconds = |path: &String| path.parse::<u64>().is_ok() && !directory.join(path).exists();
    let index = paths.iter().position(is_seconds)?;
    paths.remove(index).parse().ok()
}

pub fn release(paths: Vec<String>, locks: Vec<String>) -> ToolCall {
    // Only a call with neither list releases everything.
    if paths.is_empty() && locks.is_empty() {
        return ToolCall::of::<Release>(&ReleaseArgs::default());
    }
    ToolCall::of::<Release>(&ReleaseArgs {
        paths: Some(paths),
        locks: Some(locks),
    })
}

pub fn renew() -> ToolCall {
    ToolCall::of::<Renew>(&Empty {})
}

pub fn list(only_mine: bool, filter: Filter) -> ToolCall {
    ToolCall::of::<ClaimsList>(&ClaimsListArgs {
        path: filter.path,
        all: Some(!only_mine),
        page: filter.page.into(),
    })
}

pub fn log(owner: Option<String>, filter: Filter) -> ToolCall {
    ToolCall::of::<ClaimsLog>(&ClaimsLogArgs {
        path: filter.path,
        owner,
        page: filter.page.into(),
    })
}

pub fn status() -> ToolCall {
    ToolCall::of::<ProjectStatus>(&StatusArgs {
        verbose: Some(true),
    })
}

pub fn check(claim_id: String, fence: Option<u64>) -> ToolCall {
    let fence = fence.map(integer);
    ToolCall::of::<ClaimCheck>(&ClaimCheckArgs { claim_id, fence })
}

pub fn transfer(claim_id: String, to: String) -> ToolCall {
    ToolCall::of::<ClaimTransfer>(&ClaimTransferArgs { claim_id, to })
}

/// `leasehold break`.
pub fn end(claim_id: String, reason: String) -> ToolCall {
    ToolCall::of::<ClaimBreak>(&ClaimBreakArgs { claim_id, reason })
}
