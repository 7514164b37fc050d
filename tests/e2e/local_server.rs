//! Starting, replacing and stopping the local workerd.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use rustix::process::Signal;

use crate::support::*;

fn pid_of(info: &Value) -> u32 {
    info["runtime_pid"].as_u64().unwrap() as u32
}

fn serve(sandbox: &Sandbox) -> (Child, Value) {
    let mut serve = sandbox
        .command(&["serve", "--json"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(serve.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    (serve, serde_json::from_str(&line).unwrap())
}

#[test]
fn twenty_shims_starting_together_share_one_server() {
    let sandbox = Sandbox::new();
    let starts = sandbox.base.join("starts");
    let counting = sandbox.base.join("workerd");
    fs::write(
        &counting,
        format!(
            "#!/bin/sh\necho started >> '{}'\nexec '{}' \"$@\"\n",
            starts.display(),
            workerd().display()
        ),
    )
    .unwrap();
    fs::set_permissions(&counting, fs::Permissions::from_mode(0o755)).unwrap();
    let mut shims: Vec<Shim> = (0..20)
        .map(|_| sandbox.shim_with(&[("LEASEHOLD_WORKERD", counting.to_str().unwrap())]))
        .collect();
    let calls: Vec<u64> = shims
        .iter_mut()
        .map(|shim| shim.begin("claim", json!({"paths": ["x"]})))
        .collect();
    let statuses: Vec<Value> = shims
        .iter_mut()
        .zip(calls)
        .map(|(shim, call)| shim.finish(call)["status"].clone())
        .collect();
    let count = |status: &str| statuses.iter().filter(|other| **other == status).count();
    assert_eq!((count("ok"), count("conflict")), (1, 19));
    assert_eq!(fs::read_to_string(starts).unwrap(), "started\n");
}

#[test]
fn it_listens_on_loopback_and_keeps_its_keys_private() {
    let sandbox = Sandbox::new();
    let info = sandbox.info();
    assert!(
        info["url"]
            .as_str()
            .unwrap()
            .starts_with("http://127.0.0.1:")
    );
    for file in [
        info["key_file"].as_str().unwrap().into(),
        sandbox.home.join("local/root.secret"),
    ] {
        assert_eq!(
            fs::metadata(&file).unwrap().permissions().mode() & 0o777,
            0o600
        );
        assert!(
            !info
                .to_string()
                .contains(fs::read_to_string(file).unwrap().trim())
        );
    }
}

#[test]
fn stop_ends_the_server_and_keeps_its_leases() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    shim.claim("a", "x").ok();
    let before = sandbox.info();
    sandbox
        .cli(&["stop", "--json"])
        .json()
        .is(json!({"stopped": true}));
    eventually("workerd is gone", || !is_alive(pid_of(&before)));
    // A connected shim starts it again for a call, and not before.
    std::thread::sleep(std::time::Duration::from_secs(2));
    sandbox
        .cli(&["stop", "--json"])
        .json()
        .is(json!({"stopped": false}));
    shim.claim("b", "x").has_status("conflict");
}

#[test]
fn a_newer_binary_replaces_the_server_and_an_older_one_does_not() {
    let sandbox = Sandbox::new();
    sandbox
        .call("claim", json!({"agent": "a", "paths": ["x"]}))
        .ok();
    let first = pid_of(&sandbox.info());
    let started_by = |version: u64| {
        let path = sandbox.home.join("local/server.json");
        let mut record: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        (record["digest"], record["build"]) = (json!("another"), json!([version, 0, 0, 0]));
        fs::write(path, record.to_string()).unwrap();
    };
    started_by(99);
    assert_eq!(pid_of(&sandbox.info()), first);
    started_by(0);
    assert_ne!(pid_of(&sandbox.info()), first);
    eventually("the old one is gone", || !is_alive(first));
    sandbox
        .call("claim", json!({"agent": "b", "paths": ["x"]}))
        .has_status("conflict");
}

#[test]
fn a_workerd_whose_parent_is_killed_still_holds_its_data() {
    let sandbox = Sandbox::new();
    let (mut parent, served) = serve(&sandbox);
    parent.kill().unwrap();
    parent.wait().unwrap();
    assert!(
        sandbox
            .cli(&["serve"])
            .exits(5)
            .stderr
            .contains("running already")
    );
    assert_eq!(pid_of(&sandbox.info()), pid_of(&served));
}

#[test]
fn serve_stops_its_workerd_on_a_signal() {
    let sandbox = Sandbox::new();
    let (mut parent, served) = serve(&sandbox);
    signal(parent.id(), Signal::TERM);
    assert_eq!(parent.wait().unwrap().code(), Some(0));
    eventually("workerd is gone", || !is_alive(pid_of(&served)));
}

#[test]
fn a_missing_runtime_is_unavailable_with_its_cause() {
    let sandbox = Sandbox::new();
    let message = |variables: &[(&str, &str)]| {
        sandbox
            .shim_with(variables)
            .claim("a", "x")
            .has_status("unavailable")["message"]
            .to_string()
    };
    assert!(message(&[("LEASEHOLD_WORKERD", "/no/such/workerd")]).contains("/no/such/workerd"));
    assert!(
        message(&[
            ("LEASEHOLD_WORKERD", ""),
            ("PATH", "/no/such/folder"),
            ("LEASEHOLD_PROJECT", "p")
        ])
        .contains("npm")
    );
}

#[test]
fn the_demo_installs_workerd_and_runs_its_story() {
    let sandbox = Sandbox::new();
    let demo = Finished::of(sandbox.command(&["demo"]).env_remove("LEASEHOLD_WORKERD")).exits(0);
    assert!(demo.stderr.contains("installing workerd"));
    assert!(
        demo.stderr.lines().all(|line| line.contains("workerd")),
        "{}",
        demo.stderr
    );
    for part in [
        "Leasehold stopped this command",
        "Restored cart.py",
        "CONFLICT in cart.py",
        "conflict:",
        "Waiting for you: bo",
        "LOST: your lease on src expired",
    ] {
        assert!(demo.stdout.contains(part), "{part} in {}", demo.stdout);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_server_gets_more_open_files_than_its_shell_and_a_command_does_not() {
    let sandbox = Sandbox::new();
    let script = r#"ulimit -Sn 256 && exec "$0" run --lock l -- sh -c 'ulimit -Sn'"#;
    let ran =
        Finished::of(
            sandbox
                .program("sh")
                .args(["-c", script, env!("CARGO_BIN_EXE_leasehold")]),
        )
        .exits(0);
    assert_eq!(ran.stdout.trim(), "256");
    let limits = fs::read_to_string(format!("/proc/{}/limits", pid_of(&sandbox.info()))).unwrap();
    let line = limits
        .lines()
        .find_map(|line| line.strip_prefix("Max open files"))
        .unwrap();
    assert!(
        line.split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            > 256,
        "{line}"
    );
}
