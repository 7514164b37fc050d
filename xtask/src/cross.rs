//! `cargo xtask cross`: type-checks and lints the binary for Windows and macOS, from Linux.

use std::process::Command;

use anyhow::Result;

use crate::workspace;

const TARGETS: [&str; 2] = ["x86_64-pc-windows-gnu", "aarch64-apple-darwin"];

pub fn run() -> Result<()> {
    workspace::run(Command::new("rustup").args(["target", "add"]).args(TARGETS))?;
    let mut clippy = workspace::cargo();
    clippy.args(["clippy", "--locked", "--package", "leasehold"]);
    // Nothing is linked, so the C of the dependencies needs neither a cross-compiler nor an SDK.
    let no_compiler = workspace::root().join("xtask/no-cc");
    for target in TARGETS {
        clippy
            .args(["--target", target])
            .env(format!("AR_{target}"), "ar");
        clippy.envs(["CC", "CXX"].map(|name| (format!("{name}_{target}"), &no_compiler)));
    }
    workspace::run(clippy.env("SDKROOT", "/").args(["--", "-D", "warnings"]))
}
