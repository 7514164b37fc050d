//! An operator's work: backups of a whole server, its root secret, restarts, metrics and its checks.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use leasehold_api::key::{Identity, Role};
use rustix::process::Signal;

use crate::support::*;

fn tool(server: &Sandbox, key: &str, tool: &str, mut arguments: Value) -> Value {
    arguments["agent"] = "a".into();
    server
        .with_key(
            key,
            "POST",
            &format!("/v1/projects/shop/tools/{tool}"),
            &arguments,
        )
        .1
}

#[test]
fn a_destroyed_server_is_restored_with_its_keys_still_working() {
    let server = Sandbox::new();
    server.admin(&["tenant", "create", "acme", "--max-keys", "7"]);
    let [ana, gone] = ["ana", "gone"].map(|name| server.key("acme", name, "agent", &[]).1);
    let (_, own) = server.key("default", "own", "agent", &[]);
    server.admin(&["key", "revoke", "gone", "--tenant", "acme"]);
    let fence = tool(&server, &ana, "claim", json!({"paths": ["a.rs"]})).ok()["fence"].as_u64();
    tool(&server, &ana, "task_create", json!({"title": "Ship it"})).ok();
    tool(&server, &ana, "sequence_next", json!({"name": "adr"})).is(json!({"number": 1}));
    tool(&server, &own, "task_create", json!({"title": "Own"})).ok();

    let (file, secret) = (
        server.base.join("backup"),
        server.local().root_secret().unwrap(),
    );
    let path = file.to_str().unwrap();
    server
        .admin(&["backup", path])
        .is(json!({"tenants": 2, "keys": 2, "projects": 2}));
    let text = fs::read_to_string(&file).unwrap();
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(!text.contains(&secret) && !text.contains("lh1."));
    server.cli(&["stop"]).exits(0);
    fs::remove_dir_all(&server.home).unwrap();

    let cut = server.base.join("cut");
    fs::write(&cut, text.replace("Ship it", "Sink it")).unwrap();
    server
        .cli(&["admin", "restore", cut.to_str().unwrap()])
        .exits(2);
    let restored = json!({"keys": [{"name": "own"}, {"name": "ana"}], "projects": 2, "margin": 100, "lacks_secret": true});
    server.admin(&["restore", path]).is(restored);
    tool(&server, &ana, "status", json!({})).has_status("denied");
    fs::write(
        server.home.join("local/previous.secrets"),
        format!("{secret}\r\n"),
    )
    .unwrap();
    server.cli(&["stop"]).exits(0);

    tool(&server, &gone, "status", json!({})).has_status("denied");
    tool(&server, &ana, "claims_list", json!({"all": true})).is(json!({"total": 0}));
    tool(&server, &ana, "task_list", json!({})).is(json!({"tasks": [{"title": "Ship it"}]}));
    tool(&server, &own, "task_list", json!({})).is(json!({"tasks": [{"title": "Own"}]}));
    tool(&server, &ana, "sequence_next", json!({"name": "adr"})).is(json!({"number": 102}));
    assert!(
        tool(&server, &ana, "claim", json!({"paths": ["a.rs"]})).ok()["fence"].as_u64() > fence
    );
    let shown = server.admin(&["tenant", "show", "--tenant", "acme"]);
    shown.is(json!({"tenant": {"quotas": {"keys": 7, "projects": 1000}}}));
}

#[test]
fn a_restore_over_data_needs_a_yes_and_takes_nothing_back() {
    let server = Sandbox::new();
    server.admin(&["tenant", "create", "acme"]);
    let (_, key) = server.key("acme", "lead", "admin", &[]);
    let (_, leaver) = server.key("acme", "leaver", "agent", &[]);
    let lead = Sandbox::new().using(&server.url(), &key);
    let call = |name, arguments| tool(&server, &key, name, arguments);
    call("task_create", json!({"title": "Before"})).ok();
    call("sequence_next", json!({"name": "adr"})).ok();
    lead.admin(&["backup", "../backup"])
        .is(json!({"tenants": 1}));

    lead.admin(&["key", "revoke", "leaver"]);
    call("task_create", json!({"title": "After"})).ok();
    call("sequence_next", json!({"name": "adr", "at_least": 500})).ok();
    let held = call("claim", json!({"paths": ["a.rs"]})).ok();
    let seq = call("status", json!({}))["seq"].as_u64();
    assert!(
        lead.cli(&["admin", "restore", "../backup"])
            .exits(1)
            .stderr
            .contains("--yes")
    );
    call("task_list", json!({})).is(json!({"count": 2}));

    lead.admin(&["restore", "../backup", "--yes", "--margin", "10"])
        .is(json!({"keys": []}));
    server.kill_server();
    call("task_list", json!({})).is(json!({"tasks": [{"title": "Before"}]}));
    call("sequence_next", json!({"name": "adr"})).is(json!({"number": 511}));
    call("claim_check", json!({"claim_id": held["claim_id"]})).ok();
    assert!(call("status", json!({}))["seq"].as_u64() > seq);
    tool(&server, &leaver, "status", json!({})).has_status("denied");
}

#[test]
fn a_new_root_secret_keeps_stored_keys_and_the_old_one_can_forge_none() {
    let server = Sandbox::new();
    let serve = Daemon::start(&mut server.command(&["serve"]));
    let (_, key) = server.key("default", "ana", "agent", &[]);
    let old = server.local().root_secret().unwrap();
    server.admin(&["rotate-secret"]);
    await_next_server(&server, &serve);

    tool(&server, &key, "claim", json!({"paths": ["a.rs"]})).ok();
    let promoted = Identity {
        role: Role::Admin,
        ..Identity::verify(&old, &key).unwrap()
    };
    for forged in [
        old.clone(),
        Identity::named("x", Role::Admin).sign(&old),
        promoted.sign(&old),
    ] {
        assert_eq!(
            server.with_key(&forged, "GET", "/v1/keys", &Value::Null).0,
            401
        );
        tool(&server, &forged, "status", json!({})).has_status("denied");
    }
    server.cli(&["claim", "b.rs"]).exits(0);
}

/// Waits until `serve` has started another workerd, on the same port.
fn await_next_server(server: &Sandbox, serve: &Daemon) {
    eventually("workerd is back", || {
        let running = server.local().find().unwrap();
        running.is_some_and(|it| it.pid != serve.first["runtime_pid"] && it.url() == serve.url())
    });
}

#[test]
fn serve_takes_over_from_a_background_server_and_restarts_a_dead_one() {
    let server = Sandbox::new();
    server.admin(&["tenant", "list"]);
    server.cli(&["claim", "a.rs"]).exits(0);
    let mut serve = Daemon::start(&mut server.command(&["serve"]));
    signal(
        serve.first["runtime_pid"].as_u64().unwrap() as u32,
        Signal::KILL,
    );
    await_next_server(&server, &serve);
    server.cli(&["claim", "a.rs", "--agent", "other"]).exits(1);
    server.cli(&["stop"]).exits(0);
    assert_eq!(serve.process.wait().unwrap().code(), Some(5));
}

#[test]
fn metrics_count_leases_and_pass_promtool() {
    let server = Sandbox::new();
    server.admin(&["tenant", "create", "acme"]);
    let (_, key) = server.key("acme", "ana", "agent", &[]);
    let claim = json!({"agent": "a", "paths": ["a.rs"]});
    server
        .with_key(&key, "POST", "/v1/projects/a%22b/tools/claim", &claim)
        .1
        .ok();
    let root = server.local().root_secret().unwrap();
    let (_, text) = server.with_key(&root, "GET", "/metrics?tenant=acme", &Value::Null);
    let text = text.as_str().unwrap();
    for line in [
        r#"leasehold_leases{tenant="acme",project="a\"b"} 1"#,
        r#"leasehold_keys{tenant="acme",role="agent"} 1"#,
        r#"leasehold_device_leases{tenant="acme"} 0"#,
    ] {
        assert!(text.lines().any(|it| it == line), "{text}");
    }
    if has_programs("promtool --version") {
        write(&server.checkout, "metrics", text);
        Finished::of(
            server
                .program("sh")
                .args(["-c", "promtool check metrics < metrics"]),
        )
        .exits(0);
    }
}

#[test]
fn doctor_tests_the_server_itself_and_leaves_nothing_behind() {
    let server = Sandbox::new();
    let ok = |name| json!({"name": name, "health": "ok"});
    let checks = ["alarm", "abandoned wait", "slow reply", "hibernation"].map(ok);
    server
        .cli(&["doctor", "--server", "--json"])
        .exits(0)
        .json()
        .is(json!({"checks": checks}));
    server
        .admin(&["project", "list"])
        .is(json!({"projects": []}));
}

#[test]
fn doctor_finds_a_proxy_that_passes_no_sockets() {
    let server = Sandbox::new();
    let proxy = Proxy::to(&server);
    proxy
        .state
        .refuse_sockets
        .store(true, std::sync::atomic::Ordering::SeqCst);
    let mut doctor = server.command(&["doctor", "--server", "--json"]);
    let report = Finished::of(doctor.envs(proxy.variables())).exits(5).json();
    report.is(json!({"message": "Broken: alarm, hibernation."}));
}
