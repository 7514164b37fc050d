//! The local server's databases, and what can go wrong with them.
//!
//! workerd tells a caller only of an "internal error", so the cause is looked for on the disk.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hmac::{Hmac, Mac};
use leasehold_api::key;
use leasehold_api::wire::FLEET;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use sha2::{Digest, Sha256};

use crate::{Result, at, files, process};

pub(crate) const DATA: &str = "data";
/// A folder for each class of object, named after its `uniqueKey`.
pub(crate) const PROJECTS: &str = "projects";
const FLEETS: &str = "fleets";
const TENANTS: &str = "tenants";
pub(crate) const CLASSES: [&str; 3] = [PROJECTS, FLEETS, TENANTS];
/// workerd's list of a class's alarms.
const ALARMS: &str = "metadata.sqlite";

/// With less room than this, even a new project cannot be stored.
const ROOM_MIN: u64 = 512 * 1024;
/// An older log says nothing about a call that has just failed.
const LOG_AGE_MAX: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error("the disk that holds {} is full, or a limit forbids writing there", .0.display())]
    Full(PathBuf),
    #[error("the project's database is damaged: {}", .file.display())]
    DamagedProject { project: String, file: PathBuf },
    #[error("the fleet's database is damaged: {}", .0.display())]
    DamagedFleet(PathBuf),
    #[error("the tenant's database is damaged: {}", .0.display())]
    DamagedTenant(PathBuf),
}

impl Trouble {
    pub fn fix(&self) -> String {
        match self {
            Self::Full(_) => "make room there; nothing that was confirmed is lost".to_owned(),
            Self::DamagedProject { project, .. } => format!(
                "stop the project's agents and run `leasehold admin project delete {}`, then \
                 `leasehold import FILE` if you have a backup",
                leasehold_api::text::printable(project)
            ),
            Self::DamagedFleet(_) => {
                "run `leasehold admin fleet delete`; relays report their devices again".to_owned()
            }
            Self::DamagedTenant(_) => "run `leasehold stop` and delete that file; projects keep \
                their data and are listed again at their next call, but keys from `leasehold \
                admin` must be made again"
                .to_owned(),
        }
    }
}

/// The data of the server in one folder. A `project` may also be [`FLEET`].
pub struct Storage<'a>(pub(crate) &'a Path);

impl Storage<'_> {
    /// What is plainly wrong with the disk, or with the files that this project needs.
    pub fn trouble(&self, tenant: &str, project: &str) -> Option<Trouble> {
        if room(self.0).is_some_and(|bytes| bytes < ROOM_MIN) {
            Some(Trouble::Full(self.0.to_owned()))
        } else {
            self.damaged(tenant, project, is_cut_short)
        }
    }

    /// Why a call has just failed, if storage is to blame.
    pub fn cause_of_failure(&self, tenant: &str, project: &str) -> Option<Trouble> {
        self.trouble(tenant, project).or_else(|| {
            let log = self.0.join(process::LOG);
            let age = log.metadata().ok()?.modified().ok()?.elapsed().ok()?;
            let tail = process::tail(&log).filter(|_| age < LOG_AGE_MAX)?;
            let (_, code) = tail.rsplit_once("SQLITE_")?;
            if code.starts_with("FULL") || code.starts_with("IOERR") {
                Some(Trouble::Full(self.0.to_owned()))
            } else if code.starts_with("CORRUPT") || code.starts_with("NOTADB") {
                // All objects share the log, and it does not say whose database that was.
                self.damaged(tenant, project, fails_check)
            } else {
                None
            }
        })
    }

    /// Deletes the files of a project that is so damaged that the server cannot.
    pub fn discard(&self, tenant: &str, project: &str) -> Result<()> {
        remove(&self.project_file(tenant, project))
    }

    /// Readies the folders for a start, and mends what can be mended with no loss.
    pub(crate) fn prepare(&self) -> Result<()> {
        for class in CLASSES {
            let folder = self.0.join(DATA).join(class);
            files::create_private_dir(&folder)?;
            // It would keep workerd from starting. Each object sets its alarm again at its next call.
            if is_cut_short(&folder.join(ALARMS)) {
                remove(&folder.join(ALARMS))?;
            }
            for entry in fs::read_dir(&folder).map_err(at(&folder))?.flatten() {
                // SQLite would throw away the log of an empty database, and with it all the data.
                // With a longer file, it reads the log, and reports what is missing from that.
                let file = entry.path();
                if size(&beside(&file, "-wal")) > 0 && size(&file) <= 1 {
                    fs::write(&file, [0; 512]).map_err(at(&file))?;
                }
            }
        }
        Ok(())
    }

    fn damaged(&self, tenant: &str, project: &str, test: fn(&Path) -> bool) -> Option<Trouble> {
        let of_tenant = self.file_of(TENANTS, tenant);
        let file = self.project_file(tenant, project);
        if test(&of_tenant) {
            Some(Trouble::DamagedTenant(of_tenant))
        } else if !test(&file) {
            None
        } else if project == FLEET {
            Some(Trouble::DamagedFleet(file))
        } else {
            let project = project.to_owned();
            Some(Trouble::DamagedProject { project, file })
        }
    }

    fn project_file(&self, tenant: &str, project: &str) -> PathBuf {
        let class = if project == FLEET { FLEETS } else { PROJECTS };
        self.file_of(class, &format!("{tenant}/{project}"))
    }

    /// workerd derives an object's id from its name. Stored data depends on that, so it cannot change.
    fn file_of(&self, class: &str, name: &str) -> PathBuf {
        let secret = Sha256::digest(class);
        let half = |text: &[u8]| {
            let mac = Hmac::<Sha256>::new_from_slice(&secret).expect("a key has any length");
            mac.chain_update(text).finalize().into_bytes()[..16].to_vec()
        };
        let base = half(name.as_bytes());
        let id = key::hex(base.iter().chain(&half(&base)));
        self.0.join(DATA).join(class).join(id + ".sqlite")
    }
}

/// Whether the file is no database, or is shorter than its own header says.
fn is_cut_short(file: &Path) -> bool {
    let length = size(file);
    // A log may hold the pages that the file lacks.
    if length == 0 || size(&beside(file, "-wal")) > 0 {
        return false;
    }
    let mut header = [0; 32];
    if let Err(error) = File::open(file).and_then(|mut file| file.read_exact(&mut header)) {
        return error.kind() == ErrorKind::UnexpectedEof;
    }
    let page_bytes = u64::from(u16::from_be_bytes([header[16], header[17]]));
    let pages = u32::from_be_bytes([header[28], header[29], header[30], header[31]]);
    !header.starts_with(b"SQLite format 3\0") || length < page_bytes * u64::from(pages)
}

/// Whether SQLite finds damage in the file. It reads all of it, and changes none.
fn fails_check(file: &Path) -> bool {
    let verdict = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .and_then(|it| it.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)));
    match verdict {
        Ok(verdict) => verdict != "ok",
        Err(error) => matches!(
            error.sqlite_error_code(),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
        ),
    }
}

fn remove(database: &Path) -> Result<()> {
    for suffix in ["-wal", "-shm", ""] {
        let file = beside(database, suffix);
        match fs::remove_file(&file) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(at(&file)(error)),
            _ => {}
        }
    }
    Ok(())
}

fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn size(file: &Path) -> u64 {
    file.metadata().map_or(0, |meta| meta.len())
}

#[cfg(unix)]
fn room(folder: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(folder).ok()?;
    // Some file systems give no size at all.
    (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// There, the log tells of a full disk.
#[cfg(not(unix))]
fn room(_folder: &Path) -> Option<u64> {
    None
}
