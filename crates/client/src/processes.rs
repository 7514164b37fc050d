//! The processes above this one, and those that an editor has started.

use leasehold_runtime::process_table;
use serde::{Deserialize, Serialize};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, UpdateKind};

/// Windows keeps the id of a parent that has gone, so its chains can loop.
const DEPTH_MAX: usize = 64;

/// A process id is used again, but not within the same second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pid: u32,
    started: u64,
}

impl ProcessId {
    pub fn is_running(self) -> bool {
        let pid = Pid::from_u32(self.pid);
        let mut system = process_table();
        let details = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, details);
        // A start is reckoned from the time of booting, which shifts as the clock is corrected.
        system.process(pid).is_some_and(|process| {
            process.start_time().abs_diff(self.started) <= 2
                && process.status() != ProcessStatus::Zombie
        })
    }
}

pub struct Process {
    pub id: ProcessId,
    /// Its arguments, with a space between them.
    pub command_line: String,
}

/// This process, its parent, and so on.
pub fn lineage() -> impl Iterator<Item = Process> {
    let mut system = process_table();
    let mut next = sysinfo::get_current_pid().ok();
    let details = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cmd(UpdateKind::Always);
    let parents = std::iter::from_fn(move || {
        let pid = next?;
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, details);
        let process = system.process(pid)?;
        next = process.parent();
        let command_line = process.cmd().join(" ".as_ref());
        Some(Process {
            id: ProcessId {
                pid: pid.as_u32(),
                started: process.start_time(),
            },
            command_line: command_line.to_string_lossy().into_owned(),
        })
    });
    parents.take(DEPTH_MAX)
}

/// A shell gets a command quoted and wrapped, so only its letters and digits can be recognised.
pub(crate) fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| c.is_alphanumeric())
}

/// Whether a process has one of these commands in its command line. With `above`, only the
/// processes beneath that one count.
pub fn any_shows(above: Option<ProcessId>, commands: &[String]) -> bool {
    let gists = Vec::from_iter(commands.iter().map(|it| String::from_iter(letters(it))));
    let mut system = process_table();
    let details = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    system.processes().values().any(|process| {
        let line = String::from_iter(letters(&process.cmd().join("".as_ref()).to_string_lossy()));
        let parents = std::iter::successors(process.parent(), |pid| system.process(*pid)?.parent());
        gists.iter().any(|gist| line.contains(gist))
            && above.is_none_or(|above| parents.take(DEPTH_MAX).any(|it| it.as_u32() == above.pid))
    })
}
