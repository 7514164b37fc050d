//! Adding Leasehold to settings files, and taking it out again.

use std::fs;
use std::path::PathBuf;

use leasehold_client::encoding::{self, Encoding};
use leasehold_protect::editors::{Editor, claude, codex, cursor, gemini};
use leasehold_protect::setup::{self, Action, Health, Launcher, Setup, Step};
use serde_json::{Value, json};
use tempfile::TempDir;

const CLAUDE: Editor = claude::EDITOR;
const CODEX: Editor = codex::EDITOR;
const CURSOR: Editor = cursor::EDITOR;
const GEMINI: Editor = gemini::EDITOR;

const CLAUDE_SAMPLE: &str = r#"// ours
{
    "permissions": { "allow": ["Bash(npm test)"] }, // é
    "hooks": {
        "PreToolUse": [
            /* lint first */
            { "matcher": "Edit", "hooks": [{ "type": "command", "command": "./lint hook claude" }] }
        ]
    },
    "timeout": 1.50e3
}
"#;
const CURSOR_SAMPLE: &str = "{\n\t\"version\": 1,\n\t\"hooks\": {\n\t\t\"stop\": [\n\t\t\t{ \"command\": \"./audit\" },\n\t\t],\n\t},\n}\n";
const SERVERS: &str =
    "{\n  \"mcpServers\": {\n    \"db\": { \"command\": \"db\" } // keep\n  }\n}\n";
const CODEX_SAMPLE: &str = "# ours\nmodel = 'm' # é\n\n[mcp_servers.db]\ncommand = \"db\"\n\n[tui]\nnotes = \"\"\"\na\n\"\"\"\n# theme = \"x\"\n";
const SAMPLES: [(Editor, &str, &str); 7] = [
    (CLAUDE, ".mcp.json", SERVERS),
    (CLAUDE, ".claude/settings.json", CLAUDE_SAMPLE),
    (CODEX, ".codex/config.toml", CODEX_SAMPLE),
    (CODEX, ".codex/hooks.json", CLAUDE_SAMPLE),
    (CURSOR, ".cursor/mcp.json", SERVERS),
    (CURSOR, ".cursor/hooks.json", CURSOR_SAMPLE),
    (GEMINI, ".gemini/settings.json", SERVERS),
];

struct Checkout {
    root: PathBuf,
    folder: TempDir,
}

impl Checkout {
    fn with(path: &str, bytes: impl AsRef<[u8]>) -> Self {
        let folder = TempDir::new().unwrap();
        let checkout = Self {
            root: folder.path().join("shop"),
            folder,
        };
        fs::create_dir_all(checkout.root.join(path).parent().unwrap()).unwrap();
        fs::write(checkout.root.join(path), bytes).unwrap();
        checkout
    }

    fn setup(&self) -> Setup {
        self.setup_as("me", Launcher::default())
    }

    /// Each user has their own records of what `init` did.
    fn setup_as(&self, user: &str, launcher: Launcher) -> Setup {
        Setup::new(&self.root, launcher, &self.folder.path().join(user), false)
    }

    fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.root.join(path)).unwrap()
    }

    fn text(&self, path: &str) -> String {
        encoding::decode(&self.bytes(path)).unwrap().0
    }

    fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path)).unwrap()
    }

    /// What is wrong, apart from the binary being absent from this test's `PATH`.
    fn faults(&self, editor: Editor) -> Vec<String> {
        let broken = setup::check_editor(editor, &self.root)
            .into_iter()
            .filter(|check| check.health == Health::Broken);
        broken
            .map(|check| check.detail)
            .filter(|detail| !detail.contains("is not found"))
            .collect()
    }
}

fn actions(steps: Vec<Step>) -> Vec<Action> {
    steps.into_iter().map(|step| step.result.unwrap()).collect()
}

#[test]
fn new_files_have_each_editors_layout_and_go_away_again() {
    let checkout = Checkout::with("a.rs", "");
    for editor in Editor::all() {
        assert!(
            actions(checkout.setup().add_editor(editor))
                .iter()
                .all(|action| *action == Action::Created || editor.name == "copilot")
        );
        assert_eq!(checkout.faults(editor), [""; 0]);
    }
    assert_eq!(
        checkout.json(".mcp.json"),
        json!({"mcpServers": {"leasehold": {"command": "leasehold", "args": ["mcp"]}}})
    );
    let run = |editor: Editor, timeout| json!([{"type": "command", "command": format!("leasehold hook {editor}{}", editor.hooks.ending), "timeout": timeout}]);
    let flagged = json!([{"type": "command", "command": "leasehold hook claude --scope=project || exit 0", "timeout": 20}]);
    let claude = json!({"hooks": {
        "PreToolUse": [
            {"matcher": "Edit|MultiEdit|Write|NotebookEdit", "hooks": run(CLAUDE, 20)},
            {"matcher": "mcp__leasehold__.*", "hooks": run(CLAUDE, 20)},
            {"matcher": "Bash|PowerShell", "hooks": flagged},
            {"matcher": "leasehold-.*|mcp__plugin_leasehold_leasehold__.*", "hooks": run(CLAUDE, 20)},
        ],
        "PostToolUse": [
            {"matcher": "Bash|PowerShell", "hooks": run(CLAUDE, 20)},
            {"matcher": "Edit|MultiEdit|Write|NotebookEdit", "hooks": run(CLAUDE, 20)},
        ],
        "PostToolUseFailure": [{"matcher": "Bash|PowerShell", "hooks": run(CLAUDE, 20)}],
        "UserPromptSubmit": [{"hooks": flagged}],
        "Notification": [{"matcher": "idle_prompt", "hooks": run(CLAUDE, 20)}],
        "StopFailure": [{"hooks": run(CLAUDE, 20)}],
        "Stop": [{"hooks": run(CLAUDE, 20)}],
        "SubagentStop": [{"hooks": run(CLAUDE, 20)}],
        "SessionEnd": [{"hooks": run(CLAUDE, 20)}],
    }});
    let mut written = checkout.json(".claude/settings.json");
    let hint = written["hooks"]
        .as_object_mut()
        .unwrap()
        .remove("SessionStart");
    assert!(hint.unwrap().to_string().contains("Install it"));
    assert_eq!(written, claude);
    assert_eq!(
        checkout.json(".gemini/settings.json")["hooks"]["AfterAgent"],
        json!([{"hooks": run(GEMINI, 20_000)}])
    );
    assert_eq!(
        checkout.json(".codex/hooks.json")["hooks"]["PreToolUse"][0],
        json!({"matcher": "apply_patch", "hooks": run(CODEX, 20)})
    );
    let cursor = checkout.json(".cursor/hooks.json");
    let edit = json!({"matcher": "Write|Delete", "command": "leasehold hook cursor; exit 0", "timeout": 20});
    assert_eq!(
        (&cursor["version"], &cursor["hooks"]["preToolUse"][0]),
        (&json!(1), &edit)
    );
    let codex = "[mcp_servers.leasehold]\ncommand = \"leasehold\"\nargs = [\"mcp\"]\nenv_vars = [\"LEASEHOLD_URL\", \"LEASEHOLD_KEY\", ";
    assert!(checkout.text(".codex/config.toml").starts_with(codex));
    for editor in Editor::all() {
        let removed = actions(
            checkout
                .setup_as("teammate", Launcher::default())
                .remove_editor(editor),
        );
        assert!(
            removed.iter().all(|action| *action == Action::Deleted),
            "{editor}"
        );
    }
}

#[test]
fn existing_text_is_only_added_to_and_anyone_can_restore_it() {
    let utf16 = Encoding::Utf16 {
        big_endian: false,
        mark: true,
    };
    for (editor, path, sample) in SAMPLES {
        for (end, encoding) in [
            ("\n", Encoding::Utf8),
            ("\r\n", Encoding::Utf8WithMark),
            ("\r\n", utf16),
        ] {
            let sample = sample.replace('\n', end);
            let checkout = Checkout::with(path, encoding::encode(&sample, encoding));
            actions(checkout.setup().add_editor(editor));
            assert_eq!(checkout.faults(editor), [""; 0], "{path}");
            let (merged, kept_encoding) = encoding::decode(&checkout.bytes(path)).unwrap();
            let mut rest = merged.chars();
            assert!(
                sample.chars().all(|old| rest.any(|new| new == old)),
                "{path} lost text:\n{merged}"
            );
            assert_eq!(
                (merged.matches('\n').count(), kept_encoding),
                (merged.matches(end).count(), encoding),
                "{path}"
            );
            assert!(
                actions(checkout.setup().add_editor(editor))
                    .iter()
                    .all(|action| *action == Action::Unchanged)
            );
            actions(
                checkout
                    .setup_as("teammate", Launcher::default())
                    .remove_editor(editor),
            );
            assert_eq!(
                encoding::decode(&checkout.bytes(path)),
                Some((sample, encoding)),
                "{path}"
            );
        }
    }
}

#[test]
fn unusual_files_come_back_byte_for_byte() {
    let json = [
        "",
        " \n",
        "{}",
        "// only\n",
        r#"{"hooks":{},"mcpServers":null}"#,
        r#"{"hooks":{"a":1},"hooks":{"SessionEnd":[]}}"#,
    ];
    let toml = [
        "",
        "# only",
        "a = 1\r\nb = 2\nc = 3",
        "[mcp_servers]\n",
        "mcp_servers = { db = { command = 'db' } }\n",
        "mcp_servers.db.command = 'db'\n[z]\n",
    ];
    let cases = json
        .map(|text| (GEMINI, ".gemini/settings.json", text))
        .into_iter();
    for (editor, path, text) in cases.chain(toml.map(|text| (CODEX, ".codex/config.toml", text))) {
        let checkout = Checkout::with(path, text);
        actions(checkout.setup().add_editor(editor));
        actions(
            checkout
                .setup_as("me", "npx leasehold".parse().unwrap())
                .add_editor(editor),
        );
        assert_eq!(checkout.faults(editor), [""; 0], "{text}");
        actions(checkout.setup().remove_editor(editor));
        assert_eq!(checkout.text(path), text);
    }
}

#[test]
fn changes_made_after_init_outlive_its_removal() {
    let checkout = Checkout::with("a.rs", "");
    actions(checkout.setup().add_editor(CLAUDE));
    let (path, mine) = (
        ".claude/settings.json",
        json!({"type": "command", "command": "say done && leasehold hook claude"}),
    );
    let mut settings = checkout.json(path);
    settings["hooks"]["Stop"][0]["hooks"]
        .as_array_mut()
        .unwrap()
        .push(mine.clone());
    fs::write(checkout.root.join(path), format!("{settings:#}")).unwrap();
    actions(checkout.setup().remove_editor(CLAUDE));
    assert_eq!(
        checkout.json(path),
        json!({"hooks": {"Stop": [{"hooks": [mine]}]}})
    );
}

#[test]
fn a_users_own_server_entry_is_kept() {
    let entry = |command, args| json!({"mcpServers": {"leasehold": {"command": command, "args": args, "env": {"A": "b"}}}});
    let checkout = Checkout::with(
        ".mcp.json",
        entry("/opt/leasehold", json!(["mcp", "--tools", "all"])).to_string(),
    );
    assert_eq!(
        actions(checkout.setup().add_editor(CLAUDE)),
        [Action::Unchanged, Action::Created]
    );
    actions(
        checkout
            .setup_as("other", "npx -y leasehold".parse().unwrap())
            .add_editor(CLAUDE),
    );
    assert_eq!(
        checkout
            .text(".claude/settings.json")
            .matches("\"npx -y leasehold hook claude ")
            .count(),
        CLAUDE.hooks.registrations.len()
    );
    assert_eq!(
        setup::launcher_in_use(&checkout.root).to_string(),
        "npx -y leasehold"
    );
    assert!(
        checkout.setup().remove_editor(CLAUDE)[0]
            .note
            .as_ref()
            .unwrap()
            .contains("stays")
    );
    assert_eq!(
        checkout.json(".mcp.json"),
        entry("npx", json!(["-y", "leasehold", "mcp", "--tools", "all"]))
    );

    let own = "[mcp_servers.leasehold]\ncommand = 'leasehold' # mine\nargs = ['mcp']\nenv_vars = ['MINE', 'LEASEHOLD_URL']\n";
    let checkout = Checkout::with(".codex/config.toml", own);
    actions(checkout.setup().add_editor(CODEX));
    assert!(
        checkout
            .text(".codex/config.toml")
            .starts_with(&own.replace("URL']\n", "URL', \"LEASEHOLD_KEY\""))
    );
    actions(checkout.setup().remove_editor(CODEX));
    assert_eq!(checkout.text(".codex/config.toml"), own);
}

#[test]
fn a_file_that_cannot_be_read_is_left_alone() {
    let (json, toml) = (".gemini/settings.json", ".codex/config.toml");
    let deep = "[".repeat(100_000);
    for (editor, path, bytes, cause) in [
        (
            GEMINI,
            json,
            &b"{\n\"a\": 1\n\"b\": 2}"[..],
            "not JSON (line 2",
        ),
        (GEMINI, json, b"[]", "JSON object"),
        (GEMINI, json, b"{\"a\": \"\xe9\"}", "UTF-8"),
        (
            GEMINI,
            json,
            br#"{"hooks": []}"#,
            "`hooks` is not an object",
        ),
        (
            GEMINI,
            json,
            br#"{"hooks": {"AfterAgent": "x"}}"#,
            "`AfterAgent` is not a list",
        ),
        (CODEX, toml, b"a = 1\nkey = hunter2", "not TOML (line 2"),
        (CODEX, toml, format!("a = {deep}").as_bytes(), "not TOML"),
        (
            CODEX,
            toml,
            b"mcp_servers = 1",
            "`mcp_servers` is not a table",
        ),
        (
            CODEX,
            toml,
            b"[mcp_servers]\nleasehold = 1",
            "is not a table",
        ),
    ] {
        let checkout = Checkout::with(path, bytes);
        let error = checkout
            .setup()
            .add_editor(editor)
            .remove(0)
            .result
            .unwrap_err();
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{error}"
        );
        checkout.setup().remove_editor(editor);
        assert_eq!(checkout.bytes(path), bytes);
    }
}

#[cfg(unix)]
#[test]
fn links_and_modes_stay() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let checkout = Checkout::with("shared/mcp.json", "{}");
    let (target, link) = (
        checkout.root.join("shared/mcp.json"),
        checkout.root.join(".mcp.json"),
    );
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("shared/mcp.json", &link).unwrap();
    actions(checkout.setup().add_editor(CLAUDE));
    assert_eq!(
        checkout.json("shared/mcp.json")["mcpServers"]["leasehold"]["command"],
        "leasehold"
    );
    actions(
        checkout
            .setup_as("teammate", Launcher::default())
            .remove_editor(CLAUDE),
    );
    assert_eq!(
        (link.is_symlink(), checkout.json(".mcp.json")),
        (true, json!({}))
    );
    assert_eq!(
        target.metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
fn a_pin_goes_outside_tables_and_replaces_no_name() {
    for (before, after) in [
        ("", "project = \"a/b\"\n"),
        (
            "# c\r\nstale = 'off'\r\n[later]\r\nx = 1\r\n",
            "# c\r\nstale = 'off'\r\nproject = \"a/b\"\r\n[later]\r\nx = 1\r\n",
        ),
        ("id = '' # c\n", "id = \"a/b\" # c\n"),
        ("project = 'Mine'", "project = 'Mine'"),
    ] {
        let checkout = Checkout::with(".leasehold.toml", before);
        checkout.setup().pin("a/b").result.unwrap();
        assert_eq!(
            checkout
                .setup_as("teammate", Launcher::default())
                .unpin()
                .result,
            Ok(Action::Unchanged)
        );
        assert_eq!(checkout.text(".leasehold.toml"), after);
        checkout.setup().unpin().result.unwrap();
        assert_eq!(checkout.text(".leasehold.toml"), before);
    }
}

#[test]
fn hooks_that_are_turned_off_are_reported() {
    let checkout = Checkout::with(
        ".claude/settings.local.json",
        r#"{"disableAllHooks": true}"#,
    );
    let this_program = std::env::current_exe().unwrap().display().to_string();
    actions(
        checkout
            .setup_as("me", format!("'{this_program}' leasehold").parse().unwrap())
            .add_editor(CLAUDE),
    );
    assert_eq!(
        checkout.faults(CLAUDE),
        ["all hooks are turned off by `disableAllHooks` in .claude/settings.local.json"]
    );
}

#[test]
fn a_command_is_one_that_can_be_recognised_later() {
    for typed in [
        "",
        "lh",
        "leasehold 'open",
        "true && leasehold",
        "leasehold 'a\nb'",
    ] {
        assert!(typed.parse::<Launcher>().is_err(), "{typed}");
    }
    assert_eq!(
        "\"/my tools/leasehold\""
            .parse::<Launcher>()
            .unwrap()
            .to_string(),
        "'/my tools/leasehold'"
    );
}

#[test]
fn the_plugin_and_the_skill_are_current() {
    let root = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..");
    for (path, text) in setup::plugin_files().unwrap() {
        let present = fs::read_to_string(root.join(path)).unwrap_or_default();
        assert_eq!(present, text, "{path}: run `cargo xtask docs`");
    }
}

#[test]
fn the_hooks_of_version_0_1_work_and_are_upgraded_in_place() {
    let path = ".gemini/settings.json";
    let run = json!([{"type": "command", "command": "leasehold hook gemini", "timeout": 20_000}]);
    let released = json!({
        "mcpServers": {"leasehold": {"command": "leasehold", "args": ["mcp"]}},
        "hooks": {
            "BeforeTool": [
                {"matcher": "^(write_file|replace)$", "hooks": run},
                {"matcher": "mcp_leasehold_.*", "hooks": run},
            ],
            "AfterTool": [{"matcher": "run_shell_command", "hooks": run}],
            "AfterAgent": [{"hooks": run}, {"hooks": run}],
            "SessionEnd": [{"hooks": run}],
        },
    });
    let (old, new) = (
        Checkout::with(path, released.to_string()),
        Checkout::with("a.rs", ""),
    );
    assert_eq!(old.faults(GEMINI), [""; 0]);
    actions(old.setup().add_editor(GEMINI));
    actions(new.setup().add_editor(GEMINI));
    assert_eq!(old.json(path), new.json(path));
}

#[cfg(unix)]
#[test]
fn no_hook_fails_where_the_binary_is_missing_or_refuses_its_arguments() {
    let checkout = Checkout::with("a.rs", "");
    for editor in Editor::all().filter(|editor| !editor.hooks.registrations.is_empty()) {
        actions(checkout.setup().add_editor(editor));
        let file = editor.files.iter().find(|file| file.has_hooks).unwrap();
        for (event, entries) in checkout.json(file.path)["hooks"].as_object().unwrap() {
            let hook = entries[0].pointer("/hooks/0").unwrap_or(&entries[0]);
            for binary in ["", "leasehold() { return 2; }; "] {
                let line = format!("{binary}{}", hook["command"].as_str().unwrap());
                let mut shell = std::process::Command::new("/bin/sh");
                let output = shell
                    .args(["-c", &line])
                    .env("PATH", &checkout.root)
                    .output()
                    .unwrap();
                assert!(output.status.success(), "{line}");
                let said: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
                assert_eq!(
                    said["systemMessage"].is_string(),
                    event == "SessionStart",
                    "{line}"
                );
            }
        }
    }
}

#[test]
fn tool_sets_are_replaced_and_then_kept() {
    let checkout = Checkout::with("a.rs", "");
    for editor in Editor::all() {
        for sets in [Some("all"), Some("claims,board"), None] {
            actions(
                checkout
                    .setup()
                    .with_tools(sets.map(str::to_owned))
                    .add_editor(editor),
            );
        }
        let text = checkout.text(editor.files[0].path).replace([' ', '\n'], "");
        assert!(
            text.contains(r#"["mcp","--tools","claims,board"]"#),
            "{text}"
        );
    }
    actions(
        checkout
            .setup_as("teammate", Launcher::default())
            .remove_editors(Editor::ALL),
    );
    assert!(
        Editor::all()
            .flat_map(|editor| editor.files)
            .all(|file| !checkout.root.join(file.path).exists())
    );
}

#[test]
fn a_file_that_two_editors_read_stays_for_the_other() {
    let (checkout, copilot) = (Checkout::with("a.rs", ""), "copilot".parse().unwrap());
    actions(checkout.setup().add_editor(copilot));
    assert!(!setup::is_set_up(CLAUDE, &checkout.root));
    actions(checkout.setup().add_editor(CLAUDE));
    actions(checkout.setup().remove_editor(copilot));
    assert!(!setup::is_set_up(copilot, &checkout.root));
    assert_eq!(checkout.faults(CLAUDE), [""; 0]);
}
