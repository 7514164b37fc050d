//! `leasehold doctor`: checks each link from an editor or a commit to the server, and says how to mend it.

use std::path::Path;
use std::process::{Command, Stdio};

use leasehold_api::admin::{self, Operation};
use leasehold_api::catalogue::Effect;
use leasehold_api::key::Role;
use leasehold_api::text::{Row, printable};
use leasehold_api::{Outcome, Status, VERSION};
use leasehold_editors::Editor;
use leasehold_editors::setup::{self, Check, Health, Launcher, Repository};
use serde::Deserialize;
use serde_json::{Value, json};

use super::output::{Output, exit_code};
use super::{init, table};
use crate::checkout::{Checkout, Checkouts};
use crate::link::Http;
use crate::link::socket::Stream;
use crate::server::{Address, Server};
use crate::settings::{Settings, Transport};

const CONFIG: &str = ".leasehold.toml";

pub async fn run(settings: &Settings, output: Output) -> Result<i32, Outcome> {
    let root = init::root(settings)?;
    let repository = Repository::open(&root);
    let mut checks = vec![binary(&root), git(&repository)];
    match Checkouts::new(settings).select(None) {
        Ok(checkout) => {
            let config = if root.join(CONFIG).exists() {
                CONFIG
            } else {
                "none; the defaults apply"
            };
            checks.extend([
                Check::ok("config", config),
                project(settings, &checkout, &root),
            ]);
            checks.extend(
                server(settings, &checkout)
                    .await
                    .unwrap_or_else(|broken| vec![broken]),
            );
        }
        Err(failure) => {
            let name = if failure.get("field") == CONFIG {
                "config"
            } else {
                "project"
            };
            checks.push(Check::broken(
                name,
                cause(&failure),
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

fn git(repository: &Result<Option<Repository>, String>) -> Check {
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
    let own = || {
        Checkouts::new(&Settings {
            project: None,
            ..settings.clone()
        })
        .select(None)
        .ok()
    };
    if let Some(own) = settings
        .project
        .as_ref()
        .and_then(|_| own())
        .filter(|own| own.project != *project)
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

/// Stops at the first broken link, since those after it would only repeat it.
async fn server(settings: &Settings, checkout: &Checkout) -> Result<Vec<Check>, Check> {
    let broken = |failure: Outcome, fix: &str| Check::broken("server", cause(&failure), fix);
    let server = Server::choose(settings, checkout.server.as_deref()).map_err(|failure| {
        broken(
            failure,
            "check the server's URL, then run `leasehold login URL`",
        )
    })?;
    let (place, fix) = match server {
        Server::Local { .. } => (
            "on this machine",
            "run `leasehold serve` to see why it does not start",
        ),
        Server::Remote(_) => (
            "set by URL",
            "check that it runs, and its URL in LEASEHOLD_URL, .leasehold.toml or `leasehold login`",
        ),
    };
    let address = server
        .address()
        .await
        .map_err(|failure| broken(failure, fix))?;
    let health = Http::request(&address, "GET", "/healthz", None, &Value::Null).await;
    let Some(version) = health
        .get("version")
        .as_str()
        .filter(|_| health.status() == Status::Ok)
    else {
        let cause = Some(cause(&health))
            .filter(|cause| !cause.is_empty())
            .unwrap_or("its answer is not Leasehold's".to_owned());
        return Err(Check::broken(
            "server",
            format!("{}: {cause}", address.url),
            fix,
        ));
    };
    let detail = format!("{} ({place}), version {version}", address.url);
    let reached = match version {
        VERSION => Check::ok("server", detail),
        _ => Check::warning(
            "server",
            format!("{detail}; this is {VERSION}"),
            "update the older of the two",
        ),
    };
    let key = key(&address, &checkout.project).await;
    let socket = if key.health == Health::Broken {
        None
    } else {
        Some(socket(settings, &address, checkout).await)
    };
    Ok([reached, key].into_iter().chain(socket).collect())
}

async fn key(address: &Address, project: &str) -> Check {
    const NAME: &str = "key";
    let fix = "have an admin run `leasehold admin key create --role agent`, and give that key to `leasehold login`";
    let (method, path) = admin::address(Operation::ShowTenant, "");
    let shown = Http::request(address, method, &path, None, &Value::Null).await;
    if shown.status() != Status::Ok {
        return Check::broken(NAME, cause(&shown), fix);
    }
    let (key, tenant) = (
        shown.get("key"),
        Row::from(shown.get("tenant")).text("name"),
    );
    let detail = format!(
        "{} of tenant {tenant}, role {}",
        Row::from(key).text("name"),
        Row::from(key).text("role")
    );
    let projects = key["projects"]
        .as_array()
        .filter(|projects| !projects.is_empty());
    if !Role::deserialize(&key["role"]).is_ok_and(|role| role.allows(Effect::Write)) {
        Check::broken(NAME, format!("{detail}, which cannot claim"), fix)
    } else if projects.is_some_and(|projects| !projects.contains(&project.into())) {
        Check::broken(NAME, format!("{detail}, is limited to other projects"), fix)
    } else {
        Check::ok(NAME, detail)
    }
}

async fn socket(settings: &Settings, address: &Address, checkout: &Checkout) -> Check {
    const NAME: &str = "socket";
    if settings.transport == Transport::Http {
        return Check::ok(NAME, "not used, by LEASEHOLD_TRANSPORT");
    }
    let Err(fault) = Stream::open(address, &checkout.project, None).await else {
        return Check::ok(NAME, "a WebSocket gets through");
    };
    let (cause, fix) = (
        cause(&fault.into_outcome()),
        "let WebSockets through the proxy on the way",
    );
    match settings.transport {
        Transport::Socket => {
            Check::broken(NAME, cause, format!("{fix}, or unset LEASEHOLD_TRANSPORT"))
        }
        _ => Check::warning(
            NAME,
            format!("calls fall back to HTTP, which is slower: {cause}"),
            fix,
        ),
    }
}

fn editors(settings: &Settings, root: &Path) -> Vec<Check> {
    let mut checks = Vec::new();
    let (set_up, others): (Vec<_>, Vec<_>) = Editor::ALL
        .into_iter()
        .partition(|editor| setup::is_set_up(*editor, root));
    for &editor in &set_up {
        checks.extend(setup::check_editor(editor, root));
        match editor {
            Editor::Codex => checks.push(Check::ok(
                "codex trust",
                format!("not checked: {}", init::CODEX_TRUST),
            )),
            Editor::Gemini if settings.key.is_some() => checks.push(Check::warning(
                "gemini key",
                "Gemini CLI hides LEASEHOLD_KEY from MCP servers",
                "store the key with `leasehold login URL`",
            )),
            _ => {}
        }
    }
    for editor in others
        .into_iter()
        .filter(|editor| setup::is_found(*editor, root, dirs::home_dir().as_deref()))
    {
        let detail = format!(
            "{} was found, but is not set up in this checkout",
            editor.title()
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

/// A failure's message, without the words that frame it for a tool call.
fn cause(failure: &Outcome) -> String {
    let message = failure
        .message()
        .trim_start_matches("Leasehold is unavailable: ");
    message
        .trim_end_matches(" Nothing was changed.")
        .trim_end_matches('.')
        .to_owned()
}

fn show(checks: &[Check], output: Output) -> i32 {
    let health = |check: &Check| match check.health {
        Health::Ok => "ok",
        Health::Warning => "warning",
        Health::Broken => "broken",
    };
    let broken: Vec<_> = checks
        .iter()
        .filter(|check| check.health == Health::Broken)
        .map(|check| &*check.name)
        .collect();
    let (outcome, summary) = match broken.join(", ") {
        names if names.is_empty() => (Outcome::ok(), "Nothing is broken.".to_owned()),
        names => (
            Outcome::failure(Status::Unavailable, format!("Broken: {names}.")),
            format!("Broken: {names}."),
        ),
    };
    let as_json = |check: &Check| json!({"name": check.name, "health": health(check), "detail": check.detail, "fix": check.fix});
    let outcome = outcome.with("checks", checks.iter().map(as_json).collect::<Value>());
    output.show(&outcome, || {
        let rows = |check: &Check| {
            let fix = check.fix.as_ref().map(|fix| {
                [
                    String::new(),
                    String::new(),
                    format!("Fix: {}", printable(fix)),
                ]
            });
            [[
                health(check).to_owned(),
                check.name.clone(),
                printable(&check.detail),
            ]]
            .into_iter()
            .chain(fix)
        };
        format!(
            "{}\n\n{summary}",
            table::align(checks.iter().flat_map(rows).collect())
        )
    });
    exit_code(outcome.status())
}
