//! Callers that hold a lock, have no network of their own, or may not write to the home folder.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::process::Command;

use crate::support::*;

const READ_ONLY_HOME: &str = r#"mount --bind -o ro "$LEASEHOLD_HOME" "$LEASEHOLD_HOME""#;

/// Runs a script in new namespaces. `$L` is the binary.
pub fn unshared(sandbox: &Sandbox, flags: &str, script: &str) -> Finished {
    let mut unshare = sandbox.program("unshare");
    unshare.args([flags, "sh", "-ec", script]);
    Finished::of(unshare.env("L", &sandbox.binary))
}

pub fn has_namespaces() -> bool {
    let probe = Command::new("unshare")
        .args(["-rmnpf", "ip", "link", "set", "lo", "up"])
        .status();
    let has_them = probe.is_ok_and(|status| status.success());
    if !has_them {
        eprintln!("SKIPPED: this needs `ip`, and an `unshare` that may make namespaces");
    }
    has_them
}

#[test]
fn the_server_keeps_no_lock_of_the_command_that_started_it() {
    let sandbox = Sandbox::new();
    let lock = sandbox.base.join("lock");
    let mut flock = sandbox.program("flock");
    Finished::of(flock.arg(&lock).arg(&sandbox.binary).arg("claims")).exits(0);
    assert!(sandbox.local().find().unwrap().is_some());
    File::open(lock).unwrap().try_lock().unwrap();
}

#[test]
fn a_server_that_started_without_a_network_serves_callers_outside() {
    if !has_namespaces() {
        return;
    }
    let sandbox = Sandbox::new();
    unshared(
        &sandbox,
        "-rn",
        "ip link set lo up; $L claim --agent ana a.txt",
    )
    .exits(0);
    let refusal = sandbox.call("claim", json!({"paths": ["a.txt"]}));
    refusal.is(json!({"status": "conflict", "conflicts": [{"owner": "ana"}]}));
    let dashboard = sandbox.cli(&["dashboard", "--json"]).exits(5);
    assert!(dashboard.stdout.contains("leasehold stop"));
}

#[test]
fn a_sandbox_reaches_a_running_server_without_writing_and_is_named_when_it_cannot() {
    if !has_namespaces() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.cli(&["claim", "--agent", "bo", "b.txt"]).exits(0);
    let work =
        format!("{READ_ONLY_HOME}; $L claim a.txt; $L release; $L run --lock x -- $L claims");
    for flags in ["-rm", "-rmnpf"] {
        let listed = unshared(&sandbox, flags, &work).exits(0).stdout;
        assert!(listed.contains("b.txt"), "{listed}");
    }
    let stop = unshared(&sandbox, "-rpf", "$L stop").exits(5);
    assert!(stop.stderr.contains("another sandbox"), "{}", stop.stderr);

    let (url, key) = (sandbox.url(), sandbox.agent_key());
    let remote = format!("CODEX_SANDBOX=1 LEASEHOLD_URL={url} LEASEHOLD_KEY={key} $L claims");
    let cut_off = unshared(&sandbox, "-rn", &remote).exits(5);
    assert!(
        cut_off.stderr.contains("Codex's sandbox"),
        "{}",
        cut_off.stderr
    );

    sandbox.cli(&["stop"]).exits(0);
    let stopped = unshared(&sandbox, "-rm", &work).exits(5);
    assert!(stopped.stderr.contains("a sandbox"), "{}", stopped.stderr);
}
