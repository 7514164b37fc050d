//! Searches, briefs and shapes on the board.

use anyhow::Result;
use serde_json::json;

use super::{Trial, claim, numbered};

/// Words of two letters' alphabet, which have few trigrams and seldom come twice.
fn dense_text(seed: usize, bytes: usize) -> String {
    let word = |n: usize| {
        format!(
            "{:032b} ",
            ((seed * bytes + n) as u32).wrapping_mul(0x9e37_79b1)
        )
    };
    (0..bytes / 33).map(word).collect()
}

pub async fn search(trial: &mut Trial) -> Result<()> {
    let (run, count) = ("a".repeat(130_000), trial.scaled(10));
    trial
        .once(
            "Writing a note of 130,000 a's",
            "memory_write",
            json!({"title": "first", "body": run}),
        )
        .await?;
    for n in 0..count {
        trial
            .socket
            .call(
                "memory_write",
                json!({"title": format!("run {n}"), "body": run}),
            )
            .await?;
        let dense = json!({"title": format!("dense {n}"), "body": dense_text(n, 130_000)});
        trial.socket.call("memory_write", dense).await?;
        let decision = json!({"title": format!("run {n}"), "decision": "a".repeat(65_000), "rationale": "none"});
        trial.socket.call("decision_record", decision).await?;
    }
    let query = |text: String| json!({"query": text});
    trial
        .repeated(
            "A search for 1,000 a's in 10 such notes",
            "memory_search",
            query("a".repeat(1_000)),
        )
        .await?;
    let runs = Vec::from_iter((3..80).map(|length| "a".repeat(length)));
    trial
        .repeated("For 77 runs of a's", "memory_search", query(runs.join(" ")))
        .await?;
    trial
        .repeated(
            "For 100 words of 0s and 1s, in 1.3 MB of them",
            "memory_search",
            query(dense_text(0, 3_300)),
        )
        .await?;
    trial
        .repeated(
            "For 4,000 a's in 10 decisions of 65,000",
            "decision_list",
            query("a".repeat(4_000)),
        )
        .await?;
    trial
        .repeated(
            "The same with a `!`",
            "decision_list",
            query("a".repeat(4_000) + "!"),
        )
        .await
}

pub async fn briefs(trial: &mut Trial) -> Result<()> {
    let patterns = |n: usize| numbered(&format!("**/*{}b*{n}xN*.rs", "a".repeat(200)), 0..32);
    let count = trial.scaled(200);
    let task = |n: usize| json!({"title": format!("task {n}"), "paths": patterns(n)});
    trial.socket.call_many("task_create", count, task).await?;
    let notice =
        |n: usize| json!({"kind": "behavior", "summary": "changed", "affected_paths": patterns(n)});
    trial
        .socket
        .call_many("notice_publish", count, notice)
        .await?;
    let names = numbered(&format!("N{}.rs", "aaab".repeat(1_000)), 0..250);
    trial
        .repeated(
            "A brief for 250 long names, with 400 records of 32 patterns",
            "claim",
            claim("reader", names),
        )
        .await?;
    trial
        .repeated(
            "A list of the notices on a pattern",
            "notice_list",
            json!({"path": "**/*.sql"}),
        )
        .await?;
    trial
        .once("A task, with those names held", "task_pull", json!({}))
        .await?;
    let deep = numbered(
        "N/b/c/d/e/f/g/h/i/j/k/l/m/n/o/p.txt",
        0..trial.scaled(1_000),
    );
    trial
        .repeated(
            "A brief for 1,000 paths of 16 levels",
            "claim",
            claim("reader", deep),
        )
        .await
}

pub async fn shape(trial: &mut Trial) -> Result<()> {
    let shape = vec![json!([[[[0]]]]); trial.scaled(100_000)];
    let contract = json!({"name": "nested", "kind": "fn", "shape": shape});
    trial
        .repeated(
            "A `shape` of 1 MB of nested arrays",
            "contract_publish",
            contract,
        )
        .await
}
