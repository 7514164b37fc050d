//! Processes that end together, with all that they have started.

use std::io;

use tokio::process::{Child, Command};

#[cfg(unix)]
pub use self::unix::Group;
#[cfg(windows)]
pub use self::windows::Group;

#[cfg(unix)]
mod unix {
    use std::process::Stdio;
    use std::time::Duration;

    use nix::sys::signal::{Signal, killpg};
    use nix::unistd::Pid;
    use tokio::time::{sleep, timeout};

    use super::{Child, Command, io};
    use crate::processes::{GRACE, has_followers};

    /// Its input closes when the relay ends, however that happens. So even then nothing is left.
    const LEADER: &str = "trap '' TERM; echo; read _; kill -s KILL 0";
    /// A killed process is gone at once, but counts until somebody has reaped it.
    const DYING_WAIT: Duration = Duration::from_millis(300);

    /// A process group. Dropping it kills it.
    pub struct Group {
        id: Pid,
        /// It keeps the group's id in use, so that a signal reaches no stranger.
        _leader: Child,
    }

    impl Group {
        pub async fn new() -> io::Result<Self> {
            let mut leader = Command::new("/bin/sh");
            leader.args(["-c", LEADER]).env_clear().process_group(0);
            let mut leader = leader
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?;
            let id = leader.id().map(|id| Pid::from_raw(id.cast_signed()));
            let (Some(id), Some(mut said)) = (id, leader.stdout.take()) else {
                return Err(io::Error::other("the shell has ended at once"));
            };
            // Its line shows that it now outlasts a request to end.
            tokio::io::AsyncReadExt::read_u8(&mut said).await?;
            Ok(Self {
                id,
                _leader: leader,
            })
        }

        pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
            command.process_group(self.id.as_raw()).spawn()
        }

        /// Returns once its processes have ended, or their time for that has.
        pub async fn ask_to_end(&self) {
            let _ = killpg(self.id, Signal::SIGTERM);
            let _ = timeout(GRACE, async {
                while has_followers(self.id) {
                    sleep(Duration::from_millis(50)).await;
                }
            })
            .await;
        }

        /// Kills it, and returns once it has gone.
        pub async fn end(self) {
            let id = self.id;
            drop(self);
            let _ = timeout(DYING_WAIT, async {
                while killpg(id, None).is_ok() {
                    sleep(Duration::from_millis(5)).await;
                }
            })
            .await;
        }
    }

    impl Drop for Group {
        fn drop(&mut self) {
            let _ = killpg(self.id, Signal::SIGKILL);
        }
    }
}

#[cfg(windows)]
mod windows {
    use super::{Child, Command, io};

    /// A job object. The system kills it when its handle closes, however the relay ends.
    pub struct Group(win32job::Job);

    impl Group {
        pub async fn new() -> io::Result<Self> {
            let mut limits = win32job::ExtendedLimitInfo::new();
            limits.limit_kill_on_job_close();
            Ok(Self(win32job::Job::create_with_limit_info(&limits)?))
        }

        pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
            let child = command.spawn()?;
            if let Some(handle) = child.raw_handle() {
                self.0.assign_process(handle as isize)?;
            }
            Ok(child)
        }

        /// Windows has no such request for a program without a window.
        pub async fn ask_to_end(&self) {}

        pub async fn end(self) {}
    }
}
