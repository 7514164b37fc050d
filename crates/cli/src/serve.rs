//! `leasehold serve`: runs the local server in the foreground, and starts it again if it dies.

use std::net::IpAddr;
use std::process::Child;
use std::time::{Duration, Instant};

use leasehold_api::Outcome;
use leasehold_client::server::{blocking, unavailable};
use leasehold_runtime::{Local, Running};
use serde::Serialize;
use tokio::time::sleep;

use crate::output::Output;
use crate::signals;

const CHECK_FILES_EVERY: Duration = Duration::from_secs(1);
/// A server that keeps dying is started again at most this often.
const RESTART_GAP: Duration = Duration::from_secs(2);

#[derive(Serialize)]
struct Serving {
    url: String,
    key_file: String,
    runtime_pid: u32,
}

pub async fn run(
    local: Local,
    host: IpAddr,
    port: Option<u16>,
    output: Output,
) -> Result<i32, Outcome> {
    let interrupted = signals::interrupted();
    let start = async |port| {
        let local = local.clone();
        blocking(move || local.serve(host, port)).await
    };
    let (mut running, mut child) = start(port).await?;
    announce(&local, &running, output);
    if !host.is_loopback() {
        eprintln!(
            "leasehold: listening on {host} with plain http, which shows keys to the network; put \
             TLS in front of it"
        );
    }
    loop {
        let started = Instant::now();
        let ended = async {
            await_end(&local, &running, child).await;
            if !local.should_restart(&running) {
                return Err(given_up(&local, &running));
            }
            eprintln!(
                "leasehold: workerd has ended, and is started again; see {}",
                local.log_file().display()
            );
            sleep(RESTART_GAP.saturating_sub(started.elapsed())).await;
            Ok(())
        };
        tokio::select! {
            biased;
            () = interrupted.cancelled() => {}
            ended = ended => ended?,
        }
        if interrupted.is_cancelled() {
            let local = local.clone();
            blocking(move || local.stop()).await?;
            return Ok(0);
        }
        (running, child) = start(Some(running.port())).await?;
    }
}

fn announce(local: &Local, running: &Running, output: Output) {
    let serving = Serving {
        url: running.url(),
        key_file: local.key_file().display().to_string(),
        runtime_pid: running.pid,
    };
    output.success(&serving, || {
        let Serving { url, key_file, .. } = &serving;
        format!("Serving at {url}. The agent key is in {key_file}. Ctrl-C stops it.")
    });
}

/// Ends a server that has lost its files.
async fn await_end(local: &Local, running: &Running, mut child: Child) {
    let lose_files = async {
        while local.is_intact(running) {
            sleep(CHECK_FILES_EVERY).await;
        }
    };
    let mut exit = tokio::task::spawn_blocking(move || child.wait());
    tokio::select! {
        biased;
        _ = &mut exit => {}
        // The folder may be half deleted, so its locks cannot be relied on.
        () = lose_files => {
            running.kill();
            let _ = exit.await;
        }
    }
}

fn given_up(local: &Local, running: &Running) -> Outcome {
    unavailable(match local.is_intact(running) {
        true => "workerd was stopped by `leasehold stop`",
        false => {
            "the server was stopped, because its files in LEASEHOLD_HOME were deleted or replaced"
        }
    })
}
