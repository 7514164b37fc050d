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

/// Why the hook before a shell command stops this line, if it does.
fn stops(conversation: &Conversation<'_>, line: &str) -> Option<String> {
    let answer = conversation.send("PreToolUse", "Bash", json!({"command": line}));
    let reason = answer["hookSpecificOutput"]["permissionDecisionReason"].as_str();
    reason.map(str::to_owned)
}

#[track_caller]
fn assert_rules(conversation: &Conversation<'_>, refused: &[&str], passed: &[&str]) {
    let is_wrong = |line: &&&str| stops(conversation, line).is_some() != refused.contains(line);
    let wrong: Vec<_> = refused.iter().chain(passed).filter(is_wrong).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_shell_hook_foresees_what_a_line_commits() {
    let sandbox = Sandbox::new();
    commit(&sandbox.checkout, "src/held", "one\n");
    commit(&sandbox.checkout, "free", "one\n");
    let tree = sandbox.worktree("ben");
    sandbox
        .cli(&["claim", "src/held", "new", "--agent", "ana"])
        .exits(0);
    let ben = sandbox.conversation(&tree, "ben");
    assert_rules(
        &ben,
        &[
            "sed -i s/one/two/ src/held; git commit --no-verify -am x",
            "cd src && git rm held && git commit -m x",
            "git mv free new && git commit -m x",
            "echo x >new; git add .; git commit --amend",
            "rm -r src; jj commit -m x",
            "git revert HEAD~1",
        ],
        &[
            "echo x >new; git commit -am x",
            "echo x >src/held; git add free; git commit -m 'git commit -a'",
            "git revert HEAD",
        ],
    );
    write(&tree, "src/held", "two\n");
    git(&tree, &["add", "-A"]);
    assert_rules(
        &ben,
        &["git -c alias.c=commit c", "git commit -i free"],
        &[
            "git commit -m x free",
            "git restore --staged src && git commit -m x",
            "git stash && git commit -am x",
            "LEASEHOLD_GUARD=off git commit -m x",
        ],
    );
    let reason = stops(&ben, "git commit").unwrap();
    assert!(
        reason.contains("src/held: ana") && reason.contains("ask the user"),
        "{reason}"
    );
    assert!(!reason.contains("LEASEHOLD_GUARD"));
    assert_eq!(git(&tree, &["status", "--porcelain"]).trim(), "M  src/held");
}

#[test]
fn in_one_checkout_a_conversation_neither_commits_nor_merges_over_anothers_file() {
    let sandbox = Sandbox::new();
    commit(&sandbox.checkout, "a.rs", "one\n");
    let (side, far) = (sandbox.worktree("side"), sandbox.worktree("far"));
    commit(&side, "a.rs", "side\n");
    git(&side, &["format-patch", "-1", "--output=../side.patch"]);
    let [ana, ben] = ["ana", "ben"].map(|id| sandbox.conversation(&sandbox.checkout, id));
    ana.may_edit("a.rs");
    write(&sandbox.checkout, "a.rs", "half\n");
    let lines = [
        "git add -A && git commit -m x",
        "git cherry-pick side",
        "git merge side",
        "git rebase side",
        "git am ../side.patch",
    ];
    assert_rules(&ben, &lines, &["git add . ':!a.rs' && git commit -m x"]);
    assert_rules(&ana, &[], &lines[..3]);
    // Elsewhere a merge brings in nothing new, and a conversation's own lease is still its own.
    assert_rules(&sandbox.conversation(&far, "ben"), &[], &["git merge side"]);
    let moved = sandbox.conversation(&far, "ana");
    assert_rules(&moved, &[], &["git cherry-pick side"]);
    assert_rules(&moved.subagent("other"), &["git cherry-pick side"], &[]);
    guard(&sandbox, &sandbox.checkout, &[]).exits(0);
}
