//! `cargo xtask`: maintenance commands, one module each.

mod bench;
mod compat;
mod cross;
mod dist;
mod docs;
mod editors;
mod notices;
mod plugin;
mod wine;
mod workspace;

use clap::Parser;

#[derive(Parser)]
#[command(about, bin_name = "cargo xtask")]
enum Task {
    /// Run the benchmarks on a release build
    Bench(bench::Options),
    /// Build the last release from git history, and cross it with this build
    Compat(compat::Options),
    /// Type-check and lint the native crates for Windows and macOS
    Cross,
    /// Build the release archive and the npm package, in target/dist
    Dist(dist::Options),
    /// Rewrite the tool reference and the dashboard's types from the tools' definitions
    Docs,
    /// Run scenarios in real editors, against a scripted model
    Editors(editors::Options),
    /// Build the engine as an npm package, in target/plugin
    Plugin(plugin::Options),
    /// Run the Windows binary under Wine, against a Linux server
    Wine,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Bench(options) => bench::run(&options),
        Task::Compat(options) => compat::run(&options),
        Task::Cross => cross::run(),
        Task::Wine => wine::run(),
        Task::Dist(options) => dist::run(&options),
        Task::Docs => docs::run(),
        Task::Editors(options) => editors::run(&options),
        Task::Plugin(options) => plugin::run(&options),
    }
}
