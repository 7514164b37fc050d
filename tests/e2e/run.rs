//! `leasehold run`.

use std::fs;
use std::process::{Child, Command};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::process::Signal;

use crate::support::*;

/// Runs a shell that ignores SIGTERM and has a child of its own. Returns that child's pid too.
fn stubborn(sandbox: &Sandbox, run: &mut Command) -> (Child, u32) {
    let run = run
        .args([
            "--",
            "sh",
            "-c",
            "trap '' TERM; sleep 300 & echo $! > pid.new; mv pid.new pid; wait",
        ])
        .spawn()
        .unwrap();
    let file = sandbox.checkout.join("pid");
    eventually("the command runs", || file.exists());
    (
        run,
        fs::read_to_string(file).unwrap().trim().parse().unwrap(),
    )
}

fn only_lease(sandbox: &Sandbox) -> Value {
    sandbox
        .call("claims_list", json!({"all": true}))
        .is(json!({"total": 1}))["claims"][0]
        .clone()
}

#[test]
fn it_passes_the_fence_renews_releases_and_returns_the_exit_code() {
    let sandbox = Sandbox::new();
    let script = format!(
        "sleep 7; '{}' check $LEASEHOLD_CLAIM_ID --fence $LEASEHOLD_FENCE && exit 42",
        env!("CARGO_BIN_EXE_leasehold")
    );
    let finished = sandbox
        .cli(&[
            "run", "--lock", "deploy", "--path", "infra", "--ttl", "5", "--", "sh", "-c", &script,
        ])
        .exits(42);
    assert!(finished.stdout.contains("infra, lock deploy"));
    sandbox
        .cli(&["run", "--lock", "deploy", "--", "/no/such/program"])
        .exits(127);
    sandbox
        .call("claims_list", json!({"all": true}))
        .is(json!({"total": 0}));
    sandbox
        .cli(&["claim", "--agent", "bo", "--lock", "deploy"])
        .exits(0);
    sandbox
        .cli(&[
            "run", "--lock", "deploy", "--wait", "0", "--", "touch", "ran",
        ])
        .exits(125);
    assert!(!sandbox.checkout.join("ran").exists());
}

#[test]
fn runs_under_one_name_take_turns() {
    let sandbox = Sandbox::new();
    let arguments = [
        "run",
        "--agent",
        "ci",
        "--lock",
        "db",
        "--",
        "sh",
        "-c",
        "mkdir inside && sleep 0.2 && rmdir inside",
    ];
    let runs: Vec<Child> = (0..5)
        .map(|_| sandbox.command(&arguments).spawn().unwrap())
        .collect();
    for mut run in runs {
        assert!(run.wait().unwrap().success());
    }
}

/// Runs a script, in which `$L` is the binary.
fn script(sandbox: &Sandbox, text: &str) -> Finished {
    Finished::of(
        sandbox
            .program("sh")
            .args(["-ec", text])
            .env("L", &sandbox.binary),
    )
}

#[test]
fn nested_runs_borrow_the_outer_lease_one_at_a_time() {
    let sandbox = Sandbox::new();
    let write = |name: &str, text: &str| fs::write(sandbox.checkout.join(name), text).unwrap();
    write(
        "alone",
        "mkdir inside; sleep 0.3; rmdir inside; echo $LEASEHOLD_FENCE",
    );
    write("inner", "$L run --wait 30 --lock DB -- sh -e alone");
    write(
        "outer",
        "echo $LEASEHOLD_FENCE
         $L run --wait 30 --lock db --path src/a.rs -- sh -e inner & first=$!
         $L run --wait 30 --lock db -- sh -e alone
         wait $first
         $L check $LEASEHOLD_CLAIM_ID --fence $LEASEHOLD_FENCE > /dev/null",
    );
    let printed = script(&sandbox, "$L run --lock db --path src -- sh -e outer").exits(0);
    let fences: Vec<&str> = printed.stdout.lines().collect();
    assert_eq!(fences, [fences[0]; 3]);

    for (outer, inner) in [
        ("--path src/a.rs", "--path src"),
        ("--shared --lock db", "--lock db"),
    ] {
        let refused = script(
            &sandbox,
            &format!("$L run {outer} -- $L run {inner} -- true"),
        );
        assert!(
            refused
                .exits(125)
                .stderr
                .contains("the run around this one")
        );
    }
}

#[test]
fn a_run_borrows_its_callers_claim_renews_it_and_stops_when_it_ends() {
    let sandbox = Sandbox::new();
    let id = sandbox.call("claim", json!({"locks": ["db"], "ttl_secs": 6}))["claim_id"].clone();
    script(
        &sandbox,
        "$L run --wait 0 --lock db --lock other -- sleep 7",
    )
    .exits(0);
    only_lease(&sandbox).is(json!({"id": id, "locks": ["db"]}));
    script(&sandbox, "$L run --lock db -- sh -c '$L release; sleep 60'").exits(124);
}

#[test]
fn without_renewals_the_command_is_gone_before_the_lease_is() {
    let sandbox = Sandbox::new();
    let proxy = Proxy::to(&sandbox);
    let (mut run, grandchild) = stubborn(
        &sandbox,
        sandbox
            .command(&["run", "--lock", "db", "--ttl", "10"])
            .envs(proxy.variables()),
    );
    proxy.state.silent.store(true, SeqCst);
    let lease = only_lease(&sandbox);
    eventually("the command is stopped", || !is_alive(grandchild));
    assert!(
        (SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_millis() as u64)
            < millis(&lease["expires_at"])
    );
    assert_eq!(run.wait().unwrap().code(), Some(124));
}

#[test]
fn a_break_stops_the_command() {
    let sandbox = Sandbox::new();
    let (mut run, grandchild) = stubborn(
        &sandbox,
        &mut sandbox.command(&["run", "--lock", "db", "--ttl", "8"]),
    );
    sandbox
        .cli(&[
            "break",
            only_lease(&sandbox)["id"].as_str().unwrap(),
            "-m",
            "stuck",
        ])
        .exits(0);
    assert_eq!(run.wait().unwrap().code(), Some(124));
    eventually("its child is gone", || !is_alive(grandchild));
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_that_leaves_the_group_is_stopped_too_and_gets_time_to_clean_up() {
    let sandbox = Sandbox::new();
    fs::write(
        sandbox.checkout.join("kid"),
        "trap 'sleep 0.2; touch cleaned; exit' TERM; touch running; while :; do sleep 0.1; done",
    )
    .unwrap();
    let mut run = sandbox
        .command(&[
            "run",
            "--lock",
            "db",
            "--",
            "sh",
            "-c",
            "(setsid sh kid &); sleep 300",
        ])
        .spawn()
        .unwrap();
    eventually("the child runs", || {
        sandbox.checkout.join("running").exists()
    });
    signal(run.id(), Signal::TERM);
    run.wait().unwrap();
    assert!(sandbox.checkout.join("cleaned").exists());
}

#[test]
fn a_signal_stops_the_command_and_releases() {
    for sent in [Signal::TERM, Signal::QUIT] {
        let sandbox = Sandbox::new();
        let mut run = sandbox
            .command(&[
                "run",
                "--lock",
                "db",
                "--",
                "sh",
                "-c",
                "touch running; exec sleep 300",
            ])
            .spawn()
            .unwrap();
        eventually("the command runs", || {
            sandbox.checkout.join("running").exists()
        });
        signal(run.id(), sent);
        assert_eq!(run.wait().unwrap().code(), Some(143));
        sandbox
            .call("claims_list", json!({"all": true}))
            .is(json!({"total": 0}));
    }
}

#[test]
fn after_a_long_sleep_the_command_is_killed_with_no_grace_and_the_next_run_goes_on() {
    let sandbox = Sandbox::new();
    let script =
        "trap 'touch asked' TERM; echo $$ > pid.new; mv pid.new pid; while :; do sleep 0.1; done";
    let run = |more: &[&str]| {
        let arguments = [&["run", "--lock", "db", "--ttl", "15", "--"], more].concat();
        sandbox.command(&arguments).spawn().unwrap()
    };
    let mut holder = run(&["sh", "-c", script]);
    eventually("the command runs", || sandbox.checkout.join("pid").exists());
    let mut next = run(&["touch", "ran"]);
    sandbox.await_waiters(1);

    let server = sandbox.local().last_pid().unwrap();
    let sleepers = [holder.id(), next.id(), server];
    sleepers.iter().for_each(|pid| signal(*pid, Signal::STOP));
    // Longer than the lease, and than a round of waiting with all its patience.
    std::thread::sleep(std::time::Duration::from_secs(21));
    signal(holder.id(), Signal::CONT);
    signal(next.id(), Signal::CONT);
    assert_eq!(holder.wait().unwrap().code(), Some(124));
    assert!(!sandbox.checkout.join("asked").exists());
    signal(server, Signal::CONT);
    assert!(next.wait().unwrap().success());
    assert!(sandbox.checkout.join("ran").exists());
}
