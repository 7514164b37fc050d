//! Six scripted agents in clones of their own add lines to three shared files.
//!
//! An agent edits, commits, releases, and a moment later merges upstream and pushes. It pulls before
//! editing only if a claim says `stale`, as an agent that knows nothing else would.

mod pull_requests;

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::server::{Server, git};

const AGENTS: usize = 6;
const TASKS: usize = 10;
const HOT: [&str; 3] = ["CHANGELOG.md", "routes.txt", "schema.sql"];
const EDITING: Duration = Duration::from_millis(300);
const UNTIL_PUSH: Duration = Duration::from_millis(100);
const OTHER_WORK: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, PartialEq)]
enum Arm {
    Alone,
    Leases,
    Checked,
}

pub fn run() -> Result<()> {
    println!(
        "| Coordination | Edits | Merge conflicts | Seconds blocked, all agents | Seconds in all |\n|---|--:|--:|--:|--:|"
    );
    for (arm, name) in [
        (Arm::Alone, "None"),
        (Arm::Leases, "Leases alone"),
        (Arm::Checked, "Leases and stale-copy checks"),
    ] {
        let server = Server::start()?;
        let settings = match arm {
            Arm::Checked => "",
            _ => "stale = \"off\"\n",
        };
        let first = set_up(&server, "start\n", settings)?;
        let started = Instant::now();
        let results = each_agent(|number| agent(&server, arm, number))?;
        let secs = started.elapsed().as_secs_f64();
        git(&first, &["pull", "-q", "origin", "main"])?;
        let edits = git(&first, &["grep", "-h", "^agent"])?
            .lines()
            .collect::<std::collections::BTreeSet<_>>()
            .len();
        ensure!(edits == AGENTS * TASKS, "only {edits} edits arrived");
        let conflicts: usize = results.iter().map(|(conflicts, _)| conflicts).sum();
        let blocked: Duration = results.iter().map(|(_, blocked)| blocked).sum();
        println!(
            "| {name} | {edits} | {conflicts} | {:.1} | {secs:.1} |",
            blocked.as_secs_f64()
        );
    }
    pull_requests::run()
}

/// Makes an origin whose shared files have this text, and a clone for each agent. Returns one more.
fn set_up(server: &Server, text: &str, settings: &str) -> Result<PathBuf> {
    let base = server.folder.path();
    git(base, &["init", "-q", "--bare", "-b", "main", "origin.git"])?;
    git(base, &["clone", "-q", "origin.git", "first"])?;
    let first = base.join("first");
    for file in HOT {
        fs::write(first.join(file), text)?;
    }
    fs::write(first.join(".leasehold.toml"), settings)?;
    git(&first, &["add", "-A"])?;
    git(&first, &["commit", "-q", "-m", "Start"])?;
    git(&first, &["push", "-q", "origin", "HEAD:main"])?;
    for number in 0..AGENTS {
        git(
            base,
            &["clone", "-q", "origin.git", &format!("agent{number}")],
        )?;
    }
    Ok(first)
}

/// Runs all the agents at once.
fn each_agent<T: Send>(work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let work = &work;
    thread::scope(|scope| {
        let agents = Vec::from_iter((0..AGENTS).map(|number| scope.spawn(move || work(number))));
        let agents = agents.into_iter();
        agents
            .map(|agent| agent.join().ok().context("an agent panicked")?)
            .collect()
    })
}

fn hot_file(number: usize, task: usize) -> &'static str {
    HOT[(number * 7 + task * task + task / 2) % HOT.len()]
}

/// The agent's merge conflicts, and how long it could not edit.
fn agent(server: &Server, arm: Arm, number: usize) -> Result<(usize, Duration)> {
    let name = format!("agent{number}");
    let copy = server.folder.path().join(&name);
    let leasehold = |arguments: &[&str]| {
        let output = server
            .command(&copy, &[arguments, &["--json", "--agent", &name]].concat())?
            .output()?;
        ensure!(
            output.status.success(),
            "{arguments:?} failed: {}",
            String::from_utf8_lossy(&output.stdout)
        );
        Ok(serde_json::from_slice::<Value>(&output.stdout)?)
    };
    let (mut conflicts, mut blocked) = (0, Duration::ZERO);
    for task in 0..TASKS {
        let file = hot_file(number, task);
        if arm != Arm::Alone {
            let asked = Instant::now();
            let mut stale = leasehold(&["claim", file, "--wait"])?["stale"].take();
            while let Some(commit) = stale[0]["commit"].as_str() {
                git(&copy, &["fetch", "-q", "origin"])?;
                match git(&copy, &["cat-file", "-e", commit]) {
                    Ok(_) => conflicts += merge(&copy, commit)?,
                    Err(_) => sleep(UNTIL_PUSH / 2),
                }
                stale = leasehold(&["stale", file])?["stale"].take();
            }
            blocked += asked.elapsed();
        }
        sleep(EDITING);
        fs::write(
            copy.join(file),
            fs::read_to_string(copy.join(file))? + &format!("{name} task {task}\n"),
        )?;
        git(&copy, &["commit", "-q", "-a", "-m", "Add a line"])?;
        if arm != Arm::Alone {
            leasehold(&["release"])?;
        }
        sleep(UNTIL_PUSH);
        while git(&copy, &["push", "-q", "origin", "HEAD:main"]).is_err() {
            git(&copy, &["fetch", "-q", "origin"])?;
            conflicts += merge(&copy, "origin/main")?;
        }
        sleep(OTHER_WORK);
    }
    Ok((conflicts, blocked))
}

/// 1 if the merge conflicts. It is then resolved by keeping both sides.
fn merge(copy: &Path, revision: &str) -> Result<usize> {
    let Err(error) = git(copy, &["merge", "-q", "--no-edit", revision]) else {
        return Ok(0);
    };
    let unmerged = git(copy, &["diff", "--name-only", "--diff-filter=U"])?;
    ensure!(!unmerged.is_empty(), error);
    for file in unmerged.lines().map(|file| copy.join(file)) {
        let text = fs::read_to_string(&file)?;
        fs::write(
            file,
            text.split_inclusive('\n')
                .filter(|line| !line.starts_with(['<', '=', '>']))
                .collect::<String>(),
        )?;
    }
    git(copy, &["commit", "-q", "-a", "--no-edit"]).map(|_| 1)
}
