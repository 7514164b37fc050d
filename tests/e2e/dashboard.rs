//! The dashboard, in real Chromium.

use std::env;
use std::io::Write;
use std::path::PathBuf;

use crate::support::*;

fn chromium() -> Option<PathBuf> {
    let folders: Vec<PathBuf> =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let mut candidates = names
        .iter()
        .flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    let named = env::var_os("CHROMIUM").filter(|path| !path.is_empty());
    named
        .map(PathBuf::from)
        .or_else(|| candidates.find(|path| path.exists()))
}

#[test]
fn it_works_in_chromium() {
    let Some(chromium) = chromium() else {
        let advice =
            "no chromium on PATH; install it, or set CHROMIUM to a Chromium or Chrome executable";
        assert!(env::var_os("CI").is_none(), "{advice}");
        // The harness would hide `eprintln!` from a test that passes.
        return writeln!(std::io::stderr(), "the dashboard was not tested: {advice}").unwrap();
    };
    node_modules();
    let sandbox = Sandbox::new();
    let mut node = sandbox.program("node");
    node.arg(repository_root().join("tests/clients/dashboard.js"))
        .arg(env!("CARGO_BIN_EXE_leasehold"))
        .arg(chromium);
    Finished::of(&mut node).exits(0);
}
