//! The benchmarks. `cargo xtask bench` builds and runs this, beside the `leasehold` that it measures.

mod chart;
mod clients;
mod load;
mod peers;
mod server;
mod suites;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Suite {
    /// Claim and release beside Tirith, etcd and the floor
    Peers,
    /// 100,000 leases: time a call, memory and waking
    Scale,
    /// Billed rows, idle clients, and a waiter's grant
    Cost,
    /// The shim's start and memory, and an edit hook
    Shim,
    /// The hooks round a shell command, beside `git status`
    Hooks,
    /// A claim's brief on a full board
    Board,
    /// The worst legal inputs, beside a claim of 1,000 paths
    Worst,
    /// Merge conflicts of six agents, on one branch and with pull requests
    Swarm,
    /// A stream to a resource, directly and through the Worker, beside socat
    Tunnel,
    /// Memory and storage under steady load; only run when named
    Soak,
}

#[derive(Subcommand)]
enum Task {
    /// Score the prediction of conflicts on a repository's own merges
    Replay(suites::replay::Options),
}

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", args_conflicts_with_subcommands = true)]
pub struct Options {
    #[command(subcommand)]
    task: Option<Task>,
    /// [default: all but the soak]
    suites: Vec<Suite>,
    /// Interleaved rounds, each on fresh state
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// Seconds in a round
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    secs: u64,
    /// Length of the soak
    #[arg(long, default_value_t = 20)]
    minutes: u64,
    /// Only those of the peers' rows, or of the worst inputs' groups, whose name has this text
    #[arg(long, default_value = "", hide_default_value = true)]
    only: String,
    /// Leave out the peers, to compare two builds of Leasehold
    #[arg(long)]
    alone: bool,
    /// The absolute path of a released `leasehold`, whose edit hook sets the hooks' target
    #[arg(long)]
    released: Option<std::path::PathBuf>,
    /// Write the peers' chart to this SVG file
    #[arg(long)]
    chart: Option<std::path::PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(Task::Replay(replay)) = &options.task {
        return suites::replay::run(replay);
    }
    let usual = Suite::value_variants()
        .iter()
        .filter(|suite| options.suites.is_empty() && **suite != Suite::Soak);
    for suite in options.suites.iter().chain(usual) {
        println!("\n## {suite:?}\n");
        match suite {
            Suite::Peers => suites::peers::run(&options).await?,
            Suite::Scale => suites::scale::run(&options).await?,
            Suite::Cost => suites::cost::run().await?,
            Suite::Shim => suites::shim::run().await?,
            Suite::Hooks => suites::hooks::run(&options).await?,
            Suite::Board => suites::board::run(&options).await?,
            Suite::Worst => suites::worst::run(&options).await?,
            Suite::Swarm => suites::swarm::run()?,
            Suite::Tunnel => suites::tunnel::run(&options)?,
            Suite::Soak => suites::soak::run(&options).await?,
        }
    }
    Ok(())
}
