//! Waits for a lease for any length of time, in calls that each wait a little.

use std::time::{Duration, Instant};

use leasehold_api::board::Inbox;
use leasehold_api::catalogue::CommonArgs;
use leasehold_api::devices::{BmahsOccupy, OccupyArgs};
use leasehold_api::leases::{Blocked, Claim, ClaimArgs, News};
use leasehold_api::{Outcome, Status, limits, text};
use leasehold_client::Client;
use leasehold_runtime::request_id;
use tokio_util::sync::CancellationToken;

use crate::call::control;

/// How often the position is brought up to date.
const ROUND: Duration = Duration::from_secs(10);

/// No deadlock is detected between two scopes, or between locks and devices. So by default a wait
/// that could be part of one ends after this long.
pub const ACROSS_SCOPES_SECS: u64 = 30 * 60;

/// Each lasts 10 s or more against a server that is out of reach.
const TRIES: u32 = 6;

pub struct Wait {
    started: Instant,
    limit: Duration,
    cancel: CancellationToken,
}

impl Wait {
    /// With no limit, only `cancel` ends the wait.
    pub fn start(limit: Option<Duration>, cancel: CancellationToken) -> Self {
        Self {
            started: Instant::now(),
            limit: limit.unwrap_or(Duration::MAX),
            cancel,
        }
    }

    fn time_left(&self) -> Duration {
        self.limit.saturating_sub(self.started.elapsed())
    }

    pub fn has_time_left(&self) -> bool {
        !self.time_left().is_zero()
    }

    /// Keeps its place from one call to the next, and reports each new position on stderr.
    pub async fn claim(
        &self,
        client: &Client,
        mut args: ClaimArgs,
        common: &CommonArgs,
    ) -> Outcome {
        let mut shown = None;
        loop {
            let left = self.time_left();
            // The first round only takes a place, so that there is something to show at once.
            let round = if shown.is_some() {
                left.min(ROUND)
            } else {
                Duration::ZERO
            };
            args.wait_secs = Some(whole_seconds(round));
            args.keep_place = Some(left > round);
            let outcome = match shown {
                Some(_) => self.resume(client, &args, common).await,
                None => {
                    client
                        .call_as::<Claim>(&args, common, &control(self.cancel.clone()))
                        .await
                }
            };
            let Some(position) = blocked(&outcome).and_then(|blocked| blocked.position) else {
                return outcome;
            };
            if shown != Some(position) || has_news(&outcome) {
                eprintln!("Waiting, number {position} in the queue.");
                for line in text::details(&outcome) {
                    eprintln!("{line}");
                }
            }
            shown = Some(position);
        }
    }

    /// A further round of a wait. It outlasts an outage, as when the network is slow to come back
    /// after a sleep.
    async fn resume(&self, client: &Client, args: &ClaimArgs, common: &CommonArgs) -> Outcome {
        // Under one key, a grant whose answer was lost is given again.
        let common = CommonArgs {
            request_id: Some(request_id()),
            ..common.clone()
        };
        let control = control(self.cancel.clone());
        for _ in 1..TRIES {
            let outcome = client.call_as::<Claim>(args, &common, &control).await;
            if outcome.status() != Status::Unavailable || !self.has_time_left() {
                return outcome;
            }
            eprintln!("Still waiting. {}", text::printable(&outcome.message()));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        client.call_as::<Claim>(args, &common, &control).await
    }

    /// A device's queue keeps no place between calls, so each call waits as long as one may.
    pub async fn occupy(&self, client: &Client, mut args: OccupyArgs) -> Outcome {
        let common = CommonArgs::default();
        loop {
            let left = self.time_left();
            let round = left.min(Duration::from_secs(limits::WAIT_SECS));
            args.wait_secs = Some(whole_seconds(round));
            let control = control(self.cancel.clone());
            let outcome = client
                .call_as::<BmahsOccupy>(&args, &common, &control)
                .await;
            let may_come_free =
                blocked(&outcome).is_some_and(|blocked| blocked.deadlock.is_empty());
            if !may_come_free || left <= round {
                return outcome;
            }
            eprintln!("Still waiting. {}", text::printable(&outcome.message()));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

fn whole_seconds(duration: Duration) -> i64 {
    duration.as_secs_f64().ceil() as i64
}

/// What stands in the way, if the result is a conflict.
fn blocked(outcome: &Outcome) -> Option<Blocked> {
    if outcome.status() != Status::Conflict {
        return None;
    }
    outcome.part()
}

/// Losses and messages are delivered only once, so a result that has any must be shown.
fn has_news(outcome: &Outcome) -> bool {
    let has_losses = outcome
        .part::<News>()
        .is_some_and(|news| !news.lost.is_empty());
    let has_messages = outcome
        .part::<Inbox>()
        .is_some_and(|mail| !mail.inbox.is_empty());
    has_losses || has_messages
}
