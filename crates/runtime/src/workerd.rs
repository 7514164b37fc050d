//! Finds the `workerd` binary, installing the pinned one on first use.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::{Error, Result, at, files};

pub const VERSION: &str = include_str!("../workerd.version").trim_ascii();
pub const VARIABLE: &str = "LEASEHOLD_WORKERD";

/// The binary, if nothing needs installing.
pub fn installed(home: &Path) -> Option<PathBuf> {
    let Some(chosen) = env::var_os(VARIABLE)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
    else {
        return binary_in(&folder(home));
    };
    // workerd runs in another directory, so a relative path is made absolute. A bare name is left
    // to be found on PATH.
    Some(if chosen.components().count() > 1 {
        std::path::absolute(&chosen).unwrap_or(chosen)
    } else {
        chosen
    })
}

/// The binary, installed under `home` with the user's npm if need be. Progress goes to stderr.
pub fn ensure(home: &Path) -> Result<PathBuf> {
    if let Some(binary) = installed(home) {
        return Ok(binary);
    }
    let parent = home.join("workerd");
    files::create_private_dir(&parent)?;
    let _installing = files::lock(&parent.join("install.lock"))?;
    if let Some(binary) = installed(home) {
        return Ok(binary);
    }
    eprintln!("leasehold: installing workerd {VERSION} with npm, once (about 40 MB)...");
    // The folder is renamed last, so an interrupted install is never taken for a finished one.
    let draft = parent.join("installing");
    for stale in [&draft, &folder(home)]
        .into_iter()
        .filter(|path| path.exists())
    {
        fs::remove_dir_all(stale).map_err(at(stale))?;
    }
    files::create_private_dir(&draft)?;
    npm_install(&draft)?;
    fs::rename(&draft, folder(home)).map_err(at(&draft))?;
    eprintln!("leasehold: workerd is installed.");
    installed(home).ok_or_else(|| {
        Error::Install(format!(
            "npm has no build for {} on {}",
            env::consts::OS,
            env::consts::ARCH
        ))
    })
}

fn npm_install(folder: &Path) -> Result<()> {
    let output = Command::new(if cfg!(windows) { "npm.cmd" } else { "npm" })
        .args([
            "install",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--no-update-notifier",
            "--include=optional",
        ])
        .args(["--loglevel=error", "--prefix"])
        .arg(folder)
        .arg(format!("workerd@{VERSION}"))
        .stdin(Stdio::null())
        .output()
        .map_err(|error| Error::Install(format!("npm could not be run ({error})")))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(Error::Install(format!(
        "npm failed ({})",
        said.lines().take(3).collect::<Vec<_>>().join("; ")
    )))
}

fn folder(home: &Path) -> PathBuf {
    home.join("workerd").join(VERSION)
}

/// npm installs only the package for this platform.
fn binary_in(folder: &Path) -> Option<PathBuf> {
    let packages = fs::read_dir(folder.join("node_modules").join("@cloudflare")).ok()?;
    let binary = format!("workerd{}", env::consts::EXE_SUFFIX);
    packages
        .flatten()
        .map(|package| package.path().join("bin").join(&binary))
        .find(|path| path.is_file())
}
