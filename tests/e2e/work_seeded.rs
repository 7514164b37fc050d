//! Scripted agents edit and run commands at random in one checkout, and no version is lost.
//!
//! `WORK_STEPS` and `WORK_SEED` choose another run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::support::*;

const AGENTS: [&str; 4] = ["ana", "ben", "cy", "dee"];
const FILES: [&str; 8] = [
    "a.txt",
    "b.txt",
    "c.txt",
    "d.txt",
    "src/e.txt",
    "src/f.txt",
    "src/g.txt",
    "src/h.txt",
];
/// `FILE` and `OTHER` stand for files, and `TEXT` for what no other step writes.
const LINES: [&str; 18] = [
    "mkdir -p src && echo TEXT > FILE",
    "mkdir -p src && echo TEXT >> FILE",
    "mkdir -p src && echo TEXT > FILE && false",
    "sed -i.bak s/step/TEXT/ FILE; rm -f FILE.bak",
    "for f in *.txt; do echo TEXT >> $f; done",
    "cp FILE OTHER",
    "mv FILE OTHER",
    "rm -f FILE",
    "git add FILE",
    "git add -A && git commit -qm TEXT",
    "git checkout -- FILE",
    "git reset -q --hard",
    "git clean -fdq",
    "git stash -qu && git stash drop -q",
    "git stash -q && git stash pop -q",
    "git checkout -q -f -B main HEAD~",
    "cd src && git restore .",
    "cat FILE",
];

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005);
        self.0 = self.0.wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Run {
    sandbox: Sandbox,
    /// Each file and content that was on disk after a step, with the first such step.
    versions: BTreeMap<(&'static str, String), u64>,
    refusals: Vec<String>,
    overwrites_told: usize,
}

impl Run {
    fn by(agents: &[&'static str]) -> Self {
        let sandbox = Sandbox::new();
        for file in &FILES[1..6] {
            commit(&sandbox.checkout, file, "step\n");
        }
        let (mut versions, mut refusals, mut overwrites_told) = (BTreeMap::new(), Vec::new(), 0);
        let mut dice = Dice(setting("WORK_SEED", 1));
        // Who has a lease from an edit. An edit of such a file would only wait, and be stopped.
        let mut holders = BTreeMap::new();
        let conversation = |id| sandbox.conversation(&sandbox.checkout, id);
        for step in 0..setting("WORK_STEPS", 100) {
            let [id, bystander] = [(); 2].map(|()| agents[dice.below(AGENTS.len()) % agents.len()]);
            let [file, other] = [(); 2].map(|()| FILES[dice.below(FILES.len())]);
            let (agent, text) = (conversation(id), format!("step-{step}"));
            let line = LINES[dice.below(LINES.len())];
            let line = line.replace("FILE", file).replace("OTHER", other);
            let mut line = line.replace("TEXT", &text);
            let (kind, extra) = (dice.below(10), dice.below(10));
            let is_overlapped = extra == 0 && bystander != id;
            if is_overlapped {
                conversation(bystander).begins_line("make --version");
            }
            let ran = if kind < 3 {
                if let Some(holder) = holders.insert(file, id).filter(|holder| *holder != id) {
                    conversation(holder).end_turn();
                }
                line = format!("edit {file}");
                agent.writes_file(file, &text)
            } else {
                if kind < 6 {
                    write(&sandbox.base, "script", &line);
                    line = "sh ../script".to_owned();
                }
                agent.runs_line(&line)
            };
            if is_overlapped {
                conversation(bystander).finishes_line("make --version");
            }
            if extra >= 8 {
                agent.end_turn();
            }
            overwrites_told += ran.said.matches("OVERWRITTEN").count();
            if ran.is_refused {
                refusals.push(format!("{line}: {}", ran.said));
            }
            for file in FILES {
                if let Ok(content) = fs::read_to_string(sandbox.checkout.join(file)) {
                    versions.entry((file, content)).or_insert(step);
                }
            }
        }
        agents.iter().for_each(|id| conversation(id).end_turn());
        Self {
            sandbox,
            versions,
            refusals,
            overwrites_told,
        }
    }

    /// Every content of a file that is on disk, or in a commit that was ever checked out.
    fn kept(&self, file: &str) -> BTreeSet<String> {
        let root = &self.sandbox.checkout;
        let mut commits = git(root, &["reflog", "--format=%H"]);
        commits.push_str("\n--");
        let mut arguments = vec!["log", "--format=", "--raw", "--no-abbrev", "--no-renames"];
        arguments.extend(commits.lines().chain([file]));
        let listing = git(root, &arguments);
        let blobs = listing.lines().filter_map(|line| line.split(' ').nth(3));
        let blobs: BTreeSet<&str> = blobs.filter(|id| !id.starts_with("00000000")).collect();
        let show = |blob| {
            let mut git = self.sandbox.program("git");
            Finished::of(git.args(["cat-file", "blob", blob])).stdout
        };
        let on_disk = fs::read_to_string(root.join(file));
        blobs.into_iter().map(show).chain(on_disk).collect()
    }

    /// What `leasehold restore` puts on disk, for each version that `leasehold snapshots` lists.
    fn restorable(&self, file: &str) -> BTreeSet<String> {
        let listing = self
            .sandbox
            .cli(&["snapshots", file, "--json", "--limit", "10000"]);
        let listing = listing.exits(0).json();
        let restore = |row: &Value| {
            let id = row["id"].as_str().unwrap();
            self.sandbox.cli(&["restore", file, "--from", id]).exits(0);
            fs::read_to_string(self.sandbox.checkout.join(file)).ok()
        };
        let rows = listing["snapshots"].as_array().unwrap();
        rows.iter().filter_map(restore).collect()
    }

    fn assert_nothing_is_lost(&self) {
        let mut only_in_snapshots = 0;
        for file in FILES {
            let (kept, restorable) = (self.kept(file), self.restorable(file));
            for ((_, content), step) in self.versions.iter().filter(|((it, _), _)| *it == file) {
                if !kept.contains(content) {
                    assert!(
                        restorable.contains(content),
                        "{file} of step {step} is lost"
                    );
                    only_in_snapshots += 1;
                }
            }
        }
        assert!(only_in_snapshots > 0, "the run destroyed nothing");
        println!(
            "{} versions, {only_in_snapshots} only in snapshots; {} refusals; {} overwrites told",
            self.versions.len(),
            self.refusals.len(),
            self.overwrites_told
        );
    }
}

#[test]
fn four_agents_lose_no_version() {
    let run = Run::by(&AGENTS);
    run.assert_nothing_is_lost();
    assert!(run.overwrites_told > 0);
}

#[test]
fn a_lone_agent_is_never_refused() {
    let run = Run::by(&AGENTS[..1]);
    assert_eq!(run.refusals, Vec::<String>::new());
    assert_eq!(run.overwrites_told, 0);
    run.assert_nothing_is_lost();
}
