//! Finds a server by its command line, when the files that would tell of it have been deleted.

use std::ffi::OsString;
use std::path::Path;

/// Tells workerd where its data is. On Unix it is also what a server is known by.
pub(crate) fn data_argument(folder: &Path) -> OsString {
    let folder = folder.canonicalize().ok().filter(|_| cfg!(unix));
    let mut argument = OsString::from("--directory-path=data=");
    argument.push(folder.unwrap_or_default().join(crate::storage::DATA));
    argument
}

/// The processes that were started to serve this folder.
#[cfg(unix)]
pub(crate) fn find(folder: &Path) -> Vec<u32> {
    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, UpdateKind};

    let argument = data_argument(folder);
    let details = ProcessRefreshKind::nothing().without_tasks();
    let mut system = crate::process_table();
    let details = details.with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let servers = system.processes().values();
    let servers = servers.filter(|process| process.cmd().contains(&argument));
    let mut pids: Vec<u32> = servers.map(|process| process.pid().as_u32()).collect();
    pids.retain(|pid| means_the_same(*pid, folder));
    pids
}

/// Windows deletes no file that a server has open.
#[cfg(not(unix))]
pub(crate) fn find(_folder: &Path) -> Vec<u32> {
    Vec::new()
}

/// In a container, the same path may be another folder, and the same pid another process.
#[cfg(target_os = "linux")]
fn means_the_same(pid: u32, folder: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;

    let id = |path: &Path| path.metadata().ok().map(|meta| (meta.dev(), meta.ino()));
    let mut in_its_view = OsString::from(format!("/proc/{pid}/root"));
    in_its_view.push(folder.canonicalize().unwrap_or_default());
    let own = std::fs::read_link("/proc/self").unwrap_or_default();
    own == Path::new(&std::process::id().to_string()) && id(in_its_view.as_ref()) == id(folder)
}

#[cfg(all(unix, not(target_os = "linux")))]
fn means_the_same(_pid: u32, _folder: &Path) -> bool {
    true
}

/// Whether a server answers at the folder's socket file. That works across containers too.
pub(crate) fn is_listening(folder: &Path) -> bool {
    let file = folder.join(crate::process::SOCKET_FILE);
    #[cfg(unix)]
    return std::os::unix::net::UnixStream::connect(file).is_ok();
    #[cfg(not(unix))]
    file.exists()
}
