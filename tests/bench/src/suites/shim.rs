//! What a user waits for on their own machine.

use std::fs::{self, File};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::clients::Stdio;
use crate::load::{self, FILES, median, millis, percentile};
use crate::server::{self, Server};

const RUNS: usize = 96;

pub async fn run() -> Result<()> {
    let server = Server::start()?;
    let root = server::checkout(server.folder.path(), RUNS / FILES)?;
    let mut starts = Vec::new();
    for _ in 0..RUNS {
        let started = Instant::now();
        Stdio::start(server.command(&root, &["mcp"])?, "agent")
            .await?
            .request("tools/list", json!({}))
            .await?;
        starts.push(millis(started));
    }
    let mut shim = [Stdio::start(server.command(&root, &["mcp"])?, "agent").await?];
    load::measure(&mut shim, 3).await?;
    println!(
        "Shim: {} to list its tools; {:.1} MB resident after 4 s of calls.",
        spread(&starts),
        load::resident(shim[0].pid())?
    );

    let files = || (0..RUNS).map(|number| load::work_path(number / FILES, number));
    let hook = |checkout: &std::path::Path, event: &str, file: &str| {
        let payload = server.folder.path().join("payload.json");
        let call = json!({"session_id": checkout, "cwd": checkout, "hook_event_name": event, "tool_name": "Edit", "tool_input": {"file_path": file}});
        fs::write(&payload, call.to_string())?;
        let started = Instant::now();
        let output = server
            .command(checkout, &["hook", "claude"])?
            .stdin(File::open(payload)?)
            .output()?;
        ensure!(output.status.success(), "the hook failed");
        Ok((millis(started), String::from_utf8(output.stdout)?))
    };
    let edits = |checkout: &std::path::Path, is_stale: bool| {
        let timed = |file: String| {
            let (time, said) = hook(checkout, "PreToolUse", &file)?;
            ensure!(
                if is_stale {
                    said.contains("STALE")
                } else {
                    said.is_empty()
                },
                "the hook said: {said}"
            );
            Ok(time)
        };
        files().map(timed).collect::<Result<Vec<f64>>>()
    };
    server::git(&root, &["worktree", "add", "-q", "../behind"])?;
    println!("Edit hook: {}.", spread(&edits(&root, false)?));
    files().try_for_each(|file| fs::write(root.join(file), "changed\n"))?;
    server::git(&root, &["commit", "-q", "-a", "-m", "Change"])?;
    println!(
        "End of a turn that changed {RUNS} files: {:.1} ms.",
        hook(&root, "Stop", "")?.0
    );
    println!(
        "Edit hook on a stale file: {}.",
        spread(&edits(&root.with_file_name("behind"), true)?)
    );
    Ok(())
}

fn spread(times: &[f64]) -> String {
    format!(
        "median {:.1} ms, p99 {:.1} ms",
        median(times.iter().copied()),
        percentile(times.iter().copied(), 0.99)
    )
}
