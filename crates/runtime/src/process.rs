//! Starts and ends a `workerd` process.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Seek, SeekFrom};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::{Error, Result, at, bundle, strays};

const START_LIMIT: Duration = Duration::from_secs(30);
/// A log that has grown past this is emptied at the next start.
const LOG_BYTES_MAX: u64 = 8 * 1024 * 1024;

pub(crate) const LOG: &str = "workerd.log";
/// workerd's standard output, where it reports its port.
const CONTROL: &str = "workerd.out";

/// A socket in the file system reaches callers that have another network than the server's.
pub(crate) const SOCKET_FILE: &str = "server.sock";

/// What stays the same between attempts to start workerd.
pub(crate) struct Launch<'a> {
    pub binary: &'a Path,
    pub folder: &'a Path,
    pub host: IpAddr,
    pub secret: &'a str,
    pub previous_secrets: &'a str,
    pub has_socket_file: bool,
}

/// Some file systems, such as shared folders, cannot hold a socket.
#[cfg(target_os = "linux")]
pub(crate) fn can_have_socket_file(folder: &Path) -> bool {
    use rustix::fs::{CWD, FileType, Mode, mknodat};
    let path = folder.join(SOCKET_FILE);
    let _ = fs::remove_file(&path);
    mknodat(CWD, &path, FileType::Socket, Mode::RUSR, 0).is_ok()
}

/// Only Linux has network namespaces, so no other system needs the file.
#[cfg(not(target_os = "linux"))]
pub(crate) fn can_have_socket_file(_folder: &Path) -> bool {
    false
}

/// Starts workerd in its folder, detached from this process and its terminal. It inherits `lock`
/// as its standard input, and so holds the lock for exactly as long as it lives.
pub(crate) fn spawn(launch: &Launch, port: u16, lock: File) -> Result<Child> {
    let Launch {
        binary,
        folder,
        host,
        secret,
        previous_secrets,
        has_socket_file,
    } = *launch;
    let address = SocketAddr::new(host, port);
    let log = folder.join(LOG);
    let control = folder.join(CONTROL);
    if fs::metadata(&log).is_ok_and(|meta| meta.len() > LOG_BYTES_MAX) {
        fs::remove_file(&log).map_err(at(&log))?;
    }
    let mut command = Command::new(binary);
    command
        .current_dir(folder)
        .args(["serve", "worker/config.capnp", "--control-fd=1"])
        .arg(strays::data_argument(folder))
        .arg(format!("--socket-addr=http={address}"))
        .env(bundle::SECRET_VARIABLE, secret)
        .env(bundle::PREVIOUS_SECRETS_VARIABLE, previous_secrets)
        .stdin(lock)
        .stdout(File::create(&control).map_err(at(&control))?)
        .stderr(
            OpenOptions::new()
                .create(true)
                .append(true)
                .open(&log)
                .map_err(at(&log))?,
        );
    if has_socket_file {
        // workerd refuses to replace a file that is there.
        let _ = fs::remove_file(folder.join(SOCKET_FILE));
        command.arg(format!("--socket-addr=file=unix:{SOCKET_FILE}"));
    }
    detach(&mut command);
    with_many_files(|| command.spawn())
        .map_err(|error| Error::Start(format!("{} cannot be run ({error})", binary.display())))
}

/// A child inherits every inheritable handle, also those that it is not given. An editor would then
/// wait for the end of a hook's output for as long as the server runs.
#[cfg(windows)]
#[expect(unsafe_code)]
pub fn detach(command: &mut Command) {
    use std::io::{stderr, stdin, stdout};
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
    const DETACHED_IN_NEW_GROUP: u32 = 0x0000_0008 | 0x0000_0200;

    for handle in [
        stdin().as_raw_handle(),
        stdout().as_raw_handle(),
        stderr().as_raw_handle(),
    ] {
        // SAFETY: the call only clears a flag, and fails on a handle that is not open. A child
        // that is meant to share these streams gets a duplicate.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
    std::os::windows::process::CommandExt::creation_flags(command, DETACHED_IN_NEW_GROUP);
}

/// For a process that outlives its starter, and so must not keep the starter's other files open. One of
/// them may be a lock, as under `flock`, or a pipe whose reader waits for its end.
#[cfg(unix)]
#[expect(unsafe_code)]
pub fn detach(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    const AFTER_STDERR: i32 = 3;

    command.process_group(0);
    // SAFETY: the closure runs between fork and exec, and `close_fds` documents this function as
    // async-signal-safe. It only sets flags, so no descriptor is closed under its owner.
    unsafe {
        command.pre_exec(|| {
            close_fds::set_fds_cloexec(AFTER_STDERR, &[]);
            Ok(())
        });
    }
}

/// Raises the limit on open files while `spawn` runs. workerd needs two for each socket and three
/// for each awake project, and a shell allows only 256 or 1,024. The limit is then put back, so
/// that the commands of `leasehold run` do not inherit it.
#[cfg(unix)]
fn with_many_files<T>(spawn: impl FnOnce() -> T) -> T {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    /// These are tried in order. macOS refuses more than 10,240, whatever its hard limit says.
    const WANTED: [u64; 2] = [1 << 20, 10_240];

    let before = getrlimit(Resource::Nofile);
    let mut is_raised = false;
    for wanted in WANTED {
        let wanted = wanted.min(before.maximum.unwrap_or(u64::MAX));
        let higher = Rlimit {
            current: Some(wanted),
            ..before
        };
        let is_too_low = before.current.is_some_and(|current| current < wanted);
        if is_too_low && setrlimit(Resource::Nofile, higher).is_ok() {
            is_raised = true;
            break;
        }
    }
    let child = spawn();
    if is_raised {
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
        if let Some(port) = control.lines().find_map(reported_port) {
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
        last_message(&log).unwrap_or_else(|| "it said nothing".to_owned()),
        log.display()
    )))
}

/// Reads the line in which workerd reports its port.
fn reported_port(line: &str) -> Option<u16> {
    #[derive(serde::Deserialize)]
    struct Report {
        socket: String,
        port: u16,
    }
    let report: Report = serde_json::from_str(line).ok()?;
    (report.socket == "http").then_some(report.port)
}

/// The end of the log.
pub(crate) fn tail(log: &Path) -> Option<String> {
    let mut file = File::open(log).ok()?;
    let mut tail = Vec::new();
    let _ = file.seek(SeekFrom::End(-4_096));
    file.read_to_end(&mut tail).ok()?;
    Some(String::from_utf8_lossy(&tail).into_owned())
}

fn last_message(log: &Path) -> Option<String> {
    let tail = tail(log)?;
    let line = tail
        .lines()
        .rev()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with("stack:"))?;
    Some(line.chars().take(300).collect())
}

/// Kills the process and its children. That loses nothing, because workerd stores each change
/// before it replies. A gentle stop would wait for the open sockets to close.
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
