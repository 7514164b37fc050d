//! The one load generator, and the arithmetic on what it measures.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::clients::Client;

/// Not measured: it lets each runtime compile its hot paths.
const WARM_UP: Duration = Duration::from_secs(3);
/// Files that each client claims in turn.
pub const FILES: usize = 16;

pub fn work_path(client: usize, turn: usize) -> String {
    format!("src/agent{client}/file{}.rs", turn % FILES)
}

pub fn held_path(number: usize) -> String {
    format!("src/module{}/held{number}.rs", number / 100)
}

pub fn agents(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("holder{number}")).collect()
}

pub fn millis(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

pub fn percentile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut sorted: Vec<f64> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted
        .get((sorted.len().saturating_sub(1) as f64 * share).round() as usize)
        .copied()
        .unwrap_or(f64::NAN)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 0.5)
}

/// Resident memory in MB, as `ps` gives it.
pub fn resident(pid: u32) -> Result<f64> {
    let output = std::process::Command::new("ps")
        .args(["-o", "rss=", "-p", &pid.to_string()])
        .output()?;
    Ok(String::from_utf8(output.stdout)?.trim().parse::<f64>()? * 1_024.0 / 1e6)
}

/// The times of one round's calls, in milliseconds.
#[derive(Default)]
pub struct Round {
    pub claims: Vec<f64>,
    pub releases: Vec<f64>,
    secs: f64,
}

impl Round {
    pub fn calls(&self) -> impl Iterator<Item = f64> {
        self.claims.iter().chain(&self.releases).copied()
    }

    pub fn per_second(&self) -> f64 {
        self.calls().count() as f64 / self.secs
    }
}

/// Each client claims a file of its own and releases it, again and again, one call at a time.
pub async fn measure(clients: &mut [impl Client], secs: u64) -> Result<Round> {
    drive(clients, WARM_UP).await?;
    drive(clients, Duration::from_secs(secs)).await
}

async fn drive(clients: &mut [impl Client], length: Duration) -> Result<Round> {
    let started = Instant::now();
    let loops = clients
        .iter_mut()
        .enumerate()
        .map(|(number, client)| async move {
            let mut times = Vec::new();
            while started.elapsed() < length {
                let (path, sent) = (work_path(number, times.len()), Instant::now());
                client.claim(&path).await?;
                let claimed = millis(sent);
                client.release(&path).await?;
                times.push((claimed, millis(sent) - claimed));
            }
            anyhow::Ok(times)
        });
    let (claims, releases) = try_join_all(loops).await?.into_iter().flatten().unzip();
    Ok(Round {
        claims,
        releases,
        secs: started.elapsed().as_secs_f64(),
    })
}
