//! Stale copies, with real worktrees and clones.

mod advice;
mod forgetting;
mod reporting;

use std::path::{Path, PathBuf};

use crate::support::*;

struct Agent<'a> {
    sandbox: &'a Sandbox,
    name: &'a str,
    copy: PathBuf,
}

impl Agent<'_> {
    fn claim(&self, path: &str) -> Value {
        self.sandbox
            .cli_in(&self.copy, &["claim", path, "--agent", self.name, "--json"])
            .json()
    }

    fn release(&self) {
        self.sandbox
            .cli_in(&self.copy, &["release", "--agent", self.name])
            .exits(0);
    }

    fn under_lease<T>(&self, path: &str, work: impl FnOnce(&Path) -> T) -> T {
        self.claim(path).ok();
        let done = work(&self.copy);
        self.release();
        done
    }

    fn git(&self, line: &str) -> String {
        git(&self.copy, &Vec::from_iter(line.split(' ')))
    }

    /// Commits [`lines`] to `f`, under a lease.
    fn edits(&self, edited: &[usize]) -> String {
        self.under_lease("f", |copy| commit(copy, "f", &lines(edited)))
    }

    #[track_caller]
    fn is_current(&self) {
        assert_eq!(self.stale("f"), Value::Null, "{}", self.name);
    }

    fn stale(&self, path: &str) -> Value {
        let grant = self.claim(path).ok();
        self.release();
        assert!(grant.get("changes").is_none());
        grant["stale"].clone()
    }
}

fn start() -> Sandbox {
    let sandbox = Sandbox::new();
    commit(&sandbox.checkout, "f", "one\n");
    commit(&sandbox.checkout, "src/old.rs", "one\n");
    sandbox
}

/// A file of 50 lines, of which these are edited.
fn lines(edited: &[usize]) -> String {
    let line = |at| format!("line {at}{}\n", if edited.contains(&at) { "!" } else { "" });
    (1..=50).map(line).collect()
}

/// Like [`start`], with [`lines`] in `f`, and this value of `branches`.
fn start_with(mode: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let settings = format!("branches = \"{mode}\"\n");
    write(&sandbox.checkout, ".leasehold.toml", &settings);
    commit(&sandbox.checkout, "f", &lines(&[]));
    sandbox
}

fn in_main(sandbox: &Sandbox) -> Agent<'_> {
    Agent {
        sandbox,
        name: "lead",
        copy: sandbox.checkout.clone(),
    }
}

fn in_worktree<'a>(sandbox: &'a Sandbox, name: &'a str) -> Agent<'a> {
    Agent {
        sandbox,
        name,
        copy: sandbox.worktree(name),
    }
}

fn in_clone<'a>(sandbox: &'a Sandbox, name: &'a str) -> Agent<'a> {
    Agent {
        sandbox,
        name,
        copy: sandbox.clone_as(name),
    }
}

#[test]
fn a_worktree_is_stale_until_it_merges_rebases_or_squashes_whoever_held_the_file_meanwhile() {
    let sandbox = start();
    let [ana, ben, cy, dee] = ["ana", "ben", "cy", "dee"].map(|name| in_worktree(&sandbox, name));
    let changed = ana.under_lease("f", |copy| commit(copy, "f", "two\n"));
    assert!(ana.stale("f").is_null());
    let expected = json!([{"path": "f", "changed_by": "ana", "branch": "ana", "commit": changed, "state": "fetched", "command": null}]);
    [&ben, &cy, &ben]
        .into_iter()
        .for_each(|agent| drop(agent.stale("F#Symbol").is(expected.clone())));
    assert!(ben.stale("src").is_null());

    git(&ben.copy, &["merge", "-q", &changed]);
    commit(&cy.copy, "other", "x\n");
    git(&cy.copy, &["cherry-pick", &changed]);
    git(&dee.copy, &["merge", "-q", "--squash", "ana"]);
    commit(&dee.copy, "note", "x\n");
    for agent in [&ben, &cy, &dee] {
        commit(&agent.copy, "f", "two\nthree\n");
        assert!(agent.stale("f").is_null(), "{}", agent.name);
    }
    // Going back to older content is a change too, though every copy has had that content.
    ana.under_lease("f", |copy| commit(copy, "f", "one\n"));
    ben.stale("f").is(json!([{"changed_by": "ana"}]));
}

#[test]
fn a_clone_is_told_whether_the_change_is_committed_and_pushed_and_line_ends_do_not_matter() {
    let sandbox = start();
    let [ana, ben, cy] = ["ana", "ben", "cy"].map(|name| in_clone(&sandbox, name));
    git(&ana.copy, &["config", "core.autocrlf", "true"]);
    ana.under_lease("f", |copy| write(copy, "f", "one\r\n"));
    assert!(ben.stale("f").is_null());
    ana.under_lease("f", |copy| write(copy, "f", "two\r\n"));
    ben.stale("f")
        .is(json!([{"state": "uncommitted", "commit": null}]));
    let changed = commit(&ana.copy, "f", "two\r\n");
    ana.stale("other");
    ben.stale("f")
        .is(json!([{"state": "unpushed", "commit": changed}]));
    git(&ana.copy, &["push", "-q"]);
    ana.stale("other");
    let command = ben
        .stale("f")
        .is(json!([{"state": "pushed", "branch": "main"}]))[0]["command"]
        .clone();
    ben.under_lease(".", |copy| {
        Finished::of(
            sandbox
                .program("sh")
                .current_dir(copy)
                .args(["-c", command.as_str().unwrap()]),
        )
        .exits(0)
    });
    assert!(ben.stale("f").is_null());
    // Pulling a change under a lease does not make it the puller's.
    cy.stale("f").is(json!([{"changed_by": "ana"}]));
}

#[test]
fn directories_are_covered_and_abandoned_changes_go() {
    let sandbox = start();
    let [ana, ben] = ["ana", "ben"].map(|name| in_worktree(&sandbox, name));
    ana.under_lease("src", |copy| {
        git(copy, &["rm", "-q", "src/old.rs"]);
        commit(copy, "src/new.rs", "x\n");
        write(copy, "src/draft.rs", "x\n");
        write(copy, "unclaimed.rs", "x\n");
    });
    let paths = |stale: Value| {
        let mut paths: Vec<String> = stale
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["path"].as_str().unwrap().to_owned())
            .collect();
        paths.sort();
        paths
    };
    assert_eq!(
        paths(ben.stale(".")),
        ["src/draft.rs", "src/new.rs", "src/old.rs"]
    );
    assert_eq!(paths(ben.stale("**/n*.rs")), ["src/new.rs"]);
    ana.under_lease("src/draft.rs", |copy| {
        std::fs::remove_file(copy.join("src/draft.rs")).unwrap()
    });
    sandbox.cli_in(&ben.copy, &["stale", "--dismiss"]).exits(2);
    sandbox
        .cli_in(&ben.copy, &["stale", "--dismiss", "src/new.rs"])
        .exits(0);
    assert_eq!(
        paths(sandbox.cli_in(&ben.copy, &["stale", "--json"]).json()["stale"].clone()),
        ["src/old.rs"]
    );
}

#[test]
fn an_expired_lease_is_covered_and_only_what_is_known_is_refused() {
    let sandbox = start();
    commit(&sandbox.checkout, ".leasehold.toml", "stale = \"refuse\"\n");
    let [ana, ben] = ["ana", "ben"].map(|name| in_clone(&sandbox, name));
    let (url, key) = (sandbox.url(), sandbox.agent_key());
    let elsewhere = |arguments: &[&str]| {
        let variables = [
            ("LEASEHOLD_URL", &*url),
            ("LEASEHOLD_KEY", &key),
            ("LEASEHOLD_HOME", "../far"),
        ];
        Finished::of(
            sandbox
                .command(arguments)
                .current_dir(&ana.copy)
                .envs(variables),
        )
        .exits(0)
    };
    let await_expiry = || {
        eventually("the lease expires", || {
            sandbox.cli_in(&ben.copy, &["status", "--json"]).json()["claims"] == 0
        })
    };
    elsewhere(&["claim", "src", "--ttl", "1", "--agent", "far"]);
    await_expiry();
    ben.stale("src/old.rs")
        .is(json!([{"changed_by": "far", "state": "unknown"}]));
    elsewhere(&["stale"]);
    assert!(ben.stale("src/old.rs").is_null());

    // On this machine, the copy itself can be looked at.
    sandbox
        .cli_in(&ana.copy, &["claim", "f", "--ttl", "1", "--agent", "ana"])
        .exits(0);
    let changed = commit(&ana.copy, "f", "two\n");
    await_expiry();
    ben.claim("f")
        .is(json!({"status": "conflict", "stale": [{"changed_by": "ana", "commit": changed}]}));
    sandbox
        .cli_in(&ben.copy, &["status", "--json"])
        .json()
        .is(json!({"claims": 0}));
    assert!(
        sandbox
            .conversation(&ben.copy, "two")
            .is_stopped("f")
            .contains("out of date")
    );
}

#[test]
fn a_waiter_and_an_edit_hook_hear_of_the_change() {
    let sandbox = start();
    let (ana, ben) = (sandbox.worktree("ana"), sandbox.worktree("ben"));
    let mut shim = Shim::start(sandbox.command(&["mcp"]).current_dir(&ben));
    shim.call("status", json!({})).ok();
    let editor = sandbox.conversation(&ana, "one");
    editor.may_edit("f");
    write(&ana, "f", "two\n");
    let waiting = shim.begin_wait("ben", "f");
    sandbox.await_waiters(1);
    editor.end_turn();
    shim.finish(waiting)
        .is(json!({"status": "ok", "stale": [{"branch": "ana", "state": "uncommitted"}]}));
    shim.release("ben").ok();

    let changed = commit(&ana, "f", "two\n");
    let answer = sandbox.conversation(&ben, "two").edit("f")["hookSpecificOutput"].clone();
    assert!(
        answer["additionalContext"]
            .as_str()
            .unwrap()
            .contains(&format!("commit {}. It has not reached", &changed[..12])),
        "{answer}"
    );
    assert!(answer["permissionDecision"].is_null());
}

#[test]
fn a_change_is_not_lost_by_leaving_its_branch_a_stash_or_undoing_a_later_edit() {
    let sandbox = start();
    let [ana, ben] = ["ana", "ben"].map(|name| in_clone(&sandbox, name));
    for file in ["f", "new"] {
        let changed = ana.under_lease(file, |copy| {
            git(copy, &["checkout", "-q", "-b", file]);
            let changed = commit(copy, file, "two\n");
            git(copy, &["checkout", "-q", "main"]);
            changed
        });
        ben.stale(file)
            .is(json!([{"branch": file, "commit": changed}]));
    }

    let file = "src/old.rs";
    ana.under_lease(file, |copy| write(copy, file, "two\n"));
    for step in ["push", "pop"] {
        git(&ana.copy, &["stash", step, "-q"]);
        ana.stale("other");
        ben.stale(file).is(json!([{"state": "uncommitted"}]));
    }
    let changed = commit(&ana.copy, file, "two\n");
    ana.under_lease(file, |copy| write(copy, file, "three\n"));
    assert_eq!(ben.stale(file).as_array().unwrap().len(), 2);
    git(&ana.copy, &["checkout", "-q", file]);
    ana.stale("other");
    ben.stale(file).is(json!([{"commit": changed}]));
}

#[test]
fn a_conflict_with_the_missing_change_can_be_resolved() {
    let sandbox = start();
    let [ana, ben] = ["ana", "ben"].map(|name| in_worktree(&sandbox, name));
    commit(&ben.copy, "f", "ben\n");
    ana.under_lease("f", |copy| commit(copy, "f", "ana\n"));
    for how in ["--no-ff", "--squash"] {
        ben.stale("f").is(json!([{"changed_by": "ana"}]));
        let merge = [
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@example.invalid",
            "merge",
            how,
            "ana",
        ];
        Finished::of(sandbox.program("git").current_dir(&ben.copy).args(merge)).exits(1);
        sandbox
            .cli_in(&ben.copy, &["stale", "--json"])
            .json()
            .is(json!({"count": 0}));
        git(&ben.copy, &["reset", "-q", "--hard"]);
    }
}

#[test]
fn a_subagents_work_is_reported_under_its_parents_claim_and_when_the_session_is_cut() {
    let sandbox = start();
    let (mut shim, ben) = (sandbox.shim(), in_worktree(&sandbox, "ben"));
    let (parent, copy) = (
        sandbox.conversation(&sandbox.checkout, "one"),
        sandbox.worktree("w"),
    );
    parent
        .call(&mut shim, "claim", json!({"paths": ["f"]}))
        .ok();
    for file in ["f", "src/old.rs"] {
        sandbox
            .conversation(&copy, "one")
            .subagent("first")
            .may_edit(file);
        write(&copy, file, "two\n");
    }
    git(&copy, &["add", "-A"]);
    for (conversation, code) in [("one", 0), ("two", 1)] {
        Finished::of(
            sandbox
                .command(&["guard"])
                .current_dir(&copy)
                .env("CLAUDE_CODE_SESSION_ID", conversation),
        )
        .exits(code);
    }
    parent.send("SessionEnd", "", Value::Null);
    sandbox
        .cli_in(&ben.copy, &["stale", "--json"])
        .json()
        .is(json!({"count": 2}));
}
