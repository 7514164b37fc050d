//! Builds the last release from git history, and runs the tests that cross it with this build.

use std::env::consts::EXE_SUFFIX;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};

use crate::workspace;

/// The commit of release 0.1.
const RELEASE: &str = "c1ad338fb5305751daf28bb3f23941849bf6b5cf";

#[derive(clap::Args)]
pub struct Options {
    /// Rewrite tests/fixtures/release-0.1/recorded from the released binary, and cross nothing
    #[arg(long)]
    record: bool,
    /// Only the tests whose names contain this
    filter: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(cfg!(unix), "the crossing tests need Unix");
    let release = released_binary()?;
    let mut tests = workspace::cargo();
    tests
        .env("LEASEHOLD_RELEASED_BINARY", release)
        .args(["test", "--locked", "--package", "leasehold"])
        .args(["--test", "compat", "--"]);
    if options.record {
        let script = options.filter.as_deref().unwrap_or_default();
        tests.arg(format!("record::{script}"));
    } else {
        tests.args(["--skip", "record::"]).args(&options.filter);
    }
    workspace::run(&mut tests)
}

/// Builds it on first use.
fn released_binary() -> Result<PathBuf> {
    let folder = workspace::target_dir()?.join("compat").join(&RELEASE[..7]);
    let binary = folder.join(format!("leasehold{EXE_SUFFIX}"));
    if binary.exists() {
        return Ok(binary);
    }
    unpack(&folder)?;
    let target = folder.join("target");
    workspace::run(
        workspace::cargo()
            .args(["build", "--locked", "--package", "leasehold"])
            .arg("--manifest-path")
            .arg(folder.join("Cargo.toml"))
            .arg("--target-dir")
            .arg(&target),
    )?;
    let copy = binary.with_extension("new");
    fs::copy(target.join(format!("debug/leasehold{EXE_SUFFIX}")), &copy)?;
    // Of two binaries with one version, the later file replaces the other's local server. The
    // release must be the earlier one, as it is on a user's machine.
    File::open(&copy)?.set_modified(UNIX_EPOCH)?;
    fs::rename(copy, &binary)?;
    Ok(binary)
}

fn unpack(folder: &Path) -> Result<()> {
    let git = || {
        let mut git = Command::new("git");
        git.current_dir(workspace::root());
        git
    };
    workspace::output(git().args(["cat-file", "-e", RELEASE])).with_context(|| {
        format!(
            "COMPATIBILITY WAS NOT CHECKED: this clone's history lacks the release, commit \
             {RELEASE}. In a shallow clone, run `git fetch --unshallow`; in GitHub Actions, \
             check out with `fetch-depth: 0`"
        )
    })?;
    fs::create_dir_all(folder)?;
    let archive = folder.join("source.tar");
    workspace::output(git().args(["archive", RELEASE, "--output"]).arg(&archive))?;
    workspace::run(
        Command::new("tar")
            .arg("-xf")
            .arg(&archive)
            .arg("-C")
            .arg(folder),
    )?;
    Ok(fs::remove_file(archive)?)
}
