//! `cargo xtask wine`: builds the Windows binary, and runs its tests under Wine.

use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace;

const TARGET: &str = "x86_64-pc-windows-gnu";

pub fn run() -> Result<()> {
    let needs = "this needs Debian's wine, wine64 and g++-mingw-w64-x86-64";
    workspace::output(Command::new("wine").arg("--version")).context(needs)?;
    workspace::run(Command::new("rustup").args(["target", "add", TARGET]))?;
    let build = [
        "build",
        "--locked",
        "--package",
        "leasehold",
        "--target",
        TARGET,
    ];
    workspace::run(workspace::cargo().args(build)).context(needs)?;
    let folder = workspace::target_dir()?.join(TARGET).join("debug");
    // Rust's standard library imports a function that Wine 8 lacks.
    let mut compile = Command::new("x86_64-w64-mingw32-gcc");
    compile.args(["-shared", "tests/wine/bcryptprimitives.def", "-o"]);
    workspace::run(compile.arg(folder.join("bcryptprimitives.dll")))?;
    let mut tests = workspace::cargo();
    tests.args([
        "test",
        "--locked",
        "--package",
        "leasehold",
        "--test",
        "wine",
    ]);
    workspace::run(tests.env("LEASEHOLD_WINDOWS_BINARY", folder.join("leasehold.exe")))
}
