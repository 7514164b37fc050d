//! The subcommands that people type.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::*;

#[test]
fn exit_codes_follow_the_status() {
    let sandbox = Sandbox::new();
    let held = sandbox
        .cli(&["claim", "a.rs", "--lock", "db", "--json"])
        .exits(0)
        .json();
    sandbox.cli(&["renew"]).exits(0);
    sandbox
        .cli(&[
            "check",
            held["claim_id"].as_str().unwrap(),
            "--fence",
            &held["fence"].to_string(),
        ])
        .exits(0);
    assert!(
        sandbox
            .cli(&["claim", "a.rs", "--agent", "bo"])
            .exits(1)
            .stderr
            .contains("--wait")
    );
    sandbox.cli(&["claim", "../outside"]).exits(2);
    sandbox
        .cli(&["call", "claim", "{nonsense"])
        .exits(2)
        .json()
        .has_status("invalid");
    sandbox.cli(&["release", "never.rs"]).exits(3);
    sandbox
        .cli(&[
            "call",
            "claim_break",
            &json!({"claim_id": held["claim_id"], "reason": "r"}).to_string(),
        ])
        .exits(4);
    Finished::of(
        sandbox
            .command(&["status"])
            .env("LEASEHOLD_URL", sandbox.url()),
    )
    .exits(5);
    assert_eq!(
        sandbox.cli(&["release"]).exits(0).stdout,
        "ok: released a.rs, lock db.\n"
    );
}

#[test]
fn paths_start_at_the_working_directory_and_the_name_stays() {
    let sandbox = Sandbox::new();
    let src = sandbox.checkout.join("src");
    fs::create_dir(&src).unwrap();
    let claimed = Finished::of(
        sandbox
            .command(&["claim", "a.rs#Foo", "../b.rs", "*.sql", "--json"])
            .current_dir(src),
    );
    claimed
        .json()
        .is(json!({"new_paths": ["src/a.rs#Foo", "b.rs", "src/*.sql"]}));
    sandbox.cli(&["release", "b.rs"]).exits(0);
    let odd = sandbox.repository("x.y,z.w#v");
    Finished::of(
        sandbox
            .command(&["claim", "f.rs", r#"["g.rs"]"#, "--json"])
            .current_dir(odd),
    )
    .json()
    .is(json!({"new_paths": ["f.rs", "g.rs"]}));
}

#[test]
fn tables_show_users_text_as_text() {
    let sandbox = Sandbox::new();
    sandbox
        .cli(&[
            "claim",
            "a.rs",
            "--agent",
            "ada",
            "-m",
            "red \u{1b}[31m\nnext",
        ])
        .exits(0);
    for command in ["claims", "log"] {
        let table = sandbox.cli(&[command]).exits(0).stdout;
        assert!(
            table.contains("ada")
                && table.contains(r"red \u{1b}[31m\nnext")
                && table.lines().count() == 2,
            "{table}"
        );
    }
    assert!(sandbox.cli(&["status"]).exits(0).stdout.contains("ada"));
}

#[test]
fn claim_wait_shows_its_position_and_blocks_until_granted() {
    let sandbox = Sandbox::new();
    sandbox.cli(&["claim", "x", "--agent", "a"]).exits(0);
    sandbox
        .cli(&["claim", "x", "--agent", "impatient", "--wait=1"])
        .exits(1);
    sandbox
        .cli(&["claim", "x", "--agent", "impatient", "--wait", "1"])
        .exits(1);
    assert_eq!(sandbox.waiters().len(), 0);
    let mut waiter = sandbox
        .command(&["claim", "--wait", "x", "--agent", "b"])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(waiter.stderr.take().unwrap()).lines();
    assert!(said.next().unwrap().unwrap().contains("number 1"));
    sandbox.cli(&["release", "--agent", "a"]).exits(0);
    assert!(waiter.wait().unwrap().success());
    assert_eq!(
        sandbox.cli(&["release", "--agent", "b"]).stdout,
        "ok: released x.\n"
    );
}

#[test]
fn watch_streams_each_event_once_across_a_restart() {
    let sandbox = Sandbox::new();
    let mut watch = sandbox
        .command(&["watch", "--json"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(watch.stderr.take().unwrap()).lines();
    said.next().unwrap().unwrap();
    let mut events = BufReader::new(watch.stdout.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    sandbox.cli(&["claim", "x", "--agent", "a"]).exits(0);
    let mut seen = vec![events.next().unwrap()];
    sandbox.kill_server();
    sandbox.cli(&["release", "--agent", "a"]).exits(0);
    sandbox
        .cli(&["claim", "y", "--agent", "a", "--ttl", "1"])
        .exits(0);
    seen.extend(events.take(3));
    watch.kill().unwrap();
    watch.wait().unwrap();
    json!(seen).is(json!([{"event": "granted"}, {"event": "released"}, {"event": "granted"}, {"event": "expired", "paths": ["y"]}]));
}

#[test]
fn bundle_writes_the_modules_that_the_local_server_runs() {
    let sandbox = Sandbox::new();
    sandbox.info();
    sandbox.cli(&["bundle", "out"]).exits(0);
    let wasm =
        |folder: std::path::PathBuf| fs::read(folder.join("worker/leasehold_bg.wasm")).unwrap();
    assert!(wasm(sandbox.checkout.join("out")) == wasm(sandbox.home.join("local")));
    let config = fs::read_to_string(sandbox.checkout.join("out/wrangler.toml")).unwrap();
    assert!(config.contains(r#"main = "worker/entry.js""#) && !config.contains("[build]"));
}
