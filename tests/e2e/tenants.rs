//! Keys, quotas, usage and deletion.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use leasehold_api::key::Identity;
use tokio_tungstenite::tungstenite::stream::MaybeTlsStream;
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, WebSocket};

use crate::support::*;

fn acme(more: &[&str]) -> (Sandbox, String, String) {
    let sandbox = Sandbox::new();
    sandbox.admin(&[&["tenant", "create", "Acme"], more].concat());
    let (id, key) = sandbox.key("acme", "ci", "agent", &[]);
    (sandbox, id, key)
}

fn status(sandbox: &Sandbox, key: &str, project: &str) -> (u16, Value) {
    sandbox.with_key(
        key,
        "POST",
        &format!("/v1/projects/{project}/tools/status"),
        &Value::Null,
    )
}

fn claim(sandbox: &Sandbox, key: &str, project: &str, path: &str) -> (u16, Value) {
    let arguments = json!({"agent": "http", "paths": [path]});
    sandbox.with_key(
        key,
        "POST",
        &format!("/v1/projects/{project}/tools/claim"),
        &arguments,
    )
}

fn watch(sandbox: &Sandbox, key: &str, project: &str) -> WebSocket<MaybeTlsStream<TcpStream>> {
    let url = format!(
        "{}/v1/projects/{project}/socket",
        sandbox.url().replace("http", "ws")
    );
    let request =
        ClientRequestBuilder::new(url.parse().unwrap()).with_header("leasehold-watch", "now");
    tungstenite::connect(request.with_header("authorization", format!("Bearer {key}")))
        .unwrap()
        .0
}

#[test]
fn reading_and_watching_neither_create_a_project_nor_bring_one_back() {
    let (sandbox, _, key) = acme(&[]);
    let projects = || sandbox.admin(&["project", "list", "--tenant", "acme"])["projects"].clone();
    let mut shim = sandbox.shim_with(&[("LEASEHOLD_KEY", &key), ("LEASEHOLD_PROJECT", "p")]);
    let mut watcher = watch(&sandbox, &key, "p");
    shim.call("status", json!({})).is(json!({"claims": 0}));
    assert!(projects() == json!([]) && !sandbox.stored("projects").concat().contains("leases"));

    shim.claim("a", "x.rs").ok();
    assert!(watcher.read().unwrap().to_text().unwrap().contains("x.rs"));
    projects().is(json!([{"name": "p"}]));

    sandbox.admin(&["project", "delete", "p", "--tenant", "acme"]);
    let _reconnected = watch(&sandbox, &key, "p");
    shim.call("status", json!({})).is(json!({"claims": 0}));
    shim.close();
    assert_eq!(projects(), json!([]));
    eventually(
        "all three calls are billed, and the shim's look at the devices",
        || sandbox.admin(&["usage", "--tenant", "acme"])["days"][0]["calls"] == 4,
    );
}

/// The wait is over HTTP, so the object stays loaded, and only its alarm follows the revocation.
#[test]
fn an_expiry_brings_a_revoked_key_no_grant_and_no_event() {
    let (sandbox, id, doomed) = acme(&[]);
    let (_, key) = sandbox.key("acme", "holder", "agent", &[]);
    let tool = |key: &str, tool: &str, arguments| {
        sandbox
            .with_key(
                key,
                "POST",
                &format!("/v1/projects/p/tools/{tool}"),
                &arguments,
            )
            .1
    };
    tool(
        &key,
        "claim",
        json!({"agent": "a", "paths": ["x"], "ttl_secs": 40}),
    )
    .ok();
    let mut watcher = watch(&sandbox, &doomed, "p");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| {
            tool(
                &doomed,
                "claim",
                json!({"agent": "b", "paths": ["x"], "wait_secs": 80}),
            )
        });
        assert!(watcher.read().unwrap().is_text());
        // Past the report of that call, which would notice the revocation.
        eventually("both are billed", || {
            sandbox.admin(&["usage", "--tenant", "acme"])["days"][0]["calls"] == 2
        });
        sandbox.admin(&["key", "revoke", &id]);
        waiting.join().unwrap().has_status("denied");
    });
    assert!(watcher.read().unwrap().is_close());
    tool(
        &key,
        "claim",
        json!({"agent": "c", "paths": ["x"], "wait_secs": 30}),
    )
    .ok();
}

#[test]
fn a_revoked_key_loses_its_open_socket_and_a_rotated_one_keeps_its_leases() {
    let (sandbox, id, old) = acme(&[]);
    let mut shim = sandbox.shim_with(&[
        ("LEASEHOLD_KEY", &old),
        ("LEASEHOLD_TRANSPORT", "websocket"),
    ]);
    shim.claim("a", "x").ok();
    let (doomed_id, doomed) = sandbox.key("acme", "doomed", "agent", &[]);
    let mut waiter = sandbox.shim_with(&[("LEASEHOLD_KEY", &doomed)]);
    waiter.claim("b", "y").ok();
    let waiting = waiter.begin_wait("b", "x");
    let new = sandbox.admin(&["key", "rotate", &id]).is(json!({"id": id}))["key"]
        .as_str()
        .unwrap()
        .to_owned();
    sandbox.admin(&["key", "revoke", &doomed_id]);
    std::thread::sleep(Duration::from_millis(
        leasehold_api::admin::VERDICT_MS + 500,
    ));
    shim.claim("a", "z").has_status("denied");
    sandbox
        .shim_with(&[("LEASEHOLD_KEY", &new)])
        .release("a")
        .is(json!({"released": ["x"]}));
    waiter.finish(waiting).has_status("denied");

    let nonce = Identity::verify(&sandbox.local().root_secret().unwrap(), &new)
        .unwrap()
        .nonce
        .unwrap();
    let (stored, log) = (sandbox.stored("tenants").concat(), sandbox.server_log());
    assert!(stored.contains(&id) && log.contains("rotate_key"));
    assert!(
        [&new, &nonce]
            .iter()
            .all(|secret| !stored.contains(*secret) && !log.contains(*secret))
    );
}

#[test]
fn an_expired_key_is_refused() {
    let sandbox = Sandbox::new();
    let (_, key) = sandbox.key("default", "brief", "agent", &["--expires-in-days", "1"]);
    assert_eq!(status(&sandbox, &key, "p").0, 200);
    let secret = sandbox.local().root_secret().unwrap();
    let identity = Identity::verify(&secret, &key).unwrap();
    let aged = Identity {
        expires_at: identity.expires_at.map(|at| at - 24 * 3_600_000),
        ..identity
    }
    .sign(&secret);
    assert_eq!(status(&sandbox, &aged, "p").0, 401);
}

#[test]
fn quotas_refuse_with_a_retry_time_and_spare_other_tenants() {
    let (sandbox, _, key) = acme(&[
        "--max-projects",
        "2",
        "--max-keys",
        "1",
        "--calls-per-minute",
        "20",
    ]);
    assert_eq!(
        ["typo", "a"].map(|project| status(&sandbox, &key, project).0),
        [200, 200]
    );
    assert_eq!(
        ["a", "b", "c"].map(|project| claim(&sandbox, &key, project, "first").0),
        [200, 200, 429]
    );
    sandbox
        .cli(&[
            "admin", "key", "create", "--tenant", "acme", "--name", "second", "--json",
        ])
        .json()
        .is(json!({"retry_after_secs": "*"}));
    let mut shim = sandbox.shim_with(&[("LEASEHOLD_KEY", &key), ("LEASEHOLD_PROJECT", "a")]);
    let refusal = (0..100)
        .map(|_| shim.claim("a", "x"))
        .find(|result| result["status"] != "ok")
        .unwrap();
    refusal.is(json!({"status": "unavailable", "retry_after_secs": "*"}));
    shim.release("a").is(json!({"released": ["x"]}));
    assert_eq!(status(&sandbox, &sandbox.agent_key(), "a").0, 200);
    eventually("usage is counted", || {
        sandbox.admin(&["usage", "--tenant", "acme"])["days"][0]["refused"] == 2
    });
}

#[test]
fn over_the_rate_a_hook_is_still_stopped_at_a_held_file() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    shim.claim("other", "a.rs").ok();
    sandbox.admin(&["tenant", "set", "--calls-per-minute", "1"]);
    let mut renew = || shim.call("renew", json!({"agent": "other"}));
    eventually("even the extra allowance is used up", || {
        renew()["status"] == "unavailable"
    });
    let ana = sandbox.conversation(&sandbox.checkout, "one");
    assert!(ana.is_stopped("a.rs").contains("other"));
}

#[test]
fn a_report_that_fails_fails_no_call_and_is_sent_again() {
    let sandbox = Sandbox::with_faults();
    sandbox.arm("usage", 1);
    let key = sandbox.agent_key();
    for _ in 0..2 {
        status(&sandbox, &key, "p").1.ok();
    }
    eventually("both are counted", || {
        sandbox.admin(&["usage"])["days"][0]["calls"] == 2
    });
    assert_eq!(sandbox.arm("none", 0)["armed"]["usage"], 0);
}

#[test]
fn usage_counts_every_call_even_if_nothing_follows() {
    let (sandbox, _, key) = acme(&["--location", "weur"]);
    for project in ["a", "a", "b"] {
        status(&sandbox, &key, project).1.ok();
    }
    let calls = || {
        sandbox.admin(&["usage", "--tenant", "acme"])["days"]
            .as_array()
            .unwrap()
            .iter()
            .map(|day| day["calls"].as_u64().unwrap())
            .sum::<u64>()
    };
    eventually("all three are counted", || calls() == 3);
    sandbox
        .admin(&["tenant", "show", "--tenant", "acme"])
        .is(json!({"tenant": {"name": "acme", "location": "weur"}}));
}

#[test]
fn deletion_removes_the_data_and_the_keys_stay_dead() {
    let (sandbox, _, key) = acme(&[]);
    let claim = |project: &str| claim(&sandbox, &key, project, &format!("only-in-{project}.rs"));
    for number in 0..45 {
        claim(&format!("p{number}")).1.ok();
    }
    sandbox.admin(&["project", "delete", "p0", "--tenant", "acme"]);
    assert_eq!(
        sandbox.admin(&["project", "list", "--tenant", "acme"])["projects"]
            .as_array()
            .unwrap()
            .len(),
        44
    );
    let stored = sandbox.stored("projects").concat();
    assert!(stored.contains("only-in-p1.rs") && !stored.contains("only-in-p0.rs"));
    sandbox.admin(&["tenant", "delete", "acme"]);
    sandbox.admin(&["tenant", "create", "acme"]);
    assert_eq!(claim("p1").0, 401);
    assert!(
        !sandbox.stored("projects").concat().contains("only-in-")
            && !sandbox.stored("tenants").concat().contains("p44")
    );
}

#[test]
fn login_stores_a_key_that_a_named_server_then_uses() {
    let (server, _, key) = acme(&[]);
    let (laptop, url) = (Sandbox::new(), server.url());
    Finished::of(
        laptop
            .command(&["login", &url])
            .env("LEASEHOLD_KEY", "wrong"),
    )
    .exits(4);
    assert!(
        Finished::of(
            laptop
                .command(&["login", "http://leases.invalid"])
                .env("LEASEHOLD_KEY", &key)
        )
        .exits(5)
        .stderr
        .contains("--allow-http")
    );
    let said = Finished::of(
        laptop
            .command(&["login", &url, "--no-default"])
            .env("LEASEHOLD_KEY", &key),
    )
    .exits(0)
    .stdout;
    assert!(said.contains("agent of tenant acme") && !said.contains(&key));
    assert_eq!(
        laptop
            .home
            .join("logins.json")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    std::fs::write(
        laptop.checkout.join(".leasehold.toml"),
        format!("project = \"p\"\nserver = \"{url}/\"\n"),
    )
    .unwrap();
    laptop.shim().claim("a", "x").ok();
    status(&server, &key, "p").1.is(json!({"claims": 1}));
    laptop.cli(&["logout", &url]).exits(0);
    laptop.shim().claim("a", "y").has_status("unavailable");
    assert!(laptop.local().find().unwrap().is_none());
}

#[test]
fn a_key_is_found_by_its_name_and_a_garbled_name_is_refused() {
    let (sandbox, id, key) = acme(&[]);
    let (own, _) = sandbox.key("default", "night-build", "agent", &[]);
    sandbox
        .admin(&["key", "rotate", "night-build"])
        .is(json!({"id": own}));
    sandbox
        .admin(&["key", "revoke", "CI", "--tenant", "acme"])
        .is(json!({"id": id}));
    assert_eq!(status(&sandbox, &key, "p").0, 401);
    for garbled in [
        ["usage", "--tenant", "é"],
        ["tenant", "delete", ""],
        ["key", "revoke", ".."],
        ["project", "delete", ".."],
    ] {
        assert!(
            sandbox
                .cli(&[&["admin"], &garbled[..]].concat())
                .exits(2)
                .stderr
                .contains("invalid value")
        );
    }
}
