//! Builds the binary, and runs the scenarios of tests/editors with it.

use std::process::Command;

use anyhow::Result;

use crate::workspace;

#[derive(clap::Args)]
pub struct Options {
    /// Only the set that CI runs
    #[arg(long)]
    quick: bool,
    /// Run the scenarios whose payloads are kept, and rewrite tests/fixtures/payloads
    #[arg(long)]
    record: bool,
    /// Only these editors and scenarios, such as `codex basics`
    #[arg(value_name = "EDITOR|SCENARIO")]
    names: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    workspace::run(workspace::cargo().args(["build", "--locked", "--package", "leasehold"]))?;
    let target_dir = workspace::target_dir()?;
    workspace::run(
        Command::new("node")
            .args(["--test-reporter=spec", "tests/editors/main.js"])
            .arg(target_dir.join("editors"))
            .arg(target_dir.join("debug/leasehold"))
            .args(options.quick.then_some("--quick"))
            .args(options.record.then_some("--record"))
            .args(&options.names),
    )
}
