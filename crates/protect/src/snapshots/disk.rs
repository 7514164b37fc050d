//! A checkout's files as they are. No symlink is followed.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Skip, Version, objects};

/// A file that changed more lately than this could change again within one tick of its clock.
const SETTLED: Duration = Duration::from_secs(2);

/// While this stays the same, so does the file.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp(u64, u64, u64);

impl Stamp {
    /// It is `None` for a file that has only just changed.
    pub fn of(file: &Metadata) -> Option<Self> {
        // Unlike the time of modification, the time of change cannot be set back.
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            let (secs, nanos) = (file.ctime().try_into(), file.ctime_nsec().try_into());
            (Duration::new(secs.ok()?, nanos.ok()?), file.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = {
            let modified = file.modified().ok()?;
            (modified.duration_since(SystemTime::UNIX_EPOCH).ok()?, 0)
        };
        let age = SystemTime::UNIX_EPOCH
            .elapsed()
            .ok()?
            .checked_sub(changed)?;
        (age > SETTLED).then_some(Self(changed.as_nanos() as u64, inode, file.len()))
    }
}

/// Whether the path stays within a checkout, and out of git's own folder.
pub(super) fn is_inside(path: &str) -> bool {
    let is_plain =
        |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    !path.is_empty() && Path::new(path).components().all(is_plain)
}

/// The folders that lead to `path`, from the outermost.
pub(crate) fn folders(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

/// The file or link that stands where `path` needs a folder, if any.
pub(crate) fn obstacle<'a>(root: &Path, path: &'a str) -> Option<&'a str> {
    folders(path)
        .find(|folder| fs::symlink_metadata(root.join(folder)).is_ok_and(|it| !it.is_dir()))
}

/// The file or link at `path`. As for git, there is none if a plain folder has taken its place.
pub(super) fn find(root: &Path, path: &str) -> Result<Option<Metadata>, Skip> {
    if !is_inside(path) {
        return Err(Skip::BadName);
    }
    if obstacle(root, path).is_some() {
        return Ok(None);
    }
    let full = root.join(path);
    match fs::symlink_metadata(&full) {
        Ok(file) if file.is_file() || file.is_symlink() => Ok(Some(file)),
        Ok(file) if file.is_dir() && !full.join(".git").exists() => Ok(None),
        Ok(_) => Err(Skip::NotAFile),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(unreadable(error)),
        // This stands for bytes that were not UTF-8, so the file may well be there.
        Err(_) if path.contains(char::REPLACEMENT_CHARACTER) => Err(Skip::BadName),
        Err(_) => Ok(None),
    }
}

/// The version and the bytes of what [`find`] found.
pub(super) fn read(full: &Path, file: &Metadata, limit: u64) -> Result<(Version, Vec<u8>), Skip> {
    if file.is_symlink() {
        let target: PathBuf = fs::read_link(full).map_err(unreadable)?;
        let bytes = target.into_os_string().into_encoded_bytes();
        let blob = objects::id_of(&bytes);
        return Ok((Version::Link { blob }, bytes));
    }
    if file.len() > limit {
        return Err(Skip::TooLarge { limit });
    }
    let mut bytes = Vec::with_capacity(file.len() as usize);
    File::open(full)
        .and_then(|opened| opened.take(limit + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    if bytes.len() as u64 > limit {
        return Err(Skip::TooLarge { limit });
    }
    let (blob, mode) = (objects::id_of(&bytes), mode_of(file));
    Ok((Version::File { blob, mode }, bytes))
}

#[cfg(unix)]
fn mode_of(file: &Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(file) & 0o777
}

#[cfg(not(unix))]
fn mode_of(_: &Metadata) -> u32 {
    0o644
}

#[cfg(unix)]
pub(super) fn make_link(target: &[u8], path: &Path) -> io::Result<()> {
    use std::os::unix::ffi::OsStrExt;
    std::os::unix::fs::symlink(std::ffi::OsStr::from_bytes(target), path)
}

#[cfg(windows)]
pub(super) fn make_link(target: &[u8], path: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(&*String::from_utf8_lossy(target), path)
}

fn unreadable(error: io::Error) -> Skip {
    Skip::Unreadable(error.kind().to_string())
}
