//! All that one lease runs: its `start`, and a process for each stream of a `command`.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::process::Child;
use tokio::time::{Instant, sleep, timeout};

use super::file::{Resource, Target};
use super::group::Group;
use crate::stream::Endpoint;

const CONNECT_WAIT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// How long a port may refuse after a `start` that has ended, or that has had it open before.
const SETTLING: Duration = Duration::from_secs(5);

pub struct Session {
    group: Group,
    start: Option<Child>,
    /// Until then, a port that refuses may yet be opened by `start`.
    patient_until: Instant,
}

impl Session {
    pub async fn begin(resource: &Resource) -> io::Result<Self> {
        let group = Group::new().await?;
        let start = resource.start.as_ref().map(|it| resource.command(it));
        let start = start
            .map(|mut command| group.spawn(&mut command))
            .transpose();
        let start = start.map_err(|error| cannot_run("start", &error))?;
        let patience = start.as_ref().map_or(Duration::ZERO, |_| resource.timeout);
        Ok(Self {
            group,
            start,
            patient_until: Instant::now() + patience,
        })
    }

    fn start_status(&mut self) -> Option<ExitStatus> {
        self.start.as_mut()?.try_wait().ok()?
    }

    /// Makes one attempt. `None` says that `start` may need longer.
    pub async fn open(&mut self, resource: &Resource) -> io::Result<Option<Endpoint>> {
        let status = self.start_status();
        if let Some(status) = status.filter(|status| !status.success()) {
            return Err(io::Error::other(format!("its `start` failed ({status})")));
        }
        let address = match &resource.target {
            Target::Tcp(address) => address,
            Target::Command(program) => return self.spawn(resource.command(program)).map(Some),
        };
        let connected = timeout(CONNECT_WAIT, TcpStream::connect(address)).await?;
        if connected.is_ok() || status.is_some() {
            self.patient_until = self.patient_until.min(Instant::now() + SETTLING);
        }
        let connection = match connected {
            Err(_) if Instant::now() < self.patient_until => return Ok(None),
            connected => connected?,
        };
        connection.set_nodelay(true)?;
        let (reader, writer) = connection.into_split();
        Ok(Some(Endpoint {
            reader: Box::new(reader),
            writer: Box::new(writer),
            process: None,
        }))
    }

    fn spawn(&self, mut command: tokio::process::Command) -> io::Result<Endpoint> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let process = self.group.spawn(&mut command);
        let mut process = process.map_err(|error| cannot_run("command", &error))?;
        let pipes = process.stdout.take().zip(process.stdin.take());
        let (reader, writer) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Endpoint {
            reader: Box::new(reader),
            writer: Box::new(writer),
            process: Some(process),
        })
    }

    /// Asks all of it to end, and soon kills what is left.
    pub async fn end(mut self) {
        self.group.ask_to_end().await;
        // A process that is not reaped would still count as one of the group.
        self.start_status();
        self.group.end().await;
    }
}

pub async fn pause() {
    sleep(LOOK_EVERY).await;
}

/// It names the setting and not the command, whose words may hold a password.
pub fn cannot_run(setting: &str, error: &io::Error) -> io::Error {
    io::Error::other(format!("its `{setting}` cannot be run ({})", error.kind()))
}
