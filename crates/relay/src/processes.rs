//! Looks among the system's processes for those that a resource's command has started.

use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::process::Child;

/// How long a process that is asked to end has to do so.
pub const GRACE: Duration = Duration::from_secs(2);
/// Ends the walk up a table that changed while it was read.
const DEPTH_MAX: usize = 64;

fn table() -> System {
    sysinfo::set_open_files_limit(0);
    let mut table = System::new();
    table.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    table
}

/// All are stopped first, since a pipeline's reader would see the end of a writer that is killed.
pub fn kill_with_offspring(process: &Child) {
    let Some(root) = process.id().map(Pid::from_u32) else {
        return;
    };
    let table = table();
    let line =
        |pid| std::iter::successors(Some(pid), |pid| table.process(*pid)?.parent()).take(DEPTH_MAX);
    let family = Vec::from_iter(
        table
            .processes()
            .values()
            .filter(|it| line(it.pid()).any(|pid| pid == root)),
    );
    for process in &family {
        process.kill_with(sysinfo::Signal::Stop);
    }
    for process in &family {
        process.kill();
    }
}

/// Whether a group has a live process beside its leader.
#[cfg(unix)]
pub fn has_followers(group: nix::unistd::Pid) -> bool {
    let table = table();
    let live = table
        .processes()
        .values()
        .filter(|it| it.status() != sysinfo::ProcessStatus::Zombie);
    let mut ids = live.map(|it| nix::unistd::Pid::from_raw(it.pid().as_u32().cast_signed()));
    ids.any(|id| id != group && nix::unistd::getpgid(Some(id)) == Ok(group))
}
