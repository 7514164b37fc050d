//! The command line. Each command ends in an [`Outcome`], which gives its output and exit code.

mod admin;
mod arguments;
mod backup;
mod board;
mod child;
mod demo;
mod device;
mod doctor;
mod guard;
mod hook;
mod init;
mod local;
mod output;
mod relay;
mod run;
mod stale;
mod table;
mod wait;
mod watch;

use std::io::Read;
use std::time::Duration;

pub use arguments::Arguments;
use arguments::{Command, Filter, Terms};

use leasehold_api::{Invalid, Outcome, args, limits};
use output::Output;
use serde_json::{Value, json};

use crate::checkout::{self, Checkouts};
use crate::client::{Client, Control, Name};
use crate::conversation::Speaker;
use crate::server::{Server, unavailable};
use crate::settings::{self, Settings};
use crate::{mcp, signals};

/// Returns the exit code.
pub async fn run(arguments: Arguments) -> i32 {
    let output = Output {
        json: arguments.json || matches!(arguments.command, Command::Call { .. }),
    };
    dispatch(arguments, output)
        .await
        .unwrap_or_else(|failure| output.result("", &failure))
}

async fn dispatch(arguments: Arguments, output: Output) -> Result<i32, Outcome> {
    let mut settings = Settings::from_env()?;
    settings.agent = arguments.agent.or(settings.agent);
    settings.paths_from_directory = !matches!(
        arguments.command,
        Command::Mcp { .. } | Command::Call { .. } | Command::Demo
    );
    let page = |filter: Filter| filter.page.of(json!({"path": filter.path}));
    let (tool, arguments): (String, Value) = match arguments.command {
        Command::Mcp { tools } => {
            mcp::serve(settings, tools).await;
            return Ok(0);
        }
        Command::Init(options) => return init::run(&settings, options, output),
        Command::Doctor => return doctor::run(&settings, output).await,
        Command::Info => return local::info(&settings, &own_name(&settings)?, output).await,
        Command::Serve { host, port } => {
            return local::serve(settings.local, host, port, output).await;
        }
        Command::Dashboard { no_open } => {
            return admin::dashboard(&settings, !no_open, output).await;
        }
        Command::Login {
            url,
            allow_http,
            no_default,
        } => {
            return admin::login(&settings, &url, allow_http, !no_default, output).await;
        }
        Command::Logout { url } => return admin::logout(&settings, url.as_deref(), output),
        Command::Admin(command) => return admin::run(&settings, command, output).await,
        Command::Export {
            markdown: true,
            file,
            project,
            ..
        } => {
            return board::markdown::export(settings, project.as_deref(), file, output).await;
        }
        Command::Export {
            file: None,
            project,
            ..
        } => {
            return backup::thaw(&settings, project.as_deref(), output).await;
        }
        Command::Export {
            file: Some(file),
            project,
            moving,
            ..
        } => {
            return backup::export(&settings, project.as_deref(), &file, moving, output).await;
        }
        Command::Import {
            file,
            dir: Some(dir),
            project,
        } => {
            if !file.as_os_str().eq_ignore_ascii_case("tirith") {
                return Err(Invalid::new(
                    "FILE",
                    "takes no folder after it; for one, run `leasehold import tirith DIR`",
                )
                .into());
            }
            return board::tirith::import(settings, project.as_deref(), &dir, output).await;
        }
        Command::Import {
            file, dir: None, ..
        } if file.is_dir() || *file == *"tirith" && !file.exists() => {
            return Err(Invalid::new(
                "FILE",
                "is no export file; for a folder, run `leasehold import tirith DIR`",
            )
            .into());
        }
        Command::Import {
            file,
            dir: None,
            project,
        } => {
            return backup::import(&settings, project.as_deref(), &file, output).await;
        }
        Command::Hook { editor } => return Ok(hook::run(settings, editor).await),
        Command::Guard { warn, refusal_code } => {
            return guard::run(settings, warn, refusal_code, output).await;
        }
        Command::Stale { paths, dismiss } => {
            return stale::run(settings, &paths, dismiss, output).await;
        }
        Command::Completions { shell } => return Ok(local::completions(shell, output)),
        Command::Stop => return local::stop(settings.local, output).await,
        Command::Bundle { dir } => return local::bundle(&dir, output),
        Command::Demo => return demo::run(settings, output).await,
        Command::Watch => return watch::run(settings, output).await,
        Command::Relay(options) => return relay::run(settings, options, output).await,
        Command::Device(command) => return device::run(settings, command, output).await,
        Command::Devices { kind, refresh } => {
            return Ok(output.result(
                "bmahs_devices",
                &device::list(settings, kind, refresh).await?,
            ));
        }
        Command::Run {
            paths,
            devices,
            terms,
            wait,
            command,
        } => {
            let wanted = match devices.is_empty() {
                true => run::Wanted::Claim(claim_arguments(paths, terms)),
                false => run::Wanted::Devices {
                    devices,
                    ttl_secs: terms.ttl,
                },
            };
            return run::run(
                settings,
                wanted,
                wait.map(Duration::from_secs),
                &command,
                output,
            )
            .await;
        }
        Command::Claim {
            mut paths,
            terms,
            wait: Some(limit),
        } => {
            // `--wait 30` means 30 seconds, unless there is such a file.
            let secs = |path: &mut String| {
                path.parse::<u64>().is_ok() && !settings.directory.join(path).exists()
            };
            let limit = limit.or_else(|| paths.extract_if(.., secs).next()?.parse().ok());
            let claim = claim_arguments(paths, terms);
            let client = Client::connected(settings.clone(), Name::Lasting(own_name(&settings)?));
            let outcome = wait::claim(
                &client,
                claim,
                limit.map(Duration::from_secs),
                &signals::interrupted(),
            )
            .await;
            client.close().await;
            return Ok(output.result("claim", &outcome));
        }
        Command::Claim {
            paths,
            terms,
            wait: None,
        } => ("claim".into(), claim_arguments(paths, terms)),
        Command::Release { paths, locks } if paths.is_empty() && locks.is_empty() => {
            ("release".into(), json!({}))
        }
        Command::Release { paths, locks } => {
            ("release".into(), json!({"paths": paths, "locks": locks}))
        }
        Command::Renew => ("renew".into(), json!({})),
        Command::Claims { mine, filter } => (
            "claims_list".into(),
            with(page(filter), json!({"all": !mine})),
        ),
        Command::Log { owner, filter } => (
            "claims_log".into(),
            with(page(filter), json!({"owner": owner})),
        ),
        Command::Status => ("status".into(), json!({"verbose": true})),
        Command::Check { claim_id, fence } => (
            "claim_check".into(),
            json!({"claim_id": claim_id, "fence": fence}),
        ),
        Command::Transfer { claim_id, to } => (
            "claim_transfer".into(),
            json!({"claim_id": claim_id, "to": to}),
        ),
        Command::Break { claim_id, reason } => {
            act_as_admin(&mut settings)?;
            (
                "claim_break".into(),
                json!({"claim_id": claim_id, "reason": reason}),
            )
        }
        Command::Board(command) => {
            if command.needs_admin() {
                act_as_admin(&mut settings)?;
            }
            command.into_call()
        }
        Command::Call { tool, arguments } => (tool, read_json(&arguments)?),
    };
    Ok(output.result(&tool, &call_once(settings, &tool, arguments).await?))
}

/// The local server's owner is its admin. Any other server judges the key that is set.
fn act_as_admin(settings: &mut Settings) -> Result<(), Outcome> {
    let named = Checkouts::new(settings).select(None)?.server.clone();
    if let Server::Local { key: None, .. } = Server::choose(settings, named.as_deref())? {
        settings.key = Some(settings.local.root_secret().map_err(unavailable)?);
        // The root secret is another key, so the user's usual name would become ambiguous.
        settings.agent.get_or_insert_with(|| "admin".to_owned());
    }
    Ok(())
}

async fn call_once(settings: Settings, tool: &str, arguments: Value) -> Result<Outcome, Outcome> {
    let name = own_name(&settings)?;
    let control = Control {
        cancel: signals::interrupted(),
        speaker: Speaker::of_environment(),
        ..Control::default()
    };
    let client = Client::brief(settings.for_one_call(), name);
    Ok(client
        .call_with(
            tool,
            arguments.as_object().cloned().unwrap_or_default(),
            &control,
        )
        .await)
}

/// The name that is set, else one that is the same for this user in this checkout every time.
fn own_name(settings: &Settings) -> Result<String, Outcome> {
    if let Some(name) = &settings.agent {
        return Ok(name.clone());
    }
    let checkout = Checkouts::new(settings).select(None)?;
    let user = settings::variable("USER")
        .or_else(|| settings::variable("USERNAME"))
        .unwrap_or_else(|| "user".to_owned());
    let user: String = user.chars().filter(|c| !c.is_control()).take(32).collect();
    Ok(format!(
        "{user}-{}",
        checkout::digest_here(checkout.root.as_deref().unwrap_or(&settings.directory), 3)
    ))
}

fn claim_arguments(paths: Vec<String>, terms: Terms) -> Value {
    let Terms {
        locks,
        reason,
        ttl,
        shared,
    } = terms;
    json!({"paths": paths, "locks": locks, "reason": reason, "ttl_secs": ttl, "mode": shared.then_some("shared"), "brief": false})
}

/// The fields of both objects; the second one's win.
fn with(mut arguments: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (arguments.as_object_mut(), more) {
        fields.extend(more);
    }
    arguments
}

fn read_json(typed: &str) -> Result<Value, Invalid> {
    let mut json = typed.as_bytes().to_vec();
    if typed == "-" {
        json.clear();
        let read = std::io::stdin()
            .take(limits::FRAME_BYTES as u64 + 1)
            .read_to_end(&mut json);
        read.map_err(|error| {
            Invalid::new("arguments", format!("cannot be read from stdin ({error})"))
        })?;
    }
    if json.len() > limits::FRAME_BYTES {
        return Err(args::too_large());
    }
    args::parse_json(&json).map(Value::Object)
}
