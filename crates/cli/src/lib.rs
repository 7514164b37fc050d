//! The command line. A command returns its exit code, or fails with an [`Outcome`], which is then
//! printed and gives the code.

mod admin;
mod arguments;
mod backup;
mod board;
mod call;
mod conflicts;
mod demo;
mod device;
mod doctor;
mod duration;
mod guard;
mod help;
mod hook;
mod init;
mod leases;
mod listings;
mod local;
mod numbers;
mod output;
mod relay;
mod restore;
mod run;
mod serve;
pub mod signals;
mod snapshots;
mod stale;
mod status;
mod storage;
mod table;
mod team;
mod terminal;
mod wait;
mod watch;

use leasehold_api::Outcome;
use leasehold_api::catalogue::ToolSets;
use leasehold_client::settings::Settings;

pub use self::arguments::Arguments;
use self::arguments::Command;
use self::call::ToolCall;
use self::output::Output;

/// Runs a command, and returns its exit code. `serve_mcp` is what `leasehold mcp` runs.
pub async fn run(arguments: Arguments, serve_mcp: impl AsyncFnOnce(Settings, ToolSets)) -> i32 {
    let output = Output {
        json: arguments.json || matches!(arguments.command, Command::Call { .. }),
    };
    let ran = dispatch(arguments, output, serve_mcp).await;
    terminal::end_progress();
    ran.unwrap_or_else(|failure| output.failure(&failure))
}

fn settings_for(arguments: &Arguments) -> Result<Settings, Outcome> {
    let mut settings = Settings::from_env()?;
    settings.is_agent_explicit = arguments.agent.is_some();
    settings.needs_workspace = matches!(arguments.command, Command::Mcp { .. });
    settings.agent = arguments.agent.clone().or(settings.agent);
    settings.paths_from_directory = !matches!(
        arguments.command,
        Command::Mcp { .. } | Command::Call { .. } | Command::Demo
    );
    Ok(settings)
}

async fn dispatch(
    arguments: Arguments,
    output: Output,
    serve_mcp: impl AsyncFnOnce(Settings, ToolSets),
) -> Result<i32, Outcome> {
    let settings = settings_for(&arguments)?;
    let call = async |call: ToolCall| call.run(settings.clone(), output).await;
    let explain = |target, failure| storage::explain(&settings, target, failure);
    match arguments.command {
        // Leases.
        Command::Claim(options) => leases::claim(settings, options, output).await,
        Command::Release {
            paths,
            locks,
            within,
        } => call(leases::release(paths, locks, within)).await,
        Command::Next(options) => numbers::next(settings, options, output).await,
        Command::Renew => call(leases::renew()).await,
        Command::Claims { mine, filter } => call(leases::list(mine, filter)).await,
        Command::Log { owner, filter } => call(leases::log(owner, filter)).await,
        Command::Status => status::run(settings, output).await,
        Command::Check { claim_id, fence } => call(leases::check(claim_id, fence)).await,
        Command::Transfer { claim_id, to } => call(leases::transfer(claim_id, to)).await,
        Command::Break {
            claim_id,
            reason,
            fence,
        } => call(leases::end(claim_id, reason, fence)).await,
        Command::Watch => watch::run(settings, output).await,
        Command::Run(options) => run::run(settings, options, output).await,

        // The board, devices, and any tool by its name.
        Command::Board(command) => call(command.into_call()).await,
        Command::Devices { kind, refresh } => device::list(settings, kind, refresh, output).await,
        Command::Device(command) => device::run(settings, command, output).await,
        Command::Relay(options) => relay::run(settings, options, output).await,
        Command::Call { tool, arguments } => call(ToolCall::by_name(tool, &arguments)?).await,

        // Editors and git.
        Command::Mcp { tools } => {
            serve_mcp(settings, tools).await;
            Ok(0)
        }
        Command::Init(options) => init::run(&settings, options, output),
        Command::Doctor { server: false } => doctor::run(&settings, output).await,
        Command::Doctor { server: true } => doctor::deployment(&settings, output).await,
        Command::Hook { editor, scope } => Ok(hook::run(settings, editor, scope).await),
        Command::Keep { note } => {
            leasehold_protect::hook::keep(settings, &note).await;
            Ok(0)
        }
        Command::Guard { warn, refusal_code } => {
            guard::run(settings, warn, refusal_code, output).await
        }
        Command::Stale { paths, dismiss } => stale::run(settings, &paths, dismiss, output).await,
        Command::Conflicts(options) => conflicts::run(settings, options, output).await,
        Command::Snapshots(options) => snapshots::run(&settings, options, output),
        Command::Restore(options) => restore::run(settings, options, output).await,

        // Teams and administration.
        Command::Invite(options) => team::invite(&settings, options, output).await,
        Command::Join(options) => team::join(&settings, options, output).await,
        Command::Login(options) => admin::login(&settings, options, output).await,
        Command::Logout { url } => admin::logout(&settings, url.as_deref(), output),
        Command::Dashboard { no_open } => admin::dashboard(&settings, !no_open, output).await,
        Command::Admin(command) => {
            let target = command.target();
            let ran = admin::run(&settings, command, output).await;
            ran.map_err(|failure| explain(target, failure))
        }
        Command::Export(options) => {
            let target = options.target();
            let ran = backup::export(settings.clone(), options, output).await;
            ran.map_err(|failure| explain(target, failure))
        }
        Command::Import(options) => {
            let target = options.target();
            let ran = backup::import(settings.clone(), options, output).await;
            ran.map_err(|failure| explain(target, failure))
        }

        // Leasehold itself.
        Command::Info => local::info(&settings, output).await,
        Command::Serve { host, port } => serve::run(settings.local, host, port, output).await,
        Command::Stop => local::stop(settings.local, output).await,
        Command::Bundle { dir } => local::bundle(&dir, output),
        Command::Completions { shell } => Ok(local::completions(shell, output)),
        Command::Demo => demo::run(settings, output).await,
    }
}
