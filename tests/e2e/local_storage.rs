//! The local server when its files are deleted or damaged, or its disk is full.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::support::*;

fn delete(path: &Path) {
    // A shim that is looking for the server may make a file again meanwhile.
    eventually("it is deleted", || {
        fs::remove_file(path)
            .or_else(|_| fs::remove_dir_all(path))
            .is_ok()
    });
}

#[test]
fn whatever_is_deleted_under_it_one_server_remains_and_calls_go_on() {
    let sandbox = Sandbox::new();
    let mut shims = TRANSPORTS.map(|transport| sandbox.shim_over(transport));
    shims[0].claim("a", "kept").ok();
    shims[1].call("status", json!({})).ok();
    for (name, keeps_data) in [
        ("local/agent.key", true),
        ("local/root.secret", true),
        ("local/server.json", true),
        ("local/data.lock", true),
        ("local/start.lock", true),
        ("local/worker", true),
        ("local/data/tenants", true),
        ("local/data", false),
        ("", false),
    ] {
        let old = sandbox.local().last_pid().unwrap();
        delete(&sandbox.home.join(name));
        // Those that are connected already come first, since they could still reach the old server.
        for (shim, transport) in shims.iter_mut().zip(TRANSPORTS) {
            shim.claim("a", &format!("{transport}/{name}/x")).ok();
        }
        let claim = |path: &str| sandbox.call("claim", json!({"agent": "b", "paths": [path]}));
        for transport in TRANSPORTS {
            claim(&format!("{transport}/{name}/x")).has_status("conflict");
        }
        assert_eq!(claim("kept")["status"] == "conflict", keeps_data, "{name}");
        sandbox.admin(&["project", "list"]);
        assert!(
            sandbox.local().last_pid() == Some(old) || !is_alive(old),
            "{name}"
        );
    }
}

#[test]
fn stop_and_serve_end_a_server_whose_home_is_gone() {
    let sandbox = Sandbox::new();
    let old = sandbox.info()["runtime_pid"].as_u64().unwrap() as u32;
    delete(&sandbox.home);
    let stopped = sandbox.cli(&["stop", "--json"]).json();
    stopped.is(json!({"stopped": true}));
    assert!(!is_alive(old));

    let mut serve = sandbox.command(&["serve", "--json"]);
    let serve = serve.stdout(Stdio::piped()).spawn();
    let mut serve = serve.unwrap();
    let mut lines = BufReader::new(serve.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();
    let old = sandbox.local().last_pid().unwrap();
    delete(&sandbox.home);
    let said = lines.next().unwrap().unwrap();
    assert!(said.contains("were deleted"), "{said}");
    assert_eq!(serve.wait().unwrap().code(), Some(5));
    assert!(!is_alive(old));
}

#[test]
fn a_damaged_agent_key_is_made_again() {
    let sandbox = Sandbox::new();
    sandbox.cli(&["claim", "--agent", "a", "x"]).exits(0);
    fs::write(sandbox.local().key_file(), "garbage\n").unwrap();
    sandbox.cli(&["release", "--agent", "a", "x"]).exits(0);
}

/// The file of the only object of this class.
fn database(sandbox: &Sandbox, class: &str) -> PathBuf {
    let files = fs::read_dir(sandbox.home.join("local/data").join(class)).unwrap();
    let mut files = files.map(|file| file.unwrap().path());
    let is_object = |file: &PathBuf| file.file_stem().unwrap().len() == 64;
    let any = files.find(is_object).unwrap();
    any.with_extension("sqlite")
}

fn truncate(file: &Path, length: u64) {
    let file = File::options().write(true).open(file).unwrap();
    file.set_len(length).unwrap();
}

#[test]
fn a_truncated_database_is_named_and_its_project_can_be_deleted_and_restored() {
    let sandbox = Sandbox::new();
    let project = sandbox.info()["project"].as_str().unwrap().to_owned();
    sandbox.cli(&["claim", "--agent", "a", "x"]).exits(0);
    sandbox.call("task_create", json!({"title": "kept"})).ok();
    sandbox.cli(&["export", "../backup"]).exits(0);
    let database = database(&sandbox, "projects");

    // All that it held is still in its log.
    sandbox.cli(&["stop"]).exits(0);
    truncate(&database, 0);
    sandbox.cli(&["claim", "--agent", "b", "x"]).exits(1);

    sandbox.cli(&["stop"]).exits(0);
    for file in [database.clone(), database.with_file_name("metadata.sqlite")] {
        truncate(&file, 50);
        truncate(&file.with_extension("sqlite-wal"), 0);
    }
    let named = format!("database is damaged: {}", database.display());
    let guard = sandbox.conversation(&sandbox.checkout, "one").edit("y");
    let export = sandbox.cli(&["export", "../second"]).exits(5);
    let doctor = sandbox.cli(&["doctor"]);
    for said in [guard.to_string(), export.stderr, doctor.stdout] {
        assert!(said.contains(&named) && !said.contains("proxy"), "{said}");
    }
    sandbox.admin(&["project", "delete", &project]);
    sandbox.cli(&["import", "../backup"]).exits(0);
    let tasks = sandbox.call("task_list", json!({}));
    tasks.is(json!({"tasks": [{"title": "kept"}]}));
}

/// Zeroes the first page of a table, which leaves the file's header and length as they were.
fn spoil_table(file: &Path, table: &str) {
    let database = rusqlite::Connection::open(file).unwrap();
    let place = "SELECT (rootpage - 1) * page_size, page_size
        FROM sqlite_schema, pragma_page_size WHERE name = ?";
    let (start, length): (usize, usize) =
        (database.query_row(place, [table], |row| row.try_into())).unwrap();
    // Closing moves the log into the file.
    drop(database);
    let mut bytes = fs::read(file).unwrap();
    bytes[start..start + length].fill(0);
    fs::write(file, bytes).unwrap();
}

#[test]
fn damage_is_blamed_on_its_own_database_and_a_sound_one_is_kept() {
    let sandbox = Sandbox::new();
    let other = [("LEASEHOLD_PROJECT", "other")];
    sandbox.shim_with(&other).claim("a", "x").ok();
    sandbox.admin(&["fleet", "reset"]);
    let [project, fleet, tenant] =
        ["projects", "fleets", "tenants"].map(|it| database(&sandbox, it));
    let own = sandbox.info()["project"].as_str().unwrap().to_owned();
    sandbox.call("task_create", json!({"title": "kept"})).ok();
    let blames = |command: &[&str], file: &Path| {
        let said = sandbox.cli(command).exits(5).stderr;
        assert!(
            said.contains(&format!("is damaged: {}", file.display())),
            "{said}"
        );
    };

    sandbox.cli(&["stop"]).exits(0);
    spoil_table(&project, "journal");
    truncate(&fleet, 50);
    File::create(fleet.with_extension("sqlite-wal")).unwrap();
    blames(&["export", "../other", "--project", "Other"], &project);
    blames(&["admin", "project", "reset", "other"], &project);
    blames(&["export", "../fleet", "--fleet"], &fleet);
    assert!(
        sandbox
            .cli(&["doctor"])
            .stdout
            .contains("admin fleet delete")
    );
    sandbox.admin(&["project", "delete", "other"]);
    sandbox.admin(&["fleet", "delete"]);
    sandbox.admin(&["fleet", "reset"]);

    sandbox.cli(&["stop"]).exits(0);
    spoil_table(&tenant, "projects");
    blames(&["admin", "project", "delete", &own], &tenant);
    sandbox.cli(&["stop"]).exits(0);
    delete(&tenant);
    let tasks = sandbox.call("task_list", json!({}));
    tasks.is(json!({"tasks": [{"title": "kept"}]}));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    use crate::sandboxes::{has_namespaces, unshared};
    if !has_namespaces() {
        return;
    }
    let script = r#"
        mkdir "$LEASEHOLD_HOME"; mount -t tmpfs -o size=32m none "$LEASEHOLD_HOME"
        trap '$L stop' EXIT
        $L claim --agent ana kept.txt > /dev/null
        cat /dev/zero > "$LEASEHOLD_HOME/filler" 2> /dev/null || true
        $L claim --agent bo lost.txt || $L doctor || true
        rm "$LEASEHOLD_HOME/filler"
        $L claims"#;
    let ran = unshared(&Sandbox::new(), "-rm", script).exits(0);
    assert!(ran.stderr.contains("is full"), "{}", ran.stderr);
    let says = |text| ran.stdout.contains(text);
    assert!(says("is full") && says("kept.txt"), "{}", ran.stdout);
    assert!(!says("proxy") && !says("lost.txt"), "{}", ran.stdout);
}
