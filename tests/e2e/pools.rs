//! Pools, scopes, numbers and the rules for commands, across repositories.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::support::*;

const SETTINGS: &str = r#"
[pools]
ports = { members = "3000-3002", scope = "machine", variable = "PORT" }
tests = { slots = 2, scope = "machine", variable = "SLOT" }

[[commands]]
match = ["cargo test", "sleep 77"]
pool = "tests"

[[commands]]
match = "kubectl apply"
lock = "staging"
scope = "tenant"

[[commands]]
match = "npm run dev"
pool = "ports"
"#;

/// A sandbox, and a second repository on its machine.
fn two_repositories() -> (Sandbox, std::path::PathBuf) {
    let sandbox = Sandbox::new();
    let blog = sandbox.repository("blog");
    for root in [&sandbox.checkout, &blog] {
        commit(root, ".leasehold.toml", SETTINGS);
    }
    (sandbox, blog)
}

fn held(sandbox: &Sandbox, directory: &Path) -> Vec<String> {
    let listing = sandbox.cli_in(directory, &["claims", "--json"]).json();
    let row = |row: &Value| {
        format!(
            "{} {}",
            row["scope"].as_str().unwrap_or("project"),
            row["locks"]
        )
    };
    listing["claims"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect()
}

#[test]
fn six_agents_in_two_repositories_share_three_ports_and_two_slots() {
    let (sandbox, blog) = two_repositories();
    sandbox.info();
    // Each holds a port while it queues for a slot. A second holder of either fails to make its folder.
    let script = r#"set -e; cd "$BASE"; mkdir "port-$PORT"; echo "$PORT $LEASEHOLD_CHOSEN" >> ports
        until [ "$(wc -l < ports)" -ge 3 ]; do sleep 0.05; done
        cd "$OLDPWD"; "$L" run --pool tests -- sh -ec 'cd "$BASE"; mkdir "slot-$SLOT"; echo "$SLOT" >> slots
            until [ "$(wc -l < slots)" -ge 2 ]; do sleep 0.05; done; rmdir "slot-$SLOT"'
        rmdir "$BASE/port-$PORT""#;
    let agents = (0..6).map(|number| {
        let agent = format!("agent-{number}");
        let mut run = sandbox.command(&[
            "run", "--agent", &agent, "--pool", "ports", "--", "sh", "-c", script,
        ]);
        run.current_dir([&sandbox.checkout, &blog][number % 2]);
        run.env("BASE", &sandbox.base)
            .env("L", &sandbox.binary)
            .spawn()
            .unwrap()
    });
    for mut agent in Vec::from_iter(agents) {
        assert!(agent.wait().unwrap().success());
    }
    let used = |file: &str| {
        let lines = fs::read_to_string(sandbox.base.join(file)).unwrap();
        assert_eq!(lines.lines().count(), 6);
        BTreeSet::from_iter(lines.lines().map(str::to_owned))
    };
    assert_eq!(
        Vec::from_iter(used("ports")),
        ["3000 3000", "3001 3001", "3002 3002"]
    );
    assert_eq!(Vec::from_iter(used("slots")), ["1", "2"]);
    assert!(held(&sandbox, &blog).is_empty());
}

#[test]
fn a_checkout_gets_its_last_member_again_and_another_machine_has_its_own_pool() {
    let (sandbox, blog) = two_repositories();
    let take = |directory: &Path, machine: &str| {
        let mut claim = sandbox.command(&["claim", "--pool", "Ports", "--json"]);
        claim
            .current_dir(directory)
            .env("LEASEHOLD_MACHINE", machine);
        Finished::of(&mut claim).exits(0).json()["chosen"].clone()
    };
    assert_eq!(take(&sandbox.checkout, ""), json!(["3000"]));
    assert_eq!(take(&blog, ""), json!(["3001"]));
    assert_eq!(take(&blog, "laptop"), json!(["3000"]));
    for root in [&sandbox.checkout, &blog] {
        sandbox.cli_in(root, &["release"]).exits(0);
    }
    assert_eq!(take(&blog, ""), json!(["3001"]));
}

#[test]
fn release_renewal_listings_and_losses_cover_every_scope() {
    let (sandbox, blog) = two_repositories();
    let mut shim = sandbox.shim_with(&[("LEASEHOLD_AGENT", "ana")]);
    shim.call("claim", json!({"paths": ["a.rs"]})).ok();
    shim.call("claim", json!({"pool": "tests"}))
        .is(json!({"scope": "machine", "chosen": ["1"]}));
    let staging = shim
        .call("claim", json!({"locks": ["staging"], "scope": "tenant"}))
        .ok();
    assert_eq!(
        held(&sandbox, &blog),
        [r#"machine ["tests"]"#, r#"tenant ["staging"]"#]
    );
    shim.call("renew", json!({})).is(json!({"count": 3}));
    shim.call("claims_list", json!({})).is(json!({"total": 3}));

    let id = staging["claim_id"].as_str().unwrap();
    sandbox
        .cli_in(&blog, &["break", id, "-m", "my turn"])
        .exits(0);
    let lost = json!([{"lock": "staging", "scope": "tenant", "reason": "my turn"}]);
    shim.call("status", json!({})).is(json!({"lost": lost}));
    assert!(shim.call("status", json!({}))["lost"].is_null());

    shim.call("release", json!({"locks": ["tests"]}))
        .is(json!({"released_locks": ["tests"]}));
    shim.call("claim", json!({"pool": "ports", "count": 2}))
        .ok();
    let all = json!({"released": ["a.rs"], "released_locks": ["3000", "3001"], "count": 3});
    shim.call("release", json!({})).is(all);
    assert!(held(&sandbox, &blog).is_empty());
}

#[test]
fn a_remote_agent_with_a_key_for_one_project_reaches_the_tenants_locks() {
    let (sandbox, blog) = two_repositories();
    let (_, key) = sandbox.key("default", "ci", "agent", &["--project", "site"]);
    let call = |tool: &str, arguments: Value| {
        let params = json!({"name": tool, "arguments": arguments});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let (_, reply) = sandbox.with_key(&key, "POST", "/mcp?project=site&agent=ci", &request);
        reply["result"]["structuredContent"].clone()
    };
    call("claim", json!({"locks": ["staging"], "scope": "tenant"})).ok();
    call("claim", json!({"locks": ["x"], "scope": "machine"})).is(json!({"field": "scope"}));
    call("claim", json!({"pool": "ports"})).is(json!({"field": "pool"}));
    sandbox
        .cli_in(&blog, &["claim", "--lock", "staging", "--scope", "tenant"])
        .exits(1);
    call("renew", json!({})).is(json!({"status": "ok", "count": 1}));
    call("release", json!({})).is(json!({"released_locks": ["staging"]}));
}

#[test]
fn a_claim_that_mixes_scopes_or_a_faulty_pool_says_what_to_do() {
    let (sandbox, _) = two_repositories();
    for (arguments, says) in [
        (&["a.rs", "--pool", "ports"][..], "one claim has one scope"),
        (
            &["--lock", "db", "--pool", "ports"],
            "one claim has one scope",
        ),
        (&["--lock", "tests"], "claim it as `pool`"),
        (&["--lock", "Staging"], "must be `tenant`"),
        (&["--any-of", "3000,4000"], "must be `machine`"),
        (&["--pool", "port"], "it has ports, tests"),
        (&["--any-of", "a,b", "--count", "3"], "`count` is from 1"),
    ] {
        let said = sandbox
            .cli(&[&["claim"], arguments].concat())
            .exits(2)
            .stderr;
        assert!(said.contains(says), "{said}");
    }
    for (settings, says) in BTreeMap::from([
        (
            "\n[pools]\nserver = { slots = 1 }",
            "line 3: \"server\" is a setting's name",
        ),
        (
            "[pools.a]\nmembers = \"9-1\"",
            "line 1: a pool has 1 to 256 members",
        ),
        (
            "[pools]\na = { slots = 1, variable = \"GIT_SSH_COMMAND\" }",
            "line 2: a pool cannot set",
        ),
        (
            "\n\n[[commands]]\nmatch = \"make\"\npool = \"b\"",
            "line 3: there is no pool \"b\"",
        ),
        (
            "[[commands]]\nmatch = \"make\"\nlock = \"b\"\nrun = \"rm\"",
            "line 4: unknown field `run`",
        ),
        (
            "[[commands]]\nmatch = \"a\"\nlock = \"a\"\n[[commands]]\nmatch = \"b\"",
            "line 4: a rule takes either",
        ),
    ]) {
        write(&sandbox.checkout, ".leasehold.toml", settings);
        let said = sandbox.cli(&["claim", "a.rs"]).exits(2).stderr;
        assert!(said.contains(says), "{said}");
    }
}

#[test]
fn a_run_borrows_the_slot_that_its_caller_holds() {
    let (sandbox, _) = two_repositories();
    let (binary, tests) = (
        sandbox.binary.to_str().unwrap(),
        ["run", "--pool", "tests", "--"],
    );
    sandbox
        .cli(&["claim", "--agent", "other", "--pool", "tests"])
        .exits(0);
    let nested = [&tests[..], &[binary], &tests, &["printenv", "SLOT"]].concat();
    assert_eq!(sandbox.cli(&nested).exits(0).stdout, "2\n");
}

#[test]
fn the_hook_holds_a_slot_while_a_command_runs_and_tells_how_to_queue() {
    let (sandbox, blog) = two_repositories();
    let [a, b] = ["a", "b"].map(|id| sandbox.conversation(&sandbox.checkout, id));
    let c = sandbox.conversation(&blog, "c");
    let line = "cd . && cargo --locked test -p api | tail";
    assert!(!a.begins_line(line).is_refused && !b.begins_line("cargo test").is_refused);
    assert!(!c.begins_line("cargo build").is_refused);
    assert!(
        !c.begins_line("leasehold run --pool tests -- sh -c 'cargo test'")
            .is_refused
    );
    let refusal = c.begins_line("kubectl apply -f x && cargo test");
    assert!(refusal.is_refused && refusal.said.contains("leasehold run --pool tests --"));
    assert_eq!(held(&sandbox, &blog), [r#"machine ["tests"]"#; 2]);

    // It does as it was told: it queues with the tool, and then runs the command again.
    let told = &refusal.said[refusal.said.find('{').unwrap()..=refusal.said.rfind('}').unwrap()];
    a.finishes_line(line);
    let mut shim = Shim::start(sandbox.command(&["mcp"]).current_dir(&blog));
    c.call(&mut shim, "claim", serde_json::from_str(told).unwrap())
        .ok();
    assert!(!c.begins_line("cargo test").is_refused);
    c.finishes_line("cargo test");
    assert_eq!(held(&sandbox, &blog).len(), 1);
    // An interrupted command has no hook after it.
    b.end_turn();
    assert!(held(&sandbox, &blog).is_empty());
    assert!(
        a.begins_line("cargo test &")
            .said
            .contains("In the background")
    );
}

#[test]
fn a_command_is_told_its_member_and_an_agents_own_claim_outlasts_it() {
    let (sandbox, _) = two_repositories();
    let a = sandbox.conversation(&sandbox.checkout, "a");
    assert!(a.begins_line("npm run dev").said.contains("`PORT=3000`"));
    assert!(!a.begins_line("PORT=3000 npm run dev").is_refused);
    a.finishes_line("PORT=3000 npm run dev");
    assert!(held(&sandbox, &sandbox.checkout).is_empty());

    let mut shim = sandbox.shim();
    a.call(
        &mut shim,
        "claim",
        json!({"locks": ["staging"], "scope": "tenant"}),
    )
    .ok();
    assert!(!a.begins_line("kubectl apply").is_refused);
    a.finishes_line("kubectl apply");
    assert_eq!(held(&sandbox, &sandbox.checkout), [r#"tenant ["staging"]"#]);
    a.send("SessionEnd", "", Value::Null);
    assert!(held(&sandbox, &sandbox.checkout).is_empty());
}

#[test]
fn commands_side_by_side_keep_their_holds_apart() {
    let (sandbox, _) = two_repositories();
    let a = sandbox.conversation(&sandbox.checkout, "a");
    sandbox
        .cli(&["claim", "--lock", "3001", "--scope", "machine"])
        .exits(0);
    assert!(
        a.begins_line("PORT=3000 npm run dev; PORT=3001 npm run dev")
            .is_refused
    );
    a.end_turn();
    assert!(!a.begins_line("PORT=3000 npm run dev").is_refused);
    assert!(
        a.begins_line("npm run dev -- b")
            .said
            .contains("`PORT=3002`")
    );
    a.end_turn();
    sandbox.cli(&["release"]).exits(0);

    for _ in 0..2 {
        assert!(!a.begins_line("kubectl apply").is_refused);
    }
    for left in [1, 0] {
        a.finishes_line("kubectl apply");
        assert_eq!(held(&sandbox, &sandbox.checkout).len(), left);
    }
}

#[test]
fn a_claim_made_after_a_refusal_was_dealt_with_is_the_agents_own() {
    let (sandbox, _) = two_repositories();
    let a = sandbox.conversation(&sandbox.checkout, "a");
    sandbox
        .cli(&["claim", "--lock", "staging", "--scope", "tenant"])
        .exits(0);
    assert!(a.begins_line("kubectl apply").is_refused);
    sandbox.cli(&["release"]).exits(0);
    assert!(
        !a.begins_line("leasehold run --lock staging --scope tenant -- kubectl apply")
            .is_refused
    );
    let mut shim = sandbox.shim();
    a.call(
        &mut shim,
        "claim",
        json!({"locks": ["staging"], "scope": "tenant"}),
    )
    .ok();
    assert!(!a.begins_line("kubectl apply").is_refused);
    a.finishes_line("kubectl apply");
    assert_eq!(held(&sandbox, &sandbox.checkout).len(), 1);
}

#[test]
fn a_faulty_pool_turns_no_other_rule_off() {
    let (sandbox, blog) = two_repositories();
    sandbox
        .cli_in(&blog, &["claim", "--pool", "tests", "--count", "2"])
        .exits(0);
    let faulty = SETTINGS.replace(
        "[pools]",
        "offline = \"block\"\n[pools]\nbad = { slots = 0 }",
    );
    write(&sandbox.checkout, ".leasehold.toml", &faulty);
    let refusal = sandbox
        .conversation(&sandbox.checkout, "a")
        .begins_line("cargo test");
    assert!(
        refusal.is_refused && refusal.said.contains("the pool \"tests\""),
        "{}",
        refusal.said
    );
}

#[test]
fn a_long_commands_slot_is_renewed_with_no_hook_running() {
    let (sandbox, _) = two_repositories();
    let a = sandbox.conversation(&sandbox.checkout, "a");
    assert!(!a.begins_line("sleep 77").is_refused);
    let mut command = sandbox.program("sleep").arg("77").spawn().unwrap();
    let deadline = || sandbox.cli(&["claims", "--json"]).json()["claims"][0]["expires_at"].clone();
    let first = millis(&deadline());
    eventually("the lease is renewed", || millis(&deadline()) > first);
    command.kill().unwrap();
    command.wait().unwrap();
}

#[test]
fn numbers_are_never_repeated_across_agents_a_crash_and_a_backup() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox
            .cli(&["next", "adr", "--at-least", "7"])
            .exits(0)
            .stdout,
        "7\n"
    );
    let numbers = std::thread::scope(|scope| {
        let next = || {
            sandbox
                .cli(&["next", "adr"])
                .exits(0)
                .stdout
                .trim()
                .parse::<u64>()
                .unwrap()
        };
        let takers = Vec::from_iter((0..8).map(|_| scope.spawn(next)));
        BTreeSet::from_iter(takers.into_iter().map(|taker| taker.join().unwrap()))
    });
    assert_eq!(numbers, BTreeSet::from_iter(8..16));
    let keyed = ["next", "adr", "--request-id", "job-1"];
    assert_eq!(sandbox.cli(&keyed).stdout, "16\n");
    sandbox.kill_server();
    assert_eq!(sandbox.cli(&keyed).stdout, "16\n");
    let (file, other) = (sandbox.base.join("backup"), Sandbox::new());
    sandbox.cli(&["export", file.to_str().unwrap()]).exits(0);
    let project = sandbox.info()["project"].as_str().unwrap().to_owned();
    let there = |arguments: &[&str]| {
        Finished::of(other.command(arguments).env("LEASEHOLD_PROJECT", &project))
    };
    there(&["import", file.to_str().unwrap()]).exits(0);
    assert_eq!(there(&["next", "adr"]).stdout, "17\n");
}
