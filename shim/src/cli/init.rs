//! `leasehold init`: sets a checkout up for its editors and for git, or undoes that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Args;
use leasehold_api::outcome::quoted;
use leasehold_api::text::printable;
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_editors::Editor;
use leasehold_editors::setup::{self, Action, Launcher, Repository, Setup, Step};
use serde_json::{Value, json};

use super::output::{Output, exit_code};
use super::table;
use crate::checkout::{self, Checkouts};
use crate::server::unavailable;
use crate::settings::Settings;

pub const CODEX_TRUST: &str = "Codex skips these hooks until you trust the project, and then each hook in its `/hooks`; again if one changes";

#[derive(Args)]
pub struct Options {
    /// claude, codex, cursor or gemini [default: those that are found]
    #[arg(value_name = "EDITOR", value_delimiter = ',')]
    editors: Vec<Editor>,
    /// The same, as a flag
    #[arg(long = "editor", value_name = "NAME", value_delimiter = ',')]
    flagged: Vec<Editor>,
    /// Show what would change, and change nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Take Leasehold out of the named editors' files; with no names, out of everything
    #[arg(long)]
    remove: bool,
    /// How editors and git start Leasehold, such as 'npx leasehold' [default: leasehold]
    #[arg(long, value_name = "COMMAND", conflicts_with = "remove")]
    command: Option<Launcher>,
}

#[derive(Default)]
struct Report {
    editors: BTreeSet<Editor>,
    steps: Vec<Step>,
    notes: Vec<String>,
}

pub fn run(settings: &Settings, options: Options, output: Output) -> Result<i32, Outcome> {
    let root = root(settings)?;
    let repository = Repository::open(&root).map_err(unavailable)?;
    if repository.is_none()
        && dirs::home_dir().and_then(|home| dunce::canonicalize(home).ok()) == Some(root.clone())
    {
        let problem = "would change the settings of every project from your home folder; run it in a checkout";
        return Err(Invalid::new("init", problem).into());
    }
    if !options.dry_run && !options.remove {
        leasehold_runtime::create_private_dir(&settings.home).map_err(unavailable)?;
    }
    let launcher = options
        .command
        .unwrap_or_else(|| setup::launcher_in_use(&root));
    let setup = Setup::new(
        &root,
        launcher.clone(),
        &settings.home.join("init"),
        options.dry_run,
    );
    let mut report = Report {
        editors: options.editors.into_iter().chain(options.flagged).collect(),
        ..Report::default()
    };
    if options.remove {
        report.remove(&setup, &root, repository.as_ref());
    } else {
        report.pin(&setup, &root, settings)?;
        report.add(&setup, &root, repository.as_ref());
        report.advise(&launcher, &root);
    }
    Ok(report.show(&root, options.dry_run, output))
}

/// The checkout's root, even if its settings cannot be read.
pub fn root(settings: &Settings) -> Result<PathBuf, Outcome> {
    let directory = dunce::canonicalize(&settings.directory).map_err(unavailable)?;
    Ok(checkout::root_of(&directory).to_owned())
}

impl Report {
    /// Fails before anything is written, if the project's name cannot be told.
    fn pin(&mut self, setup: &Setup, root: &Path, settings: &Settings) -> Result<(), Outcome> {
        let own = Checkouts::new(&Settings {
            project: None,
            ..settings.clone()
        })
        .select(None)?
        .project
        .clone();
        let set = settings
            .project
            .as_deref()
            .map(leasehold_api::names::project)
            .transpose()?;
        // Pinning either name would move those who go by the other.
        if let Some(set) = set.filter(|set| *set != own) {
            self.notes.push(format!(
                "LEASEHOLD_PROJECT names this project {}, but without it, it is {}. No name was pinned; put the one that \
                 everyone should use in .leasehold.toml as `project`.",
                quoted(&set),
                quoted(&own)
            ));
            return Ok(());
        }
        if own.starts_with("local/") && !setup::is_pinned(root) {
            self.notes.push(format!(
                "With no hosted `origin`, the project is named {}. Every copy with .leasehold.toml shares that name.",
                quoted(&own)
            ));
        }
        self.steps.push(setup.pin(&own));
        Ok(())
    }

    fn add(&mut self, setup: &Setup, root: &Path, repository: Option<&Repository>) {
        if self.editors.is_empty() {
            self.editors.extend(
                Editor::ALL
                    .into_iter()
                    .filter(|editor| setup::is_found(*editor, root, dirs::home_dir().as_deref())),
            );
        }
        self.steps.extend(
            self.editors
                .iter()
                .flat_map(|editor| setup.add_editor(*editor)),
        );
        match repository {
            Some(repository) => self.steps.push(setup.add_guard(repository)),
            None => self
                .notes
                .push("This is not a git checkout, so it gets no commit guard.".to_owned()),
        }
    }

    fn advise(&mut self, launcher: &Launcher, root: &Path) {
        let program = quoted(launcher.program());
        if self.editors.is_empty() {
            self.notes.push(
                "No editor was found. Name yours: `leasehold init claude|codex|cursor|gemini`."
                    .to_owned(),
            );
        }
        if self.editors.contains(&Editor::Codex) {
            self.notes.push(format!("{CODEX_TRUST}."));
        }
        if launcher.locate(root).is_none() {
            self.notes.push(format!(
                "{program} is not on PATH, so nothing is protected yet. Put it there, or give --command."
            ));
        }
        if launcher.is_local() {
            self.notes
                .push("The command names a path on this machine, so these files will not work on another.".to_owned());
        }
    }

    fn remove(&mut self, setup: &Setup, root: &Path, repository: Option<&Repository>) {
        let everything = self.editors.is_empty();
        if everything {
            self.editors.extend(
                Editor::ALL
                    .into_iter()
                    .filter(|editor| setup::is_set_up(*editor, root)),
            );
        }
        self.steps.extend(
            self.editors
                .iter()
                .flat_map(|editor| setup.remove_editor(*editor)),
        );
        if everything {
            self.steps.extend(
                repository
                    .into_iter()
                    .flat_map(|repository| setup.remove_guard(repository)),
            );
            self.steps.push(setup.unpin());
        }
        self.steps
            .retain(|step| step.result != Ok(Action::Unchanged) || step.note.is_some());
    }

    fn show(mut self, root: &Path, dry_run: bool, output: Output) -> i32 {
        self.notes
            .extend(self.steps.iter().filter_map(|step| step.note.clone()));
        let path = |step: &Step| {
            step.path
                .strip_prefix(root)
                .unwrap_or(&step.path)
                .display()
                .to_string()
        };
        let failure = |step: &Step| {
            Some(format!(
                "{} was left alone: {}. Mend that, and run this again.",
                path(step),
                step.result.as_ref().err()?
            ))
        };
        let failures: Vec<String> = self
            .steps
            .iter()
            .filter_map(failure)
            .map(|line| printable(&line))
            .collect();
        let changed = self.steps.iter().any(|step| {
            step.result
                .as_ref()
                .is_ok_and(|action| *action != Action::Unchanged)
        });
        let file =
            |step: &Step| json!({"path": path(step), "action": action(step), "for": step.purpose});
        let outcome = if failures.is_empty() {
            Outcome::ok()
        } else {
            Outcome::failure(Status::Invalid, failures.join(" "))
        }
        .with("root", root.display().to_string())
        .with("dry_run", dry_run)
        .with("changed", changed)
        .with(
            "editors",
            self.editors
                .iter()
                .map(Editor::to_string)
                .collect::<Value>(),
        )
        .with("files", self.steps.iter().map(file).collect::<Value>())
        .with("notes", self.notes.clone());
        output.show(&outcome, || {
            let row = |step: &Step| [action(step).to_owned(), printable(&path(step)), printable(&step.purpose)];
            let closing = match (dry_run, changed) {
                (true, _) => "This was a dry run: nothing was changed.",
                (false, true) => {
                    "Commit the changed files, and restart your editors. `leasehold doctor` checks the setup."
                }
                (false, false) => "Nothing was changed.",
            };
            let notes = self.notes.iter().map(|note| printable(note)).chain([closing.to_owned()]);
            let parts = [table::align(self.steps.iter().map(row).collect()), notes.collect::<Vec<_>>().join("\n")];
            parts.join("\n\n").trim_start().to_owned()
        });
        failures
            .iter()
            .filter(|_| !output.json)
            .for_each(|failure| eprintln!("{failure}"));
        exit_code(outcome.status())
    }
}

fn action(step: &Step) -> &'static str {
    match step.result {
        Ok(Action::Created) => "created",
        Ok(Action::Updated) => "updated",
        Ok(Action::Deleted) => "deleted",
        Ok(Action::Unchanged) => "unchanged",
        Err(_) => "failed",
    }
}
