//! Adds Leasehold to a checkout's settings files and git hook, takes it out again, and checks what
//! is there.

mod files;
mod git_hook;
mod hook_line;
mod inspect;
mod json;
mod launcher;
mod plugin;
mod records;
mod remaining;
mod script;
mod server_entry;
mod toml;

use std::path::{Path, PathBuf};

use serde_json::Value;

pub(crate) use files::digest_name;
use files::{Files, Stripped};
pub use git_hook::GitHooks;
pub use hook_line::Scope;
pub use inspect::{
    Check, Health, branches_suggestion, check_editor, has_user_hooks, is_found, is_pinned,
    is_set_up, launcher_in_use,
};
pub use launcher::Launcher;
pub use plugin::plugin_files;
pub use records::Records;
pub use remaining::remaining_steps;

use crate::editors::{Editor, Format, SettingsFile};

/// A project's own settings, at its root.
const INFORM_MEANS: &str =
    "so that agents in different checkouts can edit one file, and hear of real conflicts";
const PROJECT_FILE: &str = ".leasehold.toml";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Created,
    Updated,
    Deleted,
    Unchanged,
}

/// What happened to one file. After an error, the file is as it was.
#[derive(Debug)]
pub struct Step {
    pub path: PathBuf,
    pub purpose: String,
    pub result: Result<Action, String>,
    pub note: Option<String>,
}

/// What the settings are to say.
#[derive(Default)]
struct Wanted {
    launcher: Launcher,
    scope: Scope,
    /// As `leasehold mcp --tools` takes them. With none, a server keeps the sets that it has.
    tools: Option<String>,
}

pub struct Setup {
    root: PathBuf,
    wanted: Wanted,
    files: Files,
}

impl Setup {
    /// `undo` is a private folder, for the earlier bytes of each file that changes.
    pub fn new(root: &Path, launcher: Launcher, undo: &Path, dry_run: bool) -> Self {
        Self {
            root: root.to_owned(),
            wanted: Wanted {
                launcher,
                ..Wanted::default()
            },
            files: Files {
                undo: undo.to_owned(),
                dry_run,
            },
        }
    }

    pub fn with_tools(mut self, sets: Option<String>) -> Self {
        self.wanted.tools = sets;
        self
    }

    pub fn add_editor(&self, editor: Editor) -> Vec<Step> {
        let add = |file: &SettingsFile| {
            let result = self.files.add(&self.root.join(file.path), |text| {
                file.add(text, editor, &self.wanted)
            });
            self.step(file.path, file.purpose(editor), result)
        };
        editor.files.iter().map(add).collect()
    }

    /// Adds the hooks to this person's own settings. The server stays out of them, since it would
    /// tell agents to claim files in every project.
    pub fn add_user_hooks(&self, editor: Editor) -> Step {
        // A command that a cloned file names must not come to run in every project.
        let chosen = Some(self.wanted.launcher.clone()).filter(|launcher| launcher.is_chosen);
        let launcher = chosen
            .or_else(|| inspect::user_launcher(editor))
            .unwrap_or_default();
        let wanted = Wanted {
            launcher,
            scope: Scope::User,
            tools: None,
        };
        Self::user_step(editor, |path, file| {
            self.files.add(path, |text| file.add(text, editor, &wanted))
        })
    }

    pub fn remove_user_hooks(&self, editor: Editor) -> Step {
        Self::user_step(editor, |path, file| {
            let hooks_only = SettingsFile {
                has_server: false,
                ..*file
            };
            self.files
                .remove(path, |text| hooks_only.strip(text, editor))
        })
    }

    fn user_step(
        editor: Editor,
        change: impl FnOnce(&Path, &SettingsFile) -> Result<Action, String>,
    ) -> Step {
        let (result, path) = match user_file(editor) {
            Some((path, file)) => (change(&path, file), path),
            None => (
                Err("there is no home folder; set HOME".to_owned()),
                editor.hooks.user_file.path.into(),
            ),
        };
        Step {
            path,
            purpose: format!("{}: your hooks", editor.title),
            result,
            note: None,
        }
    }

    pub fn remove_editor(&self, editor: Editor) -> Vec<Step> {
        self.remove_editors(&[editor])
    }

    pub fn remove_editors(&self, editors: &[Editor]) -> Vec<Step> {
        editors
            .iter()
            .flat_map(|editor| self.remove_among(*editor, editors))
            .collect()
    }

    /// A file stays while an editor that is not `leaving` needs it.
    fn remove_among(&self, editor: Editor, leaving: &[Editor]) -> Vec<Step> {
        let remove = |file: &SettingsFile| {
            let mut kept_server = false;
            let result = self.files.remove(&self.root.join(file.path), |text| {
                let stripped = file.strip(text, editor)?;
                kept_server = file.has_server
                    && server_entry::find(&file.read(&stripped.text)?, editor).is_object();
                Ok(stripped)
            });
            let note = format!(
                "The `leasehold` server in {} has settings of your own, so it stays.",
                file.path
            );
            Step {
                note: kept_server.then_some(note),
                ..self.step(file.path, file.purpose(editor), result)
            }
        };
        let is_free =
            |file: &&SettingsFile| !inspect::is_used_by_another(leaving, file, &self.root);
        editor.files.iter().filter(is_free).map(remove).collect()
    }

    /// Names the project in its settings, unless they name one already.
    pub fn pin(&self, project: &str) -> Step {
        let path = self.root.join(PROJECT_FILE);
        let is_new = !path.exists();
        let result = self
            .files
            .add(&path, |text| toml::pin(text, project, is_new));
        let note = if is_new {
            Some(format!(
                "{PROJECT_FILE} has `branches = \"inform\"`, {INFORM_MEANS}. With \"block\", one checkout has a file at a time."
            ))
        } else {
            inspect::branches_suggestion(&self.root)
                .map(|suggestion| format!("To work in several checkouts, {suggestion}."))
        };
        Step {
            note: note.filter(|_| result.is_ok()),
            ..self.step(PROJECT_FILE, format!("project {project}"), result)
        }
    }

    /// Names the team's server in the project's settings, in place of any other.
    pub fn record_server(&self, url: &str) -> Step {
        let path = self.root.join(PROJECT_FILE);
        let result = self.files.add(&path, |text| toml::record_server(text, url));
        self.step(PROJECT_FILE, format!("server {url}"), result)
    }

    /// Undoes only this user's own [`Setup::pin`]. A name that someone else put there may be all
    /// that keeps their checkouts in one project.
    pub fn unpin(&self) -> Step {
        let keep = |text: &str| {
            Ok(Stripped {
                text: text.to_owned(),
                is_bare: false,
            })
        };
        let result = self.files.remove(&self.root.join(PROJECT_FILE), keep);
        let stays = result == Ok(Action::Unchanged) && is_pinned(&self.root);
        let note = format!(
            "{PROJECT_FILE} stays, since removing its `project` could change the project's name."
        );
        Step {
            note: stays.then_some(note),
            ..self.step(PROJECT_FILE, "project".to_owned(), result)
        }
    }

    pub fn add_guard(&self, hooks: &GitHooks) -> Step {
        hooks.add_guard(&self.files, &self.wanted.launcher)
    }

    pub fn remove_guard(&self, hooks: &GitHooks) -> Vec<Step> {
        hooks.remove_guard(&self.files)
    }

    fn step(&self, file: &str, purpose: String, result: Result<Action, String>) -> Step {
        Step {
            path: self.root.join(file),
            purpose,
            result,
            note: None,
        }
    }
}

/// The file with this person's hooks for all projects, and the project's file that it is like.
fn user_file(editor: Editor) -> Option<(PathBuf, &'static SettingsFile)> {
    let place = &editor.hooks.user_file;
    let folder = match place
        .variable
        .and_then(leasehold_client::settings::variable)
    {
        Some(folder) => PathBuf::from(folder),
        None => std::env::home_dir()?.join(place.folder),
    };
    let like = editor.files.iter().find(|file| file.has_hooks)?;
    Some((folder.join(place.path), like))
}

impl SettingsFile {
    fn purpose(&self, editor: Editor) -> String {
        let content = match (self.has_server, self.has_hooks) {
            (true, true) => "MCP server and hooks",
            (true, false) => "MCP server",
            (false, _) => "hooks",
        };
        format!("{}: {content}", editor.title)
    }

    fn add(&self, text: &str, editor: Editor, wanted: &Wanted) -> Result<String, String> {
        match self.format {
            Format::Json | Format::LooseJson => json::add(text, editor, self, wanted),
            Format::Toml => toml::add_server(text, editor, wanted),
            Format::Script => script::write(text, editor, wanted),
        }
    }

    fn strip(&self, text: &str, editor: Editor) -> Result<Stripped, String> {
        match self.format {
            Format::Json | Format::LooseJson => json::strip(text, editor, self),
            Format::Toml => toml::strip_server(text, editor),
            Format::Script => Ok(script::strip(text)),
        }
    }

    fn read(&self, text: &str) -> Result<Value, String> {
        match self.format {
            Format::Json | Format::LooseJson => json::read(text),
            Format::Toml => toml::read(text),
            Format::Script => Ok(Value::Null),
        }
    }
}
