//! How long calls wait for a server that gives no answer.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, timeout};

/// How long a call tries to reach the server, and how long an answer may take beyond its wait.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// What a hook or the guard gives a server, over all of its calls.
const SHARED: Duration = Duration::from_secs(3);
/// How often a [`Stopwatch`] looks at the clock.
const STEP: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub enum Patience {
    #[default]
    ForEachCall,
    /// Clones share it. It has, for each server, the time spent on it since it last answered.
    Shared(Arc<Mutex<HashMap<String, Duration>>>),
}

impl Patience {
    #[must_use]
    pub fn shared(self) -> Self {
        match self {
            Self::ForEachCall => Self::Shared(Arc::default()),
            shared @ Self::Shared(_) => shared,
        }
    }

    pub(super) fn is_shared(&self) -> bool {
        matches!(self, Self::Shared(_))
    }

    pub(super) fn begin<'a>(&'a self, server: &'a str) -> Attempt<'a> {
        let spent = self.update(server, |spent| spent);
        Attempt {
            left: spent.map_or(PATIENCE, |spent| SHARED.saturating_sub(spent)),
            is_answered: false,
            patience: self,
            server,
            started: Instant::now(),
        }
    }

    fn update(&self, server: &str, change: impl FnOnce(Duration) -> Duration) -> Option<Duration> {
        let Self::Shared(servers) = self else {
            return None;
        };
        let mut servers = servers.lock().unwrap_or_else(PoisonError::into_inner);
        let spent = servers.entry(server.to_owned()).or_default();
        *spent = change(*spent);
        Some(*spent)
    }
}

/// One frame's way to an answer. Its time is counted even if its caller stops waiting for it.
pub(super) struct Attempt<'a> {
    /// How long the server may be out of reach, or silent.
    pub left: Duration,
    is_answered: bool,
    patience: &'a Patience,
    server: &'a str,
    started: Instant,
}

impl Attempt<'_> {
    pub fn answered(mut self) {
        self.is_answered = true;
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.patience.update(self.server, |spent| {
            if self.is_answered {
                Duration::ZERO
            } else {
                spent + self.started.elapsed()
            }
        });
    }
}

/// Counts only the time in which this process ran. While it slept, no answer could reach it.
pub(super) struct Stopwatch {
    counted: Duration,
    read_at: Instant,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self {
            counted: Duration::ZERO,
            read_at: Instant::now(),
        }
    }

    pub fn elapsed(&mut self) -> Duration {
        let last = std::mem::replace(&mut self.read_at, Instant::now());
        self.counted += (self.read_at - last).min(2 * STEP);
        self.counted
    }

    /// `None` if the watch shows `limit` first.
    pub async fn until<T>(&mut self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        loop {
            let left = limit.saturating_sub(self.elapsed());
            if left.is_zero() {
                return None;
            }
            if let Ok(done) = timeout(left.min(STEP), &mut work).await {
                return Some(done);
            }
        }
    }
}

/// Half to one and a half times `pause`, so that clients that were cut together come back apart.
pub fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + leasehold_runtime::random_fraction())
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::time::{advance, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn calls_that_share_patience_spend_it_together_until_one_is_answered() {
        let patience = Patience::default().shared();
        let other = patience.clone().shared();
        for left in [3, 1, 0] {
            let attempt = other.begin("stopped");
            assert_eq!(attempt.left.as_secs(), left);
            sleep(Duration::from_secs(2)).await;
        }
        assert_eq!(patience.begin("stopped").left, Duration::ZERO);
        assert_eq!(patience.begin("running").left, SHARED);
        patience.begin("stopped").answered();
        assert_eq!(other.begin("stopped").left, SHARED);
    }

    #[tokio::test(start_paused = true)]
    async fn a_sleep_of_the_process_does_not_use_up_a_limit() {
        let (mut watch, started) = (Stopwatch::start(), Instant::now());
        let hour = Duration::from_secs(3_600);
        tokio::join!(watch.until(PATIENCE, pending::<()>()), advance(hour));
        assert_eq!(
            started.elapsed().as_secs(),
            (hour + PATIENCE - 2 * STEP).as_secs()
        );
    }

    #[test]
    fn pauses_differ_within_their_range() {
        let pauses = Vec::from_iter((0..200).map(|_| jittered(STEP).as_millis()));
        assert!(pauses.iter().all(|ms| (500..=1_500).contains(ms)));
        assert!(pauses.iter().any(|ms| *ms < 750) && pauses.iter().any(|ms| *ms > 1_250));
    }
}
