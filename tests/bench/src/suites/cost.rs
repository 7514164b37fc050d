//! What is billed, for work and for idleness, and how soon a waiter goes on.

mod billing;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::scale::HIBERNATION;
use crate::clients::{Client, Stdio};
use crate::load::{self, median, millis};
use crate::peers::Process;
use crate::server::{self, Server};

pub async fn run() -> Result<()> {
    billing::cold().await?;
    billing::busy().await?;
    handover().await?;
    idle().await
}

async fn handover() -> Result<()> {
    let server = Server::start()?;
    let (mut holder, mut waiter) = (
        server.socket("bench", "a").await?,
        server.socket("bench", "b").await?,
    );
    let (mut claims, mut handovers) = (Vec::new(), Vec::new());
    for _ in 0..2_000 {
        let sent = Instant::now();
        holder.claim("hot.rs").await?;
        claims.push(millis(sent));
        waiter
            .send("claim", json!({"paths": ["hot.rs"], "wait_secs": 60}))
            .await?;
        ensure!(
            waiter.frame().await?.get("queued").is_some(),
            "the second claim did not wait"
        );
        let sent = Instant::now();
        holder.send("release", json!({})).await?;
        waiter.result().await?;
        handovers.push(millis(sent));
        holder.result().await?;
        waiter.release("hot.rs").await?;
    }
    let (claim, handover) = (median(claims), median(handovers));
    println!(
        "Release to the waiter's grant: {handover:.2} ms, {:.2} times an uncontended claim's {claim:.2} ms.",
        handover / claim
    );
    Ok(())
}

async fn idle() -> Result<()> {
    let server = Server::probed()?;
    let root = server::checkout(server.folder.path(), 8)?;
    let address = format!("127.0.0.1:{}", crate::peers::free_port()?);
    let _device = Process::spawn(server.command(
        &root,
        &["device", "simulate", "light", "--listen", &address],
    )?)?;
    let _relay = Process::spawn(server.command(
        &root,
        &[
            "relay",
            "--no-discovery",
            "--device",
            &format!("tcp://{address}"),
        ],
    )?)?;
    let mut shims = Vec::new();
    for number in 0..8 {
        let mut shim =
            Stdio::start(server.command(&root, &["mcp"])?, &format!("agent{number}")).await?;
        shim.claim(&load::work_path(number, 0)).await?;
        shims.push(shim);
    }
    tokio::time::sleep(HIBERNATION).await;
    let (rows, constructed) = (
        server.probe("rows").await?,
        server.probe("constructed").await?,
    );
    tokio::time::sleep(Duration::from_secs(60)).await;
    let (rows, woken) = (
        server.probe("rows").await? - rows,
        server.probe("constructed").await? - constructed,
    );
    shims[0].call("status", json!({})).await?;
    let devices = shims[0].call("bmahs_devices", json!({})).await?;
    ensure!(
        devices["devices"][0]["online"] == true,
        "the relay was not connected: {devices}"
    );
    let asleep = server.probe("constructed").await? - constructed - woken;
    println!(
        "Eight idle shims with leases, and a relay, for 60 s: {rows} rows written, {woken} objects woken; the next calls woke {asleep}."
    );
    Ok(())
}
