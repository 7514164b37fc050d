//! The commit guard.

use std::path::Path;

use crate::support::*;

/// Stages everything, asks the guard, and undoes it all.
fn guard(sandbox: &Sandbox, checkout: &Path, flags: &[&str]) -> Finished {
    git(checkout, &["add", "-A"]);
    let finished = sandbox.cli_in(checkout, &[&["guard"], flags].concat());
    git(checkout, &["reset", "-q", "--hard"]);
    finished
}

#[test]
fn a_commit_from_another_checkout_is_refused_however_it_touches_a_leased_path() {
    let sandbox = Sandbox::new();
    let names = ["a.rs", "caf\u{e9} \"x\".rs", "dir/tab\tname"];
    names
        .iter()
        .for_each(|name| drop(commit(&sandbox.checkout, name, "one\ntwo\nthree\n")));
    let ben = sandbox.worktree("ben");
    sandbox
        .cli(&["claim", "a.rs", names[1], "dir", "new.rs", "--agent", "ana"])
        .exits(0);
    for name in names {
        write(&ben, name, "changed\n");
        assert!(
            guard(&sandbox, &ben, &[])
                .exits(1)
                .stderr
                .contains("ana holds")
        );
        git(&ben, &["mv", name, "renamed"]);
        guard(&sandbox, &ben, &[]).exits(1);
        git(&ben, &["rm", "-q", name]);
        guard(&sandbox, &ben, &["--agent", "ana"]).exits(1);
    }
    commit(&ben, "free.rs", "x\n");
    git(&ben, &["mv", "free.rs", "new.rs"]);
    guard(&sandbox, &ben, &["--json"])
        .exits(1)
        .json()
        .is(json!({"conflicts": [{"path": "new.rs", "owner": "ana", "branch": "main"}]}));
    write(&ben, "free.rs", "y\n");
    assert_eq!(guard(&sandbox, &ben, &[]).exits(0).stderr, "");

    write(&ben, "a.rs", "changed\n");
    assert!(
        guard(&sandbox, &ben, &["--warn"])
            .exits(0)
            .stderr
            .contains("warning")
    );
    write(&ben, "a.rs", "changed\n");
    git(&ben, &["add", "-A"]);
    Finished::of(
        sandbox
            .command(&["guard"])
            .current_dir(&ben)
            .env("LEASEHOLD_GUARD", "off"),
    )
    .exits(0);
    write(&ben, ".leasehold.toml", "guard = \"warn\"\n");
    guard(&sandbox, &ben, &[]).exits(0);
}

#[test]
fn within_one_checkout_only_another_named_agent_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.cli(&["claim", "a.rs", "--agent", "ana"]).exits(0);
    for (flags, code) in [
        (&[][..], 0),
        (&["--agent", "ana"], 0),
        (&["--agent", "ben"], 1),
    ] {
        write(&sandbox.checkout, "a.rs", "x\n");
        guard(&sandbox, &sandbox.checkout, flags).exits(code);
    }
}

#[test]
fn holders_of_two_symbols_both_commit_and_a_merge_is_no_edit() {
    let sandbox = Sandbox::new();
    let ben = sandbox.worktree("ben");
    sandbox
        .cli(&["claim", "a.rs#Foo", "b.rs", "--agent", "ana"])
        .exits(0);
    sandbox
        .cli_in(&ben, &["claim", "a.rs#Bar", "--agent", "ben"])
        .exits(0);
    write(&ben, "a.rs", "x\n");
    guard(&sandbox, &ben, &[]).exits(0);
    commit(&ben, "a.rs", "x\n");
    git(&ben, &["rm", "-q", "a.rs"]);
    guard(&sandbox, &ben, &[]).exits(1);
    commit(&sandbox.checkout, "b.rs", "x\n");
    git(&ben, &["merge", "-q", "--no-ff", "--no-commit", "main"]);
    guard(&sandbox, &ben, &[]).exits(0);
}
