//! Who is kept off a file under `branches`, `edits` and the path lists.

use std::path::{Path, PathBuf};

use crate::support::*;

const INFORM: &str = "branches = \"inform\"\n";
const COMMIT: &str = "git commit -qam Edit";

/// A checkout with these settings, and a second worktree.
fn start(settings: &str) -> (Sandbox, PathBuf) {
    let sandbox = Sandbox::new();
    let root = &sandbox.checkout;
    write(root, ".leasehold.toml", settings);
    write(root, ".gitignore", ".env\n*.db\n");
    write(root, ".gitattributes", "*.svg binary\n");
    for binary in ["logo.png", "free.png"] {
        write(root, binary, "PNG\0");
    }
    write(root, "deps.lock", "one\n");
    write(root, "NOTES.md", "one\n");
    commit(root, "cart.rs", &"line\n".repeat(50));
    let other = sandbox.worktree("other");
    (sandbox, other)
}

fn leases(sandbox: &Sandbox) -> Value {
    sandbox.call("claims_list", json!({"agent": "observer", "all": true}))["claims"].clone()
}

/// What a person's commit of a change to these files meets.
fn guard(sandbox: &Sandbox, checkout: &Path, files: &[&str]) -> Finished {
    files
        .iter()
        .for_each(|file| write(checkout, file, "changed\n"));
    git(checkout, &["add", "-A"]);
    let finished = sandbox.cli_in(checkout, &["guard"]);
    git(checkout, &["reset", "-q", "--hard"]);
    finished
}

/// Several refusals at once, since each waits for its holder first.
fn all_stopped<const N: usize>(edits: [(&Conversation<'_>, &str); N]) -> [String; N] {
    std::thread::scope(|scope| {
        let edits = edits.map(|(agent, file)| scope.spawn(move || agent.is_stopped(file)));
        edits.map(|edit| edit.join().unwrap())
    })
}

#[test]
fn two_worktrees_edit_and_commit_one_file_in_the_same_turn() {
    let (sandbox, other) = start(INFORM);
    let ana = sandbox.conversation(&sandbox.checkout, "ana");
    let ben = sandbox.conversation(&other, "ben");
    let with_change = |at: usize| "line\n".repeat(at - 1) + "new\n" + &"line\n".repeat(50 - at);
    assert_eq!(ana.writes_file("cart.rs", &with_change(2)).said, "");
    assert_eq!(ben.writes_file("cart.rs", &with_change(49)).said, "");
    let row = json!({"paths": ["cart.rs"], "mode": "shared", "exclusive_in_checkout": true});
    leases(&sandbox).is(json!([row, row]));
    let table = sandbox.cli(&["claims"]).exits(0).stdout;
    assert_eq!(
        table.matches("cart.rs (in its checkout)").count(),
        2,
        "{table}"
    );

    sandbox.kill_server();
    assert_eq!(leases(&sandbox).as_array().unwrap().len(), 2);
    assert_eq!(ana.runs_line(COMMIT).said, "");
    assert_eq!(git(&sandbox.checkout, &["status", "--porcelain"]), "");
    assert_eq!(
        guard(&sandbox, &sandbox.checkout, &["cart.rs"])
            .exits(0)
            .stderr,
        ""
    );
    ana.end_turn();
    ben.end_turn();
    assert_eq!(leases(&sandbox), json!([]));
}

#[test]
fn one_checkout_is_protected_as_before() {
    let (sandbox, other) = start(INFORM);
    let [ana, cem] = ["ana", "cem"].map(|id| sandbox.conversation(&sandbox.checkout, id));
    ana.writes_file("cart.rs", "ana\n");
    // A lease on the same file in another worktree gives no right to it here.
    sandbox.conversation(&other, "cem").edit("cart.rs");
    assert_eq!(leases(&sandbox).as_array().unwrap().len(), 2);
    assert!(cem.is_stopped("cart.rs").contains("another agent"));
    for line in [COMMIT, "git reset --hard", "sed -i s/a/b/ cart.rs"] {
        assert!(cem.begins_line(line).is_refused, "{line}");
    }
    ana.end_turn();
    assert!(!cem.writes_file("cart.rs", "cem\n").is_refused);
}

#[test]
fn explicit_claims_and_hooks_keep_each_other_off_in_every_checkout() {
    let (sandbox, other) = start(INFORM);
    let ana = sandbox.conversation(&sandbox.checkout, "ana");
    let ben = sandbox.conversation(&other, "ben");
    let mut shim = sandbox.shim();
    let mut claim = |file: &str| ana.call(&mut shim, "claim", json!({"paths": [file]}));
    ana.may_edit("cart.rs");
    ben.may_edit("cart.rs");
    claim("cart.rs").is(json!({"status": "conflict", "conflicts": [{"branch": "other"}]}));
    let reader = json!({"agent": "reader", "paths": ["cart.rs"], "mode": "shared"});
    sandbox
        .call("claim", reader)
        .is(json!({"status": "conflict"}));
    ben.end_turn();

    // The claim takes over from the conversation's hook, and then reaches further than that did.
    claim("cart.rs").is(json!({"status": "ok"}));
    ana.end_turn();
    let reader = json!({"agent": "reader", "paths": ["NOTES.md"], "mode": "shared"});
    sandbox.call("claim", reader).is(json!({"status": "ok"}));
    ana.may_edit("cart.rs");
    all_stopped([(&ben, "cart.rs"), (&ben, "NOTES.md")]);
    guard(&sandbox, &other, &["cart.rs"]).exits(1);
}

#[test]
fn a_file_that_cannot_be_merged_is_in_one_checkout_at_a_time() {
    let (sandbox, other) = start(&format!(
        "{INFORM}exclusive = [\"*.lock\", \"!free.png\"]\n"
    ));
    let ana = sandbox.conversation(&sandbox.checkout, "ana");
    let ben = sandbox.conversation(&other, "ben");
    let exclusive = ["deps.lock", "logo.png", "new.svg"];
    exclusive.iter().for_each(|file| ana.may_edit(file));
    for reason in all_stopped(exclusive.map(|file| (&ben, file))) {
        assert!(reason.contains("cannot be merged"), "{reason}");
    }
    guard(&sandbox, &other, &["deps.lock"]).exits(1);
    for root in [&sandbox.checkout, &other] {
        write(root, "ignored.db", "SQL\0");
    }
    for file in ["free.png", "ignored.db"] {
        ana.may_edit(file);
        ben.may_edit(file);
    }
}

#[test]
fn ignored_files_clash_only_in_one_checkout_whatever_the_mode() {
    for settings in ["", INFORM] {
        let (sandbox, other) = start(settings);
        let [ana, cem] = ["ana", "cem"].map(|id| sandbox.conversation(&sandbox.checkout, id));
        let ben = sandbox.conversation(&other, "ben");
        assert_eq!(ana.writes_file(".env", "PORT=1\n").said, "");
        assert_eq!(ben.writes_file(".env", "PORT=2\n").said, "");
        if settings.is_empty() {
            ana.may_edit("cart.rs");
            all_stopped([(&cem, ".env"), (&ben, "cart.rs")]);
            guard(&sandbox, &other, &["cart.rs"]).exits(1);
        }
    }
}

#[test]
fn listed_paths_are_only_warned_of_or_left_alone() {
    let (sandbox, other) = start("warn = [\"*.md\"]\nignore = [\"deps.lock\"]\n");
    let ben = sandbox.conversation(&other, "ben");
    sandbox.cli(&["claim", ".", "--agent", "ana"]).exits(0);
    let edit = ben.writes_file("NOTES.md", "two\n");
    assert!(
        !edit.is_refused && edit.said.contains("ana holds"),
        "{}",
        edit.said
    );
    ben.may_edit("deps.lock");
    leases(&sandbox).is(json!([{"owner": "ana"}]));

    let warning = guard(&sandbox, &other, &["NOTES.md"]).exits(0).stderr;
    assert!(
        warning.contains("warning") && warning.contains("ana holds"),
        "{warning}"
    );
    assert_eq!(guard(&sandbox, &other, &["deps.lock"]).exits(0).stderr, "");
    guard(&sandbox, &other, &["NOTES.md", "deps.lock", "cart.rs"]).exits(1);
}

#[test]
fn the_instructions_follow_the_mode() {
    for (settings, step) in [
        ("", "Before editing, call `claim`"),
        (INFORM, "Edit without claiming"),
    ] {
        let (sandbox, _) = start(settings);
        let hello = Shim::spawn(&mut sandbox.command(&["mcp"])).initialize();
        let text = hello["instructions"].as_str().unwrap();
        assert!(
            text.contains(&format!("1. {step}")) && text.len() < 1_500,
            "{text}"
        );
    }
}

#[test]
fn in_a_trial_a_patch_goes_ahead_and_holds_its_free_files() {
    let (sandbox, _) = start("edits = \"warn\"\n");
    sandbox
        .cli(&["claim", "cart.rs", "--agent", "ana"])
        .exits(0);
    let patch =
        "*** Begin Patch\n*** Update File: cart.rs\n*** Update File: NOTES.md\n*** End Patch";
    let payload = json!({
        "session_id": "ben", "cwd": sandbox.checkout, "hook_event_name": "PreToolUse",
        "tool_name": "apply_patch", "tool_input": {"command": patch},
    });
    let answer = sandbox.hook("codex", &payload).stdout;
    assert!(
        answer.contains("go ahead") && answer.contains("ana holds"),
        "{answer}"
    );
    assert!(!answer.contains("deny"), "{answer}");
    leases(&sandbox).is(json!([{"paths": ["NOTES.md"]}, {"owner": "ana"}]));
}
