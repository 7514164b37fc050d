//! `cargo xtask`: maintenance commands, one module each.

mod plugin;
mod workspace;

use clap::Parser;

#[derive(Parser)]
#[command(about, bin_name = "cargo xtask")]
enum Task {
    /// Build the engine as an npm package, in target/plugin
    Plugin(plugin::Options),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Plugin(options) => plugin::run(&options),
    }
}
