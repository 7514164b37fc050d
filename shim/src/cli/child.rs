//! A command that can be stopped together with all that it has started.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::timeout;

pub struct Child {
    process: tokio::process::Child,
    /// Signals go to the process group that it leads.
    #[cfg(unix)]
    group: Option<u32>,
}

impl Child {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        // Only the foreground group may read a terminal, so there the command stays in this one.
        #[cfg(unix)]
        let has_group = std::fs::File::open("/dev/tty").is_err();
        #[cfg(unix)]
        if has_group {
            command.process_group(0);
        }
        let process = command.spawn()?;
        Ok(Self {
            #[cfg(unix)]
            group: process.id().filter(|_| has_group),
            process,
        })
    }

    /// The exit code, as a shell would report it.
    pub async fn wait(&mut self) -> i32 {
        self.process.wait().await.map_or(1, code_of)
    }

    /// Asks the command to end, and ends it after `grace`.
    #[cfg(unix)]
    pub async fn stop(&mut self, grace: Duration) -> i32 {
        use rustix::process::{Pid, Signal, kill_process, kill_process_group};
        let pid = |id: u32| Pid::from_raw(i32::try_from(id).ok()?);
        let group = self.group.and_then(pid);
        let mut family =
            if group.is_some() { Vec::new() } else { descendants(self.process.id().into_iter().collect()) };
        let signal = |family: &[u32], signal| {
            let _ = group.map(|group| kill_process_group(group, signal));
            for member in family.iter().filter_map(|id| pid(*id)) {
                let _ = kill_process(member, signal);
            }
        };
        signal(&family, Signal::TERM);
        let _ = timeout(grace, self.process.wait()).await;
        family = descendants(family);
        signal(&family, Signal::KILL);
        self.wait().await
    }

    #[cfg(windows)]
    pub async fn stop(&mut self, grace: Duration) -> i32 {
        if let Some(pid) = self.process.id() {
            let _ =
                timeout(grace, Command::new("taskkill").args(["/F", "/T", "/PID", &pid.to_string()]).output()).await;
        }
        let _ = self.process.start_kill();
        self.wait().await
    }
}

/// These processes and all beneath them, as far as `ps` can tell.
#[cfg(unix)]
fn descendants(mut family: Vec<u32>) -> Vec<u32> {
    if family.is_empty() {
        return family;
    }
    let listing =
        std::process::Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid="]).output().map(|output| output.stdout);
    let numbers: Vec<u32> =
        String::from_utf8_lossy(&listing.unwrap_or_default()).split_whitespace().flat_map(str::parse).collect();
    while let Some([child, _]) =
        numbers.as_chunks().0.iter().find(|[child, parent]| family.contains(parent) && !family.contains(child))
    {
        family.push(*child);
    }
    family
}

fn code_of(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(1)
}
