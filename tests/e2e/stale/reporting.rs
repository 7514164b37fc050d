//! Changes are reported whatever state git is in, and at a cost that follows what is new.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use super::*;

/// A `PATH` on which git first runs this line of shell.
fn path_with(sandbox: &Sandbox, line: &str) -> OsString {
    let folder = sandbox.base.join("bin");
    let script = format!("#!/bin/sh\n{line}\nPATH=${{PATH#*:}} exec git \"$@\"\n");
    write(&folder, "git", &script);
    fs::set_permissions(folder.join("git"), fs::Permissions::from_mode(0o755)).unwrap();
    let rest = std::env::var_os("PATH").unwrap();
    std::env::join_paths([folder].into_iter().chain(std::env::split_paths(&rest))).unwrap()
}

#[test]
fn a_change_that_git_failed_to_find_is_unknown_until_it_is_reported() {
    let sandbox = start_with("block");
    let [ana, ben] = ["ana", "ben"].map(|name| in_worktree(&sandbox, name));
    ana.claim("f").ok();
    write(&ana.copy, "f", &lines(&[2]));
    let index = sandbox.checkout.join(".git/worktrees/ana/index");
    let whole = fs::read(&index).unwrap();
    fs::write(&index, "damaged").unwrap();
    ana.release();
    ben.stale("f")
        .is(json!([{"changed_by": "ana", "state": "unknown"}]));

    fs::write(&index, whole).unwrap();
    ben.stale("f")
        .is(json!([{"changed_by": "ana", "state": "uncommitted"}]));
}

#[test]
fn a_reftable_or_a_treeless_clone_is_like_any_other() {
    let sandbox = start_with("block");
    commit(&sandbox.checkout, "g", "one\n");
    commit(&sandbox.checkout, "g", "two\n");
    let forge = in_clone(&sandbox, "forge");
    let origin = sandbox.base.join("origin.git");
    git(&origin, &["config", "uploadpack.allowFilter", "true"]);
    let url = format!("file://{}", origin.display());
    let clone = |name, option| {
        git(&sandbox.base, &["clone", "-q", option, &url, name]);
        let copy = sandbox.base.join(name);
        Agent {
            name,
            copy,
            ..forge
        }
    };
    let ana = clone("ana", "--ref-format=reftable");
    let ben = clone("ben", "--filter=tree:0");
    for (maker, reader, file) in [(&ana, &ben, "f"), (&ben, &ana, "new")] {
        let changed = maker.under_lease(file, |copy| {
            maker.git(&format!("checkout -qb {}", maker.name));
            let changed = commit(copy, file, &lines(&[2]));
            maker.git("checkout -q main");
            changed
        });
        reader
            .stale(file)
            .is(json!([{"commit": changed, "state": "unpushed"}]));
    }

    commit(&forge.copy, "f", &lines(&[49]));
    ana.git("push -q origin ana");
    ana.stale("other");
    forge.git("pull -q --no-rebase --ff --squash origin ana");
    forge.git("commit -qm Land");
    commit(&forge.copy, "g", "three\n");
    forge.git("push -q");
    // What it pulls under a lease is not its own change, though it lacks those commits' trees.
    ben.under_lease("f", |_| ben.git("pull -q"));
    ben.is_current();
    ana.git("checkout -q ana");
    ana.is_current();
}

#[test]
fn a_later_turn_reads_only_what_has_changed_since() {
    let sandbox = start_with("block");
    let [ana, ben] = ["ana", "ben"].map(|name| in_worktree(&sandbox, name));
    ana.under_lease("out", |copy| {
        (0..5_000).for_each(|at| write(copy, &format!("out/{at}"), "one\n"));
        // A file that is written just as it is read is not trusted to be the same.
        std::thread::sleep(Duration::from_millis(50));
    });
    let log = sandbox.base.join("log");
    let path = path_with(&sandbox, &format!("echo \"$*\" >> '{}'", log.display()));
    let work_of_a_turns_end = || {
        fs::write(&log, "").unwrap();
        let event = json!({"session_id": "one", "cwd": ana.copy, "hook_event_name": "Stop"});
        write(&sandbox.base, "event", &event.to_string());
        let mut hook = sandbox.command(&["hook", "claude"]);
        hook.stdin(fs::File::open(sandbox.base.join("event")).unwrap());
        Finished::of(hook.current_dir(&ana.copy).env("PATH", &path)).exits(0);
        let runs = fs::read_to_string(&log).unwrap();
        assert!(runs.lines().count() < 40, "{runs}");
        let hashed = runs
            .lines()
            .filter_map(|it| it.strip_prefix("hash-object -- "));
        Vec::from_iter(hashed).join(" ")
    };
    assert_eq!(work_of_a_turns_end(), "");

    write(&ana.copy, "out/7", "two\n");
    ana.git("add out/8");
    ana.git("commit -qm One");
    assert_eq!(work_of_a_turns_end(), "out/7");
    ben.stale("out/8").is(json!([{"state": "fetched"}]));
    ben.stale("out/9").is(json!([{"state": "uncommitted"}]));

    write(&ana.copy, ".gitignore", "9\n");
    work_of_a_turns_end();
    assert!(ben.stale("out/9").is_null());
}
