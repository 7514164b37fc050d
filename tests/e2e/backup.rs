//! Export, import, and data that an earlier release stored.

use std::fs;

use crate::support::*;

fn in_project(sandbox: &Sandbox) -> Shim {
    sandbox.shim_with(&[("LEASEHOLD_PROJECT", "p")])
}

fn log(shim: &mut Shim) -> Value {
    shim.call("claims_log", json!({"limit": 50})).ok()["entries"].clone()
}

#[test]
fn a_move_freezes_the_source_and_carries_the_leases_and_a_backup_does_not() {
    let (source, target) = (Sandbox::new(), Sandbox::new());
    let (backup, moved) = (
        source.base.join("backup.jsonl"),
        source.base.join("move.jsonl"),
    );
    let mut shim = in_project(&source);
    for number in 0..450 {
        shim.claim("a", &format!("dir/{number}")).ok();
    }
    let held = shim
        .call("claim", json!({"agent": "b", "paths": ["caf\u{e9} \"x\".rs#Foo"], "locks": ["db"], "reason": "a\nb"}))
        .ok();
    let history = log(&mut shim);
    source
        .cli(&["export", backup.to_str().unwrap(), "--project", "p"])
        .exits(0);
    shim.call("status", json!({})).ok();
    source
        .cli(&[
            "export",
            moved.to_str().unwrap(),
            "--project",
            "p",
            "--move",
        ])
        .exits(0);
    source.kill_server();
    assert!(
        shim.claim("c", "new").has_status("unavailable")["message"]
            .as_str()
            .unwrap()
            .contains("frozen")
    );

    target.cli(&["import", moved.to_str().unwrap()]).exits(0);
    let mut there = in_project(&target);
    assert_eq!(log(&mut there), history);
    there
        .call(
            "claim_check",
            json!({"claim_id": held["claim_id"], "fence": held["fence"]}),
        )
        .is(json!({"owner": "b", "expires_at": held["expires_at"]}));
    there.release("a").is(json!({"count": 450}));
    target.cli(&["import", backup.to_str().unwrap()]).exits(1);

    target
        .cli(&[
            "import",
            backup.to_str().unwrap(),
            "--project",
            "restored",
            "--json",
        ])
        .json()
        .is(json!({"leases": 0, "seq": 451}));
    source.cli(&["export", "--thaw", "--project", "p"]).exits(0);
    shim.claim("c", "dir").has_status("conflict");
}

#[test]
fn an_altered_cut_or_joined_file_is_refused_before_anything_is_imported() {
    let sandbox = Sandbox::new();
    in_project(&sandbox).claim("a", "kept").ok();
    let whole = sandbox
        .cli(&["export", "-", "--project", "p"])
        .exits(0)
        .stdout;
    let (rows, end) = whole.trim_end().rsplit_once('\n').unwrap();
    let (unsummed, _) = end.split_once(",\"sha256\"").unwrap();
    let file = sandbox.base.join("file.jsonl");
    let import = |text: &str| {
        fs::write(&file, text).unwrap();
        sandbox.cli(&["import", file.to_str().unwrap(), "--project", "copy"])
    };
    for (text, cause) in [
        (whole.replace("kept", "kelp"), "checksum"),
        (whole.replace("\"move\":false", "\"move\":true"), "checksum"),
        (format!("{rows}\n{unsummed}}}"), "checksum"),
        (rows.to_owned(), "cut short"),
        (whole.repeat(2), "after its end"),
        (format!("{rows}\n{whole}"), "lost or gained"),
    ] {
        assert!(import(&text).exits(2).stderr.contains(cause), "{text}");
    }
    sandbox
        .admin(&["project", "list"])
        .is(json!({"projects": [{"name": "p"}]}));
    import(&format!("\u{feff}{}", whole.replace('\n', "\r\n"))).exits(0);
}

#[test]
fn a_claim_whose_row_is_larger_than_a_frame_moves() {
    let sandbox = Sandbox::new();
    let paths = Vec::from_iter((0..200).map(|number| format!("{number}/{}", "\"".repeat(2_000))));
    let claim = json!({"agent": "a", "paths": paths, "request_id": "r"});
    let call = |project: &str, tool: &str, arguments: &Value| {
        let path = format!("/v1/projects/{project}/tools/{tool}");
        sandbox
            .with_key(&sandbox.agent_key(), "POST", &path, arguments)
            .1
            .ok()
    };
    let granted = call("p", "claim", &claim);
    let file = sandbox.base.join("move.jsonl");
    let file = file.to_str().unwrap();
    sandbox
        .cli(&["export", file, "--project", "p", "--move"])
        .exits(0);
    let longest = fs::read_to_string(file)
        .unwrap()
        .lines()
        .map(str::len)
        .max();
    assert!(longest > Some(1_500_000));
    sandbox.cli(&["import", file, "--project", "copy"]).exits(0);
    assert_eq!(call("copy", "claim", &claim)["fence"], granted["fence"]);
    call("copy", "status", &json!({})).is(json!({"paths": 200}));
}

#[cfg(target_os = "linux")]
#[test]
fn a_move_that_fails_says_that_the_project_is_frozen_and_so_does_doctor() {
    let sandbox = Sandbox::new();
    sandbox.cli(&["claim", "--agent", "a", "x"]).exits(0);
    let full = fs::File::create("/dev/full").unwrap();
    let mut export = sandbox.command(&["export", "-", "--move"]);
    let failed = export
        .stdout(full)
        .stderr(std::process::Stdio::piped())
        .output()
        .unwrap();
    let said = String::from_utf8(failed.stderr).unwrap();
    assert!(
        said.contains("--thaw") && !said.contains("Nothing was changed"),
        "{said}"
    );
    assert!(sandbox.cli(&["doctor"]).stdout.contains("is frozen"));
    sandbox.cli(&["export", "--thaw"]).exits(0);
    assert!(!sandbox.cli(&["doctor"]).stdout.contains("is frozen"));
}

#[test]
fn a_project_and_the_fleet_can_be_reset_and_the_fleet_exported_and_deleted() {
    let sandbox = Sandbox::new();
    let mut shim = in_project(&sandbox);
    shim.claim("a", "x").ok();
    sandbox.admin(&["project", "reset", "p"]);
    shim.claim("b", "x").ok();
    assert_eq!(log(&mut shim).as_array().unwrap().len(), 2);
    sandbox.cli(&["admin", "project", "reset", "typo"]).exits(3);

    let file = sandbox.base.join("fleet.jsonl");
    let file = file.to_str().unwrap();
    shim.call("bmahs_devices", json!({"agent": "a"})).ok();
    sandbox.admin(&["fleet", "reset"]);
    sandbox.cli(&["export", file, "--fleet"]).exits(0);
    sandbox.admin(&["fleet", "delete"]);
    let imported = sandbox.cli(&["import", file]).exits(0).stdout;
    assert!(imported.contains("1 row into the fleet"), "{imported}");
    shim.call("bmahs_devices", json!({})).ok();
}

#[test]
fn data_stored_in_format_1_opens_whole() {
    opens_whole("format-1");
}

#[test]
fn data_stored_in_format_2_opens_whole() {
    opens_whole("format-2");
}

/// The fixture is a data folder that workerd wrote, so this also pins the names that address objects.
fn opens_whole(format: &str) {
    let (sandbox, fixture) = (
        Sandbox::new(),
        repository_root().join("tests/fixtures").join(format),
    );
    copy_folder(&fixture.join("data"), &sandbox.home.join("local/data"));
    // The secret of this fixture alone.
    fs::write(sandbox.home.join("local/root.secret"), "0".repeat(64)).unwrap();
    let expected: Value =
        serde_json::from_slice(&fs::read(fixture.join("expected.json")).unwrap()).unwrap();
    let key = expected["key"].as_str().unwrap();
    let call = |tool: &str, arguments: Value| {
        sandbox
            .with_key(
                key,
                "POST",
                &format!("/v1/projects/acme%2Fshop/tools/{tool}"),
                &arguments,
            )
            .1
            .ok()
    };
    call("claims_log", json!({"before": expected["before"]}))
        .is(json!({"entries": expected["entries"]}));
    // Its leases lasted a day. Each is still live, or has been read and then expired.
    let live = call("claims_list", json!({"all": true}))["claims"].clone();
    let history = call("claims_log", json!({}))["entries"].clone();
    let expired = history
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["event"] == "expired");
    let listed = json!([live, expired.collect::<Vec<_>>()]).to_string();
    assert!(
        ["src/a.rs#Cart::total", "**/*.sql", "conf.d", "db"]
            .iter()
            .all(|name| listed.contains(&format!("\"{name}\""))),
        "{listed}"
    );
    assert!(
        call("claim", json!({"agent": "c", "paths": ["new.rs"]}))["fence"].as_u64()
            > expected["entries"][0]["fence"].as_u64()
    );
    call("task_list", json!({})).is(json!({"tasks": [{"title": "Round once", "paths": ["src"]}]}));
    call("memory_search", json!({"query": "cents"})).is(json!({"notes": [{"title": "Money"}]}));
    call("decision_list", json!({})).is(json!({"decisions": [{"decision": "Integers"}]}));
    call("contract_get", json!({"name": "Cart"}))
        .is(json!({"contract": {"current": {"shape": {"total": 1}}}}));
    call("notice_list", json!({})).is(json!({"notices": [{"summary": "sum is total"}]}));
    call("escalation_list", json!({})).is(json!({"items": [{"text": "May I?"}]}));
    call("bmahs_devices", json!({})).is(json!({"devices": [{"id": "lamp", "online": false}]}));
    sandbox
        .admin(&["key", "list", "--tenant", "acme"])
        .is(json!({"keys": [{"name": "ci"}, {"name": "site"}]}));
}
