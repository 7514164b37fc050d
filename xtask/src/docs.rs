//! `cargo xtask docs`: the files that are generated from the tools' definitions and the table of editors.

use std::fs;

use leasehold_api::{reference, typescript};

use crate::workspace;

pub fn run() -> anyhow::Result<()> {
    let root = workspace::root();
    fs::write(root.join("docs/tools.md"), reference::markdown())?;
    fs::write(
        root.join("worker/dashboard/replies.d.ts"),
        typescript::declarations(),
    )?;
    workspace::run(workspace::cargo().args([
        "run",
        "--package=leasehold-protect",
        "--example=write_plugin",
    ]))
}
