//! The dashboard, in real Chromium.

use crate::support::*;

fn play(file: &str) {
    let Some(chromium) = chromium() else { return };
    node_modules();
    let sandbox = Sandbox::new();
    let mut node = sandbox.program("node");
    node.arg(repository_root().join("tests/clients/dashboard").join(file));
    Finished::of(node.arg(&sandbox.binary).arg(chromium)).exits(0);
}

#[test]
fn each_page_works() {
    play("pages.js");
}

#[test]
fn it_copes_with_crowds_races_and_a_slow_server() {
    play("strain.js");
}
