//! `leasehold init`: sets a checkout up for its editors and for git, or undoes that.

pub mod server;
mod summary;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Args;
use leasehold_api::text::quoted;
use leasehold_api::{Invalid, Outcome};
use leasehold_client::checkout::{self, Checkouts};
use leasehold_client::server::unavailable;
use leasehold_client::settings::Settings;
use leasehold_protect::editors::Editor;
use leasehold_protect::setup::{self, Action, GitHooks, Launcher, Records, Setup, Step};

pub use self::summary::Summary;
use crate::output::Output;

#[derive(Args, Default)]
pub struct Options {
    #[arg(value_name = "EDITOR", value_delimiter = ',', help = editors_help())]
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
    /// Put the hooks in your own settings. They act in each repository where you have run `init`
    #[arg(long)]
    user: bool,
    /// The tool sets that editors get: claims, files, devices, board, team, advanced or all
    #[arg(long, value_name = "SET,...", value_parser = tool_sets, conflicts_with_all = ["remove", "user"])]
    tools: Option<String>,
    /// Record the team's server, so that no clone uses a private one by mistake
    #[arg(long, value_name = "URL", conflicts_with_all = ["remove", "user"])]
    server: Option<String>,
}

impl Options {
    pub fn for_server(url: String, editors: Vec<Editor>) -> Self {
        Self {
            server: Some(url),
            editors,
            ..Self::default()
        }
    }
}

fn tool_sets(list: &str) -> Result<String, String> {
    crate::arguments::tool_sets(list).map(|_| list.to_owned())
}

fn editors_help() -> String {
    format!("{} [default: those that are found]", Editor::choices())
}

#[derive(Default)]
struct Report {
    is_for_user: bool,
    is_removal: bool,
    editors: BTreeSet<Editor>,
    steps: Vec<Step>,
    notes: Vec<String>,
}

pub fn run(settings: &Settings, options: Options, output: Output) -> Result<i32, Outcome> {
    Ok(set_up(settings, options)?.show(output))
}

pub fn set_up(settings: &Settings, options: Options) -> Result<Summary, Outcome> {
    let root = root(settings)?;
    let team_server = options
        .server
        .map(|url| server::recordable(settings, &root, &url))
        .transpose()?;
    let repository = GitHooks::open(&root).map_err(unavailable)?;
    if repository.is_none()
        && !options.user
        && dirs::home_dir().and_then(|home| dunce::canonicalize(home).ok()) == Some(root.clone())
    {
        let problem = "would change the settings of every project from your home folder; run it \
                       in a checkout";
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
    )
    .with_tools(options.tools);
    let mut report = Report {
        editors: options.editors.into_iter().chain(options.flagged).collect(),
        is_for_user: options.user,
        is_removal: options.remove,
        ..Report::default()
    };
    let records = Records::of(&settings.home, &root);
    let is_project = !options.user || repository.is_some() || checkout::is_set_up(&root);
    if is_project && !options.dry_run && !options.remove {
        records.join().map_err(|error| {
            unavailable(format!(
                "cannot write to {}: {error}",
                settings.home.display()
            ))
        })?;
    }
    if options.user && options.remove {
        report.remove_for_user(&setup);
    } else if options.user {
        report.add_for_user(&setup, &root, repository.as_ref());
        report.advise(&launcher, &root);
    } else if options.remove {
        if report.editors.is_empty() && !options.dry_run {
            records.leave();
        }
        report.remove(&setup, &root, repository.as_ref());
    } else {
        report.pin(&setup, &root, settings)?;
        report
            .steps
            .extend(team_server.as_deref().map(|url| setup.record_server(url)));
        report.notes.extend(server::advice(settings, team_server));
        report.add(&setup, &root, repository.as_ref());
        report.advise(&launcher, &root);
    }
    Ok(Summary::of(report, &root, options.dry_run))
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
                "LEASEHOLD_PROJECT names this project {}, but without it, it is {}. No name was \
                 pinned; put the one that everyone should use in .leasehold.toml as `project`.",
                quoted(&set),
                quoted(&own)
            ));
            return Ok(());
        }
        // A file with only the name would hide the main checkout's other settings.
        if checkout::settings_folder(root) != root {
            self.notes.push(
                "This worktree uses the main checkout's .leasehold.toml. Commit that file there."
                    .to_owned(),
            );
            return Ok(());
        }
        if own.starts_with("local/") && !setup::is_pinned(root) {
            self.notes.push(format!(
                "With no hosted `origin`, the project is named {}. Every copy with \
                 .leasehold.toml shares that name.",
                quoted(&own)
            ));
        }
        self.steps.push(setup.pin(&own));
        Ok(())
    }

    fn find_editors(&mut self, root: &Path) {
        if self.editors.is_empty() {
            self.editors.extend(Editor::all().filter(|editor| {
                setup::is_set_up(*editor, root)
                    || setup::is_found(*editor, root, dirs::home_dir().as_deref())
            }));
        }
    }

    fn add_for_user(&mut self, setup: &Setup, root: &Path, repository: Option<&GitHooks>) {
        self.find_editors(root);
        self.steps.extend(
            self.editors
                .iter()
                .map(|editor| setup.add_user_hooks(*editor)),
        );
        self.steps
            .extend(repository.map(|repository| setup.add_guard(repository)));
        self.notes.push(
            "Your hooks act only in repositories where you have run `leasehold init`, with or \
             without --user. The MCP server comes from a project's own settings."
                .to_owned(),
        );
    }

    fn remove_for_user(&mut self, setup: &Setup) {
        if self.editors.is_empty() {
            self.editors
                .extend(Editor::all().filter(|editor| setup::has_user_hooks(*editor)));
        }
        self.steps.extend(
            self.editors
                .iter()
                .map(|editor| setup.remove_user_hooks(*editor)),
        );
    }

    fn add(&mut self, setup: &Setup, root: &Path, repository: Option<&GitHooks>) {
        self.find_editors(root);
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
            let names = Editor::names().join("|");
            self.notes.push(format!(
                "No editor was found. Name yours: `leasehold init {names}`."
            ));
        }
        for editor in &self.editors {
            if let Some(step) = editor.hooks.trust_step {
                self.notes.push(format!("{step}."));
            }
        }
        if !self.is_for_user {
            let editors = Vec::from_iter(self.editors.iter().copied());
            for step in setup::remaining_steps(&editors, root) {
                let fix = step.fix.map(|fix| format!(": {fix}")).unwrap_or_default();
                self.notes.push(format!("{}{fix}.", step.detail));
            }
        }
        if launcher.locate(root).is_none() {
            self.notes.push(format!(
                "{program} is not on PATH, so nothing is protected yet. Put it there, or give \
                 --command."
            ));
        }
        if launcher.is_local() {
            self.notes.push(
                "The command names a path on this machine, so these files will not work on \
                 another."
                    .to_owned(),
            );
        }
    }

    fn remove(&mut self, setup: &Setup, root: &Path, repository: Option<&GitHooks>) {
        let everything = self.editors.is_empty();
        if everything {
            self.editors
                .extend(Editor::all().filter(|editor| setup::is_set_up(*editor, root)));
        }
        self.steps
            .extend(setup.remove_editors(&Vec::from_iter(self.editors.iter().copied())));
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
}
