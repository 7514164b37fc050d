//! Builds the release archive for this platform, and the npm package.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use leasehold_api::VERSION;
use serde_json::json;

use crate::notices;
use crate::workspace::{self, output};

const TEXTS: [&str; 6] = [
    "README.md",
    "CONTRIBUTING.md",
    "SECURITY.md",
    "ARCHITECTURE.md",
    "LICENSE-MIT",
    "LICENSE-APACHE",
];
const NOTICES: &str = "THIRD-PARTY-NOTICES.txt";
const COMPLETIONS: [(&str, &str); 4] = [
    ("bash", "leasehold.bash"),
    ("zsh", "_leasehold"),
    ("fish", "leasehold.fish"),
    ("powershell", "leasehold.ps1"),
];

#[derive(clap::Args)]
pub struct Options {
    /// Other platforms' archives, whose binaries go into the npm package too
    #[arg(value_name = "ARCHIVE")]
    others: Vec<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let others: Vec<PathBuf> = options
        .others
        .iter()
        .map(std::path::absolute)
        .collect::<Result<_, _>>()?;
    let binary = workspace::build_release()?.join(format!("leasehold{EXE_SUFFIX}"));
    let out = workspace::target_dir()?.join("dist");
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    let unpacked = out.join("unpacked");
    archive(&binary, &unpacked, &out)?;
    for other in others {
        workspace::run(
            Command::new("tar")
                .arg("-xzf")
                .arg(other)
                .arg("-C")
                .arg(&unpacked),
        )?;
    }
    npm_package(&unpacked, &out)?;
    fs::remove_dir_all(unpacked)?;
    fs::read_dir(&out)?
        .flatten()
        .for_each(|file| println!("{}", file.path().display()));
    Ok(())
}

/// As Node.js names it.
fn platform() -> String {
    let os = OS.replace("macos", "darwin").replace("windows", "win32");
    format!(
        "{os}-{}",
        ARCH.replace("x86_64", "x64").replace("aarch64", "arm64")
    )
}

fn archive(binary: &Path, unpacked: &Path, out: &Path) -> Result<()> {
    let name = format!("leasehold-{VERSION}-{}", platform());
    let folder = unpacked.join(&name);
    fs::create_dir_all(folder.join("completions"))?;
    fs::copy(binary, folder.join(format!("leasehold{EXE_SUFFIX}")))?;
    copy_docs(&folder)?;
    fs::write(folder.join(NOTICES), notices::text()?)?;
    for (shell, file) in COMPLETIONS {
        fs::write(
            folder.join("completions").join(file),
            output(Command::new(binary).args(["completions", shell]))?,
        )?;
    }
    // A relative name, since some tars read a drive letter as a host.
    output(Command::new("tar").current_dir(out).args([
        "-czf",
        &format!("{name}.tar.gz"),
        "-C",
        "unpacked",
        &name,
    ]))?;
    Ok(())
}

fn copy_docs(folder: &Path) -> Result<()> {
    let mut files = Vec::from(TEXTS.map(PathBuf::from));
    for part in ["docs", "docs/guides", "deploy"] {
        fs::create_dir_all(folder.join(part))?;
        let entries = fs::read_dir(workspace::root().join(part))?.flatten();
        files.extend(
            entries
                .filter(|it| it.path().is_file())
                .map(|it| Path::new(part).join(it.file_name())),
        );
    }
    for file in files {
        fs::copy(workspace::root().join(&file), folder.join(file))?;
    }
    Ok(())
}

fn npm_package(unpacked: &Path, out: &Path) -> Result<()> {
    let archives: Vec<_> = fs::read_dir(unpacked)?.flatten().collect();
    let package = unpacked.join("npm");
    for archive in archives {
        let name = archive.file_name().to_string_lossy().into_owned();
        let platform = name
            .strip_prefix(&format!("leasehold-{VERSION}-"))
            .with_context(|| format!("{name} is not of version {VERSION}"))?;
        let (folder, binary) = (
            package.join("bin").join(platform),
            if platform.starts_with("win32") {
                "leasehold.exe"
            } else {
                "leasehold"
            },
        );
        fs::create_dir_all(&folder)?;
        for file in [binary, NOTICES] {
            fs::copy(archive.path().join(file), folder.join(file))?;
        }
    }
    copy_docs(&package)?;
    fs::copy(
        workspace::root().join("xtask/npm/leasehold.js"),
        package.join("leasehold.js"),
    )?;
    let manifest = json!({
        "name": "leasehold",
        "version": VERSION,
        "description": "Atomic, expiring leases on files, symbols and devices for AI agents, over MCP",
        "license": env!("CARGO_PKG_LICENSE"),
        "type": "module",
        "bin": {"leasehold": "leasehold.js"},
        "engines": {"node": ">=20.11"},
        "dependencies": {"workerd": include_str!("../../crates/runtime/workerd.version").trim()},
    });
    fs::write(package.join("package.json"), format!("{manifest:#}\n"))?;
    let npm = if cfg!(windows) { "npm.cmd" } else { "npm" };
    output(
        Command::new(npm)
            .current_dir(package)
            .args(["pack", "--silent", "--pack-destination"])
            .arg(out),
    )
    .map(drop)
}
