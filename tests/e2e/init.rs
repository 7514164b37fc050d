//! `leasehold init` and `leasehold doctor`. The `editors` crate tests how each kind of file is merged.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::*;

/// A user whose home is empty, and whose `PATH` has only Leasehold and what git's hook needs.
struct User(Sandbox);

impl User {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let bin = sandbox.base.join("bin");
        fs::create_dir(&bin).unwrap();
        fs::create_dir(sandbox.base.join("user")).unwrap();
        symlink(env!("CARGO_BIN_EXE_leasehold"), bin.join("leasehold")).unwrap();
        for program in ["git", "sh"] {
            let mut places = std::env::split_paths(env!("PATH")).map(|folder| folder.join(program));
            symlink(
                places.find(|path| path.is_file()).unwrap(),
                bin.join(program),
            )
            .unwrap();
        }
        Self(sandbox)
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = self.0.program(self.0.base.join("bin").join(program));
        command
            .args(arguments)
            .env("PATH", self.0.base.join("bin"))
            .env("HOME", self.0.base.join("user"));
        command.env("GIT_CONFIG_GLOBAL", "/dev/null");
        command
    }

    fn run(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Finished {
        Finished::of(
            self.command("leasehold", arguments)
                .envs(variables.iter().copied()),
        )
    }

    #[track_caller]
    fn init(&self, arguments: &[&str]) -> Value {
        self.run(&[&["init", "--json"], arguments].concat(), &[])
            .exits(0)
            .json()
    }

    /// Asserts which checks are broken, and returns all of them by name.
    #[track_caller]
    fn doctor(&self, variables: &[(&str, &str)], broken: &[&str]) -> Value {
        let report = self
            .run(&["doctor", "--json"], variables)
            .exits(if broken.is_empty() { 0 } else { 5 })
            .json();
        let checks = report["checks"].as_array().unwrap();
        let found: Vec<_> = checks
            .iter()
            .filter(|check| check["health"] == "broken")
            .map(|check| &check["name"])
            .collect();
        assert_eq!(json!(found), json!(broken), "{report:#}");
        assert!(
            checks
                .iter()
                .all(|check| (check["health"] == "ok") == check["fix"].is_null())
        );
        checks
            .iter()
            .map(|check| (check["name"].as_str().unwrap(), check.clone()))
            .collect()
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.checkout.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.checkout.join(path)).unwrap_or_default()
    }

    fn untouched(&self) -> bool {
        fs::read_dir(&self.0.checkout).unwrap().count() == 1
            && !self.0.checkout.join(".git/hooks/pre-commit").exists()
    }
}

#[track_caller]
fn says(value: &Value, words: &str) {
    assert!(value.to_string().contains(words), "{value}");
}

#[test]
fn init_is_previewed_applied_once_and_undone() {
    let user = User::new();
    let all = [
        "Claude-Code,codex",
        "--editor",
        "cursor",
        "--editor",
        "gemini",
    ];
    let preview = user.init(&[&all[..], &["--dry-run"]].concat());
    assert!(user.untouched() && !user.0.home.exists());
    let done = user
        .run(
            &[&["init", "--json"], &all[..]].concat(),
            &[("LEASEHOLD_KEY", "hunter2")],
        )
        .exits(0)
        .json();
    assert_eq!(
        (&done["files"], done["files"].as_array().unwrap().len()),
        (&preview["files"], 9)
    );
    for file in done["files"].as_array().unwrap() {
        let text = user.read(file["path"].as_str().unwrap());
        assert!(
            !text.is_empty()
                && !text.contains("hunter2")
                && !text.contains(user.0.base.to_str().unwrap()),
            "{text}"
        );
    }
    says(&done["notes"], "`/hooks`");
    user.init(&[])
        .is(json!({"changed": false, "editors": ["claude", "codex", "cursor", "gemini"]}));
    user.init(&["--remove", "--dry-run"])
        .is(json!({"changed": true}));
    user.init(&["--remove", "gemini"])
        .is(json!({"files": [{"path": ".gemini/settings.json", "action": "deleted"}]}));
    user.init(&["--remove"]);
    assert!(user.untouched());
    user.init(&["--remove"])
        .is(json!({"changed": false, "files": []}));
}

#[test]
fn editors_are_found_and_the_root_is_used() {
    let user = User::new();
    says(
        &user.init(&[]).is(json!({"editors": []}))["notes"],
        "No editor was found",
    );
    user.write("CLAUDE.md", "");
    user.write("src/a.rs", "");
    user.write("../user/.gemini/settings.json", "{}");
    let in_folder = |folder| {
        Finished::of(
            user.command("leasehold", &["init", "--json"])
                .current_dir(user.0.base.join(folder)),
        )
    };
    in_folder("shop/src")
        .exits(0)
        .json()
        .is(json!({"editors": ["claude", "gemini"]}));
    assert!(user.read(".mcp.json").contains("leasehold"));
    in_folder("user").exits(2);
    assert_eq!(user.read("../user/.gemini/settings.json"), "{}");
    user.run(&["init", "vim"], &[]).exits(2);
}

#[test]
fn the_projects_name_is_pinned_and_never_changed() {
    let user = User::new();
    let project = || user.0.info()["project"].clone();
    let local = project();
    says(
        &user
            .run(&["init", "--json"], &[("LEASEHOLD_PROJECT", "mine")])
            .exits(0)
            .json()["notes"],
        "No name was pinned",
    );
    assert_eq!(user.read(".leasehold.toml"), "");
    user.init(&[]);
    git(
        &user.0.checkout,
        &[
            "remote",
            "add",
            "origin",
            "https://me:hunter2@forge.example/Acme/Shop.git",
        ],
    );
    assert_eq!(project(), local);
    user.init(&["--remove"]);
    user.init(&[]);
    assert_eq!(
        user.read(".leasehold.toml"),
        "project = \"forge.example/acme/shop\"\nbranches = \"inform\"\n"
    );
}

#[test]
fn inform_is_only_suggested_to_a_project_that_has_settings() {
    let user = User::new();
    let suggestion = "put `branches = \"inform\"` in .leasehold.toml";
    for (settings, is_suggested) in [
        ("project = \"a/b\"\n", true),
        ("project = \"a/b\"\nbranches = \"block\"\n", false),
    ] {
        user.write(".leasehold.toml", settings);
        for command in [&["init", "claude"][..], &["doctor"]] {
            let said = user.run(command, &[]).exits(0).stdout;
            assert_eq!(said.contains(suggestion), is_suggested, "{said}");
        }
        assert_eq!(user.read(".leasehold.toml"), settings);
    }
}

#[test]
fn a_broken_file_is_named_and_the_rest_is_done() {
    let user = User::new();
    user.write(".mcp.json", "{\n\"leasehold\": ");
    let failed = user.run(&["init", "claude"], &[]).exits(2);
    assert!(
        failed
            .stderr
            .starts_with(".mcp.json was left alone: it is not JSON (line "),
        "{}",
        failed.stderr
    );
    assert_eq!(user.read(".mcp.json"), "{\n\"leasehold\": ");
    user.doctor(&[], &["claude settings"]);
    user.write(".leasehold.toml", "project = ");
    user.run(&["init", "codex"], &[]).exits(2);
    assert!(!user.0.checkout.join(".codex").exists());
    says(
        &user.doctor(&[], &["config", "claude settings"])["config"],
        "line 1",
    );
}

#[test]
fn doctor_finds_each_broken_link_in_the_checkout() {
    let user = User::new();
    user.doctor(&[], &["editors", "git guard"])
        .is(json!({"project": {"health": "warning"}}));
    user.init(&["claude", "codex", "cursor", "gemini"]);
    let checks = user.doctor(&[], &[]);
    assert!(
        checks
            .as_object()
            .unwrap()
            .iter()
            .all(|(name, check)| (check["health"] == "ok") != name.ends_with("last run")),
        "{checks:#}"
    );
    for (name, words) in [
        ("server", leasehold_api::VERSION),
        ("key", "role agent"),
        ("claude subagents", "\"told apart"),
        ("gemini subagents", "not told apart"),
        ("codex trust", "`/hooks`"),
    ] {
        says(&checks[name], words);
    }
    user.write(".mcp.json", "{}");
    user.write(
        ".cursor/hooks.json",
        &user
            .read(".cursor/hooks.json")
            .replace("\"stop\"", "\"other\""),
    );
    git(&user.0.checkout, &["config", "core.hooksPath", ".githooks"]);
    user.doctor(&[], &["claude mcp", "cursor hooks", "git guard"]);
    assert!(
        user.run(&["doctor"], &[])
            .exits(5)
            .stdout
            .contains("Fix: run `leasehold init cursor`")
    );
    user.init(&[]);
    user.doctor(&[], &[]);
    user.init(&["--remove", "codex", "cursor", "gemini"]);
    says(
        &user.init(&["--command", "npx leasehold"])["notes"],
        "is not on PATH",
    );
    user.doctor(&[], &["binary", "claude mcp", "claude hooks", "git guard"]);
}

#[test]
fn doctor_checks_the_server_and_the_key() {
    let user = User::new();
    user.init(&["claude"]);
    let url = user.0.url();
    let with_key =
        |key: &str, broken| user.doctor(&[("LEASEHOLD_URL", &url), ("LEASEHOLD_KEY", key)], broken);
    user.0.admin(&["tenant", "create", "acme"]);
    let key = |name, role, more| user.0.key("acme", name, role, more).1;
    let good = key("good", "agent", &[]);
    assert!(
        !with_key(&good, &[])
            .is(json!({"socket": {"health": "ok"}}))
            .to_string()
            .contains(&good)
    );
    says(&with_key("wrong", &["key"])["key"], "refused");
    says(
        &with_key(&key("reader", "viewer", &[]), &["key"])["key"],
        "cannot claim",
    );
    says(
        &with_key(&key("narrow", "agent", &["--project", "other"]), &["key"])["key"],
        "other projects",
    );
    says(
        &user.doctor(&[("LEASEHOLD_URL", &url)], &["server"])["server"],
        "no key",
    );
    user.0.local().stop().unwrap();
    says(
        &with_key(&good, &["server"])["server"],
        "could not be reached",
    );
}

#[test]
fn the_hooks_that_init_registers_stop_an_edit_and_a_commit() {
    let user = User::new();
    user.init(&["claude"]);
    let other = user.0.base.join("other");
    git(&user.0.checkout, &["add", "."]);
    git(
        &user.0.checkout,
        &["commit", "-q", "--no-verify", "-m", "Set up"],
    );
    git(
        &user.0.checkout,
        &["worktree", "add", "-q", other.to_str().unwrap()],
    );
    Finished::of(
        user.command("leasehold", &["claim", "a.rs", "--agent", "rival"])
            .current_dir(other),
    )
    .exits(0);

    let settings: Value = serde_json::from_str(&user.read(".claude/settings.json")).unwrap();
    let hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
        .as_str()
        .unwrap();
    user.write(
        "../edit.json",
        &json!({"session_id": "s", "tool_name": "Edit", "tool_input": {"file_path": "a.rs"}})
            .to_string(),
    );
    let answer = Finished::of(&mut user.command("sh", &["-c", &format!("({hook}) <../edit.json")]))
        .exits(0)
        .json();
    says(
        &answer.is(json!({"hookSpecificOutput": {"permissionDecision": "deny"}})),
        "rival",
    );

    user.write("a.rs", "by a shell");
    git(&user.0.checkout, &["add", "a.rs"]);
    let commit = || {
        user.command(
            "git",
            &[
                "-c",
                "user.name=test",
                "-c",
                "user.email=test@example.invalid",
                "commit",
                "-m",
                "m",
            ],
        )
    };
    assert!(
        Finished::of(&mut commit())
            .exits(1)
            .stderr
            .contains("rival")
    );
    Finished::of(commit().env("LEASEHOLD_GUARD", "off")).exits(0);
}

#[test]
fn user_hooks_act_once_and_only_where_init_has_run() {
    let user = User::new();
    let mut at_home = user.command("leasehold", &["init", "--user", "claude"]);
    Finished::of(at_home.current_dir(user.0.base.join("user"))).exits(0);
    assert!(
        user.read("../user/.claude/settings.json")
            .contains("hook claude --scope=user")
    );
    user.run(&["claim", "a.rs", "--agent", "rival"], &[])
        .exits(0);
    let denies = |scope: &str| {
        let line = format!("leasehold hook claude --scope={scope} <../edit.json");
        Finished::of(&mut user.command("sh", &["-c", &line]))
            .exits(0)
            .stdout
            .contains("deny")
    };
    let edit = json!({"session_id": "s", "tool_name": "Edit", "tool_input": {"file_path": "a.rs"}});
    user.write("../edit.json", &edit.to_string());
    assert!(!denies("user"));
    user.init(&["--user", "claude"]);
    assert_eq!(user.read(".claude/settings.json"), "");
    assert_eq!(["user", "project", "user"].map(denies), [true, false, true]);
    says(&user.doctor(&[], &[])["claude last run"], "a hook ran");
    user.init(&["--user", "--remove"]);
    assert!(!user.0.base.join("user/.claude").exists());
}

#[test]
fn ignored_and_unpushed_settings_are_named() {
    let user = User::new();
    user.write(".gitignore", ".claude/\n");
    let commit = ["commit", "-q", "--allow-empty", "-m", "Start"];
    git(&user.0.checkout, &commit);
    git(
        &user.0.checkout,
        &["update-ref", "refs/remotes/origin/main", "HEAD"],
    );
    let notes = user.init(&["claude"])["notes"].clone();
    let checks = user.doctor(&[], &[]);
    for (name, words) in [
        ("ignored", "git ignores .claude/settings.json"),
        ("unpushed", "origin/main lacks Leasehold's .mcp.json"),
        ("claude subfolders", "init --user"),
        ("claude trust", "off by default"),
    ] {
        says(&notes, words);
        says(&checks[name], words);
    }
}

#[test]
fn a_payload_that_cannot_be_read_is_shown_to_the_user() {
    let said = User::new().run(&["hook", "claude"], &[]).exits(1).json();
    says(&said["systemMessage"], "was not checked");
}

#[test]
fn a_worktree_without_the_settings_file_takes_the_main_checkouts() {
    let user = User::new();
    let commit = ["commit", "-q", "--allow-empty", "-m", "Start"];
    git(&user.0.checkout, &commit);
    let worktree = user.0.worktree("side");
    user.write(".leasehold.toml", "project = \"acme/pinned\"\n");
    user.run(&["claim", "a.rs", "--agent", "rival"], &[])
        .exits(0);
    user.0.conversation(&worktree, "s").is_stopped("a.rs");

    let there = |arguments: &[&str]| {
        Finished::of(user.command("leasehold", arguments).current_dir(&worktree)).exits(0)
    };
    there(&["init", "claude"]);
    assert!(!worktree.join(".leasehold.toml").exists());
    assert!(there(&["doctor"]).stdout.contains("acme/pinned, pinned"));
    assert!(!there(&["init", "--remove"]).stdout.contains("doctor"));

    fs::write(worktree.join(".leasehold.toml"), "project = \"own\"\n").unwrap();
    assert_eq!(there(&["info", "--json"]).json()["project"], "own");
}

/// Version 0.1 would answer these with `allow`, and it refuses any flag. Cursor also runs Claude
/// Code's hooks.
#[test]
fn the_release_cannot_run_the_hooks_before_a_command_or_a_prompt() {
    let user = User::new();
    user.init(&["claude", "cursor"]);
    let hooks = |file| serde_json::from_str::<Value>(&user.read(file)).unwrap()["hooks"].clone();
    let (claude, cursor) = (hooks(".claude/settings.json"), hooks(".cursor/hooks.json"));
    let has_flag = |entries: &Value, matcher: Value| {
        let mut entries = entries.as_array().unwrap().iter();
        let entry = entries.find(|entry| entry["matcher"] == matcher).unwrap();
        entry.to_string().contains("--scope=project")
    };
    assert!(has_flag(&claude["PreToolUse"], json!("Bash|PowerShell")));
    assert!(has_flag(&claude["UserPromptSubmit"], Value::Null));
    assert!(has_flag(&cursor["preToolUse"], json!("Shell")));
    assert!(has_flag(&cursor["beforeSubmitPrompt"], Value::Null));
    assert!(!has_flag(&cursor["preToolUse"], json!("Write|Delete")));
    assert_eq!(user.init(&[])["changed"], false);
}
