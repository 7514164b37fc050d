//! `cargo xtask docs`: the pages that are generated from the catalogue.

use crate::workspace;

pub fn run() -> anyhow::Result<()> {
    Ok(std::fs::write(
        workspace::root().join("docs/tools.md"),
        leasehold_api::reference::markdown(),
    )?)
}
