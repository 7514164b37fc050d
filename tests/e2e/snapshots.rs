//! `leasehold snapshots` and `leasehold restore`. The `protect` crate tests the store itself.

use std::fs;
use std::path::Path;

use leasehold_protect::snapshots::{Label, Store};

use crate::support::*;

/// Writes files and saves them as Ana's, and returns the snapshot's id.
fn save(sandbox: &Sandbox, checkout: &Path, files: &[&str], text: &str) -> String {
    files.iter().for_each(|file| write(checkout, file, text));
    let label = Label {
        agent: Some("ana".to_owned()),
        before: Some("git reset --hard".to_owned()),
    };
    let paths: Vec<String> = files.iter().map(|file| (*file).to_owned()).collect();
    let saved = Store::of(&sandbox.home, checkout).save(&paths, &label);
    saved.unwrap().id.unwrap()
}

fn read(sandbox: &Sandbox, file: &str) -> String {
    fs::read_to_string(sandbox.checkout.join(file)).unwrap()
}

#[test]
fn wiped_work_is_listed_restored_undone_and_forgotten() {
    let sandbox = Sandbox::new();
    let shop = &sandbox.checkout;
    commit(shop, "src/a.rs", "committed");
    let id = save(&sandbox, shop, &["src/a.rs"], "work");
    git(shop, &["reset", "-q", "--hard"]);
    git(shop, &["gc", "-q", "--prune=now"]);
    let listing = sandbox.cli(&["snapshots"]).exits(0).stdout;
    for part in [&id, "src/a.rs", "ana", "git reset --hard"] {
        assert!(listing.contains(part), "{listing}");
    }

    let restored = sandbox.cli_in(&shop.join("src"), &["restore", "a.rs", "--json"]);
    let restored = restored.exits(0).json();
    assert_eq!(restored["restored"], json!(["src/a.rs"]));
    assert_eq!(restored["warning"], Value::Null);
    assert_eq!(read(&sandbox, "src/a.rs"), "work");
    let undo = restored["undo"].as_str().unwrap();
    sandbox.cli(&["restore", "--from", undo]).exits(0);
    assert_eq!(read(&sandbox, "src/a.rs"), "committed");

    sandbox.cli(&["restore"]).exits(2);
    sandbox.cli(&["restore", "../a.rs"]).exits(2);
    sandbox.cli(&["snapshots", "--forget"]).exits(2);
    sandbox.cli(&["snapshots", "--forget", "src"]).exits(0);
    assert_eq!(sandbox.cli(&["snapshots"]).stdout, "No snapshots.\n");
    sandbox.cli(&["restore", "--from", &id]).exits(3);
}

#[test]
fn a_restore_respects_leases_but_needs_no_server() {
    let sandbox = Sandbox::new();
    let id = save(&sandbox, &sandbox.checkout, &["a.rs", "b.rs"], "work");
    git(&sandbox.checkout, &["clean", "-qf"]);
    let ben = sandbox.conversation(&sandbox.checkout, "ben");
    ben.may_edit("b.rs");
    let restore = |conversation: Option<&str>| {
        let mut command = sandbox.command(&["restore", "--from", &id]);
        Finished::of(command.envs(conversation.map(|id| ("CLAUDE_CODE_SESSION_ID", id))))
    };
    for caller in [None, Some("cy")] {
        let refusal = restore(caller).exits(1).stderr;
        assert!(
            refusal.contains("claude/") && refusal.contains("b.rs"),
            "{refusal}"
        );
        assert!(!sandbox.checkout.join("a.rs").exists());
    }
    restore(Some("ben")).exits(0);
    assert_eq!(read(&sandbox, "b.rs"), "work");

    git(&sandbox.checkout, &["clean", "-qf"]);
    let url = sandbox.url();
    let key = sandbox.agent_key();
    sandbox.cli(&["stop"]).exits(0);
    let mut offline = sandbox.command(&["restore", "."]);
    offline.env("LEASEHOLD_URL", url).env("LEASEHOLD_KEY", key);
    let warning = Finished::of(&mut offline).exits(0).stderr;
    assert!(warning.contains("Leases could not be checked"), "{warning}");
    assert_eq!(read(&sandbox, "a.rs"), "work");
}

#[test]
fn a_removed_worktree_is_restored_from_another() {
    let sandbox = Sandbox::new();
    commit(&sandbox.checkout, "a.rs", "committed");
    let tax = sandbox.worktree("tax");
    let id = save(&sandbox, &tax, &["tax.rs"], "work");
    assert_eq!(sandbox.cli(&["snapshots"]).stdout, "No snapshots.\n");
    git(&sandbox.checkout, &["worktree", "remove", "-f", "../tax"]);
    sandbox.cli(&["snapshots", "--json"]).json().is(json!({
        "snapshots": [{"id": id, "path": "tax.rs", "kind": "file", "removed_worktree": tax}],
    }));
    sandbox.cli(&["restore", "tax.rs"]).exits(0);
    assert_eq!(read(&sandbox, "tax.rs"), "work");
    let report = sandbox.cli(&["doctor"]).stdout;
    assert!(report.contains("1 of 1024 MiB"), "{report}");
}
