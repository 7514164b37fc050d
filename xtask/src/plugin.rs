//! Builds `wasm-core` into an npm package, and tests that package.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use wasm_bindgen_cli_support::Bindgen;

use crate::workspace;

const TARGET: &str = "wasm32-unknown-unknown";
const PROFILE: &str = "wasm-small";
const GZIPPED_BYTES_MAX: usize = 250_000;

const SOURCES: &str = "wasm-core/plugin";
const COPIED: [&str; 6] = [
    "engine.js",
    "browser.js",
    "node.js",
    "workerd.js",
    "index.d.ts",
    "examples/schedule.js",
];
const TESTS: [&str; 3] = ["node.test.js", "chromium.test.js", "workerd.test.js"];

#[derive(clap::Args)]
pub struct Options {
    /// Then test it in Node, in Chromium (on PATH, or CHROMIUM) and, if LEASEHOLD_WORKERD is set, in a Worker
    #[arg(long)]
    test: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let target_dir = workspace::target_dir()?;
    let wasm = compile(&target_dir)?;
    let package = target_dir.join("plugin");
    if package.exists() {
        fs::remove_dir_all(&package)?;
    }
    fs::create_dir_all(package.join("examples"))?;
    write_bindings(&wasm, &package)?;
    copy_sources(&package)?;
    write_manifest(&package)?;

    let size = gzipped_size(&package)?;
    println!(
        "{}: {size} bytes gzipped, of {GZIPPED_BYTES_MAX} allowed",
        package.display()
    );
    ensure!(size <= GZIPPED_BYTES_MAX, "the plugin is too large");
    if options.test { test(&package) } else { Ok(()) }
}

fn compile(target_dir: &Path) -> Result<PathBuf> {
    let mut cargo = workspace::cargo();
    // Asking for the cdylib here spares every other build from linking one.
    cargo.args([
        "rustc",
        "--package",
        "leasehold-core",
        "--lib",
        "--crate-type",
        "cdylib",
        "--features",
        "plugin",
    ]);
    cargo
        .args(["--target", TARGET, "--profile", PROFILE, "--target-dir"])
        .arg(target_dir);
    workspace::run(&mut cargo)
        .with_context(|| format!("could not build the engine for {TARGET}"))?;
    Ok(target_dir
        .join(TARGET)
        .join(PROFILE)
        .join("leasehold_core.wasm"))
}

fn write_bindings(wasm: &Path, package: &Path) -> Result<()> {
    let mut bindgen = Bindgen::new();
    // The `web` target loads nothing by itself, so one copy serves every host.
    bindgen
        .input_path(wasm)
        .web(true)?
        .omit_default_module_path(true)
        .typescript(false);
    bindgen
        .remove_name_section(true)
        .remove_producers_section(true)
        .out_name("bindings")
        .generate(package)?;
    Ok(fs::rename(
        package.join("bindings_bg.wasm"),
        package.join("engine.wasm"),
    )?)
}

fn copy_sources(package: &Path) -> Result<()> {
    let root = workspace::root();
    let mut files: Vec<_> = COPIED
        .iter()
        .map(|name| (root.join(SOURCES).join(name), package.join(name)))
        .collect();
    files.push((root.join("docs/plugin.md"), package.join("README.md")));
    for entry in fs::read_dir(root)? {
        let name = entry?.file_name();
        if name.to_string_lossy().starts_with("LICENSE") {
            files.push((root.join(&name), package.join(&name)));
        }
    }
    for (from, to) in files {
        fs::copy(&from, to).with_context(|| format!("could not copy {}", from.display()))?;
    }
    Ok(())
}

/// The version and licence are the workspace's.
fn write_manifest(package: &Path) -> Result<()> {
    let source = fs::read(workspace::root().join(SOURCES).join("package.json"))?;
    let mut manifest: serde_json::Value = serde_json::from_slice(&source)?;
    manifest["version"] = env!("CARGO_PKG_VERSION").into();
    manifest["license"] = env!("CARGO_PKG_LICENSE").into();
    Ok(fs::write(
        package.join("package.json"),
        format!("{manifest:#}\n"),
    )?)
}

/// Of every file in the package, each compressed alone, as a web server would.
fn gzipped_size(path: &Path) -> Result<usize> {
    if path.is_dir() {
        return fs::read_dir(path)?
            .map(|entry| gzipped_size(&entry?.path()))
            .sum();
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(&fs::read(path)?)?;
    Ok(encoder.finish()?.len())
}

fn test(package: &Path) -> Result<()> {
    ensure!(
        workspace::root().join("node_modules").exists(),
        "the tests need their tools; run `npm ci` first"
    );
    let files = TESTS.map(|name| format!("{SOURCES}/tests/{name}"));
    workspace::run(
        Command::new("node")
            .args(["--test", "--test-reporter=spec"])
            .args(files)
            .env("LEASEHOLD_PLUGIN", package),
    )
}
