//! A command that can be stopped together with all that it has started.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::Command;

#[cfg(unix)]
use super::lease::Sent;

pub struct Child {
    process: tokio::process::Child,
    /// The process group that it leads, if it has its own.
    #[cfg(unix)]
    group: Option<u32>,
}

impl Child {
    /// The exit code, as a shell would report it.
    pub async fn wait(&mut self) -> i32 {
        self.process.wait().await.map_or(1, code_of)
    }
}

#[cfg(unix)]
impl Child {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        // Orphans then become this process's children, where they can still be found.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        // Only the foreground group may read a terminal, so there the command stays in this one.
        let has_group = std::fs::File::open("/dev/tty").is_err();
        if has_group {
            command.process_group(0);
        }
        let process = command.spawn()?;
        Ok(Self {
            group: if has_group { process.id() } else { None },
            process,
        })
    }

    /// Whether a Ctrl-C reaches the command by itself.
    pub fn shares_terminal(&self) -> bool {
        self.group.is_none()
    }

    /// Asks the command and its children to end, and ends those that remain after `grace`.
    pub async fn stop(&mut self, grace: Duration, spared: Option<u32>) -> i32 {
        use rustix::process::{Pid, Signal, kill_process, kill_process_group};
        let pid = |id: u32| Pid::from_raw(i32::try_from(id).ok()?);
        let group = self.group;
        let leader = self.process.id();
        let signal = |family: Vec<u32>, signal| {
            let _ = group
                .and_then(pid)
                .map(|group| kill_process_group(group, signal));
            for member in family.into_iter().filter_map(pid) {
                let _ = kill_process(member, signal);
            }
        };
        // Each gets the signal once: the group's members through the group.
        let outside = |family: Vec<(u32, u32)>| {
            family
                .into_iter()
                .filter(|(_, of)| Some(*of) != group)
                .map(|(id, _)| id)
                .collect()
        };
        let asked = Sent::now();
        if !grace.is_zero() {
            signal(outside(family(leader, group, spared)), Signal::TERM);
        }
        let all_gone = async {
            let _ = self.process.wait().await;
            while !family(None, group, spared).is_empty() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let is_overdue = tokio::select! {
            biased;
            () = asked.until(grace) => true,
            () = all_gone => false,
        };
        if is_overdue {
            signal(
                outside(family(self.process.id(), group, spared)),
                Signal::KILL,
            );
        }
        self.wait().await
    }
}

#[cfg(windows)]
impl Child {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        command.spawn().map(|process| Self { process })
    }

    pub fn shares_terminal(&self) -> bool {
        true
    }

    pub async fn stop(&mut self, grace: Duration, _spared: Option<u32>) -> i32 {
        if let Some(pid) = self.process.id() {
            let _ = tokio::time::timeout(
                grace.max(Duration::from_secs(1)),
                Command::new("taskkill")
                    .args(["/F", "/T", "/PID", &pid.to_string()])
                    .output(),
            )
            .await;
        }
        let _ = self.process.start_kill();
        self.wait().await
    }
}

/// The live processes beneath this one or in `group`, each with its group. `spared` is the local
/// server, which this process may have started. Without `ps`, only `leader` is known.
#[cfg(unix)]
fn family(leader: Option<u32>, group: Option<u32>, spared: Option<u32>) -> Vec<(u32, u32)> {
    let mut ps = std::process::Command::new("ps");
    let ps = ps
        .args([
            "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat=",
        ])
        .stdout(std::process::Stdio::piped())
        .spawn();
    let Ok((lister, Ok(listing))) = ps.map(|ps| (ps.id(), ps.wait_with_output())) else {
        return leader
            .map(|id| (id, group.unwrap_or(0)))
            .into_iter()
            .collect();
    };
    let read = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [id, parent, of, state] if !state.starts_with('Z') => {
            Some((id.parse().ok()?, parent.parse().ok()?, of.parse().ok()?))
        }
        _ => None,
    };
    let mut others: Vec<(u32, u32, u32)> = String::from_utf8_lossy(&listing.stdout)
        .lines()
        .filter_map(read)
        .collect();
    others.retain(|(id, _, of)| *id != lister && Some(*of) != spared);
    let mut family: Vec<(u32, u32)> = Vec::new();
    let is_kin = |family: &[(u32, u32)], (_, parent, of): &(u32, u32, u32)| {
        *parent == std::process::id()
            || Some(*of) == group
            || family.iter().any(|(id, _)| id == parent)
    };
    while let Some(at) = others.iter().position(|other| is_kin(&family, other)) {
        let (id, _, of) = others.swap_remove(at);
        family.push((id, of));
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
