//! `leasehold run`: a command that runs only while its lease is known to hold.

mod borrow;
mod child;
mod lease;
mod supervise;

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use leasehold_api::devices::OccupyArgs;
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_client::settings::Settings;
use leasehold_runtime::random_hex;

use self::lease::{Holder, Wanted};
use self::supervise::supervise;
use crate::arguments::integer;
use crate::call::own_name;
use crate::leases::Terms;
use crate::output::Output;
use crate::signals;
use crate::wait::Wait;

pub const HELP: &str = "\
The command gets LEASEHOLD_FENCE, and LEASEHOLD_CLAIM_ID or for devices LEASEHOLD_AGENT. If the \
lease
cannot be renewed, the command is stopped before the lease can end.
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
            required_unless_present_any = ["locks", "devices"]
        )]
    paths: Vec<String>,
    /// A device to hold, in place of paths and locks
    #[arg(
            long = "device",
            value_name = "DEVICE",
            conflicts_with_all = ["paths", "locks", "shared", "reason"]
        )]
    devices: Vec<String>,
    #[command(flatten)]
    terms: Terms,
    /// Give up after waiting this long [default: never]
    #[arg(long, value_name = "SECS")]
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
    let wait = Wait::start(options.wait.map(Duration::from_secs), interrupted.clone());
    let command = options.command.clone();
    let mut holder = Holder::new(settings, name, caller, options.into_wanted()?);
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
    fn into_wanted(self) -> Result<Wanted, Invalid> {
        let ttl_secs = self.terms.ttl.unwrap_or(TTL_SECS_DEFAULT);
        if !self.devices.is_empty() {
            return Ok(Wanted::Devices(OccupyArgs {
                devices: Some(self.devices),
                ttl: Some(integer(ttl_secs)),
                ..OccupyArgs::default()
            }));
        }
        if ttl_secs < TTL_SECS_MIN {
            let problem = format!("must be at least {TTL_SECS_MIN}");
            return Err(Invalid::new("--ttl", problem));
        }
        let mut claim = self.terms.into_claim(self.paths);
        claim.ttl_secs = Some(integer(ttl_secs));
        // The reason names only the program, because its arguments may hold secrets.
        let program = self.command[0].to_string_lossy();
        claim.reason.get_or_insert(format!("running {program}"));
        Ok(Wanted::Claim(claim))
    }
}
