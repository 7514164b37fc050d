//! Private files, written whole or not at all, and file locks.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::{Result, at};

pub fn create_private_dir(path: &Path) -> Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).map_err(at(path))
}

/// Writes the text to a temporary file beside `path`, with mode 600.
fn draft(path: &Path, text: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

pub fn write_private(path: &Path, text: &str) -> Result<()> {
    let file = draft(path, text).map_err(at(path))?;
    file.persist(path)
        .map_err(|failed| at(path)(failed.error))?;
    Ok(())
}

/// The file's text, trimmed. If it is missing it is made, with mode 600; of several processes
/// that race to make it, all get the winner's text.
pub fn keep_or_create(path: &Path, make: impl FnOnce() -> String) -> Result<String> {
    if !path.exists() {
        let file = draft(path, &(make() + "\n")).map_err(at(path))?;
        if let Err(failed) = file.persist_noclobber(path)
            && failed.error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(at(path)(failed.error));
        }
    }
    Ok(fs::read_to_string(path)
        .map_err(at(path))?
        .trim_start_matches('\u{feff}')
        .trim()
        .to_owned())
}

fn lock_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).truncate(false);
    options
}

pub(crate) fn is_forbidden(error: &io::Error) -> bool {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem)
}

/// A sandbox may let a command only read the home folder. That is enough to lock a file in it.
fn open_to_lock(path: &Path) -> io::Result<File> {
    match lock_options().open(path) {
        Err(error) if is_forbidden(&error) && path.exists() => File::open(path),
        opened => opened,
    }
}

/// Waits for the lock, and holds it until the file is dropped.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let file = open_to_lock(path).map_err(at(path))?;
    file.lock().map_err(at(path))?;
    Ok(file)
}

/// Takes a lock that a child process keeps if it inherits the file. Returns `None` if another
/// process holds it.
pub(crate) fn try_inheritable_lock(path: &Path) -> Result<Option<File>> {
    // A Windows file lock belongs to its process, but an unshared handle is inherited.
    #[cfg(windows)]
    const SHARING_VIOLATION: i32 = 32;
    #[cfg(windows)]
    let opened =
        match std::os::windows::fs::OpenOptionsExt::share_mode(&mut lock_options(), 0).open(path) {
            Err(error) if error.raw_os_error() == Some(SHARING_VIOLATION) => return Ok(None),
            other => other,
        };
    #[cfg(not(windows))]
    let opened = open_to_lock(path);
    let file = opened.map_err(at(path))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(at(path)(cause)),
    }
}

/// Tells a file from another that has taken its place. `None` if there is none.
pub(crate) fn identity(path: &Path) -> Option<u64> {
    let meta = fs::metadata(path).ok()?;
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::ino(&meta));
    // Windows replaces no file that is open.
    #[cfg(not(unix))]
    Some(u64::from(meta.is_dir()))
}
