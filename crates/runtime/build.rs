//! Builds the Worker for wasm and embeds it, so that `cargo install` gives the whole product.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

const TARGET: &str = "wasm32-unknown-unknown";
/// The crates that the Worker is made of.
const CRATES: [&str; 6] = [
    "wasm-core",
    "crates/api",
    "crates/sql",
    "crates/board",
    "crates/service",
    "worker",
];
/// Its JavaScript modules.
const SCRIPTS: [&str; 3] = ["entry.js", "heartbeat.js", "tunnels.js"];
/// Tells `entry.js` of a trap. The glue replaces the instance on the next call into it; raising
/// the instance id at once keeps a timer of the dead instance from being that call.
const TRAP_HOOK: &str = "
export function onTrap(listener) {
    const abort = __wbg_call_abort_hook;
    __wbg_call_abort_hook = () => {
        abort();
        __wbg_reinit_scheduled = true;
        __wbg_instance_id++;
        listener();
    };
}
";

fn main() -> Result<()> {
    // Read as it runs, or a copied target folder would go on building the first checkout's Worker.
    let manifest = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let root = manifest
        .ancestors()
        .nth(2)
        .context("this crate is not in its workspace")?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let sources = CRATES
        .iter()
        .flat_map(|name| [format!("{name}/src"), format!("{name}/Cargo.toml")]);
    for source in sources
        .chain(["Cargo.toml", "Cargo.lock", "worker/dashboard"].map(str::to_owned))
        .chain(SCRIPTS.map(|name| format!("worker/{name}")))
    {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }
    add_target()?;
    let bundle = out.join("bundle");
    bind(&compile(root, &out)?, &bundle)?;
    for name in SCRIPTS {
        fs::copy(root.join("worker").join(name), bundle.join(name))?;
    }
    embed(&bundle, &out.join("bundle.rs"))
}

fn add_target() -> Result<()> {
    let libdir = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()?;
    if Path::new(String::from_utf8(libdir.stdout)?.trim()).exists() {
        return Ok(());
    }
    let added = Command::new("rustup")
        .args(["target", "add", TARGET])
        .status();
    ensure!(
        added.is_ok_and(|status| status.success()),
        "Rust's {TARGET} target is missing, and `rustup target add {TARGET}` failed. \
         Install it, then build again."
    );
    Ok(())
}

fn compile(root: &Path, out: &Path) -> Result<PathBuf> {
    let profile = if env::var("PROFILE")? == "release" {
        "wasm"
    } else {
        "wasm-dev"
    };
    // The outer cargo has locked its target folder, so this build needs another. It is outside
    // OUT_DIR so that builds, checks and lints, which each have their own OUT_DIR, can share it.
    let target_dir = out.ancestors().nth(4).unwrap_or(out).join("worker");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(root).args([
        "build",
        "--package",
        "leasehold-worker",
        "--target",
        TARGET,
        "--profile",
        profile,
    ]);
    cargo
        .arg("--target-dir")
        .arg(&target_dir)
        .env("CARGO_BUILD_BUILD_DIR", &target_dir);
    // These are meant for the host's build.
    for name in [
        "RUSTFLAGS",
        "CARGO_ENCODED_RUSTFLAGS",
        "RUSTC_WORKSPACE_WRAPPER",
        "CLIPPY_ARGS",
    ] {
        cargo.env_remove(name);
    }
    ensure!(cargo.status()?.success(), "the Worker did not compile");
    Ok(target_dir
        .join(TARGET)
        .join(profile)
        .join("leasehold_worker.wasm"))
}

fn bind(wasm: &Path, bundle: &Path) -> Result<()> {
    if bundle.exists() {
        fs::remove_dir_all(bundle)?;
    }
    wasm_bindgen_cli_support::Bindgen::new()
        .input_path(wasm)
        .out_name("leasehold")
        .module(true)?
        .typescript(false)
        .reset_state_function(true)
        .force_enable_abort_handler(true)
        .generate(bundle)?;
    let path = bundle.join("leasehold.js");
    let glue = fs::read_to_string(&path)?;
    // A Worker's plain import of a wasm file is the compiled module already.
    let source_import = "import source wasmModule";
    for expected in [
        source_import,
        "function __wbg_call_abort_hook(",
        "let __wbg_instance_id",
        "let __wbg_reinit_scheduled",
    ] {
        ensure!(
            glue.contains(expected),
            "wasm-bindgen's output has changed: it lacks `{expected}`"
        );
    }
    Ok(fs::write(
        path,
        glue.replace(source_import, "import wasmModule") + TRAP_HOOK,
    )?)
}

/// Writes the bundle's files and their digest as Rust constants.
fn embed(bundle: &Path, to: &Path) -> Result<()> {
    let mut files = Vec::new();
    let mut folders = vec![bundle.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.is_dir() {
                folders.push(path)
            } else {
                files.push(path)
            }
        }
    }
    files.sort();
    let mut digest = Sha256::new();
    let mut list = String::new();
    for path in files {
        let name = path
            .strip_prefix(bundle)?
            .to_string_lossy()
            .replace('\\', "/");
        digest.update(fs::read(&path)?);
        writeln!(list, "({name:?}, include_bytes!({path:?})),")?;
    }
    let digest = format!("{:x}", digest.finalize());
    let constants = format!(
        "const FILES: &[(&str, &[u8])] = &[{list}];\nconst DIGEST: &str = {:?};\n",
        &digest[..16]
    );
    Ok(fs::write(to, constants)?)
}
