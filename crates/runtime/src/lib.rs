//! The Worker bundle, and the local `workerd` that runs it.

pub mod bundle;
mod files;
mod ids;
mod local;
mod namespaces;
mod process;
mod process_table;
mod storage;
mod strays;
pub mod workerd;

use std::io;
use std::path::{Path, PathBuf};

pub use files::{create_private_dir, keep_or_create, write_private};
pub use ids::{random_fraction, random_hex, request_id, request_id_at};
pub use local::{Local, Running, Stamp};
pub use process::detach;
pub use process_table::process_table;
pub use storage::{Storage, Trouble};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "cannot install workerd: {0}. \
         Install Node.js with npm, or set LEASEHOLD_WORKERD to a workerd binary"
    )]
    Install(String),
    #[error("workerd did not start: {0}")]
    Start(String),
    #[error("a local server is running already at {0}; `leasehold stop` ends it")]
    AlreadyRunning(String),
    #[error(
        "a process that Leasehold cannot stop holds {}; end that workerd yourself",
        .0.display()
    )]
    Stuck(PathBuf),
    #[error("{} holds no usable secret; delete it to have a new one made", .0.display())]
    Secret(PathBuf),
    #[error("the local server runs in another sandbox or container; stop it from there")]
    Elsewhere,
}

impl Error {
    /// Whether a file could not be written because writing is forbidden.
    pub fn is_forbidden_write(&self) -> bool {
        matches!(self, Self::File { cause, .. } if files::is_forbidden(cause))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Names the file in an I/O error.
fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.to_owned();
    |cause| Error::File { path, cause }
}
