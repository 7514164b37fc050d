//! Starts and ends a `workerd` process.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Seek, SeekFrom};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::{Error, Result, at, bundle};

const START_LIMIT: Duration = Duration::from_secs(30);
/// A log that has grown past this is emptied at the next start.
const LOG_BYTES_MAX: u64 = 8 * 1024 * 1024;

pub(crate) const LOG: &str = "workerd.log";
/// workerd's standard output, where it reports its port.
const CONTROL: &str = "workerd.out";

/// Starts workerd in `folder`, apart from this process's terminal and lifetime. It inherits
/// `lock` as its standard input, and so holds it for exactly as long as it lives.
pub(crate) fn spawn(
    binary: &Path,
    folder: &Path,
    address: SocketAddr,
    secret: &str,
    lock: File,
) -> Result<Child> {
    let (log, control) = (folder.join(LOG), folder.join(CONTROL));
    if fs::metadata(&log).is_ok_and(|meta| meta.len() > LOG_BYTES_MAX) {
        fs::remove_file(&log).map_err(at(&log))?;
    }
    let mut command = Command::new(binary);
    command
        .current_dir(folder)
        .args([
            "serve",
            "worker/config.capnp",
            "--directory-path=data=data",
            "--control-fd=1",
        ])
        .arg(format!("--socket-addr=http={address}"))
        .env(bundle::SECRET_VARIABLE, secret)
        .stdin(lock)
        .stdout(File::create(&control).map_err(at(&control))?)
        .stderr(
            OpenOptions::new()
                .create(true)
                .append(true)
                .open(&log)
                .map_err(at(&log))?,
        );
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    {
        const DETACHED_IN_NEW_GROUP: u32 = 0x0000_0008 | 0x0000_0200;
        std::os::windows::process::CommandExt::creation_flags(&mut command, DETACHED_IN_NEW_GROUP);
    }
    with_many_files(|| command.spawn())
        .map_err(|error| Error::Start(format!("{} cannot be run ({error})", binary.display())))
}

/// Each socket costs workerd two file descriptors and each awake project three, and a shell allows only
/// 256 or 1,024. The limit is put back, so that the commands of `leasehold run` do not inherit it.
#[cfg(unix)]
fn with_many_files<T>(spawn: impl FnOnce() -> T) -> T {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    /// macOS refuses more than the second, whatever its hard limit says.
    const WANTED: [u64; 2] = [1 << 20, 10_240];

    let before = getrlimit(Resource::Nofile);
    let raised = WANTED
        .into_iter()
        .map(|wanted| wanted.min(before.maximum.unwrap_or(u64::MAX)))
        .filter(|wanted| before.current.is_some_and(|current| current < *wanted))
        .any(|wanted| {
            setrlimit(
                Resource::Nofile,
                Rlimit {
                    current: Some(wanted),
                    ..before
                },
            )
            .is_ok()
        });
    let child = spawn();
    if raised {
        let _ = setrlimit(Resource::Nofile, before);
    }
    child
}

#[cfg(not(unix))]
fn with_many_files<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}

/// The port, once workerd listens on it. A workerd that does not come up is ended.
pub(crate) fn await_port(child: &mut Child, folder: &Path) -> Result<u16> {
    let started = Instant::now();
    while started.elapsed() < START_LIMIT && matches!(child.try_wait(), Ok(None)) {
        let control = fs::read_to_string(folder.join(CONTROL)).unwrap_or_default();
        let port = |line: &str| {
            serde_json::from_str::<serde_json::Value>(line)
                .ok()?
                .get("port")?
                .as_u64()?
                .try_into()
                .ok()
        };
        if let Some(port) = control.lines().find_map(port) {
            return Ok(port);
        }
        sleep(Duration::from_millis(5));
    }
    if matches!(child.try_wait(), Ok(None)) {
        kill(child.id());
        let _ = child.wait();
    }
    let log = folder.join(LOG);
    Err(Error::Start(format!(
        "{}; see {}",
        last_words(&log).unwrap_or_else(|| "it said nothing".to_owned()),
        log.display()
    )))
}

fn last_words(log: &Path) -> Option<String> {
    let (mut file, mut tail) = (File::open(log).ok()?, Vec::new());
    let _ = file.seek(SeekFrom::End(-4_096));
    file.read_to_end(&mut tail).ok()?;
    let tail = String::from_utf8_lossy(&tail);
    let line = tail
        .lines()
        .rev()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with("stack:"))?;
    Some(line.chars().take(300).collect())
}

/// Ends the process at once, with any wrapper's children. Every reply was durable before it was
/// sent, and a gentle stop would wait for the open sockets.
pub(crate) fn kill(pid: u32) {
    #[cfg(unix)]
    if let Some(group) = i32::try_from(pid)
        .ok()
        .filter(|pid| *pid > 1)
        .and_then(rustix::process::Pid::from_raw)
    {
        let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
    }
    #[cfg(windows)]
    let _ = Command::new("taskkill")
        .args(["/F", "/T", "/PID", &pid.to_string()])
        .output();
}
