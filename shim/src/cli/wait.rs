//! Waits for a claim for any length of time, by keeping its place from one call to the next.

use std::time::{Duration, Instant};

use leasehold_protocol::text::{self, Row};
use leasehold_protocol::{Outcome, Status};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::with;
use crate::client::{Client, Control};

/// How often the position is brought up to date.
const ROUND: Duration = Duration::from_secs(10);

/// Reports each new position on stderr.
pub async fn claim(client: &Client, arguments: Value, limit: Option<Duration>, cancel: &CancellationToken) -> Outcome {
    let started = Instant::now();
    let mut shown = None;
    loop {
        let left = limit.map_or(Duration::MAX, |limit| limit.saturating_sub(started.elapsed()));
        // The first round only takes a place, so that there is something to show at once.
        let wait = if shown.is_some() { left.min(ROUND) } else { Duration::ZERO };
        let round = json!({"wait_secs": wait.as_secs_f64().ceil(), "keep_place": left > wait});
        let Value::Object(round) = with(arguments.clone(), round) else { unreachable!("arguments are an object") };
        let outcome = client.call_with("claim", round, &Control { cancel: cancel.clone(), ..Control::default() }).await;
        let result = Row::from(&outcome);
        if outcome.status() != Status::Conflict || !result.has("position") {
            return outcome;
        }
        let position = result.number("position");
        if shown.replace(position) != Some(position) || result.has("lost") {
            eprintln!("Waiting, number {position} in the queue.");
            text::details(&outcome).iter().for_each(|line| eprintln!("{line}"));
        }
    }
}
