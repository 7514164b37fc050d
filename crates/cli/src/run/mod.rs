//! `leasehold run`: a command that runs only while its lease is known to hold.

mod borrow;
mod child;
mod claims;
mod devices;
mod lease;
mod supervise;

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use leasehold_api::devices::{self as device_api, OccupyArgs};
use leasehold_api::scopes::Scope;
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_client::settings::{self, Settings};
use leasehold_runtime::random_hex;

use self::claims::Claims;
use self::devices::Devices;
use self::lease::Holder;
use self::supervise::supervise;
use crate::arguments::integer;
use crate::call::own_name;
use crate::leases::Terms;
use crate::output::Output;
use crate::signals;
use crate::wait::{ACROSS_SCOPES_SECS, Wait};

pub const HELP: &str = "\
The command gets LEASEHOLD_FENCE. A claim adds LEASEHOLD_CLAIM_ID, a pool LEASEHOLD_CHOSEN, a device
LEASEHOLD_AGENT, and a resource LEASEHOLD_ADDRESS, LEASEHOLD_HOST and LEASEHOLD_PORT.
If the lease cannot be renewed, the command is stopped before the lease can end.
Exit code: the command's own; 124 if the lease was lost; 125 if none was granted; 126 or 127 if the
command could not be run.";

const TTL_SECS_DEFAULT: u64 = 60;
/// A shorter lease leaves no time to stop the command.
const TTL_SECS_MIN: u64 = 2;

const LOST: i32 = 124;
const NOT_GRANTED: i32 = 125;
const CANNOT_RUN: i32 = 126;
const NO_SUCH_COMMAND: i32 = 127;

#[derive(Args)]
pub struct Options {
    /// A path to hold
    #[arg(
            long = "path",
            value_name = "PATH",
            required_unless_present_any = ["locks", "devices", "kind", "any_of", "pools"]
        )]
    paths: Vec<String>,
    /// A device or a resource to hold
    #[arg(long = "device", value_name = "DEVICE")]
    devices: Vec<String>,
    /// Any free device or resource of this type
    #[arg(long = "type", value_name = "TYPE", conflicts_with = "devices")]
    kind: Option<String>,
    #[command(flatten)]
    terms: Terms,
    /// Give up after waiting this long [default: never; 1800 in a wider scope, or for locks with devices]
    #[arg(long, value_name = "TIME", value_parser = crate::duration::seconds)]
    wait: Option<u64>,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(settings: Settings, options: Options, output: Output) -> Result<i32, Outcome> {
    // Each run is an agent of its own, or two under one name would both get the lease.
    let caller = own_name(&settings)?;
    let user: String = caller.chars().take(50).collect();
    let name = format!("{user}-run-{}", random_hex(4));
    let interrupted = signals::interrupted();
    let (command, limit) = (options.command.clone(), options.wait);
    let mut holder = options.into_holder(&settings, name, caller)?;
    let spans_objects =
        |claims: &Claims| claims.scope != Scope::Project || holder.devices.is_some();
    let limit = limit.or(holder
        .claims
        .as_ref()
        .is_some_and(spans_objects)
        .then_some(ACROSS_SCOPES_SECS));
    let wait = Wait::start(limit.map(Duration::from_secs), interrupted.clone());
    let code = match holder.acquire(&wait).await {
        Ok(lease) => supervise(&lease, &command, &interrupted).await,
        Err(failure) if failure.status() == Status::Cancelled => output.failure(&failure),
        Err(failure) => {
            output.failure(&failure);
            NOT_GRANTED
        }
    };
    holder.close().await;
    Ok(code)
}

impl Options {
    fn into_holder(
        self,
        settings: &Settings,
        name: String,
        caller: String,
    ) -> Result<Holder, Outcome> {
        let has_devices = !self.devices.is_empty() || self.kind.is_some();
        let terms = &self.terms;
        let lists = [&self.paths, &terms.locks, &terms.any_of, &terms.pools];
        let has_claim = lists.iter().any(|list| !list.is_empty());
        if !has_claim && terms.slots.or(terms.count).is_some() {
            let problem =
                "and --slots are for locks and pools; for several devices, give --device for each";
            return Err(Invalid::new("--count", problem).into());
        }
        let outer = settings::variable("LEASEHOLD_DEVICE").unwrap_or_default();
        let is_outer = |device: &String| {
            outer
                .split(',')
                .any(|held| held.eq_ignore_ascii_case(device))
        };
        if self.devices.iter().any(is_outer) {
            let problem = "is held by the run around this one, which it would wait for; use that run's LEASEHOLD_ADDRESS";
            return Err(Invalid::new("--device", problem).into());
        }
        let ttl_secs = terms.ttl.unwrap_or(TTL_SECS_DEFAULT);
        let least = if has_devices {
            device_api::limits::TTL_SECS_MIN
        } else {
            TTL_SECS_MIN
        };
        if has_claim && ttl_secs < least {
            return Err(Invalid::new("--ttl", format!("must be at least {least}")).into());
        }
        let occupy = OccupyArgs {
            devices: Some(self.devices),
            kind: self.kind,
            ttl: Some(integer(ttl_secs)),
            ..OccupyArgs::default()
        };
        let scope = terms.within.scope;
        let mut claim = self.terms.into_claim(self.paths);
        claim.ttl_secs = Some(integer(ttl_secs));
        // The reason names only the program, because its arguments may hold secrets.
        let program = self.command[0].to_string_lossy();
        claim.reason.get_or_insert(format!("running {program}"));
        let claims = || Claims::new(settings, [name.clone(), caller], &claim, scope);
        Ok(Holder {
            claims: has_claim.then(claims).transpose()?,
            devices: has_devices.then(|| Devices::new(settings, name, occupy)),
            local: settings.local.clone(),
        })
    }
}
