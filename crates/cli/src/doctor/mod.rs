//! `leasehold doctor`: checks each link from an editor or a commit to the server, and says how to
//! mend it.

mod deployment;
mod server;

use std::path::Path;
use std::process::{Command, Stdio};

use leasehold_api::text::printable;
use leasehold_api::{Outcome, Status, VERSION};
use leasehold_client::checkout::{self, Checkout, Checkouts, OnBranches};
use leasehold_client::settings::Settings;
use leasehold_protect::editors::{Editor, ServerEnvironment};
use leasehold_protect::setup::{self, Check, GitHooks, Health, Launcher, Records};
use serde::Serialize;

pub use self::deployment::deployment;
use crate::output::{Output, exit_code};
use crate::{init, table};

const CONFIG: &str = ".leasehold.toml";

#[derive(Serialize)]
struct Report<'a> {
    checks: Vec<CheckRow<'a>>,
}

#[derive(Serialize)]
struct CheckRow<'a> {
    name: &'a str,
    health: &'static str,
    detail: &'a str,
    fix: Option<&'a str>,
}

pub async fn run(settings: &Settings, output: Output) -> Result<i32, Outcome> {
    let root = init::root(settings)?;
    let repository = GitHooks::open(&root);
    let mut checks = vec![binary(&root), git(&repository)];
    match Checkouts::new(settings).select(None) {
        Ok(checkout) => {
            let folder = checkout::settings_folder(&root);
            let config = if folder != root {
                format!("{CONFIG} of the main checkout, {}", folder.display())
            } else if root.join(CONFIG).exists() {
                CONFIG.to_owned()
            } else {
                "none; the defaults apply".to_owned()
            };
            checks.extend([
                Check::ok("config", config),
                project(settings, &checkout, &folder),
                branches(&checkout, &folder),
            ]);
            checks.extend(init::server::split(
                settings,
                init::server::recorded(settings)?.as_deref(),
            ));
            checks.extend(
                server::check(settings, &checkout)
                    .await
                    .unwrap_or_else(|broken| vec![broken]),
            );
        }
        Err(failure) => {
            let name = if failure.cause().field.as_deref() == Some(CONFIG) {
                "config"
            } else {
                "project"
            };
            checks.push(Check::broken(
                name,
                failure.bare_message(),
                "mend that first: no server can be checked without it",
            ));
        }
    }
    checks.extend(editors(settings, &root));
    checks.extend(
        repository
            .ok()
            .flatten()
            .map(|repository| repository.check_guard()),
    );
    checks.push(crate::snapshots::check(settings, &root));
    Ok(show(&checks, output))
}

fn binary(root: &Path) -> Check {
    const NAME: &str = "binary";
    let launcher = setup::launcher_in_use(root);
    let Some(path) = launcher.locate(root) else {
        return Check::not_on_path(NAME, launcher.program());
    };
    // A command that a cloned file names is never run from here.
    if launcher != Launcher::default() {
        return Check::ok(
            NAME,
            format!(
                "`{launcher}`, through {}; not run, so try `{launcher} --version`",
                path.display()
            ),
        );
    }
    let said = Command::new(&path)
        .arg("--version")
        .stdin(Stdio::null())
        .output()
        .map(|output| output.stdout);
    let fix = "install this version there, or put it earlier on PATH";
    match String::from_utf8_lossy(&said.unwrap_or_default())
        .trim()
        .strip_prefix("leasehold ")
    {
        Some(VERSION) => Check::ok(NAME, format!("{}, version {VERSION}", path.display())),
        Some(other) => Check::warning(
            NAME,
            format!("{} is version {other}; this is {VERSION}", path.display()),
            fix,
        ),
        None => Check::broken(
            NAME,
            format!(
                "{} does not answer `--version` as Leasehold",
                path.display()
            ),
            fix,
        ),
    }
}

fn git(repository: &Result<Option<GitHooks>, String>) -> Check {
    match repository {
        Ok(Some(_)) => Check::ok("git", "this is a git checkout"),
        Ok(None) => Check::warning(
            "git",
            "this is not a git checkout, so there is no commit guard and no check for stale copies",
            "run `git init`, then `leasehold init`",
        ),
        Err(cause) => Check::broken("git", cause, "make `git status` work here"),
    }
}

fn project(settings: &Settings, checkout: &Checkout, root: &Path) -> Check {
    const NAME: &str = "project";
    let project = &checkout.project;
    let without_variable = Settings {
        project: None,
        ..settings.clone()
    };
    if settings.project.is_some()
        && let Ok(own) = Checkouts::new(&without_variable).select(None)
        && own.project != *project
    {
        let detail = format!(
            "{project} by LEASEHOLD_PROJECT, but {} for an editor started without it",
            own.project
        );
        Check::warning(NAME, detail, format!("set `project` in {CONFIG} instead"))
    } else if setup::is_pinned(root) {
        Check::ok(NAME, format!("{project}, pinned"))
    } else {
        Check::warning(
            NAME,
            format!("{project}, not pinned: a fork or a new origin is another project"),
            "run `leasehold init`",
        )
    }
}

/// Neither mode is a fault, so a suggestion is no warning.
fn branches(checkout: &Checkout, root: &Path) -> Check {
    let mode = match checkout.policy.branches {
        OnBranches::Inform => "inform: hooks keep agents apart only within a checkout",
        OnBranches::Block => "block: one checkout has a file at a time",
    };
    let suggestion = setup::branches_suggestion(root).map(|text| format!("; {text}"));
    Check::ok(
        "branches",
        format!("{mode}{}", suggestion.unwrap_or_default()),
    )
}

fn editors(settings: &Settings, root: &Path) -> Vec<Check> {
    let mut checks = Vec::new();
    let records = Records::of(&settings.home, root);
    let by_user = |editor: Editor| records.is_joined() && setup::has_user_hooks(editor);
    let (set_up, others): (Vec<_>, Vec<_>) =
        Editor::all().partition(|editor| setup::is_set_up(*editor, root) || by_user(*editor));
    for &editor in &set_up {
        if setup::is_set_up(editor, root) {
            checks.extend(setup::check_editor(editor, root));
        }
        let name = format!("{editor} user hooks");
        if by_user(editor) {
            checks.push(Check::ok(
                &name,
                "they act in this repository and its worktrees",
            ));
        } else if setup::has_user_hooks(editor) {
            checks.push(Check::warning(
                &name,
                "they do not act in this repository",
                "run `leasehold init` here",
            ));
        }
        checks.push(last_run(editor, &records));
        if let Some(step) = editor.hooks.trust_step {
            checks.push(Check::ok(
                &format!("{editor} trust"),
                format!("not checked: {step}"),
            ));
        }
        if settings.key.is_some() && editor.server.environment == ServerEnvironment::WithoutSecrets
        {
            checks.push(Check::warning(
                &format!("{editor} key"),
                format!("{} hides LEASEHOLD_KEY from MCP servers", editor.title),
                "store the key with `leasehold login URL`",
            ));
        }
    }
    checks.extend(setup::remaining_steps(&set_up, root));
    for editor in others
        .into_iter()
        .filter(|editor| setup::is_found(*editor, root, dirs::home_dir().as_deref()))
    {
        let detail = format!(
            "{} was found, but is not set up in this checkout",
            editor.title
        );
        checks.push(Check::warning(
            &editor.to_string(),
            detail,
            format!("run `leasehold init {editor}`"),
        ));
    }
    if set_up.is_empty() {
        checks.push(Check::broken(
            "editors",
            "none is set up in this checkout",
            "run `leasehold init EDITOR`",
        ));
    }
    checks
}

/// Settings can be right and still be skipped, so only a hook that has run is proof.
fn last_run(editor: Editor, records: &Records) -> Check {
    let name = format!("{editor} last run");
    let Some(age) = records.time_since_hook(editor) else {
        let fix = format!(
            "start {} here, answer its prompts, and send a message",
            editor.title
        );
        return Check::warning(&name, "no hook has run in this repository yet", fix);
    };
    let age = match age.as_secs() {
        secs @ ..120 => format!("{secs} s"),
        secs @ ..7_200 => format!("{} minutes", secs / 60),
        secs @ ..172_800 => format!("{} hours", secs / 3_600),
        secs => format!("{} days", secs / 86_400),
    };
    Check::ok(&name, format!("a hook ran in this repository {age} ago"))
}

fn show(checks: &[Check], output: Output) -> i32 {
    let broken: Vec<&str> = checks
        .iter()
        .filter(|check| check.health == Health::Broken)
        .map(|check| check.name.as_str())
        .collect();
    let mut summary = "Nothing is broken.".to_owned();
    if checks.iter().any(|check| check.name == "team") {
        "This machine works, but may not share a server with the team.".clone_into(&mut summary);
    }
    let mut outcome = Outcome::ok();
    if !broken.is_empty() {
        summary = format!("Broken: {}.", broken.join(", "));
        outcome = Outcome::failure(Status::Unavailable, &summary);
    }
    let report = Report {
        checks: checks.iter().map(CheckRow::of).collect(),
    };
    outcome.add(&report);
    output.show(&outcome, || format!("{}\n\n{summary}", report.table()));
    exit_code(outcome.status())
}

impl Report<'_> {
    fn table(&self) -> String {
        let mut rows = Vec::new();
        for check in &self.checks {
            rows.push([
                check.health.to_owned(),
                check.name.to_owned(),
                printable(check.detail),
            ]);
            if let Some(fix) = check.fix {
                let fix = format!("Fix: {}", printable(fix));
                rows.push([String::new(), String::new(), fix]);
            }
        }
        table::align(rows)
    }
}

impl<'a> CheckRow<'a> {
    fn of(check: &'a Check) -> Self {
        Self {
            name: &check.name,
            health: match check.health {
                Health::Ok => "ok",
                Health::Warning => "warning",
                Health::Broken => "broken",
            },
            detail: &check.detail,
            fix: check.fix.as_deref(),
        }
    }
}
