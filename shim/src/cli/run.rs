//! `leasehold run`: a command that runs only while its lease is known to hold.

use std::cell::Cell;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::time::{Duration, Instant, SystemTime};

use leasehold_protocol::text::{self, Row};
use leasehold_protocol::{Invalid, Outcome, Status};
use leasehold_runtime::random_hex;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::child::Child;
use super::output::Output;
use super::{own_name, wait, with};
use crate::client::{Client, Name};
use crate::settings::Settings;
use crate::signals;

pub const HELP: &str = "\
The command gets LEASEHOLD_FENCE and LEASEHOLD_CLAIM_ID. If the lease cannot be renewed, the command
is stopped before the lease can end.
Exit code: the command's own; 124 if the lease was lost; 125 if none was granted; 126 or 127 if the
command could not be run.";

const TTL_SECS_DEFAULT: u64 = 60;
/// A shorter lease leaves no time to stop the command.
const TTL_SECS_MIN: u64 = 2;
/// A broken lease is noticed at the next renewal, so none is further off than this.
const RENEW_EVERY_MAX: Duration = Duration::from_secs(10);
/// Between asking the command to end, and ending it.
const GRACE_MAX: Duration = Duration::from_secs(10);

const LOST: i32 = 124;
const NOT_GRANTED: i32 = 125;

/// When a confirmed renewal was sent. The server counted from a later moment, so the lease lasts
/// at least its length from here.
#[derive(Clone, Copy)]
struct Sent(Instant, SystemTime);

impl Sent {
    fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    /// One clock stands still while the machine sleeps, and the other can be set back.
    fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

pub async fn run(
    settings: Settings,
    claim: Value,
    wait: Option<Duration>,
    command: &[OsString],
    output: Output,
) -> Result<i32, Outcome> {
    let ttl_secs = claim["ttl_secs"].as_u64().unwrap_or(TTL_SECS_DEFAULT);
    if ttl_secs < TTL_SECS_MIN {
        return Err(Invalid::new("--ttl", format!("must be at least {TTL_SECS_MIN}")).into());
    }
    // Only the program's name: its arguments may hold secrets.
    let reason =
        claim["reason"].as_str().map_or_else(|| format!("running {}", command[0].to_string_lossy()), str::to_owned);
    let claim = with(claim, json!({"ttl_secs": ttl_secs, "reason": reason}));
    // Each run is an agent of its own, or two under one name would both get the lease.
    let name = format!("{}-run-{}", own_name(&settings)?.chars().take(50).collect::<String>(), random_hex(4));
    let client = Client::connected(settings, Name::MadeUp(name));
    let interrupted = signals::interrupted();
    let grant = wait::claim(&client, claim, wait, &interrupted).await;
    // The claim may have been sent long ago, so a renewal starts the count.
    let sent = Sent::now();
    let confirmed = if grant.status() == Status::Ok { client.call("renew", json!({})).await } else { grant.clone() };
    let code = match confirmed.status() {
        Status::Ok => supervise(&client, &grant, command, Duration::from_secs(ttl_secs), sent, &interrupted).await,
        Status::Cancelled => output.result("claim", &confirmed),
        _ => output.result("claim", &confirmed).max(NOT_GRANTED),
    };
    client.close().await;
    Ok(code)
}

async fn supervise(
    client: &Client,
    grant: &Outcome,
    command: &[OsString],
    ttl: Duration,
    sent: Sent,
    interrupted: &CancellationToken,
) -> i32 {
    let grace = (ttl / 5).min(GRACE_MAX);
    // The command is gone a tenth of the length, or a second, before the lease can be.
    let safe_for = ttl - grace - (ttl / 10).min(Duration::from_secs(1));
    if sent.elapsed() >= safe_for {
        eprintln!("leasehold: the server answers too slowly for a lease of this length; raise --ttl");
        return NOT_GRANTED;
    }
    let grant = Row::from(grant);
    let mut process = Command::new(&command[0]);
    process
        .args(&command[1..])
        .env("LEASEHOLD_FENCE", grant.text("fence"))
        .env("LEASEHOLD_CLAIM_ID", grant.text("claim_id"));
    let mut child = match Child::spawn(&mut process) {
        Ok(child) => child,
        Err(error) => {
            eprintln!("leasehold: cannot run {}: {error}", text::printable(&command[0].to_string_lossy()));
            return if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
        }
    };
    let confirmed = Cell::new(sent);
    let unconfirmed = async {
        while confirmed.get().elapsed() < safe_for {
            sleep(safe_for.saturating_sub(confirmed.get().elapsed()).min(Duration::from_millis(250))).await;
        }
    };
    let work = async {
        if let Some(code) = interrupted.run_until_cancelled(child.wait()).await {
            return code;
        }
        child.stop(GRACE_MAX).await
    };
    let (why, grace) = tokio::select! {
        code = work => return code,
        () = unconfirmed => ("the lease could not be renewed in time".to_owned(), grace),
        // Someone else may hold it already, so there is little time to be gentle.
        refusal = keep_renewing(client, ttl, &confirmed) => (refusal, grace.min(Duration::from_secs(1))),
    };
    eprintln!("leasehold: stopping the command: {why}");
    child.stop(grace).await;
    LOST
}

/// Returns only when the server says that the lease has ended.
async fn keep_renewing(client: &Client, ttl: Duration, confirmed: &Cell<Sent>) -> String {
    let every = (ttl / 4).min(RENEW_EVERY_MAX);
    loop {
        sleep(every.saturating_sub(confirmed.get().elapsed()).max(Duration::from_millis(100))).await;
        let sent = Sent::now();
        let outcome = client.call("renew", json!({})).await;
        match outcome.status() {
            Status::Ok => confirmed.set(sent),
            Status::NotFound => {
                return text::details(&outcome).into_iter().next().unwrap_or_else(|| "the lease has ended".to_owned());
            }
            _ => {}
        }
    }
}
