//! Waits for a claim for any length of time, by keeping its place from one call to the next.

use std::time::{Duration, Instant};

use leasehold_api::text::{self, Row};
use leasehold_api::{Outcome, Status};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::with;
use crate::client::{Client, Control};
use crate::conversation::Speaker;

/// How often the position is brought up to date.
const ROUND: Duration = Duration::from_secs(10);

/// Reports each new position on stderr.
pub async fn claim(
    client: &Client,
    arguments: Value,
    limit: Option<Duration>,
    cancel: &CancellationToken,
) -> Outcome {
    let started = Instant::now();
    let mut shown = None;
    loop {
        let left = limit.map_or(Duration::MAX, |limit| {
            limit.saturating_sub(started.elapsed())
        });
        // The first round only takes a place, so that there is something to show at once.
        let wait = if shown.is_some() {
            left.min(ROUND)
        } else {
            Duration::ZERO
        };
        let more = json!({"wait_secs": wait.as_secs_f64().ceil(), "keep_place": left > wait});
        let outcome = round(client, "claim", &arguments, more, cancel).await;
        let result = Row::from(&outcome);
        if outcome.status() != Status::Conflict || !result.has("position") {
            return outcome;
        }
        let position = result.number("position");
        if shown.replace(position) != Some(position) || result.has("lost") || result.has("inbox") {
            eprintln!("Waiting, number {position} in the queue.");
            text::details(&outcome)
                .iter()
                .for_each(|line| eprintln!("{line}"));
        }
    }
}

/// A device's queue keeps no place between calls, so each call waits as long as one may.
pub async fn occupy(
    client: &Client,
    arguments: &Value,
    limit: Option<Duration>,
    cancel: &CancellationToken,
) -> Outcome {
    let started = Instant::now();
    loop {
        let left = limit.map_or(Duration::MAX, |limit| {
            limit.saturating_sub(started.elapsed())
        });
        let wait = left.min(Duration::from_secs(leasehold_api::limits::WAIT_SECS));
        let outcome = round(
            client,
            "bmahs_occupy",
            arguments,
            json!({"wait_secs": wait.as_secs_f64().ceil()}),
            cancel,
        )
        .await;
        if outcome.status() != Status::Conflict
            || left <= wait
            || Row::from(&outcome).has("deadlock")
        {
            return outcome;
        }
        eprintln!("Still waiting. {}", text::printable(outcome.message()));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn round(
    client: &Client,
    tool: &str,
    arguments: &Value,
    more: Value,
    cancel: &CancellationToken,
) -> Outcome {
    let arguments = with(arguments.clone(), more)
        .as_object()
        .cloned()
        .unwrap_or_default();
    client
        .call_with(
            tool,
            arguments,
            &Control {
                cancel: cancel.clone(),
                speaker: Speaker::of_environment(),
                ..Control::default()
            },
        )
        .await
}
