//! What a checkout's settings files say about Leasehold, for `leasehold doctor`.

use std::path::Path;

use leasehold_api::outcome::quoted;
use serde_json::Value;

use super::files::read_text;
use super::launcher::{self, Launcher};
use super::layout::{self, File, Format};
use super::{PROJECT_FILE, json, toml};
use crate::text::Encoding;
use crate::{Editor, SERVER};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Ok,
    /// It works, but less well than it could.
    Warning,
    Broken,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub health: Health,
    pub detail: String,
    pub fix: Option<String>,
}

impl Check {
    pub fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self {
            name: name.to_owned(),
            health: Health::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    pub fn warning(name: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            health: Health::Warning,
            fix: Some(fix.into()),
            ..Self::ok(name, detail)
        }
    }

    pub fn broken(name: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            health: Health::Broken,
            ..Self::warning(name, detail, fix)
        }
    }

    pub fn not_on_path(name: &str, program: &str) -> Self {
        let fix = "put it on PATH, or name another with `leasehold init --command`";
        Self::broken(
            name,
            format!("the command {} is not found", quoted(program)),
            fix,
        )
    }
}

pub fn is_pinned(root: &Path) -> bool {
    read_text(&root.join(PROJECT_FILE))
        .and_then(|(text, _)| toml::read(&text))
        .is_ok_and(|settings| toml::is_pinned(&settings))
}

/// Whether any of the editor's files in this checkout mentions Leasehold, even one that no longer parses.
pub fn is_set_up(editor: Editor, root: &Path) -> bool {
    let mentions = |file: &File| {
        let Ok((text, _)) = read_text(&root.join(file.path)) else {
            return false;
        };
        let Ok(settings) = file.read(&text) else {
            return text.contains(SERVER);
        };
        (file.server && server(&settings, file).is_object())
            || (file.hooks && json::registered(&text, editor).is_ok_and(|hooks| !hooks.is_empty()))
    };
    layout::files(editor).iter().any(mentions)
}

/// The command that an earlier `init` chose, else the plain one.
pub fn launcher_in_use(root: &Path) -> Launcher {
    let of_editor = |editor| {
        let file = layout::files(editor).into_iter().find(|file| file.hooks)?;
        Some(
            json::registered(&read_text(&root.join(file.path)).ok()?.0, editor)
                .ok()?
                .pop()?
                .launcher,
        )
    };
    Editor::ALL
        .into_iter()
        .find_map(of_editor)
        .unwrap_or_default()
}

pub fn server<'a>(settings: &'a Value, file: &File) -> &'a Value {
    &settings[file.servers_key()][SERVER]
}

pub fn check_editor(editor: Editor, root: &Path) -> Vec<Check> {
    let mut checks = Vec::new();
    for file in layout::files(editor) {
        let read = read_text(&root.join(file.path))
            .and_then(|(text, encoding)| Ok((file.read(&text)?, text, encoding)));
        let (settings, text, encoding) = match read {
            Ok(read) => read,
            Err(cause) => {
                let fix = format!("correct it, then run `leasehold init {editor}`");
                checks.push(Check::broken(
                    &format!("{editor} settings"),
                    format!("{}: {cause}", file.path),
                    fix,
                ));
                continue;
            }
        };
        let found = Found {
            editor,
            root,
            file: &file,
            settings,
        };
        checks.extend(file.server.then(|| found.check_server()));
        checks.extend(file.hooks.then(|| found.check_hooks(&text)));
        let is_strict = file.format == Format::Json && editor != Editor::Gemini;
        let is_loose =
            is_strict && !text.trim().is_empty() && serde_json::from_str::<Value>(&text).is_err();
        if is_loose || matches!(encoding, Encoding::Utf16 { .. }) {
            let detail = format!("{} may not be able to read {}", editor.title(), file.path);
            let fix = if is_loose {
                "remove its comments and trailing commas"
            } else {
                "save it as UTF-8"
            };
            checks.push(Check::warning(&format!("{editor} settings"), detail, fix));
        }
    }
    checks.push(Check::ok(
        &format!("{editor} subagents"),
        match editor.identifies_subagents() {
            true => "told apart: each is an agent of its own",
            false => "not told apart: a conversation and its subagents are one agent",
        },
    ));
    checks
}

struct Found<'a> {
    editor: Editor,
    root: &'a Path,
    file: &'a File,
    settings: Value,
}

impl Found<'_> {
    fn check_server(&self) -> Check {
        let (name, path) = (format!("{} mcp", self.editor), self.file.path);
        let entry = server(&self.settings, self.file);
        let program = entry["command"].as_str().unwrap_or_default();
        let hidden = if self.editor == Editor::Codex {
            toml::missing_variables(entry)
        } else {
            Vec::new()
        };
        if entry["enabled"] == false || entry["disabled"] == true {
            Check::broken(
                &name,
                format!("the server is turned off in {path}"),
                "turn it on there",
            )
        } else if layout::is_remote(entry) {
            let detail = format!(
                "{path} uses remote MCP, so the hooks cannot tell the agent's own claims from others'"
            );
            Check::warning(
                &name,
                detail,
                format!("delete that entry, then {}", self.run_init()),
            )
        } else if !layout::starts_shim(entry) {
            Check::broken(
                &name,
                format!("{path} does not start `leasehold mcp`"),
                self.run_init(),
            )
        } else if self.is_missing(program) {
            Check::not_on_path(&name, program)
        } else if !hidden.is_empty() {
            Check::warning(
                &name,
                format!("`env_vars` in {path} lacks {}", hidden.join(", ")),
                self.run_init(),
            )
        } else {
            Check::ok(&name, path)
        }
    }

    fn check_hooks(&self, text: &str) -> Check {
        let (name, path) = (format!("{} hooks", self.editor), self.file.path);
        let present = json::registered(text, self.editor).unwrap_or_default();
        let is_missing = |(event, matcher): &&(&str, Option<&str>)| {
            !present
                .iter()
                .any(|own| own.event == *event && own.matcher.as_deref() == *matcher)
        };
        let mut missing: Vec<_> = layout::hooks(self.editor)
            .iter()
            .filter(is_missing)
            .map(|(event, _)| *event)
            .collect();
        missing.dedup();
        if !missing.is_empty() {
            Check::broken(
                &name,
                format!("{path} lacks Leasehold's hook for {}", missing.join(", ")),
                self.run_init(),
            )
        } else if let Some(own) = present
            .iter()
            .find(|own| self.is_missing(own.launcher.program()))
        {
            Check::not_on_path(&name, own.launcher.program())
        } else if let Some(switch) = self.switch_that_is_off() {
            Check::broken(
                &name,
                format!("all hooks are turned off by {switch}"),
                "remove that setting",
            )
        } else {
            Check::ok(&name, path)
        }
    }

    fn switch_that_is_off(&self) -> Option<String> {
        let path = self.file.path;
        match self.editor {
            Editor::Claude => {
                const LOCAL: &str = ".claude/settings.local.json";
                let local = read_text(&self.root.join(LOCAL))
                    .and_then(|(text, _)| json::read(&text))
                    .unwrap_or_default();
                let set_in = |(settings, path): (&Value, _)| {
                    Some((settings["disableAllHooks"].as_bool()?, path))
                };
                let (is_off, path) = [(&local, LOCAL), (&self.settings, path)]
                    .into_iter()
                    .find_map(set_in)?;
                is_off.then(|| format!("`disableAllHooks` in {path}"))
            }
            Editor::Gemini => (self.settings["hooksConfig"]["enabled"] == false)
                .then(|| format!("`hooksConfig.enabled` in {path}")),
            Editor::Codex | Editor::Cursor => None,
        }
    }

    /// A command with a variable in it is for the editor to expand.
    fn is_missing(&self, program: &str) -> bool {
        !program.contains('$')
            && !program.starts_with('~')
            && launcher::locate(program, self.root).is_none()
    }

    fn run_init(&self) -> String {
        format!("run `leasehold init {}`", self.editor)
    }
}
