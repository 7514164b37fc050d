//! The command line as a person uses it: help, durations, short ids, `status`, colour and progress.

use crate::support::*;

#[test]
fn help_is_grouped_and_has_examples() {
    let sandbox = Sandbox::new();
    let help = sandbox.cli(&["--help"]).exits(0).stdout;
    assert!(
        help.contains("Take turns:\n  claim ") && !help.contains("Commands:"),
        "{help}"
    );
    let help = sandbox.cli(&["help", "run"]).exits(0).stdout;
    assert!(
        help.contains("Examples:\n  leasehold run") && help.contains("125"),
        "{help}"
    );
}

#[test]
fn durations_and_short_ids_are_taken() {
    let sandbox = Sandbox::new();
    let grant = sandbox
        .cli(&["claim", "a.rs", "--ttl", "1h30m", "--json"])
        .exits(0)
        .json();
    assert_eq!(grant["expires_in_secs"], 5_400);
    sandbox
        .cli(&["claim", "--wait", "1s", "a.rs", "--agent", "bo"])
        .exits(1);
    sandbox
        .cli(&[
            "run", "--path", "a.rs", "--wait", "1s", "--agent", "bo", "--", "true",
        ])
        .exits(125);
    let folder = sandbox
        .cli(&["claim", "3d", "--wait", "--json"])
        .exits(0)
        .json();
    assert_eq!(folder["new_paths"], json!(["3d"]));
    assert!(
        sandbox
            .cli(&["claim", "b.rs", "--ttl", "soon"])
            .exits(2)
            .stderr
            .contains("10m")
    );

    let (short, fence) = (
        &grant["claim_id"].as_str().unwrap()[..8],
        grant["fence"].to_string(),
    );
    sandbox.cli(&["check", &short.to_uppercase()]).exits(0);
    sandbox.cli(&["transfer", short, "bo"]).exits(0);
    sandbox
        .cli(&["break", short, "-m", "stuck", "--fence", &fence])
        .exits(1);
    sandbox.cli(&["break", short, "-m", "stuck"]).exits(0);
    sandbox.cli(&["check", short]).exits(3);
}

#[test]
fn login_uses_the_server_that_the_file_names() {
    let (server, machine) = (Sandbox::new(), Sandbox::new());
    let key = machine.base.join("key");
    std::fs::write(&key, server.agent_key()).unwrap();
    let login = || {
        Finished::of(
            machine
                .command(&["login"])
                .stdin(std::fs::File::open(&key).unwrap()),
        )
    };
    assert!(login().exits(2).stderr.contains("URL"));
    write(
        &machine.checkout,
        ".leasehold.toml",
        &format!("server = \"{}\"", server.url()),
    );
    Finished::of(
        machine
            .command(&["login"])
            .env("LEASEHOLD_KEY", server.agent_key()),
    )
    .exits(2);
    login().exits(0);
    assert_eq!(machine.info()["url"], server.url());
    let other = machine.cli_in(&machine.repository("blog"), &["info", "--json"]);
    assert_ne!(other.json()["url"], server.url());
    machine.cli(&["logout"]).exits(0);
    machine.cli(&["claims"]).exits(5);
}

#[test]
fn status_has_who_works_who_waits_what_conflicts_and_what_to_do() {
    let sandbox = Sandbox::new();
    commit(&sandbox.checkout, "cart.rs", "total\n");
    let tax = sandbox.worktree("tax");
    write(&tax, "cart.rs", "taxed\n");
    write(&sandbox.checkout, "cart.rs", "discounted\n");
    sandbox
        .cli_in(&tax, &["claim", "tax.rs", "-m", "add tax", "--agent", "bo"])
        .exits(0);
    sandbox.cli_in(&tax, &["conflicts"]);
    sandbox
        .cli(&["send", "human", "May I?", "--agent", "cy"])
        .exits(0);
    let mut shim = sandbox.shim();
    shim.begin_wait("cy", "tax.rs");
    sandbox.await_waiters(1);
    let view = sandbox.cli(&["status"]).exits(0).stdout;
    let words = Vec::from_iter(view.split_whitespace()).join(" ");
    for part in [
        "branch main",
        "bo tax tax.rs",
        "add tax",
        "cy tax.rs",
        "- cart.rs line 1",
        "`leasehold questions`",
        "`leasehold conflicts --diff`",
    ] {
        assert!(words.contains(part), "{part} in {view}");
    }
}

#[test]
fn status_counts_the_locks_of_every_scope() {
    let sandbox = Sandbox::new();
    sandbox
        .cli(&["claim", "--lock", "port", "--scope", "machine"])
        .exits(0);
    let view = sandbox.cli(&["status"]).exits(0).stdout;
    assert!(
        view.contains("leases   1\npaths    1\nagents   1"),
        "{view}"
    );
}

#[test]
fn only_a_terminal_gets_colour_relative_times_and_progress() {
    if !has_terminal() {
        return;
    }
    let sandbox = Sandbox::new();
    let seen = |line: &str| Finished::of(&mut sandbox.at_terminal(line)).stdout;
    let granted = seen("leasehold claim a.rs");
    assert!(
        granted.contains("\x1b[32mok") && granted.contains("for 10m"),
        "{granted}"
    );
    let plain = seen("sleep 1; NO_COLOR=1 leasehold log");
    assert!(
        !plain.contains('\x1b') && plain.contains("s ago"),
        "{plain}"
    );
    let piped = seen("leasehold log | cat");
    assert!(!piped.contains('\x1b') && piped.contains("Z  "), "{piped}");
    assert!(!seen("leasehold log --json").contains('\x1b'));
    assert!(seen("leasehold export ../backup.jsonl").contains("Saving…"));
    assert!(
        !sandbox
            .cli(&["export", "../backup.jsonl"])
            .exits(0)
            .stderr
            .contains("Saving")
    );
}
