//! What the hooks round an edit cost, as more checkouts are live.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{RUNS, fill, path, timed};
use crate::load::median;
use crate::server::{self, Server};

const FILES: usize = 1_000;
/// Files that each checkout has changed, besides the one that all of them edit.
const OWN_FILES: usize = 10;
const SHARED: &str = "shared.txt";
const FEW: usize = 2;
const MANY: usize = 20;

#[derive(Clone, Copy, Debug)]
enum Layout {
    Worktrees,
    /// Each has a home folder of its own, as on another machine.
    Clones,
}

pub async fn run() -> Result<()> {
    println!("\n| An edit's hooks | {FEW} live checkouts | {MANY} | Ratio |");
    println!("|---|--:|--:|--:|");
    for layout in [Layout::Worktrees, Layout::Clones] {
        let (few, many) = (measure(layout, FEW).await?, measure(layout, MANY).await?);
        let ratio = many / few;
        println!("| {layout:?} | {few:.1} ms | {many:.1} ms | {ratio:.2} |");
    }
    Ok(())
}

/// The shared file, with a change that is far from any other checkout's.
fn shared_text(checkout: Option<usize>, change: usize) -> String {
    let line = |number| match checkout {
        Some(checkout) if number == checkout * 10 => format!("change {change}\n"),
        _ => format!("line {number}\n"),
    };
    (0..MANY * 10).map(line).collect()
}

/// The checkouts take turns, so each edit finds that all the others have changed since its last.
async fn measure(layout: Layout, checkouts: usize) -> Result<f64> {
    let server = Server::start()?;
    let folder = server.folder.path();
    let main = folder.join("main");
    fs::create_dir(&main)?;
    fs::write(main.join(".leasehold.toml"), "branches = \"inform\"\n")?;
    fs::write(main.join(SHARED), shared_text(None, 0))?;
    fill(&main, FILES).await?;

    let hook = |root: &Path, event: &str| {
        let payload = folder.join("payload.json");
        let input = json!({"file_path": root.join(SHARED)});
        let call = json!({"session_id": root, "cwd": root, "hook_event_name": event, "tool_name": "Edit", "tool_input": input});
        fs::write(&payload, call.to_string())?;
        let mut command = match layout {
            Layout::Worktrees => server.command(root, &["hook", "claude"])?,
            Layout::Clones => server.command_from_afar(root, &["hook", "claude"])?,
        };
        let (time, said) = timed(command.stdin(File::open(payload)?))?;
        ensure!(
            !said.contains("CONFLICT") && !said.contains("deny"),
            "the hook said: {said}"
        );
        Ok(time)
    };
    let edit = |checkout: usize, change: usize| -> Result<f64> {
        let root = folder.join(format!("branch-{checkout}"));
        let before = hook(&root, "PreToolUse")?;
        fs::write(root.join(SHARED), shared_text(Some(checkout), change))?;
        Ok(before + hook(&root, "PostToolUse")?)
    };
    for checkout in 0..checkouts {
        let name = format!("branch-{checkout}");
        let place = format!("../{name}");
        match layout {
            Layout::Worktrees => server::git(&main, &["worktree", "add", "-q", &place])?,
            Layout::Clones => server::git(&main, &["clone", "-q", ".", &place])?,
        };
        for number in checkout * OWN_FILES..(checkout + 1) * OWN_FILES {
            fs::write(folder.join(&name).join(path(number)), "changed\n")?;
        }
    }
    // Git reads again each file that is as new as its index.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    for checkout in 0..checkouts {
        let root = folder.join(format!("branch-{checkout}"));
        server::git(&root, &["status", "--short"])?;
        edit(checkout, 0)?;
    }
    let times = (1..=2 * RUNS).map(|run| edit(run % checkouts, run));
    Ok(median(times.collect::<Result<Vec<_>>>()?))
}
