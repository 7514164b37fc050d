//! Plays a script, and compares its answers with the release's. `tests/compat` shares this.

pub mod differences;
mod player;
mod volatile;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Map;

use crate::support::{Value, json, repository_root};
use differences::Allowed;
use player::Player;
use volatile::Volatile;

/// Each step's answer, under the step's text.
pub type Transcript = Map<String, Value>;

/// Which binary plays which part.
#[derive(Clone)]
pub struct Setup {
    /// The shim, the command line, the hooks and the guard.
    pub client: PathBuf,
    pub server: PathBuf,
    pub relay: PathBuf,
    /// What plays every part after an `upgrade` step.
    pub upgrade: PathBuf,
    pub transport: &'static str,
    /// Whether a `keep` step writes its fixture, in place of reading it.
    pub is_recording: bool,
}

impl Setup {
    pub fn only(binary: &Path) -> Self {
        Self {
            client: binary.to_owned(),
            server: binary.to_owned(),
            relay: binary.to_owned(),
            upgrade: binary.to_owned(),
            transport: "websocket",
            is_recording: false,
        }
    }
}

pub fn fixture(name: &str) -> PathBuf {
    repository_root()
        .join("tests/fixtures/release-0.1")
        .join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

pub fn recorded(script: &str) -> Transcript {
    serde_json::from_str(&read(&format!("recorded/{script}.json"))).unwrap()
}

/// Returns the answers without their volatile values, and without the fields listed as added.
pub fn play(script: &str, setup: &Setup, allowed: &[Allowed]) -> Transcript {
    let mut player = Player::start(setup);
    let mut volatile = Volatile::new(&player.sandbox.base);
    let mut is_exact = false;
    let mut transcript = Transcript::new();
    for step in steps(&read(&format!("scripts/{script}.txt"))) {
        if step == "exact" {
            is_exact = true;
            continue;
        }
        let Some(mut answer) = player.step(&step) else {
            continue;
        };
        let mut name = step.clone();
        for repeat in 2.. {
            if !transcript.contains_key(&name) {
                break;
            }
            name = format!("{step} ({repeat})");
        }
        differences::remove_added(&mut answer, &differences::of_step(allowed, &name));
        answer.sort_all_objects();
        if !is_exact {
            volatile.replace(&mut answer);
        }
        transcript.insert(name, answer);
    }
    transcript
}

/// A step is one line, with any indented lines after it.
fn steps(script: &str) -> Vec<String> {
    let mut steps: Vec<String> = Vec::new();
    for line in script.lines() {
        if line.starts_with(' ') {
            *steps.last_mut().unwrap() += &format!(" {}", line.trim());
        } else if !line.is_empty() && !line.starts_with('#') {
            steps.push(line.to_owned());
        }
    }
    steps
}

/// Panics with every step that differs.
pub fn check(script: &str, setup: &Setup) {
    let mut allowed: Vec<Allowed> = serde_json::from_str(&read("differences.json")).unwrap();
    if setup.transport == "http" {
        let without_place = json!({
            "steps": "= begin ",
            "reworded": {"from": "; joined the queue as number 1", "to": ""},
            "reason": "It was recorded over a WebSocket. Over HTTP no version is told its place.",
        });
        allowed.push(serde_json::from_value(without_place).unwrap());
    }
    let (was, now) = (recorded(script), play(script, setup, &allowed));
    assert!(
        was.keys().eq(now.keys()),
        "{script}.txt has other steps than were recorded: run `cargo xtask compat --record`"
    );
    let mut report = Vec::new();
    for (step, answer) in &was {
        let found = differences::compare(answer, &now[step], &differences::of_step(&allowed, step));
        if !found.is_empty() {
            report.push(format!("{step}\n{}", found.join("\n")));
        }
    }
    assert!(
        report.is_empty(),
        "\n{}\n\n{} of {} steps in {script}.txt differ from release 0.1. A deliberate difference \
         goes in tests/fixtures/release-0.1/differences.json, with its reason.\n",
        report.join("\n\n"),
        report.len(),
        was.len()
    );
}
