//! What a checkout's settings files say about Leasehold, for `leasehold doctor`.

use std::path::Path;

use leasehold_api::text::quoted;
use leasehold_client::encoding::Encoding;
use serde_json::Value;

use super::files::read_text;
use super::launcher::{self, Launcher};
use super::{INFORM_MEANS, PROJECT_FILE, json, script, server_entry, toml, user_file};
use crate::editors::{Editor, Format, SERVER, ServerEnvironment, SettingsFile};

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

/// What to tell a project whose settings choose no mode for branches.
pub fn branches_suggestion(root: &Path) -> Option<String> {
    let settings = read_text(&root.join(PROJECT_FILE)).and_then(|(text, _)| toml::read(&text));
    let has_chosen = settings.is_ok_and(|settings| settings["branches"].is_string());
    (!has_chosen).then(|| format!("put `branches = \"inform\"` in {PROJECT_FILE}, {INFORM_MEANS}"))
}

/// Whether any of the editor's files in this checkout mentions Leasehold, even a file that no
/// longer parses.
pub fn is_set_up(editor: Editor, root: &Path) -> bool {
    let mentions = |file: &SettingsFile| {
        let Ok((text, _)) = read_text(&root.join(file.path)) else {
            return false;
        };
        let Ok(settings) = file.read(&text) else {
            return text.contains(SERVER);
        };
        (file.has_server && server_entry::find(&settings, editor).is_object())
            || hook_launcher(editor, file, &root.join(file.path)).is_some()
    };
    // A file that editors share speaks for the one with hooks, or else for the first in the table.
    let speaks_for_it = |file: &&SettingsFile| {
        Editor::all().find(|other| uses(*other, file)) == Some(editor)
            && !is_used_by_another(&[editor], file, root)
    };
    editor.files.iter().filter(speaks_for_it).any(mentions)
}

fn uses(editor: Editor, file: &SettingsFile) -> bool {
    editor.files.iter().any(|own| own.path == file.path)
}

/// Whether an editor other than these has hooks in this checkout, and reads the same file.
pub(super) fn is_used_by_another(editors: &[Editor], file: &SettingsFile, root: &Path) -> bool {
    Editor::all().any(|other| {
        !editors.contains(&other) && uses(other, file) && project_launcher(other, root).is_some()
    })
}

/// The command of Leasehold's hooks at `path`, which is a file like `file`.
fn hook_launcher(editor: Editor, file: &SettingsFile, path: &Path) -> Option<Launcher> {
    let (text, _) = read_text(path).ok()?;
    match file.format {
        Format::Script => script::launcher(&text),
        _ => Some(json::registered(&text, editor).ok()?.pop()?.launcher),
    }
}

fn project_launcher(editor: Editor, root: &Path) -> Option<Launcher> {
    let file = editor.files.iter().find(|file| file.has_hooks)?;
    hook_launcher(editor, file, &root.join(file.path))
}

pub(super) fn user_launcher(editor: Editor) -> Option<Launcher> {
    let (path, file) = user_file(editor)?;
    hook_launcher(editor, file, &path)
}

pub fn has_user_hooks(editor: Editor) -> bool {
    user_launcher(editor).is_some()
}

/// The command that an earlier `init` chose, else the plain one.
pub fn launcher_in_use(root: &Path) -> Launcher {
    Editor::all()
        .find_map(|editor| project_launcher(editor, root))
        .unwrap_or_default()
}

/// Whether the checkout, the user's home folder or `PATH` shows that this editor is in use.
pub fn is_found(editor: Editor, root: &Path, home: Option<&Path>) -> bool {
    let signs = &editor.signs;
    root.join(signs.folder).is_dir()
        || home.is_some_and(|home| home.join(signs.folder).is_dir())
        || signs.files.iter().any(|file| root.join(file).exists())
        || launcher::locate(signs.program, root).is_some()
}

pub fn check_editor(editor: Editor, root: &Path) -> Vec<Check> {
    let mut checks = Vec::new();
    for file in editor.files {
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
        let found = FileInspection {
            editor,
            root,
            file,
            settings,
        };
        if file.format == Format::Script {
            checks.push(found.check_script(&text));
            continue;
        }
        if file.has_server {
            checks.push(found.check_server());
        }
        if file.has_hooks {
            checks.push(found.check_hooks(&text));
        }
        let is_strict = file.format == Format::Json;
        let is_loose =
            is_strict && !text.trim().is_empty() && serde_json::from_str::<Value>(&text).is_err();
        if is_loose || matches!(encoding, Encoding::Utf16 { .. }) {
            let detail = format!("{} may not be able to read {}", editor.title, file.path);
            let fix = if is_loose {
                "remove its comments and trailing commas"
            } else {
                "save it as UTF-8"
            };
            checks.push(Check::warning(&format!("{editor} settings"), detail, fix));
        }
    }
    let subagents = if editor.identity.identifies_subagents {
        "told apart: each is an agent of its own"
    } else {
        "not told apart: a conversation and its subagents are one agent"
    };
    checks.push(Check::ok(&format!("{editor} subagents"), subagents));
    checks
}

struct FileInspection<'a> {
    editor: Editor,
    root: &'a Path,
    file: &'a SettingsFile,
    settings: Value,
}

impl FileInspection<'_> {
    fn check_server(&self) -> Check {
        let name = format!("{} mcp", self.editor);
        let path = self.file.path;
        let entry = server_entry::find(&self.settings, self.editor);
        let program = entry["command"].as_str().unwrap_or_default();
        let hidden = if self.editor.server.environment == ServerEnvironment::Listed {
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
        } else if server_entry::is_remote(entry) {
            let detail = format!(
                "{path} uses remote MCP, so the hooks cannot tell the agent's own claims from \
                 others'"
            );
            Check::warning(
                &name,
                detail,
                format!("delete that entry, then {}", self.run_init()),
            )
        } else if !server_entry::starts_shim(entry) {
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

    fn check_script(&self, text: &str) -> Check {
        let name = format!("{} hooks", self.editor);
        let path = self.file.path;
        match script::launcher(text) {
            None => Check::broken(
                &name,
                format!("{path} is not Leasehold's plugin"),
                self.run_init(),
            ),
            Some(launcher) if self.is_missing(launcher.program()) => {
                Check::not_on_path(&name, launcher.program())
            }
            Some(_) => Check::ok(&name, path),
        }
    }

    fn check_hooks(&self, text: &str) -> Check {
        let name = format!("{} hooks", self.editor);
        let path = self.file.path;
        let present = json::registered(text, self.editor).unwrap_or_default();
        let registrations = self.editor.hooks.registrations.iter();
        let (extras, missing): (Vec<_>, Vec<_>) = registrations
            .filter(|wanted| !present.iter().any(|own| own.is(wanted)))
            .partition(|wanted| wanted.is_extra);
        let mut missing: Vec<&str> = missing.iter().map(|wanted| wanted.event).collect();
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
        } else if !extras.is_empty() {
            let detail = format!(
                "{path} protects edits, but lacks the newer hooks for shell commands and news"
            );
            Check::warning(&name, detail, self.run_init())
        } else {
            Check::ok(&name, path)
        }
    }

    /// Names the setting and the file that turn all hooks off, if any do.
    fn switch_that_is_off(&self) -> Option<String> {
        let switch = self.editor.hooks.off_switch.as_ref()?;
        let pointer = format!("/{}", switch.setting.replace('.', "/"));
        let value_in = |settings: &Value| settings.pointer(&pointer)?.as_bool();
        let overridden = switch.overridden_in.iter().find_map(|path| {
            let (text, _) = read_text(&self.root.join(path)).ok()?;
            Some((value_in(&json::read(&text).ok()?)?, *path))
        });
        let (value, path) = match overridden {
            Some(found) => found,
            None => (value_in(&self.settings)?, self.file.path),
        };
        if value != switch.off_value {
            return None;
        }
        Some(format!("`{}` in {path}", switch.setting))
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
