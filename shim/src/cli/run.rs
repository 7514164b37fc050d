//! `leasehold run`: a command that runs only while its lease is known to hold.

use std::cell::Cell;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::time::{Duration, Instant, SystemTime};

use leasehold_api::text::{self, Row};
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_runtime::{Local, random_hex};
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::child::Child;
use super::output::Output;
use super::{own_name, wait, with};
use crate::client::{Client, Name};
use crate::settings::Settings;
use crate::signals;

pub const HELP: &str = "\
The command gets LEASEHOLD_FENCE, and LEASEHOLD_CLAIM_ID or for devices LEASEHOLD_AGENT. If the lease
cannot be renewed, the command is stopped before the lease can end.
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

pub enum Wanted {
    /// The arguments of `claim`.
    Claim(Value),
    Devices {
        devices: Vec<String>,
        ttl_secs: Option<u64>,
    },
}

/// A lease that has been granted, and how to keep it.
struct Lease {
    client: Client,
    local: Local,
    renewal: (&'static str, Value),
    fence: u64,
    variables: Vec<(&'static str, String)>,
}

pub async fn run(
    settings: Settings,
    wanted: Wanted,
    wait: Option<Duration>,
    command: &[OsString],
    output: Output,
) -> Result<i32, Outcome> {
    // Each run is an agent of its own, or two under one name would both get the lease.
    let name = format!(
        "{}-run-{}",
        own_name(&settings)?.chars().take(50).collect::<String>(),
        random_hex(4)
    );
    let (interrupted, local) = (signals::interrupted(), settings.local.clone());
    let (client, grant, renewal, variable) = match &wanted {
        Wanted::Claim(claim) => {
            let ttl_secs = claim["ttl_secs"].as_u64().unwrap_or(TTL_SECS_DEFAULT);
            if ttl_secs < TTL_SECS_MIN {
                return Err(
                    Invalid::new("--ttl", format!("must be at least {TTL_SECS_MIN}")).into(),
                );
            }
            // Only the program's name: its arguments may hold secrets.
            let reason = claim["reason"].as_str().map_or_else(
                || format!("running {}", command[0].to_string_lossy()),
                str::to_owned,
            );
            let client = Client::connected(settings, Name::MadeUp(name));
            let grant = wait::claim(
                &client,
                with(
                    claim.clone(),
                    json!({"ttl_secs": ttl_secs, "reason": reason, "inbox": false}),
                ),
                wait,
                &interrupted,
            )
            .await;
            let id = Row::from(&grant).text("claim_id");
            (
                client,
                grant,
                ("renew", json!({"inbox": false})),
                ("LEASEHOLD_CLAIM_ID", id),
            )
        }
        Wanted::Devices { devices, ttl_secs } => {
            // Bound to no connection, so that the command can use the devices under the same name.
            let client = Client::brief(settings, name.clone());
            let occupy = json!({"devices": devices, "ttl": ttl_secs.unwrap_or(TTL_SECS_DEFAULT)});
            let grant = wait::occupy(&client, &occupy, wait, &interrupted).await;
            (
                client,
                grant,
                ("bmahs_occupy", occupy),
                ("LEASEHOLD_AGENT", name),
            )
        }
    };
    let fence = Row::from(&grant).number("fence");
    let lease = Lease {
        client,
        local,
        renewal,
        fence,
        variables: vec![variable, ("LEASEHOLD_FENCE", fence.to_string())],
    };
    // The claim may have been sent long ago, so a renewal starts the count.
    let sent = Sent::now();
    let confirmed = if grant.status() == Status::Ok {
        lease.renew().await
    } else {
        grant.clone()
    };
    let code = match confirmed.status() {
        Status::Ok => {
            supervise(
                &lease,
                command,
                Duration::from_secs(Row::from(&confirmed).number("expires_in_secs")),
                sent,
                &interrupted,
            )
            .await
        }
        Status::Cancelled => output.result("claim", &confirmed),
        _ => output.result("claim", &confirmed).max(NOT_GRANTED),
    };
    if grant.status() == Status::Ok && matches!(wanted, Wanted::Devices { .. }) {
        let _ = timeout(GRACE_MAX, lease.client.call("bmahs_release", json!({}))).await;
    }
    lease.client.close().await;
    Ok(code)
}

impl Lease {
    /// Occupying a device that was lost meanwhile succeeds, but under another fence.
    async fn renew(&self) -> Outcome {
        let outcome = self
            .client
            .call(self.renewal.0, self.renewal.1.clone())
            .await;
        match outcome.get("fence").as_u64() {
            Some(fence) if fence != self.fence => {
                Outcome::failure(Status::NotFound, "The lease had ended.")
            }
            _ => outcome,
        }
    }

    async fn stop(&self, child: &mut Child, grace: Duration) -> i32 {
        child.stop(grace, self.local.last_pid()).await
    }
}

async fn supervise(
    lease: &Lease,
    command: &[OsString],
    ttl: Duration,
    sent: Sent,
    interrupted: &CancellationToken,
) -> i32 {
    let grace = (ttl / 5).min(GRACE_MAX);
    // The command is gone a tenth of the length, or a second, before the lease can be.
    let safe_for = ttl - grace - (ttl / 10).min(Duration::from_secs(1));
    if sent.elapsed() >= safe_for {
        eprintln!(
            "leasehold: the server answers too slowly for a lease of this length; raise --ttl"
        );
        return NOT_GRANTED;
    }
    let mut process = Command::new(&command[0]);
    process
        .args(&command[1..])
        .envs(lease.variables.iter().cloned());
    let mut child = match Child::spawn(&mut process) {
        Ok(child) => child,
        Err(error) => {
            eprintln!(
                "leasehold: cannot run {}: {error}",
                text::printable(&command[0].to_string_lossy())
            );
            return if error.kind() == ErrorKind::NotFound {
                127
            } else {
                126
            };
        }
    };
    let confirmed = Cell::new(sent);
    let unconfirmed = async {
        while confirmed.get().elapsed() < safe_for {
            sleep(
                safe_for
                    .saturating_sub(confirmed.get().elapsed())
                    .min(Duration::from_millis(250)),
            )
            .await;
        }
    };
    let work = async {
        if let Some(code) = interrupted.run_until_cancelled(child.wait()).await {
            return code;
        }
        // A Ctrl-C has reached the command too, and it may be cleaning up.
        if child.shares_terminal()
            && let Ok(code) = timeout(GRACE_MAX, child.wait()).await
        {
            return code;
        }
        lease.stop(&mut child, GRACE_MAX).await
    };
    let (why, grace) = tokio::select! {
        code = work => return code,
        () = unconfirmed => ("the lease could not be renewed in time".to_owned(), grace),
        // Someone else may hold it already, so there is little time to be gentle.
        refusal = keep_renewing(lease, ttl, &confirmed) => (refusal, grace.min(Duration::from_secs(1))),
    };
    eprintln!("leasehold: stopping the command: {why}");
    lease.stop(&mut child, grace).await;
    LOST
}

/// Returns only when the server says that the lease has ended.
async fn keep_renewing(lease: &Lease, ttl: Duration, confirmed: &Cell<Sent>) -> String {
    let every = (ttl / 4).min(RENEW_EVERY_MAX);
    loop {
        sleep(
            every
                .saturating_sub(confirmed.get().elapsed())
                .max(Duration::from_millis(100)),
        )
        .await;
        let sent = Sent::now();
        let outcome = lease.renew().await;
        match outcome.status() {
            Status::Ok => confirmed.set(sent),
            Status::NotFound | Status::Conflict => {
                return text::details(&outcome)
                    .into_iter()
                    .next()
                    .unwrap_or_else(|| "the lease has ended".to_owned());
            }
            _ => {}
        }
    }
}
