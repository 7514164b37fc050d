//! Shell commands and commits that would take another conversation's work in one checkout.

use crate::support::*;

/// What the hook before a shell command says: why it stops the line, or else its warning.
fn answer(conversation: &Conversation<'_>, line: &str) -> Result<String, String> {
    let answer = conversation.send("PreToolUse", "Bash", json!({"command": line}));
    let answer = &answer["hookSpecificOutput"];
    assert_ne!(answer["permissionDecision"], "allow");
    match answer["permissionDecisionReason"].as_str() {
        Some(reason) => Err(reason.to_owned()),
        None => Ok(answer["additionalContext"]
            .as_str()
            .unwrap_or_default()
            .to_owned()),
    }
}

fn bash(sandbox: &Sandbox, id: &str, line: &str) -> Finished {
    let mut bash = sandbox.program("bash");
    bash.args(["-c", line])
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    Finished::of(bash.env("CLAUDE_CODE_SESSION_ID", id))
}

/// Runs a line between its hooks, as an editor does. Returns the warning before it.
#[track_caller]
fn run(sandbox: &Sandbox, id: &str, line: &str) -> String {
    let conversation = sandbox.conversation(&sandbox.checkout, id);
    let warning = answer(&conversation, line).unwrap();
    bash(sandbox, id, line).exits(0);
    conversation.send("PostToolUse", "Bash", json!({"command": line}));
    warning
}

fn edit(sandbox: &Sandbox, id: &str, file: &str) {
    let conversation = sandbox.conversation(&sandbox.checkout, id);
    conversation.may_edit(file);
    write(&sandbox.checkout, file, id);
    let input = json!({"file_path": sandbox.checkout.join(file)});
    conversation.send("PostToolUse", "Edit", input);
}

fn suggestion(refusal: &str) -> Option<&str> {
    refusal.lines().find_map(|line| line.strip_prefix("  "))
}

fn status(sandbox: &Sandbox) -> String {
    git(&sandbox.checkout, &["status", "--porcelain"])
}

/// A checkout with the files `a` and `b`, and a branch `old` that lacks `b`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    commit(&sandbox.checkout, "a", "one\n");
    git(&sandbox.checkout, &["branch", "old"]);
    commit(&sandbox.checkout, "b", "one\n");
    git(&sandbox.checkout, &["config", "user.name", "test"]);
    git(
        &sandbox.checkout,
        &["config", "user.email", "test@example.invalid"],
    );
    sandbox
}

const DESTRUCTIVE: [&str; 5] = [
    "git reset --hard",
    "git clean -fd",
    "git stash",
    "git checkout old",
    "rm a new",
];

#[test]
fn a_command_that_would_destroy_anothers_work_is_refused_with_one_that_spares_it() {
    let sandbox = sandbox();
    edit(&sandbox, "ana", "a");
    run(&sandbox, "ana", "echo ana >new");
    let [ana, ben] = ["ana", "ben"].map(|id| sandbox.conversation(&sandbox.checkout, id));
    for line in DESTRUCTIVE {
        assert_eq!(answer(&ana, line), Ok(String::new()), "{line}");
    }
    ana.send("PostToolUse", "Bash", json!({"command": "rm a new"}));
    ana.end_turn();
    edit(&sandbox, "ana", "a");
    let owner = sandbox.cli(&["claims", "--json"]).json()["claims"][0]["owner"].clone();
    for line in ["git reset --hard", "git clean -fd", "git stash"] {
        run(&sandbox, "ben", "echo ben >b; echo ben >'my file'");
        let refusal = answer(&ben, line).unwrap_err();
        assert!(refusal.contains(owner.as_str().unwrap()), "{refusal}");
        assert!(refusal.contains("ask the user") && !refusal.contains("shell ="));
        assert_eq!(run(&sandbox, "ben", suggestion(&refusal).unwrap()), "");
        let left = if line.contains("clean") {
            "M a\n M b\n?? new"
        } else {
            "M a\n?? \"my file\"\n?? new"
        };
        assert_eq!(status(&sandbox), left, "{line}");
    }
    assert!(
        answer(&ben, "git checkout old")
            .unwrap_err()
            .contains("another commit")
    );
    assert_eq!(
        run(&sandbox, "ben", "git checkout -b mine; echo git stash"),
        ""
    );

    // A file that both have changed is nobody's alone.
    run(&sandbox, "ben", "echo ben >>new");
    assert_eq!(suggestion(&answer(&ben, "rm new").unwrap_err()), None);
}

#[test]
fn an_idle_conversation_blocks_only_while_it_holds_a_lease() {
    let sandbox = sandbox();
    let [ana, ben] = ["ana", "ben"].map(|id| sandbox.conversation(&sandbox.checkout, id));
    edit(&sandbox, "ana", "a");
    let leasehold = sandbox.command(&[]).get_program().display().to_string();
    run(
        &sandbox,
        "ana",
        &format!("echo ana >new; {leasehold} claim elsewhere"),
    );
    ana.end_turn();
    for line in DESTRUCTIVE {
        assert!(answer(&ben, line).unwrap_err().contains("holds a lease"));
    }
    bash(&sandbox, "ana", &format!("{leasehold} release elsewhere")).exits(0);
    assert_eq!(answer(&ben, "git checkout old"), Ok(String::new()));
    let warning = run(&sandbox, "ben", "git reset --hard");
    assert!(warning.contains("which is idle: a"), "{warning}");
}

#[test]
fn work_that_no_hook_saw_is_safe_under_its_lease_even_in_a_stash() {
    let sandbox = sandbox();
    let ben = sandbox.conversation(&sandbox.checkout, "ben");
    write(&sandbox.checkout, "a", "script\n");
    assert_eq!(answer(&ben, "git stash"), Ok(String::new()));
    sandbox.cli(&["claim", "a", "--agent", "script"]).exits(0);
    for line in ["git stash", "echo x >a"] {
        let refusal = answer(&ben, line).unwrap_err();
        assert!(
            refusal.contains("script, which holds a lease: a"),
            "{refusal}"
        );
    }
    git(&sandbox.checkout, &["stash"]);
    assert!(answer(&ben, "git stash drop").is_err());
}

#[test]
fn a_conversation_in_mid_turn_is_safe_with_no_server_unless_the_project_says_otherwise() {
    let sandbox = sandbox();
    let settings = |more: &str| {
        let text = format!("server = \"http://127.0.0.1:1\"\n{more}");
        write(&sandbox.checkout, ".leasehold.toml", &text);
    };
    settings("");
    run(&sandbox, "ana", "echo ana >a");
    let ben = sandbox.conversation(&sandbox.checkout, "ben");
    for more in [
        "",
        "[other]\nshell = \"off\"",
        "faulty\n[other]\nshell = \"off\"",
    ] {
        settings(more);
        assert!(
            answer(&ben, "git stash")
                .unwrap_err()
                .contains("mid-turn: a")
        );
    }
    settings("shell = \"Warn\"");
    assert!(answer(&ben, "git stash").unwrap().contains("mid-turn: a"));
    settings("shell = \"off\"");
    assert_eq!(answer(&ben, "git stash"), Ok(String::new()));
}

#[test]
fn a_checkout_stays_as_it_is_under_a_conversation_that_has_yet_to_change_anything() {
    let sandbox = sandbox();
    let tree = sandbox.worktree("tree");
    let (ana, ben) = (
        sandbox.conversation(&tree, "ana"),
        sandbox.conversation(&sandbox.checkout, "ben"),
    );
    answer(&ana, "ls").unwrap();
    let lines = ["git worktree remove ../tree", "rm -rf ../tree"];
    for line in lines {
        assert!(
            answer(&ben, line)
                .unwrap_err()
                .contains("remove the checkout")
        );
    }
    assert_eq!(answer(&ben, "git checkout old"), Ok(String::new()));
    assert!(answer(&sandbox.conversation(&tree, "cy"), "git checkout old").is_err());
    sandbox.conversation(&tree, "cy").end_turn();
    ana.end_turn();
    assert_eq!(answer(&ben, lines[0]), Ok(String::new()));
}

/// Makes `leasehold guard` the checkout's pre-commit hook.
fn install_guard(sandbox: &Sandbox) {
    let leasehold = sandbox.command(&[]).get_program().display().to_string();
    let hook = ".git/hooks/pre-commit";
    write(
        &sandbox.checkout,
        hook,
        &format!("#!/bin/sh\nexec {leasehold} guard\n"),
    );
    bash(sandbox, "", &format!("chmod +x {hook}")).exits(0);
}

#[test]
fn a_refused_commit_is_given_the_line_that_commits_only_its_own_files() {
    let sandbox = sandbox();
    install_guard(&sandbox);
    edit(&sandbox, "ana", "a");
    run(&sandbox, "ana", "git add a");
    let ben = sandbox.conversation(&sandbox.checkout, "ben");
    let line = "git add -A && git commit -m 'Add it'";
    run(&sandbox, "ben", "echo ben >b; echo ben >'new [1]'");
    let refusal = answer(&ben, line).unwrap_err();
    assert_eq!(run(&sandbox, "ben", suggestion(&refusal).unwrap()), "");
    let last = || git(&sandbox.checkout, &["show", "--name-only", "--format=%s"]);
    assert_eq!(last(), "Add it\n\nb\nnew [1]");

    run(&sandbox, "ben", "echo again >b");
    let refusal = bash(&sandbox, "ben", line).exits(1).stderr;
    run(&sandbox, "ben", suggestion(&refusal).unwrap());
    assert_eq!(last(), "MESSAGE\n\nb");
    assert_eq!(status(&sandbox), "M  a");
    assert_eq!(bash(&sandbox, "", line).exits(0).stderr, "");
}

#[test]
fn a_commit_of_anothers_unheld_work_warns_in_both_hooks() {
    let sandbox = sandbox();
    install_guard(&sandbox);
    run(&sandbox, "ana", "echo ana >a");
    let ben = sandbox.conversation(&sandbox.checkout, "ben");
    let line = "git commit -am x";
    for warning in [
        answer(&ben, line).unwrap(),
        bash(&sandbox, "ben", line).exits(0).stderr,
    ] {
        assert!(
            warning.contains("others have changed") && warning.contains(": a\n"),
            "{warning}"
        );
    }
}

#[test]
fn a_commit_under_a_run_passes_that_runs_leases_and_no_others() {
    let sandbox = sandbox();
    install_guard(&sandbox);
    sandbox.cli(&["claim", "b", "--agent", "ben"]).exits(0);
    for (file, code) in [("a", 0), ("b", 1)] {
        write(&sandbox.checkout, file, "two\n");
        let mut run = sandbox.command(&["run", "--path", "a", "--", "git", "commit", "-am", "x"]);
        run.env("LEASEHOLD_AGENT", "ana")
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        Finished::of(&mut run).exits(code);
    }
}

#[test]
fn a_pull_is_checked_for_what_has_been_fetched() {
    let sandbox = sandbox();
    let (here, far) = (sandbox.clone_as("here"), sandbox.clone_as("far"));
    commit(&far, "a", "far\n");
    git(&far, &["push", "-q"]);
    git(&here, &["fetch", "-q"]);
    let [ana, ben] = ["ana", "ben"].map(|id| sandbox.conversation(&here, id));
    ana.may_edit("b");
    assert_eq!(answer(&ben, "git pull"), Ok(String::new()));
    ana.may_edit("a");
    for line in ["git pull", "git pull --rebase origin main"] {
        assert!(answer(&ben, line).unwrap_err().contains("- a: claude/"));
        assert_eq!(answer(&ana, line), Ok(String::new()));
    }
}
