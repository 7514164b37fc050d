//! Changes a file in one step, keeping its encoding, mode and symlink, and can put its bytes back.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use leasehold_api::key::hex;
use leasehold_client::encoding::{self, Encoding};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::Action;

const SETTINGS_BYTES_MAX: u64 = 4 << 20;

/// A file's text without Leasehold.
pub struct Stripped {
    pub text: String,
    /// Nothing of the user's is left.
    pub is_bare: bool,
}

pub struct Files {
    /// Taking an entry out cannot tell whether `{}` was there before it, so the earlier bytes are
    /// kept here.
    pub undo: PathBuf,
    pub dry_run: bool,
}

impl Files {
    /// A missing file is edited as an empty one.
    pub fn add(
        &self,
        path: &Path,
        edit: impl FnOnce(&str) -> Result<String, String>,
    ) -> Result<Action, String> {
        let present = read(path)?;
        let (text, encoding) = decode(present.as_deref().unwrap_or_default())?;
        let edited = edit(&text)?;
        if edited == text {
            return Ok(Action::Unchanged);
        }
        let bytes = encoding::encode(&edited, encoding);
        let new_folder = path.parent().filter(|folder| !folder.exists());
        let action = self.write(path, &bytes)?;
        if !self.dry_run {
            let original =
                present.and_then(|present| self.original(path, &present).unwrap_or(Some(present)));
            // Without these records, removal still works; it is only less exact.
            let _ = self.record(path, &bytes, original.as_deref());
            let _ = new_folder.map(|folder| self.record(folder, &[], None));
        }
        Ok(action)
    }

    pub fn remove(
        &self,
        path: &Path,
        strip: impl FnOnce(&str) -> Result<Stripped, String>,
    ) -> Result<Action, String> {
        let Some(present) = read(path)? else {
            return Ok(Action::Unchanged);
        };
        let record = self.record_path(path);
        let remaining = match self
            .original(path, &present)
            .unwrap_or_else(|| Some(present.clone()))
        {
            Some(bytes) => {
                let (text, encoding) = decode(&bytes)?;
                let stripped = strip(&text)?;
                let is_spent = stripped.is_bare && stripped.text != text && !path.is_symlink();
                if is_spent {
                    None
                } else {
                    Some(encoding::encode(&stripped.text, encoding))
                }
            }
            None => None,
        };
        let action = match remaining {
            Some(bytes) if bytes == present => Action::Unchanged,
            Some(bytes) => self.write(path, &bytes)?,
            None => self.delete(&real(path))?,
        };
        if !self.dry_run {
            let _ = fs::remove_file(record);
            // Only an empty folder can be removed.
            if let Some(folder) = path.parent()
                && let record = self.record_path(folder)
                && record.exists()
                && fs::remove_dir(folder).is_ok()
            {
                let _ = fs::remove_file(record);
            }
        }
        Ok(action)
    }

    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<Action, String> {
        let action = if path.exists() {
            Action::Updated
        } else {
            Action::Created
        };
        self.change(|| match fs::metadata(path) {
            Ok(present) => {
                let target = real(path);
                let mut file = NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
                file.write_all(bytes)?;
                file.as_file().set_permissions(present.permissions())?;
                keep_owner(file.as_file(), &present);
                file.as_file().sync_all()?;
                file.persist(target)?;
                Ok(())
            }
            Err(_) => path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(path, bytes)),
        })?;
        Ok(action)
    }

    pub fn delete(&self, path: &Path) -> Result<Action, String> {
        self.change(|| fs::remove_file(path))
            .map(|()| Action::Deleted)
    }

    pub fn change(&self, change: impl FnOnce() -> io::Result<()>) -> Result<(), String> {
        if self.dry_run {
            Ok(())
        } else {
            change().map_err(|error| format!("it cannot be written ({error})"))
        }
    }

    /// What the file held before `init`, if `init` was the last to change it. The inner `None` is
    /// no file.
    fn original(&self, path: &Path, present: &[u8]) -> Option<Option<Vec<u8>>> {
        let record = fs::read(self.record_path(path)).ok()?;
        let rest = record.strip_prefix(&Sha256::digest(present)[..])?;
        Some(rest.strip_prefix(b"=").map(<[u8]>::to_vec))
    }

    /// The digest of what was written; then, if there was a file, `=` and its bytes.
    fn record(&self, path: &Path, written: &[u8], original: Option<&[u8]>) -> io::Result<()> {
        fs::create_dir_all(&self.undo)?;
        // Only its owner can read a temporary file, and settings may hold other tools' secrets.
        let mut file = NamedTempFile::new_in(&self.undo)?;
        file.write_all(&Sha256::digest(written))?;
        original.map_or(Ok(()), |bytes| file.write_all(&[b"=", bytes].concat()))?;
        file.persist(self.record_path(path))?;
        Ok(())
    }

    fn record_path(&self, path: &Path) -> PathBuf {
        self.undo
            .join(digest_name(real(path).as_os_str().as_encoded_bytes()))
    }
}

/// A file name that stands for these bytes.
pub fn digest_name(bytes: &[u8]) -> String {
    hex(Sha256::digest(bytes).iter().take(16))
}

/// Where a path leads, as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => real(folder).join(name),
        _ => path.to_owned(),
    })
}

/// A settings file's text. A missing one is empty.
pub fn read_text(path: &Path) -> Result<(String, Encoding), String> {
    decode(&read(path)?.unwrap_or_default())
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, String> {
    let unreadable = |error| format!("it cannot be read ({error})");
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(unreadable(error)),
        Ok(file) if !file.is_file() => Err("it is not a file".to_owned()),
        Ok(file) if file.len() > SETTINGS_BYTES_MAX => {
            Err(format!("it is over {} MiB", SETTINGS_BYTES_MAX >> 20))
        }
        Ok(_) => fs::read(path).map(Some).map_err(unreadable),
    }
}

fn decode(bytes: &[u8]) -> Result<(String, Encoding), String> {
    encoding::decode(bytes).ok_or_else(|| "it is not UTF-8 or UTF-16 text".to_owned())
}

/// Root in a container often works on a checkout that is mounted from outside.
#[cfg(unix)]
fn keep_owner(file: &fs::File, present: &fs::Metadata) {
    use std::os::unix::fs::{MetadataExt, fchown};
    let _ = fchown(file, Some(present.uid()), Some(present.gid()));
}

#[cfg(not(unix))]
fn keep_owner(_: &fs::File, _: &fs::Metadata) {}
