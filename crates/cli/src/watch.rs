//! `leasehold watch`: the history as it is written.

use std::time::Duration;

use leasehold_api::leases::{ProjectStatus, StatusArgs, StatusReply};
use leasehold_api::wire::{ServerFrame, WATCH_HEADER};
use leasehold_api::{Outcome, text};
use leasehold_client::Client;
use leasehold_client::checkout::Checkouts;
use leasehold_client::link::Fault;
use leasehold_client::link::socket::Stream;
use leasehold_client::server::Server;
use leasehold_client::settings::Settings;
use leasehold_protect::tracker;
use tokio::time::sleep;

use crate::call::quietly;
use crate::output::Output;

pub async fn run(settings: Settings, output: Output) -> Result<i32, Outcome> {
    let checkout = Checkouts::new(&settings).select(None)?;
    let server = Server::choose(&settings, checkout.server.as_deref())?;
    // Under the user's own name, this call would take the reports that wait for the user.
    let name = "leasehold-watch".to_owned();
    let client = Client::brief(settings, name, tracker());
    let status = quietly::<ProjectStatus>(&client, &StatusArgs::default()).await;
    let mut seen = status.reply::<StatusReply>()?.seq;
    eprintln!(
        "Watching {}. Ctrl-C stops.",
        text::printable(&checkout.project)
    );
    let mut is_reported = false;
    loop {
        // Watching alone is no reason to start a server that someone has stopped.
        let opened = match server.running_address().await {
            Some(address) => {
                Stream::open(
                    &address,
                    &checkout.project,
                    Some((WATCH_HEADER, &seen.to_string())),
                )
                .await
            }
            None => Err(Fault::Passing("the local server is stopped".to_owned())),
        };
        match opened {
            Ok(mut stream) => {
                is_reported = false;
                if !follow(&mut stream, &mut seen, output).await {
                    return Ok(0);
                }
            }
            Err(Fault::Final(outcome)) => return Err(outcome),
            Err(Fault::Passing(cause)) if !is_reported => {
                is_reported = true;
                eprintln!(
                    "No WebSocket to the server ({}); still trying.",
                    text::printable(&cause)
                );
            }
            Err(Fault::Passing(_)) => {}
        }
        sleep(leasehold_client::link::jittered(Duration::from_secs(1))).await;
    }
}

/// Prints events until the socket ends. Returns whether anyone still reads them.
async fn follow(stream: &mut Stream, seen: &mut u64, output: Output) -> bool {
    while let Some(frame) = stream.next(false).await {
        let event = match frame {
            ServerFrame::Event(event) => event,
            // Events may have been lost; a new socket is sent what it missed.
            ServerFrame::Retry { .. } => break,
            _ => continue,
        };
        let Some(missed) = event.seq.checked_sub(*seen + 1) else {
            continue;
        };
        if missed > 0 {
            eprintln!(
                "Missed {}; see `leasehold log`.",
                text::counted(missed, "event")
            );
        }
        *seen = event.seq;
        let line = || format!("{}  {}", text::printable(&event.at), event.sentence());
        if !output.show(&event, line) {
            return false;
        }
    }
    true
}
