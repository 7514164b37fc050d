//! The state file: the relay's id, and each device's highest fence, lease and token.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::{Error, lock};

const FORMAT: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// No lease can start at or below this.
    pub fence: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<StoredLease>,
    /// A token without a lease means that the device has yet to be released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<SocketAddr>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_reset: bool,
}

impl Record {
    /// Whether the device is leased or still held, so that a restart must take it up again.
    pub fn is_in_use(&self) -> bool {
        self.lease.is_some() || self.token.is_some() || self.needs_reset
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredLease {
    pub fence: u64,
    pub length_ms: u64,
    /// When it was stored, in Unix milliseconds by this machine's clock.
    #[serde(default)]
    pub stored_at: Option<u64>,
    pub secret: String,
}

impl StoredLease {
    pub fn new(fence: u64, left: Duration, secret: String) -> Self {
        Self {
            fence,
            length_ms: left.as_millis() as u64,
            stored_at: Some(unix_ms()),
            secret,
        }
    }

    /// Only the wall clock spans a restart. It can shorten the lease, and never lengthen it.
    pub fn left_ms(&self) -> u64 {
        self.length_ms
            .saturating_sub(self.stored_at.map_or(0, |at| unix_ms().saturating_sub(at)))
    }
}

fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as u64
}

#[derive(Clone, Serialize, Deserialize)]
struct Content {
    format: u32,
    id: String,
    devices: BTreeMap<String, Record>,
    /// Counts the updates, so that a save can tell whether they are on disk already.
    #[serde(skip)]
    version: u64,
}

struct Writer {
    path: PathBuf,
    written: u64,
    /// The lock is on a separate file, because each write replaces the state file.
    _lock: File,
}

pub struct Store {
    id: String,
    content: Arc<Mutex<Content>>,
    writer: Arc<Mutex<Option<Writer>>>,
    /// Callers of `save` wait here, and not on a thread each. One write can then serve them all.
    saving: tokio::sync::Mutex<()>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let unusable = |problem: String| Error::State {
            path: path.to_owned(),
            problem,
        };
        let failed = |error: io::Error| unusable(error.to_string());
        fs::create_dir_all(folder(path)).map_err(failed)?;
        let mut lock_path = path.as_os_str().to_owned();
        lock_path.push(".lock");
        let guard = File::options()
            .create(true)
            .truncate(false)
            .write(true)
            .open(lock_path)
            .map_err(failed)?;
        guard.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::InUse(path.to_owned()),
            TryLockError::Error(error) => failed(error),
        })?;
        let content = match fs::read(path) {
            // The parser's own message could quote a token.
            Ok(bytes) if !bytes.is_empty() => serde_json::from_slice(&bytes).map_err(|error| {
                unusable(format!(
                    "it is damaged at column {}; move it away",
                    error.column()
                ))
            })?,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failed(error)),
            _ => Content {
                format: FORMAT,
                id: crate::random_hex::<8>(),
                devices: BTreeMap::new(),
                version: 0,
            },
        };
        if content.format != FORMAT {
            return Err(unusable(format!(
                "it has format {}, and this relay reads {FORMAT}",
                content.format
            )));
        }
        if !(1..=32).contains(&content.id.len())
            || !content.id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            return Err(unusable(
                "its id is not 1 to 32 letters and digits".to_owned(),
            ));
        }
        write(path, &content).map_err(failed)?;
        Ok(Self {
            id: content.id.clone(),
            content: Arc::new(Mutex::new(content)),
            writer: Arc::new(Mutex::new(Some(Writer {
                path: path.to_owned(),
                written: 0,
                _lock: guard,
            }))),
            saving: tokio::sync::Mutex::default(),
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn records(&self) -> BTreeMap<String, Record> {
        lock(&self.content).devices.clone()
    }

    pub fn fence(&self, device: &str) -> u64 {
        lock(&self.content)
            .devices
            .get(device)
            .map_or(0, |record| record.fence)
    }

    /// Raises the device's fence, and says whether it was lower.
    pub fn raise_fence(&self, device: &str, fence: u64) -> bool {
        self.update(device, |record| record.fence = record.fence.max(fence))
    }

    /// Changes memory only, and says whether anything changed.
    pub fn update(&self, device: &str, change: impl FnOnce(&mut Record)) -> bool {
        let mut content = lock(&self.content);
        let before = content.devices.get(device).cloned().unwrap_or_default();
        let mut record = before.clone();
        change(&mut record);
        let changed = record != before;
        if changed {
            content.devices.insert(device.to_owned(), record);
            content.version += 1;
        }
        changed
    }

    /// Returns when all updates so far are on disk.
    pub async fn save(&self) -> io::Result<()> {
        let wanted = lock(&self.content).version;
        let _saving = self.saving.lock().await;
        let content = self.content.clone();
        let writer = self.writer.clone();
        let saved = tokio::task::spawn_blocking(move || {
            let mut writer = lock(&writer);
            let writer = writer
                .as_mut()
                .ok_or_else(|| io::Error::other("the relay has stopped"))?;
            if writer.written < wanted {
                let content = lock(&content).clone();
                write(&writer.path, &content)?;
                writer.written = content.version;
            }
            Ok(())
        });
        saved
            .await?
            .inspect_err(|error| tracing::error!("cannot write the state file: {error}"))
    }

    pub async fn close(&self) {
        if lock(&self.writer).is_some() {
            let _ = self.save().await;
        }
        lock(&self.writer).take();
    }
}

fn folder(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

fn write(path: &Path, content: &Content) -> io::Result<()> {
    // A temporary file has mode 600 from the start.
    let mut file = tempfile::NamedTempFile::new_in(folder(path))?;
    file.write_all(&serde_json::to_vec(content)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    #[cfg(unix)]
    File::open(folder(path))?.sync_all()?;
    Ok(())
}
