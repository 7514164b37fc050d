//! Long queues, many holders, many leases that end together, and several full projects.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Trial, claim, guard, hold_paths, numbered};
use crate::clients::Socket;
use crate::load::{self, held_path, median, millis};
use crate::suites::scale::HIBERNATION;

/// Puts a claim in the queue. Its result is never read.
async fn enqueue(socket: &mut Socket, agent: &str, path: &str, mode: &str) -> Result<()> {
    let wait = json!({"agent": agent, "paths": [path], "mode": mode, "wait_secs": 120});
    socket.send("claim", wait).await?;
    let frame = socket.frame().await?;
    ensure!(frame.get("queued").is_some(), "it was not queued: {frame}");
    Ok(())
}

pub async fn queue(trial: &mut Trial) -> Result<()> {
    let count = trial.scaled(100_000);
    hold_paths(&mut trial.socket, count).await?;
    let hot = vec!["zoo/schema.sql".to_owned(), "hot.rs".to_owned()];
    trial.socket.call("claim", claim("first", hot)).await?;
    let mut waiters = trial.server.socket("bench", "").await?;
    for agent in numbered("migrationN", 0..10) {
        enqueue(&mut waiters, &agent, "**/*.sql", "exclusive").await?;
    }
    let place = json!({"paths": ["hot.rs"], "keep_place": true});
    trial
        .repeated(
            "A queue event, with 10 waiters on `**/*.sql` and 100,000 paths",
            "claim",
            place,
        )
        .await?;
    trial
        .socket
        .call("claim", claim("second", vec!["shared.rs".to_owned()]))
        .await?;
    for agent in numbered("readerN", 0..trial.scaled(980)) {
        enqueue(&mut waiters, &agent, "shared.rs", "shared").await?;
    }
    let place = json!({"paths": ["shared.rs"], "keep_place": true});
    trial
        .repeated("A claim behind 980 waiters", "claim", place)
        .await?;
    trial
        .repeated(
            "A listing of 200 of them",
            "claims_list",
            json!({"all": true, "limit": 200}),
        )
        .await?;
    trial
        .once(
            "The release that they all wait for",
            "release",
            json!({"agent": "second"}),
        )
        .await?;
    trial
        .stall(
            "The longest stall while they are granted",
            Duration::from_secs(1),
        )
        .await
}

pub async fn readers(trial: &mut Trial) -> Result<()> {
    let count = trial.scaled(9_990);
    let read = |n: usize| json!({"agent": format!("reader{n}"), "paths": ["src"], "mode": "shared", "ttl_secs": 3_600});
    trial.socket.call_many("claim", count, read).await?;
    let paths = || Vec::from_iter((0..1_000).map(held_path));
    let wait = json!({"paths": paths(), "keep_place": true});
    trial
        .socket
        .call("claim", claim("caller", vec!["own.rs".to_owned()]))
        .await?;
    trial
        .repeated(
            "1,000 paths that wait for 10,000 readers of their folder",
            "claim",
            wait,
        )
        .await?;
    trial
        .repeated("The guard, on the same", "protect", guard(paths()))
        .await?;
    trial
        .repeated("A verbose `status`", "status", json!({"verbose": true}))
        .await
}

pub async fn endings(trial: &mut Trial) -> Result<()> {
    const TTL: Duration = Duration::from_secs(8);
    let count = trial.scaled(20_000);
    // Each renewal gives all the leases so far one deadline.
    for first in (0..count).step_by(1_000) {
        let lease = |n: usize| json!({"agent": "holder", "paths": [held_path(first + n)], "ttl_secs": TTL.as_secs()});
        trial.socket.call_many("claim", 1_000, lease).await?;
        trial
            .socket
            .call("renew", json!({"agent": "holder"}))
            .await?;
    }
    trial
        .stall(
            "The longest stall when 20,000 leases expire together",
            2 * TTL,
        )
        .await?;
    trial
        .once(
            "Their holder's next call",
            "status",
            json!({"agent": "holder"}),
        )
        .await?;
    trial.socket.hold(count, &["caller".to_owned()]).await?;
    trial
        .once("A release of 20,000 leases", "release", json!({}))
        .await
}

pub async fn history(trial: &mut Trial) -> Result<()> {
    let wide = claim("caller", (0..250).map(held_path).collect());
    for _ in 0..trial.scaled(500) {
        trial.socket.call("claim", wide.clone()).await?;
        trial.socket.call("release", json!({})).await?;
    }
    let absent = json!({"path": "**/*.sql"});
    trial
        .repeated(
            "A search of 1,000 history entries of 250 paths",
            "claims_log",
            absent.clone(),
        )
        .await?;
    trial
        .socket
        .hold(trial.scaled(10_000), &load::agents(10))
        .await?;
    trial
        .repeated("A search of 10,000 entries of one", "claims_log", absent)
        .await
}

pub async fn projects(trial: &mut Trial) -> Result<()> {
    let mut sockets = Vec::new();
    for project in ["one", "two", "three"] {
        let mut socket = trial.server.socket(project, "caller").await?;
        socket
            .hold(trial.scaled(100_000), &load::agents(100))
            .await?;
        sockets.push(socket);
    }
    tokio::time::sleep(HIBERNATION).await;
    let wakes = in_turn(&mut sockets).await?;
    trial
        .note("Waking a project of 100,000 leases", "ok".to_owned(), wakes)
        .await?;
    let calls = in_turn(&mut sockets).await?;
    trial
        .note(
            "Three such projects, called in turn",
            "ok".to_owned(),
            calls,
        )
        .await
}

/// The median time of a call to each project.
async fn in_turn(sockets: &mut [Socket]) -> Result<f64> {
    let mut times = Vec::new();
    for socket in sockets {
        let sent = Instant::now();
        let status: Value = socket.call("status", json!({})).await?;
        times.push(millis(sent));
        ensure!(
            status["claims"].as_u64() >= Some(10_000),
            "leases are missing: {status}"
        );
    }
    Ok(median(times))
}
