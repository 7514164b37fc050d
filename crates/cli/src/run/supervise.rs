//! Runs the command, and stops it before its lease can end.

use std::cell::Cell;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::time::Duration;

use leasehold_api::{Status, text};
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::child::Child;
use super::lease::{Lease, Sent};
use super::{CANNOT_RUN, LOST, NO_SUCH_COMMAND, NOT_GRANTED};

/// A broken lease is noticed at the next renewal, so none is further off than this.
const RENEW_EVERY_MAX: Duration = Duration::from_secs(10);
/// The longest time between asking the command to end and ending it.
const GRACE_MAX: Duration = Duration::from_secs(10);

/// Returns the exit code of the run.
pub async fn supervise(
    lease: &Lease<'_>,
    command: &[OsString],
    interrupted: &CancellationToken,
) -> i32 {
    let ttl = lease.ttl;
    let grace = (ttl / 5).min(GRACE_MAX);
    // The command is gone a tenth of the length, or a second, before the lease can be.
    let gone_by = ttl - (ttl / 10).min(Duration::from_secs(1));
    let safe_for = gone_by - grace;
    if lease.first_renewal.elapsed() >= safe_for {
        eprintln!(
            "leasehold: the server answers too slowly for a lease of this length; raise --ttl"
        );
        return NOT_GRANTED;
    }
    // Windows itself looks only for an `.exe`, and `npm` is `npm.cmd`.
    let script = cfg!(windows)
        .then(|| which::which(&command[0]).ok())
        .flatten();
    let mut process = Command::new(
        script
            .as_deref()
            .map_or(&*command[0], |path| path.as_os_str()),
    );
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
                NO_SUCH_COMMAND
            } else {
                CANNOT_RUN
            };
        }
    };
    let confirmed = Cell::new(lease.first_renewal);
    let unconfirmed = async {
        while confirmed.get().elapsed() < safe_for {
            confirmed.get().until(safe_for).await;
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
        child.stop(GRACE_MAX, lease.server_pid()).await
    };
    let (why, grace) = tokio::select! {
        code = work => return code,
        () = unconfirmed => match lease.is_at_cap() {
            true => ("the lease has reached its relay's cap".to_owned(), grace),
            false => ("the lease could not be renewed in time".to_owned(), grace),
        },
        // Someone else may hold it already, so there is little time to be gentle.
        refusal = keep_renewing(lease, &confirmed) => {
            (refusal, grace.min(Duration::from_secs(1)))
        }
    };
    eprintln!("leasehold: stopping the command: {why}");
    // After a sleep, some or all of the time for being gentle has gone.
    let left = gone_by.saturating_sub(confirmed.get().elapsed());
    child.stop(grace.min(left), lease.server_pid()).await;
    LOST
}

/// Returns only when the server says that the lease has ended.
async fn keep_renewing(lease: &Lease<'_>, confirmed: &Cell<Sent>) -> String {
    let every = (lease.ttl / 4).min(RENEW_EVERY_MAX);
    let mut answered = confirmed.get();
    loop {
        sleep(
            every
                .saturating_sub(answered.elapsed())
                .max(Duration::from_millis(100)),
        )
        .await;
        let sent = Sent::now();
        match lease.renew().await {
            Ok(length) => {
                answered = sent;
                confirmed.set(sent.sooner_by(lease.ttl.saturating_sub(length)));
            }
            Err(refusal) if matches!(refusal.status(), Status::NotFound | Status::Conflict) => {
                let cause = text::details(&refusal).into_iter().next();
                return cause.unwrap_or_else(|| "the lease has ended".to_owned());
            }
            Err(_) => {}
        }
    }
}
