//! Adds Leasehold to a checkout's settings files and git hook, takes it out again, and checks what
//! is there.

mod files;
mod git_hook;
mod inspect;
mod json;
mod launcher;
mod server_entry;
mod toml;

use std::path::{Path, PathBuf};

use serde_json::Value;

use files::{Files, Stripped};
pub use git_hook::GitHooks;
pub use inspect::{Check, Health, check_editor, is_found, is_pinned, is_set_up, launcher_in_use};
pub use launcher::Launcher;

use crate::editors::{Editor, Format, SettingsFile};

/// A project's own settings, at its root.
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

pub struct Setup {
    root: PathBuf,
    launcher: Launcher,
    files: Files,
}

impl Setup {
    /// `undo` is a private folder, for the earlier bytes of each file that changes.
    pub fn new(root: &Path, launcher: Launcher, undo: &Path, dry_run: bool) -> Self {
        Self {
            root: root.to_owned(),
            launcher,
            files: Files {
                undo: undo.to_owned(),
                dry_run,
            },
        }
    }

    pub fn add_editor(&self, editor: Editor) -> Vec<Step> {
        let add = |file: &SettingsFile| {
            let result = self
                .files
                .add(&self.root.join(file.path), |text| match file.format {
                    Format::Json | Format::LooseJson => {
                        json::add(text, editor, file, &self.launcher)
                    }
                    Format::Toml => toml::add_server(text, editor, &self.launcher),
                });
            self.step(file.path, file.purpose(editor), result)
        };
        editor.files.iter().map(add).collect()
    }

    pub fn remove_editor(&self, editor: Editor) -> Vec<Step> {
        let remove = |file: &SettingsFile| {
            let mut kept_server = false;
            let result = self.files.remove(&self.root.join(file.path), |text| {
                let stripped = match file.format {
                    Format::Json | Format::LooseJson => json::strip(text, editor, file)?,
                    Format::Toml => toml::strip_server(text, editor)?,
                };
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
        editor.files.iter().map(remove).collect()
    }

    /// Names the project in its settings, unless they name one already.
    pub fn pin(&self, project: &str) -> Step {
        let result = self.files.add(&self.root.join(PROJECT_FILE), |text| {
            toml::pin(text, project)
        });
        self.step(PROJECT_FILE, format!("project {project}"), result)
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
        hooks.add_guard(&self.files, &self.launcher)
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

impl SettingsFile {
    fn purpose(&self, editor: Editor) -> String {
        let content = match (self.has_server, self.has_hooks) {
            (true, true) => "MCP server and hooks",
            (true, false) => "MCP server",
            (false, _) => "hooks",
        };
        format!("{}: {content}", editor.title)
    }

    fn read(&self, text: &str) -> Result<Value, String> {
        match self.format {
            Format::Json | Format::LooseJson => json::read(text),
            Format::Toml => toml::read(text),
        }
    }
}
