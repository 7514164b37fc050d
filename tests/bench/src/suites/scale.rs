//! What many live leases do to a call, to memory, and to waking.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::Options;
use crate::clients::Socket;
use crate::load::{self, median, millis};
use crate::server::Server;

/// workerd hibernates an object after 10 idle seconds, counted from its last usage report.
pub const HIBERNATION: Duration = Duration::from_secs(25);
const WAKES: usize = 3;

struct Case {
    name: &'static str,
    server: Server,
    client: [Socket; 1],
    calls: Vec<f64>,
    wakes: Vec<f64>,
}

impl Case {
    async fn new(name: &'static str, held: usize, holders: &[String]) -> Result<Self> {
        let server = Server::probed()?;
        let mut client = server.socket("bench", "caller").await?;
        client.hold(held, holders).await?;
        Ok(Self {
            name,
            server,
            client: [client],
            calls: Vec::new(),
            wakes: Vec::new(),
        })
    }
}

pub async fn run(options: &Options) -> Result<()> {
    let others = load::agents(100);
    let mut cases = [
        Case::new("100", 100, &others).await?,
        Case::new("10,000, all the caller's", 10_000, &["caller".to_owned()]).await?,
        Case::new("100,000", 100_000, &others).await?,
    ];
    for _ in 0..options.rounds {
        for case in &mut cases {
            case.calls.push(median(
                load::measure(&mut case.client, options.secs).await?.calls(),
            ));
        }
    }
    let mut memory = Vec::new();
    for case in &cases {
        memory.push(case.server.probe("wasm_bytes").await? / 1e6);
    }
    let mut fresh = Case::new("100, and no other history", 100, &others).await?;
    for _ in 0..WAKES {
        tokio::time::sleep(HIBERNATION).await;
        for case in cases.iter_mut().chain([&mut fresh]) {
            let (before, sent) = (case.server.probe("constructed").await?, Instant::now());
            case.client[0].call("status", json!({})).await?;
            case.wakes.push(millis(sent));
            ensure!(
                case.server.probe("constructed").await? > before,
                "the object had not hibernated"
            );
        }
    }
    println!(
        "| Leases held | Median call ms | Ratio | Wasm MB | Waking ms | Wasm MB after {WAKES} wakes |\n|---|--:|--:|--:|--:|--:|"
    );
    let base = median(cases[0].calls.clone());
    for (case, memory) in cases.iter().zip(memory) {
        let (call, wake) = (median(case.calls.clone()), median(case.wakes.clone()));
        let later = case.server.probe("wasm_bytes").await? / 1e6;
        println!(
            "| {} | {call:.2} | {:.2} | {memory:.1} | {wake:.0} | {later:.1} |",
            case.name,
            call / base
        );
    }
    println!("| {} | | | | {:.0} | |", fresh.name, median(fresh.wakes));
    Ok(())
}
