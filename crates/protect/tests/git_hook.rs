//! The commit guard's wiring, under real git. A script stands for `leasehold`, to show when it ran.
#![cfg(unix)]

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Mutex, MutexGuard, PoisonError};

use leasehold_git::Git;
use leasehold_protect::setup::{Action, GitHooks, Health, Launcher, Setup};
use tempfile::TempDir;

/// A script cannot run while another thread's new child still has it open for writing, so the tests take turns.
static TURN: Mutex<()> = Mutex::new(());

struct Machine {
    base: PathBuf,
    root: PathBuf,
    _folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Machine {
    fn new() -> Self {
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let folder = TempDir::new().unwrap();
        let base = folder.path().canonicalize().unwrap().join("it's here");
        let machine = Self {
            root: base.join("shop"),
            base,
            _folder: folder,
            _turn: turn,
        };
        fs::create_dir_all(&machine.root).unwrap();
        machine.script(
            "../bin/leasehold",
            "#!/bin/sh\necho \"$1\" >>\"$LOG\"\n[ \"$VERDICT\" = refuse ] && exit \"$3\"\nexit \"$VERDICT\"\n",
        );
        machine.git(&["init", "-q"]);
        machine.git(&["commit", "--allow-empty", "-m", "Start"]);
        machine
    }

    fn script(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn environment(&self) -> [(&'static str, OsString); 3] {
        [
            ("PATH", std::env::var_os("PATH").unwrap()),
            ("HOME", self.base.clone().into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ]
    }

    fn git_in(&self, folder: &Path, arguments: &[&str], variables: &[(&str, &str)]) -> Output {
        let mut git = Command::new("git");
        git.env_clear().envs(self.environment());
        git.current_dir(folder);
        git.env("LOG", self.base.join("log"))
            .env("VERDICT", "0")
            .envs(variables.iter().copied());
        git.args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ])
        .args(arguments)
        .output()
        .unwrap()
    }

    fn git(&self, arguments: &[&str]) {
        assert!(
            self.git_in(&self.root, arguments, &[]).status.success(),
            "{arguments:?}"
        );
    }

    /// Whether a commit went through, and what ran.
    fn commit_in(&self, folder: &Path, variables: &[(&str, &str)]) -> (bool, String) {
        fs::write(self.base.join("log"), "").unwrap();
        let commit = self.git_in(folder, &["commit", "--allow-empty", "-m", "m"], variables);
        eprint!("{}", String::from_utf8_lossy(&commit.stderr));
        (
            commit.status.success(),
            fs::read_to_string(self.base.join("log"))
                .unwrap()
                .trim()
                .replace('\n', " "),
        )
    }

    fn commit(&self, variables: &[(&str, &str)]) -> (bool, String) {
        self.commit_in(&self.root, variables)
    }

    fn open(&self, root: &Path) -> (Setup, GitHooks) {
        let launcher: Launcher = self
            .base
            .join("bin/leasehold")
            .to_str()
            .unwrap()
            .parse()
            .unwrap();
        (
            Setup::new(root, launcher, &self.base.join("undo"), false),
            GitHooks::open_with(root, || Git::isolated(&self.environment()))
                .unwrap()
                .unwrap(),
        )
    }

    fn add(&self) -> Action {
        let (setup, repository) = self.open(&self.root);
        setup.add_guard(&repository).result.unwrap()
    }

    fn remove(&self) {
        let (setup, repository) = self.open(&self.root);
        assert!(
            setup
                .remove_guard(&repository)
                .iter()
                .all(|step| step.result.is_ok())
        );
    }

    fn health(&self) -> Health {
        self.open(&self.root).1.check_guard().health
    }

    /// Each file's name, link, mode and text.
    fn listing(&self, folder: &str) -> Vec<String> {
        let paths = fs::read_dir(self.root.join(folder))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let facts = |path: PathBuf| {
            let mode = path.metadata().map(|file| file.permissions().mode()).ok();
            format!(
                "{path:?} {:?} {mode:?} {:?}",
                fs::read_link(&path).ok(),
                fs::read_to_string(&path).ok()
            )
        };
        let mut listing: Vec<_> = paths.map(facts).collect();
        listing.sort();
        listing
    }

    /// The guard runs once and first, `theirs` runs as before, and removal leaves `folder` as it was.
    #[track_caller]
    fn assert_coexists(&self, folder: &str, theirs: &str) {
        let before = self.listing(folder);
        assert_eq!(
            (self.commit(&[]), self.health()),
            (ran(true, theirs), Health::Broken)
        );
        assert_ne!(self.add(), Action::Unchanged);
        assert_eq!((self.add(), self.health()), (Action::Unchanged, Health::Ok));
        assert_eq!(self.commit(&[]), ran(true, &format!("guard {theirs}")));
        assert_eq!(self.commit(&[("VERDICT", "refuse")]), ran(false, "guard"));
        assert_eq!(
            self.commit(&[("VERDICT", "refuse"), ("LEASEHOLD_GUARD", "off")]),
            ran(true, theirs)
        );
        assert_eq!(self.commit(&[("THEIRS", "3")]).0, theirs.is_empty());
        self.remove();
        assert_eq!(self.listing(folder), before);
    }
}

fn ran(committed: bool, log: &str) -> (bool, String) {
    (committed, log.trim().to_owned())
}

const HOOK: &str = ".git/hooks/pre-commit";
const SHELL: &str = "echo theirs >>\"$LOG\"\nexit ${THEIRS-0}\n";
const NODE: &str = "#!/usr/bin/env node\nconst { LOG, THEIRS } = process.env;\nrequire('fs').appendFileSync(LOG, NAME);\nprocess.exit(Number(THEIRS ?? 0));\n";

#[test]
fn an_existing_hook_in_any_language_keeps_running() {
    Machine::new().assert_coexists(".git/hooks", "");
    for (hook, theirs) in [
        (format!("#!/bin/sh -eu\n{SHELL}"), "theirs"),
        (
            format!("#!/usr/bin/env bash\nexec sh -c '{SHELL}'"),
            "theirs",
        ),
        (SHELL.to_owned(), "theirs"),
        ("#!/bin/sh".to_owned(), ""),
        (NODE.replace("NAME", "require('./name.js')"), "sibling"),
        (
            NODE.replace(
                "NAME",
                "require('path').basename(process.argv[1]) + require('./name.js')",
            ),
            "pre-commitsibling",
        ),
    ] {
        let machine = Machine::new();
        machine.script(HOOK, &hook);
        machine.script(".git/hooks/name.js", "module.exports = 'sibling';");
        machine.assert_coexists(".git/hooks", theirs);
    }
}

#[test]
fn a_hook_that_is_turned_off_stays_off() {
    let machine = Machine::new();
    fs::write(machine.root.join(HOOK), format!("#!/bin/sh\n{SHELL}")).unwrap();
    machine.assert_coexists(".git/hooks", "");
}

#[test]
fn a_script_that_serves_many_hooks_runs_the_guard_for_one() {
    let machine = Machine::new();
    machine.script(
        "tools/dispatch",
        "#!/bin/sh\nbasename \"$0\" >>\"$LOG\"\nexit ${THEIRS-0}\n",
    );
    for hook in [HOOK, ".git/hooks/commit-msg"] {
        symlink("../../tools/dispatch", machine.root.join(hook)).unwrap();
    }
    machine.assert_coexists(".git/hooks", "pre-commit commit-msg");
}

#[test]
fn a_hooks_path_is_followed() {
    let machine = Machine::new();
    machine.script(".githooks/pre-commit", &format!("#!/bin/sh\n{SHELL}"));
    machine.git(&["config", "core.hooksPath", ".githooks"]);
    machine.assert_coexists(".githooks", "theirs");
}

#[test]
fn shared_hooks_guard_only_the_repositories_that_asked() {
    let machine = Machine::new();
    let (other, hooks) = (machine.base.join("other"), machine.base.join("hooks"));
    machine.script("../hooks/pre-commit", &format!("#!/bin/sh\n{SHELL}"));
    machine.git(&["init", "-q", "../other"]);
    for root in [".", "../other"] {
        machine.git(&[
            "-C",
            root,
            "config",
            "core.hooksPath",
            hooks.to_str().unwrap(),
        ]);
    }
    machine.add();
    assert_eq!(machine.commit_in(&other, &[]), ran(true, "theirs"));
    let (setup, repository) = machine.open(&other);
    setup.add_guard(&repository).result.unwrap();
    machine.remove();
    machine.assert_coexists("../hooks", "theirs");
    assert_eq!(machine.commit_in(&other, &[]), ran(true, "guard theirs"));
}

#[test]
fn worktrees_share_the_guard() {
    let machine = Machine::new();
    machine.git(&["worktree", "add", "-q", "../tree"]);
    let (setup, repository) = machine.open(&machine.base.join("tree"));
    setup.add_guard(&repository).result.unwrap();
    for root in [machine.root.clone(), machine.base.join("tree")] {
        assert_eq!(
            machine.commit_in(&root, &[("VERDICT", "refuse")]),
            ran(false, "guard")
        );
    }
}

#[test]
fn husky_runs_the_guard_once() {
    // Version 9 generates hooks that give the user's file, which need not be executable, to `sh -e`.
    let machine = Machine::new();
    machine.script(
        ".husky/_/pre-commit",
        "#!/bin/sh\nexec sh -e .husky/pre-commit\n",
    );
    fs::write(machine.root.join(".husky/pre-commit"), SHELL).unwrap();
    machine.git(&["config", "core.hooksPath", ".husky/_"]);
    machine.assert_coexists(".husky", "theirs");
    machine.add();
    fs::remove_dir_all(machine.root.join(".husky/_")).unwrap();
    assert_eq!(machine.health(), Health::Broken);
    drop(machine);

    // Version 8 has the user's file source a script that starts it again.
    let machine = Machine::new();
    machine.script(
        ".husky/_/husky.sh",
        "[ -n \"$again\" ] || again=1 exec sh -e \"$0\"\n",
    );
    machine.script(
        ".husky/pre-commit",
        &format!("#!/usr/bin/env sh\n. \"$(dirname -- \"$0\")/_/husky.sh\"\n\n{SHELL}"),
    );
    machine.git(&["config", "core.hooksPath", ".husky"]);
    machine.assert_coexists(".husky", "theirs");
}

#[test]
fn the_pre_commit_framework_runs_the_guard_whichever_came_first() {
    let framework = format!(
        "#!/bin/sh\n# File generated by pre-commit\n[ ! -x \"$0.legacy\" ] || \"$0.legacy\" || exit 1\n{SHELL}"
    );
    let machine = Machine::new();
    machine.script(HOOK, &framework);
    machine.assert_coexists(".git/hooks", "theirs");
    drop(machine);

    let (machine, node) = (Machine::new(), NODE.replace("NAME", "'node '"));
    let legacy = machine.root.join(HOOK).with_extension("legacy");
    machine.script(HOOK, &node);
    machine.add();
    // What `pre-commit install` does.
    fs::rename(machine.root.join(HOOK), &legacy).unwrap();
    machine.script(HOOK, &framework);
    assert_eq!(
        (machine.add(), machine.commit(&[])),
        (Action::Unchanged, ran(true, "guard node theirs"))
    );
    machine.remove();
    assert_eq!(fs::read_to_string(legacy).unwrap(), node);
}

#[test]
fn a_missing_or_failing_binary_stops_no_commit() {
    let machine = Machine::new();
    machine.add();
    // npx fails with 1, and a panic with 101.
    for code in ["1", "101"] {
        let commit = machine.git_in(
            &machine.root,
            &["commit", "--allow-empty", "-m", "m"],
            &[("VERDICT", code)],
        );
        assert!(
            commit.status.success()
                && String::from_utf8_lossy(&commit.stderr).contains("the guard failed")
        );
    }
    let repository = machine.open(&machine.root).1;
    fs::remove_file(machine.base.join("bin/leasehold")).unwrap();
    let commit = machine.git_in(&machine.root, &["commit", "--allow-empty", "-m", "m"], &[]);
    assert!(
        commit.status.success() && String::from_utf8_lossy(&commit.stderr).contains("not checked")
    );
    assert!(repository.check_guard().detail.contains("is not found"));
}

#[test]
fn a_guard_that_cannot_run_is_found_and_mended() {
    let machine = Machine::new();
    machine.add();
    let hook = machine.root.join(HOOK);
    let wired = fs::read_to_string(&hook).unwrap();
    for (text, mode) in [
        (wired.replacen('\n', "\nexit 0\n", 1), 0o755),
        (wired.replace("\nif", "\n# if"), 0o755),
        (wired, 0o644),
    ] {
        fs::write(&hook, text).unwrap();
        fs::set_permissions(&hook, fs::Permissions::from_mode(mode)).unwrap();
        assert_eq!(
            (machine.commit(&[]), machine.health()),
            (ran(true, ""), Health::Broken)
        );
        machine.add();
        assert_eq!(
            (machine.commit(&[]), machine.health()),
            (ran(true, "guard"), Health::Ok)
        );
    }
}

#[test]
fn a_new_worktree_is_guarded_before_husky_is_installed_there() {
    let machine = Machine::new();
    for hook in ["pre-commit", "post-checkout"] {
        let entry = format!("#!/bin/sh\nexec sh -e \"$(dirname \"$0\")/../{hook}\"\n");
        machine.script(&format!(".husky/_/{hook}"), &entry);
    }
    machine.git(&["config", "core.hooksPath", ".husky/_"]);
    machine.add();
    machine.git(&["worktree", "add", "-q", "../one"]);
    machine.git(&["-C", "../one", "worktree", "add", "-q", "../two"]);
    for tree in ["one", "two"].map(|name| machine.base.join(name)) {
        assert_eq!(
            machine.commit_in(&tree, &[("VERDICT", "refuse")]),
            ran(false, "guard")
        );
        assert!(
            machine
                .git_in(&tree, &["status", "--porcelain"], &[])
                .stdout
                .is_empty()
        );
    }
}

#[test]
fn under_lefthook_the_guard_is_a_job() {
    let machine = Machine::new();
    machine.script(HOOK, "#!/bin/sh\ncall_lefthook run pre-commit\n");
    let path = machine.root.join("lefthook.yml");
    for (text, above_job) in [
        ("# none\n", "# none\npre-commit:\n  commands:\n    "),
        (
            "pre-commit:\n jobs:\n - run: a\n",
            "pre-commit:\n commands:\n   ",
        ),
        (
            "pre-commit:\n   commands:\n      a:\n         run: a\n",
            "pre-commit:\n   commands:\n      ",
        ),
    ] {
        fs::write(&path, text).unwrap();
        assert_eq!(machine.health(), Health::Broken);
        assert_eq!(
            (machine.add(), machine.add()),
            (Action::Updated, Action::Unchanged)
        );
        assert_eq!(machine.health(), Health::Ok);
        let wired = fs::read_to_string(&path)
            .unwrap()
            .replace(" # added by `leasehold init`", "");
        assert!(
            wired.starts_with(&format!("{above_job}leasehold: {{ run: ")),
            "{wired}"
        );
        machine.remove();
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}
