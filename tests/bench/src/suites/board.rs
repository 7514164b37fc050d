//! A claim with its brief, on an empty board and on a full one.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::Options;
use crate::load::{self, FILES, median};
use crate::server::Server;

const ROWS: usize = 10_000;

pub async fn run(options: &Options) -> Result<()> {
    let server = Server::start()?;
    let mut writer = server.socket("full", "writer").await?;
    server
        .socket("full", "reader")
        .await?
        .call("claims_list", json!({}))
        .await?;
    // Ten of each kind are about each file, among them those that get claimed.
    let path = |number: usize| [load::work_path(number % 1_000 / FILES, number % 1_000)];
    let text = |number: usize| format!("Entry {number}: the totals are rounded once, after tax");
    writer
        .call_many(
            "memory_write",
            ROWS,
            |n| json!({"title": text(n), "body": text(n).repeat(8), "paths": path(n)}),
        )
        .await?;
    writer
        .call_many(
            "notice_publish",
            ROWS,
            |n| json!({"kind": "behavior", "summary": text(n), "affected_paths": path(n)}),
        )
        .await?;
    writer
        .call_many(
            "task_create",
            ROWS,
            |n| json!({"title": text(n), "paths": path(n)}),
        )
        .await?;
    writer
        .call_many(
            "message_send",
            ROWS,
            |n| json!({"to": "reader", "text": text(n)}),
        )
        .await?;
    let brief = server
        .socket("full", "newcomer")
        .await?
        .call("claim", json!({"paths": path(999)}))
        .await?;
    ensure!(
        brief["memory"][0].is_object() && brief["notices"][0].is_object(),
        "the claim had no brief: {brief}"
    );

    let mut clients = [
        [server.socket("empty", "caller").await?],
        [server.socket("full", "caller").await?],
    ];
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..options.rounds {
        for (client, times) in clients.iter_mut().zip(&mut times) {
            times.push(median(load::measure(client, options.secs).await?.claims));
        }
    }
    let [empty, full] = times.map(median);
    println!(
        "A claim: {empty:.2} ms on an empty board, {full:.2} ms on a full one: {:.2} times.",
        full / empty
    );
    Ok(())
}
