//! What a project's Durable Object does with each call, with no knowledge of Cloudflare.
//!
//! The host gathers [`Input`]s and hands them to [`Project::handle`], which steps the engine and
//! commits in one transaction. The host then sends the [`Output`].

// One panic resets every object in a Worker's isolate.
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)
)]

mod backup;
mod calls;
mod connections;
mod fleet;
pub mod gate;
mod project;
mod protection;
pub mod sql;
mod store;
pub mod tenant;
mod tools;
mod turn;

pub use project::{Host, Input, Line, Output, Project};
pub use store::FORMAT;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("storage failed: {0}")]
    Sql(String),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error("this project is stored in format {0}, and this Leasehold reads up to {FORMAT}; upgrade the server")]
    NewerFormat(u64),
}

pub type Result<T> = std::result::Result<T, Error>;
