//! `cargo xtask`: maintenance commands, one module each.

mod docs;
mod plugin;
mod workspace;

use clap::Parser;

#[derive(Parser)]
#[command(about, bin_name = "cargo xtask")]
enum Task {
    /// Rewrite the pages that are generated from the tool catalogue
    Docs,
    /// Build the engine as an npm package, in target/plugin
    Plugin(plugin::Options),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Docs => docs::run(),
        Task::Plugin(options) => plugin::run(&options),
    }
}
