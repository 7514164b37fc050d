//! The swarm with a branch and a pull request for each task. Each agent has a clone and a home folder
//! of its own, as on a machine of its own, and meets Leasehold only through its editor's hooks.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use leasehold_api::leases::LogPage;
use serde_json::{Value, json};

use super::{AGENTS, EDITING, HOT, TASKS, each_agent, hot_file, merge, set_up};
use crate::server::{Server, git};

/// Each shared file has this many sections, so that some changes to one file merge cleanly.
const SECTIONS: usize = 4;
const REVIEW: Duration = Duration::from_millis(600);

#[derive(Default)]
struct Tally {
    conflicts: usize,
    /// Conflicts that the agent had heard of when it came to merge.
    announced: usize,
    /// Of those, the ones that it had heard of by the end of the turn that wrote them.
    announced_early: usize,
    refusals: usize,
}

pub fn run() -> Result<()> {
    println!(
        "\n| Pull requests | Edits refused | Seconds blocked, all agents | Merge conflicts | Announced before the merge | While being written | Seconds in all |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for mode in ["block", "inform"] {
        let server = Server::start()?;
        let start: String = (0..SECTIONS).map(|it| heading(it) + "one\ntwo\n").collect();
        let first = set_up(&server, &start, &format!("branches = \"{mode}\"\n"))?;
        let (merging, started) = (Mutex::new(()), Instant::now());
        let tallies = each_agent(|number| Agent::new(&server, number).work(&merging))?;
        let sum = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
        let secs = started.elapsed().as_secs_f64();
        println!(
            "| `{mode}`, {} | {} | {:.1} | {} | {} | {} | {secs:.1} |",
            AGENTS * TASKS,
            sum(|it| it.refusals),
            time_queued(&server, &first)?.as_secs_f64(),
            sum(|it| it.conflicts),
            sum(|it| it.announced),
            sum(|it| it.announced_early),
        );
    }
    Ok(())
}

/// How long edits waited for a lease, by the server's own history.
fn time_queued(server: &Server, checkout: &Path) -> Result<Duration> {
    let (mut waited_ms, mut before) = (0, None::<String>);
    loop {
        let mut log = server.command_from_afar(checkout, &["log", "--json"])?;
        log.args(before.iter().flat_map(|it| ["--before", it]));
        let page: LogPage = serde_json::from_slice(&log.output()?.stdout)?;
        waited_ms += page
            .entries
            .iter()
            .filter_map(|it| it.waited_ms)
            .sum::<u64>();
        before = page.next_before;
        if before.is_none() {
            return Ok(Duration::from_millis(waited_ms));
        }
    }
}

fn heading(section: usize) -> String {
    format!("section {section}\n")
}

struct Agent<'a> {
    server: &'a Server,
    number: usize,
    copy: PathBuf,
    /// The files that it has been told of a conflict in, during this task.
    heard: BTreeSet<&'static str>,
    tally: Tally,
}

impl<'a> Agent<'a> {
    fn new(server: &'a Server, number: usize) -> Self {
        Self {
            server,
            number,
            copy: server.folder.path().join(format!("agent{number}")),
            heard: BTreeSet::new(),
            tally: Tally::default(),
        }
    }

    fn work(mut self, merging: &Mutex<()>) -> Result<Tally> {
        for task in 0..TASKS {
            let (file, branch) = (
                hot_file(self.number, task),
                format!("task-{}-{task}", self.number),
            );
            self.hook("UserPromptSubmit", "", Value::Null)?;
            self.runs(&["fetch", "-q", "origin"])?;
            self.runs(&["switch", "-q", "--no-track", "-c", &branch, "origin/main"])?;
            self.heard.clear();
            self.edit(file, task)?;
            self.runs(&["commit", "-q", "-a", "-m", "Task"])?;
            self.runs(&["push", "-q", "origin", &branch])?;
            self.hook("Stop", "", Value::Null)?;
            let heard_early = self.heard.contains(file);

            sleep(REVIEW);
            self.hook("UserPromptSubmit", "", Value::Null)?;
            // Pull requests land one at a time, each squashed onto the latest main.
            let _turn = merging.lock().unwrap_or_else(PoisonError::into_inner);
            self.runs(&["fetch", "-q", "origin"])?;
            if merge(&self.copy, "origin/main")? > 0 {
                self.tally.conflicts += 1;
                self.tally.announced += usize::from(self.heard.contains(file));
                self.tally.announced_early += usize::from(heard_early);
            }
            let squash = [
                "commit-tree",
                "-p",
                "origin/main",
                "-m",
                "Task",
                "HEAD^{tree}",
            ];
            let landed = format!("{}:main", git(&self.copy, &squash)?.trim());
            git(
                &self.copy,
                &["push", "-q", "origin", &landed, &format!(":{branch}")],
            )?;
        }
        Ok(self.tally)
    }

    fn edit(&mut self, file: &str, task: usize) -> Result<()> {
        let path = self.copy.join(file);
        let input = json!({"file_path": path});
        let is_refusal = |answer: Value| answer["permissionDecision"] == "deny";
        while is_refusal(self.hook("PreToolUse", "Edit", input.clone())?) {
            self.tally.refusals += 1;
        }
        sleep(EDITING);
        let heading = heading((self.number + task) % SECTIONS);
        let entry = format!("{heading}agent{} task {task}\n", self.number);
        fs::write(&path, fs::read_to_string(&path)?.replace(&heading, &entry))?;
        self.hook("PostToolUse", "Edit", input).map(drop)
    }

    fn runs(&mut self, arguments: &[&str]) -> Result<()> {
        let input = json!({"command": format!("git {}", arguments.join(" "))});
        let answer = self.hook("PreToolUse", "Bash", input.clone())?;
        ensure!(answer["permissionDecision"] != "deny", "refused: {answer}");
        git(&self.copy, arguments)?;
        self.hook("PostToolUse", "Bash", input).map(drop)
    }

    /// Sends one of Claude Code's events, and returns what the hook has for the model.
    fn hook(&mut self, event: &str, tool: &str, input: Value) -> Result<Value> {
        let (copy, payload) = (&self.copy, self.copy.with_extension("json"));
        let call = json!({"session_id": copy, "cwd": copy, "hook_event_name": event, "tool_name": tool, "tool_input": input});
        fs::write(&payload, call.to_string())?;
        let mut command = self.server.command_from_afar(copy, &["hook", "claude"])?;
        let output = command.stdin(File::open(payload)?).output()?;
        ensure!(output.status.success(), "the hook failed on {event}");
        let said = String::from_utf8(output.stdout)?;
        let is_named = |file: &&str| said.contains(&format!("CONFLICT in {file}"));
        self.heard.extend(HOT.into_iter().filter(is_named));
        Ok(match said.trim() {
            "" => Value::Null,
            said => serde_json::from_str::<Value>(said)?["hookSpecificOutput"].take(),
        })
    }
}
