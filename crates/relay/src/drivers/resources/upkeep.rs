//! `reset` and `check`, which make a resource fit for its next holder.

use std::io;

use tokio::time::timeout;

use super::file::{Program, Resource};
use super::group::Group;
use super::session::cannot_run;

/// The error says which of them failed. Their output goes only to the relay's log.
pub async fn prepare(resource: &Resource, needs_reset: bool) -> io::Result<()> {
    if let Some(reset) = resource.reset.as_ref().filter(|_| needs_reset) {
        run(resource, "reset", reset).await?;
    }
    match &resource.check {
        Some(check) => run(resource, "check", check).await,
        None => Ok(()),
    }
}

async fn run(resource: &Resource, setting: &str, program: &Program) -> io::Result<()> {
    let group = Group::new().await?;
    let process = group.spawn(&mut resource.command(program));
    let mut process = process.map_err(|error| cannot_run(setting, &error))?;
    let finished = timeout(resource.timeout, process.wait()).await;
    drop(process);
    group.end().await;
    let problem = match finished {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(status) => format!("its `{setting}` failed ({})", status?),
        Err(_) => format!("its `{setting}` took over {} s", resource.timeout.as_secs()),
    };
    Err(io::Error::other(problem))
}
