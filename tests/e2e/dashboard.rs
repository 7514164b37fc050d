//! The dashboard, in real Chromium.

use crate::support::*;

#[test]
fn it_works_in_chromium() {
    let Some(chromium) = chromium() else { return };
    node_modules();
    let sandbox = Sandbox::new();
    let mut node = sandbox.program("node");
    node.arg(repository_root().join("tests/clients/dashboard.js"))
        .arg(env!("CARGO_BIN_EXE_leasehold"))
        .arg(chromium);
    Finished::of(&mut node).exits(0);
}
