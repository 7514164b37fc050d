//! What the hooks round a shell command cost, when the command changes nothing, and those round an edit.

mod checkouts;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::Options;
use crate::load::{median, millis};
use crate::server::{self, Server};

const SIZES: [usize; 2] = [5_000, 100_000];
const RUNS: usize = 30;
/// Files that the agent has edited, and holds, before its commands.
const EDITED: usize = 10;
/// By this long after a call, its project has reported it to the tenant.
const USAGE_REPORTED: Duration = Duration::from_secs(6);

pub async fn run(options: &Options) -> Result<()> {
    if options.released.is_none() {
        println!("With no --released, the hooks to compare with are this build's.\n");
    }
    println!(
        "| Files | `git status` | Edit hook | Target | Before | After | Rows written | Released |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|");
    for size in SIZES {
        measure(size, options.released.as_deref()).await?;
    }
    checkouts::run().await
}

async fn measure(size: usize, released: Option<&Path>) -> Result<()> {
    let server = Server::probed()?;
    let root = server.folder.path().join("checkout");
    fill(&root, size).await?;
    let hook = |binary: Option<&Path>, id: &str, event: &str, tool: &str, input: Value| {
        let payload = server.folder.path().join("payload.json");
        let call = json!({"session_id": id, "cwd": root, "hook_event_name": event, "tool_name": tool, "tool_input": input});
        fs::write(&payload, call.to_string())?;
        let mut command = match binary {
            Some(binary) => server.command_of(binary, &root, &["hook", "claude"]),
            None => server.command(&root, &["hook", "claude"])?,
        };
        let (time, said) = timed(command.stdin(File::open(payload)?))?;
        ensure!(said.is_empty(), "the hook said: {said}");
        Ok(time)
    };
    let file = |number| json!({"file_path": root.join(path(number))});
    let command = || json!({"command": "make test"});
    let shell = |event| hook(None, "agent", event, "Bash", command());
    for number in 0..EDITED {
        hook(None, "agent", "PreToolUse", "Edit", file(number))?;
        fs::write(root.join(path(number)), "changed\n")?;
        hook(None, "agent", "PostToolUse", "Edit", file(number))?;
    }
    shell("PreToolUse")?;
    shell("PostToolUse")?;

    let mut times: [Vec<f64>; 4] = Default::default();
    for run in 0..RUNS {
        let mut status = Command::new("git");
        times[0].push(timed(status.arg("status").current_dir(&root))?.0);
        times[1].push(hook(
            released,
            "other",
            "PreToolUse",
            "Edit",
            file(EDITED + run),
        )?);
        times[2].push(shell("PreToolUse")?);
        times[3].push(shell("PostToolUse")?);
    }
    let rows = rows_written(&server, || {
        shell("PreToolUse").and_then(|_| shell("PostToolUse"))
    })
    .await?;
    // The release has no hook before a command. Like this build, it renews leases after one.
    let renewal = || hook(released, "other", "PostToolUse", "Bash", command());
    let released_rows = rows_written(&server, renewal).await?;
    let [status, edit, before, after] = times.map(median);
    let target = edit + 1.5 * status;
    let against = |time: f64| format!("{time:.1} ms ({:.2})", time / target);
    println!(
        "| {size} | {status:.1} ms | {edit:.1} ms | {target:.1} ms | {} | {} | {rows} in {RUNS} commands | {released_rows} |",
        against(before),
        against(after)
    );
    Ok(())
}

/// Billed rows in `RUNS` commands, with the reports of their usage.
async fn rows_written(server: &Server, command: impl Fn() -> Result<f64>) -> Result<f64> {
    tokio::time::sleep(USAGE_REPORTED).await;
    let before = server.probe("rows").await?;
    (0..RUNS).try_for_each(|_| command().map(drop))?;
    tokio::time::sleep(USAGE_REPORTED).await;
    Ok(server.probe("rows").await? - before)
}

fn path(number: usize) -> String {
    format!("src/{}/{}/{number}.rs", number / 1_000, number / 25 % 40)
}

async fn fill(root: &Path, size: usize) -> Result<()> {
    for file in (0..size).map(|number| root.join(path(number))) {
        fs::create_dir_all(file.with_file_name(""))?;
        fs::write(file, "fn main() {}\n")?;
    }
    // Git reads again each file that is as new as its index.
    tokio::time::sleep(Duration::from_secs(2)).await;
    server::git(root, &["init", "-q", "-b", "main"])?;
    server::git(root, &["add", "-A"])?;
    server::git(root, &["commit", "-q", "-m", "Start"])?;
    Ok(())
}

/// Milliseconds from a program's start to its exit, and what it printed.
fn timed(command: &mut Command) -> Result<(f64, String)> {
    let started = Instant::now();
    let output = command.output()?;
    let time = millis(started);
    ensure!(output.status.success(), "{command:?} failed");
    Ok((time, String::from_utf8(output.stdout)?))
}
