//! Which checkouts are one project, and which callers are one agent.

use std::fs;
use std::path::Path;

use crate::support::*;

fn shim_in(sandbox: &Sandbox, directory: &Path, transport: &str) -> Shim {
    Shim::start(
        sandbox
            .command(&["mcp"])
            .current_dir(directory)
            .env("LEASEHOLD_TRANSPORT", transport),
    )
}

#[test]
fn worktrees_clones_and_subfolders_are_one_project() {
    for transport in TRANSPORTS {
        let sandbox = Sandbox::new();
        git(&sandbox.checkout, &["worktree", "add", "-q", "../tree"]);
        git(
            &sandbox.checkout,
            &["worktree", "add", "-q", ".trees/inner"],
        );
        git(&sandbox.base, &["clone", "-q", "shop", "clone"]);
        git(&sandbox.base, &["clone", "-q", "clone", "clone-of-clone"]);
        fs::create_dir(sandbox.checkout.join("src")).unwrap();
        let mut first = sandbox.shim_over(transport);
        first.claim("a", "src/a.rs").ok();
        for directory in ["tree", "clone", "clone-of-clone", "shop/src"] {
            shim_in(&sandbox, &sandbox.base.join(directory), transport)
                .claim("b", "src/a.rs")
                .has_status("conflict");
        }
        for path in ["tree/src/a.rs", "shop/.trees/inner/src/a.rs"] {
            first
                .claim("b", sandbox.base.join(path).to_str().unwrap())
                .is(json!({"conflicts": [{"path": "src/a.rs"}]}));
        }
        let unrelated = sandbox.repository("unrelated");
        shim_in(&sandbox, &unrelated, transport)
            .claim("b", "src/a.rs")
            .ok();
        first
            .claim("b", unrelated.join("b.rs").to_str().unwrap())
            .has_status("invalid");
        first
            .call(
                "claim",
                json!({"agent": "c", "project": unrelated, "paths": ["src"]}),
            )
            .is(json!({"conflicts": [{"owner": "b"}]}));
    }
}

#[test]
fn the_project_is_the_variable_else_the_file_else_the_origin() {
    let sandbox = Sandbox::new();
    git(
        &sandbox.checkout,
        &[
            "remote",
            "add",
            "origin",
            "https://me:hunter2@Git.Example/Acme/Shop.git",
        ],
    );
    let mut shim = sandbox.shim();
    shim.call("status", json!({}))
        .is(json!({"project": "git.example/acme/shop"}));
    fs::write(
        sandbox.checkout.join(".leasehold.toml"),
        "\u{feff}project = \"Upstream\"\r\n",
    )
    .unwrap();
    shim.call("status", json!({}))
        .is(json!({"project": "upstream"}));
    sandbox
        .shim_with(&[("LEASEHOLD_PROJECT", "chosen")])
        .call("status", json!({}))
        .is(json!({"project": "chosen"}));
    fs::write(
        sandbox.checkout.join(".leasehold.toml"),
        "\nproject = upstream\n",
    )
    .unwrap();
    assert!(
        shim.claim("a", "x").has_status("invalid")["message"]
            .as_str()
            .unwrap()
            .contains("line 2")
    );
}

#[test]
fn a_named_server_is_never_replaced_by_a_local_one() {
    let sandbox = Sandbox::new();
    fs::write(
        sandbox.checkout.join(".leasehold.toml"),
        "server = \"http://127.0.0.1:9\"\n",
    )
    .unwrap();
    let refusal = sandbox
        .shim_with(&[("LEASEHOLD_KEY", "meant-for-another-server")])
        .claim("a", "x")
        .has_status("unavailable");
    assert!(refusal["message"].as_str().unwrap().contains("no key"));
    for misplaced in [
        "Server = \"https://leases.example\"",
        "[leasehold]\nserver = \"https://leases.example\"",
    ] {
        fs::write(sandbox.checkout.join(".leasehold.toml"), misplaced).unwrap();
        sandbox.shim().claim("a", "x").has_status("invalid");
    }
    assert!(sandbox.local().find().unwrap().is_none());
}

#[test]
fn two_connected_shims_with_one_name_are_not_one_agent() {
    for transport in TRANSPORTS {
        let sandbox = Sandbox::new();
        let (mut first, mut second) = (sandbox.shim_over(transport), sandbox.shim_over(transport));
        first.claim("claude", "m.rs").ok();
        second.claim("claude", "m.rs").has_status("conflict");
        second.release("claude").is(json!({"released": []}));
        // A named agent's leases stay, for it to resume.
        assert_eq!(first.close(), Some(0));
        second.claim("other", "m.rs").has_status("conflict");
        second
            .claim("claude", "m.rs")
            .is(json!({"renewed_paths": ["m.rs"]}));
        sandbox
            .shim_over(transport)
            .release("claude")
            .is(json!({"released": []}));
    }
}

#[test]
fn two_keys_with_one_name_are_two_agents() {
    for transport in TRANSPORTS {
        let sandbox = Sandbox::new();
        sandbox
            .call("claim", json!({"agent": "worker", "paths": ["a.rs"]}))
            .ok();
        let mut other = sandbox.shim_with(&[
            ("LEASEHOLD_KEY", &sandbox.second_key("ci")),
            ("LEASEHOLD_TRANSPORT", transport),
        ]);
        other
            .claim("worker", "a.rs")
            .is(json!({"conflicts": [{"owner": "worker@local"}]}));
        other
            .call("renew", json!({"agent": "worker"}))
            .has_status("not_found");
        other
            .call("release", json!({"agent": "worker", "paths": ["a.rs"]}))
            .has_status("not_found");
        other
            .claim("worker", "b.rs")
            .is(json!({"status": "ok", "agent": "worker@ci"}));
    }
}

#[test]
fn the_default_name_comes_from_the_environment_or_is_made_up() {
    let sandbox = Sandbox::new();
    let claim = |variables: &[(&str, &str)], path: &str| {
        sandbox
            .shim_with(variables)
            .call("claim", json!({"paths": [path]}))
            .ok()["agent"]
            .clone()
    };
    assert_eq!(
        claim(&[("LEASEHOLD_AGENT", "Ada"), ("BRIDGE_AGENT", "Bo")], "a"),
        "Ada"
    );
    assert_eq!(claim(&[("BRIDGE_AGENT", "Bo")], "b"), "bo");
    assert_ne!(claim(&[], "c"), claim(&[], "d"));
}
