//! The one place where Leasehold runs git, and reads git's own files.

mod blobs;
mod command;
mod directories;
mod repository;

pub use blobs::looks_binary;
pub use command::{Failure, Git};
pub use directories::{common_directory, origin_url, own_directory, top_folder, worktrees};
pub use repository::{Difference, Head, Repository};
