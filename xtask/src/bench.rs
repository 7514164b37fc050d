//! Builds the release binary and the benchmarks, and runs them.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use crate::workspace;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Options {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run(options: &Options) -> Result<()> {
    workspace::run(
        Command::new(workspace::build_release()?.join("leasehold-bench")).args(&options.arguments),
    )
}
