//! `leasehold watch`: the history as it is written.

use std::time::Duration;

use leasehold_api::text::{self, Row};
use leasehold_api::wire::{ServerFrame, WATCH_HEADER};
use leasehold_api::{Outcome, Status};
use serde_json::json;
use tokio::time::sleep;

use super::output::Output;
use crate::checkout::Checkouts;
use crate::link::Fault;
use crate::link::socket::Stream;
use crate::server::Server;
use crate::settings::Settings;

pub async fn run(settings: Settings, output: Output) -> Result<i32, Outcome> {
    let checkout = Checkouts::new(&settings).select(None)?;
    let server = Server::choose(&settings, checkout.server.as_deref())?;
    // Not the user's own name, or this call would take the reports that wait for it.
    let name = "leasehold-watch".to_owned();
    let status = crate::client::Client::brief(settings, name)
        .call("status", json!({"inbox": false}))
        .await;
    if status.status() != Status::Ok {
        return Err(status);
    }
    let mut seen = Row::from(&status).number("seq");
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
            Err(Fault::Passing(cause)) if !std::mem::replace(&mut is_reported, true) => {
                eprintln!(
                    "No WebSocket to the server ({}); still trying.",
                    text::printable(&cause)
                );
            }
            Err(Fault::Passing(_)) => {}
        }
        sleep(Duration::from_secs(1)).await;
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
        let row = Row::from(&event);
        let Some(missed) = row.number("seq").checked_sub(*seen + 1) else {
            continue;
        };
        if missed > 0 {
            eprintln!(
                "Missed {}; see `leasehold log`.",
                text::counted(missed, "event")
            );
        }
        *seen = row.number("seq");
        if !output.show(&event, || {
            format!("{}  {}", row.text("at"), text::entry(row))
        }) {
            return false;
        }
    }
    true
}
