//! A team on one server: its first keys, invitations, and what keeps a clone off a private server.

use std::fs;
use std::path::Path;

use crate::support::*;

/// A machine whose user has run `admin bootstrap` against the server.
fn lead_of(server: &Sandbox) -> Sandbox {
    let lead = Sandbox::new();
    let mut bootstrap = lead.command(&["admin", "bootstrap", &server.url(), "--name", "lead"]);
    Finished::of(bootstrap.env("LEASEHOLD_KEY", server.local().root_secret().unwrap())).exits(0);
    lead
}

/// Another machine, with a clone of the lead's repository.
fn teammate_of(lead: &Sandbox) -> Sandbox {
    let machine = Sandbox::new();
    fs::remove_dir_all(&machine.checkout).unwrap();
    git(
        &machine.base,
        &["clone", "-q", lead.checkout.to_str().unwrap(), "shop"],
    );
    machine
}

fn team() -> (Sandbox, Sandbox) {
    let server = Sandbox::new();
    let lead = lead_of(&server);
    lead.cli(&["init", "claude", "--server", &server.url()])
        .exits(0);
    commit_all(&lead.checkout);
    (server, lead)
}

fn commit_all(checkout: &Path) {
    git(checkout, &["add", "-A"]);
    git(checkout, &["commit", "-q", "--no-verify", "-m", "Set up"]);
}

fn invite(lead: &Sandbox, more: &[&str]) -> String {
    let made = lead
        .cli(&[&["invite", "--json"], more].concat())
        .exits(0)
        .json();
    made["link"].as_str().unwrap().to_owned()
}

#[test]
fn a_lead_two_teammates_and_ci_share_one_server_with_one_key_copied() {
    let (server, lead) = team();
    let [ana, ben, ci] = [(); 3].map(|()| teammate_of(&lead));
    let stranded = ana.cli(&["claim", "a.rs"]).exits(5).stderr;
    assert!(stranded.contains("leasehold join LINK"), "{stranded}");

    let link = invite(&lead, &["--name", "ana"]);
    // A chat's link preview uses nothing up.
    assert_eq!(server.request("GET", "/join", &[], b"").0, 200);
    let joined = ana.cli(&["join", &link, "--json"]).exits(0);
    joined
        .json()
        .is(json!({"tenant": "team", "key": {"name": "ana", "role": "agent"}}));
    assert!(!joined.stdout.contains("lh1.") && ana.checkout.join(".git/hooks/pre-commit").exists());
    assert!(
        ben.cli(&["join", &link])
            .exits(4)
            .stderr
            .contains("has been used")
    );
    ben.cli(&["join", &format!(" <{}> ", invite(&lead, &[]))])
        .exits(0);
    let key = lead.admin(&["key", "create", "--name", "ci"])["key"].clone();
    let ci = ci.using(&server.url(), key.as_str().unwrap());

    ana.cli(&["claim", "a.rs"]).exits(0);
    for machine in [&lead, &ben, &ci] {
        let refused = machine.cli(&["claim", "a.rs", "--json"]).exits(1).json();
        refused.is(json!({"conflicts": [{"key_name": "ana", "branch": "main", "machine": "*"}]}));
        assert!(machine.local().find().unwrap().is_none());
    }
    // The person's other repositories stay where they were.
    let other = ana
        .cli_in(&ana.repository("blog"), &["info", "--json"])
        .json();
    assert_ne!(other["url"], server.url());
    assert!(
        !fs::read_to_string(lead.home.join("logins.json"))
            .unwrap()
            .contains(&server.local().root_secret().unwrap())
    );
}

#[test]
fn agents_get_neither_the_admin_key_nor_the_root_secret() {
    let (server, lead) = team();
    let rooted = Sandbox::new();
    let mut login = rooted.command(&["login", &server.url()]);
    Finished::of(login.env("LEASEHOLD_KEY", server.local().root_secret().unwrap())).exits(0);
    for machine in [&lead, &rooted] {
        let mut shim = machine.shim();
        let id = shim.claim("a", "a.rs").ok()["claim_id"].clone();
        shim.call("claim_break", json!({"claim_id": id, "reason": "r"}))
            .has_status("denied");
        machine
            .cli(&["break", id.as_str().unwrap(), "-m", "r"])
            .exits(0);
    }
    rooted.admin(&["tenant", "list"]).ok();
}

#[test]
fn a_server_that_is_used_but_not_recorded_is_warned_of() {
    let server = Sandbox::new();
    let machine = Sandbox::new().using(&server.url(), &server.agent_key());
    let fix = format!("leasehold init --server {}", server.url());
    assert!(
        machine
            .cli(&["init", "claude"])
            .exits(0)
            .stdout
            .contains(&fix)
    );
    let report = machine.cli(&["doctor"]).stdout;
    assert!(
        report.contains(&fix) && !report.contains("Nothing is broken"),
        "{report}"
    );
    machine.cli(&["init", "--server", &server.url()]).exits(0);
    assert!(!machine.cli(&["doctor"]).stdout.contains(&fix));

    assert!(
        server
            .cli(&["init", "--server", &server.url()])
            .exits(2)
            .stderr
            .contains("own server")
    );
    assert!(
        !server
            .cli(&["init", "claude"])
            .exits(0)
            .stdout
            .contains("--server")
    );
    let mut job = server.command(&["claim", "a.rs"]);
    let said = Finished::of(job.env("LEASEHOLD_URL", "").env("LEASEHOLD_KEY", ""))
        .exits(0)
        .stderr;
    assert!(said.contains("LEASEHOLD_URL is set but empty"), "{said}");
}

#[test]
fn a_refused_join_uses_nothing_up_and_an_invitation_ends_with_its_maker() {
    let (server, lead) = team();
    let (link, later) = (invite(&lead, &["--role", "Viewer"]), invite(&lead, &[]));
    let elsewhere = Sandbox::new();
    write(
        &elsewhere.checkout,
        ".leasehold.toml",
        "server = \"https://other.example\"",
    );
    assert!(
        elsewhere
            .cli(&["join", &link])
            .exits(2)
            .stderr
            .contains("other.example")
    );
    assert!(
        lead.cli(&["join", &link])
            .exits(1)
            .stderr
            .contains("--replace")
    );
    let ana = teammate_of(&lead);
    ana.cli(&["join", link.split('#').next().unwrap()]).exits(2);
    ana.cli(&["join", &link[..link.len() - 2]]).exits(4);
    ana.cli(&["join", &link, "--name", "构建机"]).exits(2);
    ana.cli(&["join", &link, "--name", "lead"]).exits(0);
    ana.cli(&["claim", "a.rs"]).exits(4);
    ana.cli(&["invite"]).exits(4);

    server.admin(&["key", "revoke", "lead-admin", "--tenant", "team"]);
    teammate_of(&lead).cli(&["join", &later]).exits(4);
    assert!(
        !server
            .server_log()
            .contains(later.split('#').nth(1).unwrap())
    );
}

#[test]
fn revoking_a_key_can_end_its_leases_and_devices_in_every_project() {
    let server = Sandbox::new();
    server.admin(&["tenant", "create", "acme"]);
    let machine =
        |name, role| Sandbox::new().using(&server.url(), &server.key("acme", name, role, &[]).1);
    let (leaver, stayer, site) = (
        machine("leaver", "agent"),
        machine("stayer", "agent"),
        machine("site", "relay"),
    );
    let lamp = site.device("light", "lamp", &[]);
    let _relay = Daemon::start(&mut site.relay_command("relay.json", &[&lamp]));
    stayer.await_online(1);
    let mut shim = leaver.shim();
    shim.call("bmahs_occupy", json!({"device": "lamp", "ttl": 3000}))
        .ok();
    let claim = |project: &str| json!({"project": project, "paths": ["a.rs"]});
    let projects = Vec::from_iter((0..33).map(|number| format!("p{number}")));
    for project in &projects {
        shim.call("claim", claim(project)).ok();
    }
    stayer
        .call("claim", json!({"project": "p0", "paths": ["kept.rs"]}))
        .ok();

    server
        .admin(&["key", "revoke", "leaver", "--tenant", "acme", "--release"])
        .is(json!({"leases": 34}));
    shim.call("claim", claim("p9")).has_status("denied");
    for project in ["p0", "p9"] {
        stayer.call("claim", claim(project)).ok();
    }
    stayer
        .call("claims_list", json!({"project": "p0"}))
        .is(json!({"total": 2}));
    stayer
        .call("bmahs_occupy", json!({"device": "lamp", "wait_secs": 30}))
        .ok();
}

#[test]
fn a_second_bootstrap_replaces_no_key_and_a_failed_one_leaves_none() {
    let (server, lead) = team();
    let bootstrap = |machine: &Sandbox, more: &[&str]| {
        let mut command = machine.command(&[&["admin", "bootstrap", &server.url()], more].concat());
        Finished::of(command.env("LEASEHOLD_KEY", server.local().root_secret().unwrap()))
    };
    assert!(
        bootstrap(&lead, &["--tenant", "other"])
            .exits(1)
            .stderr
            .contains("--replace")
    );
    lead.admin(&["key", "create", "--name", "ana"]).ok();
    let ana = Sandbox::new();
    assert_ne!(bootstrap(&ana, &["--name", "ana"]).code, 0);
    lead.admin(&["key", "revoke", "ana"]).ok();
    lead.admin(&["key", "revoke", "ana", "--release"]).ok();
    bootstrap(&ana, &["--name", "ana"]).exits(0);
}

#[test]
fn the_agents_of_an_invited_admin_are_no_admins() {
    let (_server, lead) = team();
    let ana = teammate_of(&lead);
    ana.cli(&["join", &invite(&lead, &["--role", "admin"])])
        .exits(0);
    let id = ana.call("claim", json!({"paths": ["a.rs"]}))["claim_id"].clone();
    ana.call("claim_break", json!({"claim_id": id, "reason": "r"}))
        .has_status("denied");
    ana.cli(&["break", id.as_str().unwrap(), "-m", "r"])
        .exits(0);
}

#[test]
fn a_rotation_ends_invitations_and_a_restore_misses_the_previous_secret() {
    let (server, lead) = team();
    let link = invite(&lead, &[]);
    server.admin(&["rotate-secret"]).ok();
    server.url();
    teammate_of(&lead).cli(&["join", &link]).exits(4);

    let file = server.base.join("backup");
    fs::write(&file, "notes").unwrap();
    server.cli(&["admin", "backup", "../backup"]).exits(2);
    fs::write(&file, "").unwrap();
    for _ in 0..2 {
        server.cli(&["admin", "backup", "../backup"]).exits(0);
    }
    let new = Sandbox::new();
    fs::create_dir_all(new.home.join("local")).unwrap();
    fs::copy(
        server.home.join("local/root.secret"),
        new.home.join("local/root.secret"),
    )
    .unwrap();
    let restored = new
        .cli(&["admin", "restore", file.to_str().unwrap()])
        .exits(0);
    assert!(
        restored.stdout.contains("lacks a root secret"),
        "{}",
        restored.stdout
    );
}
