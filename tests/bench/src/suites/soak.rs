//! Steady mixed load, to see memory and storage level off and what pruning adds to the bill.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::Options;
use crate::clients::Client;
use crate::load;
use crate::server::Server;

const CLIENTS: usize = 16;
/// Each client claims and releases this often, so that every minute has the same work.
const PACE: Duration = Duration::from_millis(100);
const TURNS_A_MINUTE: usize = 600;

pub async fn run(options: &Options) -> Result<()> {
    let server = Server::probed()?;
    println!(
        "| Minute | Seconds | workerd MB | Wasm MB | Stored MB | Billed rows a call |\n|--:|--:|--:|--:|--:|--:|"
    );
    for minute in 1..=options.minutes {
        let (rows, started) = (server.probe("rows").await?, Instant::now());
        let minute_of = async |number: usize| {
            // New connections every minute, and paths that never come again.
            let mut client = server.socket("bench", &format!("agent{number}")).await?;
            client
                .call(
                    "claim",
                    json!({"paths": [format!("left/{minute}/{number}")], "ttl_secs": 1}),
                )
                .await?;
            client
                .send("release", json!({"paths": ["never-held"]}))
                .await?;
            ensure!(
                client.answer().await?["status"] == "not_found",
                "a release of nothing succeeded"
            );
            let mut pace = tokio::time::interval(PACE);
            for turn in 0..TURNS_A_MINUTE {
                pace.tick().await;
                let path = format!("src/{minute}/{number}/{turn}.rs");
                client.claim(&path).await?;
                client.release(&path).await?;
            }
            Ok(2 + 2 * TURNS_A_MINUTE)
        };
        let calls: usize = try_join_all((0..CLIENTS).map(minute_of))
            .await?
            .into_iter()
            .sum();
        println!(
            "| {minute} | {:.0} | {:.0} | {:.1} | {:.1} | {:.2} |",
            started.elapsed().as_secs_f64(),
            load::resident(server.running.pid)?,
            server.probe("wasm_bytes").await? / 1e6,
            server.stored()?,
            (server.probe("rows").await? - rows) / calls as f64
        );
    }
    Ok(())
}
